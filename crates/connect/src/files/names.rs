//! Comparing names, and showing them in messages.

use crosstie_model::nearest;
use unicode_normalization::UnicodeNormalization;

/// What an entity may carry besides its ID and its fields.
pub(super) const DIRECTIVES: [&str; 4] = ["_op", "_record", "_at", "_merged_into"];

const MAX_LISTED: usize = 40;

/// A name without its case, spaces and punctuation.
pub(super) fn normalized_name(name: &str) -> String {
    name.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Like `normalized_name`, but it keeps `_op` apart from a field called `op`.
pub(super) fn column_key(name: &str) -> String {
    let directive = DIRECTIVES.into_iter().find(|directive| directive.eq_ignore_ascii_case(name.trim()));
    directive.map_or_else(|| normalized_name(name), String::from)
}

pub(super) fn quoted(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter().map(|name| name.to_string()).filter(|name| !name.is_empty());
    let listed: Vec<_> = names.by_ref().take(MAX_LISTED).map(|name| format!("`{name:.80}`")).collect();
    match names.count() {
        0 if listed.is_empty() => "none".into(),
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}

/// The remedy for a name that is not among `known`.
pub(crate) fn suggestion(name: &str, known: &[&str]) -> String {
    match nearest(name, known.iter().copied()) {
        Some(near) => format!("Did you mean `{near}`?"),
        None => format!("Choose from {}", quoted(known)),
    }
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
