//! The keys that may have passed from one row to another, while a steward has yet to say.
//!
//! `MUG` may have become `MUG2`. The database has then also moved the variant `MUG|S` to `MUG2|S`, and its stock
//! `MUG|S|north` with it. The rows that have either key as a part of their IDs are left alone until that is settled.
//!
//! It is worse if `MUG` is in use again, or has been traded for `PEN`. Any child's ID or reference may then name
//! another thing than it did, and each entry that is settled changes which. So the children's flows stop.

use crosstie_model::Text;
use foldhash::HashSet;

use crate::{Cause, Entry, Record};

#[derive(Default)]
pub struct DoubtedKeys {
    keys: HashSet<Text>,
    /// The ID of an entry's row, where an old key is in use again.
    pub passed: Option<Text>,
}

impl DoubtedKeys {
    /// Adds the key of an entry's row, and those of the records that it may be.
    pub fn add<'r>(&mut self, entry: &Entry, candidates: impl Iterator<Item = &'r Record>) {
        let id = entry.identity.as_ref().map(|own| Text::from(own.id.trim()));
        let mut has_passed = entry.problem.cause == Cause::IdReused;
        for record in candidates {
            self.keys.extend(record.links_of(entry.source).map(|link| link.identity.id.trim().into()));
            has_passed |= record.lost_row(entry.source).is_some();
        }
        self.keys.extend(id.clone());
        self.passed = self.passed.take().or(id.filter(|_| has_passed));
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The doubted key that is among the parts of this ID, if any. It may have several parts itself.
    pub fn within<'i>(&self, id: &'i str) -> Option<&'i str> {
        if self.is_empty() {
            return None;
        }
        let (id, bars) = (id.trim(), || id.trim().match_indices('|').map(|(at, _)| at));
        let ends =
            |start| bars().chain([id.len()]).filter(move |&end| end > start).map(move |end| &id[start..end]);
        [0].into_iter().chain(bars().map(|at| at + 1)).flat_map(ends).find(|parts| self.keys.contains(*parts))
    }
}
