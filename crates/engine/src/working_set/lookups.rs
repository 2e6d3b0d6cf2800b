//! What is filed under index keys, as far as the chunk has read it and changed it.

use std::collections::BTreeMap;

use crosstie_model::{EntryId, RecordId};

use super::WorkingSet;
use crate::{
    Fault, IndexKey, Probe, Tally,
    index::{missing_from, sorted_set},
};

const FEW: usize = 16;

/// The items under one index key.
#[derive(Default)]
pub(super) struct Bucket {
    stored: Option<Vec<i64>>,
    /// While `stored` is unread: a number of items that it is known to reach.
    at_least: usize,
    /// Items that this chunk has filed (true) or taken out, in order.
    edits: Vec<(i64, bool)>,
    /// By how many items those have changed it.
    growth: isize,
}

impl Bucket {
    fn edit(&self, stored: &[i64]) -> Vec<i64> {
        if self.edits.is_empty() {
            return stored.to_vec();
        }
        let mut items: BTreeMap<i64, bool> = stored.iter().map(|&item| (item, true)).collect();
        items.extend(self.edits.iter().copied());
        items.into_iter().filter_map(|(item, filed)| filed.then_some(item)).collect()
    }
}

/// Some of a probe's items, and where to go on from if there may be more.
pub(crate) struct Page {
    pub items: Vec<i64>,
    pub more_after: Option<i64>,
}

impl WorkingSet<'_> {
    pub(super) fn refile(&mut self, item: i64, before: &[IndexKey], after: &[IndexKey]) {
        let removed = missing_from(before, after).map(|key| (key, false));
        for (&key, filed) in removed.chain(missing_from(after, before).map(|key| (key, true))) {
            let bucket = self.buckets.entry(key).or_default();
            bucket.edits.push((item, filed));
            bucket.growth += if filed { 1 } else { -1 };
            self.ledger(key.domain).add(Tally::Indexed(key.space), if filed { 1 } else { -1 });
        }
    }

    fn is_unread(&self, key: IndexKey) -> bool {
        self.stored_any(key.domain, Tally::Indexed(key.space))
            && self.buckets.get(&key).is_none_or(|bucket| bucket.stored.is_none())
    }

    /// Reads what is filed under the keys, and those records and entries too.
    pub fn fetch_filed(&mut self, keys: impl IntoIterator<Item = IndexKey>) -> Result<(), Fault> {
        self.fetch_shorter_than(usize::MAX, keys)
    }

    /// The same, but passes over the keys that very many items wait under: those are read in pages.
    pub fn fetch_few(&mut self, keys: impl IntoIterator<Item = IndexKey>) -> Result<(), Fault> {
        self.fetch_shorter_than(FEW, keys)
    }

    fn fetch_shorter_than(
        &mut self,
        limit: usize,
        keys: impl IntoIterator<Item = IndexKey>,
    ) -> Result<(), Fault> {
        let keys = sorted_set(keys.into_iter().filter(|&key| self.is_unread(key)).collect());
        let found = self.facts.index(&keys.iter().copied().map(Probe::from).collect::<Vec<_>>(), limit)?;
        let (keys, found): (Vec<_>, Vec<_>) =
            keys.into_iter().zip(found).filter(|(_, items)| items.len() < limit).unzip();
        let filed = |entries: bool| {
            let lists = keys.iter().zip(&found).filter(move |(key, _)| key.space.holds_entries() == entries);
            lists.flat_map(|(_, items)| items.iter().copied())
        };
        self.fetch_records(filed(false).map(RecordId))?;
        self.fetch_entries(filed(true).map(EntryId))?;
        for (key, items) in keys.into_iter().zip(found) {
            self.buckets.entry(key).or_default().stored = Some(items);
        }
        Ok(())
    }

    /// Everything that is filed under the key, ascending.
    pub fn filed(&mut self, key: IndexKey) -> Result<Vec<i64>, Fault> {
        if self.is_unread(key) {
            self.fetch_filed([key])?;
        }
        let bucket = self.buckets.get(&key);
        Ok(bucket.map(|bucket| bucket.edit(bucket.stored.as_deref().unwrap_or_default())).unwrap_or_default())
    }

    /// Reads which items are under each key, unless there are more than `most`, and does not read the items.
    pub fn fetch_blocks(&mut self, keys: &[IndexKey], most: usize) -> Result<(), Fault> {
        let is_unknown = |&key: &IndexKey| {
            self.is_unread(key) && self.buckets.get(&key).is_none_or(|bucket| bucket.at_least <= most)
        };
        let probes: Vec<_> = sorted_set(keys.iter().copied().filter(is_unknown).collect())
            .into_iter()
            .map(Probe::from)
            .collect();
        for (probe, items) in probes.iter().zip(self.facts.index(&probes, most.saturating_add(1))?) {
            let bucket = self.buckets.entry(probe.key).or_default();
            (bucket.at_least, bucket.stored) = (items.len(), Some(items).filter(|items| items.len() <= most));
        }
        Ok(())
    }

    /// What is filed under each of the keys that has no more than `most`.
    pub fn blocks(&mut self, keys: &[IndexKey], most: usize) -> Result<Vec<Vec<i64>>, Fault> {
        self.fetch_blocks(keys, most)?;
        let read = keys.iter().filter(|&&key| !self.is_unread(key)).filter_map(|key| self.buckets.get(key));
        let size =
            |bucket: &Bucket| bucket.stored.as_ref().map_or(0, Vec::len).saturating_add_signed(bucket.growth);
        Ok(read
            .filter(|bucket| size(bucket) <= most)
            .map(|bucket| bucket.edit(bucket.stored.as_deref().unwrap_or_default()))
            .collect())
    }

    /// The start of each probe's items, for keys under which there may be millions.
    pub fn pages(&mut self, probes: &[Probe], limit: usize) -> Result<Vec<Page>, Fault> {
        let to_read: Vec<Probe> = probes.iter().copied().filter(|probe| self.is_unread(probe.key)).collect();
        let mut read = self.facts.index(&to_read, limit)?.into_iter();
        let mut pages = Vec::with_capacity(probes.len());
        for probe in probes {
            let (mut items, more_after) = if self.is_unread(probe.key) {
                let stored = read.next().unwrap_or_default();
                let more_after = stored.last().copied().filter(|_| stored.len() == limit);
                (
                    self.buckets.get(&probe.key).map(|bucket| bucket.edit(&stored)).unwrap_or(stored),
                    more_after,
                )
            } else {
                (self.filed(probe.key)?, None)
            };
            items.retain(|&item| item > probe.after && more_after.is_none_or(|last| item <= last));
            pages.push(Page { items, more_after });
        }
        Ok(pages)
    }
}
