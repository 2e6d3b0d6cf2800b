//! What a subscription remembers of the publisher's records, besides their links.

use crosstie_model::{DomainId, RecordId, SourceId};
use minicbor::{Decode, Encode};

/// What a subscription remembers of one publisher's record. Most records need none.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct SubscriptionMark {
    #[n(0)]
    pub(crate) membership: Membership,
    /// The record that it was linked to. If it comes in again it goes there, and makes no duplicate.
    #[n(1)]
    pub(crate) former: Option<RecordId>,
    /// It matched nothing, and is tried again when a record has one of these keys.
    #[n(2)]
    pub(crate) awaits: Vec<i64>,
    /// Relationships were left out because the publisher had end-dated it.
    #[n(3)]
    pub(crate) holds_relationships: bool,
}

impl SubscriptionMark {
    pub fn is_unsubscribed(&self) -> bool {
        self.membership == Membership::Unsubscribed
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(index_only)]
pub(crate) enum Membership {
    /// The subscription's own terms decide whether it is here.
    #[default]
    #[n(0)]
    Own,
    /// It came in only because a relationship needed it.
    #[n(1)]
    MissingEnd,
    #[n(2)]
    Unsubscribed,
}

/// One of a mark's `awaits`, as a row by which the publisher's record is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AwaitedMatchKey {
    pub domain: DomainId,
    pub source: SourceId,
    pub key: i64,
    /// The record's ID at the publisher.
    pub record: RecordId,
}
