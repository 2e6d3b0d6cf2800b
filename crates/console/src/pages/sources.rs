//! Each domain's sources, and their states.

use crosstie_hub::{SourceState, view::SourceStatus};
use crosstie_model::{Domain, Source};
use maud::{Markup, html};

use crate::{
    backlog::{Pile, is_between, list_of},
    frame::Section,
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{Tone, badge, hidden, table},
    words::{number, spoken},
};

pub(super) fn part_of(source: &Source) -> &'static str {
    match (source.contributes, source.channel.is_some()) {
        _ if source.is_subscription => "publishes",
        (true, true) => "sends and receives",
        (true, false) => "sends",
        (false, _) => "receives",
    }
}

pub(crate) fn show(visit: &Visit) -> Result {
    let (status, backlogs) = (visit.repo.monitor().status()?, visit.repo.monitor().backlogs()?);
    let lead = html! { "A loading source is sent nothing until its first load is in. A paused one's batches and requests wait." };
    let row = |domain: &Domain, source: &Source, counts: &SourceStatus| {
        html! {
            tr data-row {
                th scope="row" { (source.name) small.why { (part_of(source)) } }
                td { a href=(visit.url(&["records", &domain.name])) { (domain.name) } }
                td { (badge(if counts.state == SourceState::Active { Tone::Good } else { Tone::Warn }, counts.state.code())) }
                td { (number(counts.links)) }
                td { a href=(visit.url(&["batches"]).with("domain", &domain.name).with("source", &source.name)) { (number(counts.outcomes.values().sum::<u64>())) } }
                td { @for backlog in backlogs.iter().filter(|backlog| is_between(backlog, domain, source)) {
                    @let pile = Pile::of(backlog);
                    a href=(list_of(visit, backlog)) { (badge(pile.tone(), format!("{} {}", number(backlog.count), pile.code()))) } " "
                } }
                td.actions { @if visit.is_steward() { (switches(visit, domain, source, counts.state)) } }
            }
        }
    };
    Section::Sources.screen("Sources").lead(lead).showing(table(&["Source", "Domain", "State", "Links", "Entities sent", "Waiting", ""], html! {
        @for domain in visit.domains() { @for source in &domain.sources {
            @if let Some(counts) = status.domains.get(domain.name.as_str()).and_then(|counts| counts.sources.get(source.name.as_str())) { (row(domain, source, counts)) }
        } }
    }))
}

fn switches(visit: &Visit, domain: &Domain, source: &Source, now: SourceState) -> Markup {
    let choices = [
        (SourceState::Active, "Activate"),
        (SourceState::Loading, "Set to loading"),
        (SourceState::Paused, "Pause"),
    ];
    html! {
        form.row.small method="post" aria-label={ (source.name) " in " (domain.name) } {
            (visit.proof()) (hidden("domain", &domain.name)) (hidden("source", &source.name))
            @for (state, label) in choices { @if state != now { button name="do" value=(state) { (label) } } }
        }
    }
}

pub(crate) fn act(visit: &Visit) -> Result {
    let (domain, source) = (visit.form.need("domain")?, visit.form.need("source")?);
    let state: SourceState = visit.form.parsed("do")?.ok_or_else(Trouble::no_such_action)?;
    visit.repo.intake(domain, source).set_state(state)?;
    Reply::done(visit.here.clone(), format!("In {domain}, {source} is {}", spoken(state)))
}
