//! Finds rows by the values of several columns, such as those of a key.

use std::collections::HashMap;

use crosstie_model::{
    Text,
    flow::{Endpoint, Path, exact_id_in, join_key, key_in, key_part, split_key},
};
use serde_json::Value as Json;

use super::{
    SqlConnector,
    database::{ColumnKind, Database, Dialect, SqlError, Table},
    lookup::{Lookup, LookupPurpose, folded, is_other_text},
    relation::Relation,
    statement::{Param, Statement},
};
use crate::{Change, Fault, Write};

/// A query has one condition for each key, which every database answers from an index. SQLite allows a thousand,
/// and the time for planning grows faster than their number.
const KEYS_PER_QUERY: usize = 200;

/// For each column, the forms in which it may hold its value.
pub(super) type KeyForms = Vec<Vec<Param>>;

#[derive(Clone, Copy)]
pub(super) struct ColumnsLookup<'l> {
    pub relation: &'l Relation,
    pub columns: &'l [String],
    pub purpose: LookupPurpose,
}

/// A key that is looked for, with its place among the others.
struct Sought<'s> {
    index: usize,
    parts: &'s [String],
    forms: KeyForms,
}

/// Gives the endpoint its table's primary key, if the model names no `id` and there is no column of that name.
pub(super) fn with_default_key(endpoint: &Endpoint, table: &Table, query: Option<&Relation>) -> Endpoint {
    let name = endpoint.id.as_str();
    let is_default = !endpoint.has_explicit_id
        && name == Endpoint::DEFAULT_ID
        && table.columns.iter().all(|column| column.name != name)
        && query.is_none_or(|query| {
            query.column(name).is_none() && table.primary_key.iter().all(|key| query.column(key).is_some())
        });
    let mut endpoint = endpoint.clone();
    if is_default {
        endpoint.id_parts = table.primary_key.iter().map(|column| Path::name(column)).collect();
    }
    if let [only] = &endpoint.id_parts[..]
        && endpoint.key_field.as_ref() == Some(&endpoint.id)
    {
        endpoint.key_field = Some(only.clone());
    }
    endpoint
}

/// A part of a key with its padding, as a statement must give it.
pub(super) fn exact_part(value: &Json) -> Option<&str> {
    value.as_str().or_else(|| key_part(value))
}

impl SqlConnector {
    /// The row's ID as its columns spell it.
    pub(super) fn exact_id(&self, row: &Json) -> Option<Text> {
        self.exact_id_from(|column| &row[column])
    }

    pub(super) fn exact_id_from<'j>(&self, value_of: impl Fn(&str) -> &'j Json) -> Option<Text> {
        if let [only] = &self.key[..] {
            return exact_id_in(value_of(only)).map(Text::from);
        }
        let parts = self.key.iter().map(|column| exact_part(value_of(column)));
        Some(join_key(&parts.collect::<Option<Vec<_>>>()?).into())
    }

    /// The ID that an update would give its row, with each part spelt as it would be written.
    pub(super) fn id_after_update(&self, database: &mut dyn Database, update: &Write) -> Option<Text> {
        let Change::Update(id) = &update.change else { return None };
        let mut parts = Json::from(serde_json::Map::new());
        for column in self.key.iter().filter_map(|name| self.table.column(name)) {
            let Some(value) = update.payload.get(&column.name) else { continue };
            parts[&column.name] = match self.param(database, column, value).ok()? {
                Param::Text(text) => text.into(),
                Param::Integer(number) => number.to_string().into(),
                Param::Boolean(flag) if self.dialect != Dialect::Postgres => u8::from(flag).into(),
                _ => value.clone(),
            };
        }
        self.endpoint.id_after(id, &parts)
    }

    /// Looks for the rows of creates in doubt by the keys that they gave them, where nothing else was searched by.
    /// A flow that reads the table has better evidence, since a user may have changed the key meanwhile.
    pub(super) fn find_by_own_keys(
        &self,
        creates: &[&Write],
        results: &mut [Result<Option<Vec<Json>>, Fault>],
    ) {
        let is_open = |at: &usize| creates[*at].change == Change::Repeat && results[*at] == Ok(None);
        let with_key = |at: usize| Some((at, key_in(&self.endpoint.id_parts, &creates[at].payload)?));
        let (indexes, ids): (Vec<_>, Vec<_>) = (0..creates.len())
            .filter(|_| self.needs.read.is_none())
            .filter(is_open)
            .filter_map(with_key)
            .unzip();
        let found = self.rows_of_each_id(&self.table, &Vec::from_iter(ids.iter().map(String::as_str)));
        indexes.into_iter().zip(found).for_each(|(at, rows)| results[at] = rows.map(Some));
    }

    /// The rows of each ID. One that is not of the key's shape has none.
    pub(super) fn rows_by_id(
        &self,
        database: &mut dyn Database,
        (relation, purpose): (&Relation, LookupPurpose),
        ids: &[&str],
    ) -> Result<Vec<Vec<Json>>, SqlError> {
        let keys: Vec<_> = ids.iter().map(|id| split_key(id, self.key.len()).unwrap_or_default()).collect();
        self.rows_by_columns(database, ColumnsLookup { relation, columns: &self.key, purpose }, &keys)
    }

    /// [`Self::rows_by_id`] outside a transaction, where an ID that the database refuses fails alone.
    pub(super) fn rows_of_each_id(&self, relation: &Relation, ids: &[&str]) -> Vec<Result<Vec<Json>, Fault>> {
        self.look_up_each(ids, &|database, ids| {
            self.rows_by_id(database, (relation, LookupPurpose::Read), ids)
        })
    }

    /// The rows for each key, which has a value for each of the columns, in their order.
    pub(super) fn rows_by_columns(
        &self,
        database: &mut dyn Database,
        lookup @ ColumnsLookup { relation, columns, purpose }: ColumnsLookup,
        keys: &[Vec<String>],
    ) -> Result<Vec<Vec<Json>>, SqlError> {
        if let [column] = columns {
            let values: Vec<_> = keys.iter().map(|parts| parts.first().map_or("", String::as_str)).collect();
            return self.rows_of(database, Lookup { relation, column, purpose }, &values);
        }
        let sought = keys.iter().enumerate().filter_map(|(index, parts)| {
            Some(Sought { index, parts, forms: self.key_forms(relation, columns, parts)? })
        });
        let (mut sought, mut found) = (Vec::from_iter(sought), vec![Vec::new(); keys.len()]);
        for chunk in sought.chunks(KEYS_PER_QUERY) {
            self.search_keys(database, lookup, chunk.iter().collect(), &mut found)?;
        }
        if purpose == LookupPurpose::Read {
            for one in &sought {
                found[one.index].retain(|row| !is_other_key(lookup, row, one.parts));
            }
        }
        if matches!(purpose, LookupPurpose::Read | LookupPurpose::Lock) {
            sought.retain(|one| found[one.index].is_empty());
            self.search_padded_keys(database, lookup, &sought, &mut found)?;
        }
        Ok(found)
    }

    /// None if no row can hold these values.
    pub(super) fn key_forms(
        &self,
        relation: &Relation,
        columns: &[String],
        parts: &[String],
    ) -> Option<KeyForms> {
        let forms =
            columns.iter().zip(parts).map(|(column, part)| self.forms(relation.kind_of(column), part));
        let forms: KeyForms = forms.take_while(|forms| !forms.is_empty()).collect();
        (forms.len() == columns.len()).then_some(forms)
    }

    /// Adds a condition that holds for the rows with this key.
    pub(super) fn push_key(&self, statement: &mut Statement, columns: &[String], forms: &KeyForms) {
        for (index, (column, forms)) in columns.iter().zip(forms).enumerate() {
            statement.push(if index == 0 { "(" } else { " AND " }).push(&self.dialect.quoted(column));
            statement.push(" IN (").bind_all(forms.iter().cloned()).push(")");
        }
        statement.push(")");
    }

    /// The rows that the database finds equal to any of these keys, of which there must be one.
    pub(super) fn matching_keys<'f>(
        &self,
        database: &mut dyn Database,
        ColumnsLookup { relation, columns, purpose }: ColumnsLookup,
        keys: impl IntoIterator<Item = &'f KeyForms>,
    ) -> Result<Vec<Json>, SqlError> {
        let mut select = relation.select();
        for (index, forms) in keys.into_iter().enumerate() {
            self.push_key(select.push(if index == 0 { " WHERE " } else { " OR " }), columns, forms);
        }
        relation.rows(database, select.push(self.lock(purpose)))
    }

    /// Asks for all the keys in one query, and assigns the rows to them. A row that spells its key in a way that
    /// only the database finds equal is assigned by asking again, for ever fewer keys.
    fn search_keys(
        &self,
        database: &mut dyn Database,
        lookup: ColumnsLookup,
        mut sought: Vec<&Sought>,
        found: &mut [Vec<Json>],
    ) -> Result<(), SqlError> {
        let mut rows = self.matching_keys(database, lookup, sought.iter().map(|one| &one.forms))?;
        if let [only] = sought[..] {
            found[only.index] = rows;
            return Ok(());
        }
        for form in [trimmed, folded] {
            rows = assign(lookup.columns, form, &sought, rows, found);
        }
        let (count, is_assigned) = (sought.len(), rows.is_empty());
        sought.retain(|one| found[one.index].is_empty());
        let size = match sought.len() < count {
            true => sought.len(),
            false if is_assigned => return Ok(()),
            false => count.div_ceil(2),
        };
        sought
            .chunks(size.max(1))
            .try_for_each(|rest| self.search_keys(database, lookup, rest.to_vec(), found))
    }

    /// Finds rows in which a part of the key is padded with spaces, which an ID never shows. No index helps with
    /// this, so it is done only for keys that would otherwise count as gone.
    fn search_padded_keys(
        &self,
        database: &mut dyn Database,
        lookup @ ColumnsLookup { relation, columns, purpose }: ColumnsLookup,
        missing: &[Sought],
        found: &mut [Vec<Json>],
    ) -> Result<(), SqlError> {
        for one in missing {
            columns
                .iter()
                .zip(one.parts)
                .try_for_each(|(column, part)| self.check_is_exact(relation, column, part))?;
        }
        let is_text = |column: &&String| {
            matches!(relation.kind_of(column), ColumnKind::Text | ColumnKind::Numeric | ColumnKind::Untyped)
        };
        let padded =
            Vec::from_iter(columns.iter().filter(is_text).map(|column| self.dialect.is_padded(column)));
        if missing.is_empty() || padded.is_empty() {
            return Ok(());
        }
        let (mut select, mut indexes) = (relation.select(), HashMap::<_, Vec<_>>::new());
        for one in missing {
            indexes
                .entry(Vec::from_iter(one.parts.iter().map(|part| trimmed(part))))
                .or_default()
                .push(one.index);
        }
        let mut rows = Vec::new();
        relation.read(database, select.push(" WHERE ").push(&padded.join(" OR ")), &mut |row| {
            rows.extend(indexes.get(&parts_in(&row, columns, trimmed)).map(|indexes| (indexes, row)));
            std::ops::ControlFlow::Continue(())
        })?;
        for (indexes, mut row) in rows {
            // The row is locked by a second query, since the scan would have locked every row in MySQL.
            if !self.lock(purpose).is_empty() {
                let parts = parts_in(&row, columns, str::to_owned);
                let Some(forms) = self.key_forms(relation, columns, &parts) else { continue };
                let Some(locked) = self.matching_keys(database, lookup, [&forms])?.pop() else { continue };
                row = locked;
            }
            indexes.iter().for_each(|&index| found[index].push(row.clone()));
        }
        Ok(())
    }
}

/// Gives each key the rows that hold it in this form, and returns the other rows.
fn assign(
    columns: &[String],
    form: fn(&str) -> String,
    sought: &[&Sought],
    mut rows: Vec<Json>,
    found: &mut [Vec<Json>],
) -> Vec<Json> {
    let mut indexes = HashMap::<_, Vec<_>>::new();
    for one in sought.iter().filter(|_| !rows.is_empty()) {
        indexes.entry(Vec::from_iter(one.parts.iter().map(|part| form(part)))).or_default().push(one.index);
    }
    rows.retain(|row| {
        let indexes = indexes.get(&parts_in(row, columns, form));
        indexes.into_iter().flatten().for_each(|&index| found[index].push(row.clone()));
        indexes.is_none()
    });
    rows
}

pub(super) fn parts_in(row: &Json, columns: &[String], form: fn(&str) -> String) -> Vec<String> {
    columns.iter().map(|column| form(exact_part(&row[column]).unwrap_or_default())).collect()
}

fn trimmed(text: &str) -> String {
    text.trim().into()
}

/// Whether some part of a row's key is text that differs from the one given by more than padding.
pub(super) fn is_other_key(lookup: ColumnsLookup, row: &Json, parts: &[String]) -> bool {
    let mut pairs = lookup.columns.iter().zip(parts);
    pairs.any(|(column, part)| is_other_text(lookup.relation.kind_of(column), &row[column], part))
}
