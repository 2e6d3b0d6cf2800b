//! Lists the statements that a set of writes would make on a table of children.

use crosstie_model::flow::{ChildChange, split_key};
use serde_json::Value as Json;

use super::{ChildTable, forms_in};
use crate::{
    Change, Write,
    sql::{
        SqlConnector,
        rehearsal::{RowOp, RowWrite, TableWrites},
    },
};

impl ChildTable {
    /// A parent's present children are taken from [`Write::as_read`].
    pub(in crate::sql) fn table_writes(&self, parent: &SqlConnector, writes: &[&Write]) -> TableWrites<'_> {
        let mut rows = Vec::new();
        for (index, write) in writes.iter().enumerate().filter(|_| !self.rows.written.is_empty()) {
            let held = write.as_read.as_ref().and_then(|row| row.fields[&self.rows.name].as_array());
            let held = held.map_or(&[][..], Vec::as_slice);
            let changes = match (&write.change, write.payload[&self.rows.name].as_array()) {
                (Change::Delete(_), _) => (0..held.len()).map(|row| ChildChange::Delete { row }).collect(),
                (_, Some(wanted)) => {
                    self.rows.changes(held, wanted, &|column, value| self.normal_form(column, value))
                }
                (_, None) => Vec::new(),
            };
            let parent_key = write.id().and_then(|id| split_key(id, parent.key.len()));
            for (number, change) in changes.into_iter().enumerate() {
                let existing = |op, row: usize, fields| {
                    RowWrite::new(index, op, forms_in(&held[row], &self.table.key), fields)
                };
                rows.push(match change {
                    ChildChange::Delete { row } => existing(RowOp::Delete, row, Json::Null),
                    ChildChange::Update { row, fields } => existing(RowOp::Update, row, fields),
                    ChildChange::Create { fields } => {
                        let identity = vec![write.key.to_string(), number.to_string()];
                        self.with_parent(
                            RowWrite::new(index, RowOp::Insert, identity, fields),
                            write,
                            parent_key.as_deref(),
                        )
                    }
                });
            }
        }
        TableWrites { table: &self.table, rows }
    }

    /// Adds the columns that a new child is given beside its own values.
    fn with_parent(&self, mut child: RowWrite, parent: &Write, parent_key: Option<&[String]>) -> RowWrite {
        for (at, column) in self.parent.iter().enumerate() {
            match parent_key.and_then(|key| key.get(at)) {
                Some(part) => child.fields[column] = part.as_str().into(),
                None => child.set_unknown(column, parent.key.to_string()),
            }
        }
        if let Some(column) = &self.line_number {
            child.set_unknown(column, child.identity.join(" "));
        }
        child
    }
}
