//! An entity as its source sent it, before the model has been consulted.

use minicbor::{Decode, Encode};
use serde_json::Value as Json;

use crate::Text;

/// JSON's data model, with numbers kept as they were written.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum Raw {
    #[n(0)]
    Null,
    #[n(1)]
    Bool(#[n(0)] bool),
    #[n(2)]
    Number(#[n(0)] Text),
    #[n(3)]
    Text(#[n(0)] Text),
    #[n(4)]
    List(#[n(0)] Vec<Raw>),
    #[n(5)]
    Object(#[n(0)] Vec<(Text, Raw)>),
}

impl Raw {
    /// Counts this value and all those within it. A list or an object counts as two, because it has an
    /// allocation of its own.
    fn values(&self) -> usize {
        match self {
            Self::List(items) => 2 + items.iter().map(Self::values).sum::<usize>(),
            Self::Object(members) => 2 + members.iter().map(|(_, member)| member.values()).sum::<usize>(),
            _ => 1,
        }
    }

    fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Number(text) | Self::Text(text) => text.len(),
                Self::List(items) => items.iter().map(Self::weight).sum(),
                Self::Object(members) => {
                    members.iter().map(|(name, member)| name.len() + member.weight()).sum()
                }
                Self::Null | Self::Bool(_) => 0,
            }
    }

    /// The trimmed text of a string or a number, unless it is blank.
    pub fn as_id(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Number(text) => Some(text.trim()).filter(|id| !id.is_empty()),
            _ => None,
        }
    }

    /// Whether it is null, or text with nothing but spaces.
    pub fn is_blank(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.trim().is_empty(),
            _ => false,
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(value) => Json::Bool(*value),
            Self::Number(digits) => digits.parse().map_or_else(|_| digits.as_str().into(), Json::Number),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Object(members) => members_to_json(members),
        }
    }
}

fn members_to_json(members: &[(Text, Raw)]) -> Json {
    members.iter().map(|(name, value)| (name.to_string(), value.to_json())).collect()
}

impl From<Json> for Raw {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(value),
            Json::Number(number) => Self::Number(number.as_str().into()),
            Json::String(text) => Self::Text(text.into()),
            Json::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Json::Object(members) => Self::Object(RawEntity::from(members).0),
        }
    }
}

/// An entity as one flat object: its `id`, its fields, and perhaps directives such as `_op`, `_record` and
/// `_at`. No name appears twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct RawEntity(pub Vec<(Text, Raw)>);

/// What an entity asks for in its `_op`. Entities are stored as they were sent, so even one that the hub
/// makes for itself carries this as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntityOp {
    Upsert,
    /// An upsert that skips the match rules.
    Create,
    Delete,
    /// From a subscription: an upsert that comes in only if a record matches it.
    Match,
    /// From a subscription: like `Match`, and a steward must approve the match.
    Review,
    /// What is left in a stored batch of an entity whose record has been purged.
    Purged,
}

impl EntityOp {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Upsert => "upsert",
            Self::Create => "create",
            Self::Delete => "delete",
            Self::Match => "match",
            Self::Review => "review",
            Self::Purged => "purged",
        }
    }

    /// Sources may write any letter case. Only the hub writes `match` and `review`, so those must be exact.
    pub fn parse(text: &str) -> Option<Self> {
        let in_any_case = [Self::Upsert, Self::Create, Self::Delete, Self::Purged];
        (in_any_case.into_iter().find(|op| op.as_str().eq_ignore_ascii_case(text)))
            .or_else(|| [Self::Match, Self::Review].into_iter().find(|op| op.as_str() == text))
    }
}

impl RawEntity {
    /// The directive that [`Self::set_aside`] adds.
    pub const SET_ASIDE: &str = "_repeats";
    /// The directive that [`Self::may_be`] adds.
    pub const MAY_BE: &str = "_may_be";

    /// An entity that has nothing but its ID so far.
    pub fn with_id(id: impl Into<Text>) -> Self {
        Self(vec![("id".into(), Raw::Text(id.into()))])
    }

    pub fn deletion(id: impl Into<Text>) -> Self {
        let mut entity = Self::with_id(id);
        entity.set_op(EntityOp::Delete);
        entity
    }

    pub fn set_op(&mut self, op: EntityOp) {
        self.set("_op", Raw::Text(op.as_str().into()));
    }

    /// Marks a row whose ID an earlier row has. It is quarantined with this reason, and changes no record.
    pub fn set_aside(&mut self, reason: &str) {
        self.set(Self::SET_ASIDE, Raw::Text(reason.into()));
    }

    /// Marks a flow's row that may be the row of one of these records, whose key has been edited. It waits for a steward.
    pub fn may_be(&mut self, records: &[crate::RecordId]) {
        self.set(
            Self::MAY_BE,
            Raw::List(records.iter().map(|id| Raw::Text(id.to_string().into())).collect()),
        );
    }

    pub fn get(&self, name: &str) -> Option<&Raw> {
        self.0.iter().find(|(known, _)| known.as_str() == name).map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: Raw) {
        match self.0.iter_mut().find(|(known, _)| known.as_str() == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.into(), value)),
        }
    }

    /// About how many bytes it takes in memory.
    pub fn weight(&self) -> usize {
        self.0.iter().map(|(name, member)| name.len() + member.weight()).sum()
    }

    /// How many values it has, at any depth. `Limits::body_values` bounds their sum over a request.
    pub fn values(&self) -> usize {
        self.0.iter().map(|(_, member)| member.values()).sum()
    }

    pub fn id(&self) -> Option<&str> {
        self.get("id")?.as_id()
    }

    pub fn to_json(&self) -> Json {
        members_to_json(&self.0)
    }
}

impl From<serde_json::Map<String, Json>> for RawEntity {
    fn from(members: serde_json::Map<String, Json>) -> Self {
        Self(members.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
