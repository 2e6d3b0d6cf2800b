//! Text that a user typed, as an error holds it.

use std::fmt;

use serde::Serialize;

const MAX_CHARACTERS: usize = 100;

/// It is cut short, and displays with its line breaks and control characters escaped, so that it cannot forge a line
/// of a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UserText(String);

impl<T: AsRef<str> + ?Sized> From<&T> for UserText {
    fn from(text: &T) -> Self {
        Self(text.as_ref().chars().take(MAX_CHARACTERS).collect())
    }
}

impl UserText {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for UserText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| write!(f, "{}", character.escape_debug()))
    }
}

/// A user's text, made fit for a line of a message.
pub(crate) fn quoted(text: &str) -> String {
    UserText::from(text).to_string()
}
