//! An acknowledged create claims its entity ID, whatever that entity did while the create was in flight.

use crosstie_model::{
    Domain, FieldUpdate, Fields, Moment, Raw, RawEntity, RecordId, Reference, Source, SourceId,
};

use super::acknowledge::Landing;
use crate::{
    Cause, Engine, EntityKey, Entry, Fault, Flight, Identity, Link, LinkOrigin, Op, Outbox, Outcome, Party,
    Presence, Problem, Record, Replica, Request, Resolution, Tombstone, Verdict,
    inbound::shown_text,
    references::{Target, is_pending, live_or_not, references_in, rewrite_references},
};

impl Record {
    /// Gives a create that is in flight a replica of its own.
    pub(crate) fn detach_create(&mut self, source: SourceId, outbox: Outbox) {
        let place = self.add_replica(source, Presence::Absent);
        self.replicas[place].outbox = outbox;
        if let Some(flight) = &mut self.replicas[place].outbox.flight {
            (flight.reported, flight.displaced, flight.tidied, flight.refused) = Default::default();
        }
    }
}

impl Engine<'_> {
    /// Frees the ID that a request's new entity was given, if a deleted one still has it, and says whether it did.
    pub(super) fn release_for(
        &mut self,
        domain: &Domain,
        party: Party,
        request: &Request,
        fetched_at: Moment,
        written_at: Option<Moment>,
    ) -> Result<bool, Fault> {
        let key = party.key(domain);
        if !request.op.makes_entity() || self.set.link(&key)?.is_none_or(|link| link.live) {
            return Ok(false);
        }
        let Some((record, place)) = self.linked(&key)? else { return Ok(false) };
        // A link that was made since the fetch is the new entity's own, though a user has deleted that already.
        // So is an older one that a merge has handed to it, if its delete came after the create.
        let replica = &record.replicas[place];
        let is_its_own = |link: &Link| {
            link.since > fetched_at
                || record.stamp.at > fetched_at && written_at.is_some() && link.clock.deleted > written_at
        };
        if replica.outbox.flight.is_some() || replica.link().is_some_and(is_its_own) {
            return Ok(false);
        }
        if replica.took_delete && self.model.has_flow(domain, key.source, |_| true) {
            self.pin_pending_references(domain, &record, &key)?;
        }
        self.release_reused_id(domain, party)?;
        Ok(self.set.link(&key)?.is_none())
    }

    /// A reference that was read after its target had ended is pending on the ID. A flow's create has only now been
    /// given that ID, so the reference cannot have meant the new row.
    fn pin_pending_references(
        &mut self,
        domain: &Domain,
        ended: &Record,
        key: &EntityKey,
    ) -> Result<(), Fault> {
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
                self.save_quietly(children, child)?;
            }
        }
        Ok(())
    }

    /// Parts what a reused ID says from now on from what it said of the deleted entity.
    pub(super) fn start_afresh(
        &mut self,
        domain: &Domain,
        party: Party,
        at: Option<Moment>,
    ) -> Result<(), Fault> {
        let key = party.key(domain);
        let Some((record, place)) = self.linked(&key)? else { return Ok(()) };
        // The echo of the old entity's delete may still be on its way, and is older than the create.
        let mut record = Record::clone(&record);
        record.replicas[place].link_mut().into_iter().for_each(|link| link.clock.upserted = at);
        let sent = record.replicas[place].view.clone();
        self.save_quietly(domain, record)?;
        // The new entity's echo may have come first, and been taken for an edit of the deleted one. Anything else
        // that waits may really be such an edit, and is left to a steward.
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

    pub(super) fn land_create(
        &mut self,
        landing: &Landing,
        mut record: Record,
        mut place: usize,
        identity: Option<&Identity>,
    ) -> Result<(), Fault> {
        if let Some(link) = record.replicas[place].link() {
            if identity.is_none_or(|named| named.key == link.identity.key) {
                self.write_view(landing, &mut record, place)?;
                return self.save_landed(landing, record);
            }
            self.keep_false_echoes(landing.domain, &mut record, place, &landing.flight)?;
            self.forget_create(landing.domain, &mut record, place, &landing.flight)?;
            place = record.add_replica(landing.source.id, Presence::Absent);
        } else {
            // An entity that was taken for its echo has left the record since.
            self.list_presumed_seen(&record, &landing.flight);
        }
        let mut flight = landing.flight.clone();
        (flight.reported, flight.displaced, flight.tidied, flight.refused) = Default::default();
        let landing = Landing { flight, stored: landing.stored.clone(), ..*landing };
        record.replicas[place].presence = Presence::AwaitingLink(landing.flight.golden.clone());
        let Some(identity) = identity else {
            self.write_view(&landing, &mut record, place)?;
            return self.save_landed(&landing, record);
        };
        let key =
            EntityKey { domain: landing.domain.id, source: landing.source.id, key: identity.key.clone() };
        if self.set.link(&key)?.is_some() {
            self.write_view(&landing, &mut record, place)?;
            let echo_of = Some(landing.delivery);
            return self
                .claim_linked(landing.domain, landing.source, record, place, identity, echo_of)
                .map(drop);
        }
        let mut link = Link::new(identity.clone(), LinkOrigin::Acknowledged, self.now);
        let tombstone = self.take_tombstone(&key, &mut link)?;
        record.replicas[place].presence = Presence::Linked(Box::new(link));
        self.write_view(&landing, &mut record, place)?;
        self.save_landed(&landing, record)?;
        // An early echo that was deleted loses its link if its record is restored, and only its time is left to go by.
        let is_deleted_since = |tombstone: &Tombstone| {
            tombstone.delivery == Some(landing.delivery)
                || tombstone.copy_of.is_some()
                    && landing.row.is_none()
                    && landing.at.is_some()
                    && tombstone.at > landing.at
        };
        match tombstone.filter(is_deleted_since) {
            Some(deleted) => self.delete_after_all(&key, identity, &deleted),
            None => Ok(()),
        }
    }

    /// A destination that could not bring the old ID back has in effect taken a create.
    pub(super) fn land_restore(
        &mut self,
        landing: &Landing,
        mut record: Record,
        place: usize,
        identity: Option<&Identity>,
    ) -> Result<(), Fault> {
        let replica = &mut record.replicas[place];
        replica.took_delete = false;
        if replica.link().zip(identity).is_some_and(|(link, named)| link.identity.key != named.key) {
            let (id, old) = (record.id, replica.clone());
            (replica.presence, replica.view, replica.friction) =
                (Presence::Absent, Fields::default(), Fields::default());
            let flight = Flight { op: Op::Create, ..landing.flight.clone() };
            let create = Landing { flight, stored: landing.stored.clone(), ..*landing };
            self.land_create(&create, record, place, identity)?;
            return self.retire(landing.domain, id, &old);
        }
        self.list_overwritten_edits(
            landing.domain,
            &record,
            &record.replicas[place],
            &landing.flight.values,
        )?;
        self.write_view(landing, &mut record, place)?;
        let mut deleted_again = None;
        if let (Some(link), Some(_)) = (record.replicas[place].link_mut(), landing.at) {
            // The echo of the delete that this undoes may still be on its way, and is older than this.
            link.clock.upserted = link.clock.upserted.max(landing.at);
            deleted_again = (link.clock.deleted > link.clock.upserted).then(|| link.clone());
        }
        let key = record.replicas[place]
            .link()
            .map(|link| Party { source: landing.source, identity: &link.identity }.key(landing.domain));
        self.save_landed(landing, record)?;
        key.iter().try_for_each(|key| self.close_waiting_delete(key))?;
        deleted_again.map_or(Ok(()), |link| self.repeat_last_delete(landing.domain, landing.source, &link))
    }

    /// Whether the record's create in doubt names a parent by an ID that has stopped meaning that parent.
    pub fn is_create_outdated(&mut self, source: &Source, id: RecordId) -> Result<bool, Fault> {
        let Some(record) = self.set.survivor(id)? else { return Ok(false) };
        let domain = self.domain(id.domain())?;
        for replica in record.replicas.iter().filter(|replica| replica.source == source.id) {
            let Presence::AwaitingLink(golden) = &replica.presence else { continue };
            for field in domain.fields.iter().filter(|field| field.has_references()) {
                let sent = self.resolve(field, source.id, replica.view.value(field.id), &live_or_not)?;
                let meant = self.repoint(field, golden.value(field.id))?;
                let meant = references_in(field, &meant);
                if references_in(field, &sent).iter().any(|one| !meant.contains(one)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Says what became of a create that was acknowledged in doubt: it made this entity, or none.
    pub fn settle_create(
        &mut self,
        domain: &Domain,
        source: &Source,
        id: RecordId,
        made: Option<&Identity>,
    ) -> Result<(), Fault> {
        if let Some(identity) = made {
            self.release_reused_id(domain, Party { source, identity })?;
        }
        let Some(mut record) = self.set.survivor(id)?.map(|record| Record::clone(&record)) else {
            return Ok(());
        };
        let unsettled = |replica: &Replica| {
            replica.source == source.id
                && matches!(replica.presence, Presence::AwaitingLink(_) | Presence::Mirrored)
        };
        match (record.replicas.iter().position(unsettled), made) {
            (Some(place), Some(identity)) if source.contributes => {
                self.claim_linked(domain, source, record, place, identity, None).map(drop)
            }
            (Some(place), None) => {
                let replica = &mut record.replicas[place];
                (replica.presence, replica.view) = (Presence::Absent, Fields::default());
                (replica.unconfirmed, replica.friction) = Default::default();
                self.save_quietly(domain, record.clone())?;
                // A mirror's other rows may name the record already, since its ID is known before its create.
                self.forget_references_to(&record, |one| one.source == source.id && !source.contributes)
            }
            _ => Ok(()),
        }
    }

    /// Settles a create, which awaits its link at `place`, whose entity is linked already.
    fn claim_linked(
        &mut self,
        domain: &Domain,
        source: &Source,
        mut record: Record,
        place: usize,
        identity: &Identity,
        delivery: Option<crosstie_model::DeliveryId>,
    ) -> Result<Verdict, Fault> {
        let key = EntityKey { domain: domain.id, source: source.id, key: identity.key.clone() };
        let linked = Verdict::new(Outcome::Linked, Some(identity.id.clone()), Some(record.id));
        match self.linked(&key)?.map(|(other, _)| other) {
            Some(other) if other.id == record.id => {
                record.replicas.remove(place);
                self.save_quietly(domain, record)?;
            }
            // An echo that has since been deleted is still that create's echo.
            Some(twin)
                if twin.links().count() == 1
                    && !record.is_apart_from(source.id, &identity.key)
                    && (twin.is_live() || delivery.is_some() && twin.possible_echo == delivery) =>
            {
                self.absorb_echo(domain, source, record, place, &twin)?;
            }
            Some(other) => return self.link_conflict(domain, source, record, identity, other.id),
            None => {
                let mut link = Link::new(identity.clone(), LinkOrigin::Acknowledged, self.now);
                self.take_tombstone(&key, &mut link)?;
                record.replicas[place].presence = Presence::Linked(Box::new(link));
                self.save_quietly(domain, record)?;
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
    ) -> Result<Verdict, Fault> {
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
        self.save_quietly(domain, record)?;
        Ok(verdict)
    }

    /// Tries again to link the create that a link conflict is about, perhaps under a corrected ID.
    pub(crate) fn retry_link(&mut self, entry: &Entry, edits: &RawEntity) -> Result<Verdict, Fault> {
        let (domain, source) = self.sender_of(entry)?;
        self.close_entry(entry, Resolution::Resubmitted)?;
        let identity =
            crate::Entity::read(domain, source, edits.clone()).identity.or_else(|| entry.identity.clone());
        let record = entry.problem.candidates.first().map(|&id| self.set.survivor(id)).transpose()?.flatten();
        if let (Some(named), Some(record)) = (&identity, &record) {
            let heir = self.heir_of(&Party { source, identity: named }.key(domain))?;
            let identity = heir.as_ref().unwrap_or(named);
            let key = Party { source, identity }.key(domain);
            let is_deleted = self.set.link(&key)?.is_none() && self.set.tombstone(&key)?.is_some();
            let awaiting =
                |r: &Replica| r.source == source.id && matches!(r.presence, Presence::AwaitingLink(_));
            match self.find_replica(record.id, awaiting)? {
                // The entity has gone since, or a split has told it from the record, which is due a copy of its own.
                Some((mut record, place)) if is_deleted || record.is_apart_from(source.id, &identity.key) => {
                    record.replicas.remove(place);
                    self.save_quietly(domain, record)?;
                }
                Some((record, place)) => {
                    return self.claim_linked(domain, source, record, place, identity, None);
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
