//! Quarantines a row whose ID an earlier row of the same file or read has, with other values. The earlier row
//! counts.
//!
//! The entry is not filed under that ID. Otherwise the earlier row would supersede it each time the file is read
//! again.

use crosstie_model::{EntryId, RawEntity, SourceId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::IncomingEntity;
use crate::{
    Cause, Digest, Engine, EngineError, Entry, Outcome, Problem, Resolution, Space, Verdict, state::next,
};

/// The index key of such an entry. It follows from the values, since one ID may have very many rows.
pub(crate) fn repeated_row_key(source: SourceId, row: &RawEntity) -> i64 {
    xxh3_64_with_seed(&Digest::of(row).0, source.0.into()) as i64
}

impl<'a> Engine<'a> {
    pub(super) fn set_row_aside(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        reason: &str,
    ) -> Result<Verdict, EngineError> {
        let (domain, source) = (incoming.domain, incoming.source);
        let mut row = incoming.entity.raw.clone();
        row.0.retain(|(name, _)| name.as_str() != RawEntity::SET_ASIDE);
        let problem = Problem::in_field(Cause::RepeatedId, "id", reason.into());
        let mut earlier = None;
        for id in self.set.lookup(Space::EntryOf.key(domain.id, repeated_row_key(source.id, &row)))? {
            let entry = self.set.entry(EntryId(id))?;
            let is_same =
                (entry.problem.cause, entry.source, &entry.entity) == (Cause::RepeatedId, source.id, &row);
            earlier = earlier.or(is_same.then_some(entry));
        }
        let transaction = Some(incoming.transaction_after(earlier.as_deref()));
        let entry = match earlier {
            Some(earlier) => Entry { problem, ..Entry::clone(&earlier) },
            None => self.new_entry(domain, source, row, problem),
        };
        let (id, identity) = (entry.id, incoming.entity.identity.clone());
        let sighting = next(&mut self.set.ledger(domain.id).serials.sightings);
        self.set.put_entry(Entry { transaction, identity, sighting, ..entry });
        Ok(Verdict {
            entry: Some(id),
            cause: Some(Cause::RepeatedId),
            ..incoming.verdict(Outcome::Quarantined, None)
        })
    }

    /// Closes entries whose rows a complete read no longer repeats.
    pub fn close_repeated_id_entries(&mut self, ids: &[EntryId]) -> Result<(), EngineError> {
        self.set.prefetch_entries(ids.iter().copied())?;
        for &id in ids {
            let entry = self.set.entry(id)?;
            if entry.is_open() {
                self.close_entry(&entry, Resolution::Superseded)?;
            }
        }
        Ok(())
    }
}
