//! Streaming a file's entities for one domain.

use std::collections::{BTreeSet, VecDeque, hash_map::Entry};

use crosstie_model::{Domain, Raw, RawEntity, Text, nearest, shortened};
use foldhash::HashMap;

use super::{
    Input, Progress, ReadError, ReadOptions, Repeats,
    columns::Targets,
    composed_id::IdColumns,
    contents::Contents,
    ids::{SeenIds, repeat_reason, rounded_id_reason},
    json::{self, Object, Objects},
    layout::{Layout, Skipped, UnknownMembers},
    names::quoted,
    numbers::{DecimalMarks, NumberFields},
    spool::{EntityAtLine, Spool},
    table::Table,
};

/// JSON has no header, so the keys of its first objects stand in for one.
const OBJECTS_AHEAD: usize = 1000;
const BYTES_AHEAD: usize = 4 << 20;
const MAX_LAYOUTS: usize = 256;
/// Comparing names is slow, so only this many columns of the first layout are considered for a `--map` hint.
const HINTED_COLUMNS: usize = 200;

/// Yields a file's entities in order. An error is the last item.
pub struct EntityReader {
    entries: Entries,
    planner: Planner,
    /// This is `None` for a log of changes, in which IDs may repeat.
    seen: Option<SeenIds>,
    number_fields: NumberFields,
    marks: DecimalMarks,
    /// The rest of the file, if an ambiguous number has made it necessary to read ahead.
    spool: Option<Spool>,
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
            known_keys: Vec::new(),
        };
        let entries = match Contents::open(input, options, &|name| planner.targets.recognises(name))? {
            Contents::Table(mut table) => {
                let layout = planner.plan_table(table.names()).map_err(|error| table.at_header(error))?;
                table.set_id_column(layout.id_column());
                Entries::Rows(table, layout)
            }
            Contents::Objects(objects) => Entries::Objects(KeyedObjects::open(objects, &mut planner)?),
        };
        let (is_log, has_semicolons) = match &entries {
            Entries::Rows(table, layout) => (layout.is_log(), table.has_semicolons()),
            Entries::Objects(_) => (false, false),
        };
        // The hub applies a source's own separator.
        let is_left_to_hub = options.decimal_separator.is_none()
            && options.source.as_ref().is_some_and(|source| source.locale.decimal_separator().is_some());
        Ok(Self {
            entries,
            planner,
            seen: (options.repeats == Repeats::First && !is_log).then(SeenIds::default),
            number_fields: NumberFields::of(if is_left_to_hub { &[] } else { &domain.fields }),
            marks: DecimalMarks::new(
                options.decimal_separator,
                has_semicolons,
                options.option_names.decimal_separator,
            ),
            spool: None,
            progress,
            line: 0,
            has_ended: false,
        })
    }

    /// The line on which the latest entity starts. In a workbook it is the row.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Warnings about what has been skipped so far. Later rows can add to them, so ask after the last.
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
        warnings
    }

    fn read(&mut self) -> Result<Option<RawEntity>, ReadError> {
        let next = match &mut self.spool {
            Some(spool) => spool.read()?,
            None => self.read_or_spool()?,
        };
        let Some((line, mut entity)) = next else { return Ok(None) };
        self.line = line;
        self.number_fields.each_cell(&mut entity, &mut |field, cell| self.marks.settle(field, cell));
        Ok(Some(entity))
    }

    /// `1.200` is ambiguous if its column has `800,5` anywhere, even on the last line. So at the first such
    /// number, the rest of the file is read ahead into the spool.
    fn read_or_spool(&mut self) -> Result<Option<EntityAtLine>, ReadError> {
        let Some((entity_at_line, is_undecided)) = self.read_and_note()? else { return Ok(None) };
        if is_undecided {
            let rest = std::iter::from_fn(|| self.read_and_note().transpose());
            self.spool = Some(Spool::fill(rest.map(|read| read.map(|(entity_at_line, _)| entity_at_line)))?);
        }
        Ok(Some(entity_at_line))
    }

    /// The next entity of the input, and whether later rows could change how its numbers are read.
    fn read_and_note(&mut self) -> Result<Option<(EntityAtLine, bool)>, ReadError> {
        let Some((line, mut entity)) = self.build()? else { return Ok(None) };
        let mut is_undecided = false;
        self.number_fields
            .each_cell(&mut entity, &mut |field, cell| is_undecided |= self.marks.note(field, cell, line));
        if let Some(reason) = self.fault_of_id(&entity, line) {
            entity.set_aside(&reason);
        }
        Ok(Some(((line, entity), is_undecided)))
    }

    fn build(&mut self) -> Result<Option<EntityAtLine>, ReadError> {
        let planner = &mut self.planner;
        let (line, entity) = match &mut self.entries {
            Entries::Rows(table, layout) => {
                if !table.advance()? {
                    return Ok(None);
                }
                let value = |column| match table.value(column, &planner.options.nulls)? {
                    Raw::Text(digits) if table.holds_number(column) && layout.feeds_number(column) => {
                        Ok(Raw::Number(digits))
                    }
                    other => Ok(other),
                };
                (table.line(), layout.build(&value, &mut UnknownMembers::Skip(&mut planner.skipped)))
            }
            Entries::Objects(objects) => {
                let Some(object) = objects.read(planner)? else { return Ok(None) };
                (object.line, objects.build(&object, planner))
            }
        };
        entity.map(|entity| Some((line, entity))).map_err(|error| error.at(line))
    }

    /// The reason why the entity's ID cannot be trusted, if it is rounded or repeated.
    fn fault_of_id(&mut self, entity: &RawEntity, line: u64) -> Option<String> {
        let id = entity.id()?;
        let rounded = match &self.entries {
            Entries::Rows(table, layout) => {
                layout.id_columns().into_iter().find_map(|column| table.rounded_id(column))
            }
            Entries::Objects(_) => rounded_id_reason(id, line),
        };
        rounded.or_else(|| {
            let id_key = self.planner.options.source.as_ref().and_then(|source| source.id_key.as_ref());
            let key = id_key.and_then(|id_key| id_key.key(id).ok());
            let cells = entity.0.iter().filter(|(name, _)| name.as_str() != "id");
            let first = self.seen.as_mut()?.contradicted(key.as_deref().unwrap_or(id), line, cells)?;
            Some(repeat_reason(id, (first, line), self.planner.options.option_names.last_repeat))
        })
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
        let id_columns = self.targets.composed_id.as_ref().map(|composed| composed.columns(names));
        let is_part = |column| id_columns.iter().flat_map(IdColumns::parts).any(|part| part == column);
        let hinted = if self.known_keys.is_empty() { HINTED_COLUMNS } else { 0 };
        let unfed: Vec<_> = unfed.map(|target| target.name.as_str()).collect();
        for (column, name) in names.iter().enumerate() {
            if !is_part(column) && !pairs.iter().any(|&(_, used)| used == column) {
                self.skipped.add(name);
                if self.near_miss.is_none() && column < hinted {
                    self.near_miss = nearest(name, unfed.iter().copied())
                        .map(|field| format!("{field}={}", shortened(name, 64)));
                }
            } else if !self.known_keys.contains(name) {
                self.known_keys.push(name.clone());
            }
        }
        let mut layout = Layout::new(&self.targets, &pairs, self.options.limits);
        id_columns.into_iter().for_each(|columns| layout.compose_id(columns));
        Ok(layout)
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
        layout.build(&value, &mut UnknownMembers::Skip(&mut planner.skipped))
    }
}
