//! `subscriptions` and `events`.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{
    Paging, PublishedId, Repo,
    view::{SubscriptionRun, SubscriptionState, SubscriptionView},
};

use crate::{
    arguments::Global,
    output::{counted, note, seconds, tallied},
};

#[derive(Subcommand)]
pub enum Subscriptions {
    /// Import one of the publisher's records, whatever the filter and the action say
    Subscribe(Published),
    /// Drop the link to one of the publisher's records, and keep it out. Its values stay
    Unsubscribe(Published),
}

#[derive(Args)]
pub struct Published {
    subscription: String,
    /// The publisher's name for its domain
    domain: String,
    /// The publisher's ID for it
    record: String,
}

pub fn run(global: &Global, command: Option<Subscriptions>) -> Result<()> {
    let repo = global.open_repo()?;
    let done = match command {
        Some(Subscriptions::Subscribe(Published { subscription, domain, record })) => {
            repo.subscription(&subscription).subscribe(&PublishedId { domain, record })?
        }
        Some(Subscriptions::Unsubscribe(Published { subscription, domain, record })) => {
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

fn list(global: &Global, repo: &Repo) -> Result<()> {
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
    let place = if view.remote { " in another hub" } else { "" };
    let mut lines =
        vec![format!("subscription {}, to {}{place}: {}", view.name, view.publisher, parts.join(", "))];
    for (domain, counts) in &view.counts {
        let tally = tallied([("subscribed", &counts.subscribed), ("quarantined", &counts.quarantined)]);
        lines.push(format!("  {domain}: {}", if tally.is_empty() { "nothing yet" } else { &tally }));
    }
    let since =
        view.failing_since.as_deref().map(|time| format!(", since {}", seconds(time))).unwrap_or_default();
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
    /// From 1 to 1,000
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Go on from where an earlier call stopped, or from `latest`
    #[arg(long)]
    cursor: Option<String>,
}

impl Events {
    pub fn run(self, global: &Global) -> Result<()> {
        let page = global
            .open_repo()?
            .publishing()
            .events(&Paging { limit: Some(self.limit), cursor: self.cursor })?;
        global.print(&page, |page| {
            let events = page.items.iter().map(|one| {
                format!("{}  {} {} {} v{}", seconds(&one.at), one.kind, one.domain, one.record, one.version)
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
