//! Fits a matcher to rows that have no labels, and groups them by it. docs/concepts/matching-method.md has
//! the method.
//!
//! The same rows always give the same result: every draw is seeded, and no sum depends on the order of
//! threads.

mod columns;
mod corpus;
mod decisions;
mod dependence;
mod estimation;
mod fields;
mod grouping;
mod likeness;
mod passages;
mod training;

pub use columns::UnusedReason;
pub use grouping::{MIN_KEPT_SCORE, ScoredPair};

use self::{columns::Columns, corpus::Corpus};
use crate::{Level, Matcher};

/// With fewer columns, agreement in one cannot be checked against the others.
const MIN_COLUMNS: usize = 3;
const LINKS_LOOKED_AT: usize = 2000;

#[derive(Clone, Debug)]
pub struct Row {
    pub source: u8,
    /// One text for each input. It is empty where the value is missing.
    pub texts: Vec<String>,
}

/// What a steward has said of two rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub rows: (u32, u32),
    pub is_same: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub rows: Vec<Row>,
    /// Whether each source is taken to be free of duplicates.
    pub across_sources: bool,
    pub decisions: Vec<Decision>,
    /// The inputs whose values must not be stored in the matcher, even as hashes, since whoever can guess a
    /// value can check it against its hash.
    pub secret_inputs: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Preparing,
    Comparing,
    Weighing,
    Scoring,
    ReadingText,
}

/// How far the result can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reliability {
    Clear,
    /// Many rows are alike, with no gap between those that are the same and those that are not.
    Blurred,
    /// There was nothing to learn from, so only rows that are nearly equal were linked.
    NoDuplicates,
}

/// What one input did for the pairs that were linked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evidence {
    pub input: usize,
    /// The share of links in which both rows have this input, and the share in which they are equal in it.
    pub present: f32,
    pub equal: f32,
    pub mean_bits: f32,
}

#[derive(Debug)]
pub struct Fit {
    pub matcher: Matcher,
    pub reliability: Reliability,
    /// The pairs that share a key and score above [`MIN_KEPT_SCORE`], best first.
    pub pairs: Vec<ScoredPair>,
    /// For each row, the first row of its group.
    pub groups: Vec<u32>,
}

#[derive(Debug)]
pub struct Learned {
    pub fit: Fit,
    pub evidence: Vec<Evidence>,
    pub unused: Vec<(usize, UnusedReason)>,
}

/// Returns `None` if there are no two rows to compare, or nothing to compare them by.
pub fn learn(sample: &Sample, progress: &dyn Fn(Step)) -> Option<Learned> {
    progress(Step::Preparing);
    let columns = Columns::of(sample);
    let mut corpus = Corpus { sample, profiles: columns.profiles(sample.rows.len()) };
    if columns.columns.is_empty() || corpus.pairs_among(0..corpus.len() as u32) == 0.0 {
        return None;
    }
    let mut fit = fields::fit(&corpus, &columns, progress);
    // A clear result within one source is accepted as it is. Any other is checked against the text scorer, if
    // the rows are mostly long text.
    let is_settled = fit.reliability == Reliability::Clear && !sample.across_sources;
    if columns.column_stats.len() < MIN_COLUMNS || !is_settled && columns.are_mostly_long_text(sample) {
        progress(Step::ReadingText);
        let (by_text, surest) = passages::fit(&mut corpus, &columns);
        if by_text.reliability != Reliability::NoDuplicates && !fit.is_as_good_as(&by_text, &surest) {
            fit = by_text;
        }
    }
    Some(Learned { evidence: fit.evidence(&corpus), fit, unused: columns.unused })
}

impl Fit {
    fn of(corpus: &Corpus, matcher: Matcher, reliability: Reliability) -> Self {
        let pairs = grouping::scored_pairs(corpus, &matcher);
        Self::with_pairs(corpus, matcher, reliability, pairs)
    }

    fn with_pairs(
        corpus: &Corpus,
        mut matcher: Matcher,
        reliability: Reliability,
        mut pairs: Vec<ScoredPair>,
    ) -> Self {
        let correction = decisions::correction(corpus, &matcher);
        matcher.shift(correction);
        pairs.iter_mut().for_each(|pair| pair.score += correction);
        pairs.retain(|pair| pair.score > MIN_KEPT_SCORE);
        Self { groups: grouping::group(corpus, &matcher, &pairs), matcher, reliability, pairs }
    }

    pub fn links(&self, pair: &ScoredPair) -> bool {
        self.groups[pair.rows.0 as usize] == self.groups[pair.rows.1 as usize]
    }

    /// A sample of the linked pairs, spread evenly from the best to the worst.
    fn some_links(&self) -> impl Iterator<Item = &ScoredPair> {
        let links = self.pairs.iter().filter(|pair| pair.score > 0.0 && self.links(pair));
        links.clone().step_by(links.count().div_ceil(LINKS_LOOKED_AT).max(1))
    }

    fn rows_joined(&self) -> usize {
        self.groups.iter().zip(0..).filter(|&(&first, row)| first != row).count()
    }

    /// Weighing columns is the finer method where it works, so it is preferred. It has not worked if it
    /// misses many of the pairs that the text scorer is surest of, or joins far fewer rows.
    fn is_as_good_as(&self, by_text: &Self, surest: &[ScoredPair]) -> bool {
        let found = surest.iter().filter(|pair| self.links(pair)).count();
        found * 10 >= surest.len() * 7 && self.rows_joined() * 10 >= by_text.rows_joined() * 6
    }

    fn evidence(&self, corpus: &Corpus) -> Vec<Evidence> {
        let explain = |pair: &ScoredPair| {
            self.matcher.explain(&[corpus.profile(pair.rows.0)], &[corpus.profile(pair.rows.1)]).parts
        };
        let links: Vec<_> = self.some_links().map(explain).collect();
        let of_column = |(index, column): (usize, &crate::matcher::ComparedColumn)| {
            let mean = |of: fn(&crate::ScorePart) -> f32| {
                links.iter().map(|parts| of(&parts[index])).sum::<f32>() / links.len().max(1) as f32
            };
            Evidence {
                input: column.input,
                present: mean(|part| (part.level != Level::MISSING).into()),
                equal: mean(|part| (part.level == Level::EQUAL).into()),
                mean_bits: mean(|part| part.bits),
            }
        };
        self.matcher.columns.iter().enumerate().map(of_column).collect()
    }
}

fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}
