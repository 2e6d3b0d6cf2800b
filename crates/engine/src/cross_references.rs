//! Cross-references, which say that an ID in one system and an ID in another are the same thing. Each is stored as
//! two links on one record.

use crosstie_model::{Domain, RecordId, Source, SourceId};

use crate::{
    Engine, EngineError, EntityKey, Identity, Life, Link, LinkOrigin, Op, Record, Refused, Replica,
    ReplicaState, Resolution, Via, flow::Counterpart, state::next,
};

/// An entity, named by its source and its ID. A cross-reference joins two of them.
#[derive(Clone, Copy)]
pub struct SourceEntity<'p> {
    pub source: &'p Source,
    pub identity: &'p Identity,
}

impl SourceEntity<'_> {
    pub(crate) fn key(&self, domain: &Domain) -> EntityKey {
        EntityKey { domain: domain.id, source: self.source.id, key: self.identity.key.clone() }
    }

    fn replica_index_in(&self, record: &Record) -> Option<usize> {
        record.replica_index(self.source.id, &self.identity.key)
    }
}

impl Record {
    /// What the source `to` has of this record. If it has several links, the first one counts.
    pub fn counterpart(&self, domain: &Domain, to: &Source) -> Counterpart {
        let replicas = || self.replicas.iter().filter(|replica| replica.source == to.id);
        let held = replicas().find_map(|replica| match replica.state() {
            ReplicaState::Linked(link) => Some((link.identity.id.clone(), false)),
            ReplicaState::Deleted(link) => Some((link.identity.id.clone(), true)),
            ReplicaState::Mirrored => Some((self.id.to_string().into(), false)),
            ReplicaState::MirrorDeleted => Some((self.id.to_string().into(), true)),
            _ => None,
        });
        let is_expected = replicas().any(|replica| {
            replica.unclaimed_create().is_some()
                || replica.outbox.status.as_ref().is_some_and(|due| due.op == Op::Create)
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
    /// Prefetches what pairing these entities will need.
    pub fn prefetch_for_pairing<'p>(
        &mut self,
        domain: &Domain,
        entities: impl Iterator<Item = SourceEntity<'p>>,
    ) -> Result<(), EngineError> {
        let keys: Vec<_> = entities.map(|entity| entity.key(domain)).collect();
        self.set.prefetch_links(keys.iter().cloned())?;
        self.set.prefetch_tombstones(keys.iter().cloned())?;
        let records: Vec<_> = keys.iter().filter_map(|key| Some(self.set.known_link(key)?.record)).collect();
        self.set.prefetch_records(records)
    }

    /// Makes `to` the counterpart of `from`, in place of any other. In a domain with fields, where the hub masters
    /// the records, a link may only be added, and never replaced.
    pub fn pair(
        &mut self,
        domain: &Domain,
        from: SourceEntity,
        to: SourceEntity,
    ) -> Result<Result<(), Refused>, EngineError> {
        let mut own = self.record_of(domain, from)?;
        if own.as_ref().is_some_and(|own| {
            to.replica_index_in(own).is_some() && (own.is_live() || !domain.is_cross_reference())
        }) {
            return Ok(Ok(()));
        }
        if domain.is_cross_reference() {
            self.release_reused_id(domain, to)?;
        }
        own = self.record_of(domain, from)?;
        let mut other =
            self.record_of(domain, to)?.filter(|other| own.as_ref().is_none_or(|own| own.id != other.id));
        if !domain.is_cross_reference() {
            let is_taken = |record: &Option<Record>, entity: SourceEntity| {
                record.as_ref().is_some_and(|record| !record.is_open_to(entity.source))
            };
            if own.is_some() && other.is_some() || is_taken(&own, to) || is_taken(&other, from) {
                return Ok(Err(Refused("one of the two is already linked to something else")));
            }
        } else if let Some(mut shared) = own.take_if(|own| own.links_of(from.source.id).count() > 1) {
            // The source's other IDs keep the counterpart that they have.
            from.replica_index_in(&shared).into_iter().for_each(|index| drop(shared.replicas.remove(index)));
            self.save_bookkeeping(domain, shared)?;
        } else if let Some(own) = &mut own {
            own.remove_links(to.source.id);
            own.life = Life::Live;
            own.replicas
                .iter_mut()
                .filter(|replica| replica.source == from.source.id)
                .for_each(Replica::mark_restored);
            if let Some(mut merged) = other.take() {
                std::mem::take(&mut merged.replicas).into_iter().for_each(|replica| _ = own.adopt(replica));
                self.save_bookkeeping(domain, Record { life: Life::Merged(own.id), ..merged })?;
            }
        }
        let mut record = own.or(other).unwrap_or_else(|| {
            let id = RecordId::new(domain.id, next(&mut self.set.ledger(domain.id).serials.records));
            Record::new(id, self.stamp(None, None))
        });
        for entity in [from, to] {
            if entity.replica_index_in(&record).is_none() {
                let mut link = Link::new(entity.identity.clone(), LinkOrigin::Acknowledged, self.now);
                self.take_tombstone(&entity.key(domain), &mut link)?;
                record.link_to(entity.source.id, link, &Default::default());
            }
        }
        self.save_bookkeeping(domain, record).map(Ok)
    }

    /// Records that `to` has deleted its copy. The cross-reference stays, end-dated.
    pub fn end_pair(&mut self, domain: &Domain, from: SourceEntity, to: &Source) -> Result<(), EngineError> {
        let Some(mut record) = self.record_of(domain, from)? else { return Ok(()) };
        record.life = Life::EndDated;
        let sides =
            record.replicas.iter_mut().filter(|replica| [from.source.id, to.id].contains(&replica.source));
        sides.for_each(Replica::mark_deleted);
        self.save_bookkeeping(domain, record)
    }

    /// Forgets the counterpart that `from` has in `to`.
    pub fn unpair(
        &mut self,
        domain: &Domain,
        from: SourceEntity,
        to: &Source,
    ) -> Result<Result<(), Refused>, EngineError> {
        if !domain.is_cross_reference() {
            return Ok(Err(Refused("the hub masters these records, and their links follow from them")));
        }
        let Some(mut record) = self.record_of(domain, from)? else { return Ok(Ok(())) };
        let has_third = record.links().any(|(source, _)| source != to.id && source != from.source.id);
        if has_third && record.links_of(from.source.id).count() == 1 {
            record.remove_links(to.id);
        } else {
            from.replica_index_in(&record).into_iter().for_each(|index| drop(record.replicas.remove(index)));
            if record.links().all(|(source, _)| source == to.id) {
                (record.replicas, record.life) = (Vec::new(), Life::EndDated);
            }
        }
        self.save_bookkeeping(domain, record).map(Ok)
    }

    /// A system has just created something under this ID. If the ID still belongs to a deleted record, the system
    /// reuses IDs, and the old link is removed to make way.
    pub fn release_reused_id(&mut self, domain: &Domain, entity: SourceEntity) -> Result<(), EngineError> {
        let key = entity.key(domain);
        if self.set.link(&key)?.is_none_or(|link| link.live) {
            return Ok(());
        }
        let Some((record, index)) = self.linked(&key)? else { return Ok(()) };
        let is_echo =
            record.possible_echo.is_some_and(|of| self.delivery_in_flight(domain, entity.source) == Some(of));
        if !domain.is_cross_reference() && (is_echo || !record.replicas[index].is_deleted()) {
            return Ok(());
        }
        // A flow never reads while it writes, so a row that it has left in quarantine under this ID is the deleted
        // one. The first read of the new row would close that entry, and its edits would be listed nowhere.
        if let Some(entry) = self.open_entry(&key)?.filter(|entry| entry.entity.get(Via::DIRECTIVE).is_some())
        {
            self.list_edits_under_delete(domain, &key)?;
            self.close_entry(&entry, Resolution::Superseded)?;
        }
        let mut record = Record::clone(&*self.set.record(record.id)?);
        record.replicas.remove(index);
        self.save_bookkeeping(domain, record)
    }

    /// A table has given this ID to a new row, so the old row, which was missing, is gone for good, and its link is
    /// removed.
    ///
    /// If the source once had the row, a user deleted it, and no other is sent. If the source never had it, as
    /// after a mistyped ID, or lost it in a restore from a backup, it is still due a copy.
    pub fn release_missing_id(&mut self, domain: &Domain, entity: SourceEntity) -> Result<(), EngineError> {
        if self.set.link(&entity.key(domain))?.is_none_or(|link| !link.live) {
            return Ok(());
        }
        let Some((record, index)) = self.linked(&entity.key(domain))? else { return Ok(()) };
        let Some(row) = record.replicas[index].row_evidence().filter(|row| row.is_missing) else {
            return Ok(());
        };
        let mut record = Record::clone(&record);
        if row.seen == crate::Seen::Never || row.may_be_lost {
            record.free_link(index)
        } else {
            record.drop_link(index)
        }
        self.save_bookkeeping(domain, record)
    }

    fn record_of(&mut self, domain: &Domain, entity: SourceEntity) -> Result<Option<Record>, EngineError> {
        Ok(self.linked(&entity.key(domain))?.map(|(record, _)| Record::clone(&record)))
    }
}
