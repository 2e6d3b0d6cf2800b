//! Writes a whole model from live databases, for `init --connect`.
//!
//! `survey` reads each database into a `Schema`. The rest is pure:
//!
//! 1. `groups` finds the tables that hold the same kind of thing. Each group becomes a domain.
//! 2. `references` finds each table's ID and what its columns refer to.
//! 3. `fields` pairs the columns of a group's tables, and `types` gives each pair a type.
//! 4. `rules` finds match rules, by trying them on the rows in `linking`. `evidence` gathers its input,
//!    and `caution` checks and narrows what it finds.
//! 5. `propose` puts these together as a `Proposal`, with the help of `flows`, and `yaml` writes that.

mod address;
mod caution;
mod evidence;
mod fields;
mod flows;
mod groups;
mod linking;
mod names;
mod proposal;
mod propose;
mod references;
mod rules;
pub(crate) mod sample;
pub(crate) mod schema;
mod survey;
mod triggers;
mod types;
mod yaml;

use std::path::PathBuf;

pub use address::{Export, NamedUrl};
pub use proposal::LeftOut;
use survey::Survey;

/// `linking` has one bit of a word for each.
const MAX_DATABASES: usize = 64;

#[derive(Default)]
pub struct DiscoveryOptions {
    /// Only these tables are kept in step, each with its counterparts. If there are none, all are.
    pub tables: Vec<String>,
    /// Read all the rows that a match rule must be tried on, however many they are.
    pub read_all: bool,
    /// What a SQLite file's path is relative to.
    pub folder: PathBuf,
    /// Each variable of the environment, with its value.
    pub environment: Vec<(String, String)>,
}

pub struct Discovered {
    /// The text of a `crosstie.yaml`.
    pub model: String,
    pub domains: Vec<DomainSummary>,
    pub left_out: Vec<LeftOut>,
    /// What the model will do, or fail to do, that a user would not expect.
    pub warnings: Vec<String>,
    pub exports: Vec<Export>,
}

#[derive(serde::Serialize)]
pub struct DomainSummary {
    pub name: String,
    /// Each as `connection.table`.
    pub tables: Vec<String>,
    /// The fields of each match rule.
    pub rules: Vec<Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("cannot read the database `{connection}`: {cause}")]
    Unreachable { connection: String, cause: String },
    #[error(
        "the database `{connection}` has no tables that its user may see. Check that its URL names the right database. \
         For a copy, create the empty tables first"
    )]
    NoTables { connection: String },
    #[error("there are more than {MAX_DATABASES} databases. Name fewer")]
    TooMany,
    #[error("two databases are named `{0}`. Give each its own name")]
    RepeatedName(String),
    #[error("`{0}` and `{1}` have the same URL. Name two different databases")]
    RepeatedUrl(String, String),
    #[error("--tables names `{name}`, which none of the databases has. {remedy}")]
    UnknownTable { name: String, remedy: String },
}

pub fn discover(databases: &[NamedUrl], options: &DiscoveryOptions) -> Result<Discovered, DiscoveryError> {
    if databases.len() > MAX_DATABASES {
        return Err(DiscoveryError::TooMany);
    }
    let (mut addresses, mut variables) = (Vec::<(&str, address::Address)>::new(), Vec::new());
    for database in databases {
        let address = database.address(&options.environment, &mut variables);
        if addresses.iter().any(|(name, _)| *name == database.name) {
            return Err(DiscoveryError::RepeatedName(database.name.clone()));
        }
        if let Some((name, _)) = addresses.iter().find(|(_, other)| other.url == address.url) {
            return Err(DiscoveryError::RepeatedUrl(name.to_string(), database.name.clone()));
        }
        addresses.push((&database.name, address));
    }
    let open =
        |(name, address): &(&str, _)| Survey::open((name, address), &options.environment, &options.folder);
    let (mut surveys, mut schemas): (Vec<_>, Vec<_>) =
        addresses.iter().map(open).collect::<Result<_, _>>()?;
    let wanted = groups::Wanted::new(&schemas, &options.tables)?;
    groups::set_aside(&mut schemas, &wanted);
    survey::sample(&mut surveys, &mut schemas)?;
    let (groups, left_out) = groups::find(&schemas, &wanted);
    survey::read_whole(&mut surveys, &mut schemas, &groups, options.read_all)?;

    let proposal = propose::propose(&schemas, &groups, left_out);
    let connections: Vec<_> = addresses.iter().map(|(name, address)| (*name, address.url.as_str())).collect();
    let exports =
        addresses.iter().flat_map(|(_, address)| &address.secrets).map(|(export, _)| export.clone());
    let exports: Vec<_> = exports.collect();
    Ok(Discovered {
        model: yaml::write(&proposal, &connections, &exports),
        domains: proposal.domains.iter().map(proposal::Domain::summary).collect(),
        warnings: proposal.domains.iter().flat_map(|domain| domain.warnings.clone()).collect(),
        left_out: proposal.left_out,
        exports,
    })
}
