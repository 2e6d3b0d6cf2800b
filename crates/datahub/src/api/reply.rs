//! A call's response, and the errors that become one.

use crosstie_hub::{Error, ErrorKind};

use super::wording::hub_error_message;
use crate::xml::{Element, XmlError};

pub(super) type ApiResult<T = Reply> = Result<T, ApiError>;

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Reply {
    pub fn unauthorized() -> Self {
        let page = "<html><head><title>Error 401 Unauthorized</title></head><body><h2>HTTP ERROR 401</h2>\
            <p>Give the name of a deployed repository as the user name, and a token for it as the password. \
            Or send the token as a bearer, with the name in ?repositoryId=.</p></body></html>\n";
        Self::of(401, "text/html", page.into()).with("www-authenticate", "Basic realm=\"Crosstie\"".into())
    }

    pub fn error(status: u16, message: &str) -> Self {
        let reply = Self { status, ..Element::new("error").leaf("message", message).into() };
        if status == 503 { reply.with("retry-after", "1".into()) } else { reply }
    }

    pub(super) fn empty(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// A 202 with a plain-text body.
    pub(super) fn accepted(text: String) -> Self {
        Self::of(202, "text/plain", text)
    }

    fn of(status: u16, kind: &str, body: String) -> Self {
        Self { body, ..Self::empty(status) }.with("content-type", format!("{kind};charset=UTF-8"))
    }

    pub(super) fn with(mut self, header: &'static str, value: String) -> Self {
        self.headers.push((header, value));
        self
    }
}

impl From<Element> for Reply {
    fn from(root: Element) -> Self {
        Self::of(200, "application/xml", root.to_document())
    }
}

#[derive(Debug)]
pub(super) enum ApiError {
    Plain(u16, String),
    /// DataHub reports an unknown record as `<errors><error>`, unlike any other error.
    UnknownRecord(String),
}

impl ApiError {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Plain(400, message.into())
    }

    pub fn missing(what: &'static str, id: &str) -> Self {
        Error::unknown_id(what, id).into()
    }

    /// For a call in which only a record can be missing.
    pub fn about_record(error: Error) -> Self {
        if error.kind() == ErrorKind::NotFound {
            Self::UnknownRecord(error.to_string())
        } else {
            error.into()
        }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Internal {
            tracing::error!("a request failed: {error}");
        }
        let is_clients = matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Conflict);
        Self::Plain(if is_clients { 400 } else { error.kind().http_status() }, hub_error_message(&error))
    }
}

impl From<XmlError> for ApiError {
    fn from(error: XmlError) -> Self {
        Self::Plain(if error.is_over_limit { 413 } else { 400 }, error.to_string())
    }
}

impl From<ApiError> for Reply {
    fn from(refusal: ApiError) -> Self {
        match refusal {
            ApiError::Plain(status, message) => Self::error(status, &message),
            ApiError::UnknownRecord(message) => {
                Self { status: 404, ..Element::new("errors").leaf("error", message).into() }
            }
        }
    }
}
