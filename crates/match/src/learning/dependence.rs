//! Finds columns that agree because another does, so that one fact is not counted twice.

use fastrand::Rng;
use rayon::prelude::*;

use super::{corpus::Corpus, estimation::Rates};
use crate::{Level, matcher::MAX_COLUMNS, weights::Weights};

const MAX_PAIRS: usize = 20_000;
/// A column that agrees by chance less often than this can tell things apart.
const DISTINCTIVE: f64 = 0.01;
const COARSE: f64 = 0.003;

#[derive(Debug)]
pub(super) struct Dependence {
    pub column: usize,
    pub finer: usize,
    /// How often the column agrees between different things that are equal in the finer one.
    pub rate: f64,
}

/// Random pairs that are equal in a column.
fn equal_in(corpus: &Corpus, column: usize) -> Vec<(u32, u32)> {
    let filed =
        (0..corpus.len() as u32).filter_map(|row| Some((corpus.profile(row).cell(column)?.hash, row)));
    let (mut filed, mut rng): (Vec<_>, _) = (filed.collect(), Rng::with_seed(3));
    filed.sort_unstable();
    let blocks = || filed.chunk_by(|a, b| a.0 == b.0);
    let share = (MAX_PAIRS as f64
        / blocks().map(|block| block.len() * (block.len() - 1) / 2).sum::<usize>() as f64)
        .min(1.0);
    let mut pairs = Vec::new();
    for block in blocks() {
        for _ in 0..((block.len() * (block.len() - 1) / 2) as f64 * share + rng.f64()) as usize {
            let first = rng.usize(..block.len());
            pairs.push((block[first].1, block[(first + rng.usize(1..block.len())) % block.len()].1));
        }
    }
    pairs
}

impl Dependence {
    pub fn find(corpus: &Corpus, u: &Rates, starting: &Weights) -> Vec<Self> {
        let chance = |column: usize| u[column][0] + u[column][1];
        let under = |finer: usize| {
            let coarser: Vec<_> = (0..u.len())
                .filter(|&column| chance(column) >= COARSE && chance(column) > chance(finer))
                .collect();
            // Each tally starts with twenty pairs that agree only by chance, so that a few real pairs cannot
            // show a dependence.
            let mut tallies: Vec<_> = coarser.iter().map(|&column| (20.0 * chance(column), 20.0)).collect();
            for (a, b) in if coarser.is_empty() { Vec::new() } else { equal_in(corpus, finer) } {
                let (agreements, mut bits): (Vec<_>, _) =
                    (corpus.profile(a).agreements(corpus.profile(b)).collect(), [0.0; MAX_COLUMNS]);
                starting.weigh(&agreements, &mut bits);
                for (&column, (agreeing, all)) in coarser.iter().zip(&mut tallies) {
                    let others = || (0..u.len()).filter(|&other| other != column && other != finer);
                    let are_different = others().any(|other| bits[other] < -2.0)
                        && others()
                            .filter(|&other| chance(other) < DISTINCTIVE)
                            .map(|other| bits[other])
                            .sum::<f32>()
                            < 0.0;
                    if are_different && agreements[column].level != Level::MISSING {
                        (*agreeing, *all) =
                            (*agreeing + f64::from(u8::from(agreements[column].level.agrees())), *all + 1.0);
                    }
                }
            }
            let found = coarser.into_iter().zip(tallies).map(|(column, (agreeing, all))| Self {
                column,
                finer,
                rate: agreeing / all,
            });
            found.filter(|one| one.rate >= (chance(one.column) + 1.0) / 2.0).collect::<Vec<_>>()
        };
        (0..u.len()).into_par_iter().flat_map_iter(under).collect()
    }
}
