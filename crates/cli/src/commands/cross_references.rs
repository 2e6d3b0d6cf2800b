//! `xref`: which ID in one system is which in another.

use std::{io, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::{Args, Subcommand};
use crosstie_connect::files::{
    CsvColumn, CsvWriter, Encoding, Formulas, Input, ItemReader, ReadOptions, unescape_formula,
};
use crosstie_hub::{Between, Page, Paging, view::CrossReferenceView};
use crosstie_model::flow::id_in;
use serde_json::{Value as Json, json};

use crate::{options::GlobalOptions, output::counted};

const END_DATED: &str = "end_dated";

#[derive(Subcommand)]
pub enum CrossReferences {
    /// Look up an ID of the source FROM, and print the matching ID in the source TO
    Get(MappedId),
    /// Add a cross-reference, or replace the one that the ID has
    Set {
        #[command(flatten)]
        mapped: MappedId,
        /// The ID in TO
        #[arg(allow_negative_numbers = true)]
        their_id: String,
    },
    /// Remove a cross-reference. A flow then treats the item as new, and may create it again
    Remove(MappedId),
    /// Write all cross-references of a type to standard output, as CSV with a column for each source
    #[command(visible_alias = "list")]
    Export(Mapping),
    /// Add the cross-references in a file that has a column for each source. If one is refused, none is added
    Import {
        #[command(flatten)]
        mapping: Mapping,
        /// A CSV, TSV, JSON, JSON Lines or xlsx file, or - for standard input
        file: PathBuf,
        /// The file's character encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark
        /// says]
        #[arg(long)]
        encoding: Option<Encoding>,
    },
}

#[derive(Args)]
pub struct Mapping {
    /// The type of cross-reference, as a flow names it, or the name of a domain
    r#type: String,
    /// The source whose IDs you have
    from: String,
    /// The source whose IDs you want
    to: String,
}

#[derive(Args)]
pub struct MappedId {
    #[command(flatten)]
    mapping: Mapping,
    /// The ID in FROM
    #[arg(allow_negative_numbers = true)]
    id: String,
}

impl Mapping {
    fn between(&self) -> Between {
        Between { from: self.from.clone(), to: self.to.clone() }
    }

    fn read(&self, file: &std::path::Path, encoding: Option<Encoding>) -> Result<Vec<CrossReferenceView>> {
        let (columns, options) =
            ([self.from.clone(), self.to.clone()], ReadOptions { encoding, ..ReadOptions::default() });
        let (mut reader, mut pairs) = (ItemReader::open(Input::open(file)?, &columns, &options)?, Vec::new());
        while let Some(row) = reader.read()? {
            let absent = |column| {
                anyhow!(
                    "row {} has no ID for `{column}`. Fill it in or remove the row. Nothing was added",
                    pairs.len() + 1
                )
            };
            let id = |column: &String| {
                let id = id_in(&row[column]).ok_or_else(|| absent(column.clone()))?;
                match reader.rounded_id(column, id) {
                    Some(reason) => Err(anyhow!("{reason} Nothing was added")),
                    None => Ok(unescape_formula(id).to_string()),
                }
            };
            let end_dated = row[END_DATED] == true
                || row[END_DATED].as_str().is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
            pairs.push(CrossReferenceView { from_id: id(&self.from)?, id: id(&self.to)?, end_dated });
        }
        Ok(pairs)
    }
}

impl CrossReferences {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let repo = global.open_repo()?;
        let add = |mapping: &Mapping, pairs: &[CrossReferenceView]| {
            repo.cross_references(&mapping.r#type, &mapping.between()).add(pairs)?;
            repo.work().settle()?;
            let stored = counted(pairs.len() as u64, "cross-reference", "cross-references");
            global.print(&json!({"stored": pairs.len()}), |_| vec![format!("Stored {stored}.")])
        };
        match self {
            Self::Get(MappedId { mapping, id }) => global
                .print(&repo.cross_references(&mapping.r#type, &mapping.between()).get(&id)?, |found| {
                    vec![format!("{}{}", found.id, if found.end_dated { " (deleted)" } else { "" })]
                }),
            Self::Set { mapped: MappedId { mapping, id }, their_id } => {
                add(&mapping, &[CrossReferenceView { from_id: id, id: their_id, end_dated: false }])
            }
            Self::Import { mapping, file, encoding } => {
                add(&mapping, &mapping.read(&file, encoding).with_context(|| file.display().to_string())?)
            }
            Self::Remove(MappedId { mapping, id }) => {
                repo.cross_references(&mapping.r#type, &mapping.between()).remove(&id)?;
                global.print(&json!({}), |_| vec!["Removed.".into()])
            }
            Self::Export(mapping) => {
                let items = Paging::through(|paging| {
                    repo.cross_references(&mapping.r#type, &mapping.between()).list(paging)
                })?;
                if global.json {
                    return global.print(&Page { items, next: None }, |_| Vec::new());
                }
                let columns = [&mapping.from, &mapping.to, END_DATED].map(CsvColumn::numeric).into();
                let mut writer = CsvWriter::new(io::stdout().lock(), columns, Formulas::Escape)?;
                for CrossReferenceView { from_id, id, end_dated } in items {
                    writer.write_row(&[Json::from(from_id), id.into(), end_dated.into()])?;
                }
                Ok(writer.finish().map(drop)?)
            }
        }
    }
}
