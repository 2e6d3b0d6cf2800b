//! Finds the tables of different databases that hold the same kind of thing.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{
    DiscoveryError,
    names::{plain, stem, stems, words},
    proposal::LeftOut,
    references::own_id,
    sample::Digest,
    schema::{Access, Kind, Schema, Table},
    triggers,
};

/// The tables in which migration tools note what they have done to one database.
const BOOKKEEPING: [&str; 13] = [
    "alembicversion",
    "arinternalmetadata",
    "databasechangelog",
    "databasechangeloglock",
    "djangomigrations",
    "doctrinemigrationversions",
    "efmigrationshistory",
    "flywayschemahistory",
    "knexmigrations",
    "knexmigrationslock",
    "migrations",
    "prismamigrations",
    "schemamigrations",
];
/// Fewer shared values than this say nothing of two tables or columns.
pub(super) const VALUES_BEYOND_CHANCE: usize = 2;

pub(super) struct Group {
    /// At most one of each database, in the order of the databases.
    pub members: Vec<Member>,
    /// How tables with different names were paired.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Member {
    pub database: usize,
    pub table: usize,
}

impl Member {
    pub fn table(self, schemas: &[Schema]) -> &Table {
        &schemas[self.database].tables[self.table]
    }

    pub fn title(self, schemas: &[Schema]) -> String {
        format!("{}.{}", schemas[self.database].connection, self.table(schemas).name)
    }
}

/// The tables that the user has named, if any.
pub(super) struct Wanted(Vec<String>);

impl Wanted {
    pub fn new(schemas: &[Schema], names: &[String]) -> Result<Self, DiscoveryError> {
        let tables =
            || schemas.iter().flat_map(|schema| schema.tables.iter().map(move |table| (schema, table)));
        let is_known = |name: &&String| tables().any(|(schema, table)| Self::names(name, schema, table));
        match names.iter().find(|name| !is_known(name)) {
            None => Ok(Self(names.into())),
            Some(name) => {
                let known: Vec<_> = tables().map(|(_, table)| table.name.as_str()).collect();
                Err(DiscoveryError::UnknownTable {
                    name: name.clone(),
                    remedy: crate::files::suggestion(name, &known),
                })
            }
        }
    }

    fn names(name: &str, schema: &Schema, table: &Table) -> bool {
        let name = name.strip_prefix(&format!("{}.", schema.connection)).unwrap_or(name);
        [&table.name, table.own_name()].iter().any(|own| stem(&plain(own)) == stem(&plain(name)))
    }

    fn has(&self, schema: &Schema, table: &Table) -> bool {
        self.0.iter().any(|name| Self::names(name, schema, table))
    }
}

/// Marks the tables that should not be kept in step, by what the catalog alone shows.
pub(super) fn set_aside(schemas: &mut [Schema], wanted: &Wanted) {
    for schema in schemas {
        let filled = triggers::trace(schema);
        for at in 0..schema.tables.len() {
            let (table, trigger) = (&schema.tables[at], filled.iter().find(|(table, _)| *table == at));
            let reason = match trigger {
                _ if !table.is_usable() => continue,
                _ if table.columns.is_empty() => "it has no columns that its user may see".into(),
                _ if wanted.has(schema, table) => continue,
                Some((_, owner)) => format!(
                    "a trigger on {owner} adds its rows, so copying them would double them. Name it in --tables to keep it in step all the same"
                ),
                None if BOOKKEEPING.contains(&plain(table.own_name()).as_str()) => {
                    "it records the migrations of its own database".into()
                }
                None => continue,
            };
            schema.tables[at].access = Access::None(reason);
        }
    }
}

/// Returns the groups, and the tables that are in none.
pub(super) fn find(schemas: &[Schema], wanted: &Wanted) -> (Vec<Group>, Vec<LeftOut>) {
    let mut groups = Vec::new();
    for database in 0..schemas.len() {
        Pairing::new(schemas, &mut groups, database).run();
    }
    let (mut kept, mut left_out, mut unwanted) = (Vec::new(), Vec::new(), Vec::new());
    for mut group in groups {
        let titles =
            |members: &[Member]| members.iter().map(|member| member.title(schemas)).collect::<Vec<_>>();
        let is_wanted = |member: &Member| wanted.has(&schemas[member.database], member.table(schemas));
        if !wanted.0.is_empty() && !group.members.iter().any(is_wanted) {
            unwanted.extend(titles(&group.members));
            continue;
        }
        let fault = |member: &Member| match &member.table(schemas).access {
            Access::None(reason) => Some(reason.clone()),
            _ => own_id(&schemas[member.database], member.table).is_none().then(|| {
                "it has no primary key and no unique columns, so its rows cannot be told apart".to_owned()
            }),
        };
        let faulty: Vec<_> = group.members.extract_if(.., |member| fault(member).is_some()).collect();
        let reasons = faulty.iter().filter_map(|member| Some((member.title(schemas), fault(member)?)));
        left_out.extend(reasons.map(|(title, reason)| LeftOut { names: vec![title], reason }));
        if group.members.len() >= schemas.len().min(2) {
            kept.push(group);
        } else if !group.members.is_empty() {
            let reason = match faulty.first() {
                Some(other) => format!("its counterpart {} is left out", other.title(schemas)),
                None => "no other database has a table with a like name or with the same values".into(),
            };
            left_out.push(LeftOut { names: titles(&group.members), reason });
        }
    }
    left_out.extend(
        (!unwanted.is_empty()).then(|| LeftOut { names: unwanted, reason: "it is not in --tables".into() }),
    );
    (kept, left_out)
}

/// Adds one database's tables to the groups of the databases before it.
struct Pairing<'p> {
    schemas: &'p [Schema],
    groups: &'p mut Vec<Group>,
    database: usize,
    /// The tables that are in no group yet.
    free: Vec<Member>,
}

impl<'p> Pairing<'p> {
    fn new(schemas: &'p [Schema], groups: &'p mut Vec<Group>, database: usize) -> Self {
        let free = (0..schemas[database].tables.len()).map(|table| Member { database, table }).collect();
        Self { schemas, groups, database, free }
    }

    fn run(mut self) {
        let schemas = self.schemas;
        let prefixes: Vec<_> = schemas.iter().map(common_prefix).collect();
        let own = |member: Member| member.table(schemas).own_name();
        self.by_key(None, |member| Some(plain(&member.table(schemas).name)));
        self.by_key(None, |member| Some(plain(own(member))));
        self.by_key(None, |member| Some(stem(&plain(own(member)))));
        // `tbl_posts_tags` and `tag_post` have the same words.
        self.by_key(None, |member| {
            let mut words = stems(own(member)).split_off(prefixes[member.database]);
            words.sort();
            Some(words.concat())
        });
        self.by_key(None, |member| Some(stem(&words(own(member))[prefixes[member.database]..].concat())));
        self.by_values();
        let places = self
            .groups
            .iter()
            .enumerate()
            .flat_map(|(at, group)| group.members.iter().map(move |m| (*m, at)));
        let places: HashMap<_, _> = places.collect();
        self.by_key(Some("they join the same tables"), |member| joined_groups(schemas, member, &places));
        let alone = |member| Group { members: vec![member], notes: Vec::new() };
        self.groups.extend(self.free.into_iter().map(alone));
    }

    /// The groups that have no table of this database yet.
    fn open_groups(&self) -> impl Iterator<Item = (usize, &Group)> {
        let is_open = |group: &Group| group.members.iter().all(|member| member.database != self.database);
        self.groups.iter().enumerate().filter(move |(_, group)| is_open(group))
    }

    /// Pairs a table with a group if each is the only one with their key.
    fn by_key(&mut self, reason: Option<&str>, key: impl Fn(Member) -> Option<String>) {
        let mut sides: BTreeMap<String, (Vec<usize>, Vec<Member>)> = BTreeMap::new();
        for (at, group) in self.open_groups() {
            let keys: HashSet<_> = group.members.iter().filter_map(|member| key(*member)).collect();
            keys.into_iter().for_each(|key| sides.entry(key).or_default().0.push(at));
        }
        for &member in &self.free {
            key(member).into_iter().for_each(|key| sides.entry(key).or_default().1.push(member));
        }
        for (groups, members) in sides.into_values() {
            if let (&[group], &[member]) = (&groups[..], &members[..]) {
                self.join(group, member, reason);
            }
        }
    }

    fn join(&mut self, at: usize, member: Member, reason: Option<&str>) {
        let group = &mut self.groups[at];
        if group.members.iter().any(|other| other.database == member.database) {
            return;
        }
        let titles = [group.members[0], member].map(|member| member.title(self.schemas));
        group.notes.extend(
            reason.map(|reason| format!("{} was paired with {}, because {reason}.", titles[0], titles[1])),
        );
        group.members.push(member);
        self.free.retain(|other| *other != member);
    }

    /// A list of subscribers shares its emails with the customers, and is another table. So most of the text
    /// columns must share their values, and neither table may have a rival.
    fn by_values(&mut self) {
        let schemas = self.schemas;
        let open =
            self.open_groups().map(|(at, group)| (at, telling_columns(group.members[0].table(schemas))));
        let open: Vec<_> = open.collect();
        let mut holders: HashMap<Digest, Vec<(usize, usize)>> = HashMap::default();
        for (at, (_, columns)) in open.iter().enumerate() {
            for (column, values) in columns.iter().enumerate() {
                values.iter().for_each(|value| holders.entry(*value).or_default().push((at, column)));
            }
        }
        let mut pairs = Vec::new();
        for &member in &self.free {
            let columns = telling_columns(member.table(schemas));
            let mut alike: BTreeMap<usize, HashSet<usize>> = BTreeMap::new();
            for (own, values) in columns.iter().enumerate() {
                let mut shared: HashMap<(usize, usize), usize> = HashMap::default();
                let found = values.iter().filter_map(|value| holders.get(value)).flatten();
                found.for_each(|holder| *shared.entry(*holder).or_default() += 1);
                shared.retain(|&(at, column), count| {
                    is_beyond_chance(*count, values.len().min(open[at].1[column].len()))
                });
                shared.keys().for_each(|(at, _)| _ = alike.entry(*at).or_default().insert(own));
            }
            let is_most = |at: usize, count: usize| count * 2 > columns.len().max(open[at].1.len());
            let fitting = alike.into_iter().filter(|(at, alike)| is_most(*at, alike.len()));
            pairs.extend(fitting.map(|(at, _)| (open[at].0, member)));
        }
        for &(group, member) in &pairs {
            if pairs.iter().filter(|(rival, other)| *rival == group || *other == member).count() == 1 {
                self.join(group, member, Some("most of their columns hold the same values"));
            }
        }
    }
}

/// Whether two columns share enough of their values to be taken for one. `possible` is the number of distinct
/// values in the one that has fewer.
pub(super) fn is_beyond_chance(shared: usize, possible: usize) -> bool {
    shared >= VALUES_BEYOND_CHANCE && shared * 2 >= possible
}

/// The distinct values of each text column whose values mostly differ.
fn telling_columns(table: &Table) -> Vec<HashSet<Digest>> {
    let columns = table.columns.iter().zip(&table.sample.columns);
    let texts = columns.filter(|(column, values)| {
        matches!(column.kind, Kind::Text | Kind::Untyped) && !values.all(|values| values.numbers)
    });
    let telling = texts.filter_map(|(_, values)| {
        let distinct = values.distinct();
        (distinct.len() * 2 > values.filled).then_some(distinct)
    });
    telling.collect()
}

/// The number of words, such as `tbl` or `wp`, with which all of a database's tables start.
fn common_prefix(schema: &Schema) -> usize {
    let names: Vec<_> = schema.tables.iter().map(|table| words(table.own_name())).collect();
    let is_common = |name: &Vec<String>| name.len() > 1 && name[0] == names[0][0];
    usize::from(names.iter().all(is_common) && (names.len() > 1 || names[0][0] == "tbl"))
}

/// For a table that holds only an ID and references, a key that names the groups that it refers to.
fn joined_groups(schemas: &[Schema], member: Member, groups: &HashMap<Member, usize>) -> Option<String> {
    let (schema, table) = (&schemas[member.database], member.table(schemas));
    let is_link = |at: usize| {
        table.foreign_keys.iter().any(|key| key.columns.contains(&at)) || table.columns[at].is_generated()
    };
    let group_of = |key| groups.get(&Member { table: schema.target_of(key)?.0, ..member }).copied();
    let mut targets: Vec<_> = table.foreign_keys.iter().map(group_of).collect::<Option<_>>()?;
    targets.sort_unstable();
    (targets.len() == 2 && targets[0] != targets[1] && (0..table.columns.len()).all(is_link))
        .then(|| format!("{targets:?}"))
}
