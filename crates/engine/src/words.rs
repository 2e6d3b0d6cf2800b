//! The index by which records are found from the starts of their words.
//!
//! A word is filed as a hash with three bits for each of its first characters, so the words that start
//! alike are one range. A page holds the words of one shelf for one block of records. A bulk load then
//! writes a few hundred pages where it would write a row for each word, and a search reads one page a block.
//! The words of masked fields have a range of their own, in which only those who may see them ever look.

use std::{ops::RangeInclusive, sync::Arc};

use crosstie_match::{each_word, is_word_by_itself};
use crosstie_model::{DomainId, Field, FieldId, Model, RecordId, Value};

use crate::{
    Record,
    index::{missing_from, sorted_set},
};

const BLOCK_BITS: u32 = 12;
const BITS_A_CHARACTER: u32 = 3;
const CHARACTERS: usize = 17;
const MASKED: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WordPage {
    pub domain: DomainId,
    /// A hash of the first two characters.
    pub shelf: u8,
    pub block: u32,
}

/// One word of one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Posting {
    pub page: WordPage,
    /// From the highest bit down: whether the field is masked, the word's hash, and the record's position in its
    /// block.
    pub mark: u64,
}

/// Where the words with one prefix are filed. Other words may be there too, so each hit is checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stem {
    pub shelf: u8,
    pub marks: RangeInclusive<u64>,
}

impl WordPage {
    pub fn block_of(record: RecordId) -> u32 {
        (record.serial() >> BLOCK_BITS) as u32
    }

    pub fn record_at(self, mark: u64) -> RecordId {
        RecordId::new(self.domain, u64::from(self.block) << BLOCK_BITS | mark & ((1 << BLOCK_BITS) - 1))
    }
}

impl Stem {
    /// Where the same words are filed if they are in masked fields.
    pub fn masked(&self) -> Self {
        Self { shelf: self.shelf, marks: self.marks.start() | MASKED..=self.marks.end() | MASKED }
    }

    fn of(word: &str) -> Self {
        let (mut hash, mut shelf, mut mark, mut free_bits) = (0_u64, 0, 0, MASKED.ilog2());
        for (index, character) in word.chars().take(CHARACTERS).enumerate() {
            hash = (hash.rotate_left(23) ^ u64::from(character)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            if index < 2 {
                shelf = (hash >> 48) as u8;
            }
            free_bits -= BITS_A_CHARACTER;
            mark |= hash >> (u64::BITS - BITS_A_CHARACTER) << free_bits;
        }
        Self { shelf, marks: mark..=mark | ((1 << free_bits) - 1) }
    }
}

fn each_word_in(value: &Value, take: &mut dyn FnMut(&str)) {
    match value {
        Value::Text(text) | Value::Decimal(text) | Value::Date(text) | Value::Time(text) => {
            each_word(text, take)
        }
        Value::Integer(number) => each_word(&number.to_string(), take),
        Value::List(items) => items.iter().for_each(|item| each_word_in(item, take)),
        Value::Group(members) => members.iter().for_each(|(_, member)| each_word_in(member, take)),
        Value::Empty | Value::Boolean(_) | Value::DateTime(_) | Value::Reference(_) => {}
    }
}

/// A domain's fields, each with whether it is masked.
type SearchedFields = Arc<[(FieldId, bool)]>;

pub(crate) fn searched_fields(model: &Model, domain: DomainId) -> SearchedFields {
    model
        .domain(domain)
        .into_iter()
        .flat_map(|domain| &domain.fields)
        .map(|field| (field.id, field.masked))
        .collect()
}

/// A record whose values have changed. Finding its words is slow, so the store does it on other threads.
#[derive(Debug)]
pub struct WordChanges {
    before: Option<Arc<Record>>,
    now: Arc<Record>,
    fields: SearchedFields,
}

impl WordChanges {
    pub(crate) fn between(
        before: Option<Arc<Record>>,
        now: &Arc<Record>,
        fields: &SearchedFields,
    ) -> Option<Self> {
        let differs = before.as_ref().is_none_or(|before| !before.values().eq(now.values()));
        differs.then(|| Self { before, now: now.clone(), fields: fields.clone() })
    }

    /// The words that it has lost, and those that it has gained.
    pub fn postings(&self) -> (Vec<Posting>, Vec<Posting>) {
        let now = self.now.postings(&self.fields);
        match self.before.as_ref().map(|before| before.postings(&self.fields)) {
            Some(before) => (
                missing_from(&before, &now).copied().collect(),
                missing_from(&now, &before).copied().collect(),
            ),
            None => (Vec::new(), now),
        }
    }
}

impl Record {
    /// Sorted, each once.
    pub(crate) fn postings(&self, fields: &SearchedFields) -> Vec<Posting> {
        let (domain, block) = (self.id.domain(), WordPage::block_of(self.id));
        let (index, mut postings) = (self.id.serial() & ((1 << BLOCK_BITS) - 1), Vec::with_capacity(32));
        for &(field, is_masked) in fields.iter() {
            let rest = index | if is_masked { MASKED } else { 0 };
            each_word_in(self.value(field), &mut |word| {
                let Stem { shelf, marks } = Stem::of(word);
                postings
                    .push(Posting { page: WordPage { domain, shelf, block }, mark: marks.start() | rest });
            });
        }
        sorted_set(postings)
    }
}

/// The words of a search, each of which must start some word of a record.
#[derive(Clone, Debug, Default)]
pub struct Words(Vec<String>);

impl Words {
    pub fn add(&mut self, text: &str) {
        each_word(text, &mut |word| self.0.push(word.into()));
        self.0 = sorted_set(std::mem::take(&mut self.0));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The stems to look up, the longest word first. A word of one letter has no stem, since the words that start
    /// with it are spread over many shelves.
    pub fn stems(&self) -> Vec<Stem> {
        let mut words: Vec<_> = self
            .0
            .iter()
            .filter(|word| word.chars().count() > 1 || word.starts_with(is_word_by_itself))
            .collect();
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        words.into_iter().map(|word| Stem::of(word)).collect()
    }

    pub fn are_in<'f>(&self, record: &Record, fields: impl Iterator<Item = &'f Field>) -> bool {
        let mut missing: Vec<_> = self.0.iter().collect();
        for field in fields {
            each_word_in(record.value(field.id), &mut |word| {
                missing.retain(|&sought| !word.starts_with(sought))
            });
        }
        missing.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_filed_within_the_range_of_each_of_its_starts() {
        for word in ["lopez", "ana2024", "ωμέγα", "internationalisations"] {
            let whole = Stem::of(word);
            for (end, _) in word.char_indices().skip(2) {
                let start = Stem::of(&word[..end]);
                assert!(
                    start.shelf == whole.shelf && start.marks.contains(&(whole.marks.start() | 4095)),
                    "{word}"
                );
            }
        }
    }
}
