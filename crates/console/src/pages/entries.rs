//! A list of quarantine entries, and actions on many of them.

use std::time::Duration;

use crosstie_hub::{
    Cause, EntryAction, EntryQuery, EntryState, Error, ErrorKind, Outcome, WrongState,
    view::{BulkReport, EntryView},
};
use crosstie_model::Domain;
use maud::{Markup, html};

use super::entry::{DECISIONS, Decision};
use crate::{
    context::PageContext,
    error::{PageError, Result},
    format::{counted, humanized, number},
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::{
        causes::describe_cause,
        record_names::name_in,
        widgets::{Tone, badge, empty, hidden, keyed_button, options, select_box, table_with_headings},
    },
    wording::hub_error_message,
};

/// How long one request works on a bulk action. It then shows a progress page, which posts itself to
/// continue.
const TIME_PER_REQUEST: Duration = Duration::from_secs(1);

fn screen(context: &PageContext, domain: &Domain, query: &EntryQuery) -> Screen {
    let (heading, advice) = query.cause.map_or(("Entries", ""), describe_cause);
    let screen = Screen::new(Section::Quarantine, format!("{heading} in {}", domain.name));
    screen.breadcrumb("Quarantine", context.url(&["quarantine"])).lead(html! { (advice) })
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let (domain, query): (_, EntryQuery) =
        (context.domain(context.path_param("domain"))?, context.query().read()?);
    let page = context.repo.quarantine().list(&domain.name, &query, &context.paging(50))?;
    let may_act = context.is_steward() && query.state == EntryState::Open;
    let list = || {
        html! {
            form.stack method="post" {
                @if may_act { (context.csrf_field()) (bulk_bar(context, query.cause, page.next.is_some() || context.query().has("cursor"))) }
                (list(context, domain, &page.items, may_act))
            }
        }
    };
    let nothing = empty(
        "No such entries",
        html! { "Widen the choice above, or go back to " a href=(context.url(&["quarantine"])) { "the inbox" } "." },
    );
    screen(context, domain, &query).with_body(html! {
        form.filters {
            label { span { "Cause" } select name="cause" {
                option value="" { "Any" } (options(Cause::ALL.iter().map(|&cause| (cause, describe_cause(cause).0)), context.query().get("cause")))
            } }
            (select_box("Source", "source", Some("Any"), domain.sources.iter().map(|source| &source.name), query.source.as_deref()))
            (select_box("Field", "field", Some("Any"), domain.fields.iter().map(|field| &field.name), query.field.as_deref()))
            (select_box("State", "state", None, ["open", "resolved", "all"], context.query().get("state")))
            button { "Show" }
        }
        (context.listing(&page, list, nothing))
    })
}

fn bulk_bar(context: &PageContext, cause: Option<Cause>, has_pages: bool) -> Markup {
    html! {
        div.bar role="group" aria-label="Actions on several entries" {
            select name="scope" aria-label="Which entries" {
                option value="selected" { "Selected entries" }
                option value="all" selected[context.form.get("scope") == Some("all")] { "All that match" @if has_pages { ", on every page" } }
            }
            @for decision in DECISIONS.iter().filter(|decision| cause.is_none_or(decision.suits)) {
                (keyed_button(decision.code, decision.label, decision.key, false))
            }
            span.hint { kbd { "j" } kbd { "k" } " move, " kbd { "x" } " selects" }
        }
    }
}

fn list(context: &PageContext, domain: &Domain, entries: &[EntryView], may_act: bool) -> Markup {
    let headings = html! {
        @if may_act { th.tick scope="col" { input type="checkbox" data-all aria-label="Select all on this page"; } }
        @for heading in ["Entity", "Source", "Why", "Since"] { th scope="col" { (heading) } }
    };
    table_with_headings(
        headings,
        html! { @for entry in entries {
            @let name = entry.entity.as_object().and_then(|fields| name_in(domain, fields)).or(entry.entity_id.clone()).unwrap_or(entry.id.clone());
            tr data-row {
                @if may_act { td.tick { input type="checkbox" name="entry" value=(entry.id) checked[context.form.all("entry").any(|id| id == entry.id)] aria-label={ "Select " (name) }; } }
                th scope="row" { a href=(context.url(&["entry", &entry.id])) { bdi { (name) } } }
                td.when { (entry.source) " " @if let Some(id) = &entry.entity_id { bdi.id { (id) } } }
                td { @if let Some(how) = entry.resolution { (badge(Tone::Plain, humanized(how))) " " } (context.linked_sentence(&entry.message)) }
                td.when { (context.ago(&entry.opened_at)) }
            }
        } },
    )
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let (domain, query): (_, EntryQuery) =
        (context.domain(context.path_param("domain"))?, context.query().read()?);
    let decision = Decision::named(context.pressed_button())?;
    let report = match (context.form.get("scope"), (decision.action)()) {
        (Some("all"), None) => {
            return Err(PageError::invalid("each link needs a look. Select the entries to link"));
        }
        (Some("all"), Some(_)) if !context.form.has("sure") => {
            return ask_to_confirm(context, screen(context, domain, &query), decision);
        }
        (Some("all"), Some(action)) => {
            let mut report = BulkReport {
                done: context.form.parsed("done")?.unwrap_or(0),
                skipped: context.form.parsed("skipped")?.unwrap_or(0),
                ..Default::default()
            };
            report
                .outcomes
                .extend(context.form.parsed("again")?.map(|count: u64| (Outcome::Quarantined, count)));
            report.skipped_because = context.form.get("because").map(String::from);
            report.absorb(context.repo.quarantine().act_on_all(
                &domain.name,
                &query,
                &action,
                context.form.get("cursor"),
                TIME_PER_REQUEST,
            )?);
            report
        }
        (_, action) => act_on_selected(context, action.as_ref())?,
    };
    match report.next {
        Some(_) => progress(context, screen(context, domain, &query), decision, &report),
        None => Reply::done(context.page_url_with("cursor", None), summary(decision, &report)),
    }
}

/// With no `action`, each entry is linked to its only candidate.
fn act_on_selected(context: &PageContext, action: Option<&EntryAction>) -> Result<BulkReport> {
    let link = |id| match &context.repo.quarantine().entry(id)?.candidates[..] {
        [only] => Ok(EntryAction::Link(only.clone())),
        _ => Err(Error::from(WrongState::NoSingleCandidate { entry: id.into() })),
    };
    let mut report = BulkReport::default();
    for id in context.form.all("entry") {
        match action
            .cloned()
            .map_or_else(|| link(id), Ok)
            .and_then(|action| context.repo.quarantine().act(id, &action))
        {
            Ok(done) => {
                report.done += 1;
                *report.outcomes.entry(done.result.outcome).or_default() += 1;
            }
            Err(error) if error.kind() == ErrorKind::Conflict => {
                report.skipped += 1;
                report.skipped_because.get_or_insert(hub_error_message(&error));
            }
            Err(error) => return Err(error.into()),
        }
    }
    match (report.done, &report.skipped_because) {
        (0, why) => Err(PageError::invalid(
            why.as_deref().unwrap_or("no entry is selected. Tick some, or choose all that match"),
        )),
        _ => Ok(report),
    }
}

fn quarantined_again(report: &BulkReport) -> u64 {
    report.outcomes.get(&Outcome::Quarantined).copied().unwrap_or(0)
}

fn summary(decision: &Decision, report: &BulkReport) -> String {
    let mut summary = format!("{}: {}", decision.done, counted(report.done, "entry", "entries"));
    if let again @ 1.. = quarantined_again(report) {
        summary += &format!(". Quarantined again: {}", number(again));
    }
    if let Some(why) = &report.skipped_because {
        summary += &format!(". Left open: {}, the first because {why}", number(report.skipped));
    }
    summary
}

fn bulk_action_fields(context: &PageContext, decision: &Decision) -> Markup {
    html! { (context.csrf_field()) (hidden("do", decision.code)) (hidden("scope", "all")) (hidden("sure", true)) }
}

fn ask_to_confirm(context: &PageContext, screen: Screen, decision: &Decision) -> PageResult {
    let choices = ["source", "field"].map(|name| {
        context.query().get(name).map(|value| html! { ", with the " (name) " " code { (value) } })
    });
    screen.with_body(html! {
        form.card.stack method="post" {
            (bulk_action_fields(context, decision))
            h2 { (decision.label) ": every open entry of this list" @for choice in choices.into_iter().flatten() { (choice) } "?" }
            p { (decision.effect) " Entries that arrive from now on are left alone, and so are those that this does not fit." }
            div.row { button.primary autofocus { "Yes, all of them" } a.button.quiet href=(context.page_url) { "Cancel" } }
        }
    })
}

fn progress(context: &PageContext, screen: Screen, decision: &Decision, report: &BulkReport) -> PageResult {
    let seen = report.done + report.skipped;
    screen.with_body(html! {
        form.card.stack method="post" {
            (bulk_action_fields(context, decision))
            (hidden("cursor", report.next.as_deref().unwrap_or_default())) (hidden("done", report.done)) (hidden("skipped", report.skipped))
            (hidden("again", quarantined_again(report))) (hidden("because", report.skipped_because.as_deref().unwrap_or_default()))
            progress value=(seen) max=(seen + report.remaining) aria-label="Entries looked at" {}
            p role="status" { (summary(decision, report)) ". Up to " (number(report.remaining)) " to go." }
            div.row { button data-continue { "Go on" } a.button href=(context.page_url) { "Stop here" } }
        }
    })
}
