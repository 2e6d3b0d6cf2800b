//! The records that a rule is to be tried on, found without reading the others.

use std::{ops::ControlFlow, sync::Arc};

use crosstie_model::{Domain, Fields, RecordId, SourceId};

use super::{Search, entity_keys, sketches::sieves};
use crate::{Engine, EngineError, Record, Space, index::sorted_set, working_set::LARGE_LOOKUP};

/// A search for the records that something may be ends once it has this many. Nobody chooses among more.
pub(crate) const MOST_CANDIDATES: usize = 20;

impl Engine<'_> {
    /// The candidates of the rule at this position, ascending. Where there are many, their records are not read
    /// yet.
    pub(crate) fn rule_candidates(
        &mut self,
        (domain, index): (&Domain, usize),
        source: SourceId,
        values: &Fields,
        search: Search,
    ) -> Result<Vec<RecordId>, EngineError> {
        let (condition, mut ids) = (&domain.rules[index].condition, Vec::new());
        for hash in entity_keys(self.model, (index, condition), source, values, search) {
            let key = Space::Match.key(domain.id, hash);
            match (self.set.lookup_count(key)? > LARGE_LOOKUP).then(|| sieves(condition, values)).flatten() {
                Some(sieves) => ids.extend(self.set.lookup_by_sketch(domain, key, &sieves)?),
                None => ids.extend(self.set.lookup(key)?),
            }
        }
        Ok(sorted_set(ids).into_iter().map(RecordId).collect())
    }

    /// The candidates of all the domain's written rules.
    pub(crate) fn all_candidates(
        &mut self,
        domain: &Domain,
        source: SourceId,
        values: &Fields,
        search: Search,
    ) -> Result<Vec<RecordId>, EngineError> {
        let mut ids = Vec::new();
        for index in 0..domain.rules.len() {
            ids.extend(self.rule_candidates((domain, index), source, values, search)?);
        }
        Ok(sorted_set(ids))
    }

    /// Visits the records, reading them in batches, until `visit` has seen enough. Returns how many were left
    /// unvisited.
    pub(crate) fn each_record(
        &mut self,
        ids: &[RecordId],
        mut visit: impl FnMut(&mut Self, Arc<Record>) -> Result<ControlFlow<()>, EngineError>,
    ) -> Result<usize, EngineError> {
        for (at, &id) in ids.iter().enumerate() {
            if at % LARGE_LOOKUP == 0 {
                self.set.prefetch_records(ids[at..].iter().take(LARGE_LOOKUP).copied())?;
            }
            let record = self.set.record(id)?;
            if visit(self, record)?.is_break() {
                return Ok(ids.len() - at - 1);
            }
        }
        Ok(0)
    }
}

pub(crate) fn until_enough(found: usize) -> ControlFlow<()> {
    if found < MOST_CANDIDATES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}
