//! Finds the rows that no order of single writes can make or remove, because they refer to each other.
//!
//! `holds.rs` frees a cycle of creates by sending one of them without its references. That cannot be done where they
//! are required, so a flow writes such rows together.

use std::collections::BTreeMap;

use crosstie_model::{Domain, FieldId, RecordId, Reference, Source, SourceId};

use super::FetchFilter;
use crate::{
    Delivery, Engine, EngineError, Op, Record, RequestRow,
    cycles::{WaitGraph, deadlocks},
    references::targets_in,
};

/// A record whose row is to be written together with others.
#[derive(Clone, Debug)]
pub struct CycleMember {
    pub record: RecordId,
    /// Its fields that refer to members of the cycle, which may be itself.
    pub references: Vec<(FieldId, RecordId)>,
}

impl Record {
    /// Whether its create or restore in this source waits for a reference.
    pub fn is_held_for_reference(&self, source: SourceId) -> bool {
        self.replicas.iter().any(|replica| replica.source == source && replica.is_create_held_for_reference())
    }
}

impl Engine<'_> {
    /// The cycles that any of these held creates is in.
    pub fn cycles_of_creates(
        &mut self,
        source: SourceId,
        held: &[RecordId],
    ) -> Result<Vec<Vec<CycleMember>>, EngineError> {
        self.prefetch_for_statuses(held)?;
        self.prefetch_referrers_in_cycles(held.iter().copied())?;
        let mut cycles = Vec::new();
        for creates in deadlocks(self, held.iter().map(|&id| (id, source)))? {
            let mut members = Vec::new();
            for (id, _) in creates {
                let record = self.set.record(id)?;
                let blockers =
                    self.blockers_of(&record, source)?.into_iter().flat_map(|(_, blockers)| blockers);
                let references = blockers.filter(|blocker| blocker.required).filter_map(|blocker| {
                    match blocker.reference {
                        Reference::Record(target) => Some((blocker.field, target)),
                        _ => None,
                    }
                });
                members.push(CycleMember { record: id, references: references.collect() });
            }
            cycles.push(members);
        }
        Ok(cycles)
    }

    /// The records that this one's row refers to, if it is due a delete.
    pub fn references_of_delete(
        &mut self,
        domain: &Domain,
        source: &Source,
        record: &Record,
    ) -> Result<Option<CycleMember>, EngineError> {
        if !record.is_due(source, Op::Delete) {
            return Ok(None);
        }
        let mut references = Vec::new();
        for replica in record.undeleted_replicas().filter(|replica| replica.source == source.id) {
            for field in domain.fields.iter().filter(|field| field.has_references()) {
                for target in targets_in(self.model, field, source.id, replica.view().value(field.id)) {
                    references.extend(self.locate(&target)?.map(|(target, _)| (field.id, target)));
                }
            }
        }
        Ok(Some(CycleMember { record: record.id, references }))
    }

    /// Makes a delivery of these members of cycles, though they wait for each other. The permission is not stored, so
    /// a request that is not written is held again.
    pub fn fetch_members(
        &mut self,
        domain: &Domain,
        source: &Source,
        members: &[RecordId],
    ) -> Result<Option<Delivery>, EngineError> {
        self.prefetch_for_statuses(members)?;
        let (mut rows, mut waived) = (Vec::<RequestRow>::new(), Vec::new());
        for &id in members {
            let record = self.set.record(id)?;
            rows.extend(record.request_rows().filter(|row| row.source == source.id));
            if let Some((index, blockers)) = self.blockers_of(&record, source.id)? {
                waived.push((id, index, record.replicas[index].outbox.waivers.len()));
                self.waive_once(&record, index, &blockers);
            }
        }
        let delivery =
            self.fetch(domain, source, &rows, rows.len(), FetchFilter { only: None, is_early: true })?;
        for (id, index, count) in waived {
            self.set.update_unindexed(id, |record| record.replicas[index].outbox.waivers.truncate(count));
        }
        Ok(delivery)
    }
}

/// The cycles among these failed deletes. A delete waits for those of the rows that refer to its own.
pub fn cycles_of_deletes(deletes: Vec<CycleMember>) -> Result<Vec<Vec<CycleMember>>, EngineError> {
    let mut graph = FailedDeletes::default();
    for delete in deletes {
        delete
            .references
            .iter()
            .for_each(|(_, target)| graph.referrers.entry(*target).or_default().push(delete.record));
        graph.deletes.insert(delete.record, delete);
    }
    let suspects: Vec<_> = graph.deletes.keys().copied().collect();
    let cycles = deadlocks(&mut graph, suspects)?;
    let members = |records: Vec<RecordId>| {
        let mut members: Vec<_> = records.iter().filter_map(|record| graph.deletes.remove(record)).collect();
        for member in &mut members {
            member.references.retain(|(_, target)| records.binary_search(target).is_ok());
        }
        members
    };
    Ok(cycles.into_iter().map(members).collect())
}

#[derive(Default)]
struct FailedDeletes {
    deletes: BTreeMap<RecordId, CycleMember>,
    referrers: BTreeMap<RecordId, Vec<RecordId>>,
}

impl WaitGraph<RecordId> for FailedDeletes {
    fn awaited_by(&mut self, record: RecordId) -> Result<Option<Vec<RecordId>>, EngineError> {
        Ok(self.referrers.get(&record).cloned())
    }

    fn waiting_for(&mut self, record: RecordId) -> Result<Vec<RecordId>, EngineError> {
        let references = self.deletes.get(&record).into_iter().flat_map(|delete| &delete.references);
        Ok(references.map(|(_, target)| *target).collect())
    }

    fn round_trips(&self) -> u64 {
        0
    }
}
