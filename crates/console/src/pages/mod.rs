//! One module a page. `show` renders it, and `act` takes its forms.

pub(crate) mod audit;
pub(crate) mod batches;
pub(crate) mod change;
mod chart;
mod connections;
pub(crate) mod cross_references;
mod diagram;
mod disagreements;
pub(crate) mod entries;
pub(crate) mod entry;
pub(crate) mod flows;
pub(crate) mod inbox;
pub(crate) mod model;
pub(crate) mod overview;
mod preview;
pub(crate) mod record;
pub(crate) mod records;
pub(crate) mod requests;
pub(crate) mod sources;
pub(crate) mod staging;
pub(crate) mod subscriptions;
mod timeline;
pub(crate) mod tokens;
pub(crate) mod upload;
pub(crate) mod waiting;
