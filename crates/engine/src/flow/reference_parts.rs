//! Converts a reference that a row keeps in several fields, one for each part of its target's key.
//!
//! Such a field often serves more than the reference. In a table whose key is `(company, no)`, the reference
//! `(company, warehouse_no)` shares `company` with the row's own key.

use crosstie_model::{
    flow::{FieldMapping, Path, id_in, key_part, split_key},
    shortened,
};
use serde_json::Value as Json;

use super::Mapper;

/// Whether the row is blank in all the parts that belong to the reference alone. A table that allows no nulls says
/// in this way that there is no reference.
pub(super) fn is_blank(mapping: &FieldMapping, row: &Json) -> bool {
    let mut own = mapping.reference_parts.iter().filter(|part| !part.is_shared).peekable();
    own.peek().is_some() && own.all(|part| part.field.get(row).and_then(key_part) == Some(""))
}

/// Puts the parts of the target's ID into a payload. An empty reference leaves its shared fields alone.
pub(super) fn write(mapping: &FieldMapping, id: &Json, payload: &mut Json) -> Result<(), String> {
    let (name, parts) = (&mapping.field, &mapping.reference_parts);
    let Some(id) = id_in(id) else {
        parts.iter().filter(|part| !part.is_shared).for_each(|part| part.field.set(payload, Json::Null));
        return Ok(());
    };
    let values = split_key(id, parts.len()).ok_or_else(|| {
        format!(
            "`{name}` refers to `{}`, which is no key of {} parts. List the same parts as in the id of its target's flow",
            shortened(id, 100),
            parts.len()
        )
    })?;
    for (part, value) in parts.iter().zip(values) {
        match part.field.get(payload).and_then(key_part) {
            None => part.field.set(payload, value.into()),
            Some(other) if other == value => {}
            Some(_) => {
                return Err(format!(
                    "`{name}` needs another value in `{}` than a field that shares it. Make the two agree",
                    part.field
                ));
            }
        }
    }
    Ok(())
}

impl Mapper<'_> {
    /// Keeps an empty reference from emptying the row's key. The model knows of the sharing only if it names the key.
    pub fn spare_key(&self, key: &[Path], payload: &mut Json) {
        for part in self.flow.fields.iter().flat_map(|mapping| &mapping.reference_parts) {
            if key.contains(&part.field) && part.field.get(payload).is_some_and(Json::is_null) {
                part.field.remove(payload);
            }
        }
    }

    /// Refuses an update that would also change a field which it does not carry, through a part that they share. The
    /// next read would take that for an edit, and pass it on.
    pub fn check_shared_parts(&self, fields: &Json, payload: &Json, row: &Json) -> Result<(), String> {
        let shared = self.flow.fields.iter().flat_map(|mapping| &mapping.reference_parts);
        for part in shared.filter(|part| part.is_shared) {
            let Some(value) = part.field.get(payload) else { continue };
            if key_part(value) == part.field.get(row).and_then(key_part) {
                continue;
            }
            let mut changed = row.clone();
            part.field.set(&mut changed, value.clone());
            let (before, after) = (self.stored(row).1, self.stored(&changed).1);
            let is_affected = |name: &str| fields.get(name).is_none() && before.get(name) != after.get(name);
            if let Some(other) = self.flow.fields.iter().find(|other| is_affected(&other.field)) {
                return Err(format!(
                    "it would also change `{}`, which shares `{}` with it. Change both fields",
                    other.field, part.field
                ));
            }
        }
        Ok(())
    }
}
