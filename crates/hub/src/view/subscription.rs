//! The event feed, and the state and results of subscriptions.

use std::collections::BTreeMap;

use crosstie_engine::Outcome;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EventPage {
    pub items: Vec<FeedEvent>,
    /// Never null: pass it as `cursor` to go on, now or later.
    pub next: String,
    /// How many events lie beyond `next`.
    pub behind: u64,
    /// The version of the repository's model. A new one may have other domains and fields.
    pub model: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FeedEvent {
    /// Such as `entity_created` or `relationship_deleted`.
    #[serde(rename = "type")]
    pub kind: String,
    pub domain: String,
    pub record: String,
    pub version: u32,
    pub at: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SubscriptionView {
    pub name: String,
    /// The repository that it reads.
    pub publisher: String,
    /// Whether that is in another hub.
    pub remote: bool,
    pub state: SubscriptionState,
    /// Its cursor in the publisher's feed. Null until it has one.
    pub position: Option<String>,
    /// How many of the publisher's events it has yet to read, as far as is known.
    pub lag: u64,
    /// Sets of posted events and of follow-ups that wait.
    pub queued: u64,
    /// For each domain that it imports into.
    pub counts: BTreeMap<String, ImportCounts>,
    /// Null once it has got past it.
    pub last_error: Option<String>,
    pub failing_since: Option<String>,
    pub retry_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubscriptionState {
    CatchingUp,
    Following,
    /// It does not follow, and takes the events that are posted to it.
    Listening,
    /// Its source is paused in one of its domains.
    Paused,
    Failing,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ImportCounts {
    /// Links, those of end-dated records included.
    pub subscribed: u64,
    pub quarantined: u64,
}

/// What one run of a subscription brought in.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct SubscriptionRun {
    pub outcomes: BTreeMap<Outcome, u64>,
    pub error: Option<String>,
}

/// What became of a publisher's record that was asked for, or given up.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SubscribeResult {
    pub subscribed: bool,
    /// The subscriber's record that it is or was linked to.
    pub record: Option<String>,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AcceptedEvents {
    pub accepted: usize,
    /// Those of an ignored type, and those whose `record` cannot be an ID.
    pub dropped: usize,
}
