//! What flows decide, apart from the calls that carry it out.
//!
//! Systems mislead, so nothing is deleted, overwritten or taken for one thing without evidence. Each question
//! has one place: `absence`, `answer`, `time`, `creates` and `deletes` here, and what an ID means in
//! `inbound/identity`.

mod absence;
mod answer;
mod creates;
mod cursor;

mod direct;
mod findings;
mod late_writes;
mod lookalike;
mod mapping;
mod probe;
mod state;
mod time;
mod versions;
mod write_check;

pub use absence::{
    AbsenceContext, AbsenceVerdict, AbsentLink, Listing, ListingDecision, ReadGap, RereadResult, RowVersion,
    address_of, is_mass_delete, judge_logged_deletion,
};
pub use answer::{AcceptedWrite, WriteAttempts};
pub use creates::{
    BeforeCall, CallOutcome, ClaimedIds, CreateAttempts, CreateCall, CreateCheck, CreateRules, DoubtCause,
    EchoSearch, ForeignRows, IdOwner, KeyCheck, LeftoverRow, LeftoverRows, MirrorStep, OldRow, ReadEvidence,
    Recovery, RowAtId, SearchResult, Settlement, UnconfirmedDeletes, UnreadableRows, UnseenRows,
    WaitingCreate, needs_complete_read, via_of_list,
};
pub use cursor::Cursor;
pub use direct::{
    Counterpart, ItemDecision, PreparedWrite, WriteAction, decide_item, is_set_aside, key_of, set_aside_key,
    source_ids, subject_id,
};
pub use findings::FindingKind;
pub use late_writes::{DELETE_WAITS, LONGEST_WRITE, LateWrites};
pub use lookalike::{CandidateOriginals, Fingerprint, LookalikeIndex, Overlap, is_unrelated_row};
pub use mapping::{Mapper, holds_payload};
pub use probe::{Probe, ProbeResult, has_key};
pub use state::{
    Counts, CreateInDoubt, FlowState, KeyRetention, ListOrder, Memo, Message, MessageState, PausedRead, Run,
    RunState, Shortfall, digest_of,
};
pub(crate) use time::is_earlier;
pub use time::{Freshness, KnownTimes, freshness};
pub use versions::{ItemVersions, LastSent, PendingUpdate, SharedFields, TwoWayCheck, modified_at};
pub use write_check::{Observation, RowComparison, UnconfirmedWrite};
