//! A source's deletes, and the copies that they leave behind.

use std::{borrow::Cow, sync::Arc};

use crosstie_model::{Domain, Field, OnDelete, Raw, RawEntity, RecordId, Source, SourceId, Value};

use super::{Arrival, Entity, Intent};
use crate::{
    Conflict, ConflictCause, DisputeKind, Engine, EntityKey, Entry, Fault, Happening, Identity, Life, Link,
    Nuance, Op, Outcome, Presence, Problem, Record, Replica, Resolution, Side, Slot, Space, Tombstone,
    Verdict, Via, references::live_or_not,
};

impl<'a> Engine<'a> {
    pub(super) fn take_delete(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
    ) -> Result<Result<Verdict, Problem>, Fault> {
        let linked = self.linked(key)?;
        // The echo of a delete must not undo a restore that came in between.
        let live = linked
            .as_ref()
            .filter(|(record, place)| record.is_live() && !record.replicas[*place].may_lack_copy());
        if let Some((record, place)) = live
            && let Some(problem) = self
                .doubt_of_cascade(arrival, record, *place)?
                .or_else(|| arrival.lacks_approval_to_delete(record))
        {
            self.note_waiting_delete(arrival, key)?;
            return Ok(Err(Problem { nuance: Some(Nuance::OfDelete), ..problem }));
        }
        let takes_effect = live.is_some();
        match (&arrival.entity.merged_into, linked) {
            (Some(heir), linked) if takes_effect || linked.is_none() => self.follow_merge(arrival, key, heir),
            (_, Some((record, place))) => {
                self.delete(arrival, key, Record::clone(&record), place, takes_effect).map(Ok)
            }
            (_, None) => self.bury(arrival, key, None).map(|()| Ok(arrival.verdict(Outcome::Ignored, None))),
        }
    }

    pub(super) fn delete(
        &mut self,
        arrival: &Arrival,
        key: &EntityKey,
        mut record: Record,
        place: usize,
        takes_effect: bool,
    ) -> Result<Verdict, Fault> {
        let source = arrival.source;
        let only_unlinks = record.links_of(source.id).count() > 1
            || source.on_delete == OnDelete::Unlink && record.links().count() > 1;
        let outcome = match (takes_effect, only_unlinks) {
            (false, _) => Outcome::Ignored,
            (true, true) => Outcome::Unlinked,
            (true, false) => Outcome::EndDated,
        };
        if outcome == Outcome::Unlinked {
            record.drop_link(place);
            self.bury(arrival, key, None)?;
        } else {
            let replica = &mut record.replicas[place];
            let before = (arrival.is_polled && !takes_effect).then(|| replica.clone());
            replica.took_delete = true;
            if let Some(link) = replica.link_mut() {
                link.distrust_future(arrival.entity.at, self.now);
                // An old delete that is sent again must not turn a later merge into a plain delete.
                if arrival.entity.at.is_none() || arrival.entity.at >= link.clock.deleted {
                    link.merged_into = arrival.entity.merged_into.clone().map(Box::new);
                }
                (link.clock.deleted, link.digest) = (link.clock.deleted.max(arrival.entity.at), None);
            }
            // A table that only marks its deleted rows shows them to every read.
            if before.as_ref() == Some(replica) {
                return Ok(arrival.verdict(outcome, Some(record.id)));
            }
            if let Some(link) = replica.link_mut() {
                link.last = Some(arrival.transaction());
            }
        }
        if outcome == Outcome::EndDated {
            self.list_unseen_edits(arrival, &record, place)?;
            self.end_record(arrival.domain, &mut record, source.id)?;
        }
        let (id, stamp) = (record.id, self.stamp(Some(source.id), Some(arrival.transaction())));
        self.save(arrival.domain, record, stamp)?;
        Ok(arrival.verdict(outcome, Some(id)))
    }

    /// The CRM renames Ada while the ERP deletes her. If the delete is read second, it ends a record whose new name
    /// the ERP's user never saw. If it is read first, the rename waits in quarantine.
    fn list_unseen_edits(&mut self, arrival: &Arrival, record: &Record, place: usize) -> Result<(), Fault> {
        let (source, replica) = (arrival.source, &record.replicas[place]);
        let Some(channel) = &source.channel else { return Ok(()) };
        for field in arrival.domain.fields.iter().filter(|field| !channel.exclude.contains(&field.id)) {
            // The source has seen its own edit, unless a write that crossed that has hidden it.
            let given = replica.link().and_then(|link| link.given.get(field.id));
            let is_hidden = |slot: &Slot| given == Some(&slot.value) && given != replica.view.get(field.id);
            let slot = record.slots.get(field.id).filter(|slot| slot.source != source.id || is_hidden(slot));
            let Some(slot) = slot else { continue };
            // An emptied field loses nothing by a delete, and a reference to a deleted record is never sent.
            let edit = self.without_end_dated(field, &slot.value)?;
            let held = replica.view.value(field.id);
            let is_seen =
                replica.dispute(field.id).is_some_and(|dispute| dispute.kind == DisputeKind::Altered)
                    || self.stands_for(field, source.id, held, &slot.value)?
                    || self.stands_for(field, source.id, held, &edit)?;
            if !edit.is_empty() && (!is_seen || arrival.may_have_missed_write(replica, field.id)) {
                self.list_deleted_edit(record, field, source.id, slot.side());
            }
        }
        Ok(())
    }

    /// A restore has brought the entity back. A delete that still waits for approval is from before that, and
    /// taking it now would make the hub believe that the row is gone.
    pub(crate) fn close_waiting_delete(&mut self, key: &EntityKey) -> Result<(), Fault> {
        let Some(entry) = self.open_entry(key)? else { return Ok(()) };
        let (domain, source) = self.sender_of(&entry)?;
        match Entity::read(domain, source, entry.entity.clone()).intent {
            Intent::Delete => self.close_entry(&entry, Resolution::Superseded),
            _ => Ok(()),
        }
    }

    /// The hub has deleted this entity for someone else, and the entry in which its edits wait is about to be closed.
    pub(crate) fn list_edits_under_delete(&mut self, domain: &Domain, key: &EntityKey) -> Result<(), Fault> {
        let Some((record, place)) = self.linked(key)? else { return Ok(()) };
        let replica = &record.replicas[place];
        let Some(waiting) = replica.link().and_then(|link| link.waiting.as_ref()) else { return Ok(()) };
        if !replica.may_lack_copy() || record.ended_by == Some(key.source) || record.life == Life::Purged {
            return Ok(());
        }
        for field in &domain.fields {
            let Some(theirs) = waiting.news.get(field.id) else { continue };
            let value = self.resolve(field, key.source, theirs, &live_or_not)?;
            if !value.is_empty() && value != *record.value(field.id) {
                let deleter = record.ended_by.unwrap_or(SourceId::STEWARD);
                self.list_deleted_edit(&record, field, deleter, Side { source: key.source, value });
            }
        }
        Ok(())
    }

    fn list_deleted_edit(&mut self, record: &Record, field: &Field, deleter: SourceId, edit: Side) {
        let conflict =
            self.conflict(record.id, field.id, Side { source: deleter, value: Value::Empty }, edit);
        self.list_conflict(Conflict { cause: Some(ConflictCause::Deleted), ..conflict });
    }

    /// Remembers a delete for which there is no link, if an older upsert, an acknowledgement or a reference
    /// may yet name that entity.
    pub(super) fn bury(
        &mut self,
        arrival: &Arrival,
        key: &EntityKey,
        merged_into: Option<Identity>,
    ) -> Result<(), Fault> {
        let delivery = self.set.ledger(key.domain).creates_in_flight(key.source);
        let earlier = self.set.tombstone(key)?.unwrap_or_default();
        let (at, merged_into) =
            (arrival.entity.at.max(earlier.at), merged_into.or(earlier.merged_into.clone()));
        if at.is_some() || delivery.is_some() || merged_into.is_some() || !arrival.domain.referrers.is_empty()
        {
            match merged_into {
                Some(_) => self.wake_awaiting(arrival.domain, key.hashed()),
                None => self.wake_referrers(arrival.domain, Space::Pending, key.hashed()),
            }
            let mut tombstone = Tombstone { at, delivery, merged_into, ..earlier.clone() };
            if !arrival.is_polled || tombstone != earlier || earlier.transaction.is_none() {
                tombstone.transaction = Some(arrival.transaction());
                self.set.put_tombstone(key, Some(tombstone))?;
            }
        }
        Ok(())
    }

    /// A deleted copy has lost its link, and a new one takes its place. Whatever still speaks of the old ID
    /// would make a duplicate, so a late upsert is stale and one that waits is closed, with its edits listed.
    pub(crate) fn retire(&mut self, domain: &Domain, id: RecordId, copy: &Replica) -> Result<(), Fault> {
        let Some(link) = copy.link() else { return Ok(()) };
        let key = EntityKey { domain: domain.id, source: copy.source, key: link.identity.key.clone() };
        let (transaction, at) = (link.last, link.clock.deleted);
        self.set.put_tombstone(
            &key,
            Some(Tombstone { transaction, at, delivery: None, merged_into: None, copy_of: Some(id) }),
        )?;
        self.wake_awaiting(domain, key.hashed());
        // Any other may be the entity come back.
        let now = self.now;
        let is_older = |entry: &Arc<Entry>| {
            let mut clock = entry.clock.clone();
            clock.distrust_future(at, now);
            // A flow's row that is read after its delete is marked so.
            entry.entity.get(Via::DIRECTIVE).is_some() && !copy.has_outlived_delete()
                || entry.clock.upserted.is_some() && clock.upserted <= at
        };
        let Some(entry) = self.open_entry(&key)?.filter(is_older) else { return Ok(()) };
        let record = self.set.record(id)?;
        let golden = domain.fields.iter().map(|field| (field.id, record.value(field.id).clone())).collect();
        self.list_overwritten_edits(domain, &record, copy, &golden)?;
        self.close_entry(&entry, Resolution::Superseded)
    }

    /// Takes up a delete that was ignored, now that an acknowledgement has shown what it was for.
    pub(crate) fn delete_after_all(
        &mut self,
        key: &EntityKey,
        identity: &Identity,
        deleted: &Tombstone,
    ) -> Result<(), Fault> {
        let domain = self.domain(key.domain)?;
        let (Some(source), Some(transaction), None) =
            (domain.source(key.source), deleted.transaction, self.open_entry(key)?)
        else {
            return Ok(());
        };
        let members = [
            ("_at", deleted.at.map(|at| at.to_string().into())),
            ("_merged_into", deleted.merged_into.as_ref().map(|heir| heir.id.clone())),
        ];
        let members = members.into_iter().filter_map(|(name, text)| Some((name.into(), Raw::Text(text?))));
        let mut raw = RawEntity::deletion(identity.id.clone());
        raw.0.extend(members);
        let entity = Entity::read(domain, source, raw);
        let verdict = self.incorporate(&Arrival::new(domain, source, Cow::Owned(entity), transaction))?;
        self.log(domain, transaction, Happening::Decided(verdict));
        Ok(())
    }

    /// The same, for a delete that was the last thing read against this link.
    pub(crate) fn repeat_last_delete(
        &mut self,
        domain: &Domain,
        source: &Source,
        link: &Link,
    ) -> Result<(), Fault> {
        let key = EntityKey { domain: domain.id, source: source.id, key: link.identity.key.clone() };
        let (at, merged_into) = (link.clock.deleted, link.merged_into.as_deref().cloned());
        let deleted = Tombstone { transaction: link.last, at, merged_into, ..Tombstone::default() };
        self.delete_after_all(&key, &link.identity, &deleted)
    }
}

impl Record {
    /// Lets go of the copies that nothing more can be sent to: on a live record, deleted ones that cannot be
    /// restored, so that a create takes their place; on a purged one, all that are due no delete.
    /// Returns the former.
    pub(crate) fn shed_deleted_copies(&mut self, domain: &Domain) -> Vec<Replica> {
        let (life, version) = (self.life, self.version);
        let shed = self.replicas.extract_if(.., |replica| {
            let channel = || domain.source(replica.source).and_then(|source| source.channel.as_ref());
            let is_needed = match life {
                Life::Live => !replica.took_delete || channel().is_none_or(|channel| channel.restores),
                Life::EndDated | Life::Merged(_) => true,
                Life::Purged => {
                    let is_due = matches!(replica.presence, Presence::Linked(_) | Presence::Mirrored)
                        && !replica.took_delete
                        && channel().is_some_and(|channel| channel.deletes)
                        && !replica.outbox.is_dropped(version);
                    replica.erase_values();
                    is_due
                }
            };
            !is_needed && replica.outbox.flight.is_none()
        });
        shed.filter(|_| life == Life::Live).collect()
    }

    /// [`Self::drop_link`] for a source that is still to have a copy.
    pub(crate) fn free_link(&mut self, place: usize) {
        let source = self.replicas[place].source;
        self.drop_link(place);
        self.replicas.retain(|one| one.source != source || one.presence != Presence::Declined);
    }

    pub(crate) fn drop_link(&mut self, place: usize) {
        let dropped = self.replicas.remove(place);
        let source = dropped.source;
        if self.links_of(source).next().is_none() {
            self.leave_agreement(source);
            self.add_replica(source, Presence::Declined);
        } else if let Some(link) = dropped.link() {
            // What it gave must not pass for the own value of an entity that stays.
            self.slots.retain(|field, slot| {
                slot.transaction.take_if(|_| slot.source == source && link.given.contains(field));
                true
            });
        }
        // The entity may not have been that create's echo, so the acknowledgement must still find it.
        if dropped.outbox.flight.as_ref().is_some_and(|flight| flight.op == Op::Create) {
            self.detach_create(source, dropped.outbox);
        }
    }
}
