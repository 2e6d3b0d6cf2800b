//! Why a request that is due must wait, and how creates that wait for each other are freed.

use std::sync::Arc;

use crosstie_model::{DeliveryId, Domain, EntryId, Fields, RecordId, Reference, Source, SourceId};

use super::content::{Blocker, ChannelReplica};
use crate::{
    Cause, Engine, EngineError, Entity, EntityKey, Hold, IndexKey, Instruction, Op, Record, Replica, Space,
    Waiver, WaiverTerm,
    cycles::{WaitGraph, deadlocks},
    inbound::may_be_by_score,
    inbound::whole_row_key,
    matching::{Comparison, Truth, entry_probes},
    working_set::FEW,
};

/// A record's create or restore on one channel.
type Create = (RecordId, SourceId);

impl Replica {
    /// Whether its create or restore waits for a reference.
    pub(super) fn is_create_held_for_reference(&self) -> bool {
        self.outbox.status.as_ref().is_some_and(|status| status.op.makes_entity())
            && matches!(self.outbox.hold(), Some(Hold::ReferenceUnlinked(..)))
    }
}

impl Engine<'_> {
    pub(super) fn hold(
        &mut self,
        to: ChannelReplica,
        source: &Source,
        op: Op,
        blockers: Vec<Blocker>,
    ) -> Result<Option<Hold>, EngineError> {
        if to.replica.is_awaiting_link() {
            return Ok(Some(Hold::AwaitingLink));
        }
        if let Some((_, delivery)) = self.suspected_echo(to.record).filter(|(maker, _)| *maker != source.id) {
            return Ok(Some(Hold::PossibleEcho(delivery)));
        }
        if let Some(entry) = to.replica.doubted_in() {
            return Ok(Some(Hold::EntityInDoubt(entry)));
        }
        if op == Op::Create
            && let Some(entry) = self.quarantined_match(to.domain, source, to.record)?
        {
            return Ok(Some(Hold::QuarantinedMatch(entry)));
        }
        if op == Op::Delete
            && to.replica.outbox.instruction != Some(Instruction::DeleteAnyway(to.record.version))
            && let Some(child) = self.live_child(source, to.record)?
        {
            return Ok(Some(Hold::RequiredBy(child)));
        }
        if op == Op::Delete
            && !blockers.is_empty()
            && (self.is_awaited(to)? || self.were_all_known(source, &blockers)?)
        {
            return Ok(None);
        }
        // Of several blockers, a deleted target is reported first, since that hold will not end by itself.
        let first = blockers.into_iter().min_by_key(|blocker| !blocker.is_deleted);
        Ok(first.map(|blocker| match blocker.is_deleted {
            true => Hold::ReferenceDeleted(blocker.field, blocker.reference),
            false => Hold::ReferenceUnlinked(blocker.field, blocker.reference),
        }))
    }

    /// Whether a quarantined entity waits for this copy of an end-dated record. If so, the delete must not be held.
    /// That entity goes on only once its source has taken the delete and dropped the reference, and it may be the
    /// very entity that the delete would wait for.
    fn is_awaited(&mut self, to: ChannelReplica) -> Result<bool, EngineError> {
        let Some(link) = to.replica.link() else { return Ok(false) };
        let key =
            EntityKey { domain: to.domain.id, source: to.replica.source, key: link.identity.key.clone() };
        for &referrer in &to.domain.referrers {
            for id in self.set.lookup(Space::EntryWatches.key(referrer, key.hashed()))? {
                if self.set.entry(EntryId(id))?.problem.awaits.contains(&key) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether the source has had a copy of each record that the blockers refer to. If so, the delete must not wait
    /// for them. They are due there again only after a restore, which may itself be waiting for this delete.
    fn were_all_known(&mut self, source: &Source, blockers: &[Blocker]) -> Result<bool, EngineError> {
        for blocker in blockers {
            let Reference::Record(id) = blocker.reference else { return Ok(false) };
            let had_copy = |target: Arc<Record>| {
                target.links_of(source.id).next().is_some() || target.has_lost_link_in(source.id)
            };
            if !self.set.survivor(id)?.is_some_and(had_copy) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The end-dated records that this chunk's entries have begun or ceased to wait for.
    pub(super) fn ended_and_awaited(&mut self) -> Result<Vec<RecordId>, EngineError> {
        let keys = self.set.awaited_by_changed_entries();
        self.set.prefetch_links(keys.iter().cloned())?;
        let links = keys.iter().filter_map(|key| self.set.known_link(key));
        Ok(links.filter(|link| !link.live).map(|link| link.record).collect())
    }

    /// The delivery of creates that the record may be an echo of, with its source, for as long as that is in
    /// flight.
    pub(crate) fn suspected_echo(&mut self, record: &Record) -> Option<(SourceId, DeliveryId)> {
        let delivery = record.possible_echo?;
        let mut sources = self.set.ledger(record.id.domain()).sources.iter();
        let (source, _) =
            sources.find(|(_, source)| source.in_flight.is_some_and(|sent| sent.delivery == delivery))?;
        Some((*source, delivery))
    }

    /// Where to look for the source's entries that may be its own copy of the record.
    pub(super) fn quarantine_probes(
        &mut self,
        domain: &Domain,
        source: &Source,
        record: &Record,
    ) -> Vec<IndexKey> {
        let mut keys = Vec::new();
        if source.channel.is_some() && record.is_live() && record.links_of(source.id).next().is_none() {
            if self.set.has_indexed(domain.id, Space::EntryCandidates) {
                keys.push(Space::EntryCandidates.key(domain.id, record.id.0));
            }
            if self.set.has_indexed(domain.id, Space::EntryMatch) {
                let hashes = entry_probes(self.model, domain, source.id, record).into_iter();
                let hashes = hashes.chain(record.lost_row_key(domain, source.id));
                keys.extend(hashes.map(|hash| Space::EntryMatch.key(domain.id, hash)));
            }
        }
        keys
    }

    /// An entry of this source that may hold its own copy of the record. A create would then make a duplicate
    /// there.
    pub(crate) fn quarantined_match(
        &mut self,
        domain: &Domain,
        source: &Source,
        record: &Record,
    ) -> Result<Option<EntryId>, EngineError> {
        for key in self.quarantine_probes(domain, source, record) {
            for id in self.set.lookup(key)? {
                let entry = self.set.entry(EntryId(id))?;
                let is_apart =
                    entry.identity.as_ref().is_some_and(|own| record.is_separated_from(source.id, &own.key));
                let is_named = key.space == Space::EntryCandidates;
                // A linked entity is not this record. The exception is a possible duplicate that took over its link
                // in a merge at its source, and may yet turn out to be.
                let is_settled = entry.linked.is_some() && entry.problem.cause != Cause::PossibleDuplicate;
                if entry.source != source.id || is_named && is_settled || is_apart {
                    continue;
                }
                if is_named {
                    return Ok(Some(entry.id));
                }
                let values = self.values_to_match(
                    domain,
                    source.id,
                    &Entity::read(domain, source, entry.entity.clone()),
                )?;
                if self.could_match(domain, &values, record)
                    || whole_row_key(domain, source.id, &values)
                        .is_some_and(|row| record.lost_row_key(domain, source.id) == Some(row))
                {
                    return Ok(Some(entry.id));
                }
            }
        }
        Ok(None)
    }

    /// Whether a rule or a score ties these values to the record, or may once their references resolve.
    pub(crate) fn could_match(&self, domain: &Domain, values: &Fields, record: &Record) -> bool {
        let comparison = Comparison { model: self.model, entity: values, arrives_together: &|_| false };
        domain.rules.iter().any(|rule| comparison.test(&rule.condition, record) != Truth::No)
            || may_be_by_score(domain, values, record)
    }

    /// Finds the groups of creates that wait only for each other, and lets one of each go without its references.
    /// An update sends those later. A create whose reference is required is never the one.
    pub(super) fn break_cycles_of_creates(&mut self, held: Vec<Create>) -> Result<(), EngineError> {
        self.prefetch_referrers_in_cycles(held.iter().map(|(id, _)| *id))?;
        for members in deadlocks(self, held)? {
            for (id, source) in members {
                let record = self.set.record(id)?;
                let Some((index, blockers)) = self.blockers_of(&record, source)? else { continue };
                if blockers.iter().any(|blocker| blocker.required) {
                    continue;
                }
                self.waive_once(&record, index, &blockers);
                self.refresh_status(id)?;
                break;
            }
        }
        Ok(())
    }

    /// Lets the replica's next request go without these references.
    pub(super) fn waive_once(&mut self, record: &Record, index: usize, blockers: &[Blocker]) {
        let waivers = blockers.iter().map(|blocker| Waiver {
            field: blocker.field,
            value: record.value(blocker.field).clone(),
            term: WaiverTerm::OneRequest,
        });
        self.set.update_unindexed(record.id, |record| record.replicas[index].outbox.waivers.extend(waivers));
    }

    pub(super) fn prefetch_referrers_in_cycles(
        &mut self,
        records: impl Iterator<Item = RecordId>,
    ) -> Result<(), EngineError> {
        let mut keys = Vec::new();
        for id in records {
            keys.extend(self.referrers_in_cycles(id)?);
        }
        self.set.prefetch_ids(&keys, FEW)
    }

    /// Where the records are filed that refer to this one, and that it could refer to in turn.
    fn referrers_in_cycles(&self, id: RecordId) -> Result<Vec<IndexKey>, EngineError> {
        let referrers = self.domain(id.domain())?.referrers.iter().filter_map(|&id| self.model.domain(id));
        Ok(referrers
            .filter(|domain| domain.in_cycle)
            .map(|domain| Space::Referrers.key(domain.id, id.0))
            .collect())
    }

    /// The index of the source's replica and its blockers, if its create or restore is held for a reference.
    pub(super) fn blockers_of(
        &mut self,
        record: &Record,
        source: SourceId,
    ) -> Result<Option<(usize, Vec<Blocker>)>, EngineError> {
        let domain = self.domain(record.id.domain())?;
        let index = record
            .replicas
            .iter()
            .position(|replica| replica.source == source && replica.is_create_held_for_reference());
        let (Some(index), Some(channel)) = (index, domain.source(source).and_then(|s| s.channel.as_ref()))
        else {
            return Ok(None);
        };
        let to = ChannelReplica { domain, channel, record, replica: &record.replicas[index] };
        let op = if to.replica.is_deleted() { Op::Restore } else { Op::Create };
        Ok(Some((index, self.compare(to, op)?.blockers)))
    }
}

impl WaitGraph<Create> for Engine<'_> {
    fn awaited_by(&mut self, (id, source): Create) -> Result<Option<Vec<Create>>, EngineError> {
        let record = self.set.record(id)?;
        let blockers =
            self.blockers_of(&record, source)?.map(|(_, blockers)| blockers).filter(|all| !all.is_empty());
        let awaited = |blocker: Blocker| match blocker.reference {
            Reference::Record(target) => Some((target, source)),
            _ => None,
        };
        Ok(blockers.and_then(|blockers| blockers.into_iter().map(awaited).collect()))
    }

    fn waiting_for(&mut self, (id, source): Create) -> Result<Vec<Create>, EngineError> {
        let mut waiting = Vec::new();
        for key in self.referrers_in_cycles(id)? {
            waiting
                .extend(self.set.lookup_ids(key)?.into_iter().map(|referrer| (RecordId(referrer), source)));
        }
        Ok(waiting)
    }

    fn round_trips(&self) -> u64 {
        self.set.facts.round_trips()
    }
}
