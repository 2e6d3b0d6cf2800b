//! Entities on their way in: batches are accepted, queued and processed, and what became of them is kept.

mod batch;
mod group_commit;
mod journal;
mod load;
mod process;
mod queue;
mod submit;
mod swap;

use crate::Repo;
pub(crate) use batch::{
    SMALL_BATCH, advance, append, digest_of, each_part, in_parts, new_batch, sent_before,
};
pub(crate) use journal::transaction_view;
pub use journal::{Journal, JournalQuery};
pub use load::{LoadMode, Loaded};
pub(crate) use process::{abandon_queued, process_at_once, process_queued};
pub(crate) use submit::SmallBatches;
pub use submit::Submission;

/// One source's way into one domain.
#[derive(Clone, Copy)]
pub struct Intake<'r> {
    pub(crate) repo: &'r Repo,
    pub(crate) domain: &'r str,
    pub(crate) source: &'r str,
}
