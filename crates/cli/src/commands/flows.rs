//! `flows`: history, and the items that wait.

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use crosstie_hub::{ItemState, MessageAction, Page, Paging, Repo, view::MessageView};
use serde_json::json;

use super::sync::describe;
use crate::{
    arguments::Global,
    output::{counted, seconds, tallied},
};

#[derive(Subcommand)]
pub enum Flows {
    /// List a flow's runs, newest first
    Runs {
        flow: String,
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// List the items that wait in a flow, each with its key and its reason
    Items {
        flow: String,
        #[arg(long)]
        state: Option<State>,
    },
    /// Have items tried again by the next run
    Retry(Chosen),
    /// Give items up, until their source has a newer version
    Drop(Chosen),
    /// Say what became of creates in doubt
    #[command(group = clap::ArgGroup::new("outcome").required(true))]
    Settle {
        #[command(flatten)]
        chosen: Chosen,
        /// It made the record with this ID
        #[arg(long, group = "outcome")]
        id: Option<String>,
        /// It made nothing, and is to be sent again
        #[arg(long, group = "outcome")]
        not_created: bool,
    },
}

#[derive(Args)]
pub struct Chosen {
    flow: String,
    #[arg(required_unless_present = "all", allow_negative_numbers = true)]
    keys: Vec<String>,
    /// Every item in this state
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

pub fn run(global: &Global, command: Option<Flows>) -> Result<()> {
    let repo = global.open_repo()?;
    match command {
        None => overview(global, &repo),
        Some(Flows::Runs { flow, limit }) => {
            let runs = repo.flows().runs(&flow, &Paging { limit: Some(limit), cursor: None })?;
            global.print(&runs, |runs| {
                let lines = runs.items.iter().flat_map(|run| {
                    let line =
                        format!("{}  {}  {}: {}", run.id, seconds(&run.started_at), run.state, describe(run));
                    [line].into_iter().chain(run.error.iter().map(|error| format!("    {error}")))
                });
                or_else(lines.collect(), "It has not run yet.")
            })
        }
        Some(Flows::Items { flow, state }) => {
            global.print(&Page { items: items(&repo, &flow, state)?, next: None }, |page| {
                let lines = page.items.iter().flat_map(|one| {
                    let (state, reason) =
                        (json!(one.state), one.reason.as_deref().unwrap_or("it goes with the next run"));
                    [
                        format!("{}  {}: {reason}", one.key, state.as_str().unwrap_or_default()),
                        format!("    {}", one.sent.as_ref().unwrap_or(&one.item)),
                    ]
                });
                or_else(lines.collect(), "Nothing waits.")
            })
        }
        Some(Flows::Retry(chosen)) => chosen.act(global, &repo, MessageAction::Retry, "Retrying"),
        Some(Flows::Drop(chosen)) => chosen.act(global, &repo, MessageAction::Drop, "Dropped"),
        Some(Flows::Settle { chosen, id, .. }) => {
            chosen.act(global, &repo, MessageAction::Settle(id), "Settled")
        }
    }
}

fn or_else(lines: Vec<String>, nothing: &str) -> Vec<String> {
    if lines.is_empty() { vec![nothing.into()] } else { lines }
}

fn overview(global: &Global, repo: &Repo) -> Result<()> {
    global.print(&Page { items: repo.flows().list()?, next: None }, |flows| {
        let lines = flows.items.iter().map(|flow| {
            let last = flow.last_run.as_ref().map_or("never run".into(), |run| {
                format!("last run {}, {}", seconds(&run.started_at), run.state)
            });
            let waiting = tallied([
                ("queued", &flow.queued),
                ("deferred", &flow.deferred),
                ("failed", &flow.failed),
                ("in doubt", &flow.in_doubt),
            ]);
            format!("{}: {last}; {}", flow.name, if waiting.is_empty() { "nothing waits" } else { &waiting })
        });
        or_else(lines.collect(), "The model has no flows.")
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

impl Chosen {
    fn act(mut self, global: &Global, repo: &Repo, action: MessageAction, verb: &str) -> Result<()> {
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
