//! `batches` and `transactions`.

use anyhow::Result;
use clap::Args;
use crosstie_hub::{
    JournalQuery, Outcome,
    view::{BatchState, BatchSummary, ResultView, TransactionView},
};

use super::explain::happened;
use crate::{
    arguments::{Global, Listing, code},
    output::{counted, seconds, tallied},
};

#[derive(Args)]
pub struct Journal {
    /// Show this one
    #[arg(conflicts_with_all = ["domain", "source", "outcome", "since", "until"])]
    id: Option<String>,
    #[arg(long)]
    domain: Option<String>,
    #[arg(long)]
    source: Option<String>,
    /// Such as quarantined
    #[arg(long, value_parser = code::<Outcome>)]
    outcome: Option<Outcome>,
    /// Received at or after this RFC 3339 time
    #[arg(long)]
    since: Option<String>,
    /// Received before this one
    #[arg(long)]
    until: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

impl Journal {
    fn parts(self) -> (Option<String>, JournalQuery, Listing) {
        let Self { id, domain, source, outcome, since, until, listing } = self;
        (id, JournalQuery { domain, source, outcome, since, until }, listing)
    }

    pub fn batches(self, global: &Global) -> Result<()> {
        let (repo, (id, query, listing)) = (global.open_repo()?, self.parts());
        match id {
            Some(id) => global.print(&repo.journal().batch(&id)?, |one| {
                [batch(&one.summary)]
                    .into_iter()
                    .chain(one.results.iter().map(|one| format!("  {}", result(one))))
                    .collect()
            }),
            None => global
                .print_page(&listing.gather(|paging| repo.journal().batches(&query, paging))?, |one| {
                    [batch(one)]
                }),
        }
    }

    pub fn transactions(self, global: &Global) -> Result<()> {
        let (repo, (id, query, listing)) = (global.open_repo()?, self.parts());
        match id {
            Some(id) => global.print(&repo.journal().transaction(&id)?, |one| {
                [transaction(one)]
                    .into_iter()
                    .chain(one.events.iter().map(|event| format!("  {}", happened(&id, event))))
                    .collect()
            }),
            None => global
                .print_page(&listing.gather(|paging| repo.journal().transactions(&query, paging))?, |one| {
                    [transaction(one)]
                }),
        }
    }
}

fn batch(batch: &BatchSummary) -> String {
    let outcomes: Vec<_> =
        batch.outcomes.iter().map(|(outcome, &count)| (outcome, u64::from(count))).collect();
    let outcomes = tallied(outcomes.iter().map(|(outcome, count)| (outcome, count)));
    let state = match (&batch.staging, batch.state) {
        (Some(area), _) => format!(", staged in {area}: "),
        (_, BatchState::Queued) => ", queued".into(),
        (_, BatchState::Cancelled) => ", cancelled".into(),
        (_, BatchState::Processing) => ", so far: ".into(),
        (_, BatchState::Done) => ": ".into(),
    };
    let (at, entities) = (seconds(&batch.received_at), counted(batch.entities.into(), "entity", "entities"));
    format!(
        "{}  {at}  {} of {}, by {}  {entities}{state}{outcomes}",
        batch.id, batch.domain, batch.source, batch.sent_by
    )
}

fn transaction(one: &TransactionView) -> String {
    let at = one.events.first().map(|event| seconds(&event.at)).unwrap_or_default();
    format!("{}  {at}  {} of {}  {}", one.id, one.domain, one.source, result(&one.result))
}

pub fn result(result: &ResultView) -> String {
    let mut words =
        vec![result.entity_id.as_deref().unwrap_or("(no ID)").to_string(), result.outcome.to_string()];
    words.extend(result.cause.map(|cause| format!("as {cause}")).into_iter().chain(result.record.clone()));
    words.extend(
        (!result.rejected_fields.is_empty())
            .then(|| format!("(refused {})", result.rejected_fields.join(", "))),
    );
    words.join(" ") + &result.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default()
}
