//! Flows: their runs, and the items that wait in them.

use crosstie_flow::Options;
use crosstie_hub::{
    Error, ItemState, MessageAction, RunState,
    view::{FlowView, MessageView, RunView},
};
use crosstie_model::flow::{Flow, FlowKind, Schedule};
use maud::{Markup, html};

use super::subscriptions;
use crate::{
    context::PageContext,
    error::{PageError, Result},
    format::{capitalised, counted, duration, number},
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::{
        values::plain,
        widgets::{
            Tab, Tone, badge, checkbox, empty, hidden, outcomes, table, table_with_headings, tabs, text_box,
        },
    },
};

/// The state's name in a URL, its label, its colour, and how many of the flow's items are in it.
fn state_of(flow: &FlowView, state: ItemState) -> (&'static str, &'static str, Tone, u64) {
    match state {
        ItemState::InDoubt => ("in_doubt", "in doubt", Tone::Bad, flow.in_doubt),
        ItemState::Failed => ("failed", "failed", Tone::Bad, flow.failed),
        ItemState::Deferred => ("deferred", "deferred", Tone::Warn, flow.deferred),
        ItemState::Queued => ("queued", "queued", Tone::Busy, flow.queued),
    }
}

fn route_of(flow: &Flow) -> String {
    let route = match &flow.kind {
        FlowKind::Direct(direct) => {
            format!("{} → {}", direct.from.connection.name, direct.to.connection.name)
        }
        FlowKind::Hub(hub) => {
            let arrow = if hub.reads && hub.writes {
                "↔"
            } else if hub.reads {
                "→"
            } else {
                "←"
            };
            format!("{} {arrow} {}", hub.with.connection.name, hub.domain)
        }
    };
    match &flow.schedule {
        None => format!("{route}, when asked"),
        Some(Schedule::Every(gap)) if gap.as_secs() == 60 => format!("{route}, every minute"),
        Some(Schedule::Every(gap)) if gap.as_secs() < 120 => {
            format!("{route}, every {}", counted(gap.as_secs(), "second", "seconds"))
        }
        Some(Schedule::Every(gap)) => format!("{route}, every {}", duration(gap.as_secs_f64())),
        Some(Schedule::Cron(cron, _)) => format!("{route}, at {cron}"),
    }
}

fn run_badge(run: &RunView) -> Markup {
    let tone = match run.state {
        RunState::Running => Tone::Busy,
        RunState::Done => Tone::Good,
        RunState::Failed | RunState::Interrupted => Tone::Bad,
    };
    badge(tone, run.state.code())
}

fn work_of(run: &RunView) -> String {
    let counts = &run.counts;
    let done = [
        (counts.created, "created"),
        (counts.updated, "updated"),
        (counts.deleted, "deleted"),
        (counts.discarded, "discarded"),
    ];
    let parts = done
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, what)| format!(", {what} {}", number(count)));
    format!("Read {}{}", number(counts.read), parts.collect::<String>())
}

pub(crate) fn list(context: &PageContext) -> PageResult {
    let (flows, status) = (context.repo.flows().list()?, context.repo.monitor().status()?);
    Screen::new(Section::Flows, "Flows and subscriptions").with_body(html! {
        div #live .stack data-live {
            h2 { "Flows" }
            @if flows.is_empty() { (empty("No flows", "A flow reads and writes another system. An admin adds one to the model, under flows.")) } @else {
                (table(&["Flow", "Last run", "Waiting", ""], html! { @for flow in &flows {
                    @let page = context.url(&["flows", &flow.name]);
                    tr data-row {
                        th scope="row" { a href=(page) { (flow.name) } small.why { (context.deployed.model.flow_named(&flow.name).map(route_of).unwrap_or_default()) } }
                        td { @match &flow.last_run {
                            Some(run) => { (run_badge(run)) " " (context.ago(&run.started_at)) small.why { (work_of(run)) } },
                            None => span.nothing { "never" },
                        } }
                        td { @for (code, name, tone, count) in ItemState::ALL.map(|state| state_of(flow, state)) {
                            @if count > 0 { a href=(page.clone().with("state", code)) { (badge(tone, format!("{} {name}", number(count)))) } " " }
                        } }
                        td.actions { @if context.is_steward() {
                            form.row.small method="post" { (context.csrf_field()) (hidden("flow", &flow.name)) button name="do" value="run" aria-label={ "Run now: " (flow.name) } { "Run now" } }
                        } }
                    }
                } }))
            }
            h2 { "Subscriptions" }
            (subscriptions::list(context, &status))
        }
    })
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let (name, state) = (context.path_param("flow"), context.query().parsed::<ItemState>("state")?);
    let flow = context
        .repo
        .flows()
        .list()?
        .into_iter()
        .find(|flow| flow.name == name)
        .ok_or_else(|| Error::unknown_id("flow", name))?;
    let page = context.url(&["flows", name]);
    let states = ItemState::ALL.map(|one| {
        let (code, name, _, count) = state_of(&flow, one);
        Tab {
            name: capitalised(name),
            count: Some(count),
            url: page.clone().with("state", code),
            is_open: state == Some(one),
        }
    });
    let first = Tab { name: "Runs".into(), count: None, url: page.clone(), is_open: state.is_none() };
    let list = state.map_or_else(|| runs(context, name), |state| items(context, name, state))?;
    Screen::new(Section::Flows, name)
        .breadcrumb("Flows and subscriptions", context.url(&["flows"]))
        .lead(html! { (context.deployed.model.flow_named(name).map(route_of).unwrap_or_default()) })
        .tools(html! { @if context.is_steward() {
            form.row method="post" {
                (context.csrf_field()) (hidden("flow", name))
                (checkbox("Even what is unchanged", "force", false)) (checkbox("Allow a mass delete", "allow_mass_delete", false))
                button.primary name="do" value="run" { "Run now" }
            }
        } })
        .with_body(html! { div #live .stack data-live[state.is_none()] { (tabs("Runs and items", [first].into_iter().chain(states))) (list) } })
}

fn runs(context: &PageContext, flow: &str) -> Result<Markup> {
    let page = context.repo.flows().runs(flow, &context.paging(25))?;
    let list = || {
        table(
            &["Run", "Started", "What came of its reads", "What it did"],
            html! { @for run in &page.items {
                tr {
                    th.when scope="row" { (run.id) " " (run_badge(run)) }
                    td.when { (context.ago(&run.started_at)) }
                    td { (outcomes(&run.outcomes)) }
                    td.wide {
                        (work_of(run))
                        @for problem in run.error.iter().chain(&run.failures) { p.problem { (context.linked_sentence(problem)) } }
                        @for warning in &run.warnings { small.why { (context.linked_sentence(warning)) } }
                    }
                }
            } },
        )
    };
    Ok(context.listing(
        &page,
        list,
        empty("It has not run yet", "Run it now, or give it a schedule in the model."),
    ))
}

fn items(context: &PageContext, flow: &str, state: ItemState) -> Result<Markup> {
    let page = context.repo.flows().messages(flow, Some(state), &context.paging(25))?;
    let is_bulk = context.is_steward() && matches!(state, ItemState::Failed | ItemState::Deferred);
    let rows = || {
        let headings = html! {
            @if is_bulk { th.tick scope="col" { input type="checkbox" data-all aria-label="Select all on this page"; } }
            @for heading in ["Item", "Why it waits"] { th scope="col" { (heading) } }
        };
        table_with_headings(
            headings,
            html! { @for item in &page.items {
                tr data-row {
                    @if is_bulk { td.tick { input type="checkbox" name="key" value=(item.key) aria-label={ "Select " (item.key) }; } }
                    th scope="row" { @if item.received_at.is_some() { bdi { (item.key) } } @else { (context.record_link(&item.key)) } }
                    td.wide {
                        @if let Some(reason) = &item.reason { (context.linked_sentence(&capitalised(reason))) }
                        details.hint { summary { "Its values" } (plain(item.sent.as_ref().unwrap_or(&item.item))) }
                        @if state == ItemState::InDoubt && context.is_steward() { (settle_form(context, item)) }
                    }
                }
            } },
        )
    };
    let list = || {
        html! {
            @if is_bulk {
                form.stack method="post" {
                    (context.csrf_field())
                    div.bar {
                        button name="do" value="retry" { "Retry selected" }
                        button name="do" value="drop" data-confirm="Send nothing of these until they change again?" { "Drop selected" }
                    }
                    (rows())
                }
            } @else { (rows()) }
        }
    };
    Ok(context.listing(
        &page,
        list,
        empty("No such items", "The other tabs count what does wait in this flow."),
    ))
}

fn settle_form(context: &PageContext, item: &MessageView) -> Markup {
    let typed = context.form.typed("id").filter(|_| context.form.typed("key") == Some(&item.key));
    html! {
        form.filters method="post" {
            (context.csrf_field()) (hidden("key", &item.key)) (text_box("Look in the destination. Its ID there", "id", typed))
            button name="do" value="made" { "It was created" }
            button name="do" value="not_made" data-confirm="If it is there after all, this makes a duplicate. Create it?" { "It is not there" }
        }
    }
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let (action, done) = match context.pressed_button() {
        "run" => return run(context),
        "retry" => (MessageAction::Retry, "To go with the next run"),
        "drop" => (MessageAction::Drop, "Dropped"),
        "made" => (MessageAction::Settle(Some(context.form.required("id")?.into())), "Settled"),
        "not_made" => (MessageAction::Settle(None), "To be created by the next run"),
        _ => return Err(PageError::no_such_action()),
    };
    let keys: Vec<_> = context.form.all("key").map(String::from).collect();
    if keys.is_empty() {
        return Err(PageError::invalid("no item is selected. Tick some"));
    }
    context.repo.flows().act_on_messages(context.path_param("flow"), &keys, &action)?;
    Reply::done(context.page_url.clone(), format!("{done}: {}", counted(keys.len() as u64, "item", "items")))
}

fn run(context: &PageContext) -> PageResult {
    let flow = context.form.required("flow")?;
    let options = Options {
        force: context.form.has("force"),
        allow_mass_delete: context.form.has("allow_mass_delete"),
    };
    context.repo.flows().run(flow, &options.to_string(), |repo| {
        context.console.runs.start(repo.name(), flow, options);
        Ok(None)
    })?;
    Reply::done(context.page_url.clone().without_query(), format!("Started {flow}. This page follows it"))
}
