//! The connector for files. It can read any number of files. It writes to one, which it keeps like a table,
//! with one row for each ID.

mod read;
mod rewrite;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use crosstie_model::{
    Limits, Text,
    flow::{self, Endpoint, FileEndpoint, id_in, key_in},
};
use serde_json::Value as Json;

use self::read::FirstPass;
use crate::{
    Change, Connector, Fault, Needs, ReadSummary, Row, Write, Written,
    files::{Input, ItemReader, ReadError, ReadOptions},
};

/// Each set of writes copies the file, so the sets are large.
const MAX_WRITES_AT_ONCE: usize = 10_000;

pub(crate) struct FileConnector {
    folder: PathBuf,
    endpoint: Endpoint,
    settings: FileEndpoint,
    options: ReadOptions,
    needs: Needs,
}

impl FileConnector {
    pub fn new(
        folder: PathBuf,
        (endpoint, settings): (&Endpoint, &FileEndpoint),
        needs: Needs,
        limits: Limits,
    ) -> Result<Self, Fault> {
        fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(
            name: &str,
            text: &Option<String>,
        ) -> Result<Option<T>, Fault> {
            text.as_deref()
                .map(str::parse)
                .transpose()
                .map_err(|error| Fault::Misconfigured(format!("for {name}, {error}")))
        }
        let options = ReadOptions {
            id_column: Some(key_columns(endpoint, settings)[0].to_string()),
            nulls: settings.nulls.clone(),
            encoding: parsed("encoding", &settings.encoding)?,
            delimiter: parsed("delimiter", &settings.delimiter)?,
            sheet: settings.sheet.clone(),
            limits,
            ..ReadOptions::default()
        };
        Ok(Self { folder, endpoint: endpoint.clone(), settings: settings.clone(), options, needs })
    }

    fn path(&self) -> PathBuf {
        self.folder.join(&self.settings.file)
    }

    /// The files to read, in the order of their names.
    fn files(&self) -> Result<Vec<PathBuf>, Fault> {
        let (path, is_glob) = (self.path(), self.settings.file.contains(['*', '?', '[']));
        let wrong = |cause: String| {
            Fault::Misconfigured(format!("{}: {cause}. Check the flow's file", path.display()))
        };
        if !is_glob || path.is_file() {
            let is_awaited = self.needs.written.is_some() && !path.exists();
            return if path.is_file() {
                Ok(vec![path])
            } else if is_awaited {
                Ok(Vec::new())
            } else {
                Err(wrong("there is no such file".into()))
            };
        }
        let pattern =
            Path::new(&glob::Pattern::escape(&self.folder.to_string_lossy())).join(&self.settings.file);
        let visible = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found =
            glob::glob_with(&pattern.to_string_lossy(), visible).map_err(|error| wrong(error.to_string()))?;
        let mut files: Vec<_> = found.collect::<Result<_, _>>().map_err(|error| wrong(error.to_string()))?;
        files.retain(|file| file.is_file());
        Ok(files)
    }

    fn open(&self, file: &Path) -> Result<ItemReader, String> {
        let id = self.id_columns();
        let wanted = self.needs.read.as_deref().unwrap_or(&id);
        Input::open(file)
            .and_then(|input| ItemReader::open(input, wanted, &self.options))
            .map_err(|error| in_flows_terms(file, &error))
    }

    fn id_columns(&self) -> Vec<String> {
        self.endpoint.id_fields().iter().map(ToString::to_string).collect()
    }

    /// A create's row has the ID that its payload gives, or else the source's.
    fn id_of(&self, write: &Write) -> Text {
        write
            .id()
            .cloned()
            .or_else(|| key_in(self.endpoint.id_fields(), &write.payload).map(|id| id.trim().into()))
            .unwrap_or_else(|| write.key.clone())
    }

    fn rows(
        &self,
        ids: impl Iterator<Item = Text>,
    ) -> Result<(HashMap<Text, Option<Json>>, FirstPass), Fault> {
        let mut rows: HashMap<_, _> = ids.map(|id| (id, None)).collect();
        if rows.is_empty() {
            return Ok((rows, self.scan(&self.files()?)?));
        }
        let (_, first_pass) = self.read_all(&mut |row| {
            if let Some(wanted) = id_in(&row[self.endpoint.id.as_str()]).and_then(|id| rows.get_mut(id)) {
                *wanted = Some(row);
            }
            ControlFlow::Continue(())
        })?;
        Ok((rows, first_pass))
    }

    fn write_all(&self, writes: &[&Write]) -> Result<Vec<Result<Written, Fault>>, Fault> {
        let path = self.path();
        let unwritable =
            |cause: String| Fault::Stopped(format!("{} cannot be written: {cause}", path.display()));
        let folder = crosstie_draft::folder_of(&path);
        std::fs::create_dir_all(folder).map_err(|error| unwritable(error.to_string()))?;
        // The folder is locked, because two flows may write to one file. Not every system can lock a folder,
        // so a failure is ignored.
        let held = File::open(folder).ok().filter(|folder| folder.lock().is_ok());
        // These writes need to see the row that is there. A create under the source's own ID does not: if it
        // finds a row, it is a repeat or a newer version, and simply replaces it.
        let contested = |write: &Write| {
            Some(self.id_of(write))
                .filter(|id| write.id().is_some() || write.change == Change::Create && *id != write.key)
        };
        let has_rows = path.metadata().is_ok_and(|file| file.len() > 0);
        let ids = writes.iter().flat_map(|write| [contested(write), self.id_after(write)]).flatten();
        let (existing, first_pass) = if has_rows { self.rows(ids)? } else { Default::default() };
        if let Some(line) = first_pass.footer_line {
            return Err(unwritable(format!(
                "new rows would follow its notes, from line {line}. Remove those"
            )));
        }
        let check = |write: &Write| match (
            &write.change,
            contested(write).and_then(|id| existing.get(&id)?.as_ref()),
        ) {
            _ if let Some(field) = self.empty_key_part(write) => Err(Fault::without_key_part(field)),
            // The file has two different rows under this ID. Either may be the one that is meant, and the
            // other may be somebody else.
            _ if let Some(reason) = first_pass.contradicted.get(&self.id_of(write)) => {
                Err(Fault::Refused(reason.clone()))
            }
            (Change::Create, Some(_)) if self.needs.one_row_per_id => {
                Err(Fault::Refused(format!("it already has a row `{}`", self.id_of(write))))
            }
            (Change::Update(id), None) => Err(Fault::Gone(format!("it has no row `{id}` to update"))),
            (_, Some(row)) if write.as_read.as_ref().is_some_and(|read| read.fields != *row) => {
                Err(Fault::Changed)
            }
            _ => Ok(self.id_of(write)),
        };
        let mut ids: Vec<_> = writes.iter().map(|write| check(write)).collect();
        self.refuse_taken_keys(writes, &mut ids, &existing);
        let fit = writes.iter().zip(&ids).filter_map(|(write, id)| Some((id.clone().ok()?, write)));
        let changes = fit.map(|(id, write)| {
            (id, write.payload.as_object().filter(|_| !matches!(write.change, Change::Delete(_))))
        });
        self.rewrite(&path, changes.collect()).map_err(|error| unwritable(error.to_string()))?;
        held.iter().try_for_each(File::sync_all).map_err(|error| unwritable(error.to_string()))?;
        let written = |(write, id): (&&Write, Result<Text, Fault>)| {
            Ok(Written { id: Some(self.id_after(write).unwrap_or(id?)), answer: Json::Null })
        };
        Ok(writes.iter().zip(ids).map(written).collect())
    }

    /// A part of the key that this write would leave blank. A file cannot tell that from none.
    fn empty_key_part(&self, write: &Write) -> Option<&str> {
        let is_empty = |field: &&flow::Path| match field.get(&write.payload) {
            _ if write.id().is_none() && self.endpoint.id_parts.is_empty() => false,
            Some(value) => flow::key_part(value).is_none_or(str::is_empty),
            None => write.id().is_none(),
        };
        self.endpoint.id_fields().iter().find(is_empty).map(flow::Path::as_str)
    }

    /// Refuses each update that would give its row the ID of another. Two rows may trade their IDs.
    fn refuse_taken_keys(
        &self,
        writes: &[&Write],
        ids: &mut [Result<Text, Fault>],
        existing: &HashMap<Text, Option<Json>>,
    ) {
        let mut changes: Vec<_> = (0..writes.len())
            .filter_map(|at| Some((at, ids[at].clone().ok()?, self.id_after(writes[at])?)))
            .collect();
        loop {
            let mut free: HashSet<_> = changes.iter().map(|(_, old, _)| old.clone()).collect();
            let new_ids = changes.iter().map(|(.., new)| new.clone());
            free.extend(new_ids.filter(|new| existing.get(new).is_none_or(Option::is_none)));
            let taken: Vec<_> = changes.extract_if(.., |(.., new)| !free.remove(new)).collect();
            if taken.is_empty() {
                return;
            }
            for (at, _, new) in taken {
                ids[at] = Err(Fault::Refused(format!("it already has a row `{new}`")));
            }
        }
    }
}

impl Connector for FileConnector {
    fn check(&self) -> Result<(), Fault> {
        self.files()?.iter().try_for_each(|file| self.open(file).map(drop).map_err(Fault::Misconfigured))
    }

    fn proves_deletes(&self) -> bool {
        true
    }

    fn max_writes_at_once(&self) -> usize {
        MAX_WRITES_AT_ONCE
    }

    fn reads_one_snapshot(&self) -> bool {
        true
    }

    fn id_parts(&self) -> &[flow::Path] {
        &self.endpoint.id_parts
    }

    fn id_after(&self, update: &Write) -> Option<Text> {
        let Change::Update(id) = &update.change else { return None };
        self.endpoint.id_after(id, &update.payload).map(|new| new.trim().into())
    }

    fn read(
        &self,
        _: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.read_all(take).map(|(summary, _)| summary)
    }

    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>> {
        vec![Ok(None); creates.len()]
    }

    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>> {
        if writes.is_empty() {
            return Vec::new();
        }
        match self.rows(writes.iter().map(|write| self.id_of(write))) {
            Ok((rows, _)) => writes
                .iter()
                .map(|write| Ok(rows[&self.id_of(write)].clone().map(|fields| Row { fields, etag: None })))
                .collect(),
            Err(fault) => vec![Err(fault); writes.len()],
        }
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        if writes.is_empty() {
            Vec::new()
        } else {
            self.write_all(writes).unwrap_or_else(|fault| vec![Err(fault); writes.len()])
        }
    }
}

/// The columns that tell one row from another.
fn key_columns<'e>(endpoint: &'e Endpoint, settings: &'e FileEndpoint) -> Vec<&'e flow::Path> {
    let expanded =
        |path| if path == &endpoint.id { endpoint.id_fields() } else { std::slice::from_ref(path) };
    match &settings.columns.key[..] {
        [] => endpoint.id_fields().iter().collect(),
        key => key.iter().flat_map(expanded).collect(),
    }
}

/// The file reader's remedies name the flags of `load`, and a flow has keys in their place.
fn in_flows_terms(file: &Path, error: &ReadError) -> String {
    let keys = [
        ("pass --encoding ", "give the flow encoding: "),
        ("--encoding ", "encoding: "),
        ("--sheet", "the flow's sheet"),
        ("--null ", "the flow's nulls: "),
        ("Pass --decimal-separator", "Give the flow decimal_separator"),
    ];
    format!(
        "{}: {}",
        file.display(),
        keys.iter().fold(error.to_string(), |text, (flag, key)| text.replace(flag, key))
    )
}
