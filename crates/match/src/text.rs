//! Normal forms and similarities, for match rules and for search.
//!
//! Stored keys are made from [`fold`], [`soundex`] and [`each_word`], so a change to what any of them
//! gives needs a schema migration that rebuilds the keys.

use std::borrow::Cow;

use caseless::Caseless;
use rphonetic::{Encoder, Soundex};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Similarity looks at no more characters than this, because edit distances take quadratic time.
pub const COMPARED_CHARACTERS: usize = 1000;

/// Text without regard to case, Unicode form or runs of spaces.
pub fn fold(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase()) {
        Cow::Borrowed(text)
    } else if text.is_ascii() {
        Cow::Owned(single_spaced(text).to_ascii_lowercase())
    } else {
        Cow::Owned(single_spaced(&text.nfkd().default_case_fold().nfkc().collect::<String>()))
    }
}

/// Text without regard to Unicode form or runs of spaces.
pub fn fold_keeping_case(text: &str) -> String {
    single_spaced(&text.nfkc().collect::<String>())
}

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// How the text sounds in English. Text with no Latin letters has no such code and stands for itself.
pub fn soundex(text: &str) -> String {
    let folded = fold(text);
    let letters: String =
        folded.nfd().filter(|&c| !is_combining_mark(c) && c.is_ascii_alphabetic()).collect();
    if letters.is_empty() { folded.into_owned() } else { Soundex::default().encode(&letters) }
}

/// The runs of letters and digits, without regard to case or accents. In scripts that are written without
/// spaces, each character is a word.
pub fn each_word(text: &str, take: &mut dyn FnMut(&str)) {
    let plain: String = match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => text.nfkd().default_case_fold().nfkd().filter(|&c| !is_combining_mark(c)).collect(),
    };
    for run in plain.split(|c: char| !c.is_alphanumeric()) {
        let mut start = 0;
        for (at, alone) in run.match_indices(is_word_by_itself) {
            [&run[start..at], alone].into_iter().filter(|word| !word.is_empty()).for_each(&mut *take);
            start = at + alone.len();
        }
        Some(&run[start..]).into_iter().filter(|word| !word.is_empty()).for_each(&mut *take);
    }
}

/// Whether the character is of a script that is written without spaces: Thai, Lao, Myanmar, Khmer, kana or
/// Han.
pub fn is_word_by_itself(character: char) -> bool {
    matches!(
        u32::from(character),
        0xe00..=0xeff | 0x1000..=0x109f | 0x1780..=0x17ff | 0x3040..=0x30ff | 0x3400..=0x9fff | 0x20000..=0x3ffff
    )
}

pub fn jaro_winkler(a: &str, b: &str) -> f64 {
    strsim::jaro_winkler(head(a), head(b))
}

/// One minus the edit distance divided by the length of the longer text.
pub fn levenshtein(a: &str, b: &str) -> f64 {
    strsim::normalized_levenshtein(head(a), head(b))
}

/// The Sørensen-Dice coefficient of the two texts' runs of `size` characters.
pub fn shared_grams(a: &str, b: &str, size: usize) -> f64 {
    if a == b {
        return 1.0;
    }
    let (a, b): (Vec<char>, Vec<char>) = (head(a).chars().collect(), head(b).chars().collect());
    let mut unclaimed: Vec<&[char]> = a.windows(size).collect();
    unclaimed.sort_unstable();
    let total = unclaimed.len() + b.windows(size).len();
    let shared = b
        .windows(size)
        .filter(|gram| unclaimed.binary_search(gram).map(|at| unclaimed.remove(at)).is_ok())
        .count();
    if total == 0 { 0.0 } else { 2.0 * shared as f64 / total as f64 }
}

fn head(text: &str) -> &str {
    text.char_indices().nth(COMPARED_CHARACTERS).map_or(text, |(end, _)| &text[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_form_and_spaces_make_no_difference() {
        assert_eq!(fold("ZOE\u{308} \t NG"), "zoë ng");
        assert_eq!(fold("Straße\u{a0}５"), "strasse 5");
        assert_eq!(fold("Ana  Lopez"), "ana lopez");
        assert_eq!(fold_keeping_case("Zoe\u{308}  Ng"), "Zoë Ng");
    }

    #[test]
    fn words_are_runs_of_letters_and_digits_without_accents() {
        let mut words = Vec::new();
        each_word("José.O'Neil42@Straße 東京ab", &mut |word| words.push(word.to_string()));
        assert_eq!(words, ["jose", "o", "neil42", "strasse", "東", "京", "ab"]);
    }

    #[test]
    fn soundex_takes_any_script() {
        assert_eq!(soundex("Robert"), "R163");
        assert_eq!(soundex("Müller"), soundex("Miller"));
        assert_eq!(soundex("Éric"), "E620");
        assert_ne!(soundex("李"), soundex("王"));
    }

    #[test]
    fn similarities_have_their_textbook_values() {
        assert!((jaro_winkler("martha", "marhta") - 0.9611).abs() < 1e-4);
        assert!((levenshtein("kitten", "sitting") - 4.0 / 7.0).abs() < 1e-9);
        assert_eq!(shared_grams("night", "nacht", 2), 0.25);
        assert_eq!(shared_grams("abcd", "abce", 3), 0.5);
        assert_eq!(shared_grams("a", "b", 3), 0.0);
    }
}
