pub mod access;
pub mod conflicts;
pub mod cross_references;
mod database;
pub mod datahub;
pub mod demo;
pub mod disputes;
mod explain;
pub mod export;
pub mod flows;
pub mod journal;
pub mod load;
pub mod matching;
mod model;
pub mod quarantine;
pub mod records;
pub mod serve;
pub mod staging;
mod status;
pub mod subscriptions;
pub mod sync;

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use crosstie_hub::Deploy;
use crosstie_model::Limits;

use crate::arguments::{Arguments, Command, Global};

pub fn run(command: Command, global: &Global) -> Result<()> {
    match command {
        Command::Demo(demo) => demo.run(global),
        Command::Init { files, force, reading } => model::init(global, &files, force, &reading.into()),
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
        Command::Serve {
            listening,
            body_bytes,
            body_entities,
            body_values,
            connections,
            limits,
            logging,
        } => {
            let limits = Limits {
                body_bytes,
                body_entities,
                body_values,
                connections: connections.into(),
                ..limits.into()
            };
            serve::run(global, &listening, limits, &logging)
        }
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
