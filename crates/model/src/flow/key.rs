//! The entity ID of a row whose key has several parts.
//!
//! A connector gives each such item its joined ID under the name in [`Endpoint::id`], so that flows treat all items
//! alike.

use serde_json::Value as Json;

use super::{Endpoint, Path, id_in};
use crate::Text;

/// Joins the parts of a key by `|`. A `|` or `\` within a part gets a `\` before it, so that no two keys have the
/// same ID. A key of one part is its own ID.
pub fn join_key<Part: AsRef<str>>(parts: &[Part]) -> String {
    if let [only] = parts {
        return only.as_ref().to_owned();
    }
    let escaped = parts.iter().map(|part| part.as_ref().replace('\\', r"\\").replace('|', r"\|"));
    escaped.collect::<Vec<_>>().join("|")
}

/// The `count` parts that [`join_key`] made `id` of, or `None` if no key of that many parts has this ID.
pub fn split_key(id: &str, count: usize) -> Option<Vec<String>> {
    if count == 1 {
        return Some(vec![id.to_owned()]);
    }
    let (mut parts, mut part) = (Vec::with_capacity(count), String::new());
    let mut characters = id.chars();
    while let Some(character) = characters.next() {
        match character {
            '|' => parts.push(std::mem::take(&mut part)),
            '\\' => part.push(characters.next().filter(|escaped| matches!(escaped, '|' | '\\'))?),
            other => part.push(other),
        }
    }
    parts.push(part);
    (parts.len() == count).then_some(parts)
}

/// A value as one of several parts of a key. It loses its padding, so that a `char(8)` and a `varchar` that refers to
/// it give the same ID. Unlike a whole ID it may be blank, as a product's variant often is.
pub fn key_part(value: &Json) -> Option<&str> {
    match value {
        Json::String(text) => Some(text.trim()),
        Json::Bool(flag) => Some(if *flag { "true" } else { "false" }),
        other => id_in(other),
    }
}

/// The ID that these fields of an item make. There is none if one of them is null or absent.
pub fn key_in(fields: &[Path], item: &Json) -> Option<String> {
    if let [only] = fields {
        return only.exact_id(item).map(String::from);
    }
    let parts = fields.iter().map(|field| key_part(field.get(item)?)).collect::<Option<Vec<_>>>()?;
    parts.iter().any(|part| !part.is_empty()).then(|| join_key(&parts))
}

impl Endpoint {
    pub const DEFAULT_ID: &str = "id";

    /// The system's own fields that identify a row.
    pub fn id_fields(&self) -> &[Path] {
        if self.id_parts.is_empty() { std::slice::from_ref(&self.id) } else { &self.id_parts }
    }

    /// Gives an item that has just been read the ID that its parts make.
    pub fn add_id(&self, item: &mut Json) {
        if let Some(id) = key_in(&self.id_parts, item) {
            self.id.set(item, id.into());
        }
    }

    /// Undoes [`Self::add_id`], for an item that is about to be sent somewhere.
    pub fn remove_added_id(&self, item: &mut Json) {
        if !self.id_parts.is_empty() {
            self.id.remove(item);
        }
    }

    /// Each field of the key with its value in this ID. It is empty if the ID is not of the key's shape.
    pub fn parts_of(&self, id: &str) -> impl Iterator<Item = (&Path, String)> {
        self.id_fields().iter().zip(split_key(id, self.id_fields().len()).unwrap_or_default())
    }

    /// The ID that a row has once this update is made to it, if that is another.
    pub fn id_after(&self, id: &str, payload: &Json) -> Option<Text> {
        let mut row = Json::Null;
        for (field, part) in self.parts_of(id) {
            field.set(&mut row, field.get(payload).cloned().unwrap_or_else(|| part.into()));
        }
        key_in(self.id_fields(), &row).filter(|new| new.trim() != id.trim()).map(Text::from)
    }
}
