//! What a dry run finds. A plan is made to be passed around, so it never has the value of a masked field.

use std::collections::BTreeMap;

use crosstie_engine::Op;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Spool;

#[derive(Default, Serialize)]
pub struct SyncPlan {
    /// One for each flow that would write, sorted by system.
    pub counts: Vec<WriteCounts>,
    /// These are in the order in which they would be made.
    pub writes: Spool<PlannedWrite>,
    pub failures: Spool<PlannedFailure>,
    #[serde(rename = "conflict_list")]
    pub conflicts: Spool<PlannedConflict>,
    pub lookalikes: Spool<Lookalike>,
    /// The flows' errors and warnings. Each starts with its flow's name.
    pub remarks: Vec<String>,
    /// What the plan could not find out.
    pub unchecked: Vec<String>,
}

/// What one flow would write.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct WriteCounts {
    pub connection: String,
    pub flow: String,
    pub creates: u64,
    pub updates: u64,
    pub deletes: u64,
    /// By the system's own names.
    pub fields: BTreeMap<String, FieldCounts>,
}

/// In how many rows one field would be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct FieldCounts {
    /// This includes the values that could not be read beforehand.
    pub overwritten: u64,
    pub cleared: u64,
    /// In a row that exists, and had no value there.
    pub filled: u64,
    pub in_new_rows: u64,
}

/// A write that a real run would make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedWrite {
    pub flow: String,
    pub connection: String,
    pub op: Op,
    /// The source's ID, or in a hub flow the record's.
    pub key: String,
    /// The destination's ID. If the destination would choose it, it is a made-up one, such as `(new 1)`.
    pub id: String,
    pub payload: Json,
    /// For an update, the values that it changes. For a delete, those that the row has.
    pub changes: Vec<FieldChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// The system's name for it. A field of a child row is named like `lines[].quantity`, and a whole row `lines[]`.
    pub field: String,
    /// What tells a child row from the others, such as its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<String>,
    pub old: Json,
    /// False if the system cannot be asked for the old value.
    pub is_old_known: bool,
    pub new: Json,
}

/// An item that would fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedFailure {
    pub flow: String,
    /// The source's ID, or in a hub flow the record's.
    pub key: String,
    /// In a hub flow, the rows that the record is linked to, such as `crm/17`.
    pub rows: Vec<String>,
    pub reason: String,
}

/// A conflict that would be listed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedConflict {
    pub domain: String,
    /// The rows that its record is linked to, such as `crm/17`.
    pub rows: Vec<String>,
    pub field: String,
    pub kept: SourcedValue,
    pub replaced: SourcedValue,
    /// The cause, unless it is just that two values have crossed.
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourcedValue {
    pub source: String,
    pub value: Json,
}

/// A create that looks like a row which its destination has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookalike {
    pub flow: String,
    pub connection: String,
    pub create: ShownRow,
    pub existing: ShownRow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownRow {
    pub id: String,
    pub fields: Json,
}

impl WriteCounts {
    /// `filled` has the fields that a create gives.
    pub(super) fn add(&mut self, write: &PlannedWrite, filled: impl Iterator<Item = String>) {
        match write.op {
            Op::Delete => self.deletes += 1,
            Op::Create => {
                self.creates += 1;
                filled.for_each(|field| self.fields.entry(field).or_default().in_new_rows += 1);
            }
            Op::Update | Op::Restore => {
                self.updates += 1;
                for change in &write.changes {
                    let counts = self.fields.entry(change.field.clone()).or_default();
                    *match change {
                        FieldChange { new: Json::Null, .. } => &mut counts.cleared,
                        FieldChange { old: Json::Null, is_old_known: true, .. } => &mut counts.filled,
                        _ => &mut counts.overwritten,
                    } += 1;
                }
            }
        }
    }
}
