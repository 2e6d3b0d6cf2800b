//! The buttons that act on a request, and the chain of things that a held request waits for.

use crosstie_hub::{
    Queue, RequestAction,
    view::{WaitChain, WaitingRequest},
};
use maud::{Markup, html};

use super::record_screen::screen_under;
use crate::{
    context::PageContext,
    error::{PageError, Result},
    format::{counted, humanized},
    reply::{PageResult, Reply},
    ui::widgets::{Tone, badge, card, hidden},
};

pub(super) fn state(request: &WaitingRequest) -> Markup {
    let tone = match request.state {
        Queue::Held => Tone::Warn,
        Queue::Failed => Tone::Bad,
        Queue::Ready | Queue::InFlight | Queue::AwaitingLink => Tone::Busy,
    };
    badge(tone, format!("{} {}", request.op, humanized(request.state)))
}

/// The button's label, any question that confirms it, and the notice afterwards.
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

/// `request` is None if nothing is waiting to be sent to this destination.
pub(super) fn buttons(
    context: &PageContext,
    record: &str,
    source: &str,
    request: Option<&WaitingRequest>,
) -> Markup {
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
        @if context.is_steward() && !actions.is_empty() {
            form.row.small method="post" {
                (context.csrf_field()) (hidden("source", source)) (hidden("record", record))
                @for &action in actions { @let (label, question, _) = wording(action); button name="do" value=(action) data-confirm=[question] { (label) } }
            }
        }
    }
}

/// Acts on each record separately, so that a request which has gone meanwhile does not stop the others.
pub(crate) fn act(context: &PageContext) -> PageResult {
    let (source, action) =
        (context.form.required("source")?, context.form.parsed("do")?.ok_or_else(PageError::no_such_action)?);
    let act_on = |record| {
        Ok(context.repo.channel(&context.domain_of(record)?.name, source).act_on_request(record, action)?)
    };
    let (done, refused): (Vec<Result<()>>, _) =
        context.form.all("record").map(act_on).partition(Result::is_ok);
    let notice =
        format!("{}: {} to {source}", wording(action).2, counted(done.len() as u64, "request", "requests"));
    match refused.iter().find_map(|outcome| outcome.as_ref().err()) {
        Some(error) if done.is_empty() => Err(error.clone()),
        Some(error) => Reply::done(
            context.page_url.clone(),
            format!("{notice}. {} stayed as they were: {}", refused.len(), error.message),
        ),
        None => Reply::done(context.page_url.clone(), notice),
    }
}

/// Lists a chain of obstacles down to its root cause. `source` is the destination of the requests in it, and
/// is None for the chain of a pending reference.
pub(super) fn steps(context: &PageContext, chain: &WaitChain, source: Option<&str>) -> Markup {
    let last_request = chain.obstacles.iter().rev().find_map(|obstacle| obstacle.request.as_ref());
    html! {
        @if !chain.obstacles.is_empty() {
            ol.chain { @for (obstacle, step) in chain.obstacles.iter().zip(1..) {
                @let is_root = chain.is_whole && step == chain.obstacles.len();
                li.root[is_root] {
                    span { @if is_root { b { "Root cause: " } } (context.linked_sentence(&obstacle.message)) }
                    @if let Some((request, source)) = obstacle.request.as_ref().zip(source).filter(|(request, _)| matches!(request.state, Queue::Held | Queue::Failed)) {
                        (buttons(context, &request.record, source, Some(request)))
                    }
                }
            } }
        }
        @if !chain.is_whole && !chain.obstacles.is_empty() {
            @if let Some((request, source)) = last_request.zip(source) {
                p.hint { a href=(context.url(&["record", &request.record, "waits", source])) { "Follow it further" } }
            }
        }
    }
}

pub(crate) fn chain_page(context: &PageContext) -> PageResult {
    let (domain, source) = (context.domain_of(context.path_param("id"))?, context.path_param("source"));
    let record = context.repo.records(&domain.name).get(context.path_param("id"), None)?;
    let chain = context.repo.channel(&domain.name, source).chain(&record.id)?;
    screen_under(context, domain, &record, format!("On its way to {source}")).with_body(card(
        "What it waits for",
        context.with_record_names(|| steps(context, &chain, Some(source))),
    ))
}
