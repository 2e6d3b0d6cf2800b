//! What a row's time of change proves.
//!
//! Clocks go back, run ahead, and stamp a whole transaction with the time of its start. So a time is never a reason
//! to ignore what a system holds now. It only puts versions in order, and shows when to ask for a row again.

use std::time::Duration;

use crosstie_model::Moment;

const SECOND: i64 = 1_000_000;

/// How far to believe a row in a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// The row is older than what the hub knows, so the list may be a search index that has yet to catch up. Ask
    /// for the row by its ID.
    Reread,
    /// The row is older than the hub's last write and cannot be asked for by its ID. The flow's `lag` says that the
    /// list may be this far behind.
    Lagging,
}

/// The times of change that the hub has for a row, by its system's clock.
#[derive(Clone, Copy, Debug)]
pub struct KnownTimes {
    /// The latest one, whether from a read or from the answer to a write.
    pub latest: Moment,
    pub last_read: Option<Moment>,
}

pub fn freshness(listed: Moment, known: KnownTimes, can_ask: bool, lag: Duration, now: Moment) -> Freshness {
    // A list that lags shows a version that the hub has read, or a later one. A time from before that is more
    // likely a new edit, stamped by a clock that is behind.
    let is_known_version = known.last_read.is_some_and(|read| read <= listed);
    match is_earlier(listed, known.latest) {
        true if can_ask => Freshness::Reread,
        true if is_known_version && known.latest <= now && now < known.latest.after(lag) => {
            Freshness::Lagging
        }
        _ => Freshness::Current,
    }
}

/// A list may give whole seconds where the answer to a write gave fractions, and 12:00:01 is then not earlier than
/// 12:00:01.5.
pub(crate) fn is_earlier(listed: Moment, known: Moment) -> bool {
    listed.0 < if listed.0 % SECOND == 0 { known.0 - known.0.rem_euclid(SECOND) } else { known.0 }
}

/// Whether the second of two rows with one ID is the later version. None if their times do not say.
pub(super) fn later_version(first: Option<Moment>, second: Option<Moment>) -> Option<bool> {
    first.zip(second).filter(|(first, second)| first != second).map(|(first, second)| second > first)
}
