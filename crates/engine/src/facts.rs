//! The engine's input and output: the [`Facts`] that it may ask for, and the [`Changes`] that it hands back.

use std::{error::Error, sync::Arc};

use crosstie_model::{ConflictId, DeliveryId, DomainId, EntryId, Moment, RecordId, SourceId};

use crate::{
    AwaitedMatchKey, Conflict, Delivery, EntityKey, Entry, IndexKey, Ledger, LinkRow, Probe, Record,
    RecordEvent, RequestRow, SubscriptionMark, Tombstone, TransactionEvent, Version, WordChanges,
    subscription::SubscriptionTask,
};

/// The hub's stored state, as it was when the chunk began. Most questions are about a set, and the answer then has
/// one item for each thing asked, in the same order.
pub trait Facts {
    fn ledger(&mut self, domain: DomainId) -> Result<Ledger, EngineError>;
    fn records(&mut self, ids: &[RecordId]) -> Result<Vec<Option<Record>>, EngineError>;
    fn entries(&mut self, ids: &[EntryId]) -> Result<Vec<Option<Entry>>, EngineError>;
    fn links(&mut self, keys: &[EntityKey]) -> Result<Vec<Option<LinkRow>>, EngineError>;
    fn tombstones(&mut self, keys: &[EntityKey]) -> Result<Vec<Option<Tombstone>>, EngineError>;
    fn marks(&mut self, keys: &[EntityKey]) -> Result<Vec<Option<SubscriptionMark>>, EngineError>;
    /// Each is named by its record and its number. A record's present version is not among them.
    fn versions(&mut self, wanted: &[(RecordId, u32)]) -> Result<Vec<Option<Version>>, EngineError>;
    fn delivery(&mut self, id: DeliveryId) -> Result<Option<Delivery>, EngineError>;
    /// None once the conflict has been settled or withdrawn.
    fn listed_conflicts(&mut self, ids: &[ConflictId]) -> Result<Vec<Option<Conflict>>, EngineError>;
    /// Every key of [`crate::Space::Sketches`], with its record.
    fn sketches(&mut self, domain: DomainId) -> Result<Vec<(i64, i64)>, EngineError>;
    /// For each probe, its first `limit` items, ascending.
    fn index(&mut self, probes: &[Probe], limit: usize) -> Result<Vec<Vec<i64>>, EngineError>;
    /// A count that rises with each question that had to go to the database. It guides reading ahead, and never
    /// changes a decision.
    fn round_trips(&self) -> u64;
}

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Unreadable(Box<dyn Error + Send + Sync>),
    #[error("the database is inconsistent: {0}. Run `crosstie verify` to see all that is wrong")]
    Inconsistent(String),
}

/// All that a chunk changed, to be committed together or not at all. Each list is sorted by its key,
/// and `None` removes a row.
#[derive(Debug, Default)]
pub struct Changes {
    pub at: Moment,
    pub records: Vec<Arc<Record>>,
    pub versions: Vec<Version>,
    pub versions_scrubbed: Vec<Version>,
    /// These are erased after `versions` are written, as `entries_erased` are after `entries`.
    pub histories_erased: Vec<RecordId>,
    pub entries: Vec<Arc<Entry>>,
    pub entries_erased: Vec<EntryId>,
    pub links: Vec<(EntityKey, Option<LinkRow>)>,
    pub tombstones: Vec<(EntityKey, Option<Tombstone>)>,
    pub marks: Vec<(EntityKey, Option<SubscriptionMark>)>,
    pub wants_removed: Vec<AwaitedMatchKey>,
    pub wants_added: Vec<AwaitedMatchKey>,
    pub index_removed: Vec<(IndexKey, i64)>,
    pub index_added: Vec<(IndexKey, i64)>,
    pub word_changes: Vec<WordChanges>,
    pub requests_removed: Vec<RequestRow>,
    pub requests_added: Vec<RequestRow>,
    pub conflicts: Vec<Conflict>,
    pub conflicts_withdrawn: Vec<ConflictId>,
    pub deliveries: Vec<Delivery>,
    pub events: Vec<TransactionEvent>,
    /// For the feed, in the order in which they happened.
    pub record_events: Vec<RecordEvent>,
    /// Work for subscriptions. Each is named by its domain and its source.
    pub subscription_tasks: Vec<(DomainId, SourceId, SubscriptionTask)>,
    /// The stored wake-ups that this chunk took on. They are removed before `wakes` are written.
    pub wakes_taken: Vec<IndexKey>,
    /// What is left of the cascade, for a later chunk.
    pub wakes: Vec<Probe>,
    pub ledgers: Vec<(DomainId, Ledger)>,
}
