//! Applies a source's deletes, and cleans up the replicas that deletes leave behind.

use std::{borrow::Cow, sync::Arc};

use crosstie_model::{Domain, Field, OnDelete, Raw, RawEntity, RecordId, Source, SourceId, Value};

use super::{Entity, IncomingEntity, Intent};
use crate::{
    Conflict, ConflictCause, DisputeKind, Engine, EngineError, EntityKey, Entry, EventDetail, Identity, Life,
    Link, Nuance, Op, Outcome, Problem, Record, Replica, ReplicaState, Resolution, Side, Slot, Space,
    Tombstone, Verdict, Via, references::live_or_not,
};

impl<'a> Engine<'a> {
    pub(super) fn ingest_delete(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
    ) -> Result<Result<Verdict, Problem>, EngineError> {
        let linked = self.linked(key)?;
        // If the source has been sent a delete, this is its echo. It must not end a record that has been restored
        // since.
        let live = linked
            .as_ref()
            .filter(|(record, index)| record.is_live() && !record.replicas[*index].may_lack_copy());
        if let Some((record, index)) = live
            && let Some(problem) = self
                .check_cascaded_delete(incoming, record, *index)?
                .or_else(|| incoming.lacks_approval_to_delete(record))
        {
            self.note_waiting_delete(incoming, key)?;
            return Ok(Err(Problem { nuance: Some(Nuance::OfDelete), ..problem }));
        }
        let takes_effect = live.is_some();
        match (&incoming.entity.merged_into, linked) {
            (Some(successor), linked) if takes_effect || linked.is_none() => {
                self.follow_merge(incoming, key, successor)
            }
            (_, Some((record, index))) => {
                self.delete(incoming, key, Record::clone(&record), index, takes_effect).map(Ok)
            }
            (_, None) => self
                .remember_delete(incoming, key, None)
                .map(|()| Ok(incoming.verdict(Outcome::Ignored, None))),
        }
    }

    pub(super) fn delete(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
        mut record: Record,
        index: usize,
        takes_effect: bool,
    ) -> Result<Verdict, EngineError> {
        let source = incoming.source;
        let only_unlinks = record.links_of(source.id).count() > 1
            || source.on_delete == OnDelete::Unlink && record.links().count() > 1;
        let outcome = match (takes_effect, only_unlinks) {
            (false, _) => Outcome::Ignored,
            (true, true) => Outcome::Unlinked,
            (true, false) => Outcome::EndDated,
        };
        if outcome == Outcome::Unlinked {
            record.drop_link(index);
            self.remember_delete(incoming, key, None)?;
        } else {
            let replica = &mut record.replicas[index];
            let before = (incoming.is_polled && !takes_effect).then(|| replica.clone());
            replica.mark_deleted();
            if let Some(link) = replica.link_mut() {
                link.distrust_future(incoming.entity.at, self.now);
                // An old delete that is sent again must not overwrite the `merged_into` of a later one.
                if incoming.entity.at.is_none() || incoming.entity.at >= link.clock.deleted {
                    link.merged_into = incoming.entity.merged_into.clone().map(Box::new);
                }
                link.clock.deleted = link.clock.deleted.max(incoming.entity.at);
                link.forget_digest();
            }
            // A table that only marks its deleted rows shows them to every read. If nothing has changed, the record
            // is not written again.
            if before.as_ref() == Some(replica) {
                return Ok(incoming.verdict(outcome, Some(record.id)));
            }
            if let Some(link) = replica.link_mut() {
                link.last = Some(incoming.transaction());
            }
        }
        if outcome == Outcome::EndDated {
            self.list_unseen_edits(incoming, &record, index)?;
            self.end_record(incoming.domain, &mut record, source.id)?;
        }
        let (id, stamp) = (record.id, self.stamp(Some(source.id), Some(incoming.transaction())));
        self.save(incoming.domain, record, stamp)?;
        Ok(incoming.verdict(outcome, Some(id)))
    }

    /// Lists the edits that the deleting source had not been sent yet.
    ///
    /// The CRM renames Ada while the ERP deletes her. If the delete is read first, the rename waits in quarantine.
    /// If it is read second, it ends a record whose new name the ERP's user never saw, so that name is listed.
    fn list_unseen_edits(
        &mut self,
        incoming: &IncomingEntity,
        record: &Record,
        index: usize,
    ) -> Result<(), EngineError> {
        let (source, replica) = (incoming.source, &record.replicas[index]);
        let Some(channel) = &source.channel else { return Ok(()) };
        for field in incoming.domain.fields.iter().filter(|field| !channel.exclude.contains(&field.id)) {
            // The source has seen its own edit, unless a write of the hub's crossed that edit and overwrote it
            // there.
            let given = replica.link().and_then(|link| link.given.get(field.id));
            let is_hidden = |slot: &Slot| given == Some(&slot.value) && given != replica.view().get(field.id);
            // In a merged list, the source that made the last edit need not have seen the others.
            let may_be_unseen =
                |slot: &&Slot| slot.source != source.id || is_hidden(slot) || field.merges_items();
            let slot = record.slots.get(field.id).filter(may_be_unseen);
            let Some(slot) = slot else { continue };
            // An emptied field loses nothing by a delete, and a reference to a deleted record is never sent.
            let edit = self.without_end_dated(field, &slot.value)?;
            let held = replica.view().value(field.id);
            let is_seen =
                replica.dispute(field.id).is_some_and(|dispute| dispute.kind == DisputeKind::Altered)
                    || self.means_same_as(field, source.id, held, &slot.value)?
                    || self.means_same_as(field, source.id, held, &edit)?;
            if !edit.is_empty() && (!is_seen || incoming.may_have_missed_write(replica, field.id)) {
                self.list_deleted_edit(record, field, source.id, slot.side());
            }
        }
        Ok(())
    }

    /// A restore has brought the entity back. A delete that still waits for approval is from before that, and
    /// taking it now would make the hub believe that the row is gone.
    pub(crate) fn close_waiting_delete(&mut self, key: &EntityKey) -> Result<(), EngineError> {
        let Some(entry) = self.open_entry(key)? else { return Ok(()) };
        let (domain, source) = self.source_of_entry(&entry)?;
        match Entity::read(domain, source, entry.entity.clone()).intent {
            Intent::Delete => self.close_entry(&entry, Resolution::Superseded),
            _ => Ok(()),
        }
    }

    /// Lists the quarantined edits of an entity that the hub has deleted on behalf of another source or a steward.
    /// Their entry is about to be closed, and they would be lost.
    pub(crate) fn list_edits_under_delete(
        &mut self,
        domain: &Domain,
        key: &EntityKey,
    ) -> Result<(), EngineError> {
        let Some((record, index)) = self.linked(key)? else { return Ok(()) };
        let replica = &record.replicas[index];
        let Some(waiting) = replica.quarantined_edits() else { return Ok(()) };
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

    pub(crate) fn list_deleted_edit(
        &mut self,
        record: &Record,
        field: &Field,
        deleter: SourceId,
        edit: Side,
    ) {
        let conflict =
            self.conflict(record.id, field.id, Side { source: deleter, value: Value::Empty }, edit);
        self.list_conflict(Conflict { cause: Some(ConflictCause::Deleted), ..conflict });
    }

    /// Leaves a tombstone for a deleted entity that has no link, if an older upsert, an acknowledgement or a
    /// reference may yet name it.
    pub(super) fn remember_delete(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
        merged_into: Option<Identity>,
    ) -> Result<(), EngineError> {
        let delivery = self.set.ledger(key.domain).creates_in_flight(key.source);
        let earlier = self.set.tombstone(key)?.unwrap_or_default();
        let is_merge_inferred = if merged_into.is_some() {
            incoming.entity.merged_into.is_none()
        } else {
            earlier.is_merge_inferred
        };
        let (at, merged_into) =
            (incoming.entity.at.max(earlier.at), merged_into.or(earlier.merged_into.clone()));
        if at.is_some()
            || delivery.is_some()
            || merged_into.is_some()
            || !incoming.domain.referrers.is_empty()
        {
            match merged_into {
                Some(_) => self.wake_awaiting(incoming.domain, key.hashed()),
                None => self.wake_referrers(incoming.domain, Space::Pending, key.hashed()),
            }
            let mut tombstone = Tombstone { at, delivery, merged_into, is_merge_inferred, ..earlier.clone() };
            if !incoming.is_polled || tombstone != earlier || earlier.transaction.is_none() {
                tombstone.transaction = Some(incoming.transaction());
                self.set.put_tombstone(key, Some(tombstone))?;
            }
        }
        Ok(())
    }

    /// Leaves a tombstone for a deleted copy whose link has been removed, because a new copy takes its place.
    ///
    /// Anything that still arrives under the old ID would make a duplicate. With the tombstone, a late upsert is
    /// stale. One that is already in quarantine is closed, and its edits are listed.
    pub(crate) fn retire_link(
        &mut self,
        domain: &Domain,
        id: RecordId,
        replica: &Replica,
    ) -> Result<(), EngineError> {
        let Some(link) = replica.link() else { return Ok(()) };
        let key = EntityKey { domain: domain.id, source: replica.source, key: link.identity.key.clone() };
        let (transaction, at) = (link.last, link.clock.deleted);
        self.set.put_tombstone(
            &key,
            Some(Tombstone { transaction, at, copy_of: Some(id), ..Tombstone::default() }),
        )?;
        self.wake_awaiting(domain, key.hashed());
        // Only an entry from before the delete is closed. A later one may be the entity that has come back.
        let now = self.now;
        let is_older = |entry: &Arc<Entry>| {
            let mut clock = entry.clock.clone();
            clock.distrust_future(at, now);
            // A flow's row that was read after its delete is marked as having outlived it, so an unmarked one is
            // from before.
            entry.entity.get(Via::DIRECTIVE).is_some() && !replica.has_outlived_delete()
                || entry.clock.upserted.is_some() && clock.upserted <= at
        };
        let Some(entry) = self.open_entry(&key)?.filter(is_older) else { return Ok(()) };
        let record = self.set.record(id)?;
        let golden = domain.fields.iter().map(|field| (field.id, record.value(field.id).clone())).collect();
        self.list_overwritten_edits(domain, &record, replica, &golden)?;
        self.close_entry(&entry, Resolution::Superseded)
    }

    /// Applies a delete that was ignored because its entity had no link, now that an acknowledgement has linked it.
    pub(crate) fn apply_ignored_delete(
        &mut self,
        key: &EntityKey,
        identity: &Identity,
        deleted: &Tombstone,
    ) -> Result<(), EngineError> {
        let domain = self.domain(key.domain)?;
        let (Some(source), Some(transaction), None) =
            (domain.source(key.source), deleted.transaction, self.open_entry(key)?)
        else {
            return Ok(());
        };
        let members = [
            ("_at", deleted.at.map(|at| at.to_string().into())),
            ("_merged_into", deleted.merged_into.as_ref().map(|successor| successor.id.clone())),
        ];
        let members = members.into_iter().filter_map(|(name, text)| Some((name.into(), Raw::Text(text?))));
        let mut raw = RawEntity::deletion(identity.id.clone());
        raw.0.extend(members);
        let entity = Entity::read(domain, source, raw);
        let verdict =
            self.incorporate(&IncomingEntity::new(domain, source, Cow::Owned(entity), transaction))?;
        self.log(domain, transaction, EventDetail::Decided(verdict));
        Ok(())
    }

    /// [`Self::apply_ignored_delete`] for a delete that was the last thing read against this link.
    pub(crate) fn repeat_last_delete(
        &mut self,
        domain: &Domain,
        source: &Source,
        link: &Link,
    ) -> Result<(), EngineError> {
        let key = EntityKey { domain: domain.id, source: source.id, key: link.identity.key.clone() };
        let (at, merged_into) = (link.clock.deleted, link.merged_into.as_deref().cloned());
        let deleted = Tombstone { transaction: link.last, at, merged_into, ..Tombstone::default() };
        self.apply_ignored_delete(&key, &link.identity, &deleted)
    }
}

impl Record {
    /// Removes the replicas that nothing more can be sent to.
    ///
    /// On a live record, those are the deleted ones whose channel takes no restores, so that a create takes their
    /// place. They are returned. On a purged record, they are all that are not due a delete.
    pub(crate) fn remove_deleted_replicas(&mut self, domain: &Domain) -> Vec<Replica> {
        let (life, version) = (self.life, self.version);
        let shed = self.replicas.extract_if(.., |replica| {
            let channel = || domain.source(replica.source).and_then(|source| source.channel.as_ref());
            let is_needed = match life {
                Life::Live => !replica.is_deleted() || channel().is_none_or(|channel| channel.restores),
                Life::EndDated | Life::Merged(_) => true,
                Life::Purged => {
                    let is_due = matches!(replica.state(), ReplicaState::Linked(_) | ReplicaState::Mirrored)
                        && channel().is_some_and(|channel| channel.deletes)
                        && !replica.outbox.is_dropped(version);
                    replica.erase_values();
                    is_due
                }
            };
            !is_needed && replica.outbox.in_flight.is_none()
        });
        shed.filter(|_| life == Life::Live).collect()
    }

    /// Removes a link, and leaves its source due a new copy. Compare [`Self::drop_link`].
    pub(crate) fn free_link(&mut self, index: usize) {
        let source = self.replicas[index].source;
        self.drop_link(index);
        self.replicas.retain(|one| one.source != source || one.state() != ReplicaState::Declined);
    }

    /// Removes a link. If it was its source's last, a `Declined` replica takes its place, so that no new copy is
    /// sent.
    pub(crate) fn drop_link(&mut self, index: usize) {
        let dropped = self.replicas.remove(index);
        let source = dropped.source;
        if self.links_of(source).next().is_none() {
            self.leave_agreement(source);
            self.adopt(Replica::declined(source));
        } else if let Some(link) = dropped.link() {
            // The source has other entities here. A value that the removed one gave must not count as theirs when
            // one of them replaces it.
            self.slots.retain(|field, slot| {
                slot.transaction.take_if(|_| slot.source == source && link.given.contains(field));
                true
            });
        }
        // The entity may not have been this create's echo after all, so the create stays in flight for its
        // acknowledgement to find.
        if dropped.outbox.in_flight.as_ref().is_some_and(|write| write.op == Op::Create) {
            self.detach_create(source, dropped.outbox);
        }
    }
}
