//! Runs flows. It joins the hub to the connectors, and leaves every decision to `crosstie_engine::flow`.
//!
//! `sync` and `turns` put the flows of one run in order. Each is a `Job`, which `hub` or `direct` drives, and whose
//! calls to a destination all go through `courier`. `remote` is how subscriptions reach other hubs.

mod courier;
mod direct;
mod hub;
mod job;
mod reading;
mod rehearsal;
mod remote;
mod runner;
mod scheduler;
mod sync;
mod turns;

pub use crosstie_connect::WebhookError;
pub use rehearsal::PlannedWrite;
pub use remote::OverHttp;
pub use runner::{Event, Options, Report, Runner, Systems};
pub use scheduler::{Requests, Scheduler};
pub use sync::NOT_STARTED;
