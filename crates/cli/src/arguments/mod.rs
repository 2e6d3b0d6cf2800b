//! The commands. Those with options of their own declare them beside their code.

mod global;
mod selection;
mod shared;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use crosstie_model::Limits;
pub use global::{Global, hub_options, local_user};
pub use selection::Selection;
pub use shared::{Edits, EntityLimits, Listing, Reading, code};

use crate::commands::{
    access::{Audit, Tokens},
    conflicts::Conflicts,
    cross_references::CrossReferences,
    datahub::ImportDatahub,
    demo::Demo,
    disputes::Disputes,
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
        /// The limit on the entities in a request's body
        #[arg(long, env = "CROSSTIE_BODY_ENTITIES", default_value_t = Limits::default().body_entities)]
        body_entities: usize,
        /// The limit on the values in a request's body
        #[arg(long, env = "CROSSTIE_BODY_VALUES", default_value_t = Limits::default().body_values)]
        body_values: usize,
        /// The limit on open connections
        #[arg(long, env = "CROSSTIE_CONNECTIONS", default_value_t = Limits::default().connections as u16)]
        #[arg(value_parser = clap::value_parser!(u16).range(1..))]
        connections: u16,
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
    /// Find, read, edit, merge, split, end-date, restore, resend and purge records
    #[command(subcommand)]
    Records(Records),
    /// List what waits in quarantine, and resolve it singly or by filter
    #[command(subcommand)]
    Quarantine(Quarantine),
    /// List crossed edits, and put back the value that lost
    #[command(subcommand)]
    Conflicts(Conflicts),
    /// List the fields that a source will not hold as they are sent, and send them again
    #[command(subcommand)]
    Disputes(Disputes),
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
