//! Prepares one value for comparison with many others, and grades how well two values agree.

use rapidfuzz::distance::osa;

use crate::{
    each_word,
    frequencies::{Frequencies, Rarity, hash},
};

/// Only this many words of a value are compared.
const MAX_WORDS: usize = 200;
/// Edit distance says little about longer text, so beyond this many letters only a single edit is looked for.
const MAX_SPELLED: usize = 30;
const SIMILARITIES: [f32; 5] = [0.85, 0.7, 0.55, 0.4, 0.2];
pub(crate) const LEVELS: usize = 8;

/// How well two values agree, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level(pub(crate) u8);

impl Level {
    pub const EQUAL: Self = Self(0);
    pub const ONE_EDIT: Self = Self(1);
    pub const MISSING: Self = Self(8);

    pub(crate) fn of_similarity(similarity: f32) -> Self {
        Self(2 + SIMILARITIES.iter().filter(|&&least| similarity < least).count() as u8)
    }

    pub(crate) fn agrees(self) -> bool {
        self <= Self::ONE_EDIT
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            0 => "equal",
            1 => "one edit apart",
            2 | 3 => "much alike",
            4 | 5 => "partly alike",
            6 => "hardly alike",
            7 => "different",
            _ => "missing",
        }
    }
}

/// How two cells compare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Agreement {
    pub level: Level,
    /// The rarity of the commoner of the two values.
    pub rarity: Rarity,
}

/// A TF-IDF vector: hashed terms with their weights, sorted by term, and scaled to a length of one.
#[derive(Debug, Default)]
pub(crate) struct Terms(Box<[(u32, f32)]>);

impl Terms {
    /// A repeated term's weight grows only with the logarithm of its count.
    pub fn weighed(mut terms: Vec<(u64, f32)>) -> Self {
        terms.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        let weigh =
            |same: &[(u64, f32)]| ((same[0].0 >> 32) as u32, same[0].1 * (1.0 + (same.len() as f32).ln()));
        let mut terms: Box<[_]> = terms.chunk_by(|a, b| a.0 == b.0).map(weigh).collect();
        let length = terms.iter().map(|(_, weight)| weight * weight).sum::<f32>().sqrt();
        terms.iter_mut().for_each(|(_, weight)| *weight /= length);
        Self(terms)
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        let (mut ours, mut theirs, mut sum) = (0, 0, 0.0);
        while let (Some(a), Some(b)) = (self.0.get(ours), other.0.get(theirs)) {
            sum += if a.0 == b.0 { a.1 * b.1 } else { 0.0 };
            (ours, theirs) = (ours + usize::from(a.0 <= b.0), theirs + usize::from(b.0 <= a.0));
        }
        sum
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn heaviest(&self, most: usize) -> Box<[u32]> {
        let mut terms = self.0.to_vec();
        terms.sort_by(|a, b| b.1.total_cmp(&a.1));
        terms.into_iter().take(most).map(|(term, _)| term).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Cell {
    /// The hash of its letters and digits, without the spaces.
    pub hash: u64,
    pub rarity: Rarity,
    pub words: Terms,
    /// A byte for each character. Two outside ASCII may share one, which at worst hides an edit.
    letters: Box<[u8]>,
    /// A bit for each letter that it has, to rule out most pairs without counting their edits.
    alphabet: u64,
}

/// A text's words, with one space between them. Digits are split from letters, so that `ann.lee42` has the
/// word `lee`.
pub(crate) fn normal_form(text: &str) -> String {
    let (mut normal, mut words) = (String::with_capacity(text.len().min(256)), 0);
    each_word(text, &mut |word| {
        if words < MAX_WORDS {
            let runs = word.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            for run in runs.flat_map(str::from_utf8) {
                normal.extend([if normal.is_empty() { "" } else { " " }, run]);
            }
        }
        words += 1;
    });
    normal
}

pub(crate) fn value_hash(normal: &str) -> u64 {
    if normal.contains(' ') { hash(&normal.replace(' ', "")) } else { hash(normal) }
}

impl Cell {
    pub fn new(normal: &str, values: &Frequencies, words: &Frequencies) -> Self {
        let byte = |letter: char| {
            if letter.is_ascii() { letter as u8 } else { 128 | (u32::from(letter) % 127) as u8 }
        };
        let letters: Box<[u8]> = normal.chars().filter(|&letter| letter != ' ').map(byte).collect();
        let whole = value_hash(normal);
        Self {
            hash: whole,
            rarity: values.rarity(whole),
            words: Terms::weighed(
                normal.split(' ').map(hash).map(|word| (word, words.rarity(word).term_weight())).collect(),
            ),
            alphabet: letters.iter().fold(0, |set, letter| set | 1 << (letter % 43 + letter / 128 * 21)),
            letters,
        }
    }

    pub fn compare(ours: Option<&Self>, theirs: Option<&Self>) -> Agreement {
        match ours.zip(theirs) {
            Some((ours, theirs)) => {
                Agreement { level: ours.level(theirs), rarity: ours.rarity.min(theirs.rarity) }
            }
            None => Agreement { level: Level::MISSING, rarity: Rarity(0) },
        }
    }

    fn level(&self, other: &Self) -> Level {
        if self.hash == other.hash {
            return Level::EQUAL;
        }
        let longer = self.letters.len().max(other.letters.len());
        let spelling = match self.edits_within(other, if longer <= MAX_SPELLED { longer / 2 } else { 1 }) {
            Some(0 | 1) if longer >= 3 => return Level::ONE_EDIT,
            Some(edits) => 1.0 - edits as f32 / longer as f32,
            None => 0.0,
        };
        Level::of_similarity(spelling.max(self.words.cosine(&other.words)))
    }

    /// The edit distance, if it is no more than `most`. Swapping two neighbours counts as one edit.
    fn edits_within(&self, other: &Self, most: usize) -> Option<usize> {
        let unshared = (self.alphabet & !other.alphabet)
            .count_ones()
            .max((other.alphabet & !self.alphabet).count_ones());
        if self.letters.len().abs_diff(other.letters.len()).max(unshared as usize) > most {
            return None;
        }
        osa::distance_with_args(
            self.letters.iter().copied(),
            other.letters.iter().copied(),
            &osa::Args::default().score_cutoff(most),
        )
    }
}
