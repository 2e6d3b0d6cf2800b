//! Counts what a source's linked rows hold, to learn which texts tell them apart.

use crosstie_model::{FieldId, Fields};
use foldhash::HashMap;

use super::layout::{Clue, KeyLayout, ValuesDigest, digest, text_in};
use crate::flow::AbsentLink;

/// In a smaller table even a status may differ in every row, so only the model can show that a text is a name.
const ROWS_BEYOND_CHANCE: usize = 8;
/// So many rows are enough to show whether a field's values repeat.
const SAMPLE_ROWS: usize = 1000;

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
}

pub struct Census<'l> {
    layout: &'l KeyLayout<'l>,
    descriptions: Counts,
    fields: HashMap<FieldId, Counts>,
    /// Only the clues that were asked about are counted.
    clues: HashMap<Clue, u32>,
}

impl<'l> Census<'l> {
    pub(super) fn new(layout: &'l KeyLayout, clues: impl Iterator<Item = Clue>) -> Self {
        let clues = clues.map(|clue| (clue, 0)).collect();
        Self { layout, descriptions: Counts::default(), fields: HashMap::default(), clues }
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
    }

    /// Whether only one row has it, in a table where that is the rule. The only row from Norway is not told apart by
    /// its country if most other rows share theirs.
    pub(super) fn is_unique(&self, description: &ValuesDigest) -> bool {
        self.descriptions.of_value.get(description) == Some(&1) && self.descriptions.are_mostly_unique()
    }

    /// Whether it is more than chance that this row's description is unique.
    pub(super) fn is_named(&self, row: &Fields) -> bool {
        self.descriptions.rows >= ROWS_BEYOND_CHANCE
            || self.layout.names.iter().any(|&field| text_in(row, field).is_some())
    }

    /// Whether only one row has the clue, in a field that holds names.
    pub(super) fn is_telling(&self, clue: &Clue) -> bool {
        let is_unique = |counts: &Counts| counts.rows >= ROWS_BEYOND_CHANCE && counts.are_mostly_unique();
        self.clues.get(clue) == Some(&1)
            && (self.layout.names.contains(&clue.field)
                || self.fields.get(&clue.field).is_some_and(is_unique))
    }
}

/// An incremental read does not show which rows are gone. This finds the few that are worth asking for: those that
/// share a description or a clue with a row of the read, and with no other linked row.
pub struct LookalikeSearch<'l> {
    layout: &'l KeyLayout<'l>,
    owners: HashMap<Trace, Owners>,
}

#[derive(PartialEq, Eq, Hash)]
enum Trace {
    Description(ValuesDigest),
    Clue(Clue),
}

enum Owners {
    None,
    One(Box<AbsentLink>),
    Several,
}

impl<'l> LookalikeSearch<'l> {
    pub fn new(layout: &'l KeyLayout) -> Self {
        Self { layout, owners: HashMap::default() }
    }

    fn traces(&self, row: &Fields) -> impl Iterator<Item = Trace> + use<> {
        let clues = self.layout.clues(row).into_iter().map(Trace::Clue);
        clues.chain(self.layout.description(row).map(Trace::Description))
    }

    pub fn look_for(&mut self, row: &super::ReadRow) {
        self.owners.extend(self.traces(&row.held).map(|trace| (trace, Owners::None)));
    }

    pub fn has_nothing_to_look_for(&self) -> bool {
        self.owners.is_empty()
    }

    pub fn offer(&mut self, link: &AbsentLink, view: &Fields) {
        for trace in self.traces(view) {
            self.owners.entry(trace).and_modify(|owners| {
                *owners = match owners {
                    Owners::None => Owners::One(Box::new(link.clone())),
                    _ => Owners::Several,
                }
            });
        }
    }

    pub fn finish(self) -> Vec<AbsentLink> {
        let only = |owners| if let Owners::One(link) = owners { Some(*link) } else { None };
        let mut links = Vec::from_iter(self.owners.into_values().filter_map(only));
        links.sort_unstable_by(|one, other| one.identity.key.cmp(&other.identity.key));
        links.dedup_by(|one, other| one.identity == other.identity);
        links
    }
}
