//! The service layer: every way into Crosstie is a thin client of this crate.
//!
//! A [`Hub`] is an open database, and a [`Repo`] one tenant of it. Each call takes names as users write
//! them, runs the engine inside one transaction, and answers with a [`view`]. Calls block.

mod access;
mod audit;
mod backlogs;
mod bulk;
mod carpool;
mod channel;
mod common_values;
mod criteria;
mod deploy;
mod error;
mod explain;
mod extract;
mod feed;
mod flow;
mod flow_changes;
mod gathering;
mod holdings;
mod hub;
mod intake;
mod journal;
mod learning;
mod load;
mod losses;
mod obstacles;
mod options;
mod order;
mod pace;
mod paging;
mod preview;
mod prospects;
mod purge;
mod quarantine;
mod queue;
mod records;
mod referrers;
mod rekeying;
mod repo;
mod requests;
mod retention;
mod scratch;
mod search;
mod selection;
mod sessions;
mod sorting;
mod staged;
mod staging;
mod status;
mod stewardship;
mod submit;
mod subscription;
mod swap;
mod tokens;
mod upgrade;
mod verify;
pub mod view;
mod walk;
mod work;
mod workers;

pub use access::Caller;
pub use audit::AuditQuery;
pub use channel::{Acknowledgement, RequestResult};
pub use criteria::{Criterion, Join, Span, Test};
pub use crosstie_engine::{
    Cause, ConflictCause, DisputeKind, Likeness, Need, Nuance, Op, Outcome, Queue, RequestAction, Resolution,
    Role, RowOrigin, Scoring, SourceState, TokenState,
    flow::{Counts, RunState},
    subscription::{Enquiry, Extract},
};
pub use crosstie_store::{Lease, Posted};
pub use deploy::Deploy;
pub use error::{Error, ErrorKind};
pub use flow::{
    AbsentLinks, Belief, Between, Counterparts, Entries, Fetched, FlowBook, KeptRow, Line, MessageAction,
    ReadMark, Waiting,
};
pub use gathering::{PAGE_BYTES, Waiter};
pub use holdings::Holding;
pub use hub::Hub;
pub use journal::JournalQuery;
pub use learning::{Lesson, Teaching};
pub use load::{LoadMode, Loaded};
pub use options::{Chunking, CommitPoint, Options, Surroundings};
pub use paging::{Page, Paging};
pub use quarantine::{EntryAction, EntryQuery, EntryState};
pub use records::identity_of;
pub use referrers::RelationshipQuery;
pub use repo::{Deployed, Repo};
pub use search::RecordQuery;
pub use selection::{Selected, Selection};
pub use sessions::SESSION_LIFE;
pub use sorting::{MOST_SORTED, Order, SortKey};
pub use staged::{StagedAction, StagedId};
pub use stewardship::{ConflictAction, RecordAction};
pub use submit::Submission;
pub use subscription::{PostedEvent, PublishedId, Publisher, Remotes};
pub use tokens::{FixedToken, NewToken};
pub use workers::Workers;

pub type Result<T, E = Error> = std::result::Result<T, E>;
