//! Measures how much of its possible agreement a pair attains.
//!
//! Left alone, expectation maximisation finds the largest class of pairs that agree beyond chance. Where
//! duplicates are few, that class is neighbours or namesakes. So only pairs that are alike on the whole may
//! influence the weights.

use super::{estimation::Rates, training::Training};
use crate::cell::{Agreement, LEVELS, Level};

/// A pair's influence grows from 0 to 1 as its share of the attainable agreement crosses this range.
const INFLUENCE_RANGE: (f32, f32) = (0.6, 0.8);

pub(super) struct Likeness {
    /// For each column and level, the bits of surprise in agreeing at least that well.
    surprise: Vec<[f32; LEVELS]>,
    /// The bits that each column gives in the most alike pairs. A column that differs even there, such as a
    /// timestamp, is then not held against any pair.
    attainable: Vec<f32>,
}

fn present(agreements: &[Agreement]) -> impl Iterator<Item = (usize, usize)> {
    let columns = agreements.iter().enumerate().filter(|(_, agreement)| agreement.level != Level::MISSING);
    columns.map(|(column, agreement)| (column, agreement.level.0.into()))
}

impl Likeness {
    pub fn of(u: &Rates, training: &Training, rows: usize) -> Self {
        let surprise = u
            .iter()
            .map(|u| std::array::from_fn(|level| -u[..=level].iter().sum::<f64>().log2() as f32))
            .collect();
        let mut likeness = Self { surprise, attainable: Vec::new() };
        let mut likest: Vec<_> =
            training.agreements.chunks(u.len()).map(|pair| (likeness.attained(pair), pair)).collect();
        likest.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut sums: Vec<_> = likeness.surprise.iter().map(|levels| (levels[0], 1.0)).collect();
        for (column, level) in
            likest.iter().take((rows / 100).clamp(10, 160)).flat_map(|(_, pair)| present(pair))
        {
            sums[column] = (sums[column].0 + likeness.surprise[column][level], sums[column].1 + 1.0);
        }
        likeness.attainable = sums.into_iter().map(|(sum, pairs)| sum / pairs).collect();
        likeness
    }

    fn attained(&self, pair: &[Agreement]) -> f32 {
        present(pair).map(|(column, level)| self.surprise[column][level]).sum()
    }

    /// How much the pair counts in learning the weights, from 0 to 1.
    pub fn influence(&self, pair: &[Agreement]) -> f32 {
        let share = self.attained(pair)
            / present(pair).map(|(column, _)| self.attainable[column]).sum::<f32>().max(0.01);
        ((share - INFLUENCE_RANGE.0) / (INFLUENCE_RANGE.1 - INFLUENCE_RANGE.0)).clamp(0.0, 1.0)
    }

    /// The pair's agreement as a share of being equal in every column that both rows have.
    pub fn outright(&self, pair: &[Agreement]) -> f32 {
        self.attained(pair) / present(pair).map(|(column, _)| self.surprise[column][0]).sum::<f32>().max(0.01)
    }
}
