//! Reads what a batch of entities is likely to need, a whole set at a time.

use crosstie_model::{RecordId, Value};

use super::{Admission, Arrival, Entity};
use crate::{
    Engine, EntityKey, Fault, Space,
    matching::Search,
    references::{Target, targets_in},
};

impl<'a> Engine<'a> {
    pub(super) fn fetch_for(&mut self, arrivals: &[Arrival<'a, '_>]) -> Result<(), Fault> {
        self.set.fetch_links(arrivals.iter().filter_map(Arrival::key))?;
        let (mut linked, mut unlinked, mut heirs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut filed, mut targets) = (Vec::new(), Vec::new());
        for arrival in arrivals {
            let Some(key) = arrival.key() else { continue };
            let link = self.set.known_link(&key);
            if link.is_some_and(|link| arrival.is_repeat_of(link)) {
                continue;
            }
            filed.push(Space::EntryOf.key(key.domain, key.hashed()));
            heirs.extend(arrival.entity.merged_into.iter().map(|heir| arrival.key_of(heir)));
            for field in arrival.domain.fields.iter().filter(|field| field.has_references()) {
                if let Some(given) = arrival.entity.fields.get(field.id) {
                    targets.extend(targets_in(self.model, field, key.source, &given.over(&Value::Empty)));
                }
            }
            match link {
                Some(link) => linked.push((arrival, key, link.record)),
                None => unlinked.push((arrival, key)),
            }
        }
        targets.extend(heirs.iter().cloned().map(Target::Link));
        self.fetch_targets(targets)?;
        self.set.fetch_tombstones(unlinked.iter().map(|(_, key)| key.clone()))?;
        let needing_match =
            unlinked.iter().filter(|(arrival, _)| arrival.entity.admission != Admission::Always);
        self.set.fetch_marks(needing_match.map(|(_, key)| key.clone()))?;

        let mut records: Vec<_> = linked.iter().map(|(.., record)| *record).collect();
        records.extend(heirs.iter().filter_map(|key| Some(self.set.known_link(key)?.record)));
        filed.extend(heirs.iter().map(|key| Space::EntryOf.key(key.domain, key.hashed())));
        let (mut watched, mut blocks) = (Vec::new(), Vec::new());
        for (arrival, key) in &unlinked {
            let named = arrival.entity.record.as_ref().and_then(|id| id.parse::<RecordId>().ok());
            records.extend(named.filter(|id| id.domain() == key.domain));
            self.candidate_keys(arrival, &mut filed, &mut blocks)?;
            watched
                .extend(arrival.domain.in_cycle.then(|| Space::EntryWatches.key(key.domain, key.hashed())));
        }
        self.set.fetch_records(records)?;
        for (arrival, key, record) in &linked {
            if self.set.known_record(*record).is_some_and(|record| arrival.changes_match_key(key, &record)) {
                self.candidate_keys(arrival, &mut filed, &mut Vec::new())?;
            }
        }
        self.set.fetch_filed(filed)?;
        self.set.fetch_blocks(&blocks, crosstie_match::FULL_BLOCK)?;
        self.set.fetch_few(watched)?;
        let keys = linked.iter().map(|(_, key, _)| key).chain(unlinked.iter().map(|(_, key)| key));
        self.prefetch_for_open_entries(keys)
    }

    /// Closing an entry frees the creates that it held, which are found by its candidates and by its own values.
    fn prefetch_for_open_entries<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k EntityKey>,
    ) -> Result<(), Fault> {
        let (mut candidates, mut filed) = (Vec::new(), Vec::new());
        for key in keys {
            if !self.set.indexes_any(key.domain, Space::EntryOf) {
                continue;
            }
            let Some(entry) = self.open_entry(key)? else { continue };
            candidates.extend(&entry.problem.candidates);
            if !entry.match_keys.is_empty() {
                let (domain, source) = self.sender_of(&entry)?;
                let entity = Entity::read(domain, source, entry.entity.clone());
                let values = self.values_to_match(domain, source.id, &entity)?;
                filed.extend(self.match_keys(domain, source.id, &values, Search::WhateverItRefersTo));
            }
        }
        self.set.fetch_records(candidates)?;
        self.set.fetch_filed(filed)
    }
}
