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
mod held;
mod late_writes;
mod lookalike;
mod mapping;
mod mirror;
mod state;
mod time;
mod versions;

pub use absence::{
    Absence, AbsentLink, Answer, Gap, Grounds, Listed, Listing, Version, address_of, is_mass_delete,
    judge_logged_deletion,
};
pub use answer::{Attempts, Taken};
pub use creates::{Claims, EchoSearch, Means, Owner, ReadEvidence, Sighting, Step, needs_whole_read};
pub use cursor::Cursor;
pub use deletes::{Clearance, OldRow, Suspect, Suspects, UnconfirmedDeletes, Unseen, Wait};
pub use direct::{
    Action, Counterpart, Judgement, Parcel, is_set_aside, judge, key_of, set_aside_key, source_ids,
    subject_id,
};
pub use held::{Held, Sight, Unconfirmed};
pub use late_writes::{DELETE_WAITS, LONGEST_WRITE, LateWrites};
pub use lookalike::{Features, Lookalikes, Originals, Overlap, is_strangers_row};
pub use mapping::{Mapper, holds_payload};
pub use mirror::{MirrorStep, RowAtId};
pub use state::{
    Counts, Doubt, FlowState, KeyTrust, Memo, Message, MessageState, Order, PausedRead, Run, RunState,
    Shortfall, digest_of,
};
pub(crate) use time::is_earlier;
pub use time::{Freshness, KnownTimes, freshness};
pub use versions::{Crossing, Sent, SharedFields, Update, Versions, modified_at};
