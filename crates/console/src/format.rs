//! Formats numbers, times and codes for people to read.

use crosstie_hub::view::Age;
use maud::{Markup, html};
use thousands::Separable;

pub(crate) fn number(count: impl Into<u64>) -> String {
    count.into().separate_with_commas()
}

pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => "<1 minute".into(),
        seconds @ 60..7200 => counted(seconds / 60, "minute", "minutes"),
        seconds @ 7200..172_800 => counted(seconds / 3600, "hour", "hours"),
        seconds => counted(seconds / 86_400, "day", "days"),
    }
}

pub(crate) fn age(age: Age) -> String {
    match age {
        Age::AtLeast(seconds) if seconds >= 60.0 => format!("at least {}", duration(seconds)),
        age => duration(age.seconds()),
    }
}

/// An RFC 3339 time in UTC, to the second.
pub(crate) fn utc_time(at: &str) -> String {
    format!("{} UTC", at.get(..19).unwrap_or(at).replace('T', " "))
}

/// `in_flight` becomes "in flight".
pub(crate) fn humanized(code: impl ToString) -> String {
    code.to_string().replace("end_date", "end-date").replace('_', " ")
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Capitalises a message, unless it starts with a field's name, as `born: not a date` does.
pub(crate) fn sentence_case(message: &str) -> String {
    let is_named = message.split(' ').next().is_some_and(|word| word.contains([':', '_', '.']));
    if is_named { message.into() } else { capitalised(message) }
}

/// Adds a full stop, which the hub's messages lack.
pub(crate) fn sentence(message: &str) -> String {
    format!("{message}{}", if message.ends_with(['.', '?', '!']) { "" } else { "." })
}

pub(crate) fn truncated(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Renders text between backticks as code, and the rest with `plain`.
pub(crate) fn with_code(text: &str, plain: impl Fn(&str) -> Markup) -> Markup {
    html! {
        @if text.matches('`').count() % 2 == 1 { (plain(text)) } @else {
            @for (index, piece) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (piece) } } @else { (plain(piece)) }
            }
        }
    }
}

pub(crate) fn source_name(name: &str) -> &str {
    if name == "_steward" { "a steward" } else { name }
}
