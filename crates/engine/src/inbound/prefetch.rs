//! Reads what a batch of entities is likely to need, a whole set at a time.

use crosstie_model::{RecordId, Value};

use super::{Admission, Entity, IncomingEntity};
use crate::{
    Engine, EngineError, EntityKey, Space,
    matching::Search,
    references::{Target, targets_in},
};

impl<'a> Engine<'a> {
    pub(super) fn prefetch_for(&mut self, batch: &[IncomingEntity<'a, '_>]) -> Result<(), EngineError> {
        self.set.prefetch_links(batch.iter().filter_map(IncomingEntity::key))?;
        let (mut linked, mut unlinked, mut successors) = (Vec::new(), Vec::new(), Vec::new());
        let (mut filed, mut targets) = (Vec::new(), Vec::new());
        for incoming in batch {
            let Some(key) = incoming.key() else { continue };
            let link = self.set.known_link(&key);
            if link.is_some_and(|link| incoming.is_repeat_of(link)) {
                continue;
            }
            filed.push(Space::EntryOf.key(key.domain, key.hashed()));
            successors.extend(incoming.entity.merged_into.iter().map(|successor| incoming.key_of(successor)));
            for field in incoming.domain.fields.iter().filter(|field| field.has_references()) {
                if let Some(given) = incoming.entity.fields.get(field.id) {
                    targets.extend(targets_in(self.model, field, key.source, &given.over(&Value::Empty)));
                }
            }
            match link {
                Some(link) => linked.push((incoming, key, link.record)),
                None => unlinked.push((incoming, key)),
            }
        }
        targets.extend(successors.iter().cloned().map(Target::Link));
        self.prefetch_targets(targets)?;
        self.set.prefetch_tombstones(unlinked.iter().map(|(_, key)| key.clone()))?;
        let needing_match =
            unlinked.iter().filter(|(incoming, _)| incoming.entity.admission != Admission::Always);
        self.set.prefetch_marks(needing_match.map(|(_, key)| key.clone()))?;

        let mut records: Vec<_> = linked.iter().map(|(.., record)| *record).collect();
        records.extend(successors.iter().filter_map(|key| Some(self.set.known_link(key)?.record)));
        filed.extend(successors.iter().map(|key| Space::EntryOf.key(key.domain, key.hashed())));
        let (mut watched, mut blocks) = (Vec::new(), Vec::new());
        for (incoming, key) in &unlinked {
            let named = incoming.entity.record.as_ref().and_then(|id| id.parse::<RecordId>().ok());
            records.extend(named.filter(|id| id.domain() == key.domain));
            self.candidate_keys(incoming, &mut filed, &mut blocks)?;
            watched
                .extend(incoming.domain.in_cycle.then(|| Space::EntryWatches.key(key.domain, key.hashed())));
        }
        self.set.prefetch_records(records)?;
        for (incoming, key, record) in &linked {
            if self.set.known_record(*record).is_some_and(|record| incoming.changes_match_key(key, &record)) {
                self.candidate_keys(incoming, &mut filed, &mut Vec::new())?;
            }
        }
        self.set.prefetch_lookups(filed)?;
        self.set.prefetch_ids(&blocks, crosstie_match::MAX_BLOCK_SIZE)?;
        self.set.prefetch_short_lookups(watched)?;
        let keys = linked.iter().map(|(_, key, _)| key).chain(unlinked.iter().map(|(_, key)| key));
        self.prefetch_for_open_entries(keys)
    }

    /// Closing an entry frees the creates that it held, which are found by its candidates and by its own values.
    fn prefetch_for_open_entries<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k EntityKey>,
    ) -> Result<(), EngineError> {
        let (mut candidates, mut filed) = (Vec::new(), Vec::new());
        for key in keys {
            if !self.set.has_indexed(key.domain, Space::EntryOf) {
                continue;
            }
            let Some(entry) = self.open_entry(key)? else { continue };
            candidates.extend(&entry.problem.candidates);
            if !entry.match_keys.is_empty() {
                let (domain, source) = self.source_of_entry(&entry)?;
                let entity = Entity::read(domain, source, entry.entity.clone());
                let values = self.values_to_match(domain, source.id, &entity)?;
                filed.extend(self.match_keys(domain, source.id, &values, Search::WhateverItRefersTo));
            }
        }
        self.set.prefetch_records(candidates)?;
        self.set.prefetch_lookups(filed)
    }
}
