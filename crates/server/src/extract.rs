//! Extractors for paths, queries and bodies. They reject with a `Problem`, where axum's own reject with plain
//! text.

use std::error::Error;

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, header, request::Parts},
};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;

use crate::{
    app::App,
    budget::{Reservation, Stalled, UNMETERED_TRANSFER_BYTES},
    problem::Problem,
};

/// A value of JSON takes about this many times the memory of one in an entity.
const JSON_WEIGHT: usize = 3;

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
pub(crate) struct Body {
    pub bytes: Vec<u8>,
    /// Move this into any work that can outlive the request, so that the body's memory stays counted.
    pub reservation: Reservation,
}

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
        let declared =
            request.headers().get(header::CONTENT_LENGTH).and_then(|size| size.to_str().ok()?.parse().ok());
        if declared > Some(limit) {
            return Err(too_large());
        }
        let (reservation, mut bytes) = (request.extensions().get().cloned().unwrap_or_default(), Vec::new());
        let mut chunks = request.into_body().into_data_stream();
        while let Some(chunk) = chunks.try_next().await.map_err(read_failure)? {
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            // A body of this size has its reservation, so allocate it whole. Growing step by step would leave
            // each step's copy behind.
            if bytes.len() > UNMETERED_TRANSFER_BYTES {
                bytes.reserve_exact(declared.unwrap_or(0).saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Self { bytes, reservation })
    }

    /// Parses a body that may be no larger than one entity. An empty body is read as `{}`.
    pub fn json<T: DeserializeOwned>(&self, app: &App) -> Result<T, Problem> {
        match app.hub.limits().entity_bytes {
            limit if self.bytes.len() > limit => Err(Problem::over_limit(format!(
                "the body is over the limit entity_bytes ({limit}). Shorten it"
            ))),
            _ => self.parsed(),
        }
    }

    /// Parses a body that may be as long as a batch.
    pub fn long_json<T: DeserializeOwned>(&self, app: &App) -> Result<T, Problem> {
        let limit = app.hub.limits().body_values / JSON_WEIGHT;
        if self.bytes.len() > limit && values_in(&self.bytes) > limit {
            return Err(Problem::over_limit(format!(
                "the body has over {limit} values, a third of the limit body_values. Send it in parts"
            )));
        }
        self.parsed()
    }

    fn parsed<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_json::from_slice(if self.bytes.is_empty() { b"{}" } else { &self.bytes }).map_err(|error| {
            match error.is_data() {
                true => Problem::invalid(format!("the body does not fit this route: {error}")),
                false => Problem::unreadable(format!("the body is not JSON: {error}")),
            }
        })
    }
}

fn read_failure(error: axum::Error) -> Problem {
    if std::iter::successors(error.source(), |&cause| cause.source()).any(|cause| cause.is::<Stalled>()) {
        return Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            "stalled",
            "the body stopped arriving. Send it again",
        );
    }
    Problem::unreadable(format!("the body did not arrive whole ({error}). Send it again"))
}

/// Counts the values in JSON without parsing it. Each but the first follows a comma or an opening bracket.
fn values_in(json: &[u8]) -> usize {
    let (mut count, mut is_in_text, mut bytes) = (1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_text = !is_in_text,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_text => count += 1,
            _ => {}
        }
    }
    count
}
