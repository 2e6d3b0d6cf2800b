//! Keeps a row that a delete did not reach from bringing its record back as a new one.
//!
//! A delete reaches a row through its link. A row that has no link yet, or has just been given another ID, is left
//! over. So an end-dated record stays in the match index for as long as some system may have such a row.

use std::sync::Arc;

use crosstie_model::{Domain, DomainId, Fields, Model, RecordId, SourceId};

use super::holds_between;
use crate::{
    Cause, Engine, EngineError, EntityKey, Entry, Life, Problem, Record, ReplicaState, Tally,
    inbound::may_be_by_score,
    inbound::{IncomingEntity, find::MatchResult},
    index::sorted_set,
    matching::{Search, learned::profile},
};

impl Record {
    /// Whether its values are filed for matching.
    pub(crate) fn is_matchable(&self) -> bool {
        self.is_live() || self.life == Life::EndDated && !self.may_remain_in.is_empty()
    }

    fn is_deleted_in(&self, source: SourceId) -> bool {
        self.replicas.iter().any(|replica| replica.source == source && replica.is_deleted())
    }
}

impl<'a> Engine<'a> {
    /// Ends the record, and notes the flows' systems that may have a copy with no link. A system may if it has yet
    /// to be read, as happens to a new or restored hub, or if a row of its own that matches waits in quarantine.
    pub(crate) fn end_record(
        &mut self,
        domain: &Domain,
        record: &mut Record,
        by: SourceId,
    ) -> Result<(), EngineError> {
        for source in &domain.sources {
            if source.id != by
                && self.model.lists(domain, source)
                && (!self.set.ledger(domain.id).source(source.id).is_read
                    || self.quarantined_match(domain, source, record)?.is_some())
            {
                record.may_remain_in.push(source.id);
            }
        }
        record.end_date(by);
        Ok(())
    }

    /// Removes from `may_remain_in` the systems that have taken the delete, unless another of their rows is in
    /// quarantine as this record.
    pub(crate) fn forget_deleted_copies(&mut self, record: &mut Record) -> Result<(), EngineError> {
        if record.may_remain_in.iter().any(|&source| record.is_deleted_in(source)) {
            let waiting = self.unlinked_entries_naming(record)?;
            let mut sources = std::mem::take(&mut record.may_remain_in);
            sources.retain(|&source| {
                !record.is_deleted_in(source) || waiting.iter().any(|entry| entry.source == source)
            });
            record.may_remain_in = sources;
        }
        Ok(())
    }

    /// The row in this entry has been deleted. If it was the leftover of an end-dated record, a later row with the
    /// same values is a new thing.
    pub(in crate::inbound) fn forget_leftover(
        &mut self,
        domain: &Domain,
        entry: &Entry,
    ) -> Result<(), EngineError> {
        let (Cause::RecordEndDated, None, &[id]) =
            (entry.problem.cause, entry.linked, &entry.problem.candidates[..])
        else {
            return Ok(());
        };
        let mut record = Record::clone(&*self.set.record(id)?);
        if record.is_live() {
            return Ok(());
        }
        // A linked row that is still due its delete may yet turn up under another ID.
        if record.links_of(entry.source).next().is_none() || record.is_deleted_in(entry.source) {
            record.may_remain_in.retain(|&source| source != entry.source);
        }
        record.replicas.retain(|replica| {
            replica.source != entry.source || !matches!(replica.state(), ReplicaState::LostRow(_))
        });
        self.save_bookkeeping(domain, record)
    }

    /// For a row that has outlived its delete: the live record that it matches now, if the thing has been entered
    /// again.
    pub(in crate::inbound) fn recreated_record(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
    ) -> Result<Option<RecordId>, EngineError> {
        let Some(key) = incoming.key() else { return Ok(None) };
        if !self.linked(&key)?.is_some_and(|(record, index)| record.replicas[index].has_outlived_delete()) {
            return Ok(None);
        }
        Ok(match self.find_by_values(incoming, &key)? {
            Ok(MatchResult::Matched(record, _)) if record.is_live() => Some(record.id),
            _ => None,
        })
    }

    /// The problem, if a flow's row that matches no live record may be the leftover of an end-dated one.
    pub(in crate::inbound) fn check_leftover(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        values: &Fields,
    ) -> Result<Option<Problem>, EngineError> {
        let (domain, source) = (incoming.domain, incoming.source);
        if incoming.entity.via.is_none() || !self.has_ended_records(domain.id) {
            return Ok(None);
        }
        let ended = self.ended_matches(domain, source.id, values)?;
        let ended = ended.iter().find(|record| {
            record.may_remain_in.contains(&source.id) && !record.is_separated_from(source.id, &key.key)
        });
        Ok(ended.map(|record| leftover(incoming, record.id)))
    }

    /// The end-dated records that these values match, as far as some system may still have a row of them.
    pub(crate) fn ended_matches(
        &mut self,
        domain: &Domain,
        source: SourceId,
        values: &Fields,
    ) -> Result<Vec<Arc<Record>>, EngineError> {
        let mut ids = self.all_candidates(domain, source, values, Search::AsItIs)?;
        self.set.prefetch_records(ids.iter().copied())?;
        if let Some(rule) = &domain.learned {
            ids.extend(self.shortlist(domain, rule, &profile(rule, values))?.iter().map(|record| record.id));
        }
        let mut records: Vec<_> =
            sorted_set(ids).into_iter().map(|id| self.set.record(id)).collect::<Result<_, _>>()?;
        records.retain(|record| {
            record.life == Life::EndDated
                && (domain
                    .rules
                    .iter()
                    .any(|rule| holds_between(self.model, &rule.condition, values, &**record))
                    || may_be_by_score(domain, values, record))
        });
        Ok(records)
    }

    pub(crate) fn has_ended_records(&mut self, domain: DomainId) -> bool {
        self.set.ledger(domain).count(Tally::EndDated) > 0
    }
}

pub(super) fn leftover(incoming: &IncomingEntity, ended: RecordId) -> Problem {
    let message = format!(
        "It matches record {ended}, which has been end-dated, and may be a copy that the delete did not reach. \
         Delete the entity in {}, or restore the record. If it is another thing, create a record for it.",
        incoming.source.name
    );
    Problem::new(Cause::RecordEndDated, message).naming(vec![ended])
}

/// Adds to `may_remain_in` the flows' systems that still have a row of an end-dated or merged record. It runs at
/// every save, because a row may be linked after the record has ended.
pub(crate) fn note_remaining_copies(model: &Model, domain: &Domain, record: &mut Record) {
    let is_over = matches!(record.life, Life::EndDated | Life::Merged(_));
    for replica in record.replicas.iter().filter(|_| is_over) {
        let has_row = domain.source(replica.source).is_some_and(|source| match replica.state() {
            ReplicaState::Linked(_) => {
                model.lists(domain, source) || model.hub_flows(domain, source).any(|flow| flow.writes)
            }
            ReplicaState::Mirrored => model.hub_flows(domain, source).next().is_some(),
            _ => false,
        });
        if has_row && !record.may_remain_in.contains(&replica.source) {
            record.may_remain_in.push(replica.source);
        }
    }
}
