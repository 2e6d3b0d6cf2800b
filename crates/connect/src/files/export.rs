//! Writing CSV that is safe to open in a spreadsheet.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use crosstie_model::{Field, FieldType};
use serde_json::{Map, Value as Json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsvColumn {
    pub name: String,
    /// Decimals are strings in JSON, so only the column can say that `-1.5` is a number.
    pub numeric: bool,
}

impl CsvColumn {
    pub fn text(name: impl Into<String>) -> Self {
        Self { name: name.into(), numeric: false }
    }

    pub fn numeric(name: impl Into<String>) -> Self {
        Self { name: name.into(), numeric: true }
    }
}

impl From<&Field> for CsvColumn {
    fn from(field: &Field) -> Self {
        Self {
            name: field.name.to_string(),
            numeric: matches!(field.kind, FieldType::Integer | FieldType::Decimal),
        }
    }
}

/// What to do with text that a spreadsheet would run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formulas {
    /// Put `'` before it.
    Escape,
    Raw,
}

pub struct CsvWriter<W: Write> {
    writer: csv::Writer<W>,
    columns: Vec<CsvColumn>,
    formulas: Formulas,
}

impl<W: Write> CsvWriter<W> {
    /// Writes the header.
    pub fn new(output: W, columns: Vec<CsvColumn>, formulas: Formulas) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(output);
        let names = columns.iter().map(|column| escape_formula(&column.name, formulas).into_owned());
        writer.write_record(names).map_err(to_io)?;
        Ok(Self { writer, columns, formulas })
    }

    /// Takes one value for each column, in their order.
    pub fn write_row<'a>(&mut self, values: impl IntoIterator<Item = &'a Json>) -> io::Result<()> {
        for (index, value) in values.into_iter().enumerate() {
            let is_numeric = self.columns.get(index).is_some_and(|column| column.numeric);
            self.writer.write_field(cell(value, is_numeric, self.formulas).as_bytes()).map_err(to_io)?;
        }
        self.writer.write_record(None::<&[u8]>).map_err(to_io)
    }

    /// Flushes, and hands the output back.
    pub fn finish(self) -> io::Result<W> {
        self.writer.into_inner().map_err(|error| error.into_error())
    }
}

/// Writes a domain's records: the ID, then each field.
pub struct RecordWriter<'d, W: Write> {
    writer: CsvWriter<W>,
    fields: &'d [Field],
}

impl<'d, W: Write> RecordWriter<'d, W> {
    pub fn new(output: W, fields: &'d [Field], formulas: Formulas) -> io::Result<Self> {
        let columns = [CsvColumn::text("id")].into_iter().chain(fields.iter().map(CsvColumn::from)).collect();
        Ok(Self { writer: CsvWriter::new(output, columns, formulas)?, fields })
    }

    /// A resolved reference is its bare record ID, so that two exports can be joined.
    pub fn write(&mut self, id: &str, values: &Map<String, Json>) -> io::Result<()> {
        let cells = self.fields.iter().map(|field| {
            let value = values.get(field.name.as_str()).unwrap_or(&Json::Null);
            value.get("record").filter(|_| matches!(field.kind, FieldType::Reference(_))).unwrap_or(value)
        });
        self.writer.write_row([&Json::from(id)].into_iter().chain(cells))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.writer.flush()
    }

    pub fn finish(self) -> io::Result<W> {
        self.writer.finish()
    }
}

pub(crate) fn cell(value: &Json, may_be_number: bool, formulas: Formulas) -> Cow<'_, str> {
    match value {
        Json::Null => "".into(),
        Json::String(text) if may_be_number && text.parse::<serde_json::Number>().is_ok() => text.into(),
        Json::String(text) => escape_formula(text, formulas),
        other => other.to_string().into(),
    }
}

/// Removes the `'` that was put before a cell to keep a spreadsheet from running it.
pub fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| escape_formula(text, Formulas::Escape) == cell).unwrap_or(cell)
}

fn escape_formula(text: &str, formulas: Formulas) -> Cow<'_, str> {
    let would_run = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if would_run && formulas == Formulas::Escape { format!("'{text}").into() } else { text.into() }
}

/// Keeps the kind of an I/O error, so that a caller can tell a closed pipe from a full disk.
fn to_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => io::Error::new(io::ErrorKind::InvalidInput, error),
    }
}
