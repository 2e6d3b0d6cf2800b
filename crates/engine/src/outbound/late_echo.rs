//! Watches for the echo of a write that got no answer.
//!
//! The write of phone=1 times out, phone=2 is written, and then the system makes the first write after all. Taken
//! for news, its echo would undo phone=2 everywhere.

use std::time::Duration;

use crosstie_model::{Domain, FieldId, Moment, Source, Value};

use crate::{Engine, EngineError, Replica, Request};

impl Engine<'_> {
    /// Remembers the values of an update in flight that got no answer. If the system makes it after all, that shows
    /// within `delay`.
    pub fn await_late_echo(
        &mut self,
        (domain, source): (&Domain, &Source),
        request: &Request,
        delay: Duration,
    ) -> Result<(), EngineError> {
        let Some((mut record, index)) = self.replica_of_request(request)? else { return Ok(()) };
        let (outbox, last_read) =
            (&mut record.replicas[index].outbox, self.set.ledger(domain.id).source(source.id).last_read_at);
        outbox.unanswered.take_if(|earlier| Some(earlier.shown_by) < last_read);
        let unanswered = outbox.unanswered.get_or_insert_default();
        unanswered.shown_by = unanswered.shown_by.max(self.now.after(delay));
        for (field, sent) in outbox.in_flight.iter().flat_map(|write| write.values.iter()) {
            let values = unanswered.values.or_default(field);
            values.extend((!values.contains(sent)).then(|| sent.clone()));
        }
        self.save_bookkeeping(domain, record)
    }
}

impl Replica {
    /// The source is known to hold this value. If no unanswered write can still be made, the value is no longer
    /// watched for, so an entity that shows it later is an edit.
    pub(crate) fn note_answered(&mut self, field: FieldId, held: &Value, now: Moment) {
        let unanswered = self.outbox.unanswered.as_mut().filter(|unanswered| unanswered.shown_by <= now);
        let values = unanswered.and_then(|unanswered| unanswered.values.get_mut(field));
        values.into_iter().for_each(|values| values.retain(|value| value != held));
    }
}
