//! Whether a row at the end of a table is a new thing that has been given a deleted row's ID.
//!
//! SQLite gives a new row the highest ID in use plus one, unless the column is `AUTOINCREMENT`. So if Bo was the last
//! row, and a user deletes him and adds Cy, a read shows only that row 2 has changed. There, much less is a sign of
//! another thing than it is elsewhere.

use crosstie_model::{Field, FieldType, Fields, RawEntity, Value};

use super::{Mapper, key_edits::is_called_a_name};
use crate::inbound::as_held;

/// Two words that are at least this similar are taken for spellings of one, as `Ana` and `Anna` are.
const SAME_WORD: f64 = 0.85;
/// A shorter word, such as `Ltd`, shows nothing unless it starts a name.
const LETTERS_OF_A_NAME: usize = 4;

impl Mapper<'_> {
    /// Whether a row has replaced so many of its `view`'s values, a name among them, and keeps little that is its own. `Ann Lee`
    /// who becomes `Ann King` and moves is still herself. What the views of its `neighbours` have too is not its own.
    pub fn is_unrelated(
        &self,
        row: &RawEntity,
        view: &Fields,
        neighbours: &[&Fields],
        fewest_replaced: usize,
    ) -> bool {
        let compared = self.domain.fields.iter().filter_map(|field| {
            let old = view.get(field.id).filter(|old| !old.is_empty())?;
            Some((field, old, as_held(field, self.source, row.get(&field.name)?)))
        });
        let all = Vec::from_iter(compared);
        let is_text = |field: &Field| matches!(field.kind, FieldType::Text { .. });
        let has_names = all.iter().any(|(field, ..)| is_text(field) && is_called_a_name(&field.name));
        let names = || {
            all.iter().filter(|(field, ..)| is_text(field) && (!has_names || is_called_a_name(&field.name)))
        };
        let is_replaced = |(_, old, new): &&(_, &Value, Value)| !new.is_empty() && *old != new;
        let (replaced, kept) =
            (all.iter().filter(is_replaced).count(), || all.iter().filter(|(_, old, new)| *old == new));
        let own_kept =
            kept().filter(|(field, old, _)| neighbours.iter().all(|other| other.value(field.id) != *old));
        let keeps_little = match has_names {
            true => kept().count() * 2 <= all.len() && own_kept.count() * 2 <= replaced,
            false => kept().count() * 4 <= all.len(),
        };
        let keeps_own_word = |(field, old, new): &(&Field, &Value, Value)| {
            let (new, common) = (
                words(new),
                Vec::from_iter(neighbours.iter().flat_map(|other| words(other.value(field.id)))),
            );
            let mut telling = words(old)
                .into_iter()
                .enumerate()
                .filter(|(at, word)| *at == 0 || word.len() >= LETTERS_OF_A_NAME);
            telling.any(|(_, old)| !common.contains(&old) && new.iter().any(|new| is_same_word(&old, new)))
        };
        replaced >= fewest_replaced
            && keeps_little
            && names().any(|name| is_replaced(&name))
            && !names().any(keeps_own_word)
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
    let is_spelt = !one.contains(|c: char| c.is_ascii_digit());
    one == other
        || is_within(one, other)
        || is_within(other, one)
        || is_spelt && crosstie_match::jaro_winkler(one, other) >= SAME_WORD
}
