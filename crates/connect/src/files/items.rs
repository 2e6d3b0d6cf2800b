//! Streaming a file's rows as plain items, for a flow.

use crosstie_model::{Raw, RawEntity, Text};
use serde_json::Value as Json;

use super::{
    Input, ReadError, ReadOptions,
    contents::Contents,
    ids::rounded_id_reason,
    json::unless_null,
    names::{normalized_name, suggestion},
    table::Table,
};

pub struct ItemReader {
    contents: Contents,
    /// A table's column names. Each wanted one is renamed to the spelling that the flow uses.
    names: Vec<Text>,
    wanted: Vec<String>,
    nulls: Vec<String>,
    line: u64,
}

impl ItemReader {
    /// A column is found whatever its case, spaces or punctuation. A table must have all that are wanted.
    pub fn open(input: Input, wanted: &[String], options: &ReadOptions) -> Result<Self, ReadError> {
        let keys: Vec<_> = wanted.iter().map(|name| normalized_name(name)).collect();
        let mut contents = Contents::open(input, options, &|name| keys.contains(&normalized_name(name)))?;
        let mut names = Vec::new();
        if let Contents::Table(table) = &mut contents {
            names = table.names().to_vec();
            rename_to_wanted(&mut names, wanted).map_err(|error| table.at_header(error))?;
            if let Some(absent) = wanted.iter().find(|name| names.iter().all(|known| known.as_str() != *name))
            {
                let known: Vec<_> = names.iter().map(Text::as_str).collect();
                return Err(table.at_header(ReadError::columns(
                    format!("there is no column `{absent}`"),
                    suggestion(absent, &known),
                )));
            }
            let id = options.id_column.as_ref().or(wanted.first());
            let column =
                id.and_then(|id| names.iter().position(|name| normalized_name(name) == normalized_name(id)));
            table.set_id_column(options.composed_id.is_none().then(|| column.unwrap_or(0)));
        }
        Ok(Self { contents, names, wanted: wanted.into(), nulls: options.nulls.clone(), line: 0 })
    }

    pub fn read(&mut self) -> Result<Option<Json>, ReadError> {
        Ok(self.read_raw()?.map(|item| item.to_json()))
    }

    pub(crate) fn read_raw(&mut self) -> Result<Option<RawEntity>, ReadError> {
        let members: Vec<(Text, Raw)> = match &mut self.contents {
            Contents::Table(table) => {
                if !table.advance()? {
                    return Ok(None);
                }
                self.line = table.line();
                let named = self.names.iter().enumerate().filter(|(_, name)| !name.is_empty());
                named
                    .map(|(column, name)| Ok((name.clone(), table.value(column, &self.nulls)?)))
                    .collect::<Result<_, ReadError>>()?
            }
            Contents::Objects(objects) => {
                let Some(object) = objects.read()? else { return Ok(None) };
                self.line = object.line;
                let mut names: Vec<_> = object.members.iter().map(|(name, _)| name.clone()).collect();
                rename_to_wanted(&mut names, &self.wanted).map_err(|error| error.at(object.line))?;
                names
                    .into_iter()
                    .zip(object.members.iter().map(|(_, value)| unless_null(value, &self.nulls)))
                    .collect()
            }
        };
        Ok(Some(RawEntity(members)))
    }

    /// The line on which the latest item starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    fn table(&self) -> Option<&Table<'static>> {
        if let Contents::Table(table) = &self.contents { Some(table) } else { None }
    }

    fn column(&self, name: &str) -> Option<(&Table<'static>, usize)> {
        Some((self.table()?, self.names.iter().position(|known| known.as_str() == name)?))
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.table().map(Table::warnings).unwrap_or_default()
    }

    pub fn is_table(&self) -> bool {
        self.table().is_some()
    }

    pub(crate) fn has_semicolons(&self) -> bool {
        self.table().is_some_and(Table::has_semicolons)
    }

    /// Where the notes and totals start that have been skipped so far.
    pub(crate) fn footer_line(&self) -> Option<u64> {
        self.table()?.footer_line()
    }

    /// What the skipped notes and totals have in the ID column.
    pub(crate) fn footer_ids(&self) -> &[Text] {
        self.table().map_or(&[], Table::footer_ids)
    }

    /// Whether the latest item has a workbook's number under this name.
    pub(crate) fn holds_number(&self, name: &str) -> bool {
        self.column(name).is_some_and(|(table, column)| table.holds_number(column))
    }

    /// The reason to refuse the latest item's ID under this name, if a spreadsheet has rounded it.
    pub fn rounded_id(&self, name: &str, id: &str) -> Option<String> {
        match self.column(name) {
            Some((table, column)) => table.rounded_id(column),
            None => rounded_id_reason(id, self.line),
        }
    }
}

/// Renames each column that differs from a wanted name only in case, spaces or punctuation.
pub(crate) fn rename_to_wanted(names: &mut [Text], wanted: &[String]) -> Result<(), ReadError> {
    for name in wanted {
        let mut columns: Vec<_> = (0..names.len()).filter(|&at| names[at].as_str() == name).collect();
        if columns.is_empty() {
            let (key, is_free) =
                (normalized_name(name), |at: &usize| wanted.iter().all(|other| other != names[*at].as_str()));
            columns.extend(
                (0..names.len())
                    .filter(is_free)
                    .filter(|&at| !key.is_empty() && normalized_name(&names[at]) == key),
            );
        }
        match columns[..] {
            [] => {}
            [only] => names[only] = name.as_str().into(),
            [first, second, ..] => {
                let cause = format!("columns {} and {} could both be `{name}`", first + 1, second + 1);
                return Err(ReadError::columns(cause, "Rename or remove one"));
            }
        }
    }
    Ok(())
}
