//! `dedupe` and `learn`, and the report that both give.

mod alignment;
mod dedupe;
mod learn;
mod page;
mod report;

use std::{
    fs::{self, File},
    io::{IsTerminal, stderr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use crosstie_connect::files::{CsvColumn, CsvWriter, Formulas};
use crosstie_match::Step;
pub use dedupe::Dedupe;
use indicatif::ProgressBar;
pub use learn::Learn;
use serde_json::Value as Json;

use self::report::Report;
use crate::output::{note, warn};

#[derive(Args)]
struct Results {
    /// Write each row's cluster to this CSV file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the report to this HTML file
    #[arg(long, value_name = "FILE", default_value = "crosstie-report.html")]
    report: PathBuf,
    /// Write an ID that a spreadsheet would run, such as +44, without a ' before it
    #[arg(long, requires = "out")]
    raw: bool,
}

impl Results {
    /// Before the work, so that none is wasted and no input is written over.
    fn check<'p>(&self, inputs: impl Iterator<Item = &'p PathBuf>) -> Result<()> {
        let inputs: Vec<_> = inputs.filter_map(|input| input.canonicalize().ok()).collect();
        ensure!(self.out.as_ref() != Some(&self.report), "--out and --report name the same file. Name two");
        for output in self.out.iter().chain([&self.report]) {
            let (name, folder) =
                (output.display(), output.parent().filter(|folder| *folder != Path::new("")));
            ensure!(
                !output.canonicalize().is_ok_and(|path| inputs.contains(&path)),
                "{name} is also read, and would be lost. Name another file to write"
            );
            ensure!(
                folder.is_none_or(Path::is_dir),
                "the folder of {name} does not exist. Make it, or name another"
            );
        }
        Ok(())
    }

    /// Each of `rows` has a value for each of `columns`. Its cluster is added.
    fn write(
        &self,
        report: &Report,
        groups: &[u32],
        columns: &[&str],
        rows: impl Iterator<Item = Vec<Json>>,
    ) -> Result<()> {
        report.warning.iter().for_each(warn);
        if let Some(out) = &self.out {
            let write = || {
                let columns =
                    columns.iter().chain(&["cluster"]).map(|&name| CsvColumn::numeric(name)).collect();
                let mut writer = CsvWriter::new(
                    File::create(out)?,
                    columns,
                    if self.raw { Formulas::Raw } else { Formulas::Escape },
                )?;
                rows.zip(groups)
                    .try_for_each(|(row, first)| writer.write_row(row.iter().chain([&(first + 1).into()])))?;
                writer.finish()
            };
            write().with_context(|| format!("cannot write {}", out.display()))?;
        }
        fs::write(&self.report, page::render(report))
            .with_context(|| format!("cannot write {}", self.report.display()))
    }

    fn whereabouts(&self) -> String {
        match &self.out {
            Some(out) => format!(
                "Each row's cluster is in {}, and this report in {}.",
                out.display(),
                self.report.display()
            ),
            None => {
                format!("This report is in {}. --out FILE writes each row's cluster.", self.report.display())
            }
        }
    }
}

/// On a terminal the steps replace each other. Elsewhere each is a line.
fn with_progress<T>(work: impl FnOnce(&dyn Fn(Step)) -> T) -> T {
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(Duration::from_millis(100));
    let done = work(&|step| {
        let doing = match step {
            Step::Preparing => "Reading the columns",
            Step::Comparing => "Comparing pairs to learn from",
            Step::Weighing => "Learning the weights",
            Step::Scoring => "Scoring and grouping",
            Step::ReadingText => "Trying each row as one text",
        };
        if stderr().is_terminal() { spinner.set_message(doing) } else { note(doing) }
    });
    spinner.finish_and_clear();
    done
}
