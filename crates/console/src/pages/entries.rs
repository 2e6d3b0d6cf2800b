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
    frame::{Screen, Section},
    names::name_in,
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{Tone, badge, empty, hidden, keyed_button, menu, options, table_under},
    words::{about, counted, number, spoken},
};

/// How long one request works on a large set before it shows how far it has come.
const STINT: Duration = Duration::from_secs(1);

fn screen(visit: &Visit, domain: &Domain, query: &EntryQuery) -> Screen {
    let (heading, advice) = query.cause.map_or(("Entries", ""), about);
    let screen = Section::Quarantine.screen(format!("{heading} in {}", domain.name));
    screen.under("Quarantine", visit.url(&["quarantine"])).lead(html! { (advice) })
}

pub(crate) fn show(visit: &Visit) -> Result {
    let (domain, query): (_, EntryQuery) = (visit.domain(visit.at("domain"))?, visit.query().read()?);
    let page = visit.repo.quarantine().list(&domain.name, &query, &visit.paging(50))?;
    let may_act = visit.is_steward() && query.state == EntryState::Open;
    let list = || {
        html! {
            form.stack method="post" {
                @if may_act { (visit.proof()) (bulk_bar(visit, query.cause, page.next.is_some() || visit.query().has("cursor"))) }
                (list(visit, domain, &page.items, may_act))
            }
        }
    };
    let nothing = empty(
        "No such entries",
        html! { "Widen the choice above, or go back to " a href=(visit.url(&["quarantine"])) { "the inbox" } "." },
    );
    screen(visit, domain, &query).showing(html! {
        form.filters {
            label { span { "Cause" } select name="cause" {
                option value="" { "Any" } (options(Cause::ALL.iter().map(|&cause| (cause, about(cause).0)), visit.query().get("cause")))
            } }
            (menu("Source", "source", Some("Any"), domain.sources.iter().map(|source| &source.name), query.source.as_deref()))
            (menu("Field", "field", Some("Any"), domain.fields.iter().map(|field| &field.name), query.field.as_deref()))
            (menu("State", "state", None, ["open", "resolved", "all"], visit.query().get("state")))
            button { "Show" }
        }
        (visit.listing(&page, list, nothing))
    })
}

fn bulk_bar(visit: &Visit, cause: Option<Cause>, has_pages: bool) -> Markup {
    html! {
        div.bar role="group" aria-label="Actions on several entries" {
            select name="scope" aria-label="Which entries" {
                option value="selected" { "Selected entries" }
                option value="all" selected[visit.form.get("scope") == Some("all")] { "All that match" @if has_pages { ", on every page" } }
            }
            @for decision in DECISIONS.iter().filter(|decision| cause.is_none_or(decision.suits)) {
                (keyed_button(decision.code, decision.label, decision.key, false))
            }
            span.hint { kbd { "j" } kbd { "k" } " move, " kbd { "x" } " selects" }
        }
    }
}

fn list(visit: &Visit, domain: &Domain, entries: &[EntryView], may_act: bool) -> Markup {
    let headings = html! {
        @if may_act { th.tick scope="col" { input type="checkbox" data-all aria-label="Select all on this page"; } }
        @for heading in ["Entity", "Source", "Why", "Since"] { th scope="col" { (heading) } }
    };
    table_under(
        headings,
        html! { @for entry in entries {
            @let name = entry.entity.as_object().and_then(|fields| name_in(domain, fields)).or(entry.entity_id.clone()).unwrap_or(entry.id.clone());
            tr data-row {
                @if may_act { td.tick { input type="checkbox" name="entry" value=(entry.id) checked[visit.form.all("entry").any(|id| id == entry.id)] aria-label={ "Select " (name) }; } }
                th scope="row" { a href=(visit.url(&["entry", &entry.id])) { bdi { (name) } } }
                td.when { (entry.source) " " @if let Some(id) = &entry.entity_id { bdi.id { (id) } } }
                td { @if let Some(how) = entry.resolution { (badge(Tone::Plain, spoken(how))) " " } (visit.prose(&entry.message)) }
                td.when { (visit.ago(&entry.opened_at)) }
            }
        } },
    )
}

pub(crate) fn act(visit: &Visit) -> Result {
    let (domain, query): (_, EntryQuery) = (visit.domain(visit.at("domain"))?, visit.query().read()?);
    let decision = Decision::named(visit.pressed())?;
    let report = match (visit.form.get("scope"), (decision.action)()) {
        (Some("all"), None) => {
            return Err(Trouble::invalid("each link needs a look. Select the entries to link"));
        }
        (Some("all"), Some(_)) if !visit.form.has("sure") => {
            return ask_again(visit, screen(visit, domain, &query), decision);
        }
        (Some("all"), Some(action)) => {
            let mut report = BulkReport {
                done: visit.form.parsed("done")?.unwrap_or(0),
                skipped: visit.form.parsed("skipped")?.unwrap_or(0),
                ..Default::default()
            };
            report
                .outcomes
                .extend(visit.form.parsed("again")?.map(|count: u64| (Outcome::Quarantined, count)));
            report.skipped_because = visit.form.get("because").map(String::from);
            report.absorb(visit.repo.quarantine().act_on_all(
                &domain.name,
                &query,
                &action,
                visit.form.get("cursor"),
                STINT,
            )?);
            report
        }
        (_, action) => act_on_selected(visit, action.as_ref())?,
    };
    match report.next {
        Some(_) => progress(visit, screen(visit, domain, &query), decision, &report),
        None => Reply::done(visit.here_with("cursor", None), summary(decision, &report)),
    }
}

/// Without an action, each is linked to its only candidate.
fn act_on_selected(visit: &Visit, action: Option<&EntryAction>) -> Result<BulkReport> {
    let link = |id| match &visit.repo.quarantine().entry(id)?.candidates[..] {
        [only] => Ok(EntryAction::Link(only.clone())),
        _ => Err(Error::from(WrongState::NoSingleCandidate { entry: id.into() })),
    };
    let mut report = BulkReport::default();
    for id in visit.form.all("entry") {
        match action
            .cloned()
            .map_or_else(|| link(id), Ok)
            .and_then(|action| visit.repo.quarantine().act(id, &action))
        {
            Ok(done) => {
                report.done += 1;
                *report.outcomes.entry(done.result.outcome).or_default() += 1;
            }
            Err(error) if error.kind() == ErrorKind::Conflict => {
                report.skipped += 1;
                report.skipped_because.get_or_insert(error.to_string());
            }
            Err(error) => return Err(error.into()),
        }
    }
    match (report.done, &report.skipped_because) {
        (0, why) => Err(Trouble::invalid(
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

fn errand(visit: &Visit, decision: &Decision) -> Markup {
    html! { (visit.proof()) (hidden("do", decision.code)) (hidden("scope", "all")) (hidden("sure", true)) }
}

fn ask_again(visit: &Visit, screen: Screen, decision: &Decision) -> Result {
    let choices = ["source", "field"]
        .map(|name| visit.query().get(name).map(|value| html! { ", with the " (name) " " code { (value) } }));
    screen.showing(html! {
        form.card.stack method="post" {
            (errand(visit, decision))
            h2 { (decision.label) ": every open entry of this list" @for choice in choices.into_iter().flatten() { (choice) } "?" }
            p { (decision.effect) " Entries that arrive from now on are left alone, and so are those that this does not fit." }
            div.row { button.primary autofocus { "Yes, all of them" } a.button.quiet href=(visit.here) { "Cancel" } }
        }
    })
}

fn progress(visit: &Visit, screen: Screen, decision: &Decision, report: &BulkReport) -> Result {
    let seen = report.done + report.skipped;
    screen.showing(html! {
        form.card.stack method="post" {
            (errand(visit, decision))
            (hidden("cursor", report.next.as_deref().unwrap_or_default())) (hidden("done", report.done)) (hidden("skipped", report.skipped))
            (hidden("again", quarantined_again(report))) (hidden("because", report.skipped_because.as_deref().unwrap_or_default()))
            progress value=(seen) max=(seen + report.remaining) aria-label="Entries looked at" {}
            p role="status" { (summary(decision, report)) ". Up to " (number(report.remaining)) " to go." }
            div.row { button data-continue { "Go on" } a.button href=(visit.here) { "Stop here" } }
        }
    })
}
