//! While one part of a catch-up commits, another thread reads the next.

use std::time::{Duration, Instant};

use crosstie_engine::subscription::{Enquiry, Extract, Position};

use super::Subscriber;

/// The feed would correct what is older, but only once the catch-up has ended.
const MAX_AGE: Duration = Duration::from_secs(5);

/// Losing it costs only a second read.
pub(crate) struct ReadAhead {
    /// Any other turn may have brought in something later than this.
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
    /// A failure shows when the next turn reads for itself.
    pub(super) fn read_ahead(&self, enquiry: Enquiry, position: &Position) -> Option<ReadAhead> {
        let extract = self.repo.hub.publisher_of(self.subscription()).ok()?.extract(&enquiry).ok()?;
        Some(ReadAhead { after_turns: position.turns, enquiry, extract, read_at: Instant::now() })
    }
}
