//! Maps a domain's fields to the element names and unique IDs that DataHub's clients know them by.

use crosstie_hub::view::JsonFields;
use crosstie_model::{Domain, Field, FieldType, Text, TitlePart};
use serde_json::Value as Json;

use crate::xml::valid_name;

#[derive(Clone)]
pub(crate) struct Layout<'m> {
    pub domain: &'m Domain,
    /// The name of the element that holds an entity.
    pub element: Text,
    pub nodes: Vec<FieldLayout<'m>>,
}

/// A field, or a member of a group.
#[derive(Clone)]
pub(crate) struct FieldLayout<'m> {
    pub field: &'m Field,
    /// The name of the field's element. For a list, it is the element around the items.
    pub element: Text,
    /// For a list, the name of each item's element.
    pub item: Text,
    pub id: String,
    /// The field's path in the hub, such as `address.city`.
    pub path: String,
    /// Whether it is a list, or within one.
    pub is_repeated: bool,
    pub members: Vec<FieldLayout<'m>>,
}

impl<'m> Layout<'m> {
    pub fn of(domain: &'m Domain) -> Self {
        let element = (*valid_name(domain.alias.element.as_ref().unwrap_or(&domain.name))).into();
        Self {
            domain,
            element,
            nodes: domain.fields.iter().map(|field| FieldLayout::of(field, None)).collect(),
        }
    }

    /// Each group comes before its members.
    pub fn all(&self) -> Vec<&FieldLayout<'m>> {
        self.nodes.iter().flat_map(FieldLayout::and_members).collect()
    }

    pub fn field_with_id(&self, id: &str) -> Option<&FieldLayout<'m>> {
        self.all().into_iter().find(|node| node.is(id))
    }

    /// A copy with only the fields that have these IDs, and the groups that contain them.
    pub fn narrowed_to(&self, ids: &[&str]) -> Self {
        Self { nodes: narrowed(&self.nodes, ids), ..self.clone() }
    }

    /// What a record's title is made of. If the model declares none, it is the first plain field.
    pub fn title_parts(&self) -> Vec<TitlePart> {
        let first = self
            .nodes
            .iter()
            .find(|node| node.is_plain())
            .map(|node| TitlePart::Value(vec![node.field.name.clone()]));
        if self.domain.alias.title.is_empty() {
            Vec::from_iter(first)
        } else {
            self.domain.alias.title.clone()
        }
    }

    pub fn title(&self, fields: &JsonFields) -> String {
        let part = |part| match part {
            TitlePart::Text(text) => Some(text.to_string()),
            TitlePart::Value(path) => {
                let (field, members) = path.split_first()?;
                members
                    .iter()
                    .try_fold(fields.get(field.as_str())?, |group, name| group.get(name.as_str()))
                    .map(text_of)
            }
        };
        self.title_parts().into_iter().filter_map(part).collect()
    }
}

impl<'m> FieldLayout<'m> {
    fn of(field: &'m Field, group: Option<&Self>) -> Self {
        let path = group.map_or(field.name.to_string(), |group| format!("{}.{}", group.path, field.name));
        let mut node = Self {
            field,
            element: (*valid_name(field.element())).into(),
            item: (*valid_name(field.alias.item.as_deref().unwrap_or("item"))).into(),
            id: field.alias.id.as_ref().map_or_else(|| path.to_uppercase(), Text::to_string),
            path,
            is_repeated: field.list || group.is_some_and(|group| group.is_repeated),
            members: Vec::new(),
        };
        node.members = field.members().iter().map(|member| Self::of(member, Some(&node))).collect();
        node
    }

    fn is(&self, id: &str) -> bool {
        self.id == id || self.collection_id() == id
    }

    pub fn collection_id(&self) -> &str {
        self.field.alias.collection.as_deref().unwrap_or(&self.id)
    }

    pub fn is_group(&self) -> bool {
        matches!(self.field.kind, FieldType::Group { .. })
    }

    pub fn is_reference(&self) -> bool {
        matches!(self.field.kind, FieldType::Reference(_))
    }

    /// Whether it holds a single value, and is not a group, a reference or part of a list.
    pub fn is_plain(&self) -> bool {
        !self.is_repeated && !self.is_group() && !self.is_reference()
    }

    fn and_members(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.members.iter().flat_map(Self::and_members)).collect()
    }
}

fn narrowed<'m>(nodes: &[FieldLayout<'m>], ids: &[&str]) -> Vec<FieldLayout<'m>> {
    let kept = nodes.iter().filter_map(|node| {
        if ids.iter().any(|id| node.is(id)) {
            return Some(node.clone());
        }
        let members = narrowed(&node.members, ids);
        (!members.is_empty()).then(|| FieldLayout { members, ..node.clone() })
    });
    kept.collect()
}

pub(crate) fn text_of(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}
