//! The plan as one HTML file, with no scripts and no external resources.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use crosstie_draft::{Draft, Readers};
use crosstie_flow::{
    Lookalike, PlannedConflict, PlannedFailure, PlannedWrite, SourcedValue, SyncPlan, WriteCounts,
};
use crosstie_hub::Op;
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::*;

/// Creates destroy nothing, and a first sync may have millions. So the page lists only this many for each flow.
const CREATES_LISTED: u64 = 200;

const STYLES: &str = "
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; --faint: light-dark(#596375, #9da7b7); }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h2 { margin-top: 2.2rem; }
table { width: 100%; margin-bottom: 1.2rem; border-collapse: collapse; table-layout: fixed; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 0.6rem; border-bottom: 1px solid #8884; text-align: left; vertical-align: top; }
thead, .faint { color: var(--faint); }
tbody th { font-weight: 500; }
.narrow { width: 16%; }
.warning { padding: 0.7rem 1rem; border-radius: 8px; background: #f0a82030; }
.old { background: #e0504018; }
.new { background: #30a05018; }
";

/// The file that `--report` names. It appears whole or not at all.
pub struct PageFile<'p> {
    path: &'p Path,
    draft: Draft,
}

impl<'p> PageFile<'p> {
    /// Call it before the run, so that a wrong path wastes none. It replaces only an earlier page, since the name of
    /// a database or a model is an easy slip.
    pub fn open(path: &'p Path) -> Result<Self> {
        if path.exists() {
            let mut start = String::new();
            let is_read = path.is_file()
                && File::open(path)
                    .and_then(|file| file.take(DOCTYPE.0.len() as u64).read_to_string(&mut start))
                    .is_ok();
            ensure!(
                is_read && (start.is_empty() || start.eq_ignore_ascii_case(DOCTYPE.0)),
                "{} exists, and is not an HTML page. Name another file for --report",
                path.display()
            );
        }
        let draft =
            Draft::new(path, Readers::AsUsual).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, draft })
    }

    /// `summary` has a line for each flow.
    pub fn write(self, plan: &SyncPlan, summary: &[String]) -> Result<()> {
        let written = write_page(plan, summary, &mut BufWriter::new(self.draft.file()));
        written
            .and_then(|()| self.draft.replace())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

type Put<'p> = &'p mut dyn FnMut(Markup) -> io::Result<()>;

fn write_page(plan: &SyncPlan, summary: &[String], out: &mut impl Write) -> io::Result<()> {
    let put: Put = &mut |markup| writeln!(out, "{}", markup.0);
    put(
        html! { (DOCTYPE) (PreEscaped("<html lang=\"en\">")) (head()) (PreEscaped("<body>")) (overview(plan)) },
    )?;
    table(put, FAILURES, plan.failures.len(), (&["Flow", "Item"], &["Reason"]), |put| {
        plan.failures.for_each(|PlannedFailure { flow, key, rows, reason }| {
            put(html! { tr { td { (flow) } (cell(&named_by(&rows, &key))) (cell(&reason)) } })
        })
    })?;
    table(
        put,
        CONFLICTS,
        plan.conflicts.len(),
        (&["Domain", "Rows", "Field"], &["Would lose", "Would be kept"]),
        |put| plan.conflicts.for_each(|conflict| put(conflict_row(&conflict))),
    )?;
    table(
        put,
        LOOKALIKES,
        plan.lookalikes.len(),
        (&["System"], &["Would be created", "Is there already"]),
        |put| {
            plan.lookalikes.for_each(|lookalike| put(lookalike_row(&lookalike)))?;
            put(html! { tr { td.faint colspan="3" { (LOOKALIKE_ADVICE) } } })
        },
    )?;
    table(
        put,
        UPDATES,
        count_of(plan, Op::Update),
        (&["System", "Row", "Field"], &["Old value", "New value"]),
        |put| {
            plan.writes
                .for_each(|write| if write.op == Op::Update { put(update_rows(&write)) } else { Ok(()) })
        },
    )?;
    table(put, DELETES, count_of(plan, Op::Delete), (&["System", "Row"], &["Values"]), |put| {
        plan.writes.for_each(|write| if write.op == Op::Delete { put(delete_row(&write)) } else { Ok(()) })
    })?;
    table(put, CREATES, count_of(plan, Op::Create), (&["System", "Row"], &["Values"]), |put| {
        create_rows(plan, put)
    })?;
    put(
        html! { h2 { "Each flow's run" } ul { @for line in summary { li { (line) } } } (PreEscaped("</body></html>")) },
    )?;
    out.flush()
}

fn head() -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { "What a sync would do" }
            style { (PreEscaped(STYLES)) }
        }
    }
}

fn overview(plan: &SyncPlan) -> Markup {
    html! {
        h1 { "What a sync would do" }
        p { b { (headline(plan)) } " This was a dry run. Nothing was changed." }
        @for remark in plan.remarks.iter().chain(&plan.unchecked) { p.warning { (remark) } }
        @for counts in &plan.counts { (counts_table(counts)) }
    }
}

fn counts_table(counts: &WriteCounts) -> Markup {
    html! {
        h3 { (counts.connection) ", by " (counts.flow) ": " (writes_in_words(counts)) }
        @if !counts.fields.is_empty() { table {
            thead { tr { th { "Field" } @for name in FIELD_COUNTS { th.narrow { (name) } } } }
            tbody { @for (name, field) in &counts.fields { tr {
                th { bdi { (name) } } @for count in field_counts(field) { td { @if count > 0 { (HumanCount(count)) } } }
            } } }
        } }
    }
}

/// Writes a section, unless it would be empty. It has some narrow columns, and then some wide ones.
fn table(
    put: Put,
    title: &str,
    count: u64,
    (narrow, wide): (&[&str], &[&str]),
    rows: impl FnOnce(Put) -> io::Result<()>,
) -> io::Result<()> {
    if count == 0 {
        return Ok(());
    }
    put(html! {
        h2 { (title) " " span.faint { "(" (HumanCount(count)) ")" } }
        (PreEscaped("<table>"))
        thead { tr { @for name in narrow { th.narrow { (name) } } @for name in wide { th { (name) } } } }
        (PreEscaped("<tbody>"))
    })?;
    rows(put)?;
    put(PreEscaped("</tbody></table>".into()))
}

fn cell(text: &str) -> Markup {
    html! { td { bdi { (text) } } }
}

fn row_of(write: &PlannedWrite) -> Markup {
    html! { td { (write.connection) br; span.faint { (write.flow) } } (cell(&write.id)) }
}

fn conflict_row(conflict: &PlannedConflict) -> Markup {
    let side =
        |side: &SourcedValue| html! { bdi { (shown(&side.value)) } span.faint { " of " (side.source) } };
    html! { tr {
        td { (conflict.domain) } (cell(&conflict.rows.join(", "))) (cell(&conflict.field))
        td.old { (side(&conflict.replaced)) }
        td.new { (side(&conflict.kept)) @if let Some(message) = &conflict.message { br; span.faint { (message) } } }
    } }
}

fn lookalike_row(Lookalike { flow, connection, create, existing }: &Lookalike) -> Markup {
    html! { tr {
        td { (connection) br; span.faint { (flow) } }
        @for row in [create, existing] { td { b { bdi { (row.id) } } br; (values(&row.fields)) } }
    } }
}

fn values(row: &Json) -> Markup {
    html! { @for (name, value) in row.as_object().into_iter().flatten() { div { span.faint { bdi { (name) } " " } bdi { (shown(value)) } } } }
}

fn update_rows(write: &PlannedWrite) -> Markup {
    html! {
        @if write.changes.is_empty() { tr { (row_of(write)) td.faint colspan="3" { (NO_DIFFERENCE) } } }
        @for change in &write.changes { tr {
            (row_of(write)) (cell(&name_of(change))) td.old { bdi { (old_value(change)) } } td.new { bdi { (shown(&change.new)) } }
        } }
    }
}

fn delete_row(write: &PlannedWrite) -> Markup {
    let row = write.changes.iter().map(|change| (name_of(change), change.old.clone())).collect();
    html! { tr { (row_of(write)) td.old { (values(&row)) } } }
}

fn create_rows(plan: &SyncPlan, put: Put) -> io::Result<()> {
    let mut listed = HashMap::<String, u64>::new();
    plan.writes.for_each(|write| {
        let count = listed.entry(write.flow.clone()).or_default();
        if write.op != Op::Create || *count == CREATES_LISTED {
            return Ok(());
        }
        *count += 1;
        put(html! { tr { (row_of(&write)) td.new { (values(&write.payload)) } } })
    })?;
    plan.counts.iter().filter(|counts| counts.creates > CREATES_LISTED).try_for_each(|counts| {
        put(html! { tr { td.faint colspan="3" {
            (counts.flow) " would create " (HumanCount(counts.creates - CREATES_LISTED)) " more. The command's own output lists them all."
        } } })
    })
}
