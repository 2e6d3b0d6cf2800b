//! Crosstie's schema, and its reads and writes, on SQLite or PostgreSQL.
//!
//! All access is through a [`Transaction`], which takes and gives whole sets. The SQL in `tables` is
//! written once. A backend supplies only what the two databases do differently: set operations,
//! locks and news of other processes' commits.

mod backend;
mod backup;
mod cell;
mod codec;
mod error;
mod location;
mod pool;
mod schema;
mod store;
mod tables;
mod transaction;

pub use backend::{Lease, Lock, LockWait, Watcher};
pub use error::StoreError;
pub use location::exists;
pub use schema::SCHEMA_VERSION;
pub use store::Store;
pub use tables::{
    AuditEntry, Batch, BatchKind, Deployment, EntryFilter, FactReads, FeedPosition, FlowId, Part, RepoId,
    Repository, RowCounts, SubscriptionTaskId, TokenDigest, Webhook, memo_key_of_id,
};
pub use transaction::{Limit, Savepoint, Transaction};

pub(crate) type Result<T> = std::result::Result<T, StoreError>;
