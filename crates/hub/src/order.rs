//! A record's place in a sorted list, as bytes that compare in that order and can stand in a cursor.

use std::collections::VecDeque;

use crosstie_engine::Record;
use crosstie_model::{RecordId, Value};

use crate::{Order, Repo, Result, SortKey, criteria::Path, view::Lens};

/// Texts that agree this far are in the order of their records.
const TEXT_BYTES: usize = 128;
const LISTS_KEPT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(pub Vec<u8>);

impl Place {
    pub fn record(&self) -> Option<RecordId> {
        self.0.last_chunk().map(|&bytes| RecordId(i64::from_be_bytes(bytes)))
    }
}

enum Key<'m> {
    Created,
    Changed,
    Value(Path<'m>),
}

/// Each key, with whether it is descending.
pub(crate) struct Sorter<'m>(Vec<(Key<'m>, bool)>);

impl Repo {
    pub(crate) fn sorter<'m>(&self, lens: Lens<'m>, order: &[Order]) -> Result<Sorter<'m>> {
        let keys = order.iter().map(|Order { by, is_descending }| {
            let key = match by {
                SortKey::Created => Key::Created,
                SortKey::Changed => Key::Changed,
                SortKey::Field(name) => Key::Value(self.path(lens, name)?),
            };
            Ok((key, *is_descending))
        });
        keys.collect::<Result<_>>().map(Sorter)
    }
}

impl Sorter<'_> {
    /// Whether this is the order in which records are stored.
    pub fn is_natural(&self) -> bool {
        matches!(self.0[..], [] | [(Key::Created, false), ..])
    }

    /// Empty fields come last in either direction.
    pub fn place_of(&self, record: &Record) -> Place {
        let mut place = Vec::new();
        for (key, is_descending) in &self.0 {
            let bytes = match key {
                Key::Created => Some(signed(record.id.0)),
                Key::Changed => Some(signed(record.stamp.at.0)),
                Key::Value(path) => path.values(record).first().and_then(|value| bytes_of(value)),
            };
            place.push(u8::from(bytes.is_none()));
            place.extend(bytes.into_iter().flatten().map(|byte| if *is_descending { !byte } else { byte }));
        }
        place.extend(record.id.0.to_be_bytes());
        Place(place)
    }
}

fn signed(number: i64) -> Vec<u8> {
    (number ^ i64::MIN).to_be_bytes().into()
}

fn bytes_of(value: &Value) -> Option<Vec<u8>> {
    Some(match value {
        Value::Text(text) | Value::Date(text) | Value::Time(text) => {
            text.to_lowercase().bytes().take(TEXT_BYTES).map(|byte| byte.max(1)).chain([0]).collect()
        }
        Value::Integer(number) => signed(*number),
        Value::Decimal(digits) => {
            // A float's bits are a sign and a size, so the negative ones run backwards.
            let bits = digits.parse::<f64>().ok()?.to_bits().cast_signed();
            signed(if bits < 0 { bits ^ i64::MAX } else { bits })
        }
        Value::Boolean(value) => vec![u8::from(*value)],
        Value::DateTime(moment) => signed(moment.0),
        Value::Empty | Value::Reference(_) | Value::Group(_) | Value::List(_) => return None,
    })
}

/// What follows the pages that this node last gave out, by their cursors. It spares the next page a walk over
/// the whole domain, and losing it costs only that.
#[derive(Default)]
pub(crate) struct Sorted(VecDeque<(String, Vec<Place>)>);

impl Sorted {
    pub fn keep(&mut self, cursor: String, places: Vec<Place>) {
        self.0.push_front((cursor, places));
        self.0.truncate(LISTS_KEPT);
    }

    pub fn take(&mut self, cursor: &str) -> Option<Vec<Place>> {
        Some(self.0.remove(self.0.iter().position(|(known, _)| known == cursor)?)?.1)
    }
}
