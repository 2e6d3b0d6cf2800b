//! What really happened, as only the simulation can know it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::{Value as Json, json};

use crate::{
    setup::{Field, Kind},
    system::Tick,
};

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
    /// No two edits write the same text, nor one that begins with another's.
    Text(i64),
    Reference(Thing),
}

/// One change that a user or a steward made to one field.
pub struct Edit {
    pub thing: Thing,
    pub field: Field,
    /// What the user saw there.
    pub over: Value,
    pub value: Value,
    pub author: Author,
    pub status: EditStatus,
    pub at: Tick,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// A user of the system with this index.
    User(usize),
    Steward,
}

/// Whether the checker may demand that an edit survives, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditStatus {
    /// It must survive, or be accounted for.
    MustSurvive,
    /// Its own system let a write overwrite it before the hub had heard of it.
    OverwrittenUnheard,
    /// A write of the same value crossed it, and the hub cannot tell it from that write's echo.
    SameAsCrossingWrite,
    /// A steward's correction to an entity in quarantine. The row's next edit is newer, and may replace it.
    Correction,
    /// Its row was deleted before the hub had heard of it.
    DeletedUnheard,
    /// An empty value that clears nothing, or a change that a system made by itself. It may still count in a
    /// ranking.
    Blank,
    /// No edit, but the echo of a create that came before its acknowledgement. It counts only in a ranking.
    EarlyEcho,
}

#[derive(Default)]
pub struct Truth {
    pub things: Vec<Thing>,
    /// Those that users entered in more than one system.
    pub entered_twice: BTreeSet<Thing>,
    /// The things that have been deleted at any time, even if a steward has restored them since.
    pub deleted: BTreeSet<Thing>,
    pub edits: Vec<Edit>,
    /// Each thing that a user deleted, with that user's system.
    pub deletes: Vec<(Thing, usize)>,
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
    pub fn edits_of_same_field(&self, edit: &Edit) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|other| (other.thing, other.field) == (edit.thing, edit.field))
    }

    /// Gives the edits that wrote this value a reason why they need not survive.
    pub fn excuse(&mut self, thing: Thing, field: Field, value: Value, status: EditStatus) {
        let same = |edit: &&mut Edit| {
            (edit.thing, edit.field, edit.value, edit.status)
                == (thing, field, value, EditStatus::MustSurvive)
        };
        self.edits.iter_mut().filter(same).for_each(|edit| edit.status = status);
    }
}

impl Value {
    pub fn of_text(text: &str) -> Option<Self> {
        text.strip_prefix('v')?.strip_suffix('x')?.parse().ok().map(Self::Text)
    }
}

impl Edit {
    /// Whether it keeps a lower-ranked source from setting the field. A text field that was never filled in does
    /// not.
    pub fn counts_in_ranking(&self) -> bool {
        self.status != EditStatus::Blank
            || self.over != Value::Empty
            || self.field.target(self.thing.kind).is_some()
    }
}

/// A value as a list field has it. A text gains a second item, so that a list which loses one is noticed.
pub fn as_list(field: Field, item: Json) -> Json {
    match item.as_str() {
        _ if item.is_null() => item,
        Some(text) if field == Field::Note => json!([text, format!("and {text}")]),
        _ => json!([item]),
    }
}

/// A value as it was before a system turned it into capitals. Only conflicts and entries may show it so.
pub fn untidied(shown: &Json) -> Json {
    shown.as_str().map_or_else(|| shown.clone(), |text| json!(text.to_lowercase()))
}

/// The item that a list stands for. Any other value stands for itself, and so does a list that nobody made.
pub fn item_of(shown: &Json) -> &Json {
    match shown.as_array().map(Vec::as_slice) {
        Some([]) => &Json::Null,
        Some([only]) if only.as_str().and_then(Value::of_text).is_none() => only,
        Some([first, _]) if *shown == as_list(Field::Note, first.clone()) => first,
        _ => shown,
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
            Self::Text(number) => write!(f, "v{number}x"),
            Self::Reference(thing) => thing.fmt(f),
        }
    }
}

/// How often each kind of event happened. It shows that a run reached the cases that it was meant to.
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
