//! Runs flows. It joins the hub to the connectors, and asks `crosstie_engine::flow` what each answer means.
//!
//! `Runner` and `Scheduler` start runs. `sync` and `write_order` put the flows of one run in order. Each flow's
//! part in the run is a `Job`, which `hub` or `direct` drives. Both kinds read through `reading` and write through
//! `destination`. `remote` is how subscriptions reach other hubs.

mod child_rows;
mod destination;
mod direct;
mod dry_run;
mod hub;
mod job;
mod key_changes;
mod outside_reads;
mod reading;
mod remote;
mod runner;
mod scheduler;
mod sync;
mod write_order;

pub use crosstie_connect::WebhookError;
pub use dry_run::{
    FieldChange, FieldCounts, Lookalike, PlannedConflict, PlannedFailure, PlannedWrite, ShownRow,
    SourcedValue, Spool, SyncPlan, WriteCounts,
};
pub use remote::HttpRemotes;
pub use runner::{Event, Options, Report, Runner, Systems};
pub use scheduler::{RunRequests, Scheduler};
pub use sync::NOT_STARTED;
