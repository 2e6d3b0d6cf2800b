//! Withdraws a conflict whose two values turn out to be the same.
//!
//! Ada's boss is Bo in both the CRM and the ERP. The ERP's Ada is read before its Bo, so her reference is still
//! pending, and differs from the record's. That is listed, since the hub cannot know better. Once the ERP's Bo has
//! been linked, there is nothing left for a steward to decide.

use crosstie_model::{ConflictId, Domain};

use crate::{Conflict, Engine, EngineError, Record, lists::same_items, references::has_pending};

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
    ) -> Result<(), EngineError> {
        for id in std::mem::take(&mut record.provisional_conflicts) {
            let Some(mut conflict) = self.open_conflict(id)? else { continue };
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

    fn open_conflict(&mut self, id: ConflictId) -> Result<Option<Conflict>, EngineError> {
        if self.changes.conflicts_withdrawn.contains(&id) {
            return Ok(None);
        }
        match self.changes.conflicts.iter().rfind(|conflict| conflict.id == id) {
            Some(unsaved) => Ok(Some(unsaved.clone())),
            None => self.set.facts.listed_conflict(id),
        }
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
