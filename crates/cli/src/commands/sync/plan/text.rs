//! The plan as text: the counts, then what needs a decision, and then every write.

use std::io::{self, Write};

use crosstie_flow::{Lookalike, PlannedConflict, PlannedFailure, PlannedWrite, SyncPlan, WriteCounts};
use crosstie_hub::Op;

use super::*;
use crate::output::escape_control_characters;

pub fn write(plan: &SyncPlan, out: &mut impl Write) -> io::Result<()> {
    let mut line = |line: String| writeln!(out, "{}", escape_control_characters(&[line]));
    line(headline(plan))?;
    plan.counts.iter().flat_map(count_lines).try_for_each(&mut line)?;
    if !plan.failures.is_empty() {
        heading(FAILURES, &mut line)?;
        plan.failures.for_each(|PlannedFailure { flow, key, rows, reason }| {
            line(format!("  {flow} would fail on {}: {reason}", named_by(&rows, &key)))
        })?;
    }
    if !plan.conflicts.is_empty() {
        heading(CONFLICTS, &mut line)?;
        plan.conflicts.for_each(|conflict| line(conflict_line(&conflict)))?;
    }
    if !plan.lookalikes.is_empty() {
        heading(LOOKALIKES, &mut line)?;
        plan.lookalikes.for_each(|Lookalike { flow, connection, create, existing }| {
            line(format!("  {flow}: {} {}", create.id, create.fields))?;
            line(format!("    looks like {} in {connection} {}", existing.id, existing.fields))
        })?;
        line(format!("  {LOOKALIKE_ADVICE}"))?;
    }
    for (op, title) in [(Op::Update, UPDATES), (Op::Delete, DELETES), (Op::Create, CREATES)] {
        if count_of(plan, op) > 0 {
            heading(title, &mut line)?;
            plan.writes.for_each(|write| if write.op == op { line(write_line(&write)) } else { Ok(()) })?;
        }
    }
    line(String::new())
}

fn heading(title: &str, line: &mut impl FnMut(String) -> io::Result<()>) -> io::Result<()> {
    line(String::new())?;
    line(format!("{title}:"))
}

fn count_lines(counts: &WriteCounts) -> impl Iterator<Item = String> {
    let width = counts.fields.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    let fields = counts.fields.iter().map(move |(name, field)| {
        format!("  {name:width$}  {}", tallied(FIELD_COUNTS.iter().zip(&field_counts(field))))
    });
    [String::new(), format!("{}, by {}: {}", counts.connection, counts.flow, writes_in_words(counts))]
        .into_iter()
        .chain(fields)
}

fn conflict_line(
    PlannedConflict { domain, rows, field, kept, replaced, message }: &PlannedConflict,
) -> String {
    format!(
        "  {domain} {}: {field} keeps {} of {}, and not {} of {}{}",
        named_by(rows, "record"),
        shown(&kept.value),
        kept.source,
        shown(&replaced.value),
        replaced.source,
        message.as_ref().map(|message| format!(". {message}")).unwrap_or_default()
    )
}

fn write_line(PlannedWrite { flow, connection, op, id, payload, changes, .. }: &PlannedWrite) -> String {
    let change = |change| match op {
        Op::Delete => format!("{} {}", name_of(change), old_value(change)),
        _ => format!("{} {} -> {}", name_of(change), old_value(change), shown(&change.new)),
    };
    let changes = Vec::from_iter(changes.iter().map(change)).join(", ");
    let details = match (op, changes.is_empty()) {
        (Op::Create, _) => format!(" {payload}"),
        (Op::Delete, true) => String::new(),
        (_, true) => format!(": {NO_DIFFERENCE}"),
        (_, false) => format!(": {changes}"),
    };
    format!("  {flow} would {op} {id} in {connection}{details}")
}
