//! A record with its dates, as DataHub's routes show it.

use crosstie_engine::Record;
use crosstie_model::Moment;

use super::JsonFields;
use crate::access::Masker;

/// A record, with when it and each of its links came about.
#[derive(Clone, Debug)]
pub struct RecordDetails {
    pub id: String,
    pub end_dated: bool,
    pub created_at: Moment,
    /// None where the hub made it.
    pub created_by: Option<String>,
    pub updated_at: Moment,
    /// As in [`super::RecordView`].
    pub fields: JsonFields,
    pub links: Vec<DatedLink>,
}

#[derive(Clone, Debug)]
pub struct DatedLink {
    pub source: String,
    pub entity_id: String,
    pub since: Moment,
}

impl RecordDetails {
    pub(crate) fn of(masker: Masker, record: &Record) -> Self {
        let link = |source, entity_id, since| DatedLink {
            source: masker.model.source_name(source).into(),
            entity_id,
            since,
        };
        let made = record.links().map(|(source, own)| link(source, own.identity.id.to_string(), own.since));
        let receivers = masker.domain.sources.iter().filter(|source| !source.contributes);
        let implied = receivers.map(|source| link(source.id, record.id.to_string(), record.created.at));
        Self {
            id: record.id.to_string(),
            end_dated: !record.is_live(),
            created_at: record.created.at,
            created_by: record.created.source.map(|source| masker.model.source_name(source).into()),
            updated_at: record.stamp.at,
            fields: masker.golden(|field| record.value(field)),
            links: made.chain(implied).collect(),
        }
    }
}
