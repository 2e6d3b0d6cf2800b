//! What became of an entity, at first and later.

use crosstie_model::{EntryId, Moment, RecordId, Text, TransactionId};
use minicbor::{Decode, Encode};

use super::{Cause, Problem, Resolution, coded};

/// What became of one entity. Quarantine is a verdict too, not an error: the hub did its job.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Verdict {
    #[n(0)]
    pub outcome: Outcome,
    #[n(1)]
    pub entity_id: Option<Text>,
    #[n(2)]
    pub record: Option<RecordId>,
    /// The fields whose news rankings refused.
    #[n(3)]
    pub rejected_fields: Vec<Text>,
    #[n(4)]
    pub entry: Option<EntryId>,
    #[n(5)]
    pub cause: Option<Cause>,
    /// What its entry would have said. Only a staged entity has this, since it has no entry.
    #[n(6)]
    pub problem: Option<Box<Problem>>,
    #[n(7)]
    pub nuance: Option<Nuance>,
}

coded! {
    /// What tells apart the cases of one outcome or one cause.
    Nuance {
        /// A new link changed values too.
        ChangedValues = 0 "changed_values",
        MissingKey = 1 "missing_key",
        RepeatedKey = 2 "repeated_key",
        /// What waits for approval is an update.
        OfUpdate = 3 "of_update",
        /// What waits is a delete.
        OfDelete = 4 "of_delete",
    }
}

coded! {
    Outcome {
        Created = 0 "created",
        /// A new link to an existing record, whether or not values changed.
        Linked = 1 "linked",
        Updated = 2 "updated",
        Unchanged = 3 "unchanged",
        /// There was news, and rankings refused it.
        Rejected = 4 "rejected",
        EndDated = 5 "end_dated",
        Unlinked = 6 "unlinked",
        Ignored = 7 "ignored",
        Stale = 8 "stale",
        Quarantined = 9 "quarantined",
        /// Its source merged it into another entity.
        Merged = 10 "merged",
    }
}

impl Verdict {
    pub fn new(outcome: Outcome, entity_id: Option<Text>, record: Option<RecordId>) -> Self {
        Self {
            outcome,
            entity_id,
            record,
            rejected_fields: Vec::new(),
            entry: None,
            cause: None,
            problem: None,
            nuance: None,
        }
    }
}

/// Something that happened to a transaction after its first verdict.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TransactionEvent {
    #[n(0)]
    pub transaction: TransactionId,
    /// Orders a transaction's events.
    #[n(1)]
    pub serial: u64,
    #[n(2)]
    pub at: Moment,
    #[n(3)]
    pub what: EventDetail,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum EventDetail {
    /// The entity was tried again, with this verdict.
    #[n(0)]
    Decided(#[n(0)] Verdict),
    /// Its entry was closed, and the entity was not tried again.
    #[n(1)]
    Closed(#[n(0)] Resolution),
}
