//! A system may answer a write as a success and not make it. Where no read would show that, the flow looks at the row.
//!
//! A write that cannot be checked at once is a queued item until the run's writes are over, or until the first run
//! after the flow's `lag`. If the row is wrong then, the record is sent once more. If it is still wrong, the item fails,
//! and each run looks again.

use crosstie_connect::{Change, Fault, Write};
use crosstie_engine::flow::{Held, KeyTrust, Message, MessageState, Sight, Taken, Unconfirmed};
use crosstie_hub::{Belief, Entries};
use crosstie_model::{RawEntity, RecordId, Text};

use super::{
    Mastered,
    findings::Topic,
    kept_rows::KEPT,
    looks::{Found, Look, has_key},
};
use crate::job::{Halting, Job, STRIDE};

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
    pub(super) fn look(&self, job: &Job) -> Option<Look> {
        let endpoint = self.courier.endpoint;
        let is_listed = self.mapper.flow.reads && endpoint.capabilities().is_readable;
        Look::of(endpoint, job.state.key_trust != Some(KeyTrust::Lost)).filter(|_| !is_listed)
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
        let is_only_answer = !endpoint.capabilities().answer_is_read_back && !is_read_back;
        let is_terse = is_only_answer && taken.is_silent();
        let row = (is_read_back || taken.shows_row() && !(is_terse && endpoint.omits_empty))
            .then_some(taken.answer);
        let is_doubtful = look.is_some() && (is_only_answer || !endpoint.lag.is_zero());
        let sight = if is_doubtful { Sight::Doubtful } else { Sight::AtOnce };
        // A list or a search may show fewer fields than an answer does.
        if let Some(row) =
            row.filter(|_| !endpoint.capabilities().reread_matches_list && look == Some(Look::ById))
        {
            self.mapper.note_shown_fields(row, &mut job.state.shown_fields);
        }
        let shown_fields = if is_read_back { &job.state.shown_fields[..] } else { &[] };
        let mut held = self.mapper.held_in_mirror(&write.item, &write.payload, row, shown_fields, sight);
        if is_terse && look.is_some() {
            held.differing.append(&mut held.unshown);
        }
        if row.is_some_and(|row| self.mapper.is_deactivated(row)) {
            held.differing.extend(held.same.0.iter().map(|(name, _)| name.clone()));
            held.differing.append(&mut held.unshown);
        }
        is_read_back.then(|| report_unshown(job, &held, write));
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
        let (settled, awaited) = (self.settled_before(job.now()), self.awaited_deletes());
        let before = job.book.messages(&awaited)?;
        let dropped = before.iter().flatten().filter(|message| message.state == MessageState::Dropped);
        let mut has_resent = self.confirm(job, look, dropped.cloned().collect())?;
        for state in [MessageState::Failed, MessageState::Queued] {
            job.walk(state, stride, |job, mut messages| {
                job.check_may_go_on()?;
                messages.retain(|message| message.received_at <= settled);
                has_resent |= self.confirm(job, look, messages)?;
                Ok(())
            })?;
        }
        let item = |message: Option<Message>| message.map(|message| message.item);
        Ok(has_resent || job.book.messages(&awaited)?.into_iter().map(item).ne(before.into_iter().map(item)))
    }

    fn confirm(&self, job: &mut Job, look: Look, messages: Vec<Message>) -> Halting<bool> {
        let (endpoint, mut entries) = (self.courier.endpoint, Entries::default());
        let (deletes, writes): (Vec<_>, Vec<_>) = (messages.into_iter())
            .filter(|message| Topic::Kept.has(&message.key) || Topic::Unconfirmed.has(&message.key))
            .partition(|message| Topic::Kept.has(&message.key));
        let mut checks = self.checks_of_deletes(job, &mut entries, deletes)?;
        checks.append(&mut self.checks_of_writes(job, look, &mut entries, writes)?);
        let rows = self.rows_of(job, look, &checks)?;
        for found in &rows {
            if let Ok(Found::Row(row)) = found {
                self.mapper.note_shown_fields(row, &mut job.state.shown_fields);
            }
        }
        let (mut to_resend, mut altered) = (Vec::new(), Vec::new());
        for (Check { mut message, record, write }, found) in checks.into_iter().zip(rows) {
            let is_delete = matches!(write.change, Change::Delete(_));
            let fault = match &found {
                Err(fault) => Some(unseen(fault)),
                Ok(Found::Unsought) if message.state != MessageState::Queued => continue,
                Ok(Found::Unsought) => None,
                Ok(Found::Nothing) => (!is_delete).then(|| LOST.into()),
                Ok(Found::Row(row)) if is_delete => self.mapper.is_kept(row).then(|| KEPT.into()),
                Ok(Found::Row(row)) if self.mapper.is_deactivated(row) => Some(DEACTIVATED.into()),
                Ok(Found::Row(row)) => {
                    let held = self.mapper.held_in_mirror(
                        &write.item,
                        &write.payload,
                        Some(row),
                        &job.state.shown_fields,
                        Sight::Later,
                    );
                    report_unshown(job, &held, &write);
                    altered.extend((!held.altered.0.is_empty()).then_some((record, held.altered)));
                    (!held.differing.is_empty()).then(|| {
                        differs(&held.differing, "Correct the row or the flow's fields, or retry or")
                    })
                }
            };
            let (Some(reason), Some(mut subject)) = (fault, Unconfirmed::of(&message)) else {
                entries.remove(&message.key);
                continue;
            };
            subject.has_key =
                is_delete && matches!(&found, Ok(Found::Row(row)) if has_key(endpoint, row, &write));
            message.item = subject.to_item();
            match found {
                _ if message.state == MessageState::Dropped => {}
                Ok(found) if !subject.is_resent => {
                    // Some systems answer an update of nothing as a success. A search that misses a row proves too little.
                    let is_gone = match &found {
                        Found::Row(row) => self.mapper.is_deactivated(row),
                        _ => look == Look::ById,
                    };
                    let is_lost = !is_delete && is_gone && endpoint.capabilities().has_look_up;
                    entries.settled.extend(is_lost.then_some((record, None)));
                    to_resend.push(record);
                    message = queued(job, message.key, &Unconfirmed { is_resent: true, ..subject });
                }
                _ => message.enter(MessageState::Failed, Some(&reason)),
            }
            entries.keep(message);
        }
        // First, so that a crash leaves an item to say what is still to be done.
        job.book.note_altered(&altered)?;
        job.book.resend(&to_resend)?;
        job.commit(entries)?;
        Ok(!to_resend.is_empty())
    }

    fn rows_of(&self, job: &Job, look: Look, checks: &[Check]) -> Halting<Vec<Result<Found, Fault>>> {
        let mut writes: Vec<_> = checks.iter().map(|check| check.write.clone()).collect();
        if look == Look::ByValues {
            let records: Vec<_> = checks.iter().map(|check| check.record).collect();
            for (write, item) in writes.iter_mut().zip(job.book.row_values(&records)?) {
                (write.payload, write.item) = (self.mapper.payload(&item).unwrap_or_default(), item);
            }
        }
        Ok(look.at(self.courier.endpoint, &*self.courier.connector, &writes.iter().collect::<Vec<_>>()))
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
                    let write = Write { change: Change::Delete(id.clone()), key, ..Write::for_reading(id) };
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
        look: Look,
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
                // The search that missed its row for this write has missed it for the delete too.
                Belief::NoRow if look == Look::ByValues && message.state == MessageState::Failed => {}
                Belief::NoRow => entries.remove(&message.key),
                Belief::Due => {}
                Belief::Holds(item) => {
                    let (id, payload) =
                        (memo.map_or_else(|| key.clone(), |memo| memo.id), self.mapper.payload(&item));
                    let write =
                        Write { key, payload: payload.unwrap_or_default(), item, ..Write::for_reading(&id) };
                    checks.push(Check { message, record, write });
                }
            }
        }
        Ok(checks)
    }
}

/// Such a field may also be one that the system never shows, so the write does not fail.
fn report_unshown(job: &mut Job, held: &Held, write: &Write) {
    for name in held.unshown.iter().filter(|name| !write.item[name.as_str()].is_null()) {
        job.warn(format!(
            "a row does not show the `{name}` that it was sent, and no other has. If the system does show that field, \
             it has ignored these writes: add omits_empty, and send the records again"
        ));
    }
}

pub(super) fn unseen(fault: &Fault) -> String {
    format!("it was answered as a success, but its row could not be looked at ({fault})")
}

fn differs(fields: &[Text], remedy: &str) -> String {
    let fields = fields.join(", ");
    format!(
        "it was answered as a success, but its row has another value for {fields}. {remedy} drop this item"
    )
}

/// Of the item with this key, unless a steward has dropped it.
pub(super) fn open_subject(job: &Job, key: &Text) -> Halting<Option<Unconfirmed>> {
    let message = job.book.messages(std::slice::from_ref(key))?.pop().flatten();
    Ok(message.filter(|message| message.state != MessageState::Dropped).as_ref().and_then(Unconfirmed::of))
}

pub(super) fn queued(job: &mut Job, key: Text, subject: &Unconfirmed) -> Message {
    let mut message = job.new_message(key, subject.to_item());
    message.enter(MessageState::Queued, Some("it has been sent, and its row is yet to be looked at"));
    message
}
