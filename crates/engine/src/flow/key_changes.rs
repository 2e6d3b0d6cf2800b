//! Whether a row has moved to another ID, because a field that is a part of its key was written.
//!
//! The hub sets `sku` in the price `a|1` to 2, and is killed before it has stored the answer. The next read lacks `a|1`
//! and has `a|2`, which looks like a delete and a new row. So before a read, the flow asks for the rows under both IDs.
//! The same goes for a row whose key has its parent's key as a part, and which the database has changed along with it.

use crosstie_model::{Domain, Fields, RawEntity, RecordId, Reference, Source, Text, Value};
use foldhash::{HashMap, HashSet};

use crate::{
    Delivery, Engine, EngineError, EntityKey, Identity, Op, Record, Replica, SourceEntity, Tombstone,
    inbound::as_held,
    references::{IdScheme, map_references, targets_in, targets_of},
};

/// A linked row that is due an update or a delete, or has been sent one.
pub struct PendingWrite {
    pub record: RecordId,
    pub id: Text,
    /// What the update writes. It is empty for a delete.
    pub values: Fields,
    /// The row's references whose targets have been given other IDs, in those IDs.
    pub renamed: Fields,
    view: Fields,
    /// It has been sent, and no answer has shown that it was not made.
    pub may_be_made: bool,
}

/// What is under the ID that a row had before a change of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldId {
    Free,
    /// A row that is no more like the record than the one under the new ID is.
    AnotherRow,
    /// A row that may well be the record's own.
    SameRow,
}

/// A change of key that may have been made, since a row has the new ID.
#[derive(Clone, Debug)]
pub struct KeyChange {
    pub old: Text,
    pub new: Text,
    pub at_old: OldId,
    /// The hub knows the new ID as that of something else.
    pub is_new_owned: bool,
}

impl PendingWrite {
    /// Judges the row under the old ID, where there is one under the new ID too. A user may have added the old key
    /// again, or two rows may have traded their keys.
    pub fn judge(&self, channel: (&Domain, &Source), at_old: &RawEntity, at_new: &RawEntity) -> OldId {
        let may_have_moved = self.may_be_made || !self.renamed.is_empty();
        match may_have_moved && self.likeness(channel, at_new) >= self.likeness(channel, at_old) {
            true => OldId::AnotherRow,
            false => OldId::SameRow,
        }
    }

    /// Whether the row under this one's ID is rather that of `other`, whose parent has taken this one's parent's key.
    pub fn has_made_way_for(&self, other: &Self, channel: (&Domain, &Source), row: &RawEntity) -> bool {
        other.likeness(channel, row) >= self.likeness(channel, row)
    }

    /// In how many fields a row holds what this one held, or what it was sent.
    fn likeness(&self, (domain, source): (&Domain, &Source), row: &RawEntity) -> usize {
        let held = domain
            .fields
            .iter()
            .filter_map(|field| Some((field.id, as_held(field, source, row.get(&field.name)?))));
        held.filter(|(id, held)| held == self.view.value(*id) || Some(held) == self.values.get(*id)).count()
    }
}

/// Those of the changes that have been made. One row may have taken the ID that another has left, so they are judged
/// together.
pub fn made_key_changes(mut changes: Vec<KeyChange>) -> Vec<KeyChange> {
    let mut made: Vec<_> = changes.extract_if(.., |change| change.at_old != OldId::SameRow).collect();
    let mut taken: HashSet<_> = made.iter().map(|change| change.new.clone()).collect();
    while let Some(index) = changes.iter().position(|change| taken.contains(&change.old)) {
        let change = changes.swap_remove(index);
        taken.insert(change.new.clone());
        made.push(change);
    }
    keep_unopposed(&mut made, |change| (&change.old, &change.new, change.is_new_owned));
    made
}

/// Keeps the changes whose new ID has no owner, or an owner that leaves it by another of them. `ids` gives a change's
/// old ID, its new ID, and whether that has an owner. Of two changes to one ID, the first is kept.
pub fn keep_unopposed<T>(changes: &mut Vec<T>, ids: impl Fn(&T) -> (&Text, &Text, bool)) {
    loop {
        let left: HashSet<_> = changes.iter().map(|change| ids(change).0.clone()).collect();
        let (count, mut taken) = (changes.len(), HashSet::default());
        changes.retain(|change| {
            let (_, new, is_owned) = ids(change);
            (!is_owned || left.contains(new)) && taken.insert(new.clone())
        });
        if changes.len() == count {
            return;
        }
    }
}

impl Record {
    /// The ID that the record has in a source, if it once had this one there and has it no more.
    fn id_instead_of(&self, former: &EntityKey) -> Option<Identity> {
        let has_left = self.had_link_to(former.source, &former.key)
            && self.replica_index(former.source, &former.key).is_none();
        self.links_of(former.source).next().filter(|_| has_left).map(|link| link.identity.clone())
    }
}

impl Engine<'_> {
    pub fn prefetch_for_pending_writes<'r>(
        &mut self,
        domain: &Domain,
        source: &Source,
        records: impl Iterator<Item = &'r Record>,
    ) -> Result<(), EngineError> {
        let mut targets = Vec::new();
        for record in records {
            for field in domain.fields.iter().filter(|field| field.has_references()) {
                targets.extend(targets_of(self.model, field, record));
                for replica in record.replicas.iter().filter(|replica| replica.source == source.id) {
                    targets.extend(targets_in(self.model, field, source.id, replica.view().value(field.id)));
                }
            }
        }
        self.prefetch_targets(targets)
    }

    /// The updates and deletes that the record's rows in this source are due, or have been sent.
    pub fn pending_writes(
        &mut self,
        domain: &Domain,
        source: &Source,
        record: &Record,
    ) -> Result<Vec<PendingWrite>, EngineError> {
        let may_fail_and_be_made =
            self.model.has_flow(domain, source.id, |flow| flow.with.capabilities().failed_write_may_be_made);
        let mut pending = Vec::new();
        for replica in record.replicas.iter().filter(|replica| replica.source == source.id) {
            let (outbox, Some(link)) = (&replica.outbox, replica.link()) else { continue };
            let values = match (&outbox.in_flight, outbox.status.as_ref().map(|status| status.op)) {
                (Some(write), _) if write.op != Op::Create => write.values.clone(),
                (None, Some(op)) if op != Op::Create => self.fields_due(record, replica)?.unwrap_or_default(),
                _ => continue,
            };
            pending.push(PendingWrite {
                record: record.id,
                id: link.identity.id.clone(),
                values,
                renamed: self.renamed_references(domain, record, replica)?,
                view: replica.view().clone(),
                may_be_made: outbox.in_flight.is_some() || outbox.failure.is_some() && may_fail_and_be_made,
            });
        }
        Ok(pending)
    }

    /// The record's rows in this source that refer to a parent by an ID which that has left.
    pub fn displaced_rows(
        &mut self,
        domain: &Domain,
        source: &Source,
        record: &Record,
    ) -> Result<Vec<PendingWrite>, EngineError> {
        let mut displaced = Vec::new();
        for replica in record.undeleted_replicas().filter(|replica| replica.source == source.id) {
            let renamed = self.renamed_references(domain, record, replica)?;
            if let Some(link) = replica.link().filter(|_| !renamed.is_empty()) {
                let (id, values, view) =
                    (link.identity.id.clone(), Fields::default(), replica.view().clone());
                displaced.push(PendingWrite {
                    record: record.id,
                    id,
                    values,
                    renamed,
                    view,
                    may_be_made: false,
                });
            }
        }
        Ok(displaced)
    }

    pub(super) fn renamed_references(
        &mut self,
        domain: &Domain,
        record: &Record,
        replica: &Replica,
    ) -> Result<Fields, EngineError> {
        let mut renamed = Fields::default();
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let held = replica.view().value(field.id);
            let now = map_references(field, held, &mut |kind, reference| {
                let Reference::Foreign(id) = reference else { return Ok(Some(reference.clone())) };
                let target = IdScheme::of(self.model, kind, replica.source).target(id).into_link();
                let Some(key) = target else { return Ok(Some(reference.clone())) };
                // The old ID may be another parent's by now, so the record's own parent is asked first.
                let own = match record.value(field.id) {
                    Value::Reference(Reference::Record(parent)) => {
                        self.set.record(*parent)?.id_instead_of(&key)
                    }
                    _ => None,
                };
                let successor = if own.is_some() { own } else { self.successor_of(&key)? };
                Ok::<_, EngineError>(Some(Reference::Foreign(
                    successor.map_or_else(|| id.clone(), |new| new.id),
                )))
            })?;
            if now != *held {
                renamed.set(field.id, now);
            }
        }
        Ok(renamed)
    }

    /// Moves each link from the first ID to the second. It is still the same row, so its view and any write in flight
    /// stay, and references that use the old ID still resolve.
    pub fn follow_key_changes(
        &mut self,
        domain: &Domain,
        source: &Source,
        changes: &[(Identity, Identity)],
    ) -> Result<(), EngineError> {
        let entity = |identity| SourceEntity { source, identity };
        self.prefetch_for_pairing(domain, changes.iter().flat_map(|(old, new)| [entity(old), entity(new)]))?;
        let left: HashSet<_> = changes.iter().map(|(old, _)| &old.key).collect();
        for (_, new) in changes.iter().filter(|(_, new)| !left.contains(&new.key)) {
            self.release_reused_id(domain, entity(new))?;
            self.release_missing_id(domain, entity(new))?;
            if let Some((record, index)) = self.linked(&entity(new).key(domain))? {
                let mut record = Record::clone(&record);
                self.lose_row(&mut record, index);
                self.save_bookkeeping(domain, record)?;
            }
        }
        // Two rows may trade their IDs, so every link is found before any is moved.
        let mut moves = Vec::new();
        for (old, new) in changes {
            let linked = self.linked(&entity(old).key(domain))?;
            moves.extend(linked.map(|(record, index)| (record.id, record.replicas[index].number, old, new)));
        }
        for &(id, number, _, new) in &moves {
            let mut record = Record::clone(&*self.set.record(id)?);
            let replica = record.replicas.iter_mut().find(|replica| replica.number == number);
            if let Some(link) = replica.and_then(Replica::link_mut) {
                link.change_identity(new.clone());
                link.row.iter_mut().for_each(|row| row.is_missing = false);
                self.take_tombstone(&entity(new).key(domain), link)?;
            }
            let waiting = self.open_entry(&entity(new).key(domain))?.map(|entry| entry.id);
            self.urgent_entries.extend(waiting);
            self.save_bookkeeping(domain, record)?;
        }
        for (_, _, old, new) in moves {
            let key = entity(old).key(domain);
            if self.set.link(&key)?.is_none() {
                self.set.put_tombstone(
                    &key,
                    Some(Tombstone { merged_into: Some(new.clone()), ..Tombstone::default() }),
                )?;
                self.wake_awaiting(domain, key.hashed());
            }
        }
        Ok(())
    }

    /// Has the requests of a delivery in flight name their rows by the new IDs, for when it is sent again.
    pub fn readdress(&mut self, mut delivery: Delivery, changes: &[(Identity, Identity)]) {
        let new_ids: HashMap<_, _> = changes.iter().map(|(old, new)| (&old.id, &new.id)).collect();
        for id in delivery.requests.iter_mut().filter_map(|request| request.entity_id.as_mut()) {
            if let Some(&new) = new_ids.get(&*id) {
                id.clone_from(new);
            }
        }
        self.changes.deliveries.push(delivery);
    }
}

#[cfg(test)]
mod tests {
    use super::{OldId::*, *};

    /// Each change is its old ID, its new one, what is under the old, and whether the new one has an owner.
    fn made(changes: &[(&str, &str, OldId, bool)]) -> String {
        let change = |&(old, new, at_old, is_new_owned): &(&str, &str, _, _)| KeyChange {
            old: old.into(),
            new: new.into(),
            at_old,
            is_new_owned,
        };
        let mut made = made_key_changes(changes.iter().map(change).collect());
        made.sort_by(|one, other| one.old.cmp(&other.old));
        Vec::from_iter(made.iter().map(|change| format!("{}>{}", change.old, change.new))).join(" ")
    }

    #[test]
    fn a_row_under_the_old_id_is_no_obstacle_if_another_has_moved_there() {
        assert_eq!(made(&[("b", "c", SameRow, false), ("a", "b", Free, true)]), "a>b b>c");
        assert_eq!(made(&[("b", "c", SameRow, false)]), "");
    }

    #[test]
    fn a_row_never_takes_an_id_that_its_owner_keeps() {
        assert_eq!(made(&[("a", "b", Free, true), ("z", "a", Free, true)]), "");
        assert_eq!(made(&[("a", "b", AnotherRow, true), ("b", "a", AnotherRow, true)]), "a>b b>a");
        assert_eq!(made(&[("a", "c", Free, false), ("b", "c", Free, false)]), "a>c");
    }
}
