//! What a destination's answer to a write proves, and how often one run may write the same row.

use crosstie_model::{RecordId, Text, flow::Endpoint};
use foldhash::HashMap;
use serde_json::Value as Json;

use super::KeyRetention;
use crate::{Request, RowEvidence, Seen};

/// A record in a cycle of references needs a create and an update, and an edit made meanwhile needs one more write.
/// A row that needs many more is being changed back by something.
const MAX_WRITES: u8 = 5;
const MAX_ROW_CHANGES: u8 = 3;

/// A write that the destination said it took.
#[derive(Clone, Copy)]
pub struct AcceptedWrite<'t> {
    pub endpoint: &'t Endpoint,
    pub is_create: bool,
    pub payload: &'t Json,
    pub answer: &'t Json,
}

impl AcceptedWrite<'_> {
    /// Whether the answer is the row. One without the ID is only a status message, even if it has fields of the
    /// same names.
    pub fn shows_row(&self) -> bool {
        self.endpoint.id.id(self.answer).is_some()
    }

    /// Whether the answer leaves open how some value was stored. Many systems leave out empty fields, so a field
    /// that was cleared counts as shown if the answer shows another written field.
    pub fn omits_values(&self) -> bool {
        let is_key = |name: &str| self.endpoint.key_field.as_ref().is_some_and(|key| key.as_str() == name);
        let written = || self.payload.as_object().into_iter().flatten().filter(|(name, _)| !is_key(name));
        let is_shown = |name: &String| self.answer.get(name).is_some();
        let shows_some = written().any(|(name, _)| is_shown(name));
        !self.shows_row() || written().any(|(name, value)| !(is_shown(name) || shows_some && value.is_null()))
    }

    /// Whether to ask for the row right after the write. That shows how its values were stored. With `missing:
    /// delete` it also shows that a new row really exists, without which its absence could never count as a delete.
    /// Only HTTP needs this, since the other connectors answer with the row as they read it back.
    pub fn needs_reading_back(&self) -> bool {
        !self.endpoint.capabilities().answer_is_read_back
            && self.endpoint.capabilities().can_reread
            && (self.omits_values() || self.is_create && self.endpoint.deletes_missing)
    }

    /// What the link should store about the row after this write.
    pub fn evidence(&self, is_read_back: bool, key_retention: Option<KeyRetention>) -> RowEvidence {
        let is_there = self.shows_row() && (is_read_back || self.endpoint.capabilities().answer_is_read_back);
        let key = self.endpoint.key_field.as_ref().and_then(|key_field| {
            let is_shown = self.shows_row() && key_field.value(self.answer).is_some();
            let sent = (key_retention != Some(KeyRetention::Lost)).then_some(self.payload);
            key_field.id(if is_shown { self.answer } else { sent? })?.parse().ok()
        });
        // An update that a SQL flow cannot read back has taken the row out of the flow's query.
        let has_left =
            !self.is_create && !is_there && self.endpoint.capabilities().empty_answer_means_missing;
        RowEvidence {
            is_missing: has_left,
            ..RowEvidence::present(if is_there { Seen::Alone } else { Seen::Never }, key)
        }
    }
}

/// Keeps one run from writing the same row for ever, whatever its system answers.
#[derive(Default)]
pub struct WriteAttempts {
    writes: CountsByRow,
    row_changes: CountsByRow,
}

/// Counts by record and by row ID, since a merged record may have several rows in one system.
type CountsByRow = HashMap<(RecordId, Option<Text>), u8>;

impl WriteAttempts {
    /// Counts a write. Once there have been too many, the error is the reason for failing the request.
    pub fn note_write(&mut self, request: &Request) -> Result<(), &'static str> {
        count(&mut self.writes, request, MAX_WRITES).ok_or(
            "its row still differs after each write, so this run has left it. Look for what changes it back",
        )
    }

    /// Counts a write that was not made because the row had just changed. The request is then worked out again, so
    /// this attempt does not count as a write.
    pub fn note_changed_row(&mut self, request: &Request) -> Result<(), &'static str> {
        self.writes
            .entry((request.record, request.entity_id.clone()))
            .and_modify(|writes| *writes = writes.saturating_sub(1));
        count(&mut self.row_changes, request, MAX_ROW_CHANGES)
            .ok_or("its row changes each time that it is about to be written")
    }
}

fn count(counts: &mut CountsByRow, request: &Request, most: u8) -> Option<()> {
    let count = counts.entry((request.record, request.entity_id.clone())).or_default();
    (*count < most).then(|| *count += 1)
}
