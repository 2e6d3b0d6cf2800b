//! The files that `dedupe` and `learn` write: the report, and each row's cluster.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use crosstie_connect::files::{CsvColumn, CsvWriter, Formulas};
use serde_json::Value as Json;

use super::{html, report::Report};
use crate::output::warn;

#[derive(Args)]
pub struct ResultFiles {
    /// Write each row's cluster to this CSV file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the report to this HTML file
    #[arg(long, value_name = "FILE", default_value = "crosstie-report.html")]
    report: PathBuf,
    /// Write IDs to --out as they are. By default, one that a spreadsheet would run as a formula, such as
    /// +44, gets a ' before it
    #[arg(long, requires = "out")]
    raw: bool,
}

impl ResultFiles {
    /// Checks the output paths before the slow work starts, so that it is not wasted and no input file is
    /// overwritten.
    pub fn check<'p>(&self, inputs: impl Iterator<Item = &'p PathBuf>) -> Result<()> {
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

    /// Writes both files. Each of `rows` has a value for each of `columns`, and gets its cluster as a last
    /// column.
    pub fn write(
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
        fs::write(&self.report, html::render(report))
            .with_context(|| format!("cannot write {}", self.report.display()))
    }

    pub fn where_written(&self) -> String {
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
