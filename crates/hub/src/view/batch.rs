//! Batches, staging areas and transactions, as clients see them.

use std::collections::BTreeMap;

use crosstie_engine::{Cause, EventDetail, Nuance, Outcome, Resolution, TransactionEvent, Verdict};
use crosstie_model::{Moment, TransactionId};
use crosstie_store::{Batch, BatchKind};
use serde::Serialize;
use utoipa::ToSchema;

use super::shown;
use crate::{StagedId, access::Masker};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct BatchView {
    #[serde(flatten)]
    pub summary: BatchSummary,
    /// Each entity's first outcome, in batch order, as far as the batch has been processed.
    pub results: Vec<ResultView>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct BatchSummary {
    pub id: String,
    pub domain: String,
    pub source: String,
    /// The staging area that it is in. Its outcomes are then those that it would have had.
    pub staging: Option<String>,
    pub sent_by: String,
    pub state: BatchState,
    pub entities: u32,
    pub received_at: String,
    pub finished_at: Option<String>,
    pub outcomes: BTreeMap<Outcome, u32>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct AreaView {
    pub name: String,
    /// Their IDs, oldest first.
    pub batches: Vec<String>,
    pub entities: u64,
    pub outcomes: BTreeMap<Outcome, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BatchState {
    Queued,
    Processing,
    Done,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ResultView {
    pub entity_id: Option<String>,
    pub transaction: Option<String>,
    pub outcome: Outcome,
    pub record: Option<String>,
    pub cause: Option<Cause>,
    /// The quarantine entry, if it was quarantined.
    pub entry: Option<String>,
    /// The fields whose news rankings refused.
    pub rejected_fields: Vec<String>,
    /// For a staged entity, what its quarantine entry would have said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip)]
    pub nuance: Option<Nuance>,
}

/// An entity in a staging area, with the outcome that it would have had.
#[derive(Clone, Debug)]
pub struct StagedView {
    pub id: StagedId,
    pub staged_at: String,
    pub entity: serde_json::Value,
    pub result: ResultView,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct TransactionView {
    pub id: String,
    pub batch: String,
    pub domain: String,
    pub source: String,
    /// The latest.
    #[serde(flatten)]
    pub result: ResultView,
    /// Oldest first.
    pub events: Vec<EventView>,
}

/// An outcome, or the closing of the transaction's quarantine entry without one.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EventView {
    pub at: String,
    pub outcome: Option<Outcome>,
    pub cause: Option<Cause>,
    pub resolution: Option<Resolution>,
    #[serde(skip)]
    pub nuance: Option<Nuance>,
}

impl BatchView {
    pub(crate) fn of(masker: Masker, batch: &Batch, verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        let result = |(verdict, position)| ResultView::in_batch(masker, batch, position, verdict);
        Self {
            summary: BatchSummary::of(masker, batch),
            results: verdicts.into_iter().zip(0..).map(result).collect(),
        }
    }
}

impl BatchSummary {
    pub(crate) fn of(masker: Masker, batch: &Batch) -> Self {
        Self {
            id: batch.id.to_string(),
            domain: masker.domain.name.to_string(),
            source: masker.model.source_name(batch.source).into(),
            staging: if let BatchKind::Staged(area) = &batch.kind { shown(Some(area)) } else { None },
            sent_by: batch.sent_by.to_string(),
            state: match batch.done {
                _ if batch.kind == BatchKind::Cancelled => BatchState::Cancelled,
                _ if batch.is_done() => BatchState::Done,
                0 => BatchState::Queued,
                _ => BatchState::Processing,
            },
            entities: batch.size,
            received_at: batch.received_at.to_string(),
            finished_at: shown(batch.finished_at),
            outcomes: batch.outcomes.clone(),
        }
    }
}

impl AreaView {
    pub(crate) fn of(name: &str, batches: &[Batch]) -> Self {
        let mut area = Self { name: name.into(), ..Self::default() };
        for batch in batches {
            area.batches.push(batch.id.to_string());
            area.entities += u64::from(batch.size);
            batch.outcomes.iter().for_each(|(&outcome, &count)| {
                *area.outcomes.entry(outcome).or_default() += u64::from(count)
            });
        }
        area
    }
}

impl ResultView {
    pub(crate) fn in_batch(masker: Masker, batch: &Batch, position: u32, verdict: Verdict) -> Self {
        let transaction =
            (batch.kind == BatchKind::Sent).then_some(TransactionId { batch: batch.id, position });
        let message = verdict.problem.as_ref().map(|problem| masker.message(problem));
        Self { message, ..Self::of(transaction, verdict) }
    }

    pub(crate) fn of(transaction: Option<TransactionId>, verdict: Verdict) -> Self {
        Self {
            entity_id: shown(verdict.entity_id),
            transaction: shown(transaction),
            outcome: verdict.outcome,
            record: shown(verdict.record),
            cause: verdict.cause,
            entry: shown(verdict.entry),
            rejected_fields: verdict.rejected_fields.iter().map(ToString::to_string).collect(),
            message: None,
            nuance: verdict.nuance,
        }
    }
}

impl TransactionView {
    pub(crate) fn of(
        masker: Masker,
        batch: &Batch,
        id: TransactionId,
        first: Verdict,
        later: Vec<TransactionEvent>,
    ) -> Self {
        let mut latest = first.clone();
        let mut show = |(at, what): (Moment, _)| match what {
            EventDetail::Decided(verdict) => {
                latest = verdict;
                EventView {
                    at: at.to_string(),
                    outcome: Some(latest.outcome),
                    cause: latest.cause,
                    resolution: None,
                    nuance: latest.nuance,
                }
            }
            EventDetail::Closed(how) => EventView {
                at: at.to_string(),
                outcome: None,
                cause: None,
                resolution: Some(how),
                nuance: None,
            },
        };
        let mut events = vec![show((batch.received_at, EventDetail::Decided(first)))];
        events.extend(later.into_iter().map(|event| show((event.at, event.what))));
        Self {
            id: id.to_string(),
            batch: batch.id.to_string(),
            domain: masker.domain.name.to_string(),
            source: masker.model.source_name(batch.source).into(),
            result: ResultView::of(Some(id), latest),
            events,
        }
    }
}
