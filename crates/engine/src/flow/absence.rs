//! Whether a row that a read lacks has been deleted.
//!
//! A list may be filtered, capped or badly paged, and a link may name a row that never existed. A wrong guess would
//! delete the record in every system, so absence becomes a delete only on the evidence that is weighed here.
//!
//! A read is *complete* if it asks for every row, and not only for those that have changed. It is *whole* if
//! nothing suggests that it left out rows which it asked for.

use std::fmt;

use crosstie_model::{Moment, RecordId, Text, flow::Endpoint, shortened};
use foldhash::HashMap;
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_64;

use super::{digest_of, time::later_version};
use crate::{Digest, Identity, RowEvidence, Seen};

/// The rows that one read has shown. Keys are kept as hashes to save memory. A collision makes a missing row look
/// present, which only delays its delete.
#[derive(Default)]
pub struct Listing {
    rows: HashMap<u64, Option<Box<RowVersion>>>,
    unidentified: u64,
    repeated: Option<Text>,
}

/// Enough of a row to tell whether a second row with the same ID is a repeat, a newer version or another thing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowVersion {
    values: u64,
    changed: Option<Moment>,
}

impl RowVersion {
    pub fn of(values: Json, changed: Option<Moment>) -> Self {
        Self { values: xxh3_64(&digest_of(values).0), changed }
    }
}

/// What to do with a row, given those before it in the same read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListingDecision {
    Take,
    /// The read has already shown it, with the same values or in a later version.
    Skip,
    /// An earlier row has the same ID and other values, and their times do not show that they are versions of one
    /// thing.
    SetAside,
}

/// Why a read may have left rows out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadGap {
    /// The connector saw a sign that the list ended early, and this is its explanation.
    CutShort(String),
    ShortOfTotal {
        read: u64,
        total: u64,
    },
    /// The row with this ID came twice. That usually means that the pages shifted, and left another row out.
    Repeated(Text),
    /// A row without a usable ID may be any of those that seem to be missing.
    Unidentified,
    /// The list ended in a way that a failure could also look like, such as an empty answer for an announced page.
    UnsureEnd,
}

impl Listing {
    /// Adds a row to the listing. `version` is None where the connector already makes sure that IDs are unique.
    pub fn note(&mut self, key: &Text, version: Option<RowVersion>) -> ListingDecision {
        let Some(earlier) = self.rows.get_mut(&xxh3_64(key.as_bytes())) else {
            self.rows.insert(xxh3_64(key.as_bytes()), version.map(Box::new));
            return ListingDecision::Take;
        };
        self.repeated.get_or_insert_with(|| key.clone());
        let Some((earlier, version)) = earlier.as_deref_mut().zip(version) else {
            return ListingDecision::Take;
        };
        match later_version(earlier.changed, version.changed) {
            _ if earlier.values == version.values => ListingDecision::Skip,
            Some(true) => {
                *earlier = version;
                ListingDecision::Take
            }
            Some(false) => ListingDecision::Skip,
            None => ListingDecision::SetAside,
        }
    }

    pub fn note_unidentified(&mut self) {
        self.unidentified += 1;
    }

    pub fn has(&self, key: &str) -> bool {
        self.rows.contains_key(&xxh3_64(key.as_bytes()))
    }

    pub fn has_version(&self, key: &str, version: Option<RowVersion>) -> bool {
        self.rows.get(&xxh3_64(key.as_bytes())).is_some_and(|known| known.as_deref() == version.as_ref())
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Why the read may have left rows out. None if nothing suggests that it has.
    pub fn gap(&self, total: Option<u64>, cut_short: Option<&str>, is_unsure: bool) -> Option<ReadGap> {
        let read = self.rows.len() as u64 + self.unidentified;
        (total.filter(|&total| read < total).map(|total| ReadGap::ShortOfTotal { read, total }))
            .or(cut_short.map(|cause| ReadGap::CutShort(cause.into())))
            .or_else(|| self.repeated.clone().map(ReadGap::Repeated))
            .or((self.unidentified > 0).then_some(ReadGap::Unidentified))
            .or(is_unsure.then_some(ReadGap::UnsureEnd))
    }
}

impl ReadGap {
    /// Whether the read is known to have left rows out. Creates must then wait, since they may duplicate those
    /// rows.
    pub fn has_unread_rows(&self) -> bool {
        matches!(self, Self::CutShort(_) | Self::ShortOfTotal { .. })
    }
}

impl fmt::Display for ReadGap {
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
    /// Another of the source's rows, its twin, waits in quarantine and may be the same thing under a new ID.
    pub has_twin: bool,
    /// Its system may have deleted it together with a parent that the hub deleted. This is set only in flows
    /// without `missing: delete`.
    pub may_have_cascaded: bool,
}

/// What came of asking for a row by its ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RereadResult {
    /// The flow has no way to ask, or had no reason to.
    NotAsked,
    /// The row is there, and has been given to the hub like any other row.
    Found,
    /// The row is in its table, but the flow's query leaves it out.
    NotSelected,
    Gone,
    Failed(String),
}

/// What follows from a row's absence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AbsenceVerdict {
    /// The row is there after all, or this flow draws no conclusion from its absence.
    Harmless,
    Deleted,
    /// The record stays, but a twin of the row may take over the link.
    Replaced,
    /// The record stays, and a steward is shown this text.
    Unproven(String),
}

/// What is known about the read as a whole, which limits what its absences can prove.
#[derive(Clone, Copy)]
pub struct AbsenceContext<'g> {
    /// The flow has `missing: delete`, and the read was meant to show every row.
    pub deletes: bool,
    pub gap: Option<&'g ReadGap>,
    /// The system may have been restored from a backup: it has reused an ID, moved a time of change back, or shown
    /// a row that had been deleted.
    pub looks_restored: bool,
    /// The run has `--allow-mass-delete`, so a person has confirmed that the missing rows are meant to go.
    pub is_confirmed: bool,
}

impl AbsentLink {
    /// Whether the answer could change anything. Asking for a row by its ID may cost a call.
    pub fn is_worth_asking(&self, context: AbsenceContext) -> bool {
        context.deletes || self.has_twin || self.may_have_cascaded
    }

    /// Whether the flow once saw the row, and has since made a whole read without it.
    pub fn is_known_missing(&self) -> bool {
        self.row.is_missing && self.row.seen != Seen::Never
    }

    /// Whether the flow's list has ever shown the row. If it has not, the row may simply be outside the query, and
    /// only its table can say that it is gone.
    pub fn was_listed(&self) -> bool {
        self.row.seen >= Seen::Listed
    }

    pub fn judge(&self, answer: &RereadResult, context: AbsenceContext) -> AbsenceVerdict {
        let unproven = |why: String| match context.deletes {
            true => AbsenceVerdict::Unproven(format!(
                "the read lacks it, but record {} was not deleted: {why}",
                self.record
            )),
            false => AbsenceVerdict::Harmless,
        };
        let is_gone = *answer == RereadResult::Gone;
        let was_there = self.was_listed() || self.row.seen == Seen::Alone && is_gone;
        match (answer, context.gap) {
            (RereadResult::Found | RereadResult::NotSelected, _) => AbsenceVerdict::Harmless,
            _ if self.may_have_cascaded => AbsenceVerdict::Unproven(format!(
                "the read lacks it, and the hub has deleted a row that it may depend on, so its system may have deleted \
                 it with that one. Record {} is still live. Unlink the row to have it created again, end-date the record \
                 to delete it everywhere, or drop this item",
                self.record
            )),
            (RereadResult::Failed(cause), _) => unproven(format!("nothing shows that it is gone. The cause: {cause}")),
            (_, None) if was_there && !self.has_twin && self.may_be_lost(context) => unproven(
                "the system may have been restored from a backup, since it reused an ID, its times went back or a deleted row is back. \
                 If the row was lost, unlink it to have it created again. If it was deleted, run `crosstie sync --allow-mass-delete`"
                    .into(),
            ),
            (_, None) if context.deletes && was_there => AbsenceVerdict::Deleted,
            (_, gap) if self.has_twin && (is_gone || gap.is_none()) => AbsenceVerdict::Replaced,
            // A twin may have been given a record of its own in this very read, and so not be in quarantine.
            (_, None) if !context.deletes && was_there && !self.row.is_missing => AbsenceVerdict::Replaced,
            (_, Some(gap)) if was_there => unproven(format!("the read may not be whole, since {gap}")),
            _ => unproven(
                "its link is unconfirmed: this flow has not seen that row since it was linked or restored, or since the flow \
                 was changed. If the row is wrongly gone or its ID is wrong, unlink it to have it created again. If it was \
                 meant to go, end-date the record. If the read hides it, as a view may, add reread or drop this item"
                    .into(),
            ),
        }
    }

    fn may_be_lost(&self, context: AbsenceContext) -> bool {
        (self.row.may_be_lost || context.looks_restored && !self.row.is_missing) && !context.is_confirmed
    }

    /// What the link should store about its row from now on. None if that has not changed.
    pub fn updated_evidence(&self, answer: &RereadResult, context: AbsenceContext) -> Option<RowEvidence> {
        let missing = RowEvidence { is_missing: true, may_be_lost: self.may_be_lost(context), ..self.row };
        let revised = match answer {
            RereadResult::NotSelected => RowEvidence::present(self.row.seen.max(Seen::Alone), self.row.key),
            RereadResult::Gone => missing,
            RereadResult::NotAsked if context.gap.is_none() => missing,
            _ => self.row,
        };
        (revised != self.row).then_some(revised)
    }
}

/// A digest of the flow's address: the settings that say which rows its IDs name. If the flow is pointed at another
/// table, row 17 is another row, and what the flow saw before proves nothing.
pub fn address_of(endpoint: &Endpoint) -> Digest {
    digest_of(endpoint.address())
}

/// Whether a complete read looks more like an accident, such as a wrong filter or an emptied table,
/// than like deletes that were meant.
pub fn is_mass_delete(listing: &Listing, missing: usize, live_links: usize) -> bool {
    missing > 0 && (listing.is_empty() || is_most_of_many(missing, live_links))
}

pub(super) fn is_most_of_many(part: usize, whole: usize) -> bool {
    part > 10 && part * 2 > whole
}

/// What an entry in a flow's `deletions` proves. Such a log may go on naming an ID that has been
/// undeleted since, or given to a new row.
pub fn judge_logged_deletion(answer: &RereadResult, is_listed: bool, row_is_later: bool) -> AbsenceVerdict {
    match answer {
        RereadResult::Gone | RereadResult::NotSelected => AbsenceVerdict::Deleted,
        RereadResult::NotAsked if !is_listed => AbsenceVerdict::Deleted,
        RereadResult::Found | RereadResult::NotAsked if row_is_later => AbsenceVerdict::Harmless,
        RereadResult::Found | RereadResult::NotAsked => AbsenceVerdict::Unproven(
            "deletions names it, but the row is still there, so nothing was deleted. \
             If the system keeps its deleted rows, add deleted. If the row is live, drop this item"
                .into(),
        ),
        RereadResult::Failed(cause) => AbsenceVerdict::Unproven(format!(
            "deletions names it, but it could not be asked for by its ID, so nothing was deleted yet ({cause})"
        )),
    }
}
