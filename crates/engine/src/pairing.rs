//! Cross-references. One is two links on one record.

use crosstie_model::{Domain, RecordId, Source, SourceId};

use crate::{
    Engine, EntityKey, Fault, Identity, Life, Link, LinkOrigin, Op, Presence, Record, Refused, Resolution,
    Via, flow::Counterpart, state::next,
};

/// One side of a cross-reference.
#[derive(Clone, Copy)]
pub struct Party<'p> {
    pub source: &'p Source,
    pub identity: &'p Identity,
}

impl Party<'_> {
    pub(crate) fn key(&self, domain: &Domain) -> EntityKey {
        EntityKey { domain: domain.id, source: self.source.id, key: self.identity.key.clone() }
    }

    fn place_in(&self, record: &Record) -> Option<usize> {
        record.place_of(self.source.id, &self.identity.key)
    }
}

impl Record {
    /// What `to` has of this record. Of several links it is the oldest.
    pub fn counterpart(&self, domain: &Domain, to: &Source) -> Counterpart {
        let replicas = || self.replicas.iter().filter(|replica| replica.source == to.id);
        let held = replicas().find_map(|replica| match &replica.presence {
            Presence::Linked(link) => Some((link.identity.id.clone(), replica.took_delete)),
            Presence::Mirrored => Some((self.id.to_string().into(), replica.took_delete)),
            _ => None,
        });
        let is_expected = replicas().any(|replica| {
            replica.unclaimed_create().is_some()
                || replica.outbox.standing.as_ref().is_some_and(|due| due.op == Op::Create)
        });
        // A type with no fields has no channels: a direct flow carries its deletes.
        let keeps_rows = !domain.is_cross_reference() && to.keeps_rows();
        match held {
            Some((id, _)) if self.is_live() => Counterpart::Known(id),
            Some((id, false)) if keeps_rows => Counterpart::Kept(id),
            Some((id, is_deleted)) => Counterpart::Ended((!is_deleted).then_some(id)),
            None if !self.is_live() => Counterpart::Ended(None),
            None if is_expected => Counterpart::Expected,
            None => Counterpart::Absent,
        }
    }

    fn remove_links(&mut self, source: SourceId) {
        self.replicas.retain(|replica| replica.source != source);
    }
}

impl Engine<'_> {
    /// Reads ahead what pairing these will need.
    pub fn fetch_parties<'p>(
        &mut self,
        domain: &Domain,
        parties: impl Iterator<Item = Party<'p>>,
    ) -> Result<(), Fault> {
        let keys: Vec<_> = parties.map(|party| party.key(domain)).collect();
        self.set.fetch_links(keys.iter().cloned())?;
        self.set.fetch_tombstones(keys.iter().cloned())?;
        let records: Vec<_> = keys.iter().filter_map(|key| Some(self.set.known_link(key)?.record)).collect();
        self.set.fetch_records(records)
    }

    /// Makes `to` the counterpart of `from`, in place of any other. Where the hub masters the records, it only adds.
    pub fn pair(&mut self, domain: &Domain, from: Party, to: Party) -> Result<Result<(), Refused>, Fault> {
        let mut own = self.record_of(domain, from)?;
        if own
            .as_ref()
            .is_some_and(|own| to.place_in(own).is_some() && (own.is_live() || !domain.is_cross_reference()))
        {
            return Ok(Ok(()));
        }
        if domain.is_cross_reference() {
            self.release_reused_id(domain, to)?;
        }
        own = self.record_of(domain, from)?;
        let mut other =
            self.record_of(domain, to)?.filter(|other| own.as_ref().is_none_or(|own| own.id != other.id));
        if !domain.is_cross_reference() {
            let is_taken = |record: &Option<Record>, party: Party| {
                record.as_ref().is_some_and(|record| !record.is_open_to(party.source))
            };
            if own.is_some() && other.is_some() || is_taken(&own, to) || is_taken(&other, from) {
                return Ok(Err(Refused("one of the two is already linked to something else")));
            }
        } else if let Some(mut shared) = own.take_if(|own| own.links_of(from.source.id).count() > 1) {
            // The source's other IDs keep the counterpart that they have.
            from.place_in(&shared).into_iter().for_each(|place| drop(shared.replicas.remove(place)));
            self.save_quietly(domain, shared)?;
        } else if let Some(own) = &mut own {
            own.remove_links(to.source.id);
            own.life = Life::Live;
            own.replicas
                .iter_mut()
                .filter(|replica| replica.source == from.source.id)
                .for_each(|r| r.took_delete = false);
            if let Some(mut merged) = other.take() {
                std::mem::take(&mut merged.replicas).into_iter().for_each(|replica| _ = own.adopt(replica));
                self.save_quietly(domain, Record { life: Life::Merged(own.id), ..merged })?;
            }
        }
        let mut record = own.or(other).unwrap_or_else(|| {
            let id = RecordId::new(domain.id, next(&mut self.set.ledger(domain.id).serials.records));
            Record::new(id, self.stamp(None, None))
        });
        for party in [from, to] {
            if party.place_in(&record).is_none() {
                let mut link = Link::new(party.identity.clone(), LinkOrigin::Acknowledged, self.now);
                self.take_tombstone(&party.key(domain), &mut link)?;
                record.link_to(party.source.id, link, &Default::default());
            }
        }
        self.save_quietly(domain, record).map(Ok)
    }

    /// The cross-reference stays, end-dated, now that `to` has deleted its copy.
    pub fn end_pair(&mut self, domain: &Domain, from: Party, to: &Source) -> Result<(), Fault> {
        let Some(mut record) = self.record_of(domain, from)? else { return Ok(()) };
        record.life = Life::EndDated;
        let sides =
            record.replicas.iter_mut().filter(|replica| [from.source.id, to.id].contains(&replica.source));
        sides.for_each(|replica| replica.took_delete = true);
        self.save_quietly(domain, record)
    }

    /// Forgets the counterpart that `from` has in `to`.
    pub fn unpair(
        &mut self,
        domain: &Domain,
        from: Party,
        to: &Source,
    ) -> Result<Result<(), Refused>, Fault> {
        if !domain.is_cross_reference() {
            return Ok(Err(Refused("the hub masters these records, and their links follow from them")));
        }
        let Some(mut record) = self.record_of(domain, from)? else { return Ok(Ok(())) };
        let has_third = record.links().any(|(source, _)| source != to.id && source != from.source.id);
        if has_third && record.links_of(from.source.id).count() == 1 {
            record.remove_links(to.id);
        } else {
            from.place_in(&record).into_iter().for_each(|place| drop(record.replicas.remove(place)));
            if record.links().all(|(source, _)| source == to.id) {
                (record.replicas, record.life) = (Vec::new(), Life::EndDated);
            }
        }
        self.save_quietly(domain, record).map(Ok)
    }

    /// A system has just created something under this ID. If a deleted record had it, the system reuses IDs.
    pub fn release_reused_id(&mut self, domain: &Domain, party: Party) -> Result<(), Fault> {
        let key = party.key(domain);
        if self.set.link(&key)?.is_none_or(|link| link.live) {
            return Ok(());
        }
        let Some((record, place)) = self.linked(&key)? else { return Ok(()) };
        let is_echo =
            record.possible_echo.is_some_and(|of| self.delivery_in_flight(domain, party.source) == Some(of));
        if !domain.is_cross_reference() && (is_echo || !record.replicas[place].took_delete) {
            return Ok(());
        }
        // A flow never reads while it writes, so a row of its that waits is the deleted one. The new row's
        // first read would close that entry, and its edits would be listed nowhere.
        if let Some(entry) = self.open_entry(&key)?.filter(|entry| entry.entity.get(Via::DIRECTIVE).is_some())
        {
            self.list_edits_under_delete(domain, &key)?;
            self.close_entry(&entry, Resolution::Superseded)?;
        }
        let mut record = Record::clone(&*self.set.record(record.id)?);
        record.replicas.remove(place);
        self.save_quietly(domain, record)
    }

    /// A table has given this ID to a new row, so the row that was missing is gone. A source that once had
    /// it has deleted its copy. One that never had it, as after a mistyped ID, or that has lost it, is still due one.
    pub fn release_missing_id(&mut self, domain: &Domain, party: Party) -> Result<(), Fault> {
        if self.set.link(&party.key(domain))?.is_none_or(|link| !link.live) {
            return Ok(());
        }
        let Some((record, place)) = self.linked(&party.key(domain))? else { return Ok(()) };
        let Some(row) = record.replicas[place].link().and_then(|link| link.row).filter(|row| row.is_missing)
        else {
            return Ok(());
        };
        let mut record = Record::clone(&record);
        if row.seen == crate::Seen::Never || row.may_be_lost {
            record.free_link(place)
        } else {
            record.drop_link(place)
        }
        self.save_quietly(domain, record)
    }

    fn record_of(&mut self, domain: &Domain, party: Party) -> Result<Option<Record>, Fault> {
        Ok(self.linked(&party.key(domain))?.map(|(record, _)| Record::clone(&record)))
    }
}
