//! Finds the records that a row of unknown origin may be a copy of.
//!
//! Such a row was written by another hub, or by this one before it was restored. Unless most of it has been edited
//! since, it still shares most values with its record. That is reason enough to hold a create back, but never to
//! make a link.

use crosstie_model::{
    RecordId,
    flow::{ChildRows, Path},
};
use foldhash::HashMap;
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_64;

/// A value that more rows than this have in common, such as a country, identifies none of them.
const MAX_ALIKE: usize = 100;

/// The values of a row or a record that are not blank, each as a hash of its field's name and a hash of the value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(Vec<(u64, u64)>);

impl Fingerprint {
    pub fn of<N: AsRef<str>>(values: impl Iterator<Item = (N, Json)>) -> Self {
        let hashed = values.filter(|(_, value)| !value.is_null()).filter_map(|(name, value)| {
            let text = crosstie_match::fold(&value.as_str().map_or_else(|| value.to_string(), String::from))
                .to_string();
            (!text.is_empty()).then(|| (xxh3_64(name.as_ref().as_bytes()), xxh3_64(text.as_bytes())))
        });
        Self(crate::index::sorted_set(hashed.collect()))
    }

    /// For each field in which both have a value, whether the values are the same.
    fn agreements(&self, other: &Self) -> Vec<bool> {
        let theirs = |name| other.0.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
        self.0.iter().filter_map(|&(name, value)| Some(theirs(name)? == value)).collect()
    }

    fn overlap(&self, other: &Self) -> Overlap {
        let both = self.agreements(other);
        let shared = both.iter().filter(|&&is_same| is_same).count();
        Overlap { shared, is_strong: shared * 2 >= both.len() }
    }
}

/// How much two fingerprints have in common. A greater one is a closer likeness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Overlap {
    /// They share at least half of the values that both have.
    pub is_strong: bool,
    shared: usize,
}

/// The records that one row may be a copy of.
#[derive(Default)]
pub struct CandidateOriginals {
    best: Overlap,
    records: Vec<RecordId>,
    /// For each of the row's values that some record shares, that record, unless there are several.
    sharers: HashMap<(u64, u64), Option<RecordId>>,
}

impl CandidateOriginals {
    pub fn offer(&mut self, record: RecordId, values: &Fingerprint, row: &Fingerprint) {
        let overlap = row.overlap(values);
        if overlap > self.best {
            (self.best, self.records) = (overlap, Vec::new());
        }
        self.records.extend((overlap == self.best).then_some(record));
        for &value in values.0.iter().filter(|value| row.0.contains(value)) {
            self.sharers.entry(value).and_modify(|only| *only = None).or_insert(Some(record));
        }
    }

    /// The records that are most like the row. If even those have little in common with it, a record counts only if
    /// it alone is the closest, or it alone shares one of the row's values.
    pub fn records(&self) -> Vec<RecordId> {
        let best = self.records.iter().filter(|_| self.best.is_strong || self.records.len() == 1);
        let only_sharers = self.sharers.values().flatten().filter(|_| !self.best.is_strong);
        crate::index::sorted_set(best.chain(only_sharers).copied().collect())
    }
}

/// Whether a row that has lost its key is now something else. An admin may have edited the key of the right row.
/// Its values then still equal the payload's, apart from the one that the write is about to change.
pub fn is_unrelated_row(key_field: &Path, row: &Json, payload: &Json) -> bool {
    let features = |values: &Json| {
        let members = values
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| *name != key_field.root() && !ChildRows::is_name(name));
        Fingerprint::of(members.map(|(name, value)| (name, value.clone())))
    };
    let agreements = features(row).agreements(&features(payload));
    let differing = agreements.iter().filter(|&&is_same| !is_same).count();
    differing > 1 || differing == agreements.len()
}

/// Rows that can be searched by likeness. Each is known by its index, in the order in which they were added.
#[derive(Default)]
pub struct LookalikeIndex {
    rows: Vec<Fingerprint>,
    by_value: HashMap<(u64, u64), Vec<usize>>,
    by_all_values: HashMap<Fingerprint, usize>,
}

impl LookalikeIndex {
    pub fn add(&mut self, row: Fingerprint) {
        let index = self.rows.len();
        row.0.iter().for_each(|&value| self.by_value.entry(value).or_default().push(index));
        self.by_all_values.insert(row.clone(), index);
        self.rows.push(row);
    }

    pub fn row(&self, index: usize) -> &Fingerprint {
        &self.rows[index]
    }

    /// The overlap and the index of the row that is most like the record.
    pub fn nearest(&self, record: &Fingerprint) -> Option<(Overlap, usize)> {
        let sharing = record
            .0
            .iter()
            .filter_map(|value| self.by_value.get(value))
            .filter(|rows| rows.len() <= MAX_ALIKE);
        let candidates =
            sharing.flatten().chain(self.by_all_values.get(record).filter(|_| !record.0.is_empty()));
        candidates.map(|&index| (self.rows[index].overlap(record), index)).max()
    }
}
