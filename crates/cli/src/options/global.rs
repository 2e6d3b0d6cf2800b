//! The options that every command takes: which hub to open, and how to print the result.

use std::{
    io::{self, Write},
    sync::Arc,
};

use anyhow::{Result, ensure};
use clap::Args;
use crosstie_flow::HttpRemotes;
use crosstie_hub::{Caller, Hub, Options, Page, Repo};
use serde::Serialize;

use crate::output::{escape_control_characters, note};

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct GlobalOptions {
    /// The hub's database: a SQLite file, or a postgres:// URL
    #[arg(long, global = true, env = "CROSSTIE_DB", hide_env_values = true, default_value = "crosstie.db")]
    pub db: String,
    /// The repository to work in. A hub can hold several, each with its own model and data
    #[arg(long, global = true, env = "CROSSTIE_REPO", default_value = "main")]
    pub repo: String,
    /// Print the result as one JSON document, in place of text
    #[arg(long, global = true)]
    pub json: bool,
}

impl GlobalOptions {
    pub fn has_database(&self) -> Result<bool> {
        Ok(Hub::exists(&self.db)?)
    }

    pub fn create_or_open(&self) -> Result<Hub> {
        Ok(Hub::open(&self.db, hub_options())?)
    }

    /// Opens a database that must exist already, so that a mistyped path does not create an empty one.
    pub fn open(&self) -> Result<Hub> {
        ensure!(
            self.has_database()?,
            "there is no database {}. Make it with `crosstie apply`, or name one with --db",
            self.db
        );
        self.create_or_open()
    }

    pub fn open_repo(&self) -> Result<Repo> {
        Ok(self.repo_in(&self.open()?))
    }

    pub fn repo_in(&self, hub: &Hub) -> Repo {
        hub.repo(&self.repo, local_user())
    }

    /// Prints a result as JSON, or as these lines.
    pub fn print<T: Serialize>(&self, result: &T, lines: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        let text = if self.json {
            serde_json::to_string_pretty(result)?
        } else {
            escape_control_characters(&lines(result))
        };
        Ok(writeln!(io::stdout().lock(), "{text}")?)
    }

    /// Prints a list, and says how to go on if there is more.
    pub fn print_page<T: Serialize, L: IntoIterator<Item = String>>(
        &self,
        page: &Page<T>,
        lines: impl Fn(&T) -> L,
    ) -> Result<()> {
        self.print(page, |page| match page.items.is_empty() {
            true => vec!["There are none.".into()],
            false => page.items.iter().flat_map(lines).collect(),
        })?;
        page.next
            .iter()
            .filter(|_| !self.json)
            .for_each(|next| note(format_args!("There is more: pass --cursor {next}")));
        Ok(())
    }
}

pub fn hub_options() -> Options {
    Options { remotes: Arc::new(HttpRemotes::default()), ..Options::default() }
}

/// The caller for every command. Someone who can open the database can change it anyway, so they need no
/// token. The name goes into the audit log, and is taken from the environment on trust.
pub fn local_user() -> Caller {
    let user = std::env::var("USER").or_else(|_| std::env::var("USERNAME"));
    Caller::operator(&format!("local:{}", user.as_deref().unwrap_or("unknown")))
}
