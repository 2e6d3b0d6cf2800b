//! A sample of a column's distinct values, which fits in as much memory as it is allowed.

use std::hash::BuildHasher;

use foldhash::{HashSet, quality::FixedState};

/// The hash is the same in every run, so that the same files give the same model.
pub(super) fn fingerprint(text: &str) -> u64 {
    FixedState::default().hash_one(text)
}

/// Keeps the fingerprints that start with `thinning` zero bits. Every set drops fingerprints by the same
/// rule, so two columns can still be compared after thinning: a value that one has kept is also kept by any
/// other that saw it and is thinned no further.
#[derive(Default)]
pub(super) struct DistinctValues {
    kept: HashSet<u64>,
    thinning: u32,
    pub has_repeats: bool,
}

/// How many of a column's values could be looked up in another, and how many were there.
pub(super) struct Overlap {
    pub tried: usize,
    pub found: usize,
}

impl DistinctValues {
    pub fn add(&mut self, fingerprint: u64) {
        if fingerprint.leading_zeros() >= self.thinning && !self.kept.insert(fingerprint) {
            self.has_repeats = true;
        }
    }

    pub fn size(&self) -> usize {
        self.kept.len()
    }

    /// Whether nothing has been dropped, so that `has_repeats` is certain.
    pub fn is_exact(&self) -> bool {
        self.thinning == 0
    }

    /// Halves the memory.
    pub fn thin(&mut self) {
        self.thinning += 1;
        self.kept.retain(|fingerprint| fingerprint.leading_zeros() >= self.thinning);
        self.kept.shrink_to_fit();
    }

    pub fn overlap(&self, other: &Self) -> Overlap {
        let comparable =
            || self.kept.iter().filter(|fingerprint| fingerprint.leading_zeros() >= other.thinning);
        Overlap {
            tried: comparable().count(),
            found: comparable().filter(|&kept| other.kept.contains(kept)).count(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn distinct(numbers: std::ops::Range<u32>) -> DistinctValues {
        let mut distinct = DistinctValues::default();
        numbers.for_each(|number| distinct.add(fingerprint(&number.to_string())));
        distinct
    }

    #[test]
    fn a_thinned_sketch_is_smaller_and_still_contains_its_subsets() {
        let mut ids = distinct(0..8000);
        ids.thin();
        ids.thin();
        assert!(!ids.is_exact() && ids.size() < 2500);
        let inside = distinct(0..400).overlap(&ids);
        assert!(inside.tried > 50 && inside.found == inside.tried);
        assert_eq!(distinct(8000..8400).overlap(&ids).found, 0);
    }
}
