//! The trait that hides the differences between SQLite, PostgreSQL and MySQL, and the types that describe a
//! table.

use std::{collections::BTreeMap, ops::ControlFlow, thread::sleep, time::Duration};

use crosstie_model::Moment;
use serde_json::Value as Json;

use super::statement::Statement;
use crate::Fault;

/// How many times a statement or a transaction is tried, if the server keeps aborting it in favour of
/// another.
pub(super) const MAX_TRIES: u32 = 5;
/// The network's timeout is this much longer than that for a lock, so that the server's own error arrives
/// first.
pub(super) const NETWORK_MARGIN: Duration = Duration::from_secs(2);

pub(super) type Take<'t> = &'t mut dyn FnMut(Json) -> ControlFlow<()>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
    MySql,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: String,
    pub kind: ColumnKind,
}

/// A column's type, as far as it decides how a value is bound and what the column would make of it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum ColumnKind {
    Text,
    /// MySQL's `ENUM`, with the type as it is declared.
    Choice(String),
    /// MySQL's `SET`, with the type as it is declared.
    Choices(String),
    Integer,
    /// It has the number of decimal places that the column keeps, if that is limited.
    Decimal(Option<i32>),
    /// It has the number of decimal places, which depends on the currency.
    Money(i32),
    Float,
    Double,
    /// SQLite's numeric affinities: text that looks like a number becomes one, and other text stays.
    Numeric,
    /// A SQLite column that keeps whatever it is given.
    Untyped,
    Date,
    /// A date and time without a zone.
    LocalTime,
    /// A point in time.
    Instant,
    Bits,
    /// It has the column's length, if shorter values are padded to that.
    Bytes(Option<usize>),
    /// Bytes in a column that the flow names in `base64`.
    Base64,
    Json,
    /// JSON in a column that the flow names in `json_text`.
    JsonText,
    Array,
    Other,
}

impl ColumnKind {
    pub fn has_no_empty_text(&self) -> bool {
        self.is_number() || matches!(self, Self::Date | Self::LocalTime | Self::Instant)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer | Self::Decimal(_) | Self::Money(_) | Self::Float | Self::Double)
    }
}

/// What the catalog says of a table or a view.
#[derive(Default)]
pub(super) struct Table {
    pub columns: Vec<Column>,
    /// The columns that this user may not read.
    pub hidden: Vec<String>,
    /// The columns that are `NOT NULL DEFAULT ''`.
    pub empty_as_text: Vec<String>,
    /// It is a view, or has rules, so an insert may not tell the ID of the row that it made.
    pub is_indirect: bool,
    /// It is a view in MySQL, so a table behind it may be one that cannot roll back.
    pub may_not_roll_back: bool,
    /// An insert may have no `RETURNING`, as where a rule takes it elsewhere.
    pub cannot_return: bool,
    /// In PostgreSQL, its rows cannot be locked: it is a view with an outer join, or this user may not update it.
    pub cannot_lock: bool,
    /// The columns of its primary key, in the key's order.
    pub primary_key: Vec<String>,
    /// In PostgreSQL, other tables inherit from it. Its primary key does not cover their rows.
    pub is_inherited: bool,
    /// The columns that have a unique index of their own.
    pub unique: Vec<String>,
    /// The column by which the database itself knows a row, which need not be the flow's `id`.
    pub row_key: Option<String>,
    /// In SQLite, the `row_key` of a deleted last row goes to the next new one, since it is not `AUTOINCREMENT`.
    pub reuses_row_keys: bool,
    /// On a server, the column that is filled in from a sequence or by `AUTO_INCREMENT`.
    pub serial: Option<String>,
    /// In MySQL, its storage engine, if that cannot roll back.
    pub engine_without_rollback: Option<String>,
    /// In SQLite, a constraint deletes whichever row is in a write's way.
    pub replaces_on_conflict: bool,
    /// In SQLite, the columns whose default is the present time.
    pub stamped: Vec<String>,
}

impl Table {
    pub fn is_readable(&self, column: &str) -> bool {
        self.hidden.iter().all(|hidden| hidden != column)
    }
}

pub(super) enum SqlError {
    /// The statement was refused, and the connection is sound.
    Refused(String),
    /// A unique index has refused it.
    Duplicate(String),
    /// A deadlock or a failure to serialise: the server ended this transaction to let another go on.
    Conflict(String),
    /// Another session has held a lock for longer than this one waits.
    Locked(String),
    /// The database itself is unavailable, so no other statement would do better.
    Unavailable(String),
}

/// One connection to a database. Values are always bound as parameters, and rows are returned as JSON
/// objects.
pub(super) trait Database: Send {
    fn columns(&mut self, select: &str) -> Result<Vec<Column>, SqlError>;
    /// Describes a table. `name` is as the model gives it, perhaps with a schema.
    fn table(&mut self, name: &str) -> Result<Table, SqlError>;
    fn select(&mut self, statement: &Statement, take: Take) -> Result<(), SqlError>;
    /// Returns how many rows it matched.
    fn execute(&mut self, statement: &Statement) -> Result<u64, SqlError>;
    /// Inserts a row, and returns what the database reports of its `wanted` columns. Returns `None` if it
    /// reports no row.
    fn insert(
        &mut self,
        statement: Statement,
        table: &Table,
        wanted: &[&str],
    ) -> Result<Option<Json>, SqlError>;
    fn control(&mut self, sql: &str) -> Result<(), SqlError>;
    /// Rolls back, and says whether all of the transaction was undone. If the connection is lost, the server
    /// rolls back by itself.
    fn roll_back(&mut self) -> bool {
        self.control("ROLLBACK").ok();
        true
    }
    /// Sets how long a statement waits for a lock.
    fn wait_for_locks(&mut self, wait: Duration) -> Result<(), SqlError>;
    /// The oldest transaction that another session has open, if this user may know of it.
    fn oldest_transaction(&mut self) -> Result<Option<OpenTransaction>, SqlError>;

    fn rows(&mut self, statement: &Statement) -> Result<Vec<Json>, SqlError> {
        let mut rows = Vec::new();
        self.select(statement, &mut |row| {
            rows.push(row);
            ControlFlow::Continue(())
        })?;
        Ok(rows)
    }
}

pub(super) struct OpenTransaction {
    pub began: Moment,
    /// The same time, in the server's own zone.
    pub began_locally: Option<String>,
}

impl Dialect {
    /// Quotes a name. SQLite gets backticks, because it would take an unknown name in double quotes for a
    /// string.
    pub fn quoted(self, name: &str) -> String {
        let quote = if self == Self::Postgres { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    pub fn table(self, name: &str) -> String {
        name.splitn(2, '.').map(|part| self.quoted(part)).collect::<Vec<_>>().join(".")
    }

    pub fn list(self, names: &[&str]) -> String {
        names.iter().map(|name| self.quoted(name)).collect::<Vec<_>>().join(",")
    }

    /// SQL that holds for the rows in which a text column is padded.
    pub fn is_padded(self, name: &str) -> String {
        format!("length({}) <> length({})", self.trimmed(name), self.quoted(name))
    }

    /// SQL for a text column without its padding, in a form that is compared byte by byte, as the hub
    /// compares IDs.
    pub fn trimmed(self, name: &str) -> String {
        let column = self.quoted(name);
        match self {
            Self::Sqlite => {
                format!("CASE typeof({column}) WHEN 'blob' THEN {column} ELSE trim({column}, ' \t\r\n') END")
            }
            Self::Postgres => format!("btrim({column}::text, ' \t\r\n')"),
            Self::MySql => format!(
                "CAST(CONVERT(TRIM(REPLACE(REPLACE(REPLACE({column}, '\t', ' '), '\r', ' '), '\n', ' ')) \
                 USING utf8mb4) AS BINARY)"
            ),
        }
    }
}

impl From<SqlError> for Fault {
    fn from(failure: SqlError) -> Self {
        match failure {
            SqlError::Refused(cause) => Self::Refused(cause),
            SqlError::Duplicate(cause) => Self::Duplicate(cause),
            SqlError::Conflict(cause) => {
                Self::Refused(format!("other transactions came in its way {MAX_TRIES} times ({cause})"))
            }
            SqlError::Locked(cause) => Self::Refused(format!(
                "another session has held a lock for longer than the connection's timeout ({cause})"
            )),
            SqlError::Unavailable(cause) => Self::Stopped(format!("the database is not available: {cause}")),
        }
    }
}

/// Waits for a while that differs each time, so that two transactions do not meet again in the same way.
pub(super) fn back_off(tries: u32) {
    sleep(Duration::from_millis(rand::random_range(5..20 << tries)));
}

/// Retries a statement after a deadlock. It must not be part of a transaction, since the server has rolled
/// that back.
pub(super) fn retry_on_conflict<T>(
    mut statement: impl FnMut() -> Result<T, SqlError>,
) -> Result<T, SqlError> {
    for tries in 1..MAX_TRIES {
        match statement() {
            Err(SqlError::Conflict(_)) => back_off(tries),
            other => return other,
        }
    }
    statement()
}

/// The names of the columns that a catalog's rows give a place in the primary key, in that order.
pub(super) fn primary_key_in(rows: &[Json]) -> Vec<String> {
    let placed =
        |row: &Json| Some((row["pk"].as_u64().filter(|&at| at > 0)?, row["name"].as_str()?.to_owned()));
    rows.iter().filter_map(placed).collect::<BTreeMap<_, _>>().into_values().collect()
}

/// A table's schema, if its name has one, and its own name.
pub(super) fn split_name(name: &str) -> (Option<&str>, &str) {
    name.split_once('.').map_or((None, name), |(schema, table)| (Some(schema), table))
}

/// A string's own text, or the JSON of any other value.
pub(super) fn as_text(value: &Json) -> std::borrow::Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}
