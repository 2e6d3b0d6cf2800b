//! The engine's two sides: what it may ask, and what it hands back.

use std::{error::Error, sync::Arc};

use crosstie_model::{ConflictId, DomainId, EntryId, RecordId};

use crate::{
    Conflict, Delivery, EntityKey, Entry, Event, IndexKey, Ledger, LinkRow, Probe, Record, RequestRow,
    Tombstone, Version,
};

/// The hub's state as it was when the chunk began. Every question is about a set, and an answer
/// has one item for each thing asked, in the same order.
pub trait Facts {
    fn ledger(&mut self, domain: DomainId) -> Result<Ledger, Fault>;
    fn records(&mut self, ids: &[RecordId]) -> Result<Vec<Option<Record>>, Fault>;
    fn entries(&mut self, ids: &[EntryId]) -> Result<Vec<Option<Entry>>, Fault>;
    fn links(&mut self, keys: &[EntityKey]) -> Result<Vec<Option<LinkRow>>, Fault>;
    fn tombstones(&mut self, keys: &[EntityKey]) -> Result<Vec<Option<Tombstone>>, Fault>;
    /// For each probe, its first `limit` items, ascending.
    fn index(&mut self, probes: &[Probe], limit: usize) -> Result<Vec<Vec<i64>>, Fault>;
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Unreadable(Box<dyn Error + Send + Sync>),
    #[error("the database is inconsistent: {0}. Run `crosstie verify` to see all that is wrong")]
    Inconsistent(String),
}

/// All that a chunk changed, to be committed together or not at all. Each list is sorted by its key,
/// and `None` removes a row.
#[derive(Debug, Default)]
pub struct Changes {
    pub records: Vec<Arc<Record>>,
    pub versions: Vec<Version>,
    pub entries: Vec<Arc<Entry>>,
    pub links: Vec<(EntityKey, Option<LinkRow>)>,
    pub tombstones: Vec<(EntityKey, Option<Tombstone>)>,
    pub index_removed: Vec<(IndexKey, i64)>,
    pub index_added: Vec<(IndexKey, i64)>,
    pub requests_removed: Vec<RequestRow>,
    pub requests_added: Vec<RequestRow>,
    pub conflicts: Vec<Conflict>,
    pub conflicts_withdrawn: Vec<ConflictId>,
    pub deliveries: Vec<Delivery>,
    pub events: Vec<Event>,
    /// Stored wake-ups that this chunk took up. They go before `wakes` are written.
    pub wakes_taken: Vec<IndexKey>,
    /// What is left of the cascade, for a later chunk.
    pub wakes: Vec<Probe>,
    pub ledgers: Vec<(DomainId, Ledger)>,
}
