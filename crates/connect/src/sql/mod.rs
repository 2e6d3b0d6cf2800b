//! The SQL connector. Names are quoted, values are bound, and a set of writes is one transaction where it can be.

mod attempts;
mod catalog;
mod children;
mod cycles;
mod database;
mod keys;
mod lookup;
mod mysql;
#[cfg(unix)]
mod mysql_tunnel;
mod mysql_url;
mod new_ids;
mod new_table;
mod number;
mod postgres;
mod read;
mod rehearsal;
mod relation;
mod sqlite;
mod stand_ins;
mod statement;
mod swaps;
mod time_style;
mod transactions;
mod values;
mod write;

use std::{
    ops::ControlFlow,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

pub(crate) use catalog::CatalogReader;
use children::ChildTable;
use crosstie_model::{
    Text,
    flow::{self, Endpoint, SqlEndpoint, exact_id_in},
    nearest,
};
pub use cycles::SqlTable;
use database::{ColumnKind, Database, Dialect, SqlError, Table};
use lookup::{Lookup, LookupPurpose};
pub use rehearsal::Rehearsal;
use relation::Relation;
use serde_json::Value as Json;

use crate::{Connector, CycleRow, Fault, Needs, ReadSummary, Row, Write, Written};

/// One connection, for a table and those of its children.
type SharedDatabase = Arc<Mutex<Box<dyn Database>>>;

pub(crate) struct SqlConnector {
    database: SharedDatabase,
    dialect: Dialect,
    endpoint: Endpoint,
    /// The columns that identify a row.
    key: Vec<String>,
    settings: SqlEndpoint,
    needs: Needs,
    /// The table that is written to.
    table: Relation,
    /// What is read: the query, or else the table.
    view: Relation,
    catalog: Table,
    children: Vec<ChildTable>,
    /// The table has yet to be made, and `table` stands for an empty one.
    lacks_table: bool,
    conventions: Mutex<values::Conventions>,
    timeout: Duration,
    /// How much longer this run's writes may wait for locks, all together.
    lock_wait_left: Mutex<Duration>,
}

fn ids_of<'w>(writes: &[&'w Write]) -> Vec<&'w str> {
    writes.iter().map(|write| write.id().map_or("", |id| id.as_str())).collect()
}

fn open_database(url: &str, folder: &Path, timeout: Duration) -> Result<(Dialect, Box<dyn Database>), Fault> {
    Ok(match url.split_once(':') {
        Some(("sqlite", file)) => (
            Dialect::Sqlite,
            Box::new(sqlite::Sqlite::open(&folder.join(file.strip_prefix("//").unwrap_or(file)), timeout)?),
        ),
        Some(("postgres" | "postgresql", _)) => {
            (Dialect::Postgres, Box::new(postgres::Postgres::open(url, timeout)?))
        }
        Some(("mysql" | "mariadb", _)) => (Dialect::MySql, Box::new(mysql::MySql::open(url, timeout)?)),
        _ => {
            return Err(Fault::Misconfigured(
                "the url starts with none of sqlite:, postgres:// and mysql://".into(),
            ));
        }
    })
}

impl SqlConnector {
    pub fn open(
        url: &str,
        folder: &Path,
        timeout: Duration,
        target @ (endpoint, _): (&Endpoint, &SqlEndpoint),
        needs: Needs,
    ) -> Result<Self, Fault> {
        let (dialect, database) = open_database(url, folder, timeout)?;
        let mut connector = Self::over(&Arc::new(Mutex::new(database)), dialect, timeout, target, needs)?;
        let children = endpoint.children.iter().map(|rows| ChildTable::open(&connector, rows));
        connector.children = children.collect::<Result<_, _>>()?;
        Ok(connector)
    }

    /// Describes a table or a query, through a connection that is open.
    fn over(
        shared: &SharedDatabase,
        dialect: Dialect,
        timeout: Duration,
        (endpoint, settings): (&Endpoint, &SqlEndpoint),
        mut needs: Needs,
    ) -> Result<Self, Fault> {
        let database = &mut **crate::locked(shared);
        let misnamed = |failure| match failure {
            SqlError::Refused(cause) => {
                Fault::Misconfigured(format!("{cause}. Check the flow's table or query"))
            }
            other => other.into(),
        };
        let name = settings.table.as_deref().unwrap_or_default();
        let new_table::Prepared { mut catalog, stand_in, lacks_table } =
            match (&settings.table, &needs.table_plan) {
                (Some(_), Some(plan)) => new_table::prepare(database, dialect, name, plan)?,
                (Some(_), None) => database.table(name).map_err(misnamed)?.into(),
                (None, _) => Table::default().into(),
            };
        let query = settings.query.as_ref().map(|query| Relation::query(dialect, database, query));
        let mut query = query.transpose().map_err(misnamed)?;
        let columns = catalog.columns.iter_mut().chain(query.iter_mut().flat_map(|query| &mut query.columns));
        for column in columns {
            // MySQL's bytes are in base64 anyway, and its columns know their lengths.
            if dialect != Dialect::MySql && settings.base64.contains(&column.name) {
                column.kind = ColumnKind::Base64;
            } else if column.kind == ColumnKind::Json && settings.json_text.contains(&column.name) {
                column.kind = ColumnKind::JsonText;
            }
        }
        let endpoint = keys::with_default_key(endpoint, &catalog, query.as_ref());
        if !endpoint.id_parts.is_empty() {
            let added = endpoint.id.as_str();
            needs.written.iter_mut().for_each(|written| written.retain(|name| name != added));
            needs.read = needs.read.map(|read| endpoint.fields_read(read.iter().map(String::as_str)));
        }
        let own = endpoint.id_fields().iter().chain(&endpoint.key_field).map(|path| path.as_str());
        let named =
            needs.read.iter().chain(&needs.written).flatten().chain(&settings.find).map(String::as_str);
        let named: Vec<_> = own.chain(named).collect();
        let is_wanted = |column: &str| !needs.names_every_field || named.contains(&column);
        let mut table = Relation::table(dialect, name, std::mem::take(&mut catalog.columns))
            .narrowed(|column| is_wanted(column) && catalog.is_readable(column), &needs.lists)
            .identified_as(&endpoint);
        table.sql = stand_in.unwrap_or(table.sql);
        let query = query.map(|query| query.narrowed(is_wanted, &needs.lists).identified_as(&endpoint));
        let view = query.unwrap_or_else(|| table.clone());
        Ok(Self {
            database: shared.clone(),
            dialect,
            key: endpoint.id_fields().iter().map(ToString::to_string).collect(),
            endpoint,
            settings: settings.clone(),
            needs,
            table: if settings.table.is_some() { table } else { view.clone() },
            view,
            catalog,
            children: Vec::new(),
            lacks_table,
            conventions: Mutex::default(),
            timeout,
            lock_wait_left: Mutex::new(timeout),
        })
    }

    fn database(&self) -> MutexGuard<'_, Box<dyn Database>> {
        crate::locked(&self.database)
    }

    fn check_table(&self, written: &[String]) -> Result<(), Fault> {
        let own = self.endpoint.id_fields().iter().chain(&self.endpoint.key_field).map(|path| path.as_str());
        check_columns(&self.table, own.chain(written.iter().chain(&self.settings.find).map(String::as_str)))?;
        self.check_new_id()?;
        self.check_can_roll_back()
    }

    fn check_readable<'n>(&self, mut names: impl Iterator<Item = &'n String>) -> Result<(), Fault> {
        let Some(name) = names.find(|name| !self.catalog.is_readable(name)) else { return Ok(()) };
        let table = &self.table.title;
        Err(Fault::Misconfigured(format!("its user may not read `{name}` in {table}. Grant SELECT on it")))
    }

    fn check_can_roll_back(&self) -> Result<(), Fault> {
        match &self.catalog.engine_without_rollback {
            Some(engine) => Err(Fault::Stopped(format!(
                "{} uses {engine}, which cannot take back a write that goes wrong. Convert it to InnoDB",
                self.table.title
            ))),
            None => Ok(()),
        }
    }
}

fn check_columns<'n>(relation: &Relation, mut names: impl Iterator<Item = &'n str>) -> Result<(), Fault> {
    let Some(name) = names.find(|name| relation.column(name).is_none()) else { return Ok(()) };
    let known = || relation.columns.iter().map(|column| column.name.as_str());
    let remedy = nearest(name, known()).map_or_else(
        || format!("Name one of its columns in the flow: {}", known().collect::<Vec<_>>().join(", ")),
        |meant| format!("Did you mean `{meant}`?"),
    );
    Err(Fault::Misconfigured(format!("{} has no column `{name}`. {remedy}", relation.title)))
}

impl SqlTable<'_> {
    /// Whether its rows may hold more than the flow writes and reads, as their child rows may too. A table that the
    /// flow makes itself may be only a stand-in so far, which the catalog cannot be asked about.
    pub fn has_unmapped_columns(self) -> bool {
        let SqlConnector { table, needs, children, .. } = self.0;
        !table.selects_all() || !needs.names_every_field || !children.is_empty() || needs.table_plan.is_some()
    }

    /// Whether any table has a foreign key to it.
    pub fn is_referred_to(self) -> Result<bool, Fault> {
        Ok(!self.0.referenced_columns(&mut **self.0.database())?.is_empty())
    }
}

impl Connector for SqlConnector {
    fn check(&self) -> Result<(), Fault> {
        check_columns(
            &self.view,
            self.settings.base64.iter().chain(&self.settings.json_text).map(String::as_str),
        )?;
        check_columns(&self.view, self.needs.read.iter().flatten().map(String::as_str))?;
        self.check_readable(self.needs.read.iter().flatten().filter(|_| self.settings.query.is_none()))?;
        self.needs.written.iter().try_for_each(|written| self.check_table(written))?;
        self.children.iter().try_for_each(|children| children.check(self))?;
        if self.needs.one_row_per_id || self.needs.written.is_some() {
            self.check_ids_are_unique()?;
        }
        Ok(())
    }

    fn proves_deletes(&self) -> bool {
        true
    }

    fn reusable_ids(&self, below: Option<i64>) -> Result<Vec<i64>, Fault> {
        Ok(self.highest_reusable_ids(below)?)
    }

    fn max_writes_at_once(&self) -> usize {
        // On a server each write takes a round trip, during which all the set's rows stay locked, so sets are
        // smaller. A write with children holds several rows in memory.
        match (self.dialect, &self.children[..]) {
            (Dialect::Sqlite, []) => 10_000,
            (Dialect::Sqlite, _) => 2000,
            _ => 1000,
        }
    }

    fn lacks_table(&self) -> bool {
        self.lacks_table
    }

    fn reads_one_snapshot(&self) -> bool {
        true
    }

    fn id_parts(&self) -> &[flow::Path] {
        &self.endpoint.id_parts
    }

    fn id_after(&self, update: &Write) -> Option<Text> {
        self.id_after_update(&mut **self.database(), update)
    }

    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        Ok(self.read_rows(since, take)?)
    }

    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>> {
        let mut results: Vec<Result<Option<Vec<Json>>, Fault>> = vec![Ok(None); creates.len()];
        let key = self.endpoint.key_field.as_ref().map(|key_field| (key_field.as_str(), LookupPurpose::Key));
        let others = self.settings.find.iter().map(|column| (column.as_str(), LookupPurpose::Value));
        for (column, purpose) in key.into_iter().chain(others) {
            let unfound = creates.iter().enumerate().filter(|(at, _)| {
                results[*at].as_ref().is_ok_and(|found| found.as_ref().is_none_or(Vec::is_empty))
            });
            let (indexes, sought): (Vec<_>, Vec<_>) = unfound
                .filter_map(|(at, create)| {
                    let written = exact_id_in(&create.payload[column]);
                    Some((
                        at,
                        if purpose == LookupPurpose::Key { written.unwrap_or(&create.key) } else { written? },
                    ))
                })
                .unzip();
            let lookup = Lookup { relation: &self.table, column, purpose };
            for (at, found) in indexes.into_iter().zip(self.rows_of_each(lookup, &sought)) {
                results[at] = found.map(Some);
            }
        }
        self.find_by_own_keys(creates, &mut results);
        let found = results.iter_mut().flatten().flatten().flatten();
        match self.add_children_alone(found.collect()) {
            Ok(()) => results,
            Err(fault) => vec![Err(fault); creates.len()],
        }
    }

    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>> {
        let ids = ids_of(writes);
        let mut found = self.rows_of_each_id(&self.view, &ids);
        if let Err(fault) = self.add_children_alone(found.iter_mut().flatten().flatten().collect()) {
            return vec![Err(fault); writes.len()];
        }
        let only = |(rows, id): (Result<Vec<Json>, Fault>, &str)| match rows? {
            rows if rows.len() > 1 => Err(write::several_rows(rows.len(), id)),
            mut rows => Ok(rows.pop().map(|fields| Row { fields, etag: None })),
        };
        found.into_iter().zip(ids).map(only).collect()
    }

    fn rows_exist(&self, writes: &[&Write]) -> Result<Option<Vec<bool>>, Fault> {
        let found = self.rows_of_each_id(&self.table, &ids_of(writes));
        found.into_iter().map(|rows| Ok(Some(!rows?.is_empty()))).collect()
    }

    fn rehearse(
        &self,
        writes: &[&Write],
        earlier: &mut Rehearsal,
        is_made_up: &dyn Fn(&str) -> bool,
    ) -> Vec<Result<(), Fault>> {
        self.rehearse_all(writes, earlier, is_made_up)
            .unwrap_or_else(|failure| vec![Err(failure.into()); writes.len()])
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        self.write_all(&mut **self.database(), writes)
    }

    fn table(&self) -> Option<SqlTable<'_>> {
        Some(SqlTable(self))
    }

    fn write_cycle(&self, rows: &[CycleRow]) -> Result<Vec<Written>, Fault> {
        self.write_rows_of_cycle(rows)
    }
}
