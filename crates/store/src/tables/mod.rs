//! What a transaction can read and write, one file for each family of tables.

mod audit;
mod batches;
mod changes;
mod domains;
mod facts;
mod feed;
mod flows;
mod keys;
mod lists;
mod pruning;
mod repos;
mod subscriptions;
mod tokens;
mod words;

pub use audit::AuditEntry;
pub use batches::{Batch, BatchKind, Part};
pub use domains::RowCounts;
pub use facts::FactReads;
pub use feed::FeedPosition;
pub(crate) use feed::PendingEvents;
pub use flows::{FlowId, Webhook, memo_key_of_id};
pub use lists::EntryFilter;
pub use repos::{Deployment, RepoId, Repository};
pub use subscriptions::SubscriptionTaskId;
pub use tokens::TokenDigest;
