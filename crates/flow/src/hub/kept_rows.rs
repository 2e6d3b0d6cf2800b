//! Checks deletes in a system whose list is not read. A system may answer a delete as a success and keep the row,
//! or delete it only later. The flow probes for the row at once if it can, and otherwise later, as `unconfirmed`
//! does for other writes.

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::{
    Op, Receipt, Request,
    flow::{FindingKind, LeftoverRow, LeftoverRows, MessageState, Probe, ProbeResult, UnconfirmedWrite},
};
use crosstie_hub::FlowChanges;
use crosstie_model::Text;

use super::{
    HubFlowRun, findings,
    prepare::WriteOrReceipt,
    probe::probe_rows,
    unconfirmed::{open_unconfirmed, queued, unseen},
};
use crate::job::{Job, RunResult};

pub(super) const KEPT: &str = "its delete was answered as a success, but the row is still there. Delete it there, or if the \
                    system keeps its deleted rows, say with deleted how they look";
const TOO_SOON: &str = "its row has just been sent a delete, which may yet take effect. It goes by itself once the \
                        flow's lag has passed";

impl HubFlowRun<'_> {
    fn probe_after_delete(&self, job: &Job) -> Option<Probe> {
        self.probe(job).filter(|_| !self.destination.connector.proves_deletes())
    }

    /// Fails each delete whose row is still there. One whose row cannot be checked fails too, since it does no harm
    /// to send it again.
    pub(super) fn fail_ignored_deletes(
        &self,
        job: &Job,
        writes: &[&Write],
        results: &mut [Result<Written, Fault>],
    ) {
        let endpoint = self.destination.endpoint;
        let Some(probe) = self.probe_after_delete(job).filter(|probe| probe.is_immediate(endpoint)) else {
            return;
        };
        let (deletes, results): (Vec<&Write>, Vec<_>) = (writes.iter().copied().zip(results))
            .filter(|(write, result)| matches!(write.change, Change::Delete(_)) && result.is_ok())
            .unzip();
        for (row, result) in
            probe_rows(probe, endpoint, &*self.destination.connector, &deletes).into_iter().zip(results)
        {
            match row {
                Err(fault) => *result = Err(Fault::Refused(unseen(&fault))),
                Ok(ProbeResult::Row(row)) if self.mapper.has_survived_delete(&row) => {
                    *result = Err(Fault::Refused(KEPT.into()))
                }
                Ok(_) => {}
            }
        }
    }

    /// Queues an item for a delete that cannot be checked at once.
    pub(super) fn check_delete_later(
        &self,
        job: &mut Job,
        changes: &mut FlowChanges,
        record: &Text,
        id: &Text,
    ) -> RunResult {
        if self.probe_after_delete(job).is_some_and(|probe| !probe.is_immediate(self.destination.endpoint)) {
            let key = FindingKind::Kept.key(id);
            let is_resent = open_unconfirmed(job, &key)?
                .is_some_and(|earlier| earlier.record == *record && earlier.is_resent);
            changes.keep(queued(
                job,
                key,
                &UnconfirmedWrite { record: record.clone(), is_resent, ..Default::default() },
            ));
        }
        Ok(())
    }

    /// The rows of deleted records that creates must not duplicate. An item that a steward has dropped counts too,
    /// since its row was never seen to go.
    pub(super) fn leftovers(&self, job: &Job) -> RunResult<LeftoverRows> {
        let (finds_by_key, mut rows) = (self.destination.endpoint.capabilities().finds_by_key, Vec::new());
        let states = [MessageState::Queued, MessageState::Failed, MessageState::Dropped];
        for state in states.into_iter().filter(|_| self.probe_after_delete(job).is_some()) {
            rows.extend(findings::in_state(&job.store, FindingKind::Kept, state)?.iter().filter_map(
                |message| {
                    let (id, unconfirmed_write) =
                        (FindingKind::Kept.id_in(&message.key).into(), UnconfirmedWrite::of(message)?);
                    let is_found_by_key = finds_by_key && unconfirmed_write.has_key;
                    Some((
                        unconfirmed_write.record.parse().ok()?,
                        LeftoverRow::Unconfirmed { id, is_found_by_key },
                    ))
                },
            ));
        }
        Ok(job.store.index_leftover_rows(rows)?)
    }

    /// Fails the writes that would bring a row back within the `lag` of its delete. The delete may yet take effect,
    /// and would remove the row again.
    pub(super) fn hold_revivals(
        &self,
        job: &Job,
        requests: &[Request],
        slots: &mut [WriteOrReceipt],
    ) -> RunResult {
        if self.destination.endpoint.lag.is_zero() {
            return Ok(());
        }
        let (keys, revivals): (Vec<_>, Vec<_>) = (requests.iter().zip(slots))
            .filter(|(request, _)| matches!(request.op, Op::Create | Op::Restore))
            .filter_map(|(_, slot)| Some((FindingKind::Kept.key(slot.as_ref().ok()?.id()?), slot)))
            .unzip();
        let settled = self.visible_before(job.now());
        for (slot, delete) in revivals.into_iter().zip(job.store.messages(&keys)?) {
            if delete.is_some_and(|delete| delete.received_at > settled) {
                *slot = Err(Receipt::Failed(TOO_SOON.into()));
            }
        }
        Ok(())
    }
}
