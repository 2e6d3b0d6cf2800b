//! The one catalogue of errors. Scripts depend on the codes; the wording is free to improve.

use crosstie_engine::{ActionError, Fault};
use crosstie_model::{ModelErrors, Moment, nearest};
use crosstie_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no repository `{0}`. Deploy a model to make it, with `crosstie apply`")]
    NoRepository(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    InvalidModel(ModelErrors),
    #[error(
        "`{0}` only receives from this domain. Remove its `contributes: false` if it is to send entities"
    )]
    NotContributing(String),
    #[error(
        "`{0}` has no channel in this domain. Give it `channel: changed` or `channel: full` in the model"
    )]
    NoChannel(String),
    #[error("this model would lose data: {}. Confirm it with allow_data_loss if that is meant", .0.join("; "))]
    DataLoss(Vec<String>),
    #[error(
        "this Idempotency-Key was used for batch {0}, which had other entities. Use a new key for a new batch"
    )]
    KeyReused(String),
    /// The thing is not in a state that allows the action.
    #[error("{0}")]
    WrongState(String),
    /// The caller named a version that is no longer the record's.
    #[error("{0}")]
    Outdated(String),
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    Forbidden(String),
    #[error(
        "the events after this cursor are no longer kept, or it is of another feed. Take `cursor=latest`, read the records again, and go on from there"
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

/// Whose move it is.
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
        self.entry().0
    }

    pub fn kind(&self) -> ErrorKind {
        self.entry().1
    }

    fn entry(&self) -> (&'static str, ErrorKind) {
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

    /// For a name that is not among the known ones.
    pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        let remedy = match nearest(name, known.clone()) {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None if known.clone().next().is_none() => "There are none".into(),
            None => format!("There are: {}", known.collect::<Vec<_>>().join(", ")),
        };
        Self::NotFound(format!("{what} `{}`. {remedy}", quoted(name)))
    }

    pub fn bug() -> Self {
        Self::Internal("Crosstie has a bug. Please report it, with the log".into())
    }

    pub fn missing(what: &str, id: &str) -> Self {
        Self::NotFound(format!(
            "there is no {what} `{}` here. Check the ID, and its repository and domain",
            quoted(id)
        ))
    }
}

/// A user's text, made fit for a line of a message or a log.
pub(crate) fn quoted(text: &str) -> String {
    text.chars().take(100).flat_map(char::escape_debug).collect()
}

pub(crate) fn time_in(parameter: &str, text: &str) -> Result<Moment, Error> {
    text.parse().map_err(|_| {
        let text = quoted(text);
        Error::Invalid(format!(
            "`{parameter}` is `{text}`. Give an RFC 3339 time, such as 2024-05-01T10:00:00Z"
        ))
    })
}

impl From<ActionError> for Error {
    fn from(error: ActionError) -> Self {
        match error {
            ActionError::Invalid(cause) => Self::Invalid(cause),
            ActionError::BreaksRule(_) => Self::Invalid("a quality rule does not hold".into()),
            ActionError::Changed(cause) => Self::WrongState(cause),
            ActionError::Fault(fault) => fault.into(),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unreadable(cause) => cause
                .downcast()
                .map_or_else(|other| Self::Internal(other.to_string()), |store| Self::Store(*store)),
            inconsistent => Self::Internal(inconsistent.to_string()),
        }
    }
}
