//! A system may answer a delete as a success and keep the row, or delete it later. Where no read would show that, the
//! flow looks for the row: at once if it can, and else as it does for an `unconfirmed` write.

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::{
    Op, Receipt, Request,
    flow::{MessageState, Suspect, Suspects, Unconfirmed},
};
use crosstie_hub::Entries;
use crosstie_model::Text;

use super::{
    Mastered,
    deliver::Passage,
    findings::Topic,
    looks::{Found, Look},
    unconfirmed::{open_subject, queued, unseen},
};
use crate::job::{Halting, Job};

pub(super) const KEPT: &str = "its delete was answered as a success, but the row is still there. Delete it there, or if the \
                    system keeps its deleted rows, say with deleted how they look";
const TOO_SOON: &str = "its row has just been sent a delete, which may yet take effect. It goes by itself once the \
                        flow's lag has passed";

impl Mastered<'_> {
    fn look_after_delete(&self, job: &Job) -> Option<Look> {
        self.look(job).filter(|_| !self.courier.connector.proves_deletes())
    }

    /// A delete that cannot be confirmed fails too. To send it again does no harm.
    pub(super) fn refuse_kept_rows(
        &self,
        job: &Job,
        writes: &[&Write],
        results: &mut [Result<Written, Fault>],
    ) {
        let endpoint = self.courier.endpoint;
        let Some(look) = self.look_after_delete(job).filter(|look| look.is_immediate(endpoint)) else {
            return;
        };
        let (deletes, results): (Vec<&Write>, Vec<_>) = (writes.iter().copied().zip(results))
            .filter(|(write, result)| matches!(write.change, Change::Delete(_)) && result.is_ok())
            .unzip();
        for (row, result) in look.at(endpoint, &*self.courier.connector, &deletes).into_iter().zip(results) {
            match row {
                Err(fault) => *result = Err(Fault::Refused(unseen(&fault))),
                Ok(Found::Row(row)) if self.mapper.is_kept(&row) => {
                    *result = Err(Fault::Refused(KEPT.into()))
                }
                Ok(_) => {}
            }
        }
    }

    pub(super) fn check_delete_later(
        &self,
        job: &mut Job,
        entries: &mut Entries,
        record: &Text,
        id: &Text,
    ) -> Halting {
        if self.look_after_delete(job).is_some_and(|look| !look.is_immediate(self.courier.endpoint)) {
            let key = Topic::Kept.key(id);
            let is_resent = open_subject(job, &key)?
                .is_some_and(|earlier| earlier.record == *record && earlier.is_resent);
            entries.keep(queued(
                job,
                key,
                &Unconfirmed { record: record.clone(), is_resent, ..Default::default() },
            ));
        }
        Ok(())
    }

    /// An item that a steward has dropped counts too, since its row was not seen to go.
    pub(super) fn suspects(&self, job: &Job) -> Halting<Suspects> {
        let (finds_by_key, mut rows) = (self.courier.endpoint.capabilities().finds_by_key, Vec::new());
        let states = [MessageState::Queued, MessageState::Failed, MessageState::Dropped];
        for state in states.into_iter().filter(|_| self.look_after_delete(job).is_some()) {
            rows.extend(Topic::Kept.messages_in(&job.book, state)?.iter().filter_map(|message| {
                let (id, subject) = (Topic::Kept.id_in(&message.key).into(), Unconfirmed::of(message)?);
                let is_found_by_key = finds_by_key && subject.has_key;
                Some((subject.record.parse().ok()?, Suspect::Unconfirmed { id, is_found_by_key }))
            }));
        }
        Ok(job.book.file_suspects(rows)?)
    }

    /// Fails the writes that would bring a row back within the `lag` of its delete, which may yet take effect.
    pub(super) fn hold_revivals(&self, job: &Job, requests: &[Request], passages: &mut [Passage]) -> Halting {
        if self.courier.endpoint.lag.is_zero() {
            return Ok(());
        }
        let (keys, revivals): (Vec<_>, Vec<_>) = (requests.iter().zip(passages))
            .filter(|(request, _)| matches!(request.op, Op::Create | Op::Restore))
            .filter_map(|(_, passage)| Some((Topic::Kept.key(passage.as_ref().ok()?.id()?), passage)))
            .unzip();
        let settled = self.settled_before(job.now());
        for (passage, delete) in revivals.into_iter().zip(job.book.messages(&keys)?) {
            if delete.is_some_and(|delete| delete.received_at > settled) {
                *passage = Err(Receipt::Failed(TOO_SOON.into()));
            }
        }
        Ok(())
    }
}
