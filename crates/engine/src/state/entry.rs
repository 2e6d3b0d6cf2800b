//! Quarantine entries, and the problems that put entities there.

use crosstie_model::{Domain, EntryId, Moment, Raw, RawEntity, RecordId, SourceId, Text, TransactionId};
use minicbor::{Decode, Encode};

use super::{Clock, Identity, Nuance, Via, coded};
use crate::EntityKey;

/// An entity in quarantine.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Entry {
    #[n(0)]
    pub id: EntryId,
    /// None where the entry comes from an acknowledgement.
    #[n(1)]
    pub transaction: Option<TransactionId>,
    #[n(2)]
    pub source: SourceId,
    #[n(3)]
    pub identity: Option<Identity>,
    #[n(4)]
    pub entity: RawEntity,
    #[n(5)]
    pub problem: Problem,
    #[n(6)]
    pub opened_at: Moment,
    #[n(7)]
    pub clock: Clock,
    /// The record that the entity is linked to.
    #[n(8)]
    pub linked: Option<RecordId>,
    /// Index keys of the links that the entity's unresolved references name.
    #[n(9)]
    pub(crate) watches: Vec<i64>,
    /// Index keys under which the records that it would match can find it.
    #[n(10)]
    pub(crate) match_keys: Vec<i64>,
    #[n(11)]
    pub resolved: Option<Resolved>,
    #[n(12)]
    pub corrections: Vec<Correction>,
    #[n(13)]
    pub(crate) decision: StewardDecision,
    /// Values that a steward typed into the entry, and that the source has replaced since. They are listed as
    /// conflicts once the entity has a record.
    #[n(14)]
    #[cbor(default)]
    pub(crate) overruled: RawEntity,
    /// For a repeated ID, a number that rises each time the row is seen. It shows whether the latest read still had
    /// the row.
    #[n(15)]
    #[cbor(default)]
    pub sighting: u64,
}

/// What a steward has decided about an entity. It is kept if the entity then has to wait for another reason, so
/// that nobody is asked twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct StewardDecision {
    #[n(0)]
    pub placement: Placement,
    #[n(1)]
    pub is_approved: bool,
    /// A steward has moved it from an end-dated record. Some of its values may only be ones that the hub sent it
    /// from there, so they do not win by its source's rank alone.
    #[n(2)]
    #[cbor(default)]
    pub has_moved: bool,
}

/// Which record the entity is to go to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub(crate) enum Placement {
    #[default]
    #[n(0)]
    ByRules,
    #[n(1)]
    NewRecord,
    #[n(2)]
    On(#[n(0)] RecordId),
}

/// A field that a steward has edited, with what the source had sent for it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Correction {
    #[n(0)]
    pub field: Text,
    #[n(1)]
    pub sent: Option<Raw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Resolved {
    #[n(0)]
    pub how: Resolution,
    #[n(1)]
    pub at: Moment,
}

/// Why an entity cannot be incorporated.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Problem {
    #[n(0)]
    pub cause: Cause,
    #[n(1)]
    pub field: Option<Text>,
    #[n(2)]
    pub message: Text,
    #[n(3)]
    pub candidates: Vec<RecordId>,
    /// The entities that must be linked before this one can go on.
    #[n(4)]
    pub awaits: Vec<EntityKey>,
    #[n(5)]
    pub nuance: Option<Nuance>,
    /// The position, among the domain's match rules, of the one that found the candidates.
    #[n(6)]
    pub rule: Option<usize>,
    /// How many more records its rule led to, which were not looked at.
    #[n(7)]
    #[cbor(default)]
    pub more_candidates: u32,
}

coded! {
    Cause {
        MissingId = 0 "missing_id",
        UnknownField = 1 "unknown_field",
        InvalidValue = 2 "invalid_value",
        RequiredField = 3 "required_field",
        PossibleDuplicate = 4 "possible_duplicate",
        MultipleMatches = 5 "multiple_matches",
        MatchReferenceUnknown = 6 "match_reference_unknown",
        ReferenceUnknown = 7 "reference_unknown",
        OutrankedReference = 8 "outranked_reference",
        RecordEndDated = 9 "record_end_dated",
        LinkConflict = 10 "link_conflict",
        QualityRule = 11 "quality_rule",
        ApprovalRequired = 12 "approval_required",
        PossibleMatch = 13 "possible_match",
        /// Its ID may have been given to another thing than the one it was linked as.
        IdReused = 14 "id_reused",
        /// It may be a copy that another hub made, or that this hub made before it was restored from a backup.
        UnknownOrigin = 15 "unknown_origin",
        /// An earlier row of its file has the same ID.
        RepeatedId = 16 "repeated_id",
    }
}

coded! {
    Resolution {
        Resubmitted = 0 "resubmitted",
        Superseded = 1 "superseded",
        Deleted = 2 "deleted",
        Approved = 3 "approved",
        Rejected = 4 "rejected",
    }
}

impl Cause {
    /// Whether the hub resubmits such an entity by itself, once what it waits for has arrived.
    pub fn ends_by_itself(self) -> bool {
        matches!(self, Self::ReferenceUnknown | Self::MatchReferenceUnknown)
    }

    /// Whether the entity is worth retrying once it has a link, because the trouble may have been only that the hub
    /// did not know its record.
    pub(crate) fn ends_with_a_link(self) -> bool {
        matches!(
            self,
            Self::PossibleDuplicate
                | Self::PossibleMatch
                | Self::MultipleMatches
                | Self::RequiredField
                | Self::IdReused
                | Self::UnknownOrigin
        )
    }
}

impl Problem {
    pub(crate) fn new(cause: Cause, message: String) -> Self {
        Self {
            cause,
            field: None,
            message: message.into(),
            candidates: Vec::new(),
            awaits: Vec::new(),
            nuance: None,
            rule: None,
            more_candidates: 0,
        }
    }

    pub(crate) fn in_field(cause: Cause, field: &str, message: String) -> Self {
        Self { field: Some(field.into()), ..Self::new(cause, message) }
    }

    /// Updates the problem with what a retry has found. For a row of unknown origin, a flow names the candidates,
    /// and a retry finds none, so the earlier ones are kept.
    pub(crate) fn renewed(&self, found: Self) -> Self {
        let is_unnamed = found.cause == Cause::UnknownOrigin && found.candidates.is_empty();
        if is_unnamed { found.naming(self.candidates.clone()) } else { found }
    }

    /// Adds that the search for candidates stopped with this many records still untried.
    pub(crate) fn among(self, more_candidates: usize) -> Self {
        if more_candidates == 0 {
            return self;
        }
        let message = format!(
            "{} Up to {more_candidates} other records match it too. If they only share a filler value, add it to the \
             domain's placeholders.",
            self.message
        );
        Self { message: message.into(), more_candidates: more_candidates as u32, ..self }
    }

    pub(crate) fn naming(self, candidates: Vec<RecordId>) -> Self {
        Self { candidates, ..self }
    }
}

impl Entry {
    pub fn is_open(&self) -> bool {
        self.resolved.is_none()
    }

    /// Whether it is a row from a flow's list that has no link.
    pub fn is_unlinked_row(&self) -> bool {
        let via = Via::of(&self.entity);
        self.linked.is_none() && self.entity_key().is_some() && via.is_some_and(Via::is_listed)
    }

    /// Whether the learned matcher could not decide on it. Scores change as records gain entities and are merged,
    /// so such an entry may resolve by itself.
    pub(crate) fn waits_on_a_score(&self, domain: &Domain) -> bool {
        domain.learned.is_some()
            && matches!(self.problem.cause, Cause::PossibleMatch | Cause::MultipleMatches)
    }

    /// The entity whose next version supersedes this entry. A link conflict and a repeated ID have none.
    pub(crate) fn entity_key(&self) -> Option<EntityKey> {
        let identity = self
            .identity
            .as_ref()
            .filter(|_| !matches!(self.problem.cause, Cause::LinkConflict | Cause::RepeatedId))?;
        Some(EntityKey { domain: self.id.domain(), source: self.source, key: identity.key.clone() })
    }
}
