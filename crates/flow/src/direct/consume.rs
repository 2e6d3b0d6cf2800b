//! Sends a direct flow's queued items to the destination. Each item is decided again just before it goes, since its
//! cross-references may have changed while it waited.

use std::collections::HashSet;

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::{
    Digest, RequestKey,
    flow::{
        DELETE_WAITS, ItemDecision, ItemVersions, Memo, Message, MessageState, PendingUpdate, PreparedWrite,
        WriteAction, digest_of, is_set_aside, modified_at, subject_id,
    },
};
use crosstie_hub::FlowChanges;
use crosstie_model::{Text, flow::Filter};
use serde_json::{Value as Json, json};

use super::DirectFlowRun;
use crate::{
    destination::{first_fatal_fault, outcome_of},
    job::{Job, RunError, RunResult},
};

const MAX_ROW_CHANGES: usize = 3;
const MAY_BE_UNDONE: &str = "it was written, and is sent again within five minutes, since an earlier update that timed out may still land";

/// A queued item, with the write that is about to be made for it.
pub(super) struct Outgoing {
    pub message: Message,
    pub write: Write,
    pub digest: Digest,
    versions: Option<ItemVersions>,
    /// The destination's row has this item's key, or will have once it is created.
    pub has_key: bool,
    /// Its row has been created from this very version, and only the child rows are left to write.
    only_children: bool,
}

impl Outgoing {
    pub fn as_update(&self) -> PendingUpdate<'_> {
        let last = self.versions.and_then(|versions| versions.sent);
        PendingUpdate {
            item: &self.message.item,
            read_at: self.message.received_at,
            payload: &self.write.payload,
            last,
        }
    }
}

impl DirectFlowRun<'_> {
    pub(super) fn consume(&mut self, job: &mut Job) -> RunResult {
        loop {
            let mut messages =
                job.store.messages_in(MessageState::Queued, 0, self.destination.set_size(false))?;
            // The writes of one set are made at the same time, so the set ends before a second item for the same
            // row.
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
            job.check_can_continue()?;
            let mut changes = FlowChanges::default();
            let mut prepared = self.prepare(job, messages, &mut changes)?;
            let mut writes: Vec<_> = prepared.iter_mut().map(|one| &mut one.write).collect();
            changes.key_changes = self.destination.redirect_moved(job, &mut writes)?;
            let (mut outgoing, checked): (Vec<_>, Vec<_>) =
                prepared.into_iter().partition(|one| one.only_children);
            outgoing.extend(self.preflight(job, checked, &mut changes)?);
            let has_children = |one: &&Outgoing| {
                self.flow.to.writes_children_apart() && self.flow.to.has_children_in(&one.write.payload)
            };
            for create in outgoing.iter().filter(|one| one.write.id().is_none()).filter(has_children) {
                job.state.child_writes.begin_item(&create.message.key, job.run.number);
            }
            job.commit(changes)?;
            self.send(job, outgoing)?;
        }
    }

    /// Returns the writes for these messages. What becomes of those that need none is put in `changes`.
    fn prepare(
        &self,
        job: &mut Job,
        messages: Vec<Message>,
        changes: &mut FlowChanges,
    ) -> RunResult<Vec<Outgoing>> {
        let counterparts = job.store.counterparts(self.flow, messages.iter().map(|message| &message.item))?;
        let memos =
            job.store.memos(&messages.iter().map(|message| message.key.clone()).collect::<Vec<_>>())?;
        let mut outgoing = Vec::new();
        for (mut message, memo) in messages.into_iter().zip(memos) {
            let modified = modified_at(self.flow, &message.item, &self.locale, job.now());
            let mut versions = memo.as_ref().and_then(|memo| memo.versions);
            // An item whose create adopted a row, or was settled after a doubt, has a new memo that lacks its time
            // of change.
            if let (Some(memo), None, Ok(modified @ Some(_))) = (&memo, versions, &modified) {
                versions = Some(ItemVersions { modified: *modified, sent: None });
                changes.memos.insert(message.key.clone(), Memo { versions, ..memo.clone() });
            }
            let decision = match modified {
                _ if is_set_aside(&message) => {
                    ItemDecision::Fail("it was set aside. Correct it in its source".into())
                }
                Err(reason) => ItemDecision::Fail(reason),
                Ok(_) => job.state.child_writes.decide_item(
                    self.flow,
                    (&message.key, &message.item),
                    &|index, id| counterparts.get(index, id),
                ),
            };
            let is_unfinished = job.state.child_writes.is_unfinished(&message.key);
            match decision {
                ItemDecision::Send(PreparedWrite { action: WriteAction::Delete(_), .. })
                    if job.state.late_writes.may_undo_delete(&self.flow.to, &message.key) =>
                {
                    message.enter(MessageState::Deferred, Some(DELETE_WAITS))
                }
                ItemDecision::Send(mut prepared)
                    if is_unfinished || !self.is_unchanged(job, &prepared, memo.as_ref()) =>
                {
                    let never_updates =
                        self.flow.subject().is_some_and(|subject| subject.filter == Filter::NotExistOnly);
                    let only_children = is_unfinished
                        && matches!(prepared.action, WriteAction::Update(_))
                        && (never_updates || self.is_unchanged(job, &prepared, memo.as_ref()));
                    if only_children {
                        prepared.payload = self.flow.to.take_children(&mut prepared.payload);
                    }
                    let change = match prepared.action {
                        WriteAction::Create => Change::Create,
                        WriteAction::Update(id) => Change::Update(id),
                        WriteAction::Delete(id) => Change::Delete(id),
                    };
                    let source_id =
                        self.flow.subject().and_then(|subject| subject.source_field.id(&message.item));
                    // The idempotency key is a digest of these, so it is the same for each try of this version and
                    // differs for any other write.
                    let version = json!([
                        job.store.lease_name(),
                        message.key.as_str(),
                        message.received_at.0,
                        format!("{change:?}"),
                        prepared.payload
                    ]);
                    let mut write = Write {
                        change,
                        key: source_id.map_or_else(|| message.key.clone(), Text::from),
                        idempotency_key: RequestKey(digest_of(version)).to_string().into(),
                        payload: prepared.payload,
                        item: prepared.item,
                        as_read: None,
                    };
                    (!only_children).then(|| self.destination.add_key(&mut write));
                    let has_key = self.flow.to.key_field.is_some()
                        && write
                            .id()
                            .is_none_or(|id| memo.is_some_and(|memo| memo.has_key && memo.id == *id));
                    outgoing.push(Outgoing {
                        message,
                        write,
                        digest: prepared.digest,
                        versions,
                        has_key,
                        only_children,
                    });
                    continue;
                }
                ItemDecision::Defer(reason) => message.enter(MessageState::Deferred, Some(&reason)),
                ItemDecision::Fail(reason) => message.enter(MessageState::Failed, Some(&reason)),
                decision => {
                    let counts = &mut job.run.counts;
                    *(if decision == ItemDecision::Discard {
                        &mut counts.discarded
                    } else {
                        &mut counts.skipped
                    }) += 1;
                    changes.remove(&message.key);
                    continue;
                }
            }
            changes.keep(message);
        }
        Ok(outgoing)
    }

    fn send(&mut self, job: &mut Job, outgoing: Vec<Outgoing>) -> RunResult {
        self.begin_updates(job, &outgoing)?;
        let abandoned = self.destination.connector.abandoned_calls();
        let results =
            self.destination.send(job, &outgoing.iter().map(|one| &one.write).collect::<Vec<_>>())?;
        job.state.late_writes.end(self.destination.connector.abandoned_calls() > abandoned, job.now());
        let (mut changes, mut halt) =
            (FlowChanges::default(), first_fatal_fault(&results).map(RunError::from));
        for (mut one, result) in outgoing.into_iter().zip(results) {
            if let (Some(key_field), Ok(written)) = (&self.flow.to.key_field, &result) {
                job.state.note_keys_in(key_field, [&written.answer]);
            }
            if let (Some(reverse), Ok(written)) =
                (self.reverse_flows.first().filter(|_| !one.only_children), &result)
            {
                // An answer without the ID is only a status message, even if it has fields of the same names.
                let row = self.flow.to.id.id(&written.answer).map_or(&Json::Null, |_| &written.answer);
                let sent = reverse.shared.sent(&one.as_update(), row, job.now());
                one.versions.get_or_insert_default().sent = Some(sent);
            }
            let Outgoing { mut message, write, digest, versions, has_key, only_children } = one;
            if message.end_create(
                self.destination.create_rules(job).doubt_after_call(outcome_of(&result)),
                job.now(),
            ) {
                job.has_new_doubts = true;
                changes.keep(message);
                continue;
            }
            match result {
                Ok(written) if let Some(reason) = self.wrong_id_in_answer(job, &write, &written) => {
                    message.enter(MessageState::Failed, Some(&reason));
                    halt.get_or_insert(RunError::Flow(reason));
                }
                Ok(written) => {
                    self.record_written(
                        job,
                        &mut changes,
                        Outgoing { message, write, digest, versions, has_key, only_children },
                        written,
                    );
                    continue;
                }
                Err(fault)
                    if fault.stops_the_flow()
                        || fault == Fault::Changed && self.may_retry_after_change(&message.key) =>
                {
                    message.enter(MessageState::Queued, None);
                }
                Err(fault) => {
                    if write.id().is_none() {
                        job.state.child_writes.end_item(&message.key);
                    }
                    // It may have been written, so the last digest no longer says what is there.
                    if let (Fault::Unanswered(..), Some(id)) = (&fault, write.id()) {
                        changes.memos.insert(
                            message.key.clone(),
                            Memo { id: id.clone(), digest: None, versions, has_key, made_at: None },
                        );
                    }
                    message.enter(MessageState::Failed, Some(&fault.to_string()));
                }
            }
            changes.keep(message);
        }
        job.commit(changes)?;
        halt.map_or(Ok(()), Err)
    }

    /// Stores which updates are about to be sent over HTTP. If this process is killed, the server may still carry
    /// them out later. A database would roll them back, so SQL does not need this.
    fn begin_updates(&self, job: &mut Job, outgoing: &[Outgoing]) -> RunResult {
        let updates = outgoing.iter().filter(|one| matches!(one.write.change, Change::Update(_)));
        let updates =
            Vec::from_iter(updates.map(|one| (one.message.key.clone(), one.write.idempotency_key.clone())));
        if !updates.is_empty() && self.flow.to.capabilities().write_may_outlive_sender {
            job.state.late_writes.begin(updates);
            job.store.commit(FlowChanges::default(), Some(&job.state))?;
        }
        Ok(())
    }

    fn may_retry_after_change(&mut self, key: &Text) -> bool {
        let row_changes = self.row_changes.entry(key.clone()).or_default();
        *row_changes += 1;
        *row_changes <= MAX_ROW_CHANGES
    }

    /// If an update was answered with another row's ID, suspends the flow and returns the reason.
    fn wrong_id_in_answer(&self, job: &mut Job, write: &Write, written: &Written) -> Option<String> {
        // Where the answer's ID is recorded as another cross-reference, it is meant to differ.
        let mut others = self.flow.cross_references.iter().skip(1);
        let is_anothers =
            others.any(|other| other.created_by_this_flow && other.destination_field == self.flow.to.id);
        match (&write.change, &written.id) {
            _ if self.destination.new_id(write, written).is_some() => None,
            (Change::Update(id), Some(answered)) if id.trim() != answered.trim() && !is_anothers => {
                Some(self.destination.suspend_for_wrong_id(job, id, answered))
            }
            _ => None,
        }
    }

    fn record_written(&self, job: &mut Job, changes: &mut FlowChanges, sent: Outgoing, written: Written) {
        let Outgoing { mut message, write, digest, versions, has_key, only_children } = sent;
        let key = message.key.clone();
        let begun_in = write.id().and_then(|_| job.state.child_writes.end_item(&key));
        let counts = &mut job.run.counts;
        let (count, pairing) = match &write.change {
            Change::Create | Change::Repeat => (&mut counts.created, Some(written.id.clone())),
            Change::Update(_) => (&mut counts.updated, None),
            Change::Delete(_) => (&mut counts.deleted, Some(None)),
        };
        // A row that this run has created does not also count as updated for getting its children.
        *count += u64::from(begun_in != Some(job.run.number) || matches!(write.change, Change::Delete(_)));
        let new_id = self.destination.new_id(&write, &written).cloned();
        changes.key_changes.extend(write.id().cloned().zip(new_id.clone()));
        changes.pairs.extend(
            subject_id(self.flow, &message.item).zip(pairing).map(|(ours, theirs)| (0, ours.into(), theirs)),
        );
        if !matches!(write.change, Change::Delete(_)) && !only_children {
            self.record_other_ids(job, changes, &write.item, &written.answer);
        }
        let may_be_undone =
            matches!(write.change, Change::Update(_)) && job.state.late_writes.is_overtaken(&key);
        if may_be_undone {
            message.enter(MessageState::Deferred, Some(MAY_BE_UNDONE));
            // This changes its idempotency key. Under the old key, a server might only repeat its answer and not
            // write again.
            message.received_at.0 += 1;
            changes.keep(message);
        } else if job.state.child_writes.is_unfinished(&key) {
            // Its children follow once the new row's ID has been stored.
            message.enter(MessageState::Queued, None);
            changes.keep(message);
        } else {
            changes.remove(&key);
        }
        let digest = (!may_be_undone).then_some(digest);
        changes.memos.extend(
            new_id
                .or(write.id().cloned())
                .or(written.id)
                .map(|id| (key, Memo { id, digest, versions, has_key, made_at: None })),
        );
    }

    /// Records the cross-references, other than the subject, that this flow takes from an answer.
    pub(super) fn record_other_ids(
        &self,
        job: &mut Job,
        changes: &mut FlowChanges,
        item: &Json,
        answer: &Json,
    ) {
        for (index, other) in self
            .flow
            .cross_references
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, other)| other.created_by_this_flow)
        {
            match (other.source_field.exact_id(item), other.destination_field.exact_id(answer)) {
                (Some(ours), Some(theirs)) => changes.pairs.push((index, ours.into(), Some(theirs.into()))),
                (Some(_), None) => job.warn(format!(
                    "an answer had no ID in `{}`, so no cross-reference of {} was stored. Check its destination_field",
                    other.destination_field, other.domain
                )),
                (None, _) => {}
            }
        }
    }
}
