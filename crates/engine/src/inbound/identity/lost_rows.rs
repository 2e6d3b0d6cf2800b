//! When an ID seems to be on another thing, its record keeps what the row held. The row may turn up again, under
//! that ID or another. Those values then show which row it is, and what has been edited in it since.

use std::sync::Arc;

use crosstie_model::{Domain, Fields, RecordId, SourceId, Value};

use crate::{Digest, Engine, EntityKey, Fault, LinkOrigin, Presence, Record, Space, inbound::Arrival};

/// The key that two of a source's rows share if all their own values are the same. References are left out, because
/// they change when a table is renumbered. None for a row with no values.
pub(crate) fn whole_row_key(domain: &Domain, source: SourceId, values: &Fields) -> Option<i64> {
    let own = domain.fields.iter().filter(|field| !field.has_references());
    let own: Vec<_> =
        own.map(|field| (field.id, values.value(field.id))).filter(|(_, value)| !value.is_empty()).collect();
    (!own.is_empty()).then(|| u128::from_le_bytes(Digest::of(&(source, own)).0) as i64)
}

impl Record {
    /// Gives up a link, and keeps its view.
    pub(super) fn lose_row(&mut self, place: usize) {
        let (source, view) = (self.replicas[place].source, self.replicas[place].view.clone());
        self.free_link(place);
        if self.replicas.iter().all(|replica| replica.source != source) {
            let place = self.add_replica(source, Presence::Absent);
            (self.replicas[place].view, self.replicas[place].has_lost_row) = (view, true);
        }
    }

    /// What the source's row held when it lost its link, until the source gets another.
    pub(crate) fn lost_row(&self, source: SourceId) -> Option<&Fields> {
        self.replicas.iter().find(|copy| copy.source == source && copy.has_lost_row).map(|copy| &copy.view)
    }

    pub(crate) fn lost_row_key(&self, domain: &Domain, source: SourceId) -> Option<i64> {
        whole_row_key(domain, source, self.lost_row(source)?)
    }
}

impl Arrival<'_, '_> {
    /// The view that this entity starts with, as it is linked to a record that has lost its row.
    pub(in crate::inbound) fn inherited_view(&self, record: &Record, origin: &LinkOrigin) -> Option<Fields> {
        let (key, mut view) = (self.key()?, record.lost_row(self.source.id)?.clone());
        let is_kept = |field, held: &Value| {
            self.entity.fields.get(field).is_some_and(|given| given.over(held) == *held)
        };
        let held = || view.iter().filter(|(_, held)| !held.is_empty());
        let is_mostly_kept =
            held().filter(|&(field, held)| is_kept(field, held)).count() * 2 > held().count().max(2);
        // Otherwise it may be another row, whose blanks must clear nothing.
        if !(record.has_parted_from(key.source, &key.key) || *origin == LinkOrigin::Named || is_mostly_kept) {
            view.retain(|field, held| is_kept(field, held));
        }
        Some(view)
    }
}

impl Engine<'_> {
    /// Where the records that have lost a row with just these values are filed, if the source may have lost any.
    pub(in crate::inbound) fn key_of_lost_rows(
        &mut self,
        domain: &Domain,
        source: SourceId,
        values: &Fields,
    ) -> Option<i64> {
        self.may_have_lost_rows(domain, source).then(|| whole_row_key(domain, source, values)).flatten()
    }

    /// Each reused ID is counted as a sign of a rollback.
    pub(in crate::inbound) fn may_have_lost_rows(&mut self, domain: &Domain, source: SourceId) -> bool {
        self.set.ledger(domain.id).source(source).rollback_signs > 0
    }

    /// The records whose lost rows held just these values, and that refer to the same records. In a reloaded table,
    /// that finds a row with no match key.
    pub(in crate::inbound) fn owners_of_lost_row(
        &mut self,
        domain: &Domain,
        key: &EntityKey,
        values: &Fields,
    ) -> Result<Vec<Arc<Record>>, Fault> {
        let Some(hash) = self.key_of_lost_rows(domain, key.source, values) else { return Ok(Vec::new()) };
        let mut owners = Vec::new();
        for id in self.set.filed(Space::Match.key(domain.id, hash))? {
            let record = self.set.record(RecordId(id))?;
            let mut references = domain.fields.iter().filter(|field| field.has_references());
            if record.lost_row_key(domain, key.source) == Some(hash)
                && references.all(|field| {
                    !record.lost_row(key.source).is_some_and(|row| row.contains(field.id))
                        || values.value(field.id) == record.value(field.id)
                })
                && !record.is_apart_from(key.source, &key.key)
            {
                owners.push(record);
            }
        }
        Ok(owners)
    }
}
