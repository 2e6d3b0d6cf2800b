//! The keys that may have passed from one row to another, while a steward has yet to say.
//!
//! `MUG` and `PEN` may have traded their keys. The database has then also moved the variant `MUG|S` to `PEN|S`, and its
//! stock `MUG|S|north` with it. So no ID that has such a key as a part is known to name the row that it did. Those rows
//! are neither taken in nor written to until the doubt is settled.

use crosstie_model::Text;
use foldhash::HashSet;

use crate::{Entry, Record};

#[derive(Default)]
pub struct DoubtedKeys(HashSet<Text>);

impl DoubtedKeys {
    /// Adds the key of an entry's row, and each key that the records which it may be have had.
    pub fn add<'r>(&mut self, entry: &Entry, candidates: impl Iterator<Item = &'r Record>) {
        self.0.extend(entry.identity.iter().map(|own| own.id.trim().into()));
        for record in candidates {
            self.0.extend(record.links_of(entry.source).map(|link| link.identity.id.trim().into()));
            let former = record.former_links.iter().filter(|(source, _)| *source == entry.source);
            self.0.extend(former.map(|(_, key)| key.clone()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The doubted key that is among the parts of this ID, if any. It may have several parts itself.
    pub fn within<'i>(&self, id: &'i str) -> Option<&'i str> {
        if self.is_empty() {
            return None;
        }
        let (id, bars) = (id.trim(), || id.trim().match_indices('|').map(|(at, _)| at));
        let ends =
            |start| bars().chain([id.len()]).filter(move |&end| end > start).map(move |end| &id[start..end]);
        [0].into_iter().chain(bars().map(|at| at + 1)).flat_map(ends).find(|parts| self.0.contains(*parts))
    }
}
