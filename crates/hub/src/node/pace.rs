//! How much bulk work goes into a commit. In SQLite a commit writes each index page that it has touched, and random
//! keys touch them all, so long ones are much faster. They also keep other writers waiting.

use std::time::{Duration, Instant};

use crosstie_store::Transaction;

use super::{Hub, locked};
use crate::Result;

/// For how long after another writer has had to wait chunks stay short.
const CONTENTION_MEMORY: Duration = Duration::from_secs(60);
/// A load's transaction may last for the time that the load has run, divided by this.
const SHARE: u32 = 3;

impl Hub {
    fn is_contended(&self) -> bool {
        locked(&self.0.last_contention).is_some_and(|at| at.elapsed() < CONTENTION_MEMORY)
    }

    /// How long a chunk goes on taking entities.
    pub(crate) fn chunk_time(&self) -> Duration {
        let chunking = self.chunking();
        if self.is_contended() {
            chunking.shared_chunk_time.min(chunking.chunk_time)
        } else {
            chunking.chunk_time
        }
    }

    pub(crate) fn note_contention(&self, tx: &mut Transaction<'_>) -> Result<()> {
        if tx.is_blocking_others()? {
            *locked(&self.0.last_contention) = Some(Instant::now());
        }
        Ok(())
    }

    /// Whether a load's transaction may take another chunk before it commits.
    pub(crate) fn may_go_on(&self, load_began: Instant, transaction_began: Instant) -> bool {
        let allowed = self.chunking().longest_commit.min(load_began.elapsed() / SHARE);
        !self.is_contended() && transaction_began.elapsed() < allowed
    }
}
