//! Revisits the records and entries that depend on something that has changed.
//!
//! When an account arrives, for instance, the contacts that wait for it are revisited, and then whatever waits for
//! them. Revisiting twice is harmless, so a wake-up only has to say where in the index to look.

use std::{collections::BTreeSet, ops::RangeBounds};

use crosstie_model::{DomainId, EntryId, RecordId};

use crate::{
    Engine, EngineError, IndexKey, Probe, Record, Space,
    index::sorted_set,
    provisional_conflicts::OpenConflicts,
    references::{has_pending, targets_of},
    survivorship,
};

/// At first no more than this many items are read for each wake-up. With 2,000 parents of 1,000 children each, a
/// chunk would otherwise read two million IDs, and have the budget for 10,000.
const FIRST_PAGE: usize = 256;
/// A cascade that has gone this many generations deep is taken for a chain.
const ROUNDS_OF_A_CHAIN: usize = 4;
/// Along a chain, entries are read in blocks of this many consecutive IDs.
const ENTRIES_PER_BLOCK: u64 = 1024;

impl Engine<'_> {
    /// Takes up wake-ups that earlier chunks left.
    pub fn resume(&mut self, wakes: &[Probe]) {
        for wake in wakes {
            self.changes.wakes_taken.push(wake.key);
            self.wakeups.resume(*wake);
        }
    }

    /// Follows the wake-ups, and incorporates the entries that wait only for each other, until no more can be done.
    pub(crate) fn cascade(&mut self) -> Result<(), EngineError> {
        loop {
            self.drain(..)?;
            if !self.entry_cycles.has_suspects() {
                return Ok(());
            }
            self.incorporate_cycles()?;
        }
    }

    /// Retries at once the domain's entries whose references have just resolved, so that the rest of the batch can
    /// match and refer to them.
    pub(crate) fn release_entries(&mut self, domain: DomainId) -> Result<(), EngineError> {
        self.drain(Space::EntryWatches.key(domain, i64::MIN)..=Space::EntryWatches.key(domain, i64::MAX))
    }

    /// Follows the wake-ups in a range of keys, and the new ones that they cause there, until the budget is spent.
    fn drain(&mut self, range: impl RangeBounds<IndexKey> + Clone) -> Result<(), EngineError> {
        let mut blocks = BTreeSet::new();
        for round in 0.. {
            let probes = self.wakeups.take(range.clone());
            if probes.is_empty() {
                break;
            }
            let (records, entries) = self.take_within_budget(&probes)?;
            if let Some(&entry) = entries.first().filter(|_| round >= ROUNDS_OF_A_CHAIN) {
                // If the chain's entries are scattered, blocks are of little use, so they must keep pace with the
                // rounds.
                let is_affordable = blocks.len() <= 1 + 2 * round / ENTRIES_PER_BLOCK as usize;
                if is_affordable && blocks.insert((entry.domain(), entry.serial() / ENTRIES_PER_BLOCK)) {
                    self.prefetch_block_of(entry)?;
                }
            }
            self.revisit(&records, &entries)?;
        }
        Ok(())
    }

    /// In a chain, each entry is found only once the one before has been released, which would take several reads
    /// for each. But the links of a chain mostly arrive together, so the next ones are among this entry's
    /// neighbours.
    fn prefetch_block_of(&mut self, entry: EntryId) -> Result<(), EngineError> {
        let (domain, first) = (entry.domain(), entry.serial() / ENTRIES_PER_BLOCK * ENTRIES_PER_BLOCK);
        let last = self.set.ledger(domain).serials.entries.min(first + ENTRIES_PER_BLOCK - 1);
        let ids: Vec<_> = (first..=last).map(|serial| EntryId::new(domain, serial)).collect();
        self.prefetch_for_entries(&ids)
    }

    /// The probes' items, as many as the budget allows. The rest become wake-ups again.
    fn take_within_budget(&mut self, probes: &[Probe]) -> Result<(Vec<RecordId>, Vec<EntryId>), EngineError> {
        let (mut records, mut entries) = (Vec::new(), Vec::new());
        let pages = self.set.pages(probes, self.wakeups.budget().min(FIRST_PAGE))?;
        for (&probe, mut page) in probes.iter().zip(pages) {
            if page.more_after.is_some() && self.wakeups.budget() > page.items.len().max(FIRST_PAGE) {
                page = self.set.pages(&[probe], self.wakeups.budget())?.pop().unwrap_or(page);
            }
            let items = self.wakeups.spend(probe, page);
            if probe.key.space.holds_entries() {
                entries.extend(items.into_iter().map(EntryId));
            } else {
                records.extend(items.into_iter().map(RecordId));
            }
        }
        Ok((sorted_set(records), sorted_set(entries)))
    }

    /// Brings records and entries up to date with the things that they refer to or wait for.
    pub fn revisit(&mut self, records: &[RecordId], entries: &[EntryId]) -> Result<(), EngineError> {
        self.set.prefetch_records(records.iter().copied())?;
        let mut targets = Vec::new();
        for &id in records {
            let record = self.set.record(id)?;
            let fields = &self.domain(id.domain())?.fields;
            targets.extend(fields.iter().flat_map(|field| targets_of(self.model, field, &record)));
        }
        self.prefetch_targets(targets)?;
        let mut conflicts = self.open_provisional_conflicts(records)?;
        for &id in records {
            self.revisit_record(id, &mut conflicts)?;
        }
        self.revisit_entries(entries)
    }

    /// Resolves its pending references, follows merges, and has its requests worked out again.
    fn revisit_record(&mut self, id: RecordId, conflicts: &mut OpenConflicts) -> Result<(), EngineError> {
        let domain = self.domain(id.domain())?;
        let record = self.set.record(id)?;
        let mut revised: Option<Record> = None;
        let mut stamp = self.stamp(None, None);
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let Some(slot) = record.slots.get(field.id) else { continue };
            let value = self.repoint(field, &slot.value)?;
            if value == slot.value {
                continue;
            }
            let mut slot = slot.clone();
            if has_pending(field, &slot.value) {
                stamp = self.stamp(Some(slot.source), slot.transaction);
                if survivorship::keeps_agreement(field, &value) {
                    slot.agreement = vec![slot.source];
                }
            }
            slot.value = value;
            revised.get_or_insert_with(|| Record::clone(&record)).slots.set(field.id, slot);
        }
        if !record.provisional_conflicts.is_empty() {
            self.review_provisional_conflicts(
                domain,
                revised.get_or_insert_with(|| Record::clone(&record)),
                conflicts,
            )?;
        }
        if record.possible_echo.is_some() && self.suspected_echo(&record).is_none() {
            revised.get_or_insert_with(|| Record::clone(&record)).possible_echo = None;
        }
        self.to_refresh.add([id]);
        revised.map_or(Ok(()), |record| self.save(domain, record, stamp))
    }
}
