//! Child rows: the rows of another table or endpoint that belong to an item, such as an order's lines.
//!
//! A connector makes them look like one more field of the item. Every item that it gives has the rows as a list
//! under [`ChildRows::name`], and a payload may have the wanted rows under the same name. The connector then
//! writes what [`ChildRows::changes`] says, and nothing else.
//!
//! If one item's children cannot be read, it has a text that says why in place of the list.

use std::{collections::VecDeque, time::Duration};

use foldhash::HashMap;
use serde_json::Value as Json;

use super::{HttpEndpoint, Path, SqlEndpoint};
use crate::{DecimalSeparator, plain_number};

#[derive(Clone, Debug)]
pub struct ChildRows {
    /// Where an item or a payload has the rows, such as `lines[]`. The brackets keep it apart from the system's
    /// own fields.
    pub name: String,
    /// The fields of a child that hold its parent's ID, one for each part of that ID. Over HTTP there may be none.
    pub parent: Vec<Path>,
    /// The field that holds a child's own ID, if the model names it.
    pub id: Option<Path>,
    /// The model's `where`. Only rows with these values are read, and a new row gets them.
    pub filter: Vec<(Path, Json)>,
    /// More values for a new row, where the wanted row has none.
    pub on_create: Vec<(Path, Json)>,
    /// The values that stand for "empty". A new row gets them too.
    pub defaults: Vec<(Path, Json)>,
    pub extent: ChildExtent,
    /// The top-level fields that the flow reads.
    pub read: Vec<String>,
    /// The fields that the flow writes.
    pub written: Vec<Path>,
    /// A change to a child also changes its parent's time of change, so an incremental read finds it.
    pub touches_parent: bool,
    pub kind: ChildKind,
}

/// Which of a parent's rows the flow keeps in step.
#[derive(Clone, Debug)]
pub enum ChildExtent {
    /// All of them. A wanted row is the same as an existing one if they agree in `key`, which may be empty.
    All { key: Vec<Path> },
    /// Only the first by ID. A wanted row may have only some of its fields.
    First,
}

#[derive(Clone, Debug)]
pub enum ChildKind {
    Sql(SqlEndpoint),
    Http(Box<HttpChildren>),
}

#[derive(Clone, Debug)]
pub struct HttpChildren {
    /// Where the parent's item has its children. Without it, `calls` has a read.
    pub at: Option<Path>,
    pub calls: HttpEndpoint,
    /// How long a write to a child may stay out of the system's answers.
    pub lag: Duration,
    /// The system deletes them with their parent, so the flow does not delete them first.
    pub are_deleted_with_parent: bool,
}

/// One write to a child. `row` is an index among the existing rows.
#[derive(Clone, Debug, PartialEq)]
pub enum ChildChange {
    Delete {
        row: usize,
    },
    /// `fields` has only those that differ.
    Update {
        row: usize,
        fields: Json,
    },
    /// `fields` has all but the parent's ID.
    Create {
        fields: Json,
    },
}

/// Gives a text that is the same for two values which mean the same in this field.
pub type NormalForm<'f> = &'f dyn Fn(&Path, &Json) -> String;

/// A normal form for a system whose types are not known. A number equals the same number as text, a flag equals 0 or
/// 1, and blank text equals null.
pub fn loose_form(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::Bool(flag) => u8::from(*flag).to_string(),
        Json::Number(number) => {
            plain_number(number.as_str(), DecimalSeparator::Point).unwrap_or_else(|| number.to_string())
        }
        Json::String(text) => text.trim().into(),
        nested => nested.to_string(),
    }
}

impl ChildRows {
    /// The name of the child rows that this field of the model declares.
    pub(crate) fn name_for(field: &str) -> String {
        format!("{field}[]")
    }

    /// The field of the model that declares the child rows of this name, for a message.
    pub fn field_of(name: &str) -> &str {
        name.trim_end_matches("[]")
    }

    /// Whether this member of an item or a payload has child rows, and is no field of the row itself.
    pub fn is_name(name: &str) -> bool {
        name.ends_with("[]")
    }

    /// The writes that turn the `existing` rows, in the order of their IDs, into the `wanted` ones. Deletes come
    /// first and creates last, so that a unique value is free before it is taken again.
    pub fn changes(&self, existing: &[Json], wanted: &[Json], form: NormalForm) -> Vec<ChildChange> {
        match &self.extent {
            ChildExtent::All { key } => self.changes_to_all(key, existing, wanted, form),
            ChildExtent::First => Vec::from_iter(
                wanted.first().and_then(|wanted| self.change_to_first(existing.first(), wanted, form)),
            ),
        }
    }

    /// Whether a row has the values of `where`, for a system that cannot select by them.
    pub fn selects(&self, row: &Json) -> bool {
        self.filter.iter().all(|(field, value)| loose_form(cell(row, field)) == loose_form(value))
    }

    fn change_to_first(&self, first: Option<&Json>, wanted: &Json, form: NormalForm) -> Option<ChildChange> {
        let Some(first) = first else {
            return (!self.is_blank(wanted, form)).then(|| self.create(wanted));
        };
        let update = self.update(0, first, wanted, form)?;
        // A street and a city may share one row. That is deleted only once both are empty.
        let mut after = first.clone();
        self.given(wanted).for_each(|(field, value)| field.set(&mut after, value.clone()));
        Some(if self.is_blank(&after, form) { ChildChange::Delete { row: 0 } } else { update })
    }

    fn changes_to_all(
        &self,
        key: &[Path],
        existing: &[Json],
        wanted: &[Json],
        form: NormalForm,
    ) -> Vec<ChildChange> {
        let mut unpaired = Vec::from_iter(0..existing.len());
        let mut partners = vec![None; wanted.len()];
        for fields in self.pairings(key) {
            let forms = |row: &Json| Vec::from_iter(fields.iter().map(|field| form(field, cell(row, field))));
            let mut rows = HashMap::<_, VecDeque<_>>::default();
            unpaired.iter().for_each(|&row| rows.entry(forms(&existing[row])).or_default().push_back(row));
            for (partner, wanted) in partners.iter_mut().zip(wanted).filter(|(partner, _)| partner.is_none())
            {
                *partner = rows.get_mut(&forms(wanted)).and_then(VecDeque::pop_front);
            }
            unpaired = rows.into_values().flatten().collect();
            unpaired.sort_unstable();
        }
        // The hub takes a row with no values for no item at all, so its absence from the list asks for nothing.
        unpaired.retain(|&row| !self.is_blank(&existing[row], form));
        let pairs = || partners.iter().zip(wanted);
        let deletes = unpaired.into_iter().map(|row| ChildChange::Delete { row });
        let updates = pairs().filter_map(|(&row, wanted)| self.update(row?, &existing[row?], wanted, form));
        let creates = pairs().filter(|(row, _)| row.is_none()).map(|(_, wanted)| self.create(wanted));
        deletes.chain(updates).chain(creates).collect()
    }

    /// The sets of fields by which rows are paired, in turn. With no key, a row that has been edited is recognised by
    /// its first field, or by all the others if there are several. It then keeps its ID and its unmapped columns.
    fn pairings<'p>(&'p self, key: &'p [Path]) -> Vec<&'p [Path]> {
        let all = &self.written[..];
        match (key, all) {
            ([_, ..], _) => vec![all, key],
            (_, [_, _]) => vec![all, &all[..1]],
            (_, [_, _, _, ..]) => vec![all, &all[..1], &all[1..]],
            _ => vec![all],
        }
    }

    fn update(&self, row: usize, held: &Json, wanted: &Json, form: NormalForm) -> Option<ChildChange> {
        let mut fields = Json::Null;
        for (field, value) in self.given(wanted) {
            if form(field, value) != form(field, cell(held, field)) {
                field.set(&mut fields, value.clone());
            }
        }
        (!fields.is_null()).then_some(ChildChange::Update { row, fields })
    }

    /// Empty fields are left out, so that the system's own defaults apply.
    fn create(&self, wanted: &Json) -> ChildChange {
        let mut fields = Json::Object(Default::default());
        let constants = self.on_create.iter().chain(&self.defaults).map(|(field, value)| (field, value));
        let filter = self.filter.iter().map(|(field, value)| (field, value));
        for (field, value) in constants.chain(self.given(wanted)).chain(filter) {
            if !value.is_null() {
                field.set(&mut fields, value.clone());
            }
        }
        ChildChange::Create { fields }
    }

    fn given<'r>(&'r self, wanted: &'r Json) -> impl Iterator<Item = (&'r Path, &'r Json)> {
        self.written.iter().filter_map(|field| Some((field, field.value(wanted)?)))
    }

    fn is_blank(&self, row: &Json, form: NormalForm) -> bool {
        let is_written = |name: &str| self.written.iter().any(|field| field.root() == name);
        let is_only_read = |name: &String| !is_written(name) && !loose_form(&row[name]).is_empty();
        !self.read.iter().any(is_only_read)
            && self.written.iter().all(|field| {
                let value = cell(row, field);
                let is_default = |(named, default): &(Path, Json)| {
                    named == field && form(field, default) == form(field, value)
                };
                loose_form(value).is_empty() || self.defaults.iter().any(is_default)
            })
    }
}

fn cell<'r>(row: &'r Json, field: &Path) -> &'r Json {
    field.value(row).unwrap_or(&Json::Null)
}
