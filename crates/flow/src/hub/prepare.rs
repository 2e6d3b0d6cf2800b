//! Checks a delivery's requests before their writes are made: looks for the row of each create, and reads again each
//! row that is to change.

use std::collections::HashMap;

use crosstie_connect::{Change, Row, Write};
use crosstie_engine::{
    Delivery, Op, Receipt, Request,
    flow::{BeforeCall, DELETE_WAITS, RereadResult},
};
use crosstie_hub::FlowChanges;
use crosstie_model::{RawEntity, RecordId, Text, shortened};

use super::HubFlowRun;
use crate::job::{Job, RunResult};

/// A request of the delivery in hand. It is `Ok` while its write is still to be made, and `Err` with its receipt
/// once a check has decided that none will be.
pub(super) type WriteOrReceipt = Result<Write, Receipt>;

/// For each create that has adopted a row, by its record's ID, what that row held in the fields that are about to
/// be overwritten.
type Adopted = HashMap<Text, RawEntity>;

/// A delivery whose requests have been checked, and whose writes are about to be made.
pub(super) struct PreparedDelivery {
    pub delivery: Delivery,
    /// One for each request.
    pub slots: Vec<WriteOrReceipt>,
    pub adopted: Adopted,
    /// The records whose rows a mirror has lost.
    pub lost: Vec<RecordId>,
    pub is_from_earlier_run: bool,
    /// How many calls the connector had given up on before.
    pub abandoned: u64,
}

impl PreparedDelivery {
    pub fn writes(&self) -> impl Iterator<Item = (RecordId, &Write)> {
        let slots = self.delivery.requests.iter().zip(&self.slots);
        slots.filter_map(|(request, slot)| Some((request.record, slot.as_ref().ok()?)))
    }
}

impl HubFlowRun<'_> {
    pub(super) fn prepare_delivery(
        &mut self,
        job: &mut Job,
        delivery: Delivery,
        is_from_earlier_run: bool,
    ) -> RunResult<PreparedDelivery> {
        let blocked = self.deletes_blocked_by_children(job, &delivery.requests)?;
        let reason_to_hold = |request: &Request| {
            let may_be_undone = request.op == Op::Delete
                && job
                    .state
                    .late_writes
                    .may_undo_delete(self.destination.endpoint, &request.record.to_string());
            (self.unreadable.reason_to_hold(request))
                .or_else(|| blocked.get(&request.record).cloned())
                .or_else(|| {
                    let key = shortened(self.doubted_keys.within(request.entity_id.as_ref()?)?, 100);
                    Some(format!("it waits, since its parent's key `{key}` may have been edited. Settle that quarantine entry"))
                })
                .or_else(|| may_be_undone.then(|| DELETE_WAITS.into()))
        };
        let start = |request: &Request| match self.write_for(request) {
            _ if request.is_erased => Err(Receipt::Written(Default::default())),
            Ok(_) if is_from_earlier_run && request.op == Op::Create => {
                Err(Receipt::Written(Default::default()))
            }
            Ok(_) if let Some(reason) = reason_to_hold(request) => Err(Receipt::Failed(reason.into())),
            write => write.map_err(|reason| Receipt::Failed(reason.into())),
        };
        let mut slots: Vec<WriteOrReceipt> = delivery.requests.iter().map(start).collect();
        for (request, slot) in
            delivery.requests.iter().zip(&mut slots).filter(|(request, _)| request.op == Op::Update)
        {
            if let (true, Err(reason)) = (slot.is_ok(), self.attempts.note_write(request)) {
                *slot = Err(Receipt::Failed(reason.into()));
            }
        }
        let mut lost = Vec::new();
        let adopted = match self.prepare(job, &delivery.requests, &mut slots, &mut lost) {
            Ok(adopted) => adopted,
            Err(halt) if is_from_earlier_run => return Err(halt),
            Err(halt) => return release_unsent(job, delivery).and(Err(halt)),
        };
        let abandoned = self.destination.connector.abandoned_calls();
        Ok(PreparedDelivery { delivery, slots, adopted, lost, is_from_earlier_run, abandoned })
    }

    /// Makes the checks that come before the writes. Each may change a write, or replace it with a receipt.
    fn prepare(
        &mut self,
        job: &mut Job,
        requests: &[Request],
        slots: &mut [WriteOrReceipt],
        lost: &mut Vec<RecordId>,
    ) -> RunResult<Adopted> {
        let adopted = self.check_creates(job, slots)?;
        if self.mapper.flow.reads {
            self.redirect_to_moved_rows(job, requests, slots)?;
            self.read_before_changing(job, requests, slots)?;
        } else {
            self.resolve_mirrored_ids(job, slots, lost)?;
            self.redirect_to_moved_rows(job, requests, slots)?;
            self.check_foreign_rows(slots);
        }
        self.hold_revivals(job, requests, slots)?;
        Ok(adopted)
    }

    fn check_creates(&self, job: &Job, slots: &mut [WriteOrReceipt]) -> RunResult<Adopted> {
        let mut creates: Vec<_> =
            slots.iter_mut().filter(|slot| slot.as_ref().is_ok_and(|write| write.id().is_none())).collect();
        let look_ups = self
            .destination
            .look_up(job, &creates.iter().filter_map(|slot| slot.as_ref().ok()).collect::<Vec<_>>())?;
        let (endpoint, mut adopted) = (self.destination.endpoint, Adopted::new());
        let rules = self.destination.create_rules(job);
        for (slot, look_up) in creates.iter_mut().zip(look_ups) {
            let Ok(write) = &mut **slot else { continue };
            let refusal = match rules.before_call(look_up.result) {
                // The row is deactivated. Unless it is reactivated, the next read would take it for a delete, and
                // end the record that has just adopted it.
                BeforeCall::Adopt(id) if endpoint.is_deleted(&look_up.row).unwrap_or(false) => {
                    write.change = Change::Update(id);
                    self.reactivate(&mut write.payload).err().map(String::from)
                }
                BeforeCall::Adopt(id) => {
                    write.change = Change::Update(id);
                    let mut held = self.mapper.stored(&self.without_children_apart(look_up.row)).1;
                    held.0.retain(|(name, _)| write.item.get(name.as_str()).is_some());
                    adopted.insert(write.key.clone(), held);
                    None
                }
                BeforeCall::Fail(reason) => Some(reason),
                BeforeCall::Call => None,
            };
            refusal.into_iter().for_each(|reason| **slot = Err(Receipt::Failed(reason.into())));
        }
        Ok(adopted)
    }

    /// Reads each row again before it is updated or deleted. An edit made since the last read then reaches the hub
    /// first, and the write is made on condition that the row stays as it is now.
    fn read_before_changing(
        &mut self,
        job: &mut Job,
        requests: &[Request],
        slots: &mut [WriteOrReceipt],
    ) -> RunResult {
        let indexes: Vec<_> =
            (0..requests.len()).filter(|&at| requests[at].op != Op::Create && slots[at].is_ok()).collect();
        if indexes.is_empty() {
            return Ok(());
        }
        let mut gone = Vec::new();
        if self.destination.endpoint.capabilities().can_reread {
            let writes: Vec<_> = indexes.iter().filter_map(|&at| slots[at].as_ref().ok()).collect();
            for (&at, (answer, row)) in indexes.iter().zip(self.reread(job, &writes)?) {
                match (answer, &mut slots[at]) {
                    (RereadResult::Failed(reason), slot) => {
                        *slot = Err(Receipt::Failed(format!("its row cannot be read again: {reason}").into()))
                    }
                    (RereadResult::Gone, _) if requests[at].op == Op::Delete => gone.push(at),
                    (_, Ok(write)) => match self.aim_at(write, row) {
                        Ok(()) => {}
                        Err(reason) => slots[at] = Err(Receipt::Failed(reason.into())),
                    },
                    _ => {}
                }
            }
        }
        let overtaken = match self.destination.endpoint.capabilities().can_reread {
            true => job.store.are_outdated(requests)?,
            false => job.store.are_withdrawn(requests)?,
        };
        for at in indexes.into_iter().filter(|&at| overtaken[at]) {
            // An earlier try deleted the row, and the record has been restored since. The delete must count as
            // made. Otherwise the record would keep a link to nothing, and the next complete read would end it
            // again.
            let is_done = gone.contains(&at);
            slots[at] = Err(if is_done {
                Receipt::Written(Default::default())
            } else {
                self.retry_after_change(&requests[at])
            });
        }
        Ok(())
    }

    /// Makes a write conditional on the row as it has just been read, and keeps the row's own spelling of what it
    /// already holds.
    fn aim_at(&self, write: &mut Write, row: Option<Row>) -> Result<(), String> {
        if let (Change::Update(_), Some(row)) = (&write.change, &row) {
            write.payload = self.mapper.respelt(&write.item, &row.fields, write.payload.take())?;
            self.mapper.check_shared_parts(&write.item, &write.payload, &row.fields)?;
        }
        write.as_read = row;
        Ok(())
    }

    pub(super) fn retry_after_change(&mut self, request: &Request) -> Receipt {
        self.attempts
            .note_changed_row(request)
            .map_or_else(|reason| Receipt::Failed(reason.into()), |()| Receipt::Unsent)
    }
}

/// Acknowledges a delivery of which nothing was sent, so that its requests are due again.
fn release_unsent(job: &mut Job, delivery: Delivery) -> RunResult {
    let unsent = vec![Receipt::Unsent; delivery.requests.len()];
    job.commit(FlowChanges { acknowledged: Some((delivery, unsent)), ..FlowChanges::default() })
}
