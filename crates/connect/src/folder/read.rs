//! Reads a flow's files in two passes. The first finds out which row counts for each ID, and how decimals are
//! marked. The second gives the rows.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crosstie_model::{DecimalSeparator, Moment, Raw, RawEntity, Text, flow::join_key};
use serde_json::Value as Json;

use super::{FileConnector, in_flows_terms, key_columns};
use crate::{
    Fault, ReadSummary, SetAside,
    files::{DecimalMarks, ItemReader, SeenIds, repeat_reason, unescape_formula},
};

/// A file's index among the flow's files, and a row's number within that file.
type RowPosition = (usize, u64);

/// What the first pass has found.
#[derive(Default)]
pub(super) struct FirstPass {
    /// How each file marks decimals.
    marks: Vec<DecimalMarks>,
    /// The rows that a later one with the same ID replaces.
    superseded: HashSet<RowPosition>,
    set_aside: HashMap<RowPosition, String>,
    /// The IDs whose rows contradict one another, each with the reason.
    pub contradicted: HashMap<Text, String>,
    pub footer_line: Option<u64>,
}

impl FileConnector {
    /// Passes the rows that count to `take`.
    pub(super) fn read_all(
        &self,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<(ReadSummary, FirstPass), Fault> {
        let files = self.files()?;
        let stamps: Vec<_> = files.iter().map(|file| stamp(file)).collect();
        let (mut first_pass, mut summary) = (self.scan(&files)?, ReadSummary::default());
        for (number, file) in files.iter().enumerate() {
            let mut rows = self.rows_of(file)?;
            while let Some((count, mut row)) = rows.next_row()? {
                if first_pass.superseded.contains(&(number, count)) {
                    continue;
                }
                let unreadable = self.read_numbers(&mut row, &first_pass.marks[number], &rows.reader);
                let (mut item, reason) = (row.to_json(), first_pass.set_aside.remove(&(number, count)));
                self.endpoint.add_id(&mut item);
                match reason.or(unreadable) {
                    Some(reason) => summary.set_aside.push(SetAside { item, reason: in_file(file, &reason) }),
                    None if take(item).is_break() => return Ok((summary, first_pass)),
                    None => {}
                }
            }
            summary.footer_ids.extend_from_slice(rows.reader.footer_ids());
            if stamp(file) != stamps[number] {
                let cause =
                    "it changed while it was read. Have it written under another name, and then renamed.";
                summary.cut_short = Some(in_file(file, cause));
            }
        }
        Ok((summary, first_pass))
    }

    pub(super) fn scan(&self, files: &[PathBuf]) -> Result<FirstPass, Fault> {
        let (mut first_pass, mut latest) = (FirstPass::default(), HashMap::new());
        for (number, file) in files.iter().enumerate() {
            let (mut rows, mut seen) = (self.rows_of(file)?, SeenIds::default());
            let has_semicolons = rows.reader.has_semicolons();
            let mut marks =
                DecimalMarks::new(self.separator(), has_semicolons, "the flow's decimal_separator");
            while let Some((count, row)) = rows.next_row()? {
                let (position, line) = ((number, count), rows.reader.line());
                for (name, cell) in row.0.iter().filter(|(name, _)| self.settings.columns.numbers.has(name)) {
                    marks.note(name, cell, line);
                }
                let ids = self.ids_in(&row);
                if let Some(reason) = ids.iter().find_map(|(column, id)| rows.reader.rounded_id(column, id)) {
                    first_pass.set_aside.insert(position, reason);
                    continue;
                }
                let parts: Vec<_> = ids.iter().map(|(_, id)| id.as_str()).collect();
                let id = if self.endpoint.id_parts.is_empty() { parts.join(" / ") } else { join_key(&parts) };
                if id.is_empty() || parts.len() < self.endpoint.id_parts.len() && self.needs.one_row_per_id {
                    continue;
                }
                let id_key = self.settings.columns.id_key.as_ref();
                let key =
                    id_key.and_then(|id_key| id_key.key(&id).ok()).unwrap_or_else(|| id.as_str().into());
                let compared = row.0.iter().filter(|(name, _)| self.tells_rows_apart(name));
                if !self.settings.last_repeat_wins
                    && let Some(first) = seen.contradicted(&key, line, compared)
                {
                    let reason = repeat_reason(&id, (first, line), "`repeats: last`");
                    first_pass.contradicted.insert(id.into(), reason.clone());
                    first_pass.set_aside.insert(position, reason);
                } else if self.needs.one_row_per_id {
                    // Only the latest row of an ID is given. An older one would be taken for a new edit on
                    // every run.
                    let version = Version { position, at: self.time_of(&row) };
                    first_pass.superseded.extend(keep_later(latest.entry(key), version));
                }
            }
            first_pass.marks.push(marks);
            first_pass.footer_line = rows.reader.footer_line();
        }
        Ok(first_pass)
    }

    fn rows_of<'f>(&self, file: &'f Path) -> Result<FileRows<'f>, Fault> {
        let reader = self.open(file).map_err(Fault::Stopped)?;
        let has_escaped_formulas = reader.is_table() && self.needs.written.is_some() && !self.settings.raw;
        Ok(FileRows { file, reader, has_escaped_formulas, count: 0 })
    }

    /// The flow's own decimal separator, or else its source's.
    pub(super) fn separator(&self) -> Option<DecimalSeparator> {
        self.settings.decimal_separator.or(self.needs.locale.decimal_separator())
    }

    /// Each column that is part of the row's ID, with its value. The result is empty if the first column is.
    fn ids_in(&self, row: &RawEntity) -> Vec<(&str, Text)> {
        let ids: Vec<_> = (key_columns(&self.endpoint, &self.settings).into_iter())
            .map(|path| match row.get(path.as_str()) {
                None if path.is_nested() => path.id(&row.to_json()).map(|id| (path.as_str(), id.into())),
                cell => cell?.as_id().map(|id| (path.as_str(), id.into())),
            })
            .collect();
        if ids[0].is_none() { Vec::new() } else { ids.into_iter().flatten().collect() }
    }

    /// Whether a difference in this column makes two rows with one ID contradict each other. It does not if
    /// the flow never reads the column.
    fn tells_rows_apart(&self, column: &str) -> bool {
        let is_read = |read: &Vec<String>| read.iter().any(|name| name == column);
        crate::files::marks_a_log(column)
            || column != self.endpoint.id.as_str()
                && (self.settings.columns.reads_any_column || self.needs.read.as_ref().is_none_or(is_read))
    }

    fn time_of(&self, row: &RawEntity) -> Option<Moment> {
        let column = match self.endpoint.modified.as_ref().map(|modified| (modified, modified.as_field())) {
            Some((computed, None)) => return computed.moment(&row.to_json(), &self.needs.locale).ok()?,
            Some((_, Some(column))) => column.as_str(),
            None => "_at",
        };
        self.needs.locale.moment(row.get(column)?.as_id()?)
    }

    /// Rewrites the row's numbers in plain digits. One that cannot be read is left for the hub to quarantine.
    /// A direct flow has no quarantine, so for that this returns the reason to set the row aside.
    fn read_numbers(&self, row: &mut RawEntity, marks: &DecimalMarks, reader: &ItemReader) -> Option<String> {
        // Numbers stay text, unless the source's separator is a comma. The hub would apply that to the text
        // `1.5` again, but not to a JSON number.
        let as_number = self.needs.locale.decimal_separator() == Some(DecimalSeparator::Comma);
        for (name, cell) in row.0.iter_mut().filter(|(name, _)| self.settings.columns.numbers.has(name)) {
            let Raw::Text(text) = &*cell else { continue };
            let read =
                if reader.holds_number(name) { Some(Ok(text.to_string())) } else { marks.read(name, text) };
            match read {
                None => {}
                Some(Ok(digits)) if as_number => *cell = Raw::Number(digits.into()),
                Some(Ok(digits)) => *cell = Raw::Text(digits.into()),
                Some(Err(reason)) if self.needs.one_row_per_id => *cell = Raw::unreadable(text, &reason),
                Some(Err(reason)) => {
                    return Some(format!("line {}: `{text:.80}` in `{name}` {reason}", reader.line()));
                }
            }
        }
        None
    }
}

struct FileRows<'f> {
    file: &'f Path,
    reader: ItemReader,
    /// The flow writes this file, with a `'` before text that a spreadsheet would run.
    has_escaped_formulas: bool,
    count: u64,
}

impl FileRows<'_> {
    /// Returns the next row with its number. A line would not identify it, since in JSON many rows may share
    /// one.
    fn next_row(&mut self) -> Result<Option<(u64, RawEntity)>, Fault> {
        let stopped = |error| Fault::Stopped(in_flows_terms(self.file, &error));
        let Some(mut row) = self.reader.read_raw().map_err(stopped)? else { return Ok(None) };
        for (_, cell) in row.0.iter_mut().filter(|_| self.has_escaped_formulas) {
            if let Raw::Text(text) = cell {
                *text = unescape_formula(text).into();
            }
        }
        self.count += 1;
        Ok(Some((self.count, row)))
    }
}

#[derive(Clone, Copy)]
struct Version {
    position: RowPosition,
    at: Option<Moment>,
}

/// Returns the position of the row that loses. That is the one further up, unless both have times and its
/// time is the later.
fn keep_later(latest: Entry<Text, Version>, version: Version) -> Option<RowPosition> {
    match latest {
        Entry::Vacant(vacant) => {
            vacant.insert(version);
            None
        }
        Entry::Occupied(earlier) if version.at.is_some() && version.at < earlier.get().at => {
            Some(version.position)
        }
        Entry::Occupied(mut earlier) => Some(earlier.insert(version).position),
    }
}

fn stamp(file: &Path) -> Option<(u64, SystemTime)> {
    let metadata = file.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn in_file(file: &Path, reason: &str) -> String {
    format!("{}: {reason}", file.file_name().unwrap_or_default().display())
}
