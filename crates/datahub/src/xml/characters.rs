//! Which characters XML 1.0 allows in text and in names, and the placeholders for those that it forbids.

use std::borrow::Cow;

/// Whether a document can hold it at all, even as a reference.
pub(super) fn is_allowed(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

/// What is written for a forbidden character, such as `[U+0001]`.
pub(super) fn placeholder(c: char) -> String {
    format!("[U+{:04X}]", u32::from(c))
}

/// Turns placeholders back into their characters, so that a system which returns what it was sent is not
/// taken to have edited it.
pub(super) fn restored(text: String) -> String {
    if !text.contains("[U+") {
        return text;
    }
    let forbidden = ('\0'..' ').chain(['\u{fffe}', '\u{ffff}']).filter(|&c| !is_allowed(c));
    forbidden.fold(text, |text, c| text.replace(&placeholder(c), c.encode_utf8(&mut [0; 4])))
}

fn starts_name(c: char) -> bool {
    matches!(c, 'A'..='Z' | '_' | 'a'..='z' | '\u{c0}'..='\u{d6}' | '\u{d8}'..='\u{f6}' | '\u{f8}'..='\u{2ff}'
        | '\u{370}'..='\u{37d}' | '\u{37f}'..='\u{1fff}' | '\u{200c}' | '\u{200d}' | '\u{2070}'..='\u{218f}'
        | '\u{2c00}'..='\u{2fef}' | '\u{3001}'..='\u{d7ff}' | '\u{f900}'..='\u{fdcf}' | '\u{fdf0}'..='\u{fffd}'
        | '\u{10000}'..='\u{effff}')
}

fn continues_name(c: char) -> bool {
    starts_name(c)
        || matches!(c, '-' | '.' | '0'..='9' | '\u{b7}' | '\u{300}'..='\u{36f}' | '\u{203f}' | '\u{2040}')
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(starts_name) && text.chars().all(continues_name)
}

/// The nearest name that an element can have.
pub(crate) fn valid_name(text: &str) -> Cow<'_, str> {
    if is_name(text) {
        return text.into();
    }
    let name = text.replace(|c| !continues_name(c), "_");
    if name.starts_with(starts_name) { name } else { format!("_{name}") }.into()
}
