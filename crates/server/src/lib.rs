//! The JSON API. It turns requests into calls of the service layer, and has no rule of its own.

mod app;
mod budget;
mod connections;
mod datahub;
mod extract;
mod guard;
mod metrics;
mod problem;
mod routes;
mod serve;
mod wording;

pub use serve::serve;
