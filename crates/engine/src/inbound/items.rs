//! Narrows the news in a list to the items and members that the source has changed.

use crosstie_model::{Field, FieldUpdate, ItemChange, Patch, RecordId, Value};

use super::IncomingEntity;
use crate::{
    Engine, EngineError, Record, Replica,
    lists::{Merged, as_tidied, changed_as_in, in_order_of, merge, same_items},
    references::Target,
    survivorship,
};

/// What an entity says of one field, and what that is read against.
#[derive(Clone, Copy)]
pub(super) struct FieldChange<'c> {
    pub field: &'c Field,
    pub given: &'c FieldUpdate,
    pub record: &'c Record,
    pub replica: &'c Replica,
    /// What a write in flight carries in the field.
    pub in_flight: Option<&'c Value>,
}

impl IncomingEntity<'_, '_> {
    /// The entity's whole value for a field, with the items in the order in which they were sent.
    fn as_listed(&self, field: &Field) -> Option<&Value> {
        self.entity.unsorted.get(field.id).filter(|_| self.entity.cleaning(field.id).is_none())
    }

    /// Whether a part of its list that a flow has written, and not seen since, is as it was before that write.
    pub(super) fn shows_untaken_part(&self, replica: &Replica, field: &Field, theirs: &Value) -> bool {
        let before = replica.unconfirmed.get(field.id).and_then(|before| before.first());
        let held = replica.view().value(field.id);
        before
            .filter(|_| self.entity.via.is_some() && field.merges_items())
            .is_some_and(|before| !same_items(field, &changed_as_in(field, (held, before), theirs), held))
    }
}

impl Engine<'_> {
    /// The value that the source asks for, in the record's terms. If edits to the list are merged, the second value
    /// is the same, but with the record's side of each contested part. `found` is as for [`Engine::resolve`].
    pub(super) fn requested_value(
        &mut self,
        incoming: &IncomingEntity,
        change: FieldChange,
        found: &impl Fn(&Target, Option<(RecordId, bool)>) -> Option<RecordId>,
    ) -> Result<(Value, Option<Value>), EngineError> {
        let FieldChange { field, given, record, replica, in_flight } = change;
        let (source, current) = (replica.source, record.value(field.id));
        if !field.merges_items() {
            let theirs = self.resolve_given(field, source, given, current, found)?;
            return Ok((field.completed(source, theirs, current), None));
        }
        let listed = incoming.as_listed(field).cloned().map(FieldUpdate::Whole);
        let given = listed.as_ref().unwrap_or(given);
        let repointed = self.repoint(field, current)?;
        let as_stored = |value: Value| if value == repointed { current.clone() } else { value };
        let completed = |shown| field.completed(source, shown, &repointed);
        let is_ordered = !field.is_unordered_in(source);
        // On a first link, nothing says which side added or removed an item, so the lists compete as wholes. So do
        // those of sources with different ranks.
        let is_outranking = |slot| survivorship::wins_by_rule(field, slot, source, current);
        let held = replica.view().get(field.id).filter(|_| {
            !record.slots.get(field.id).is_some_and(is_outranking)
                && incoming.entity.cleaning(field.id).is_none()
        });
        let Some(held) = held else {
            let theirs = completed(self.resolve_given(field, source, given, current, found)?);
            return Ok((
                if is_ordered { theirs } else { as_stored(in_order_of(field, &repointed, &theirs)) },
                None,
            ));
        };
        let held = self.resolve(field, source, held, found)?;
        let written = in_flight.map(|written| self.resolve(field, source, written, found)).transpose()?;
        let theirs = self.resolve_given(field, source, given, &held, found)?;
        let (held, written, theirs) = (completed(held), written.map(completed), completed(theirs));
        // A write's echo may come with an edit to another item. What the system has only tidied is no part of that edit.
        let mut echoes =
            Vec::from_iter(written.iter().map(|written| as_tidied(field, (&held, written), &theirs)));
        for unanswered in self.unanswered_values(incoming, replica, field.id) {
            let sent = completed(self.resolve(field, source, unanswered, found)?);
            echoes.push(as_tidied(field, (&held, &sent), &theirs));
        }
        if let Some(before) = replica.unconfirmed.get(field.id) {
            let is_update = !before.is_empty();
            let before =
                completed(self.resolve(field, source, before.first().unwrap_or(&Value::Empty), found)?);
            echoes.push(as_tidied(field, (&before, &held), &theirs));
            // A flow's write may have been ignored. An item that is still as it was before must not undo that write.
            echoes.extend((is_update && incoming.entity.via.is_some()).then_some(before));
        }
        // An echo that comes alone is left for `compare_with_writes`, which opens a dispute.
        let known = [&held, &theirs].into_iter().chain(&written);
        echoes.retain(|echo| known.clone().all(|known| !same_items(field, echo, known)));
        let bases: Vec<_> = [&held].into_iter().chain(&written).chain(&echoes).collect();
        let Merged { mut taken, kept } = merge(field, &bases, &repointed, &theirs, is_ordered);
        // A delete by `_op` is meant even if the view has no such item.
        if let FieldUpdate::Patch(Patch { key, changes }) = given {
            let deletes = changes.iter().filter(|change| matches!(change, ItemChange::Delete(_)));
            let deletes = FieldUpdate::Patch(Patch { key: key.clone(), changes: deletes.cloned().collect() });
            taken = self.resolve_given(field, source, &deletes, &taken, found)?;
        }
        Ok((as_stored(taken), Some(as_stored(kept))))
    }
}
