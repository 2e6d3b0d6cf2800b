//! Which rows and records have ever been one, by a link or a merge. A split does not end that.

use std::collections::BTreeMap;

use crate::truth::{Thing, Value};

/// Each thing leads to an older one of its family.
#[derive(Default)]
pub struct Kin(BTreeMap<Thing, Thing>);

impl Kin {
    pub fn join(&mut self, one: Thing, other: Thing) {
        let (one, other) = (self.eldest(one), self.eldest(other));
        if one != other {
            self.0.insert(one.max(other), one.min(other));
        }
    }

    pub fn are_kin(&self, one: Thing, other: Thing) -> bool {
        self.eldest(one) == self.eldest(other)
    }

    /// Whether the two may have meant the same at some time.
    pub fn are_alike(&self, one: Value, other: Value) -> bool {
        match (one, other) {
            (Value::Reference(one), Value::Reference(other)) => self.are_kin(one, other),
            _ => one == other,
        }
    }

    fn eldest(&self, mut thing: Thing) -> Thing {
        while let Some(&elder) = self.0.get(&thing) {
            thing = elder;
        }
        thing
    }
}
