//! Moves the threshold to where stewards have drawn it.

use super::corpus::Corpus;
use crate::Matcher;

/// A decision further than this from the threshold was about something that the columns do not show.
const NEAR: f32 = 10.0;
/// The standard deviation, in bits, by which the threshold is assumed to be off before any decision is known.
const PRIOR_DEVIATION: f32 = 2.0;

/// The likeliest number of bits to add to every score.
pub(super) fn correction(corpus: &Corpus, matcher: &Matcher) -> f32 {
    let score = |(a, b)| matcher.score(&[corpus.profile(a)], &[corpus.profile(b)]);
    let decided = corpus.sample.decisions.iter().map(|decision| (score(decision.rows), decision.is_same));
    let near: Vec<_> = decided.filter(|(score, _)| score.abs() <= NEAR).collect();
    let loss = |shift: f32| {
        let surprises = near
            .iter()
            .map(|&(score, is_same)| (if is_same { -score - shift } else { score + shift }).exp2().ln_1p());
        surprises.sum::<f32>() + (shift / PRIOR_DEVIATION).powi(2) / 2.0
    };
    (-24..=24_i8)
        .map(|quarters| f32::from(quarters) / 4.0)
        .min_by(|&a, &b| loss(a).total_cmp(&loss(b)))
        .unwrap_or(0.0)
}
