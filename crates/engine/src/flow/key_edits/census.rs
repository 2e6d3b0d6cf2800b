//! Counts what a source's linked rows hold, to learn which texts tell them apart.

use crosstie_model::{Field, FieldId, Fields};
use foldhash::HashMap;

use super::layout::{Clue, KeyLayout, ValuesDigest, digest, text_in};
use crate::flow::AbsentLink;

/// In a smaller table even a status may differ in every row, so only the model can show that a text is a name.
pub(super) const ROWS_BEYOND_CHANCE: usize = 8;
/// So many rows are enough to show whether a field's values repeat.
const SAMPLE_ROWS: usize = 1000;
/// What more rows than this have is no reason to ask for any of them.
const MOST_OWNERS: usize = 3;

/// How many rows have each value.
#[derive(Default)]
struct Counts {
    of_value: HashMap<ValuesDigest, u32>,
    rows: usize,
    /// How many rows share their value with no other.
    alone: usize,
}

impl Counts {
    fn add(&mut self, value: ValuesDigest) {
        let count = self.of_value.entry(value).or_default();
        *count += 1;
        self.alone = self.alone + usize::from(*count == 1) - usize::from(*count == 2);
        self.rows += 1;
    }

    fn are_mostly_unique(&self) -> bool {
        self.alone * 2 > self.rows
    }

    fn tell_rows_apart(&self) -> bool {
        self.rows >= ROWS_BEYOND_CHANCE && self.are_mostly_unique()
    }
}

pub struct Census<'l> {
    layout: &'l KeyLayout<'l>,
    descriptions: Counts,
    fields: HashMap<FieldId, Counts>,
    /// Only the clues that were asked about are counted, and likewise the parts of the gone rows' keys.
    clues: HashMap<Clue, u32>,
    gone_parts: HashMap<(FieldId, ValuesDigest), usize>,
}

impl<'l> Census<'l> {
    pub(super) fn new<'r>(
        layout: &'l KeyLayout,
        clues: impl Iterator<Item = Clue>,
        gone: impl Iterator<Item = &'r Fields>,
    ) -> Self {
        Self {
            layout,
            descriptions: Counts::default(),
            fields: HashMap::default(),
            clues: clues.map(|clue| (clue, 0)).collect(),
            gone_parts: gone.flat_map(|row| parts_of(layout, row)).map(|part| (part, 0)).collect(),
        }
    }

    /// Call it with the view of each of the source's linked rows.
    pub fn count(&mut self, row: &Fields) {
        self.layout.description(row).into_iter().for_each(|description| self.descriptions.add(description));
        for field in self.layout.texts().filter(|field| text_in(row, field.id).is_some()) {
            let counts = self.fields.entry(field.id).or_default();
            (counts.rows < SAMPLE_ROWS).then(|| counts.add(digest([field], row)));
        }
        for clue in self.layout.clues(row) {
            self.clues.entry(clue).and_modify(|count| *count += 1);
        }
        for part in parts_of(self.layout, row) {
            self.gone_parts.entry(part).and_modify(|count| *count += 1);
        }
    }

    /// How many rows have this gone row's value in a part of their keys.
    pub(super) fn rows_with_part(&self, part: &Field, row: &Fields) -> usize {
        self.gone_parts.get(&(part.id, digest([&part], row))).copied().unwrap_or(0)
    }

    /// Whether only this row has its description, in a table where that is the rule. The only row from Norway is not
    /// told apart by its country if most other rows share theirs.
    fn has_own_description(&self, row: &Fields) -> bool {
        let count = self.layout.description(row).and_then(|own| self.descriptions.of_value.get(&own));
        count == Some(&1) && self.descriptions.are_mostly_unique()
    }

    fn has_name(&self, row: &Fields) -> bool {
        self.layout.description(row).is_some()
            && (self.descriptions.tell_rows_apart()
                || self.layout.names.iter().any(|&field| text_in(row, field).is_some()))
    }

    /// Whether another row that equals this one may well be the same thing.
    pub(super) fn may_name(&self, row: &Fields) -> bool {
        self.has_name(row) || self.has_own_description(row)
    }

    /// Whether another row that equals this one is surely the same thing.
    pub(super) fn names_only_this(&self, row: &Fields) -> bool {
        self.has_name(row) && self.has_own_description(row)
    }

    pub(super) fn holds_names(&self, field: FieldId) -> bool {
        self.layout.names.contains(&field) || self.fields.get(&field).is_some_and(Counts::tell_rows_apart)
    }

    /// Whether only one row has the clue, in a field that holds names.
    pub(super) fn is_telling(&self, clue: &Clue) -> bool {
        self.clues.get(clue) == Some(&1) && self.holds_names(clue.field)
    }
}

fn parts_of(layout: &KeyLayout, row: &Fields) -> impl Iterator<Item = (FieldId, ValuesDigest)> {
    layout.plain_parts().map(|part| (part.id, digest([&part], row)))
}

/// An incremental read does not show which rows are gone. This finds the few that are worth asking for: those that
/// share their values, a description or a clue with a row of the read, and with hardly any other linked row.
pub struct LookalikeSearch<'l> {
    layout: &'l KeyLayout<'l>,
    owners: HashMap<Trace, Owners>,
}

#[derive(PartialEq, Eq, Hash)]
enum Trace {
    Digest(ValuesDigest),
    Clue(Clue),
}

/// The rows that have a trace. None once they are too many.
type Owners = Option<Vec<AbsentLink>>;

impl<'l> LookalikeSearch<'l> {
    pub fn new(layout: &'l KeyLayout) -> Self {
        Self { layout, owners: HashMap::default() }
    }

    fn traces(&self, row: &Fields) -> Vec<Trace> {
        let clues = self.layout.clues(row).into_iter().map(Trace::Clue);
        clues.chain(self.layout.digests(row).map(Trace::Digest)).collect()
    }

    pub fn look_for(&mut self, row: &super::ReadRow) {
        self.owners.extend(self.traces(&row.held).into_iter().map(|trace| (trace, Some(Vec::new()))));
    }

    pub fn has_nothing_to_look_for(&self) -> bool {
        self.owners.is_empty()
    }

    pub fn offer(&mut self, link: &AbsentLink, view: &Fields) {
        for trace in self.traces(view) {
            self.owners.entry(trace).and_modify(|owners| {
                owners.take_if(|links| links.len() == MOST_OWNERS);
                owners.iter_mut().for_each(|links| links.push(link.clone()));
            });
        }
    }

    pub fn finish(self) -> Vec<AbsentLink> {
        let mut links = Vec::from_iter(self.owners.into_values().flatten().flatten());
        links.sort_unstable_by(|one, other| one.identity.key.cmp(&other.identity.key));
        links.dedup_by(|one, other| one.identity == other.identity);
        links
    }
}
