use crosstie_engine::{Cause, Entry, Resolution};
use crosstie_model::Model;
use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::shown;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EntryView {
    pub id: String,
    /// Null where the entry comes from an acknowledgement.
    pub transaction: Option<String>,
    pub source: String,
    pub entity_id: Option<String>,
    pub cause: Cause,
    pub field: Option<String>,
    pub message: String,
    /// The IDs of the records that it may be.
    pub candidates: Vec<String>,
    /// As it was sent.
    pub entity: Json,
    /// `open` or `resolved`.
    pub state: &'static str,
    pub resolution: Option<Resolution>,
    pub opened_at: String,
    pub resolved_at: Option<String>,
}

impl EntryView {
    pub(crate) fn of(model: &Model, entry: &Entry) -> Self {
        Self {
            id: entry.id.to_string(),
            transaction: shown(entry.transaction),
            source: model.source_name(entry.source).into(),
            entity_id: shown(entry.identity.as_ref().map(|identity| &identity.id)),
            cause: entry.problem.cause,
            field: shown(entry.problem.field.as_ref()),
            message: entry.problem.message.to_string(),
            candidates: entry.problem.candidates.iter().map(ToString::to_string).collect(),
            entity: entry.entity.to_json(),
            state: if entry.is_open() { "open" } else { "resolved" },
            resolution: entry.resolved.map(|resolved| resolved.how),
            opened_at: entry.opened_at.to_string(),
            resolved_at: shown(entry.resolved.map(|resolved| resolved.at)),
        }
    }
}
