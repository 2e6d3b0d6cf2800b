//! What the feed stores of a change.

use crosstie_model::{EventType, RecordId};
use minicbor::{Decode, Encode};

/// An event of the feed.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct RecordEvent {
    #[n(0)]
    pub kind: EventType,
    #[n(1)]
    pub record: RecordId,
    #[n(2)]
    pub version: u32,
}
