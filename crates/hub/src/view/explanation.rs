//! Explanations: what became of one entity, and where one record's values came from.

use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{EntryView, JsonFields, RecordView, TransactionView};

/// All that the hub knows of one entity.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EntityExplanation {
    pub source: String,
    pub entity_id: String,
    /// For a publisher's record: why it was imported, or was not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription: Option<String>,
    /// The last time that it arrived and was not a mere repeat.
    pub last_transaction: Option<TransactionView>,
    /// The values that it has brought as news.
    #[schema(value_type = Object)]
    pub given: JsonFields,
    /// How it found its record.
    pub linked: Option<String>,
    pub quarantine: Option<EntryView>,
    pub record: Option<RecordView>,
    pub fields: Vec<FieldOrigin>,
    pub destinations: Vec<DestinationStatus>,
}

/// Where a record's values came from.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Origins {
    pub record: String,
    pub fields: Vec<FieldOrigin>,
    pub copies: Vec<LinkedEntity>,
    pub destinations: Vec<DestinationStatus>,
}

/// One linked entity.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct LinkedEntity {
    pub source: String,
    pub entity_id: String,
    /// How it found the record.
    pub linked: String,
    /// The values that it has brought as news.
    #[schema(value_type = Object)]
    pub given: JsonFields,
    /// What it is known to hold now.
    #[schema(value_type = Object)]
    pub holds: JsonFields,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FieldOrigin {
    pub field: String,
    pub value: Json,
    /// The source that won it, or `_steward`.
    pub source: String,
    /// Null where no one entity brought it, as for a steward's edit.
    pub transaction: Option<String>,
    /// Empty where the latest news wins.
    pub ranking: Vec<String>,
    pub agreement: Vec<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DestinationStatus {
    pub source: String,
    pub entity_id: Option<String>,
    pub waiting: String,
}
