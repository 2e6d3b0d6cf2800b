//! The entity ID of a row whose key has several parts.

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
