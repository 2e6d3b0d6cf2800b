//! `batches` and `transactions`: what sources have sent, and what became of it.

use anyhow::Result;
use clap::Args;
use crosstie_hub::{
    JournalQuery, Outcome,
    view::{BatchState, BatchSummary, ResultView, TransactionView},
};

use super::explain::event_line;
use crate::{
    options::{GlobalOptions, ListOptions, parse_code},
    output::{counted, tallied, to_the_second},
};

#[derive(Args)]
pub struct Journal {
    /// Show only the one with this ID, in detail
    #[arg(conflicts_with_all = ["domain", "source", "outcome", "since", "until"])]
    id: Option<String>,
    /// Only those of this domain
    #[arg(long)]
    domain: Option<String>,
    /// Only those from this source
    #[arg(long)]
    source: Option<String>,
    /// Only those with this outcome, such as quarantined
    #[arg(long, value_parser = parse_code::<Outcome>)]
    outcome: Option<Outcome>,
    /// Only those received at or after this time, such as 2024-05-01T10:00:00Z
    #[arg(long)]
    since: Option<String>,
    /// Only those received before this time
    #[arg(long)]
    until: Option<String>,
    #[command(flatten)]
    listing: ListOptions,
}

impl Journal {
    fn parts(self) -> (Option<String>, JournalQuery, ListOptions) {
        let Self { id, domain, source, outcome, since, until, listing } = self;
        (id, JournalQuery { domain, source, outcome, since, until }, listing)
    }

    pub fn batches(self, global: &GlobalOptions) -> Result<()> {
        let (repo, (id, query, listing)) = (global.open_repo()?, self.parts());
        match id {
            Some(id) => global.print(&repo.journal().batch(&id)?, |found| {
                [batch(&found.summary)]
                    .into_iter()
                    .chain(found.results.iter().map(|found| format!("  {}", result(found))))
                    .collect()
            }),
            None => global.print_page(
                &listing.collect_pages(|paging| repo.journal().batches(&query, paging))?,
                |found| [batch(found)],
            ),
        }
    }

    pub fn transactions(self, global: &GlobalOptions) -> Result<()> {
        let (repo, (id, query, listing)) = (global.open_repo()?, self.parts());
        match id {
            Some(id) => global.print(&repo.journal().transaction(&id)?, |found| {
                [transaction(found)]
                    .into_iter()
                    .chain(found.events.iter().map(|event| format!("  {}", event_line(&id, event))))
                    .collect()
            }),
            None => global.print_page(
                &listing.collect_pages(|paging| repo.journal().transactions(&query, paging))?,
                |found| [transaction(found)],
            ),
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
    let (at, entities) =
        (to_the_second(&batch.received_at), counted(batch.entities.into(), "entity", "entities"));
    format!(
        "{}  {at}  {} of {}, by {}  {entities}{state}{outcomes}",
        batch.id, batch.domain, batch.source, batch.sent_by
    )
}

fn transaction(found: &TransactionView) -> String {
    let at = found.events.first().map(|event| to_the_second(&event.at)).unwrap_or_default();
    format!("{}  {at}  {} of {}  {}", found.id, found.domain, found.source, result(&found.result))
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
