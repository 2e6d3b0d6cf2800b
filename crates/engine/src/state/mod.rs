//! What the hub remembers. The numbers on the fields are the stored format: never reuse one.

mod clock;
mod delivery;
mod digest;
mod entry;
mod feed;
mod ledger;
mod outbox;
mod record;
mod replica;
mod row;
mod scoring;
mod subscription;
mod tombstone;
mod traffic;
mod verdict;

pub use clock::Clock;
pub(crate) use clock::ClockSkew;
pub use delivery::{Delivered, Delivery, Op, Request, RequestKey};
pub use digest::Digest;
pub use entry::{Cause, Correction, Entry, Problem, Resolution, Resolved};
pub(crate) use entry::{Placement, StewardDecision};
pub use feed::RecordEvent;
pub(crate) use ledger::next;
pub use ledger::{InFlightDelivery, Ledger, Serials, SourceLedger, SourceState, Tally};
pub use outbox::{
    Displaced, Failure, Hold, InFlightWrite, Instruction, Outbox, Progress, RequestStatus, Unanswered,
    Waiver, WaiverTerm,
};
pub use record::{Conflict, ConflictCause, Life, Record, SharedPeriod, Side, Slot, Stamp, Version};
pub use replica::{
    Dispute, DisputeKind, Identity, Link, LinkMove, LinkOrigin, QuarantinedEdits, Replica, ReplicaNumber,
    ReplicaState,
};
pub use row::{RowEvidence, Seen, Via};
pub use scoring::*;
pub(crate) use subscription::Membership;
pub use subscription::{AwaitedMatchKey, SubscriptionMark};
pub use tombstone::Tombstone;
pub use traffic::{Traffic, Volume};
pub use verdict::{EventDetail, Nuance, Outcome, TransactionEvent, Verdict};

/// An enum whose variants have names that scripts depend on, written out so that they survive a rename.
///
/// `$code` must be a `tt`. A `literal` reaches the derive macros wrapped in an invisible group, in which `utoipa`
/// does not see the rename, and the OpenAPI document would list `InFlight` for `in_flight`.
macro_rules! coded {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $number:literal $code:tt,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(minicbor::Encode, minicbor::Decode, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[cbor(index_only)]
        pub enum $name {
            $($(#[$each])* #[n($number)] #[serde(rename = $code)] $variant = $number,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$variant => $code,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.code().fmt(f)
            }
        }
    };
}
pub(crate) use coded;
