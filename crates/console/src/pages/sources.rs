//! Each domain's sources, and their states.

use crosstie_hub::{SourceState, view::SourceStatus};
use crosstie_model::{Domain, Source};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    error::PageError,
    format::{humanized, number},
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::{
        backlog::{BacklogGroup, is_between, list_url},
        widgets::{Tone, badge, hidden, table},
    },
};

pub(super) fn role_of(source: &Source) -> &'static str {
    match (source.contributes, source.channel.is_some()) {
        _ if source.is_subscription => "publishes",
        (true, true) => "sends and receives",
        (true, false) => "sends",
        (false, _) => "receives",
    }
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let (status, backlogs) = (context.repo.monitor().status()?, context.repo.monitor().backlogs()?);
    let lead = html! { "A loading source is sent nothing until its first load is in. A paused one's batches and requests wait." };
    let row = |domain: &Domain, source: &Source, counts: &SourceStatus| {
        html! {
            tr data-row {
                th scope="row" { (source.name) small.why { (role_of(source)) } }
                td { a href=(context.url(&["records", &domain.name])) { (domain.name) } }
                td { (badge(if counts.state == SourceState::Active { Tone::Good } else { Tone::Warn }, counts.state.code())) }
                td { (number(counts.links)) }
                td { a href=(context.url(&["batches"]).with("domain", &domain.name).with("source", &source.name)) { (number(counts.outcomes.values().sum::<u64>())) } }
                td { @for backlog in backlogs.iter().filter(|backlog| is_between(backlog, domain, source)) {
                    @let group = BacklogGroup::of(backlog);
                    a href=(list_url(context, backlog)) { (badge(group.tone(), format!("{} {}", number(backlog.count), group.code()))) } " "
                } }
                td.actions { @if context.is_steward() { (switches(context, domain, source, counts.state)) } }
            }
        }
    };
    Screen::new(Section::Sources, "Sources").lead(lead).with_body(table(&["Source", "Domain", "State", "Links", "Entities sent", "Waiting", ""], html! {
        @for domain in context.domains() { @for source in &domain.sources {
            @if let Some(counts) = status.domains.get(domain.name.as_str()).and_then(|counts| counts.sources.get(source.name.as_str())) { (row(domain, source, counts)) }
        } }
    }))
}

fn switches(context: &PageContext, domain: &Domain, source: &Source, now: SourceState) -> Markup {
    let choices = [
        (SourceState::Active, "Activate"),
        (SourceState::Loading, "Set to loading"),
        (SourceState::Paused, "Pause"),
    ];
    html! {
        form.row.small method="post" aria-label={ (source.name) " in " (domain.name) } {
            (context.csrf_field()) (hidden("domain", &domain.name)) (hidden("source", &source.name))
            @for (state, label) in choices { @if state != now { button name="do" value=(state) { (label) } } }
        }
    }
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let (domain, source) = (context.form.required("domain")?, context.form.required("source")?);
    let state: SourceState = context.form.parsed("do")?.ok_or_else(PageError::no_such_action)?;
    context.repo.intake(domain, source).set_state(state)?;
    Reply::done(context.page_url.clone(), format!("In {domain}, {source} is {}", humanized(state)))
}
