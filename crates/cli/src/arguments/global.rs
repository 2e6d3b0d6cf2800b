//! The options of every command, and the hub that they name.

use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use crosstie_flow::HttpRemotes;
use crosstie_hub::{Caller, Hub, Options, Repo};

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// A SQLite file, or a postgres:// URL
    #[arg(long, global = true, env = "CROSSTIE_DB", hide_env_values = true, default_value = "crosstie.db")]
    pub db: String,
    /// The repository: one tenant's model and data
    #[arg(long, global = true, env = "CROSSTIE_REPO", default_value = "main")]
    pub repo: String,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    pub fn has_database(&self) -> Result<bool> {
        Ok(Hub::exists(&self.db)?)
    }

    pub fn create_or_open(&self) -> Result<Hub> {
        Ok(Hub::open(&self.db, hub_options())?)
    }

    /// A mistyped path leaves no empty database behind.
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
}

pub fn hub_options() -> Options {
    Options { remotes: Arc::new(HttpRemotes::default()), ..Options::default() }
}

/// Whoever can open the database needs no token. Their name is only what the environment says.
pub fn local_user() -> Caller {
    let user = std::env::var("USER").or_else(|_| std::env::var("USERNAME"));
    Caller::operator(&format!("local:{}", user.as_deref().unwrap_or("unknown")))
}
