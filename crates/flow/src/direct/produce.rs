//! From the source into the queue. Each item is judged as it is read, so what is discarded or unchanged is never stored.

use std::{collections::HashSet, ops::ControlFlow};

use crosstie_connect::{Connector, ReadSummary};
use crosstie_engine::flow::{
    Judgement, Memo, MessageState, Update, Versions, digest_of, judge, key_of, modified_at,
};
use crosstie_hub::Entries;
use crosstie_model::{Moment, Raw, Text, flow::Path};
use serde_json::Value as Json;

use super::{Direct, fields_read, set_aside::Sightings};
use crate::{
    job::{Halting, Job, STRIDE, check_size},
    reading::Reading,
};

const WEBHOOKS_AT_ONCE: usize = 100;

impl Direct<'_> {
    pub(super) fn take_webhooks(&self, job: &mut Job) -> Halting {
        loop {
            let taken = job.book.inbox(WEBHOOKS_AT_ONCE)?;
            if taken.is_empty() {
                return Ok(());
            }
            let items = taken.iter().flat_map(|posted| &posted.items).map(Raw::to_json).collect();
            let entries = self.admit(job, items, None)?;
            job.commit(Entries { taken, ..entries })?;
        }
    }

    pub(super) fn poll(&self, job: &mut Job) -> Halting {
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
        if let Some(rest) = Reading::resumed(job, &self.flow.from, &self.locale) {
            let Some((rest, summary, _)) = self.read(job, &**origin, rest)? else { return Ok(()) };
            job.state.paused_read = None;
            rest.end_resumed(job, &summary);
        }
        let reading = Reading::start(job, &self.flow.from, job.state.cursor.clone(), &self.locale)
            .expecting(expected)
            .making_up(job.state.shortfall);
        let Some((reading, mut summary, mut sightings)) = self.read(job, &**origin, reading)? else {
            return Ok(());
        };
        // Files stay where they are, so an old one is read again beside the new.
        if self.flow.from.capabilities().keeps_old_versions {
            sightings.older.clear();
        }
        let is_whole = reading.is_complete() && summary.cut_short.is_none();
        self.keep_set_aside(job, std::mem::take(&mut summary.set_aside), sightings, is_whole)?;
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

    /// Queues what a read brings. None if it fails, which the run then tells.
    fn read<'r>(
        &self,
        job: &mut Job,
        origin: &dyn Connector,
        mut reading: Reading<'r>,
    ) -> Halting<Option<(Reading<'r>, ReadSummary, Sightings)>> {
        let (mut items, mut stored) = (Vec::new(), Ok(()));
        let mut sightings = Sightings::default();
        // Pages that shift show one item twice and another not at all, so only distinct items count.
        let has_total = self.flow.from.capabilities().states_total;
        let mut distinct = HashSet::new();
        let mut store = |job: &mut Job, items| {
            job.check_may_go_on()?;
            let entries = self.admit(job, items, Some(&mut sightings))?;
            job.commit(entries)
        };
        let read = reading.run(origin, &mut |reading, mut item| {
            self.unpack_columns(&mut item);
            reading.note(&item, job.now());
            distinct.extend(has_total.then(|| digest_of(item.clone()).0));
            items.push(item);
            if items.len() == STRIDE {
                stored = store(job, std::mem::take(&mut items));
            }
            if stored.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        stored.and_then(|()| store(job, items))?;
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
        Ok(Some((reading, summary, sightings)))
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

    /// The memos of these keys. One whose source the opposite flow has changed since no longer proves an item unchanged.
    fn memos_of(&self, job: &Job, keys: &[Text]) -> Halting<Vec<Option<Memo>>> {
        let mut memos = job.book.memos(keys)?;
        for opposite in &self.opposites {
            let sent = opposite.sent(memos.iter().flatten().map(|memo| memo.id.as_str()))?;
            for (memo, theirs) in memos.iter_mut().flatten().zip(sent) {
                let own = memo.versions.and_then(|versions| versions.sent);
                memo.digest
                    .take_if(|_| own.zip(theirs).is_some_and(|(own, theirs)| own.is_overwritten_by(theirs)));
            }
        }
        Ok(memos)
    }

    /// `sightings` is for the items of a read, as opposed to those of webhooks.
    fn admit(
        &self,
        job: &mut Job,
        items: Vec<Json>,
        mut sightings: Option<&mut Sightings>,
    ) -> Halting<Entries> {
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
        let (stored, memos, now) = (job.book.messages(&keys)?, self.memos_of(job, &keys)?, job.now());
        let mut counterparts = job.book.counterparts(self.flow, items.iter().map(|(_, item, _)| item))?;
        for (place, reference) in self.flow.cross_references.iter().enumerate().skip(1) {
            if self.flow.creates() == Some(&reference.domain) {
                keys.iter().for_each(|key| counterparts.expect(place, key));
            }
        }
        let mut entries = Entries::default();
        for (((key, item, unfit), stored), memo) in items.into_iter().zip(stored).zip(memos) {
            job.run.counts.read += 1;
            let mut memo = entries.memos.get(&key).cloned().or(memo);
            let mut versions = memo.as_ref().and_then(|memo| memo.versions).unwrap_or_default();
            let modified = modified_at(self.flow, &item, &self.locale, now);
            if let Ok(Some(at)) = modified {
                let is_forced = job.round.options.force && sightings.is_some();
                if !is_forced && versions.is_newer_than(self.flow, &item, at, &self.locale) {
                    // An older time on what the destination holds already loses nothing.
                    let judgement = judge(self.flow, &item, &|place, id| counterparts.get(place, id));
                    let is_same = matches!(&judgement, Judgement::Send(parcel) if self.is_unchanged(job, parcel, memo.as_ref()));
                    if let Some(sightings) = sightings.as_deref_mut().filter(|_| !is_same) {
                        sightings.older.insert(key, item);
                    }
                    job.run.counts.discarded += 1;
                    continue;
                }
                sightings.iter_mut().for_each(|sightings| _ = sightings.current.insert(key.clone()));
                if versions.modified != Some(at) {
                    versions.modified = Some(at);
                    entries.memos.insert(key.clone(), remember(&mut memo, versions));
                }
            }
            let earlier = entries.messages.get(&key).cloned().unwrap_or(stored);
            if let Some(same) = earlier.as_ref().filter(|earlier| earlier.item == item) {
                job.run.counts.discarded += u64::from(same.state == MessageState::Dropped);
                continue;
            }
            // An earlier run may have written the version that this one replaces, and not lived to say so.
            if earlier.as_ref().is_some_and(|earlier| {
                earlier.place <= self.last_inherited && earlier.state != MessageState::Deferred
            }) {
                entries.memos.extend(memo.take().map(|memo| (key.clone(), Memo { digest: None, ..memo })));
            }
            let judgement = unfit.or(modified.err()).map_or_else(
                || judge(self.flow, &item, &|place, id| counterparts.get(place, id)),
                Judgement::Fail,
            );
            let (state, reason) =
                match (earlier.as_ref().filter(|earlier| earlier.doubt.is_some()), judgement) {
                    (Some(doubted), _) => {
                        (MessageState::InDoubt, doubted.reason.as_ref().map(Text::to_string))
                    }
                    (_, Judgement::Defer(reason)) => (MessageState::Deferred, Some(reason)),
                    (_, Judgement::Fail(reason)) => (MessageState::Failed, Some(reason)),
                    (_, Judgement::Send(parcel)) if !self.is_unchanged(job, &parcel, memo.as_ref()) => {
                        let forgotten =
                            memo.filter(|memo| memo.digest.is_none() && !self.opposites.is_empty());
                        entries.memos.extend(forgotten.map(|memo| (key.clone(), memo)));
                        (MessageState::Queued, None)
                    }
                    (_, judgement) => {
                        // It was sent before there was an opposite flow.
                        if let (Judgement::Send(parcel), Some(opposite), None) =
                            (&judgement, self.opposites.first(), versions.sent)
                        {
                            let update =
                                Update { item: &item, read_at: now, payload: &parcel.payload, last: None };
                            versions.sent = Some(opposite.shared.sent(&update, &Json::Null, Moment(0)));
                            entries.memos.insert(key.clone(), remember(&mut memo, versions));
                        }
                        let counts = &mut job.run.counts;
                        *(if judgement == Judgement::Discard {
                            &mut counts.discarded
                        } else {
                            &mut counts.skipped
                        }) += 1;
                        // The last version that was sent may have been undone, and is then the one to send again.
                        if earlier.is_some() && !job.state.late_writes.is_overtaken(&key) {
                            entries.remove(&key);
                        }
                        continue;
                    }
                };
            let mut message = job.new_message(key, item);
            message.doubt = earlier.and_then(|earlier| earlier.doubt);
            message.enter(state, reason.as_deref());
            entries.keep(message);
        }
        Ok(entries)
    }
}

/// Puts these in the memo, which is made if nothing has been sent yet.
fn remember(memo: &mut Option<Memo>, versions: Versions) -> Memo {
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
