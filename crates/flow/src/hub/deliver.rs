//! Sends a channel's requests to its system, and acknowledges them.
//!
//! Each delivery holds one kind of request. A delivery of updates is left in flight if a call gets no answer, to be
//! sent again by the next run. If it held creates too, the IDs that those had been given would be lost.

use std::{collections::HashMap, time::Duration};

use crosstie_connect::{Change, Fault, Row, UnansweredCause, Write, Written};
use crosstie_engine::{
    Delivery, FetchFilter, Op, Queue, Receipt, Request,
    flow::{AcceptedWrite, BeforeCall, CallOutcome, DELETE_WAITS, LONGEST_WRITE, RereadResult, UnseenRows},
};
use crosstie_hub::{
    ExpectedRow, Fetched, FlowChanges, QueueWalk, SourceState, identity_of, view::plain_fields,
};
use crosstie_model::{RawEntity, RecordId, Text};
use serde_json::Value as Json;

use super::{HubFlowRun, doubts::message_in_doubt, mirror::made_at, read_back::ReadBack, waiting_creates};
use crate::{
    destination::{first_fatal_fault, outcome_of},
    job::{Job, RunError, RunKind, RunResult},
};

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
    adopted: Adopted,
    /// The records whose rows a mirror has lost.
    lost: Vec<RecordId>,
    is_from_earlier_run: bool,
    /// How many calls the connector had given up on before.
    abandoned: u64,
}

impl PreparedDelivery {
    pub fn writes(&self) -> impl Iterator<Item = (RecordId, &Write)> {
        let slots = self.delivery.requests.iter().zip(&self.slots);
        slots.filter_map(|(request, slot)| Some((request.record, slot.as_ref().ok()?)))
    }
}

impl HubFlowRun<'_> {
    /// Sends the due requests of these kinds, and returns whether that may have released other requests.
    pub fn deliver(&mut self, job: &mut Job, ops: &[Op]) -> RunResult<bool> {
        if !self.may_deliver(job)? {
            return Ok(false);
        }
        let ops: Vec<_> =
            ops.iter().copied().filter(|&op| op != Op::Create || !self.has_unread_rows).collect();
        let mut waits = Vec::new();
        let mut made_progress = false;
        self.unreadable = self.unreadable_rows(job)?;
        if let Some(delivery) = job.store.in_flight()? {
            job.check_can_continue()?;
            made_progress = self.send_delivery(job, delivery, true)?;
            job.has_new_doubts = true;
        }
        resend_overtaken(job)?;
        let (size, released) =
            (self.destination.set_size(self.mapper.flow.reads), waiting_creates::released(job)?);
        for (queue, &op) in
            [Queue::Ready, Queue::Failed].into_iter().flat_map(|queue| ops.iter().map(move |op| (queue, op)))
        {
            let retried = self.duplicates.retried().filter(|_| queue == Queue::Failed);
            let is_early = job.sync.kind == RunKind::Requested || retried.is_some();
            let (filter, size) = (FetchFilter { only: Some(op), is_early }, size + retried.unwrap_or(0));
            let mut walk = QueueWalk::new(queue, filter, released.clone());
            let has_creates = op == Op::Create && job.store.requests_in(queue)? > 0;
            let leftovers = if has_creates { self.leftovers(job)? } else { Default::default() };
            loop {
                job.check_can_continue()?;
                // A create that has failed already had its complete read before its first try.
                let unchanged_rows = self.has_read_only_changes && queue == Queue::Ready;
                let unseen = UnseenRows {
                    deletes: &job.state.unconfirmed_deletes,
                    leftovers: &leftovers,
                    unchanged_rows,
                };
                match job.store.fetch(&mut walk, size, &self.skipped_records, unseen)? {
                    Fetched::NeedsCompleteRead => {
                        job.state.reconciled_at = None;
                        self.read(job)?;
                        // If deletes are still unconfirmed, the read did not reach its end, and another would not
                        // either. Creates then wait for the next run.
                        self.has_unread_rows |= !job.state.unconfirmed_deletes.is_empty();
                        return self.deliver(job, &ops).map(|_| true);
                    }
                    Fetched::Delivery(delivery) => {
                        match self.send_delivery(job, delivery, false) {
                            // A set of requests that always fail looks like an outage. If that stopped the flow, no
                            // delete would ever get its turn.
                            Err(RunError::System(Fault::Stopped(cause))) if queue == Queue::Failed => {
                                job.note_error(cause);
                                break;
                            }
                            carried => made_progress |= carried?,
                        }
                        if op == Op::Delete && self.are_children_stale(job) {
                            return Ok(made_progress);
                        }
                    }
                    Fetched::Nothing => {}
                    Fetched::End => break,
                }
            }
            waits.append(&mut walk.waits);
        }
        if ops.contains(&Op::Create) {
            let kept: Vec<_> = waits.iter().filter_map(|wait| wait.row.retained().cloned()).collect();
            made_progress |= self.recheck_rows_of_ended(job, kept, None)?;
            self.waits = Some(waits);
        }
        if job.has_new_doubts {
            self.settle_doubts(job, &|_| None)?;
            made_progress = true;
        }
        Ok(made_progress)
    }

    pub(super) fn may_deliver(&self, job: &Job) -> RunResult<bool> {
        Ok(self.mapper.flow.writes
            && job.sync.kind.is_full_run()
            && job.store.source_state()? == SourceState::Active)
    }

    pub(super) fn write_for(&self, request: &Request) -> Result<Write, String> {
        let item = Json::from(plain_fields(self.mapper.domain, &request.fields));
        let id = request.entity_id.clone().unwrap_or_default();
        let (change, payload) = match request.op {
            Op::Create => (Change::Create, self.without_children_apart(self.payload_for(&item)?)),
            Op::Update => (Change::Update(id), self.payload_for(&item)?),
            Op::Delete => (Change::Delete(id), Json::Null),
            Op::Restore => {
                let mut payload = self.payload_for(&item)?;
                self.reactivate(&mut payload)?;
                (Change::Update(id), payload)
            }
        };
        let (key, idempotency_key) = (request.record.to_string().into(), request.key.to_string().into());
        let mut write = Write { change, key, idempotency_key, payload, item, as_read: None };
        self.destination.add_key(&mut write);
        Ok(write)
    }

    /// Child rows that have calls of their own are no part of a create. They follow it as an update.
    fn without_children_apart(&self, mut row: Json) -> Json {
        if self.destination.endpoint.writes_children_apart() {
            self.destination.endpoint.take_children(&mut row);
        }
        row
    }

    pub(super) fn payload_for(&self, fields: &Json) -> Result<Json, String> {
        let mut payload = self.mapper.payload(fields)?;
        self.mapper.spare_key(self.destination.connector.id_parts(), &mut payload);
        Ok(payload)
    }

    fn reactivate(&self, payload: &mut Json) -> Result<(), &'static str> {
        let reactivation = self.destination.endpoint.reactivate.as_ref();
        merge_json(
            payload,
            reactivation.ok_or("its row was deactivated. Give the flow `reactivate`, to undo that")?,
        );
        Ok(())
    }

    /// Checks and sends a delivery's requests, and acknowledges it. Returns whether any did not fail.
    ///
    /// `is_from_earlier_run` says that an earlier run fetched it, and may have made any of its writes. Its updates
    /// and deletes are sent again. Its creates are not, since `recover` has put them in doubt.
    fn send_delivery(
        &mut self,
        job: &mut Job,
        delivery: Delivery,
        is_from_earlier_run: bool,
    ) -> RunResult<bool> {
        let prepared = self.prepare_delivery(job, delivery, is_from_earlier_run)?;
        let results = self.destination.send(job, &Vec::from_iter(prepared.slots.iter().flatten()))?;
        self.acknowledge(job, prepared, results)
    }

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

    /// Stores what became of a delivery. There is a result for each of its writes. Returns whether any request did not
    /// fail.
    pub(super) fn acknowledge(
        &mut self,
        job: &mut Job,
        prepared: PreparedDelivery,
        mut results: Vec<Result<Written, Fault>>,
    ) -> RunResult<bool> {
        let PreparedDelivery { delivery, slots, mut adopted, lost, is_from_earlier_run, abandoned } =
            prepared;
        let writes: Vec<_> = slots.iter().flatten().collect();
        self.duplicates.note_delivery();
        let may_land_late = is_from_earlier_run
            && self.destination.endpoint.capabilities().write_may_outlive_sender
            || self.destination.connector.abandoned_calls() > abandoned;
        let (mut halt, now) = (first_fatal_fault(&results).map(RunError::from), job.now());
        self.report_shared_rows(job, &writes, &results)?;
        self.fail_ignored_deletes(job, &writes, &mut results);
        let unsure_parents = self.parents_to_read_again(&writes, &results);
        let mut read_back = self.read_back(&writes, &mut results).into_iter();
        let (mut results, mut changes, mut receipts) =
            (results.into_iter(), FlowChanges::default(), Vec::new());
        for (index, (request, slot)) in delivery.requests.iter().zip(slots).enumerate() {
            let read_back = slot.as_ref().ok().and_then(|_| read_back.next()).unwrap_or_default();
            let outcome = slot.map(|write| (write, results.next().unwrap_or(Err(Fault::Changed))));
            let may_be_unseen = may_land_late || matches!(outcome, Ok((_, Err(Fault::Unanswered(..)))));
            match request.op {
                Op::Create | Op::Delete => {}
                _ if !self.mapper.flow.reads => {
                    let [key, version] =
                        [request.record.to_string(), request.key.to_string()].map(Text::from);
                    job.state.late_writes.note(&key, &version, may_land_late, now);
                }
                _ if may_be_unseen => {
                    let still_working = if may_land_late { LONGEST_WRITE } else { Duration::ZERO };
                    changes.unanswered.push((index, self.destination.endpoint.lag + still_working));
                }
                _ => {}
            }
            let receipt = match outcome {
                Err(receipt) => receipt,
                // The delivery stays in flight, and the next run sends it again. If the request gets no answer then
                // either, it fails, or else one record that always times out would block all others.
                Ok((
                    _,
                    Err(fault @ Fault::Unanswered(UnansweredCause::Lost | UnansweredCause::TimedOut, _)),
                )) if request.op != Op::Create && !is_from_earlier_run => {
                    return Err(fault.into());
                }
                Ok((_, Err(fault))) if is_from_earlier_run && fault.stops_the_flow() => {
                    return Err(fault.into());
                }
                Ok((write, result)) => {
                    let held = adopted.remove(&write.key).filter(|_| result.is_ok());
                    changes.overwritten.extend(held.map(|held| (request.record, held)));
                    self.receipt(job, &mut changes, &mut halt, (request, &write), (result, read_back))?
                }
            };
            if matches!(receipt, Receipt::Failed(_)) {
                self.skipped_records.insert(request.record);
            }
            receipts.push(receipt);
        }
        // Rows that have traded their keys trade them back if they are sent the same updates again. A mirror is never
        // read, so only all their values put that right.
        if is_from_earlier_run && !self.mapper.flow.reads && self.writes_its_key() {
            let updates = delivery.requests.iter().filter(|request| request.op == Op::Update);
            changes.resent.extend(updates.map(|request| request.record));
        }
        changes.settled.extend(lost.into_iter().map(|record| (record, None)));
        let made_progress = receipts.iter().any(|receipt| !matches!(receipt, Receipt::Failed(_)));
        job.commit(FlowChanges { acknowledged: Some((delivery, receipts)), ..changes })?;
        halt.map_or(Ok(()), Err)?;
        self.reread_ids(job, &unsure_parents)?;
        Ok(made_progress)
    }

    /// The rows whose children may now be other than the view says, which an incremental read need not show.
    ///
    /// That is so if only some of the calls were made. Those must be taken in at once, since they would look like
    /// edits after the record has moved on. It is also so if a field was emptied, since the next child takes its place.
    fn parents_to_read_again(&self, writes: &[&Write], results: &[Result<Written, Fault>]) -> Vec<Text> {
        let flow = self.mapper.flow;
        let empties = |write: &Write| {
            flow.fields_written_apart().any(|name| write.item.get(name).is_some_and(Json::is_null))
        };
        let unsure = writes.iter().zip(results).filter(|(write, result)| match result {
            Ok(_) => matches!(write.change, Change::Update(_)) && empties(write),
            Err(fault) => matches!(fault, Fault::Unanswered(..)),
        });
        let parents = unsure.filter_map(|(write, _)| self.destination.parent_of_children(write));
        parents.filter(|_| flow.reads).cloned().collect()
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

    fn retry_after_change(&mut self, request: &Request) -> Receipt {
        self.attempts
            .note_changed_row(request)
            .map_or_else(|reason| Receipt::Failed(reason.into()), |()| Receipt::Unsent)
    }

    /// Turns the result of one write into the receipt for its request.
    fn receipt(
        &mut self,
        job: &mut Job,
        changes: &mut FlowChanges,
        halt: &mut Option<RunError>,
        (request, write): (&Request, &Write),
        (result, read_back): (Result<Written, Fault>, ReadBack),
    ) -> RunResult<Receipt> {
        let rules = self.destination.create_rules(job);
        let outcome = match (&result, read_back) {
            (Ok(written), ReadBack::Missing) => CallOutcome::RowMissing { answer: &written.answer },
            _ => outcome_of(&result),
        };
        if let Some(cause) = write.id().is_none().then(|| rules.doubt_after_call(outcome)).flatten() {
            changes.keep(message_in_doubt(job, write, cause, job.store.last_record()?));
            job.has_new_doubts = true;
            return Ok(Receipt::Written(Default::default()));
        }
        let new_id =
            result.as_ref().ok().and_then(|written| self.destination.new_id(write, written)).cloned();
        let Written { id, answer } = match result {
            Ok(written) => written,
            Err(Fault::Changed) => return Ok(self.retry_after_change(request)),
            Err(gone @ Fault::Gone(_)) if !self.mapper.flow.reads && request.op == Op::Update => {
                if let Some(reason) = rules.reason_not_to_create_again(made_at(job, &write.key)?, job.now()) {
                    return Ok(Receipt::Failed(format!("{gone}. {reason}").into()));
                }
                changes.settled.push((request.record, None));
                return Ok(self.retry_after_change(request));
            }
            Err(fault) if fault.stops_the_flow() => return Ok(Receipt::Unsent),
            Err(Fault::Duplicate(cause)) => {
                self.duplicates.note_refusal(request.record);
                return Ok(Receipt::Failed(cause.into()));
            }
            Err(fault) => return Ok(Receipt::Failed(fault.to_string().into())),
        };
        // The children in the answer show nothing of this write if it had none, or if they may lag behind it.
        let shows_children = request.op != Op::Create && self.destination.endpoint.child_lag().is_zero();
        let answer = if shows_children { answer } else { self.without_children_apart(answer) };
        let identity = |id: &Text| identity_of(self.mapper.source, id);
        if let (Change::Update(wanted), Some(answered)) = (&write.change, &id)
            && new_id.is_none()
            && identity(wanted).key != identity(answered).key
        {
            let reason = self.destination.suspend_for_wrong_id(job, wanted, answered);
            halt.get_or_insert(RunError::Flow(reason.clone()));
            return Ok(Receipt::Failed(reason.into()));
        }
        let counts = &mut job.run.counts;
        *match write.change {
            Change::Create | Change::Repeat => &mut counts.created,
            Change::Update(_) => &mut counts.updated,
            Change::Delete(_) => &mut counts.deleted,
        } += 1;
        let endpoint = self.destination.endpoint;
        if request.op == Op::Delete {
            let proves_deletes = self.destination.connector.proves_deletes();
            job.state.unconfirmed_deletes.note(self.mapper.flow, proves_deletes, request.record);
        }
        let made = new_id.as_ref().or(write.id()).or(id.as_ref()).filter(|_| request.op == Op::Create);
        match made.or(new_id.as_ref()) {
            Some(own) if !self.mapper.flow.reads => self.note_mirrored_row(job, changes, &write.key, own),
            Some(new) if made.is_none() => {
                changes.key_changes.extend(write.id().map(|old| (old.clone(), new.clone())))
            }
            _ => {}
        }
        let accepted = AcceptedWrite {
            endpoint,
            is_create: write.id().is_none(),
            payload: &write.payload,
            answer: &answer,
        };
        let is_read_back = read_back == ReadBack::Found;
        let (at, stored) = match &write.change {
            Change::Delete(id) => {
                self.check_delete_later(job, changes, &write.key, id)?;
                Default::default()
            }
            _ if !self.mapper.flow.reads => {
                (None, self.check_write(job, changes, write, accepted, is_read_back)?)
            }
            _ if accepted.shows_row() => {
                self.mapper.stored_by(&write.item, write.as_read.as_ref().map(|row| &row.fields), &answer)
            }
            _ => Default::default(),
        };
        Ok(Receipt::Written(crosstie_engine::Written {
            identity: made.filter(|_| self.mapper.flow.reads).map(identity),
            at,
            stored,
            row: Some(accepted.evidence(is_read_back, job.state.key_retention)),
            is_read_back,
        }))
    }
}

pub(crate) fn merge_json(body: &mut Json, more: &Json) {
    match more.as_object().filter(|_| body.is_object()) {
        Some(members) => members.iter().for_each(|(name, value)| merge_json(&mut body[name], value)),
        None => *body = more.clone(),
    }
}

/// Has a mirror sent those records again whose latest update may have been undone by an earlier one that landed
/// late.
fn resend_overtaken(job: &mut Job) -> RunResult {
    let due = job.state.late_writes.take_due(job.store.repo().hub().now());
    let asked = Vec::from_iter(due.iter().filter_map(|record| Some((record.parse().ok()?, Vec::new()))));
    if asked.is_empty() {
        return Ok(());
    }
    let held = asked
        .iter()
        .zip(job.store.expected_rows(&asked)?)
        .filter(|(_, expected)| !matches!(expected, ExpectedRow::NoRow));
    Ok(job.store.resend(&Vec::from_iter(held.map(|((record, _), _)| *record)))?)
}

/// Acknowledges a delivery of which nothing was sent, so that its requests are due again.
fn release_unsent(job: &mut Job, delivery: Delivery) -> RunResult {
    let unsent = vec![Receipt::Unsent; delivery.requests.len()];
    job.commit(FlowChanges { acknowledged: Some((delivery, unsent)), ..FlowChanges::default() })
}
