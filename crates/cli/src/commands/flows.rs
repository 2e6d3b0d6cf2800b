//! `flows`: each flow's runs, and the items that wait in it.

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use crosstie_hub::{ItemState, MessageAction, Page, Paging, Repo, view::MessageView};
use serde_json::json;

use super::sync::describe;
use crate::{
    options::GlobalOptions,
    output::{counted, tallied, to_the_second},
};

#[derive(Subcommand)]
pub enum Flows {
    /// List a flow's runs, newest first
    Runs {
        /// The flow's name in the model
        flow: String,
        /// Show at most this many
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// List the items that wait in a flow, each with its key and its reason
    Items {
        /// The flow's name in the model
        flow: String,
        /// Only the items in this state
        #[arg(long)]
        state: Option<State>,
    },
    /// Have the next run try these items again
    Retry(ItemSelection),
    /// Give up on these items, until their source has a newer version of them
    Drop(ItemSelection),
    /// Resolve a create that is in doubt, by saying whether the destination carried it out. Look there first
    #[command(group = clap::ArgGroup::new("outcome").required(true))]
    Settle {
        #[command(flatten)]
        selection: ItemSelection,
        /// It was created, and has this ID in the destination
        #[arg(long, group = "outcome")]
        id: Option<String>,
        /// It was not created, so send it again
        #[arg(long, group = "outcome")]
        not_created: bool,
    },
}

#[derive(Args)]
pub struct ItemSelection {
    /// The flow's name in the model
    flow: String,
    /// The keys of the items, as `flows items` shows them
    #[arg(required_unless_present = "all", allow_negative_numbers = true)]
    keys: Vec<String>,
    /// Act on every item in this state, in place of naming keys
    #[arg(long, value_name = "STATE", conflicts_with = "keys")]
    all: Option<State>,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum State {
    Queued,
    Deferred,
    Failed,
    InDoubt,
}

pub fn run(global: &GlobalOptions, command: Option<Flows>) -> Result<()> {
    let repo = global.open_repo()?;
    match command {
        None => overview(global, &repo),
        Some(Flows::Runs { flow, limit }) => {
            let runs = repo.flows().runs(&flow, &Paging { limit: Some(limit), cursor: None })?;
            global.print(&runs, |runs| {
                let lines = runs.items.iter().flat_map(|run| {
                    let line = format!(
                        "{}  {}  {}: {}",
                        run.id,
                        to_the_second(&run.started_at),
                        run.state,
                        describe(run)
                    );
                    [line].into_iter().chain(run.error.iter().map(|error| format!("    {error}")))
                });
                lines_or(lines.collect(), "It has not run yet.")
            })
        }
        Some(Flows::Items { flow, state }) => {
            global.print(&Page { items: items(&repo, &flow, state)?, next: None }, |page| {
                let lines = page.items.iter().flat_map(|item| {
                    let (state, reason) =
                        (json!(item.state), item.reason.as_deref().unwrap_or("it goes with the next run"));
                    [
                        format!("{}  {}: {reason}", item.key, state.as_str().unwrap_or_default()),
                        format!("    {}", item.sent.as_ref().unwrap_or(&item.item)),
                    ]
                });
                lines_or(lines.collect(), "Nothing waits.")
            })
        }
        Some(Flows::Retry(selection)) => selection.act(global, &repo, MessageAction::Retry, "Retrying"),
        Some(Flows::Drop(selection)) => selection.act(global, &repo, MessageAction::Drop, "Dropped"),
        Some(Flows::Settle { selection, id, .. }) => {
            selection.act(global, &repo, MessageAction::Settle(id), "Settled")
        }
    }
}

fn lines_or(lines: Vec<String>, nothing: &str) -> Vec<String> {
    if lines.is_empty() { vec![nothing.into()] } else { lines }
}

fn overview(global: &GlobalOptions, repo: &Repo) -> Result<()> {
    global.print(&Page { items: repo.flows().list()?, next: None }, |flows| {
        let lines = flows.items.iter().map(|flow| {
            let last = flow.last_run.as_ref().map_or("never run".into(), |run| {
                format!("last run {}, {}", to_the_second(&run.started_at), run.state)
            });
            let waiting = tallied([
                ("queued", &flow.queued),
                ("deferred", &flow.deferred),
                ("failed", &flow.failed),
                ("in doubt", &flow.in_doubt),
            ]);
            format!("{}: {last}; {}", flow.name, if waiting.is_empty() { "nothing waits" } else { &waiting })
        });
        lines_or(lines.collect(), "The model has no flows.")
    })
}

fn items(repo: &Repo, flow: &str, state: Option<State>) -> Result<Vec<MessageView>> {
    let state = state.map(|state| match state {
        State::Queued => ItemState::Queued,
        State::Deferred => ItemState::Deferred,
        State::Failed => ItemState::Failed,
        State::InDoubt => ItemState::InDoubt,
    });
    Ok(Paging::through(|paging| repo.flows().messages(flow, state, paging))?)
}

impl ItemSelection {
    fn act(mut self, global: &GlobalOptions, repo: &Repo, action: MessageAction, verb: &str) -> Result<()> {
        if self.all.is_some() {
            self.keys = items(repo, &self.flow, self.all)?.into_iter().map(|item| item.key).collect();
        }
        repo.flows().act_on_messages(&self.flow, &self.keys, &action)?;
        let next = if action == MessageAction::Drop { "" } else { " The next run goes on from there." };
        global.print(&json!({"items": self.keys.len()}), |_| {
            vec![format!("{verb} {}.{next}", counted(self.keys.len() as u64, "item", "items"))]
        })
    }
}
