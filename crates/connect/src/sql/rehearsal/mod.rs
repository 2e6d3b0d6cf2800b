//! Says which writes a database would refuse, by its catalog and without making any. It only ever selects.
//!
//! It errs towards silence. What a trigger may fill in is not held against a write, and foreign keys and row security
//! are not tried.

mod checks;
mod columns;
mod constraints;
mod unique;

use std::collections::{HashMap, HashSet, hash_map::Entry};

use constraints::Constraints;
use crosstie_model::flow::{id_in, key_part, split_key};
use serde_json::Value as Json;
use unique::UniqueValues;

use super::{SqlConnector, database::SqlError};
use crate::{Change, Fault, Write};

/// What a connector remembers from one [`crate::Connector::rehearse`] to the next.
#[derive(Default)]
pub struct Rehearsal {
    /// By the name of the table.
    constraints: HashMap<String, Constraints>,
    unique_values: UniqueValues,
}

/// Whether an ID stands for a row that does not exist yet, so that nothing is known of the real one.
pub(super) type IsMadeUp<'f> = &'f dyn Fn(&str) -> bool;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RowOp {
    Insert,
    Update,
    Delete,
}

/// One statement that a write would make, on its own row or on a child.
pub(super) struct RowWrite {
    /// Which of the writes it belongs to.
    pub write: usize,
    pub op: RowOp,
    /// The values of the table's key. For a new row, they only tell it from the other new rows.
    pub identity: Vec<String>,
    /// The columns that it sets.
    pub fields: Json,
    /// Those of them that hold a stand-in for a value that the real run will choose.
    pub unknown: Vec<String>,
}

/// The statements that a set of writes would make on one table.
pub(super) struct TableWrites<'t> {
    pub table: &'t SqlConnector,
    pub rows: Vec<RowWrite>,
}

impl SqlConnector {
    pub(super) fn rehearse_all(
        &self,
        writes: &[&Write],
        rehearsal: &mut Rehearsal,
        is_made_up: IsMadeUp,
    ) -> Result<Vec<Result<(), Fault>>, SqlError> {
        let own = writes.iter().enumerate().map(|(index, write)| self.row_write(index, write));
        let own = TableWrites { table: self, rows: own.collect() };
        let children = self.children.iter().map(|children| children.table_writes(self, writes));
        let (mut verdicts, mut moves) = (vec![Ok(()); writes.len()], Vec::new());
        for mut writes in [own].into_iter().chain(children) {
            let (table, database) = (writes.table, &mut **self.database());
            writes.rows.iter_mut().for_each(|row| row.note_unknown_values(table, is_made_up));
            let constraints = match rehearsal.constraints.entry(table.table.sql.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(free) => free.insert(table.constraints(database)?),
            };
            let mut refusals = writes.refusals(database, constraints)?;
            let refused = HashSet::<_>::from_iter(refusals.iter().map(|(write, _)| *write));
            refusals.extend(writes.failed_checks(database, constraints, |write| refused.contains(&write))?);
            for (write, cause) in refusals {
                if verdicts[write].is_ok() {
                    verdicts[write] = Err(Fault::Refused(format!("in {}, {cause}", table.table.title)));
                }
            }
            moves.extend(writes.moves(database, constraints, is_made_up)?);
        }
        rehearsal.unique_values.settle(&moves, &mut verdicts);
        Ok(verdicts)
    }

    fn row_write(&self, index: usize, write: &Write) -> RowWrite {
        let parts = |id: &str| split_key(id.trim(), self.key.len()).unwrap_or_default();
        let (op, identity) = match &write.change {
            Change::Create | Change::Repeat => (RowOp::Insert, vec![write.key.to_string()]),
            Change::Update(id) => (RowOp::Update, parts(id)),
            Change::Delete(id) => (RowOp::Delete, parts(id)),
        };
        // An update leaves out the parts of its key that stay as they are.
        let stays = |name: &String, value: &Json| {
            let part = self.key.iter().position(|column| column == name).and_then(|at| identity.get(at));
            op == RowOp::Update && part.is_some_and(|part| key_part(value) == Some(part.trim()))
        };
        let members = write.payload.as_object().into_iter().flatten();
        let fields = members
            .filter(|(name, _)| self.endpoint.children.iter().all(|rows| rows.name != **name))
            .filter_map(|(name, value)| Some((self.column_for(name, write)?, value)))
            .filter(|(name, value)| !stays(name, value))
            .map(|(name, value)| (name, value.clone()))
            .collect();
        RowWrite::new(index, op, identity, fields)
    }
}

impl RowWrite {
    pub fn new(write: usize, op: RowOp, identity: Vec<String>, fields: Json) -> Self {
        Self { write, op, identity, fields, unknown: Vec::new() }
    }

    /// Two rows that will get the same value must be given the same `stand_in`.
    pub fn set_unknown(&mut self, column: &str, stand_in: String) {
        self.fields[column] = stand_in.into();
        self.unknown.push(column.into());
    }

    /// Marks the made-up IDs, and the ID that `new_id` would give.
    fn note_unknown_values(&mut self, table: &SqlConnector, is_made_up: IsMadeUp) {
        if let (RowOp::Insert, Some(_), [column]) = (self.op, table.settings.new_id, &table.key[..])
            && self.fields[column].is_null()
        {
            self.set_unknown(column, self.identity.join(" "));
        }
        let holds_one = |value: &Json| {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            items.iter().filter_map(id_in).any(is_made_up)
        };
        let members = self.fields.as_object().into_iter().flatten();
        self.unknown.extend(members.filter(|(_, value)| holds_one(value)).map(|(name, _)| name.clone()));
    }
}

/// The rows of a select, or None if the database refuses it. What cannot be found out is not held against a write.
fn if_allowed<T>(tried: Result<T, SqlError>) -> Result<Option<T>, SqlError> {
    match tried {
        Err(SqlError::Refused(_)) => Ok(None),
        other => other.map(Some),
    }
}
