//! What the hub remembers of a deleted entity that has no link.

use crosstie_model::{DeliveryId, Moment, RecordId, TransactionId};
use minicbor::{Decode, Encode};

use super::Identity;

/// The delete of an entity that has no link.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Tombstone {
    /// None where its record was purged.
    #[n(0)]
    pub transaction: Option<TransactionId>,
    #[n(1)]
    pub at: Option<Moment>,
    /// The delivery then in flight, whose acknowledgement may yet name this entity.
    #[n(2)]
    pub delivery: Option<DeliveryId>,
    /// The entity that its source merged it into, for which its ID now stands.
    #[n(3)]
    pub merged_into: Option<Identity>,
    /// The record that was restored under another ID of this source's. The old ID still stands for it.
    #[n(4)]
    pub copy_of: Option<RecordId>,
    /// Its source only deleted it. It was the hub that took `merged_into` for the same thing under a new ID.
    #[n(5)]
    #[cbor(default)]
    pub is_merge_inferred: bool,
}
