//! The rows in a mirror that have keys which this hub did not give out.
//!
//! If a hub is replaced by an empty one, its mirrors still hold the old hub's rows. The new hub gives the same things
//! new record IDs, so a look-up by key finds nothing, and each create would add a second row.

use crosstie_model::{DomainId, Model, RecordId, Text, flow::HubFlow};
use serde_json::Value as Json;

use super::BeforeCall;
use crate::flow::{FindingKind, Fingerprint, LookalikeIndex, holds_payload};

#[derive(Default)]
pub struct ForeignRows {
    lookalikes: LookalikeIndex,
    /// Each row with its ID, in the order of `lookalikes`. None once a create has adopted it.
    rows: Vec<Option<(Text, Json)>>,
}

impl ForeignRows {
    pub fn add(&mut self, flow: &HubFlow, id: Text, row: Json) {
        self.lookalikes.add(fingerprint(flow, &row));
        self.rows.push(Some((id, row)));
    }

    /// A create adopts a foreign row that holds all its values, and waits while there is one that is only similar.
    pub fn before_call(&mut self, flow: &HubFlow, payload: &Json) -> BeforeCall {
        let Some(key_field) = flow.with.key_field.as_ref().filter(|_| !self.rows.is_empty()) else {
            return BeforeCall::Call;
        };
        let nearest = self.lookalikes.nearest(&fingerprint(flow, payload));
        let Some((_, index)) = nearest.filter(|(overlap, _)| overlap.is_strong) else {
            return BeforeCall::Call;
        };
        let Some((id, row)) = &self.rows[index] else { return BeforeCall::Call };
        let mut values = payload.clone();
        key_field.remove(&mut values);
        // To adopt a row is to write a new key to it, which is impossible where the key is the row's ID.
        if key_field.as_str() == flow.with.id.as_str() || !holds_payload(row, &values) {
            return BeforeCall::Fail(format!(
                "the row `{id}`, which another hub made, may be its copy. Delete that row, or drop the item `{}`",
                FindingKind::Foreign.key(id)
            ));
        }
        let id = id.clone();
        self.rows[index] = None;
        BeforeCall::Adopt(id)
    }
}

/// Whether a key that a row of `domain` shows was given out by another hub. `is_stored` says whether this hub has or
/// had a record with that ID. A key of another of the model's domains is not foreign: that domain's flow wrote it.
pub fn is_foreign_key(model: &Model, domain: DomainId, key: RecordId, is_stored: bool) -> bool {
    if key.domain() == domain { !is_stored } else { model.domain(key.domain()).is_none() }
}

fn fingerprint(flow: &HubFlow, row: &Json) -> Fingerprint {
    let written =
        flow.fields.iter().filter(|mapping| mapping.rows.is_none()).flat_map(|mapping| &mapping.outbound);
    Fingerprint::of(written.filter_map(|(theirs, _)| Some((theirs.as_str(), theirs.get(row)?.clone()))))
}
