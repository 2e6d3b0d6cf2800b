//! Learns weights by expectation maximisation. `m` is a level's rate among matches, and `u` its rate by chance.

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    Decision,
    corpus::Corpus,
    dependence::Dependence,
    likeness::Likeness,
    training::{Pair, Training},
};
use crate::{
    cell::{Agreement, Cell, LEVELS, Level},
    weights::{Cap, Weights},
};

pub(super) type Rates = Vec<[f64; LEVELS]>;

const STARTING_M: [f64; LEVELS] = [0.6, 0.1, 0.05, 0.05, 0.04, 0.03, 0.03, 0.1];
const RANDOM_PAIRS: usize = 200_000;
/// This many pairs at the rates of chance are added to the matches, which keeps a rare level's `m` near its
/// `u`.
const SMOOTHING: f64 = 10.0;
const ROUNDS: std::ops::Range<usize> = 5..25;
const CERTAIN: f32 = 1e18;

fn shares(counts: [f64; LEVELS]) -> [f64; LEVELS] {
    counts.map(|count| count / counts.iter().sum::<f64>())
}

fn chance_rates(corpus: &Corpus, columns: usize) -> Rates {
    let pairs = corpus.random_pairs(RANDOM_PAIRS);
    let rates = (0..columns).into_par_iter().map(|column| {
        let mut counts = [0.5; LEVELS];
        for &(a, b) in &pairs {
            count(
                &mut counts,
                Cell::compare(corpus.profile(a).cell(column), corpus.profile(b).cell(column)),
                1.0,
            );
        }
        shares(counts)
    });
    rates.collect()
}

fn count(counts: &mut [f64; LEVELS], agreement: Agreement, pairs: f64) {
    if agreement.level != Level::MISSING {
        counts[usize::from(agreement.level.0)] += pairs;
    }
}

/// All that is fixed before the first round.
pub(super) struct Estimator<'e> {
    corpus: &'e Corpus<'e>,
    training: &'e Training,
    u: Rates,
    dependences: Vec<Dependence>,
    pub likeness: Likeness,
}

impl<'e> Estimator<'e> {
    pub fn new(corpus: &'e Corpus, training: &'e Training, columns: usize) -> Self {
        let u = chance_rates(corpus, columns);
        let likeness = Likeness::of(&u, training, corpus.len());
        let mut estimator = Self { corpus, training, u, dependences: Vec::new(), likeness };
        estimator.dependences = Dependence::find(corpus, &estimator.u, &estimator.starting_weights());
        estimator
    }

    fn weights(&self, m: &Rates, matches: f64) -> Weights {
        let of_column = |(m, u): (&[f64; LEVELS], &[f64; LEVELS])| {
            std::array::from_fn(|level| (m[level] / if level == 0 { 1.0 } else { u[level] }).log2() as f32)
        };
        let cap = |&Dependence { column, finer, rate }: &Dependence| Cap {
            column,
            finer,
            most: ((m[column][0] + m[column][1]) / rate).log2().max(0.0) as f32,
        };
        let others = (self.corpus.pairs_among(0..self.corpus.len() as u32) - matches).max(1.0);
        Weights {
            prior: (matches.max(0.5) / others).log2().min(0.0) as f32,
            levels: m.iter().zip(&self.u).map(of_column).collect(),
            caps: self.dependences.iter().map(cap).collect(),
        }
    }

    pub fn starting_weights(&self) -> Weights {
        self.weights(&vec![STARTING_M; self.u.len()], self.corpus.len() as f64 / 4.0)
    }

    /// The weights for a sample with no duplicates to learn from. They assume that matches are rare, and
    /// nearly equal.
    pub fn cautious_weights(&self) -> Weights {
        let blend = |u: &[f64; LEVELS]| {
            shares(std::array::from_fn(|level| {
                [0.9, 0.08].get(level).unwrap_or(&0.0) + 0.002 * u[level] + 1e-5
            }))
        };
        self.weights(&self.u.iter().map(blend).collect(), 1.0)
    }

    pub fn learned_weights(&self) -> Weights {
        let (corpus, columns) = (self.corpus, self.u.len());
        let mut decided = HashMap::default();
        for &Decision { rows: (a, b), is_same } in &corpus.sample.decisions {
            decided.extend([((a, b), is_same), ((b, a), is_same)]);
        }
        let pairs = self.training.pairs.iter().zip(self.training.agreements.chunks(columns));
        let weighted_pairs: Vec<_> = pairs
            .map(|(pair, agreements)| WeightedPair {
                pair,
                agreements,
                decided: decided.get(&pair.rows).copied(),
                influence: self.likeness.influence(agreements),
            })
            .filter(|weighted| weighted.decided.unwrap_or(weighted.influence > 0.0))
            .collect();
        let (mut m, mut matches) = (vec![STARTING_M; columns], corpus.len() as f64 / 4.0);
        for round in 1..=ROUNDS.end {
            let before = matches;
            (m, matches) = self.recount(&weighted_pairs, &self.weights(&m, matches));
            if round >= ROUNDS.start && (matches - before).abs() < before * 0.001 {
                break;
            }
        }
        self.weights(&m, matches)
    }

    /// Runs one round: it estimates `m` and the number of matches from how these weights score the pairs.
    fn recount(&self, weighted_pairs: &[WeightedPair], weights: &Weights) -> (Rates, f64) {
        let odds: Vec<_> = weighted_pairs
            .par_iter()
            .map(
                |weighted| {
                    if weighted.decided.is_some() { CERTAIN } else { weights.odds(weighted.agreements) }
                },
            )
            .collect();
        let mut summed = vec![0.0; self.corpus.len()];
        for (weighted, &odds) in weighted_pairs.iter().zip(&odds) {
            [weighted.pair.rows.0, weighted.pair.rows.1]
                .into_iter()
                .for_each(|row| summed[row as usize] += odds);
        }
        let (mut counts, mut matches): (Rates, _) =
            (self.u.iter().map(|u| u.map(|rate| rate * SMOOTHING)).collect(), 0.0);
        for (WeightedPair { pair, agreements, decided, influence }, odds) in weighted_pairs.iter().zip(odds) {
            let pairs = pair.stands_for * if decided.is_some() { 1.0 } else { *influence };
            // Each row has one vote, so that a crowd of look-alikes cannot outvote the true pairs.
            let vote = odds / (1.0 + summed[pair.rows.0 as usize].max(summed[pair.rows.1 as usize]));
            matches +=
                f64::from(pairs * if self.corpus.sample.across_sources { vote } else { odds / (1.0 + odds) });
            counts
                .iter_mut()
                .zip(*agreements)
                .for_each(|(counts, &agreement)| count(counts, agreement, (pairs * vote).into()));
        }
        (counts.into_iter().map(shares).collect(), matches)
    }
}

/// A training pair, with its influence on what matches are taken to look like.
struct WeightedPair<'b> {
    pair: &'b Pair,
    agreements: &'b [Agreement],
    /// What a steward has decided about the pair, if anything.
    decided: Option<bool>,
    influence: f32,
}
