use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use crosstie_connect::files::{CsvColumn, CsvWriter, Formulas};
use crosstie_hub::{Repo, view::RecordView};
use crosstie_model::{Field, FieldType};
use serde_json::Value as Json;

use crate::arguments::Global;

#[derive(Args)]
pub struct Export {
    domain: String,
    #[arg(long, default_value = "csv", conflicts_with = "json")]
    format: Format,
    /// In CSV, put no ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    raw: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

impl Export {
    pub fn run(self, global: &Global) -> Result<()> {
        let (repo, mut out) = (global.open_repo()?, BufWriter::new(io::stdout().lock()));
        let mut write = |before: &str, record: RecordView, after: &str| {
            write!(out, "{before}{}{after}", serde_json::to_string(&record)?)
        };
        match self.format {
            _ if global.json => {
                let mut before = "[\n";
                repo.export(&self.domain, |record| {
                    write(std::mem::replace(&mut before, ",\n"), record, "")
                })??;
                out.write_all(if before == "[\n" { b"[]\n" } else { b"\n]\n" })?;
            }
            Format::Jsonl => repo.export(&self.domain, |record| write("", record, "\n"))??,
            Format::Csv => self.write_csv(&repo, &mut out)?,
        }
        Ok(out.flush()?)
    }

    fn write_csv(&self, repo: &Repo, out: impl Write) -> Result<()> {
        let deployed = repo.model()?;
        let fields = &deployed.domain(&self.domain)?.fields;
        let columns = [CsvColumn::text("id")].into_iter().chain(fields.iter().map(CsvColumn::from)).collect();
        let mut writer =
            CsvWriter::new(out, columns, if self.raw { Formulas::Raw } else { Formulas::Escape })?;
        repo.export(&self.domain, |record| {
            let id = Json::from(record.id);
            let cells = fields.iter().map(|field| cell(field, record.fields.get(field.name.as_str())));
            writer.write_row([&id].into_iter().chain(cells))
        })??;
        Ok(writer.finish().map(drop)?)
    }
}

/// A resolved reference is its bare record ID, so that two exports can be joined.
fn cell<'v>(field: &Field, value: Option<&'v Json>) -> &'v Json {
    let target =
        value.filter(|_| matches!(field.kind, FieldType::Reference(_))).and_then(|value| value.get("record"));
    target.or(value).unwrap_or(&Json::Null)
}
