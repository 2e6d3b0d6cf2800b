//! Fits the scorer that weighs each column by itself.

use super::{
    Fit, Reliability, Step, columns::Columns, corpus::Corpus, estimation::Estimator, median,
    training::Training,
};
use crate::{Matcher, matcher::Scorer, weights::Weights};

/// If the median link scores lower than this, the links are only the tail of the pairs that look alike by
/// chance.
const MIN_USUAL_SCORE: f32 = 3.0;
/// The same limit where the median link agrees in less than half of what it could. It then takes a higher
/// score to show that the rows are more than neighbours or namesakes.
const MIN_USUAL_SCORE_IF_UNLIKE: f32 = 8.0;

pub(super) fn fit(corpus: &Corpus, columns: &Columns, progress: &dyn Fn(Step)) -> Fit {
    progress(Step::Comparing);
    let training = Training::gather(corpus, &columns.column_stats);
    progress(Step::Weighing);
    let estimator = Estimator::new(corpus, &training, columns.columns.len());
    let with = |weights: Weights, keys| Matcher {
        columns: columns.columns.clone(),
        keys,
        scorer: Scorer::Fields(weights),
        across_sources: corpus.sample.across_sources,
    };
    let weights = estimator.learned_weights();
    let keys = training.choose_keys(&weights);
    progress(Step::Scoring);
    let fit = Fit::of(corpus, with(weights, keys), Reliability::Clear);

    let likeness = |(a, b)| {
        estimator.likeness.outright(&corpus.profile(a).agreements(corpus.profile(b)).collect::<Vec<_>>())
    };
    let (usual_score, usual_likeness) = (
        median(fit.some_links().map(|pair| pair.score)),
        median(fit.some_links().map(|pair| likeness(pair.rows))),
    );
    if usual_score >= if usual_likeness < 0.5 { MIN_USUAL_SCORE_IF_UNLIKE } else { MIN_USUAL_SCORE } {
        return fit;
    }
    let keys = training.choose_keys(&estimator.starting_weights());
    Fit::of(corpus, with(estimator.cautious_weights(), keys), Reliability::NoDuplicates)
}
