//! Why a steward's action is refused.
//!
//! Each refusal serializes as a `reason` and its fields, which the API passes on to clients. A field holds nothing
//! that the message does not show, so a caller who may read the message may read the fields too.

use std::fmt;

use crosstie_model::{EntryId, Moment, RecordId, Text};
use serde::{Serialize, Serializer};
use serde_json::Value as Json;

use crate::{
    Cause, EngineError, Problem, Resolution,
    inbound::{MAX_SHOWN_CHARACTERS, shown_text},
};

#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    #[error(transparent)]
    Invalid(#[from] InvalidAction),
    /// The message may quote any value of the record, a masked one too.
    #[error("{}", .0.message)]
    BreaksRule(Box<Problem>),
    #[error(transparent)]
    WrongState(#[from] ActionBlocked),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

pub(crate) type ActionResult<T = ()> = Result<T, ActionError>;

/// The action would be wrong whatever the state of things.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum InvalidAction {
    #[error("a record cannot be merged with itself. Name another")]
    MergeWithItself,
    #[error("a split moves some of a record's links, and leaves at least one. Name the ones to move")]
    SplitOfAllOrNone,
    #[error(
        "{domain} has no field {field}. {}",
        suggestion.as_ref().map_or("Leave it out.".into(), |name| format!("Did you mean `{name}`?"))
    )]
    NoSuchField { domain: Text, field: QuotedText, suggestion: Option<Text> },
    #[error("`{field}` is {id}, which is not the ID of a live record of {target_domain}. Correct it.")]
    UnknownTarget { field: Text, id: QuotedText, target_domain: Text },
    /// An edit's value does not fit the type of its field. The model words the message, which names the field.
    #[error("{message}")]
    InvalidValue { field: Option<Text>, message: String },
    /// An edit would leave a required field empty, or a required member of it.
    #[error("{message}")]
    RequiredValue { field: Option<Text>, message: String },
    #[error("an entity's `{name}` cannot be edited. Have its source send it again")]
    NotEditable { name: Text },
}

/// The action is well formed, but things are not as it needs them.
///
/// A source's name is in `sender`, because `thiserror` takes a field named `source` for the cause of the error.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum ActionBlocked {
    // Records.
    #[error("record {record} was merged into {survivor} at {changed_at} by {changed_by}")]
    RecordMerged { record: RecordId, survivor: RecordId, changed_at: Moment, changed_by: Text },
    #[error("record {record} was purged at {changed_at} by {changed_by}")]
    RecordPurged { record: RecordId, changed_at: Moment, changed_by: Text },
    #[error("record {record} is end-dated: it last changed at {changed_at} by {changed_by}")]
    RecordEndDated { record: RecordId, changed_at: Moment, changed_by: Text },
    #[error("record {record} is live. End-date it before purging it")]
    PurgeOfLiveRecord { record: RecordId },
    #[error("record {record} is live. There is nothing to restore")]
    RestoreOfLiveRecord { record: RecordId },
    #[error(
        "{id} of {sender} is not linked to record {record}: it {}",
        linked_to.map_or("has no link".into(), |other| format!("is linked to {other}"))
    )]
    NotLinkedToRecord {
        #[serde(rename = "source")]
        sender: Text,
        id: QuotedText,
        record: RecordId,
        linked_to: Option<RecordId>,
    },

    // Putting back the replaced value of a conflict.
    #[error("the field has been removed. Edit the record, or dismiss the conflict")]
    FieldRemoved,
    #[error(
        "`{field}` of record {record} has been changed since, by {changed_by}. Edit the record, or dismiss the \
         conflict"
    )]
    FieldChanged { record: RecordId, field: Text, changed_by: Text },
    #[error("the replaced value no longer fits `{field}`. Edit the record, or dismiss the conflict")]
    ValueNoLongerFits { field: Text },

    // Giving a link a new ID.
    #[error("{id} of {sender} has no link. Check the ID, or send the entity first")]
    IdNotLinked {
        #[serde(rename = "source")]
        sender: Text,
        id: QuotedText,
    },
    #[error("{id} of {sender} is already linked to record {record}. Merge the two, if they are one")]
    IdAlreadyLinked {
        #[serde(rename = "source")]
        sender: Text,
        id: QuotedText,
        record: RecordId,
    },
    #[error("{id} of {sender} waits in quarantine entry {entry}. Resolve that first")]
    IdInQuarantine {
        #[serde(rename = "source")]
        sender: Text,
        id: QuotedText,
        entry: EntryId,
    },

    // Quarantine entries.
    #[error("entry {entry} is no longer open: it was {resolution} at {resolved_at}")]
    EntryResolved { entry: EntryId, resolution: Resolution, resolved_at: Moment },
    #[error("entry {entry} is {cause}, and its row is gone, so it can only be deleted")]
    EntryRowGone { entry: EntryId, cause: Cause },
    #[error(
        "entry {entry} is {cause}, and needs a choice: no key or rule settles what it is, and no other row is record \
         {former_record}. If it is the same thing, link it to that record, which must be live. If not, create one \
         for it"
    )]
    EntryMayBeFormerRecord { entry: EntryId, cause: Cause, former_record: RecordId },
    #[error(
        "entry {entry} is {cause}, and needs a choice: it has no value that a match rule compares. Link it to the \
         record that it is, or create one for it"
    )]
    EntryLacksMatchValues { entry: EntryId, cause: Cause },
    #[error("entry {entry} is {cause}, and can only be resubmitted or deleted")]
    OnlyResubmitOrDelete { entry: EntryId, cause: Cause },
    #[error("entry {entry} is {cause}, and only one that is approval_required can be approved")]
    NothingToApprove { entry: EntryId, cause: Cause },
    #[error("entry {entry} is {cause}, and has no end-dated record to restore")]
    NothingToRestore { entry: EntryId, cause: Cause },
    #[error(
        "entry {entry} is {cause}, and matches the live record {record}, so a restore would double it. Link it to that"
    )]
    RestoreWouldDuplicate { entry: EntryId, cause: Cause, record: RecordId },
    #[error("{sender} has sent {id} since. Delete this entry, and edit the record if need be")]
    EntitySentSince {
        #[serde(rename = "source")]
        sender: Text,
        id: QuotedText,
    },

    // Linking an entry's entity to a record, or creating one for it.
    #[error("the entity of entry {entry} is a delete, and needs no record")]
    EntityIsDelete { entry: EntryId },
    #[error("the entity of entry {entry} has no ID. Resubmit it with one first")]
    EntityLacksId { entry: EntryId },
    #[error("the entity of entry {entry} is linked to record {record}. Unlink or split it there first")]
    EntityLinkedElsewhere { entry: EntryId, record: RecordId },
    #[error("the entity of entry {entry} has been sent the delete of record {record}. Restore that instead")]
    EntityWasSentDelete { entry: EntryId, record: RecordId },
    #[error(
        "the entity of entry {entry} is being written for record {record}. Try again once that is acknowledged"
    )]
    EntityBeingWritten { entry: EntryId, record: RecordId },
}

/// An ID or a name that came from outside. It displays as a JSON string, which is cut short if it is long.
#[derive(Debug)]
pub struct QuotedText(Text);

impl QuotedText {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for QuotedText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown_text(&self.0))
    }
}

/// It is serialized without its quotes and escapes, and only as far as it is displayed.
impl Serialize for QuotedText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut displayed = "\"".len();
        let is_displayed = |character: &char| {
            displayed += Json::from(character.to_string()).to_string().chars().count() - "\"\"".len();
            displayed <= MAX_SHOWN_CHARACTERS
        };
        serializer.serialize_str(&self.0.chars().take_while(is_displayed).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_holds_no_more_of_a_text_than_the_message_shows() {
        for text in ["A7".to_string(), "é".repeat(200), "\n".repeat(50)] {
            let quoted = QuotedText::new(&text);
            let field = serde_json::to_string(&quoted).unwrap();
            assert!(quoted.to_string().starts_with(field.trim_end_matches('"')), "{quoted} lacks {field}");
        }
        assert_eq!(serde_json::json!(QuotedText::new("A7")), "A7");
    }
}
