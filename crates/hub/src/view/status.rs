//! A repository's counts, by domain and source.

use std::collections::BTreeMap;

use crosstie_engine::{Cause, Ledger, Outcome, Queue, SourceState, Space, Tally};
use crosstie_model::{Domain, Source};
use serde::Serialize;
use utoipa::ToSchema;

use super::{FlowView, SubscriptionView};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Status {
    /// Of the model.
    pub version: u32,
    /// Whether nothing that can be processed is left.
    pub idle: bool,
    pub domains: BTreeMap<String, DomainStatus>,
    pub flows: BTreeMap<String, FlowView>,
    pub subscriptions: BTreeMap<String, SubscriptionView>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DomainStatus {
    /// The live ones.
    pub records: u64,
    pub end_dated: u64,
    pub pending_references: u64,
    pub quarantined: u64,
    pub conflicts: u64,
    /// Records with a disputed field.
    pub disputed: u64,
    pub sources: BTreeMap<String, SourceStatus>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SourceStatus {
    pub state: SourceState,
    pub links: u64,
    pub queued_batches: u64,
    /// Open entries, by cause.
    pub quarantined: BTreeMap<Cause, u64>,
    /// By state. It is empty for a source with no channel.
    pub requests: BTreeMap<Queue, u64>,
    /// The first outcomes of all the entities that it has ever sent.
    pub outcomes: BTreeMap<Outcome, u64>,
}

/// How long the oldest thing in one queue has waited.
#[derive(Clone, Debug)]
pub struct QueueAge {
    pub domain: String,
    pub source: String,
    /// `batches`, `quarantine`, or a state of requests.
    pub queue: &'static str,
    pub seconds: f64,
}

impl DomainStatus {
    /// `queued` has the number of batches of each source, in the order of the model.
    pub(crate) fn of(domain: &Domain, ledger: &Ledger, queued: &[u64]) -> Self {
        let sources = domain.sources.iter().zip(queued);
        let sources: BTreeMap<_, _> = sources
            .map(|(source, &queued)| (source.name.to_string(), SourceStatus::of(source, ledger, queued)))
            .collect();
        Self {
            records: ledger.count(Tally::Live),
            end_dated: ledger.count(Tally::EndDated),
            pending_references: ledger.count(Tally::Indexed(Space::Pending)),
            quarantined: sources.values().flat_map(|source| source.quarantined.values()).sum(),
            conflicts: ledger.count(Tally::Conflicts),
            disputed: ledger.count(Tally::Indexed(Space::Disputed)),
            sources,
        }
    }
}

impl SourceStatus {
    fn of(source: &Source, ledger: &Ledger, queued_batches: u64) -> Self {
        let causes =
            Cause::ALL.iter().map(|&cause| (cause, ledger.count(Tally::Quarantined(source.id, cause))));
        let queues = Queue::ALL.iter().map(|&queue| (queue, ledger.count(Tally::Requests(source.id, queue))));
        let own_outcomes = ledger.outcomes.iter().filter(|((of, _), _)| *of == source.id);
        Self {
            state: ledger.source(source.id).state,
            links: ledger.count(Tally::Links(source.id)),
            queued_batches,
            quarantined: causes.filter(|&(_, count)| count > 0).collect(),
            requests: queues.filter(|_| source.channel.is_some()).collect(),
            outcomes: own_outcomes.map(|(&(_, outcome), &count)| (outcome, count)).collect(),
        }
    }
}
