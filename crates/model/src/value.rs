//! Typed values. Each has one canonical form, so equal values are equal bytes.

use minicbor::{Decode, Encode};
use serde_json::Value as Json;

use crate::{FieldId, Moment, RecordId, SourceId, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(flat)]
pub enum Value {
    #[default]
    #[n(0)]
    Empty,
    /// The text is trimmed, and never blank. An enum's value is text too.
    #[n(1)]
    Text(#[n(0)] Text),
    #[n(2)]
    Integer(#[n(0)] i64),
    /// Plain digits, with no exponent and no trailing zero after the point.
    #[n(3)]
    Decimal(#[n(0)] Text),
    #[n(4)]
    Boolean(#[n(0)] bool),
    /// ISO 8601.
    #[n(5)]
    Date(#[n(0)] Text),
    #[n(6)]
    DateTime(#[n(0)] Moment),
    /// ISO 8601.
    #[n(7)]
    Time(#[n(0)] Text),
    #[n(8)]
    Reference(#[n(0)] Reference),
    /// The members that are not empty, at least one, sorted by name.
    #[n(9)]
    Group(#[n(0)] Vec<(Text, Value)>),
    /// At least one item, and none of them empty.
    #[n(10)]
    List(#[n(0)] Vec<Value>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(flat)]
pub enum Reference {
    /// An ID in a source's own terms, as entities, views and requests have it.
    #[n(0)]
    Foreign(#[n(0)] Text),
    #[n(1)]
    Record(#[n(0)] RecordId),
    /// The target has not arrived yet; its arrival resolves this reference.
    #[n(2)]
    Pending {
        #[n(0)]
        source: SourceId,
        #[n(1)]
        id: Text,
    },
}

impl Value {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    /// A list of the items that are not empty, or empty if there are none.
    pub fn list(mut items: Vec<Value>) -> Self {
        items.retain(|item| !item.is_empty());
        if items.is_empty() { Self::Empty } else { Self::List(items) }
    }

    /// A group of the members that are not empty, or empty if there are none.
    pub fn group(mut members: Vec<(Text, Value)>) -> Self {
        members.retain(|(_, member)| !member.is_empty());
        members.sort_by(|a, b| a.0.cmp(&b.0));
        if members.is_empty() { Self::Empty } else { Self::Group(members) }
    }

    /// This group, with these members in place of its own.
    pub fn with_members(&self, mut members: Vec<(Text, Value)>) -> Self {
        if let Self::Group(own) = self {
            let kept = own.iter().filter(|(name, _)| members.iter().all(|(given, _)| given != name));
            members.extend(kept.cloned().collect::<Vec<_>>());
        }
        Self::group(members)
    }

    /// Whether replacing `old` with this value would change only members that are still as `seen` has them.
    /// If so, whoever saw `seen` overwrites nothing that they did not know of.
    pub fn replaces_only(&self, old: &Self, seen: &Self) -> bool {
        let groups = [self, old]
            .into_iter()
            .filter_map(|value| if let Self::Group(members) = value { Some(members) } else { None });
        let mut names = groups.flatten().map(|(name, _)| name).peekable();
        if names.peek().is_none() {
            return self == old || seen == old;
        }
        names.all(|name| self.member(name).replaces_only(old.member(name), seen.member(name)))
    }

    /// The values at a path of members, through any lists on the way. Empty ones are left out.
    pub fn within(&self, members: &[Text]) -> Vec<&Value> {
        members.iter().fold(self.items().iter().collect(), |found: Vec<&Value>, name| {
            found.into_iter().flat_map(|group| group.member(name).items()).collect()
        })
    }

    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) | Self::Decimal(text) => text.len(),
                Self::List(items) => items.iter().map(Self::weight).sum(),
                Self::Group(members) => {
                    members.iter().map(|(name, member)| name.len() + member.weight()).sum()
                }
                _ => 0,
            }
    }

    /// A list's items; any other value is its own only item, and an empty one has none.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::Empty => &[],
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    pub fn member(&self, name: &str) -> &Value {
        match self {
            Self::Group(members) => members
                .iter()
                .find(|(known, _)| known.as_str() == name)
                .map_or(&Self::Empty, |(_, value)| value),
            _ => &Self::Empty,
        }
    }

    /// The value as users see it. How a reference is shown depends on who is looking.
    pub fn to_json(&self, reference: &impl Fn(&Reference) -> Json) -> Json {
        match self {
            Self::Empty => Json::Null,
            Self::Text(text) | Self::Decimal(text) | Self::Date(text) | Self::Time(text) => {
                text.as_str().into()
            }
            Self::Integer(number) => (*number).into(),
            Self::Boolean(value) => (*value).into(),
            Self::DateTime(moment) => moment.to_string().into(),
            Self::Reference(target) => reference(target),
            Self::Group(members) => {
                members.iter().map(|(name, value)| (name.to_string(), value.to_json(reference))).collect()
            }
            Self::List(items) => items.iter().map(|item| item.to_json(reference)).collect(),
        }
    }

    /// The value as a source would send it: a reference is its bare ID.
    pub fn to_plain_json(&self) -> Json {
        self.to_json(&|reference| match reference {
            Reference::Foreign(id) | Reference::Pending { id, .. } => id.as_str().into(),
            Reference::Record(id) => id.to_string().into(),
        })
    }
}

/// A map from field numbers to values, or to anything else, kept sorted by number.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Fields<T = Value>(Vec<(FieldId, T)>);

impl<T> Default for Fields<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Fields<T> {
    fn position(&self, field: FieldId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&field, |(known, _)| *known)
    }

    pub fn get(&self, field: FieldId) -> Option<&T> {
        self.position(field).ok().map(|at| &self.0[at].1)
    }

    pub fn get_mut(&mut self, field: FieldId) -> Option<&mut T> {
        self.position(field).ok().map(|at| &mut self.0[at].1)
    }

    pub fn contains(&self, field: FieldId) -> bool {
        self.position(field).is_ok()
    }

    pub fn set(&mut self, field: FieldId, value: T) {
        match self.position(field) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (field, value)),
        }
    }

    pub fn or_default(&mut self, field: FieldId) -> &mut T
    where
        T: Default,
    {
        let at = self.position(field).unwrap_or_else(|at| {
            self.0.insert(at, (field, T::default()));
            at
        });
        &mut self.0[at].1
    }

    pub fn remove(&mut self, field: FieldId) -> Option<T> {
        self.position(field).ok().map(|at| self.0.remove(at).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(FieldId, &mut T) -> bool) {
        self.0.retain_mut(|(field, value)| keep(*field, value));
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (FieldId, &T)> {
        self.0.iter().map(|(field, value)| (*field, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Fields<Value> {
    /// The field's value; one that is not here is empty.
    pub fn value(&self, field: FieldId) -> &Value {
        self.get(field).unwrap_or(&Value::Empty)
    }
}

/// No field may come twice.
impl<T> FromIterator<(FieldId, T)> for Fields<T> {
    fn from_iter<I: IntoIterator<Item = (FieldId, T)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_unstable_by_key(|(field, _)| *field);
        Self(pairs)
    }
}

/// Why a value does not fit its field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// A group has a member that the model lacks. The message names it.
    UnknownMember(String),
    /// The message names the field, the value and the remedy.
    Value(String),
    /// A group lacks a required member. The message names it.
    RequiredMember(String),
    /// An item of a keyed list lacks its key.
    MissingKey(String),
    /// An item of a keyed list has the key of an earlier item.
    RepeatedKey(String),
}

impl Invalid {
    pub fn into_message(self) -> String {
        let (Self::UnknownMember(message)
        | Self::Value(message)
        | Self::RequiredMember(message)
        | Self::MissingKey(message)
        | Self::RepeatedKey(message)) = self;
        message
    }
}
