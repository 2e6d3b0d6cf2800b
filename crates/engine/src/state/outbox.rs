//! The stored state of one replica's request: due, held, in flight or failed.

use crosstie_model::{
    ConflictId, DeliveryId, EntryId, FieldId, Fields, Moment, RecordId, Reference, Text, Value,
};
use minicbor::{Decode, Encode};

use super::{Op, RequestKey, Side, Slot};

/// Where one replica's request stands. Its content is not kept: that is worked out when it is fetched.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Outbox {
    /// How many requests have succeeded. It is part of each request's key, so that phone=1 gets a new key when it
    /// is sent again after phone=2.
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

/// The values of writes that got no answer, and that the destination may still make.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Unanswered {
    #[n(0)]
    pub values: Fields<Vec<Value>>,
    /// If the destination makes those writes at all, a read that begins after this time shows them.
    #[n(1)]
    pub shown_by: Moment,
}

/// A request that is due: what it does, where it is in line, and how far it has come.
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
    /// It is retried at this time. With none, it waits for a steward or for a change to the record.
    #[n(3)]
    Failed(#[n(0)] Option<Moment>),
}

/// Why a request that is due may not be fetched yet.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Hold {
    /// The destination has no ID for what this field refers to.
    #[n(0)]
    ReferenceUnlinked(#[n(0)] FieldId, #[n(1)] Reference),
    #[n(1)]
    AwaitingLink,
    /// The destination may have the record already, as the entity that waits in this entry.
    #[n(2)]
    QuarantinedMatch(#[n(0)] EntryId),
    #[n(3)]
    PossibleEcho(#[n(0)] DeliveryId),
    /// The channel's `when` could not be evaluated, for this reason.
    #[n(4)]
    ConditionFailed(#[n(0)] Text),
    /// The record is deleted, but this live record still requires it.
    #[n(5)]
    RequiredBy(#[n(0)] RecordId),
    /// The request is a create or a restore, and the enforced reference in this field is to something that has been
    /// deleted.
    #[n(6)]
    ReferenceDeleted(#[n(0)] FieldId, #[n(1)] Reference),
    /// The entity that would be written to waits in this entry, and may belong to another record.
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
    /// The same fields in the record's terms, as they were at the fetch.
    #[n(4)]
    pub golden: Fields,
    /// The fields that the source's entities have carried since the fetch.
    #[n(5)]
    pub reported: Fields<()>,
    /// What the source's news has replaced in the record since the fetch. If the acknowledgement shows that the
    /// news was only the source's altered form of this write, it is put back.
    #[n(6)]
    pub displaced: Fields<Displaced>,
    /// For a create, the record's values that an entity replaced without a conflict, because it was taken for the
    /// create's echo and so to have seen them. If it proves not to be the echo, they are listed.
    #[n(7)]
    pub presumed_seen: Fields<Side>,
    /// The tidied forms of its values, such as `ADA` for `Ada`, that entities have shown since the fetch. If the
    /// write then fails, users typed them.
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

/// A field of the record, as it was before news replaced it while a write was in flight.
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

/// An override of what would otherwise be sent. Most come from a steward.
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
    /// The update of this version failed, but may have been made all the same. Resend once the record has another
    /// version.
    #[n(4)]
    ResendIfChanged(#[n(0)] u32),
}

/// Permission for a request to go without an enforced reference, for as long as the field keeps this value.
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
    /// The hub gave it, to break a cycle of creates.
    #[n(0)]
    OneRequest,
    /// A steward gave it.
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
