//! Match rules: the keys that find candidates, and the comparison that decides.

mod candidates;
mod common_values;
mod compare;
mod keys;
pub(crate) mod learned;
mod sample;
mod sketches;

use crosstie_model::{FieldId, FieldPath, Fields, Value};

pub(crate) use candidates::until_enough;
pub use common_values::{CommonValue, CommonValueCounter};
pub use compare::Likeness;
pub(crate) use compare::{Comparison, Truth, likenesses};
pub(crate) use keys::{
    Search, dropped_deletes_key, entity_keys, entry_keys, entry_probes, record_keys, reference_paths,
};
pub use sample::{RowOrigin, Sampler};
pub use sketches::has_sketches;
pub(crate) use sketches::record_sketches;

use crate::Record;

/// Either side of a comparison, with references in the record's terms.
pub(crate) trait Values {
    fn of(&self, field: FieldId) -> &Value;

    /// The values at the end of a path that can match: neither empty nor placeholders.
    fn at(&self, path: &FieldPath) -> Vec<&Value> {
        let mut values = self.all_at(path);
        values.retain(|value| !path.placeholders.has(value));
        values
    }

    /// With the placeholders.
    fn all_at(&self, path: &FieldPath) -> Vec<&Value> {
        self.of(path.field).within(&path.members)
    }
}

/// What keys are made for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// To file a record. Placeholders count, so that stored keys do not depend on a domain's list of them.
    /// Such a key is harmless, because nothing looks under it.
    Filing,
    Matching,
}

impl Purpose {
    fn values<'v>(self, side: &'v dyn Values, path: &FieldPath) -> Vec<&'v Value> {
        if self == Self::Filing { side.all_at(path) } else { side.at(path) }
    }
}

impl Values for Fields {
    fn of(&self, field: FieldId) -> &Value {
        self.value(field)
    }
}

impl Values for Record {
    fn of(&self, field: FieldId) -> &Value {
        self.value(field)
    }
}

/// A value as text, so that `against` can compare fields of different types.
fn text_of(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::Text(text) | Value::Decimal(text) | Value::Date(text) | Value::Time(text) => {
            text.as_str().into()
        }
        Value::DateTime(moment) => moment.to_string().into(),
        other => other.to_plain_json().to_string().into(),
    }
}
