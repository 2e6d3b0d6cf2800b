//! What a destination's answer to a write proves.

use crosstie_model::{RecordId, Text, flow::Endpoint};
use foldhash::HashMap;
use serde_json::Value as Json;

use super::KeyTrust;
use crate::{Request, RowEvidence, Seen};

/// A cycle of references takes a create and an update, and an edit that crosses them takes another.
const MOST_WRITES: u8 = 5;
const MOST_SETBACKS: u8 = 3;

/// A write that the destination said it took.
#[derive(Clone, Copy)]
pub struct Taken<'t> {
    pub endpoint: &'t Endpoint,
    pub is_create: bool,
    pub payload: &'t Json,
    pub answer: &'t Json,
}

impl Taken<'_> {
    /// An answer without the ID is not the row, whatever its fields are called.
    pub fn shows_row(&self) -> bool {
        self.endpoint.id.id(self.answer).is_some()
    }

    /// Whether the answer leaves open how some value was stored. Many systems leave out what is empty, so a cleared
    /// field needs no showing where another written one is shown.
    pub fn is_silent(&self) -> bool {
        let is_key = |name: &str| self.endpoint.key_field.as_ref().is_some_and(|key| key.as_str() == name);
        let written = || self.payload.as_object().into_iter().flatten().filter(|(name, _)| !is_key(name));
        let is_shown = |name: &String| self.answer.get(name).is_some();
        let shows_some = written().any(|(name, _)| is_shown(name));
        !self.shows_row() || written().any(|(name, value)| !(is_shown(name) || shows_some && value.is_null()))
    }

    /// Whether to ask for the row at once: to learn how its values were stored, or, where absence deletes,
    /// that a new row is really there. Other connectors answer with the row as they read it back.
    pub fn needs_reading_back(&self) -> bool {
        !self.endpoint.capabilities().answer_is_read_back
            && self.endpoint.capabilities().can_reread
            && (self.is_silent() || self.is_create && self.endpoint.deletes_missing)
    }

    pub fn evidence(&self, is_read_back: bool, trust: Option<KeyTrust>) -> RowEvidence {
        let is_there = self.shows_row() && (is_read_back || self.endpoint.capabilities().answer_is_read_back);
        let key = self.endpoint.key_field.as_ref().and_then(|key_field| {
            let is_shown = self.shows_row() && key_field.value(self.answer).is_some();
            let sent = (trust != Some(KeyTrust::Lost)).then_some(self.payload);
            key_field.id(if is_shown { self.answer } else { sent? })?.parse().ok()
        });
        let has_left =
            !self.is_create && !is_there && self.endpoint.capabilities().empty_answer_means_missing;
        RowEvidence {
            is_missing: has_left,
            ..RowEvidence::present(if is_there { Seen::Alone } else { Seen::Never }, key)
        }
    }
}

/// Keeps one run from going at one row for ever, whatever its system answers.
#[derive(Default)]
pub struct Attempts {
    writes: Counts,
    setbacks: Counts,
}

/// By record and row, since a merged record has several rows in one system.
type Counts = HashMap<(RecordId, Option<Text>), u8>;

impl Attempts {
    /// The error is the reason for failing the request.
    pub fn write(&mut self, request: &Request) -> Result<(), &'static str> {
        count(&mut self.writes, request, MOST_WRITES).ok_or(
            "its row still differs after each write, so this run has left it. Look for what changes it back",
        )
    }

    /// The row had changed just before its write, which is therefore worked out again.
    pub fn set_back(&mut self, request: &Request) -> Result<(), &'static str> {
        self.writes
            .entry((request.record, request.entity_id.clone()))
            .and_modify(|writes| *writes = writes.saturating_sub(1));
        count(&mut self.setbacks, request, MOST_SETBACKS)
            .ok_or("its row changes each time that it is about to be written")
    }
}

fn count(counts: &mut Counts, request: &Request, most: u8) -> Option<()> {
    let count = counts.entry((request.record, request.entity_id.clone())).or_default();
    (*count < most).then(|| *count += 1)
}
