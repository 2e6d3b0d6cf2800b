//! Carries records and entries over to a new model.

use std::collections::BTreeSet;

use crosstie_model::{Domain, Field, FieldId, Fields, Reference, Source, SourceId, Text, Value};

use crate::{
    Changes, Engine, Entity, Entry, Life, Record, RecordEvent, Resolution, Resolved, Tombstone,
    lists::sort_lists,
    references::{has_pending, rewrite_references},
};

/// What a new model would cost one record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// The field has been removed, and the record had a value in it.
    FieldRemoved(Text),
    /// The value does not fit the field's new definition.
    ValueInvalid(Text),
    /// The field is now required, and the record has no value for it.
    RequiredEmpty(Text),
    /// The source is gone, or has changed between contributing and only receiving.
    LinkDropped(Text),
    /// A steward has separated one of the source's entities from the record. Only that entity's key under the
    /// earlier `id_key` is stored, so the separation cannot be carried over.
    SeparationForgotten(Text),
}

/// A record as the later model would hold it, under its old version number, and what that loses.
pub fn convert_record(earlier: &Domain, later: &Domain, record: &Record) -> (Record, BTreeSet<Loss>) {
    let (mut record, mut losses) = (record.clone(), BTreeSet::new());
    let is_kept = |id| is_kept(earlier, later, id);
    record.slots.retain(|id, slot| {
        let Some(old) = earlier.field(id) else { return false };
        let Some(new) = later.field(id) else {
            losses.extend((!slot.value.is_empty()).then(|| Loss::FieldRemoved(old.name.clone())));
            return false;
        };
        let (value, lost) = convert(old, new, &slot.value);
        losses.extend(lost.then(|| Loss::ValueInvalid(new.name.clone())));
        slot.value = value;
        // A field that becomes ranked has no agreement yet, so the source that gave its value counts as agreeing.
        if old.ranking.is_none() && record.life == Life::Live && !has_pending(new, &slot.value) {
            slot.agreement = vec![slot.source];
        }
        slot.agreement
            .retain(|&source| new.ranking.is_some() && (source == SourceId::STEWARD || is_kept(source)));
        !(lost && slot.value.is_empty())
    });
    for field in later.fields.iter().filter(|field| field.required && record.is_live()) {
        let is_newly_required = earlier.field(field.id).is_none_or(|old| !old.required);
        if is_newly_required && record.value(field.id).is_empty() {
            losses.insert(Loss::RequiredEmpty(field.name.clone()));
        }
    }
    record.replicas.retain(|replica| {
        if let Some(old) = earlier.source(replica.source).filter(|_| !is_kept(replica.source)) {
            losses.extend((!replica.is_absent()).then(|| Loss::LinkDropped(old.name.clone())));
        }
        is_kept(replica.source)
    });
    let convert_all =
        |fields: &mut Fields| fields.retain(|id, value| convert_held(earlier, later, id, value));
    for replica in &mut record.replicas {
        convert_all(replica.view_mut());
        sort_lists(later, replica.source, replica.view_mut());
        let unanswered = replica.outbox.unanswered.as_mut().map(|unanswered| &mut unanswered.values);
        for lists in unanswered.into_iter().chain([&mut replica.unconfirmed]) {
            lists.retain(|id, values| {
                values.retain_mut(|value| convert_held(earlier, later, id, value));
                later.field(id).is_some()
            });
        }
        replica.retain_dispute_counters(|id| later.field(id).is_some());
        if let Some(write) = &mut replica.outbox.in_flight {
            convert_all(&mut write.values);
            convert_all(&mut write.golden);
            convert_all(&mut write.tidied);
            write.presumed_seen.retain(|id, side| convert_held(earlier, later, id, &mut side.value));
            write.displaced.retain(|id, displaced| {
                displaced.slot.as_mut().is_none_or(|slot| convert_held(earlier, later, id, &mut slot.value))
            });
        }
        replica.awaited_create_mut().into_iter().for_each(convert_all);
        let source = later.source(replica.source);
        if let Some(link) = replica.link_mut() {
            convert_all(&mut link.given);
            if let Some(source) = source {
                link.identity.key = key_under(source, &link.identity.id);
            }
        }
    }
    losses.extend(rekey_former_entities(earlier, later, &mut record));
    record.end_settled_disputes();
    record.remove_deleted_replicas(later);
    (record, losses)
}

/// Whether a source's links mean under the later model what they meant under the earlier.
pub fn is_kept(earlier: &Domain, later: &Domain, source: SourceId) -> bool {
    earlier
        .source(source)
        .zip(later.source(source))
        .is_some_and(|(old, new)| old.contributes == new.contributes)
}

/// Gives new keys to the entities that have left the record, of which only the keys are stored. If the source had
/// no `id_key`, a key is the ID itself, and the new key follows from it. Otherwise it is only a guess.
fn rekey_former_entities(earlier: &Domain, later: &Domain, record: &mut Record) -> Vec<Loss> {
    let changed = |source| {
        earlier.source(source).zip(later.source(source)).filter(|(old, new)| old.id_key != new.id_key)
    };
    let uncertain = record.separated.iter().filter_map(|(source, _)| changed(*source));
    let losses = uncertain
        .filter(|(old, _)| old.id_key.is_some())
        .map(|(old, _)| Loss::SeparationForgotten(old.name.clone()))
        .collect();
    for (source, key) in record.separated.iter_mut().chain(&mut record.former_links) {
        if let Some((_, new)) = changed(*source) {
            *key = key_under(new, key);
        }
    }
    losses
}

/// The tombstone of the entity with this ID, and its key, as a source with a new `id_key` would have them.
pub fn rekeyed_tombstone(source: &Source, id: &Text, tombstone: &Tombstone) -> (Text, Tombstone) {
    let (key, mut tombstone) = (key_under(source, id), tombstone.clone());
    tombstone.merged_into.iter_mut().for_each(|successor| successor.key = key_under(source, &successor.id));
    // If `C1` was renamed to `c1` and the new `id_key` ignores case, the tombstone would point to itself.
    tombstone.merged_into.take_if(|successor| successor.key == key);
    (key, tombstone)
}

/// An ID that the new `id_key` cannot read keeps its link, under its own spelling.
fn key_under(source: &Source, id: &Text) -> Text {
    source.key_of(id).unwrap_or_else(|_| id.trim().into())
}

fn convert(old: &Field, new: &Field, value: &Value) -> (Value, bool) {
    let (converted, lost) = new.convert(old, value);
    let kept = rewrite_references(new, &converted, |kind, reference| match reference {
        Reference::Record(id) if kind.target != Some(id.domain()) => None,
        other => Some(other.clone()),
    });
    let lost = lost || kept != converted;
    (kept, lost)
}

/// Converts a value that a source holds, and says whether to keep it. One that no longer fits becomes unknown, so
/// that no request is made just to clear it.
fn convert_held(earlier: &Domain, later: &Domain, id: FieldId, value: &mut Value) -> bool {
    let Some((old, new)) = earlier.field(id).zip(later.field(id)) else { return false };
    let (converted, lost) = convert(old, new, value);
    *value = converted;
    !(lost && value.is_empty())
}

impl Engine<'_> {
    /// Stores records and open entries under the new model. The caller has cleared their index, link and request
    /// rows, which are written anew. Once all are stored, the caller must revisit each.
    pub fn carry_over(
        mut self,
        earlier: &Domain,
        later: &Domain,
        records: &[Record],
        entries: &[Entry],
    ) -> Changes {
        for before in records {
            let (mut record, _) = convert_record(earlier, later, before);
            if !before.values().eq(record.values()) {
                self.changes.versions.push(before.present_version());
                (record.version, record.stamp) = (before.version + 1, self.stamp(None, None));
                self.changes.record_events.extend(RecordEvent::between(later, Some(before), &record));
            }
            self.set.put_record(record);
        }
        for entry in entries {
            let mut entry = entry.clone();
            match later.source(entry.source).filter(|_| is_kept(earlier, later, entry.source)) {
                Some(source) if entry.identity.is_some() => {
                    entry.identity = Entity::read(later, source, entry.entity.clone()).identity;
                }
                Some(_) => {}
                None => entry.resolved = Some(Resolved { how: Resolution::Deleted, at: self.now }),
            }
            self.set.put_entry(entry);
        }
        self.into_changes()
    }
}
