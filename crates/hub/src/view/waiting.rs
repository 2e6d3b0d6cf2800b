//! Backlogs, and the chains of what waits for what.

use crosstie_engine::Queue;

use super::WaitingRequest;

/// What something waits for, what that waits for, and so on.
#[derive(Clone, Debug, Default)]
pub struct WaitChain {
    pub obstacles: Vec<WaitReason>,
    /// Whether the last is the root cause. If not, the chain goes on from there.
    pub is_whole: bool,
}

#[derive(Clone, Debug)]
pub struct WaitReason {
    pub message: String,
    /// Set if what is waited for is another request to the same destination.
    pub request: Option<WaitingRequest>,
}

#[derive(Clone, Debug)]
pub struct PendingReference {
    pub record: String,
    pub field: String,
    /// The ID that it names.
    pub id: String,
    pub chain: WaitChain,
}

/// One kind of thing that waits, in one domain.
#[derive(Clone, Debug)]
pub struct Backlog {
    pub domain: String,
    /// None for what is not one source's.
    pub source: Option<String>,
    pub kind: BacklogKind,
    pub count: u64,
    pub age: Option<Age>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BacklogKind {
    Batches,
    Quarantine,
    Requests(Queue),
    PendingReferences,
    Conflicts,
    Disputes,
}

/// How many seconds the oldest has waited.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    Exactly(f64),
    AtLeast(f64),
}

impl Age {
    pub fn seconds(self) -> f64 {
        match self {
            Self::Exactly(seconds) | Self::AtLeast(seconds) => seconds,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HourOfTraffic {
    pub since: String,
    pub until: String,
    /// Entities, those that were quarantined included.
    pub received: u64,
    pub quarantined: u64,
    pub delivered: u64,
}
