//! The cases of `invalid`: the call would be wrong whatever the state of things.

use crosstie_engine::InvalidAction;
use crosstie_model::{RecordId, Text};
use serde::Serialize;

use super::{Error, UnknownName, UserText};
use crate::Operator;

#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Invalid {
    #[error("`{name}` cannot name a {kind}. Use up to 64 letters, digits, _ and -")]
    BadName { kind: &'static str, name: UserText },
    #[error("`{parameter}` is `{text}`. Give an RFC 3339 time, such as 2024-05-01T10:00:00Z")]
    BadTime { parameter: &'static str, text: UserText },
    #[error("`limit` is {limit}. Ask for 1 to {most}")]
    BadLimit { limit: usize, most: usize },
    #[error("`{cursor}` is no cursor of this list. Pass the `next` of the page before")]
    BadCursor { cursor: UserText },
    #[error("`{name}` is past the limit of {limit} bytes per entity ID")]
    IdTooLong { name: &'static str, limit: usize },
    #[error("`{name}` is blank, or is neither a string nor a number")]
    BlankId { name: &'static str },
    #[error("the source's `id_key` cannot read `{name}` ({cause})")]
    UnreadableId { name: &'static str, cause: String },
    #[error(
        "`{name}` is a subscription, and takes its entities from its publisher. Send these as another source"
    )]
    SendsForSubscription { name: Text },

    // Queries.
    /// A name within a query or an event. A name in the address of a call is [`super::Missing`] instead.
    #[error("{0}")]
    UnknownName(UnknownName),
    #[error("the search is past the limit of {limit} bytes. Give fewer words")]
    SearchTooLong { limit: usize },
    #[error("the query has more than {limit} {kind}. Ask in several queries")]
    QueryTooLarge { kind: &'static str, limit: usize },
    #[error("`filter` cannot be used: {cause}")]
    BadFilter { cause: String },
    #[error("on record {record}, {cause}. Correct the filter")]
    FilterFailed { record: RecordId, cause: String },
    #[error(
        "the filter costs too much to be tried on every record, which sorting, counting and acting on all need. \
         Simplify it, or narrow the query by words or criteria"
    )]
    FilterTooCostly,
    #[error("`{operator}` does not apply to `{field}`, whose type is {field_type}. It is for {applies_to}")]
    UnfitOperator { field: UserText, field_type: &'static str, operator: Operator, applies_to: &'static str },
    #[error("`{operator}` on `{field}` takes {wanted}. Correct the criterion")]
    WrongValueCount { field: UserText, operator: Operator, wanted: &'static str },
    #[error("`{field}` cannot be compared with `{value}`. Give {wanted}")]
    BadValue { field: UserText, value: UserText, wanted: &'static str },
    #[error("`{field}` is no reference, so it cannot be pending. Name a reference")]
    NotAReference { field: UserText },
    #[error(
        "the criterion `{criterion}` is empty, so it would not narrow the query. Fill it in, or leave it out"
    )]
    EmptyCriterion { criterion: &'static str },
    #[error("the query selects nothing in particular, so this would end-date every record. Narrow it")]
    UnnarrowedQuery,
    #[error(
        "the filter holds of all {records} live records, so nothing was end-dated. Correct it, or give the filter \
         `true` if you mean to end them all"
    )]
    FilterSparesNothing { records: u64 },
    #[error("the query is for records that are end-dated already. Ask for the live ones")]
    AlreadyEndDated,

    // Stewards' actions.
    #[error("{message}")]
    QualityRule { message: String },
    #[error("a purge has no preview")]
    NoPreview,
    #[error("only open entries can be acted on. Leave `state` out")]
    ResolvedEntries,
    #[error("one `id` cannot be given to many entities. Resubmit them one by one")]
    OneIdForManyEntities,

    // Deliveries.
    #[error("results[{index}]: {problem}. Nothing was acknowledged")]
    BadResult { index: usize, problem: BadResult },
    #[error(
        "there is no request `{number}` here. Check the ID, and its repository and domain. The last {kept} are kept"
    )]
    UnknownResend { number: UserText, kept: usize },

    // Models. These are not checks of the model file, since a model that is deployed already must go on loading.
    #[error("in the flow `{flow}`, {overlap}")]
    OverlappingOutputs { flow: Text, overlap: String },
    #[error(
        "the URL of `{connection}` has a password, and the model is stored as it is. Put it in an environment variable"
    )]
    PasswordInModel { connection: Text },
    #[error(
        "the `id_key` of `{name}` in `{domain}` gives the entities `{first}` and `{second}` the same key. Change \
         it to keep them apart"
    )]
    IdKeyCollision { domain: Text, name: Text, first: UserText, second: UserText },
    #[error(
        "learning needs {}, and a field that varies. Load more of {domain}, or give sample files",
        if *across_sources { "rows from two sources" } else { "two rows" }
    )]
    TooFewRows { domain: Text, across_sources: bool },

    // Tokens.
    #[error("{rule}")]
    BadToken { rule: &'static str },
    #[error("`expires` is `{text}`. Give a period such as 12h or 90d, or an RFC 3339 time to come")]
    BadExpiry { text: UserText },

    // Flows and cross-references.
    #[error("`{flow}` is no hub flow")]
    NotAHubFlow { flow: Text },
    #[error("the ID is blank or too long. Give the destination's ID")]
    BadDestinationId,
    #[error("one ID settles one item. Name one")]
    OneIdForManyItems,
    #[error("`from` and `to` are the same source. Name two")]
    SameSource,
    #[error(
        "cross-reference {number} has an ID that is blank, or past the limit of {limit} bytes. Nothing was added"
    )]
    BadCrossReference { number: usize, limit: usize },
    #[error(
        "cross-reference {number} gives `{from_id}` a second counterpart, beside `{other}`. Nothing was added"
    )]
    SecondCounterpart { number: usize, from_id: UserText, other: UserText },

    // Subscriptions.
    #[error("no event was stored, because of the one at index {index}: {cause}")]
    BadEvent {
        index: usize,
        #[serde(serialize_with = "as_message")]
        cause: Box<Error>,
    },
    #[error("`{domain}` holds {holds}, so it has no {event}")]
    UnfitEvent { domain: Text, holds: &'static str, event: String },

    /// The engine refused a steward's action, and its refusal has the `reason`.
    #[error(transparent)]
    #[serde(untagged)]
    Action(InvalidAction),
}

/// What is wrong with one result of an acknowledgement.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum BadResult {
    #[error("the key `{key}` is not in this delivery, or is named twice")]
    UnknownKey { key: UserText },
    #[error("a create that failed made no entity. Send `entity_id` or `error`, not both")]
    IdAndError,
    #[error(
        "the request was for `{expected}`, not `{given}`. Only a create or a restore takes a new `entity_id`"
    )]
    OtherEntity { expected: UserText, given: UserText },
    #[error("`at` is `{text}`. Send an RFC 3339 time with its zone")]
    BadTime { text: UserText },
    #[error("{cause}")]
    BadId { cause: Box<Invalid> },
}

fn as_message<S: serde::Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(error)
}
