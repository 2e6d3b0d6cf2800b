//! Turns the results of a delivery's writes into receipts, and stores them.

use std::time::Duration;

use crosstie_connect::{Change, Fault, UnansweredCause, Write, Written};
use crosstie_engine::{
    Op, Receipt, Request,
    flow::{AcceptedWrite, CallOutcome, LONGEST_WRITE},
};
use crosstie_hub::{FlowChanges, identity_of};
use crosstie_model::Text;
use serde_json::Value as Json;

use super::{
    HubFlowRun, doubts::message_in_doubt, mirror::made_at, prepare::PreparedDelivery, read_back::ReadBack,
};
use crate::{
    destination::{first_fatal_fault, outcome_of},
    job::{Job, RunError, RunResult},
};

impl HubFlowRun<'_> {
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
