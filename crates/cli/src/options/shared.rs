//! Groups of options that several commands have.

use anyhow::Result;
use clap::Args;
use crosstie_connect::files::{ComposedId, Delimiter, Encoding, Format, ReadOptions};
use crosstie_hub::{Page, Paging};
use crosstie_model::{Limits, Raw, RawEntity};
use serde::de::DeserializeOwned;

/// How much of a list to show.
#[derive(Args)]
pub struct ListOptions {
    /// Show at most this many
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// Continue a list, with the cursor that the previous call printed
    #[arg(long)]
    cursor: Option<String>,
}

impl ListOptions {
    /// Reads pages until it has `limit` items. One page may not do: a search can return a short page and
    /// still have more.
    pub fn collect_pages<T>(
        self,
        mut list: impl FnMut(&Paging) -> crosstie_hub::Result<Page<T>>,
    ) -> Result<Page<T>> {
        let mut found = Page { items: Vec::new(), next: self.cursor };
        loop {
            let limit = Paging::all().limit.min(Some(self.limit - found.items.len()));
            let page = list(&Paging { limit, cursor: found.next })?;
            found.items.extend(page.items);
            found.next = page.next;
            if found.next.is_none() || found.items.len() >= self.limit {
                return Ok(found);
            }
        }
    }
}

/// Parses one of the hub's codes, such as a cause or a role. The error lists the valid ones.
pub fn parse_code<T: DeserializeOwned>(word: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(word.into())
}

/// Values for fields.
#[derive(Args)]
pub struct Edits {
    /// Set a field. Repeat it for several. An empty value clears the field, and a list or a group is written
    /// as JSON
    #[arg(long = "set", value_name = "FIELD=VALUE", value_parser = parse_assignment)]
    values: Vec<(String, String)>,
}

fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(field, value)| (field.into(), value.into())).ok_or("write it as FIELD=VALUE")
}

impl From<Edits> for RawEntity {
    fn from(edits: Edits) -> Self {
        let mut fields = Self::default();
        edits.values.into_iter().for_each(|(field, value)| fields.set(&field, Raw::Text(value.into())));
        fields
    }
}

/// How to read a file.
#[derive(Args)]
pub struct FileOptions {
    /// The column that holds the source's IDs. Repeat it for an ID of several parts, which are joined by `|`
    /// [default: id]
    #[arg(long, value_name = "COLUMN")]
    id: Vec<String>,
    /// Take a digest of each row as its ID, for a file that has no IDs. A row that is edited is then a new entity
    #[arg(long, conflicts_with = "id")]
    id_from_row: bool,
    /// Treat this text, such as NULL, as an empty value. Repeat it for several
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// The file's character encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long)]
    encoding: Option<Encoding>,
    /// What separates the columns: one character, or `tab` [default: detected]
    #[arg(long)]
    delimiter: Option<Delimiter>,
    /// The sheet to read from an Excel workbook [default: the first visible one]
    #[arg(long)]
    sheet: Option<String>,
    /// The file's format: csv, tsv, json, jsonl or xlsx [default: by the file's extension]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    limits: EntityLimits,
}

#[derive(Args)]
pub struct EntityLimits {
    /// The largest entity to accept, in bytes
    #[arg(long, env = "CROSSTIE_ENTITY_BYTES", default_value_t = Limits::default().entity_bytes)]
    entity_bytes: usize,
    /// How deeply the values in an entity may be nested, from 1 to 100
    #[arg(long, env = "CROSSTIE_DEPTH", default_value_t = Limits::default().depth as u8)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
    depth: u8,
    /// The longest entity ID to accept, in bytes
    #[arg(long, env = "CROSSTIE_ID_BYTES", default_value_t = Limits::default().id_bytes)]
    id_bytes: usize,
}

impl From<EntityLimits> for Limits {
    fn from(EntityLimits { entity_bytes, depth, id_bytes }: EntityLimits) -> Self {
        Self { entity_bytes, depth: depth.into(), id_bytes, ..Self::default() }
    }
}

impl From<FileOptions> for ReadOptions {
    fn from(
        FileOptions { mut id, id_from_row, nulls, encoding, delimiter, sheet, format, limits }: FileOptions,
    ) -> Self {
        let (id_column, composed_id) = match id.len() {
            0 | 1 => (id.pop(), id_from_row.then_some(ComposedId::Row)),
            _ => (None, Some(ComposedId::Parts(id))),
        };
        Self {
            format,
            id_column,
            composed_id,
            nulls,
            encoding,
            delimiter,
            sheet,
            limits: limits.into(),
            ..Self::default()
        }
    }
}
