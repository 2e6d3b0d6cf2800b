//! What waits to be sent or resolved, a pile to a tab.

use crosstie_hub::{
    Queue,
    view::{Backlog, BacklogKind},
};
use maud::{Markup, html};

use super::{disagreements, requests};
use crate::{
    backlog::{Pile, list_of, place_of},
    frame::Section,
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{Tab, chips, empty, hidden, table, tabs},
    words::counted,
};

/// Each has a chain to follow, so a page is short.
const PAGE: usize = 20;

fn piles() -> impl Iterator<Item = Pile> {
    Pile::ALL.into_iter().filter(|&pile| pile != Pile::Quarantined)
}

/// What its things are, and what to say if there are none.
fn about(pile: Pile) -> (&'static str, &'static str) {
    match pile {
        Pile::Held => (
            "Requests that would leave a dangling reference or a duplicate. Each goes by itself once its root cause is put right.",
            "No request is held",
        ),
        Pile::Pending => (
            "References to an entity that has no record yet. Each resolves by itself when it arrives.",
            "No reference is pending",
        ),
        Pile::Failed => (
            "Requests that a destination refused. Put the cause right, there or in the record, and retry.",
            "No request has failed",
        ),
        Pile::Conflicts => (
            "Two sources changed one field, neither knowing of the other. The value that lost is kept here.",
            "No conflicts",
        ),
        Pile::Disputed => (
            "Fields that a destination will not hold as they are sent. Change the value, or the destination.",
            "No field is disputed",
        ),
        Pile::Queued | Pile::Quarantined => (
            "Changes on their way. They need nothing but a flow's next run, or a fetch.",
            "Nothing is queued",
        ),
    }
}

pub(crate) fn first_tab(visit: &Visit) -> Result {
    let backlogs = visit.repo.monitor().backlogs()?;
    Ok(Reply::Go(piles().find(|pile| pile.count(&backlogs) > 0).unwrap_or(Pile::Held).url(visit), None))
}

pub(crate) fn show(visit: &Visit) -> Result {
    let pile = piles().find(|pile| pile.code() == visit.at("tab")).ok_or_else(Trouble::no_such_page)?;
    let (backlogs, asked) = (visit.repo.monitor().backlogs()?, visit.here.clone().without("cursor"));
    let lists = pile.among(&backlogs);
    let named = lists.clone().find(|backlog| list_of(visit, backlog) == asked);
    // A list that has just been emptied gives way to the next, but a cursor is good only for its own.
    let open = named.or(lists
        .clone()
        .find(|backlog| backlog.kind != BacklogKind::Batches && !visit.query().has("cursor")));
    let (lead, none) = about(pile);
    let nothing = empty(
        none,
        html! { "See " a href=(visit.url(&["overview"])) { "the overview" } " for anything else that waits." },
    );
    let list = match open.map(|backlog| (backlog, backlog.kind)) {
        Some((backlog, BacklogKind::Requests(queue))) => requests_in(visit, backlog, queue, nothing)?,
        Some((backlog, BacklogKind::Conflicts)) => disagreements::conflicts(visit, &backlog.domain, nothing)?,
        Some((backlog, BacklogKind::Disputes)) => disagreements::disputes(visit, &backlog.domain, nothing)?,
        Some((backlog, _)) => pending(visit, &backlog.domain, nothing)?,
        None if lists.clone().count() > 0 => empty("Choose a list", "What waits is counted above."),
        None => nothing,
    };
    Section::Waiting.screen("Waiting").lead(html! { (lead) }).showing(html! {
        (tabs("What waits", piles().map(|one| Tab { name: one.name().into(), count: Some(one.count(&backlogs)), url: one.url(visit), is_open: one == pile })))
        (chips("Where", lists.map(|backlog| Tab {
            name: place_of(backlog),
            count: Some(backlog.count),
            url: list_of(visit, backlog),
            is_open: open.is_some_and(|open| std::ptr::eq(open, backlog)),
        })))
        (list)
    })
}

fn requests_in(visit: &Visit, backlog: &Backlog, queue: Queue, nothing: Markup) -> Result<Markup> {
    let source = backlog.source.as_deref().unwrap_or_default();
    let page =
        visit.repo.channel(&backlog.domain, source).requests_with_chains(Some(queue), &visit.paging(PAGE))?;
    let list = || {
        html! {
            @if queue == Queue::Failed && visit.is_steward() && page.items.len() > 1 {
                form.bar method="post" {
                    (visit.proof()) (hidden("source", source))
                    @for (request, _) in &page.items { (hidden("record", &request.record)) }
                    button name="do" value="retry" { "Retry these " (counted(page.items.len() as u64, "request", "requests")) }
                }
            }
            (table(&["Record", "Request", "What it waits for", ""], html! { @for (request, chain) in &page.items {
                tr data-row {
                    th scope="row" { (visit.record_link(&request.record)) }
                    td { (requests::state(request)) }
                    td.wide { (visit.prose(&request.message)) (requests::steps(visit, chain, Some(source))) }
                    td.actions { (requests::buttons(visit, &request.record, source, Some(request))) }
                }
            } }))
        }
    };
    Ok(visit.listing_at(list_of(visit, backlog), &page, list, nothing))
}

fn pending(visit: &Visit, domain: &str, nothing: Markup) -> Result<Markup> {
    let page = visit.repo.records(domain).pending_references(&visit.paging(PAGE))?;
    let list = || {
        table(
            &["Record", "Reference", "What it waits for", ""],
            html! { @for pending in &page.items {
                tr data-row {
                    th scope="row" { (visit.record_link(&pending.record)) }
                    td { (pending.field) " " bdi.id { (pending.id) } }
                    td.wide { (requests::steps(visit, &pending.chain, None)) }
                    td.actions { @if visit.is_steward() { a.button href=(visit.url(&["record", &pending.record, "edit"])) { "Edit" } } }
                }
            } },
        )
    };
    Ok(visit.listing_at(visit.here.clone().with("domain", domain), &page, list, nothing))
}

pub(crate) fn act(visit: &Visit) -> Result {
    if visit.form.has("conflict") { disagreements::settle(visit) } else { requests::act(visit) }
}
