//! While one part of a catch-up commits, another thread reads the next.

use std::time::{Duration, Instant};

use crosstie_engine::subscription::{Enquiry, Extract, Position};

use super::Subscriber;

/// An older read is thrown away. The feed would correct its stale values, but only after the whole catch-up.
const MAX_AGE: Duration = Duration::from_secs(5);

/// The next part of a catch-up, read in advance. Losing it costs only a second read.
pub(crate) struct ReadAhead {
    /// The count of turns that it is good for. If another turn has come between, that may have imported newer values,
    /// which this read would overwrite.
    after_turns: u64,
    enquiry: Enquiry,
    extract: Extract,
    read_at: Instant,
}

impl ReadAhead {
    pub(super) fn answer_to(self, enquiry: &Enquiry, position: &Position) -> Option<Extract> {
        let is_next = self.after_turns == position.turns && self.enquiry == *enquiry;
        (is_next && self.read_at.elapsed() < MAX_AGE).then_some(self.extract)
    }
}

impl Subscriber {
    /// A failure is ignored here. The next turn then reads for itself, and reports it.
    pub(super) fn read_ahead(&self, enquiry: Enquiry, position: &Position) -> Option<ReadAhead> {
        let extract = self.repo.hub.publisher_of(self.subscription()).ok()?.extract(&enquiry).ok()?;
        Some(ReadAhead { after_turns: position.turns, enquiry, extract, read_at: Instant::now() })
    }
}
