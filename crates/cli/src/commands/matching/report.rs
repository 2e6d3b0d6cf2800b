//! What was learned, in a form that the terminal, the HTML page and `--json` share.

use std::collections::HashMap;

use crosstie_hub::view::MASK;
use crosstie_match::{Learned, MIN_KEPT_SCORE, Method, Reliability, Sample, ScoredPair, UnusedReason};
use crosstie_model::shortened;
use indicatif::HumanCount;
use serde::Serialize;

use crate::output::counted;

const BAND_WIDTH: f32 = 2.0;
const HIGHEST_BAND: f32 = 30.0;
/// How many example pairs are kept on each side of the threshold.
const EXAMPLES: usize = 10;
const EXAMPLES_IN_TERMINAL: usize = 2;

#[derive(Serialize)]
pub struct Report {
    pub title: String,
    pub rows: usize,
    /// How many clusters have more than one row.
    pub clusters: usize,
    pub rows_in_clusters: usize,
    pub largest_cluster: usize,
    /// `fields` or `text`.
    pub method: &'static str,
    pub warning: Option<&'static str>,
    pub remarks: Vec<String>,
    /// The columns that gave the most evidence come first.
    pub columns: Vec<ColumnUse>,
    pub unused: Vec<UnusedColumn>,
    pub scores: Vec<Band>,
    /// The pairs that scored nearest to the threshold, on each side of it.
    pub linked: Vec<Example>,
    pub not_linked: Vec<Example>,
}

/// How much one column contributed to the pairs that were linked.
#[derive(Serialize)]
pub struct ColumnUse {
    pub name: String,
    pub mean_bits: f32,
    pub percent_present: f32,
    pub percent_equal: f32,
}

#[derive(Serialize)]
pub struct UnusedColumn {
    pub name: String,
    pub reason: &'static str,
}

/// The pairs that score from `from` up to the next band's.
#[derive(Serialize)]
pub struct Band {
    pub from: f32,
    pub pairs: u64,
}

#[derive(Serialize)]
pub struct Example {
    pub score: f32,
    pub start: f32,
    pub rows: [String; 2],
    pub columns: Vec<Comparison>,
}

#[derive(Serialize)]
pub struct Comparison {
    pub name: String,
    pub values: [String; 2],
    pub agreement: &'static str,
    pub bits: f32,
}

fn tenths(number: f32) -> f32 {
    (number * 10.0).round() / 10.0 + 0.0
}

fn warning(reliability: Reliability) -> Option<&'static str> {
    match reliability {
        Reliability::Clear => None,
        Reliability::Blurred => Some(
            "many rows are alike, with no clear gap between those that are the same and those that are not. \
             Check the clusters before you rely on them",
        ),
        Reliability::NoDuplicates => Some(
            "there seem to be no duplicates, or too few to learn from, so only rows that are nearly equal were linked. \
             If you know of others, leave out the columns that differ between them with --ignore",
        ),
    }
}

fn reason(unused: UnusedReason) -> &'static str {
    match unused {
        UnusedReason::NearlyEmpty => "nearly empty",
        UnusedReason::Constant => "the same in every row",
        UnusedReason::Repeated => "other columns repeat it",
        UnusedReason::Bookkeeping => "a time or a UUID that no two rows share",
        UnusedReason::TooMany => "others tell more",
    }
}

fn bands(pairs: &[ScoredPair]) -> Vec<Band> {
    let index = |score: f32| ((score.min(HIGHEST_BAND) - MIN_KEPT_SCORE) / BAND_WIDTH) as usize;
    let mut bands: Vec<_> = (0..=index(pairs.first().map_or(0.0, |best| best.score.max(0.0))))
        .map(|index| Band { from: MIN_KEPT_SCORE + index as f32 * BAND_WIDTH, pairs: 0 })
        .collect();
    pairs.iter().for_each(|pair| bands[index(pair.score)].pairs += 1);
    bands
}

impl Report {
    /// `names` are those of the sample's inputs, and `label` names a row.
    pub fn of(
        title: String,
        sample: &Sample,
        Learned { fit, evidence, unused }: &Learned,
        names: &[String],
        label: &dyn Fn(usize) -> String,
    ) -> Self {
        let mut sizes = HashMap::new();
        fit.groups.iter().for_each(|first| *sizes.entry(first).or_insert(0_usize) += 1);
        sizes.retain(|_, size| *size > 1);
        let example = |pair: &ScoredPair| {
            let rows = [pair.rows.0, pair.rows.1].map(|row| row as usize);
            let [a, b] = rows.map(|row| fit.matcher.profile(&sample.rows[row].texts));
            let score = fit.matcher.explain(&[&a], &[&b]);
            let columns = score.parts.iter().map(|part| Comparison {
                name: names[part.input].clone(),
                values: rows.map(|row| sample.rows[row].texts[part.input].chars().take(300).collect()),
                agreement: part.level.name(),
                bits: tenths(part.bits),
            });
            let columns =
                columns.filter(|column| column.values.iter().any(|value| !value.is_empty())).collect();
            Example {
                // Rounded away from 0, so that -0.04 does not show as 0.0 and hide which side of the
                // threshold it is on.
                score: ((score.total.abs() * 10.0).ceil() / 10.0).copysign(score.total),
                start: tenths(score.start),
                rows: rows.map(label),
                columns,
            }
        };
        let (above, below) = fit.pairs.split_at(fit.pairs.partition_point(|pair| pair.score > 0.0));
        let used = evidence.iter().map(|column| ColumnUse {
            name: names[column.input].clone(),
            mean_bits: tenths(column.mean_bits),
            percent_present: (column.present * 100.0).round(),
            percent_equal: (column.equal * 100.0).round(),
        });
        let mut columns: Vec<_> = used.filter(|_| !sizes.is_empty()).collect();
        columns.sort_by(|a, b| b.mean_bits.total_cmp(&a.mean_bits));
        Self {
            title,
            rows: sample.rows.len(),
            clusters: sizes.len(),
            rows_in_clusters: sizes.values().sum(),
            largest_cluster: sizes.values().copied().max().unwrap_or(1),
            method: if fit.matcher.method() == Method::Fields { "fields" } else { "text" },
            warning: warning(fit.reliability),
            remarks: Vec::new(),
            columns,
            unused: unused
                .iter()
                .map(|&(input, why)| UnusedColumn { name: names[input].clone(), reason: reason(why) })
                .collect(),
            scores: bands(&fit.pairs),
            linked: above.iter().rev().filter(|pair| fit.links(pair)).take(EXAMPLES).map(example).collect(),
            not_linked: below.iter().filter(|pair| !fit.links(pair)).take(EXAMPLES).map(example).collect(),
        }
    }

    /// Hides the values of these columns in the examples, because a report is a file that gets passed around.
    pub fn mask<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        let names: Vec<_> = names.collect();
        let columns =
            self.linked.iter_mut().chain(&mut self.not_linked).flat_map(|example| &mut example.columns);
        columns
            .filter(|column| names.contains(&column.name.as_str()))
            .for_each(|column| column.values = [MASK; 2].map(String::from));
    }

    pub fn headline(&self) -> String {
        let (rows, clustered) =
            (counted(self.rows as u64, "row", "rows"), HumanCount(self.rows_in_clusters as u64));
        match self.clusters {
            0 => format!("Of {rows}, none matches another."),
            clusters => format!(
                "Of {rows}, {clustered} match another, in {} of up to {}.",
                counted(clusters as u64, "cluster", "clusters"),
                self.largest_cluster
            ),
        }
    }

    pub fn method_in_words(&self) -> &'static str {
        match self.method {
            "fields" => {
                "Each column was weighed by itself. A score is in bits: 0 is even odds, and each bit doubles them."
            }
            _ => {
                "The evidence lies in long text, or in too few columns to weigh apart, so each row was read as one text. Pairs that score above 0 are linked."
            }
        }
    }

    /// The length of a band's bar, from 0 to 1. It grows with the square root, so that a few pairs still show
    /// beside very many.
    pub fn height(&self, band: &Band) -> f32 {
        (band.pairs as f32 / self.scores.iter().map(|band| band.pairs).max().unwrap_or(0).max(1) as f32)
            .sqrt()
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.headline(), self.method_in_words().into()];
        lines.extend(self.remarks.iter().cloned());
        let mut section = |title: &str, body: Vec<String>| {
            if !body.is_empty() {
                lines.extend(
                    [String::new(), title.into()]
                        .into_iter()
                        .chain(body.into_iter().map(|line| format!("  {line}"))),
                );
            }
        };
        let width = self.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0).min(30);
        let used = self.columns.iter().map(|ColumnUse { name, mean_bits, percent_present, percent_equal }| {
            format!("{name:width$} {mean_bits:+6.1} bits   present in {percent_present:3}%, equal in {percent_equal:3}%")
        });
        let unused =
            self.unused.iter().map(|column| format!("{:width$} not used: {}", column.name, column.reason));
        section("What each column gave the average link", used.chain(unused).collect());
        let bars = self.scores.iter().map(|band| {
            let mark = if band.from < 0.0 { "░" } else { "█" };
            format!(
                "from {:+3} {:>9} {}",
                band.from,
                HumanCount(band.pairs).to_string(),
                mark.repeat((self.height(band) * 40.0).ceil() as usize)
            )
        });
        section("Pairs by score", bars.collect());
        for (title, examples) in [("Just linked", &self.linked), ("Just not linked", &self.not_linked)] {
            section(
                title,
                examples.iter().take(EXAMPLES_IN_TERMINAL).flat_map(|example| example.lines(width)).collect(),
            );
        }
        lines
    }
}

impl Example {
    fn lines(&self, width: usize) -> Vec<String> {
        let column = |Comparison { name, values: [a, b], bits, .. }: &Comparison| {
            format!("  {name:width$} {bits:+6.1}   {} | {}", shortened(a, 50), shortened(b, 50))
        };
        let heading = format!(
            "{} and {}: {:+.1} bits, from {:+.1}",
            self.rows[0], self.rows[1], self.score, self.start
        );
        [heading].into_iter().chain(self.columns.iter().map(column)).collect()
    }
}
