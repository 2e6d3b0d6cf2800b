//! What an action or a match would do, for a steward who has yet to decide.

use crosstie_engine::{Record, Replica};
use crosstie_model::Fields;

use super::{EntryView, JsonFields, RecordView, WaitingRequest};
use crate::{EntryAction, access::Masker};

/// What an action on a record would do.
#[derive(Clone, Debug)]
pub struct Preview {
    pub record: RecordView,
    /// The record that a split would make. Its ID may yet go to another.
    pub split_off: Option<RecordView>,
    /// Every request that the changed records would then have.
    pub requests: Vec<DueRequest>,
    /// False if more records would change than were looked at.
    pub is_whole: bool,
}

#[derive(Clone, Debug)]
pub struct DueRequest {
    pub source: String,
    pub request: WaitingRequest,
    /// References are the destination's own IDs.
    pub fields: JsonFields,
}

/// A quarantine entry, with what a steward needs to decide it.
#[derive(Clone, Debug)]
pub struct EntryReview {
    pub domain: String,
    pub entry: EntryView,
    pub candidates: Vec<Candidate>,
    /// The actions that the caller could take now. Whether it can be linked is told for each candidate.
    pub actions: Vec<EntryAction>,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub record: RecordView,
    /// The entity is linked to it already.
    pub is_own: bool,
    /// The fields that the entity carries with another value, however that is spelt. Never a masked one.
    pub differs: Vec<String>,
    pub can_link: bool,
    /// By the domain's learned matcher, as the record is now.
    pub scoring: Option<crate::Scoring>,
}

impl DueRequest {
    pub(crate) fn of(masker: Masker, record: &Record, replica: &Replica, fields: &Fields) -> Option<Self> {
        Some(Self {
            source: masker.model.source_name(replica.source).into(),
            request: WaitingRequest::of_replica(masker, record, replica)?,
            fields: masker.theirs(fields),
        })
    }
}

/// The records that an entity would be taken for.
#[derive(Clone, Debug)]
pub struct MatchPreviewView {
    /// The entity is linked already, and its one hit is then its own record.
    pub is_linked: bool,
    pub rule: Option<String>,
    /// Up to ten.
    pub hits: Vec<MatchHitView>,
    /// What its quarantine entry would say.
    pub problem: Option<(crate::Cause, String)>,
}

#[derive(Clone, Debug)]
pub struct MatchHitView {
    pub record: RecordView,
    /// The source has another entity on it, and may not have two.
    pub is_taken: bool,
    pub likenesses: Vec<crate::Likeness>,
}
