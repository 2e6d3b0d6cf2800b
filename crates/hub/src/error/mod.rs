//! The one catalogue of errors.
//!
//! An error holds its facts in fields. Its `Display` words them for someone who calls the hub from a program. Where
//! another reader needs another remedy (a flag on the command line, a button in the console), that front end matches on
//! the error in its own `wording.rs`. Scripts depend on the codes and the reasons; the wording is free to improve.

mod access;
mod invalid;
mod missing;
mod state;
mod text;

use crosstie_engine::{ActionError, EngineError};
use crosstie_model::{BatchId, ModelErrors, Text};
use crosstie_store::StoreError;
use serde_json::{Map, Value as Json, json};

pub use access::{Forbidden, Unauthorized};
pub use invalid::{BadResult, Invalid};
pub use missing::{Missing, NameKind, UnknownName};
pub use state::{Outdated, WrongState};
pub use text::UserText;
pub(crate) use text::quoted;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no repository `{0}`. Deploy a model to make it")]
    NoRepository(UserText),
    #[error(transparent)]
    NotFound(#[from] Missing),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    InvalidModel(ModelErrors),
    #[error(
        "`{0}` only receives from this domain. Remove its `contributes: false` if it is to send entities"
    )]
    NotContributing(Text),
    #[error(
        "`{0}` has no channel in this domain. Give it `channel: changed` or `channel: full` in the model"
    )]
    NoChannel(Text),
    /// Each loss, in words and with its count.
    #[error("this model would lose data: {}. Confirm it with allow_data_loss if that is meant", .0.join("; "))]
    DataLoss(Vec<String>),
    #[error(
        "this Idempotency-Key was used for batch {0}, which had other entities. Use a new key for a new batch"
    )]
    KeyReused(BatchId),
    #[error(transparent)]
    WrongState(#[from] WrongState),
    #[error("{0}. Read it again")]
    Outdated(#[from] Outdated),
    #[error(transparent)]
    Unauthorized(#[from] Unauthorized),
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error(
        "the events after this cursor are no longer kept, or it is of another feed. Take `cursor=latest`, read the records \
         again, and go on from there"
    )]
    CursorExpired,
    #[error("the publisher cannot be read: {0}")]
    Publisher(String),
    #[error("the work is on disk, but cannot be processed: {0}")]
    Stuck(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Internal(String),
}

/// The broad class of an error, which says whether the caller or the operator has to act.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    Invalid,
    Conflict,
    Outdated,
    Gone,
    Unauthorized,
    Forbidden,
    /// The same call may work later.
    Unavailable,
    Internal,
}

impl ErrorKind {
    pub fn http_status(self) -> u16 {
        match self {
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::Conflict => 409,
            Self::Gone => 410,
            Self::Outdated => 412,
            Self::Invalid => 422,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }
}

impl Error {
    pub fn code(&self) -> &'static str {
        self.code_and_kind().0
    }

    pub fn kind(&self) -> ErrorKind {
        self.code_and_kind().1
    }

    fn code_and_kind(&self) -> (&'static str, ErrorKind) {
        match self {
            Self::NoRepository(_) => ("no_repository", ErrorKind::NotFound),
            Self::NotFound(_) => ("not_found", ErrorKind::NotFound),
            Self::Invalid(_) | Self::Store(StoreError::Backup(_)) => ("invalid", ErrorKind::Invalid),
            Self::InvalidModel(_) => ("invalid_model", ErrorKind::Invalid),
            Self::NotContributing(_) => ("not_contributing", ErrorKind::Invalid),
            Self::NoChannel(_) => ("no_channel", ErrorKind::NotFound),
            Self::DataLoss(_) => ("data_loss", ErrorKind::Conflict),
            Self::KeyReused(_) => ("idempotency_key_reused", ErrorKind::Conflict),
            Self::WrongState(_) => ("wrong_state", ErrorKind::Conflict),
            Self::Outdated(_) => ("outdated", ErrorKind::Outdated),
            Self::Unauthorized(_) => ("unauthorized", ErrorKind::Unauthorized),
            Self::Forbidden(_) => ("forbidden", ErrorKind::Forbidden),
            Self::CursorExpired => ("cursor_expired", ErrorKind::Gone),
            Self::Publisher(_) => ("publisher_unavailable", ErrorKind::Unavailable),
            Self::Stuck(_) => ("processing_stuck", ErrorKind::Unavailable),
            Self::Store(StoreError::Unavailable(_) | StoreError::Unopenable { .. }) => {
                ("database_unavailable", ErrorKind::Unavailable)
            }
            Self::Store(StoreError::Full(_)) => ("disk_full", ErrorKind::Unavailable),
            Self::Store(_) | Self::Internal(_) => ("internal", ErrorKind::Internal),
        }
    }

    /// For a program: the `reason`, which tells the cases of one code apart, and the fields of that case.
    pub fn facts(&self) -> Map<String, Json> {
        let facts = match self {
            Self::NotFound(case) => json!(case),
            Self::Invalid(case) => json!(case),
            Self::WrongState(case) => json!(case),
            Self::Outdated(case) => json!(case),
            Self::Unauthorized(case) => json!(case),
            Self::Forbidden(case) => json!(case),
            Self::DataLoss(losses) => json!({"losses": losses}),
            Self::KeyReused(batch) => json!({"batch": batch.to_string()}),
            _ => Json::Null,
        };
        if let Json::Object(facts) = facts { facts } else { Map::new() }
    }

    pub fn bug() -> Self {
        Self::Internal("Crosstie has a bug. Please report it, with the log".into())
    }

    /// `kind` says what the ID is of, such as "record".
    pub fn unknown_id(kind: &'static str, id: &str) -> Self {
        Missing::UnknownId { kind, id: id.into() }.into()
    }

    pub(crate) fn unknown_name<'a>(kind: NameKind, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        Missing::UnknownName(UnknownName::new(kind, name, known)).into()
    }
}

impl From<ActionError> for Error {
    fn from(error: ActionError) -> Self {
        match error {
            ActionError::Invalid(refusal) => Invalid::Action(refusal).into(),
            // The rule's own message may quote a masked value, so only a caller with a `Masker` passes it on.
            ActionError::BreaksRule(_) => {
                Invalid::QualityRule { message: "a quality rule does not hold".into() }.into()
            }
            ActionError::WrongState(refusal) => WrongState::Action(refusal).into(),
            ActionError::Engine(error) => error.into(),
        }
    }
}

impl From<EngineError> for Error {
    fn from(fault: EngineError) -> Self {
        match fault {
            EngineError::Unreadable(cause) => cause
                .downcast()
                .map_or_else(|other| Self::Internal(other.to_string()), |store| Self::Store(*store)),
            inconsistent => Self::Internal(inconsistent.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crosstie_engine::{ActionBlocked, InvalidAction};

    use super::*;

    #[test]
    fn a_refusal_of_the_engine_keeps_its_reason_and_fields() {
        let blocked =
            Error::from(ActionError::from(ActionBlocked::ValueNoLongerFits { field: "age".into() }));
        assert_eq!(blocked.code(), "wrong_state");
        assert_eq!(json!(blocked.facts()), json!({"reason": "value_no_longer_fits", "field": "age"}));

        let invalid = Error::from(ActionError::from(InvalidAction::MergeWithItself));
        assert_eq!(invalid.code(), "invalid");
        assert_eq!(json!(invalid.facts()), json!({"reason": "merge_with_itself"}));
    }
}
