//! Whether a row that a complete read lacks and a row that is new in it are one row, whose key was changed in the
//! system itself.
//!
//! A user changes the SKU `MUG` to `CUP`. Taken for a delete and a create, that would cost the other systems' rows
//! their other columns and their children. But a real delete and a real new row may agree in a quantity or a status,
//! and taking those for one row would give the new thing what belonged to the old. So only a row's *description* counts
//! as evidence: its names and other free text, where those tell the system's rows apart.

use crosstie_model::{
    Domain, Field, FieldType, Fields, RawEntity, Source, Text, Value,
    flow::{FieldMapping, Path},
};
use foldhash::{HashMap, HashSet};

use super::{AbsentLink, Mapper};
use crate::{
    Digest, Engine, EngineError, EntityKey, Record, Seen,
    inbound::as_held,
    references::{Target, targets_in},
};

/// A text of so many digits is a code, such as a barcode. A shorter one may be a quantity.
const DIGITS_OF_A_CODE: usize = 8;

/// Which of the fields that a flow reads make up its key, and which are the rest.
pub struct KeyLayout<'m> {
    key: Vec<&'m Field>,
    rest: Vec<&'m Field>,
}

/// A linked row that the read lacks.
pub struct GoneRow {
    pub link: AbsentLink,
    /// What it held, with each reference in the ID that its target has now.
    held: Fields,
}

/// A row of the read that the hub does not know.
pub struct NewRow {
    id: Text,
    held: Fields,
    /// The parents that its key names and that the hub does not know either.
    unknown_parents: Vec<UnknownParent>,
}

struct UnknownParent {
    /// The index of the reference among the key's fields.
    part: usize,
    /// The parent's flow has been read since the row's own flow last was.
    is_read_since: bool,
}

/// How many of a source's rows have each description.
#[derive(Default)]
pub struct Descriptions {
    counts: HashMap<ValuesDigest, u32>,
    rows: usize,
    /// How many rows share their description with no other.
    alone: usize,
}

/// What the gone and the new rows of one read are to each other.
#[derive(Default)]
pub struct KeyEdits {
    /// The links that follow their rows, each with the row's new ID.
    pub moved: Vec<(AbsentLink, Text)>,
    /// These links, and the rows with these IDs, may be the same rows under a parent's new key. Only a read of the
    /// parent's flow can tell, so neither a delete nor a create follows from them yet.
    pub waiting_links: Vec<AbsentLink>,
    pub waiting_rows: Vec<Text>,
}

type ValuesDigest = [u8; 16];

fn digest<'f>(fields: impl IntoIterator<Item = &'f &'f Field>, row: &Fields) -> ValuesDigest {
    Digest::of(&Vec::from_iter(fields.into_iter().map(|field| row.value(field.id)))).0
}

impl<'m> KeyLayout<'m> {
    /// None unless every part of the key is read into a field.
    pub fn of(Mapper { flow, domain, source }: Mapper<'m>, parts: &[Path]) -> Option<Self> {
        let reads = |mapping: &FieldMapping, column: &Path| {
            let mut columns = mapping.inbound.iter().flat_map(|formula| formula.variables());
            columns.any(|name| name == column.root())
                || mapping.reference_parts.iter().any(|part| part.field.root() == column.root())
        };
        let mut layout = Self { key: Vec::new(), rest: Vec::new() };
        // The time of change moves with any edit, so it is not compared.
        let stamp = flow.with.modified.as_ref().or(flow.with.since.as_ref().map(|since| &since.field));
        let stamp = stamp.and_then(|stamp| stamp.as_field());
        for mapping in flow.fields.iter().filter(|mapping| mapping.inbound.is_some()) {
            let field = domain.field_named(&mapping.field).filter(|field| !source.ignore.contains(&field.id));
            if parts.iter().any(|part| reads(mapping, part)) {
                layout.key.push(field?);
            } else if stamp.is_none_or(|stamp| !reads(mapping, stamp)) {
                layout.rest.extend(field);
            }
        }
        let is_read = |part| flow.fields.iter().any(|mapping| reads(mapping, part));
        (!layout.key.is_empty() && parts.iter().all(is_read)).then_some(layout)
    }

    /// None if the row has no text that could name a thing.
    fn description(&self, row: &Fields) -> Option<ValuesDigest> {
        let texts = || self.rest.iter().filter(|field| matches!(field.kind, FieldType::Text { .. }));
        let is_name = |text: &Text| {
            text.chars().any(char::is_alphabetic)
                || text.len() >= DIGITS_OF_A_CODE && text.bytes().all(|byte| byte.is_ascii_digit())
        };
        let has_name = texts().any(|field| matches!(row.value(field.id), Value::Text(text) if is_name(text)));
        has_name.then(|| digest(texts(), row))
    }

    /// Counts what one of the source's linked rows holds.
    pub fn count(&self, row: &Fields, descriptions: &mut Descriptions) {
        if let Some(description) = self.description(row) {
            let count = descriptions.counts.entry(description).or_default();
            *count += 1;
            descriptions.alone = descriptions.alone + usize::from(*count == 1) - usize::from(*count == 2);
            descriptions.rows += 1;
        }
    }

    /// `count_all` counts every linked row of the source. It is called only if some pair depends on that.
    pub fn judge<E>(
        &self,
        mut gone: Vec<GoneRow>,
        mut new: Vec<NewRow>,
        count_all: impl FnOnce() -> Result<Descriptions, E>,
    ) -> Result<KeyEdits, E> {
        let mut edits = KeyEdits::default();
        gone.retain(|row| row.link.row.seen != Seen::Never);
        self.follow_parents(&mut gone, &mut new, &mut edits);
        self.await_parents(&mut gone, &mut new, &mut edits);
        // A row that an earlier read lacked too was gone before the new one came.
        gone.retain(|row| !row.link.row.is_missing);
        let mut by_description = HashMap::<_, Vec<_>>::default();
        for row in &new {
            by_description.entry(self.description(&row.held)).or_default().push(row);
        }
        let pair = |old: GoneRow| {
            let description = self.description(&old.held)?;
            let &[new] = &by_description.get(&Some(description))?[..] else { return None };
            self.is_edit(&old.held, &new.held).then(|| (description, (old.link, new.id.clone())))
        };
        let pairs: Vec<_> = gone.into_iter().filter_map(pair).collect();
        if !pairs.is_empty() {
            let all = count_all()?;
            let telling = pairs.into_iter().filter(|(description, _)| all.identifies(description));
            edits.moved.extend(telling.map(|(_, pair)| pair));
        }
        Ok(edits)
    }

    /// A row that is keyed by another parent is another thing, as the same role is when someone else has it.
    fn is_edit(&self, old: &Fields, new: &Fields) -> bool {
        let mut kept = self.rest.iter().chain(self.key.iter().filter(|field| field.has_references()));
        kept.all(|field| old.value(field.id) == new.value(field.id))
    }

    /// Pairs the rows whose keys have only changed along with a parent's, which the hub has followed already.
    fn follow_parents(&self, gone: &mut Vec<GoneRow>, new: &mut Vec<NewRow>, edits: &mut KeyEdits) {
        if !self.key.iter().any(|field| field.has_references()) {
            return;
        }
        let mut by_key: HashMap<_, _> =
            new.iter().map(|row| (digest(&self.key, &row.held), row.id.clone())).collect();
        gone.retain(|row| {
            let id = by_key.remove(&digest(&self.key, &row.held));
            id.map(|id| edits.moved.push((row.link.clone(), id))).is_none()
        });
        let taken: HashSet<_> = edits.moved.iter().map(|(_, id)| id).collect();
        new.retain(|row| !taken.contains(&row.id));
    }

    /// Sets aside the rows whose keys differ only in parents that the hub does not know yet.
    fn await_parents(&self, gone: &mut Vec<GoneRow>, new: &mut Vec<NewRow>, edits: &mut KeyEdits) {
        let parts_of = |row: &NewRow| Vec::from_iter(row.unknown_parents.iter().map(|parent| parent.part));
        let key_without = |parts: &[usize], row: &Fields| {
            let kept = self.key.iter().enumerate().filter(|(at, _)| !parts.contains(at));
            digest(kept.map(|(_, field)| field), row)
        };
        // For each set of unknown parts and each rest of a key: whether all those parents' flows have been read since.
        let mut groups = HashMap::<Vec<usize>, HashMap<ValuesDigest, bool>>::default();
        for row in new.iter().filter(|row| !row.unknown_parents.is_empty()) {
            let rest = key_without(&parts_of(row), &row.held);
            *groups.entry(parts_of(row)).or_default().entry(rest).or_insert(true) &=
                row.unknown_parents.iter().all(|parent| parent.is_read_since);
        }
        let mut awaited = HashSet::default();
        let waits = |row: &mut GoneRow| {
            let mut waits = false;
            for (parts, rests) in &groups {
                let rest = key_without(parts, &row.held);
                // If the last read lacked the row too, and the parent's flow has since found no such parent, the
                // reference is simply dangling.
                if rests.get(&rest).is_some_and(|&is_read_since| !(is_read_since && row.link.row.is_missing))
                {
                    awaited.insert((parts.clone(), rest));
                    waits = true;
                }
            }
            waits
        };
        edits.waiting_links.extend(gone.extract_if(.., waits).map(|row| row.link));
        let is_awaited =
            |row: &mut NewRow| awaited.contains(&(parts_of(row), key_without(&parts_of(row), &row.held)));
        edits.waiting_rows.extend(new.extract_if(.., is_awaited).map(|row| row.id));
    }
}

impl Descriptions {
    /// Whether only one row has it, in a table where that is the rule. The only row from Norway is not identified by
    /// its country if most other rows share theirs.
    fn identifies(&self, description: &ValuesDigest) -> bool {
        self.counts.get(description) == Some(&1) && self.alone * 2 > self.rows
    }
}

impl Engine<'_> {
    pub fn gone_row(
        &mut self,
        (domain, source): (&Domain, &Source),
        record: &Record,
        link: AbsentLink,
    ) -> Result<Option<GoneRow>, EngineError> {
        let Some(index) = record.replica_index(source.id, &link.identity.key) else { return Ok(None) };
        let mut held = record.replicas[index].view().clone();
        for (field, value) in self.renamed_references(domain, &record.replicas[index])?.iter() {
            held.set(field, value.clone());
        }
        Ok(Some(GoneRow { link, held }))
    }

    /// `is_read_since` says whether a parent's flow has been read since the rows' own flow last was.
    pub fn new_rows(
        &mut self,
        (domain, source): (&Domain, &Source),
        layout: &KeyLayout,
        rows: &[&RawEntity],
        is_read_since: impl Fn(&EntityKey) -> bool,
    ) -> Result<Vec<NewRow>, EngineError> {
        let (mut new, mut parents) = (Vec::with_capacity(rows.len()), Vec::new());
        for (at, row) in rows.iter().enumerate() {
            let value = |field: &&Field| Some((field.id, as_held(field, source, row.get(&field.name)?)));
            let held: Fields = layout.key.iter().chain(&layout.rest).filter_map(value).collect();
            for (part, field) in layout.key.iter().enumerate() {
                let targets = targets_in(self.model, field, source.id, held.value(field.id));
                parents.extend(targets.into_iter().map(|target| (at, part, target)));
            }
            new.push(NewRow { id: row.id().unwrap_or_default().into(), held, unknown_parents: Vec::new() });
        }
        self.prefetch_targets(parents.iter().map(|(.., target)| target.clone()).collect())?;
        for (at, part, target) in parents {
            let Target::Link(key) = &target else { continue };
            let parents = self.domain(key.domain)?;
            let is_listed = parents.source(key.source).is_some_and(|its| self.model.lists(parents, its));
            if is_listed && key.domain != domain.id && !self.locate(&target)?.is_some_and(|(_, live)| live) {
                new[at].unknown_parents.push(UnknownParent { part, is_read_since: is_read_since(key) });
            }
        }
        Ok(new)
    }
}
