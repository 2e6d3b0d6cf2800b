//! The names that DataHub derives from labels, and those that Crosstie can use.

use crosstie_model::is_valid_field_name;

use crate::xml::valid_name;

/// A field with one of these names could not stand in an expression.
const RESERVED: &[&str] = &[
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

pub(super) fn root_element(model: &str) -> String {
    let letters: String = model.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    letters.trim_start_matches(char::is_numeric).into()
}

/// A label that an element can have is kept as it is. Another becomes lower snake case.
pub(super) fn field_element(label: &str) -> String {
    if valid_name(label) == label {
        label.into()
    } else {
        valid_name(&joined_words(&label.to_lowercase())).into()
    }
}

pub(super) fn field_name(element: &str, is_member: bool) -> String {
    let name: String = if is_valid_field_name(element) { element.into() } else { joined_words(element) }
        .chars()
        .take(100)
        .collect();
    let is_usable = is_valid_field_name(&name) || is_member && name == "id";
    if is_usable && !name.starts_with(char::is_numeric) && !RESERVED.contains(&name.as_str()) {
        name
    } else {
        format!("field_{name}")
    }
}

fn joined_words(label: &str) -> String {
    label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

pub(super) fn unused(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names =
        std::iter::once(wanted.to_string()).chain((2..).map(|number| format!("{wanted:.56}_{number}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}
