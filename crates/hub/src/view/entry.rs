//! Quarantine entries, and the results of acting on them.

use std::collections::BTreeMap;

use crosstie_engine::{Cause, Entry, Nuance, Outcome, Resolution};
use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{ResultView, shown};
use crate::access::Masker;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EntryView {
    pub id: String,
    /// Null where the entry comes from an acknowledgement.
    pub transaction: Option<String>,
    pub source: String,
    pub entity_id: Option<String>,
    pub cause: Cause,
    pub field: Option<String>,
    pub message: String,
    /// The IDs of the records that it may be.
    pub candidates: Vec<String>,
    /// Where very many records match, how many more than `candidates` may.
    pub more_candidates: u32,
    /// As it was sent.
    pub entity: Json,
    /// `open` or `resolved`.
    pub state: &'static str,
    pub resolution: Option<Resolution>,
    pub opened_at: String,
    pub resolved_at: Option<String>,
    #[serde(skip)]
    pub nuance: Option<Nuance>,
    /// The place of the match rule that found the candidates, counted from zero.
    #[serde(skip)]
    pub rule: Option<usize>,
}

/// What an action made of an entry. An entity that was not tried again is `ignored`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EntryResult {
    pub resolution: Resolution,
    #[serde(flatten)]
    pub result: ResultView,
}

/// How far an action on many entries has come.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct BulkReport {
    /// The entries that were resolved.
    pub done: u64,
    /// Those that the action does not fit, and that stay open.
    pub skipped: u64,
    /// Why the first of those was.
    pub skipped_because: Option<String>,
    /// What became of the entities that were tried again.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// At most this many have yet to be looked at.
    pub remaining: u64,
    /// Null once all are done. Until then, repeat the call with this as `cursor`.
    pub next: Option<String>,
}

impl BulkReport {
    /// Adds the report of the next call.
    pub fn absorb(&mut self, later: Self) {
        (self.done, self.skipped) = (self.done + later.done, self.skipped + later.skipped);
        self.skipped_because = self.skipped_because.take().or(later.skipped_because);
        later
            .outcomes
            .into_iter()
            .for_each(|(outcome, count)| *self.outcomes.entry(outcome).or_default() += count);
        (self.remaining, self.next) = (later.remaining, later.next);
    }
}

impl EntryView {
    pub(crate) fn of(masker: Masker, entry: &Entry) -> Self {
        Self {
            id: entry.id.to_string(),
            transaction: shown(entry.transaction),
            source: masker.model.source_name(entry.source).into(),
            entity_id: shown(entry.identity.as_ref().map(|identity| &identity.id)),
            cause: entry.problem.cause,
            field: shown(entry.problem.field.as_ref()),
            message: masker.message(&entry.problem),
            candidates: entry.problem.candidates.iter().map(ToString::to_string).collect(),
            more_candidates: entry.problem.more_candidates,
            entity: masker.entity(&entry.entity),
            state: if entry.is_open() { "open" } else { "resolved" },
            resolution: entry.resolved.map(|resolved| resolved.how),
            opened_at: entry.opened_at.to_string(),
            resolved_at: shown(entry.resolved.map(|resolved| resolved.at)),
            nuance: entry.problem.nuance,
            rule: entry.problem.rule,
        }
    }
}
