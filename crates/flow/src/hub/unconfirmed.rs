//! A system may answer a write as a success and not make it. Where no read would show that, the flow looks at the row.
//!
//! A write that cannot be checked at once is a queued item until the run's writes are over, or until the first run
//! after the flow's `lag`. If the row is wrong then, the record is sent once more. If it is still wrong, the item fails,
//! and each run looks again.

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::flow::{
    KeyTrust, Message, MessageState, Sight, SuspectRow, Suspects, Taken, Unconfirmed,
};
use crosstie_hub::{Belief, Entries};
use crosstie_model::{RawEntity, RecordId, Text};

use super::{Mastered, findings::Topic, looks::Look};
use crate::job::{Halting, Job, STRIDE};

const KEPT: &str = "its delete was answered as a success, but the row is still there. Delete it there, or if the \
                    system keeps its deleted rows, add deleted";
const LOST: &str = "it was answered as a success, but its row is not found. To have it created again, give the flow \
                    reread and a `find` by key, and retry this item. If a look may be behind, give the flow a lag";
const DEACTIVATED: &str = "its record is live, but its row is marked as deleted. Mend the row, or give the flow deleted, \
                           reactivate and a `find` by key, and retry this item";

/// An item that is being looked into.
struct Check {
    message: Message,
    record: RecordId,
    /// For a write, its `item` has the values that the row should hold.
    write: Write,
}

impl Mastered<'_> {
    /// None where a read would show what became of a write, or nothing can.
    fn look(&self, job: &Job) -> Option<Look> {
        let endpoint = self.courier.endpoint;
        let is_listed = self.mapper.flow.reads && endpoint.is_readable();
        Look::of(endpoint, job.state.key_trust != Some(KeyTrust::Lost)).filter(|_| !is_listed)
    }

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
                Ok(Some(row)) if self.mapper.is_kept(&row) => *result = Err(Fault::Refused(KEPT.into())),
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
            let earlier = open_subject(job, &key)?.filter(|earlier| earlier.record == *record);
            entries.keep(queued(
                job,
                key,
                &Unconfirmed { record: record.clone(), ..earlier.unwrap_or_default() },
            ));
        }
        Ok(())
    }

    /// The deletes that have an item which a steward has not dropped.
    pub(super) fn suspect_rows(&self, job: &Job) -> Halting<Suspects> {
        if self.look_after_delete(job).is_none() {
            return Ok(Suspects::default());
        }
        let has_keys = job.state.key_trust != Some(KeyTrust::Lost) && self.courier.endpoint.finds_by_key();
        let (settled, mut rows) = (self.settled_before(job.now()), Vec::new());
        for state in [MessageState::Queued, MessageState::Failed] {
            rows.extend(Topic::Kept.messages_in(&job.book, state)?.iter().filter_map(|message| {
                let id = Topic::Kept.id_in(&message.key).into();
                let row = SuspectRow { id, is_found_by_key: has_keys && message.received_at <= settled };
                Some((Unconfirmed::of(message)?.record.parse().ok()?, row))
            }));
        }
        Ok(job.book.file_suspects(rows)?)
    }

    /// Returns what a mirror is known to have stored, and keeps an item for the rest.
    pub(super) fn check_write(
        &self,
        job: &mut Job,
        entries: &mut Entries,
        write: &Write,
        taken: Taken,
        is_read_back: bool,
    ) -> Halting<RawEntity> {
        let (endpoint, look) = (self.courier.endpoint, self.look(job));
        let is_only_answer = endpoint.http().is_some() && !is_read_back;
        let is_terse = is_only_answer && taken.is_silent();
        let row = (is_read_back || taken.shows_row() && !(is_terse && endpoint.omits_empty))
            .then_some(taken.answer);
        let is_doubtful = look.is_some() && (is_only_answer || !endpoint.lag.is_zero());
        let sight = if is_doubtful { Sight::Doubtful } else { Sight::AtOnce };
        let mut held = self.mapper.held_in_mirror(&write.item, &write.payload, row, sight);
        if is_terse && look.is_some() {
            held.differing.append(&mut held.unshown);
        }
        if row.is_some_and(|row| self.mapper.is_deactivated(row)) {
            held.differing.extend(held.same.0.iter().map(|(name, _)| name.clone()));
            held.differing.append(&mut held.unshown);
        }
        held.same.0.append(&mut held.altered.0);
        if taken.is_create && held.differing.is_empty() {
            return Ok(held.same);
        }
        let key = Topic::Unconfirmed.key(&write.key);
        let earlier = open_subject(job, &key)?;
        let has_item = earlier.is_some();
        let mut subject = Unconfirmed { record: write.key.clone(), ..earlier.unwrap_or_default() };
        subject.fields.retain(|name| write.item.get(name.as_str()).is_none());
        subject.fields.append(&mut held.differing);
        if subject.fields.is_empty() {
            has_item.then(|| entries.remove(&key));
        } else if look.is_some() {
            entries.keep(queued(job, key, &subject));
        } else {
            let mut message = queued(job, key, &subject);
            message.enter(
                MessageState::Failed,
                Some(&differs(&subject.fields, "Check the row and the flow's fields, and")),
            );
            entries.keep(message);
        }
        Ok(held.same)
    }

    /// Says whether there is more to send now: a record again, or a create that waited for a row to be gone.
    pub fn confirm_writes(&self, job: &mut Job) -> Halting<bool> {
        let Some(look) = self.look(job) else { return Ok(false) };
        if !self.may_deliver(job)? {
            return Ok(false);
        }
        let stride = if look == Look::InList { usize::MAX } else { STRIDE };
        let (settled, mut has_resent) = (self.settled_before(job.now()), false);
        for state in [MessageState::Failed, MessageState::Queued] {
            job.walk(state, stride, |job, mut messages| {
                job.check_may_go_on()?;
                messages.retain(|message| message.received_at <= settled);
                has_resent |= self.confirm(job, look, messages)?;
                Ok(())
            })?;
        }
        Ok(has_resent || self.is_any_wait_over(job)?)
    }

    fn confirm(&self, job: &mut Job, look: Look, messages: Vec<Message>) -> Halting<bool> {
        let (endpoint, mut entries) = (self.courier.endpoint, Entries::default());
        let (deletes, writes): (Vec<_>, Vec<_>) = (messages.into_iter())
            .filter(|message| Topic::Kept.has(&message.key) || Topic::Unconfirmed.has(&message.key))
            .partition(|message| Topic::Kept.has(&message.key));
        let mut checks = self.checks_of_deletes(job, &mut entries, deletes)?;
        checks.append(&mut self.checks_of_writes(job, &mut entries, writes)?);
        let rows = look.at(
            endpoint,
            &*self.courier.connector,
            &checks.iter().map(|check| &check.write).collect::<Vec<_>>(),
        );
        let (mut to_resend, mut altered) = (Vec::new(), Vec::new());
        for (Check { mut message, record, write }, row) in checks.into_iter().zip(rows) {
            let is_delete = matches!(write.change, Change::Delete(_));
            let fault = match &row {
                Err(fault) => Some(unseen(fault)),
                Ok(row) if is_delete => row.iter().any(|row| self.mapper.is_kept(row)).then(|| KEPT.into()),
                Ok(None) => Some(LOST.into()),
                Ok(Some(row)) if self.mapper.is_deactivated(row) => Some(DEACTIVATED.into()),
                Ok(Some(row)) => {
                    let held =
                        self.mapper.held_in_mirror(&write.item, &write.payload, Some(row), Sight::Later);
                    altered.extend((!held.altered.0.is_empty()).then_some((record, held.altered)));
                    (!held.differing.is_empty()).then(|| {
                        differs(&held.differing, "Correct the row or the flow's fields, or retry or")
                    })
                }
            };
            match (fault, Unconfirmed::of(&message)) {
                (None, _) => entries.remove(&message.key),
                (_, Some(subject)) if row.is_ok() && !subject.is_resent => {
                    // Some systems answer an update of nothing as a success. A search that misses a row proves too little.
                    let is_gone = row.iter().any(|row| {
                        row.as_ref().map_or(look == Look::ById, |row| self.mapper.is_deactivated(row))
                    });
                    let is_lost = !is_delete && is_gone && endpoint.has_look_up();
                    entries.settled.extend(is_lost.then_some((record, None)));
                    to_resend.push(record);
                    entries.keep(queued(job, message.key, &Unconfirmed { is_resent: true, ..subject }));
                }
                (Some(reason), _) => {
                    message.enter(MessageState::Failed, Some(&reason));
                    entries.keep(message);
                }
            }
        }
        // First, so that a crash leaves an item to say what is still to be done.
        job.book.note_altered(&altered)?;
        job.book.resend(&to_resend)?;
        job.commit(entries)?;
        Ok(!to_resend.is_empty())
    }

    /// An ID that a record has been given since is no deleted row's any more.
    fn checks_of_deletes(
        &self,
        job: &Job,
        entries: &mut Entries,
        messages: Vec<Message>,
    ) -> Halting<Vec<Check>> {
        let ids: Vec<Text> = messages.iter().map(|message| Topic::Kept.id_in(&message.key).into()).collect();
        let mut checks = Vec::new();
        for ((message, id), is_in_use) in messages.into_iter().zip(&ids).zip(job.book.are_in_use(&ids)?) {
            match Unconfirmed::of(&message)
                .and_then(|subject| Some((subject.record.parse().ok()?, subject.record)))
            {
                Some((record, key)) if !is_in_use => {
                    let write = Write { change: Change::Delete(id.clone()), key, ..Write::asking_for(id) };
                    checks.push(Check { message, record, write });
                }
                _ => entries.remove(&message.key),
            }
        }
        Ok(checks)
    }

    fn checks_of_writes(
        &self,
        job: &Job,
        entries: &mut Entries,
        messages: Vec<Message>,
    ) -> Halting<Vec<Check>> {
        let read = |message: Message| {
            let subject = Unconfirmed::of(&message)?;
            Some(((subject.record.parse().ok()?, subject.fields), (subject.record, message)))
        };
        let (asked, (keys, messages)): (Vec<(RecordId, _)>, (Vec<_>, Vec<_>)) =
            messages.into_iter().filter_map(read).unzip();
        let known = job.book.beliefs(&asked)?.into_iter().zip(job.book.memos(&keys)?);
        let mut checks = Vec::new();
        for ((((record, _), key), message), (belief, memo)) in
            asked.into_iter().zip(keys).zip(messages).zip(known)
        {
            match belief {
                Belief::NoRow => entries.remove(&message.key),
                Belief::Due => {}
                Belief::Holds(item) => {
                    let (id, payload) =
                        (memo.map_or_else(|| key.clone(), |memo| memo.id), self.mapper.payload(&item));
                    let write =
                        Write { key, payload: payload.unwrap_or_default(), item, ..Write::asking_for(&id) };
                    checks.push(Check { message, record, write });
                }
            }
        }
        Ok(checks)
    }
}

fn unseen(fault: &Fault) -> String {
    format!("it was answered as a success, but its row could not be looked at ({fault})")
}

fn differs(fields: &[Text], remedy: &str) -> String {
    let fields = fields.join(", ");
    format!(
        "it was answered as a success, but its row has another value for {fields}. {remedy} drop this item"
    )
}

/// Of the item with this key, unless a steward has dropped it.
fn open_subject(job: &Job, key: &Text) -> Halting<Option<Unconfirmed>> {
    let message = job.book.messages(std::slice::from_ref(key))?.pop().flatten();
    Ok(message.filter(|message| message.state != MessageState::Dropped).as_ref().and_then(Unconfirmed::of))
}

fn queued(job: &mut Job, key: Text, subject: &Unconfirmed) -> Message {
    let mut message = job.new_message(key, subject.to_item());
    message.enter(MessageState::Queued, Some("it has been sent, and its row is yet to be looked at"));
    message
}
