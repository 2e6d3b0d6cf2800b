//! Makes a set of writes in one transaction, and checks that each did what it was meant to and no more.

use std::collections::{HashMap, HashSet};

use crosstie_model::{
    Text,
    flow::{exact_id_in, id_in},
    shortened,
};
use serde_json::Value as Json;

use super::{
    SqlConnector,
    database::{ColumnKind, Database, Dialect, SqlError},
    ids_of,
    lookup::{Lookup, LookupPurpose, is_other_text},
    number::Number,
    statement::{Param, Statement},
    transactions::{TransactionError, WriteResult},
};
use crate::{Change, Fault, Write, Written};

/// The ID of the row that a write has made, changed or deleted, or why it was not tried.
type Applied = Result<Text, Fault>;

impl SqlConnector {
    pub(super) fn transact(
        &self,
        database: &mut dyn Database,
        writes: &[&Write],
    ) -> Result<Vec<WriteResult>, TransactionError> {
        // A lock on a view's row does not reach every table behind it. Repeatable read then makes the server
        // refuse a write to a row that has changed since it was read here.
        let has_loose_locks = self.catalog.cannot_lock || self.catalog.is_indirect;
        database.control(if self.dialect == Dialect::Postgres && has_loose_locks {
            "BEGIN ISOLATION LEVEL REPEATABLE READ"
        } else {
            "BEGIN"
        })?;
        let changes: Vec<_> = writes.iter().copied().filter(|write| write.id().is_some()).collect();
        let ids = ids_of(&changes);
        let existing = self.rows_of(database, self.by_id(&self.table, LookupPurpose::Lock), &ids)?;
        let viewed = match self.has_query_with_id() {
            true => Some(self.rows_of(database, self.by_id(&self.view, LookupPurpose::Read), &ids)?),
            false => None,
        };
        let mut before = existing.iter().zip(viewed.as_ref().unwrap_or(&existing));
        let mut applied = Vec::with_capacity(writes.len());
        for (index, write) in writes.iter().enumerate() {
            let done = match write.id().and_then(|id| Some((id, before.next()?))) {
                None => match self.insert(database, write).transpose() {
                    Some(made) => made.map(Ok),
                    None => return Err(TransactionError::NewRowNotFound(index)),
                },
                Some((id, (rows, viewed))) => {
                    match (self.reason_to_refuse(write, id, rows, viewed), rows.first()) {
                        (Some(fault), _) => Ok(Err(fault)),
                        (None, Some(row)) => self.change(database, write, row).map(Ok),
                        (None, None) => Ok(Ok(id.clone())),
                    }
                }
            };
            applied.push(done.map_err(|failure| TransactionError::At(index, failure))?);
        }
        self.check_no_duplicates(database, writes, &applied)?;
        let outcomes = self.read_back(database, writes, applied)?;
        database.control("COMMIT").map_err(|failure| match failure {
            SqlError::Unavailable(cause) => TransactionError::CommitLost(cause),
            refused => refused.into(),
        })?;
        Ok(outcomes)
    }

    fn has_query_with_id(&self) -> bool {
        self.settings.query.is_some() && self.view.column(self.endpoint.id.as_str()).is_some()
    }

    /// Why a write must not be made to the rows that the table and the query have under its ID.
    fn reason_to_refuse(&self, write: &Write, id: &str, rows: &[Json], viewed: &[Json]) -> Option<Fault> {
        let id_column = self.endpoint.id.as_str();
        match rows.len() {
            1 if is_other_text(self.table.kind_of(id_column), &rows[0][id_column], id) => {
                Some(Fault::Refused(format!(
                    "it has no row `{id}`, but has {}, which may be another. Link the ID as the table spells it",
                    rows[0][id_column]
                )))
            }
            0 if !viewed.is_empty() => Some(Fault::Refused(format!(
                "the query has a row `{id}`, and {} has none. Let the query give `{}` as the table holds it",
                self.table.title, self.endpoint.id
            ))),
            0 if matches!(write.change, Change::Update(_)) => {
                Some(Fault::Gone(format!("it has no row `{id}` to update")))
            }
            0 => None,
            1 if write.as_read.as_ref().is_some_and(|row| !is_as_read(viewed.last(), &row.fields)) => {
                Some(Fault::Changed)
            }
            1 => write.changed_id(id_column),
            several => Some(several_rows(several, id)),
        }
    }

    /// The columns that a write sets, quoted, and their values.
    fn assignments(
        &self,
        database: &mut dyn Database,
        write: &Write,
    ) -> Result<Vec<(String, Param)>, SqlError> {
        let members = write.payload.as_object().into_iter().flatten();
        let members = members.filter(|(name, _)| write.id().is_none() || *name != self.endpoint.id.as_str());
        let assign = |(name, value): (&String, &Json)| {
            // SQLite and MySQL take a column's name in any case.
            let alike = || self.table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
            let column = self.table.column(name).or_else(alike).ok_or_else(|| {
                SqlError::Refused(format!("{} has no column `{}`", self.table.title, shortened(name, 100)))
            })?;
            Ok((self.dialect.quoted(name), self.param(database, column, value)?))
        };
        // A view's trigger or rule would pass null on for a column that an insert leaves out.
        let is_left_out = |name: &&String| {
            self.catalog.is_indirect
                && write.id().is_none()
                && write.payload.get(name).is_none()
                && self.needs.written.iter().flatten().any(|written| written == *name)
        };
        let empties = self.catalog.empty_as_text.iter().filter(is_left_out).map(|name| (name, &Json::Null));
        members.chain(empties).map(assign).collect()
    }

    /// `ON CONFLICT REPLACE` would delete another row. The override reaches into triggers too, so it is
    /// added only where it is needed.
    fn conflict_clause(&self) -> &'static str {
        if self.catalog.replaces_on_conflict { " OR ABORT" } else { "" }
    }

    /// Inserts a row and returns its ID, whether the payload, a default or a trigger set that. Returns `None`
    /// if the new row cannot be found.
    fn insert(&self, database: &mut dyn Database, write: &Write) -> Result<Option<Text>, SqlError> {
        let (names, params): (Vec<_>, Vec<_>) = self.assignments(database, write)?.into_iter().unzip();
        let mut insert =
            Statement::new(self.dialect, format!("INSERT{} INTO {}", self.conflict_clause(), self.table.sql));
        match names.is_empty() && self.dialect != Dialect::MySql {
            true => insert.push(" DEFAULT VALUES"),
            false => insert.push(&format!(" ({}) VALUES (", names.join(","))).bind_all(params).push(")"),
        };
        let id_column = self.endpoint.id.as_str();
        let row_key = self
            .catalog
            .row_key
            .as_deref()
            .filter(|row_key| *row_key != id_column && self.catalog.is_readable(row_key));
        let wanted: Vec<_> = [id_column].into_iter().chain(row_key).collect();
        let alike = self.catalog.is_indirect.then(|| self.ids_of_rows_like(database, write)).transpose()?;
        let returned = database.insert(insert, &self.catalog, &wanted)?;
        let known =
            |column: &str| exact_id_in(returned.as_ref()?.get(column).unwrap_or(&write.payload[column]));
        let mut id_by = |column: &str, value: Option<&str>| {
            let kind = self.table.column(column).map_or(&ColumnKind::Integer, |column| &column.kind);
            let forms = value.map(|value| self.forms(kind, value)).unwrap_or_default();
            let rows = self.matching(
                database,
                Lookup { relation: &self.table, column, purpose: LookupPurpose::Value },
                forms,
            )?;
            Ok::<_, SqlError>(if let [row] = &rows[..] {
                exact_id_in(&row[id_column]).map(Text::from)
            } else {
                None
            })
        };
        // A trigger may fill the ID in after the insert has answered.
        let by_row_key = row_key.map(|column| id_by(column, known(column))).transpose()?.flatten();
        if let Some(id) = by_row_key.or_else(|| known(id_column).map(Text::from)) {
            return Ok(Some(id));
        }
        // A trigger may have made the row in place of the insert. The look-up before the create found no row
        // by these columns, so one that is there now is ours.
        let key_field = self.endpoint.key_field.iter().map(|path| path.as_str());
        for column in key_field.chain(self.settings.find.iter().map(String::as_str)) {
            if let Some(id) = id_by(column, exact_id_in(&write.payload[column]))? {
                return Ok(Some(id));
            }
        }
        if let Some(before) = alike
            && let [id] = Vec::from_iter(self.ids_of_rows_like(database, write)?.difference(&before))[..]
        {
            return Ok(Some(id.clone()));
        }
        Ok(None)
    }

    /// The IDs of the rows that share the create's first text value, or failing that its first whole number.
    /// If an insert reports no ID, comparing these before and after shows the new row.
    fn ids_of_rows_like(
        &self,
        database: &mut dyn Database,
        create: &Write,
    ) -> Result<HashSet<Text>, SqlError> {
        let values = || create.payload.as_object().into_iter().flatten();
        let first = |kinds: &[ColumnKind]| {
            let mut of_kind = values().filter(|(name, _)| kinds.contains(self.table.kind_of(name)));
            of_kind.find_map(|(name, value)| Some((name, exact_id_in(value)?)))
        };
        let Some((column, value)) = first(&[ColumnKind::Text])
            .or_else(|| first(&[ColumnKind::Integer, ColumnKind::Numeric, ColumnKind::Untyped]))
        else {
            return Ok(HashSet::new());
        };
        let lookup = Lookup { relation: &self.table, column, purpose: LookupPurpose::Value };
        let rows = self.matching(database, lookup, self.forms(self.table.kind_of(column), value))?;
        Ok(rows.iter().filter_map(|row| self.endpoint.id.exact_id(row)).map(Text::from).collect())
    }

    /// Updates or deletes this row and no other, and gives its ID as the row spells it.
    fn change(&self, database: &mut dyn Database, write: &Write, row: &Json) -> Result<Text, SqlError> {
        let (table, id_column) = (&self.table.sql, self.endpoint.id.as_str());
        let id = exact_id_in(&row[id_column]).unwrap_or_default();
        let is_update = matches!(write.change, Change::Update(_));
        let mut statement = Statement::new(self.dialect, format!("DELETE FROM {table}"));
        if is_update {
            let assignments = self.assignments(database, write)?;
            if assignments.is_empty() {
                return Ok(id.into());
            }
            statement.sql = format!("UPDATE{} {table}", self.conflict_clause());
            for (index, (name, param)) in assignments.into_iter().enumerate() {
                statement.push(if index == 0 { " SET " } else { "," }).push(&name).push(" = ").bind(param);
            }
        }
        let forms = self.forms(self.table.kind_of(id_column), id);
        statement.push(&format!(" WHERE {} IN (", self.dialect.quoted(id_column))).bind_all(forms).push(")");
        match database.execute(&statement)? {
            // No row was counted, which need not be a failure. A view's trigger writes without being counted,
            // and a trigger that skips needless updates does no harm. So the row is read to see.
            0 if is_update => {
                let now =
                    self.rows_of(database, self.by_id(&self.table, LookupPurpose::Read), &[id])?.concat();
                let holds = |(name, value): (&String, &Json)| match (&row[name], value) {
                    (held, Json::Bool(flag)) if held.is_number() => *held == i64::from(*flag),
                    (held, Json::Null) => id_in(held).is_none(),
                    (held, value) => held == value || is_same(held, value),
                };
                if now.first() == Some(row) && !write.payload.as_object().into_iter().flatten().all(holds) {
                    return Err(SqlError::Refused(format!(
                        "the update of `{id}` changed no row. Check the table's triggers and row security"
                    )));
                }
                Ok(id.into())
            }
            0 | 1 => Ok(id.into()),
            several => Err(SqlError::Refused(several_rows(several as usize, id).to_string())),
        }
    }

    /// Two creates of one set may have the same `find` value, which the look-up before them could not see.
    fn check_no_duplicates(
        &self,
        database: &mut dyn Database,
        writes: &[&Write],
        applied: &[Applied],
    ) -> Result<(), TransactionError> {
        let creates = || (0..writes.len()).filter(|&index| writes[index].id().is_none());
        let made: HashMap<_, _> =
            creates().filter_map(|index| Some((applied[index].as_ref().ok()?.trim(), index))).collect();
        for column in &self.settings.find {
            let (indexes, values): (Vec<_>, Vec<_>) = creates()
                .filter_map(|index| Some((index, exact_id_in(&writes[index].payload[column])?)))
                .unzip();
            let found = self.rows_of(
                database,
                Lookup { relation: &self.table, column, purpose: LookupPurpose::Value },
                &values,
            )?;
            for (index, rows) in indexes.into_iter().zip(found).filter(|(_, rows)| rows.len() > 1) {
                let mut ids = rows.iter().filter_map(|row| self.endpoint.id.id(row));
                if let Some(id) = ids.find(|id| made.get(id).is_none_or(|&other| other < index)) {
                    let cause = format!(
                        "row `{id}` has the same `{column}`, so it was not created. Make the two differ"
                    );
                    return Err(TransactionError::At(index, SqlError::Refused(cause)));
                }
            }
        }
        Ok(())
    }

    /// Reads the written rows back. This happens before the commit, so that what it finds is the result of
    /// these writes, and not of a user's later edit.
    fn read_back(
        &self,
        database: &mut dyn Database,
        writes: &[&Write],
        applied: Vec<Applied>,
    ) -> Result<Vec<WriteResult>, TransactionError> {
        let is_delete = |index: usize| matches!(writes[index].change, Change::Delete(_));
        let done =
            applied.iter().enumerate().filter_map(|(index, id)| Some((index, id.as_ref().ok()?.as_str())));
        let (deleted, kept): (Vec<_>, Vec<_>) = done.partition(|&(index, _)| is_delete(index));
        let mut rows_in = |relation, written: &[(usize, &str)]| {
            let ids: Vec<_> = written.iter().map(|&(_, id)| id).collect();
            self.rows_of(database, self.by_id(relation, LookupPurpose::Check), &ids)
        };
        let left = rows_in(&self.table, &deleted)?;
        if let Some(((index, id), _)) = deleted.iter().zip(left).find(|(_, rows)| !rows.is_empty()) {
            let cause = format!(
                "the delete left row `{id}` in place. Check the table's triggers and row security, or use deactivate"
            );
            return Err(TransactionError::At(*index, SqlError::Refused(cause)));
        }
        let stored = rows_in(if self.has_query_with_id() { &self.view } else { &self.table }, &kept)?;
        if let Some(((index, id), rows)) = kept.iter().zip(&stored).find(|(_, rows)| rows.len() > 1) {
            return Err(TransactionError::At(
                *index,
                SqlError::Refused(several_rows(rows.len(), id).to_string()),
            ));
        }
        let mut stored = stored.into_iter();
        let outcome = |(index, id): (usize, Applied)| {
            let id = id?;
            if is_delete(index) {
                return Ok(Written::default());
            }
            let answer = stored.next().and_then(|mut rows| rows.pop()).unwrap_or_default();
            let id = writes[index]
                .id()
                .cloned()
                .or_else(|| self.endpoint.id.exact_id(&answer).map(Text::from))
                .unwrap_or(id);
            Ok(Written { id: Some(id), answer })
        };
        Ok(applied.into_iter().enumerate().map(outcome).collect())
    }
}

/// Compares only the columns in `as_read`, since another flow may have read the row with fewer.
fn is_as_read(row: Option<&Json>, as_read: &Json) -> bool {
    row.is_some_and(|row| as_read.as_object().into_iter().flatten().all(|(name, value)| row[name] == *value))
}

/// Whether two values are the same text or the same number.
fn is_same(held: &Json, sent: &Json) -> bool {
    id_in(held).zip(id_in(sent)).is_some_and(|(held, sent)| {
        held == sent || Number::read(held).is_some_and(|held| Some(held) == Number::read(sent))
    })
}

pub(super) fn several_rows(count: usize, id: &str) -> Fault {
    Fault::Refused(format!("{count} rows have the ID `{id}`. Name a column that is unique as id"))
}
