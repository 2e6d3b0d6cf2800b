//! From scored pairs to groups of rows that are one thing.

use foldhash::HashSet;
use rayon::prelude::*;

use super::corpus::{BlocksByRow, Corpus};
use crate::{Matcher, Profile, keys::BlockingKey};

/// Pairs that score lower are not kept.
pub const MIN_KEPT_SCORE: f32 = -10.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScoredPair {
    pub rows: (u32, u32),
    pub score: f32,
}

/// Scores each row against its best candidates, which are found by the keys that the hub would store. The
/// best pairs come first.
pub(super) fn scored_pairs(corpus: &Corpus, matcher: &Matcher) -> Vec<ScoredPair> {
    let blocks: Vec<_> = matcher.keys.par_iter().map(|&key| corpus.blocks(key, |_| true)).collect();
    let by_row = BlocksByRow::new(&blocks, |_| true);
    let candidates =
        |row| by_row.shortlist(corpus, row).into_iter().map(move |other| (row.min(other), row.max(other)));
    let mut pairs: Vec<_> = (0..corpus.len() as u32)
        .into_par_iter()
        .flat_map_iter(candidates)
        .chain(crowded_copies(corpus))
        .collect();
    pairs.par_sort_unstable();
    pairs.dedup();
    let score = |rows: (u32, u32)| ScoredPair {
        rows,
        score: matcher.score(&[corpus.profile(rows.0)], &[corpus.profile(rows.1)]),
    };
    let mut pairs: Vec<_> =
        pairs.into_par_iter().map(score).filter(|pair| pair.score > MIN_KEPT_SCORE).collect();
    pairs.par_sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(a.rows.cmp(&b.rows)));
    pairs
}

/// A row with very many copies overfills every block that it is in, so no key would find them. Here each copy
/// is paired with the next.
fn crowded_copies(corpus: &Corpus) -> Vec<(u32, u32)> {
    let mut filed = Vec::new();
    for (profile, row) in corpus.profiles.iter().zip(0..) {
        BlockingKey::Whole.emit(profile, &mut |hash| filed.push((hash, row)));
    }
    filed.sort_unstable();
    let copies = filed.windows(2).filter(|two| two[0].0 == two[1].0).map(|two| (two[0].1, two[1].1));
    copies.filter(|&(a, b)| corpus.may_pair(a, b)).collect()
}

struct Groups<'c> {
    corpus: &'c Corpus<'c>,
    of_row: Vec<u32>,
    members: Vec<Vec<u32>>,
}

impl Groups<'_> {
    fn profiles(&self, group: u32) -> Vec<&Profile> {
        self.members[group as usize]
            .iter()
            .take(crate::matcher::MAX_MEMBERS)
            .map(|&row| self.corpus.profile(row))
            .collect()
    }

    fn may_join(&self, a: u32, b: u32) -> bool {
        let is_in = |row: u32, group| self.of_row[row as usize] == group;
        let mut parted = self
            .corpus
            .sample
            .decisions
            .iter()
            .filter(|decision| !decision.is_same)
            .map(|decision| decision.rows);
        let [ours, theirs] = [a, b].map(|group| &self.members[group as usize]);
        (!self.corpus.sample.across_sources
            || ours.iter().all(|&x| theirs.iter().all(|&y| self.corpus.may_pair(x, y))))
            && !parted.any(|(x, y)| is_in(x, a) && is_in(y, b) || is_in(x, b) && is_in(y, a))
    }

    fn join(&mut self, a: u32, b: u32) {
        let (kept, gone) =
            if self.members[a as usize].len() >= self.members[b as usize].len() { (a, b) } else { (b, a) };
        let moved = std::mem::take(&mut self.members[gone as usize]);
        moved.iter().for_each(|&row| self.of_row[row as usize] = kept);
        self.members[kept as usize].extend(moved);
    }
}

/// Returns, for each row, the first row of its group. Two groups join if they score above 0 as wholes.
pub(super) fn group(corpus: &Corpus, matcher: &Matcher, pairs: &[ScoredPair]) -> Vec<u32> {
    let rows = 0..corpus.len() as u32;
    let mut groups =
        Groups { corpus, of_row: rows.clone().collect(), members: rows.map(|row| vec![row]).collect() };
    let ruled = corpus
        .sample
        .decisions
        .iter()
        .filter(|decision| decision.is_same)
        .map(|decision| (decision.rows, true));
    let mut refused = HashSet::default();
    for ((x, y), is_ruled) in
        ruled.chain(pairs.iter().take_while(|pair| pair.score > 0.0).map(|pair| (pair.rows, false)))
    {
        let (a, b) = (groups.of_row[x as usize], groups.of_row[y as usize]);
        let [ours, theirs] = [a.min(b), a.max(b)].map(|group| (group, groups.members[group as usize].len()));
        if a == b || refused.contains(&(ours, theirs)) {
            continue;
        }
        if is_ruled
            || groups.may_join(a, b)
                && (ours.1 + theirs.1 == 2 || matcher.score(&groups.profiles(a), &groups.profiles(b)) > 0.0)
        {
            groups.join(a, b);
        } else {
            refused.insert((ours, theirs));
        }
    }
    let firsts: Vec<_> =
        groups.members.iter().map(|members| members.iter().copied().min().unwrap_or(0)).collect();
    groups.of_row.iter().map(|&group| firsts[group as usize]).collect()
}
