//! Reads a table or a query, whole or from a time on.

use std::{ops::ControlFlow, time::Duration};

use crosstie_model::{
    Moment,
    flow::{join_key, key_part},
    shortened,
};
use serde_json::Value as Json;

use super::{
    SqlConnector,
    database::{Column, ColumnKind, Database, Dialect, SqlError, Take, as_text, retry_on_conflict},
    statement::{Param, Statement},
    values::{WITHOUT_ZONE, moment_in},
};
use crate::{Fault, ReadSummary};

const DAY: Duration = Duration::from_secs(86_400);

impl SqlConnector {
    pub(super) fn read_rows(&self, since: Option<&Json>, take: Take) -> Result<ReadSummary, SqlError> {
        let (database, mut select) = (&mut **self.database(), self.view.select());
        let mut summary = ReadSummary::default();
        // The database cannot evaluate an expression, so with one it gives every row, and the old ones are left
        // out here.
        let mut computed_since = None;
        if let Some(settings) = &self.endpoint.since {
            let (column, since) =
                (settings.field.as_field().map(|column| column.as_str()), since.or(settings.start.as_ref()));
            // This is asked before the read. A transaction that ends in between is then in the read, and any
            // other is accounted for.
            summary.open_since = self.open_since(database, column.unwrap_or_default())?;
            match (column, since) {
                (Some(column), Some(since)) => self.add_since(&mut select, column, since),
                (None, Some(since)) => {
                    computed_since =
                        self.needs.locale.moment(&as_text(since)).map(|at| (&settings.field, at));
                }
                (_, None) => {}
            }
        }
        let is_old = |row: &Json| {
            computed_since.is_some_and(|(time, since)| {
                time.moment(row, &self.needs.locale).is_ok_and(|at| at.is_some_and(|at| at < since))
            })
        };
        let mut has_begun = false;
        retry_on_conflict(|| {
            let mut take = |row: Json| {
                has_begun = true;
                if is_old(&row) { ControlFlow::Continue(()) } else { take(row) }
            };
            let read = match self.children.is_empty() {
                true => self.view.read(database, &select, &mut take),
                false => self.read_with_children(database, (&select, since.is_some()), &mut take),
            };
            // Once rows have been given, a retry would give them again, so a conflict becomes an ordinary
            // error.
            read.map_err(|failure| match failure {
                SqlError::Conflict(cause) if has_begun => SqlError::Refused(cause),
                other => other,
            })
        })?;
        Ok(summary)
    }

    fn open_since(&self, database: &mut dyn Database, column: &str) -> Result<Option<Moment>, SqlError> {
        Ok(database.oldest_transaction()?.map(|open| {
            // The server stamps a column without a zone by its own clock, which the model may not have named.
            let local = open.began_locally.filter(|_| *self.view.kind_of(column) != ColumnKind::Instant);
            local
                .and_then(|local| self.needs.locale.moment(&local))
                .map_or(open.began, |at| at.min(open.began))
        }))
    }

    fn add_since(&self, select: &mut Statement, name: &str, since: &Json) {
        let (mut column, kind, locale) =
            (self.dialect.quoted(name), self.view.kind_of(name), &self.needs.locale);
        let at = since.as_str().and_then(|text| moment_in(text, locale));
        let local = |pattern| Some(Param::Text(locale.formatted(at?, pattern)?));
        let plain = || self.fit(kind, since).unwrap_or_else(|_| Param::Text(as_text(since).into()));
        // SQLite keeps times as text, in any spelling and zone.
        let is_text = self.dialect == Dialect::Sqlite && since.is_string();
        if is_text {
            column = format!("julianday({column})");
        }
        select.push(&format!(" WHERE {column} IS NULL OR {column} >= "));
        match (self.dialect, kind) {
            _ if is_text => select.push("julianday(").bind(Param::Text(as_text(since).into())).push(")"),
            (_, ColumnKind::Date) if let Some(day) = local("%F") => select.bind(day),
            // The first condition can use an index, and the second is exact in any zone.
            (Dialect::MySql, ColumnKind::Instant) if let Some(at) = at => {
                select.push("FROM_UNIXTIME(").seconds(at.before(DAY).max(Moment(0)));
                select.push(&format!(") AND UNIX_TIMESTAMP({column}) >= ")).seconds(at)
            }
            // When clocks go back, an hour of local times occurs twice, and must be read again. The second
            // term adds four real hours and takes off four on the clock, so it is an hour earlier just if the
            // server's clocks go back within two hours of this time. That covers a source with no `timezone`.
            (Dialect::Postgres, ColumnKind::LocalTime) if let Some(time) = local(WITHOUT_ZONE) => {
                select.push("LEAST(").bind(time.clone()).push("::timestamp, ((").bind(time);
                select.push(
                    "::timestamp - interval '2h')::timestamptz + interval '4h')::timestamp - interval '2h')",
                )
            }
            (Dialect::MySql, ColumnKind::LocalTime) if let Some(time) = local(WITHOUT_ZONE) => {
                select.bind(time.clone()).push(&format!(" OR {column} >= FROM_UNIXTIME(UNIX_TIMESTAMP("));
                select.bind(time).push(" - INTERVAL 2 HOUR) + 4 * 3600) - INTERVAL 2 HOUR")
            }
            _ => select.bind(plain()),
        };
    }

    /// Stops the flow if two rows have the same ID, since they would overwrite each other wherever they went.
    pub(super) fn check_ids_are_unique(&self) -> Result<(), Fault> {
        let columns = self.key.iter().map(|name| self.view.column(name));
        let Some(columns) = columns.collect::<Option<Vec<_>>>() else { return Ok(()) };
        let (dialect, catalog, from) = (self.dialect, &self.catalog, &self.view.sql);
        let has_primary_key = !catalog.primary_key.is_empty()
            && !catalog.is_inherited
            && catalog.primary_key.iter().all(|name| self.key.contains(name));
        let is_indexed = self.settings.query.is_none()
            && (has_primary_key || self.key.iter().any(|name| catalog.unique.contains(name)));
        let may_be_padded = |column: &Column| matches!(column.kind, ColumnKind::Text | ColumnKind::Untyped);
        let texts: Vec<_> = columns.iter().filter(|column| may_be_padded(column)).collect();
        if is_indexed && texts.is_empty() {
            return Ok(());
        }
        let (mut shown, mut parts, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
        for column in &columns {
            let name = dialect.quoted(&column.name);
            let part = if may_be_padded(column) { dialect.trimmed(&column.name) } else { name.clone() };
            conditions.push(format!("{name} IS NOT NULL"));
            conditions
                .extend((columns.len() == 1 && may_be_padded(column)).then(|| format!("length({part}) > 0")));
            let value = if dialect == Dialect::MySql { format!("MIN({name})") } else { part.clone() };
            shown.push(format!("{value} AS crosstie_part_{}", parts.len()));
            parts.push(part);
        }
        // A unique index allows both `A1` and `A1 `, which the hub takes for one ID. The rows need grouping
        // only if some ID is padded.
        if is_indexed && texts.iter().all(|column| column.kind == ColumnKind::Text) {
            let padded = Vec::from_iter(texts.iter().map(|column| dialect.is_padded(&column.name)));
            conditions.push(format!("EXISTS (SELECT 1 FROM {from} WHERE {})", padded.join(" OR ")));
        }
        let sql = format!(
            "SELECT {}, COUNT(*) AS times FROM {from} WHERE {} GROUP BY {} HAVING COUNT(*) > 1 LIMIT 1",
            shown.join(","),
            conditions.join(" AND "),
            parts.join(",")
        );
        let Some(row) = self.database().rows(&Statement::new(dialect, sql))?.pop() else {
            return Ok(());
        };
        let repeated =
            (0..parts.len()).map(|at| key_part(&row[format!("crosstie_part_{at}")]).unwrap_or_default());
        Err(Fault::Stopped(format!(
            "{} rows of {} have the ID `{}` in `{}`, so nothing was read or written. \
             Remove the repeats, or name a column that is unique as id",
            row["times"],
            self.view.title,
            shortened(&join_key(&Vec::from_iter(repeated)), 100),
            self.key.join("`, `")
        )))
    }
}
