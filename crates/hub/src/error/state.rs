//! The cases of `wrong_state` and of `outdated`: the call is well formed, but things are not as it needs them.

use crosstie_engine::ActionBlocked;
use crosstie_model::{ConflictId, DeliveryId, Moment, RecordId, Text};
use serde::Serialize;

use super::UserText;

#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum WrongState {
    #[error("{entry} does not have just one candidate. Open it to choose")]
    NoSingleCandidate { entry: UserText },
    #[error(
        "record {record} was merged into {survivor}, so nothing was end-dated. If you mean {survivor}, give that ID"
    )]
    MergedId { record: RecordId, survivor: RecordId },
    #[error("conflict {conflict} has been settled already")]
    ConflictSettled { conflict: ConflictId },
    #[error("`{destination}` has no request for record {record} {lack}")]
    NoSuchRequest { destination: Text, record: RecordId, lack: &'static str },
    #[error(
        "delivery {delivery} is in flight to `{destination}`. Acknowledge it before removing that channel"
    )]
    DeliveryInFlight { destination: Text, delivery: DeliveryId },
    #[error("something else acknowledges the channel of `{destination}`. Leave it to the flow")]
    ChannelShared { destination: Text },
    #[error("the source `{name}` is paused. Make it active first")]
    SourcePaused { name: UserText },
    #[error("`{name}` is paused with batches queued, which may use the old ID. Resume it, or cancel them")]
    PausedWithQueue { name: UserText },
    #[error("there is or was a token `{name}`. Choose another name")]
    TokenNameTaken { name: UserText },
    #[error("nobody waits for this list any more. Ask again")]
    ClientLeft,
    #[error("sorting this list would mean reading more than {most} records")]
    TooManyToSort { most: usize },

    #[error("the model was deployed anew meanwhile, and nothing was done. Ask again")]
    ModelChanged,
    #[error("a new model was deployed during the run. The next run goes on under it")]
    ModelChangedDuringRun,
    #[error("the flow was removed from the model during the run")]
    FlowRemoved,
    #[error("`{flow}` is running. Try again once it has ended")]
    FlowRunning { flow: Text },
    #[error("`{key}` is not in doubt. Retry it or drop it")]
    ItemNotInDoubt { key: UserText },
    #[error(
        "`{key}` is in doubt, and a retry could make a duplicate. Look for it in the destination, then settle it"
    )]
    ItemInDoubt { key: UserText },
    #[error("`{key}` cannot have made `{id}`, which is the row of record {owner}. Check the ID")]
    RowTaken { key: UserText, id: UserText, owner: RecordId },

    #[error("`{from_id}` and `{id}` cannot be paired: {cause}. Nothing was added")]
    CannotPair { from_id: UserText, id: UserText, cause: &'static str },
    #[error("it cannot be removed: {cause}")]
    CannotUnpair { cause: &'static str },

    #[error("the publisher has end-dated {record}. It can be subscribed once it is restored there")]
    EndDatedAtPublisher { record: RecordId },
    #[error("the publisher has merged {record} into {survivor}. Subscribe to that")]
    MergedAtPublisher { record: RecordId, survivor: RecordId },
    /// The engine refused a steward's action, and its refusal has the `reason`.
    #[error(transparent)]
    #[serde(untagged)]
    Action(ActionBlocked),
}

/// The caller named the version that it had seen, and there is a newer one.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Outdated {
    #[error(
        "the model is now at version {version}, and this is an edit of version {expected}. Applying it would undo \
         what was deployed since"
    )]
    ModelVersion { version: u32, expected: u32 },
    #[error(
        "record {record} is at version {version}, not {}{}; the last change was at {changed_at} by {changed_by}",
        expected.map_or("the one that was named".into(), |number| number.to_string()),
        changes.iter().map(|change| format!("; {change}")).collect::<String>()
    )]
    RecordVersion {
        record: RecordId,
        version: u32,
        /// None if what was named cannot be a version.
        expected: Option<u32>,
        /// What differs from that version, in words. It names fields and no values.
        changes: Vec<String>,
        changed_at: Moment,
        changed_by: Text,
    },
}
