//! Works out a chunk's [`Changes`], as the difference between its rows and the stored ones.

use std::collections::BTreeMap;

use crosstie_model::DomainId;
use foldhash::HashMap;

use super::{Keys, Row, Tracked, WorkingSet};
use crate::{
    AwaitedMatchKey, Changes, EntityKey, Entry, Record, SubscriptionMark, Tally, WordChanges,
    index::{missing_from, sorted_set},
    words::searched_fields,
};

impl WorkingSet<'_> {
    /// Adds every row that differs from the stored one to `changes`.
    pub fn report(mut self, changes: &mut Changes) {
        let mut searched = BTreeMap::new();
        for tracked in std::mem::take(&mut self.records).into_values().flatten().filter(Tracked::is_changed) {
            tracked.report_keys(tracked.now.id.0, changes);
            self.report_requests(tracked.stored.as_deref(), &tracked.now, changes);
            let domain = tracked.now.id.domain();
            let fields = searched.entry(domain).or_insert_with(|| searched_fields(self.model, domain));
            changes.word_changes.extend(WordChanges::between(tracked.stored, &tracked.now, fields));
            changes.records.push(tracked.now);
        }
        for tracked in std::mem::take(&mut self.entries).into_values().flatten().filter(Tracked::is_changed) {
            tracked.report_keys(tracked.now.id.0, changes);
            let before = tracked.stored.as_deref().and_then(Entry::tally);
            self.recount(tracked.now.id.domain(), before, tracked.now.tally());
            changes.entries.push(tracked.now);
        }
        changes.records.sort_unstable_by_key(|record| record.id);
        changes.entries.sort_unstable_by_key(|entry| entry.id);
        changes.index_removed.sort_unstable();
        changes.index_added.sort_unstable();
        changes.requests_removed.sort_unstable();
        changes.requests_added.sort_unstable();
        self.marks
            .iter()
            .filter(|(_, row)| row.is_changed())
            .for_each(|(key, row)| report_wants(key, row, changes));
        changes.wants_removed.sort_unstable();
        changes.wants_added.sort_unstable();
        changes.marks = changed_rows(self.marks);
        changes.links = changed_rows(self.links);
        changes.tombstones = changed_rows(self.tombstones);
        changes.ledgers = self
            .ledgers
            .into_iter()
            .filter(|(_, row)| row.is_changed())
            .map(|(id, row)| (id, row.now))
            .collect();
    }

    fn report_requests(&mut self, stored: Option<&Record>, now: &Record, changes: &mut Changes) {
        let before = sorted_set(stored.into_iter().flat_map(Record::request_rows).collect());
        let after = sorted_set(now.request_rows().collect());
        changes.requests_removed.extend(missing_from(&before, &after));
        changes.requests_added.extend(missing_from(&after, &before));
        self.recount(now.id.domain(), stored.into_iter().flat_map(Record::tallies), now.tallies());
    }

    fn recount(
        &mut self,
        domain: DomainId,
        before: impl IntoIterator<Item = Tally>,
        after: impl IntoIterator<Item = Tally>,
    ) {
        let ledger = self.ledger(domain);
        after.into_iter().for_each(|tally| ledger.add(tally, 1));
        before.into_iter().for_each(|tally| ledger.add(tally, -1));
    }
}

impl<T> Tracked<T> {
    fn report_keys(&self, item: i64, changes: &mut Changes) {
        if let Some(Keys { stored, now }) = &self.keys {
            changes.index_removed.extend(missing_from(stored, now).map(|&key| (key, item)));
            changes.index_added.extend(missing_from(now, stored).map(|&key| (key, item)));
        }
    }
}

fn changed_rows<T: Clone + PartialEq>(rows: HashMap<EntityKey, Row<T>>) -> Vec<(EntityKey, T)> {
    let mut changed: Vec<_> =
        rows.into_iter().filter(|(_, row)| row.is_changed()).map(|(key, row)| (key, row.now)).collect();
    changed.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    changed
}

fn report_wants(key: &EntityKey, mark: &Row<Option<SubscriptionMark>>, changes: &mut Changes) {
    let Ok(record) = key.key.parse() else { return };
    let awaited_key =
        |&awaited| AwaitedMatchKey { domain: key.domain, source: key.source, key: awaited, record };
    let [before, after] = [mark.stored.as_ref().and_then(Option::as_ref), mark.now.as_ref()]
        .map(|mark| mark.map_or(&[][..], |mark| &mark.awaits));
    changes.wants_removed.extend(missing_from(before, after).map(awaited_key));
    changes.wants_added.extend(missing_from(after, before).map(awaited_key));
}
