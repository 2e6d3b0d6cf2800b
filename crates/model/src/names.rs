//! What things may be called, and how a name or a value is shown in a message.

use std::sync::LazyLock;

use regex::Regex;

use crate::without_passwords;

pub(crate) const NAME_PATTERN: &str = "^[A-Za-z0-9-][A-Za-z0-9_-]{0,63}$";

/// Whether a repository, a domain or a source may have this name: up to 64 ASCII letters, digits,
/// `_` and `-`, not starting with `_`.
pub fn is_valid_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(NAME_PATTERN).expect("a valid pattern"));
    NAME.is_match(name)
}

/// Whether a field may have this name: up to 128 letters, digits and `_` of any script, not reserved.
pub fn is_valid_field_name(name: &str) -> bool {
    // Combining marks are allowed, since many scripts write their vowels with them.
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[\p{L}\p{N}][\p{L}\p{M}\p{N}_]*$").expect("a valid pattern"));
    name != "id" && name.chars().count() <= 128 && WORD.is_match(name)
}

/// The known word that `word` is most likely a typo for, if any is close.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let length = word.chars().count();
    // Comparing takes quadratic time, and nobody mistypes a name of this length.
    if length > 256 {
        return None;
    }
    let scored = known.into_iter().filter(|candidate| candidate.len() <= 1024).filter_map(|candidate| {
        let folded = candidate.to_lowercase();
        let distance = strsim::osa_distance(&word, &folded);
        let abbreviates = length.min(folded.chars().count()) >= 3
            && (folded.starts_with(&word) || word.starts_with(&folded));
        (distance <= (length + 1) / 3 || abbreviates).then_some((distance, candidate))
    });
    scored.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}

/// The remedy for an unknown word: the nearest known one, or else what there is to choose from.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const LISTED: usize = 16;
    let known: Vec<&str> = known.into_iter().collect();
    if let Some(near) = nearest(word, known.iter().copied()) {
        return Some(format!("Did you mean {}?", quoted(near)));
    }
    let listed: Vec<String> = known.iter().take(LISTED).map(|name| shown(name)).collect();
    let more =
        if known.len() > LISTED { format!(" and {} more", known.len() - LISTED) } else { String::new() };
    (!known.is_empty()).then(|| format!("Use one of: {}{more}.", listed.join(", ")))
}

pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", shown(text))
}

pub(crate) fn shown(text: &str) -> String {
    shortened(&without_passwords(text), 64)
}

/// Cuts untrusted text to a length and escapes its control characters, so that it is safe on one line of a
/// log or a terminal.
pub fn shortened(text: &str, length: usize) -> String {
    let mut safe = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(length) {
        let moves_text = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || moves_text {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    if characters.next().is_some() {
        safe.push('…');
    }
    safe
}
