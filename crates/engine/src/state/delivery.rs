//! A delivery: the requests that a destination has fetched together, and will acknowledge together.

use std::fmt;

use crosstie_model::{DeliveryId, Fields, Moment, RecordId, SourceId, Text};
use minicbor::{Decode, Encode};

use super::{Digest, coded};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Delivery {
    #[n(0)]
    pub id: DeliveryId,
    #[n(1)]
    pub source: SourceId,
    #[n(2)]
    pub fetched_at: Moment,
    /// Emptied by the acknowledgement.
    #[n(3)]
    pub requests: Vec<Request>,
    #[n(4)]
    pub acknowledged_at: Option<Moment>,
    /// The requests that its acknowledgement called written.
    #[n(5)]
    #[cbor(default)]
    pub delivered: Vec<Delivered>,
}

/// What is kept of a request after its acknowledgement. It has no value and no entity ID, so a purge need not find
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Delivered {
    #[n(0)]
    pub record: RecordId,
    #[n(1)]
    pub op: Op,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Request {
    #[n(0)]
    pub key: RequestKey,
    #[n(1)]
    pub op: Op,
    #[n(2)]
    pub record: RecordId,
    #[n(3)]
    pub entity_id: Option<Text>,
    #[n(4)]
    pub fields: Fields,
    /// Its record was purged after the fetch. It has no fields, and is not handed out again.
    #[n(5)]
    pub is_erased: bool,
    /// When its record last changed. None in a delivery that 0.1.0 made.
    #[n(6)]
    pub changed_at: Option<Moment>,
    /// For a delete on a `full` channel, what the record held. These values are not to be written.
    #[n(7)]
    #[cbor(default)]
    pub last_fields: Fields,
}

/// An idempotency key. It stays the same while the request's content does, and is never used again once the request
/// has succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct RequestKey(pub Digest);

impl fmt::Display for RequestKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0.0))
    }
}

coded! {
    Op {
        Create = 0 "create",
        Update = 1 "update",
        Delete = 2 "delete",
        /// Brings a deleted entity back, with a create's fields.
        Restore = 3 "restore",
    }
}

impl Op {
    /// Whether the destination has no such entity until the request is written.
    pub(crate) fn makes_entity(self) -> bool {
        matches!(self, Self::Create | Self::Restore)
    }
}
