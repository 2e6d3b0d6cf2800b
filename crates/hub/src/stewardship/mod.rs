//! What a steward does to records: one at a time, or all that a query selects.

mod actions;
mod bulk;
mod preview;
mod purge;

use crate::Repo;
pub use actions::{ConflictAction, RecordAction};
pub(crate) use bulk::act_on_each;

/// One domain's records, for a steward to change.
#[derive(Clone, Copy)]
pub struct Stewardship<'r> {
    pub(crate) repo: &'r Repo,
    pub(crate) domain: &'r str,
}
