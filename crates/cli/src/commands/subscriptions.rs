//! `subscriptions`, for what this repository imports, and `events`, for what it publishes.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{
    Paging, PublishedId, Repo,
    view::{SubscriptionRun, SubscriptionState, SubscriptionView},
};

use crate::{
    options::GlobalOptions,
    output::{counted, note, tallied, to_the_second},
};

#[derive(Subcommand)]
pub enum Subscriptions {
    /// Import one of the publisher's records, even if the subscription's filter or action would leave it out
    Subscribe(PublishedRecord),
    /// Stop importing one of the publisher's records. The values that were imported stay
    Unsubscribe(PublishedRecord),
}

#[derive(Args)]
pub struct PublishedRecord {
    /// The subscription's name in the model
    subscription: String,
    /// The name of the record's domain at the publisher
    domain: String,
    /// The record's ID at the publisher
    record: String,
}

pub fn run(global: &GlobalOptions, command: Option<Subscriptions>) -> Result<()> {
    let repo = global.open_repo()?;
    let done = match command {
        Some(Subscriptions::Subscribe(PublishedRecord { subscription, domain, record })) => {
            repo.subscription(&subscription).subscribe(&PublishedId { domain, record })?
        }
        Some(Subscriptions::Unsubscribe(PublishedRecord { subscription, domain, record })) => {
            repo.subscription(&subscription).unsubscribe(&PublishedId { domain, record })?
        }
        None => return list(global, &repo),
    };
    repo.work().settle()?;
    global.print(&done, |done| {
        let linked = done.record.iter().filter(|_| done.subscribed).map(|id| format!("It is record {id}."));
        linked.chain([done.message.clone()]).collect()
    })?;
    if done.subscribed && !repo.monitor().status()?.idle && !global.json {
        note("Its relationships, if it has any, follow with `crosstie sync` or under `crosstie serve`.");
    }
    Ok(())
}

fn list(global: &GlobalOptions, repo: &Repo) -> Result<()> {
    let views = repo
        .model()?
        .subscription_names()
        .iter()
        .map(|name| repo.subscription(name).status())
        .collect::<Result<Vec<_>, _>>()?;
    global.print(&views, |views| match views.is_empty() {
        true => vec![
            "The model has no subscriptions. Add one under `subscriptions`, then run `crosstie apply`."
                .into(),
        ],
        false => views.iter().flat_map(lines).collect(),
    })
}

pub fn lines(view: &SubscriptionView) -> Vec<String> {
    let state = match view.state {
        SubscriptionState::CatchingUp => "catching up",
        SubscriptionState::Following => "following",
        SubscriptionState::Listening => "takes posted events",
        SubscriptionState::Paused => "paused",
        SubscriptionState::Failing => "failing",
    };
    let mut parts = vec![state.to_string()];
    parts.extend(view.position.as_ref().map(|_| format!("{} behind", counted(view.lag, "event", "events"))));
    parts.extend(
        (view.queued > 0).then(|| counted(view.queued, "set of records queued", "sets of records queued")),
    );
    let location = if view.remote { " in another hub" } else { "" };
    let mut lines =
        vec![format!("subscription {}, to {}{location}: {}", view.name, view.publisher, parts.join(", "))];
    for (domain, counts) in &view.counts {
        let tally = tallied([("subscribed", &counts.subscribed), ("quarantined", &counts.quarantined)]);
        lines.push(format!("  {domain}: {}", if tally.is_empty() { "nothing yet" } else { &tally }));
    }
    let since = view
        .failing_since
        .as_deref()
        .map(|time| format!(", since {}", to_the_second(time)))
        .unwrap_or_default();
    lines.extend(view.last_error.iter().map(|error| format!("  error{since}: {error}")));
    lines
}

pub fn describe(run: &SubscriptionRun) -> String {
    match (tallied(&run.outcomes), &run.error) {
        (tally, Some(_)) if tally.is_empty() => "stopped".into(),
        (tally, Some(_)) => format!("{tally}, with an error"),
        (tally, None) if tally.is_empty() => "nothing to do".into(),
        (tally, None) => tally,
    }
}

#[derive(Args)]
pub struct Events {
    /// Show at most this many, from 1 to 1,000
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Continue from the cursor that the previous call printed, or give `latest` to skip to the end
    #[arg(long)]
    cursor: Option<String>,
}

impl Events {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let page = global
            .open_repo()?
            .publishing()
            .events(&Paging { limit: Some(self.limit), cursor: self.cursor })?;
        global.print(&page, |page| {
            let events = page.items.iter().map(|event| {
                format!(
                    "{}  {} {} {} v{}",
                    to_the_second(&event.at),
                    event.kind,
                    event.domain,
                    event.record,
                    event.version
                )
            });
            events
                .chain([format!(
                    "{}. Go on with --cursor {}",
                    counted(page.behind, "more event", "more events"),
                    page.next
                )])
                .collect()
        })
    }
}
