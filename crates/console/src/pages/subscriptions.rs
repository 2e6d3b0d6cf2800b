//! A subscription: how far it has come, and why a publisher's record is or is not here.

use crosstie_hub::{
    Need, PublishedId,
    view::{Status, SubscriptionState, SubscriptionView},
};
use crosstie_model::Subscription;
use maud::{Markup, html};

use crate::{
    frame::Section,
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{Tone, badge, card, empty, hidden, menu, table, text_box},
    words::{capitalised, clock, counted, number},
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

pub(super) fn list(visit: &Visit, status: &Status) -> Markup {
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
                th scope="row" { a href=(visit.url(&["subscriptions", name])) { (name) } small.why { (publisher(subscription)) } }
                td { (state(subscription)) @if let Some(error) = &subscription.last_error { p.problem { (visit.prose(&capitalised(error))) } } }
                td { @for (domain, counts) in &subscription.counts { a href=(visit.url(&["records", domain])) { (badge(Tone::Plain, format!("{domain}: {}", number(counts.subscribed)))) } " " } }
            }
        } },
    )
}

/// From the repository's status, which never waits for a publisher.
pub(crate) fn show(visit: &Visit) -> Result {
    visit.repo.check(Need::ReadAll)?;
    let (name, status) = (visit.at("name"), visit.repo.monitor().status()?);
    let found = status.subscriptions.get(name).zip(visit.deployed.model.subscription_named(name));
    let (subscription, declared) =
        found.ok_or_else(|| crosstie_hub::Error::unknown_id("subscription", name))?;
    Section::Flows.screen(name).under("Flows and subscriptions", visit.url(&["flows"])).lead(html! { (publisher(subscription)) }).showing(html! {
        div #live .stack data-live {
            p { (state(subscription)) @if subscription.queued > 0 { ", and " (number(subscription.queued)) " queued" } }
            @if let Some(error) = &subscription.last_error {
                div.banner.bad {
                    p { (visit.prose(&capitalised(error))) }
                    p.hint {
                        @if let Some(since) = &subscription.failing_since { "It began to fail " (visit.ago(since)) ". " }
                        @if let Some(at) = &subscription.retry_at { "It tries again at " (clock(at)) "." }
                    }
                }
            }
            (table(&["Into", "Imported", "Quarantined"], html! { @for (domain, counts) in &subscription.counts { tr {
                th scope="row" { (domain) }
                td { a href=(visit.url(&["records", domain])) { (number(counts.subscribed)) } }
                td { a href=(visit.url(&["quarantine", domain]).with("source", name)) { (number(counts.quarantined)) } }
            } } }))
        }
        (card("One of the publisher's records", enquiry(visit, declared)))
    })
}

fn enquiry(visit: &Visit, subscription: &Subscription) -> Markup {
    let (from, record) = (visit.query().get("domain"), visit.query().get("record"));
    let into = from.and_then(|from| visit.deployed.model.domain(subscription.import_from(from)?.into));
    let story = into.zip(record).and_then(|(into, record)| {
        visit.tolerate(visit.repo.records(&into.name).explain(&subscription.name, record))
    });
    html! {
        form.filters {
            (menu("Its domain there", "domain", None, subscription.imports.iter().map(|import| &import.from), from))
            (text_box("Its ID there", "record", record))
            button { "Explain" }
        }
        @if let Some(story) = story {
            // Its IDs are the publisher's, so none of them is made a link.
            p { (story.subscription.as_deref().unwrap_or_default()) }
            @if let Some(record) = &story.record { p { "Here it is " (visit.record_link(&record.id)) "." } }
            @if let Some(entry) = &story.quarantine { p { "It waits in " a href=(visit.url(&["entry", &entry.id])) { "quarantine" } "." } }
            @if visit.is_steward() {
                form.row method="post" {
                    (visit.proof()) (hidden("domain", from.unwrap_or_default())) (hidden("record", &story.entity_id))
                    button name="do" value="subscribe" { "Import it, whatever the filter says" }
                    button name="do" value="unsubscribe" { "Stop importing it" }
                }
            }
        }
    }
}

pub(crate) fn act(visit: &Visit) -> Result {
    let id =
        PublishedId { domain: visit.form.need("domain")?.into(), record: visit.form.need("record")?.into() };
    let done = match visit.pressed() {
        "subscribe" => visit.repo.subscription(visit.at("name")).subscribe(&id)?,
        "unsubscribe" => visit.repo.subscription(visit.at("name")).unsubscribe(&id)?,
        _ => return Err(Trouble::no_such_action()),
    };
    Reply::done(visit.here.clone(), if done.subscribed { "It is imported" } else { "It is not imported" })
}
