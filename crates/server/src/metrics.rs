//! The metrics for Prometheus. Counts come from the database, so every node reports the same. Timings are
//! this node's own.

use std::sync::atomic::AtomicU64;

use crosstie_hub::{
    Error, Repo, Result,
    view::{DomainStatus, SourceStatus},
};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::app::Client;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
pub(crate) type Latencies = Family<Labels, Histogram>;

pub(crate) fn latencies() -> Latencies {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 3.0, 10)))
}

#[derive(Default)]
struct Scrape {
    records: Gauges,
    unsettled: Gauges,
    batches: Gauges,
    quarantined: Gauges,
    requests: Gauges,
    oldest: Gauges,
    flow_items: Gauges,
    lag: Gauges,
    failing: Gauges,
    entities: Family<Labels, Counter>,
}

fn with(labels: &Labels, name: &'static str, value: impl ToString) -> Labels {
    labels.iter().cloned().chain([(name, value.to_string())]).collect()
}

fn set(gauges: &Gauges, labels: &Labels, count: u64) {
    gauges.get_or_create(labels).set(count as f64);
}

impl Scrape {
    fn add_repo(&self, repo: &Repo) -> Result<()> {
        let labels = vec![("repo", repo.name().to_string())];
        let status = repo.monitor().status()?;
        for (domain, counts) in &status.domains {
            self.add_domain(&with(&labels, "domain", domain), counts);
        }
        for (name, subscription) in &status.subscriptions {
            let labels = with(&labels, "subscription", name);
            set(&self.lag, &labels, subscription.lag);
            set(&self.failing, &labels, subscription.last_error.is_some().into());
        }
        for wait in repo.monitor().waits()? {
            let source = with(&with(&labels, "domain", wait.domain), "source", wait.source);
            self.oldest.get_or_create(&with(&source, "queue", wait.queue)).set(wait.seconds);
        }
        let flows = repo
            .flows()
            .list()
            .or_else(|error| if matches!(error, Error::Forbidden(_)) { Ok(Vec::new()) } else { Err(error) });
        for flow in flows? {
            let labels = with(&labels, "flow", &flow.name);
            for (state, count) in [
                ("queued", flow.queued),
                ("deferred", flow.deferred),
                ("failed", flow.failed),
                ("in_doubt", flow.in_doubt),
            ] {
                set(&self.flow_items, &with(&labels, "state", state), count);
            }
        }
        Ok(())
    }

    fn add_domain(&self, labels: &Labels, counts: &DomainStatus) {
        for (state, count) in [("live", counts.records), ("end_dated", counts.end_dated)] {
            set(&self.records, &with(labels, "state", state), count);
        }
        for (kind, count) in [
            ("pending_reference", counts.pending_references),
            ("conflict", counts.conflicts),
            ("dispute", counts.disputed),
        ] {
            set(&self.unsettled, &with(labels, "kind", kind), count);
        }
        counts
            .sources
            .iter()
            .for_each(|(source, counts)| self.add_source(&with(labels, "source", source), counts));
    }

    fn add_source(&self, labels: &Labels, counts: &SourceStatus) {
        set(&self.batches, labels, counts.queued_batches);
        counts
            .quarantined
            .iter()
            .for_each(|(cause, &count)| set(&self.quarantined, &with(labels, "cause", cause), count));
        counts
            .requests
            .iter()
            .for_each(|(state, &count)| set(&self.requests, &with(labels, "state", state), count));
        for (outcome, &count) in &counts.outcomes {
            self.entities.get_or_create(&with(labels, "outcome", outcome)).inc_by(count);
        }
    }
}

/// The metrics of the repositories and domains that the caller may read.
pub(crate) fn scrape(client: &Client) -> Result<String> {
    let (hub, scrape) = (&client.app.hub, Scrape::default());
    for repo in hub.repositories_to_watch(&client.caller)? {
        scrape.add_repo(&client.repo(&repo))?;
    }
    let mut registry = Registry::with_prefix("crosstie");
    for (name, help, gauges) in [
        ("records", "Golden records", scrape.records),
        ("unsettled", "Pending references, conflicts and disputed records", scrape.unsettled),
        ("queued_batches", "Batches that have yet to be processed", scrape.batches),
        ("quarantined", "Open quarantine entries", scrape.quarantined),
        ("requests", "Requests on a channel", scrape.requests),
        ("oldest_wait_seconds", "How long the front of a queue has waited", scrape.oldest),
        ("flow_items", "Items that wait in a flow", scrape.flow_items),
        ("subscription_lag", "The publisher's events that a subscription has yet to read", scrape.lag),
        (
            "subscription_failing",
            "Whether a subscription, or one of its imports, has stopped",
            scrape.failing,
        ),
    ] {
        registry.register(name, help, gauges);
    }
    registry.register("entities", "Entities, by their first outcome", scrape.entities);
    registry.register("batch_seconds", "From a batch's arrival to its end", hub.batch_seconds());
    registry.register("http_request_seconds", "Time to answer a request", client.app.latencies.clone());
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Error::Internal(error.to_string()))?;
    Ok(text)
}
