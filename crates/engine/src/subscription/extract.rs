//! What a subscriber asks of its publisher, and what it is answered.
//!
//! These types are part of the JSON API, and hubs of different versions exchange them. Their names and doc comments
//! appear in the OpenAPI document.

use std::collections::BTreeMap;

use crosstie_model::{Domain, DomainId, Expression, Field, RecordId, Reference, Value};
use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use utoipa::ToSchema;

use crate::{
    Life, Record, by_name,
    references::{is_pending, rewrite_references},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Enquiry {
    /// By name. Records of any other domain are left out.
    pub domains: BTreeMap<String, Interest>,
    pub selection: Selection,
    /// At most 10,000 records. An answer that grows large stops sooner.
    pub limit: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Interest {
    /// Those that the domain lacks, or that the caller may not see, are passed over.
    pub fields: Vec<String>,
    /// CEL. It leaves no record out, and only says which pass.
    pub filter: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Selection {
    #[n(0)]
    #[schema(value_type = Vec<String>)]
    Records(#[n(0)] Vec<RecordId>),
    /// Those of each record in turn. `after` is about the first record's.
    #[n(1)]
    Relationships {
        #[n(0)]
        #[schema(value_type = Vec<String>)]
        of: Vec<RecordId>,
        #[n(1)]
        #[schema(value_type = Option<String>)]
        after: Option<RecordId>,
    },
    /// Every ID that the domain has ever given out.
    #[n(2)]
    All {
        #[n(0)]
        domain: String,
        #[n(1)]
        #[schema(value_type = Option<String>)]
        after: Option<RecordId>,
    },
}

/// All of it is from one snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Extract {
    pub domains: BTreeMap<String, Outline>,
    /// The domains of the enquiry that are not among `domains`, and why.
    pub refusals: BTreeMap<String, Refusal>,
    pub records: Vec<Published>,
    /// The ends of those that are relationships, and the survivors of those that were merged.
    pub related: Vec<Published>,
    /// What is left of the selection.
    pub rest: Option<Selection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    /// The number in its records' IDs. A domain that is made anew has another.
    #[schema(value_type = u32)]
    pub tag: DomainId,
    /// Each that the caller may see, and whether it is masked.
    pub fields: BTreeMap<String, bool>,
    /// For a relationship domain, the domains of its start and its end.
    pub ends: Option<[String; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    Access(String),
    Domain(String),
    Filter(String),
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Published {
    #[schema(value_type = String)]
    pub id: RecordId,
    pub fate: Fate,
    /// Null where the filter cannot be evaluated on it.
    pub passes: Option<bool>,
    /// A live record's, the empty ones left out. A reference is a record's ID, and a pending one is empty.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub fields: Map<String, Json>,
    /// A live relationship's start and end, unless one of them is pending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub ends: Option<[RecordId; 2]>,
    /// The records that were merged into it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub absorbed: Vec<RecordId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Live,
    EndDated,
    #[schema(value_type = String)]
    Merged(RecordId),
    /// It was purged, or never was.
    Gone,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Records(ids) | Self::Relationships { of: ids, .. } if ids.is_empty())
    }
}

impl Published {
    pub fn gone(id: RecordId) -> Self {
        Self { id, fate: Fate::Gone, passes: None, fields: Map::new(), ends: None, absorbed: Vec::new() }
    }

    /// A record as its subscribers see it. The survivor and the ends are those that the record itself names, and
    /// may since have been merged into others.
    pub fn of(domain: &Domain, record: &Record, fields: &[&Field], filter: Option<&Expression>) -> Self {
        let fate = match record.life {
            Life::Live => Fate::Live,
            Life::EndDated => Fate::EndDated,
            Life::Merged(survivor) => Fate::Merged(survivor),
            Life::Purged => Fate::Gone,
        };
        if fate != Fate::Live {
            return Self { fate, ..Self::gone(record.id) };
        }
        let shown = fields.iter().filter_map(|field| {
            let resolved = rewrite_references(field, record.value(field.id), |_, one| {
                (!is_pending(one)).then(|| one.clone())
            });
            (!resolved.is_empty()).then(|| (field.name.to_string(), resolved.to_plain_json()))
        });
        let end = |field: &Field| match record.value(field.id) {
            Value::Reference(Reference::Record(id)) => Some(*id),
            _ => None,
        };
        let selects = |filter: &Expression| filter.selects(by_name(domain, |field| record.value(field))).ok();
        Self {
            fate,
            passes: filter.map_or(Some(true), selects),
            fields: shown.collect(),
            ends: domain.ends().and_then(|[(start, _), (finish, _)]| Some([end(start)?, end(finish)?])),
            ..Self::gone(record.id)
        }
    }

    pub fn is_live(&self) -> bool {
        self.fate == Fate::Live
    }
}
