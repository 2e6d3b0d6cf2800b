//! Finds the columns of each table's ID, and divides its columns into references and plain values.

use foldhash::{HashMap, HashSet};

use super::{
    fields::Side,
    groups::{Group, Member},
    names::{plain, referred_to, stem, stems, suggests_reference},
    sample::Digest,
    schema::{Kind, Origin, Schema, Table},
};

/// A column whose name says that it refers to a table may have this share of values that are not there.
const PERCENT_DANGLING: usize = 10;
/// The words with which a column refers to another row of its own table.
const SUPERIORS: [&str; 3] = ["parent", "manager", "supervisor"];

/// The stems that may follow a table's name in a column that refers to it, as in `customer_no`.
const KEY_WORDS: [&str; 4] = ["number", "key", "ref", "fk"];

/// What one table has for a field: a column, or the columns of a reference.
#[derive(Clone)]
pub(super) struct Slot {
    /// A reference has them in the order of its target's ID.
    pub columns: Vec<usize>,
    pub target: Target,
}

#[derive(Clone, PartialEq)]
pub(super) enum Target {
    None,
    Group {
        group: usize,
        is_guessed: bool,
    },
    /// It holds a value that means something only in its own database. The text says why.
    Unusable(String),
}

impl Target {
    pub fn group(&self) -> Option<usize> {
        if let Self::Group { group, .. } = self { Some(*group) } else { None }
    }
}

/// The columns by which a flow will know a table's rows.
pub(super) fn own_id(schema: &Schema, at: usize) -> Option<Vec<usize>> {
    let table = &schema.tables[at];
    let keys = schema.tables.iter().flat_map(|other| &other.foreign_keys);
    let keys = keys.filter(|key| key.table.eq_ignore_ascii_case(&table.name));
    let referred: Vec<_> = keys.filter_map(|key| schema.target_of(key)).map(|(_, columns)| columns).collect();
    let is_filled = |key: &&Vec<usize>| {
        **key == table.primary_key || key.iter().all(|&column| table.columns[column].not_null)
    };
    // A reference holds its target's ID. So if other tables refer to a product by its SKU, that is its ID.
    let is_referred_to = |key: &&Vec<usize>| referred.iter().any(|columns| is_same_set(columns, key));
    let declared = table.keys().filter(is_filled).find(is_referred_to).or(table.keys().find(is_filled));
    declared.cloned().or_else(|| {
        let mut links: Vec<_> = table.foreign_keys.iter().flat_map(|key| key.columns.clone()).collect();
        links.sort_unstable();
        links.dedup();
        let join =
            Some(links).filter(|links| table.foreign_keys.len() > 1 && links.len() == table.columns.len());
        let named = table.column_named("id").map(|column| vec![column]);
        // A flow checks these again in each run, and stops if two rows have one ID.
        table.keys().cloned().chain(named).chain(join).find(|key| is_key_of_sample(table, key))
    })
}

pub(super) fn is_same_set(one: &[usize], other: &[usize]) -> bool {
    one.len() == other.len() && one.iter().all(|column| other.contains(column))
}

fn is_key_of_sample(table: &Table, key: &[usize]) -> bool {
    let mut seen = HashSet::default();
    (0..table.sample.rows).map(|row| table.sample.key(key, row)).all(|id| !id.is_empty() && seen.insert(id))
}

/// The groups, with the ID of each of their tables.
pub(super) struct Layout<'l> {
    pub schemas: &'l [Schema],
    pub groups: &'l [Group],
    places: HashMap<Member, (usize, Vec<usize>)>,
    /// The groups by the stems of their tables' names.
    named: HashMap<String, usize>,
}

impl<'l> Layout<'l> {
    pub fn new(schemas: &'l [Schema], groups: &'l [Group]) -> Self {
        let (mut places, mut named) = (HashMap::default(), HashMap::default());
        for (at, group) in groups.iter().enumerate() {
            for &member in &group.members {
                let id = own_id(&schemas[member.database], member.table);
                // A table that was read further may have turned out to repeat the ID that its sample suggested.
                places.insert(member, (at, id.unwrap_or_default()));
                named.entry(stems(member.table(schemas).own_name()).concat()).or_insert(at);
            }
        }
        Self { schemas, groups, places, named }
    }

    pub fn id(&self, member: Member) -> &[usize] {
        &self.places[&member].1
    }

    /// The group's table in the same database as `beside`.
    pub fn member_beside(&self, group: usize, beside: Member) -> Option<Member> {
        self.groups[group].members.iter().copied().find(|member| member.database == beside.database)
    }

    /// The table that a side refers to.
    pub fn target_of(&self, side: Side) -> Option<Member> {
        self.member_beside(side.slot.target.group()?, side.member)
    }

    /// Whether a reference holds 0 where it refers to nothing. `sides` are all those of its field.
    pub fn has_zero_for_none(&self, side: Side, sides: &[Side]) -> bool {
        let (Some(target), &[at]) = (self.target_of(side), &side.slot.columns[..]) else { return false };
        let has_zeros = |side: &Side| side.sampled().1.zeros > 0;
        let is_declared = side.table.foreign_keys.iter().any(|key| key.columns.contains(&at));
        let column = side.column();
        let may_need_it = column.kind == Kind::Integer
            && column.not_null
            && !is_declared
            && (column.origin == Origin::Default || sides.iter().any(has_zeros));
        let ids = &target.table(self.schemas).sample.columns;
        (has_zeros(&side) || may_need_it)
            && !side.is_in_id(self)
            && self.id(target).iter().all(|&id| ids[id].zeros == 0)
    }

    /// The groups that a group's foreign keys refer to, also where they become no reference.
    pub fn declared_parents(&self, group: &Group) -> Vec<usize> {
        let parents = |&member: &Member| {
            let schema = &self.schemas[member.database];
            let tables = member
                .table(self.schemas)
                .foreign_keys
                .iter()
                .filter_map(|key| schema.table_named(&key.table));
            tables.filter_map(move |table| Some(self.places.get(&Member { table, ..member })?.0))
        };
        group.members.iter().flat_map(parents).collect()
    }

    /// The slots of each of a group's tables, in the order of their columns.
    pub fn slots(&self, group: &Group) -> Vec<Vec<Slot>> {
        let declared: Vec<_> = group.members.iter().map(|&member| self.declared(member)).collect();
        let complete = |(&member, own): (&Member, &Vec<Slot>)| {
            let (mut slots, table) = (own.clone(), member.table(self.schemas));
            let is_taken =
                |slots: &[Slot], column: &usize| slots.iter().any(|slot| slot.columns.contains(column));
            for (&other, theirs) in group.members.iter().zip(&declared) {
                for borrowed in theirs.iter().filter_map(|slot| self.borrowed(member, other, slot)) {
                    slots.extend(
                        (!borrowed.columns.iter().all(|column| is_taken(&slots, column))).then_some(borrowed),
                    );
                }
            }
            for column in 0..table.columns.len() {
                // A company's number may be a part of an optional reference, and yet be needed in every row.
                let is_optional =
                    |slot: &Slot| slot.columns.iter().any(|&part| !table.columns[part].not_null);
                let mut holders = slots.iter().filter(|slot| slot.columns.contains(&column));
                if !is_taken(&slots, &column) {
                    slots.push(Slot { columns: vec![column], target: self.guessed(member, column) });
                } else if table.columns[column].not_null && holders.all(is_optional) {
                    slots.push(Slot { columns: vec![column], target: Target::None });
                }
            }
            slots.sort_by_key(|slot| slot.columns.iter().copied().max());
            slots
        };
        group.members.iter().zip(&declared).map(complete).collect()
    }

    /// The references that the table's foreign keys declare.
    fn declared(&self, member: Member) -> Vec<Slot> {
        let (schema, mut slots) = (&self.schemas[member.database], Vec::<Slot>::new());
        for key in &member.table(self.schemas).foreign_keys {
            let found = schema.target_of(key);
            let place =
                found.as_ref().and_then(|(table, _)| self.places.get(&Member { table: *table, ..member }));
            let is_code = |table: usize, &column: &usize| {
                let column = &schema.tables[table].columns[column];
                !column.is_generated() && column.kind == Kind::Text
            };
            let slot = match (&found, place) {
                (Some((_, targets)), Some((group, id))) if is_same_set(targets, id) => {
                    let parts = id.iter().filter_map(|part| targets.iter().position(|target| target == part));
                    let target = Target::Group { group: *group, is_guessed: false };
                    Slot { columns: parts.map(|at| key.columns[at]).collect(), target }
                }
                // A code such as `DE` means the same everywhere, so it can be carried as it is.
                (Some((table, targets)), _) if targets.iter().all(|column| is_code(*table, column)) => {
                    continue;
                }
                (_, place) => {
                    let fault =
                        if place.is_some() { " by other columns than its ID" } else { ", which is left out" };
                    let reason = format!("it refers to {}.{}{fault}", schema.connection, key.table);
                    Slot { columns: key.columns.clone(), target: Target::Unusable(reason) }
                }
            };
            if slots.iter().all(|other| other.columns != slot.columns) {
                slots.push(slot);
            }
        }
        slots
    }

    /// A reference that another database declares, for this table's columns of the same names.
    fn borrowed(&self, member: Member, other: Member, theirs: &Slot) -> Option<Slot> {
        let target = self.member_beside(theirs.target.group()?, member)?;
        let (table, names) =
            (member.table(self.schemas), other.table(self.schemas).names_of(&theirs.columns));
        let namesake =
            |name: &String| table.columns.iter().position(|column| plain(&column.name) == plain(name));
        let columns: Vec<_> = names.iter().map(namesake).collect::<Option<_>>()?;
        let is_found = columns.len() == self.id(target).len() && self.are_found(member, &columns, target);
        is_found.then(|| Slot { columns, target: theirs.target.clone() })
    }

    /// Many schemas declare no foreign keys. A column such as `customer_id` refers to the customers all the
    /// same, and its numbers would mean other customers in another database.
    fn guessed(&self, member: Member, column: usize) -> Target {
        let (schema, table) = (&self.schemas[member.database], member.table(self.schemas));
        let (own, values) = (&table.columns[column], &table.sample.columns[column]);
        let is_integer = own.kind == Kind::Integer
            || matches!(own.kind, Kind::Untyped | Kind::Decimal)
                && values.filled > 0
                && values.all(|values| values.integers);
        let (own_group, is_id) = (self.places[&member].0, self.id(member) == [column]);
        let says_id = referred_to(&own.name);
        if says_id.is_none() && (is_id || !is_integer) {
            return Target::None;
        }
        let words = says_id.clone().unwrap_or_else(|| {
            let mut words = stems(&own.name);
            words.pop_if(|last| KEY_WORDS.contains(&last.as_str()));
            words
        });
        let endings = || (0..words.len()).map(|start| words[start..].concat());
        let group = endings().find_map(|name| self.named.get(&name).copied());
        let is_superior = SUPERIORS.iter().any(|word| words.last() == Some(&stem(word)));
        if is_id && (group == Some(own_group) || own.is_generated()) {
            return Target::None;
        }
        let group = group.or(is_superior.then_some(own_group));
        let target = group.and_then(|group| self.member_beside(group, member));
        // An invoice's own `invoice_no` refers to nothing.
        let is_own_number = self.named.get(&words.concat()) == Some(&own_group);
        let names_the_id = |target: Member| {
            let id = target.table(self.schemas).names_of(self.id(target)).concat();
            says_id.is_some() || !is_own_number && stems(&id).last() == stems(&own.name).last()
        };
        if let Some((group, target)) = group.zip(target)
            && self.id(target).len() == 1
            && names_the_id(target)
            && self.are_found(member, &[column], target)
        {
            return Target::Group { group, is_guessed: true };
        }
        // Without `_id`, only a table's whole name counts: `total_orders` is a count.
        let is_named = |other: &&Table| {
            let name = stems(other.own_name()).concat();
            endings().take(if says_id.is_some() { words.len() } else { 1 }).any(|ending| ending == name)
        };
        let holds_ids = |target: Member| {
            let ids = &target.table(self.schemas).sample.columns;
            self.id(target).iter().any(|&id| !ids[id].distinct().is_disjoint(&values.distinct()))
        };
        if is_id || is_own_number || !is_integer && !target.is_some_and(holds_ids) {
            return Target::None;
        }
        let seems = |table: &Table, fault: &str| {
            Target::Unusable(format!("it seems to refer to {}.{}, {fault}", schema.connection, table.name))
        };
        match (target, schema.tables.iter().find(is_named)) {
            (Some(target), _) if names_the_id(target) => {
                seems(target.table(self.schemas), "but some of its values are no IDs of that table")
            }
            (Some(_), Some(other)) => seems(other, "but no foreign key says by which column"),
            (None, Some(other)) => seems(other, "which is left out"),
            _ if suggests_reference(&own.name) => Target::Unusable(
                "it looks like a reference, but no foreign key says to which table, and its numbers may mean \
                 other rows in another database".into(),
            ),
            _ => Target::None,
        }
    }

    /// Whether the columns could hold IDs of the target's rows, as far as the samples show.
    fn are_found(&self, member: Member, columns: &[usize], target: Member) -> bool {
        let (table, theirs, id) = (member.table(self.schemas), target.table(self.schemas), self.id(target));
        let is_numeric = |table: &Table, column: usize| {
            let values = &table.sample.columns[column];
            (values.filled > 0).then(|| values.all(|values| values.numbers))
        };
        if !theirs.sample.is_whole {
            let differs = |(&own, &part)| {
                is_numeric(table, own).zip(is_numeric(theirs, part)).is_some_and(|(a, b)| a != b)
            };
            return !columns.iter().zip(id).any(differs);
        }
        let ids: HashSet<_> = (0..theirs.sample.rows).map(|row| theirs.sample.key(id, row)).collect();
        let values = (0..table.sample.rows).map(|row| table.sample.key(columns, row));
        // Many schemas write 0 for none.
        let zero = Digest::zero();
        let values: HashSet<_> = values.filter(|value| !value.is_empty() && *value != zero).collect();
        values.difference(&ids).count()
            <= (values.len() * PERCENT_DANGLING / 100).max(usize::from(values.len() > 1))
    }
}
