//! Making valid names, and reading what a column's name hints at.

use crosstie_model::{is_valid_field_name, is_valid_name};
use foldhash::HashSet;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::files::names::normalized_name;

const MAX_NAME_CHARS: usize = 56;
const ID_WORDS: &[&str] =
    &["id", "ident", "identifier", "key", "code", "uuid", "guid", "sku", "no", "nr", "num", "number", "ref"];
/// Digits in these columns are text rather than numbers, since the next file may well have a value that
/// starts with 0.
const LABEL_WORDS: &[&str] = &["zip", "zipcode", "postcode", "phone", "telephone", "tel", "mobile", "fax"];
/// The names of identifiers that mean the same in every system, as `normalized_name` gives them.
const SHARED_KEYS: &[&str] = &[
    "email",
    "emailaddress",
    "taxid",
    "vatid",
    "vatnumber",
    "ssn",
    "iban",
    "isbn",
    "gtin",
    "ean",
    "upc",
    "duns",
    "lei",
    "vin",
];
const HIERARCHY_WORDS: &[&str] = &["parent", "manager", "supervisor", "boss", "reports"];

/// Lower-case words, from `First Name`, `first_name` or `firstName`.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in name.nfkc() {
        if previous.is_lowercase() && c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(c);
        previous = c;
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c));
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn has_word(name: &str, among: &[&str]) -> bool {
    words(name).iter().any(|word| among.contains(&word.as_str()))
}

/// The result is short enough to stay a valid name with a number after it.
fn snake_case(name: &str) -> String {
    words(name).join("_").chars().take(MAX_NAME_CHARS).collect()
}

pub(crate) fn field_name(column: &str) -> String {
    match snake_case(column) {
        name if name == "id" => "original_id".into(),
        name if is_valid_field_name(&name) => name,
        _ => "column".into(),
    }
}

/// The name for a group's member. `--map` cannot rename a member, so this must be a name that its JSON key
/// will find by itself.
pub(super) fn member_name(key: &str) -> Option<String> {
    let name = words(key).join("_");
    let name = if name == "id" { "id_".into() } else { name };
    Some(name).filter(|name| is_valid_field_name(name) && normalized_name(name) == normalized_name(key))
}

/// The name for the domain of a table, or of a file with this stem.
pub(crate) fn domain_name(stem: &str) -> String {
    let name = snake_case(&stem.nfkd().filter(char::is_ascii).collect::<String>());
    if is_valid_name(&name) { name } else { "records".into() }
}

#[derive(Default)]
pub(crate) struct UniqueNames(HashSet<String>);

impl UniqueNames {
    /// The name, with a number after it if it resembles an earlier one.
    pub fn claim(&mut self, name: String) -> String {
        let (mut candidate, mut number) = (name.clone(), 1);
        while !self.0.insert(normalized_name(&candidate)) {
            number += 1;
            candidate = format!("{name}_{number}");
        }
        candidate
    }
}

/// Whether a word of the name is one of the domain's, singular or plural.
pub(super) fn mentions(column: &str, domain: &str) -> bool {
    let is_form_of = |word: &str, noun: &str| {
        ["", "s", "es"].iter().any(|ending| noun.strip_suffix(ending) == Some(word))
            || word.strip_suffix('y').is_some_and(|stem| noun.strip_suffix("ies") == Some(stem))
            || (word, noun) == ("person", "people")
    };
    let nouns = words(domain);
    let column_words = words(column);
    // `customerid` is often written as one word.
    let stems = column_words.iter().flat_map(|word| [Some(word.as_str()), word.strip_suffix("id")]).flatten();
    stems.filter(|stem| !ID_WORDS.contains(stem)).any(|stem| nouns.iter().any(|noun| is_form_of(stem, noun)))
}

/// How much a column's name sounds like that of its domain's own ID, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum IdLikeness {
    None,
    /// Such as `external_ref`.
    SomeId,
    /// Such as `code`, or `customer_id` among customers.
    OwnId,
    /// The name is `id`.
    Certain,
}

pub(super) fn id_likeness(column: &str, domain: &str) -> IdLikeness {
    let words = words(column);
    match &words[..] {
        [only] if only == "id" => IdLikeness::Certain,
        [only] if ID_WORDS.contains(&only.as_str()) => IdLikeness::OwnId,
        [only] if only.ends_with("id") && mentions(only, domain) => IdLikeness::OwnId,
        [noun, last] if ID_WORDS.contains(&last.as_str()) && mentions(noun, domain) => IdLikeness::OwnId,
        [.., last] if ID_WORDS.contains(&last.as_str()) => IdLikeness::SomeId,
        _ => IdLikeness::None,
    }
}

/// Whether digits under this name label something rather than count it.
pub(super) fn is_label(column: &str) -> bool {
    has_word(column, LABEL_WORDS)
        || identifies_across_systems(column)
        || words(column).last().is_some_and(|last| ID_WORDS.contains(&last.as_str()))
}

pub(crate) fn identifies_across_systems(column: &str) -> bool {
    SHARED_KEYS.contains(&normalized_name(column).as_str())
}

pub(super) fn suggests_hierarchy(column: &str) -> bool {
    has_word(column, HIERARCHY_WORDS)
}

/// Whether the name is of something that could be an ID, like `store` or `store_no`, but not `store_count`.
pub(super) fn may_hold_ids(column: &str, domain: &str) -> bool {
    words(column).last().is_some_and(|last| {
        ID_WORDS.contains(&last.as_str())
            || last == "to"
            || suggests_hierarchy(last)
            || mentions(last, domain)
    })
}
