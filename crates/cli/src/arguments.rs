use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};
use crosstie_connect::files::{Delimiter, Encoding, Format, ReadOptions};
use crosstie_flow::OverHttp;
use crosstie_hub::{Caller, Hub, Options, Page, Paging, Repo};
use crosstie_model::{Limits, Raw, RawEntity};
use serde::de::DeserializeOwned;

use crate::commands::{
    access::{Audit, Tokens},
    conflicts::Conflicts,
    cross_references::CrossReferences,
    datahub::ImportDatahub,
    demo::Demo,
    export::Export,
    flows::Flows,
    journal::Journal,
    load::Load,
    matching::{Dedupe, Learn},
    quarantine::Quarantine,
    records::Records,
    serve::{Listening, Logging},
    staging::Staging,
    subscriptions::{Events, Subscriptions},
    sync::Sync,
};

/// A master-data hub: keeps systems in step, with no duplicate, no dangling reference and no lost edit.
#[derive(Parser)]
#[command(name = "crosstie", version, after_help = "New here? Run `crosstie demo`.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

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

#[derive(Subcommand)]
pub enum Command {
    /// Keep a sample CRM and ERP in step in a scratch folder, say what happened, and serve the console
    Demo(Demo),
    /// Write a crosstie.yaml, inferred from sample files if any are given
    Init {
        files: Vec<PathBuf>,
        /// Replace the crosstie.yaml that is there
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        reading: Reading,
    },
    /// Write a crosstie.yaml from Boomi DataHub's model XML, and list what does not carry over
    ImportDatahub(ImportDatahub),
    /// Show what deploying a model would change
    Plan {
        #[arg(default_value = "crosstie.yaml")]
        file: PathBuf,
    },
    /// Deploy a model
    Apply {
        #[arg(default_value = "crosstie.yaml")]
        file: PathBuf,
        /// Confirm the losses that `plan` lists
        #[arg(long)]
        allow_data_loss: bool,
    },
    /// Stream a file of entities in, and wait for all that they release
    Load(Load),
    /// Bring DataHub's golden records over with their source links
    LoadDatahub {
        /// Saved replies to its record query, with includeSourceLinks="true"
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Write a domain's live records to standard output
    Export(Export),
    /// Find the duplicates in a file, or the matches between two, with no model and no labels
    Dedupe(Dedupe),
    /// Fit a match rule to a domain's data or to sample files, and show what it would link
    Learn(Learn),
    /// Run flows and subscriptions until nothing more can move
    Sync(Sync),
    /// Show flows, their runs and the items that wait in them, and act on those
    Flows {
        #[command(subcommand)]
        command: Option<Flows>,
    },
    /// Show subscriptions, and subscribe to or unsubscribe from single records
    Subscriptions {
        #[command(subcommand)]
        command: Option<Subscriptions>,
    },
    /// List what has happened to records, in the order of the commits
    Events(Events),
    /// Look up, edit, import and export cross-references
    #[command(subcommand, name = "xref")]
    CrossReferences(CrossReferences),
    /// Run the console, the API, the workers, the subscriptions and the flows' schedules
    Serve {
        #[command(flatten)]
        listening: Listening,
        /// The limit on a request's body
        #[arg(long, env = "CROSSTIE_BODY_BYTES", default_value_t = Limits::default().body_bytes)]
        body_bytes: usize,
        #[command(flatten)]
        limits: EntityLimits,
        #[command(flatten)]
        logging: Logging,
    },
    /// Show what each domain holds, what is waiting and why
    Status,
    /// Tell one entity's story
    Explain {
        domain: String,
        source: String,
        /// The source's own ID for it
        #[arg(allow_negative_numbers = true)]
        id: String,
    },
    /// Find, read, edit, merge, split, end-date, restore and purge records
    #[command(subcommand)]
    Records(Records),
    /// List what waits in quarantine, and resolve it singly or by filter
    #[command(subcommand)]
    Quarantine(Quarantine),
    /// List crossed edits, and put back the value that lost
    #[command(subcommand)]
    Conflicts(Conflicts),
    /// Preview, commit or delete what `load --staging` has staged
    #[command(subcommand)]
    Staging(Staging),
    /// List batches, newest first, or show one with its results
    Batches(Journal),
    /// List what became of entities, newest first, or show one transaction
    Transactions(Journal),
    /// Purge all of a domain, and send nothing
    Clear {
        domain: String,
        /// Confirm it. It cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// List who did what, newest first
    Audit(Audit),
    /// Remove what the model's `retention` no longer keeps
    Prune,
    /// Check every link, index and count against the records
    Verify,
    /// Copy the whole database to a new file, while the hub runs
    Backup { file: PathBuf },
    /// Load a backup into an empty database of either kind
    Restore { file: PathBuf },
    /// Manage tokens for the API
    #[command(subcommand)]
    Token(Tokens),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

/// How much of a list to show.
#[derive(Args)]
pub struct Listing {
    /// Show no more than this many
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Go on from where an earlier call stopped
    #[arg(long)]
    cursor: Option<String>,
}

impl Listing {
    /// Follows `next` until it has enough, since a search's pages may be short.
    pub fn gather<T>(
        self,
        mut list: impl FnMut(&Paging) -> crosstie_hub::Result<Page<T>>,
    ) -> Result<Page<T>> {
        let mut found = Page { items: Vec::new(), next: self.cursor };
        loop {
            let limit = Paging::all().limit.min(Some(self.limit - found.items.len()));
            let page = list(&Paging { limit, cursor: found.next })?;
            found.items.extend(page.items);
            found.next = page.next;
            if found.next.is_none() || found.items.len() >= self.limit {
                return Ok(found);
            }
        }
    }
}

/// Reads one of the hub's own words, such as a cause or a role. Its error lists them all.
pub fn code<T: DeserializeOwned>(word: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(word.into())
}

/// Values for fields.
#[derive(Args)]
pub struct Edits {
    /// Nothing after the = clears the field. A list or a group is JSON
    #[arg(long = "set", value_name = "FIELD=VALUE", value_parser = assignment)]
    values: Vec<(String, String)>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(field, value)| (field.into(), value.into())).ok_or("write it as FIELD=VALUE")
}

impl From<Edits> for RawEntity {
    fn from(edits: Edits) -> Self {
        let mut fields = Self::default();
        edits.values.into_iter().for_each(|(field, value)| fields.set(&field, Raw::Text(value.into())));
        fields
    }
}

/// How to read a file.
#[derive(Args)]
pub struct Reading {
    /// The column that holds the source's IDs [default: id]
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// Read this text as an empty value
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// Such as windows-1252 [default: UTF-8, or as a byte-order mark says]
    #[arg(long)]
    encoding: Option<Encoding>,
    /// One character, or `tab` [default: whichever fits]
    #[arg(long)]
    delimiter: Option<Delimiter>,
    /// A workbook's sheet [default: the first]
    #[arg(long)]
    sheet: Option<String>,
    /// csv, tsv, json, jsonl or xlsx [default: by the extension]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    limits: EntityLimits,
}

#[derive(Args)]
pub struct EntityLimits {
    /// The limit on one entity
    #[arg(long, env = "CROSSTIE_ENTITY_BYTES", default_value_t = Limits::default().entity_bytes)]
    entity_bytes: usize,
    /// The limit on nesting within an entity
    #[arg(long, env = "CROSSTIE_DEPTH", default_value_t = Limits::default().depth as u8)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
    depth: u8,
    /// The limit on an entity's ID
    #[arg(long, env = "CROSSTIE_ID_BYTES", default_value_t = Limits::default().id_bytes)]
    id_bytes: usize,
}

impl From<EntityLimits> for Limits {
    fn from(EntityLimits { entity_bytes, depth, id_bytes }: EntityLimits) -> Self {
        Self { entity_bytes, depth: depth.into(), id_bytes, ..Self::default() }
    }
}

impl From<Reading> for ReadOptions {
    fn from(Reading { id, nulls, encoding, delimiter, sheet, format, limits }: Reading) -> Self {
        Self {
            format,
            id_column: id,
            mappings: Vec::new(),
            unfed: Vec::new(),
            nulls,
            encoding,
            delimiter,
            sheet,
            limits: limits.into(),
        }
    }
}

impl Global {
    pub fn has_database(&self) -> bool {
        self.db.contains("://") || Path::new(&self.db).exists()
    }

    pub fn create_or_open(&self) -> Result<Hub> {
        Ok(Hub::open(&self.db, hub_options())?)
    }

    /// A mistyped path leaves no empty database behind.
    pub fn open(&self) -> Result<Hub> {
        ensure!(
            self.has_database(),
            "there is no database {}. Make it with `crosstie apply`, or name one with --db",
            self.db
        );
        self.create_or_open()
    }

    pub fn open_repo(&self) -> Result<Repo> {
        Ok(self.repo_in(&self.open()?))
    }

    pub fn repo_in(&self, hub: &Hub) -> Repo {
        hub.repo(&self.repo).acting_as(local_user().into())
    }
}

pub fn hub_options() -> Options {
    Options { remotes: Arc::new(OverHttp::default()), ..Options::default() }
}

/// Whoever can open the database needs no token. Their name is only what the environment says.
pub fn local_user() -> Caller {
    let user = std::env::var("USER").or_else(|_| std::env::var("USERNAME"));
    Caller::operator(&format!("local:{}", user.as_deref().unwrap_or("unknown")))
}
