//! What waits to be sent or resolved, with a tab for each group of backlogs.

use crosstie_hub::{
    Queue,
    view::{Backlog, BacklogKind},
};
use maud::{Markup, html};

use super::{disagreements, requests};
use crate::{
    context::PageContext,
    error::{PageError, Result},
    format::counted,
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::{
        backlog::{BacklogGroup, label_of, list_url},
        widgets::{Tab, chips, empty, hidden, table, tabs},
    },
};

/// A page is short, because the hub follows a chain of causes for each row.
const PAGE: usize = 20;

fn groups() -> impl Iterator<Item = BacklogGroup> {
    BacklogGroup::ALL.into_iter().filter(|&group| group != BacklogGroup::Quarantined)
}

/// A description of the group, and what to say when it is empty.
fn describe_group(group: BacklogGroup) -> (&'static str, &'static str) {
    match group {
        BacklogGroup::Held => (
            "Requests that would leave a dangling reference or a duplicate. Each goes by itself once its root cause is put right.",
            "No request is held",
        ),
        BacklogGroup::Pending => (
            "References to an entity that has no record yet. Each resolves by itself when it arrives.",
            "No reference is pending",
        ),
        BacklogGroup::Failed => (
            "Requests that a destination refused. Put the cause right, there or in the record, and retry.",
            "No request has failed",
        ),
        BacklogGroup::Conflicts => (
            "Two sources changed one field, neither knowing of the other. The value that lost is kept here.",
            "No conflicts",
        ),
        BacklogGroup::Disputed => (
            "Fields that a destination will not hold as they are sent. Change the value, or the destination.",
            "No field is disputed",
        ),
        BacklogGroup::Queued | BacklogGroup::Quarantined => (
            "Changes on their way. They need nothing but a flow's next run, or a fetch.",
            "Nothing is queued",
        ),
    }
}

pub(crate) fn first_tab(context: &PageContext) -> PageResult {
    let backlogs = context.repo.monitor().backlogs()?;
    Ok(Reply::Redirect(
        groups().find(|group| group.count(&backlogs) > 0).unwrap_or(BacklogGroup::Held).url(context),
        None,
    ))
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let group = groups()
        .find(|group| group.code() == context.path_param("tab"))
        .ok_or_else(PageError::no_such_page)?;
    let (backlogs, asked) = (context.repo.monitor().backlogs()?, context.page_url.clone().without("cursor"));
    let lists = group.among(&backlogs);
    let named = lists.clone().find(|backlog| list_url(context, backlog) == asked);
    // If the list in the URL has just been emptied, show the group's next one. That cannot be done with a
    // cursor, which belongs to the emptied list.
    let open = named.or(lists
        .clone()
        .find(|backlog| backlog.kind != BacklogKind::Batches && !context.query().has("cursor")));
    let (lead, none) = describe_group(group);
    let nothing = empty(
        none,
        html! { "See " a href=(context.url(&["overview"])) { "the overview" } " for anything else that waits." },
    );
    let list = match open.map(|backlog| (backlog, backlog.kind)) {
        Some((backlog, BacklogKind::Requests(queue))) => requests_in(context, backlog, queue, nothing)?,
        Some((backlog, BacklogKind::Conflicts)) => {
            disagreements::conflicts(context, &backlog.domain, nothing)?
        }
        Some((backlog, BacklogKind::Disputes)) => disagreements::disputes(context, &backlog.domain, nothing)?,
        Some((backlog, _)) => pending(context, &backlog.domain, nothing)?,
        None if lists.clone().count() > 0 => empty("Choose a list", "What waits is counted above."),
        None => nothing,
    };
    Screen::new(Section::Waiting, "Waiting").lead(html! { (lead) }).with_body(html! {
        (tabs("What waits", groups().map(|one| Tab { name: one.name().into(), count: Some(one.count(&backlogs)), url: one.url(context), is_open: one == group })))
        (chips("Where", lists.map(|backlog| Tab {
            name: label_of(backlog),
            count: Some(backlog.count),
            url: list_url(context, backlog),
            is_open: open.is_some_and(|open| std::ptr::eq(open, backlog)),
        })))
        (list)
    })
}

fn requests_in(context: &PageContext, backlog: &Backlog, queue: Queue, nothing: Markup) -> Result<Markup> {
    let source = backlog.source.as_deref().unwrap_or_default();
    let page = context
        .repo
        .channel(&backlog.domain, source)
        .requests_with_chains(Some(queue), &context.paging(PAGE))?;
    let list = || {
        html! {
            @if queue == Queue::Failed && context.is_steward() && page.items.len() > 1 {
                form.bar method="post" {
                    (context.csrf_field()) (hidden("source", source))
                    @for (request, _) in &page.items { (hidden("record", &request.record)) }
                    button name="do" value="retry" { "Retry these " (counted(page.items.len() as u64, "request", "requests")) }
                }
            }
            (table(&["Record", "Request", "What it waits for", ""], html! { @for (request, chain) in &page.items {
                tr data-row {
                    th scope="row" { (context.record_link(&request.record)) }
                    td { (requests::state(request)) }
                    td.wide { (context.linked_sentence(&request.message)) (requests::steps(context, chain, Some(source))) }
                    td.actions { (requests::buttons(context, &request.record, source, Some(request))) }
                }
            } }))
        }
    };
    Ok(context.listing_at(list_url(context, backlog), &page, list, nothing))
}

fn pending(context: &PageContext, domain: &str, nothing: Markup) -> Result<Markup> {
    let page = context.repo.records(domain).pending_references(&context.paging(PAGE))?;
    let list = || {
        table(
            &["Record", "Reference", "What it waits for", ""],
            html! { @for pending in &page.items {
                tr data-row {
                    th scope="row" { (context.record_link(&pending.record)) }
                    td { (pending.field) " " bdi.id { (pending.id) } }
                    td.wide { (requests::steps(context, &pending.chain, None)) }
                    td.actions { @if context.is_steward() { a.button href=(context.url(&["record", &pending.record, "edit"])) { "Edit" } } }
                }
            } },
        )
    };
    Ok(context.listing_at(context.page_url.clone().with("domain", domain), &page, list, nothing))
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    if context.form.has("conflict") { disagreements::settle(context) } else { requests::act(context) }
}
