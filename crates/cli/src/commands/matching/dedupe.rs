//! `dedupe`: finds duplicates in files, without a hub.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use crosstie_connect::files::{Input, ReadOptions, TextTable};
use crosstie_match::{Row, Sample, learn};

use super::{alignment::align, progress::with_progress, report::Report, results::ResultFiles};
use crate::{
    options::{FileOptions, GlobalOptions},
    output::warn,
};

#[derive(Args)]
pub struct Dedupe {
    /// One or two CSV, TSV, JSON, JSON Lines or xlsx files. With two, only matches between the files are
    /// looked for
    #[arg(required = true, num_args = 1..=2, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The column that holds the second file's IDs, if its name differs from --id
    #[arg(long, value_name = "COLUMN")]
    second_id: Option<String>,
    /// Do not compare this column. Repeat it for several
    #[arg(long = "ignore", value_name = "COLUMN")]
    ignored: Vec<String>,
    #[command(flatten)]
    results: ResultFiles,
    #[command(flatten)]
    reading: FileOptions,
}

impl Dedupe {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        self.results.check(self.files.iter())?;
        let options: ReadOptions = self.reading.into();
        let second = match self.second_id {
            Some(column) => ReadOptions { id_column: Some(column), composed_id: None, ..options.clone() },
            None => options.clone(),
        };
        let read = |(file, options): (&PathBuf, ReadOptions)| {
            let table = Input::open(file)
                .and_then(|input| TextTable::read(input, &options))
                .context(file.display().to_string())?;
            ensure!(
                !table.ids.is_empty(),
                "{} has no rows, so there is nothing to compare. Export it again",
                file.display()
            );
            Ok(table)
        };
        let mut tables = self.files.iter().zip([options, second]).map(read).collect::<Result<Vec<_>>>()?;
        tables.iter().flat_map(|table| &table.warnings).for_each(warn);
        for name in &self.ignored {
            let known = tables.iter().flat_map(|table| table.columns.clone()).collect::<Vec<_>>().join(", ");
            ensure!(
                tables.iter().any(|table| table.column_named(name).is_some()),
                "there is no column `{name}` to ignore. Choose from {known}"
            );
        }
        let columns = align(&tables[0], tables.get(1), |table, index| {
            self.ignored.iter().any(|name| table.column_named(name) == Some(index))
        });
        for column in columns.iter().filter(|column| tables.len() == 2 && column.indexes.contains(&None)) {
            warn(format_args!(
                "only one file has the column `{}`. If the other has it too, give both the same name",
                column.name
            ));
        }

        let (mut sample, mut ids) =
            (Sample { across_sources: tables.len() == 2, ..Sample::default() }, Vec::new());
        let placeholders = crosstie_model::Placeholders::default();
        for (table, source) in tables.iter_mut().zip(0_u8..) {
            ids.append(&mut table.ids);
            for mut row in table.rows.drain(..) {
                let texts = columns.iter().map(|column| {
                    column.indexes[usize::from(source)].map(|index| std::mem::take(&mut row[index]))
                });
                let texts = texts.map(|text| text.filter(|text| !placeholders.has_text(text)));
                sample.rows.push(Row { source, texts: texts.map(Option::unwrap_or_default).collect() });
            }
        }
        let learned = with_progress(|progress| learn(&sample, progress));
        let learned = learned.context(
            "there is nothing to compare. It takes two rows, and a column besides the ID that varies",
        )?;

        let file_of = |row: usize| sample.rows[row].source + 1;
        let label = |row: usize| {
            if sample.across_sources {
                format!("{} in file {}", ids[row], file_of(row))
            } else {
                ids[row].to_string()
            }
        };
        let names: Vec<_> = columns.into_iter().map(|column| column.name).collect();
        let title =
            self.files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(" and ");
        let report = Report::of(title, &sample, &learned, &names, &label);
        let rows = ids.iter().enumerate().map(|(row, id)| vec![file_of(row).into(), id.as_str().into()]);
        self.results.write(&report, &learned.fit.groups, &["file", "id"], rows)?;
        global.print(&report, |report| {
            [report.lines(), vec![String::new(), self.results.where_written()]].concat()
        })
    }
}
