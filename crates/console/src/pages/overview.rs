//! A repository's first page, which says whether everything is in step.

use crosstie_hub::{
    Need, RunState, SourceState,
    view::{Backlog, Status, SubscriptionState},
};
use maud::{Markup, html};

use super::{model_diagram, traffic_chart};
use crate::{
    context::PageContext,
    error::Result,
    format::{age, counted, number},
    navigation::Section,
    reply::{PageResult, Screen},
    ui::{
        backlog::{BacklogGroup, label_of, list_url, oldest},
        widgets::{Tone, card, empty},
    },
    url::Url,
};

/// A tile names this many of its lists. Its page has them all.
const LISTS_ON_A_TILE: usize = 3;

/// A problem or an activity that no tile counts, such as a flow whose last run failed.
struct Concern {
    tone: Tone,
    text: String,
    page: Url,
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let monitor = context.repo.monitor();
    let (status, backlogs, traffic) = (monitor.status()?, monitor.backlogs()?, monitor.traffic()?);
    let concerns = concerns(context, &status)?;
    let is_new =
        backlogs.is_empty() && status.domains.values().all(|domain| domain.records + domain.end_dated == 0);
    Screen::new(Section::Overview, "Overview").with_body(html! {
        div #live .stack data-live {
            @if is_new {
                (empty("No records yet", html! {
                    @if context.is_steward() {
                        "Check " a href=(context.url(&["model"])) { "the model" } ", then " a href=(context.url(&["load"])) { "load a file" } " or run a flow."
                    } @else { "They appear here once a source sends some." }
                }))
            }
            @if !is_new || !concerns.is_empty() { (verdict(&backlogs, &concerns)) }
            ul.tiles { @for group in BacklogGroup::ALL { (tile(context, group, &backlogs)) } }
            div.halves {
                (card("Sources and domains", model_diagram::draw(context, &status, &backlogs)))
                (card("The last 24 hours", traffic_chart::draw(context, &traffic)))
            }
        }
    })
}

fn verdict(backlogs: &[Backlog], concerns: &[Concern]) -> Markup {
    let tones = backlogs.iter().map(|backlog| BacklogGroup::of(backlog).tone());
    let tone = tones.chain(concerns.iter().map(|concern| concern.tone)).max().unwrap_or(Tone::Good);
    let (headline, explanation) = match tone {
        Tone::Plain | Tone::Good => {
            ("Everything is in step", "Nothing waits, and every system has been sent what it is due.")
        }
        Tone::Busy => ("Changes are on their way", "Nothing needs a steward."),
        Tone::Warn => ("Some things need a look", "All else goes on meanwhile."),
        Tone::Bad => ("Something has failed", "All else goes on meanwhile."),
    };
    html! {
        section.verdict.(tone.class()) {
            p { strong { (headline) "." } " " (explanation) }
            @if !concerns.is_empty() {
                ul { @for concern in concerns { li { a href=(concern.page) { (concern.text) } } } }
            }
        }
    }
}

fn tile(context: &PageContext, group: BacklogGroup, backlogs: &[Backlog]) -> Markup {
    let (count, lists) = (group.count(backlogs), group.among(backlogs));
    let more = lists.clone().count().saturating_sub(LISTS_ON_A_TILE);
    html! {
        li.tile.(if count == 0 { Tone::Plain } else { group.tone() }.class()) {
            a.total href=(group.url(context)) { span { (group.name()) } " " strong { (number(count)) } }
            @if let Some(oldest) = oldest(lists.clone()) { small { "Oldest: " (age(oldest)) } }
            @for backlog in lists.take(LISTS_ON_A_TILE) {
                a.part href=(list_url(context, backlog)) { span { (label_of(backlog)) } " " b { (number(backlog.count)) } }
            }
            @if more > 0 { a.part href=(group.url(context)) { "and " (more) " more" } }
        }
    }
}

fn concerns(context: &PageContext, status: &Status) -> Result<Vec<Concern>> {
    let mut concerns = Vec::new();
    let mut note = |tone, text, page: &[&str]| concerns.push(Concern { tone, text, page: context.url(page) });
    for flow in if context.may(Need::ReadAll) { context.repo.flows().list()? } else { Vec::new() } {
        let (name, page) = (&flow.name, ["flows", &flow.name]);
        // A hub flow's deferred and queued items are its channel's requests, which the tiles count.
        let is_direct =
            context.deployed.model.flow_named(name).is_some_and(|flow| flow.as_direct().is_some());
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
