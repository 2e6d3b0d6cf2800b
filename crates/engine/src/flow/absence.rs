//! What a row's absence means. A list may be filtered, capped or paged badly, and a link may name a row
//! that never existed, so absence becomes a delete only on the evidence that is weighed here.

use std::fmt;

use crosstie_model::{Moment, RecordId, Text, flow::Endpoint, shortened};
use foldhash::HashMap;
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_64;

use super::{digest_of, time::later_version};
use crate::{Digest, Identity, RowEvidence, Seen};

/// The rows that one read has shown. Keys are kept as hashes: a collision only delays a delete.
#[derive(Default)]
pub struct Listing {
    rows: HashMap<u64, Option<Box<Version>>>,
    unidentified: u64,
    repeated: Option<Text>,
}

/// Enough of a row to tell what a second one with its ID is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version {
    values: u64,
    changed: Option<Moment>,
}

impl Version {
    pub fn of(values: Json, changed: Option<Moment>) -> Self {
        Self { values: xxh3_64(&digest_of(values).0), changed }
    }
}

/// What to do with a row, given those before it in the same read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listed {
    Take,
    /// It came before, as it is or in a later version.
    Skip,
    /// An earlier row has its ID and other values, and no time says that they are versions of one thing.
    SetAside,
}

/// Why a read may have left rows out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// In the connector's words.
    CutShort(String),
    ShortOfTotal {
        read: u64,
        total: u64,
    },
    /// A row that is on two pages has usually pushed another off both.
    Repeated(Text),
    /// A row without a usable ID may be any of those that seem to be missing.
    Unidentified,
    /// It ended in a way that a failure could look like.
    UnsureEnd,
}

impl Listing {
    /// `version` is None where the connector itself sees to it that IDs are unique.
    pub fn note(&mut self, key: &Text, version: Option<Version>) -> Listed {
        let Some(earlier) = self.rows.get_mut(&xxh3_64(key.as_bytes())) else {
            self.rows.insert(xxh3_64(key.as_bytes()), version.map(Box::new));
            return Listed::Take;
        };
        self.repeated.get_or_insert_with(|| key.clone());
        let Some((earlier, version)) = earlier.as_deref_mut().zip(version) else { return Listed::Take };
        match later_version(earlier.changed, version.changed) {
            _ if earlier.values == version.values => Listed::Skip,
            Some(true) => {
                *earlier = version;
                Listed::Take
            }
            Some(false) => Listed::Skip,
            None => Listed::SetAside,
        }
    }

    pub fn note_unidentified(&mut self) {
        self.unidentified += 1;
    }

    pub fn has(&self, key: &str) -> bool {
        self.rows.contains_key(&xxh3_64(key.as_bytes()))
    }

    pub fn has_as_it_is(&self, key: &str, version: Option<Version>) -> bool {
        self.rows.get(&xxh3_64(key.as_bytes())).is_some_and(|known| known.as_deref() == version.as_ref())
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// None if the read is whole, as far as anything shows.
    pub fn gap(&self, total: Option<u64>, cut_short: Option<&str>, is_unsure: bool) -> Option<Gap> {
        let read = self.rows.len() as u64 + self.unidentified;
        (total.filter(|&total| read < total).map(|total| Gap::ShortOfTotal { read, total }))
            .or(cut_short.map(|cause| Gap::CutShort(cause.into())))
            .or_else(|| self.repeated.clone().map(Gap::Repeated))
            .or((self.unidentified > 0).then_some(Gap::Unidentified))
            .or(is_unsure.then_some(Gap::UnsureEnd))
    }
}

impl Gap {
    /// Whether rows are known to be unread. They could be what a create would duplicate.
    pub fn has_unread_rows(&self) -> bool {
        matches!(self, Self::CutShort(_) | Self::ShortOfTotal { .. })
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CutShort(cause) => cause.fmt(f),
            Self::ShortOfTotal { read, total } => {
                write!(
                    f,
                    "it gave {read} of the {total} rows that the system counts. Check the flow's page and total"
                )
            }
            Self::Repeated(id) => {
                write!(
                    f,
                    "it gave `{}` twice. Have the read sort by a field that is unique",
                    shortened(id, 100)
                )
            }
            Self::UnsureEnd => {
                f.write_str("nothing shows that its last page was the last. Give the flow total or reread")
            }
            Self::Unidentified => {
                f.write_str("some of its rows were set aside, or have no ID. Correct those")
            }
        }
    }
}

/// A live link whose row a read did not show.
#[derive(Clone, Debug)]
pub struct AbsentLink {
    pub identity: Identity,
    pub record: RecordId,
    pub row: RowEvidence,
    /// Another of the source's rows waits in quarantine, and may be the same thing.
    pub has_twin: bool,
    /// It may have gone with a row that the hub deleted. Set only where absence deletes nothing.
    pub may_have_cascaded: bool,
}

/// What came of asking for a row by its ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The flow has no way to ask, or no reason.
    Unasked,
    /// It was read, and the hub takes it as any other row.
    Read,
    /// Its table has it, and the flow's query leaves it out.
    Unselected,
    Gone,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absence {
    /// The row is there, or nothing follows from its not being.
    Harmless,
    Deleted,
    /// Nothing is deleted, but its twin may take the link.
    Replaced,
    /// Nothing is deleted, and a person is told this.
    Unproven(String),
}

/// What a read's absences may prove.
#[derive(Clone, Copy)]
pub struct Grounds<'g> {
    /// The flow has `missing: delete`, and the read was meant to show every row.
    pub deletes: bool,
    pub gap: Option<&'g Gap>,
    /// The read had a reused ID, a row whose time went back, or one that had been deleted.
    pub looks_restored: bool,
    /// A person has said that what is missing is meant to go.
    pub is_confirmed: bool,
}

impl AbsentLink {
    pub fn is_worth_asking(&self, grounds: Grounds) -> bool {
        grounds.deletes || self.has_twin || self.may_have_cascaded
    }

    /// The flow has seen its row, and then a whole read without it.
    pub fn is_known_missing(&self) -> bool {
        self.row.is_missing && self.row.seen != Seen::Never
    }

    /// A row that a query has never selected cannot have left it, so only its table can say that it is gone.
    pub fn was_listed(&self) -> bool {
        self.row.seen >= Seen::Listed
    }

    pub fn judge(&self, answer: &Answer, grounds: Grounds) -> Absence {
        let unproven = |why: String| match grounds.deletes {
            true => Absence::Unproven(format!(
                "the read lacks it, but record {} was not deleted: {why}",
                self.record
            )),
            false => Absence::Harmless,
        };
        let is_gone = *answer == Answer::Gone;
        let was_there = self.was_listed() || self.row.seen == Seen::Alone && is_gone;
        match (answer, grounds.gap) {
            (Answer::Read | Answer::Unselected, _) => Absence::Harmless,
            _ if self.may_have_cascaded => Absence::Unproven(format!(
                "the read lacks it, and the hub has deleted a row that it may depend on, so its system may have deleted \
                 it with that one. Record {} is still live. Unlink the row to have it created again, end-date the record \
                 to delete it everywhere, or drop this item",
                self.record
            )),
            (Answer::Failed(cause), _) => unproven(format!("nothing shows that it is gone. The cause: {cause}")),
            (_, None) if was_there && !self.has_twin && self.may_be_lost(grounds) => unproven(
                "the system may have been restored from a backup, since it reused an ID, its times went back or a deleted row is back. \
                 If the row was lost, unlink it to have it created again. If it was deleted, run `crosstie sync --allow-mass-delete`"
                    .into(),
            ),
            (_, None) if grounds.deletes && was_there => Absence::Deleted,
            (_, gap) if self.has_twin && (is_gone || gap.is_none()) => Absence::Replaced,
            // Its twin may have been given a record of its own in this very read.
            (_, None) if !grounds.deletes && was_there && !self.row.is_missing => Absence::Replaced,
            (_, Some(gap)) if was_there => unproven(format!("the read may not be whole, since {gap}")),
            _ => unproven(
                "its link is unconfirmed: this flow has not seen that row since it was linked or restored, or since the flow \
                 was changed. If the row is wrongly gone or its ID is wrong, unlink it to have it created again. If it was \
                 meant to go, end-date the record. If the read hides it, as a view may, add reread or drop this item"
                    .into(),
            ),
        }
    }

    fn may_be_lost(&self, grounds: Grounds) -> bool {
        (self.row.may_be_lost || grounds.looks_restored && !self.row.is_missing) && !grounds.is_confirmed
    }

    /// What the link should say of its row from now on, if that has changed.
    pub fn revised(&self, answer: &Answer, grounds: Grounds) -> Option<RowEvidence> {
        let missing = RowEvidence { is_missing: true, may_be_lost: self.may_be_lost(grounds), ..self.row };
        let revised = match answer {
            Answer::Unselected => RowEvidence::present(self.row.seen.max(Seen::Alone), self.row.key),
            Answer::Gone => missing,
            Answer::Unasked if grounds.gap.is_none() => missing,
            _ => self.row,
        };
        (revised != self.row).then_some(revised)
    }
}

/// The settings that say which rows a flow's IDs name. What it saw under others proves nothing.
pub fn address_of(endpoint: &Endpoint) -> Digest {
    digest_of(endpoint.address())
}

/// Whether a complete read looks more like an accident, such as a wrong filter or an emptied table,
/// than like deletes that were meant.
pub fn is_mass_delete(listing: &Listing, missing: usize, live_links: usize) -> bool {
    missing > 0 && (listing.is_empty() || missing > 10 && missing * 2 > live_links)
}

/// What an entry in a flow's `deletions` proves. Such a log may go on naming an ID that has been
/// undeleted since, or given to a new row.
pub fn judge_logged_deletion(answer: &Answer, is_listed: bool, row_is_later: bool) -> Absence {
    match answer {
        Answer::Gone | Answer::Unselected => Absence::Deleted,
        Answer::Unasked if !is_listed => Absence::Deleted,
        Answer::Read | Answer::Unasked if row_is_later => Absence::Harmless,
        Answer::Read | Answer::Unasked => Absence::Unproven(
            "deletions names it, but the row is still there, so nothing was deleted. \
             If the system keeps its deleted rows, add deleted. If the row is live, drop this item"
                .into(),
        ),
        Answer::Failed(cause) => Absence::Unproven(format!(
            "deletions names it, but it could not be asked for by its ID, so nothing was deleted yet ({cause})"
        )),
    }
}
