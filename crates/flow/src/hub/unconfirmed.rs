//! A system may answer a write as a success and not make it. Where no read would show that, the flow looks at the row.
//!
//! A write that cannot be checked at once is a queued item until the run ends, or the first run after the flow's
//! `lag`. If the row is wrong then, the item fails and the write is sent once more. It is looked at again by each run.

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::flow::{Message, MessageState, Taken, is_kept_row};
use crosstie_hub::{Belief, Entries};
use crosstie_model::{RawEntity, RecordId, Text};
use serde_json::{Value as Json, json};

use super::{Mastered, findings::Topic};
use crate::job::{Halting, Job, STRIDE};

const KEPT: &str = "its delete was answered as a success, but the row is still there. Delete it there, or if the \
                    system keeps its deleted rows, add deleted";

/// What an item is about. It has no values, so that a purge leaves none behind.
struct Subject {
    record: Text,
    /// Empty for a delete.
    fields: Vec<Text>,
}

/// An item that is being looked into.
struct Check {
    message: Message,
    record: RecordId,
    /// For a write, its `item` has the values that the row should hold.
    write: Write,
}

impl Mastered<'_> {
    fn must_check_deletes(&self) -> bool {
        let is_listed = self.mapper.flow.reads && self.courier.endpoint.is_readable();
        !self.courier.connector.proves_deletes() && !is_listed && self.can_look()
    }

    /// A delete that cannot be confirmed fails too. To send it again does no harm.
    pub(super) fn refuse_kept_rows(&self, writes: &[&Write], results: &mut [Result<Written, Fault>]) {
        let (deletes, results): (Vec<&Write>, Vec<_>) = (writes.iter().copied().zip(results))
            .filter(|(write, result)| matches!(write.change, Change::Delete(_)) && result.is_ok())
            .unzip();
        if deletes.is_empty() || !self.must_check_deletes() || !self.can_look_at_once() {
            return;
        }
        for ((row, delete), result) in self.look_at(&deletes).into_iter().zip(deletes).zip(results) {
            if let Some(reason) = self.fault_in(delete, row) {
                *result = Err(Fault::Refused(reason));
            }
        }
    }

    pub(super) fn check_delete_later(
        &self,
        job: &mut Job,
        entries: &mut Entries,
        record: RecordId,
        id: &Text,
    ) -> Halting {
        if self.must_check_deletes() && !self.can_look_at_once() {
            let key = Topic::Kept.key(id);
            let earlier = job.book.messages(std::slice::from_ref(&key))?.pop().flatten();
            entries.keep(item(
                job,
                key,
                earlier,
                Subject { record: record.to_string().into(), fields: Vec::new() },
            ));
        }
        Ok(())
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
        let endpoint = self.courier.endpoint;
        let is_whole_row = is_read_back || taken.shows_row() && !(endpoint.omits_empty && taken.is_silent());
        let row = is_whole_row.then_some(taken.answer);
        let mut held = self.mapper.held_in_mirror(&write.item, &write.payload, row, endpoint.lag.is_zero());
        // An ID in a create's answer is evidence enough, where a look would cost a search.
        let can_look = if taken.is_create { endpoint.can_reread() } else { self.can_look() };
        if !is_read_back && endpoint.http().is_some() && taken.is_silent() && can_look {
            held.differing.append(&mut held.unshown);
        }
        let key = Topic::Unconfirmed.key(&write.key);
        let earlier = match taken.is_create && held.differing.is_empty() {
            true => None,
            false => job.book.messages(std::slice::from_ref(&key))?.pop().flatten(),
        };
        let open = earlier.iter().filter(|one| one.state != MessageState::Dropped).filter_map(subject_of);
        let mut fields: Vec<_> = open.flat_map(|subject| subject.fields).collect();
        fields.retain(|name| write.item.get(name.as_str()).is_none());
        fields.append(&mut held.differing);
        if fields.is_empty() {
            earlier.inspect(|_| entries.remove(&key));
            return Ok(held.stored);
        }
        let reason = differs(&fields);
        let mut message = item(job, key, earlier, Subject { record: write.key.clone(), fields });
        if !self.can_look() {
            message.enter(MessageState::Failed, Some(&reason));
        }
        entries.keep(message);
        Ok(held.stored)
    }

    pub(super) fn confirm_writes(&self, job: &mut Job) -> Halting {
        if self.mapper.flow.reads && !self.must_check_deletes()
            || !self.can_look()
            || !self.may_deliver(job)?
        {
            return Ok(());
        }
        let is_only_listed = !self.courier.endpoint.can_reread() && !self.courier.endpoint.finds_by_key();
        let (stride, settled) =
            (if is_only_listed { usize::MAX } else { STRIDE }, self.settled_before(job.now()));
        for state in [MessageState::Failed, MessageState::Queued] {
            job.walk(state, stride, |job, mut messages| {
                job.check_may_go_on()?;
                messages.retain(|message| message.received_at <= settled);
                self.confirm(job, messages)
            })?;
        }
        Ok(())
    }

    fn confirm(&self, job: &mut Job, messages: Vec<Message>) -> Halting {
        let (mut entries, mut to_resend) = (Entries::default(), Vec::new());
        let (deletes, writes): (Vec<_>, Vec<_>) = (messages.into_iter())
            .filter(|message| Topic::Kept.has(&message.key) || Topic::Unconfirmed.has(&message.key))
            .partition(|message| Topic::Kept.has(&message.key));
        let mut checks = self.checks_of_deletes(job, &mut entries, deletes)?;
        checks.append(&mut self.checks_of_writes(job, &mut entries, writes)?);
        let asked: Vec<_> = checks.iter().map(|check| &check.write).collect();
        let rows = if asked.is_empty() { Vec::new() } else { self.look_at(&asked) };
        for (Check { mut message, record, write }, row) in checks.into_iter().zip(rows) {
            let was_seen = row.is_ok();
            let Some(reason) = self.fault_in(&write, row) else {
                entries.remove(&message.key);
                continue;
            };
            to_resend.extend((was_seen && message.state == MessageState::Queued).then_some(record));
            message.enter(MessageState::Failed, Some(&reason));
            entries.keep(message);
        }
        job.commit(entries)?;
        Ok(job.book.resend(&to_resend)?)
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
            match subject_of(&message)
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
            let subject = subject_of(&message)?;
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

    /// What is wrong with the row, as it was found after this write.
    fn fault_in(&self, write: &Write, row: Result<Option<Json>, Fault>) -> Option<String> {
        let (endpoint, is_delete) = (self.courier.endpoint, matches!(write.change, Change::Delete(_)));
        match row {
            Err(fault) => {
                Some(format!("it was answered as a success, but its row could not be looked at ({fault})"))
            }
            Ok(row) if is_delete => row.is_some_and(|row| is_kept_row(endpoint, &row)).then(|| KEPT.into()),
            Ok(None) => {
                Some("it was answered as a success, but its row is not found. It is sent once more".into())
            }
            Ok(Some(row)) => {
                let held = self.mapper.held_in_mirror(&write.item, &write.payload, Some(&row), false);
                (!held.differing.is_empty()).then(|| differs(&held.differing))
            }
        }
    }
}

fn differs(fields: &[Text]) -> String {
    format!(
        "it was answered as a success, but its row has another value for {}. Correct the row or the flow's fields, or \
         drop this item",
        fields.join(", ")
    )
}

fn subject_of(message: &Message) -> Option<Subject> {
    let fields = message.item["fields"].as_array()?.iter().filter_map(|name| name.as_str().map(Text::from));
    Some(Subject { record: message.item["record"].as_str()?.into(), fields: fields.collect() })
}

/// One that has failed stays so until its row is seen to be right, so that its write is repeated only once.
fn item(job: &mut Job, key: Text, earlier: Option<Message>, subject: Subject) -> Message {
    let fields: Vec<_> = subject.fields.iter().map(Text::as_str).collect();
    let mut message = job.new_message(key, json!({"record": subject.record.as_str(), "fields": fields}));
    match earlier.filter(|earlier| earlier.state == MessageState::Failed) {
        Some(failed) => message.enter(MessageState::Failed, failed.reason.as_deref()),
        None => {
            message.enter(MessageState::Queued, Some("it has been sent, and its row is yet to be looked at"))
        }
    }
    message
}
