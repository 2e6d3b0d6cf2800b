//! Applies the acknowledgement of a create or a restore, which names the entity that was made.
//!
//! That entity may have been busy while the create was in flight. Its echo may have arrived first and been linked,
//! made a record of its own, or been quarantined, and a user may even have deleted it.

use crosstie_model::{Domain, FieldUpdate, Moment, Raw, RawEntity, RecordId, Reference, Source, SourceId};

use super::acknowledge::AcknowledgedWrite;
use crate::{
    Cause, Engine, EngineError, EntityKey, Entry, Identity, InFlightWrite, Link, LinkOrigin, Op, Outbox,
    Outcome, Problem, Record, Replica, ReplicaState, Request, Resolution, SourceEntity, Tombstone, Verdict,
    inbound::shown_text,
    references::{Target, is_pending, live_or_not, references_in, rewrite_references},
};

impl Record {
    /// Moves a create that is in flight to a new replica, because the entity that was taken for its echo is
    /// leaving.
    pub(crate) fn detach_create(&mut self, source: SourceId, outbox: Outbox) {
        let index = self.add_replica(source);
        self.replicas[index].outbox = outbox;
        if let Some(write) = &mut self.replicas[index].outbox.in_flight {
            (write.reported, write.displaced, write.tidied, write.refused) = Default::default();
        }
    }
}

impl Engine<'_> {
    /// If the ID that a create was given is still linked to a deleted record, frees it. Returns whether it did.
    pub(super) fn release_id_for_create(
        &mut self,
        domain: &Domain,
        entity: SourceEntity,
        request: &Request,
        fetched_at: Moment,
        written_at: Option<Moment>,
    ) -> Result<bool, EngineError> {
        let key = entity.key(domain);
        if !request.op.makes_entity() || self.set.link(&key)?.is_none_or(|link| link.live) {
            return Ok(false);
        }
        let Some((record, index)) = self.linked(&key)? else { return Ok(false) };
        // A link that was made since the fetch is the new entity's own, which a user has deleted already. So is an
        // older link that a merge has handed to it, if the delete came after the create. Neither is a reused ID.
        let replica = &record.replicas[index];
        let is_its_own = |link: &Link| {
            link.since > fetched_at
                || record.stamp.at > fetched_at && written_at.is_some() && link.clock.deleted > written_at
        };
        if replica.outbox.in_flight.is_some() || replica.link().is_some_and(is_its_own) {
            return Ok(false);
        }
        if replica.is_deleted() && self.model.has_flow(domain, key.source, |_| true) {
            self.pin_pending_references(domain, &record, &key)?;
        }
        self.release_reused_id(domain, entity)?;
        Ok(self.set.link(&key)?.is_none())
    }

    /// Points the references that are pending on a reused ID at the end-dated record that had it. They were read
    /// before the flow's create was given that ID, so they cannot mean the new row.
    fn pin_pending_references(
        &mut self,
        domain: &Domain,
        ended: &Record,
        key: &EntityKey,
    ) -> Result<(), EngineError> {
        let old_id = Target::Link(key.clone());
        for id in self.referrers_of(domain, ended)? {
            let (children, before) = (self.domain(id.domain())?, self.set.record(id)?);
            let mut child = Record::clone(&before);
            for field in children.fields.iter().filter(|field| field.has_references()) {
                let Some(slot) = child.slots.get_mut(field.id) else { continue };
                slot.value = rewrite_references(field, &slot.value, |kind, one| {
                    let names_it = is_pending(one) && Target::of_pending(self.model, kind, one) == old_id;
                    Some(if names_it { Reference::Record(ended.id) } else { one.clone() })
                });
            }
            if child != *before {
                self.save_bookkeeping(children, child)?;
            }
        }
        Ok(())
    }

    /// Keeps late messages about a deleted entity from being applied to the new entity that has its ID.
    pub(super) fn reset_reused_id(
        &mut self,
        domain: &Domain,
        party: SourceEntity,
        at: Option<Moment>,
    ) -> Result<(), EngineError> {
        let key = party.key(domain);
        let Some((record, index)) = self.linked(&key)? else { return Ok(()) };
        // The echo of the old entity's delete may still be on its way. With the create's time on the link, it will
        // be seen to be stale.
        let mut record = Record::clone(&record);
        record.replicas[index].link_mut().into_iter().for_each(|link| link.clock.upserted = at);
        let sent = record.replicas[index].view().clone();
        self.save_bookkeeping(domain, record)?;
        // The new entity's echo may have come first, and been quarantined as an edit of the deleted one. It is
        // closed if it holds just what was sent. Anything else may really be such an edit, and is left to a
        // steward.
        let Some(entry) = self.open_entry(&key)?.filter(|entry| entry.problem.cause == Cause::RecordEndDated)
        else {
            return Ok(());
        };
        let entity = crate::Entity::read(domain, party.source, entry.entity.clone());
        let is_as_sent =
            |(field, given): (_, &FieldUpdate)| sent.get(field).is_none_or(|sent| given.over(sent) == *sent);
        if entity.fields.iter().all(is_as_sent) {
            self.close_entry(&entry, Resolution::Superseded)?;
        }
        Ok(())
    }

    pub(super) fn apply_create(
        &mut self,
        ack: &AcknowledgedWrite,
        mut record: Record,
        mut index: usize,
        identity: Option<&Identity>,
    ) -> Result<(), EngineError> {
        if let Some(link) = record.replicas[index].link() {
            if identity.is_none_or(|named| named.key == link.identity.key) {
                self.write_view(ack, &mut record, index)?;
                return self.save_acknowledged(ack, record);
            }
            self.treat_echoes_as_edits(ack.domain, &mut record, index, &ack.write)?;
            self.forget_create(ack.domain, &mut record, index, &ack.write)?;
            index = record.add_replica(ack.source.id);
        } else {
            // An entity that was taken for its echo has left the record since.
            self.settle_presumed_seen(ack.domain, &mut record, ack.source.id, &ack.write);
        }
        let mut write = ack.write.clone();
        (write.reported, write.displaced, write.tidied, write.refused) = Default::default();
        let ack = AcknowledgedWrite { write, stored: ack.stored.clone(), ..*ack };
        record.replicas[index].await_link(ack.write.golden.clone());
        let Some(identity) = identity else {
            self.write_view(&ack, &mut record, index)?;
            return self.save_acknowledged(&ack, record);
        };
        let key = EntityKey { domain: ack.domain.id, source: ack.source.id, key: identity.key.clone() };
        if self.set.link(&key)?.is_some() {
            self.write_view(&ack, &mut record, index)?;
            let echo_of = Some(ack.delivery);
            return self.claim_linked(ack.domain, ack.source, record, index, identity, echo_of).map(drop);
        }
        let mut link = Link::new(identity.clone(), LinkOrigin::Acknowledged, self.now);
        let tombstone = self.take_tombstone(&key, &mut link)?;
        record.replicas[index].attach_link(link);
        self.write_view(&ack, &mut record, index)?;
        self.save_acknowledged(&ack, record)?;
        // The entity's delete may have come before this acknowledgement. Its tombstone then names this delivery.
        // But if its echo had made a record, which was ended and then restored, only the tombstone's time shows
        // that the delete came after the create.
        let is_deleted_since = |tombstone: &Tombstone| {
            tombstone.delivery == Some(ack.delivery)
                || tombstone.copy_of.is_some()
                    && ack.row.is_none()
                    && ack.at.is_some()
                    && tombstone.at > ack.at
        };
        match tombstone.filter(is_deleted_since) {
            Some(deleted) => self.apply_ignored_delete(&key, identity, &deleted),
            None => Ok(()),
        }
    }

    /// Applies a written restore. If the destination gave the entity a new ID, it has in effect taken a create.
    pub(super) fn apply_restore(
        &mut self,
        ack: &AcknowledgedWrite,
        mut record: Record,
        index: usize,
        identity: Option<&Identity>,
    ) -> Result<(), EngineError> {
        let replica = &mut record.replicas[index];
        replica.mark_restored();
        if replica.link().zip(identity).is_some_and(|(link, named)| link.identity.key != named.key) {
            let (id, old) = (record.id, replica.clone());
            replica.forget_copy();
            let write = InFlightWrite { op: Op::Create, ..ack.write.clone() };
            let create = AcknowledgedWrite { write, stored: ack.stored.clone(), ..*ack };
            self.apply_create(&create, record, index, identity)?;
            return self.retire_link(ack.domain, id, &old);
        }
        self.list_overwritten_edits(ack.domain, &record, &record.replicas[index], &ack.write.values)?;
        self.write_view(ack, &mut record, index)?;
        let mut deleted_again = None;
        if let (Some(link), Some(_)) = (record.replicas[index].link_mut(), ack.at) {
            // The echo of the delete that this restore undoes may still be on its way. With the restore's time on
            // the link, it will be seen to be stale.
            link.clock.upserted = link.clock.upserted.max(ack.at);
            deleted_again = (link.clock.deleted > link.clock.upserted).then(|| link.clone());
        }
        let key = record.replicas[index]
            .link()
            .map(|link| SourceEntity { source: ack.source, identity: &link.identity }.key(ack.domain));
        self.save_acknowledged(ack, record)?;
        key.iter().try_for_each(|key| self.close_waiting_delete(key))?;
        deleted_again.map_or(Ok(()), |link| self.repeat_last_delete(ack.domain, ack.source, &link))
    }

    /// Whether the record has a create with an unknown outcome, which named a parent by an ID that no longer means
    /// that parent.
    pub fn is_create_outdated(&mut self, source: &Source, id: RecordId) -> Result<bool, EngineError> {
        let Some(record) = self.set.survivor(id)? else { return Ok(false) };
        let domain = self.domain(id.domain())?;
        for replica in record.replicas.iter().filter(|replica| replica.source == source.id) {
            let ReplicaState::AwaitingLink(golden) = replica.state() else { continue };
            for field in domain.fields.iter().filter(|field| field.has_references()) {
                let sent = self.resolve(field, source.id, replica.view().value(field.id), &live_or_not)?;
                let meant = self.repoint(field, golden.value(field.id))?;
                let meant = references_in(field, &meant);
                if references_in(field, &sent).iter().any(|one| !meant.contains(one)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Settles a create whose outcome was unknown: it made this entity, or none.
    pub fn settle_create(
        &mut self,
        domain: &Domain,
        source: &Source,
        id: RecordId,
        made: Option<&Identity>,
    ) -> Result<(), EngineError> {
        if let Some(identity) = made {
            self.release_reused_id(domain, SourceEntity { source, identity })?;
        }
        let Some(mut record) = self.set.survivor(id)?.map(|record| Record::clone(&record)) else {
            return Ok(());
        };
        let unsettled = |replica: &Replica| {
            replica.source == source.id && (replica.is_awaiting_link() || replica.is_mirror())
        };
        match (record.replicas.iter().position(unsettled), made) {
            (Some(index), Some(identity)) if source.contributes => {
                self.claim_linked(domain, source, record, index, identity, None).map(drop)
            }
            (Some(index), None) => {
                record.replicas[index].forget_copy();
                self.save_bookkeeping(domain, record.clone())?;
                // A mirror's other rows may name the record already, since its ID is known before its create.
                self.forget_references_to(&record, |one| one.source == source.id && !source.contributes)
            }
            _ => Ok(()),
        }
    }

    /// Gives the create that awaits its link at `index` the entity that it made. If that entity is linked already,
    /// the two records are folded into one where it is only the create's echo, and otherwise a link conflict is
    /// opened.
    fn claim_linked(
        &mut self,
        domain: &Domain,
        source: &Source,
        mut record: Record,
        index: usize,
        identity: &Identity,
        delivery: Option<crosstie_model::DeliveryId>,
    ) -> Result<Verdict, EngineError> {
        let key = EntityKey { domain: domain.id, source: source.id, key: identity.key.clone() };
        let linked = Verdict::new(Outcome::Linked, Some(identity.id.clone()), Some(record.id));
        match self.linked(&key)?.map(|(other, _)| other) {
            Some(other) if other.id == record.id => {
                record.replicas.remove(index);
                self.save_bookkeeping(domain, record)?;
            }
            // An echo that has since been deleted is still that create's echo.
            Some(twin)
                if twin.links().count() == 1
                    && !record.is_separated_from(source.id, &identity.key)
                    && (twin.is_live() || delivery.is_some() && twin.possible_echo == delivery) =>
            {
                self.absorb_echo(domain, source, record, index, &twin)?;
            }
            Some(other) => return self.link_conflict(domain, source, record, identity, other.id),
            None => {
                let mut link = Link::new(identity.clone(), LinkOrigin::Acknowledged, self.now);
                self.take_tombstone(&key, &mut link)?;
                record.replicas[index].attach_link(link);
                self.save_bookkeeping(domain, record)?;
            }
        }
        Ok(linked)
    }

    fn link_conflict(
        &mut self,
        domain: &Domain,
        source: &Source,
        record: Record,
        identity: &Identity,
        other: RecordId,
    ) -> Result<Verdict, EngineError> {
        let message = format!(
            "{} says that it created record {} as {}, but that entity is linked to record {other}. \
             Merge the two and resubmit, resubmit with the right `id`, or delete this entry.",
            source.name,
            record.id,
            shown_text(&identity.id),
        );
        let problem = Problem::new(Cause::LinkConflict, message).naming(vec![record.id, other]);
        let entity = RawEntity(vec![("id".into(), Raw::Text(identity.id.clone()))]);
        let entry = Entry {
            identity: Some(identity.clone()),
            linked: Some(other),
            ..self.new_entry(domain, source, entity, problem)
        };
        let verdict = Verdict::new(Outcome::Quarantined, Some(identity.id.clone()), None);
        let verdict = Verdict { entry: Some(entry.id), cause: Some(Cause::LinkConflict), ..verdict };
        self.set.put_entry(entry);
        self.save_bookkeeping(domain, record)?;
        Ok(verdict)
    }

    /// Tries again to link the create that a link conflict is about, perhaps under a corrected ID.
    pub(crate) fn retry_link(&mut self, entry: &Entry, edits: &RawEntity) -> Result<Verdict, EngineError> {
        let (domain, source) = self.source_of_entry(entry)?;
        self.close_entry(entry, Resolution::Resubmitted)?;
        let identity =
            crate::Entity::read(domain, source, edits.clone()).identity.or_else(|| entry.identity.clone());
        let record = entry.problem.candidates.first().map(|&id| self.set.survivor(id)).transpose()?.flatten();
        if let (Some(named), Some(record)) = (&identity, &record) {
            let successor = self.successor_of(&SourceEntity { source, identity: named }.key(domain))?;
            let identity = successor.as_ref().unwrap_or(named);
            let key = SourceEntity { source, identity }.key(domain);
            let is_deleted = self.set.link(&key)?.is_none() && self.set.tombstone(&key)?.is_some();
            let awaiting = |r: &Replica| r.source == source.id && r.is_awaiting_link();
            match self.find_replica(record.id, awaiting)? {
                // The entity has been deleted since, or a steward has separated it from the record. Either way the
                // record is due a new create.
                Some((mut record, index))
                    if is_deleted || record.is_separated_from(source.id, &identity.key) =>
                {
                    record.replicas.remove(index);
                    self.save_bookkeeping(domain, record)?;
                }
                Some((record, index)) => {
                    return self.claim_linked(domain, source, record, index, identity, None);
                }
                None => {}
            }
        }
        Ok(Verdict::new(
            Outcome::Ignored,
            identity.map(|identity| identity.id),
            record.map(|record| record.id),
        ))
    }
}
