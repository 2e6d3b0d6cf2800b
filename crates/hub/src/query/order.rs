//! The order of values, and a record's position in a sorted list.

use crosstie_engine::Record;
use crosstie_match::fold;
use crosstie_model::{RecordId, Reference, Value};

use super::{
    check::FoundField,
    criteria::{Order, SortKey},
};
use crate::{Repo, Result, access::Masker};

/// Only this many bytes of a text are sorted by, which bounds the length of a cursor. Texts that agree so far are in
/// the order of their records.
const TEXT_BYTES: usize = 128;

/// A record's sort keys and then its ID, as bytes that compare in the order of the list and can stand in a cursor.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SortPosition(pub Vec<u8>);

impl SortPosition {
    pub fn record(&self) -> Option<RecordId> {
        self.0.last_chunk().map(|&bytes| RecordId(i64::from_be_bytes(bytes)))
    }
}

enum Key<'m> {
    Created,
    Changed,
    Value(FoundField<'m>),
}

/// Each key, with whether it is descending.
pub(super) struct Sorter<'m>(Vec<(Key<'m>, bool)>);

impl<'m> Sorter<'m> {
    pub fn new(repo: &Repo, masker: Masker<'m>, sort: &[Order]) -> Result<Self> {
        let keys = sort.iter().map(|Order { by, is_descending }| {
            let key = match by {
                SortKey::Created => Key::Created,
                SortKey::Changed => Key::Changed,
                SortKey::Field(name) => Key::Value(FoundField::new(repo, masker, name)?),
            };
            Ok((key, *is_descending))
        });
        keys.collect::<Result<_>>().map(Self)
    }

    /// This is the order in which records are stored.
    pub fn is_oldest_first(&self) -> bool {
        matches!(self.0[..], [] | [(Key::Created, false), ..])
    }

    pub fn is_newest_first(&self) -> bool {
        matches!(self.0[..], [(Key::Created, true), ..])
    }

    /// Empty fields come last in either direction. A list sorts by its first item.
    pub fn position_of(&self, record: &Record) -> SortPosition {
        let mut position = Vec::new();
        for (key, is_descending) in &self.0 {
            let bytes = match key {
                Key::Created => Some(signed(record.id.0)),
                Key::Changed => Some(signed(record.stamp.at.0)),
                Key::Value(field) => {
                    field.values(record).first().map(|value| Comparable::of(value).into_sort_key())
                }
            };
            position.push(u8::from(bytes.is_none()));
            position
                .extend(bytes.into_iter().flatten().map(|byte| if *is_descending { !byte } else { byte }));
        }
        position.extend(record.id.0.to_be_bytes());
        SortPosition(position)
    }
}

/// A value in the form in which criteria and sorts compare it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Comparable {
    /// Without regard to case, Unicode form or runs of spaces, as a match rule compares it.
    Text(String),
    /// Of two values of one field, neither's bytes are the start of the other's, so another sort key can follow them.
    Bytes(Vec<u8>),
}

impl Comparable {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Text(text) | Value::Date(text) | Value::Time(text) => Self::Text(fold(text).into()),
            Value::Integer(number) => Self::Bytes(signed(*number)),
            Value::Decimal(digits) => Self::Bytes(decimal(digits)),
            Value::Boolean(value) => Self::Bytes(vec![u8::from(*value)]),
            Value::DateTime(moment) => Self::Bytes(signed(moment.0)),
            Value::Reference(Reference::Record(id)) => Self::Bytes([vec![0], signed(id.0)].concat()),
            Value::Reference(Reference::Pending { id, .. } | Reference::Foreign(id)) => {
                Self::Bytes([vec![1], ended_text(id)].concat())
            }
            // These have no order of their own, but equal ones stand together.
            Value::Group(_) | Value::List(_) | Value::Empty => Self::Text(value.to_plain_json().to_string()),
        }
    }

    /// For text that is looked for within another. A space at either end counts, or ` co ` would find `Cobalt`.
    pub fn of_part(text: &str) -> Self {
        let space = |is_there| if is_there { " " } else { "" };
        let (before, after) = (text.starts_with(char::is_whitespace), text.ends_with(char::is_whitespace));
        Self::Text([space(before), &fold(text), space(after)].concat())
    }

    fn into_sort_key(self) -> Vec<u8> {
        match self {
            Self::Text(text) => ended_text(&text),
            Self::Bytes(bytes) => bytes,
        }
    }
}

fn ended_text(text: &str) -> Vec<u8> {
    text.bytes().take(TEXT_BYTES).map(|byte| byte.max(1)).chain([0]).collect()
}

fn signed(number: i64) -> Vec<u8> {
    (number ^ i64::MIN).to_be_bytes().into()
}

/// Exact at any length, which a float is not: the sign, the number of digits before the point, and the digits.
fn decimal(text: &str) -> Vec<u8> {
    let (digits, is_negative) = text.strip_prefix('-').map_or((text, false), |digits| (digits, true));
    let whole_digits = digits.find('.').unwrap_or(digits.len()) as u16;
    let size = whole_digits.to_be_bytes().into_iter().chain(digits.bytes()).chain([0]);
    // Of two negative numbers, the one of the greater size is the lesser.
    [u8::from(!is_negative)]
        .into_iter()
        .chain(size.map(|byte| if is_negative { !byte } else { byte }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_ordered_exactly() {
        let ascending = [
            "-100000000000000000000",
            "-99999999999999999999",
            "-10",
            "-9.5",
            "-9",
            "-0.25",
            "0",
            "0.001",
            "0.01",
            "9",
            "9.05",
            "9.5",
            "10",
            "99999999999999999999",
            "100000000000000000000",
        ];
        for pair in ascending.windows(2) {
            assert!(decimal(pair[0]) < decimal(pair[1]), "{pair:?}");
        }
    }
}
