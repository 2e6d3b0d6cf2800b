//! Updates a parent's children where one takes a unique value that another gives up, as when lines are reordered.

use std::collections::HashSet;

use crosstie_model::flow::loose_form;
use serde_json::{Value as Json, json};

use super::ChildTable;
use crate::{
    Fault,
    sql::{
        attempts::attempt,
        database::{Database, SqlError},
        stand_ins::StandIns,
    },
};

/// A child as it is, and the values that it is to get.
type Update<'u> = (&'u Json, Json);

impl ChildTable {
    pub(super) fn update_all(&self, database: &mut dyn Database, updates: &[Update]) -> Result<(), SqlError> {
        let in_turn = |database: &mut dyn Database| {
            updates.iter().try_for_each(|(row, fields)| self.update(database, row, fields))
        };
        let contested = contested_columns(updates);
        if contested.is_empty() {
            return in_turn(database);
        }
        let mut rows = Vec::from_iter(updates.iter().map(|(row, _)| Json::clone(row)));
        match attempt(database, |database| in_turn(database).map(Ok))? {
            Ok(()) => return Ok(()),
            Err(Fault::Duplicate(_)) => self.make_way(database, updates, &contested, &mut rows)?,
            Err(refusal) => return Err(SqlError::Refused(refusal.to_string())),
        }
        rows.iter().zip(updates).try_for_each(|(row, (_, fields))| self.update(database, row, fields))
    }

    /// Frees the old values. Each contested column gets its new value if it can, and otherwise a stand-in. `rows`
    /// follows what the children then hold, since the column may be a part of their key.
    fn make_way(
        &self,
        database: &mut dyn Database,
        updates: &[Update],
        contested: &HashSet<&str>,
        rows: &mut [Json],
    ) -> Result<(), SqlError> {
        let mut stand_ins = StandIns::default();
        for (row, (_, fields)) in rows.iter_mut().zip(updates) {
            for (column, value) in given(fields).filter(|(column, _)| contested.contains(column)) {
                let wanted = updates.iter().map(|(_, fields)| &fields[column]);
                let others = stand_ins.for_column((&self.table, database), column, &row[column], wanted)?;
                for value in [value].into_iter().chain(&others).chain([&Json::Null]) {
                    let setting = json!({column: value});
                    if attempt(database, |database| self.update(database, row, &setting).map(Ok))?.is_ok() {
                        row[column] = value.clone();
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The columns in which some child is to get a value that another is giving up.
fn contested_columns<'u>(updates: &'u [Update]) -> HashSet<&'u str> {
    let changed = || {
        updates
            .iter()
            .flat_map(|(row, fields)| given(fields).map(move |(column, new)| (column, &row[column], new)))
    };
    let freed: HashSet<_> = changed().map(|(column, old, _)| (column, loose_form(old))).collect();
    changed()
        .filter(|&(column, _, new)| freed.contains(&(column, loose_form(new))))
        .map(|(column, ..)| column)
        .collect()
}

fn given(fields: &Json) -> impl Iterator<Item = (&str, &Json)> {
    fields.as_object().into_iter().flatten().map(|(column, value)| (column.as_str(), value))
}
