//! Runs flows. It joins the hub to the connectors, and leaves every decision to `crosstie_engine::flow`.
//!
//! `sync` and `turns` put the flows of one run in order. Each is a `Job`, which `hub` or `direct` drives, and whose
//! calls to a destination all go through `courier`. `remote` is how subscriptions reach other hubs.

mod destination;
mod direct;
mod dry_run;
mod hub;
mod job;
mod reading;
mod remote;
mod runner;
mod scheduler;
mod sync;
mod write_order;

pub use crosstie_connect::Rejection;
pub use dry_run::PlannedWrite;
pub use remote::HttpRemotes;
pub use runner::{Event, Options, Report, Runner, Systems};
pub use scheduler::{RunRequests, Scheduler};
pub use sync::NOT_STARTED;
