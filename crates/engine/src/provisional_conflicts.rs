//! Withdraws a conflict whose two values turn out to be the same.
//!
//! Ada's boss is Bo in both the CRM and the ERP. The ERP's Ada is read before its Bo, so her reference is still
//! pending, and differs from the record's. That is listed, since the hub cannot know better. Once the ERP's Bo has
//! been linked, there is nothing left for a steward to decide.

use crosstie_model::{ConflictId, Domain, RecordId};
use foldhash::{HashMap, HashSet};

use crate::{Conflict, Engine, EngineError, Record, lists::same_items, references::has_pending};

pub(crate) type OpenConflicts = HashMap<ConflictId, Conflict>;

impl Conflict {
    /// Whether it is between two values that have crossed, of which one has a pending reference.
    pub(crate) fn is_provisional(&self, domain: &Domain) -> bool {
        let is_pending =
            |field| has_pending(field, &self.kept.value) || has_pending(field, &self.replaced.value);
        self.cause.is_none() && domain.field(self.field).is_some_and(is_pending)
    }
}

impl Engine<'_> {
    /// Call it when something that the record refers to, or waits for, has been linked.
    pub(crate) fn review_provisional_conflicts(
        &mut self,
        domain: &Domain,
        record: &mut Record,
        open: &mut OpenConflicts,
    ) -> Result<(), EngineError> {
        for id in std::mem::take(&mut record.provisional_conflicts) {
            let Some(mut conflict) = open.remove(&id) else { continue };
            let Some(field) = domain.field(conflict.field) else { continue };
            for side in [&mut conflict.kept, &mut conflict.replaced] {
                side.value = self.repoint(field, &side.value)?;
            }
            if same_items(field, &conflict.kept.value, &conflict.replaced.value) {
                self.withdraw_conflict(id);
                record.forget_conflict(id);
            } else if conflict.is_provisional(domain) {
                record.provisional_conflicts.push(id);
            }
        }
        Ok(())
    }

    /// Those of these records' provisional conflicts that are still listed.
    pub(crate) fn open_provisional_conflicts(
        &mut self,
        records: &[RecordId],
    ) -> Result<OpenConflicts, EngineError> {
        let mut ids = Vec::new();
        for &id in records {
            ids.extend(&self.set.record(id)?.provisional_conflicts);
        }
        if ids.is_empty() {
            return Ok(OpenConflicts::default());
        }
        let stored = self.set.facts.listed_conflicts(&ids)?.into_iter().flatten();
        let wanted = HashSet::from_iter(ids);
        let unsaved = self.changes.conflicts.iter().filter(|conflict| wanted.contains(&conflict.id)).cloned();
        let mut open: OpenConflicts = stored.chain(unsaved).map(|conflict| (conflict.id, conflict)).collect();
        self.changes.conflicts_withdrawn.iter().for_each(|id| drop(open.remove(id)));
        Ok(open)
    }
}

impl Record {
    /// The acknowledgement of a write in flight may find that a conflict came from an echo, and withdraw it. One that
    /// is off the list already must not be withdrawn and counted twice.
    pub(crate) fn forget_conflict(&mut self, id: ConflictId) {
        for write in self.replicas.iter_mut().filter_map(|replica| replica.outbox.in_flight.as_mut()) {
            write.displaced.retain(|_, displaced| displaced.conflict != Some(id));
        }
    }
}
