//! Every value that a view shows passes through here, so that a masked one cannot slip out.

use crosstie_engine::Problem;
use crosstie_model::{Domain, Field, FieldId, Fields, Model, RawEntity, Reference, Value};
use serde_json::{Value as Json, json};

use crate::view::{JsonFields, plain_fields};

pub const MASK: &str = "*****";
/// For free text, which may quote any value.
pub(crate) const WITHHELD: &str = "(hidden, since it may quote a masked field)";

/// A domain, as one caller may see it.
#[derive(Clone, Copy)]
pub(crate) struct Masker<'m> {
    pub model: &'m Model,
    pub domain: &'m Domain,
    /// The caller may not see masked fields.
    pub is_restricted: bool,
}

impl<'m> Masker<'m> {
    pub fn hides(self, field: &Field) -> bool {
        self.is_restricted && field.masked
    }

    pub fn hides_any(self) -> bool {
        self.domain.fields.iter().any(|field| self.hides(field))
    }

    pub fn visible_fields(self) -> impl Iterator<Item = &'m Field> {
        self.domain.fields.iter().filter(move |field| !self.hides(field))
    }

    /// Whether to mask the value under this name. A name that is no field may be a masked field that is misspelt, or
    /// has been removed.
    fn hides_name(self, name: &str) -> bool {
        let is_directive = matches!(name, "id" | "_op" | "_at" | "_record" | "_merged_into" | "_via");
        self.domain.field_named(name).map_or(!is_directive && self.may_hide(), |field| self.hides(field))
    }

    /// A field that the model no longer has may have been masked.
    pub fn value(self, field: FieldId, value: &Value) -> Json {
        if !value.is_empty() && self.domain.field(field).map_or(self.is_restricted, |field| self.hides(field))
        {
            return MASK.into();
        }
        value.to_json(&|reference| match reference {
            Reference::Record(id) => json!({"record": id.to_string()}),
            Reference::Pending { source, id } => {
                json!({"pending": {"source": self.model.source_name(*source), "id": id.as_str()}})
            }
            Reference::Foreign(id) => id.as_str().into(),
        })
    }

    /// A record's fields, the empty ones left out.
    pub fn golden<'v>(self, value_of: impl Fn(FieldId) -> &'v Value) -> JsonFields {
        let filled = self.domain.fields.iter().filter(|field| !value_of(field.id).is_empty());
        filled.map(|field| (field.name.to_string(), self.value(field.id, value_of(field.id)))).collect()
    }

    /// Fields in a source's own terms.
    pub fn theirs(self, fields: &Fields) -> JsonFields {
        self.masked(plain_fields(self.domain, fields))
    }

    pub fn entity(self, entity: &RawEntity) -> Json {
        self.masked(entity.0.iter().map(|(name, value)| (name.to_string(), value.to_json())).collect()).into()
    }

    fn masked(self, mut fields: JsonFields) -> JsonFields {
        for (name, value) in fields.iter_mut().filter(|(_, value)| !value.is_null()) {
            match self.domain.field_named(name) {
                _ if self.hides_name(name) => *value = MASK.into(),
                Some(field) if self.may_hide() => mask_unknown_members(field, value),
                _ => {}
            }
        }
        fields
    }

    fn may_hide(self) -> bool {
        self.hides_any() || self.is_restricted && self.domain.has_had_masks
    }

    pub fn message(self, problem: &Problem) -> String {
        if problem.field.as_ref().is_some_and(|name| self.hides_name(name)) {
            WITHHELD
        } else {
            &problem.message
        }
        .into()
    }

    /// For text that may quote any value, such as another system's error or an expression's. It is withheld if any
    /// field is masked.
    pub fn free_text(self, text: &str) -> &str {
        if self.hides_any() { WITHHELD } else { text }
    }
}

/// A member that the model lacks may be a masked field that was put in the wrong place.
fn mask_unknown_members(field: &Field, value: &mut Json) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| mask_unknown_members(field, item)),
        Json::Object(members) => {
            for (name, value) in members {
                match field.member(name) {
                    Some(member) => mask_unknown_members(member, value),
                    None if name == "_op" || name == "value" && field.members().is_empty() => {}
                    None => *value = MASK.into(),
                }
            }
        }
        _ => {}
    }
}
