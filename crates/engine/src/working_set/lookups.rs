//! What is filed under index keys, as far as the chunk has read it and changed it.

use crosstie_model::{EntryId, RecordId};

use super::WorkingSet;
use crate::{
    EngineError, IndexKey, Probe, Space, Tally,
    index::{missing_from, sorted_set},
};

/// A key with fewer items than this is cheap enough to read on the chance that it is needed.
pub(crate) const FEW: usize = 16;
/// If more records than this share a match key, they are not read along with the key. Few of them will be needed.
pub(crate) const LARGE_LOOKUP: usize = 200;

/// The items under one index key.
#[derive(Default)]
pub(super) struct Bucket {
    /// Ascending, with this chunk's changes. None until they are read.
    items: Option<Vec<i64>>,
    /// While `items` is None: the stored items are known to be at least this many.
    at_least: usize,
    /// While `items` is None: the items that this chunk has filed (true) or taken out (false), in order.
    edits: Vec<(i64, bool)>,
}

impl Bucket {
    fn edited(&self, mut stored: Vec<i64>) -> Vec<i64> {
        self.edits.iter().for_each(|&edit| apply(&mut stored, edit));
        stored
    }

    fn fill(&mut self, stored: Vec<i64>) {
        (self.items, self.edits) = (Some(self.edited(stored)), Vec::new());
    }
}

fn apply(items: &mut Vec<i64>, (item, is_filed): (i64, bool)) {
    match (items.binary_search(&item), is_filed) {
        (Err(index), true) => items.insert(index, item),
        (Ok(index), false) => drop(items.remove(index)),
        _ => {}
    }
}

/// Some of a probe's items, and where to go on from if there may be more.
pub(crate) struct IndexPage {
    pub items: Vec<i64>,
    pub more_after: Option<i64>,
}

impl WorkingSet<'_> {
    pub(super) fn reindex(&mut self, item: i64, before: &[IndexKey], after: &[IndexKey]) {
        let removed = missing_from(before, after).map(|key| (key, false));
        for (&key, filed) in removed.chain(missing_from(after, before).map(|key| (key, true))) {
            let bucket = self.buckets.entry(key).or_default();
            match &mut bucket.items {
                Some(items) => apply(items, (item, filed)),
                None => bucket.edits.push((item, filed)),
            }
            self.ledger(key.domain).add(Tally::Indexed(key.space), if filed { 1 } else { -1 });
        }
    }

    fn is_unread(&self, key: IndexKey) -> bool {
        self.has_stored(key.domain, Tally::Indexed(key.space))
            && self.buckets.get(&key).is_none_or(|bucket| bucket.items.is_none())
    }

    /// Reads what is filed under the keys, and those records and entries too.
    pub fn prefetch_lookups(&mut self, keys: impl IntoIterator<Item = IndexKey>) -> Result<(), EngineError> {
        self.prefetch_shorter_than(usize::MAX, keys)
    }

    /// [`Self::prefetch_lookups`] for keys that may have very many items. Those that do are passed over, and are
    /// read in pages later.
    pub fn prefetch_short_lookups(
        &mut self,
        keys: impl IntoIterator<Item = IndexKey>,
    ) -> Result<(), EngineError> {
        self.prefetch_shorter_than(FEW, keys)
    }

    pub(super) fn prefetch_shorter_than(
        &mut self,
        limit: usize,
        keys: impl IntoIterator<Item = IndexKey>,
    ) -> Result<(), EngineError> {
        let keys = sorted_set(keys.into_iter().filter(|&key| self.is_unread(key)).collect());
        let found = self.facts.index(&keys.iter().copied().map(Probe::from).collect::<Vec<_>>(), limit)?;
        let (keys, found): (Vec<_>, Vec<_>) =
            keys.into_iter().zip(found).filter(|(_, items)| items.len() < limit).unzip();
        let filed = |entries: bool| {
            let lists = keys.iter().zip(&found).filter(move |(key, _)| key.space.holds_entries() == entries);
            let is_large = |(key, items): &(&IndexKey, &Vec<i64>)| {
                key.space == Space::Match && items.len() > LARGE_LOOKUP
            };
            lists.filter(move |list| !is_large(list)).flat_map(|(_, items)| items.iter().copied())
        };
        self.prefetch_records(filed(false).map(RecordId))?;
        self.prefetch_entries(filed(true).map(EntryId))?;
        for (key, items) in keys.into_iter().zip(found) {
            self.buckets.entry(key).or_default().fill(items);
        }
        Ok(())
    }

    /// Everything that is filed under the key, ascending.
    pub fn lookup(&mut self, key: IndexKey) -> Result<Vec<i64>, EngineError> {
        self.items_under(key).map(<[_]>::to_vec)
    }

    /// [`Self::filed`] for a caller that may need few of the records or entries, and so does not have them read.
    pub fn lookup_ids(&mut self, key: IndexKey) -> Result<Vec<i64>, EngineError> {
        self.prefetch_ids(&[key], usize::MAX)?;
        self.lookup(key)
    }

    pub fn lookup_count(&mut self, key: IndexKey) -> Result<usize, EngineError> {
        self.items_under(key).map(<[_]>::len)
    }

    pub(super) fn items_under(&mut self, key: IndexKey) -> Result<&[i64], EngineError> {
        if self.is_unread(key) {
            self.read_missed_key(key)?;
        }
        let Some(bucket) = self.buckets.get_mut(&key) else { return Ok(&[]) };
        if bucket.items.is_none() {
            bucket.fill(Vec::new());
        }
        Ok(bucket.items.as_deref().unwrap_or_default())
    }

    /// Reads which items are under each key, unless there are more than `most`, and does not read the items.
    pub fn prefetch_ids(&mut self, keys: &[IndexKey], most: usize) -> Result<(), EngineError> {
        let is_unknown = |&key: &IndexKey| {
            self.is_unread(key) && self.buckets.get(&key).is_none_or(|bucket| bucket.at_least <= most)
        };
        let probes: Vec<_> = sorted_set(keys.iter().copied().filter(is_unknown).collect())
            .into_iter()
            .map(Probe::from)
            .collect();
        for (probe, items) in probes.iter().zip(self.facts.index(&probes, most.saturating_add(1))?) {
            let bucket = self.buckets.entry(probe.key).or_default();
            bucket.at_least = items.len();
            (items.len() <= most).then(|| bucket.fill(items));
        }
        Ok(())
    }

    /// What is filed under each of the keys that has no more than `most`.
    pub fn lookup_ids_up_to(&mut self, keys: &[IndexKey], most: usize) -> Result<Vec<Vec<i64>>, EngineError> {
        self.prefetch_ids(keys, most)?;
        let mut blocks = Vec::new();
        for &key in keys {
            if !self.is_unread(key) {
                blocks.extend(
                    Some(self.items_under(key)?).filter(|items| items.len() <= most).map(<[_]>::to_vec),
                );
            }
        }
        Ok(blocks)
    }

    /// The start of each probe's items, for keys under which there may be millions.
    pub fn pages(&mut self, probes: &[Probe], limit: usize) -> Result<Vec<IndexPage>, EngineError> {
        let to_read: Vec<Probe> = probes.iter().copied().filter(|probe| self.is_unread(probe.key)).collect();
        let mut read = self.facts.index(&to_read, limit)?.into_iter();
        let mut pages = Vec::with_capacity(probes.len());
        for probe in probes {
            let (mut items, more_after) = if self.is_unread(probe.key) {
                let stored = read.next().unwrap_or_default();
                let more_after = stored.last().copied().filter(|_| stored.len() == limit);
                (self.buckets.get(&probe.key).unwrap_or(&Bucket::default()).edited(stored), more_after)
            } else {
                (self.lookup(probe.key)?, None)
            };
            items.retain(|&item| item > probe.after && more_after.is_none_or(|last| item <= last));
            pages.push(IndexPage { items, more_after });
        }
        Ok(pages)
    }
}
