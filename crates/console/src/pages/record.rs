//! One record: its values beside what each source holds, and all that surrounds it.

use crosstie_hub::{
    Queue,
    view::{DestinationStatus, DueRequest, FieldOrigin, LinkedEntity, Origins, RecordView},
};
use crosstie_model::{Domain, Field};
use maud::{Markup, html};

use super::{change::link_name, connections, requests, timeline};
use crate::{
    frame::{Screen, Section},
    names::title_of,
    reply::Result,
    values::{is_same, payload, plain, value_in, with_references},
    visit::Visit,
    widgets::{Tone, badge, card, empty, table, table_under},
    words::{clock, source_name},
};

/// A record with more copies than this shows the first of them beside its values.
const MOST_COPIES: usize = 8;

/// The frame of a page that belongs to a record.
pub(super) fn screen_under(
    visit: &Visit,
    domain: &Domain,
    record: &RecordView,
    title: impl Into<String>,
) -> Screen {
    let screen = Section::Records.screen(title).under(&domain.name, visit.url(&["records", &domain.name]));
    screen.under(title_of(domain, record), visit.url(&["record", &record.id]))
}

pub(crate) fn show(visit: &Visit) -> Result {
    let (asked, as_of) = (visit.at("id"), visit.query().get("as_of"));
    let domain = visit.domain_of(asked)?;
    let record = visit.repo.records(&domain.name).get(asked, as_of)?;
    let screen = Section::Records
        .screen(title_of(domain, &record))
        .under(&domain.name, visit.url(&["records", &domain.name]));
    let screen = screen.lead(html! {
        code { (record.id) } " · version " (record.version) " · changed " (visit.ago(&record.updated_at))
        @if record.end_dated { " " (badge(Tone::Bad, "end-dated")) }
        @for tag in &record.tags { " " (badge(Tone::Busy, tag)) }
    });
    if let Some(time) = as_of {
        return screen.showing(visit.naming(|| html! {
            p.banner.busy { "This is the record as it was at " (clock(time)) ". " a href=(visit.url(&["record", &record.id])) { "See it as it is now" } "." }
            (table(&["Field", "Value"], html! { @for field in &domain.fields {
                tr { th scope="row" { (field.name) } td { (visit.golden(field, value_in(&record.fields, field))) } }
            } }))
        }));
    }
    let (origins, due) = (
        visit.repo.records(&domain.name).origins(&record.id)?,
        visit.repo.records(&domain.name).due_requests(&record.id)?,
    );
    let (neighbours, versions) =
        (connections::read(visit, domain, &record)?, timeline::read(visit, domain, &record)?);
    screen.tools(actions(visit, &record, &origins)).showing(visit.naming(|| html! {
        @if record.id != asked { p.banner.busy { code { (asked) } " was merged into this record." } }
        (values(visit, domain, &record, &origins))
        div.halves {
            div.stack {
                (card("References and relationships", connections::draw(visit, domain, &record, &neighbours)))
                (card("Destinations", destinations(visit, &record, &origins.destinations, &due)))
            }
            (card("Timeline", timeline::draw(visit, domain, &record, &versions)))
        }
    }))
}

fn actions(visit: &Visit, record: &RecordView, origins: &Origins) -> Markup {
    let to = |action| visit.url(&["record", &record.id, action]);
    html! {
        @if visit.is_steward() {
            @if record.end_dated {
                a.button.primary href=(to("restore")) { "Restore" }
                a.button.danger href=(to("purge")) { "Purge" }
            } @else {
                a.button.primary href=(to("edit")) { "Edit" }
                a.button href=(to("merge")) { "Merge" }
                @if origins.copies.len() > 1 { a.button href=(to("split")) { "Split" } }
                a.button href=(to("end-date")) { "End-date" }
            }
        }
    }
}

fn values(visit: &Visit, domain: &Domain, record: &RecordView, origins: &Origins) -> Markup {
    let copies = &origins.copies[..origins.copies.len().min(MOST_COPIES)];
    let headings = html! {
        th.field scope="col" { "Field" } th.golden scope="col" { "Golden value" }
        @for copy in copies {
            th scope="col" {
                (copy.source) " " bdi.id title=(copy.linked) { (copy.entity_id) }
                @if visit.is_steward() {
                    " " a.minor href=(visit.url(&["record", &record.id, "unlink"]).with("link", link_name(&copy.source, &copy.entity_id)))
                        aria-label={ "Unlink " (copy.source) " " (copy.entity_id) } { "Unlink" }
                }
            }
        }
    };
    html! {
        (table_under(headings, html! { @for field in &domain.fields {
            @let story = origins.fields.iter().find(|story| story.field == *field.name);
            tr {
                th scope="row" { (field.name) }
                td.golden { (visit.golden(field, value_in(&record.fields, field))) @if let Some(story) = story { small.why { (why(story)) } } }
                @for copy in copies { (held(field, record, copy)) }
            }
        } }))
        details.hint {
            summary { "How each source was linked" @if origins.copies.len() > copies.len() { ", of " (origins.copies.len()) " links in all" } }
            ul { @for copy in &origins.copies { li { b { (copy.source) " " bdi { (copy.entity_id) } } ": " (visit.prose(&copy.linked)) } } }
        }
    }
}

fn why(story: &FieldOrigin) -> String {
    let source = source_name(&story.source);
    match story.ranking.iter().position(|ranked| ranked == source) {
        _ if source != story.source => "Set by a steward".into(),
        _ if story.ranking.is_empty() => format!("From {source}, which changed it last"),
        Some(0) => format!("From {source}, which ranks first"),
        rank => format!(
            "From {source}, with no other value from {}",
            story.ranking[..rank.unwrap_or(story.ranking.len())].join(" or ")
        ),
    }
}

/// A source spells a reference with its own IDs, so all that can be compared here is whether there is one.
fn held(field: &Field, record: &RecordView, copy: &LinkedEntity) -> Markup {
    let known = copy.holds.get(field.name.as_str()).or(copy.given.get(field.name.as_str()));
    let comparable = |value| with_references(field, value, &|_| true.into());
    let differs =
        known.is_some_and(|value| !is_same(&comparable(value), &comparable(value_in(&record.fields, field))));
    html! {
        td.differs[differs] {
            @match known {
                Some(value) => (plain(value)),
                None => span.nothing { "not known" },
            }
            @if differs { span.unseen { " (differs)" } }
        }
    }
}

fn destinations(
    visit: &Visit,
    record: &RecordView,
    stories: &[DestinationStatus],
    due: &[DueRequest],
) -> Markup {
    html! {
        @if stories.is_empty() { p.hint { "No source of this domain has a channel, so nothing is sent." } }
        ul.parts { @for story in stories {
            @let due = due.iter().find(|due| due.source == story.source && due.request.entity_id == story.entity_id);
            li {
                div.spread {
                    span {
                        b { (story.source) } " " @if let Some(id) = &story.entity_id { bdi.id { (id) } " " }
                        @if let Some(due) = due { (requests::state(&due.request)) }
                    }
                    (requests::buttons(visit, &record.id, &story.source, due.map(|due| &due.request)))
                }
                p {
                    (visit.prose(&story.waiting))
                    @if due.is_some_and(|due| due.request.state == Queue::Held) {
                        " " a href=(visit.url(&["record", &record.id, "waits", &story.source])) { "Find the root cause" }
                    }
                }
                @if let Some(due) = due { (payload(&due.fields)) }
            }
        } }
    }
}

pub(crate) fn referrers(visit: &Visit) -> Result {
    let domain = visit.domain_of(visit.at("id"))?;
    let record = visit.repo.records(&domain.name).get(visit.at("id"), None)?;
    let page = visit.repo.records(&domain.name).referrers(&record.id, &visit.paging(50))?;
    let list = || {
        table(
            &["Record", "Domain", "By the field"],
            html! { @for referrer in &page.items {
                tr data-row {
                    th scope="row" { (visit.record_link(&referrer.record)) @if referrer.end_dated { " " (badge(Tone::Bad, "end-dated")) } }
                    td { (referrer.domain) } td { (referrer.fields.join(", ")) }
                }
            } },
        )
    };
    let nothing =
        empty("Nothing refers to it", "Records that name this one in a reference would be listed here.");
    screen_under(visit, domain, &record, "What refers to it").showing(visit.listing(&page, list, nothing))
}
