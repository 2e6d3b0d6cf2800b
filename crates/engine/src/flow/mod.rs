//! What flows decide. The crate `flow` makes the calls and stores the results.
//!
//! Other systems give wrong or incomplete answers, so nothing is deleted, overwritten or taken for the same thing
//! without evidence. Each question is answered in one place:
//! - `creates`: whether a create may be called, and what became of it.
//! - `absence`: whether a row that a read lacks has been deleted.
//! - `answer`, `write_check` and `probe`: whether a write was really made, and how it was stored.
//! - `key_changes` and `unsure_keys`: whether a row has moved to another ID, because its key was written.
//! - `key_edits`: whether a gone row and a new one are one row, whose key was changed in its system.
//! - `last_ids`: whether a table's last row is a new thing under a deleted row's ID.
//! - `lost_children`: whether it is an accident that many rows have lost their child rows.
//! - `late_writes`: whether an update that timed out may undo a later one.
//! - `child_writes`: when child rows that have calls of their own may be written and believed.
//! - `time` and `cursor`: what a time of change proves, and where the next read starts.
//! - `direct` and `versions`: what a direct flow does with an item.
//! - `inbound/identity`, outside this module: whether an ID still names the same thing.
//!
//! `mapping` converts between rows and entities, and `state` is what a flow stores.

mod absence;
mod answer;
mod child_writes;
mod conversion;
mod creates;
mod cursor;
mod direct;
mod findings;
mod held_rows;
mod key_changes;
mod key_edits;
mod last_ids;
mod late_writes;
mod lookalike;
mod lost_children;
mod mapping;
mod probe;
mod reference_parts;
mod resemblance;
mod state;
mod time;
mod unknown_codes;
mod unsure_keys;
mod versions;
mod write_check;

pub use absence::{
    AbsenceContext, AbsenceVerdict, AbsentLink, Listing, ListingDecision, ReadGap, RereadResult, RowVersion,
    address_of, is_mass_delete, judge_logged_deletion,
};
pub use answer::{AcceptedWrite, WriteAttempts};
pub use child_writes::ChildWrites;
pub use creates::{
    BeforeCall, CallOutcome, ClaimedIds, CreateAttempts, CreateCall, CreateCheck, CreateRules, CreatingFlow,
    DoubtCause, EchoSearch, ForeignRows, IdOwner, ItemRefusal, KeyCheck, LeftoverRow, LeftoverRows,
    MirrorStep, OldRow, ReadEvidence, Recovery, RowAtId, SearchResult, Settlement, UnconfirmedDeletes,
    UnreadableRows, UnseenRows, WaitingCreate, is_foreign_key, is_known_row, needs_complete_read,
    record_still_given, via_of_list,
};
pub use cursor::Cursor;
pub use direct::{
    Counterpart, ItemDecision, PreparedWrite, WriteAction, decide_item, is_set_aside, key_of, set_aside_key,
    source_ids, subject_id,
};
pub use findings::FindingKind;
pub use held_rows::{HeldRows, LastSeen};
pub use key_changes::{KeyChange, OldId, PendingWrite, keep_unopposed, made_key_changes};
pub use key_edits::{
    Doubt, DoubtedKeys, FormerRow, KeyEditJudge, KeyEdits, KeyLayout, LookalikeSearch, ReadRow,
};
pub use late_writes::{DELETE_WAITS, LONGEST_WRITE, LateWrites};
pub use lookalike::{CandidateOriginals, Fingerprint, LookalikeIndex, Overlap, is_unrelated_row};
pub use lost_children::{LostChildren, MassLoss};
pub use mapping::{Mapper, holds_payload};
pub use probe::{Probe, ProbeResult, has_key};
pub use resemblance::{ResemblanceSearch, Signature};
pub use state::{
    Counts, CreateInDoubt, FlowState, KeyRetention, ListOrder, Memo, Message, MessageState, PausedRead, Run,
    RunState, Shortfall, digest_of,
};
pub(crate) use time::is_earlier;
pub use time::{Freshness, KnownTimes, freshness};
pub use unknown_codes::UnknownCodes;
pub use unsure_keys::UnsureKeys;
pub use versions::{ItemVersions, LastSent, PendingUpdate, SharedFields, TwoWayCheck, modified_at};
pub use write_check::{Observation, RowComparison, UnconfirmedWrite};
