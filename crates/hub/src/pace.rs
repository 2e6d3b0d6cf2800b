//! How much bulk work goes into a commit. In SQLite a commit writes each index page that it has touched, and random keys
//! touch them all, so long ones are much faster. They also keep other writers waiting.

use std::time::{Duration, Instant};

use crosstie_store::Transaction;

use crate::{Hub, Result, hub::locked};

/// For how long after another writer has had to wait chunks stay short.
const COURTESY: Duration = Duration::from_secs(60);
/// A commit lasts no more than this share of the time for which a load has run.
const SHARE: u32 = 3;

impl Hub {
    fn is_shared(&self) -> bool {
        locked(&self.0.last_in_the_way).is_some_and(|at| at.elapsed() < COURTESY)
    }

    /// How long a chunk goes on taking entities.
    pub(crate) fn chunk_time(&self) -> Duration {
        let chunking = self.0.options.chunking;
        if self.is_shared() {
            chunking.shared_chunk_time.min(chunking.chunk_time)
        } else {
            chunking.chunk_time
        }
    }

    pub(crate) fn note_whoever_waits(&self, tx: &mut Transaction<'_>) -> Result<()> {
        if tx.keeps_others_waiting()? {
            *locked(&self.0.last_in_the_way) = Some(Instant::now());
        }
        Ok(())
    }

    /// Whether a load's transaction may take another chunk before it commits.
    pub(crate) fn may_go_on(&self, load_began: Instant, transaction_began: Instant) -> bool {
        let allowed = self.0.options.chunking.longest_commit.min(load_began.elapsed() / SHARE);
        !self.is_shared() && transaction_began.elapsed() < allowed
    }
}
