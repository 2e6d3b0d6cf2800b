//! A subscription: how far it has come, and why a publisher's record is or is not here.

use crosstie_hub::{
    Need, PublishedId,
    view::{Status, SubscriptionState, SubscriptionView},
};
use crosstie_model::Subscription;
use maud::{Markup, html};

use crate::{
    context::PageContext,
    error::PageError,
    format::{capitalised, counted, number, utc_time},
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::widgets::{Tone, badge, card, empty, hidden, select_box, table, text_box},
};

fn state(subscription: &SubscriptionView) -> Markup {
    let (tone, name) = match subscription.state {
        SubscriptionState::Following => (Tone::Good, "following"),
        SubscriptionState::Listening => (Tone::Good, "listening"),
        SubscriptionState::CatchingUp => (Tone::Busy, "catching up"),
        SubscriptionState::Paused => (Tone::Warn, "paused"),
        SubscriptionState::Failing => (Tone::Bad, "failing"),
    };
    html! { (badge(tone, name)) " " (counted(subscription.lag, "event", "events")) " behind" }
}

fn publisher(subscription: &SubscriptionView) -> String {
    format!(
        "From {}, in {} hub",
        subscription.publisher,
        if subscription.remote { "another" } else { "this" }
    )
}

pub(super) fn list(context: &PageContext, status: &Status) -> Markup {
    if status.subscriptions.is_empty() {
        return empty(
            "No subscriptions",
            "A subscription imports another repository's records. An admin adds one to the model, under subscriptions.",
        );
    }
    table(
        &["Subscription", "State", "Imported"],
        html! { @for (name, subscription) in &status.subscriptions {
            tr data-row {
                th scope="row" { a href=(context.url(&["subscriptions", name])) { (name) } small.why { (publisher(subscription)) } }
                td { (state(subscription)) @if let Some(error) = &subscription.last_error { p.problem { (context.linked_sentence(&capitalised(error))) } } }
                td { @for (domain, counts) in &subscription.counts { a href=(context.url(&["records", domain])) { (badge(Tone::Plain, format!("{domain}: {}", number(counts.subscribed)))) } " " } }
            }
        } },
    )
}

/// Reads the subscription from the repository's status, so that a publisher which is down cannot hold up the
/// page.
pub(crate) fn show(context: &PageContext) -> PageResult {
    context.repo.check(Need::ReadAll)?;
    let (name, status) = (context.path_param("name"), context.repo.monitor().status()?);
    let found = status.subscriptions.get(name).zip(context.deployed.model.subscription_named(name));
    let (subscription, declared) =
        found.ok_or_else(|| crosstie_hub::Error::unknown_id("subscription", name))?;
    Screen::new(Section::Flows, name).breadcrumb("Flows and subscriptions", context.url(&["flows"])).lead(html! { (publisher(subscription)) }).with_body(html! {
        div #live .stack data-live {
            p { (state(subscription)) @if subscription.queued > 0 { ", and " (number(subscription.queued)) " queued" } }
            @if let Some(error) = &subscription.last_error {
                div.banner.bad {
                    p { (context.linked_sentence(&capitalised(error))) }
                    p.hint {
                        @if let Some(since) = &subscription.failing_since { "It began to fail " (context.ago(since)) ". " }
                        @if let Some(at) = &subscription.retry_at { "It tries again at " (utc_time(at)) "." }
                    }
                }
            }
            (table(&["Into", "Imported", "Quarantined"], html! { @for (domain, counts) in &subscription.counts { tr {
                th scope="row" { (domain) }
                td { a href=(context.url(&["records", domain])) { (number(counts.subscribed)) } }
                td { a href=(context.url(&["quarantine", domain]).with("source", name)) { (number(counts.quarantined)) } }
            } } }))
        }
        (card("One of the publisher's records", lookup_form(context, declared)))
    })
}

fn lookup_form(context: &PageContext, subscription: &Subscription) -> Markup {
    let (from, record) = (context.query().get("domain"), context.query().get("record"));
    let into = from.and_then(|from| context.deployed.model.domain(subscription.import_from(from)?.into));
    let story = into.zip(record).and_then(|(into, record)| {
        context.ok_or_show_error(context.repo.records(&into.name).explain(&subscription.name, record))
    });
    html! {
        form.filters {
            (select_box("Its domain there", "domain", None, subscription.imports.iter().map(|import| &import.from), from))
            (text_box("Its ID there", "record", record))
            button { "Explain" }
        }
        @if let Some(story) = story {
            // The IDs in this text are the publisher's, so they must not become links to our records.
            p { (story.subscription.as_deref().unwrap_or_default()) }
            @if let Some(record) = &story.record { p { "Here it is " (context.record_link(&record.id)) "." } }
            @if let Some(entry) = &story.quarantine { p { "It waits in " a href=(context.url(&["entry", &entry.id])) { "quarantine" } "." } }
            @if context.is_steward() {
                form.row method="post" {
                    (context.csrf_field()) (hidden("domain", from.unwrap_or_default())) (hidden("record", &story.entity_id))
                    button name="do" value="subscribe" { "Import it, whatever the filter says" }
                    button name="do" value="unsubscribe" { "Stop importing it" }
                }
            }
        }
    }
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let id = PublishedId {
        domain: context.form.required("domain")?.into(),
        record: context.form.required("record")?.into(),
    };
    let subscription = context.repo.subscription(context.path_param("name"));
    let done = match context.pressed_button() {
        "subscribe" => subscription.subscribe(&id)?,
        "unsubscribe" => subscription.unsubscribe(&id)?,
        _ => return Err(PageError::no_such_action()),
    };
    Reply::done(
        context.page_url.clone(),
        if done.subscribed { "It is imported" } else { "It is not imported" },
    )
}
