//! From the queue to the destination. Each item is judged again just before it goes.

use std::collections::HashSet;

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::{
    Digest, RequestKey,
    flow::{
        Action, Crossing, Doubt, Judgement, KeyTrust, Means, Memo, Message, MessageState, Sighting, Step,
        Update, Versions, digest_of, is_set_aside, is_strangers_row, judge, modified_at, subject_id,
    },
};
use crosstie_hub::Entries;
use crosstie_model::{Text, flow::Access};
use serde_json::{Value as Json, json};

use super::Direct;
use crate::{
    courier::{doubt_of, first_stop, keep_in_doubt},
    job::{Halt, Halting, Job},
};

const MOST_CLASHES: usize = 3;

struct Outgoing {
    message: Message,
    write: Write,
    digest: Digest,
    versions: Option<Versions>,
    /// The destination's record has this item's key, or will once it is created.
    has_key: bool,
}

impl Outgoing {
    fn as_update(&self) -> Update<'_> {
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
            let outgoing = self.check_keys(job, outgoing, &mut entries)?;
            let outgoing = self.look_before_updating(job, outgoing, &mut entries)?;
            let outgoing = self.look_before_creating(job, outgoing, &mut entries)?;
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
            let modified = modified_at(self.flow, &message.item, &self.spelling, job.now());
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

    /// Fails the updates and deletes whose ID the destination seems to have given to something else.
    fn check_keys(
        &self,
        job: &Job,
        mut outgoing: Vec<Outgoing>,
        entries: &mut Entries,
    ) -> Halting<Vec<Outgoing>> {
        let to = &self.flow.to;
        let can_tell =
            to.can_reread() && job.state.key_trust != Some(KeyTrust::Lost) && !job.round.options.force;
        let Some(key_field) = to.key_field.as_ref().filter(|_| can_tell) else { return Ok(outgoing) };
        let checked: Vec<_> =
            outgoing.extract_if(.., |one| one.has_key && one.write.id().is_some()).collect();
        if checked.is_empty() {
            return Ok(outgoing);
        }
        let rows = self.courier.connector.get(&checked.iter().map(|one| &one.write).collect::<Vec<_>>());
        first_stop(&rows).map_or(Ok(()), Err)?;
        for (mut one, row) in checked.into_iter().zip(rows) {
            let reason = match row {
                Err(fault) => format!("its row cannot be read first: {fault}"),
                Ok(Some(row))
                    if to.id.id(&row.fields).is_none() && key_field.value(&row.fields).is_none() =>
                {
                    format!(
                        "its row was read first, and has neither `{}` nor `{key_field}`. Check the answer of reread",
                        to.id
                    )
                }
                Ok(Some(row))
                    if is_strangers_row(key_field, &one.write.key, &row.fields, &one.write.payload) =>
                {
                    format!(
                        "its row has lost its key in `{key_field}` and holds other values, so the ID may name something else. \
                     Put the key back, or correct the cross-reference"
                    )
                }
                Ok(_) => {
                    outgoing.push(one);
                    continue;
                }
            };
            one.message.enter(MessageState::Failed, Some(&reason));
            entries.keep(one.message);
        }
        Ok(outgoing)
    }

    /// Keeps back the updates that would undo an edit which a flow in the other direction should carry.
    fn look_before_updating(
        &self,
        job: &mut Job,
        mut outgoing: Vec<Outgoing>,
        entries: &mut Entries,
    ) -> Halting<Vec<Outgoing>> {
        let to = &self.flow.to.connection.name;
        for opposite in &self.opposites {
            let is_checked =
                |one: &Outgoing| matches!(one.write.change, Change::Update(_)) && !job.round.options.force;
            let updates: Vec<_> = outgoing.extract_if(.., |one| is_checked(one)).collect();
            if updates.is_empty() {
                break;
            }
            let writes: Vec<_> = updates.iter().map(|one| &one.write).collect();
            let sent = opposite.sent(writes.iter().filter_map(|write| Some(write.id()?.as_str())))?;
            let (rows, other) = (opposite.rows(&writes)?, opposite.book.name());
            first_stop(&rows).map_or(Ok(()), Err)?;
            for ((mut one, row), theirs) in updates.into_iter().zip(rows).zip(sent) {
                // The other flow carries no edit to a row that it does not see.
                let crossing = row.as_ref().map(|row| {
                    row.as_ref().map_or(Crossing::Clear, |row| {
                        opposite.shared.crossing(&one.as_update(), &row.fields, theirs)
                    })
                });
                let (state, reason) = match crossing {
                    Ok(Crossing::Clear) => {
                        one.write.as_read =
                            row.ok().flatten().filter(|_| opposite.reads_the_table).or(one.write.as_read);
                        outgoing.push(one);
                        continue;
                    }
                    Ok(Crossing::Outdated) => {
                        job.run.counts.skipped += 1;
                        entries.remove(&one.message.key);
                        continue;
                    }
                    Ok(Crossing::Waiting) => (
                        MessageState::Deferred,
                        format!("it waits for `{other}` to carry an edit made in {to}"),
                    ),
                    Ok(Crossing::BothEdited) => (
                        MessageState::Failed,
                        format!(
                            "it would undo an edit in {to} that `{other}` has not carried. Make the two agree, \
                             or run only the flow that is to win, with --force"
                        ),
                    ),
                    Err(fault) => (MessageState::Failed, format!("its row cannot be read first: {fault}")),
                };
                one.message.enter(state, Some(&reason));
                entries.keep(one.message);
            }
        }
        Ok(outgoing)
    }

    /// Adopts what is there already, and enters the intent to create the rest.
    fn look_before_creating(
        &self,
        job: &mut Job,
        outgoing: Vec<Outgoing>,
        entries: &mut Entries,
    ) -> Halting<Vec<Outgoing>> {
        let creates: Vec<_> =
            outgoing.iter().map(|one| &one.write).filter(|write| write.id().is_none()).collect();
        let mut sought = self.courier.look_for(job, &creates)?.into_iter();
        let (means, mut going) = (Means::of(self.courier.endpoint, job.state.key_trust), Vec::new());
        for mut one in outgoing {
            let Some(sought) = one.write.id().is_none().then(|| sought.next()).flatten() else {
                going.push(one);
                continue;
            };
            if sought.sighting == Sighting::Unsought && self.may_precede_restore(job, &one.message)? {
                let cause = "the hub was restored from a backup, and may have sent it since that was made";
                // A repeat would not carry the idempotency key of that call.
                let doubt = Doubt { was_taken: means.idempotent, ..*doubt_of(job, &one.write, cause) };
                // Once a person has settled it, it is an item like any other.
                (one.message.doubt, one.message.received_at) = (Some(Box::new(doubt)), job.now());
                keep_in_doubt(&mut one.message, "the flow has no look-up for it");
                entries.keep(one.message);
                continue;
            }
            match means.step(None, sought.sighting, job.now()) {
                // It stays in the queue, and is judged again now that its subject exists.
                Step::Adopt(id) => entries.settle(&job.book, one.message, Some(id.into())),
                Step::Wait(reason) => {
                    one.message.enter(MessageState::Failed, Some(&reason));
                    entries.keep(one.message);
                }
                Step::Create | Step::Repeat => {
                    let doubt = doubt_of(job, &one.write, "the run ended during the call");
                    one.message.doubt = Some(Box::new(Doubt { digest: Some(one.digest), ..*doubt }));
                    one.message.enter(MessageState::Sending, None);
                    entries.keep(one.message.clone());
                    going.push(one);
                }
            }
        }
        Ok(going)
    }

    /// Whether the hub may have created this item, and forgotten that when it was restored.
    fn may_precede_restore(&self, job: &Job, message: &Message) -> Halting<bool> {
        let to = &self.flow.to;
        let can_repeat = matches!(to.access, Access::Files(_))
            || to.webhook().is_some()
            || to.idempotent && to.http().is_none_or(|http| http.upserts);
        let was_read_in_recovery = Some(message.received_at) < job.state.recovered_at;
        Ok(!can_repeat && (job.is_recovering || was_read_in_recovery && job.book.restored_at()?.is_some()))
    }

    fn send(&mut self, job: &mut Job, outgoing: Vec<Outgoing>) -> Halting {
        let results = self.courier.send(job, &outgoing.iter().map(|one| &one.write).collect::<Vec<_>>())?;
        let (mut entries, mut halt) = (Entries::default(), first_stop(&results).map(Halt::from));
        for (one, result) in outgoing.into_iter().zip(results) {
            let mut versions = one.versions;
            if let (Some(opposite), Ok(written)) = (self.opposites.first(), &result) {
                // An answer without the ID is not the row, whatever its fields are called.
                let row = self.flow.to.id.id(&written.answer).map_or(&Json::Null, |_| &written.answer);
                versions.get_or_insert_default().sent =
                    Some(opposite.shared.sent(&one.as_update(), row, job.now()));
            }
            let Outgoing { mut message, write, digest, has_key, .. } = one;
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
                        (message, digest, versions, has_key),
                        &write,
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
                            Memo { id: id.clone(), digest: None, versions, has_key },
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

    fn enter_written(
        &self,
        job: &mut Job,
        entries: &mut Entries,
        (Message { key, item, .. }, digest, versions, has_key): (Message, Digest, Option<Versions>, bool),
        write: &Write,
        written: Written,
    ) {
        let counts = &mut job.run.counts;
        let (count, pairing) = match &write.change {
            Change::Create | Change::Repeat => (&mut counts.created, Some(written.id.clone())),
            Change::Update(_) => (&mut counts.updated, None),
            Change::Delete(_) => (&mut counts.deleted, Some(None)),
        };
        *count += 1;
        entries
            .pairs
            .extend(subject_id(self.flow, &item).zip(pairing).map(|(ours, theirs)| (0, ours.into(), theirs)));
        if !matches!(write.change, Change::Delete(_)) {
            self.pair_others(job, entries, &write.item, &written.answer);
        }
        entries.remove(&key);
        entries.memos.extend(
            write
                .id()
                .cloned()
                .or(written.id)
                .map(|id| (key, Memo { id, digest: Some(digest), versions, has_key })),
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
