//! A whole file as rows of text under their IDs, for matching without a model.

use crosstie_model::{Raw, Text};
use foldhash::HashMap;

use super::{ComposedId, Input, ItemReader, Limit, ReadError, ReadOptions, names::normalized_name};

const MAX_COLUMNS: usize = 1000;

#[derive(Debug, Default)]
pub struct TextTable {
    /// A nested object's members have dotted names.
    pub columns: Vec<String>,
    pub ids: Vec<Text>,
    /// Each row has one text for each of `columns`.
    pub rows: Vec<Vec<String>>,
    pub warnings: Vec<String>,
}

impl TextTable {
    pub fn read(input: Input, options: &ReadOptions) -> Result<Self, ReadError> {
        let id_column = options.id_column.clone().unwrap_or("id".into());
        let wanted = options.composed_id.as_ref().map_or(std::slice::from_ref(&id_column), ComposedId::parts);
        let mut reader = ItemReader::open(input, wanted, options).map_err(|mut error| {
            if error.cause.starts_with("there is no column") {
                error.remedy = format!("Name the column of IDs with --id. {}", error.remedy);
            }
            error
        })?;
        let (mut table, mut lines, mut indexes) = (Self::default(), HashMap::default(), HashMap::default());
        while let Some(item) = reader.read_raw()? {
            let (line, mut row) = (reader.line(), Vec::with_capacity(table.columns.len()));
            let missing = || {
                ReadError::columns(
                    format!("this row has no `{}`", wanted.join("`, `")),
                    "Give it one, or remove the row",
                )
                .at(line)
            };
            let composed = options.composed_id.as_ref().map(|composed| {
                let names: Vec<_> = item.0.iter().map(|(name, _)| name.clone()).collect();
                composed.columns(&names).id(&|column| Ok(item.0[column].1.clone()))
            });
            let composed = composed.transpose()?;
            let id: Text =
                composed.as_ref().or(item.get(&id_column)).and_then(Raw::as_id).ok_or_else(missing)?.into();
            if id.len() > options.limits.id_bytes {
                return Err(ReadError::over(
                    Limit::IdBytes,
                    "the ID",
                    options.limits.id_bytes,
                    "Check that --id names the right column",
                )
                .at(line));
            }
            if let Some(earlier) = lines.insert(id.clone(), line) {
                // Two rows with one digest are the same row.
                if options.composed_id == Some(ComposedId::Row) {
                    continue;
                }
                let cause = format!("the ID `{:.80}` is also that of line {earlier}", id.as_str());
                return Err(ReadError::columns(
                    cause,
                    "Give each row its own, or name another column with --id",
                )
                .at(line));
            }
            for (name, value) in item.0.iter().filter(|(name, _)| wanted.iter().all(|id| name.as_str() != id))
            {
                table.spread(&mut indexes, &mut row, name, value);
            }
            if table.columns.len() > MAX_COLUMNS {
                return Err(ReadError::columns(
                    format!("the file has over {MAX_COLUMNS} columns"),
                    "Keep those that describe a row",
                )
                .at(line));
            }
            table.ids.push(id);
            table.rows.push(row);
        }
        table.rows.iter_mut().for_each(|row| row.resize(table.columns.len(), String::new()));
        Ok(Self { warnings: reader.warnings(), ..table })
    }

    /// Adds a value to the row, under a column for each nested member. A list's items are joined into one
    /// text.
    fn spread(
        &mut self,
        indexes: &mut HashMap<Text, usize>,
        row: &mut Vec<String>,
        name: &Text,
        value: &Raw,
    ) {
        let text = match value {
            Raw::List(items) => return items.iter().for_each(|item| self.spread(indexes, row, name, item)),
            Raw::Object(members) => {
                return members.iter().for_each(|(inner, value)| {
                    self.spread(indexes, row, &format!("{name}.{inner}").into(), value)
                });
            }
            Raw::Null => "",
            Raw::Bool(true) => "true",
            Raw::Bool(false) => "false",
            Raw::Text(text) | Raw::Number(text) => text.trim(),
        };
        let index = *indexes.entry(name.clone()).or_insert_with(|| {
            self.columns.push(name.to_string());
            self.columns.len() - 1
        });
        row.resize(row.len().max(index + 1), String::new());
        let gap = if row[index].is_empty() { "" } else { " " };
        row[index].extend([gap, text]);
    }

    /// Finds a column whatever its case, spaces or punctuation.
    pub fn column_named(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column == name);
        exact.or_else(|| {
            self.columns.iter().position(|column| normalized_name(column) == normalized_name(name))
        })
    }
}
