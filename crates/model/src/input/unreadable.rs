//! Marks a cell that a file's reader could not read without guessing, such as an ambiguous `1.200`.
//!
//! Its row must still reach quarantine like any other entity, so that a steward can correct the field, or a
//! later load can replace it.

use serde_json::Value as Json;

use crate::{Raw, Text};

const TEXT: &str = "_unreadable";
const CODE: &str = "_unknown_code";
const REASON: &str = "_reason";

impl Raw {
    /// Makes a value that every field refuses. The reason completes a sentence that starts with the text.
    pub fn unreadable(text: &str, reason: &str) -> Self {
        Self::Object(vec![(TEXT.into(), Self::Text(text.into())), (REASON.into(), Self::Text(reason.into()))])
    }

    /// Stands in a flow's entity for a code that the field's `values` do not list.
    pub fn unknown_code(code: &str) -> Self {
        Self::Object(vec![(CODE.into(), Self::Text(code.into()))])
    }

    pub fn as_unknown_code(&self) -> Option<&Text> {
        let Self::Object(members) = self else { return None };
        if let [(name, Self::Text(code))] = &members[..] { (&**name == CODE).then_some(code) } else { None }
    }

    /// Returns the text and the reason, if this value was made by [`Self::unreadable`].
    pub(crate) fn as_unreadable(&self) -> Option<(&Raw, &str)> {
        let Self::Object(members) = self else { return None };
        match &members[..] {
            [(first, text), (second, Self::Text(reason))] if [&**first, &**second] == [TEXT, REASON] => {
                Some((text, reason))
            }
            _ => None,
        }
    }
}

/// The error message, if this cell of a flow's item is such a value.
pub(crate) fn complaint(cell: &Json) -> Option<String> {
    Some(format!("{} {}", cell.get(TEXT)?, cell.get(REASON)?.as_str()?))
}
