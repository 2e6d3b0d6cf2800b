//! Carries stored values over to a field whose definition has changed.

use foldhash::HashSet;

use crate::{Field, FieldType, Locale, Raw, Reference, Value, WrittenNumber, input::scalar};

impl Field {
    /// Converts a value that was stored under `earlier`, and says whether anything was lost.
    ///
    /// Whatever does not fit this field is dropped. A reference is kept only if `earlier` refers to the same
    /// domain.
    pub fn convert(&self, earlier: &Field, value: &Value) -> (Value, bool) {
        let mut lost = false;
        let mut keys = HashSet::default();
        let mut items = Vec::new();
        for item in value.items() {
            let converted = self.convert_item(earlier, item, &mut lost);
            let fits = !converted.is_empty()
                && (self.list || items.is_empty())
                && (self.key().is_empty()
                    || self.key_of_item(&converted).is_some_and(|key| keys.insert(key)));
            if fits {
                items.push(converted);
            } else {
                lost = true;
            }
        }
        (if self.list { Value::list(items) } else { items.pop().unwrap_or_default() }, lost)
    }

    /// Returns an empty value if the item does not fit, and sets `lost` if only part of it does.
    fn convert_item(&self, earlier: &Field, item: &Value, lost: &mut bool) -> Value {
        match (&self.kind, &earlier.kind, item) {
            (FieldType::Group { .. }, _, Value::Group(members)) => {
                let members = members.iter().map(|(name, value)| {
                    let (value, lost_here) = match (self.member(name), earlier.member(name)) {
                        (Some(new), Some(old)) => new.convert(old, value),
                        _ => (Value::Empty, true),
                    };
                    *lost |= lost_here;
                    (name.clone(), value)
                });
                let group = Value::group(members.collect());
                if self.missing_member(&group).is_some() { Value::Empty } else { group }
            }
            (FieldType::Reference(new), FieldType::Reference(old), Value::Reference(reference)) => {
                // If the target domain has been removed, so have its records, and a reference to one would
                // dangle. A pending reference holds only a source's ID, and can go on waiting.
                let dangles = matches!(reference, Reference::Record(_)) && new.target != old.target;
                if new.to == old.to && !dangles { item.clone() } else { Value::Empty }
            }
            // Text cannot become a reference, because nothing says which source's ID it would be.
            (FieldType::Reference(_) | FieldType::Group { .. }, _, _)
            | (_, _, Value::Reference(_) | Value::Group(_)) => Value::Empty,
            (kind, _, _) => {
                *lost |= matches!(kind, FieldType::Integer | FieldType::Decimal) && is_code(item);
                let raw = match item {
                    // Whoever turns a boolean field into a text field means its values to be spelled out.
                    Value::Boolean(flag) => Raw::Text(flag.to_string().into()),
                    other => Raw::from(other.to_plain_json()),
                };
                scalar::read(kind, &raw, &Locale::default()).unwrap_or_default()
            }
        }
    }
}

/// Whether this is text such as `007`, `+4420` or `12.000`, which loses something when it becomes a number.
fn is_code(value: &Value) -> bool {
    let Value::Text(text) = value else { return false };
    matches!(text.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
        || WrittenNumber::of(text) == WrittenNumber::AmbiguousPoint
}
