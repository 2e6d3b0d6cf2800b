//! Fills a direct flow's queue from its source and its webhooks. Each item is decided as it is read, so one that is
//! discarded or unchanged is never stored.

use std::{collections::HashSet, ops::ControlFlow};

use crosstie_connect::{Connector, ReadSummary};
use crosstie_engine::flow::{
    ItemDecision, ItemVersions, Memo, MessageState, PendingUpdate, decide_item, digest_of, key_of,
    modified_at,
};
use crosstie_hub::FlowChanges;
use crosstie_model::{Moment, Raw, Text, flow::Path};
use serde_json::Value as Json;

use super::{DirectFlowRun, fields_read, set_aside::VersionsSeen};
use crate::{
    job::{Job, MESSAGES_PER_PAGE, RunResult, check_size},
    reading::EndpointRead,
};

const WEBHOOKS_AT_ONCE: usize = 100;

impl DirectFlowRun<'_> {
    pub(super) fn take_webhooks(&self, job: &mut Job) -> RunResult {
        loop {
            let taken = job.store.inbox(WEBHOOKS_AT_ONCE)?;
            if taken.is_empty() {
                return Ok(());
            }
            let items = taken.iter().flat_map(|posted| &posted.items).map(Raw::to_json).collect();
            let changes = self.enqueue(job, items, None)?;
            job.commit(FlowChanges { taken, ..changes })?;
        }
    }

    pub(super) fn poll(&self, job: &mut Job) -> RunResult {
        if !self.flow.from.capabilities().is_readable {
            job.note_recovery();
        }
        let Some(origin) = &self.origin else { return Ok(()) };
        let nested = self
            .flow
            .cross_references
            .iter()
            .map(|reference| reference.source_field.clone())
            .filter(|path| path.is_nested());
        let expected = fields_read(self.flow).into_iter().map(|name| Path::name(&name)).chain(nested);
        if let Some(rest) = EndpointRead::resumed(job, &self.flow.from, &self.locale) {
            let Some((rest, summary, _)) = self.read(job, &**origin, rest)? else { return Ok(()) };
            job.state.paused_read = None;
            rest.end_resumed(job, &summary);
        }
        let reading = EndpointRead::start(job, &self.flow.from, job.state.cursor.clone(), &self.locale)
            .expecting(expected)
            .with_shortfall(job.state.shortfall);
        let Some((reading, mut summary, mut seen)) = self.read(job, &**origin, reading)? else {
            return Ok(());
        };
        // Files stay in their folder, so an old version is read again beside the new one every time. That is no
        // fault.
        if self.flow.from.capabilities().keeps_old_versions {
            seen.older.clear();
        }
        let is_whole = reading.is_complete() && summary.cut_short.is_none();
        self.keep_set_aside(job, std::mem::take(&mut summary.set_aside), seen, is_whole)?;
        if let Some(cause) = &summary.cut_short {
            job.note_error(cause);
            reading.abandon(job);
            return Ok(());
        }
        if reading.is_complete() {
            job.state.reconciled_at = Some(reading.started_at);
        }
        job.note_recovery();
        job.state.cursor = reading.end(job, &summary);
        Ok(())
    }

    /// Queues what a read brings. If the read fails, this notes the error in the run and returns None.
    fn read<'r>(
        &self,
        job: &mut Job,
        origin: &dyn Connector,
        mut reading: EndpointRead<'r>,
    ) -> RunResult<Option<(EndpointRead<'r>, ReadSummary, VersionsSeen)>> {
        let (mut items, mut stored) = (Vec::new(), Ok(()));
        let mut seen = VersionsSeen::default();
        // When pages shift, one item comes twice and another not at all. So only distinct items count towards the
        // total.
        let has_total = self.flow.from.capabilities().states_total;
        let mut distinct = HashSet::new();
        let mut save = |job: &mut Job, items| {
            job.check_can_continue()?;
            let changes = self.enqueue(job, items, Some(&mut seen))?;
            job.commit(changes)
        };
        let read = reading.run(origin, &mut |reading, mut item| {
            self.unpack_columns(&mut item);
            reading.note(&item, job.now());
            distinct.extend(has_total.then(|| digest_of(item.clone()).0));
            items.push(item);
            if items.len() == MESSAGES_PER_PAGE {
                stored = save(job, std::mem::take(&mut items));
            }
            if stored.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        stored.and_then(|()| save(job, items))?;
        let mut summary = match read {
            Ok(summary) => summary,
            Err(fault) => {
                let fault = reading.pause(job, fault, Vec::new());
                job.note_error(fault);
                return Ok(None);
            }
        };
        let given = if has_total { distinct.len() as u64 } else { reading.count };
        let short = summary.total.filter(|&total| given < total).map(|total| {
            format!("the read brought {given} of its {total} items. Check the flow's page and total")
        });
        summary.cut_short = summary.cut_short.or(short);
        Ok(Some((reading, summary, seen)))
    }

    /// A table holds a list or an object as JSON text, and a cross-reference may reach into one.
    fn unpack_columns(&self, item: &mut Json) {
        for path in self.flow.cross_references.iter().map(|reference| &reference.source_field) {
            if path.is_nested()
                && let Some(cell) = item.get_mut(path.root())
                && let Some(Ok(nested @ (Json::Array(_) | Json::Object(_)))) = cell.as_str().map(str::parse)
            {
                *cell = nested;
            }
        }
    }

    /// The memos of these keys. If a reverse flow has written to the source since, the digest is left out, so that
    /// the item does not count as unchanged.
    fn memos_of(&self, job: &Job, keys: &[Text]) -> RunResult<Vec<Option<Memo>>> {
        let mut memos = job.store.memos(keys)?;
        for reverse in &self.reverse_flows {
            let sent = reverse.sent(memos.iter().flatten().map(|memo| memo.id.as_str()))?;
            for (memo, theirs) in memos.iter_mut().flatten().zip(sent) {
                let own = memo.versions.and_then(|versions| versions.sent);
                memo.digest
                    .take_if(|_| own.zip(theirs).is_some_and(|(own, theirs)| own.is_overwritten_by(theirs)));
            }
        }
        Ok(memos)
    }

    /// Decides about each item, and returns the messages and memos to store. `seen` is given for the items of a
    /// read, and is None for those of webhooks.
    fn enqueue(
        &self,
        job: &mut Job,
        items: Vec<Json>,
        mut seen: Option<&mut VersionsSeen>,
    ) -> RunResult<FlowChanges> {
        let limits = job.limits();
        let keyed = |item: Json| {
            let key = key_of(self.flow, &item).unwrap_or_else(|(key, _)| key);
            let too_long = (key.len() > limits.id_bytes)
                .then(|| format!("its ID is over the limit id_bytes ({})", limits.id_bytes));
            match check_size(&item, &limits).err().or(too_long) {
                Some(reason) => {
                    (Text::from(&key[..key.floor_char_boundary(limits.id_bytes)]), Json::Null, Some(reason))
                }
                None => (key, item, None),
            }
        };
        let items: Vec<_> = items.into_iter().map(keyed).collect();
        let keys: Vec<_> = items.iter().map(|(key, ..)| key.clone()).collect();
        let (stored, memos, now) = (job.store.messages(&keys)?, self.memos_of(job, &keys)?, job.now());
        let mut counterparts = job.store.counterparts(self.flow, items.iter().map(|(_, item, _)| item))?;
        // An item may refer to another of this same set, whose create is then on its way.
        for (index, reference) in self.flow.cross_references.iter().enumerate().skip(1) {
            if self.flow.creates() == Some(&reference.domain) {
                keys.iter().for_each(|key| counterparts.expect(index, key));
            }
        }
        let mut changes = FlowChanges::default();
        for (((key, item, too_large), stored), memo) in items.into_iter().zip(stored).zip(memos) {
            job.run.counts.read += 1;
            let mut memo = changes.memos.get(&key).cloned().or(memo);
            let mut versions = memo.as_ref().and_then(|memo| memo.versions).unwrap_or_default();
            let modified = modified_at(self.flow, &item, &self.locale, now);
            if let Ok(Some(at)) = modified {
                let is_forced = job.sync.options.force && seen.is_some();
                if !is_forced && versions.is_newer_than(self.flow, &item, at, &self.locale) {
                    // If the destination has these values already, nothing is lost by dropping them, and nobody
                    // need be told.
                    let decision = decide_item(self.flow, &item, &|index, id| counterparts.get(index, id));
                    let is_same = matches!(&decision, ItemDecision::Send(prepared) if self.is_unchanged(job, prepared, memo.as_ref()));
                    if let Some(seen) = seen.as_deref_mut().filter(|_| !is_same) {
                        seen.older.insert(key, item);
                    }
                    job.run.counts.discarded += 1;
                    continue;
                }
                seen.iter_mut().for_each(|seen| _ = seen.current.insert(key.clone()));
                if versions.modified != Some(at) {
                    versions.modified = Some(at);
                    changes.memos.insert(key.clone(), remember(&mut memo, versions));
                }
            }
            let earlier = changes.messages.get(&key).cloned().unwrap_or(stored);
            if let Some(same) = earlier.as_ref().filter(|earlier| earlier.item == item) {
                job.run.counts.discarded += u64::from(same.state == MessageState::Dropped);
                continue;
            }
            // An earlier run may have written the version that this one replaces, and died before storing that. The
            // memo may then not say what the destination holds.
            if earlier.as_ref().is_some_and(|earlier| {
                earlier.sequence <= self.last_earlier_sequence && earlier.state != MessageState::Deferred
            }) {
                changes.memos.extend(memo.take().map(|memo| (key.clone(), Memo { digest: None, ..memo })));
            }
            if let Some(in_doubt) = earlier.as_ref().filter(|earlier| earlier.doubt.is_some()) {
                let mut message = job.new_message(key, item);
                message.inherit_doubt(in_doubt);
                changes.keep(message);
                continue;
            }
            let decision = too_large.or(modified.err()).map_or_else(
                || {
                    job.state
                        .child_writes
                        .decide_item(self.flow, (&key, &item), &|index, id| counterparts.get(index, id))
                },
                ItemDecision::Fail,
            );
            let (state, reason) = match decision {
                ItemDecision::Defer(reason) => (MessageState::Deferred, Some(reason)),
                ItemDecision::Fail(reason) => (MessageState::Failed, Some(reason)),
                ItemDecision::Send(prepared)
                    if !self.is_unchanged(job, &prepared, memo.as_ref())
                        || job.state.child_writes.is_unfinished(&key) =>
                {
                    let forgotten =
                        memo.filter(|memo| memo.digest.is_none() && !self.reverse_flows.is_empty());
                    changes.memos.extend(forgotten.map(|memo| (key.clone(), memo)));
                    (MessageState::Queued, None)
                }
                decision => {
                    // The item was sent before the model had a reverse flow, so its memo lacks the digests of the
                    // shared fields.
                    if let (ItemDecision::Send(prepared), Some(reverse), None) =
                        (&decision, self.reverse_flows.first(), versions.sent)
                    {
                        let update = PendingUpdate {
                            item: &item,
                            read_at: now,
                            payload: &prepared.payload,
                            last: None,
                        };
                        versions.sent = Some(reverse.shared.sent(&update, &Json::Null, Moment(0)));
                        changes.memos.insert(key.clone(), remember(&mut memo, versions));
                    }
                    let counts = &mut job.run.counts;
                    *(if decision == ItemDecision::Discard {
                        &mut counts.discarded
                    } else {
                        &mut counts.skipped
                    }) += 1;
                    // If a late update may have undone the last version that was sent, that version's message
                    // stays, to be sent again.
                    if earlier.is_some() && !job.state.late_writes.is_overtaken(&key) {
                        changes.remove(&key);
                    }
                    continue;
                }
            };
            let mut message = job.new_message(key, item);
            message.enter(state, reason.as_deref());
            changes.keep(message);
        }
        Ok(changes)
    }
}

/// Puts the versions in the memo. If nothing has been sent for the item yet, it makes a memo with no ID.
fn remember(memo: &mut Option<Memo>, versions: ItemVersions) -> Memo {
    let memo = memo.get_or_insert_with(|| Memo {
        made_at: None,
        id: Text::default(),
        digest: None,
        versions: None,
        has_key: false,
    });
    memo.versions = Some(versions);
    memo.clone()
}
