//! The `pattern` of a text field.

use regex::Regex;

/// A regular expression that a whole value must match.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    anchored: Regex,
}

impl Pattern {
    pub(crate) fn new(text: &str) -> Result<Self, regex::Error> {
        // Compile it alone first. `a)|(b` is valid only once it is wrapped in our brackets, and would then
        // escape the anchors.
        Regex::new(text)?;
        Ok(Self { text: text.into(), anchored: Regex::new(&format!(r"\A(?:{text})\z"))? })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, value: &str) -> bool {
        self.anchored.is_match(value)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}
