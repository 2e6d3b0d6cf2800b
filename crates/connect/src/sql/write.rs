//! Makes a set of writes in one transaction, and checks that each did what it was meant to and no more.

use std::collections::{HashMap, HashSet};

use crosstie_model::{
    Text,
    flow::{exact_id_in, id_in, key_part, split_key},
    shortened,
};
use serde_json::Value as Json;

use super::{
    SqlConnector,
    database::{Column, ColumnKind, Database, Dialect, SqlError},
    ids_of,
    keys::{ColumnsLookup, KeyForms, is_other_key, parts_in},
    lookup::{Lookup, LookupPurpose},
    number::Number,
    statement::{Param, Statement},
    transactions::{TransactionError, WriteResult},
};
use crate::{Change, Fault, Write, Written};

/// The ID of the row that a write has made, changed or deleted, or why it was not tried.
type Applied = Result<Text, Fault>;

impl SqlConnector {
    pub(super) fn begin(&self, database: &mut dyn Database) -> Result<(), SqlError> {
        // A lock on a view's row does not reach every table behind it. Repeatable read then makes the server
        // refuse a write to a row that has changed since it was read here.
        let has_loose_locks = self.catalog.cannot_lock || self.catalog.is_indirect;
        database.control(if self.dialect == Dialect::Postgres && has_loose_locks {
            "BEGIN ISOLATION LEVEL REPEATABLE READ"
        } else {
            "BEGIN"
        })
    }

    /// Makes the writes within a transaction that has begun.
    pub(super) fn apply(
        &self,
        database: &mut dyn Database,
        writes: &[&Write],
    ) -> Result<Vec<WriteResult>, TransactionError> {
        let changes: Vec<_> = writes.iter().copied().filter(|write| write.id().is_some()).collect();
        let ids = ids_of(&changes);
        let mut existing = self.rows_by_id(database, (&self.table, LookupPurpose::Lock), &ids)?;
        let mut viewed = match self.has_query_with_id() {
            true => Some(self.rows_by_id(database, (&self.view, LookupPurpose::Read), &ids)?),
            false => None,
        };
        let compared = viewed.as_mut().unwrap_or(&mut existing).iter_mut().flatten();
        self.add_children(database, compared, LookupPurpose::LockValue)?;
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
                        (None, Some(row)) => self
                            .change_with_children(database, write, row, viewed.last().unwrap_or(row))
                            .map(Ok),
                        (None, None) => Ok(Ok(id.clone())),
                    }
                }
            };
            applied.push(done.map_err(|failure| TransactionError::At(index, failure))?);
        }
        let written =
            applied.iter().enumerate().filter_map(|(index, id)| Some((index, id.as_ref().ok()?.as_str())));
        self.write_children(database, writes, &Vec::from_iter(written))?;
        self.check_no_duplicates(database, writes, &applied)?;
        let outcomes = self.read_back(database, writes, applied)?;
        self.advance_sequences(database, writes)?;
        Ok(outcomes)
    }

    fn has_query_with_id(&self) -> bool {
        self.settings.query.is_some() && self.key.iter().all(|name| self.view.column(name).is_some())
    }

    fn by_key(&self) -> ColumnsLookup<'_> {
        ColumnsLookup { relation: &self.table, columns: &self.key, purpose: LookupPurpose::Check }
    }

    /// Why a write must not be made to the rows that the table and the query have under its ID.
    fn reason_to_refuse(&self, write: &Write, id: &str, rows: &[Json], viewed: &[Json]) -> Option<Fault> {
        let parts = split_key(id, self.key.len()).unwrap_or_default();
        match rows.len() {
            1 if is_other_key(self.by_key(), &rows[0], &parts) => Some(Fault::Refused(format!(
                "it has no row `{id}`, but has {}, which may be another. Link the ID as the table spells it",
                rows[0][self.endpoint.id.as_str()]
            ))),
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
            1 => None,
            several => Some(several_rows(several, id)),
        }
    }

    /// The columns that a write sets, and their values. An update of `row` leaves out the parts of its key that stay
    /// as they are, since a database may not let those be set at all.
    fn assignments(
        &self,
        database: &mut dyn Database,
        write: &Write,
        row: Option<&Json>,
    ) -> Result<Vec<(String, Param)>, SqlError> {
        let members = write.payload.as_object().into_iter().flatten().filter_map(|(name, value)| {
            let name = self.column_for(name, write)?;
            let is_kept =
                self.key.contains(name) && row.is_some_and(|row| key_part(&row[name]) == key_part(value));
            (!is_kept).then_some((name, value))
        });
        let assign = |(name, value): (&String, &Json)| {
            let column = self.column_named(name).ok_or_else(|| {
                SqlError::Refused(format!("{} has no column `{}`", self.table.title, shortened(name, 100)))
            })?;
            match self.param(database, column, value)? {
                // SQLite allows null in most primary keys, and the row would have no ID.
                Param::Null if row.is_some() && self.key.contains(&column.name) => {
                    Err(SqlError::Refused(Fault::without_key_part(name).to_string()))
                }
                param => Ok((column.name.clone(), param)),
            }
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

    /// SQLite and MySQL take a column's name in any case.
    pub(super) fn column_named(&self, name: &str) -> Option<&Column> {
        let alike = || self.table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        self.table.column(name).or_else(alike)
    }

    /// The column that a member of a payload is for. The name under which rows are given their IDs stands for a
    /// primary key of one column, and otherwise for none.
    pub(super) fn column_for<'n>(&'n self, name: &'n String, write: &Write) -> Option<&'n String> {
        match &self.key[..] {
            _ if self.endpoint.children_named(name).is_some() => None,
            _ if self.endpoint.id_parts.is_empty() || name != self.endpoint.id.as_str() => Some(name),
            [only] if write.id().is_none() && write.payload.get(only).is_none() => Some(only),
            _ => None,
        }
    }

    /// `ON CONFLICT REPLACE` would delete another row. The override reaches into triggers too, so it is
    /// added only where it is needed.
    pub(super) fn conflict_clause(&self) -> &'static str {
        if self.catalog.replaces_on_conflict { " OR ABORT" } else { "" }
    }

    /// Inserts a row and returns its ID, whether the payload, a default or a trigger set that. Returns `None`
    /// if the new row cannot be found.
    fn insert(&self, database: &mut dyn Database, write: &Write) -> Result<Option<Text>, SqlError> {
        let numbered = self.with_new_id(database, write)?;
        let write = numbered.as_ref().unwrap_or(write);
        let (names, params): (Vec<_>, Vec<_>) = self
            .assignments(database, write, None)?
            .into_iter()
            .map(|(name, param)| (self.dialect.quoted(&name), param))
            .unzip();
        let mut insert =
            Statement::new(self.dialect, format!("INSERT{} INTO {}", self.conflict_clause(), self.table.sql));
        match names.is_empty() && self.dialect != Dialect::MySql {
            true => insert.push(" DEFAULT VALUES"),
            false => insert.push(&format!(" ({}) VALUES (", names.join(","))).bind_all(params).push(")"),
        };
        let row_key = self
            .catalog
            .row_key
            .as_deref()
            .filter(|row_key| self.key != [*row_key] && self.catalog.is_readable(row_key));
        let wanted: Vec<_> = self.key.iter().map(String::as_str).chain(row_key).collect();
        let alike = self.catalog.is_indirect.then(|| self.ids_of_rows_like(database, write)).transpose()?;
        let returned = database.insert(insert, &self.catalog, &wanted)?;
        let known = |column: &str| {
            // MySQL answers with a TIMESTAMP in the session's zone.
            let is_local =
                self.dialect == Dialect::MySql && *self.table.kind_of(column) == ColumnKind::Instant;
            let value = |row: &'_ Json| row.get(column).is_some() && !is_local;
            match &returned {
                Some(row) if value(row) => &row[column],
                Some(_) => &write.payload[column],
                None => &Json::Null,
            }
        };
        let mut id_by = |column: &str, value: Option<&str>| {
            let kind = self.table.column(column).map_or(&ColumnKind::Integer, |column| &column.kind);
            let forms = value.map(|value| self.forms(kind, value)).unwrap_or_default();
            let rows = self.matching(
                database,
                Lookup { relation: &self.table, column, purpose: LookupPurpose::Value },
                forms,
            )?;
            Ok::<_, SqlError>(if let [row] = &rows[..] { self.exact_id(row) } else { None })
        };
        // A trigger may fill the ID in after the insert has answered.
        let by_row_key =
            row_key.map(|column| id_by(column, exact_id_in(known(column)))).transpose()?.flatten();
        if let Some(id) = by_row_key.or_else(|| self.exact_id_from(known)) {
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
        Ok(rows.iter().filter_map(|row| self.exact_id(row)).collect())
    }

    /// `viewed` is the row as the flow reads it, with its children.
    fn change_with_children(
        &self,
        database: &mut dyn Database,
        write: &Write,
        row: &Json,
        viewed: &Json,
    ) -> Result<Text, SqlError> {
        if matches!(write.change, Change::Delete(_)) {
            self.delete_children(database, viewed)?;
        }
        let id = self.change(database, write, row)?;
        if !self.children.is_empty() && self.exact_id(row).is_some_and(|old| old != id) {
            self.move_children(database, viewed, &id)?;
        }
        Ok(id)
    }

    /// Updates or deletes this row and no other, and gives its ID as the row then spells it.
    fn change(&self, database: &mut dyn Database, write: &Write, row: &Json) -> Result<Text, SqlError> {
        let (table, id) = (&self.table.sql, &*self.exact_id(row).unwrap_or_default());
        let forms = self.key_forms(&self.table, &self.key, &parts_in(row, &self.key, str::to_owned));
        let forms = forms.ok_or_else(|| SqlError::Refused(format!("the ID `{id}` cannot be looked up")))?;
        let is_update = matches!(write.change, Change::Update(_));
        let (mut statement, mut new_forms) =
            (Statement::new(self.dialect, format!("DELETE FROM {table}")), forms.clone());
        if is_update {
            let assignments = self.assignments(database, write, Some(row))?;
            if assignments.is_empty() {
                return Ok(id.into());
            }
            statement.sql = format!("UPDATE{} {table}", self.conflict_clause());
            for (index, (name, param)) in assignments.into_iter().enumerate() {
                if let Some(part) = self.key.iter().position(|column| *column == name) {
                    new_forms[part] = vec![param.clone()];
                }
                statement.push(if index == 0 { " SET " } else { "," }).push(&self.dialect.quoted(&name));
                statement.push(" = ").bind(param);
            }
        }
        self.push_key(statement.push(" WHERE "), &self.key, &forms);
        match database.execute(&statement)? {
            0 | 1 if new_forms != forms => self.id_under_new_key(database, id, &new_forms),
            // No row was counted, which need not be a failure. A view's trigger writes without being counted,
            // and a trigger that skips needless updates does no harm. So the row is read to see.
            0 if is_update => {
                let now = self.rows_by_id(database, (&self.table, LookupPurpose::Read), &[id])?.concat();
                let holds = |(name, value): (&String, &Json)| match (&row[name], value) {
                    (held, Json::Bool(flag)) if held.is_number() => *held == i64::from(*flag),
                    (held, Json::Null) => id_in(held).is_none(),
                    (held, value) => held == value || is_same(held, value),
                };
                let given = write.payload.as_object().into_iter().flatten();
                let mut columns = given.filter(|(name, _)| self.endpoint.children_named(name).is_none());
                if now.first().is_some_and(|now| is_as_read(Some(row), now)) && !columns.all(holds) {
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

    /// The ID of a row whose key has just been changed. A row that cannot be told from others would lose its link,
    /// so its update is refused.
    fn id_under_new_key(
        &self,
        database: &mut dyn Database,
        old: &str,
        key: &KeyForms,
    ) -> Result<Text, SqlError> {
        match &self.matching_keys(database, self.by_key(), [key])?[..] {
            [row] if let Some(id) = self.exact_id(row) => Ok(id),
            [row, _, ..] => Err(SqlError::Duplicate(format!(
                "it would give row `{old}` the ID `{}`, which another row has",
                self.endpoint.id.id(row).unwrap_or_default()
            ))),
            _ => Err(SqlError::Refused(format!(
                "row `{old}` is not found under the key that it was given. Check the table's triggers"
            ))),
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
            self.rows_by_id(database, (relation, LookupPurpose::Check), &ids)
        };
        let left = rows_in(&self.table, &deleted)?;
        if let Some(((index, id), _)) = deleted.iter().zip(left).find(|(_, rows)| !rows.is_empty()) {
            let cause = format!(
                "the delete left row `{id}` in place. Check the table's triggers and row security, or use deactivate"
            );
            return Err(TransactionError::At(*index, SqlError::Refused(cause)));
        }
        let mut stored = rows_in(if self.has_query_with_id() { &self.view } else { &self.table }, &kept)?;
        if let Some(((index, id), rows)) = kept.iter().zip(&stored).find(|(_, rows)| rows.len() > 1) {
            return Err(TransactionError::At(
                *index,
                SqlError::Refused(several_rows(rows.len(), id).to_string()),
            ));
        }
        self.add_children(database, stored.iter_mut().flatten(), LookupPurpose::Value)?;
        let mut stored = stored.into_iter();
        let new_keys: HashSet<_> = (0..writes.len())
            .filter(|&index| self.id_after_update(database, writes[index]).is_some())
            .collect();
        let outcome = |(index, id): (usize, Applied)| {
            let id = id?;
            if is_delete(index) {
                return Ok(Written::default());
            }
            let answer = stored.next().and_then(|mut rows| rows.pop()).unwrap_or_default();
            let read = self.endpoint.id.exact_id(&answer).map(Text::from);
            let has_new_key = new_keys.contains(&index);
            let id = writes[index].id().filter(|_| !has_new_key).cloned().or(read).unwrap_or(id);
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
