//! What a user can say about a file. Each type parses from its command-line spelling.

use std::{path::Path, str::FromStr};

use crosstie_model::{DecimalSeparator, Limits, Source};

use super::{ComposedId, Repeats};

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Without it, the file's extension decides, or failing that its first character.
    pub format: Option<Format>,
    /// Without it, the column named `id` is used.
    pub id_column: Option<String>,
    /// It takes the place of `id_column`.
    pub composed_id: Option<ComposedId>,
    pub mappings: Vec<ColumnMapping>,
    /// Fields that no column feeds, not even one of their name.
    pub unfed: Vec<String>,
    /// Texts that stand for an empty value.
    pub nulls: Vec<String>,
    /// A byte-order mark overrides it. With neither, text is UTF-8.
    pub encoding: Option<Encoding>,
    pub delimiter: Option<Delimiter>,
    /// Without it, the first visible sheet is read.
    pub sheet: Option<String>,
    pub repeats: Repeats,
    /// Without it, the source's separator applies.
    pub decimal_separator: Option<DecimalSeparator>,
    /// The source that the file is from. It says how IDs are compared and how decimals are marked.
    pub source: Option<Source>,
    pub limits: Limits,
    pub option_names: OptionNames,
}

impl ReadOptions {
    /// The flags with which `load` would read a file in the same way, apart from `--id` and `--map`.
    pub(super) fn flags(&self) -> Vec<String> {
        let limit = |of: fn(&Limits) -> usize| {
            Some(of(&self.limits)).filter(|&limit| limit != of(&Limits::default()))
        };
        let delimiter =
            |Delimiter(byte)| if byte == b'\t' { "tab".into() } else { char::from(byte).to_string() };
        let given = [
            ("format", self.format.map(|format| format.name().into())),
            ("encoding", self.encoding.map(|Encoding(encoding)| encoding.name().to_lowercase())),
            ("delimiter", self.delimiter.map(delimiter)),
            ("sheet", self.sheet.clone()),
            ("entity-bytes", limit(|limits| limits.entity_bytes).map(|limit| limit.to_string())),
            ("depth", limit(|limits| limits.depth).map(|limit| limit.to_string())),
            ("id-bytes", limit(|limits| limits.id_bytes).map(|limit| limit.to_string())),
        ];
        let nulls = self.nulls.iter().map(|null| ("null", Some(null.clone())));
        let words = |(name, value): (&str, Option<String>)| match value {
            None => Vec::new(),
            Some(value) if value.is_empty() || value.starts_with('-') => vec![format!("--{name}={value}")],
            Some(value) => vec![format!("--{name}"), value],
        };
        given.into_iter().chain(nulls).flat_map(words).collect()
    }
}

/// What the user calls the options that a quarantine entry may recommend.
#[derive(Clone, Copy, Debug)]
pub struct OptionNames {
    pub decimal_separator: &'static str,
    pub last_repeat: &'static str,
}

impl Default for OptionNames {
    fn default() -> Self {
        Self { decimal_separator: "--decimal-separator", last_repeat: "--repeats last" }
    }
}

pub(super) fn is_null(text: &str, nulls: &[String]) -> bool {
    nulls.iter().any(|null| null == text.trim())
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct InvalidOption(&'static str);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    Tsv,
    Json,
    JsonLines,
    Xlsx,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Json => "json",
            Self::JsonLines => "jsonl",
            Self::Xlsx => "xlsx",
        }
    }

    pub(super) fn of_path(path: &Path) -> Option<Self> {
        path.extension()?.to_str()?.parse().ok()
    }
}

impl FromStr for Format {
    type Err = InvalidOption;

    fn from_str(name: &str) -> Result<Self, InvalidOption> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "json" => Ok(Self::Json),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "xlsx" | "xlsm" => Ok(Self::Xlsx),
            _ => Err(InvalidOption("csv, tsv, json, jsonl or xlsx")),
        }
    }
}

impl FromStr for Repeats {
    type Err = InvalidOption;

    fn from_str(name: &str) -> Result<Self, InvalidOption> {
        match name {
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            _ => Err(InvalidOption("first or last")),
        }
    }
}

/// Feeds a field from a column of another name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnMapping {
    pub field: String,
    pub column: String,
}

impl FromStr for ColumnMapping {
    type Err = InvalidOption;

    fn from_str(text: &str) -> Result<Self, InvalidOption> {
        text.split_once('=')
            .map(|(field, column)| Self { field: field.trim().into(), column: column.trim().into() })
            .filter(|mapping| !mapping.field.is_empty() && !mapping.column.is_empty())
            .ok_or(InvalidOption("FIELD=COLUMN"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(super) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = InvalidOption;

    fn from_str(label: &str) -> Result<Self, InvalidOption> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .map(Self)
            .ok_or(InvalidOption("an encoding such as utf-8, utf-16le, windows-1252, latin1 or shift_jis"))
    }
}

/// An ASCII character that is neither a quote nor a line break.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delimiter(pub(crate) u8);

impl FromStr for Delimiter {
    type Err = InvalidOption;

    fn from_str(text: &str) -> Result<Self, InvalidOption> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(Self(byte)),
            _ => Err(InvalidOption("one ASCII character other than a quote, or `tab`")),
        }
    }
}
