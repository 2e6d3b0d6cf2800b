//! The service layer: every way into Crosstie is a thin client of this crate.
//!
//! A [`Hub`] is an open database, and a [`Repo`] is one tenant of it as one [`Caller`] may use it. A `Repo` hands out a
//! narrow handle for each kind of work, such as `repo.quarantine()` or `repo.channel("contacts", "erp")`, and each
//! handle lives in the folder of its purpose. A call takes names as users write them, runs the engine inside one
//! `storage::RepoTransaction`, and answers with a [`view`]. Calls block.

mod access;
mod delivery;
mod deploy;
mod error;
mod flow;
mod intake;
mod maintenance;
mod matching;
mod monitoring;
mod node;
mod paging;
mod publishing;
mod quarantine;
mod query;
mod repo;
mod staging;
mod stewardship;
mod storage;
mod subscription;
pub mod view;

pub use access::{AuditQuery, Caller, FixedToken, MASK, NewToken, SESSION_LIFE, Tokens};
pub use crosstie_engine::{
    Cause, ConflictCause, DisputeKind, Likeness, Need, Nuance, Op, Outcome, Queue, RequestAction, Resolution,
    Role, RowOrigin, Scoring, SourceState, TokenState,
    flow::{Counts, RunState},
    subscription::{Enquiry, Extract},
};
pub use crosstie_store::{Lease, Webhook};
pub use delivery::{Acknowledgement, Channel, Fetched, QueueWalk, RequestResult};
pub use deploy::{Deploy, Deployer};
pub use error::{
    BadResult, Error, ErrorKind, Forbidden, Invalid, Missing, NameKind, Outdated, Unauthorized, UnknownName,
    UserText, WrongState,
};
pub use flow::{
    AbsentLinks, Between, Connections, Counterparts, CrossReferences, ExpectedRow, FlowChanges, FlowStore,
    Flows, ItemState, KeptRow, KeyEditRead, MessageAction, ReadMark,
};
pub use intake::{Intake, Journal, JournalQuery, LoadMode, Loaded, Submission};
pub use maintenance::Maintenance;
pub use matching::{LearningOptions, LearningResult, Matching};
pub use monitoring::Monitor;
pub use node::{Chunking, CommitPoint, Hub, Options, Runtime, Work, Workers};
pub use paging::{PAGE_BYTES, Page, Paging, Waiter};
pub use publishing::Publishing;
pub use quarantine::{EntryAction, EntryQuery, EntryState, Quarantine};
pub use query::{
    ConflictMark, CountedPage, Criterion, Holding, Join, Operator, Order, RecordParameters, RecordQuery,
    Records, RelationshipQuery, SortKey, TimeRange,
};
pub use repo::{Deployed, Repo};
pub use staging::{StagedAction, StagedId, Staging, StagingArea};
pub use stewardship::{ConflictAction, RecordAction, Stewardship};
pub use storage::identity_of;
pub use subscription::{PostedEvent, PublishedId, Publisher, Remotes, Subscribing};

pub type Result<T, E = Error> = std::result::Result<T, E>;
