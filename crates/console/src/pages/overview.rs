//! Is everything in step?

use crosstie_hub::{
    Need, RunState, SourceState,
    view::{Backlog, Status, SubscriptionState},
};
use maud::{Markup, html};

use super::{chart, diagram};
use crate::{
    backlog::{Pile, list_of, oldest, place_of},
    frame::Section,
    reply::Result,
    url::Url,
    visit::Visit,
    widgets::{Tone, card, empty},
    words::{age, counted, number},
};

/// A tile names this many of its lists. Its page has them all.
const LISTS_ON_A_TILE: usize = 3;

/// Something that is amiss, or under way, and is in no pile.
struct Concern {
    tone: Tone,
    text: String,
    page: Url,
}

pub(crate) fn show(visit: &Visit) -> Result {
    let (status, backlogs, traffic) =
        (visit.repo.monitor().status()?, visit.repo.monitor().backlogs()?, visit.repo.monitor().traffic()?);
    let concerns = concerns(visit, &status)?;
    let is_new =
        backlogs.is_empty() && status.domains.values().all(|domain| domain.records + domain.end_dated == 0);
    Section::Overview.screen("Overview").showing(html! {
        div #live .stack data-live {
            @if is_new {
                (empty("No records yet", html! {
                    @if visit.is_steward() {
                        "Check " a href=(visit.url(&["model"])) { "the model" } ", then " a href=(visit.url(&["load"])) { "load a file" } " or run a flow."
                    } @else { "They appear here once a source sends some." }
                }))
            }
            @if !is_new || !concerns.is_empty() { (verdict(&backlogs, &concerns)) }
            ul.tiles { @for pile in Pile::ALL { (tile(visit, pile, &backlogs)) } }
            div.halves {
                (card("Sources and domains", diagram::draw(visit, &status, &backlogs)))
                (card("The last 24 hours", chart::draw(visit, &traffic)))
            }
        }
    })
}

fn verdict(backlogs: &[Backlog], concerns: &[Concern]) -> Markup {
    let tones = backlogs.iter().map(|backlog| Pile::of(backlog).tone());
    let tone = tones.chain(concerns.iter().map(|concern| concern.tone)).max().unwrap_or(Tone::Good);
    let (headline, gloss) = match tone {
        Tone::Plain | Tone::Good => {
            ("Everything is in step", "Nothing waits, and every system has been sent what it is due.")
        }
        Tone::Busy => ("Changes are on their way", "Nothing needs a steward."),
        Tone::Warn => ("Some things need a look", "All else goes on meanwhile."),
        Tone::Bad => ("Something has failed", "All else goes on meanwhile."),
    };
    html! {
        section.verdict.(tone.class()) {
            p { strong { (headline) "." } " " (gloss) }
            @if !concerns.is_empty() {
                ul { @for concern in concerns { li { a href=(concern.page) { (concern.text) } } } }
            }
        }
    }
}

fn tile(visit: &Visit, pile: Pile, backlogs: &[Backlog]) -> Markup {
    let (count, lists) = (pile.count(backlogs), pile.among(backlogs));
    let more = lists.clone().count().saturating_sub(LISTS_ON_A_TILE);
    html! {
        li.tile.(if count == 0 { Tone::Plain } else { pile.tone() }.class()) {
            a.total href=(pile.url(visit)) { span { (pile.name()) } " " strong { (number(count)) } }
            @if let Some(oldest) = oldest(lists.clone()) { small { "Oldest: " (age(oldest)) } }
            @for backlog in lists.take(LISTS_ON_A_TILE) {
                a.part href=(list_of(visit, backlog)) { span { (place_of(backlog)) } " " b { (number(backlog.count)) } }
            }
            @if more > 0 { a.part href=(pile.url(visit)) { "and " (more) " more" } }
        }
    }
}

fn concerns(visit: &Visit, status: &Status) -> Result<Vec<Concern>> {
    let mut concerns = Vec::new();
    let mut note = |tone, text, page: &[&str]| concerns.push(Concern { tone, text, page: visit.url(page) });
    for flow in if visit.may(Need::ReadAll) { visit.repo.flows().list()? } else { Vec::new() } {
        let (name, page) = (&flow.name, ["flows", &flow.name]);
        // A hub flow's deferred and queued items are its channel's requests, which the tiles count.
        let is_direct = visit.deployed.model.flow_named(name).is_some_and(|flow| flow.as_direct().is_some());
        for (count, tone, state) in [
            (flow.in_doubt, Tone::Bad, "in doubt"),
            (flow.failed, Tone::Bad, "failing"),
            (if is_direct { flow.deferred } else { 0 }, Tone::Warn, "deferred"),
            (if is_direct { flow.queued } else { 0 }, Tone::Busy, "queued"),
        ] {
            if count > 0 {
                note(
                    tone,
                    format!("{} {state} in the flow {name}", counted(count, "item is", "items are")),
                    &page,
                );
            }
        }
        if flow.last_run.is_some_and(|run| run.error.is_some() || run.state == RunState::Interrupted) {
            note(Tone::Bad, format!("The last run of {name} did not finish"), &page);
        }
    }
    for (name, subscription) in &status.subscriptions {
        let page = ["subscriptions", name];
        match subscription.state {
            SubscriptionState::Failing => {
                note(Tone::Bad, format!("The subscription {name} is failing"), &page)
            }
            SubscriptionState::CatchingUp => {
                note(Tone::Busy, format!("The subscription {name} is catching up"), &page)
            }
            _ => {}
        }
    }
    for (domain, counts) in &status.domains {
        for (name, source) in counts.sources.iter().filter(|(_, source)| source.state != SourceState::Active)
        {
            note(Tone::Warn, format!("In {domain}, {name} is {}", source.state), &["sources"]);
        }
    }
    Ok(concerns)
}
