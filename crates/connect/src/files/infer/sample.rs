//! Reading one sample file into profiles of its columns.

use std::path::{Path, PathBuf};

use crosstie_model::{Raw, Text};
use foldhash::HashMap;

use super::{
    distinct::fingerprint,
    profile::{MAX_COLUMNS, Profile, Profiles, is_directive},
};
use crate::files::{
    ComposedId, Input, ReadError, ReadOptions,
    contents::Contents,
    json,
    names::{column_key, suggestion},
    table::Table,
};

/// This bounds the memory for one file at about 60 MB.
const MAX_FINGERPRINTS: usize = 4_000_000;
const ROWS_BETWEEN_THINNINGS: u64 = 256;
/// A set this small costs little, and thinning it would lose the evidence for a reference.
const SMALL_SET: usize = 1024;

pub(super) struct Sample {
    pub path: PathBuf,
    pub domain: String,
    pub rows: u64,
    pub profiles: Profiles,
    /// The ID column that the user named.
    pub chosen_id: Option<usize>,
    pub id_bytes: usize,
    pub has_semicolons: bool,
    pub warnings: Vec<String>,
    /// How many more columns and members may be profiled.
    room: usize,
}

impl Sample {
    pub fn read(path: &Path, domain: String, options: &ReadOptions) -> Result<Self, ReadError> {
        let mut sample = Self {
            path: path.into(),
            domain,
            rows: 0,
            profiles: Profiles::default(),
            chosen_id: None,
            id_bytes: options.limits.id_bytes,
            has_semicolons: false,
            warnings: Vec::new(),
            room: MAX_COLUMNS,
        };
        match Contents::open(Input::open(path)?, options, &|_| false)? {
            Contents::Table(mut table) => {
                sample.has_semicolons = table.has_semicolons();
                options.composed_id.iter().for_each(|_| table.set_id_column(None));
                sample.read_table(table, &options.nulls)?;
            }
            Contents::Objects(mut objects) => {
                while let Some(object) = objects.read()? {
                    sample.read_object(&object.members, &options.nulls);
                }
            }
        }
        if sample.columns().is_empty() {
            return Err(ReadError::columns(
                "there are no columns",
                "Give a file that holds at least one entity",
            ));
        }
        options
            .composed_id
            .iter()
            .flat_map(ComposedId::parts)
            .try_for_each(|part| sample.named(part).map(drop))?;
        sample.chosen_id = options.id_column.as_deref().map(|name| sample.named(name)).transpose()?;
        Ok(sample)
    }

    pub fn columns(&self) -> &[Profile] {
        &self.profiles.columns
    }

    fn named(&self, name: &str) -> Result<usize, ReadError> {
        let names: Vec<_> = self.columns().iter().map(|column| column.name.as_str()).collect();
        let exact = names.iter().position(|&known| known == name);
        exact.or_else(|| names.iter().position(|known| column_key(known) == column_key(name))).ok_or_else(
            || {
                let cause = format!("--id {name} names a column that the file does not have");
                ReadError::columns(cause, suggestion(name, &names))
            },
        )
    }

    fn read_object(&mut self, members: &[(Text, Raw)], nulls: &[String]) {
        let assigned = self.profiles.assign(members, &mut self.room).into_iter();
        let row: Vec<_> = assigned.map(|(index, value)| (index, json::unless_null(value, nulls))).collect();
        self.observe(&row);
    }

    fn read_table(&mut self, mut table: Table, nulls: &[String]) -> Result<(), ReadError> {
        let mut columns = Vec::new();
        for (column, name) in
            table.names().iter().enumerate().filter(|(_, name)| !name.is_empty() && !is_directive(name))
        {
            let Some(index) = self.profiles.index_of(name.to_string(), name, &mut self.room) else {
                continue;
            };
            if index < columns.len() {
                let error =
                    ReadError::columns(format!("two columns are named `{name}`"), "Rename or remove one");
                return Err(table.at_header(error));
            }
            columns.push(column);
        }
        let mut row = Vec::new();
        while table.advance()? {
            row.clear();
            for (index, &column) in columns.iter().enumerate() {
                row.push((index, table.value(column, nulls)?));
            }
            self.observe(&row);
        }
        self.warnings = table.warnings();
        self.warnings.extend(
            table.unnamed_columns().map(|column| format!("Column {column} has no name, so it is left out.")),
        );
        Ok(())
    }

    fn observe(&mut self, row: &[(usize, Raw)]) {
        let mut occurrences = HashMap::<u64, u32>::with_capacity_and_hasher(row.len(), Default::default());
        for text in row.iter().filter_map(|(_, value)| value.as_id()) {
            *occurrences.entry(fingerprint(text)).or_default() += 1;
        }
        for (index, value) in row {
            let column = &mut self.profiles.columns[*index];
            column.observe(value, &mut self.room);
            column.also_in_other_column +=
                u64::from(value.as_id().is_some_and(|text| occurrences[&fingerprint(text)] > 1));
        }
        self.rows += 1;
        if self.rows.is_multiple_of(ROWS_BETWEEN_THINNINGS) {
            self.bound_memory();
        }
    }

    /// Columns that may still prove unique are thinned last, since only an exact count proves it.
    fn bound_memory(&mut self) {
        let mut value_sets = Vec::new();
        self.profiles.value_sets(&mut value_sets);
        while value_sets.iter().map(|distinct| distinct.size()).sum::<usize>() > MAX_FINGERPRINTS {
            let large = value_sets.iter_mut().filter(|distinct| distinct.size() > SMALL_SET);
            match large.max_by_key(|distinct| (distinct.has_repeats, distinct.size())) {
                Some(distinct) => distinct.thin(),
                None => return,
            }
        }
    }
}
