//! What sources have sent, and what became of each entity.

use std::collections::BTreeSet;

use crosstie_hub::{
    JournalQuery, Outcome,
    view::{BatchState, BatchSummary, ResultView},
};
use maud::{Markup, html};

use crate::{
    frame::Section,
    reply::Result,
    visit::Visit,
    widgets::{Tab, Tone, badge, empty, hinted_box, menu, outcomes, table, tabs},
    words::{about, capitalised, counted, number, spoken},
};

fn progress(batch: &BatchSummary) -> Markup {
    html! {
        @match batch.state {
            BatchState::Queued => (badge(Tone::Busy, "queued")),
            BatchState::Processing => (badge(Tone::Busy, "processing")),
            BatchState::Cancelled => (badge(Tone::Plain, "cancelled")),
            BatchState::Done => {},
        }
    }
}

pub(crate) fn list(visit: &Visit) -> Result {
    let query: JournalQuery = visit.query().read()?;
    let page = visit.tolerate(visit.repo.journal().batches(&query, &visit.paging(50)));
    let sources: BTreeSet<_> =
        visit.domains().flat_map(|domain| &domain.sources).map(|source| &source.name).collect();
    let list = |batches: &[BatchSummary]| {
        table(
            &["Batch", "Received", "Domain", "Source", "Entities", "Outcomes", "Sent by"],
            html! { @for batch in batches {
                tr data-row {
                    th scope="row" { a.id href=(visit.url(&["batches", &batch.id]).with_any("outcome", query.outcome)) { (batch.id) } }
                    td.when { (visit.ago(&batch.received_at)) }
                    td { (batch.domain) } td { (batch.source) } td { (number(batch.entities)) }
                    td { (progress(batch)) " " (outcomes(&batch.outcomes)) }
                    td { (batch.sent_by) }
                }
            } },
        )
    };
    let nothing = empty(
        "No such batches",
        "Whatever a source sends, a flow reads or a steward loads is listed here. Widen the choice above.",
    );
    Section::Batches.screen("Batches").lead(html! { "What sources have sent, newest first." }).showing(html! {
        form.filters {
            (menu("Domain", "domain", Some("Any"), visit.domains().map(|domain| &domain.name), query.domain.as_deref()))
            (menu("Source", "source", Some("Any"), sources, query.source.as_deref()))
            (menu("Outcome", "outcome", Some("Any"), Outcome::ALL, visit.query().get("outcome")))
            (hinted_box("Since", "since", query.since.as_deref(), "2024-05-31T10:00:00Z"))
            (hinted_box("Until", "until", query.until.as_deref(), "now"))
            button { "Show" }
        }
        @if let Some(page) = page { (visit.listing(&page, || list(&page.items), nothing)) }
    })
}

pub(crate) fn show(visit: &Visit) -> Result {
    let (batch, results) = results(visit, visit.at("id"))?;
    Section::Batches
        .screen(format!("{} of {} from {}", counted(batch.entities.into(), "entity", "entities"), batch.domain, batch.source))
        .under("Batches", visit.url(&["batches"]))
        .lead(html! { code { (batch.id) } " · sent by " (batch.sent_by) " · " (visit.ago(&batch.received_at)) })
        .showing(html! { div #live .stack data-live[batch.finished_at.is_none()] { @if batch.finished_at.is_none() { p { (progress(&batch)) } } (results) } })
}

pub(super) fn results(visit: &Visit, id: &str) -> Result<(BatchSummary, Markup)> {
    let only = visit.query().parsed::<Outcome>("outcome")?;
    let (batch, page) = visit.repo.journal().batch_results(id, only, &visit.paging(50))?;
    let tab = |outcome: Option<Outcome>, count: u32| Tab {
        name: outcome.map_or("All".into(), |outcome| capitalised(&spoken(outcome))),
        count: Some(count.into()),
        url: visit.here_with("outcome", outcome.map(Outcome::code)),
        is_open: only == outcome,
    };
    let each = batch.outcomes.iter().map(|(&outcome, &count)| tab(Some(outcome), count));
    let list = || {
        table(
            &["No.", "Entity", "Outcome", "Details"],
            html! { @for (number, result) in &page.items {
                tr data-row {
                    td.when { (number) }
                    th scope="row" { bdi.id { (result.entity_id.as_deref().unwrap_or("no ID")) } }
                    td { (badge(Tone::of(result.outcome), spoken(result.outcome))) }
                    td.wide { (details(visit, result, batch.staging.is_some())) }
                }
            } },
        )
    };
    let nothing = empty(
        "No results yet",
        "They appear as the batch is processed. A paused source's batches wait until it is active again.",
    );
    let markup = html! { (tabs("Outcomes", [tab(None, batch.entities)].into_iter().chain(each))) (visit.listing(&page, list, nothing)) };
    Ok((batch, markup))
}

/// What a staged entity would create has no ID yet.
fn details(visit: &Visit, result: &ResultView, is_staged: bool) -> Markup {
    html! {
        @if let Some(record) = result.record.as_ref().filter(|_| !is_staged || result.outcome != Outcome::Created) { (visit.record_link(record)) " " }
        @if let Some(heading) = result.cause.map(|cause| about(cause).0) {
            @match result.entry.as_ref().filter(|_| !is_staged) {
                Some(entry) => a href=(visit.url(&["entry", entry])) { (heading) },
                None => b { (heading) },
            }
        }
        @if let Some(message) = &result.message { small.why { (visit.prose(message)) } }
        @if !result.rejected_fields.is_empty() { small.why { "Outranked in " (result.rejected_fields.join(", ")) } }
    }
}
