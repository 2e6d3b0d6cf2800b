//! What a chunk has read, with its own writes laid over it.
//!
//! The `prefetch_` methods read whole sets ahead of need. Anything that they missed is read when it is asked for
//! (see `misses.rs`), so they decide how fast a chunk is, and never what it does.

mod histories;
mod lookups;
mod misses;
mod report;
mod sketches;

use std::{collections::BTreeMap, hash::Hash, sync::Arc};

use crosstie_model::{DomainId, EntryId, Model, RecordId};
use foldhash::HashMap;
use histories::Histories;
use lookups::Bucket;
pub(crate) use lookups::{FEW, IndexPage, LARGE_LOOKUP};
use misses::Peers;
use sketches::Sketches;

use crate::{
    EngineError, EntityKey, Entry, Facts, IndexKey, Ledger, Life, LinkRow, Record, Space, SubscriptionMark,
    Tally, Tombstone, index::sorted_set,
};

pub(crate) struct WorkingSet<'a> {
    model: &'a Model,
    /// Used directly for deliveries and conflicts, which are never changed twice in one chunk and so need no tracking.
    pub facts: &'a mut dyn Facts,
    ledgers: BTreeMap<DomainId, Row<Ledger>>,
    records: HashMap<RecordId, Option<Tracked<Record>>>,
    entries: HashMap<EntryId, Option<Tracked<Entry>>>,
    links: HashMap<EntityKey, Row<Option<LinkRow>>>,
    tombstones: HashMap<EntityKey, Row<Option<Tombstone>>>,
    marks: HashMap<EntityKey, Row<Option<SubscriptionMark>>>,
    buckets: HashMap<IndexKey, Bucket>,
    sketches: BTreeMap<DomainId, Sketches>,
    histories: Histories,
    peers: Peers,
}

/// A row as it is stored, if it was read before it was written, and as it is now.
struct Row<T> {
    stored: Option<T>,
    now: T,
}

impl<T: Clone + PartialEq> Row<T> {
    fn read(row: T) -> Self {
        Self { stored: Some(row.clone()), now: row }
    }

    fn is_changed(&self) -> bool {
        self.stored.as_ref() != Some(&self.now)
    }
}

/// A record or entry, with its index keys once it has been written.
struct Tracked<T> {
    stored: Option<Arc<T>>,
    now: Arc<T>,
    keys: Option<Keys>,
}

#[derive(Default)]
struct Keys {
    stored: Vec<IndexKey>,
    now: Vec<IndexKey>,
}

impl<T> Tracked<T> {
    fn read(item: T) -> Self {
        let item = Arc::new(item);
        Self { stored: Some(item.clone()), now: item, keys: None }
    }

    fn is_changed(&self) -> bool {
        self.stored.as_ref().is_none_or(|stored| !Arc::ptr_eq(stored, &self.now))
    }

    /// Replaces the item, and returns the one before with its keys.
    fn replace(
        cell: &mut Option<Self>,
        item: Arc<T>,
        keys: Vec<IndexKey>,
        keys_of: impl Fn(&T) -> Vec<IndexKey>,
    ) -> (Option<Arc<T>>, Vec<IndexKey>) {
        let Some(tracked) = cell else {
            *cell =
                Some(Self { stored: None, now: item, keys: Some(Keys { stored: Vec::new(), now: keys }) });
            return (None, Vec::new());
        };
        let known = tracked.keys.get_or_insert_with(|| {
            let stored = keys_of(&tracked.now);
            Keys { now: stored.clone(), stored }
        });
        (Some(std::mem::replace(&mut tracked.now, item)), std::mem::replace(&mut known.now, keys))
    }
}

fn unread<K: Ord + Hash, V>(known: &HashMap<K, V>, wanted: impl IntoIterator<Item = K>) -> Vec<K> {
    sorted_set(wanted.into_iter().filter(|key| !known.contains_key(key)).collect())
}

impl<'a> WorkingSet<'a> {
    pub fn new(model: &'a Model, facts: &'a mut dyn Facts, group: &[DomainId]) -> Result<Self, EngineError> {
        let ledgers =
            group.iter().map(|&id| Ok((id, Row::read(facts.ledger(id)?)))).collect::<Result<_, _>>()?;
        Ok(Self {
            model,
            facts,
            ledgers,
            records: HashMap::default(),
            entries: HashMap::default(),
            links: HashMap::default(),
            tombstones: HashMap::default(),
            marks: HashMap::default(),
            buckets: HashMap::default(),
            sketches: BTreeMap::new(),
            histories: Histories::default(),
            peers: Peers::default(),
        })
    }

    pub fn ledger(&mut self, domain: DomainId) -> &mut Ledger {
        &mut self.ledgers.get_mut(&domain).expect("references never lead out of a group of domains").now
    }

    /// Whether the domain is of this chunk's group.
    pub fn covers(&self, domain: DomainId) -> bool {
        self.ledgers.contains_key(&domain)
    }

    fn has_stored(&self, domain: DomainId, tally: Tally) -> bool {
        self.ledgers
            .get(&domain)
            .and_then(|row| row.stored.as_ref())
            .is_some_and(|ledger| ledger.count(tally) > 0)
    }

    pub fn has_indexed(&mut self, domain: DomainId, space: Space) -> bool {
        self.ledger(domain).count(Tally::Indexed(space)) > 0
    }

    pub fn prefetch_records(&mut self, ids: impl IntoIterator<Item = RecordId>) -> Result<(), EngineError> {
        let read = self.read_records(ids)?;
        self.peers.add(&read);
        Ok(())
    }

    /// Returns those that had not been read before.
    fn read_records(
        &mut self,
        ids: impl IntoIterator<Item = RecordId>,
    ) -> Result<Vec<RecordId>, EngineError> {
        let ids = unread(&self.records, ids);
        let found = self.facts.records(&ids)?;
        self.records
            .extend(ids.iter().copied().zip(found.into_iter().map(|record| record.map(Tracked::read))));
        Ok(ids)
    }

    pub fn find_record(&mut self, id: RecordId) -> Result<Option<Arc<Record>>, EngineError> {
        if !self.records.contains_key(&id) {
            self.read_missed_record(id)?;
        }
        Ok(self.records.get(&id).and_then(Option::as_ref).map(|tracked| tracked.now.clone()))
    }

    pub fn record(&mut self, id: RecordId) -> Result<Arc<Record>, EngineError> {
        self.find_record(id)?.ok_or_else(|| EngineError::Inconsistent(format!("record {id} is missing")))
    }

    /// The record that an ID stands for, after any merges.
    pub fn survivor(&mut self, mut id: RecordId) -> Result<Option<Arc<Record>>, EngineError> {
        loop {
            match self.find_record(id)? {
                Some(record) if let Life::Merged(into) = record.life => id = into,
                found => return Ok(found),
            }
        }
    }

    /// The record as this chunk last left it, without reading anything.
    pub fn known_record(&self, id: RecordId) -> Option<Arc<Record>> {
        self.records.get(&id)?.as_ref().map(|tracked| tracked.now.clone())
    }

    /// The record as it was when the chunk began, if the chunk has read it.
    fn stored_record(&self, id: RecordId) -> Option<&Record> {
        self.records.get(&id)?.as_ref()?.stored.as_deref()
    }

    /// The records that this chunk has changed, in the order of their IDs.
    pub fn changed_records(&self) -> Vec<Arc<Record>> {
        let changed = self.records.values().flatten().filter(|tracked| tracked.is_changed());
        let mut records: Vec<_> = changed.map(|tracked| tracked.now.clone()).collect();
        records.sort_unstable_by_key(|record| record.id);
        records
    }

    pub fn put_record(&mut self, record: Record) {
        let (model, id, record) = (self.model, record.id, Arc::new(record));
        let keys = record.index_keys(model);
        let cell = self.records.entry(id).or_default();
        let (before, keys_before) =
            Tracked::replace(cell, record.clone(), keys.clone(), |old| old.index_keys(model));
        self.reindex(id.0, &keys_before, &keys);
        self.note_sketches(id, &keys_before, &keys);
        for (key, link) in before.iter().flat_map(|before| before.link_rows()) {
            let row = self.links.entry(key).or_insert(Row::read(Some(link)));
            // A link that has moved to another record is that record's row now.
            row.now = row.now.filter(|link| link.record != id);
        }
        for (key, link) in record.link_rows() {
            self.links.entry(key).or_insert(Row { stored: None, now: None }).now = Some(link);
        }
    }

    /// Changes a record without working out its index keys and link rows again. It is only for changes on which
    /// none of those depends, such as a request's status.
    pub fn update_unindexed(&mut self, id: RecordId, change: impl FnOnce(&mut Record)) {
        if let Some(Some(tracked)) = self.records.get_mut(&id) {
            change(Arc::make_mut(&mut tracked.now));
        }
    }

    pub fn prefetch_entries(&mut self, ids: impl IntoIterator<Item = EntryId>) -> Result<(), EngineError> {
        let ids = unread(&self.entries, ids);
        let found = self.facts.entries(&ids)?;
        self.entries.extend(ids.into_iter().zip(found.into_iter().map(|entry| entry.map(Tracked::read))));
        Ok(())
    }

    pub fn entry(&mut self, id: EntryId) -> Result<Arc<Entry>, EngineError> {
        if !self.entries.contains_key(&id) {
            self.prefetch_entries([id])?;
        }
        let entry = self.entries.get(&id).and_then(Option::as_ref).map(|tracked| tracked.now.clone());
        entry.ok_or_else(|| EngineError::Inconsistent(format!("quarantine entry {id} is missing")))
    }

    /// The entry, if it exists and this chunk has come across it.
    pub fn known_entry(&self, id: EntryId) -> Option<Arc<Entry>> {
        self.entries.get(&id)?.as_ref().map(|tracked| tracked.now.clone())
    }

    /// The links that the entries which this chunk has written wait for, or waited for before.
    pub fn awaited_by_changed_entries(&self) -> Vec<EntityKey> {
        let changed = self.entries.values().flatten().filter(|tracked| tracked.is_changed());
        let versions = changed.flat_map(|tracked| tracked.stored.iter().chain([&tracked.now]));
        versions.flat_map(|entry| entry.problem.awaits.iter().cloned()).collect()
    }

    pub fn put_entry(&mut self, entry: Entry) {
        let (id, keys) = (entry.id, entry.index_keys());
        let cell = self.entries.entry(id).or_default();
        let (_, keys_before) = Tracked::replace(cell, Arc::new(entry), keys.clone(), Entry::index_keys);
        self.reindex(id.0, &keys_before, &keys);
    }

    pub fn prefetch_links(&mut self, keys: impl IntoIterator<Item = EntityKey>) -> Result<(), EngineError> {
        let keys = unread(&self.links, keys);
        let found = self.facts.links(&keys)?;
        self.links.extend(keys.into_iter().zip(found.into_iter().map(Row::read)));
        Ok(())
    }

    pub fn link(&mut self, key: &EntityKey) -> Result<Option<LinkRow>, EngineError> {
        if let Some(row) = self.links.get(key) {
            return Ok(row.now);
        }
        self.read_missed_link(key)?;
        Ok(self.known_link(key))
    }

    /// The link, if it exists and this chunk has come across it.
    pub fn known_link(&self, key: &EntityKey) -> Option<LinkRow> {
        self.links.get(key)?.now
    }

    pub fn prefetch_tombstones(
        &mut self,
        keys: impl IntoIterator<Item = EntityKey>,
    ) -> Result<(), EngineError> {
        let keys = keys.into_iter().filter(|key| self.has_stored(key.domain, Tally::Tombstones));
        let keys = unread(&self.tombstones, keys);
        let found = self.facts.tombstones(&keys)?;
        self.tombstones.extend(keys.into_iter().zip(found.into_iter().map(Row::read)));
        Ok(())
    }

    pub fn tombstone(&mut self, key: &EntityKey) -> Result<Option<Tombstone>, EngineError> {
        if self.has_stored(key.domain, Tally::Tombstones) && !self.tombstones.contains_key(key) {
            self.read_missed_tombstone(key)?;
        }
        Ok(self.tombstones.get(key).and_then(|row| row.now.clone()))
    }

    pub fn put_tombstone(
        &mut self,
        key: &EntityKey,
        tombstone: Option<Tombstone>,
    ) -> Result<(), EngineError> {
        let change = i64::from(tombstone.is_some()) - i64::from(self.tombstone(key)?.is_some());
        self.ledger(key.domain).add(Tally::Tombstones, change);
        self.tombstones.entry(key.clone()).or_insert(Row::read(None)).now = tombstone;
        Ok(())
    }

    pub fn prefetch_marks(&mut self, keys: impl IntoIterator<Item = EntityKey>) -> Result<(), EngineError> {
        let keys = unread(&self.marks, keys);
        let found = self.facts.marks(&keys)?;
        self.marks.extend(keys.into_iter().zip(found.into_iter().map(Row::read)));
        Ok(())
    }

    pub fn mark(&mut self, key: &EntityKey) -> Result<SubscriptionMark, EngineError> {
        if !self.marks.contains_key(key) {
            self.prefetch_marks([key.clone()])?;
        }
        Ok(self.marks.get(key).and_then(|row| row.now.clone()).unwrap_or_default())
    }

    /// A mark with only default values is removed rather than stored.
    pub fn put_mark(&mut self, key: &EntityKey, mark: SubscriptionMark) -> Result<(), EngineError> {
        self.mark(key)?;
        self.marks
            .get_mut(key)
            .into_iter()
            .for_each(|row| row.now = Some(mark.clone()).filter(|mark| *mark != SubscriptionMark::default()));
        Ok(())
    }
}
