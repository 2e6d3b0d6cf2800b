//! What an ID means. Systems renumber rows, give old IDs to new things and are restored from backups,
//! so an ID alone does not prove that two entities are one thing, nor a new ID that they are two.

mod change;
mod claims;
mod edited_keys;
mod leftovers;
mod lost_rows;
mod origin;
mod reactivation;
mod reload;
mod reuse;
mod rollback;
mod survivors;
mod twins;

use std::sync::Arc;

use crosstie_model::{
    BatchId, Condition, Domain, EntryId, FieldId, Fields, Model, Moment, RecordId, Source, Text,
};

pub(crate) use leftovers::note_remaining_copies;
pub(crate) use lost_rows::whole_row_key;
pub use reload::HeldBack;
pub(super) use reload::LoadStart;

use super::IncomingEntity;
use crate::{
    Engine, EngineError, EntityKey, Entry, Link, Record, Replica, RowEvidence, Seen, SourceEntity, Space,
    matching::{Comparison, Truth, Values},
    references::only_live,
};

impl IncomingEntity<'_, '_> {
    /// The record ID in the `key_field` of a flow's row.
    fn row_key(&self) -> Option<RecordId> {
        self.entity.via.and(self.entity.record.as_ref()?.parse().ok())
    }

    /// Updates the link's row evidence from this entity, if a flow sent it.
    pub(super) fn note_row(&self, link: &mut Link) {
        let Some(via) = self.entity.via else { return };
        // A row that has waited in quarantine may have been deleted since, so only a new read confirms it.
        if self.has_waited && link.row.is_some_and(|row| row.seen == Seen::Never) {
            link.forget_digest();
        } else if self.has_waited && self.decision.has_moved {
            link.replace_row_evidence(RowEvidence::present(Seen::Never, self.row_key()));
        } else {
            link.row = Some(RowEvidence::after_seeing(link.row, via, self.row_key()));
        }
        if via.is_present() {
            // The row's present times replace the link's, even if they are earlier. The system's clock may have
            // gone back, and its webhooks are stamped by that clock too.
            link.clock = self.clock.clone();
            // A link from a file has the ID without its padding, or in another spelling that `id_key` allows.
            if let Some(identity) = self.entity.identity.as_ref().filter(|own| own.key == link.identity.key) {
                link.identity.id = identity.id.clone();
            }
        }
    }
}

impl Engine<'_> {
    /// A flow has finished a read that began after this batch.
    pub fn note_read(
        &mut self,
        domain: &Domain,
        source: &Source,
        (began, batch): (Moment, BatchId),
        took_every_row: bool,
    ) {
        let ledger = self.set.ledger(domain.id);
        let (records, noted) = (ledger.serials.records, ledger.sources.entry(source.id).or_default());
        (noted.records_after_read, noted.is_read, noted.last_read_at) =
            (records, took_every_row, Some(began));
        // It is kept only where something refers to the domain, since nothing else needs it, and it changes with
        // every read.
        if !domain.referrers.is_empty() {
            noted.read_through = Some(batch);
        }
    }

    /// Enters what a flow has learnt of rows that its list did not show.
    pub fn note_unlisted_rows(
        &mut self,
        domain: &Domain,
        source: &Source,
        rows: &[(Text, RowEvidence)],
    ) -> Result<(), EngineError> {
        let key_of = |key: &Text| EntityKey { domain: domain.id, source: source.id, key: key.clone() };
        self.set.prefetch_links(rows.iter().map(|(key, _)| key_of(key)))?;
        let records: Vec<_> =
            rows.iter().filter_map(|(key, _)| Some(self.set.known_link(&key_of(key))?.record)).collect();
        self.set.prefetch_records(records)?;
        for (key, row) in rows {
            self.change_link(domain, &key_of(key), |link| link.replace_row_evidence(*row))?;
        }
        Ok(())
    }

    /// Records the key that was seen in the row of a settled create, so that another row under the same ID is
    /// noticed.
    pub fn note_made_row(
        &mut self,
        domain: &Domain,
        entity: SourceEntity,
        key: RecordId,
    ) -> Result<(), EngineError> {
        self.change_link(domain, &entity.key(domain), |link| {
            link.row.get_or_insert(RowEvidence::present(Seen::Never, Some(key)));
        })
    }

    pub(super) fn change_link(
        &mut self,
        domain: &Domain,
        key: &EntityKey,
        change: impl FnOnce(&mut Link),
    ) -> Result<(), EngineError> {
        let Some((record, index)) = self.linked(key)? else { return Ok(()) };
        let mut record = Record::clone(&record);
        record.replicas[index].link_mut().map(change);
        self.save_bookkeeping(domain, record)
    }

    /// What a source is known to hold, in the record's terms.
    fn held_values(&mut self, domain: &Domain, replica: &Replica) -> Result<Fields, EngineError> {
        let held = replica.view().iter().filter_map(|(id, held)| Some((domain.field(id)?, held)));
        held.map(|(field, held)| Ok((field.id, self.resolve(field, replica.source, held, &only_live)?)))
            .collect()
    }

    /// The source's other entities that wait without a link, and may be this record.
    fn entries_naming(&mut self, record: &Record, key: &EntityKey) -> Result<Vec<Arc<Entry>>, EngineError> {
        let is_other = |other: EntityKey| {
            other.source == key.source && other != *key && !record.is_separated_from(other.source, &other.key)
        };
        let mut entries = self.unlinked_entries_naming(record)?;
        entries.retain(|entry| entry.entity_key().is_some_and(is_other));
        Ok(entries)
    }

    fn unlinked_entries_naming(&mut self, record: &Record) -> Result<Vec<Arc<Entry>>, EngineError> {
        let mut entries = Vec::new();
        for id in self.set.lookup(Space::EntryCandidates.key(record.id.domain(), record.id.0))? {
            entries.extend(Some(self.set.entry(EntryId(id))?).filter(|entry| entry.linked.is_none()));
        }
        Ok(entries)
    }
}

/// Whether the domain has written rules, and these values give none of them anything to compare.
fn lacks_match_keys(domain: &Domain, values: &Fields) -> bool {
    !domain.rules.is_empty()
        && !values.iter().any(|(field, value)| !value.is_empty() && is_match_key(domain, field))
}

/// Whether a written match rule compares this field.
fn is_match_key(domain: &Domain, wanted: FieldId) -> bool {
    domain.rules.iter().any(|rule| compares(&rule.condition, wanted))
}

pub(crate) fn compares(condition: &Condition, wanted: FieldId) -> bool {
    match condition {
        Condition::Same { field, .. } | Condition::Similar { field, .. } => field.field == wanted,
        Condition::All(parts) | Condition::Any(parts) => parts.iter().any(|part| compares(part, wanted)),
        Condition::Not(part) => compares(part, wanted),
        Condition::Equals { .. } => false,
    }
}

fn holds_between(model: &Model, condition: &Condition, entity: &Fields, other: &dyn Values) -> bool {
    Comparison { model, entity, arrives_together: &|_| false }.test(condition, other) == Truth::Yes
}
