//! Records, with their versions, conflicts, disputes and referrers.

use std::collections::BTreeMap;

use crosstie_engine::{Conflict, ConflictCause, DisputeKind, Life, Record, Side, Version, by_name};
use crosstie_model::{Domain, FieldId, Fields, Value};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{JsonFields, shown};
use crate::access::Masker;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RecordView {
    pub id: String,
    pub version: u32,
    pub end_dated: bool,
    pub updated_at: String,
    /// Empty fields are left out. A reference is `{"record": ID}` or `{"pending": {"source", "id"}}`.
    #[schema(value_type = Object)]
    pub fields: JsonFields,
    pub links: Vec<LinkView>,
    /// For each ranked field that has any, the sources that gave its value.
    pub agreement: BTreeMap<String, Vec<String>>,
    pub tags: Vec<String>,
    /// For each tag whose expression cannot be evaluated on this record, why.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tag_errors: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkView {
    pub source: String,
    pub entity_id: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct VersionView {
    pub version: u32,
    pub transaction: Option<String>,
    /// `_steward` for a steward, and null where the hub made the change, as for a new model.
    pub source: Option<String>,
    pub at: String,
    pub end_dated: bool,
    #[schema(value_type = Object)]
    pub fields: JsonFields,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ConflictView {
    pub id: String,
    pub record: String,
    /// Null once the field has been removed from the model.
    pub field: Option<String>,
    pub at: String,
    pub kept: SideView,
    pub replaced: SideView,
    /// Left out where two sources edited the field, neither having seen the other's edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<ConflictCause>,
    /// The cause in plain words, and what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SideView {
    pub source: String,
    pub value: Json,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DisputeView {
    pub record: String,
    pub source: String,
    pub entity_id: Option<String>,
    pub field: String,
    pub kind: DisputeKind,
    pub sent: Json,
    pub kept: Json,
}

/// A record that refers to another.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ReferrerView {
    pub domain: String,
    pub record: String,
    pub end_dated: bool,
    /// The fields in which it does.
    pub fields: Vec<String>,
}

/// A relationship, as seen from one of its ends.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RelationshipView {
    pub domain: String,
    /// One from a record to itself counts as outgoing, unless the incoming ones were asked for.
    pub direction: Direction,
    #[serde(flatten)]
    pub record: RecordView,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// The record is its start.
    Outgoing,
    Incoming,
}

/// Fields in a source's own terms, the empty ones as null.
pub fn plain_fields(domain: &Domain, fields: &Fields) -> JsonFields {
    let carried = domain.fields.iter().filter_map(|field| Some((field, fields.get(field.id)?)));
    carried.map(|(field, value)| (field.name.to_string(), field.to_request_json(value))).collect()
}

impl RecordView {
    pub(crate) fn of(masker @ Masker { model, domain, .. }: Masker, record: &Record) -> Self {
        let name = |source| model.source_name(source).to_string();
        let links = record.links().map(|(source, link)| (source, link.identity.id.to_string()));
        let receivers = domain.sources.iter().filter(|source| !source.contributes);
        let links = links.chain(receivers.map(|source| (source.id, record.id.to_string())));
        let agreement = domain.fields.iter().filter_map(|field| {
            let slot = record.slots.get(field.id).filter(|slot| !slot.agreement.is_empty())?;
            Some((field.name.to_string(), slot.agreement.iter().copied().map(name).collect()))
        });
        Self {
            id: record.id.to_string(),
            version: record.version,
            end_dated: !record.is_live(),
            updated_at: record.stamp.at.to_string(),
            fields: masker.golden(|field| record.value(field)),
            links: links.map(|(source, entity_id)| LinkView { source: name(source), entity_id }).collect(),
            agreement: agreement.collect(),
            tags: Vec::new(),
            tag_errors: BTreeMap::new(),
        }
        .tagged(masker, |field| record.value(field))
    }

    /// A tag that depends on a masked field is left out, since it would reveal something of the value.
    fn tagged<'v>(mut self, masker: Masker, value_of: impl Fn(FieldId) -> &'v Value + Copy) -> Self {
        (self.tags, self.tag_errors) = Default::default();
        for tag in masker
            .domain
            .tags
            .iter()
            .filter(|tag| !tag.condition.fields().iter().any(|one| masker.hides(one)))
        {
            match tag.condition.holds(by_name(masker.domain, value_of)) {
                Ok(holds) => self.tags.extend(holds.then(|| tag.name.to_string())),
                Err(error) => drop(self.tag_errors.insert(tag.name.to_string(), error.0)),
            }
        }
        self
    }

    /// Agreement is known only for the present version.
    pub(crate) fn rewound_to(self, masker: Masker, then: &Version) -> Self {
        let VersionView { version, at, end_dated, fields, .. } = VersionView::of(masker, then);
        let agreement = if version == self.version { self.agreement } else { BTreeMap::new() };
        Self { version, end_dated, updated_at: at, fields, agreement, ..self }
            .tagged(masker, |field| then.fields.value(field))
    }
}

impl VersionView {
    pub(crate) fn of(masker: Masker, version: &Version) -> Self {
        Self {
            version: version.number,
            transaction: shown(version.stamp.transaction),
            source: version.stamp.source.map(|source| masker.model.source_name(source).into()),
            at: version.stamp.at.to_string(),
            end_dated: version.life != Life::Live,
            fields: masker.golden(|field| version.fields.value(field)),
        }
    }
}

impl ConflictView {
    pub(crate) fn of(masker @ Masker { model, domain, .. }: Masker, conflict: &Conflict) -> Self {
        let side = |side: &Side| SideView {
            source: model.source_name(side.source).into(),
            value: masker.value(conflict.field, &side.value),
        };
        Self {
            id: conflict.id.to_string(),
            record: conflict.record.to_string(),
            field: domain.field(conflict.field).map(|field| field.name.to_string()),
            at: conflict.at.to_string(),
            kept: side(&conflict.kept),
            replaced: side(&conflict.replaced),
            cause: conflict.cause,
            message: conflict.cause.map(|cause| {
                let [kept, replaced] =
                    [&conflict.kept, &conflict.replaced].map(|side| model.source_name(side.source));
                explain_conflict(cause, kept, replaced)
            }),
        }
    }
}

/// It names the two sides' sources and no value, since the field may be masked.
fn explain_conflict(cause: ConflictCause, kept: &str, replaced: &str) -> String {
    match cause {
        ConflictCause::Deleted => format!(
            "{kept} deleted the record without having seen this edit. Put it back to restore the record with it."
        ),
        ConflictCause::NotTaken => format!(
            "{replaced} still shows the value from before a write, so it probably did not take the write. \
             If a user there went back to that value, put it back."
        ),
        ConflictCause::Reverted => format!(
            "{kept} went back to its own value without having shown the one that it was sent. \
             If it only failed to take that write, put the replaced value back."
        ),
        ConflictCause::Altered => format!(
            "{replaced} shows another form of the value that it was sent. If a user there typed it, put it back."
        ),
        ConflictCause::Stale => format!(
            "{replaced} sent this value with an older time than the hub has from it. \
             If a user there typed it last, put it back."
        ),
        ConflictCause::RolledBack => format!(
            "{kept} changed this, and looks as if it had been restored from a backup. \
             If it was, put the replaced value back."
        ),
        ConflictCause::IdReused => format!(
            "{kept} gave this reference by an ID that is on another thing now, and it follows that ID. \
             If it meant the replaced record, correct it."
        ),
        ConflictCause::FutureTime => format!(
            "{kept} gave a time in the future, so the hub cannot tell which value is newer. \
             If it is the replaced one, put it back."
        ),
    }
}

impl DisputeView {
    pub(crate) fn all(masker @ Masker { model, domain, .. }: Masker, record: &Record) -> Vec<Self> {
        let disputes =
            record.replicas.iter().flat_map(|replica| replica.disputes().map(move |found| (replica, found)));
        let views = disputes.filter_map(|(replica, (field, dispute))| {
            Some(Self {
                record: record.id.to_string(),
                source: model.source_name(replica.source).into(),
                entity_id: shown(replica.link().map(|link| &link.identity.id)),
                field: domain.field(field)?.name.to_string(),
                kind: dispute.kind,
                sent: masker.value(field, &dispute.sent),
                kept: masker.value(field, &dispute.kept),
            })
        });
        views.collect()
    }
}
