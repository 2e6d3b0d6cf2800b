//! What a pass over a flow's list has shown, for the rows that were kept back until its end.

use crosstie_engine::flow::{DoubtedKeys, Listing};
use crosstie_model::Moment;

pub(super) struct PassEnd<'p> {
    pub listing: &'p Listing,
    pub coverage: Coverage,
    /// The pass did not fail.
    pub has_ended: bool,
    /// Nothing suggests that it has left out a row that it asked for.
    pub is_whole: bool,
    /// A link that was made after this time may have a row that no read shows yet.
    pub settled: Moment,
    pub doubted_keys: &'p DoubtedKeys,
}

/// Which rows a pass was to show.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    All,
    /// Those that have changed since the last read.
    Changes,
    /// The pass has failed, or is the rest of one that a quota interrupted.
    Part,
}
