//! Shows the plan of `sync --dry-run`, as text or as one HTML page. Both are written a line at a time, since a plan
//! may be larger than memory.

pub mod page;
pub mod text;

use crosstie_flow::{FieldChange, FieldCounts, SyncPlan, WriteCounts};
use crosstie_hub::Op;
use serde_json::Value as Json;

use crate::output::{counted, tallied};

/// Such as "2 creates, 1 update, 1 conflict".
fn headline(plan: &SyncPlan) -> String {
    let parts = [
        (count_of(plan, Op::Create), "create", "creates"),
        (count_of(plan, Op::Update), "update", "updates"),
        (count_of(plan, Op::Delete), "delete", "deletes"),
        (plan.failures.len(), "failure", "failures"),
        (plan.conflicts.len(), "conflict", "conflicts"),
        (plan.lookalikes.len(), "possible duplicate", "possible duplicates"),
    ];
    let parts = parts.into_iter().filter(|(count, ..)| *count > 0);
    match Vec::from_iter(parts.map(|(count, one, many)| counted(count, one, many))).join(", ") {
        parts if parts.is_empty() => "Plan: nothing to write.".into(),
        parts => format!("Plan: {parts}."),
    }
}

fn count_of(plan: &SyncPlan, op: Op) -> u64 {
    let count = |counts: &WriteCounts| match op {
        Op::Create => counts.creates,
        Op::Update | Op::Restore => counts.updates,
        Op::Delete => counts.deletes,
    };
    plan.counts.iter().map(count).sum()
}

fn writes_in_words(counts: &WriteCounts) -> String {
    tallied([("to create", &counts.creates), ("to update", &counts.updates), ("to delete", &counts.deletes)])
}

const FIELD_COUNTS: [&str; 4] = ["overwritten", "cleared", "filled in", "in new rows"];

/// These are in the order of [`FIELD_COUNTS`].
fn field_counts(&FieldCounts { overwritten, cleared, filled, in_new_rows }: &FieldCounts) -> [u64; 4] {
    [overwritten, cleared, filled, in_new_rows]
}

/// Such as `lines[].quantity (sku=CAP)`.
fn name_of(change: &FieldChange) -> String {
    change.child.as_ref().map_or_else(|| change.field.clone(), |child| format!("{} ({child})", change.field))
}

fn old_value(change: &FieldChange) -> String {
    if change.is_old_known { shown(&change.old) } else { "(not known)".into() }
}

/// Text is in quotes, so that it cannot pass for the words in brackets.
fn shown(value: &Json) -> String {
    if value.is_null() { "(empty)".into() } else { value.to_string() }
}

/// A record as people know it: by its rows, such as `crm/17, erp/4`, if it has any.
fn named_by(rows: &[String], otherwise: &str) -> String {
    if rows.is_empty() { otherwise.into() } else { rows.join(", ") }
}

const FAILURES: &str = "Would fail";
const CONFLICTS: &str = "Conflicts";
const LOOKALIKES: &str = "Creates that look like a row that is already there";
const LOOKALIKE_ADVICE: &str = "If they are the same things, add a match rule or `find` before you sync.";
const UPDATES: &str = "Updates";
const DELETES: &str = "Deletes";
const CREATES: &str = "Creates";
const NO_DIFFERENCE: &str = "no value differs";
