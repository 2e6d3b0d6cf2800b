//! A domain's records: search, filter, sort and export.

use std::io::{self, Write};

use crosstie_connect::files::{Formulas, RecordWriter};
use crosstie_hub::{
    Error, Invalid, Order, Paging, RecordParameters, RecordQuery, Repo, WrongState, view::RecordView,
};
use crosstie_model::{Domain, Field};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    error::Result,
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::{
        record_names::title_of,
        values::value_in,
        widgets::{
            Tab, Tone, badge, checkbox, empty, hidden, select_box, table_with_headings, tabs,
            text_box_with_hint,
        },
    },
};

const MAX_COLUMNS: usize = 6;
/// The sort keys that are not fields. They cannot clash with one, since no field's name starts with an
/// underscore.
const BY_CREATION: &str = "_created";
const BY_CHANGE: &str = "_changed";

pub(crate) fn first_domain(context: &PageContext) -> PageResult {
    match context.domains().next() {
        Some(domain) => Ok(Reply::Redirect(context.url(&["records", &domain.name]), None)),
        None => Screen::new(Section::Records, "Records")
            .with_body(empty("No domains", "The model has none that this token reads. Ask an admin.")),
    }
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let (domain, status) = (context.domain(context.path_param("domain"))?, context.repo.monitor().status()?);
    let query = query_of(context)?;
    let others = context.domains().map(|other| Tab {
        name: other.name.to_string(),
        count: status.domains.get(other.name.as_str()).map(|counts| counts.records),
        url: context.url(&["records", &other.name]),
        is_open: other.id == domain.id,
    });
    let nothing = match query.is_narrowed() || query.end_dated {
        true => empty(
            "Nothing matches",
            html! { "Search finds the starts of words, and whole IDs. Try fewer words, or " a href=(context.page_url.clone().without_query()) { "list them all" } "." },
        ),
        false => empty(
            "No records yet",
            html! { "They appear once a source sends some" @if context.is_steward() { ", or you " a href=(context.url(&["load"])) { "load a file" } } "." },
        ),
    };
    let page = context.ok_or_show_error(sorted(context, domain, &query));
    Screen::new(Section::Records, "Records")
        .tools(html! { a.button href=(context.page_url_with("sort", None).without("down").join("export")) download { "Export as CSV" } })
        .with_body(html! {
            (tabs("Domains", others))
            (search_form(context, domain, &query))
            @if let Some(page) = page { (context.listing(&page, || list(context, domain, &page.items), nothing)) }
        })
}

fn query_of(context: &PageContext) -> Result<RecordQuery> {
    Ok(RecordQuery { sort: vec![order_of(context)], ..context.query().read::<RecordParameters>()?.into() })
}

/// The URL has one key in `sort`, and `down` if it is descending.
fn order_of(context: &PageContext) -> Order {
    let mut order = Order::from(context.query().get("sort").unwrap_or(BY_CREATION));
    order.is_descending |= context.query().has("down");
    order
}

/// A list that is too long to sort while a person waits is shown oldest first.
fn sorted(
    context: &PageContext,
    domain: &Domain,
    query: &RecordQuery,
) -> Result<crosstie_hub::Page<RecordView>> {
    let (records, paging) = (context.repo.records(&domain.name), context.paging(50));
    let unsorted = || records.list(&RecordQuery { sort: Vec::new(), ..query.clone() }, &paging);
    match records.list(query, &paging) {
        Err(refusal @ Error::WrongState(WrongState::TooManyToSort { .. })) => {
            context.show_error(refusal.into());
            Ok(unsorted()?)
        }
        // The later pages of such a list still have `sort` in their URL, but carry the unsorted list's
        // cursor.
        Err(Error::Invalid(Invalid::BadCursor { .. })) => Ok(unsorted()?),
        page => Ok(page?),
    }
}

fn search_form(context: &PageContext, domain: &Domain, query: &RecordQuery) -> Markup {
    let example = domain
        .fields
        .iter()
        .find(|field| field.kind.name() == "text" && !field.list && !context.hides(field));
    let example = example.map(|field| format!("{}.startsWith(\"A\")", field.name)).unwrap_or_default();
    html! {
        form.filters role="search" {
            label.grow { span { "Search" } input type="search" name="q" value=[context.query().typed("q")] placeholder="Words, or an ID" aria-keyshortcuts="/"; }
            (text_box_with_hint("Filter (CEL)", "filter", context.query().typed("filter"), &example))
            @if !domain.tags.is_empty() { (select_box("Tag", "tag", Some("Any"), domain.tags.iter().map(|tag| &tag.name), query.tag.as_deref())) }
            (checkbox("End-dated", "end_dated", query.end_dated))
            @for kept in ["sort", "down"] { @if let Some(value) = context.query().get(kept) { (hidden(kept, value)) } }
            button { "Search" }
        }
    }
}

fn sorting_heading(context: &PageContext, label: &str, key: &str) -> Markup {
    let order = order_of(context);
    let (is_sorted, is_down) = (order.by == Order::from(key).by, order.is_descending);
    let next =
        context.page_url_with("sort", Some(key)).with_any("down", (is_sorted && !is_down).then_some(true));
    html! { th scope="col" aria-sort=[is_sorted.then_some(if is_down { "descending" } else { "ascending" })] { a href=(next) { (label) } } }
}

fn list(context: &PageContext, domain: &Domain, records: &[RecordView]) -> Markup {
    let shown: Vec<&Field> =
        domain.fields.iter().filter(|field| !context.hides(field)).take(MAX_COLUMNS).collect();
    let headings = html! {
        (sorting_heading(context, "Record", BY_CREATION))
        @for field in &shown { (sorting_heading(context, &field.name, &field.name)) }
        th scope="col" { "Sources" }
        (sorting_heading(context, "Changed", BY_CHANGE))
    };
    table_with_headings(
        headings,
        html! {
            @for record in records {
                tr data-row {
                    th scope="row" {
                        a.id href=(context.url(&["record", &record.id])) title=(title_of(domain, record)) { (record.id) }
                        @for tag in &record.tags { " " (badge(Tone::Busy, tag)) }
                    }
                    @for field in &shown { td { (context.short_value(field, value_in(&record.fields, field))) } }
                    td { @for source in &domain.sources { @if source.contributes && record.links.iter().any(|link| link.source == *source.name) { (badge(Tone::Plain, source.name.as_str())) " " } } }
                    td.when { (context.ago(&record.updated_at)) }
                }
            }
        },
    )
}

pub(crate) fn suggestions(context: &PageContext) -> PageResult {
    let domain = context.domain(context.path_param("domain"))?;
    let found = context.repo.records(&domain.name).list(&query_of(context)?, &context.paging(10))?;
    Ok(Reply::Fragment(
        html! { @for record in &found.items { option value=(record.id) { (title_of(domain, record)) } } },
    ))
}

pub(crate) fn export(context: &PageContext) -> PageResult {
    let (domain, query) = (context.domain(context.path_param("domain"))?.clone(), query_of(context)?);
    // Try the query first. Once the download has begun, there is no page left to show an error on.
    context.repo.records(&domain.name).list(&query, &context.paging(1))?;
    let (repo, name) = (context.repo.clone(), domain.name.to_string());
    Ok(Reply::Csv { name, write: Box::new(move |out| write_csv(&repo, &domain, &query, out)) })
}

/// A page at a time, so that a slow download holds no transaction open.
fn write_csv(repo: &Repo, domain: &Domain, query: &RecordQuery, out: &mut dyn Write) -> io::Result<()> {
    let (mut writer, mut paging) = (RecordWriter::new(out, &domain.fields, Formulas::Escape)?, Paging::all());
    loop {
        let page = repo.records(&domain.name).list(query, &paging).map_err(io::Error::other)?;
        page.items.iter().try_for_each(|record| writer.write(&record.id, &record.fields))?;
        // A filter may find nothing for many pages. Flushing fails if the browser has left, which stops the
        // scan.
        writer.flush()?;
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            return writer.finish().map(drop);
        }
    }
}
