//! What a steward can do about a request, and the chain of what it waits for.

use crosstie_hub::{
    Queue, RequestAction,
    view::{WaitChain, WaitingRequest},
};
use maud::{Markup, html};

use super::record::screen_under;
use crate::{
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{Tone, badge, card, hidden},
    words::{counted, spoken},
};

pub(super) fn state(request: &WaitingRequest) -> Markup {
    let tone = match request.state {
        Queue::Held => Tone::Warn,
        Queue::Failed => Tone::Bad,
        Queue::Ready | Queue::InFlight | Queue::AwaitingLink => Tone::Busy,
    };
    badge(tone, format!("{} {}", request.op, spoken(request.state)))
}

/// Its label, the question to ask first, and what is said afterwards.
fn wording(action: RequestAction) -> (&'static str, Option<&'static str>, &'static str) {
    match action {
        RequestAction::Release => (
            "Release",
            Some("Send it without the reference that it waits for, or despite the records that require it?"),
            "Released",
        ),
        RequestAction::Retry => ("Retry", None, "Queued again"),
        RequestAction::Drop => ("Drop", Some("Send nothing until the record changes again?"), "Dropped"),
        RequestAction::Resend => (
            "Send again",
            Some(
                "Send the whole record again? If the destination never said under which ID it created it, this creates it again.",
            ),
            "Queued in full",
        ),
    }
}

/// `request` is None for a destination that is due nothing.
pub(super) fn buttons(visit: &Visit, record: &str, source: &str, request: Option<&WaitingRequest>) -> Markup {
    use RequestAction::*;
    let may_release = |request: &WaitingRequest| {
        request.field.is_some() || request.reason.as_deref() == Some("required_by")
    };
    let actions: &[_] = match request.map(|request| (request.state, may_release(request))) {
        Some((Queue::Held, true)) => &[Release, Drop],
        Some((Queue::Held, false)) => &[Drop],
        Some((Queue::Failed, _)) => &[Retry, Drop],
        Some((Queue::InFlight, _)) => &[],
        Some((Queue::Ready | Queue::AwaitingLink, _)) | None => &[Resend],
    };
    html! {
        @if visit.is_steward() && !actions.is_empty() {
            form.row.small method="post" {
                (visit.proof()) (hidden("source", source)) (hidden("record", record))
                @for &action in actions { @let (label, question, _) = wording(action); button name="do" value=(action) data-confirm=[question] { (label) } }
            }
        }
    }
}

/// Each of several records is an action of its own, so one that has gone meanwhile does not stop the others.
pub(crate) fn act(visit: &Visit) -> Result {
    let (source, action) =
        (visit.form.need("source")?, visit.form.parsed("do")?.ok_or_else(Trouble::no_such_action)?);
    let act_on = |record| {
        Ok(visit.repo.channel(&visit.domain_of(record)?.name, source).act_on_request(record, action)?)
    };
    let (done, refused): (Vec<Result<()>>, _) = visit.form.all("record").map(act_on).partition(Result::is_ok);
    let notice =
        format!("{}: {} to {source}", wording(action).2, counted(done.len() as u64, "request", "requests"));
    match refused.iter().find_map(|outcome| outcome.as_ref().err()) {
        Some(trouble) if done.is_empty() => Err(trouble.clone()),
        Some(trouble) => Reply::done(
            visit.here.clone(),
            format!("{notice}. {} stayed as they were: {}", refused.len(), trouble.message),
        ),
        None => Reply::done(visit.here.clone(), notice),
    }
}

/// Its requests are all to `source`. Without one, it is the chain of a pending reference.
pub(super) fn steps(visit: &Visit, chain: &WaitChain, source: Option<&str>) -> Markup {
    let last_request = chain.obstacles.iter().rev().find_map(|obstacle| obstacle.request.as_ref());
    html! {
        @if !chain.obstacles.is_empty() {
            ol.chain { @for (obstacle, step) in chain.obstacles.iter().zip(1..) {
                @let is_root = chain.is_whole && step == chain.obstacles.len();
                li.root[is_root] {
                    span { @if is_root { b { "Root cause: " } } (visit.prose(&obstacle.message)) }
                    @if let Some((request, source)) = obstacle.request.as_ref().zip(source).filter(|(request, _)| matches!(request.state, Queue::Held | Queue::Failed)) {
                        (buttons(visit, &request.record, source, Some(request)))
                    }
                }
            } }
        }
        @if !chain.is_whole && !chain.obstacles.is_empty() {
            @if let Some((request, source)) = last_request.zip(source) {
                p.hint { a href=(visit.url(&["record", &request.record, "waits", source])) { "Follow it further" } }
            }
        }
    }
}

pub(crate) fn chain_page(visit: &Visit) -> Result {
    let (domain, source) = (visit.domain_of(visit.at("id"))?, visit.at("source"));
    let record = visit.repo.records(&domain.name).get(visit.at("id"), None)?;
    let chain = visit.repo.channel(&domain.name, source).chain(&record.id)?;
    screen_under(visit, domain, &record, format!("On its way to {source}"))
        .showing(card("What it waits for", visit.naming(|| steps(visit, &chain, Some(source)))))
}
