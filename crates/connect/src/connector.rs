//! What every connector does. `tests/connectors/conformance.rs` holds each to it.

use std::ops::ControlFlow;

use crosstie_model::{Locale, Moment, Text, flow::id_in};
use serde_json::Value as Json;

/// One endpoint. A call about several things answers for each, in their order, and one's fault is its own.
pub trait Connector: Send + Sync {
    /// Names a wrong URL, table, column or variable. It changes nothing.
    fn check(&self) -> Result<(), Fault>;

    /// How many writes it makes at once.
    fn max_writes_at_once(&self) -> usize;

    /// If not, a read may pass over a row because another has been deleted meanwhile.
    fn reads_one_snapshot(&self) -> bool;

    /// Whether a row is sure to be gone once its delete has succeeded.
    fn proves_deletes(&self) -> bool;

    /// Gives every item, or at least those that have changed at or after `since`.
    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault>;

    /// Gives the rest of a read that was throttled, after some rows that it has given before.
    fn resume(
        &self,
        _next_page: &Json,
        _take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        Err(Fault::Refused("its reads have no pages".into()))
    }

    /// So many of the writes to come have failed before. If they do again, that says nothing of the others.
    fn expect_refusals(&self, _count: usize) {}

    /// How many calls have been given up on that the system may still carry out, even if a later try was answered.
    fn abandoned_calls(&self) -> u64 {
        0
    }

    /// Looks for what these creates would duplicate. None for one that has nothing to be sought by.
    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>>;

    /// The rows that these updates and deletes are for, as they are now.
    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>>;

    /// Whether these rows are in the table, even if the flow's query leaves them out. None where there is no table.
    fn rows_exist(&self, _writes: &[&Write]) -> Result<Option<Vec<bool>>, Fault> {
        Ok(None)
    }

    /// No two are for one row. The delete of a row that is gone succeeds.
    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>>;
}

/// What a flow will ask of an endpoint, beyond what the endpoint's own settings name.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The fields that it reads, if it reads.
    pub read: Option<Vec<String>>,
    /// The fields that it is known to write, if it writes.
    pub written: Option<Vec<String>>,
    /// It looks at no field but those, so a table is asked for no other column.
    pub names_every_field: bool,
    /// The fields that it reads as lists.
    pub lists: Vec<String>,
    /// An ID names one item. A table that repeats one is refused, and of several files the last counts.
    pub one_row_per_id: bool,
    /// Gives the zone of a column that has none.
    pub locale: Locale,
}

/// What a read showed besides its items. These are facts: the engine decides what they prove.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadSummary {
    /// How many items the system said there are.
    pub total: Option<u64>,
    /// A sign that the read ended before the items did, such as a full page with no paging key.
    /// It names the cause and the remedy.
    pub cut_short: Option<String>,
    /// It ended in a way that a failure could look like, such as with no content for a page that the server had named.
    pub is_unsure: bool,
    /// For a resumed read, how many fewer items all its parts have brought than the system counts. They can only be
    /// ones that have changed meanwhile.
    pub unread: u64,
    /// A resumed read has gone on from a page that had none of the rows it had read.
    pub may_have_skipped: bool,
    /// When the oldest transaction began that was open as the read began. Its rows may still
    /// appear, with a time of change as early as this.
    pub open_since: Option<Moment>,
    pub set_aside: Vec<SetAside>,
    /// What the lines that were skipped as a file's notes have in the place of an ID.
    pub footer_ids: Vec<Text>,
}

/// An item that was not given, because an earlier one in its file has the same ID and other values.
#[derive(Clone, Debug, PartialEq)]
pub struct SetAside {
    pub item: Json,
    /// Names the file and both lines.
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub change: Change,
    /// The other side's ID.
    pub key: Text,
    pub idempotency_key: Text,
    pub payload: Json,
    /// The values that calls and look-ups may name.
    pub item: Json,
    /// If so, the write is made only while the row is still like this.
    pub as_read: Option<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Create,
    /// A create whose first call may have worked.
    Repeat,
    Update(Text),
    Delete(Text),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub fields: Json,
    pub etag: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Written {
    /// The ID that the destination named.
    pub id: Option<Text>,
    /// What it answered, or the row as it reads back.
    pub answer: Json,
}

/// Only after `Unanswered` may something have been written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The model or the environment is wrong.
    #[error("{0}")]
    Misconfigured(String),
    /// No other call would fare better just now.
    #[error("{0}")]
    Stopped(String),
    /// The system's quota of calls is spent, or the connection's own. A list that had begun says where to `resume`.
    #[error("{cause}")]
    Throttled { cause: String, next_page: Option<Json> },
    #[error("{0}")]
    Refused(String),
    /// There is nothing to update.
    #[error("{0}")]
    Gone(String),
    #[error("it has changed in the destination since it was read")]
    Changed,
    #[error("{1}")]
    Unanswered(UnansweredCause, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnansweredCause {
    /// The server said that it failed.
    ServerError,
    /// The connection broke.
    Lost,
    /// The server may still be at it.
    TimedOut,
}

impl Write {
    /// For a look-up of a row that may exist, as after a create in doubt. With no other values, only the look-ups by key can be made.
    pub fn by_key(&self) -> Self {
        Self { change: Change::Repeat, item: Json::Null, payload: Json::Null, ..self.clone() }
    }

    /// For `get` and `holds`, where no write is to follow.
    pub fn for_reading(id: &Text) -> Self {
        Self {
            change: Change::Update(id.clone()),
            key: Text::default(),
            idempotency_key: Text::default(),
            payload: Json::Null,
            item: Json::Null,
            as_read: None,
        }
    }

    pub fn id(&self) -> Option<&Text> {
        match &self.change {
            Change::Update(id) | Change::Delete(id) => Some(id),
            Change::Create | Change::Repeat => None,
        }
    }

    /// A table's row cannot be given another ID, since the link to it would be lost.
    pub(crate) fn changed_id(&self, column: &str) -> Option<Fault> {
        let (Change::Update(id), Some(new)) = (&self.change, self.payload.get(column)) else { return None };
        (id_in(new) != Some(id.trim()))
            .then(|| Fault::Refused(format!("it would change `{column}`, which is the ID of row `{id}`")))
    }
}

impl Fault {
    pub fn stops_the_flow(&self) -> bool {
        matches!(self, Self::Misconfigured(_) | Self::Stopped(_) | Self::Throttled { .. })
    }

    pub(crate) fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Misconfigured(cause) => Self::Misconfigured(reword(cause)),
            Self::Stopped(cause) => Self::Stopped(reword(cause)),
            Self::Throttled { cause, next_page } => Self::Throttled { cause: reword(cause), next_page },
            Self::Refused(cause) => Self::Refused(reword(cause)),
            Self::Gone(cause) => Self::Gone(reword(cause)),
            Self::Unanswered(silence, cause) => Self::Unanswered(silence, reword(cause)),
            Self::Changed => Self::Changed,
        }
    }
}
