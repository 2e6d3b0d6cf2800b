//! The matcher that learning produces, and how it scores rows.

use std::sync::Arc;

use minicbor::{Decode, Encode};

use crate::{
    cell::{Agreement, Cell, Level, normal_form},
    frequencies::{Frequencies, Rarity},
    keys::BlockingKey,
    passage::{Passage, TextScorer},
    weights::Weights,
};

pub(crate) const MAX_COLUMNS: usize = 24;
/// Only this many rows of a group are compared.
pub const MAX_MEMBERS: usize = 30;
const MAX_STORED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Matcher {
    #[n(0)]
    pub(crate) columns: Vec<ComparedColumn>,
    #[n(1)]
    pub(crate) keys: Vec<BlockingKey>,
    #[n(2)]
    pub(crate) scorer: Scorer,
    /// Whether it was fitted on the understanding that no source has a thing twice.
    #[n(3)]
    pub across_sources: bool,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct ComparedColumn {
    /// Its index among the texts of a row.
    #[n(0)]
    pub input: usize,
    /// The inputs whose words it repeats. They are taken out of it.
    #[n(1)]
    pub without: Vec<usize>,
    #[n(2)]
    pub values: Frequencies,
    #[n(3)]
    pub words: Frequencies,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub(crate) enum Scorer {
    #[n(0)]
    Fields(#[n(0)] Weights),
    #[n(1)]
    Text(#[n(0)] TextScorer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each column is weighed by itself.
    Fields,
    /// The columns are read as one text.
    Text,
}

/// A row, made ready for one matcher.
#[derive(Debug, Default)]
pub struct Profile {
    pub(crate) cells: Box<[Option<Arc<Cell>>]>,
    pub(crate) passage: Option<Box<Passage>>,
}

/// A score in bits, and what it is made of. At 0, the same and not the same are equally likely.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    pub total: f32,
    /// The score before any column is looked at.
    pub start: f32,
    pub parts: Vec<ScorePart>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScorePart {
    pub input: usize,
    /// The best that any two of the rows reach.
    pub level: Level,
    pub bits: f32,
}

/// A text without the words that the other texts have.
pub(crate) fn rest_of<'t>(normal: &str, others: impl Iterator<Item = &'t str>) -> String {
    let repeated: Vec<_> = others.flat_map(|other| other.split(' ')).collect();
    if repeated.is_empty() {
        return normal.into();
    }
    normal.split(' ').filter(|word| !repeated.contains(word)).collect::<Vec<_>>().join(" ")
}

impl Score {
    /// Leaves out the columns that one side lacks, unless they still affect the score.
    pub fn significant_parts(&self) -> impl Iterator<Item = &ScorePart> {
        self.parts.iter().filter(|part| part.level != Level::MISSING || part.bits.abs() >= 0.05)
    }
}

impl ComparedColumn {
    pub fn keep_commonest(&mut self, values: usize) {
        self.values.keep_commonest(values);
        self.words.keep_commonest(values / 2);
    }

    pub fn cell(&self, text: &str) -> Option<Arc<Cell>> {
        (!text.is_empty()).then(|| Cell::new(text, &self.values, &self.words).into())
    }
}

impl Profile {
    pub(crate) fn cell(&self, column: usize) -> Option<&Cell> {
        self.cells[column].as_deref()
    }

    pub(crate) fn agreements(&self, other: &Self) -> impl Iterator<Item = Agreement> {
        self.cells
            .iter()
            .zip(&other.cells)
            .map(|(ours, theirs)| Cell::compare(ours.as_deref(), theirs.as_deref()))
    }

    pub(crate) fn similarity(&self, other: &Self) -> f32 {
        self.passage
            .as_ref()
            .zip(other.passage.as_ref())
            .map_or(0.0, |(ours, theirs)| ours.trigrams.cosine(&theirs.trigrams))
    }
}

impl Matcher {
    pub fn method(&self) -> Method {
        if matches!(self.scorer, Scorer::Fields(_)) { Method::Fields } else { Method::Text }
    }

    /// A row has a text for each input that it was fitted on, empty where a value is missing.
    pub fn profile(&self, row: &[impl AsRef<str>]) -> Profile {
        let normals: Vec<_> = row.iter().map(|text| normal_form(text.as_ref())).collect();
        let rest = |column: &ComparedColumn| {
            rest_of(&normals[column.input], column.without.iter().map(|&other| &*normals[other]))
        };
        let texts: Vec<_> = self.columns.iter().map(rest).collect();
        Profile {
            cells: self.columns.iter().zip(&texts).map(|(column, text)| column.cell(text)).collect(),
            passage: match &self.scorer {
                Scorer::Fields(_) => None,
                Scorer::Text(scorer) => Some(scorer.read(&texts).into()),
            },
        }
    }

    pub fn each_key(&self, profile: &Profile, each: &mut impl FnMut(u64)) {
        self.keys.iter().for_each(|key| key.emit(profile, each));
    }

    /// The log odds, in bits, that two groups of rows are all one thing.
    pub fn score(&self, ours: &[&Profile], theirs: &[&Profile]) -> f32 {
        match &self.scorer {
            Scorer::Fields(weights) => {
                weights.prior + weigh_groups(weights, ours, theirs).iter().sum::<f32>()
            }
            Scorer::Text(scorer) => scorer.bits(mean_similarity(ours, theirs)),
        }
    }

    pub fn explain(&self, ours: &[&Profile], theirs: &[&Profile]) -> Score {
        let (start, bits) = match &self.scorer {
            Scorer::Fields(weights) => (weights.prior, weigh_groups(weights, ours, theirs)),
            Scorer::Text(scorer) => (
                scorer.bits(0.0),
                self.shares_of_text(ours, theirs, scorer.slope * mean_similarity(ours, theirs)),
            ),
        };
        let part = |(index, column): (usize, &ComparedColumn)| {
            let levels = pairs(ours, theirs).map(|(a, b)| Cell::compare(a.cell(index), b.cell(index)).level);
            ScorePart {
                input: column.input,
                level: levels.min().unwrap_or(Level::MISSING),
                bits: bits[index],
            }
        };
        Score {
            total: self.score(ours, theirs),
            start,
            parts: self.columns.iter().enumerate().map(part).collect(),
        }
    }

    /// Divides what the text earned among our columns, by how much of each is found anywhere in theirs.
    fn shares_of_text(&self, ours: &[&Profile], theirs: &[&Profile], earned: f32) -> [f32; MAX_COLUMNS] {
        let mut shares = [0.0; MAX_COLUMNS];
        for (a, b) in pairs(ours, theirs) {
            for (share, cell) in shares.iter_mut().zip(&a.cells) {
                let found = cell
                    .iter()
                    .flat_map(|cell| b.cells.iter().flatten().map(|other| cell.words.cosine(&other.words)));
                *share +=
                    cell.as_ref().map_or(0.0, |cell| cell.words.count() as f32) * found.fold(0.001, f32::max);
            }
        }
        let whole = shares.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        shares.map(|share| earned * share / whole)
    }

    pub(crate) fn shift(&mut self, bits: f32) {
        match &mut self.scorer {
            Scorer::Fields(weights) => weights.prior += bits,
            Scorer::Text(scorer) => scorer.cut -= bits / scorer.slope,
        }
    }

    /// Keeps only the frequencies of the commonest values, which are what matters.
    pub fn for_storage(mut self) -> Self {
        let most = if self.method() == Method::Text { 0 } else { MAX_STORED };
        self.columns.iter_mut().for_each(|column| column.keep_commonest(most));
        if let Scorer::Text(scorer) = &mut self.scorer {
            scorer.trigrams.keep_commonest(4 * MAX_STORED);
            scorer.tokens.keep_commonest(4 * MAX_STORED);
        }
        self
    }

    /// Whether a matcher that was read from a file can safely be used on rows with this many inputs.
    pub fn is_valid(&self, inputs: usize) -> bool {
        let count = self.columns.len();
        let is_scorer_valid = match &self.scorer {
            Scorer::Fields(Weights { prior, levels, caps }) => {
                levels.len() == count
                    && levels.iter().flatten().chain([prior]).all(|bits| bits.is_finite())
                    && caps.iter().all(|cap| cap.column.max(cap.finer) < count)
            }
            Scorer::Text(scorer) => scorer.bits(0.0).is_finite(),
        };
        is_scorer_valid
            && count <= MAX_COLUMNS
            && self
                .columns
                .iter()
                .all(|column| column.without.iter().chain([&column.input]).all(|&input| input < inputs))
            && self.keys.iter().filter_map(|key| key.last_column()).all(|column| column < count)
    }
}

fn pairs<'p>(
    ours: &'p [&Profile],
    theirs: &'p [&Profile],
) -> impl Iterator<Item = (&'p Profile, &'p Profile)> {
    ours.iter().take(MAX_MEMBERS).flat_map(|a| theirs.iter().take(MAX_MEMBERS).map(move |b| (*a, *b)))
}

fn mean_similarity(ours: &[&Profile], theirs: &[&Profile]) -> f32 {
    pairs(ours, theirs).map(|(a, b)| a.similarity(b)).sum::<f32>() / pairs(ours, theirs).count().max(1) as f32
}

/// For each column, the logarithm of the mean odds over the pairs that both have it.
fn weigh_groups(weights: &Weights, ours: &[&Profile], theirs: &[&Profile]) -> [f32; MAX_COLUMNS] {
    let mut agreements = [Agreement { level: Level::MISSING, rarity: Rarity(0) }; MAX_COLUMNS];
    let [mut bits, mut odds, mut counts] = [[0.0; MAX_COLUMNS]; 3];
    for (a, b) in pairs(ours, theirs) {
        agreements.iter_mut().zip(a.agreements(b)).for_each(|(index, agreement)| *index = agreement);
        weights.weigh(&agreements, &mut bits);
        if ours.len() * theirs.len() == 1 {
            return bits;
        }
        for column in (0..weights.levels.len()).filter(|&column| agreements[column].level != Level::MISSING) {
            odds[column] += bits[column].exp2();
            counts[column] += 1.0;
        }
    }
    std::array::from_fn(
        |column| if counts[column] > 0.0 { (odds[column] / counts[column]).log2() } else { 0.0 },
    )
}
