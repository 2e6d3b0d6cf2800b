//! `sync`: runs flows and subscriptions, and reports what each did.

mod plan;

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::Args;
use crosstie_flow::{Event, NOT_STARTED, Options, Report, Runner, SyncPlan};
use crosstie_hub::{Counts, Outcome, view::RunView};
use indicatif::{ProgressBar, ProgressStyle};
use plan::page::PageFile;
use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use super::subscriptions;
use crate::{
    options::GlobalOptions,
    output::{escape_control_characters, note, tallied, warn},
};

#[derive(Args)]
pub struct Sync {
    /// The flows and subscriptions to run [default: all]
    #[arg(value_name = "NAMES")]
    flows: Vec<String>,
    /// Read the systems and show a plan of what a sync would write, but change nothing anywhere
    #[arg(long)]
    dry_run: bool,
    /// Also write the plan to this HTML file
    #[arg(long, value_name = "FILE", requires = "dry_run")]
    report: Option<PathBuf>,
    /// Read everything, and write items even if they have not changed since they were last written
    #[arg(long)]
    force: bool,
    /// Go ahead with deletes that were held back, such as when most of a source's rows are missing from a
    /// read
    #[arg(long)]
    allow_mass_delete: bool,
}

impl Sync {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let (repo, runner) = (global.open_repo()?, Runner::default());
        let page = self.report.as_deref().map(PageFile::open).transpose()?;
        let options = Options { force: self.force, allow_mass_delete: self.allow_mass_delete };
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {msg}")?);
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
        let listen = |event: Event| show_progress(&bar, event);
        if self.dry_run {
            let planned = runner.dry_run(&repo, &self.flows, options, &listen);
            bar.finish_and_clear();
            let (report, plan) = planned?;
            return show_plan(global, &report, &plan, page);
        }
        let report = runner.sync(&repo, &self.flows, options, &listen);
        bar.finish_and_clear();
        let report = report?;
        global.print(&as_json(&report), |_| {
            summary(&report).into_iter().chain(conflict_lines(&report)).collect()
        })?;
        print_problems(&report);
        // A server prunes in the background, but a hub that only ever runs from cron has none.
        repo.maintenance().prune()?;
        ensure!(
            !report.has_failed(),
            "not everything went through. What did is kept, and the next sync tries the rest again"
        );
        Ok(())
    }
}

fn as_json(report: &Report) -> Map<String, Json> {
    fn by_name<T: Serialize>(named: &[(String, T)]) -> Json {
        named.iter().map(|(name, value)| (name, json!(value))).collect()
    }
    Map::from_iter([
        ("flows".into(), by_name(&report.flows)),
        ("subscriptions".into(), by_name(&report.subscriptions)),
        ("conflicts".into(), by_name(&report.conflicts)),
    ])
}

fn show_plan(global: &GlobalOptions, report: &Report, plan: &SyncPlan, page: Option<PageFile>) -> Result<()> {
    #[derive(Serialize)]
    struct DryRun<'p> {
        #[serde(flatten)]
        report: Map<String, Json>,
        #[serde(flatten)]
        plan: &'p SyncPlan,
    }
    // The page comes first, so that it is written even if the output is cut short by `head`.
    page.map(|page| page.write(plan, &summary(report))).transpose()?;
    let mut out = BufWriter::new(io::stdout().lock());
    if global.json {
        serde_json::to_writer_pretty(&mut out, &DryRun { report: as_json(report), plan })
            .map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        plan::text::write(plan, &mut out)?;
        writeln!(
            out,
            "{}\nThis was a dry run. Nothing was changed.",
            escape_control_characters(&summary(report))
        )?;
    }
    out.flush()?;
    plan.unchecked.iter().for_each(warn);
    print_warnings(report);
    error_lines(report).into_iter().for_each(note);
    ensure!(!report.has_failed(), "not everything would go through");
    Ok(())
}

fn show_progress(bar: &ProgressBar, event: Event) {
    match event {
        Event::Waiting(flow) => {
            bar.suspend(|| note(format_args!("{flow} is running elsewhere. Waiting for that to end.")))
        }
        Event::Progress(flow, counts) => bar.set_message(format!("{flow}: {}", tally(counts))),
        Event::Imported(name, run) => bar.set_message(format!("{name}: {}", subscriptions::describe(run))),
    }
}

fn tally(Counts { read, created, updated, deleted, skipped, discarded, deferred, failed }: Counts) -> String {
    let names = ["read", "unchanged", "discarded", "created", "updated", "deleted", "deferred", "failed"];
    tallied(names.iter().zip(&[read, skipped, discarded, created, updated, deleted, deferred, failed]))
}

/// A run can change the hub without counting an item: a read that finds a table empty end-dates its records.
pub fn describe(run: &RunView) -> String {
    let in_hub = tallied(run.outcomes.iter().filter(|(outcome, _)| **outcome != Outcome::Unchanged));
    let done = match (tally(run.counts).as_str(), in_hub.as_str()) {
        ("", "") => return if run.error.is_some() { "stopped" } else { "nothing to do" }.into(),
        ("", in_hub) => format!("in the hub: {in_hub}"),
        (items, "") => items.into(),
        (items, in_hub) => format!("{items} (in the hub: {in_hub})"),
    };
    if run.error.is_some() { format!("{done}, then stopped") } else { done }
}

pub fn summary(report: &Report) -> Vec<String> {
    let imports = report.subscriptions.iter().map(|(name, run)| (name, subscriptions::describe(run)));
    let runs: Vec<_> = imports.chain(report.flows.iter().map(|(name, run)| (name, describe(run)))).collect();
    let width = runs.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let lines: Vec<_> = runs.iter().map(|(name, run)| format!("{name:width$}  {run}")).collect();
    if lines.is_empty() {
        vec!["The model has no flows or subscriptions. Add one, then run `crosstie apply`.".into()]
    } else {
        lines
    }
}

fn conflict_lines(report: &Report) -> impl Iterator<Item = String> {
    report.conflicts.iter().map(|(domain, count)| {
        let conflicts = if *count == 1 { "conflict" } else { "conflicts" };
        format!(
            "{count} {conflicts} in {domain}. `crosstie conflicts list {domain}` shows the values that lost."
        )
    })
}

fn print_warnings(report: &Report) {
    for (name, run) in &report.subscriptions {
        run.error.iter().for_each(|error| note(format_args!("error: {name}: {error}")));
    }
    for (name, run) in &report.flows {
        run.warnings.iter().for_each(|warning| warn(format_args!("{name}: {warning}")));
    }
}

fn print_problems(report: &Report) {
    print_warnings(report);
    for (name, run) in &report.flows {
        run.failures.iter().for_each(|failure| note(format_args!("failed: {name}: {failure}")));
        if run.counts.failed > 0 {
            note(format_args!("`crosstie flows items {name}` lists what has failed or is in doubt."));
        }
    }
    error_lines(report).into_iter().for_each(note);
}

/// One line for each distinct error, naming the flows that had it. Flows that did not start because another
/// one failed come last.
fn error_lines(report: &Report) -> Vec<String> {
    let mut shared: Vec<(&str, Vec<&str>)> = Vec::new();
    for (name, error) in report.flows.iter().filter_map(|(name, run)| Some((name, run.error.as_deref()?))) {
        match shared.iter_mut().find(|(known, _)| *known == error) {
            Some((_, flows)) => flows.push(name),
            None => shared.push((error, vec![name])),
        }
    }
    shared.sort_by_key(|(error, _)| error.starts_with(NOT_STARTED));
    let line = |(error, flows): (&str, Vec<&str>)| match flows[..] {
        [first, _, _, _, ..] => format!("error: {first} and {} more flows: {error}", flows.len() - 1),
        _ => format!("error: {}: {error}", flows.join(", ")),
    };
    shared.into_iter().map(line).collect()
}
