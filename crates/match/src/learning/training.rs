//! The pairs that weights are learned from, and the choice of keys to store.
//!
//! Only pairs with an *anchor* are taken. In a small sample every row is one, and in a large one some thousands are,
//! so that training costs the same whatever the size.

use fastrand::Rng;
use rayon::prelude::*;

use super::{
    columns::ColumnStats,
    corpus::{BlocksByRow, Corpus},
};
use crate::{MAX_BLOCK_SIZE, cell::Agreement, keys::BlockingKey, weights::Weights};

const MAX_ANCHORS: usize = 8000;
const PAIRS_PER_ROW: f64 = 100.0;
/// Only this many columns are paired into keys. With a key for each column and one for its words, the number
/// of keys then fits the bits of a `u128`.
const MAX_PAIRED_COLUMNS: usize = 12;
const MAX_STORED_KEYS: usize = 12;

pub(super) struct Pair {
    pub rows: (u32, u32),
    /// How many of all the sample's pairs it stands for.
    pub stands_for: f32,
    /// A bit for each of the possible keys that the rows share.
    keys: u128,
}

pub(super) struct Training {
    pub pairs: Vec<Pair>,
    /// The agreement of each pair in each column, one pair after another.
    pub agreements: Vec<Agreement>,
    /// Each possible key, and how many index entries it would make.
    keys: Vec<(BlockingKey, usize)>,
}

fn possible_keys(column_stats: &[ColumnStats]) -> Vec<BlockingKey> {
    let mut paired: Vec<_> = (0..column_stats.len()).collect();
    paired.sort_by(|&a, &b| column_stats[b].information().total_cmp(&column_stats[a].information()));
    paired.truncate(MAX_PAIRED_COLUMNS);
    let pairs = paired
        .iter()
        .flat_map(|&a| paired.iter().filter(move |&&b| a < b).map(move |&b| BlockingKey::Pair(a, b)));
    let words = (0..column_stats.len())
        .filter(|&column| column_stats[column].mean_words >= 1.5)
        .map(BlockingKey::Word);
    (0..column_stats.len()).map(BlockingKey::Value).chain(pairs).chain(words).collect()
}

impl Training {
    pub fn gather(corpus: &Corpus, column_stats: &[ColumnStats]) -> Self {
        let (mut rng, share) = (Rng::with_seed(2), (MAX_ANCHORS as f64 / corpus.len() as f64).min(1.0));
        let anchors: Vec<_> = (0..corpus.len()).map(|_| rng.f64() < share).collect();
        let (is_anchor, keys) = (|row: u32| anchors[row as usize], possible_keys(column_stats));
        let blocks: Vec<_> = keys.par_iter().map(|&key| corpus.blocks(key, is_anchor)).collect();

        let mut pairs_by_size = [0.0; MAX_BLOCK_SIZE + 1];
        for block in blocks.iter().flat_map(|blocks| blocks.iter()) {
            let anchored = block.iter().filter(|&&row| is_anchor(row)).count() as f64 / block.len() as f64;
            pairs_by_size[block.len()] += corpus.pairs_among(block.iter().copied()) * anchored / share;
        }
        let fits =
            |size: &usize| pairs_by_size[..=*size].iter().sum::<f64>() <= PAIRS_PER_ROW * corpus.len() as f64;
        let largest = (4..=MAX_BLOCK_SIZE).take_while(fits).last().unwrap_or(3);

        let by_row = BlocksByRow::new(&blocks, is_anchor);
        let pairs_of = |row: u32| {
            let is_ours = |other: u32| corpus.may_pair(row, other) && (row < other || !is_anchor(other));
            let mut met = Vec::new();
            for (key, block) in by_row.blocks_of(row).filter(|(_, block)| block.len() <= largest) {
                met.extend(block.iter().filter(|&&other| is_ours(other)).map(|&other| (other, key)));
            }
            met.sort_unstable();
            let pair = |same: &[(u32, u8)]| Pair {
                rows: (row, same[0].0),
                stands_for: (if is_anchor(same[0].0) { 1.0 } else { 0.5 } / share) as f32,
                keys: same.iter().fold(0, |keys, (_, key)| keys | 1 << key),
            };
            met.chunk_by(|a, b| a.0 == b.0).map(pair).collect::<Vec<_>>()
        };
        let pairs: Vec<_> = (0..corpus.len() as u32)
            .into_par_iter()
            .filter(|&row| is_anchor(row))
            .flat_map_iter(pairs_of)
            .collect();
        let agreements = pairs
            .par_iter()
            .flat_map_iter(|pair| corpus.profile(pair.rows.0).agreements(corpus.profile(pair.rows.1)))
            .collect();
        Self {
            pairs,
            agreements,
            keys: keys.into_iter().zip(blocks.iter().map(|blocks| blocks.filed)).collect(),
        }
    }

    /// Chooses keys greedily, each time the one that finds the most new matches for the least comparing and
    /// storing.
    pub fn choose_keys(&self, weights: &Weights) -> Vec<BlockingKey> {
        // Pairs that would be reviewed must be found too, so each counts as 3 bits likelier than it is.
        let likelihood = |agreements| 1.0 - 1.0 / (1.0 + 8.0 * weights.odds(agreements));
        let pairs = self.pairs.par_iter().zip(self.agreements.par_chunks(weights.levels.len()));
        let mut unmet: Vec<_> =
            pairs.map(|(pair, agreements)| (pair.keys, pair.stands_for, likelihood(agreements))).collect();
        let all: f64 = unmet.iter().map(|&(_, stands_for, p)| f64::from(stands_for * p)).sum();
        let mut chosen = Vec::new();
        while chosen.len() < MAX_STORED_KEYS {
            let mut gains: Vec<_> = self.keys.iter().map(|&(_, filed)| (0.0, filed as f64)).collect();
            for &(mut keys, stands_for, p) in &unmet {
                while keys != 0 {
                    let (matches, cost) = &mut gains[keys.trailing_zeros() as usize];
                    (*matches, *cost, keys) = (
                        *matches + f64::from(stands_for * p),
                        *cost + f64::from(stands_for),
                        keys & (keys - 1),
                    );
                }
            }
            let useful = gains.iter().enumerate().filter(|(_, (matches, _))| *matches > all * 0.0002);
            let Some((best, _)) = useful.max_by(|(_, a), (_, b)| (a.0 / a.1).total_cmp(&(b.0 / b.1))) else {
                break;
            };
            chosen.push(self.keys[best].0);
            unmet.retain(|(keys, ..)| keys & 1 << best == 0);
        }
        chosen.push(BlockingKey::Whole);
        chosen
    }
}
