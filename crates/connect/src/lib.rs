//! Crosstie's file formats, and the connectors through which flows reach other systems.

mod connector;
pub mod files;
mod folder;
mod http;
mod open;
mod secrets;
mod sql;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use connector::{
    Change, Connector, Fault, Needs, ReadSummary, Row, SetAside, UnansweredCause, Write, Written,
};
pub use http::{
    hub_client::{CallTimeout, HubClient},
    webhook::{WebhookError, take_webhook},
};
pub use open::{ConnectionContext, ConnectionStore, Connections};
pub use secrets::Environment;

/// What these locks guard is valid between any two statements, so a panic elsewhere spoils nothing.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
