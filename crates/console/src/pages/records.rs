//! A domain's records: search, filter, sort and export.

use std::io::{self, Write};

use crosstie_connect::files::{Formulas, RecordWriter};
use crosstie_hub::{
    Error, Invalid, Order, Paging, RecordParameters, RecordQuery, Repo, WrongState, view::RecordView,
};
use crosstie_model::{Domain, Field};
use maud::{Markup, html};

use crate::{
    frame::Section,
    names::title_of,
    reply::{Reply, Result},
    values::value_in,
    visit::Visit,
    widgets::{Tab, Tone, badge, empty, hidden, hinted_box, menu, table_under, tabs, tick_box},
};

const MOST_COLUMNS: usize = 6;
/// No field's name starts with an underscore.
const BY_CREATION: &str = "_created";
const BY_CHANGE: &str = "_changed";

pub(crate) fn first_domain(visit: &Visit) -> Result {
    match visit.domains().next() {
        Some(domain) => Ok(Reply::Go(visit.url(&["records", &domain.name]), None)),
        None => Section::Records
            .screen("Records")
            .showing(empty("No domains", "The model has none that this token reads. Ask an admin.")),
    }
}

pub(crate) fn show(visit: &Visit) -> Result {
    let (domain, status) = (visit.domain(visit.at("domain"))?, visit.repo.monitor().status()?);
    let query = query_of(visit)?;
    let others = visit.domains().map(|other| Tab {
        name: other.name.to_string(),
        count: status.domains.get(other.name.as_str()).map(|counts| counts.records),
        url: visit.url(&["records", &other.name]),
        is_open: other.id == domain.id,
    });
    let nothing = match query.is_narrowed() || query.end_dated {
        true => empty(
            "Nothing matches",
            html! { "Search finds the starts of words, and whole IDs. Try fewer words, or " a href=(visit.here.clone().bare()) { "list them all" } "." },
        ),
        false => empty(
            "No records yet",
            html! { "They appear once a source sends some" @if visit.is_steward() { ", or you " a href=(visit.url(&["load"])) { "load a file" } } "." },
        ),
    };
    let page = visit.tolerate(sorted(visit, domain, &query));
    Section::Records
        .screen("Records")
        .tools(html! { a.button href=(visit.here_with("sort", None).without("down").join("export")) download { "Export as CSV" } })
        .showing(html! {
            (tabs("Domains", others))
            (search_form(visit, domain, &query))
            @if let Some(page) = page { (visit.listing(&page, || list(visit, domain, &page.items), nothing)) }
        })
}

/// The address has one key to sort by, and `down` for its direction.
fn query_of(visit: &Visit) -> Result<RecordQuery> {
    let order = Order {
        is_descending: visit.query().has("down"),
        ..visit.query().get("sort").unwrap_or(BY_CREATION).into()
    };
    Ok(RecordQuery { sort: vec![order], ..visit.query().read::<RecordParameters>()?.into() })
}

/// A list that is too long to sort while a person waits is shown oldest first.
fn sorted(visit: &Visit, domain: &Domain, query: &RecordQuery) -> Result<crosstie_hub::Page<RecordView>> {
    let (records, paging) = (visit.repo.records(&domain.name), visit.paging(50));
    let unsorted = || records.list(&RecordQuery { sort: Vec::new(), ..query.clone() }, &paging);
    match records.list(query, &paging) {
        Err(refusal @ Error::WrongState(WrongState::TooManyToSort { .. })) => {
            visit.refuse(refusal.into());
            Ok(unsorted()?)
        }
        // The later pages of such a list have the cursors of the unsorted one.
        Err(Error::Invalid(Invalid::BadCursor { .. })) => Ok(unsorted()?),
        page => Ok(page?),
    }
}

fn search_form(visit: &Visit, domain: &Domain, query: &RecordQuery) -> Markup {
    let example =
        domain.fields.iter().find(|field| field.kind.name() == "text" && !field.list && !visit.hides(field));
    let example = example.map(|field| format!("{}.startsWith(\"A\")", field.name)).unwrap_or_default();
    html! {
        form.filters role="search" {
            label.grow { span { "Search" } input type="search" name="q" value=[visit.query().typed("q")] placeholder="Words, or an ID" aria-keyshortcuts="/"; }
            (hinted_box("Filter (CEL)", "filter", visit.query().typed("filter"), &example))
            @if !domain.tags.is_empty() { (menu("Tag", "tag", Some("Any"), domain.tags.iter().map(|tag| &tag.name), query.tag.as_deref())) }
            (tick_box("End-dated", "end_dated", query.end_dated))
            @for kept in ["sort", "down"] { @if let Some(value) = visit.query().get(kept) { (hidden(kept, value)) } }
            button { "Search" }
        }
    }
}

fn sorting_heading(visit: &Visit, label: &str, key: &str) -> Markup {
    let (is_sorted, is_down) =
        (visit.query().get("sort").unwrap_or(BY_CREATION) == key, visit.query().has("down"));
    let next = visit.here_with("sort", Some(key)).with_any("down", (is_sorted && !is_down).then_some(true));
    html! { th scope="col" aria-sort=[is_sorted.then_some(if is_down { "descending" } else { "ascending" })] { a href=(next) { (label) } } }
}

fn list(visit: &Visit, domain: &Domain, records: &[RecordView]) -> Markup {
    let shown: Vec<&Field> =
        domain.fields.iter().filter(|field| !visit.hides(field)).take(MOST_COLUMNS).collect();
    let headings = html! {
        (sorting_heading(visit, "Record", BY_CREATION))
        @for field in &shown { (sorting_heading(visit, &field.name, &field.name)) }
        th scope="col" { "Sources" }
        (sorting_heading(visit, "Changed", BY_CHANGE))
    };
    table_under(
        headings,
        html! {
            @for record in records {
                tr data-row {
                    th scope="row" {
                        a.id href=(visit.url(&["record", &record.id])) title=(title_of(domain, record)) { (record.id) }
                        @for tag in &record.tags { " " (badge(Tone::Busy, tag)) }
                    }
                    @for field in &shown { td { (visit.brief(field, value_in(&record.fields, field))) } }
                    td { @for source in &domain.sources { @if source.contributes && record.links.iter().any(|link| link.source == *source.name) { (badge(Tone::Plain, source.name.as_str())) " " } } }
                    td.when { (visit.ago(&record.updated_at)) }
                }
            }
        },
    )
}

pub(crate) fn suggestions(visit: &Visit) -> Result {
    let domain = visit.domain(visit.at("domain"))?;
    let found = visit.repo.records(&domain.name).list(&query_of(visit)?, &visit.paging(10))?;
    Ok(Reply::Fragment(
        html! { @for record in &found.items { option value=(record.id) { (title_of(domain, record)) } } },
    ))
}

pub(crate) fn export(visit: &Visit) -> Result {
    let (domain, query) = (visit.domain(visit.at("domain"))?.clone(), query_of(visit)?);
    // A bad filter is refused here, where a page can still say so.
    visit.repo.records(&domain.name).list(&query, &visit.paging(1))?;
    let (repo, name) = (visit.repo.clone(), domain.name.to_string());
    Ok(Reply::Csv { name, write: Box::new(move |out| write_csv(&repo, &domain, &query, out)) })
}

/// A page at a time, so that a slow download holds no transaction open.
fn write_csv(repo: &Repo, domain: &Domain, query: &RecordQuery, out: &mut dyn Write) -> io::Result<()> {
    let (mut writer, mut paging) = (RecordWriter::new(out, &domain.fields, Formulas::Escape)?, Paging::all());
    loop {
        let page = repo.records(&domain.name).list(query, &paging).map_err(io::Error::other)?;
        page.items.iter().try_for_each(|record| writer.write(&record.id, &record.fields))?;
        // A filter may find nothing for many pages, and only a write shows that the browser has left.
        writer.flush()?;
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            return writer.finish().map(drop);
        }
    }
}
