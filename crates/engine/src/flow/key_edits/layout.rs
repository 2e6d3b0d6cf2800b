//! Which of a flow's fields make up its key, and what the others say about the thing that a row stands for.

use crosstie_model::{
    Field, FieldId, FieldType, Fields, RawEntity, Source, Text, Value,
    flow::{FieldMapping, Path},
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Digest,
    flow::Mapper,
    inbound::{as_held, compares},
    index::sorted_set,
};

/// A text of so many digits is a code, such as a barcode. A shorter one may be a quantity.
const DIGITS_OF_A_CODE: usize = 8;
/// Only the start of a long text gives clues.
const MOST_WORDS: usize = 12;

/// Which of the fields that a flow reads make up its key, and which are the rest.
pub struct KeyLayout<'m> {
    source: &'m Source,
    pub(super) key: Vec<&'m Field>,
    rest: Vec<&'m Field>,
    /// The texts among the rest that the model shows to be names: by what they are called, or by a match rule.
    pub(super) names: Vec<FieldId>,
    /// The flow has `missing: delete`.
    pub(super) deletes_missing: bool,
    /// Rows with no names are compared by their other values. That is weak evidence, and worth a steward's time only if
    /// another system's rows have something to lose.
    pub(super) compares_values: bool,
}

pub(super) type ValuesDigest = [u8; 16];

/// A part of the text in one field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Clue {
    pub field: FieldId,
    pub kind: ClueKind,
    hash: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum ClueKind {
    Word,
    /// A long word with digits, such as a barcode.
    Code,
    /// Two words with at most one between them. `Blue Mug` may be one of a kind where neither of its words is.
    Pair,
}

pub(super) fn digest<'f>(fields: impl IntoIterator<Item = &'f &'f Field>, row: &Fields) -> ValuesDigest {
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
        let mut layout = Self {
            source,
            key: Vec::new(),
            rest: Vec::new(),
            names: Vec::new(),
            deletes_missing: flow.with.deletes_missing,
            compares_values: false,
        };
        // The time of change moves with any edit, so it is not compared.
        let stamp = flow.with.modified.as_ref().or(flow.with.since.as_ref().map(|since| &since.field));
        let stamp = stamp.and_then(|stamp| stamp.as_field());
        for mapping in flow.fields.iter().filter(|mapping| mapping.inbound.is_some()) {
            let field = domain.field_named(&mapping.field).filter(|field| !source.ignore.contains(&field.id));
            if parts.iter().any(|part| reads(mapping, part)) {
                layout.key.push(field?);
            } else if stamp.is_none_or(|stamp| !reads(mapping, stamp)) {
                layout.rest.extend(field.filter(|field| !is_time_of_change(field)));
            }
        }
        // A rule that compares the key may have any other field beside it, only to tell two things under one key apart.
        let conditions = domain.rules.iter().map(|rule| &rule.condition);
        let rules =
            Vec::from_iter(conditions.filter(|rule| layout.key.iter().all(|part| !compares(rule, part.id))));
        let is_name = |field: &&Field| {
            is_called_a_name(&field.name) || rules.iter().any(|rule| compares(rule, field.id))
        };
        layout.names = layout.texts().copied().filter(is_name).map(|field| field.id).collect();
        let is_read = |part| flow.fields.iter().any(|mapping| reads(mapping, part));
        (!layout.key.is_empty() && parts.iter().all(is_read)).then_some(layout)
    }

    pub fn comparing_values(self, compares_values: bool) -> Self {
        Self { compares_values, ..self }
    }

    /// What the row holds, as its view would have it.
    pub(super) fn held(&self, row: &RawEntity) -> Fields {
        let value = |field: &&Field| Some((field.id, as_held(field, self.source, row.get(&field.name)?)));
        self.key.iter().chain(&self.rest).filter_map(value).collect()
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &&'m Field> {
        self.rest.iter().filter(|field| matches!(field.kind, FieldType::Text { .. }))
    }

    pub fn has_parent_in_key(&self) -> bool {
        self.key.iter().any(|field| field.has_references())
    }

    pub fn key(&self) -> &[&'m Field] {
        &self.key
    }

    /// All the row's texts together. None if it has no text that could name a thing.
    pub(super) fn description(&self, row: &Fields) -> Option<ValuesDigest> {
        let has_name = self.texts().any(|field| text_in(row, field.id).is_some_and(|text| could_name(text)));
        has_name.then(|| digest(self.texts(), row))
    }

    pub(super) fn has_values_beside_key(&self, row: &Fields) -> bool {
        self.rest.iter().any(|field| !row.value(field.id).is_empty())
    }

    /// The parts of the key that a user may edit. A row that is keyed by another parent is another thing.
    pub(super) fn plain_parts(&self) -> impl Iterator<Item = &'m Field> {
        self.key.iter().copied().filter(|field| !field.has_references())
    }

    /// It is the same for two rows that differ only in this part of their keys. None if the row has nothing else.
    pub(super) fn all_but_part(&self, part: &Field, row: &Fields) -> Option<ValuesDigest> {
        let value = |field: &&Field| if field.id == part.id { &Value::Empty } else { row.value(field.id) };
        let values = Vec::from_iter(self.key.iter().chain(&self.rest).map(value));
        values.iter().any(|value| !value.is_empty()).then(|| Digest::of(&values).0)
    }

    /// It is the same for two rows whose keys differ only in this part.
    pub(super) fn key_but_part(&self, part: &Field, row: &Fields) -> ValuesDigest {
        digest(self.key.iter().filter(|field| field.id != part.id), row)
    }

    pub(super) fn partial_keys(&self, row: &Fields) -> impl Iterator<Item = ValuesDigest> {
        self.plain_parts().filter(|_| self.key.len() > 1).map(|part| self.key_but_part(part, row))
    }

    /// What a row that is much like this one may share with it as a whole.
    pub(super) fn digests(&self, row: &Fields) -> impl Iterator<Item = ValuesDigest> {
        self.plain_parts().filter_map(|part| self.all_but_part(part, row)).chain(self.description(row))
    }

    /// Whether a linked row no longer has the description that its view has, so that it may be another thing. A row
    /// with none has only been edited, since edited numbers and references often agree with another row's by chance.
    pub fn has_new_description(&self, row: &RawEntity, view: &Fields) -> bool {
        self.description(view).is_some_and(|before| Some(before) != self.description(&self.held(row)))
    }

    /// Sorted, each once.
    pub(super) fn clues(&self, row: &Fields) -> Vec<Clue> {
        let mut clues = Vec::new();
        for field in self.texts().map(|field| field.id) {
            let (mut previous, mut count) = ([None; 2], 0);
            crosstie_match::each_word(text_in(row, field).map_or("", Text::as_str), &mut |word| {
                count += 1;
                if count > MOST_WORDS {
                    return;
                }
                let singular = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
                let clue =
                    |kind, seed| Clue { field, kind, hash: xxh3_64_with_seed(singular.as_bytes(), seed) };
                let is_code = word.len() >= DIGITS_OF_A_CODE && word.contains(|c: char| c.is_ascii_digit());
                let alone = clue(if is_code { ClueKind::Code } else { ClueKind::Word }, 0);
                clues.extend(could_name(word).then_some(alone));
                clues.extend(previous.iter().flatten().map(|&before| clue(ClueKind::Pair, before)));
                previous = [Some(alone.hash), previous[0]];
            });
        }
        sorted_set(clues)
    }

    /// It is the same for two rows that differ only in their keys. The parents in a key count, since a row that is keyed
    /// by another parent is another thing, as the same role is when someone else has it.
    pub(super) fn all_but_key(&self, row: &Fields) -> ValuesDigest {
        digest(self.rest.iter().chain(self.key.iter().filter(|field| field.has_references())), row)
    }

    /// In how many fields a row has changed to the value that `giver` held.
    pub(super) fn values_passed(&self, giver: &Fields, (before, after): (&Fields, &Fields)) -> usize {
        let has_passed = |id| after.value(id) != before.value(id) && after.value(id) == giver.value(id);
        self.rest.iter().filter(|field| has_passed(field.id)).count()
    }

    pub(super) fn has_same_parents(&self, old: &Fields, new: &Fields) -> bool {
        let mut parents = self.key.iter().filter(|field| field.has_references());
        parents.all(|field| old.value(field.id) == new.value(field.id))
    }
}

pub(super) fn text_in(row: &Fields, field: FieldId) -> Option<&Text> {
    if let Value::Text(text) = row.value(field) { Some(text) } else { None }
}

fn could_name(text: &str) -> bool {
    text.chars().any(char::is_alphabetic)
        || text.len() >= DIGITS_OF_A_CODE && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(in crate::flow) fn is_called_a_name(field: &str) -> bool {
    ["name", "title", "label", "description", "email"].iter().any(|word| field.to_lowercase().ends_with(word))
}

/// SQLite keeps times as text, so the name may have to show that it is one.
fn is_time_of_change(field: &Field) -> bool {
    let name = field.name.to_lowercase();
    let is_time = matches!(field.kind, FieldType::DateTime | FieldType::Date)
        || ["_at", "_on", "date", "time", "modified", "updated"].iter().any(|end| name.ends_with(end));
    is_time && ["updat", "modif", "chang", "write"].iter().any(|stem| name.contains(stem))
}
