//! What sources have sent, and what became of each entity.

use std::collections::BTreeSet;

use crosstie_hub::{
    JournalQuery, Outcome,
    view::{BatchState, BatchSummary, ResultView},
};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    error::Result,
    format::{capitalised, counted, humanized, number},
    navigation::Section,
    reply::{PageResult, Screen},
    ui::{
        causes::describe_cause,
        widgets::{Tab, Tone, badge, empty, outcomes, select_box, table, tabs, text_box_with_hint},
    },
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

pub(crate) fn list(context: &PageContext) -> PageResult {
    let query: JournalQuery = context.query().read()?;
    let page = context.ok_or_show_error(context.repo.journal().batches(&query, &context.paging(50)));
    let sources: BTreeSet<_> =
        context.domains().flat_map(|domain| &domain.sources).map(|source| &source.name).collect();
    let list = |batches: &[BatchSummary]| {
        table(
            &["Batch", "Received", "Domain", "Source", "Entities", "Outcomes", "Sent by"],
            html! { @for batch in batches {
                tr data-row {
                    th scope="row" { a.id href=(context.url(&["batches", &batch.id]).with_any("outcome", query.outcome)) { (batch.id) } }
                    td.when { (context.ago(&batch.received_at)) }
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
    Screen::new(Section::Batches, "Batches").lead(html! { "What sources have sent, newest first." }).with_body(html! {
        form.filters {
            (select_box("Domain", "domain", Some("Any"), context.domains().map(|domain| &domain.name), query.domain.as_deref()))
            (select_box("Source", "source", Some("Any"), sources, query.source.as_deref()))
            (select_box("Outcome", "outcome", Some("Any"), Outcome::ALL, context.query().get("outcome")))
            (text_box_with_hint("Since", "since", query.since.as_deref(), "2024-05-31T10:00:00Z"))
            (text_box_with_hint("Until", "until", query.until.as_deref(), "now"))
            button { "Show" }
        }
        @if let Some(page) = page { (context.listing(&page, || list(&page.items), nothing)) }
    })
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let (batch, results) = results(context, context.path_param("id"))?;
    Screen::new(Section::Batches, format!("{} of {} from {}", counted(batch.entities.into(), "entity", "entities"), batch.domain, batch.source))
        .breadcrumb("Batches", context.url(&["batches"]))
        .lead(html! { code { (batch.id) } " · sent by " (batch.sent_by) " · " (context.ago(&batch.received_at)) })
        .with_body(html! { div #live .stack data-live[batch.finished_at.is_none()] { @if batch.finished_at.is_none() { p { (progress(&batch)) } } (results) } })
}

pub(super) fn results(context: &PageContext, id: &str) -> Result<(BatchSummary, Markup)> {
    let only = context.query().parsed::<Outcome>("outcome")?;
    let (batch, page) = context.repo.journal().batch_results(id, only, &context.paging(50))?;
    let tab = |outcome: Option<Outcome>, count: u32| Tab {
        name: outcome.map_or("All".into(), |outcome| capitalised(&humanized(outcome))),
        count: Some(count.into()),
        url: context.page_url_with("outcome", outcome.map(Outcome::code)),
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
                    td { (badge(Tone::of(result.outcome), humanized(result.outcome))) }
                    td.wide { (details(context, result, batch.staging.is_some())) }
                }
            } },
        )
    };
    let nothing = empty(
        "No results yet",
        "They appear as the batch is processed. A paused source's batches wait until it is active again.",
    );
    let markup = html! { (tabs("Outcomes", [tab(None, batch.entities)].into_iter().chain(each))) (context.listing(&page, list, nothing)) };
    Ok((batch, markup))
}

/// A staged entity's new record and its quarantine entry do not really exist, so they get no link.
fn details(context: &PageContext, result: &ResultView, is_staged: bool) -> Markup {
    html! {
        @if let Some(record) = result.record.as_ref().filter(|_| !is_staged || result.outcome != Outcome::Created) { (context.record_link(record)) " " }
        @if let Some(heading) = result.cause.map(|cause| describe_cause(cause).0) {
            @match result.entry.as_ref().filter(|_| !is_staged) {
                Some(entry) => a href=(context.url(&["entry", entry])) { (heading) },
                None => b { (heading) },
            }
        }
        @if let Some(message) = &result.message { small.why { (context.linked_sentence(message)) } }
        @if !result.rejected_fields.is_empty() { small.why { "Outranked in " (result.rejected_fields.join(", ")) } }
    }
}
