//! One record: its values beside what each source holds, its references, its destinations and its history.

use crosstie_hub::{
    Queue,
    view::{DestinationStatus, DueRequest, FieldOrigin, LinkedEntity, Origins, RecordView},
};
use crosstie_model::{Domain, Field};
use maud::{Markup, html};

use super::{
    record_graph,
    record_screen::{link_name, screen_under},
    requests, timeline,
};
use crate::{
    context::PageContext,
    format::{source_name, utc_time},
    navigation::Section,
    reply::{PageResult, Screen},
    ui::{
        record_names::title_of,
        values::{is_same, payload, plain, value_in, with_references},
        widgets::{Tone, badge, card, empty, table, table_with_headings},
    },
};

/// How many linked entities get a column beside the record's values.
const MAX_COPIES: usize = 8;

pub(crate) fn show(context: &PageContext) -> PageResult {
    let (asked, as_of) = (context.path_param("id"), context.query().get("as_of"));
    let domain = context.domain_of(asked)?;
    let records = context.repo.records(&domain.name);
    let record = records.get(asked, as_of)?;
    let screen = Screen::new(Section::Records, title_of(domain, &record))
        .breadcrumb(&domain.name, context.url(&["records", &domain.name]));
    let screen = screen.lead(html! {
        code { (record.id) } " · version " (record.version) " · changed " (context.ago(&record.updated_at))
        @if record.end_dated { " " (badge(Tone::Bad, "end-dated")) }
        @for tag in &record.tags { " " (badge(Tone::Busy, tag)) }
    });
    if let Some(time) = as_of {
        return screen.with_body(context.with_record_names(|| html! {
            p.banner.busy { "This is the record as it was at " (utc_time(time)) ". " a href=(context.url(&["record", &record.id])) { "See it as it is now" } "." }
            (table(&["Field", "Value"], html! { @for field in &domain.fields {
                tr { th scope="row" { (field.name) } td { (context.record_value(field, value_in(&record.fields, field))) } }
            } }))
        }));
    }
    let (origins, due) = (records.origins(&record.id)?, records.due_requests(&record.id)?);
    let (neighbours, versions) =
        (record_graph::read(context, domain, &record)?, timeline::read(context, domain, &record)?);
    screen.tools(actions(context, &record, &origins)).with_body(context.with_record_names(|| html! {
        @if record.id != asked { p.banner.busy { code { (asked) } " was merged into this record." } }
        (values(context, domain, &record, &origins))
        div.halves {
            div.stack {
                (card("References and relationships", record_graph::draw(context, domain, &record, &neighbours)))
                (card("Destinations", destinations(context, &record, &origins.destinations, &due)))
            }
            (card("Timeline", timeline::draw(context, domain, &record, &versions)))
        }
    }))
}

fn actions(context: &PageContext, record: &RecordView, origins: &Origins) -> Markup {
    let to = |action| context.url(&["record", &record.id, action]);
    html! {
        @if context.is_steward() {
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

fn values(context: &PageContext, domain: &Domain, record: &RecordView, origins: &Origins) -> Markup {
    let copies = &origins.copies[..origins.copies.len().min(MAX_COPIES)];
    let headings = html! {
        th.field scope="col" { "Field" } th.golden scope="col" { "Golden value" }
        @for copy in copies {
            th scope="col" {
                (copy.source) " " bdi.id title=(copy.linked) { (copy.entity_id) }
                @if context.is_steward() {
                    " " a.minor href=(context.url(&["record", &record.id, "unlink"]).with("link", link_name(&copy.source, &copy.entity_id)))
                        aria-label={ "Unlink " (copy.source) " " (copy.entity_id) } { "Unlink" }
                }
            }
        }
    };
    html! {
        (table_with_headings(headings, html! { @for field in &domain.fields {
            @let story = origins.fields.iter().find(|story| story.field == *field.name);
            tr {
                th scope="row" { (field.name) }
                td.golden { (context.record_value(field, value_in(&record.fields, field))) @if let Some(story) = story { small.why { (why_it_won(story)) } } }
                @for copy in copies { (source_value_cell(field, record, copy)) }
            }
        } }))
        details.hint {
            summary { "How each source was linked" @if origins.copies.len() > copies.len() { ", of " (origins.copies.len()) " links in all" } }
            ul { @for copy in &origins.copies { li { b { (copy.source) " " bdi { (copy.entity_id) } } ": " (context.linked_sentence(&copy.linked)) } } }
        }
    }
}

fn why_it_won(story: &FieldOrigin) -> String {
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

/// The value that a source holds, marked if it differs from the record's. A source has its own IDs in a
/// reference, so for a reference we can only compare whether there is one.
fn source_value_cell(field: &Field, record: &RecordView, copy: &LinkedEntity) -> Markup {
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
    context: &PageContext,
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
                    (requests::buttons(context, &record.id, &story.source, due.map(|due| &due.request)))
                }
                p {
                    (context.linked_sentence(&story.waiting))
                    @if due.is_some_and(|due| due.request.state == Queue::Held) {
                        " " a href=(context.url(&["record", &record.id, "waits", &story.source])) { "Find the root cause" }
                    }
                }
                @if let Some(due) = due { (payload(&due.fields)) }
            }
        } }
    }
}

pub(crate) fn referrers(context: &PageContext) -> PageResult {
    let domain = context.domain_of(context.path_param("id"))?;
    let records = context.repo.records(&domain.name);
    let record = records.get(context.path_param("id"), None)?;
    let page = records.referrers(&record.id, &context.paging(50))?;
    let list = || {
        table(
            &["Record", "Domain", "By the field"],
            html! { @for referrer in &page.items {
                tr data-row {
                    th scope="row" { (context.record_link(&referrer.record)) @if referrer.end_dated { " " (badge(Tone::Bad, "end-dated")) } }
                    td { (referrer.domain) } td { (referrer.fields.join(", ")) }
                }
            } },
        )
    };
    let nothing =
        empty("Nothing refers to it", "Records that name this one in a reference would be listed here.");
    screen_under(context, domain, &record, "What refers to it")
        .with_body(context.listing(&page, list, nothing))
}
