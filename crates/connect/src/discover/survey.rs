//! Reads the databases: their catalogs, a sample of each table, and all of a table where a sample is not
//! enough. This is the only part of `discover` that does I/O.

use std::{panic::resume_unwind, path::Path, sync::Arc, thread};

use crosstie_model::{flow::Setting, without_passwords};

use super::{
    DiscoveryError,
    address::Address,
    groups::Group,
    schema::{Schema, Table},
};
use crate::{Fault, secrets::Secrets, sql::CatalogReader};

const SAMPLE_ROWS: usize = 1000;
/// How many values may be read from whole tables, in all databases together. Each is kept in 8 bytes.
const VALUE_BUDGET: usize = 10_000_000;
/// How many rows the databases may be asked to count, in order to choose those tables.
const COUNT_BUDGET: usize = 20_000_000;

/// One database that is being read.
pub(super) struct Survey {
    reader: CatalogReader,
    secrets: Secrets,
}

impl Survey {
    /// Connects in the way that a flow will, and reads the catalog.
    pub fn open(
        (name, address): (&str, &Address),
        environment: &[(String, String)],
        folder: &Path,
    ) -> Result<(Self, Schema), DiscoveryError> {
        let own = address.secrets.iter().map(|(export, secret)| (export.variable.clone(), secret.clone()));
        let variables: Vec<_> = own.chain(environment.iter().cloned()).collect();
        let secrets = Secrets::new(Arc::new(move |wanted| {
            variables.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.clone())
        }));
        let open = || {
            let url = secrets.expand_credentials(&Setting::parse(&address.url).unwrap_or_default())?;
            if !url.starts_with("sqlite:") {
                crosstie_pgurl::check_password_is_in_place(&url).map_err(Fault::Misconfigured)?;
            }
            let mut reader = CatalogReader::open(&url, folder)?;
            Ok((reader.tables()?, reader))
        };
        let (tables, reader) = open().map_err(|fault| unreachable(name, &secrets, fault))?;
        if tables.is_empty() {
            return Err(DiscoveryError::NoTables { connection: name.into() });
        }
        Ok((Self { reader, secrets }, Schema { connection: name.into(), tables }))
    }
}

fn unreachable(connection: &str, secrets: &Secrets, fault: Fault) -> DiscoveryError {
    let cause = without_passwords(&secrets.redact(&fault.to_string()));
    DiscoveryError::Unreachable { connection: connection.into(), cause }
}

/// Does something with each usable table, in all databases at once. `work` is given the positions of the
/// database and of the table. Returns its results by the same positions.
fn each_table<T: Send + Default>(
    surveys: &mut [Survey],
    schemas: &mut [Schema],
    work: impl Fn(&mut CatalogReader, (usize, usize), &mut Table) -> Result<T, Fault> + Sync,
) -> Result<Vec<Vec<T>>, DiscoveryError> {
    let in_database = |database: usize, survey: &mut Survey, schema: &mut Schema| {
        let tables = schema.tables.iter_mut().enumerate().map(|(at, table)| match table.is_usable() {
            true => work(&mut survey.reader, (database, at), table),
            false => Ok(T::default()),
        });
        let results: Result<Vec<_>, _> = tables.collect();
        results.map_err(|fault| unreachable(&schema.connection, &survey.secrets, fault))
    };
    thread::scope(|scope| {
        let (in_database, pairs) = (&in_database, surveys.iter_mut().zip(schemas).enumerate());
        let threads: Vec<_> = pairs
            .map(|(at, (survey, schema))| scope.spawn(move || in_database(at, survey, schema)))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

pub(super) fn sample(surveys: &mut [Survey], schemas: &mut [Schema]) -> Result<(), DiscoveryError> {
    each_table(surveys, schemas, |reader, _, table| reader.sample(table, SAMPLE_ROWS)).map(drop)
}

/// Reads the whole of the tables that have rows in several databases, since only that shows whether a match
/// rule is unique and finds every pair. The smallest go first, until the budget is spent.
pub(super) fn read_whole(
    surveys: &mut [Survey],
    schemas: &mut [Schema],
    groups: &[Group],
    is_unlimited: bool,
) -> Result<(), DiscoveryError> {
    let partial = |group: &Group| {
        let filled = group.members.iter().filter(|member| member.table(schemas).sample.rows > 0);
        let partial = filled.clone().filter(|member| !member.table(schemas).sample.is_whole);
        (filled.count() > 1).then(|| partial.map(|member| (member.database, member.table)).collect())
    };
    let mut wanted: Vec<Vec<(usize, usize)>> = groups.iter().filter_map(partial).collect();
    if !is_unlimited {
        let places = wanted.concat();
        let counts = each_table(surveys, schemas, |reader, place, table| match places.contains(&place) {
            true => {
                reader.count(table, (COUNT_BUDGET / places.len()).min(VALUE_BUDGET / table.columns.len()))
            }
            false => Ok(None),
        })?;
        let values = |&(database, table): &(usize, usize)| {
            Some(counts[database][table]? * schemas[database].tables[table].columns.len())
        };
        let cost = |places: &Vec<_>| places.iter().map(values).sum::<Option<usize>>().unwrap_or(usize::MAX);
        let mut spent = 0_usize;
        wanted.sort_by_key(cost);
        wanted.retain(|places| {
            spent = spent.saturating_add(cost(places));
            spent <= VALUE_BUDGET
        });
    }
    let (places, limit) = (wanted.concat(), if is_unlimited { u32::MAX as usize - 1 } else { VALUE_BUDGET });
    let read = |reader: &mut CatalogReader, place, table: &mut Table| match places.contains(&place) {
        true => reader.sample(table, limit),
        false => Ok(()),
    };
    each_table(surveys, schemas, read).map(drop)
}
