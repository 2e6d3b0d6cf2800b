//! What flows decide, apart from the calls that carry it out.
//!
//! Systems mislead, so nothing is deleted, overwritten or taken for one thing without evidence. Each question
//! has one place: `absence`, `answer`, `time`, `creates` and `deletes` here, and what an ID means in
//! `inbound/identity`.

mod absence;
mod answer;
mod creates;
mod cursor;
mod deletes;
mod direct;
mod late_writes;
mod lookalike;
mod mapping;
mod mirror;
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
    ClaimedIds, EchoSearch, IdOwner, Means, ReadEvidence, SearchResult, Step, needs_complete_read,
};
pub use cursor::Cursor;
pub use deletes::{
    CreateCheck, LeftoverRow, LeftoverRows, OldRow, UnconfirmedDeletes, UnseenRows, WaitingCreate,
};
pub use direct::{
    Counterpart, ItemDecision, PreparedWrite, WriteAction, decide_item, is_set_aside, key_of, set_aside_key,
    source_ids, subject_id,
};
pub use late_writes::{DELETE_WAITS, LONGEST_WRITE, LateWrites};
pub use lookalike::{CandidateOriginals, Fingerprint, LookalikeIndex, Overlap, is_unrelated_row};
pub use mapping::{Mapper, holds_payload};
pub use mirror::{MirrorStep, RowAtId};
pub use state::{
    Counts, CreateInDoubt, FlowState, KeyRetention, ListOrder, Memo, Message, MessageState, PausedRead, Run,
    RunState, Shortfall, digest_of,
};
pub(crate) use time::is_earlier;
pub use time::{Freshness, KnownTimes, freshness};
pub use versions::{ItemVersions, LastSent, PendingUpdate, SharedFields, TwoWayCheck, modified_at};
pub use write_check::{Observation, RowComparison, UnconfirmedWrite};
