//! Flows, their runs, their waiting items and their cross-references.

use std::collections::BTreeMap;

use crosstie_engine::{
    Outcome,
    flow::{Counts, Message, Run, RunState},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use utoipa::ToSchema;

use super::{WaitingRequest, shown};
use crate::{
    ItemState,
    access::{MASK, WITHHELD},
};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FlowView {
    pub name: String,
    pub last_run: Option<RunView>,
    pub queued: u64,
    pub deferred: u64,
    pub failed: u64,
    pub in_doubt: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RunView {
    pub id: String,
    pub state: RunState,
    pub started_at: String,
    pub finished_at: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    /// For a hub flow, what became of the rows that it read.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// What stopped it.
    pub error: Option<String>,
    /// Why the first few items failed.
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct MessageView {
    /// What to name it by: the source's ID, or in a hub flow the record's.
    pub key: String,
    pub state: ItemState,
    /// What it waits for, or the destination's refusal.
    pub reason: Option<String>,
    pub item: Json,
    /// For a create in doubt, what was sent.
    pub sent: Option<Json>,
    pub received_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CrossReferenceView {
    /// The ID in `from`.
    pub from_id: String,
    /// The ID in `to`.
    pub id: String,
    /// The thing has been deleted.
    #[serde(default)]
    pub end_dated: bool,
}

impl From<Run> for RunView {
    fn from(
        Run { number, state, started_at, finished_at, counts, outcomes, error, failures, warnings }: Run,
    ) -> Self {
        let (id, started_at, finished_at) = (number.to_string(), started_at.to_string(), shown(finished_at));
        Self { id, state, started_at, finished_at, counts, outcomes, error, failures, warnings }
    }
}

impl RunView {
    /// Without what other systems said, which may quote any value.
    pub(crate) fn withheld(mut self) -> Self {
        self.error
            .iter_mut()
            .chain(&mut self.failures)
            .chain(&mut self.warnings)
            .for_each(|text| *text = WITHHELD.into());
        self
    }
}

impl MessageView {
    /// An item is in another system's shape, so which of its values are masked cannot be told.
    pub(crate) fn withheld(self) -> Self {
        let (reason, sent) = (self.reason.map(|_| WITHHELD.into()), self.sent.map(|_| MASK.into()));
        Self { item: MASK.into(), reason, sent, ..self }
    }

    pub(crate) fn of(state: ItemState, message: Message) -> Self {
        Self {
            key: message.key.to_string(),
            state,
            reason: shown(message.reason),
            item: message.item,
            sent: message.doubt.map(|doubt| doubt.payload),
            received_at: shown(Some(message.received_at)),
        }
    }

    pub(crate) fn of_request(state: ItemState, request: WaitingRequest) -> Self {
        Self {
            item: json!({"op": request.op, "record": request.record, "entity_id": request.entity_id}),
            key: request.record,
            state,
            reason: request.reason.filter(|_| state == ItemState::Failed).or(Some(request.message)),
            sent: None,
            received_at: None,
        }
    }
}
