//! The `Database` for SQLite.

use std::{ops::ControlFlow, path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, ToSql, ffi, params_from_iter,
    types::{Assign, ValueRef},
};
use serde_json::{Map, Value as Json};

use super::{
    database::{
        Column, ColumnKind, Database, Dialect, OpenTransaction, SqlError, Table, Take, primary_key_in,
        split_name,
    },
    statement::{Param, Statement},
};
use crate::Fault;

/// Statements with more parameters than this are not cached. Look-ups of one row recur, but those of many
/// rows are large and seldom the same.
const MAX_PARAMS_KEPT: usize = 10;

const DUPLICATE: [i32; 2] = [ffi::SQLITE_CONSTRAINT_UNIQUE, ffi::SQLITE_CONSTRAINT_PRIMARYKEY];

pub(super) struct Sqlite(Connection);

impl Sqlite {
    /// The file must exist, so that a mistyped name does not create an empty database.
    pub fn open(path: &Path, timeout: Duration) -> Result<Self, Fault> {
        let opened = Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        );
        let connection = opened.map_err(|_| {
            Fault::Misconfigured(format!("there is no SQLite database {}. Check the url", path.display()))
        })?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.busy_timeout(timeout).map_err(SqlError::from)?;
        connection.execute_batch("PRAGMA foreign_keys = ON").map_err(SqlError::from)?;
        Ok(Self(connection))
    }
}

impl ToSql for Param {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => rusqlite::types::Null.to_sql(assign),
            Self::Boolean(flag) => flag.to_sql(assign),
            Self::Integer(number) => match i64::try_from(*number) {
                Ok(number) => number.to_sql(assign),
                Err(_) => number.to_string().to_sql(assign),
            },
            Self::Real(number) => number.to_sql(assign),
            Self::Text(text) | Self::Decimal(text) | Self::Money(text) => text.to_sql(assign),
            Self::Bytes(bytes) => bytes.to_sql(assign),
            Self::Instant(at) => at.to_string().to_sql(assign),
        }
    }
}

/// By the rules of "Determination Of Column Affinity" in SQLite's manual.
fn kind_of(declared: &str) -> ColumnKind {
    let declared = declared.to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match declared.as_str() {
        _ if has(&["INT"]) => ColumnKind::Numeric,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => ColumnKind::Text,
        "" | "ANY" => ColumnKind::Untyped,
        _ if has(&["BLOB"]) => ColumnKind::Untyped,
        _ if has(&["REAL", "FLOA", "DOUB"]) => ColumnKind::Double,
        _ => ColumnKind::Numeric,
    }
}

fn json(value: ValueRef) -> Json {
    match value {
        ValueRef::Null => Json::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
        ValueRef::Blob(bytes) => BASE64_STANDARD.encode(bytes).into(),
    }
}

impl Database for Sqlite {
    fn columns(&mut self, select: &str) -> Result<Vec<Column>, SqlError> {
        let statement = self.0.prepare(select)?;
        Ok(statement
            .column_names()
            .map(|name| Column { name: name.into(), kind: ColumnKind::Untyped })
            .collect())
    }

    fn table(&mut self, name: &str) -> Result<Table, SqlError> {
        let columns = self.columns(&format!("SELECT * FROM {}", Dialect::Sqlite.table(name)))?;
        let sql = "SELECT c.name, c.type, c.pk, c.dflt_value, c.`notnull`, t.type = 'view' AS is_view,
                t.type = 'table' AND NOT t.wr AS has_rowid,
                EXISTS (SELECT 1 FROM pragma_index_list(t.name) AS i WHERE i.`unique` AND NOT i.partial
                    AND (SELECT count(*) = 1 AND min(name) = c.name FROM pragma_index_info(i.name))) AS is_unique,
                (SELECT sql FROM sqlite_schema WHERE name = t.name) AS definition
            FROM pragma_table_list(?) AS t, pragma_table_xinfo(t.name) AS c";
        let mut select = Statement::new(Dialect::Sqlite, sql);
        select.params.push(Param::Text(split_name(name).1.into()));
        let (rows, mut table) = (self.rows(&select)?, Table { columns, ..Table::default() });
        table.primary_key = primary_key_in(&rows);
        let has_one_key = table.primary_key.len() == 1;
        table.row_key = rows.iter().any(|row| row["has_rowid"] == 1).then(|| "_rowid_".into());
        for row in &rows {
            let text = |name: &str| row[name].as_str().unwrap_or_default().to_ascii_uppercase();
            let Some(column) = table.columns.iter_mut().find(|column| row["name"] == column.name) else {
                continue;
            };
            let is_key = has_one_key && row["pk"] == 1;
            column.kind = kind_of(&text("type"));
            if is_key && row["has_rowid"] == 1 && text("type") == "INTEGER" {
                (column.kind, table.row_key) = (ColumnKind::Integer, Some(column.name.clone()));
            }
            table.unique.extend((is_key || row["is_unique"] == 1).then(|| column.name.clone()));
            let takes_empty_text =
                row["notnull"] == 1 && ["''", "\"\""].contains(&text("dflt_value").as_str());
            table.empty_as_text.extend(takes_empty_text.then(|| column.name.clone()));
            table.is_indirect = row["is_view"] == 1;
            let is_stamped =
                ["CURRENT_TIMESTAMP", "DATETIME("].iter().any(|now| text("dflt_value").contains(now));
            table.stamped.extend(is_stamped.then(|| column.name.clone()));
            table.reuses_row_keys = !text("definition").contains("AUTOINCREMENT");
            table.replaces_on_conflict =
                text("definition").split_whitespace().collect::<String>().contains("ONCONFLICTREPLACE");
        }
        Ok(table)
    }

    fn select(&mut self, select: &Statement, take: Take) -> Result<(), SqlError> {
        let mut statement = self.0.prepare_cached(&select.sql)?;
        let names: Vec<String> = statement.column_names().map(String::from).collect();
        let mut rows = statement.query(params_from_iter(&select.params))?;
        while let Some(row) = rows.next()? {
            let mut members = Map::with_capacity(names.len());
            for (at, name) in names.iter().enumerate() {
                members.insert(name.clone(), json(row.get_ref(at)?));
            }
            if let ControlFlow::Break(()) = take(members.into()) {
                break;
            }
        }
        drop(rows);
        if select.params.len() > MAX_PARAMS_KEPT {
            statement.discard();
        }
        Ok(())
    }

    fn execute(&mut self, statement: &Statement) -> Result<u64, SqlError> {
        Ok(self.0.prepare_cached(&statement.sql)?.execute(params_from_iter(&statement.params))? as u64)
    }

    fn insert(
        &mut self,
        mut insert: Statement,
        _: &Table,
        wanted: &[&str],
    ) -> Result<Option<Json>, SqlError> {
        insert.push(" RETURNING ").push(&Dialect::Sqlite.list(wanted));
        let mut statement = self.0.prepare_cached(&insert.sql)?;
        let returned = |row: &rusqlite::Row| {
            wanted.iter().enumerate().map(|(at, name)| Ok((*name, json(row.get_ref(at)?)))).collect()
        };
        // A foreign key is checked only once the last row has been asked for.
        let rows = statement.query_map(params_from_iter(&insert.params), returned)?;
        Ok(rows.collect::<Result<Vec<Json>, _>>()?.pop())
    }

    fn control(&mut self, sql: &str) -> Result<(), SqlError> {
        Ok(self.0.execute_batch(if sql == "BEGIN" { "BEGIN IMMEDIATE" } else { sql })?)
    }

    /// This does nothing. SQLite locks the whole database, so there would be no other row to go on with after
    /// a short wait.
    fn wait_for_locks(&mut self, _: Duration) -> Result<(), SqlError> {
        Ok(())
    }

    /// SQLite has one writer at a time. While one transaction is open no later one can commit, so a read
    /// cannot overtake it.
    fn oldest_transaction(&mut self) -> Result<Option<OpenTransaction>, SqlError> {
        Ok(None)
    }
}

impl From<rusqlite::Error> for SqlError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(
                DatabaseBusy | DatabaseLocked | DiskFull | ReadOnly | SystemIoFailure | DatabaseCorrupt
                | CannotOpen,
            ) => Self::Unavailable(error.to_string()),
            _ if error.sqlite_error().is_some_and(|error| DUPLICATE.contains(&error.extended_code.get())) => {
                Self::Duplicate(error.to_string())
            }
            _ => match error {
                rusqlite::Error::SqlInputError { msg, .. } => Self::Refused(msg),
                other => Self::Refused(other.to_string()),
            },
        }
    }
}
