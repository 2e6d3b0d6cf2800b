//! The pieces of YAML with which `init` writes a model.

use std::fmt::Write;

pub(crate) fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

pub(crate) fn section(heading: &str, lines: Vec<String>) -> Vec<String> {
    let empty = if lines.is_empty() { " {}" } else { "" };
    [format!("{heading}{empty}")].into_iter().chain(indented(lines)).collect()
}

fn is_unprintable(character: char) -> bool {
    character.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character)
}

/// A line break in a file's or a column's name must not end the comment.
pub(crate) fn comment(text: &str) -> String {
    format!("# {}", text.replace(is_unprintable, " "))
}

/// Quotes a text, unless YAML would take it as it is.
pub(crate) fn scalar(text: &str) -> String {
    let is_special =
        ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    let is_word = text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if is_word && !is_special {
        return text.into();
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if is_unprintable(character) => _ = write!(quoted, "\\u{:04x}", u32::from(character)),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
