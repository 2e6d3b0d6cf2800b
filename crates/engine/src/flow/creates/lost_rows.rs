//! Whether a mirror has lost a record's row, so that the row may be created again.
//!
//! A mirror that gives its rows IDs of its own may be restored, reloaded or replaced. The row that the hub knows as 17
//! may then be gone, or be under another ID, and 17 may be someone else. The row is created again only where a
//! look-up can first show that it is nowhere.

use crosstie_model::{Moment, RecordId, Text, flow::Path};
use serde_json::Value as Json;

use super::CreateRules;
use crate::flow::{FlowState, Mapper, Probe, ProbeResult, is_unrelated_row};

/// What is now under the ID that the mirror gave a record's row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowAtId {
    Own,
    Gone,
    /// The row of another record, or of something else altogether.
    Unrelated,
    /// It may be the record's row, whose key somebody has cleared.
    Keyless,
    /// The flow has been pointed at another place, and cannot read a row there.
    Unknown,
}

/// What to do with an update or a delete whose row is not under its ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MirrorStep {
    WriteTo(Text),
    /// The write is a delete, and the row is gone already.
    Done,
    CreateAgain,
    Fail(&'static str),
}

impl RowAtId {
    /// For a flow that cannot read the row. `is_given_away` says that a later create, of another record, was
    /// answered with the same ID.
    pub fn unread(flow: &FlowState, is_given_away: bool) -> Self {
        match (flow.has_new_address, is_given_away) {
            (true, _) => Self::Unknown,
            (false, true) => Self::Unrelated,
            (false, false) => Self::Own,
        }
    }

    pub fn judge(flow: &FlowState, key_field: &Path, key: &str, row: &Json, payload: &Json) -> Self {
        let is_another_records = key_field.id(row).is_some_and(|key| key.parse::<RecordId>().is_ok());
        if !flow.has_lost_key(key_field, key, row) {
            Self::Own
        } else if is_another_records || flow.has_new_address && is_unrelated_row(key_field, row, payload) {
            Self::Unrelated
        } else {
            Self::Keyless
        }
    }

    /// For a row that is not known to be the record's own. `by_key` has the IDs that a look-up by key found, or is
    /// None if the flow has no such look-up.
    pub fn next_step(self, by_key: Option<&[Text]>, is_delete: bool) -> MirrorStep {
        match (self, by_key) {
            (_, Some([only])) => MirrorStep::WriteTo(only.clone()),
            (_, Some([_, _, ..])) => MirrorStep::Fail("several rows have its key. Delete all but one"),
            (Self::Own | Self::Keyless, _) => MirrorStep::Fail(
                "its row has lost its key, so the ID may name something else. If it is the same row, put the key \
                 back in the key_field",
            ),
            (Self::Gone, _) | (_, Some([])) if is_delete => MirrorStep::Done,
            (_, Some([])) => MirrorStep::CreateAgain,
            (Self::Gone | Self::Unrelated, None) => MirrorStep::Fail(
                "its row is no longer under its ID, and may have another. Give the flow a `find` by key",
            ),
            (Self::Unknown, None) => MirrorStep::Fail(
                "the flow writes to another place than it did, where its ID may name something else. If that is \
                 the same system, run this flow by name with --force. If not, give it a key_field and a `find` by key",
            ),
        }
    }
}

impl CreateRules<'_> {
    /// What it means that there is no row under the ID. `made_at` is when the row's create was sent.
    pub fn row_not_found(&self, made_at: Option<Moment>, now: Moment) -> RowAtId {
        if self.may_be_unseen(made_at, now) { RowAtId::Own } else { RowAtId::Gone }
    }

    /// For an update that a mirror has answered with "not found". If there is no reason, the create is due again.
    pub fn reason_not_to_create_again(&self, made_at: Option<Moment>, now: Moment) -> Option<&'static str> {
        if self.may_be_unseen(made_at, now) {
            Some("The row is new, and may stay unseen for the flow's lag, so the next run tries again")
        } else {
            (!self.endpoint.capabilities().has_look_up)
                .then_some("To have the row created again, give the flow a `find` by key")
        }
    }

    /// Whether the create is due again, after a probe has failed to confirm a write. Some systems answer the update of
    /// a missing row as a success. Only asking by ID proves a row gone, since a search may merely miss it.
    pub fn is_row_lost(&self, mapper: Mapper, probe: Probe, found: &ProbeResult) -> bool {
        let is_gone = match found {
            ProbeResult::Row(row) => mapper.is_deactivated(row),
            ProbeResult::NotFound | ProbeResult::NotSearched => probe == Probe::ById,
        };
        is_gone && self.endpoint.capabilities().has_look_up
    }

    /// Within the flow's `lag` of a create, it proves nothing that the row is not found.
    fn may_be_unseen(&self, made_at: Option<Moment>, now: Moment) -> bool {
        made_at.is_some_and(|made_at| now < made_at.after(self.endpoint.lag))
    }
}
