//! Which rows and records have ever been joined, by a link or a merge. They stay related after a split.

use std::collections::BTreeMap;

use crate::truth::{Thing, Value};

/// A union-find forest, in which each thing points to an older one that it is related to.
#[derive(Default)]
pub struct Lineage(BTreeMap<Thing, Thing>);

impl Lineage {
    pub fn join(&mut self, one: Thing, other: Thing) {
        let (one, other) = (self.root(one), self.root(other));
        if one != other {
            self.0.insert(one.max(other), one.min(other));
        }
    }

    pub fn are_related(&self, one: Thing, other: Thing) -> bool {
        self.root(one) == self.root(other)
    }

    /// Whether the two may have meant the same at some time.
    pub fn are_alike(&self, one: Value, other: Value) -> bool {
        match (one, other) {
            (Value::Reference(one), Value::Reference(other)) => self.are_related(one, other),
            _ => one == other,
        }
    }

    fn root(&self, mut thing: Thing) -> Thing {
        while let Some(&parent) = self.0.get(&thing) {
            thing = parent;
        }
        thing
    }
}
