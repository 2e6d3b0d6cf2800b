//! Who already has one of a destination's IDs, going by what the hub has stored.
//!
//! A look-up may find a row, and a create may be answered with an ID, that is another record's already. The hub reads
//! the records, entries and memos that are filed under the ID, and these rules say whose it is.

use crosstie_model::{RecordId, SourceId, Text};

use super::IdOwner;
use crate::{Cause, Entry, Record, Replica, ReplicaState, Seen, flow::Memo};

impl IdOwner {
    /// An open quarantine entry with one of these causes owns its entity's ID.
    pub const ENTRY_CAUSES: [Cause; 2] = [Cause::IdReused, Cause::UnknownOrigin];

    /// For a direct flow. `record` is the cross-reference that has the ID, and `from` is the flow's source.
    pub fn of_cross_reference(record: &Record, from: SourceId) -> Option<Self> {
        let link = record.links_of(from).next().filter(|_| record.is_live())?;
        Some(Self::Key(link.identity.id.trim().into()))
    }

    /// For a hub flow that reads. `replica` is the one of `record` whose link has the ID.
    pub fn of_link(record: &Record, replica: &Replica) -> Option<Self> {
        let link = replica.link()?;
        let (id, is_missing) = (record.id.to_string().into(), link.row.is_some_and(|row| row.is_missing));
        match record.is_live() {
            // If the row's delete waits for approval, giving its ID away would decide that in the steward's place.
            true if is_missing && link.quarantined.is_none() => Some(Self::Missing(id)),
            true => Some(Self::Key(id)),
            false => (!is_missing && !replica.is_deleted()).then_some(Self::Unchecked(id)),
        }
    }

    /// For a hub flow that reads, where no link owns the ID. `entry` is the open entry for that ID.
    pub fn of_entry(entry: &Entry) -> Option<Self> {
        Self::ENTRY_CAUSES.contains(&entry.problem.cause).then(|| Self::Entry(entry.id.to_string().into()))
    }

    /// For a mirror. `record` is the one that the ID leads to, as by [`record_still_given`].
    pub fn of_mirrored_row(record: &Record, mirror: SourceId) -> Option<Self> {
        record.has_mirrored_row(mirror).then(|| Self::Unchecked(record.id.to_string().into()))
    }
}

/// The record that a mirror last gave `id` to, unless that record has since been given another. `memo` is the one that
/// is kept under `last_given`.
///
/// Record R is created as row 7. The mirror loses that row, and R is created again as row 9. The ID 7 still leads to R,
/// but R's own memo says 9, so 7 is free.
pub fn record_still_given(id: &Text, last_given: &Text, memo: Option<&Memo>) -> Option<RecordId> {
    memo.filter(|memo| memo.id == *id).and(last_given.parse().ok())
}

/// Whether the hub knows a row from before, so that it cannot be the echo of a create in doubt. `replica` is the one
/// whose link has the row's ID. A deactivated row counts, since it still exists, and so does one that waits in
/// quarantine.
pub fn is_known_row(replica: Option<&Replica>, owner: Option<&IdOwner>) -> bool {
    let has_row = |replica: &Replica| {
        let is_deactivated = replica.row_evidence().is_some_and(|row| row.seen == Seen::Deactivated);
        replica.link().is_some() && (!replica.is_deleted() || is_deactivated)
    };
    replica.is_some_and(has_row) || matches!(owner, Some(IdOwner::Entry(_)))
}

impl Record {
    /// Whether a mirror has taken this record's create, and no delete since.
    pub fn has_mirrored_row(&self, mirror: SourceId) -> bool {
        self.replicas
            .iter()
            .any(|replica| replica.source == mirror && replica.state() == ReplicaState::Mirrored)
    }

    /// Whether the row that a create made for this record has yet to be identified. If not, a read has linked it
    /// meanwhile, and the doubt about that create is over. No read ever links a mirror's row.
    pub fn has_unclaimed_row(&self, source: SourceId) -> bool {
        let mut replicas = self.replicas.iter().filter(|replica| replica.source == source);
        replicas.any(|replica| replica.unclaimed_create().is_some() || replica.is_mirror())
    }
}
