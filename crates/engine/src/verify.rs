//! What must be true of stored records and entries. The `verify` command compares this with the database.

use crosstie_model::{Domain, EntryId, Model, RecordId, Reference};

use crate::{
    Engine, EngineError, EntityKey, Entry, IndexKey, LinkRow, Posting, Progress, Record, RequestRow, Tally,
    references::{references_in, targets_of},
};

/// The derived rows and counts that the database should have for some records and entries.
#[derive(Debug, Default)]
pub struct Derived {
    pub index: Vec<(IndexKey, i64)>,
    pub links: Vec<(EntityKey, LinkRow)>,
    pub requests: Vec<RequestRow>,
    pub words: Vec<Posting>,
    pub tallies: Vec<Tally>,
}

impl Derived {
    pub fn of(model: &Model, records: &[Record], entries: &[Entry]) -> Self {
        let mut derived = Self::default();
        for record in records {
            derived.index.extend(record.index_keys(model).into_iter().map(|key| (key, record.id.0)));
            derived.links.extend(record.link_rows());
            derived.requests.extend(record.request_rows());
            derived.words.extend(record.postings(&crate::words::searched_fields(model, record.id.domain())));
            derived.tallies.extend(record.tallies());
        }
        for entry in entries {
            derived.index.extend(entry.index_keys().into_iter().map(|key| (key, entry.id.0)));
            derived.tallies.extend(entry.tally());
        }
        derived.tallies.extend(derived.index.iter().map(|(key, _)| Tally::Indexed(key.space)));
        derived
    }
}

impl Engine<'_> {
    /// Describes each reference in these records whose target does not exist.
    pub fn dangling_references(
        &mut self,
        domain: &Domain,
        records: &[Record],
    ) -> Result<Vec<String>, EngineError> {
        let slots = || {
            records
                .iter()
                .flat_map(|r| domain.fields.iter().filter_map(move |f| Some((r, f, r.slots.get(f.id)?))))
        };
        self.prefetch_targets(
            slots().flat_map(|(record, field, _)| targets_of(self.model, field, record)).collect(),
        )?;
        let mut faults = Vec::new();
        for (record, field, slot) in slots() {
            for (kind, reference) in references_in(field, &slot.value) {
                if let Reference::Record(id) = reference
                    && (kind.target != Some(id.domain()) || self.set.survivor(*id)?.is_none())
                {
                    faults.push(format!(
                        "`{}` of record {} refers to {id}, which does not exist",
                        field.name, record.id
                    ));
                }
            }
        }
        Ok(faults)
    }

    /// Revisits these records and entries, and describes whatever that would change. Once no wake-up is left, it
    /// must change nothing. If it does, the hub has missed the arrival of something that they waited for.
    pub fn find_missed_wakeups(
        mut self,
        records: &[RecordId],
        entries: &[EntryId],
    ) -> Result<Vec<String>, EngineError> {
        // An entry that waits on a score is revisited when one of its candidates changes, but not when a new record
        // might become one. It may therefore be out of date without any fault.
        self.set.prefetch_entries(entries.iter().copied())?;
        let entries = entries.iter().map(|&id| self.set.entry(id)).collect::<Result<Vec<_>, _>>()?;
        let is_scored = |entry: &Entry| {
            self.model.domain(entry.id.domain()).is_some_and(|domain| entry.waits_on_a_score(domain))
        };
        let entries: &[_] =
            &entries.iter().filter(|entry| !is_scored(entry)).map(|entry| entry.id).collect::<Vec<_>>();
        self.revisit(records, entries)?;
        let mut faults = Vec::new();
        for version in &self.changes.versions {
            faults.push(format!(
                "record {} has a reference or an entity that should no longer wait",
                version.record
            ));
        }
        for &id in entries {
            if !self.set.entry(id)?.is_open() {
                faults.push(format!("quarantine entry {id} waits for something that has arrived"));
            }
        }
        if faults.is_empty() {
            self.prefetch_for_statuses(records)?;
            for &id in records {
                let record = self.set.record(id)?;
                for (source, index, due) in self.outdated_statuses(&record)? {
                    // Version 0.1.0 did not know these holds, and stored such requests with another status. That
                    // does no harm, because a fetch works out each request's status again.
                    let is_blocked = matches!(&due, Some((_, Progress::Held(hold))) if hold.needs_a_person());
                    let stored = index.and_then(|index| record.replicas[index].outbox.status.as_ref());
                    if is_blocked && stored.is_some() {
                        continue;
                    }
                    let source = self.model.source_name(source);
                    faults.push(format!(
                        "the request for record {id} to {source} is listed wrongly: it should be {due:?}"
                    ));
                }
            }
        }
        Ok(faults)
    }
}
