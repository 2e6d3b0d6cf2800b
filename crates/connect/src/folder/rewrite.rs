//! Copies a file with some rows changed, and puts the copy in its place. A reader sees the old file or the new.

use std::{
    collections::HashMap,
    error::Error,
    fs::File,
    io::{BufRead, BufReader, BufWriter, ErrorKind, Write},
    path::Path,
};

use crosstie_draft::{Draft, Readers};
use crosstie_model::{
    DecimalSeparator, Text,
    flow::{id_in, join_key, key_in},
    plain_number,
};
use serde_json::{Map, Value as Json};

use super::FileConnector;
use crate::files::{Formulas, cell, rename_to_wanted, unescape_formula};

/// The changes in order: each ID with the fields to set, or with `None` to remove its row.
type Changes<'c> = Vec<(Text, Option<&'c Map<String, Json>>)>;
type Outcome = Result<(), Box<dyn Error>>;

/// The changes, and which of them have found a row. Where an ID has several rows, each gets its change.
struct Pending<'c> {
    changes: &'c Changes<'c>,
    /// For each ID, the index of its change, and whether a row has been found for it.
    by_id: HashMap<&'c str, (usize, bool)>,
}

impl<'c> Pending<'c> {
    fn new(changes: &'c Changes<'c>) -> Self {
        let by_id = changes.iter().enumerate().map(|(index, (id, _))| (id.as_str(), (index, false)));
        Self { changes, by_id: by_id.collect() }
    }

    fn for_row(&mut self, id: &str) -> Option<Option<&'c Map<String, Json>>> {
        let (index, has_row) = self.by_id.get_mut(id)?;
        *has_row = true;
        Some(self.changes[*index].1)
    }

    fn new_rows(self) -> impl Iterator<Item = (&'c Text, &'c Map<String, Json>)> {
        let is_new = move |index, id: &Text| self.by_id[id.as_str()] == (index, false);
        let new = self.changes.iter().enumerate().filter(move |(index, (id, _))| is_new(*index, id));
        new.filter_map(|(_, (id, fields))| Some((id, (*fields)?)))
    }
}

impl FileConnector {
    pub(super) fn rewrite(&self, path: &Path, changes: Changes) -> Outcome {
        let old = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            old => Some(old?),
        };
        let draft = Draft::new(path, Readers::AsUsual)?;
        let mut output = BufWriter::new(draft.file());
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => self.copy_table(old, &mut output, b',', &changes)?,
            Some("tsv") => self.copy_table(old, &mut output, b'\t', &changes)?,
            _ => self.copy_lines(old, &mut output, &changes)?,
        }
        output.into_inner().map_err(|error| error.into_error())?;
        Ok(draft.replace()?)
    }

    /// Writes a number with a decimal comma, if that is what the file's readers expect. Returns `None`
    /// otherwise, and for any other value.
    fn with_decimal_comma(&self, column: &str, value: &Json) -> Option<String> {
        let is_number = value.is_number() || self.settings.columns.numbers.has(column);
        let text = id_in(value).filter(|_| is_number && self.separator() == Some(DecimalSeparator::Comma))?;
        Some(plain_number(text, DecimalSeparator::Point)?.replace('.', ","))
    }

    /// Only numbers that are held as text get a decimal comma, since JSON's own numbers always have a point.
    fn as_json(&self, fields: &Map<String, Json>) -> Map<String, Json> {
        let respelled = |(name, value): (&String, &Json)| {
            let text = self.with_decimal_comma(name, value).filter(|_| value.is_string());
            (name.clone(), text.map_or_else(|| value.clone(), Json::from))
        };
        fields.iter().map(respelled).collect()
    }

    fn copy_lines(&self, old: Option<File>, output: &mut impl Write, changes: &Changes) -> Outcome {
        let mut pending = Pending::new(changes);
        for line in old.into_iter().flat_map(|old| BufReader::new(old).lines()) {
            let line = line?;
            let row: Map<String, Json> = if line.trim().is_empty() { continue } else { line.parse()? };
            let mut row = Json::from(row);
            match key_in(self.endpoint.id_fields(), &row).and_then(|id| pending.for_row(id.trim())) {
                None => writeln!(output, "{line}")?,
                Some(None) => {}
                Some(Some(fields)) => {
                    self.as_json(fields).into_iter().for_each(|(name, value)| row[name] = value);
                    writeln!(output, "{row}")?;
                }
            }
        }
        for (new, fields) in pending.new_rows() {
            let key = self.endpoint.parts_of(new).map(|(field, part)| (field.to_string(), part.into()));
            let row: Map<_, _> = key.chain(self.as_json(fields)).collect();
            writeln!(output, "{}", Json::from(row))?;
        }
        Ok(())
    }

    fn copy_table(
        &self,
        old: Option<File>,
        output: &mut impl Write,
        delimiter: u8,
        changes: &Changes,
    ) -> Outcome {
        let delimiter = self.options.delimiter.map_or(delimiter, |given| given.0);
        let formulas = if self.settings.raw { Formulas::Raw } else { Formulas::Escape };
        let mut reader = old.map(|old| csv::ReaderBuilder::new().delimiter(delimiter).from_reader(old));
        let mut header: Vec<String> = reader
            .as_mut()
            .map(csv::Reader::headers)
            .transpose()?
            .into_iter()
            .flatten()
            .map(String::from)
            .collect();
        let (mut names, mut wanted): (Vec<Text>, _) =
            (header.iter().map(|name| unescape_formula(name).into()).collect(), self.id_columns());
        for name in changes.iter().filter_map(|(_, fields)| *fields).flat_map(Map::keys) {
            wanted.extend((!wanted.contains(name)).then(|| name.clone()));
        }
        rename_to_wanted(&mut names, &wanted)?;
        let key = &wanted[..self.endpoint.id_fields().len()];
        let is_absent =
            |column: &&String| !names.is_empty() && names.iter().all(|name| name.as_str() != *column);
        if let Some(column) = key.iter().find(is_absent) {
            return Err(
                format!("its first row has no column `{column}`. Check the flow's id and delimiter").into()
            );
        }
        for name in
            wanted.iter().filter(|name| names.iter().all(|known| known.as_str() != *name)).collect::<Vec<_>>()
        {
            names.push(name.as_str().into());
            header.push(cell(&name.as_str().into(), false, formulas).into());
        }
        let id_columns: Vec<_> =
            key.iter().filter_map(|column| names.iter().position(|name| name.as_str() == column)).collect();
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(output);
        writer.write_record(&header)?;
        let mut write = |row: &csv::StringRecord, fields: Option<&Map<String, Json>>| {
            let changed = |name: &Text| {
                let value = fields?.get(name.as_str())?;
                Some(
                    self.with_decimal_comma(name, value)
                        .map_or_else(|| cell(value, true, formulas), Into::into),
                )
            };
            let cells = names
                .iter()
                .enumerate()
                .map(|(at, name)| changed(name).unwrap_or(row.get(at).unwrap_or_default().into()));
            writer.write_record(cells.map(String::from))
        };
        let mut pending = Pending::new(changes);
        for row in reader.iter_mut().flat_map(csv::Reader::records) {
            let row = row?;
            let part = |&at: &usize| {
                let text = row.get(at).unwrap_or_default();
                if self.settings.raw { text } else { unescape_formula(text) }.trim()
            };
            match pending.for_row(&join_key(&Vec::from_iter(id_columns.iter().map(part)))) {
                Some(None) => {}
                fields => write(&row, fields.flatten())?,
            }
        }
        for (new, fields) in pending.new_rows() {
            let mut cells = vec![String::new(); names.len()];
            for (&at, (_, part)) in id_columns.iter().zip(self.endpoint.parts_of(new)) {
                cells[at] = cell(&part.into(), true, formulas).into_owned();
            }
            write(&cells.into(), Some(fields))?;
        }
        Ok(writer.flush()?)
    }
}
