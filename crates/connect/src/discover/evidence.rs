//! Gathers what the search for match rules needs to know of a group's fields and rows.

use foldhash::HashMap;

use super::{
    fields::{FieldDraft, Side},
    groups::{Group, Member},
    linking::{Attribute, Cells, Links},
    names::{identifies_across_systems, is_identifier, is_name, is_secret, is_stamp},
    proposal::{FieldKind, Scalar},
    references::{Layout, is_same_set},
    rules::{Constraint, Role},
    sample::Digest,
    schema::Origin,
};

/// For each table that has been matched, the thing that each of its IDs stands for. A table that was not read
/// to its end has `None`.
pub(super) type Things = HashMap<Member, Option<HashMap<Digest, Digest>>>;

pub(super) struct Gatherer<'g> {
    pub layout: &'g Layout<'g>,
    pub at: usize,
    pub things: &'g Things,
}

impl Gatherer<'_> {
    fn group(&self) -> &Group {
        &self.layout.groups[self.at]
    }

    /// The number of rows that were read of each table.
    pub fn sizes(&self) -> Vec<usize> {
        self.group().members.iter().map(|member| member.table(self.layout.schemas).sample.rows).collect()
    }

    pub fn is_whole(&self) -> bool {
        self.group().members.iter().all(|member| member.table(self.layout.schemas).sample.is_whole)
    }

    pub fn attribute(&self, field: &FieldDraft) -> (Role, Attribute) {
        let sides: Vec<_> = field.pairing.sides(self.layout, self.group()).collect();
        let total = self.sizes().iter().sum();
        if sides.iter().map(|side| side.table.sample.rows).sum::<usize>() < total {
            return (
                Role::None,
                Attribute { cells: Cells::Values(vec![Digest::EMPTY; total]), is_evidence: false },
            );
        }
        let (role, cells) = match field.pairing.target() {
            None => (
                role_of(&field.kind, &sides),
                Cells::Values(sides.iter().flat_map(|side| keys(*side)).collect()),
            ),
            Some(target) if target == self.at => (Role::Parent, self.parents(&sides)),
            Some(target) => self.references(target, &sides),
        };
        let is_random = |side: &Side| side.sampled().1.uuids > 0 && role != Role::Reference;
        let is_id = sides.iter().all(|side| side.is_id(self.layout)) && role != Role::Reference;
        let is_evidence = role <= Role::Other && !is_id && !sides.iter().any(is_random);
        (role, Attribute { cells, is_evidence })
    }

    pub fn is_name(&self, field: &FieldDraft, role: Role) -> bool {
        role == Role::Text
            && field.pairing.sides(self.layout, self.group()).any(|side| is_name(&side.column().name))
    }

    /// A database may set a column in its own way, and a rule would wait for ever for a target that is gone.
    pub fn is_steady(&self, field: &FieldDraft, role: Role) -> bool {
        let has_orphans = |side: Side| {
            let things = self.layout.target_of(side).and_then(|target| self.things.get(&target)?.as_ref());
            things.is_some_and(|things| {
                self.targets(side).any(|key| !key.is_empty() && !things.contains_key(&key))
            })
        };
        let is_set =
            |side: Side| matches!(side.column().origin, Origin::Computed(_)) || side.trigger().is_some();
        role <= Role::Other
            && role != Role::Parent
            && !field.is_own_id
            && !field.pairing.sides(self.layout, self.group()).any(|side| is_set(side) || has_orphans(side))
    }

    /// The ID that each row refers to.
    fn targets(&self, side: Side) -> impl Iterator<Item = Digest> {
        let none = self.layout.has_zero_for_none(side, &[side]).then(Digest::zero);
        keys(side).map(move |key| if Some(key) == none { Digest::EMPTY } else { key })
    }

    fn parents(&self, sides: &[Side]) -> Cells {
        let mut parents = Vec::new();
        for side in sides {
            let rows: HashMap<_, _> = self.ids(side.member).zip(parents.len()..).collect();
            parents.extend(keys(*side).map(|key| rows.get(&key).copied()));
        }
        Cells::Rows(parents)
    }

    /// Two references are equal if their targets were matched. A target that has not been matched yet is in a
    /// cycle with this group, and a rule on it could wait for ever.
    fn references(&self, target: usize, sides: &[Side]) -> (Role, Cells) {
        let (mut role, mut cells) = (Role::Reference, Vec::new());
        for side in sides {
            let things =
                self.layout.member_beside(target, side.member).and_then(|target| self.things.get(&target));
            role =
                role.max(things.map_or(Role::None, |things| {
                    if things.is_some() { role } else { Role::UnreadReference }
                }));
            cells.extend(self.targets(*side).map(|key| {
                match things.and_then(|things| things.as_ref()?.get(&key)) {
                    Some(thing) => *thing,
                    None if key.is_empty() => key,
                    None => key.followed_by(Digest::of_thing(side.at)).without_case(),
                }
            }));
        }
        (role, Cells::Values(cells))
    }

    fn ids(&self, member: Member) -> impl Iterator<Item = Digest> {
        let sample = &member.table(self.layout.schemas).sample;
        (0..sample.rows).map(move |row| sample.key(self.layout.id(member), row))
    }

    /// What the tables of other groups need, to compare their references to this one.
    pub fn things(&self, links: &Links) -> Things {
        let mut rows = (0..).map(|row| Digest::of_thing(links.thing(row)));
        let of = |&member: &Member| {
            (member, self.is_whole().then(|| self.ids(member).zip(rows.by_ref()).collect()))
        };
        self.group().members.iter().map(of).collect()
    }

    /// The keys whose columns are all among these fields.
    pub fn constraints(&self, fields: &[FieldDraft]) -> Vec<Constraint> {
        let (mut constraints, mut holders) = (Vec::<Constraint>::new(), Vec::<Vec<usize>>::new());
        for (at, &member) in self.group().members.iter().enumerate() {
            let (table, id) = (member.table(self.layout.schemas), self.layout.id(member));
            for key in [id].into_iter().chain(table.keys().map(Vec::as_slice)) {
                let slots = fields
                    .iter()
                    .enumerate()
                    .filter_map(|(field, draft)| Some((field, draft.pairing.slots[at].as_ref()?)));
                let within = slots.filter(|(_, slot)| slot.columns.iter().all(|column| key.contains(column)));
                if !key.iter().all(|column| within.clone().any(|(_, slot)| slot.columns.contains(column))) {
                    continue;
                }
                let fields: Vec<_> = within.map(|(field, _)| field).collect();
                let index = constraints
                    .iter()
                    .position(|known| is_same_set(&known.fields, &fields))
                    .unwrap_or_else(|| {
                        let connection = self.layout.schemas[member.database].connection.clone();
                        constraints.push(Constraint {
                            fields,
                            connection,
                            is_id: key == id,
                            covers_all_rows: false,
                        });
                        holders.push(Vec::new());
                        holders.len() - 1
                    });
                constraints[index].is_id |= key == id;
                holders[index].extend(key.iter().all(|&column| table.columns[column].not_null).then_some(at));
            }
        }
        let sizes = self.sizes();
        for (constraint, holders) in constraints.iter_mut().zip(holders) {
            constraint.covers_all_rows =
                sizes.iter().enumerate().all(|(at, size)| *size == 0 || holders.contains(&at));
        }
        constraints
    }
}

fn keys(side: Side) -> impl Iterator<Item = Digest> {
    (0..side.table.sample.rows).map(move |row| side.table.sample.key(&side.slot.columns, row))
}

fn role_of(kind: &FieldKind, sides: &[Side]) -> Role {
    let is_named = |test: fn(&str) -> bool| sides.iter().any(|side| test(&side.column().name));
    let any = |test: fn(&super::sample::Values) -> bool| sides.iter().any(|side| test(side.sampled().1));
    let FieldKind::Plain(scalar) = kind else {
        return if matches!(kind, FieldKind::Enum(_)) { Role::Other } else { Role::None };
    };
    match scalar {
        _ if is_named(is_secret) => Role::None,
        // The databases spell JSON differently, and a count of seconds has no digest in common with its time.
        Scalar::Text if any(|values| values.lists + values.objects > values.filled / 2) => Role::None,
        Scalar::Date | Scalar::DateTime if any(|values| values.epochs > 0) => Role::None,
        Scalar::Text if is_named(identifies_across_systems) => Role::Universal,
        Scalar::Text
            if any(|values| values.filled > 0 && values.emails == values.filled) && !is_named(is_stamp) =>
        {
            Role::Universal
        }
        Scalar::Text if is_named(is_identifier) => Role::Code,
        Scalar::Text => Role::Text,
        Scalar::Integer if is_named(is_identifier) => Role::Number,
        Scalar::Date | Scalar::DateTime if is_named(is_stamp) => Role::Stamp,
        Scalar::Date | Scalar::DateTime => Role::Time,
        _ => Role::Other,
    }
}
