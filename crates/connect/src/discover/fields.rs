//! Pairs the columns of a group's tables, by their names and then by their values.

use super::{
    groups::{Group, Member, is_beyond_chance},
    names::{gist, plain, stem},
    proposal::FieldKind,
    references::{Layout, Slot, Target},
    schema::{Column, Kind, Table, Triggered},
    types::Sampled,
};

/// Numbers and dates are shared by chance more often than texts, so more of them must be.
const NUMBERS_BEYOND_CHANCE: usize = 20;

/// Whether two slots hold the same thing.
type Test<'t> = &'t dyn Fn(Side, Side) -> bool;
/// How many of the tests in `pair`, from the first, go by names.
const BY_NAMES: usize = 3;
/// The position, among the tests in `pair`, of the one that goes by values.
const BY_VALUES: usize = 4;

/// The slots of a group's tables that hold the same thing. It becomes a field, unless it is left out.
#[derive(Clone)]
pub(super) struct Pairing {
    /// One for each of the group's members.
    pub slots: Vec<Option<Slot>>,
    pub is_by_values: bool,
}

/// A slot with its table.
#[derive(Clone, Copy)]
pub(super) struct Side<'s> {
    /// The table's position in its group.
    pub at: usize,
    pub member: Member,
    pub table: &'s Table,
    pub slot: &'s Slot,
}

impl<'s> Side<'s> {
    pub fn columns(self) -> impl Iterator<Item = &'s Column> {
        self.slot.columns.iter().map(move |&column| &self.table.columns[column])
    }

    /// The column, or the last of several, which is the one that tells references apart.
    pub fn sampled(self) -> Sampled<'s> {
        let last = self.slot.columns[self.slot.columns.len() - 1];
        (&self.table.columns[last], &self.table.sample.columns[last])
    }

    pub fn column(self) -> &'s Column {
        self.sampled().0
    }

    pub fn trigger(self) -> Option<Triggered> {
        let own = self.table.triggered.iter().filter(|(column, _)| self.slot.columns.contains(column));
        own.map(|(_, how)| *how).max()
    }

    pub fn is_id(self, layout: &Layout) -> bool {
        self.slot.columns == layout.id(self.member)
    }

    pub fn is_in_id(self, layout: &Layout) -> bool {
        self.slot.columns.iter().all(|column| layout.id(self.member).contains(column))
    }

    pub fn title(self, layout: &Layout) -> String {
        format!("{}.{}", self.member.title(layout.schemas), self.table.names_of(&self.slot.columns).join("+"))
    }
}

impl Pairing {
    pub fn sides<'s>(
        &'s self,
        layout: &'s Layout,
        group: &'s Group,
    ) -> impl Iterator<Item = Side<'s>> + Clone {
        self.slots.iter().zip(&group.members).enumerate().filter_map(|(at, (slot, &member))| {
            Some(Side { at, member, table: member.table(layout.schemas), slot: slot.as_ref()? })
        })
    }

    pub fn target(&self) -> Option<usize> {
        self.slots.iter().flatten().find_map(|slot| slot.target.group())
    }
}

/// Every slot of the group's tables, in a pairing of its own if it has no counterpart.
pub(super) fn pair(layout: &Layout, group: &Group) -> Vec<Pairing> {
    let name = |side: Side| plain(&side.column().name);
    let gist_of = |side: Side| gist(&side.column().name, side.table.own_name());
    let is_reference = |side: Side| side.slot.target.group().is_some();
    // A `code` on one side may be a serial number on the other.
    let are_ids = |a: Side, b: Side| {
        a.is_id(layout)
            && b.is_id(layout)
            && (a.column().kind == Kind::Integer) == (b.column().kind == Kind::Integer)
    };
    let is_own_id = |side: Side| side.is_id(layout) && side.column().is_generated();
    let tests: [Test; 6] = [
        &|a, b| name(a) == name(b),
        &|a, b| stem(&name(a)) == stem(&name(b)),
        &|a, b| gist_of(a) == gist_of(b) && is_own_id(a) == is_own_id(b),
        &|a, _| is_reference(a),
        &|a, b| !is_own_id(a) && !is_own_id(b) && share_values(a, b),
        &are_ids,
    ];
    let mut pairings: Vec<Pairing> = Vec::new();
    for (at, (mut free, &member)) in layout.slots(group).into_iter().zip(&group.members).enumerate() {
        let table = member.table(layout.schemas);
        for (round, test) in tests.iter().enumerate() {
            let mut fitting = Vec::new();
            for (index, pairing) in
                pairings.iter().enumerate().filter(|(_, pairing)| pairing.slots[at].is_none())
            {
                let fits = |slot: &Slot| {
                    let own = Side { at, member, table, slot };
                    // A column that is unusable on one side takes its namesake with it, for the same reason.
                    let is_unusable = |slot: &Slot| matches!(slot.target, Target::Unusable(_));
                    let is_lost = is_unusable(slot) || pairing.slots.iter().flatten().any(is_unusable);
                    (slot.target.group() == pairing.target() || is_lost && round < BY_NAMES)
                        && pairing.sides(layout, group).any(|other| test(other, own))
                };
                fitting.extend(free.iter().filter(|slot| fits(slot)).map(|slot| (index, slot.clone())));
            }
            for (index, slot) in &fitting {
                let is_same = |other: &Slot| other.columns == slot.columns;
                if fitting.iter().filter(|(rival, other)| rival == index || is_same(other)).count() == 1 {
                    pairings[*index].slots[at] = Some(slot.clone());
                    pairings[*index].is_by_values |= round == BY_VALUES;
                    free.retain(|other| !is_same(other));
                }
            }
        }
        pairings.extend(free.into_iter().map(|slot| {
            let mut slots = vec![None; group.members.len()];
            slots[at] = Some(slot);
            Pairing { slots, is_by_values: false }
        }));
    }
    pairings
}

fn share_values(a: Side, b: Side) -> bool {
    let (ours, theirs) = (a.sampled().1, b.sampled().1);
    if a.slot.target != Target::None || b.slot.target != Target::None || ours.all(|values| values.flags) {
        return false;
    }
    let is_text = ours.numbers + ours.times < ours.filled;
    let (ours, theirs) = (ours.distinct(), theirs.distinct());
    let shared = ours.intersection(&theirs).count();
    is_beyond_chance(shared, ours.len().min(theirs.len())) && (is_text || shared >= NUMBERS_BEYOND_CHANCE)
}

/// A pairing that is to become a field.
#[derive(Clone)]
pub(super) struct FieldDraft {
    pub pairing: Pairing,
    pub kind: FieldKind,
    /// It holds IDs that each database generates for itself. It serves in a match rule, and is never written.
    pub is_own_id: bool,
}
