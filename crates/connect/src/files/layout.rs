//! Building entities from rows, by a plan that is made once for their columns.

use std::collections::BTreeSet;

use crosstie_model::{Field, FieldType, Limits, Raw, RawEntity, Text};

use super::{
    Limit, ReadError,
    columns::{Pair, Targets},
    composed_id::IdColumns,
    ids::marks_a_log,
    json,
    names::{DIRECTIVES, normalized_name},
};

/// What becomes of a group's members that the model lacks.
pub(super) enum UnknownMembers<'a> {
    /// They are kept, for the hub to quarantine. Members are found only by their exact names.
    Keep,
    Skip(&'a mut Skipped),
}

/// The names that fed no field.
#[derive(Default)]
pub(super) struct Skipped(pub BTreeSet<String>);

impl Skipped {
    /// The list is bounded, because JSON can have new keys in every object.
    const MAX_NAMES: usize = 1000;

    pub fn add(&mut self, name: &str) {
        if self.0.len() < Self::MAX_NAMES && !name.is_empty() {
            self.0.insert(format!("{name:.80}"));
        }
    }
}

pub(super) struct Layout {
    slots: Vec<Slot>,
    /// The columns that feed an integer or a decimal.
    number_columns: Vec<usize>,
    limits: Limits,
}

struct Slot {
    name: Text,
    source: SlotSource,
}

enum SlotSource {
    Plain(usize),
    /// A directive such as `_op`, which is left out of the entity where its cell is blank.
    Directive(usize),
    /// A list or a group in one column, as JSON.
    Nested(usize, Box<Field>),
    Members(Vec<Slot>),
    Id(IdColumns),
    /// Tells the hub that its group changes only the members that it names.
    Merge,
}

impl Layout {
    pub fn new(targets: &Targets, pairs: &[Pair], limits: Limits) -> Self {
        let mut slots = Vec::new();
        for &(target, column) in pairs {
            let source = match &target.field {
                Some(field) if field.list || matches!(field.kind, FieldType::Group { .. }) => {
                    SlotSource::Nested(column, Box::new(field.clone()))
                }
                None if DIRECTIVES.contains(&target.name.as_str()) => SlotSource::Directive(column),
                _ => SlotSource::Plain(column),
            };
            add_slot(&mut slots, &target.name, source);
        }
        // A file with `address.city` alone says nothing of the street, and must not clear it.
        for group in targets.partial_groups(pairs) {
            mark_as_partial(&mut slots, group);
        }
        let is_number = |field: &Field| matches!(field.kind, FieldType::Integer | FieldType::Decimal);
        let numbers = pairs.iter().filter(|(target, _)| target.field.as_ref().is_some_and(is_number));
        Self { slots, number_columns: numbers.map(|&(_, column)| column).collect(), limits }
    }

    pub fn feeds_number(&self, column: usize) -> bool {
        self.number_columns.contains(&column)
    }

    /// The column that holds the ID.
    pub fn id_column(&self) -> Option<usize> {
        self.slots.iter().find_map(|slot| match slot.source {
            SlotSource::Plain(column) if slot.name.as_str() == "id" => Some(column),
            _ => None,
        })
    }

    /// Whether a column makes the rows a log of changes, even those in which it is empty.
    pub fn is_log(&self) -> bool {
        self.slots.iter().any(|slot| marks_a_log(&slot.name))
    }

    pub fn compose_id(&mut self, columns: IdColumns) {
        self.slots.insert(0, Slot { name: "id".into(), source: SlotSource::Id(columns) });
    }

    /// The columns that hold the ID, or its parts.
    pub fn id_columns(&self) -> Vec<usize> {
        match self.slots.first() {
            Some(Slot { source: SlotSource::Id(columns), .. }) => columns.parts().collect(),
            _ => self.id_column().into_iter().collect(),
        }
    }

    /// Passes a column through under its own name.
    pub fn keep(&mut self, name: Text, column: usize) {
        self.slots.push(Slot { name, source: SlotSource::Plain(column) });
    }

    pub fn build(
        &self,
        value: &impl Fn(usize) -> Result<Raw, ReadError>,
        unknown: &mut UnknownMembers,
    ) -> Result<RawEntity, ReadError> {
        check_id(RawEntity(self.members(&self.slots, 1, value, unknown)?), &self.limits)
    }

    fn members(
        &self,
        slots: &[Slot],
        depth: usize,
        value: &impl Fn(usize) -> Result<Raw, ReadError>,
        unknown: &mut UnknownMembers,
    ) -> Result<Vec<(Text, Raw)>, ReadError> {
        let mut members = Vec::with_capacity(slots.len());
        for slot in slots {
            let raw = match &slot.source {
                SlotSource::Plain(column) => value(*column)?,
                SlotSource::Directive(column) => match value(*column)? {
                    blank if blank.is_blank() => continue,
                    directive => directive,
                },
                SlotSource::Nested(column, field) => {
                    let mut raw = value(*column)?;
                    if let Raw::Text(text) = &raw
                        && let Some(parsed) = json::parse_cell(text, depth, &self.limits)
                    {
                        raw = parsed?;
                    }
                    if let UnknownMembers::Skip(skipped) = unknown {
                        find_members(&mut raw, field, skipped)?;
                    }
                    raw
                }
                SlotSource::Id(columns) => columns.id(value)?,
                SlotSource::Merge => Raw::Text("merge".into()),
                SlotSource::Members(slots) => match self.members(slots, depth + 1, value, unknown)? {
                    group if group.iter().all(|(_, member)| member.is_blank()) => Raw::Null,
                    group => Raw::Object(group),
                },
            };
            members.push((slot.name.clone(), raw));
        }
        Ok(members)
    }
}

/// Adds the slot for a dotted path. A group's members are added one after another, so if the group has a slot
/// already, it is the last.
fn add_slot(slots: &mut Vec<Slot>, path: &str, source: SlotSource) {
    match (path.split_once('.'), slots.last_mut()) {
        (None, _) => slots.push(Slot { name: path.into(), source }),
        (Some((group, rest)), Some(Slot { name, source: SlotSource::Members(members) }))
            if name.as_str() == group =>
        {
            add_slot(members, rest, source);
        }
        (Some((group, rest)), _) => {
            let mut members = Vec::new();
            add_slot(&mut members, rest, source);
            slots.push(Slot { name: group.into(), source: SlotSource::Members(members) });
        }
    }
}

fn mark_as_partial(slots: &mut [Slot], path: &str) {
    let (group, rest) = path.split_once('.').unwrap_or((path, ""));
    if let Some(Slot { source: SlotSource::Members(members), .. }) =
        slots.iter_mut().find(|slot| slot.name.as_str() == group)
    {
        match rest {
            "" => members.push(Slot { name: "_op".into(), source: SlotSource::Merge }),
            _ => mark_as_partial(members, rest),
        }
    }
}

/// Renames the keys within a group's value as the model spells them, and skips those that it lacks.
fn find_members(raw: &mut Raw, group: &Field, skipped: &mut Skipped) -> Result<(), ReadError> {
    let FieldType::Group { members, .. } = &group.kind else { return Ok(()) };
    let given = match raw {
        Raw::List(items) => return items.iter_mut().try_for_each(|item| find_members(item, group, skipped)),
        Raw::Object(given) => given,
        _ => return Ok(()),
    };
    let exact = |name: &Text| members.iter().find(|member| member.name == *name);
    let mut claims: Vec<(&Text, Text)> =
        given.iter().filter_map(|(name, _)| Some((&exact(name)?.name, name.clone()))).collect();
    for (name, mut value) in std::mem::take(given) {
        if name.as_str() == "_op" {
            given.push((name, value));
            continue;
        }
        let resembling =
            || members.iter().find(|member| normalized_name(&member.name) == normalized_name(&name));
        let member = exact(&name).or_else(resembling);
        let rival =
            claims.iter().find(|(claimed, by)| member.is_some_and(|m| m.name == **claimed) && *by != name);
        match (member, rival) {
            (Some(member), None) => {
                find_members(&mut value, member, skipped)?;
                given.push((member.name.clone(), value));
                claims.push((&member.name, name));
            }
            (_, Some((claimed, by))) if *claimed != by => {
                let cause = format!("the keys `{by}` and `{name}` both feed `{}.{claimed}`", group.name);
                return Err(ReadError::columns(cause, "Rename or remove one"));
            }
            _ => skipped.add(&format!("{}.{name}", group.name)),
        }
    }
    Ok(())
}

pub(super) fn check_id(entity: RawEntity, limits: &Limits) -> Result<RawEntity, ReadError> {
    if entity.id().is_some_and(|id| id.len() > limits.id_bytes) {
        let remedy = "Shorten it, or raise the limit";
        return Err(ReadError::over(Limit::IdBytes, "the entity's ID", limits.id_bytes, remedy));
    }
    Ok(entity)
}
