//! Sends a channel's requests to its system. `prepare` checks each delivery first, and `acknowledge` stores its results.
//!
//! Each delivery holds one kind of request. A delivery of updates is left in flight if a call gets no answer, to be
//! sent again by the next run. If it held creates too, the IDs that those had been given would be lost.

use crosstie_connect::{Change, Fault, Write};
use crosstie_engine::{Delivery, FetchFilter, Op, Queue, Request, flow::UnseenRows};
use crosstie_hub::{ExpectedRow, Fetched, QueueWalk, SourceState, view::plain_fields};
use serde_json::Value as Json;

use super::{HubFlowRun, waiting_creates};
use crate::job::{Job, RunError, RunKind, RunResult};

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
    pub(super) fn without_children_apart(&self, mut row: Json) -> Json {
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

    pub(super) fn reactivate(&self, payload: &mut Json) -> Result<(), &'static str> {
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
