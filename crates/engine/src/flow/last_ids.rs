//! Whether a row at the end of a table is a new thing that has been given a deleted row's ID.
//!
//! SQLite gives a new row the highest ID in use plus one, unless the column is `AUTOINCREMENT`. So if Bo was the last
//! row, and a user deletes him and adds Cy, a read shows only that row 2 has changed. There, much less is a sign of
//! another thing than it is elsewhere.

use crosstie_model::{Field, FieldType, Fields, RawEntity, Value};

use super::Mapper;
use crate::inbound::as_held;

/// Two words that are at least this similar are taken for spellings of one, as `Ana` and `Anna` are.
const SAME_WORD: f64 = 0.85;

impl Mapper<'_> {
    /// Whether several of the view's values are replaced and at most a quarter are kept, and the texts that are
    /// replaced have no word in common with the new ones. `Ann Lee` who becomes `Ann King` and moves is still herself.
    pub fn is_unrelated(&self, row: &RawEntity, view: &Fields) -> bool {
        let compared = |field: &'_ Field| {
            let old = view.get(field.id).filter(|old| !old.is_empty())?;
            Some((
                matches!(field.kind, FieldType::Text { .. }),
                old,
                as_held(field, self.source, row.get(&field.name)?),
            ))
        };
        let (mut kept, mut replaced, mut held) = (0, 0, 0);
        let (mut old_words, mut new_words) = (Vec::new(), Vec::new());
        for (is_text, old, new) in self.domain.fields.iter().filter_map(compared) {
            held += 1;
            if *old == new {
                kept += 1;
            } else if !new.is_empty() {
                replaced += 1;
                old_words.extend(words(old).into_iter().filter(|_| is_text));
                new_words.extend(words(&new).into_iter().filter(|_| is_text));
            }
        }
        let is_shared = |old: &String| new_words.iter().any(|new| is_same_word(old, new));
        replaced > 1 && kept * 4 <= held && !old_words.is_empty() && !old_words.iter().any(is_shared)
    }
}

/// The first few words. Those of an email address's domain are left out, since strangers share them.
fn words(value: &Value) -> Vec<String> {
    let (Value::Text(text), mut words) = (value, Vec::new()) else { return Vec::new() };
    let own = text.rsplit_once('@').map_or(text.as_str(), |(own, _)| own);
    crosstie_match::each_word(own, &mut |word| words.extend((words.len() < 4).then(|| word.to_owned())));
    words
}

fn is_same_word(one: &str, other: &str) -> bool {
    let is_within = |part: &str, whole: &str| part.len() > 2 && whole.contains(part);
    is_within(one, other) || is_within(other, one) || crosstie_match::jaro_winkler(one, other) >= SAME_WORD
}
