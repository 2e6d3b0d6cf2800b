//! Reads a whole database's catalog in four queries, and samples of its tables. It only ever selects.
//!
//! Each kind of database has its own `Queries`, whose rows have the same columns for all kinds.

mod mysql;
mod postgres;
mod sqlite;

use std::{collections::HashMap, ops::ControlFlow, path::Path, time::Duration};

pub(super) use mysql::labels;
use serde_json::Value as Json;

use super::{
    database::{Database, Dialect, SqlError},
    open_database,
    statement::Statement,
};
use crate::{
    Fault,
    discover::{
        sample::Sample,
        schema::{Access, Column, ForeignKey, Kind, Origin, Table, Trigger},
    },
};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Longer binary values are told apart only by their lengths.
const LONGEST_BYTES: usize = 64;
/// MySQL cannot index the whole of a longer text, so a sort by one would read the whole table.
const LONGEST_SORTED_TEXT: u64 = 768;

struct Queries {
    /// SQL that the four queries start with.
    prelude: &'static str,
    /// Gives `owner`, which is the table's name, and `sort`, which `access_of` lists.
    tables: &'static str,
    /// Gives `owner`, `name`, `type`, `length`, `not_null`, `fallback` (the default) and `extra`, in the
    /// tables' own order.
    columns: &'static str,
    /// Gives one row for each column of a key, in order: `owner`, `label` (the key's name), `sort` (`p`, `u` or
    /// `f`), `name`, `target_table` and `target`.
    keys: &'static str,
    /// Gives `owner` and `text`.
    triggers: &'static str,
    kind: fn(column: &Json) -> Kind,
    /// SQL that gives a column's value in a bounded size.
    bounded: fn(quoted: &str, kind: &Kind) -> String,
}

pub(crate) struct CatalogReader {
    database: Box<dyn Database>,
    dialect: Dialect,
    queries: &'static Queries,
}

impl CatalogReader {
    pub fn open(url: &str, folder: &Path) -> Result<Self, Fault> {
        let (dialect, database) = open_database(url, folder, TIMEOUT)?;
        let queries = match dialect {
            Dialect::Sqlite => &sqlite::QUERIES,
            Dialect::Postgres => &postgres::QUERIES,
            Dialect::MySql => &mysql::QUERIES,
        };
        Ok(Self { database, dialect, queries })
    }

    /// Every table and view, in the order of their names, and as yet without samples.
    pub fn tables(&mut self) -> Result<Vec<Table>, Fault> {
        let queries = self.queries;
        let mut tables = HashMap::new();
        for row in self.select(queries.tables)? {
            let (name, access) = (text(&row, "owner").to_owned(), access_of(text(&row, "sort")));
            tables.insert(name.clone(), Table { name, access, ..Table::default() });
        }
        for row in self.select(queries.columns)? {
            let Some(table) = tables.get_mut(text(&row, "owner")) else { continue };
            table.columns.push(Column {
                name: text(&row, "name").into(),
                kind: (queries.kind)(&row),
                length: row["length"].as_u64(),
                not_null: row["not_null"] == true || row["not_null"] == 1,
                origin: origin_of(text(&row, "fallback"), text(&row, "extra")),
            });
        }
        let keys = self.select(queries.keys)?;
        for parts in keys.chunk_by(|a, b| ["owner", "label", "sort"].iter().all(|name| a[name] == b[name])) {
            tables.get_mut(text(&parts[0], "owner")).map(|table| add_key(table, parts));
        }
        for row in self.select(queries.triggers)? {
            let Some(table) = tables.get_mut(text(&row, "owner")) else { continue };
            table.triggers.push(Trigger { text: text(&row, "text").into() });
        }
        let mut tables: Vec<_> = tables.into_values().collect();
        tables.iter_mut().for_each(|table| table.sample = Sample::new(table.columns.len()));
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables)
    }

    /// Reads up to `limit` rows into the table's sample. A table that the database will not show is marked as
    /// unusable, and only the loss of the whole database is an error.
    pub fn sample(&mut self, table: &mut Table, limit: usize) -> Result<(), Fault> {
        let term = |(at, column): (usize, &Column)| match &column.kind {
            Kind::Unsupported(_) => format!("NULL AS c{at}"),
            kind => format!("{} AS c{at}", (self.queries.bounded)(&self.qualified(column), kind)),
        };
        let terms: Vec<_> = table.columns.iter().enumerate().map(term).collect();
        let (name, order) = (self.dialect.table(&table.name), self.order_of(table));
        let sql = format!("SELECT {} FROM {name} t{order} LIMIT {}", terms.join(","), limit + 1);
        let mut sample = Sample { is_whole: true, ..Sample::new(table.columns.len()) };
        let read = self.database.select(&Statement::new(self.dialect, sql), &mut |row| {
            match (row.as_object(), sample.rows < limit) {
                (Some(row), true) => {
                    sample.push(table.columns.iter().map(|column| &column.kind).zip(row.values()))
                }
                _ => sample.is_whole = false,
            }
            ControlFlow::Continue(())
        });
        match read {
            Ok(()) => table.sample = sample,
            Err(SqlError::Refused(cause)) => {
                table.access = Access::None(format!("it cannot be read ({cause})"))
            }
            Err(failure) => return Err(failure.into()),
        }
        Ok(())
    }

    /// Counts a table's rows, unless it has more than `limit`.
    pub fn count(&mut self, table: &Table, limit: usize) -> Result<Option<usize>, Fault> {
        let name = self.dialect.table(&table.name);
        let sql = format!("SELECT count(*) AS n FROM (SELECT 1 AS one FROM {name} LIMIT {}) t", limit + 1);
        let rows = self.database.rows(&Statement::new(self.dialect, sql))?;
        Ok(rows
            .first()
            .and_then(|row| row["n"].as_u64())
            .map(|rows| rows as usize)
            .filter(|&rows| rows <= limit))
    }

    /// Two samples of the same things overlap best if both are the first rows by a key that means the same in
    /// both databases. The key's index keeps that cheap.
    fn order_of(&self, table: &Table) -> String {
        let is_shared = |column: &Column| {
            let is_indexed = self.dialect != Dialect::MySql
                || column.length.is_none_or(|length| length <= LONGEST_SORTED_TEXT);
            column.not_null && !column.is_generated() && is_indexed
        };
        let single = |key: &Vec<usize>| (key.len() == 1).then(|| &table.columns[key[0]]);
        let columns = table.keys().filter_map(single).filter(|column| is_shared(column));
        let best = columns.min_by_key(|column| column.kind != Kind::Text);
        best.map(|column| format!(" ORDER BY {}", self.qualified(column))).unwrap_or_default()
    }

    fn qualified(&self, column: &Column) -> String {
        format!("t.{}", self.dialect.quoted(&column.name))
    }

    fn select(&mut self, sql: &str) -> Result<Vec<Json>, Fault> {
        Ok(self.database.rows(&Statement::new(self.dialect, format!("{} {sql}", self.queries.prelude)))?)
    }
}

fn text<'r>(row: &'r Json, name: &str) -> &'r str {
    row[name].as_str().unwrap_or_default()
}

fn access_of(sort: &str) -> Access {
    match sort {
        "table" => Access::Full,
        "no rollback" => Access::ReadOnly("its storage engine cannot roll back a write".into()),
        "view" => Access::None("it is a view".into()),
        "partition" => Access::None("it is a partition of another table".into()),
        "shadow" => Access::None("it belongs to a virtual table".into()),
        other => Access::None(format!("it is a {other} table")),
    }
}

fn origin_of(default: &str, extra: &str) -> Origin {
    let extra = extra.to_ascii_lowercase();
    // PostgreSQL shows a constant with its type, as in `'new'::character varying(10)`.
    let is_call =
        !default.starts_with('\'') && default.split("::").next().is_some_and(|head| head.contains('('));
    if extra.contains("on update") {
        Origin::Computed("sets it at each update")
    } else if ["stored", "virtual", "persistent", "row start", "row end"]
        .iter()
        .any(|word| extra.contains(word))
    {
        Origin::Computed("computes it")
    } else if extra.contains("always") {
        Origin::Computed("always generates it")
    } else if extra.contains("auto_increment") || is_call {
        Origin::Generated
    } else if default.is_empty() || default.eq_ignore_ascii_case("null") {
        Origin::Given
    } else {
        Origin::Default
    }
}

/// Returns `None`, and adds nothing, for an index on an expression.
fn add_key(table: &mut Table, parts: &[Json]) -> Option<()> {
    let columns = parts.iter().map(|part| table.column_named(part["name"].as_str()?));
    let columns: Vec<_> = columns.collect::<Option<_>>()?;
    match text(&parts[0], "sort") {
        "p" => table.primary_key = columns,
        "u" if table.keys().any(|key| *key == columns) => {}
        "u" => table.unique_keys.push(columns),
        _ => table.foreign_keys.push(ForeignKey {
            columns,
            table: text(&parts[0], "target_table").into(),
            targets: parts.iter().filter_map(|part| Some(part["target"].as_str()?.into())).collect(),
        }),
    }
    Some(())
}
