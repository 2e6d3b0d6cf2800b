//! What really happened, as only the simulation can know it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::setup::{Field, Kind};

/// Something in the real world, of which each system should end up with one row.
/// Where stewards merge and split there is no such truth, and each row and each record is a thing of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thing {
    pub kind: Kind,
    pub number: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Empty,
    /// No two edits write the same text.
    Text(i64),
    Reference(Thing),
}

pub struct Edit {
    pub thing: Thing,
    pub field: Field,
    /// What the user saw there.
    pub over: Value,
    pub value: Value,
    pub author: Author,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// Of the system at this place.
    User(usize),
    Steward,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It must survive, or be accounted for.
    Owed,
    /// Its own system let a write overwrite it before the hub had heard of it.
    OverwrittenUnheard,
    /// A write of the same value crossed it, and the hub cannot tell it from that write's echo.
    SameAsCrossingWrite,
    /// A steward's change to an entity in quarantine, for which the row's next edit is newer news.
    Correction,
    /// Its row was deleted before the hub had heard of it.
    DeletedUnheard,
    /// An empty value that clears nothing, or a system's own doing. It may still count in a ranking.
    Blank,
}

#[derive(Default)]
pub struct Truth {
    pub things: Vec<Thing>,
    /// Those that users entered in more than one system.
    pub entered_twice: BTreeSet<Thing>,
    /// At any time, though a steward may have restored it since.
    pub deleted: BTreeSet<Thing>,
    pub edits: Vec<Edit>,
}

impl Truth {
    pub fn new_thing(&mut self, kind: Kind) -> Thing {
        let thing = Thing { kind, number: self.things.len() };
        self.things.push(thing);
        thing
    }

    pub fn thing_named(&self, name: &str) -> Option<Thing> {
        self.things.get(name.rsplit_once('#')?.1.parse::<usize>().ok()?).copied()
    }

    /// Every edit of the same field of the same thing.
    pub fn beside(&self, edit: &Edit) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|other| (other.thing, other.field) == (edit.thing, edit.field))
    }

    pub fn excuse(&mut self, thing: Thing, field: Field, value: Value, standing: Standing) {
        let same = |edit: &&mut Edit| {
            (edit.thing, edit.field, edit.value, edit.standing) == (thing, field, value, Standing::Owed)
        };
        self.edits.iter_mut().filter(same).for_each(|edit| edit.standing = standing);
    }
}

impl Value {
    pub fn of_text(text: &str) -> Option<Self> {
        text.strip_prefix('v')?.parse().ok().map(Self::Text)
    }
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.kind.name(), self.number)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("empty"),
            Self::Text(number) => write!(f, "v{number}"),
            Self::Reference(thing) => thing.fmt(f),
        }
    }
}

/// How often each thing happened, which shows that a run reached what it was meant to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub BTreeMap<String, u64>);

impl Tally {
    pub(crate) fn count(&mut self, what: &str, times: u64) {
        *self.0.entry(what.into()).or_default() += times;
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, &times)| self.count(what, times));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, times)| writeln!(f, "{times:>10} {what}"))
    }
}
