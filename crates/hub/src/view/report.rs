//! The reports of long operations: a deployment, a load, pruning, verifying and a resend.

use std::collections::BTreeMap;

use crosstie_engine::{Cause, Entry, Outcome};
use crosstie_model::{Impact, Moment};
use serde::Serialize;
use utoipa::ToSchema;

use super::shown;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Plan {
    /// The version that the model has, or would have.
    pub version: u32,
    pub changes: Vec<String>,
    /// For each domain whose stored data has to be worked on, how much: `requests`, `indexes` or `records`. Nothing in the
    /// repository is processed meanwhile.
    #[schema(value_type = BTreeMap<String, String>)]
    pub impact: BTreeMap<String, Impact>,
    pub warnings: Vec<String>,
    /// What deploying it drops, each with a count. Unless this is empty, it needs `allow_data_loss`.
    pub losses: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct LoadReport {
    pub entities: u64,
    /// Each entity's first outcome.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// Entities that are on disk, and wait because their source is paused.
    pub queued: u64,
    /// What was still in quarantine when the load ended.
    pub quarantined: Vec<QuarantineGroup>,
}

/// Entries with one cause and field. The ID and the message are those of the first.
#[derive(Clone, Debug, Serialize)]
pub struct QuarantineGroup {
    pub cause: Cause,
    pub field: Option<String>,
    pub count: u64,
    pub entity_id: Option<String>,
    pub message: String,
}

/// How many rows of each log were past their retention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Pruned {
    pub batches: u64,
    pub deliveries: u64,
    pub quarantine: u64,
    pub events: u64,
    pub audit: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verification {
    pub records: u64,
    pub entries: u64,
    pub fault_count: u64,
    /// The first hundred.
    pub faults: Vec<String>,
}

impl QuarantineGroup {
    pub(crate) fn like(entry: &Entry) -> Self {
        Self {
            cause: entry.problem.cause,
            field: shown(entry.problem.field.as_ref()),
            count: 0,
            entity_id: shown(entry.identity.as_ref().map(|identity| &identity.id)),
            message: entry.problem.message.to_string(),
        }
    }
}

/// What came of sending many records to one source again.
#[derive(Clone, Debug, Serialize, ToSchema, minicbor::Encode, minicbor::Decode)]
pub struct ResendReport {
    /// It counts the resends to this source.
    #[n(0)]
    pub number: u64,
    #[schema(value_type = String)]
    #[n(1)]
    pub started_at: Moment,
    #[schema(value_type = String)]
    #[n(2)]
    pub ended_at: Moment,
    /// How many were selected, the refused ones included.
    #[n(3)]
    pub records: u64,
    /// How many could not be, because a request of theirs was in flight, or an ID named no such record.
    #[n(4)]
    pub refused: u64,
    /// The first of those.
    #[n(5)]
    pub refused_records: Vec<String>,
}
