//! Why a page cannot be shown or a form was refused, as a status and a message for the user.

use axum::http::StatusCode;
use crosstie_connect::files::ReadError;
use crosstie_hub::{Error, ErrorKind};

use crate::wording::{hub_error_message, with_form_labels};

pub(crate) type Result<T> = std::result::Result<T, PageError>;

#[derive(Clone, Debug)]
pub(crate) struct PageError {
    pub status: StatusCode,
    pub message: String,
}

impl PageError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub fn no_such_page() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such page. Check its address")
    }

    pub fn no_such_action() -> Self {
        Self::invalid("this page has no such action. Load it again")
    }
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Internal {
            tracing::error!("a page failed: {error}");
        }
        let status = StatusCode::from_u16(error.kind().http_status());
        Self::new(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), hub_error_message(&error))
    }
}

impl From<ReadError> for PageError {
    fn from(error: ReadError) -> Self {
        Self::invalid(with_form_labels(&error.to_string()))
    }
}
