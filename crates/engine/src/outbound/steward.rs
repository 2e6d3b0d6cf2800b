//! What a steward can do about a request.

use crosstie_model::{Domain, RecordId, Source};

use super::content::ChannelReplica;
use crate::{Engine, EngineError, Hold, Instruction, Progress, Record, Waiver, WaiverTerm, state::coded};

coded! {
    RequestAction {
        /// Lets a held request go without the references that it waits for, or a delete despite its children.
        Release = 0 "release",
        /// Makes a failed request ready at once.
        Retry = 1 "retry",
        /// Sends nothing until the record changes again.
        Drop = 2 "drop",
        /// Sends the whole record again, whatever the destination is thought to hold.
        Resend = 3 "resend",
    }
}

/// The action does not fit the state of things. The text says what it needs.
#[derive(Debug, PartialEq, Eq)]
pub struct Refused(pub &'static str);

impl Engine<'_> {
    /// Acts on each of the record's requests to this source that the action fits.
    pub fn act_on_request(
        &mut self,
        domain: &Domain,
        source: &Source,
        id: RecordId,
        action: RequestAction,
    ) -> Result<Result<(), Refused>, EngineError> {
        let before = self.set.record(id)?;
        let mut record = Record::clone(&before);
        let mut acted = false;
        for (replica, was) in
            record.replicas.iter_mut().zip(&before.replicas).filter(|(r, _)| r.source == source.id)
        {
            let (Some(channel), None) = (&source.channel, &was.outbox.in_flight) else { continue };
            let status = was.outbox.status.as_ref();
            match (action, status.map(|status| (status.op, &status.progress))) {
                (RequestAction::Release, Some((_, Progress::Held(hold))))
                    if matches!(**hold, Hold::RequiredBy(_)) =>
                {
                    replica.outbox.instruction = Some(Instruction::DeleteAnyway(before.version));
                }
                (RequestAction::Release, Some((op, Progress::Held(hold))))
                    if matches!(**hold, Hold::ReferenceUnlinked(..) | Hold::ReferenceDeleted(..)) =>
                {
                    let blockers = self
                        .compare(ChannelReplica { domain, channel, record: &before, replica: was }, op)?
                        .blockers;
                    replica.outbox.waivers.retain(|waiver| waiver.value == *before.value(waiver.field));
                    replica.outbox.waivers.extend(blockers.iter().map(|blocker| Waiver {
                        field: blocker.field,
                        value: before.value(blocker.field).clone(),
                        term: WaiverTerm::Lasting,
                    }));
                }
                (RequestAction::Retry, Some((_, Progress::Failed(_)))) => replica.outbox.failure = None,
                (RequestAction::Drop, Some((_, Progress::Held(_) | Progress::Failed(_)))) => {
                    replica.outbox.instruction = Some(Instruction::Drop(before.version));
                }
                (RequestAction::Resend, _) => replica.resend(before.is_live()),
                _ => continue,
            }
            acted = true;
        }
        if !acted {
            return Ok(Err(Refused(match action {
                RequestAction::Release => "held for a reference",
                RequestAction::Retry => "that has failed",
                RequestAction::Drop => "that is held or has failed",
                RequestAction::Resend => {
                    "to send again: one is in flight, or the channel does not take this record"
                }
            })));
        }
        self.save_bookkeeping(domain, record).map(Ok)
    }
}
