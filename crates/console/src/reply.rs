//! What a page answers with.

use std::io::{self, Write};

use axum::http::StatusCode;
use crosstie_connect::files::ReadError;
use crosstie_hub::{Error, ErrorKind};
use maud::Markup;

use crate::{frame::Screen, url::Url, wording::worded};

pub(crate) type Result<T = Reply> = std::result::Result<T, Trouble>;
pub(crate) type Writer = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

pub(crate) enum Reply {
    Screen(Screen),
    /// Another page, which first says what has been done.
    Go(Url, Option<String>),
    /// For a script to put into a page.
    Fragment(Markup),
    Csv {
        name: String,
        write: Writer,
    },
}

impl Reply {
    pub fn done(next: Url, notice: impl Into<String>) -> Result {
        Ok(Self::Go(next, Some(notice.into())))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Trouble {
    pub status: StatusCode,
    pub message: String,
}

impl Trouble {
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

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Internal {
            tracing::error!("a page failed: {error}");
        }
        let status = StatusCode::from_u16(error.kind().http_status());
        Self::new(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), worded(&error))
    }
}

impl From<ReadError> for Trouble {
    fn from(error: ReadError) -> Self {
        Self::invalid(crate::words::in_the_forms_terms(&error.to_string()))
    }
}
