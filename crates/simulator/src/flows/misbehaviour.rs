//! The ways in which a system, or the hub's operator, departs from what a flow would like to assume.

use std::fmt;

use clap::ValueEnum;
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Misbehaviour {
    /// Every system is truthful. Calls still fail, and the hub still crashes
    None,
    /// A new row gets the ID of a deleted one
    ReuseIds,
    /// Rows get new IDs
    Renumber,
    /// A table is loaded again, and its rows get each other's IDs
    Reload,
    /// A thing is entered twice, and one of its rows is then deleted
    Merge,
    /// The same, but the row that goes names the survivor in `merged_into`
    MergeInto,
    /// Rows leave the list, and can still be read by their IDs
    Archive,
    /// The list ends early
    CapList,
    /// The pages leave a row out
    SkipRows,
    /// The pages show one row twice, and leave another out
    RepeatRows,
    /// Values are stored in capitals, cut short or without punctuation
    Tidy,
    /// An update or a delete is refused, and answered as a success
    RefuseQuietly,
    /// A row outlives its delete in silence, and its thing is entered again elsewhere
    EnterAgain,
    /// A write is answered as a success, and then rolled back
    RollBack,
    /// Some or all times of change are too early
    ClockBehind,
    /// Some or all times of change are in the future
    ClockAhead,
    /// The clock is set back now and then
    ClockGoesBack,
    /// A delete only deactivates a row, and users reactivate some
    SoftDelete,
    /// An account's contacts are deleted with it
    Cascade,
    /// A thing is edited in one system while it is deleted in another
    CrossDeletes,
    /// A system is restored from a backup
    RestoreSystem,
    /// The hub is restored from a backup
    RestoreHub,
    /// An empty hub takes the place of the old one
    NewHub,
    /// The same with no match rule, so that only `key_field` shows which rows the old hub made
    NewHubWithoutRules,
    /// Every flow gets another name
    RenameFlows,
    /// A field that the systems already have joins the model
    AddField,
    /// A system's keys have two parts, and the hub's edits to one of those change a row's ID
    EditKeys,
}

impl Misbehaviour {
    /// Draws no misbehaviour, one, or two that together still leave the hub the evidence that it needs.
    pub(super) fn draw(rng: &mut Rng) -> Vec<Self> {
        let mut any = || rng.choice(&Self::value_variants()[1..]).copied().unwrap_or(Self::None);
        let (first, second) = (any(), any());
        match rng.u8(..8) {
            0 => Vec::new(),
            1 => vec![Self::CrossDeletes],
            2..5 if first != second && second.can_accompany(first) => vec![first, second],
            _ => vec![first],
        }
    }

    /// Whether this can be the second misbehaviour, which goes to another system than the first. One that confuses
    /// rows with each other cannot, since some pairs leave no evidence. A renumbered row that the pages also skip,
    /// for instance, looks just like a deleted one.
    fn can_accompany(self, first: Self) -> bool {
        match self {
            Self::RenameFlows | Self::AddField => true,
            Self::Tidy
            | Self::RefuseQuietly
            | Self::ClockBehind
            | Self::ClockAhead
            | Self::ClockGoesBack
            | Self::CrossDeletes => !first.loses_the_hub() && first != Self::RestoreSystem,
            _ => false,
        }
    }

    pub(super) fn loses_the_hub(self) -> bool {
        matches!(self, Self::RestoreHub | Self::NewHub | Self::NewHubWithoutRules)
    }
}

impl fmt::Display for Misbehaviour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
