//! The API's error responses, which are RFC 9457 problem details.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use crosstie_connect::files::{ReadError, ReadErrorKind};
use crosstie_hub::{Error, ErrorKind};
use crosstie_model::ModelProblem;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::wording::hub_error_message;

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    title: &'static str,
    pub status: u16,
    /// Stable, for scripts.
    code: &'static str,
    /// The cause, the place and the remedy.
    pub detail: String,
    /// Tells the cases of one code apart, such as `unknown_field`. It is as stable as the code.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    reason: Option<Box<Value>>,
    /// The names, IDs and numbers that `detail` speaks of.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object, required = false)]
    fields: Box<Map<String, Value>>,
    /// For an invalid model, each `line`, `column`, `path`, `message` and `remedy`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    problems: Vec<ModelProblem>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            title,
            status: status.as_u16(),
            code,
            detail: detail.into(),
            reason: None,
            fields: Box::default(),
            problems: Vec::new(),
        }
    }

    pub fn unreadable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "unreadable", detail)
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", detail)
    }

    pub fn over_limit(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "over_limit", detail)
    }

    pub fn bug() -> Self {
        Error::bug().into()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Internal {
            tracing::error!("a request failed: {error}");
        }
        let status =
            StatusCode::from_u16(error.kind().http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let problems =
            if let Error::InvalidModel(errors) = &error { errors.problems().into() } else { Vec::new() };
        let mut fields = error.facts();
        Self {
            reason: fields.shift_remove("reason").map(Box::new),
            fields: Box::new(fields),
            problems,
            ..Self::new(status, error.code(), hub_error_message(&error))
        }
    }
}

impl From<ReadError> for Problem {
    fn from(error: ReadError) -> Self {
        match error.kind {
            ReadErrorKind::OverLimit(_) => Self::over_limit(error.to_string()),
            _ => Self::unreadable(error.to_string()),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(self)).into_response();
        let hint = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        };
        response.headers_mut().extend(hint);
        response
    }
}
