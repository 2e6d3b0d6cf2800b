//! The trait that every connector implements, and the types that cross it. `tests/connectors/conformance.rs`
//! checks each connector against this contract.
//!
//! What a flow may expect of an endpoint before it is opened is in the model's `Capabilities`.

use std::ops::ControlFlow;

use crosstie_model::{Locale, Moment, Text, flow::Path};
use serde_json::Value as Json;

use crate::{Rehearsal, SqlTable, TablePlan};

/// Reads and writes one endpoint. A method that takes several writes returns one result for each, in the same
/// order, and a fault in one does not fail the others.
pub trait Connector: Send + Sync {
    /// Checks the URL, tables, columns and variables that the model names, and changes nothing.
    fn check(&self) -> Result<(), Fault>;

    /// How many writes a flow should hand to `write` in one call.
    fn max_writes_at_once(&self) -> usize;

    /// Whether a read shows the rows as they were at one moment. If not, it may skip a row because another
    /// was deleted between two pages.
    fn reads_one_snapshot(&self) -> bool;

    /// Whether a row is sure to be gone once its delete has succeeded.
    fn proves_deletes(&self) -> bool;

    /// The next few IDs below this one, from the highest down. It gives none unless a new row gets the highest ID in use
    /// plus one, and so may get a deleted row's.
    fn reusable_ids(&self, _below: Option<i64>) -> Result<Vec<i64>, Fault> {
        Ok(Vec::new())
    }

    /// The fields that make up a row's ID, where that is no field of its own. They are those that the model lists,
    /// or a table's primary key.
    fn id_parts(&self) -> &[Path];

    /// The ID that this update would give its row, if it changes a part of the row's key.
    fn id_after(&self, update: &Write) -> Option<Text>;

    /// Whether the table of a [`TablePlan`] has yet to be made, which the plan did not allow.
    fn lacks_table(&self) -> bool {
        false
    }

    /// Passes every item to `take`, or at least those that have changed at or after `since`.
    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault>;

    /// Continues a read that ended with `Fault::Throttled`. It starts by repeating some rows that the earlier
    /// part gave.
    fn resume(
        &self,
        _next_page: &Json,
        _take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        Err(Fault::Refused("its reads have no pages".into()))
    }

    /// Says that this many of the coming writes have failed before. If they fail again, that is no sign that
    /// the whole system is refusing writes.
    fn expect_refusals(&self, _count: usize) {}

    /// How many calls have been given up on that the system may still carry out. A call counts even if a
    /// later try of it was answered.
    fn abandoned_calls(&self) -> u64 {
        0
    }

    /// Looks for the rows that these creates would duplicate. `None` means that the create has no value to
    /// search by, so nothing was searched.
    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>>;

    /// Reads the rows that these updates and deletes are for, as they are now. `None` means that the row is
    /// gone.
    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>>;

    /// Whether these rows are in the table, even if the flow's query leaves them out. It returns `None` if
    /// the endpoint has no table to ask.
    fn rows_exist(&self, _writes: &[&Write]) -> Result<Option<Vec<bool>>, Fault> {
        Ok(None)
    }

    /// Says which of these writes the system is known to refuse, and makes none. It answers as if the writes that it
    /// has let pass with `earlier` had been made. `is_made_up` tells the IDs that stand for rows which do not exist yet.
    ///
    /// A refusal quotes no value but those of the fields that it names in backticks.
    fn rehearse(
        &self,
        writes: &[&Write],
        _earlier: &mut Rehearsal,
        _is_made_up: &dyn Fn(&str) -> bool,
    ) -> Vec<Result<(), Fault>> {
        vec![Ok(()); writes.len()]
    }

    /// Makes the writes, no two of which may be for the same row. Deleting a row that is already gone
    /// succeeds.
    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>>;

    /// The table that it writes to, if it writes to one.
    fn table(&self) -> Option<SqlTable<'_>> {
        None
    }

    /// Creates rows that refer to each other, or deletes them: all of them or none. They may be of any of this
    /// connection's connectors.
    fn write_cycle(&self, _rows: &[CycleRow]) -> Result<Vec<Written>, Fault> {
        Err(Fault::Refused("only a database can write several rows in one transaction".into()))
    }
}

/// What a flow will ask of an endpoint, beyond what the endpoint's own settings name.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The fields that it reads, if it reads.
    pub read: Option<Vec<String>>,
    /// The fields that it is known to write, if it writes.
    pub written: Option<Vec<String>>,
    /// The flow uses no fields but `read` and `written`, so a table need not be asked for other columns.
    pub names_every_field: bool,
    /// The fields that it reads as lists.
    pub lists: Vec<String>,
    /// The flow needs one row for each ID. A table that repeats an ID is refused, and of several files that
    /// have it, the last counts.
    pub one_row_per_id: bool,
    /// The source's locale. It gives the time zone of a column that has none, and the decimal separator of a
    /// file.
    pub locale: Locale,
    pub table_plan: Option<TablePlan>,
}

/// What a read showed besides its items. These are facts: the engine decides what they prove.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadSummary {
    /// How many items the system said there are.
    pub total: Option<u64>,
    /// A sign that the read ended before the items did, such as a full page with no paging key.
    /// It names the cause and the remedy.
    pub cut_short: Option<String>,
    /// The read ended in a way that a failure could look like too, such as with no content for a page that
    /// the server had named.
    pub is_unsure: bool,
    /// For a resumed read: how many fewer items all its parts have brought than the system counts. That is
    /// harmless only if those items have changed meanwhile.
    pub unread: u64,
    /// A resumed read went on from a page with none of the rows that it had seen before, so rows may have
    /// slipped between its parts.
    pub may_have_skipped: bool,
    /// The start of the oldest transaction that was open when the read began. Its rows may still appear, with
    /// a time of change as early as this.
    pub open_since: Option<Moment>,
    pub set_aside: Vec<SetAside>,
    /// What a file's skipped notes and totals had in the ID column. One of them may have been a real row,
    /// which must not then count as deleted.
    pub footer_ids: Vec<Text>,
}

/// An item that a read left out, for example because an earlier row of its file has the same ID and other
/// values.
#[derive(Clone, Debug, PartialEq)]
pub struct SetAside {
    pub item: Json,
    /// It names the file and the lines.
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub change: Change,
    /// The other side's ID for the thing: a record's ID in a hub flow, or the source's ID in a direct flow.
    pub key: Text,
    pub idempotency_key: Text,
    pub payload: Json,
    /// The values that a `{name}` in a call or a look-up can use.
    pub item: Json,
    /// The row as it was just read. If this is set, the write is made only if the row is still the same.
    pub as_read: Option<Row>,
}

/// One of the rows that are written together. A create's payload lacks its references to the others.
pub struct CycleRow<'r> {
    pub connector: &'r dyn Connector,
    pub write: &'r Write,
    pub references: Vec<CycleReference>,
}

pub struct CycleReference {
    /// A column for each part of the target's key.
    pub columns: Vec<String>,
    /// The index of the row that it refers to.
    pub target: usize,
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
    /// The row's ID, if the destination gave one. After an update that changes a key, it is the new ID.
    pub id: Option<Text>,
    /// What the destination answered, or the row as it was read back.
    pub answer: Json,
}

/// Why a call failed. Only after `Unanswered` may something have been written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The model or the environment is wrong.
    #[error("{0}")]
    Misconfigured(String),
    /// The system is unavailable, so no other call would do better just now.
    #[error("{0}")]
    Stopped(String),
    /// The system's quota of calls, or the connection's own, is spent. If a read had begun, `next_page` is
    /// what to pass to `resume`.
    #[error("{cause}")]
    Throttled { cause: String, next_page: Option<Json> },
    /// This one call has failed, and others may succeed.
    #[error("{0}")]
    Refused(String),
    /// Another row holds a value that must be unique. The write may succeed once that row has changed or gone.
    #[error("{0}")]
    Duplicate(String),
    /// The row to update does not exist.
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
    /// The server may still be working on the call.
    TimedOut,
}

impl Write {
    /// The same write with only its key, for finding a row that a create in doubt may have made. Having no
    /// other values, it can use only the look-ups by key.
    pub fn by_key(&self) -> Self {
        Self { change: Change::Repeat, item: Json::Null, payload: Json::Null, ..self.clone() }
    }

    /// Makes an argument for `get` or `rows_exist`, where no write is to follow.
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
}

impl Fault {
    pub(crate) fn without_key_part(field: &str) -> Self {
        Self::Refused(format!(
            "it would leave `{field}` empty, which is a part of the row's key. Give it a value"
        ))
    }

    pub fn stops_the_flow(&self) -> bool {
        matches!(self, Self::Misconfigured(_) | Self::Stopped(_) | Self::Throttled { .. })
    }

    pub(crate) fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Misconfigured(cause) => Self::Misconfigured(reword(cause)),
            Self::Stopped(cause) => Self::Stopped(reword(cause)),
            Self::Throttled { cause, next_page } => Self::Throttled { cause: reword(cause), next_page },
            Self::Refused(cause) => Self::Refused(reword(cause)),
            Self::Duplicate(cause) => Self::Duplicate(reword(cause)),
            Self::Gone(cause) => Self::Gone(reword(cause)),
            Self::Unanswered(silence, cause) => Self::Unanswered(silence, reword(cause)),
            Self::Changed => Self::Changed,
        }
    }
}
