//! Summarises a text in 64 bits, by which nearly all the texts that are unlike another can be skipped without
//! being read.
//!
//! Each token of the text, which is a character or a run of characters, flips one of 50 bits. So two texts'
//! bits differ in no more positions than there are tokens which only one of them has. A required similarity
//! puts a ceiling on that number, so no text that is alike enough is ever missed. Sketches are stored, so a
//! change to them needs a migration.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::text::COMPARED_CHARACTERS;

const TOKEN_BITS: u64 = 50;
/// Above the tokens are three bits for each of the first two characters, and then the length.
const START_BITS: u64 = 6;
const LONG: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    JaroWinkler,
    Levenshtein,
    /// The share of n-grams of this size that both texts have.
    Grams(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sketch(pub u64);

/// A sketch with five times the bits, for texts that are too long for 50 to tell apart. It is made from a text that
/// has been read, and is not stored.
pub struct FineSketch {
    coarse: Sketch,
    tokens: [u64; 4],
}

fn hash(token: &[char], seed: u64) -> u64 {
    xxh3_64_with_seed(String::from_iter(token).as_bytes(), seed)
}

/// A hash of each run of so many characters.
fn tokens(characters: &[char], size: usize) -> impl Iterator<Item = u64> {
    let mut seen = HashMap::<_, u64>::default();
    // The second `a` in a text is a token of its own, or it would flip the first one's bit back.
    characters
        .windows(size)
        .map(move |token| hash(token, *seen.entry(token).and_modify(|count| *count += 1).or_default()))
}

impl Sketch {
    pub fn of(text: &str, measure: Measure) -> Self {
        let characters: Vec<char> = text.chars().take(COMPARED_CHARACTERS).collect();
        let size = if let Measure::Grams(size) = measure { size } else { 1 };
        let tokens = tokens(&characters, size).fold(0, |bits, token| bits ^ 1 << (token % TOKEN_BITS));
        let [first, second] =
            [0, 1].map(|at| characters.get(at..=at).map_or(0, |one| hash(one, u64::MAX) & 7));
        Self(
            tokens
                | (first | second << 3) << TOKEN_BITS
                | (characters.len().min(LONG) as u64) << (TOKEN_BITS + START_BITS),
        )
    }

    fn length(self) -> usize {
        (self.0 >> (TOKEN_BITS + START_BITS)) as usize
    }
}

impl FineSketch {
    pub fn of(text: &str, measure: Measure) -> Self {
        let characters: Vec<char> = text.chars().take(COMPARED_CHARACTERS).collect();
        let size = match measure {
            Measure::JaroWinkler => 1,
            Measure::Levenshtein => 2,
            Measure::Grams(size) => size,
        };
        let mut bits = [0; 4];
        tokens(&characters, size).for_each(|token| bits[(token >> 6) as usize % 4] ^= 1 << (token % 64));
        Self { coarse: Sketch::of(text, measure), tokens: bits }
    }
}

/// Tells which sketches may be those of texts that are like one text.
pub struct SketchFilter {
    own: FineSketch,
    length: usize,
    measure: Measure,
    /// How many bits may differ, by the other text's length, and by whether none, one or both of the first
    /// two characters agree. A negative entry means that no such text is alike.
    most_bits: [[i16; 3]; LONG + 1],
}

impl SketchFilter {
    pub fn new(text: &str, measure: Measure, at_least: f64) -> Self {
        let length = text.chars().take(COMPARED_CHARACTERS).count();
        let most_bits = std::array::from_fn(|other| {
            [0, 1, 4].map(|prefix| match other {
                // The sketch says only that the text is at least this long, so assume the length that is
                // nearest to ours.
                LONG => most_tokens_apart(measure, at_least, prefix, [length, length.max(LONG)])
                    .map_or(-1, |_| i16::MAX),
                _ => most_tokens_apart(measure, at_least, prefix, [length, other])
                    .map_or(-1, |most| most as i16),
            })
        });
        Self { own: FineSketch::of(text, measure), length, measure, most_bits }
    }

    pub fn may_match(&self, other: Sketch) -> bool {
        ((self.own.coarse.0 ^ other.0) & ((1 << TOKEN_BITS) - 1)).count_ones() as i32
            <= self.most_bits_from(other)
    }

    pub fn may_match_finely(&self, other: &FineSketch) -> bool {
        let apart: u32 =
            self.own.tokens.iter().zip(other.tokens).map(|(own, other)| (own ^ other).count_ones()).sum();
        let most = match self.most_bits_from(other.coarse) {
            // One edit makes up to four pairs of characters differ.
            most @ 0.. if self.measure == Measure::Levenshtein => {
                2 * (most + self.length.abs_diff(other.coarse.length()) as i32)
            }
            most => most,
        };
        apart as i32 <= most
    }

    fn most_bits_from(&self, other: Sketch) -> i32 {
        let start = (self.own.coarse.0 ^ other.0) >> TOKEN_BITS;
        self.most_bits[other.length()][usize::from(start & 7 == 0) + usize::from(start & 63 == 0)].into()
    }
}

/// How many tokens only one of two alike texts of these lengths can have. None if their lengths alone rule it out.
/// `prefix` is the most characters that they may start with in common.
fn most_tokens_apart(measure: Measure, at_least: f64, prefix: u8, lengths: [usize; 2]) -> Option<f64> {
    // Rounding errors must lead to a needless comparison, and never to a missed one.
    let at_least = at_least - 1e-6;
    let [a, b] = lengths.map(|length| match measure {
        Measure::Grams(size) => (length + 1).saturating_sub(size) as f64,
        _ => length as f64,
    });
    let most = match measure {
        Measure::Grams(_) => (1.0 - at_least) * (a + b),
        // An insertion or a deletion makes one token differ, and a substitution makes two.
        Measure::Levenshtein => 2.0 * ((1.0 - at_least) * a.max(b)).floor() - (a - b).abs(),
        // Jaro's similarity is at most (m/a + m/b + 1) / 3, where m characters match.
        Measure::JaroWinkler => {
            let bonus = 0.1 * f64::from(prefix);
            let jaro = (at_least - bonus) / (1.0 - bonus);
            a + b - 2.0 * ((3.0 * jaro - 1.0) * a * b / (a + b).max(1.0)).ceil()
        }
    };
    (most >= (a - b).abs()).then_some(most)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::{jaro_winkler, levenshtein, shared_grams};

    fn similarity(measure: Measure, a: &str, b: &str) -> f64 {
        match measure {
            Measure::JaroWinkler => jaro_winkler(a, b),
            Measure::Levenshtein => levenshtein(a, b),
            Measure::Grams(size) => shared_grams(a, b, size),
        }
    }

    const MEASURES: [Measure; 4] =
        [Measure::JaroWinkler, Measure::Levenshtein, Measure::Grams(2), Measure::Grams(3)];

    #[test]
    fn a_text_that_is_just_alike_enough_always_passes() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let (letters, length) = (random.u8(2..26), random.choice([3, 8, 20, 60, 300]).unwrap());
            let mut text: Vec<char> =
                (0..random.usize(1..=length)).map(|_| char::from(b'a' + random.u8(..letters))).collect();
            let first = String::from_iter(&text);
            for _ in 0..random.usize(..=length / 3) {
                let (at, other) = (random.usize(..text.len()), random.usize(..text.len()));
                match random.u8(..4) {
                    0 => text.insert(at, 'é'),
                    1 if text.len() > 1 => drop(text.remove(at)),
                    2 => text.swap(at, other),
                    _ => text[at] = text[other],
                }
            }
            let second = String::from_iter(text);
            for measure in MEASURES {
                let filter = SketchFilter::new(&first, measure, similarity(measure, &first, &second));
                let passes = filter.may_match(Sketch::of(&second, measure))
                    && filter.may_match_finely(&FineSketch::of(&second, measure));
                assert!(passes, "{measure:?} {first} {second}");
            }
        }
    }

    #[test]
    fn few_long_texts_pass_the_fine_sieve() {
        let mut random = fastrand::Rng::with_seed(7);
        let texts: Vec<String> = (0..100).map(|_| (0..60).map(|_| random.lowercase()).collect()).collect();
        for measure in MEASURES {
            let filter = SketchFilter::new(&texts[0], measure, 0.9);
            let passed = texts.iter().filter(|text| filter.may_match_finely(&FineSketch::of(text, measure)));
            assert!((1..10).contains(&passed.count()), "{measure:?}");
        }
    }

    #[test]
    fn few_unlike_texts_pass() {
        let mut random = fastrand::Rng::with_seed(7);
        let texts: Vec<String> =
            (0..300).map(|_| (0..random.usize(10..20)).map(|_| random.lowercase()).collect()).collect();
        for measure in MEASURES {
            let sketches: Vec<_> = texts.iter().map(|text| Sketch::of(text, measure)).collect();
            let passed = |text: &String| {
                let filter = SketchFilter::new(text, measure, 0.9);
                sketches.iter().filter(|&&sketch| filter.may_match(sketch)).count() - 1
            };
            assert!(texts.iter().map(passed).sum::<usize>() < 300 * 300 / 200, "{measure:?}");
        }
    }
}
