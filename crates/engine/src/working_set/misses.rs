//! Makes one read of many that no prefetch foresaw.
//!
//! The rows of a chunk are mostly alike. If the update of one contact turns out to need the account that it referred
//! to before, the next 499 will need theirs. So a miss also reads the same thing for the chunk's other records.
//! That costs nothing where there is no miss, which is why it is not done in advance.

use crosstie_model::{DomainId, RecordId};
use foldhash::HashMap;

use super::{WorkingSet, lookups::FEW};
use crate::{
    EngineError, EntityKey, IndexKey, Record, Space,
    references::{Target, targets_in, targets_of},
};

/// The records that have been prefetched, in order. Those that only a miss has read are not among them, or each
/// miss would reach one generation further.
#[derive(Default)]
pub(super) struct Peers {
    records: Vec<RecordId>,
    /// How many of them each kind of miss has served. None is served twice.
    served: HashMap<Miss, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Miss {
    Record,
    Link,
    Tombstone,
    History,
    Index(DomainId, Space),
}

impl Peers {
    pub fn add(&mut self, records: &[RecordId]) {
        self.records.extend(records);
    }
}

impl WorkingSet<'_> {
    /// Reads the record, all that the peers refer to, and their former parents.
    pub(super) fn read_missed_record(&mut self, id: RecordId) -> Result<(), EngineError> {
        let named = |target| match target {
            Target::Record(id) => Some(id),
            Target::Link(key) => self.known_link(&key).map(|link| link.record),
            Target::Nothing => None,
        };
        let targets = self.peers_for(Miss::Record).flat_map(|peer| self.all_targets(peer));
        let former_parents =
            self.peers_for(Miss::Record).flat_map(|peer| peer.former_parents.iter().copied());
        let ids: Vec<_> = targets.filter_map(named).chain(former_parents).chain([id]).collect();
        self.mark_served(Miss::Record);
        self.read_records(ids).map(drop)
    }

    /// Reads the link, and all that the peers' references and views name.
    pub(super) fn read_missed_link(&mut self, key: &EntityKey) -> Result<(), EngineError> {
        let targets = self.peers_for(Miss::Link).flat_map(|peer| self.all_targets(peer));
        let keys: Vec<_> = targets.filter_map(Target::into_link).chain([key.clone()]).collect();
        self.mark_served(Miss::Link);
        self.prefetch_links(keys)
    }

    /// Reads the tombstone, with those of the peers' own entities and of the unlinked ones that they name.
    pub(super) fn read_missed_tombstone(&mut self, key: &EntityKey) -> Result<(), EngineError> {
        let mut keys = vec![key.clone()];
        for peer in self.peers_for(Miss::Tombstone) {
            keys.extend(peer.link_rows().map(|(key, _)| key));
            let named = self.all_targets(peer).into_iter().filter_map(Target::into_link);
            keys.extend(named.filter(|key| self.known_link(key).is_none()));
        }
        self.mark_served(Miss::Tombstone);
        self.prefetch_tombstones(keys)
    }

    /// Reads what is filed under the key, and under the peers' keys of the same space where that is little.
    pub(super) fn read_missed_key(&mut self, key: IndexKey) -> Result<(), EngineError> {
        let (miss, mut terms) = (Miss::Index(key.domain, key.space), Vec::new());
        for peer in self.peers_for(miss) {
            let is_own = peer.id.domain() == key.domain;
            let is_parent = self
                .model
                .domain(peer.id.domain())
                .is_some_and(|domain| domain.referrers.contains(&key.domain));
            let links = peer.link_rows().map(|(link, _)| link.hashed());
            match key.space {
                Space::EntryCandidates if is_own => terms.push(peer.id.0),
                Space::EntryOf if is_own => terms.extend(links),
                Space::Referrers | Space::FormerChildren if is_parent => terms.push(peer.id.0),
                Space::Pending | Space::EntryWatches if is_parent => terms.extend(links),
                _ => {}
            }
        }
        self.mark_served(miss);
        if terms.len() > 1 {
            self.prefetch_shorter_than(FEW, terms.into_iter().map(|term| key.space.key(key.domain, term)))?;
        }
        self.prefetch_lookups([key])
    }

    /// The peers that this kind of miss has yet to serve, as they are stored.
    pub(super) fn peers_for(&self, miss: Miss) -> impl Iterator<Item = &Record> {
        let unserved = &self.peers.records[self.peers.served.get(&miss).copied().unwrap_or(0)..];
        unserved.iter().filter_map(|&id| self.stored_record(id))
    }

    pub(super) fn mark_served(&mut self, miss: Miss) {
        self.peers.served.insert(miss, self.peers.records.len());
    }

    /// What the record refers to, and what its sources' copies do.
    fn all_targets(&self, record: &Record) -> Vec<Target> {
        let fields = self.model.domain(record.id.domain()).into_iter().flat_map(|domain| &domain.fields);
        let mut targets = Vec::new();
        for field in fields.filter(|field| field.has_references()) {
            targets.extend(targets_of(self.model, field, record));
            for replica in &record.replicas {
                targets.extend(targets_in(self.model, field, replica.source, replica.view().value(field.id)));
            }
        }
        targets
    }
}
