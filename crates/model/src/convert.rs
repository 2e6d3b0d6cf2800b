//! Carries stored values over to a field whose definition has changed.

use foldhash::HashSet;

use crate::{Field, FieldType, Locale, Raw, Reference, Value, WrittenNumber, input::scalar};

impl Field {
    /// A value that was stored under an earlier model, as this field would hold it, and whether
    /// anything was lost on the way. What does not fit is dropped. References are kept as they are
    /// where `earlier` refers to the same domain.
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

    /// Empty if the item does not fit. `lost` is set if it fits only in part.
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
                // A record goes with its domain, but an ID that is awaited can wait on.
                let dangles = matches!(reference, Reference::Record(_)) && new.target != old.target;
                if new.to == old.to && !dangles { item.clone() } else { Value::Empty }
            }
            // Stored text does not say whose ID it would be.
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

/// Text such as `007`, `+4420` or `12.000`, which may say more than the number that it reads as.
fn is_code(value: &Value) -> bool {
    let Value::Text(text) = value else { return false };
    matches!(text.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
        || WrittenNumber::of(text) == WrittenNumber::AmbiguousPoint
}
