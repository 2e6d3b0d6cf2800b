//! Updates that would have changed a row's key, and that failed in a way which leaves open whether they did.
//!
//! We set `sku` in the price `a|1` to 2, and get a 500 although the system has done it. A user then sets it to 3
//! elsewhere. The next update would look for the row under `a|1` and `a|3`, so `a|2` has to be remembered.

use std::{ops::Range, time::Duration};

use crosstie_model::{Moment, Text};
use minicbor::{Decode, Encode};

use super::LONGEST_WRITE;

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct UnsureKeys(#[n(0)] Vec<UnsureKey>);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
struct UnsureKey {
    #[n(0)]
    old: Text,
    #[n(1)]
    new: Text,
    /// If the change is made at all, it shows by then.
    #[n(2)]
    shown_by: Moment,
}

impl UnsureKeys {
    pub fn note(&mut self, changes: impl Iterator<Item = (Text, Text)>, now: Moment, lag: Duration) {
        let shown_by = now.after(lag + LONGEST_WRITE);
        self.0.extend(changes.map(|(old, new)| UnsureKey { old, new, shown_by }));
        self.0.sort_by(|a, b| (&a.old, &a.new, b.shown_by).cmp(&(&b.old, &b.new, a.shown_by)));
        self.0.dedup_by(|a, b| (&a.old, &a.new) == (&b.old, &b.new));
    }

    /// Each change as its old and its new ID, sorted.
    pub fn all(&self) -> impl Iterator<Item = (Text, Text)> {
        self.0.iter().map(|one| (one.old.clone(), one.new.clone()))
    }

    /// The changes of this row.
    pub fn of(&self, id: &Text) -> impl Iterator<Item = (Text, Text)> {
        self.0[self.range_of(id)].iter().map(|one| (one.old.clone(), one.new.clone()))
    }

    fn range_of(&self, id: &Text) -> Range<usize> {
        self.0.partition_point(|one| one.old < *id)..self.0.partition_point(|one| one.old <= *id)
    }

    /// The row has left this ID.
    pub fn forget(&mut self, id: &Text) {
        self.0.drain(self.range_of(id));
    }

    /// This row's changes have been looked for, in a search that began at this time.
    pub fn forget_shown_of(&mut self, id: &Text, asked_at: Moment) {
        self.0.extract_if(self.range_of(id), |one| one.shown_by <= asked_at).for_each(drop);
    }

    /// All of them have been looked for, in a search that began at this time.
    pub fn forget_shown(&mut self, asked_at: Moment) {
        self.0.retain(|one| asked_at < one.shown_by);
    }
}
