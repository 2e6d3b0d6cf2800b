//! A query for records, as its caller writes it. Every front end uses this one.

use std::fmt;

use crosstie_model::Moment;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value as Json;
use utoipa::{IntoParams, ToSchema};

use crate::{Invalid, Result};

const MAX_SEARCH_BYTES: usize = 1000;
const MAX_CRITERIA: usize = 200;
/// For IDs, and for the values of all criteria together.
const MAX_VALUES: usize = 1000;
const MAX_SORT_KEYS: usize = 50;

/// A record is selected if it passes every part that is given.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordQuery {
    /// Selects among the end-dated records instead of the live ones.
    #[serde(default)]
    pub end_dated: bool,
    /// Words, each of which must start a word of the record; or a record's or an entity's whole ID.
    pub q: Option<String>,
    /// A CEL expression of the fields, such as `city == "Lima" && age > 30`.
    pub filter: Option<String>,
    pub tag: Option<String>,
    /// Only these records. The ID of a merged record stands for its survivor, and one that names nothing is passed
    /// over.
    pub ids: Option<Vec<String>>,
    #[serde(default)]
    pub criteria: Vec<Criterion>,
    /// Whether all of `criteria` must hold, or any one.
    #[serde(default)]
    pub join: Join,
    /// Fields, `_created` or `_changed`, each with a `-` before it for descending. The default is oldest first.
    #[schema(value_type = Vec<String>)]
    #[serde(default)]
    pub sort: Vec<Order>,
}

/// The parts of a [`RecordQuery`] that fit in a URL.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RecordParameters {
    /// Lists the end-dated records instead of the live ones.
    #[serde(default)]
    #[param(required = false)]
    end_dated: bool,
    /// Words, each of which must start a word of the record; or a record's or an entity's whole ID.
    q: Option<String>,
    /// A CEL expression of the fields, such as `city == "Lima" && age > 30`.
    filter: Option<String>,
    tag: Option<String>,
    /// Fields, `_created` or `_changed`, separated by commas. A `-` before one sorts descending.
    sort: Option<String>,
}

impl From<RecordParameters> for RecordQuery {
    fn from(RecordParameters { end_dated, q, filter, tag, sort }: RecordParameters) -> Self {
        let sort = given(&sort).into_iter().flat_map(|keys| keys.split(',')).map(Order::from).collect();
        Self { end_dated, q, filter, tag, sort, ..Self::default() }
    }
}

impl RecordQuery {
    /// Whether it asks for anything but the live or the end-dated records.
    pub fn is_narrowed(&self) -> bool {
        self.words().or(self.expression()).is_some()
            || self.tag.is_some()
            || self.ids.is_some()
            || !self.criteria.is_empty()
    }

    pub(crate) fn words(&self) -> Option<&str> {
        given(&self.q)
    }

    pub(crate) fn expression(&self) -> Option<&str> {
        given(&self.filter)
    }

    pub(crate) fn check_size(&self) -> Result<(), Invalid> {
        if self.words().is_some_and(|words| words.len() > MAX_SEARCH_BYTES) {
            return Err(Invalid::SearchTooLong { limit: MAX_SEARCH_BYTES });
        }
        let values = self.criteria.iter().map(|criterion| match criterion {
            Criterion::Value { values, .. } | Criterion::Tagged(values) => values.len(),
            _ => 0,
        });
        let sizes = [
            ("criteria", self.criteria.len(), MAX_CRITERIA),
            ("values", values.sum(), MAX_VALUES),
            ("IDs", self.ids.as_ref().map_or(0, Vec::len), MAX_VALUES),
            ("sort keys", self.sort.len(), MAX_SORT_KEYS),
        ];
        match sizes.into_iter().find(|(_, count, limit)| count > limit) {
            Some((kind, _, limit)) => Err(Invalid::QueryTooLarge { kind, limit }),
            None => Ok(()),
        }
    }
}

/// A form sends a box that was left empty as blank text.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// One test of a record. A member of a group is named with dots, as in `address.city`.
#[derive(Clone, Debug, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Criterion {
    Created(TimeRange),
    Changed(TimeRange),
    /// It has any of these tags.
    Tagged(Vec<String>),
    /// This source's entity made it.
    CreatedBy(String),
    /// It has a link to this source.
    Linked(String),
    NotLinked(String),
    /// The reference has not resolved. With a source, only if it is in that source's IDs.
    Pending {
        field: String,
        source: Option<String>,
    },
    /// In a list, any item may pass. Letter case does not count.
    Value {
        field: String,
        operator: Operator,
        /// Strings, numbers or booleans.
        #[serde(default, deserialize_with = "scalars")]
        #[schema(value_type = Vec<Value>)]
        values: Vec<String>,
    },
}

fn scalars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let text = |value| match value {
        Json::String(text) => Ok(text),
        Json::Number(_) | Json::Bool(_) => Ok(value.to_string()),
        _ => Err(D::Error::custom("a value must be a string, a number or a boolean")),
    };
    Vec::deserialize(deserializer)?.into_iter().map(text).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    #[default]
    All,
    Any,
}

impl Join {
    /// With nothing to test, everything passes.
    pub fn holds(self, results: impl IntoIterator<Item = bool>) -> bool {
        let mut results = results.into_iter().peekable();
        if self == Self::All || results.peek().is_none() {
            results.all(|holds| holds)
        } else {
            results.any(|holds| holds)
        }
    }
}

/// Both ends are in it, to the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TimeRange {
    /// An RFC 3339 time.
    #[schema(value_type = Option<String>)]
    pub from: Option<Moment>,
    #[schema(value_type = Option<String>)]
    pub to: Option<Moment>,
}

impl TimeRange {
    pub fn contains(self, at: Moment) -> bool {
        let second = at.to_the_second();
        self.from.is_none_or(|from| from.to_the_second() <= second) && self.to.is_none_or(|to| second <= to)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    /// It is any of the values.
    Equals,
    /// It is none of them. An empty field passes.
    NotEquals,
    IsEmpty,
    IsNotEmpty,
    Contains,
    StartsWith,
    EndsWith,
    GreaterThan,
    AtLeast,
    LessThan,
    AtMost,
    /// Both ends are included.
    Between,
    /// It is none of the values that an enum has now.
    IsInvalid,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub struct Order {
    pub by: SortKey,
    pub is_descending: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SortKey {
    Created,
    Changed,
    Field(String),
}

/// No field's name starts with `-` or `_`.
impl From<&str> for Order {
    fn from(text: &str) -> Self {
        let by = match text.trim().trim_start_matches('-') {
            "_created" => SortKey::Created,
            "_changed" => SortKey::Changed,
            field => SortKey::Field(field.into()),
        };
        Self { by, is_descending: text.trim().starts_with('-') }
    }
}

impl From<String> for Order {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
