//! What the hub tells its clients. These are the shapes of the API and of `--json`, kept apart from the
//! stored types so that either can change alone. IDs are strings, and names stand for numbers.
//!
//! The names and doc comments of the types that derive `ToSchema` are published in the OpenAPI document, and clients
//! are generated from that.

mod access;
mod batch;
mod channel;
mod details;
mod entry;
mod explanation;
mod flow;
mod preview;
mod record;
mod report;
mod status;
mod subscription;
mod waiting;

pub use crate::access::MASK;
pub use access::{AuditEntryView, TokenView};
pub use batch::{
    AreaView, BatchState, BatchSummary, BatchView, EventView, ResultView, StagedView, TransactionView,
};
pub(crate) use channel::describe_progress;
pub use channel::{DeliveredRequest, DeliveryView, RequestView, WaitingRequest};
pub use details::{DatedLink, RecordDetails};
pub use entry::{BulkReport, EntryResult, EntryView};
pub use explanation::{DestinationStatus, EntityExplanation, FieldOrigin, LinkedEntity, Origins};
pub use flow::{CrossReferenceView, FlowView, MessageView, RunView};
pub use preview::{Candidate, DueRequest, EntryReview, MatchHitView, MatchPreviewView, Preview};
pub use record::{
    ConflictView, Direction, DisputeView, LinkView, RecordView, ReferrerView, RelationshipView, SideView,
    VersionView, plain_fields,
};
pub use report::{LoadReport, Plan, Pruned, QuarantineGroup, ResendReport, Verification};
pub use status::{DomainStatus, QueueAge, SourceStatus, Status};
pub use subscription::{
    AcceptedEvents, EventPage, FeedEvent, ImportCounts, SubscribeResult, SubscriptionRun, SubscriptionState,
    SubscriptionView,
};
pub use waiting::{Age, Backlog, BacklogKind, HourOfTraffic, PendingReference, WaitChain, WaitReason};

/// Field names and their values, in the order of the model.
pub type JsonFields = serde_json::Map<String, serde_json::Value>;

fn shown(id: Option<impl ToString>) -> Option<String> {
    id.map(|id| id.to_string())
}
