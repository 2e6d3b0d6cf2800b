//! What an entity says of one field: all of it, or only some of its items or members.

use crate::{Text, Value};

/// A field's new value, or changes to parts of its old one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldUpdate {
    Whole(Value),
    /// Changes to single items of a list.
    Patch(Patch),
    /// Some members of a group. The others are left alone.
    Members(Vec<(Text, FieldUpdate)>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    /// The members that identify an item. An item that is no group is its own key.
    pub key: Vec<Text>,
    pub changes: Vec<ItemChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ItemChange {
    /// Replaces the item that has this one's key, or adds it at the end.
    Upsert(Value),
    Delete(Value),
}

impl FieldUpdate {
    /// What the field holds once this is laid over `base`.
    pub fn over(&self, base: &Value) -> Value {
        match self {
            Self::Whole(value) => value.clone(),
            Self::Patch(patch) => patch.apply(base),
            Self::Members(updates) => base.with_members(
                updates.iter().map(|(name, one)| (name.clone(), one.over(base.member(name)))).collect(),
            ),
        }
    }

    /// Drops the members and items that only repeat `known`.
    ///
    /// The CRM changes a city, and sends the street again as it knows it. If the ERP has changed the street
    /// meanwhile, applying the CRM's would undo that.
    pub fn without_known(&self, known: &Value) -> Self {
        match self {
            Self::Whole(_) => self.clone(),
            Self::Patch(Patch { key, changes }) => {
                let held: foldhash::HashSet<_> = known.items().iter().collect();
                let news = changes
                    .iter()
                    .filter(|change| !matches!(change, ItemChange::Upsert(item) if held.contains(item)));
                Self::Patch(Patch { key: key.clone(), changes: news.cloned().collect() })
            }
            Self::Members(updates) => {
                let news =
                    updates.iter().filter(|(name, one)| one.over(known.member(name)) != *known.member(name));
                Self::Members(
                    news.map(|(name, one)| (name.clone(), one.without_known(known.member(name)))).collect(),
                )
            }
        }
    }
}

impl Patch {
    pub fn apply(&self, list: &Value) -> Value {
        let key_of = |item| match &self.key[..] {
            [] => vec![item],
            key => key.iter().map(|name| Value::member(item, name)).collect(),
        };
        let mut items: Vec<&Value> = list.items().iter().collect();
        let mut indexes: foldhash::HashMap<_, _> = items.iter().map(|item| key_of(item)).zip(0..).collect();
        for change in &self.changes {
            match change {
                ItemChange::Upsert(item) => {
                    let index = *indexes.entry(key_of(item)).or_insert(items.len());
                    match items.get_mut(index) {
                        Some(old) => *old = item,
                        None => items.push(item),
                    }
                }
                ItemChange::Delete(item) => {
                    if let Some(index) = indexes.remove(&key_of(item)) {
                        items[index] = &Value::Empty;
                    }
                }
            }
        }
        Value::list(items.into_iter().cloned().collect())
    }
}
