//! The list of commands, and the dispatch to their code.
//!
//! The doc comments on commands and arguments, here and in the modules below, are the text of `--help` and of
//! `docs/reference/commands.md`.

mod access;
mod conflicts;
mod cross_references;
mod database;
mod datahub;
mod demo;
mod disputes;
mod explain;
mod export;
mod flows;
mod init;
mod journal;
mod load;
mod matching;
mod model;
mod quarantine;
mod records;
mod samples;
mod serve;
mod staging;
mod status;
mod subscriptions;
mod sync;

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use crosstie_hub::Deploy;

use self::{
    access::{Audit, Tokens},
    conflicts::Conflicts,
    cross_references::CrossReferences,
    datahub::ImportDatahub,
    demo::Demo,
    disputes::Disputes,
    export::Export,
    flows::Flows,
    init::Init,
    journal::Journal,
    load::Load,
    matching::{Dedupe, Learn},
    quarantine::Quarantine,
    records::Records,
    samples::Samples,
    serve::Serve,
    staging::Staging,
    subscriptions::{Events, Subscriptions},
    sync::Sync,
};
use crate::options::GlobalOptions;

/// A master-data hub: keeps systems in step, with no duplicate, no dangling reference and no lost edit.
#[derive(Parser)]
#[command(name = "crosstie", version, after_help = "New here? Run `crosstie demo`.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalOptions,
}

#[derive(Subcommand)]
pub enum Command {
    /// Try Crosstie on a sample CRM and ERP in a temporary folder, then serve the console
    Demo(Demo),
    /// Make two small databases to try `init --connect` on, and look into them
    #[command(subcommand)]
    Samples(Samples),
    /// Write a first model to crosstie.yaml, from live databases or from sample files
    Init(Init),
    /// Convert Boomi DataHub's model XML to a crosstie.yaml, and list what could not be converted
    ImportDatahub(ImportDatahub),
    /// Show what `apply` would change, without changing anything
    Plan {
        /// The model file
        #[arg(default_value = "crosstie.yaml")]
        file: PathBuf,
    },
    /// Deploy a model, and create the database and the repository if they are new
    Apply {
        /// The model file
        #[arg(default_value = "crosstie.yaml")]
        file: PathBuf,
        /// Deploy even if that loses data. `plan` lists what would be lost
        #[arg(long)]
        allow_data_loss: bool,
    },
    /// Load a file of one source's entities into a domain, and wait until they are processed
    Load(Load),
    /// Load golden records that were exported from Boomi DataHub, with their links to sources
    LoadDatahub {
        /// Saved responses to DataHub's record query, made with includeSourceLinks="true"
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Write a domain's live records to standard output
    Export(Export),
    /// Find the duplicates in one file, or the matches between two. It needs no model and no training data
    Dedupe(Dedupe),
    /// Learn a match rule from a domain's data or from sample files, and show what it would link
    Learn(Learn),
    /// Bring the connected systems into step: run flows and subscriptions until none has more to do
    Sync(Sync),
    /// Show the state of every flow. The subcommands show runs, and deal with items that are stuck
    Flows {
        #[command(subcommand)]
        command: Option<Flows>,
    },
    /// Show the state of every subscription. The subcommands add or remove single records
    Subscriptions {
        #[command(subcommand)]
        command: Option<Subscriptions>,
    },
    /// List the changes to records, oldest first, as a subscriber sees them
    Events(Events),
    /// Look up, edit, import and export cross-references, which say which ID in one system is which in
    /// another
    #[command(subcommand, name = "xref")]
    CrossReferences(CrossReferences),
    /// Run the server: the console and the API, and in the background queued batches, subscriptions and
    /// scheduled flows
    Serve(Serve),
    /// Show how many records each domain has, and what is waiting and why
    Status,
    /// Explain what became of one entity: which record it is linked to and why, where each value came from,
    /// and what is still to be sent
    Explain {
        /// The domain's name in the model
        domain: String,
        /// The source's name in the model
        source: String,
        /// The entity's ID in that source
        #[arg(allow_negative_numbers = true)]
        id: String,
    },
    /// Find, read, edit, merge, split, end-date, restore, resend and purge records
    #[command(subcommand)]
    Records(Records),
    /// List the entities that the hub has set aside for review, and resolve them one by one or in bulk
    #[command(subcommand)]
    Quarantine(Quarantine),
    /// List the values that the hub replaced or did not take although a user may have meant them, and put
    /// them back
    ///
    /// The usual cause is that two sources edited one field at the same time. Others include an edit that
    /// crossed a delete, a write that a source did not take, and a value whose time could not be trusted.
    #[command(subcommand)]
    Conflicts(Conflicts),
    /// List the fields whose values a source alters or refuses when they are sent to it, and send them again
    #[command(subcommand)]
    Disputes(Disputes),
    /// List, retry, commit or delete the trial loads that `load --staging` has made
    #[command(subcommand)]
    Staging(Staging),
    /// List the batches that sources have sent, newest first, or show one with the outcome of each entity
    Batches(Journal),
    /// List the outcome of each entity that was sent, newest first, or show one in detail
    Transactions(Journal),
    /// Erase all of a domain's data from the hub. No deletes are sent to your systems
    Clear {
        /// The domain's name in the model
        domain: String,
        /// Confirm that you mean it. This cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Show the audit log of who did what, newest first
    Audit(Audit),
    /// Delete the batches, events and other history that is older than the model's `retention`
    Prune,
    /// Check the hub's own indexes against its records. This does not compare your systems
    ///
    /// It looks for damage inside the hub's database, by working out every link, index and count again from
    /// the records. It reads no other system and repairs nothing. To see what differs between the hub and the
    /// systems that flows read, run `crosstie sync --dry-run`.
    Verify,
    /// Copy the whole database to a new file. The hub can keep running
    Backup {
        /// The file to write, which must not exist yet
        file: PathBuf,
    },
    /// Load a backup into an empty database, whether SQLite or PostgreSQL
    Restore {
        /// A file that `backup` wrote
        file: PathBuf,
    },
    /// Create, list and revoke the tokens that give access to the API and the console
    #[command(subcommand)]
    Token(Tokens),
    /// Print a script that makes your shell complete these commands
    Completions {
        /// The shell to write the script for
        shell: clap_complete::Shell,
    },
}

pub fn run(command: Command, global: &GlobalOptions) -> Result<()> {
    match command {
        Command::Demo(demo) => demo.run(global),
        Command::Samples(command) => command.run(global),
        Command::Init(init) => init.run(global),
        Command::ImportDatahub(import) => import.run(global),
        Command::Plan { file } => {
            model::deploy(global, &file, Deploy { dry_run: true, allow_data_loss: false })
        }
        Command::Apply { file, allow_data_loss } => {
            model::deploy(global, &file, Deploy { dry_run: false, allow_data_loss })
        }
        Command::Load(load) => load.run(global),
        Command::LoadDatahub { files } => datahub::load(global, &files),
        Command::Export(export) => export.run(global),
        Command::Dedupe(dedupe) => dedupe.run(global),
        Command::Learn(learn) => learn.run(global),
        Command::Sync(sync) => sync.run(global),
        Command::Flows { command } => flows::run(global, command),
        Command::Subscriptions { command } => subscriptions::run(global, command),
        Command::Events(events) => events.run(global),
        Command::CrossReferences(command) => command.run(global),
        Command::Serve(serve) => serve.run(global),
        Command::Status => status::run(global),
        Command::Explain { domain, source, id } => {
            global.print(&global.open_repo()?.records(&domain).explain(&source, &id)?, explain::lines)
        }
        Command::Records(command) => command.run(global),
        Command::Quarantine(command) => command.run(global),
        Command::Conflicts(command) => command.run(global),
        Command::Disputes(command) => command.run(global),
        Command::Staging(command) => command.run(global),
        Command::Batches(journal) => journal.batches(global),
        Command::Transactions(journal) => journal.transactions(global),
        Command::Clear { domain, .. } => database::clear(global, &domain),
        Command::Audit(audit) => audit.run(global),
        Command::Prune => database::prune(global),
        Command::Verify => database::verify(global),
        Command::Backup { file } => database::back_up(global, &file),
        Command::Restore { file } => database::restore(global, &file),
        Command::Token(command) => command.run(global),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "crosstie", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
