//! Fits the scorer that reads a row as one text. All that there is to learn is where to cut.
//!
//! A pair *stands out* if both rows are far more like each other than like the next best. Those are nearly all matches,
//! so their similarities show what matches look like. The cut is where the links come closest to that.

use foldhash::HashSet;
use rayon::prelude::*;

use super::{Fit, Reliability, ScoredPair, columns::Columns, corpus::Corpus, grouping::scored_pairs};
use crate::{
    Matcher,
    frequencies::Frequencies,
    keys::BlockingKey,
    matcher::{MAX_MEMBERS, Scorer},
    passage::{Term, TextScorer, tokens, trigrams},
};

/// With this slope, 3 bits either side of the cut are 0.05 of similarity either side.
const SLOPE: f32 = 60.0;
/// A pair stands out if the next best has at most this share of its similarity.
const STANDS_OUT: f32 = 0.7;
const STANDS_FAR_OUT: f32 = 0.5;
const MIN_TO_STAND_OUT: f32 = 0.3;
const UNRELATED: f32 = 0.1;
/// The cut when there is nothing to learn from.
const NEARLY_EQUAL: f32 = 0.97;

/// Also returns the pairs that stand far out.
pub(super) fn fit(corpus: &mut Corpus, columns: &Columns) -> (Fit, Vec<ScoredPair>) {
    let rows = corpus.len();
    let texts = |row: usize| columns.texts.iter().map(|texts| texts[row].clone()).collect::<Vec<_>>();
    let count = |terms: fn(&[String]) -> Vec<Term>| {
        let open = |row| {
            let mut texts = texts(row);
            let secret =
                columns.columns.iter().map(|column| corpus.sample.secret_inputs.contains(&column.input));
            texts
                .iter_mut()
                .zip(secret)
                .filter(|(_, is_secret)| *is_secret)
                .for_each(|(text, _)| text.clear());
            texts
        };
        let each_once = |row| terms(&open(row)).into_iter().map(|term| term.hash).collect::<HashSet<_>>();
        Frequencies::count((0..rows).flat_map(each_once).map(|hash| (hash, 1)), rows)
    };
    let (trigrams, tokens) = rayon::join(|| count(trigrams), || count(tokens));
    let mut scorer = TextScorer { trigrams, tokens, cut: 0.0, slope: 1.0 };
    corpus
        .profiles
        .par_iter_mut()
        .enumerate()
        .for_each(|(row, profile)| profile.passage = Some(scorer.read(&texts(row)).into()));
    let with = |scorer: TextScorer| Matcher {
        columns: columns.columns.clone(),
        keys: vec![BlockingKey::Passage, BlockingKey::Whole],
        scorer: Scorer::Text(scorer),
        across_sources: corpus.sample.across_sources,
    };
    let mut pairs = scored_pairs(corpus, &with(scorer.clone()));
    let (reliability, far_out);
    ((scorer.cut, reliability), far_out, scorer.slope) =
        (cut(corpus, &pairs), standing_out(corpus, &pairs, STANDS_FAR_OUT), SLOPE);
    pairs.iter_mut().for_each(|pair| pair.score = scorer.bits(pair.score));
    (Fit::with_pairs(corpus, with(scorer), reliability, pairs), far_out)
}

/// The lowest cut that is believable. Rows that only share a surname or a town stand out too. Across sources
/// each row has one partner, which keeps most of those apart. Within one source, only a high similarity does.
fn least_credible(corpus: &Corpus) -> f32 {
    if corpus.sample.across_sources { MIN_TO_STAND_OUT } else { 0.6 }
}

/// `pairs` are scored by similarity, best first, and so are those returned.
fn standing_out(corpus: &Corpus, pairs: &[ScoredPair], ratio: f32) -> Vec<ScoredPair> {
    let most_copies = if corpus.sample.across_sources { 1 } else { MAX_MEMBERS };
    let mut nearest = vec![Vec::new(); corpus.len()];
    for pair in pairs {
        for row in [pair.rows.0, pair.rows.1].map(|row| row as usize) {
            if nearest[row].len() <= most_copies {
                nearest[row].push(pair.score);
            }
        }
    }
    let before_the_drop = |mut nearest: Vec<f32>| {
        // A row with one candidate has no next best to be measured against.
        nearest.resize(nearest.len().max(2), UNRELATED);
        let drops = nearest
            .windows(2)
            .filter(|two| two[0] >= MIN_TO_STAND_OUT)
            .map(|two| (two[1].max(UNRELATED) / two[0], two[0]));
        drops
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|drop| drop.0 <= ratio)
            .map_or(f32::INFINITY, |drop| drop.1)
    };
    let least: Vec<_> = nearest.into_iter().map(before_the_drop).collect();
    pairs
        .iter()
        .filter(|pair| pair.score >= least[pair.rows.0 as usize].max(least[pair.rows.1 as usize]))
        .copied()
        .collect()
}

fn cut(corpus: &Corpus, pairs: &[ScoredPair]) -> (f32, Reliability) {
    let matches = standing_out(corpus, pairs, STANDS_OUT);
    let mut taken = HashSet::default();
    let mut is_link = |pair: &&ScoredPair| {
        let are_free = !taken.contains(&pair.rows.0) && !taken.contains(&pair.rows.1);
        taken.extend(
            [pair.rows.0, pair.rows.1].into_iter().filter(|_| are_free && corpus.sample.across_sources),
        );
        are_free
    };
    let links: Vec<_> = pairs.iter().filter(&mut is_link).copied().collect();
    let from = |pairs: &[ScoredPair], least: f32| pairs.partition_point(|pair| pair.score >= least) as f32;
    let Some(middle) = matches.get(matches.len() / 2).map(|pair| pair.score) else {
        return (NEARLY_EQUAL, Reliability::NoDuplicates);
    };
    // Nearly all of the most alike links are true, whether or not they stand out. That gives the number of
    // true links for each one that stands out.
    let true_for_each = from(&links, middle) / from(&matches, middle);
    let expected_f1 = |cut: f32| {
        let linked = from(&links, cut);
        2.0 * linked.min(true_for_each * from(&matches, cut))
            / (true_for_each * matches.len() as f32 + linked)
    };
    let cuts = (5..=95_u8)
        .map(|hundredths| f32::from(hundredths) / 100.0)
        .filter(|&cut| cut >= least_credible(corpus));
    let cut = cuts.max_by(|&a, &b| expected_f1(a).total_cmp(&expected_f1(b))).unwrap_or(NEARLY_EQUAL);
    let fewest = if corpus.sample.across_sources { corpus.rows_of_smallest_source() } else { corpus.len() };
    let links_per_row = from(&links, cut) / fewest as f32;
    let reliability = match expected_f1(cut) {
        0.8.. => Reliability::Clear,
        _ if matches.len() * 4 >= fewest => Reliability::Blurred,
        _ => return (NEARLY_EQUAL, Reliability::NoDuplicates),
    };
    let leeway = match corpus.sample.across_sources {
        // The more rows have their match, the fewer are left to be linked wrongly.
        true if reliability == Reliability::Clear => 0.5 * (links_per_row.min(1.0)).powi(2),
        // Large groups join by their mean similarity, which lies well below that of their nearest rows.
        false => 0.3 * (links_per_row - 1.0).clamp(0.0, 1.0),
        true => 0.0,
    };
    (cut * (1.0 - leeway), reliability)
}
