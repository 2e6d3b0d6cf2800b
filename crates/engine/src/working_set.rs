//! What a chunk has read, with its own writes laid over it.
//!
//! The `fetch_` methods read whole sets ahead of need. Anything that they missed is read when it is
//! asked for, so they decide how fast a chunk is, and never what it does.

use std::{collections::BTreeMap, hash::Hash, sync::Arc};

use crosstie_model::{DomainId, EntryId, Model, RecordId};
use foldhash::HashMap;

use crate::{
    Changes, EntityKey, Entry, Facts, Fault, IndexKey, Ledger, Life, LinkRow, Mark, Probe, Record, Rewording,
    Space, Tally, Tombstone, Want,
    index::{missing_from, sorted_set},
    words::searched_fields,
};

const FEW: usize = 16;

pub(crate) struct WorkingSet<'a> {
    model: &'a Model,
    /// For what is never changed twice in one chunk, and so needs no tracking.
    pub facts: &'a mut dyn Facts,
    ledgers: BTreeMap<DomainId, Row<Ledger>>,
    records: HashMap<RecordId, Option<Tracked<Record>>>,
    entries: HashMap<EntryId, Option<Tracked<Entry>>>,
    links: HashMap<EntityKey, Row<Option<LinkRow>>>,
    tombstones: HashMap<EntityKey, Row<Option<Tombstone>>>,
    marks: HashMap<EntityKey, Row<Option<Mark>>>,
    buckets: HashMap<IndexKey, Bucket>,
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
        place: &mut Option<Self>,
        item: Arc<T>,
        keys: Vec<IndexKey>,
        keys_of: impl Fn(&T) -> Vec<IndexKey>,
    ) -> (Option<Arc<T>>, Vec<IndexKey>) {
        let Some(tracked) = place else {
            *place =
                Some(Self { stored: None, now: item, keys: Some(Keys { stored: Vec::new(), now: keys }) });
            return (None, Vec::new());
        };
        let known = tracked.keys.get_or_insert_with(|| {
            let stored = keys_of(&tracked.now);
            Keys { now: stored.clone(), stored }
        });
        (Some(std::mem::replace(&mut tracked.now, item)), std::mem::replace(&mut known.now, keys))
    }

    fn report_keys(&self, item: i64, changes: &mut Changes) {
        if let Some(Keys { stored, now }) = &self.keys {
            changes.index_removed.extend(missing_from(stored, now).map(|&key| (key, item)));
            changes.index_added.extend(missing_from(now, stored).map(|&key| (key, item)));
        }
    }
}

/// The items under one index key.
#[derive(Default)]
struct Bucket {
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

fn unread<K: Ord + Hash, V>(known: &HashMap<K, V>, wanted: impl IntoIterator<Item = K>) -> Vec<K> {
    sorted_set(wanted.into_iter().filter(|key| !known.contains_key(key)).collect())
}

fn changed_rows<T: Clone + PartialEq>(rows: HashMap<EntityKey, Row<T>>) -> Vec<(EntityKey, T)> {
    let mut changed: Vec<_> =
        rows.into_iter().filter(|(_, row)| row.is_changed()).map(|(key, row)| (key, row.now)).collect();
    changed.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    changed
}

fn report_wants(key: &EntityKey, mark: &Row<Option<Mark>>, changes: &mut Changes) {
    let Ok(record) = key.key.parse() else { return };
    let want = |&awaited| Want { domain: key.domain, source: key.source, key: awaited, record };
    let [before, after] = [mark.stored.as_ref().and_then(Option::as_ref), mark.now.as_ref()]
        .map(|mark| mark.map_or(&[][..], |mark| &mark.awaits));
    changes.wants_removed.extend(missing_from(before, after).map(want));
    changes.wants_added.extend(missing_from(after, before).map(want));
}

impl<'a> WorkingSet<'a> {
    pub fn new(model: &'a Model, facts: &'a mut dyn Facts, group: &[DomainId]) -> Result<Self, Fault> {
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
        })
    }

    pub fn ledger(&mut self, domain: DomainId) -> &mut Ledger {
        &mut self.ledgers.get_mut(&domain).expect("references never lead out of a group of domains").now
    }

    /// Whether the domain is of this chunk's group.
    pub fn covers(&self, domain: DomainId) -> bool {
        self.ledgers.contains_key(&domain)
    }

    fn stored_any(&self, domain: DomainId, tally: Tally) -> bool {
        self.ledgers
            .get(&domain)
            .and_then(|row| row.stored.as_ref())
            .is_some_and(|ledger| ledger.count(tally) > 0)
    }

    pub fn indexes_any(&mut self, domain: DomainId, space: Space) -> bool {
        self.ledger(domain).count(Tally::Indexed(space)) > 0
    }

    pub fn fetch_records(&mut self, ids: impl IntoIterator<Item = RecordId>) -> Result<(), Fault> {
        let ids = unread(&self.records, ids);
        let found = self.facts.records(&ids)?;
        self.records.extend(ids.into_iter().zip(found.into_iter().map(|record| record.map(Tracked::read))));
        Ok(())
    }

    pub fn find_record(&mut self, id: RecordId) -> Result<Option<Arc<Record>>, Fault> {
        if !self.records.contains_key(&id) {
            self.fetch_records([id])?;
        }
        Ok(self.records.get(&id).and_then(Option::as_ref).map(|tracked| tracked.now.clone()))
    }

    pub fn record(&mut self, id: RecordId) -> Result<Arc<Record>, Fault> {
        self.find_record(id)?.ok_or_else(|| Fault::Inconsistent(format!("record {id} is missing")))
    }

    /// The record that an ID stands for, after any merges.
    pub fn survivor(&mut self, mut id: RecordId) -> Result<Option<Arc<Record>>, Fault> {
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

    /// By ID.
    pub fn changed_records(&self) -> Vec<Arc<Record>> {
        let changed = self.records.values().flatten().filter(|tracked| tracked.is_changed());
        let mut records: Vec<_> = changed.map(|tracked| tracked.now.clone()).collect();
        records.sort_unstable_by_key(|record| record.id);
        records
    }

    pub fn put_record(&mut self, record: Record) {
        let (model, id, record) = (self.model, record.id, Arc::new(record));
        let keys = record.index_keys(model);
        let place = self.records.entry(id).or_default();
        let (before, keys_before) =
            Tracked::replace(place, record.clone(), keys.clone(), |old| old.index_keys(model));
        self.refile(id.0, &keys_before, &keys);
        for (key, link) in before.iter().flat_map(|before| before.link_rows()) {
            let row = self.links.entry(key).or_insert(Row::read(Some(link)));
            // A link that has moved to another record is that record's row now.
            row.now = row.now.filter(|link| link.record != id);
        }
        for (key, link) in record.link_rows() {
            self.links.entry(key).or_insert(Row { stored: None, now: None }).now = Some(link);
        }
    }

    /// For changes to requests' standings, on which no index key or link row depends.
    pub fn restand(&mut self, id: RecordId, change: impl FnOnce(&mut Record)) {
        if let Some(Some(tracked)) = self.records.get_mut(&id) {
            change(Arc::make_mut(&mut tracked.now));
        }
    }

    pub fn fetch_entries(&mut self, ids: impl IntoIterator<Item = EntryId>) -> Result<(), Fault> {
        let ids = unread(&self.entries, ids);
        let found = self.facts.entries(&ids)?;
        self.entries.extend(ids.into_iter().zip(found.into_iter().map(|entry| entry.map(Tracked::read))));
        Ok(())
    }

    pub fn entry(&mut self, id: EntryId) -> Result<Arc<Entry>, Fault> {
        if !self.entries.contains_key(&id) {
            self.fetch_entries([id])?;
        }
        let entry = self.entries.get(&id).and_then(Option::as_ref).map(|tracked| tracked.now.clone());
        entry.ok_or_else(|| Fault::Inconsistent(format!("quarantine entry {id} is missing")))
    }

    pub fn put_entry(&mut self, entry: Entry) {
        let (id, keys) = (entry.id, entry.index_keys());
        let place = self.entries.entry(id).or_default();
        let (_, keys_before) = Tracked::replace(place, Arc::new(entry), keys.clone(), Entry::index_keys);
        self.refile(id.0, &keys_before, &keys);
    }

    fn refile(&mut self, item: i64, before: &[IndexKey], after: &[IndexKey]) {
        let removed = missing_from(before, after).map(|key| (key, false));
        for (&key, filed) in removed.chain(missing_from(after, before).map(|key| (key, true))) {
            let bucket = self.buckets.entry(key).or_default();
            bucket.edits.push((item, filed));
            bucket.growth += if filed { 1 } else { -1 };
            self.ledger(key.domain).add(Tally::Indexed(key.space), if filed { 1 } else { -1 });
        }
    }

    pub fn fetch_links(&mut self, keys: impl IntoIterator<Item = EntityKey>) -> Result<(), Fault> {
        let keys = unread(&self.links, keys);
        let found = self.facts.links(&keys)?;
        self.links.extend(keys.into_iter().zip(found.into_iter().map(Row::read)));
        Ok(())
    }

    pub fn link(&mut self, key: &EntityKey) -> Result<Option<LinkRow>, Fault> {
        if let Some(row) = self.links.get(key) {
            return Ok(row.now);
        }
        self.fetch_links([key.clone()])?;
        Ok(self.known_link(key))
    }

    /// The link, if it exists and this chunk has come across it.
    pub fn known_link(&self, key: &EntityKey) -> Option<LinkRow> {
        self.links.get(key)?.now
    }

    pub fn fetch_tombstones(&mut self, keys: impl IntoIterator<Item = EntityKey>) -> Result<(), Fault> {
        let keys = keys.into_iter().filter(|key| self.stored_any(key.domain, Tally::Tombstones));
        let keys = unread(&self.tombstones, keys);
        let found = self.facts.tombstones(&keys)?;
        self.tombstones.extend(keys.into_iter().zip(found.into_iter().map(Row::read)));
        Ok(())
    }

    pub fn tombstone(&mut self, key: &EntityKey) -> Result<Option<Tombstone>, Fault> {
        if self.stored_any(key.domain, Tally::Tombstones) && !self.tombstones.contains_key(key) {
            self.fetch_tombstones([key.clone()])?;
        }
        Ok(self.tombstones.get(key).and_then(|row| row.now.clone()))
    }

    pub fn put_tombstone(&mut self, key: &EntityKey, tombstone: Option<Tombstone>) -> Result<(), Fault> {
        let change = i64::from(tombstone.is_some()) - i64::from(self.tombstone(key)?.is_some());
        self.ledger(key.domain).add(Tally::Tombstones, change);
        self.tombstones.entry(key.clone()).or_insert(Row::read(None)).now = tombstone;
        Ok(())
    }

    pub fn fetch_marks(&mut self, keys: impl IntoIterator<Item = EntityKey>) -> Result<(), Fault> {
        let keys = unread(&self.marks, keys);
        let found = self.facts.marks(&keys)?;
        self.marks.extend(keys.into_iter().zip(found.into_iter().map(Row::read)));
        Ok(())
    }

    pub fn mark(&mut self, key: &EntityKey) -> Result<Mark, Fault> {
        if !self.marks.contains_key(key) {
            self.fetch_marks([key.clone()])?;
        }
        Ok(self.marks.get(key).and_then(|row| row.now.clone()).unwrap_or_default())
    }

    /// One that says nothing is not kept.
    pub fn put_mark(&mut self, key: &EntityKey, mark: Mark) -> Result<(), Fault> {
        self.mark(key)?;
        self.marks
            .get_mut(key)
            .into_iter()
            .for_each(|row| row.now = Some(mark.clone()).filter(|mark| *mark != Mark::default()));
        Ok(())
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

    /// Adds every row that differs from the stored one to `changes`.
    pub fn report(mut self, changes: &mut Changes) {
        let mut searched = BTreeMap::new();
        for tracked in std::mem::take(&mut self.records).into_values().flatten().filter(Tracked::is_changed) {
            tracked.report_keys(tracked.now.id.0, changes);
            self.report_requests(tracked.stored.as_deref(), &tracked.now, changes);
            let domain = tracked.now.id.domain();
            let fields = searched.entry(domain).or_insert_with(|| searched_fields(self.model, domain));
            changes.rewordings.extend(Rewording::between(tracked.stored, &tracked.now, fields));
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
