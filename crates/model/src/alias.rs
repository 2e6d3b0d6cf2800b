//! The names by which clients of DataHub's API know a domain and its fields. No rule depends on them.

use crate::{Domain, Field, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DomainAlias {
    pub id: Option<Text>,
    pub element: Option<Text>,
    pub title: Vec<TitlePart>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TitlePart {
    Text(Text),
    /// A field's value. The path is the field's name, followed by the names of members within it.
    Value(Vec<Text>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldAlias {
    pub id: Option<Text>,
    pub element: Option<Text>,
    /// For a list, `item` is the XML element of each item, and `collection` is the ID of the list as a whole.
    pub item: Option<Text>,
    pub collection: Option<Text>,
}

impl Domain {
    pub fn universe_id(&self) -> &str {
        self.alias.id.as_ref().unwrap_or(&self.name)
    }

    pub(crate) fn has_the_aliases_of(&self, earlier: &Domain) -> bool {
        fn agree(fields: &[Field], earlier: &[Field]) -> bool {
            fields.iter().all(|field| {
                let old = earlier.iter().find(|old| old.name == field.name);
                old.is_none_or(|old| old.alias == field.alias && agree(field.members(), old.members()))
            })
        }
        self.alias == earlier.alias && agree(&self.fields, &earlier.fields)
    }
}

impl Field {
    pub fn element(&self) -> &str {
        self.alias.element.as_ref().unwrap_or(&self.name)
    }
}
