//! From the queue to the destination. Each item is judged again just before it goes.

use std::collections::HashSet;

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::{
    Digest, RequestKey,
    flow::{
        Action, DELETE_WAITS, Doubt, Judgement, Memo, Message, MessageState, Parcel, Update, Versions,
        digest_of, is_set_aside, judge, modified_at, subject_id,
    },
};
use crosstie_hub::Entries;
use crosstie_model::Text;
use serde_json::{Value as Json, json};

use super::Direct;
use crate::{
    courier::{first_stop, keep_in_doubt},
    job::{Halt, Halting, Job},
};

const MOST_CLASHES: usize = 3;
const MAY_BE_UNDONE: &str = "it was written, and is sent again within five minutes, since an earlier update that timed out may still land";

pub(super) struct Outgoing {
    pub message: Message,
    pub write: Write,
    pub digest: Digest,
    versions: Option<Versions>,
    /// The destination's record has this item's key, or will once it is created.
    pub has_key: bool,
}

impl Outgoing {
    pub fn as_update(&self) -> Update<'_> {
        let last = self.versions.and_then(|versions| versions.sent);
        Update {
            item: &self.message.item,
            read_at: self.message.received_at,
            payload: &self.write.payload,
            last,
        }
    }
}

impl Direct<'_> {
    pub(super) fn consume(&mut self, job: &mut Job) -> Halting {
        loop {
            let mut messages = job.book.messages_in(MessageState::Queued, 0, self.courier.set_size(false))?;
            // The writes of one set go at once, so two for one record must not share it.
            let (mut subjects, subject) = (HashSet::new(), self.flow.subject());
            let is_first = |message: &&Message| {
                subject
                    .and_then(|one| one.source_field.id(&message.item))
                    .is_none_or(|id| subjects.insert(id.to_string()))
            };
            messages.truncate(messages.iter().take_while(is_first).count());
            if messages.is_empty() || self.waits_for_destination(job)? {
                return Ok(());
            }
            job.check_may_go_on()?;
            let mut entries = Entries::default();
            let outgoing = self.prepare(job, messages, &mut entries)?;
            let outgoing = self.look_first(job, outgoing, &mut entries)?;
            job.commit(entries)?;
            self.send(job, outgoing)?;
        }
    }

    fn prepare(
        &self,
        job: &mut Job,
        messages: Vec<Message>,
        entries: &mut Entries,
    ) -> Halting<Vec<Outgoing>> {
        let counterparts = job.book.counterparts(self.flow, messages.iter().map(|message| &message.item))?;
        let memos =
            job.book.memos(&messages.iter().map(|message| message.key.clone()).collect::<Vec<_>>())?;
        let mut outgoing = Vec::new();
        for (mut message, memo) in messages.into_iter().zip(memos) {
            let modified = modified_at(self.flow, &message.item, &self.locale, job.now());
            let mut versions = memo.as_ref().and_then(|memo| memo.versions);
            // A create that was adopted, or settled after a doubt, has a new memo.
            if let (Some(memo), None, Ok(modified @ Some(_))) = (&memo, versions, &modified) {
                versions = Some(Versions { modified: *modified, sent: None });
                entries.memos.insert(message.key.clone(), Memo { versions, ..memo.clone() });
            }
            let judgement = match modified {
                _ if is_set_aside(&message) => {
                    Judgement::Fail("it was set aside. Correct it in its source".into())
                }
                Err(reason) => Judgement::Fail(reason),
                Ok(_) => judge(self.flow, &message.item, &|place, id| counterparts.get(place, id)),
            };
            match judgement {
                Judgement::Send(Parcel { action: Action::Delete(_), .. })
                    if job.state.late_writes.may_undo_delete(&self.flow.to, &message.key) =>
                {
                    message.enter(MessageState::Deferred, Some(DELETE_WAITS))
                }
                Judgement::Send(parcel) if !self.is_unchanged(job, &parcel, memo.as_ref()) => {
                    let change = match parcel.action {
                        Action::Create => Change::Create,
                        Action::Update(id) => Change::Update(id),
                        Action::Delete(id) => Change::Delete(id),
                    };
                    let source_id =
                        self.flow.subject().and_then(|subject| subject.source_field.id(&message.item));
                    // The same for each try of this version, and for no other write.
                    let version = json!([
                        job.book.lease_name(),
                        message.key.as_str(),
                        message.received_at.0,
                        format!("{change:?}"),
                        parcel.payload
                    ]);
                    let mut write = Write {
                        change,
                        key: source_id.map_or_else(|| message.key.clone(), Text::from),
                        idempotency_key: RequestKey(digest_of(version)).to_string().into(),
                        payload: parcel.payload,
                        item: parcel.item,
                        as_read: None,
                    };
                    self.courier.add_key(&mut write);
                    let has_key = self.flow.to.key_field.is_some()
                        && write
                            .id()
                            .is_none_or(|id| memo.is_some_and(|memo| memo.has_key && memo.id == *id));
                    outgoing.push(Outgoing { message, write, digest: parcel.digest, versions, has_key });
                    continue;
                }
                Judgement::Defer(reason) => message.enter(MessageState::Deferred, Some(&reason)),
                Judgement::Fail(reason) => message.enter(MessageState::Failed, Some(&reason)),
                judgement => {
                    let counts = &mut job.run.counts;
                    *(if judgement == Judgement::Discard {
                        &mut counts.discarded
                    } else {
                        &mut counts.skipped
                    }) += 1;
                    entries.remove(&message.key);
                    continue;
                }
            }
            entries.keep(message);
        }
        Ok(outgoing)
    }

    fn send(&mut self, job: &mut Job, outgoing: Vec<Outgoing>) -> Halting {
        self.begin_updates(job, &outgoing)?;
        let abandoned = self.courier.connector.abandoned_calls();
        let results = self.courier.send(job, &outgoing.iter().map(|one| &one.write).collect::<Vec<_>>())?;
        job.state.late_writes.end(self.courier.connector.abandoned_calls() > abandoned, job.now());
        let (mut entries, mut halt) = (Entries::default(), first_stop(&results).map(Halt::from));
        for (mut one, result) in outgoing.into_iter().zip(results) {
            if let (Some(key_field), Ok(written)) = (&self.flow.to.key_field, &result) {
                job.state.note_keys_in(key_field, [&written.answer]);
            }
            if let (Some(opposite), Ok(written)) = (self.opposites.first(), &result) {
                // An answer without the ID is not the row, whatever its fields are called.
                let row = self.flow.to.id.id(&written.answer).map_or(&Json::Null, |_| &written.answer);
                let sent = opposite.shared.sent(&one.as_update(), row, job.now());
                one.versions.get_or_insert_default().sent = Some(sent);
            }
            let Outgoing { mut message, write, digest, versions, has_key } = one;
            let intent = message.doubt.take();
            if let (Some(intent), Some(cause)) = (intent, self.courier.cause_of_doubt(&result)) {
                message.doubt = Some(Box::new(Doubt {
                    since: job.now(),
                    was_taken: result.is_ok(),
                    cause: cause.into(),
                    ..*intent
                }));
                keep_in_doubt(&mut message, "the next run looks for it");
                job.has_new_doubts = true;
                entries.keep(message);
                continue;
            }
            match result {
                Ok(written) if let Some(reason) = self.stray(job, &write, &written) => {
                    message.enter(MessageState::Failed, Some(&reason));
                    halt.get_or_insert(Halt::Own(reason));
                }
                Ok(written) => {
                    self.enter_written(
                        job,
                        &mut entries,
                        Outgoing { message, write, digest, versions, has_key },
                        written,
                    );
                    continue;
                }
                Err(fault)
                    if fault.stops_the_flow() || fault == Fault::Changed && self.may_clash(&message.key) =>
                {
                    message.enter(MessageState::Queued, None);
                }
                Err(fault) => {
                    // It may have been written, so the last digest no longer says what is there.
                    if let (Fault::Unanswered(..), Some(id)) = (&fault, write.id()) {
                        entries.memos.insert(
                            message.key.clone(),
                            Memo { id: id.clone(), digest: None, versions, has_key, made_at: None },
                        );
                    }
                    message.enter(MessageState::Failed, Some(&fault.to_string()));
                }
            }
            entries.keep(message);
        }
        job.commit(entries)?;
        halt.map_or(Ok(()), Err)
    }

    /// An HTTP server goes on with a call whose sender has been killed. A database rolls it back.
    fn begin_updates(&self, job: &mut Job, outgoing: &[Outgoing]) -> Halting {
        let updates = outgoing.iter().filter(|one| matches!(one.write.change, Change::Update(_)));
        let updates =
            Vec::from_iter(updates.map(|one| (one.message.key.clone(), one.write.idempotency_key.clone())));
        if !updates.is_empty() && self.flow.to.capabilities().write_may_outlive_sender {
            job.state.late_writes.begin(updates);
            job.book.commit(Entries::default(), Some(&job.state))?;
        }
        Ok(())
    }

    fn may_clash(&mut self, key: &Text) -> bool {
        let clashes = self.clashes.entry(key.clone()).or_default();
        *clashes += 1;
        *clashes <= MOST_CLASHES
    }

    fn stray(&self, job: &mut Job, write: &Write, written: &Written) -> Option<String> {
        // Where the answer's ID is recorded as another cross-reference, it is meant to differ.
        let mut others = self.flow.cross_references.iter().skip(1);
        let is_anothers =
            others.any(|other| other.created_by_this_flow && other.destination_field == self.flow.to.id);
        match (&write.change, &written.id) {
            (Change::Update(id), Some(answered)) if id.trim() != answered.trim() && !is_anothers => {
                Some(self.courier.stray_update(job, id, answered))
            }
            _ => None,
        }
    }

    fn enter_written(&self, job: &mut Job, entries: &mut Entries, sent: Outgoing, written: Written) {
        let Outgoing { mut message, write, digest, versions, has_key } = sent;
        let key = message.key.clone();
        let counts = &mut job.run.counts;
        let (count, pairing) = match &write.change {
            Change::Create | Change::Repeat => (&mut counts.created, Some(written.id.clone())),
            Change::Update(_) => (&mut counts.updated, None),
            Change::Delete(_) => (&mut counts.deleted, Some(None)),
        };
        *count += 1;
        entries.pairs.extend(
            subject_id(self.flow, &message.item).zip(pairing).map(|(ours, theirs)| (0, ours.into(), theirs)),
        );
        if !matches!(write.change, Change::Delete(_)) {
            self.pair_others(job, entries, &write.item, &written.answer);
        }
        let may_be_undone =
            matches!(write.change, Change::Update(_)) && job.state.late_writes.is_overtaken(&key);
        if may_be_undone {
            message.enter(MessageState::Deferred, Some(MAY_BE_UNDONE));
            // It gets a new idempotency key that way. Under the old one, a server may only repeat its answer.
            message.received_at.0 += 1;
            entries.keep(message);
        } else {
            entries.remove(&key);
        }
        let digest = (!may_be_undone).then_some(digest);
        entries.memos.extend(
            write
                .id()
                .cloned()
                .or(written.id)
                .map(|id| (key, Memo { id, digest, versions, has_key, made_at: None })),
        );
    }

    /// Records the cross-references, other than the subject, that this flow takes from an answer.
    pub(super) fn pair_others(&self, job: &mut Job, entries: &mut Entries, item: &Json, answer: &Json) {
        for (place, other) in self
            .flow
            .cross_references
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, other)| other.created_by_this_flow)
        {
            match (other.source_field.exact_id(item), other.destination_field.exact_id(answer)) {
                (Some(ours), Some(theirs)) => entries.pairs.push((place, ours.into(), Some(theirs.into()))),
                (Some(_), None) => job.warn(format!(
                    "an answer had no ID in `{}`, so no cross-reference of {} was stored. Check its destination_field",
                    other.destination_field, other.domain
                )),
                (None, _) => {}
            }
        }
    }
}
