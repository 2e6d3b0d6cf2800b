//! What a time of change proves. Clocks go back, run ahead and stamp a transaction with its start, so a time
//! never outranks what a system holds now. It only orders versions, and shows when to ask again.

use std::time::Duration;

use crosstie_model::Moment;

const SECOND: i64 = 1_000_000;

/// How far to believe a row in a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// The list may be a search index that has yet to catch up. The row by its ID will tell.
    Reread,
    /// It cannot be asked for, and the flow's `lag` says that its lists are this far behind.
    Lagging,
}

/// What the hub has for a row, by its system's clock.
#[derive(Clone, Copy, Debug)]
pub struct KnownTimes {
    /// From a read or from its own write.
    pub latest: Moment,
    pub last_read: Option<Moment>,
}

pub fn freshness(listed: Moment, known: KnownTimes, can_ask: bool, lag: Duration, now: Moment) -> Freshness {
    // A time from before the last read may be a new edit, stamped by a clock that is behind.
    let is_known_version = known.last_read.is_some_and(|read| read <= listed);
    match is_earlier(listed, known.latest) {
        true if can_ask => Freshness::Reread,
        true if is_known_version && known.latest <= now && now < known.latest.after(lag) => {
            Freshness::Lagging
        }
        _ => Freshness::Current,
    }
}

/// A list may give whole seconds where an answer gave fractions.
pub(crate) fn is_earlier(listed: Moment, known: Moment) -> bool {
    listed.0 < if listed.0 % SECOND == 0 { known.0 - known.0.rem_euclid(SECOND) } else { known.0 }
}

/// Whether the second of two rows with one ID is the later version. None if their times do not say.
pub(super) fn later_version(first: Option<Moment>, second: Option<Moment>) -> Option<bool> {
    first.zip(second).filter(|(first, second)| first != second).map(|(first, second)| second > first)
}
