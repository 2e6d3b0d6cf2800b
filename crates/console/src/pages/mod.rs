//! One module for each page: `show` renders it, and `act` takes its forms. The private modules are parts of
//! pages.

pub(crate) mod audit;
pub(crate) mod batches;
pub(crate) mod change;
pub(crate) mod cross_references;
mod disagreements;
pub(crate) mod entries;
pub(crate) mod entry;
pub(crate) mod flows;
pub(crate) mod inbox;
pub(crate) mod model;
mod model_diagram;
pub(crate) mod overview;
mod preview;
pub(crate) mod record;
mod record_graph;
mod record_screen;
pub(crate) mod records;
pub(crate) mod requests;
pub(crate) mod sources;
pub(crate) mod staging;
pub(crate) mod subscriptions;
mod timeline;
pub(crate) mod tokens;
mod traffic_chart;
pub(crate) mod upload;
pub(crate) mod waiting;
