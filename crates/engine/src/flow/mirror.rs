//! Where to write in a system that only receives, and gives its rows IDs of its own.

use crosstie_model::{RecordId, Text, flow::Path};
use serde_json::Value as Json;

use super::{FlowState, is_unrelated_row};

/// What stands under the ID that the system gave a record's row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowAtId {
    Own,
    Gone,
    Unrelated,
    /// It may be the record's row, whose key somebody has cleared.
    Keyless,
    /// The flow has been pointed at another place, and cannot read a row there.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MirrorStep {
    WriteTo(Text),
    /// There is nothing to delete.
    Done,
    CreateAgain,
    Fail(&'static str),
}

impl RowAtId {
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

    /// For a row that is not the record's own. `by_key` has the IDs that a look-up found, if there is one.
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
