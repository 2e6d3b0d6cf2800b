//! Chooses the columns that are worth comparing, and prepares their cells.

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Row, Sample};
use crate::{
    Profile,
    cell::{normal_form, value_hash},
    frequencies::{Frequencies, hash},
    is_word_by_itself,
    matcher::{ComparedColumn, MAX_COLUMNS, rest_of},
};

/// How many rows are looked at to tell whether one column repeats another.
const SAMPLE: usize = 5000;
/// A value of this many words or more is long text.
const LONG_TEXT: usize = 4;

/// Why a column plays no part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnusedReason {
    NearlyEmpty,
    Constant,
    /// Other columns have its words.
    Repeated,
    /// A time of day or a UUID that no two rows share, which belongs to the row and not to the thing.
    Bookkeeping,
    TooMany,
}

/// What the later steps need to know of a column.
#[derive(Clone, Copy, Debug)]
pub(super) struct ColumnStats {
    /// The share of rows that have it.
    pub filled: f64,
    /// The probability that two random rows which both have a value are equal in it.
    pub chance: f64,
    pub mean_words: f64,
}

pub(super) struct Columns {
    pub columns: Vec<ComparedColumn>,
    pub column_stats: Vec<ColumnStats>,
    pub unused: Vec<(usize, UnusedReason)>,
    /// For each column, each row's text.
    pub texts: Vec<Vec<String>>,
}

fn tally(texts: &[String]) -> HashMap<&str, u32> {
    let mut counts = HashMap::default();
    texts
        .iter()
        .filter(|text| !text.is_empty())
        .for_each(|text| *counts.entry(text.as_str()).or_default() += 1);
    counts
}

impl ColumnStats {
    fn of(texts: &[String]) -> Self {
        let counts = tally(texts);
        let sum = |each: fn(&str, u64) -> u64| {
            counts.iter().map(|(text, &count)| each(text, count.into())).sum::<u64>() as f64
        };
        let filled = sum(|_, count| count).max(1.0);
        Self {
            filled: sum(|_, count| count) / texts.len() as f64,
            // One row is added to the divisor, so that a column that only two or three rows fill does not
            // look constant.
            chance: sum(|_, count| count * count) / (filled * (filled + 1.0)),
            mean_words: sum(|text, count| count * text.split(' ').count() as u64) / filled,
        }
    }

    fn fault(self) -> Option<UnusedReason> {
        (self.filled < 0.01)
            .then_some(UnusedReason::NearlyEmpty)
            .or((self.chance > 0.995).then_some(UnusedReason::Constant))
    }

    /// Roughly how many bits of evidence the column gives.
    pub fn information(self) -> f64 {
        -self.chance.log2() * self.filled
    }
}

fn is_bookkeeping(rows: &[Row], input: usize, normals: &[String]) -> bool {
    let is_stamp = |text: &str| {
        let is_made_of =
            |others: &str| text.chars().all(|letter| letter.is_ascii_hexdigit() || others.contains(letter));
        text.len() >= 14 && text.contains(':') && is_made_of(":-/.+ TZPMpm")
            || text.matches('-').count() == 4 && text.len() >= 36 && is_made_of("-{}")
    };
    let filled = || rows.iter().map(|row| row.texts[input].as_str()).filter(|text| !text.is_empty());
    filled().all(is_stamp) && tally(normals).len() * 1000 >= filled().count() * 998
}

fn lies_within(inner: &[String], outer: &[String]) -> bool {
    let sample = inner.iter().zip(outer).step_by(inner.len().div_ceil(SAMPLE));
    let both: Vec<_> = sample.filter(|(inner, outer)| !inner.is_empty() && !outer.is_empty()).collect();
    let within = both
        .iter()
        .filter(|(inner, outer)| inner.split(' ').all(|word| outer.split(' ').any(|its| its == word)));
    both.len() >= 5 && within.count() * 10 >= both.len() * 9
}

impl Columns {
    pub fn of(Sample { rows, secret_inputs, .. }: &Sample) -> Self {
        let width = rows.iter().map(|row| row.texts.len()).min().unwrap_or(0);
        let normals: Vec<Vec<_>> = (0..width)
            .into_par_iter()
            .map(|input| rows.iter().map(|row| normal_form(&row.texts[input])).collect())
            .collect();
        let column_stats: Vec<_> = normals.par_iter().map(|texts| ColumnStats::of(texts)).collect();
        let fault = |input: usize| {
            column_stats[input]
                .fault()
                .or_else(|| is_bookkeeping(rows, input, &normals[input]).then_some(UnusedReason::Bookkeeping))
        };
        let mut unused: Vec<_> = (0..width).filter_map(|input| Some((input, fault(input)?))).collect();
        let mut inputs: Vec<_> =
            (0..width).filter(|&input| unused.iter().all(|(other, _)| *other != input)).collect();
        inputs.sort_by(|&a, &b| column_stats[b].information().total_cmp(&column_stats[a].information()));
        unused.extend(
            inputs.drain(MAX_COLUMNS.min(inputs.len())..).map(|input| (input, UnusedReason::TooMany)),
        );
        inputs.sort_unstable();

        // The words of `inner` are taken out of `outer` if that repeats them, as a full name repeats a first
        // name. If each repeats the other, the earlier column keeps them.
        let repeats = |outer: usize, inner: usize| {
            lies_within(&normals[inner], &normals[outer])
                && (inner < outer || !lies_within(&normals[outer], &normals[inner]))
        };
        let trimmed = inputs.par_iter().map(|&input| {
            let without: Vec<_> =
                inputs.iter().copied().filter(|&other| repeats(input, other) && other != input).collect();
            let rest = |row: usize| {
                rest_of(&normals[input][row], without.iter().map(|&other| &*normals[other][row]))
            };
            let texts: Vec<_> = (0..rows.len()).map(rest).collect();
            (column(input, without, &texts), ColumnStats::of(&texts), texts)
        });
        let mut kept = Self { columns: Vec::new(), column_stats: Vec::new(), unused, texts: Vec::new() };
        for (mut column, stats, texts) in trimmed.collect::<Vec<_>>() {
            if secret_inputs.contains(&column.input) {
                column.keep_commonest(0);
            }
            if stats.fault().is_some() {
                kept.unused.push((column.input, UnusedReason::Repeated));
            } else {
                kept.columns.push(column);
                kept.column_stats.push(stats);
                kept.texts.push(texts);
            }
        }
        kept
    }

    /// Whether most of what the rows say is in sentences, or titles. An address like `a.b@c.d` is one word here.
    pub fn are_mostly_long_text(&self, sample: &Sample) -> bool {
        let rows = || sample.rows.iter().step_by(sample.rows.len().div_ceil(SAMPLE));
        let texts =
            || rows().flat_map(|row| self.columns.iter().map(|column| row.texts[column.input].as_str()));
        let is_long = |text: &&str| {
            text.split_whitespace().count() >= LONG_TEXT
                || text.chars().filter(|&letter| is_word_by_itself(letter)).count() >= 3 * LONG_TEXT
        };
        texts().filter(is_long).map(str::len).sum::<usize>() * 2 >= texts().map(str::len).sum()
    }

    /// Makes each row's profile. Equal values share one cell, to save memory.
    pub fn profiles(&self, rows: usize) -> Vec<Profile> {
        let cells = self.columns.par_iter().zip(&self.texts).map(|(column, texts)| {
            let mut made = HashMap::default();
            texts
                .iter()
                .map(|text| made.entry(text).or_insert_with(|| column.cell(text)).clone())
                .collect::<Vec<_>>()
                .into_iter()
        });
        let mut cells: Vec<_> = cells.collect();
        (0..rows)
            .map(|_| Profile { cells: cells.iter_mut().filter_map(Iterator::next).collect(), passage: None })
            .collect()
    }
}

fn column(input: usize, without: Vec<usize>, texts: &[String]) -> ComparedColumn {
    let (counts, filled) = (tally(texts), texts.iter().filter(|text| !text.is_empty()).count());
    let words = counts.iter().flat_map(|(text, &count)| text.split(' ').map(move |word| (hash(word), count)));
    let values = Frequencies::count(counts.iter().map(|(text, &count)| (value_hash(text), count)), filled);
    ComparedColumn { input, without, values, words: Frequencies::count(words, filled) }
}
