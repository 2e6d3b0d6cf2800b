//! What a flow stores: its messages, its memos, its state and its runs. The numbers on the fields are the stored
//! format, so never reuse one.

use std::{collections::BTreeMap, time::Duration};

use crosstie_model::{Moment, RawEntity, RecordId, Text, flow::Path};
use minicbor::{Decode, Encode};
use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{Cursor, ItemVersions, UnconfirmedDeletes};
use crate::{Digest, Outcome, state::coded};

/// An item that a flow has not finished with. In a direct flow it is a row of the source, and a newer version
/// replaces it. In a hub flow it is a create in doubt or a finding.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Message {
    #[n(0)]
    pub key: Text,
    /// Its order among the flow's messages.
    #[n(1)]
    pub sequence: i64,
    #[n(2)]
    pub state: MessageState,
    #[n(3)]
    #[cbor(with = "json")]
    pub item: Json,
    /// When this version was first read.
    #[n(4)]
    pub received_at: Moment,
    /// What it waits for, or the destination's refusal.
    #[n(5)]
    pub reason: Option<Text>,
    #[n(6)]
    pub doubt: Option<Box<CreateInDoubt>>,
}

coded! {
    MessageState {
        Queued = 0 "queued",
        Deferred = 1 "deferred",
        Failed = 2 "failed",
        InDoubt = 3 "in_doubt",
        /// Its create is being called. A message stays in this state only if the process dies during the call.
        Sending = 4 "sending",
        /// A steward has dropped this version of the item.
        Dropped = 5 "dropped",
    }
}

/// A create that may have made a row, with all that is needed to look for the row or to repeat the call.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct CreateInDoubt {
    /// A time no earlier than the call. The flow's `lag` counts from it.
    #[n(0)]
    pub since: Moment,
    #[n(1)]
    pub idempotency_key: Text,
    #[n(2)]
    #[cbor(with = "json")]
    pub payload: Json,
    /// The values that its look-ups use.
    #[n(3)]
    #[cbor(with = "json")]
    pub item: Json,
    /// The destination took it, but gave no ID that can be used. A row exists, so the create is never sent again.
    #[n(4)]
    pub was_accepted: bool,
    /// In a direct flow, the digest for the item's memo, once the row is found.
    #[n(5)]
    pub digest: Option<Digest>,
    /// In a hub flow, the domain's newest record when the doubt began. A later record from this source may have
    /// been made from the create's echo.
    #[n(6)]
    pub last_record: Option<RecordId>,
    /// What went wrong with the call, in words.
    #[n(7)]
    pub cause: Text,
    /// In a hub flow, the ID that the call was answered with, if the create could not keep it.
    #[n(8)]
    pub contested_id: Option<Text>,
}

/// What a flow remembers of its last write for a key: the ID of the destination's row, and a digest of what was
/// sent.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Memo {
    #[n(0)]
    pub id: Text,
    #[n(1)]
    pub digest: Option<Digest>,
    #[n(2)]
    pub versions: Option<ItemVersions>,
    /// The flow created that row, and so wrote its key there.
    #[n(3)]
    #[cbor(default)]
    pub has_key: bool,
    /// When a mirror with a `lag` was sent its create.
    #[n(4)]
    pub made_at: Option<Moment>,
}

/// What a flow carries from one run to the next.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct FlowState {
    /// A digest of the flow and its connections. When it changes, most of what the flow has learnt is reset.
    #[n(0)]
    pub definition: Option<Digest>,
    #[n(1)]
    pub cursor: Option<Cursor>,
    #[n(2)]
    pub deletions_cursor: Option<Cursor>,
    /// When the last complete read started.
    #[n(3)]
    pub reconciled_at: Option<Moment>,
    /// When the last run that reads started.
    #[n(4)]
    pub started_at: Option<Moment>,
    /// When waiting items were last looked at, and how many links there were then.
    #[n(5)]
    pub retried: Option<(Moment, u64)>,
    #[n(6)]
    pub key_retention: Option<KeyRetention>,
    /// The last `sequence` that was given to a message.
    #[n(7)]
    pub last_sequence: i64,
    /// The number of the last run.
    #[n(8)]
    pub runs: i64,
    /// Why the flow is suspended. It stays so until its definition changes or a run is forced.
    #[n(9)]
    pub suspension: Option<String>,
    /// When it last caught up after a restore of the hub, or else when its very first run began.
    #[n(10)]
    pub recovered_at: Option<Moment>,
    /// Its source's count of signs of a rollback, as of the last complete read. A higher count means that the
    /// system may have been restored since.
    #[n(11)]
    #[cbor(default)]
    pub rollback_signs: u64,
    /// The digest that [`address_of`](super::address_of) last gave.
    #[n(12)]
    pub address: Option<Digest>,
    /// The flow's `id` setting when `address` was stored.
    #[n(13)]
    pub id_field: Option<String>,
    /// The `key_field` in which a row of this system has shown a key. Since the system shows that field, a row
    /// without it has lost its key.
    #[n(14)]
    pub proven_key_field: Option<String>,
    /// A mirror's flow has been pointed at another table or URL, where the old IDs may name unrelated rows.
    #[n(15)]
    #[cbor(default)]
    pub has_new_address: bool,
    #[n(16)]
    #[cbor(default)]
    pub unconfirmed_deletes: UnconfirmedDeletes,
    /// The fields that a mirror's rows have been seen to show. If a row lacks one of these, the field is empty
    /// there, and not merely hidden.
    #[n(17)]
    #[cbor(default)]
    pub shown_fields: Vec<Text>,
    #[n(18)]
    pub paused_read: Option<Box<PausedRead>>,
    /// How long its last complete read took, if a quota spread that over several runs.
    #[n(19)]
    pub slow_read: Option<Duration>,
    #[n(20)]
    pub shortfall: Option<Shortfall>,
    /// Its last read ended in a way that a failure could look like.
    #[n(21)]
    #[cbor(default)]
    pub had_unsure_end: bool,
    #[n(22)]
    #[cbor(default)]
    pub late_writes: super::LateWrites,
    #[n(23)]
    #[cbor(default)]
    pub child_writes: super::ChildWrites,
    #[n(24)]
    #[cbor(default)]
    pub unsure_keys: super::UnsureKeys,
    /// It has stopped because too many rows had lost their child rows.
    #[n(25)]
    #[cbor(default)]
    pub has_lost_children: bool,
    /// The sum of its ancestors' `passed_keys` when its links last followed their parents.
    #[n(26)]
    #[cbor(default)]
    pub passed_keys: u64,
    /// Whether a foreign key refers to its table. That is slow to ask, so it is kept until the flow changes.
    #[n(27)]
    pub is_referred_to: Option<bool>,
    /// Its rows hold nothing but the domain's fields, so a row that is deleted and created again has lost nothing.
    #[n(28)]
    #[cbor(default)]
    pub maps_whole_rows: bool,
}

/// The items that the system's total counts, but that a read in several parts did not bring. That is fine if they
/// changed during the read, and the next read must prove it by bringing as many changed items.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Shortfall {
    #[n(0)]
    pub items: u64,
    /// Only items that changed after this time count. Any other was there for the earlier read to bring.
    #[n(1)]
    pub changed_after: Option<Moment>,
}

/// A read that a quota has interrupted.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PausedRead {
    /// Where to resume, in the connector's own terms.
    #[n(0)]
    #[cbor(with = "json")]
    pub next_page: Json,
    #[n(1)]
    pub started_at: Moment,
    #[n(2)]
    pub is_complete: bool,
    #[n(3)]
    pub latest: Option<Cursor>,
    #[n(4)]
    pub order: ListOrder,
    #[n(5)]
    pub may_have_skipped: bool,
    /// The deletes that it has brought, without their values. They wait for the end of the read, since a later row
    /// may be the same thing under a new ID.
    #[n(6)]
    pub deletes: Vec<RawEntity>,
    /// The latest time of change in its first part.
    #[n(7)]
    pub first_latest: Option<Moment>,
    /// What it must still bring to make up for the read before it.
    #[n(8)]
    pub shortfall: Option<Shortfall>,
    /// A run has tried to resume it, and has failed.
    #[n(9)]
    pub has_failed: bool,
}

/// What a list's times of change show of the order that it is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum ListOrder {
    /// All the times so far have been equal.
    #[default]
    #[n(0)]
    Unknown,
    #[n(1)]
    OldestFirst,
    #[n(2)]
    Other,
}

impl ListOrder {
    /// The order after one more item, whose time is `next` if it has one.
    pub fn with(self, last: Option<Moment>, next: Option<Moment>) -> Self {
        match (last, next) {
            _ if next.is_none() || next < last => Self::Other,
            (Some(last), Some(next)) if next > last && self == Self::Unknown => Self::OldestFirst,
            _ => self,
        }
    }
}

impl FlowState {
    /// Notes whether any of these rows shows a key. One that does proves that the system keeps and shows keys.
    pub fn note_keys_in<'r>(&mut self, key_field: &Path, rows: impl IntoIterator<Item = &'r Json>) {
        if rows.into_iter().any(|row| key_field.id(row).is_some()) {
            self.proven_key_field = Some(key_field.as_str().into());
        }
    }

    /// Whether the row lacks the key that the flow wrote to it. Some systems never show the key field, and others
    /// leave it out only when it is empty. So a row without the field counts only if the system is known to show
    /// it, or the flow has a new address.
    pub fn has_lost_key(&self, key_field: &Path, key: &str, row: &Json) -> bool {
        let would_show = self.has_new_address || self.proven_key_field.as_deref() == Some(key_field.as_str());
        (would_show || key_field.value(row).is_some()) && key_field.id(row) != Some(key.trim())
    }
}

/// Whether the destination keeps the key that a create writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum KeyRetention {
    #[n(0)]
    Kept,
    #[n(1)]
    Lost,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Run {
    #[n(0)]
    pub number: i64,
    #[n(1)]
    pub state: RunState,
    #[n(2)]
    pub started_at: Moment,
    #[n(3)]
    pub finished_at: Option<Moment>,
    #[n(4)]
    pub counts: Counts,
    /// For a hub flow, what became of the rows that it read.
    #[n(5)]
    pub outcomes: BTreeMap<Outcome, u64>,
    /// What stopped it.
    #[n(6)]
    pub error: Option<String>,
    /// Why the first few items failed.
    #[n(7)]
    pub failures: Vec<String>,
    #[n(8)]
    pub warnings: Vec<String>,
}

coded! {
    RunState {
        Running = 0 "running",
        Done = 1 "done",
        /// An item failed, or the flow stopped.
        Failed = 2 "failed",
        /// Its process ended before it did.
        Interrupted = 3 "interrupted",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, ToSchema)]
pub struct Counts {
    #[n(0)]
    pub read: u64,
    #[n(1)]
    pub created: u64,
    #[n(2)]
    pub updated: u64,
    #[n(3)]
    pub deleted: u64,
    /// Read, and unchanged.
    #[n(4)]
    pub skipped: u64,
    #[n(5)]
    pub discarded: u64,
    /// What still waited at the end.
    #[n(6)]
    pub deferred: u64,
    /// What had failed or was in doubt at the end.
    #[n(7)]
    pub failed: u64,
}

impl Message {
    pub fn enter(&mut self, state: MessageState, reason: Option<&str>) {
        self.state = state;
        self.reason = reason.map(|reason| reason.chars().take(2000).collect::<String>().into());
    }
}

impl FlowState {
    pub fn next_sequence(&mut self) -> i64 {
        self.last_sequence += 1;
        self.last_sequence
    }
}

/// A digest of a JSON value that does not depend on the order of its keys.
pub fn digest_of(mut value: Json) -> Digest {
    value.sort_all_objects();
    Digest::of(&value.to_string())
}

/// Stores a JSON value in CBOR.
pub(super) mod json {
    use crosstie_model::Raw;
    use minicbor::{
        Decode, Decoder, Encode, Encoder,
        decode::Error as Unreadable,
        encode::{Error, Write},
    };
    use serde_json::Value as Json;

    pub fn encode<C, W: Write>(json: &Json, e: &mut Encoder<W>, c: &mut C) -> Result<(), Error<W::Error>> {
        Raw::from(json.clone()).encode(e, c)
    }

    pub fn decode<C>(d: &mut Decoder<'_>, c: &mut C) -> Result<Json, Unreadable> {
        Raw::decode(d, c).map(|raw| raw.to_json())
    }
}
