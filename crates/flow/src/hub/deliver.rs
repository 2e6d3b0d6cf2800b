//! From a channel to its system. A delivery holds one kind of request, so that leaving it in flight loses no new ID.

use std::{collections::HashMap, time::Duration};

use crosstie_connect::{Change, Fault, UnansweredCause, Write, Written};
use crosstie_engine::{
    Choice, Delivery, Op, Queue, Receipt, Request,
    flow::{Answer, DELETE_WAITS, LONGEST_WRITE, Means, Step, Taken, Unseen},
};
use crosstie_hub::{Belief, Entries, Fetched, Line, SourceState, identity_of, view::plain_fields};
use crosstie_model::{RawEntity, RecordId, Text};
use serde_json::Value as Json;

use super::{Mastered, read_back::ReadBack, waits};
use crate::{
    courier::first_stop,
    job::{Halt, Halting, Job, Purpose},
};

/// A request on its way: the write that is still to be made, or what has become of it.
pub(super) type Passage = Result<Write, Receipt>;

/// By a record's ID: what the row that its create adopted held in the fields that are written.
type Adopted = HashMap<Text, RawEntity>;

impl Mastered<'_> {
    /// Sends the requests of these kinds that are due, and says whether any may have released another.
    pub fn deliver(&mut self, job: &mut Job, ops: &[Op]) -> Halting<bool> {
        if !self.may_deliver(job)? {
            return Ok(false);
        }
        let ops: Vec<_> =
            ops.iter().copied().filter(|&op| op != Op::Create || !self.has_unread_rows).collect();
        let mut waits = Vec::new();
        let mut has_moved = false;
        self.unreadable = self.unreadable_rows(job)?;
        if let Some(delivery) = job.book.in_flight()? {
            job.check_may_go_on()?;
            has_moved = self.carry(job, delivery, true)?;
            job.has_new_doubts = true;
        }
        resend_overtaken(job)?;
        let (size, released) = (self.courier.set_size(self.mapper.flow.reads), waits::released(job)?);
        for (queue, &op) in
            [Queue::Ready, Queue::Failed].into_iter().flat_map(|queue| ops.iter().map(move |op| (queue, op)))
        {
            let choice = Choice { only: Some(op), is_early: job.round.purpose == Purpose::Asked };
            let mut line = Line::new(queue, choice, released.clone());
            let has_creates = op == Op::Create && job.book.requests_in(queue)? > 0;
            let suspects = if has_creates { self.suspects(job)? } else { Default::default() };
            loop {
                job.check_may_go_on()?;
                // A create that has failed had its complete read when it was ready.
                let unchanged_rows = self.has_read_only_changes && queue == Queue::Ready;
                let unseen =
                    Unseen { deletes: &job.state.unconfirmed_deletes, suspects: &suspects, unchanged_rows };
                match job.book.fetch(&mut line, size, &self.passed, unseen)? {
                    Fetched::NeedsCompleteRead => {
                        job.state.reconciled_at = None;
                        self.read(job)?;
                        // The read did not get to its end, and another would not either.
                        self.has_unread_rows |= !job.state.unconfirmed_deletes.is_empty();
                        return self.deliver(job, &ops).map(|_| true);
                    }
                    Fetched::Delivery(delivery) => {
                        match self.carry(job, delivery, false) {
                            // Records that always fail look like an outage, and would keep every delete from its turn.
                            Err(Halt::System(Fault::Stopped(cause))) if queue == Queue::Failed => {
                                job.note_error(cause);
                                break;
                            }
                            carried => has_moved |= carried?,
                        }
                        if op == Op::Delete && self.are_children_stale(job) {
                            return Ok(has_moved);
                        }
                    }
                    Fetched::Nothing => {}
                    Fetched::End => break,
                }
            }
            waits.append(&mut line.waits);
        }
        if ops.contains(&Op::Create) {
            let kept: Vec<_> = waits.iter().filter_map(|wait| wait.row.spared().cloned()).collect();
            has_moved |= self.recheck_rows_of_ended(job, kept, None)?;
            self.waits = Some(waits);
        }
        if job.has_new_doubts {
            self.settle_doubts(job, &|_| None)?;
            has_moved = true;
        }
        Ok(has_moved)
    }

    pub(super) fn may_deliver(&self, job: &Job) -> Halting<bool> {
        Ok(self.mapper.flow.writes
            && job.round.purpose.is_whole_run()
            && job.book.source_state()? == SourceState::Active)
    }

    pub(super) fn write_for(&self, request: &Request) -> Result<Write, String> {
        let item = Json::from(plain_fields(self.mapper.domain, &request.fields));
        let id = request.entity_id.clone().unwrap_or_default();
        let (change, payload) = match request.op {
            Op::Create => (Change::Create, self.mapper.payload(&item)?),
            Op::Update => (Change::Update(id), self.mapper.payload(&item)?),
            Op::Delete => (Change::Delete(id), Json::Null),
            Op::Restore => {
                let mut payload = self.mapper.payload(&item)?;
                self.reactivate(&mut payload)?;
                (Change::Update(id), payload)
            }
        };
        let (key, idempotency_key) = (request.record.to_string().into(), request.key.to_string().into());
        let mut write = Write { change, key, idempotency_key, payload, item, as_read: None };
        self.courier.add_key(&mut write);
        Ok(write)
    }

    fn reactivate(&self, payload: &mut Json) -> Result<(), &'static str> {
        let reactivation = self.courier.endpoint.reactivate.as_ref();
        lay_over(
            payload,
            reactivation.ok_or("its row was deactivated. Give the flow `reactivate`, to undo that")?,
        );
        Ok(())
    }

    /// `is_inherited`: an earlier run fetched it, and may have made any of its writes.
    fn carry(&mut self, job: &mut Job, delivery: Delivery, is_inherited: bool) -> Halting<bool> {
        let at_stake = self.rows_at_stake(job, &delivery.requests)?;
        let reason_to_hold = |request: &Request| {
            let may_be_undone = request.op == Op::Delete
                && job.state.late_writes.may_undo_delete(self.courier.endpoint, &request.record.to_string());
            (self.unreadable.reason_to_hold(request))
                .or_else(|| at_stake.get(&request.record).cloned())
                .or_else(|| may_be_undone.then(|| DELETE_WAITS.into()))
        };
        let start = |request: &Request| match self.write_for(request) {
            _ if request.is_erased => Err(Receipt::Written(Default::default())),
            Ok(_) if is_inherited && request.op == Op::Create => Err(Receipt::Written(Default::default())),
            Ok(_) if let Some(reason) = reason_to_hold(request) => Err(Receipt::Failed(reason.into())),
            write => write.map_err(|reason| Receipt::Failed(reason.into())),
        };
        let mut passages: Vec<Passage> = delivery.requests.iter().map(start).collect();
        for (request, passage) in
            delivery.requests.iter().zip(&mut passages).filter(|(request, _)| request.op == Op::Update)
        {
            if let (true, Err(reason)) = (passage.is_ok(), self.attempts.write(request)) {
                *passage = Err(Receipt::Failed(reason.into()));
            }
        }
        let mut lost = Vec::new();
        let mut adopted = match self.prepare(job, &delivery.requests, &mut passages, &mut lost) {
            Ok(adopted) => adopted,
            Err(halt) if is_inherited => return Err(halt),
            Err(halt) => return put_back(job, delivery).and(Err(halt)),
        };
        let writes: Vec<_> = passages.iter().flatten().collect();
        let abandoned = self.courier.connector.abandoned_calls();
        let mut results = self.courier.send(job, &writes)?;
        let may_land_late = is_inherited && self.courier.endpoint.capabilities().write_may_outlive_sender
            || self.courier.connector.abandoned_calls() > abandoned;
        let (mut halt, now) = (first_stop(&results).map(Halt::from), job.now());
        self.report_shared_rows(job, &writes, &results)?;
        self.refuse_kept_rows(job, &writes, &mut results);
        let mut read_back = self.read_back(&writes, &mut results).into_iter();
        let (mut results, mut entries, mut receipts) = (results.into_iter(), Entries::default(), Vec::new());
        for (place, (request, passage)) in delivery.requests.iter().zip(passages).enumerate() {
            let read_back = passage.as_ref().ok().and_then(|_| read_back.next()).unwrap_or_default();
            let outcome = passage.map(|write| (write, results.next().unwrap_or(Err(Fault::Changed))));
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
                    entries.unanswered.push((place, self.courier.endpoint.lag + still_working));
                }
                _ => {}
            }
            let receipt = match outcome {
                Err(receipt) => receipt,
                // It stays in flight for the next run. The second time it counts as failed, or one record that always
                // times out would block all others.
                Ok((
                    _,
                    Err(fault @ Fault::Unanswered(UnansweredCause::Lost | UnansweredCause::TimedOut, _)),
                )) if request.op != Op::Create && !is_inherited => {
                    return Err(fault.into());
                }
                Ok((_, Err(fault))) if is_inherited && fault.stops_the_flow() => return Err(fault.into()),
                Ok((write, result)) => {
                    let held = adopted.remove(&write.key).filter(|_| result.is_ok());
                    entries.overwritten.extend(held.map(|held| (request.record, held)));
                    self.receipt(job, &mut entries, &mut halt, (request, &write), (result, read_back))?
                }
            };
            if matches!(receipt, Receipt::Failed(_)) {
                self.passed.insert(request.record);
            }
            receipts.push(receipt);
        }
        entries.settled.extend(lost.into_iter().map(|record| (record, None)));
        let has_moved = receipts.iter().any(|receipt| !matches!(receipt, Receipt::Failed(_)));
        job.commit(Entries { acknowledged: Some((delivery, receipts)), ..entries })?;
        halt.map_or(Ok(has_moved), Err)
    }

    fn prepare(
        &mut self,
        job: &mut Job,
        requests: &[Request],
        passages: &mut [Passage],
        lost: &mut Vec<RecordId>,
    ) -> Halting<Adopted> {
        let adopted = self.look_before_creating(job, passages)?;
        if self.mapper.flow.reads {
            self.read_before_changing(job, requests, passages)?;
        } else {
            self.name_mirrored_rows(job, passages, lost)?;
            self.meet_foreign_rows(passages);
        }
        self.hold_revivals(job, requests, passages)?;
        Ok(adopted)
    }

    fn look_before_creating(&self, job: &Job, passages: &mut [Passage]) -> Halting<Adopted> {
        let mut creates: Vec<_> = passages
            .iter_mut()
            .filter(|passage| passage.as_ref().is_ok_and(|write| write.id().is_none()))
            .collect();
        let sought = self
            .courier
            .look_for(job, &creates.iter().filter_map(|passage| passage.as_ref().ok()).collect::<Vec<_>>())?;
        let (endpoint, mut adopted) = (self.courier.endpoint, Adopted::new());
        let (means, now) = (Means::of(endpoint, job.state.key_trust), job.now());
        for (passage, sought) in creates.iter_mut().zip(sought) {
            let Ok(write) = &mut **passage else { continue };
            let refusal = match means.step(None, sought.sighting, now) {
                // Left as it is, the row would be read as deleted, and take its new record with it.
                Step::Adopt(id) if endpoint.is_deleted(&sought.found).unwrap_or(false) => {
                    write.change = Change::Update(id.into());
                    self.reactivate(&mut write.payload).err().map(String::from)
                }
                Step::Adopt(id) => {
                    write.change = Change::Update(id.into());
                    let mut held = self.mapper.stored(&sought.found).1;
                    held.0.retain(|(name, _)| write.item.get(name.as_str()).is_some());
                    adopted.insert(write.key.clone(), held);
                    None
                }
                Step::Wait(reason) => Some(reason),
                Step::Create | Step::Repeat => None,
            };
            refusal.into_iter().for_each(|reason| **passage = Err(Receipt::Failed(reason.into())));
        }
        Ok(adopted)
    }

    /// An edit made since the read goes to the hub first, and the write is made only while the row stays as it is now.
    fn read_before_changing(
        &mut self,
        job: &mut Job,
        requests: &[Request],
        passages: &mut [Passage],
    ) -> Halting {
        let places: Vec<_> =
            (0..requests.len()).filter(|&at| requests[at].op != Op::Create && passages[at].is_ok()).collect();
        if places.is_empty() {
            return Ok(());
        }
        let mut gone = Vec::new();
        if self.courier.endpoint.capabilities().can_reread {
            let writes: Vec<_> = places.iter().filter_map(|&at| passages[at].as_ref().ok()).collect();
            for (&at, (answer, row)) in places.iter().zip(self.read_again(job, &writes)?) {
                match (answer, &mut passages[at]) {
                    (Answer::Failed(reason), passage) => {
                        *passage =
                            Err(Receipt::Failed(format!("its row cannot be read again: {reason}").into()))
                    }
                    (Answer::Gone, _) if requests[at].op == Op::Delete => gone.push(at),
                    (_, Ok(write)) => write.as_read = row,
                    _ => {}
                }
            }
        }
        let overtaken = match self.courier.endpoint.capabilities().can_reread {
            true => job.book.are_overtaken(requests)?,
            false => job.book.are_withdrawn(requests)?,
        };
        for at in places.into_iter().filter(|&at| overtaken[at]) {
            // The record was restored after an earlier try had deleted its row. To call that unsent
            // would leave a link to nothing, and the next complete read would end the record again.
            let is_done = gone.contains(&at);
            passages[at] = Err(if is_done {
                Receipt::Written(Default::default())
            } else {
                self.set_back(&requests[at])
            });
        }
        Ok(())
    }

    fn set_back(&mut self, request: &Request) -> Receipt {
        self.attempts
            .set_back(request)
            .map_or_else(|reason| Receipt::Failed(reason.into()), |()| Receipt::Unsent)
    }

    fn receipt(
        &mut self,
        job: &mut Job,
        entries: &mut Entries,
        halt: &mut Option<Halt>,
        (request, write): (&Request, &Write),
        (result, read_back): (Result<Written, Fault>, ReadBack),
    ) -> Halting<Receipt> {
        // A system that is read shows a missing row as absent. Nothing would show a mirror's.
        let is_lacking = read_back == ReadBack::Missing && !self.mapper.flow.reads;
        let lack = is_lacking
            .then(|| "reread does not find its row. If there is none, settle it as not created".into());
        if let Some(cause) = self.courier.cause_of_doubt(&result).or(lack).filter(|_| write.id().is_none()) {
            entries.keep(self.in_doubt(
                job,
                write,
                (&cause, result.as_ref().ok().map(|written| &written.answer)),
                job.book.last_record()?,
            ));
            job.has_new_doubts = true;
            return Ok(Receipt::Written(Default::default()));
        }
        let Written { id, answer } = match result {
            Ok(written) => written,
            Err(Fault::Changed) => return Ok(self.set_back(request)),
            Err(gone @ Fault::Gone(_)) if !self.mapper.flow.reads && request.op == Op::Update => {
                if let Some(reason) = self.reason_not_to_create_again(job, &write.key)? {
                    return Ok(Receipt::Failed(format!("{gone}. {reason}").into()));
                }
                entries.settled.push((request.record, None));
                return Ok(self.set_back(request));
            }
            Err(fault) if fault.stops_the_flow() => return Ok(Receipt::Unsent),
            Err(fault) => return Ok(Receipt::Failed(fault.to_string().into())),
        };
        let identity = |id: &Text| identity_of(self.mapper.source, id);
        if let (Change::Update(wanted), Some(answered)) = (&write.change, &id)
            && identity(wanted).key != identity(answered).key
        {
            let reason = self.courier.stray_update(job, wanted, answered);
            halt.get_or_insert(Halt::Own(reason.clone()));
            return Ok(Receipt::Failed(reason.into()));
        }
        let counts = &mut job.run.counts;
        *match write.change {
            Change::Create | Change::Repeat => &mut counts.created,
            Change::Update(_) => &mut counts.updated,
            Change::Delete(_) => &mut counts.deleted,
        } += 1;
        let endpoint = self.courier.endpoint;
        if request.op == Op::Delete
            && self.mapper.flow.reads
            && endpoint.capabilities().is_readable
            && !self.courier.connector.proves_deletes()
        {
            job.state.unconfirmed_deletes.add(request.record);
        }
        let made = write.id().or(id.as_ref()).filter(|_| request.op == Op::Create);
        if let Some(own) = made.filter(|_| !self.mapper.flow.reads) {
            self.note_mirrored_row(job, entries, &write.key, own);
        }
        let taken =
            Taken { endpoint, is_create: write.id().is_none(), payload: &write.payload, answer: &answer };
        let is_read_back = read_back == ReadBack::Found;
        let (at, stored) = match &write.change {
            Change::Delete(id) => {
                self.check_delete_later(job, entries, &write.key, id)?;
                Default::default()
            }
            _ if !self.mapper.flow.reads => {
                (None, self.check_write(job, entries, write, taken, is_read_back)?)
            }
            _ if taken.shows_row() => self.mapper.stored(&answer),
            _ => Default::default(),
        };
        Ok(Receipt::Written(crosstie_engine::Written {
            identity: made.filter(|_| self.mapper.flow.reads).map(identity),
            at,
            stored,
            row: Some(taken.evidence(is_read_back, job.state.key_trust)),
            is_read_back,
        }))
    }
}

fn lay_over(body: &mut Json, more: &Json) {
    match more.as_object().filter(|_| body.is_object()) {
        Some(members) => members.iter().for_each(|(name, value)| lay_over(&mut body[name], value)),
        None => *body = more.clone(),
    }
}

/// Sends a mirror the records again whose latest update may have been undone by an earlier one.
fn resend_overtaken(job: &mut Job) -> Halting {
    let due = job.state.late_writes.take_due(job.book.repo().now());
    let asked = Vec::from_iter(due.iter().filter_map(|record| Some((record.parse().ok()?, Vec::new()))));
    if asked.is_empty() {
        return Ok(());
    }
    let held =
        asked.iter().zip(job.book.beliefs(&asked)?).filter(|(_, belief)| !matches!(belief, Belief::NoRow));
    Ok(job.book.resend(&Vec::from_iter(held.map(|((record, _), _)| *record)))?)
}

/// Closes a delivery of which nothing was tried.
fn put_back(job: &mut Job, delivery: Delivery) -> Halting {
    let unsent = vec![Receipt::Unsent; delivery.requests.len()];
    job.commit(Entries { acknowledged: Some((delivery, unsent)), ..Entries::default() })
}
