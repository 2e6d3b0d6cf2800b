//! Finds the records whose values may be like an entity's, by their sketches.

use crosstie_match::{FineSketch, Sketch, SketchFilter};
use crosstie_model::{Domain, RecordId};
use foldhash::HashMap;

use super::{LARGE_LOOKUP, WorkingSet};
use crate::{EngineError, IndexKey, Record, Space, index::missing_from, matching::record_sketches};

/// Comparing this few records in full is quicker than testing their fine sketches first.
const FEW_TO_COMPARE: usize = 4;

/// The sketches of one domain.
#[derive(Default)]
pub(super) struct Sketches {
    /// Each sketch with its record. One that a record no longer has stays here, which costs only a needless
    /// comparison.
    all: Vec<(i64, i64)>,
    has_stored: bool,
    /// The fine sketches of the records that have passed a coarse one. With these, each such record is read only
    /// once, and need not be kept in memory.
    fine: HashMap<i64, Vec<FineSketch>>,
}

impl WorkingSet<'_> {
    /// Adds the new sketches of a record that has changed, given its index keys before and after.
    pub(super) fn note_sketches(&mut self, id: RecordId, before: &[IndexKey], after: &[IndexKey]) {
        let added = missing_from(after, before).filter(|key| key.space == Space::Sketches);
        let sketches = self.sketches.entry(id.domain()).or_default();
        sketches.all.extend(added.map(|key| (key.key, id.0)));
        sketches.fine.remove(&id.0);
    }

    /// The records under a match key that have a value which one of the sieves lets through.
    pub fn lookup_by_sketch(
        &mut self,
        domain: &Domain,
        key: IndexKey,
        sieves: &[SketchFilter],
    ) -> Result<Vec<i64>, EngineError> {
        let mut sketches = self.sketches.remove(&domain.id).unwrap_or_default();
        if !std::mem::replace(&mut sketches.has_stored, true) {
            sketches.all.extend(self.facts.sketches(domain.id)?);
        }
        let mut near = Vec::new();
        for sieve in sieves {
            let passed = sketches.all.iter().filter(|(sketch, _)| sieve.may_match(Sketch(*sketch as u64)));
            near.extend(passed.map(|&(_, record)| record));
        }
        if near.len() > FEW_TO_COMPARE {
            let mut unsketched = Vec::new();
            let passes = |fine: &[FineSketch]| {
                sieves.iter().any(|sieve| fine.iter().any(|sketch| sieve.may_match_finely(sketch)))
            };
            near.retain(|&id| {
                let fine = sketches.fine.get(&id);
                unsketched.extend(fine.is_none().then_some(RecordId(id)));
                fine.is_some_and(|fine| passes(fine))
            });
            self.visit_uncached(&unsketched, |record| {
                let fine = record_sketches(domain, record, FineSketch::of);
                near.extend(passes(&fine).then_some(record.id.0));
                sketches.fine.insert(record.id.0, fine);
            })?;
        }
        self.sketches.insert(domain.id, sketches);
        let filed = self.items_under(key)?;
        near.retain(|record| filed.binary_search(record).is_ok());
        Ok(near)
    }

    /// Visits these records as they are now. Those that it has to read are not kept.
    fn visit_uncached(
        &mut self,
        ids: &[RecordId],
        mut visit: impl FnMut(&Record),
    ) -> Result<(), EngineError> {
        let (known, unread): (Vec<_>, Vec<_>) = ids.iter().partition(|id| self.records.contains_key(id));
        known.into_iter().filter_map(|id| self.known_record(id)).for_each(|record| visit(&record));
        for ids in unread.chunks(LARGE_LOOKUP) {
            self.facts.records(ids)?.iter().flatten().for_each(&mut visit);
        }
        Ok(())
    }
}
