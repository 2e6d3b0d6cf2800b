//! The rows being learned from, and which of them share a key.

use fastrand::Rng;
use rayon::prelude::*;

use super::Sample;
use crate::{MAX_BLOCK_SIZE, Profile, keys::BlockingKey, shortlist};

pub(super) struct Corpus<'s> {
    pub sample: &'s Sample,
    pub profiles: Vec<Profile>,
}

/// The blocks of one key: the sets of rows that share a value of it, apart from sets that are too large.
pub(super) struct Blocks {
    rows: Vec<u32>,
    ends: Vec<u32>,
    /// How many keys were made, shared or not.
    pub filed: usize,
}

impl Blocks {
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.ends.len()).map(|index| self.get(index))
    }

    pub fn get(&self, index: usize) -> &[u32] {
        &self.rows
            [index.checked_sub(1).map_or(0, |before| self.ends[before]) as usize..self.ends[index] as usize]
    }
}

impl Corpus<'_> {
    pub fn len(&self) -> usize {
        self.profiles.len()
    }

    pub fn profile(&self, row: u32) -> &Profile {
        &self.profiles[row as usize]
    }

    pub fn source(&self, row: u32) -> u8 {
        self.sample.rows[row as usize].source
    }

    pub fn may_pair(&self, a: u32, b: u32) -> bool {
        a != b && !(self.sample.across_sources && self.source(a) == self.source(b))
    }

    /// Counts the pairs among these rows that could be the same thing.
    pub fn pairs_among(&self, rows: impl Iterator<Item = u32>) -> f64 {
        let (mut of_source, mut all, mut pairs) = ([0_u32; 256], 0, 0.0);
        for row in rows {
            let own = &mut of_source[usize::from(self.source(row))];
            pairs += f64::from(all - if self.sample.across_sources { *own } else { 0 });
            (*own, all) = (*own + 1, all + 1);
        }
        pairs
    }

    pub fn rows_of_smallest_source(&self) -> usize {
        let mut of_source = [0; 256];
        self.sample.rows.iter().for_each(|row| of_source[usize::from(row.source)] += 1);
        of_source.into_iter().filter(|&rows| rows > 0).min().unwrap_or(0)
    }

    pub fn random_pairs(&self, most: usize) -> Vec<(u32, u32)> {
        let (mut rng, rows) = (Rng::with_seed(1), self.len() as u32);
        let wanted = most.min(4 * self.pairs_among(0..rows) as usize);
        let drawn = std::iter::repeat_with(|| (rng.u32(..rows), rng.u32(..rows))).take(200 * wanted);
        drawn.filter(|&(a, b)| self.may_pair(a, b)).take(wanted).collect()
    }

    /// Makes the blocks of a key, and keeps those that have a wanted row.
    pub fn blocks(&self, key: BlockingKey, is_wanted: impl Fn(u32) -> bool) -> Blocks {
        let mut filed = Vec::with_capacity(self.len());
        for (profile, row) in self.profiles.iter().zip(0..) {
            key.emit(profile, &mut |hash| filed.push((hash, row)));
        }
        filed.sort_unstable();
        let mut blocks = Blocks { rows: Vec::new(), ends: Vec::new(), filed: filed.len() };
        for block in filed.chunk_by(|a, b| a.0 == b.0) {
            if (2..=MAX_BLOCK_SIZE).contains(&block.len()) && block.iter().any(|&(_, row)| is_wanted(row)) {
                blocks.rows.extend(block.iter().map(|&(_, row)| row));
                blocks.ends.push(blocks.rows.len() as u32);
            }
        }
        blocks
    }
}

/// Each row's blocks, over several keys.
pub(super) struct BlocksByRow<'b> {
    blocks: &'b [Blocks],
    /// Each entry is a row, the index of a key, and the index of a block of that key. They are sorted.
    memberships: Vec<(u32, u8, u32)>,
}

impl<'b> BlocksByRow<'b> {
    pub fn new(blocks: &'b [Blocks], is_wanted: impl Fn(u32) -> bool) -> Self {
        let mut memberships = Vec::new();
        for (of_key, key) in blocks.iter().zip(0..) {
            for (block, index) in of_key.iter().zip(0..) {
                memberships.extend(block.iter().filter(|&&row| is_wanted(row)).map(|&row| (row, key, index)));
            }
        }
        memberships.par_sort_unstable();
        Self { blocks, memberships }
    }

    /// The row's blocks, each with the index of its key.
    pub fn blocks_of(&self, row: u32) -> impl Iterator<Item = (u8, &'b [u32])> {
        let own = self.memberships[self.memberships.partition_point(|one| one.0 < row)..]
            .iter()
            .take_while(move |one| one.0 == row);
        own.map(|&(_, key, index)| (key, self.blocks[usize::from(key)].get(index as usize)))
    }

    pub fn shortlist(&self, corpus: &Corpus, row: u32) -> Vec<u32> {
        shortlist(self.blocks_of(row).map(|(_, block)| block), |other| corpus.may_pair(row, other))
    }
}
