use crosstie_model::{
    ConflictId, DeliveryId, EntryId, FieldId, Fields, Moment, RecordId, Reference, Text, Value,
};
use minicbor::{Decode, Encode};

use super::{Op, RequestKey, Side, Slot};

/// Where one replica's request stands. Its content is not kept: that is worked out when it is fetched.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Outbox {
    /// Part of each request's key, so that a key is not used again when a value comes back.
    #[n(0)]
    pub round: u32,
    #[n(1)]
    pub status: Option<RequestStatus>,
    #[n(2)]
    pub in_flight: Option<Box<InFlightWrite>>,
    #[n(3)]
    pub failure: Option<Box<Failure>>,
    #[n(4)]
    pub instruction: Option<Instruction>,
    #[n(5)]
    pub waivers: Vec<Waiver>,
    #[n(6)]
    pub unanswered: Option<Box<Unanswered>>,
}

/// What unanswered writes carried, which may be made after all.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Unanswered {
    #[n(0)]
    pub values: Fields<Vec<Value>>,
    /// A read that begins after this time shows them, if any ever does.
    #[n(1)]
    pub shown_by: Moment,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct RequestStatus {
    /// The request's place in line, taken when it first fell due.
    #[n(0)]
    pub ticket: u64,
    #[n(1)]
    pub op: Op,
    #[n(2)]
    pub progress: Progress,
    /// When it took its ticket.
    #[n(3)]
    pub since: Moment,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Progress {
    #[n(0)]
    Ready,
    #[n(1)]
    Held(#[n(0)] Box<Hold>),
    #[n(2)]
    InFlight,
    /// It returns at this time, or, with none, waits for a steward or a change.
    #[n(3)]
    Failed(#[n(0)] Option<Moment>),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Hold {
    /// The destination has no ID for what this field refers to.
    #[n(0)]
    ReferenceUnlinked(#[n(0)] FieldId, #[n(1)] Reference),
    #[n(1)]
    AwaitingLink,
    /// The destination's own copy may be what waits in this entry.
    #[n(2)]
    QuarantinedMatch(#[n(0)] EntryId),
    #[n(3)]
    PossibleEcho(#[n(0)] DeliveryId),
    /// The channel's `when` could not be evaluated, for this reason.
    #[n(4)]
    ConditionFailed(#[n(0)] Text),
    /// The delete of a record that this live one requires.
    #[n(5)]
    RequiredBy(#[n(0)] RecordId),
    /// The create or restore of a record whose enforced reference is to something that has been deleted.
    #[n(6)]
    ReferenceDeleted(#[n(0)] FieldId, #[n(1)] Reference),
    /// The entity that would be written to waits in this entry, and may be another record.
    #[n(7)]
    EntityInDoubt(#[n(0)] EntryId),
}

impl Hold {
    pub fn code(&self) -> &'static str {
        match self {
            Self::ReferenceUnlinked(..) | Self::ReferenceDeleted(..) => "reference_unlinked",
            Self::AwaitingLink => "awaiting_link",
            Self::QuarantinedMatch(_) | Self::EntityInDoubt(_) => "quarantined_match",
            Self::PossibleEcho(_) => "possible_echo",
            Self::ConditionFailed(_) => "condition_failed",
            Self::RequiredBy(_) => "required_by",
        }
    }

    /// Whether it lasts until someone changes a record. Other holds end as traffic goes on.
    pub fn needs_a_person(&self) -> bool {
        matches!(self, Self::RequiredBy(_) | Self::ReferenceDeleted(..))
    }
}

/// A request that has been fetched and not yet acknowledged.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct InFlightWrite {
    #[n(0)]
    pub key: RequestKey,
    #[n(1)]
    pub op: Op,
    /// The record's version at the fetch.
    #[n(2)]
    pub version: u32,
    /// What the source will hold once it has written the request.
    #[n(3)]
    pub values: Fields,
    /// The same fields as the record had them.
    #[n(4)]
    pub golden: Fields,
    /// The fields that the source's entities have carried since the fetch.
    #[n(5)]
    pub reported: Fields<()>,
    /// What their news replaced, in case it proves to be the echo of an altered write.
    #[n(6)]
    pub displaced: Fields<Displaced>,
    /// For a create, the values that an entity replaced because it was taken for that create's echo.
    /// Should it prove not to be, its source never saw them.
    #[n(7)]
    pub presumed_seen: Fields<Side>,
    /// The tidied forms of its values that entities have shown since the fetch. If the write then fails, they were edits.
    #[n(8)]
    #[cbor(default)]
    pub tidied: Fields,
    /// The latest time, by the source's clock, that the hub knew of at the fetch.
    #[n(9)]
    pub latest_time: Option<Moment>,
    /// The fields in which the record has kept its value against the source's since the fetch.
    #[n(10)]
    #[cbor(default)]
    pub refused: Fields<()>,
    /// The fields that an entity has shown changed to this update's values. If it then fails, users made those edits.
    #[n(11)]
    #[cbor(default)]
    pub echoed: Fields<()>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Displaced {
    #[n(0)]
    pub slot: Option<Slot>,
    /// The value that replaced it, in the source's terms and in the record's.
    #[n(1)]
    pub theirs: Value,
    #[n(2)]
    pub golden: Value,
    #[n(3)]
    pub conflict: Option<ConflictId>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Failure {
    #[n(0)]
    pub key: RequestKey,
    #[n(1)]
    pub op: Op,
    /// The version of the record that failed. A later one is tried at once.
    #[n(2)]
    pub version: u32,
    #[n(3)]
    pub attempts: u32,
    #[n(4)]
    pub retry_at: Option<Moment>,
    #[n(5)]
    pub error: Text,
}

/// What has been said of the request, mostly by a steward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum Instruction {
    /// Send nothing while the record is at this version.
    #[n(0)]
    Drop(#[n(0)] u32),
    /// Send every field, whatever the view says.
    #[n(1)]
    Resend,
    /// Send the delete of this version, though live records require it.
    #[n(2)]
    DeleteAnyway(#[n(0)] u32),
    /// Resend once the request that is in flight has been written.
    #[n(3)]
    ResendNext,
    /// Resend if the record has another version than this, whose update failed but may have been made.
    #[n(4)]
    ResendIfChanged(#[n(0)] u32),
}

/// Leave for a request to go without an enforced reference, while the field keeps this value.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Waiver {
    #[n(0)]
    pub field: FieldId,
    #[n(1)]
    pub value: Value,
    #[n(2)]
    pub term: WaiverTerm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum WaiverTerm {
    /// The hub's own, to break a cycle of creates.
    #[n(0)]
    OneRequest,
    /// A steward's.
    #[n(1)]
    Lasting,
}

impl Outbox {
    /// Whether a steward has dropped the request for this version of its record.
    pub(crate) fn is_dropped(&self, version: u32) -> bool {
        self.instruction == Some(Instruction::Drop(version))
    }

    pub fn hold(&self) -> Option<&Hold> {
        match &self.status.as_ref()?.progress {
            Progress::Held(hold) => Some(hold),
            _ => None,
        }
    }
}
