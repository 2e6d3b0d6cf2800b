//! Texts that people type into a field when they have no value for it.

use std::sync::{Arc, LazyLock};

use crosstie_match::fold;

use crate::{Reference, Value};

/// `NA` is left out on purpose: it is Namibia's country code, and a surname.
const USUAL: [&str; 19] = [
    "n/a",
    "n.a.",
    "#n/a",
    "not applicable",
    "not available",
    "not provided",
    "unknown",
    "undefined",
    "none",
    "null",
    "tbd",
    "-",
    "--",
    "---",
    "–",
    "—",
    "?",
    "??",
    "???",
];

/// A placeholder is kept as a value, but it is no evidence that two records are one: Ada and Bo may
/// both have `n/a` for an email.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholders(Arc<[String]>);

impl Default for Placeholders {
    fn default() -> Self {
        static DEFAULT: LazyLock<Placeholders> = LazyLock::new(|| Placeholders::new(USUAL));
        DEFAULT.clone()
    }
}

impl Placeholders {
    pub(crate) fn new<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let mut folded: Vec<_> = texts.into_iter().map(|text| fold(text).into_owned()).collect();
        folded.sort_unstable();
        Self(folded.into())
    }

    /// Texts are compared as in match rules, without regard to case, Unicode form or runs of spaces.
    pub fn has_text(&self, text: &str) -> bool {
        let folded = fold(text);
        self.0.iter().any(|placeholder| *placeholder == folded)
    }

    pub fn has(&self, value: &Value) -> bool {
        match value {
            Value::Text(text) | Value::Reference(Reference::Pending { id: text, .. }) => self.has_text(text),
            _ => false,
        }
    }
}
