//! Crosstie's file formats, and the connectors through which flows reach other systems.
//!
//! `connector` has the trait that every connector implements, and `open` picks one for an endpoint: `http`,
//! `sql`, or `folder` for files. `files` reads and writes the formats themselves, for `load` and the API as
//! well as for flows. `discover` writes a model from live databases.

mod connector;
pub mod discover;
pub mod files;
mod folder;
mod http;
mod open;
mod secrets;
mod sql;
mod table_plan;
mod yaml;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use connector::{
    Change, Connector, CycleReference, CycleRow, Fault, Needs, ReadSummary, Row, SetAside, UnansweredCause,
    Write, Written,
};
pub use http::{
    hub_client::{CallTimeout, HubClient},
    webhook::{WebhookError, take_webhook},
};
pub use open::{ConnectionContext, ConnectionStore, Connections};
pub use secrets::Environment;
pub use sql::{Rehearsal, SqlTable};
pub use table_plan::{AllowedChanges, ColumnType, TablePlan};

/// Ignores poisoning. What this crate's mutexes guard is valid between any two statements, so a panic in
/// another thread cannot have spoiled it.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
