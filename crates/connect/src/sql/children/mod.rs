//! The tables that hold a row's children. Each is described like any other table, and shares its parent's connection,
//! so that a parent and its children are read in one snapshot and written in one transaction.

mod read;
mod rehearsal;
mod spool;
mod swaps;
mod write;

use std::cmp::Ordering;

use crosstie_model::flow::{ChildKind, ChildRows, Endpoint, Path, loose_form};
use serde_json::Value as Json;

use super::{SqlConnector, check_columns, database::ColumnKind};
use crate::{Fault, Needs};

pub(super) struct ChildTable {
    rows: ChildRows,
    /// Its `key` is empty if nothing identifies a child.
    table: SqlConnector,
    /// The columns that hold the parent's ID.
    parent: Vec<String>,
    /// A part of the key that counts a parent's children, and that nothing else fills in.
    line_number: Option<String>,
}

impl ChildTable {
    pub fn open(parent: &SqlConnector, rows: &ChildRows) -> Result<Self, Fault> {
        let ChildKind::Sql(settings) = &rows.kind else {
            return Err(Fault::Misconfigured("its child rows are not in a table".into()));
        };
        let filled = names(filled_columns(rows));
        let endpoint = Endpoint {
            id: rows.id.clone().unwrap_or_else(|| Path::name(Endpoint::DEFAULT_ID)),
            id_parts: Vec::new(),
            has_explicit_id: true,
            key_field: None,
            children: Vec::new(),
            ..parent.endpoint.clone()
        };
        let needs = Needs { locale: parent.needs.locale.clone(), ..Needs::default() };
        let mut table = SqlConnector::over(
            &parent.database,
            parent.dialect,
            parent.timeout,
            (&endpoint, settings),
            needs,
        )
        .map_err(|fault| {
            fault.reworded(|cause| format!("for the rows of `{}`, {cause}", ChildRows::field_of(&rows.name)))
        })?;
        let key = match (&rows.id, &table.catalog.primary_key[..]) {
            (None, primary @ [_, ..]) => primary.to_vec(),
            (None, []) if table.table.column(Endpoint::DEFAULT_ID).is_none() => Vec::new(),
            _ => vec![endpoint.id.to_string()],
        };
        let parent = names(&rows.parent);
        let unfilled = Vec::from_iter(key.iter().filter(|column| !filled.contains(column)));
        let line_number = match unfilled[..] {
            [column] if key.len() > 1 && table.catalog.serial.as_ref() != Some(column) => {
                Some(column.clone())
            }
            _ => None,
        };
        let line_number = line_number.filter(|column| {
            matches!(table.table.kind_of(column), ColumnKind::Integer | ColumnKind::Numeric)
        });
        let read = names(
            rows.parent.iter().chain(&rows.written).chain(rows.filter.iter().map(|(column, _)| column)),
        );
        let is_read = |column: &str| {
            [&read, &rows.read, &key].iter().any(|names| names.iter().any(|name| name == column))
        };
        table.table = table.table.clone().narrowed(is_read, &[]);
        table.key = key;
        Ok(Self { rows: rows.clone(), table, parent, line_number })
    }

    pub fn check(&self, parent: &SqlConnector) -> Result<(), Fault> {
        let (rows, table) = (&self.rows, &self.table);
        let named = filled_columns(rows).map(Path::as_str);
        check_columns(
            &table.table,
            named.chain(rows.read.iter().chain(&self.table.key).map(String::as_str)),
        )?;
        let title = &table.table.title;
        if self.parent.len() != parent.key.len() {
            let count = if parent.key.len() == 1 {
                "1 column".into()
            } else {
                format!("{} columns", parent.key.len())
            };
            return Err(Fault::Misconfigured(format!(
                "the parent of the rows in {title} must be {count}, to hold the ID in `{}`",
                parent.key.join("`, `")
            )));
        }
        table.check_readable(rows.read.iter().chain(&self.parent).chain(&table.key))?;
        if rows.written.is_empty() { Ok(()) } else { table.check_new_id().and(table.check_can_roll_back()) }
    }

    /// Puts a parent's children in the order of their IDs. The database is not asked to, so that the order is the same
    /// however they were fetched.
    fn sort(&self, children: &mut [Json]) {
        if self.table.key.is_empty() {
            return children.sort_by_cached_key(Json::to_string);
        }
        let compare = |one: &Json, other: &Json| match (one.as_number(), other.as_number()) {
            (Some(one), Some(other)) => one.as_i128().cmp(&other.as_i128()),
            (None, None) => one.as_str().cmp(&other.as_str()),
            (one, other) => other.is_some().cmp(&one.is_some()),
        };
        children.sort_by(|one, other| {
            let orders = self.table.key.iter().map(|column| compare(&one[column], &other[column]));
            orders.fold(Ordering::Equal, Ordering::then)
        });
    }
}

/// The columns that the flow gives a new child.
fn filled_columns(rows: &ChildRows) -> impl Iterator<Item = &Path> {
    let constants = rows.filter.iter().chain(&rows.on_create).map(|(column, _)| column);
    rows.parent.iter().chain(&rows.written).chain(constants)
}

fn names<'p>(columns: impl IntoIterator<Item = &'p Path>) -> Vec<String> {
    columns.into_iter().map(Path::to_string).collect()
}

fn forms_in(row: &Json, columns: &[String]) -> Vec<String> {
    columns.iter().map(|column| loose_form(&row[column])).collect()
}
