//! A table or a query, as something to select from.

use crosstie_model::{
    Locale, Moment,
    flow::{Endpoint, Path, key_in},
};
use serde_json::Value as Json;

use super::{
    database::{Column, ColumnKind, Database, Dialect, SqlError, Take},
    number::Number,
    statement::Statement,
};

#[derive(Clone)]
pub(super) struct Relation {
    dialect: Dialect,
    /// The SQL that follows `FROM`.
    pub sql: String,
    /// Its name in messages, such as "the query".
    pub title: String,
    pub columns: Vec<Column>,
    /// The columns that are selected when a row is read.
    selected: Vec<Column>,
    /// The `SET` columns that are read as lists.
    lists: Vec<String>,
    /// The name under which each row is given its ID, and the columns that make it, if it is no column itself.
    added_id: Option<(Path, Vec<Path>)>,
}

impl Relation {
    pub fn table(dialect: Dialect, name: &str, columns: Vec<Column>) -> Self {
        Self::new(dialect, dialect.table(name), format!("the table `{name}`"), columns)
    }

    pub fn query(dialect: Dialect, database: &mut dyn Database, query: &str) -> Result<Self, SqlError> {
        let sql = format!("({}\n) AS crosstie_query", query.trim().trim_end_matches(';'));
        let columns = database.columns(&format!("SELECT * FROM {sql}"))?;
        Ok(Self::new(dialect, sql, "the query".into(), columns))
    }

    fn new(dialect: Dialect, sql: String, title: String, columns: Vec<Column>) -> Self {
        Self { dialect, sql, title, selected: columns.clone(), columns, lists: Vec::new(), added_id: None }
    }

    /// Reads only the columns that are wanted, and those of its `SET` columns that feed `lists` as lists.
    pub fn narrowed(mut self, is_wanted: impl Fn(&str) -> bool, lists: &[String]) -> Self {
        self.selected = self.columns.iter().filter(|column| is_wanted(&column.name)).cloned().collect();
        self.lists = lists
            .iter()
            .filter(|name| matches!(self.kind_of(name), ColumnKind::Choices(_)))
            .cloned()
            .collect();
        self
    }

    /// Gives each row that is read its ID, if the endpoint's is made of other columns.
    pub fn identified_as(mut self, endpoint: &Endpoint) -> Self {
        self.added_id =
            (!endpoint.id_parts.is_empty()).then(|| (endpoint.id.clone(), endpoint.id_parts.clone()));
        self
    }

    pub fn selects_all(&self) -> bool {
        self.selected.len() == self.columns.len()
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn kind_of(&self, name: &str) -> &ColumnKind {
        self.column(name).map_or(&ColumnKind::Other, |column| &column.kind)
    }

    /// Selects rows for `read`. A `WHERE` may be added.
    pub fn select(&self) -> Statement {
        let term = |column: &Column| match (self.dialect.quoted(&column.name), &column.kind) {
            // MySQL shows a TIMESTAMP in the session's zone, where an hour of each year may be ambiguous.
            (name, ColumnKind::Instant) if self.dialect == Dialect::MySql => {
                format!("UNIX_TIMESTAMP({name}) AS {name}")
            }
            (name, ColumnKind::Base64) if self.dialect == Dialect::Postgres => {
                format!("replace(encode({name}, 'base64'), chr(10), '') AS {name}")
            }
            (name, ColumnKind::Money(_)) => format!("{name}::numeric AS {name}"),
            (name, _) => name,
        };
        let terms: Vec<_> = self.selected.iter().map(term).collect();
        // A join's `*` may give two columns one name, and neither can then be asked for by it.
        let has_duplicate_names = self
            .selected
            .iter()
            .enumerate()
            .any(|(at, one)| self.selected[..at].iter().any(|other| other.name == one.name));
        let terms = if terms.is_empty() || has_duplicate_names { "*".into() } else { terms.join(",") };
        Statement::new(self.dialect, format!("SELECT {terms} FROM {}", self.sql))
    }

    /// Runs a select, and gives points in time in UTC, whatever the session's zone.
    pub fn read(&self, database: &mut dyn Database, select: &Statement, take: Take) -> Result<(), SqlError> {
        let instants: Vec<_> = self.instants().collect();
        database.select(select, &mut |mut row| {
            for name in &instants {
                if let Some(cell) = row.get_mut(name)
                    && let Some(utc) = in_utc(cell)
                {
                    *cell = utc;
                }
            }
            for Column { name, .. } in
                self.selected.iter().filter(|column| column.kind == ColumnKind::JsonText)
            {
                row.get_mut(name)
                    .filter(|cell| !cell.is_null())
                    .into_iter()
                    .for_each(|cell| *cell = cell.to_string().into());
            }
            for name in &self.lists {
                if let Some(choices) = row[name].as_str() {
                    row[name] = choices.split(',').filter(|choice| !choice.is_empty()).collect();
                }
            }
            if let Some((name, parts)) = &self.added_id
                && let Some(id) = key_in(parts, &row)
            {
                name.set(&mut row, id.into());
            }
            take(row)
        })
    }

    pub fn rows(&self, database: &mut dyn Database, select: &Statement) -> Result<Vec<Json>, SqlError> {
        let mut rows = Vec::new();
        self.read(database, select, &mut |row| {
            rows.push(row);
            std::ops::ControlFlow::Continue(())
        })?;
        Ok(rows)
    }

    fn instants(&self) -> impl Iterator<Item = &str> {
        self.selected
            .iter()
            .filter(|column| column.kind == ColumnKind::Instant)
            .map(|column| column.name.as_str())
    }
}

/// PostgreSQL gives text with an offset, and MySQL seconds since 1970, with 0 for its zero date.
fn in_utc(cell: &Json) -> Option<Json> {
    let (at, pattern) = match cell {
        Json::String(text) => (text.parse().ok()?, "%Y-%m-%dT%H:%M:%S%.f+00:00"),
        Json::Number(seconds) => match i64::try_from(Number::read(&format!("{seconds}e6"))?.whole()?).ok()? {
            0 => return Some(Json::Null),
            micros if micros % 1_000_000 == 0 => (Moment(micros), "%Y-%m-%dT%H:%M:%SZ"),
            micros => (Moment(micros), "%Y-%m-%dT%H:%M:%S%.6fZ"),
        },
        _ => return None,
    };
    Locale::default().formatted(at, pattern).map(Json::from)
}
