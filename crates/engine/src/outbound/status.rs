//! Works out which request each replica is due, and whether it is ready, held, in flight or failed.

use crosstie_model::{Domain, RecordId, Source, SourceId};

use super::content::{ChannelReplica, is_enforced};
use crate::{
    Engine, EngineError, Hold, Op, Outbox, Progress, Record, Replica, ReplicaState, RequestStatus,
    index::sorted_set,
    outbound::children::child_probes,
    quality::by_name,
    references::{Target, targets_of},
    state::next,
};

/// The request that a replica is due, if any, before it is given a ticket.
pub(crate) type Due = Option<(Op, Progress)>;

/// The records whose requests are worked out again when the chunk ends. A record may be added many times.
#[derive(Default)]
pub(crate) struct RefreshQueue {
    records: Vec<RecordId>,
    parents: Vec<RecordId>,
}

impl RefreshQueue {
    pub fn add(&mut self, records: impl IntoIterator<Item = RecordId>) {
        self.records.extend(records);
    }

    /// For records that a child has begun or ceased to require. That matters only to those that are due a delete,
    /// so the live ones are passed over.
    pub fn add_parents(&mut self, parents: impl IntoIterator<Item = RecordId>) {
        self.parents.extend(parents);
    }

    /// Sorted, each once.
    pub(super) fn take_parents(&mut self) -> Vec<RecordId> {
        sorted_set(std::mem::take(&mut self.parents))
    }

    fn take(&mut self) -> Vec<RecordId> {
        sorted_set(std::mem::take(&mut self.records))
    }
}

impl Engine<'_> {
    /// Refreshes the statuses of all the queued records. It runs once, when the chunk ends.
    pub(crate) fn refresh_statuses(&mut self) -> Result<(), EngineError> {
        let deletes = [self.ended_parents()?, self.ended_and_awaited()?].concat();
        self.to_refresh.add(deletes);
        let touched = self.to_refresh.take();
        self.prefetch_for_statuses(&touched)?;
        let mut held = Vec::new();
        for &id in &touched {
            self.refresh_status(id)?;
            if self.domain(id.domain())?.in_cycle {
                let record = self.set.record(id)?;
                held.extend(
                    record
                        .replicas
                        .iter()
                        .filter(|replica| replica.is_create_held_for_reference())
                        .map(|r| (id, r.source)),
                );
            }
        }
        self.break_cycles_of_creates(held)
    }

    /// Prefetches what these records' statuses may depend on: the records that they refer to, the entries that may
    /// hold their creates, and the children that may hold their deletes.
    pub(crate) fn prefetch_for_statuses(&mut self, ids: &[RecordId]) -> Result<(), EngineError> {
        self.set.prefetch_records(ids.iter().copied())?;
        let (mut targets, mut filed, mut children) = (Vec::new(), Vec::new(), Vec::new());
        for &id in ids {
            let (domain, record) = (self.domain(id.domain())?, self.set.record(id)?);
            for field in domain.fields.iter().filter(|field| field.has_references()) {
                let golden = record.value(field.id);
                let is_behind = |replica: &Replica| {
                    !replica.is_absent()
                        && domain.source(replica.source).is_some_and(|source| source.channel.is_some())
                        && !self.holds_by_known_links(
                            field,
                            replica.source,
                            replica.view().value(field.id),
                            golden,
                        )
                };
                if is_enforced(field) || record.replicas.iter().any(is_behind) {
                    targets.extend(targets_of(self.model, field, &record));
                }
            }
            children.extend(child_probes(self.model, domain, &record));
            for source in &domain.sources {
                filed.extend(self.quarantine_probes(domain, source, &record));
            }
        }
        self.prefetch_target_records(targets)?;
        self.prefetch_newest_children(&children)?;
        self.set.prefetch_lookups(filed)
    }

    /// Reads what it takes to give these targets a destination's IDs, or to know that they are deleted.
    pub(crate) fn prefetch_target_records(&mut self, targets: Vec<Target>) -> Result<(), EngineError> {
        let awaited: Vec<_> = targets.iter().cloned().filter_map(Target::into_link).collect();
        self.prefetch_targets(targets)?;
        let linked: Vec<_> =
            awaited.iter().filter_map(|key| self.set.known_link(key)).map(|link| link.record).collect();
        self.set.prefetch_records(linked)
    }

    /// Stores the status that each of the record's replicas should have. A request keeps its ticket for as long as
    /// it stays due.
    pub(super) fn refresh_status(&mut self, id: RecordId) -> Result<(), EngineError> {
        let record = self.set.record(id)?;
        let moves = self.outdated_statuses(&record)?;
        if moves.is_empty() {
            return Ok(());
        }
        let (now, tickets) = (self.now, &mut self.set.ledger(id.domain()).serials.tickets);
        let moves: Vec<_> = (moves.into_iter())
            .map(|(source, index, due)| {
                let kept = index.and_then(|index| record.replicas[index].outbox.status.as_ref());
                let status = due.map(|(op, progress)| {
                    let (ticket, since) = kept.map_or_else(|| (next(tickets), now), |s| (s.ticket, s.since));
                    RequestStatus { ticket, op, progress, since }
                });
                (source, index, status)
            })
            .collect();
        drop(record);
        self.set.update_unindexed(id, |record| {
            for (source, index, status) in moves {
                let index = index.unwrap_or_else(|| record.add_replica(source));
                let outbox = &mut record.replicas[index].outbox;
                outbox.failure = outbox.failure.take().filter(|_| status.is_some());
                outbox.status = status;
            }
            record.replicas.retain(|replica| {
                replica.state() != ReplicaState::Absent || replica.outbox != Outbox::default()
            });
        });
        Ok(())
    }

    /// The replicas whose stored status is not the one that they should have. A source that has no replica yet has
    /// no index.
    pub(crate) fn outdated_statuses(
        &mut self,
        record: &Record,
    ) -> Result<Vec<(SourceId, Option<usize>, Due)>, EngineError> {
        let domain = self.domain(record.id.domain())?;
        let mut moves = Vec::new();
        for source in &domain.sources {
            let mut has_replica = false;
            for (index, replica) in record.replicas.iter().enumerate().filter(|(_, r)| r.source == source.id)
            {
                has_replica = true;
                let due = self.due(domain, source, record, replica)?;
                let stored = replica.outbox.status.as_ref().map(|status| (&status.op, &status.progress));
                if stored != due.as_ref().map(|(op, progress)| (op, progress)) {
                    moves.push((source.id, Some(index), due));
                }
            }
            if !has_replica
                && let Some(due) = self.due(domain, source, record, &Replica::absent(source.id))?
            {
                moves.push((source.id, None, Some(due)));
            }
        }
        Ok(moves)
    }

    pub(super) fn due(
        &mut self,
        domain: &Domain,
        source: &Source,
        record: &Record,
        replica: &Replica,
    ) -> Result<Due, EngineError> {
        let outbox = &replica.outbox;
        if let Some(write) = &outbox.in_flight {
            return Ok(Some((write.op, Progress::InFlight)));
        }
        let Some(channel) = &source.channel else { return Ok(None) };
        let to = ChannelReplica { domain, channel, record, replica };
        let Some(op) = op_for(to).filter(|_| !outbox.is_dropped(record.version)) else {
            return Ok(None);
        };
        let held = |hold| Ok(Some((op, Progress::Held(Box::new(hold)))));
        if let (Op::Create, Some(when)) = (op, &channel.when) {
            match when.holds(by_name(domain, |field| record.value(field))) {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                Err(error) => return held(Hold::ConditionFailed(error.0.into())),
            }
        }
        let comparison = self.compare(to, op)?;
        if op == Op::Update && !comparison.differs && comparison.blockers.is_empty() && !to.is_resent() {
            return Ok(None);
        }
        if let Some(hold) = self.hold(to, source, op, comparison.blockers)? {
            return held(hold);
        }
        let failure =
            outbox.failure.as_ref().filter(|failure| (failure.op, failure.version) == (op, record.version));
        Ok(Some((op, failure.map_or(Progress::Ready, |failure| Progress::Failed(failure.retry_at)))))
    }
}

fn op_for(to: ChannelReplica) -> Option<Op> {
    let live = to.record.is_live();
    match to.replica.state() {
        ReplicaState::Absent | ReplicaState::LostRow(_) => {
            // A merge can leave a source with several absent replicas. Only the first is due a create, or the
            // source would get duplicates.
            let has_other = to.record.replicas.iter().any(|other| {
                (other.source == to.replica.source && other.number != to.replica.number)
                    && (!other.is_absent()
                        || other.outbox.in_flight.is_some()
                        || other.number < to.replica.number)
            });
            (live && to.channel.creates && !has_other).then_some(Op::Create)
        }
        ReplicaState::Declined => None,
        ReplicaState::Deleted(_) | ReplicaState::MirrorDeleted => live.then_some(Op::Restore),
        ReplicaState::AwaitingLink(_) | ReplicaState::Linked(_) | ReplicaState::Mirrored => match live {
            true => Some(Op::Update),
            false => to.channel.deletes.then_some(Op::Delete),
        },
    }
}
