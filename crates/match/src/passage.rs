//! The second scorer, for evidence that lies in long text: a row is one passage, compared by its trigrams.

use minicbor::{Decode, Encode};

use crate::{
    cell::Terms,
    frequencies::{Frequencies, hash},
};

const MAX_KEYS: usize = 20;
/// A value of more bytes than this counts for less.
const LONG: f32 = 80.0;

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct TextScorer {
    #[n(0)]
    pub trigrams: Frequencies,
    #[n(1)]
    pub tokens: Frequencies,
    /// The similarity at which two rows are as likely the same as not.
    #[n(2)]
    pub cut: f32,
    /// Bits for each unit of similarity beyond that.
    #[n(3)]
    pub slope: f32,
}

#[derive(Debug)]
pub(crate) struct Passage {
    pub trigrams: Terms,
    pub keys: Box<[u32]>,
}

#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub hash: u64,
    /// This is below 1 in a long value, so that a description does not drown the name beside it.
    pub emphasis: f32,
}

fn terms_of(normals: &[String], hashes: impl Fn(&str) -> Vec<u64>) -> Vec<Term> {
    let of_value = |normal: &String| {
        let emphasis = (LONG / normal.len() as f32).min(1.0);
        hashes(normal).into_iter().map(move |hash| Term { hash, emphasis })
    };
    normals.iter().filter(|normal| !normal.is_empty()).flat_map(of_value).collect()
}

pub(crate) fn trigrams(normals: &[String]) -> Vec<Term> {
    terms_of(normals, |normal| {
        let padded = format!(" {normal} ");
        let edges: Vec<_> = padded.char_indices().map(|(at, _)| at).chain([padded.len()]).collect();
        edges.windows(4).map(|edges| hash(&padded[edges[0]..edges[3]])).collect()
    })
}

/// The words of a row. A part number may be written `AB 12` or `AB12`, so a word with a digit is also joined
/// to each neighbour.
pub(crate) fn tokens(normals: &[String]) -> Vec<Term> {
    terms_of(normals, |normal| {
        let words: Vec<_> = normal.split(' ').collect();
        let joined = words.windows(2).map(<[_]>::concat).filter(|both| both.contains(char::is_numeric));
        words.iter().map(|word| hash(word)).chain(joined.map(|both| hash(&both))).collect()
    })
}

impl TextScorer {
    pub fn read(&self, normals: &[String]) -> Passage {
        let weighed = |terms: Vec<Term>, table: &Frequencies| {
            Terms::weighed(
                terms
                    .into_iter()
                    .map(|term| (term.hash, term.emphasis * table.rarity(term.hash).term_weight()))
                    .collect(),
            )
        };
        Passage {
            trigrams: weighed(trigrams(normals), &self.trigrams),
            keys: weighed(tokens(normals), &self.tokens).heaviest(MAX_KEYS),
        }
    }

    pub fn bits(&self, similarity: f32) -> f32 {
        (similarity - self.cut) * self.slope
    }
}
