//! The HTTP server: the JSON API, with the console and DataHub's API mounted beside it.
//!
//! It turns requests into calls to the hub, and has no business rules of its own.

mod app;
mod budget;
mod connections;
mod datahub;
mod extract;
mod metrics;
mod middleware;
mod problem;
mod routes;
mod serve;
mod wording;

pub use serve::serve;
