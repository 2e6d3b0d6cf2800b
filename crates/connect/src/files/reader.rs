//! Streaming a file's entities for one domain.

use std::collections::{BTreeSet, VecDeque, hash_map::Entry};

use crosstie_model::{Domain, RawEntity, Text, nearest, shortened};
use foldhash::HashMap;

use super::{
    Input, Progress, ReadError, ReadOptions,
    columns::Targets,
    contents::Contents,
    json::{self, Object, Objects},
    layout::{Layout, Skipped, Strangers},
    names::quoted,
    table::Table,
};

/// JSON has no header, so the keys of its first objects stand in for one.
const OBJECTS_AHEAD: usize = 1000;
const BYTES_AHEAD: usize = 4 << 20;
const MAX_LAYOUTS: usize = 256;
/// Comparing names is dear, so only this many columns of the first layout get a hint.
const HINTED_COLUMNS: usize = 200;

/// Yields a file's entities in order. An error is the last item.
pub struct EntityReader {
    entries: Entries,
    planner: Planner,
    progress: Progress,
    line: u64,
    has_ended: bool,
}

enum Entries {
    Rows(Table<'static>, Layout),
    Objects(KeyedObjects),
}

impl EntityReader {
    /// Reads as far as the header, and checks it against the domain and the options.
    pub fn open(input: Input, domain: &Domain, options: &ReadOptions) -> Result<Self, ReadError> {
        let progress = input.progress.clone();
        let mut planner = Planner {
            targets: Targets::new(domain, options)?,
            options: options.clone(),
            skipped: Skipped::default(),
            near_miss: None,
            missing_members: BTreeSet::new(),
            known_keys: Vec::new(),
        };
        let entries = match Contents::open(input, options, &|name| planner.targets.recognises(name))? {
            Contents::Table(table) => {
                let layout = planner.plan_table(table.names()).map_err(|error| table.at_header(error))?;
                Entries::Rows(table, layout)
            }
            Contents::Objects(objects) => Entries::Objects(KeyedObjects::open(objects, &mut planner)?),
        };
        Ok(Self { entries, planner, progress, line: 0, has_ended: false })
    }

    /// The line on which the latest entity starts. In a workbook it is the row.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// What has been passed over so far. Later rows can add to it, so ask after the last.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut skipped: Vec<_> = self.planner.skipped.0.iter().cloned().collect();
        if let Entries::Rows(table, _) = &self.entries {
            warnings = table.warnings();
            skipped.extend(table.unnamed_columns().map(|column| format!("unnamed column {column}")));
        }
        if !skipped.is_empty() {
            let names = quoted(skipped);
            let example =
                self.planner.near_miss.as_ref().map(|pair| format!(", perhaps `{pair}`")).unwrap_or_default();
            warnings.push(format!(
                "Skipped columns that match no field: {names}. Use --map FIELD=COLUMN to load one{example}."
            ));
        }
        if !self.planner.missing_members.is_empty() {
            let names = quoted(&self.planner.missing_members);
            warnings.push(format!(
                "A group is replaced whole, so members without a column are cleared: {names}."
            ));
        }
        warnings
    }

    fn read(&mut self) -> Result<Option<RawEntity>, ReadError> {
        let planner = &mut self.planner;
        let entity = match &mut self.entries {
            Entries::Rows(table, layout) => {
                if !table.advance()? {
                    return Ok(None);
                }
                self.line = table.line();
                let value = |column| table.value(column, &planner.options.nulls);
                layout.build(&value, &mut Strangers::Skip(&mut planner.skipped))
            }
            Entries::Objects(objects) => {
                let Some(object) = objects.read(planner)? else { return Ok(None) };
                self.line = object.line;
                objects.build(&object, planner)
            }
        };
        entity.map(Some).map_err(|error| error.at(self.line))
    }
}

impl Iterator for EntityReader {
    type Item = Result<RawEntity, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let item = self.read().transpose();
        self.has_ended = !matches!(item, Some(Ok(_)));
        item
    }
}

/// Makes layouts, and remembers what they leave out.
struct Planner {
    targets: Targets,
    options: ReadOptions,
    skipped: Skipped,
    /// A field without a column, and a skipped column that is named much like it.
    near_miss: Option<String>,
    missing_members: BTreeSet<String>,
    /// The JSON keys that have fed something.
    known_keys: Vec<Text>,
}

impl Planner {
    fn plan_table(&mut self, names: &[Text]) -> Result<Layout, ReadError> {
        self.targets.require_id(names)?;
        self.targets.require_chosen(names)?;
        self.plan(names)
    }

    fn plan(&mut self, names: &[Text]) -> Result<Layout, ReadError> {
        let pairs = self.targets.pair(names)?;
        let unfed = self
            .targets
            .iter()
            .filter(|target| target.field.is_some() && pairs.iter().all(|(fed, _)| fed.name != target.name));
        let hinted = if self.known_keys.is_empty() { HINTED_COLUMNS } else { 0 };
        let unfed: Vec<_> = unfed.map(|target| target.name.as_str()).collect();
        for (column, name) in names.iter().enumerate() {
            if !pairs.iter().any(|&(_, used)| used == column) {
                self.skipped.add(name);
                if self.near_miss.is_none() && column < hinted {
                    self.near_miss = nearest(name, unfed.iter().copied())
                        .map(|field| format!("{field}={}", shortened(name, 64)));
                }
            } else if !self.known_keys.contains(name) {
                self.known_keys.push(name.clone());
            }
        }
        self.missing_members.extend(self.targets.missing_members(&pairs));
        Ok(Layout::new(&pairs, self.options.limits))
    }
}

/// JSON objects, with a layout for each sequence of keys.
struct KeyedObjects {
    objects: Objects<'static>,
    ahead: VecDeque<Result<Object, ReadError>>,
    layouts: HashMap<Vec<Text>, Layout>,
}

impl KeyedObjects {
    fn open(mut objects: Objects<'static>, planner: &mut Planner) -> Result<Self, ReadError> {
        let (mut ahead, mut keys, mut bytes) = (VecDeque::new(), BTreeSet::new(), 0);
        let mut is_whole_file = false;
        while ahead.len() < OBJECTS_AHEAD && bytes < BYTES_AHEAD && !matches!(ahead.back(), Some(Err(_))) {
            let Some(next) = objects.read().transpose() else {
                is_whole_file = true;
                break;
            };
            if let Ok(object) = &next {
                bytes += object.bytes;
                keys.extend(object.members.iter().map(|(key, _)| key.clone()));
            }
            ahead.push_back(next);
        }
        if let Some(Ok(_)) = ahead.front() {
            let keys = Vec::from_iter(keys);
            planner.targets.require_id(&keys)?;
            // In a longer file a mapped key may yet turn up, so that check waits for the end.
            if is_whole_file {
                planner.targets.require_chosen(&keys)?;
            }
        }
        Ok(Self { objects, ahead, layouts: HashMap::default() })
    }

    fn read(&mut self, planner: &Planner) -> Result<Option<Object>, ReadError> {
        let next = self.ahead.pop_front().map_or_else(|| self.objects.read(), |ahead| ahead.map(Some))?;
        if next.is_none() && !self.layouts.is_empty() {
            let skipped = planner.skipped.0.iter().map(|name| name.as_str().into());
            let keys: Vec<_> = planner.known_keys.iter().cloned().chain(skipped).collect();
            planner.targets.require_chosen(&keys)?;
        }
        Ok(next)
    }

    fn build(&mut self, object: &Object, planner: &mut Planner) -> Result<RawEntity, ReadError> {
        if self.layouts.len() > MAX_LAYOUTS {
            self.layouts.clear();
        }
        let layout = match self.layouts.entry(object.members.iter().map(|(key, _)| key.clone()).collect()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let layout = planner.plan(new.key())?;
                new.insert(layout)
            }
        };
        let value = |column: usize| Ok(json::unless_null(&object.members[column].1, &planner.options.nulls));
        layout.build(&value, &mut Strangers::Skip(&mut planner.skipped))
    }
}
