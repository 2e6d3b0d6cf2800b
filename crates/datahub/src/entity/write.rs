//! Writes the fields of a record, of a request, or of an entity that may not fit the model.

use crosstie_hub::view::JsonFields;
use crosstie_model::Field;
use serde_json::Value as Json;

use super::{FLAW, ITEM, OPERATION};
use crate::{
    layout::{FieldLayout, Layout, text_of},
    xml::{Element, valid_name},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Empties {
    LeftOut,
    /// They are written as empty elements, which tell the receiver to clear the field.
    Written,
}

#[derive(Clone, Copy)]
pub(crate) struct Writer<'w> {
    pub layout: &'w Layout<'w>,
    pub empties: Empties,
    /// Gives the title of the record with this ID, to be written on a reference to it.
    pub title_of: &'w dyn Fn(&str) -> Option<String>,
}

impl<'w> Writer<'w> {
    pub fn new(layout: &'w Layout<'w>, empties: Empties) -> Self {
        Self { layout, empties, title_of: &|_| None }
    }

    pub fn entity(self, id: Option<&str>, fields: &JsonFields) -> Element {
        Element::new(&self.layout.element).leaves("id", id).with_all(self.members(&self.layout.nodes, fields))
    }

    /// An entity as its source sent it, with all that is wrong with it.
    pub fn as_sent(self, entity: &Json) -> Element {
        let fields = entity.as_object().cloned().unwrap_or_default();
        let attribute = |name| fields.get(name).filter(|value| !value.is_null()).map(text_of);
        let is_unknown =
            |name: &&String| !["id", OPERATION, "_record", "_at", "_via"].contains(&name.as_str());
        let unknown_fields: JsonFields = fields
            .iter()
            .filter(|(name, _)| is_unknown(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        self.entity(attribute("id").as_deref(), &fields)
            .set_some("op", attribute(OPERATION).map(|op| op.to_uppercase()))
            .set_some("grid", attribute("_record"))
            .with_all(unknown(&self.layout.domain.fields, &unknown_fields))
    }

    fn members(self, nodes: &[FieldLayout], values: &JsonFields) -> Vec<Element> {
        let written = nodes.iter().filter_map(|node| match values.get(node.field.name.as_str())? {
            Json::Null => (self.empties == Empties::Written).then(|| Element::new(&node.element)),
            Json::Array(items) if node.field.list => {
                let written: Vec<_> = items.iter().filter_map(|item| self.item(node, item)).collect();
                (items.is_empty() || !written.is_empty())
                    .then(|| Element::new(&node.element).with_all(written))
            }
            value => self.value(node, &node.element, value),
        });
        written.collect()
    }

    fn item(self, node: &FieldLayout, item: &Json) -> Option<Element> {
        let op = item.get(OPERATION).map(|op| text_of(op).to_uppercase());
        let value = item.get(ITEM).filter(|_| op.is_some() && !node.is_group()).unwrap_or(item);
        Some(self.value(node, &node.item, value)?.set_some("op", op))
    }

    /// None for a reference that is pending, and for a group with nothing to show.
    fn value(self, node: &FieldLayout, name: &str, value: &Json) -> Option<Element> {
        match value {
            Json::Object(members) if node.is_group() => {
                let group = Element::new(name)
                    .with_all(self.members(&node.members, members))
                    .with_all(unknown(node.field.members(), members));
                (!group.children.is_empty()).then_some(group)
            }
            Json::Object(reference) if node.is_reference() => {
                let id = reference.get("record")?.as_str()?;
                Some(Element::holding(name, id).set_some("recordTitle", (self.title_of)(id)))
            }
            other => Some(untyped(name, other)),
        }
    }
}

fn unknown(known: &[Field], values: &JsonFields) -> Vec<Element> {
    let is_known = |name: &str| name == OPERATION || known.iter().any(|field| field.name.as_str() == name);
    values
        .iter()
        .filter(|(name, _)| !is_known(name))
        .flat_map(|(name, value)| repeated(name, value))
        .collect()
}

fn repeated(name: &str, value: &Json) -> Vec<Element> {
    let name = valid_name(name.split(FLAW).next().unwrap_or(name));
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .map(|one| untyped(&name, one))
        .collect()
}

fn untyped(name: &str, value: &Json) -> Element {
    match value {
        Json::Object(members) => Element::new(name).with_all(unknown(&[], members)),
        Json::Array(_) => Element::new(name).with_all(repeated("item", value)),
        scalar => Element::holding(name, text_of(scalar)),
    }
}
