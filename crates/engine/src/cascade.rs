//! Looks again at whatever depends on something that has changed. Doing so twice is harmless,
//! which is why a wake-up needs to say nothing but where to look.

use std::ops::RangeBounds;

use crosstie_model::{DomainId, EntryId, RecordId};

use crate::{
    Engine, Fault, IndexKey, Probe, Record, Space,
    index::sorted_set,
    references::{has_pending, targets_of},
    survivorship,
};

impl Engine<'_> {
    /// Takes up wake-ups that earlier chunks left.
    pub fn resume(&mut self, wakes: &[Probe]) {
        for wake in wakes {
            self.changes.wakes_taken.push(wake.key);
            self.wakeups.resume(*wake);
        }
    }

    pub(crate) fn cascade(&mut self) -> Result<(), Fault> {
        loop {
            self.drain(..)?;
            if !self.entry_cycles.has_suspects() {
                return Ok(());
            }
            self.incorporate_cycles()?;
        }
    }

    /// Releases the domain's own entries at once, so that the rest of a batch sees them.
    pub(crate) fn release_entries(&mut self, domain: DomainId) -> Result<(), Fault> {
        self.drain(Space::EntryWatches.key(domain, i64::MIN)..=Space::EntryWatches.key(domain, i64::MAX))
    }

    /// Follows the wake-ups in a range, and those there that they cause, until the budget is spent.
    fn drain(&mut self, range: impl RangeBounds<IndexKey> + Clone) -> Result<(), Fault> {
        loop {
            let probes = self.wakeups.take(range.clone());
            if probes.is_empty() {
                break;
            }
            let (records, entries) = self.take_within_budget(&probes)?;
            self.revisit(&records, &entries)?;
        }
        Ok(())
    }

    /// The probes' items, as many as the budget allows. The rest become wake-ups again.
    fn take_within_budget(&mut self, probes: &[Probe]) -> Result<(Vec<RecordId>, Vec<EntryId>), Fault> {
        let (mut records, mut entries) = (Vec::new(), Vec::new());
        for (&probe, page) in probes.iter().zip(self.set.pages(probes, self.wakeups.budget())?) {
            let items = self.wakeups.spend(probe, page);
            if probe.key.space.holds_entries() {
                entries.extend(items.into_iter().map(EntryId));
            } else {
                records.extend(items.into_iter().map(RecordId));
            }
        }
        Ok((sorted_set(records), sorted_set(entries)))
    }

    /// Brings records and entries up to date with all around them.
    pub fn revisit(&mut self, records: &[RecordId], entries: &[EntryId]) -> Result<(), Fault> {
        self.set.fetch_records(records.iter().copied())?;
        let mut targets = Vec::new();
        for &id in records {
            let record = self.set.record(id)?;
            let fields = &self.domain(id.domain())?.fields;
            targets.extend(fields.iter().flat_map(|field| targets_of(self.model, field, &record)));
        }
        self.fetch_targets(targets)?;
        for &id in records {
            self.revisit_record(id)?;
        }
        self.revisit_entries(entries)
    }

    fn revisit_record(&mut self, id: RecordId) -> Result<(), Fault> {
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
        if record.possible_echo.is_some() && self.echo_suspicion(&record).is_none() {
            revised.get_or_insert_with(|| Record::clone(&record)).possible_echo = None;
        }
        self.to_refresh.add([id]);
        revised.map_or(Ok(()), |record| self.save(domain, record, stamp))
    }
}
