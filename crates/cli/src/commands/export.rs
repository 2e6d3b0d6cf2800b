//! `export`: a domain's live records as CSV, JSON Lines or JSON.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use crosstie_connect::files::{Formulas, RecordWriter};
use crosstie_hub::{Repo, view::RecordView};

use crate::options::GlobalOptions;

#[derive(Args)]
pub struct Export {
    /// The domain's name in the model
    domain: String,
    /// The format to write
    #[arg(long, default_value = "csv", conflicts_with = "json")]
    format: Format,
    /// Write CSV cells as they are. By default, text that a spreadsheet would run as a formula gets a '
    /// before it
    #[arg(long)]
    raw: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

impl Export {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let (repo, mut out) = (global.open_repo()?, BufWriter::new(io::stdout().lock()));
        let mut write = |before: &str, record: RecordView, after: &str| {
            write!(out, "{before}{}{after}", serde_json::to_string(&record)?)
        };
        match self.format {
            _ if global.json => {
                let mut before = "[\n";
                repo.records(&self.domain)
                    .export(|record| write(std::mem::replace(&mut before, ",\n"), record, ""))??;
                out.write_all(if before == "[\n" { b"[]\n" } else { b"\n]\n" })?;
            }
            Format::Jsonl => repo.records(&self.domain).export(|record| write("", record, "\n"))??,
            Format::Csv => self.write_csv(&repo, &mut out)?,
        }
        Ok(out.flush()?)
    }

    fn write_csv(&self, repo: &Repo, out: impl Write) -> Result<()> {
        let deployed = repo.model()?;
        let fields = &deployed.domain(&self.domain)?.fields;
        let mut writer =
            RecordWriter::new(out, fields, if self.raw { Formulas::Raw } else { Formulas::Escape })?;
        repo.records(&self.domain).export(|record| writer.write(&record.id, &record.fields))??;
        Ok(writer.finish().map(drop)?)
    }
}
