//! The few ways in which a subscription's entities differ from another source's.

use super::{Admission, Arrival, Intent, find::Found};
use crate::{Cause, Engine, Fault, Life, Mark, Outcome, Placement, Problem, Verdict, matching::entry_keys};

impl<'a> Engine<'a> {
    /// An entity that only wants a match, and has none, is not looked at further. It leaves keys but no values.
    pub(super) fn pass_over_unmatched(
        &mut self,
        arrival: &Arrival<'a, '_>,
    ) -> Result<Option<Verdict>, Fault> {
        let needs_match =
            arrival.entity.admission != Admission::Always && arrival.ruling.placement == Placement::ByRules;
        let Some(key) = needs_match.then(|| arrival.key()).flatten() else { return Ok(None) };
        if !matches!(self.find(arrival, &key)?, Ok(Found::Nothing)) {
            return Ok(None);
        }
        let values = self.values_to_match(arrival.domain, key.source, &arrival.entity)?;
        let awaits = crate::index::sorted_set(entry_keys(self.model, arrival.domain, key.source, &values));
        let mark = Mark { awaits, ..self.set.mark(&key)? };
        self.set.put_mark(&key, mark)?;
        Ok(Some(arrival.verdict(Outcome::Ignored, None)))
    }

    /// A publisher, unlike other sources, sends a record again after its delete only if it has restored it.
    pub(super) fn restore_with_publisher(&mut self, arrival: &Arrival) -> Result<(), Fault> {
        let is_valid_upsert = arrival.entity.intent == Intent::Upsert && arrival.entity.problems.is_empty();
        if let Some(key) =
            (arrival.source.is_subscription && is_valid_upsert).then(|| arrival.key()).flatten()
            && let Some((record, place)) = self.linked(&key)?
            && record.life == Life::EndDated
            && record.replicas[place].took_delete
        {
            self.revive(&record, self.stamp(Some(key.source), Some(arrival.transaction)))?;
        }
        Ok(())
    }
}

impl Arrival<'_, '_> {
    pub(super) fn lacks_review(&self, found: &Found) -> Option<Problem> {
        let Found::Matched(record, _) = found else { return None };
        let is_reviewed = self.ruling.is_approved || self.ruling.placement != Placement::ByRules;
        (self.entity.admission == Admission::IfMatchApproved && !is_reviewed).then(|| {
            let (source, id) = (&self.source.name, record.id);
            let message = format!(
                "{source} has matches reviewed, and this one is with record {id}. Approve it, or reject it."
            );
            Problem::new(Cause::ApprovalRequired, message).naming(vec![id])
        })
    }
}
