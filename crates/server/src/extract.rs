//! Extractors that refuse with a problem, where axum's own answer in plain text.

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use crate::{app::App, problem::Problem};

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let path = axum::extract::Path::from_request_parts(parts, app).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Problem::unreadable(rejection.body_text()))
    }
}

pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

/// A request's body, within the limit.
pub(crate) struct Body(pub Bytes);

impl FromRequest<App> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        Self::within(request, app.hub.limits().body_bytes, "body_bytes").await
    }
}

impl Body {
    pub async fn within(request: Request, limit: usize, name: &str) -> Result<Self, Problem> {
        let too_large = || {
            Problem::over_limit(format!(
                "the body is over the limit {name} ({limit}). Send it in several batches, or raise the limit"
            ))
        };
        if axum::body::HttpBody::size_hint(request.body()).lower() > limit as u64 {
            return Err(too_large());
        }
        match Limited::new(request.into_body(), limit).collect().await {
            Ok(body) => Ok(Self(body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
            Err(error) => {
                Err(Problem::unreadable(format!("the body did not arrive whole ({error}). Send it again")))
            }
        }
    }

    /// [`Self::json`] for what is no larger than one entity.
    pub fn small_json<T: DeserializeOwned>(&self, app: &App) -> Result<T, Problem> {
        match app.hub.limits().entity_bytes {
            limit if self.0.len() > limit => Err(Problem::over_limit(format!(
                "the body is over the limit entity_bytes ({limit}). Shorten it"
            ))),
            _ => self.json(),
        }
    }

    /// No body is the same as `{}`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_json::from_slice(if self.0.is_empty() { b"{}" } else { &self.0 }).map_err(|error| {
            match error.is_data() {
                true => Problem::invalid(format!("the body does not fit this route: {error}")),
                false => Problem::unreadable(format!("the body is not JSON: {error}")),
            }
        })
    }
}
