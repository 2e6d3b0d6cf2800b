//! Authenticates the calls under `/mdm`, and passes them to the crate that implements DataHub's API.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Extension,
    extract::{FromRequest, Query, Request, State},
    http::{HeaderMap, Method, StatusCode, header, uri::Authority},
    response::{AppendHeaders, IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use crosstie_datahub::{Call, Reply, answer};
use crosstie_hub::{Caller, Waiter};

use crate::{
    app::{App, blocking_limited},
    extract::Body,
    middleware::credentials,
    problem::Problem,
};

const ROOT: &str = "/mdm";

pub(crate) async fn call(State(app): State<App>, request: Request) -> Response {
    let Some((repo, secret)) = repo_and_secret(&request) else { return response(Ok(Reply::unauthorized())) };
    match app.authenticate(secret).await {
        Ok(caller) => {
            (Extension(caller.clone()), response(forward(app, &repo, caller, request).await)).into_response()
        }
        Err(problem) => response(Err(problem)),
    }
}

fn repo_and_secret(request: &Request) -> Option<(String, String)> {
    if let Some(secret) = credentials(request.headers(), "bearer") {
        let Query(mut parameters) = Query::<HashMap<String, String>>::try_from_uri(request.uri()).ok()?;
        return Some((parameters.remove("repositoryId")?, secret.into()));
    }
    let pair =
        String::from_utf8(BASE64_STANDARD.decode(credentials(request.headers(), "basic")?).ok()?).ok()?;
    pair.split_once(':').map(|(repo, secret)| (repo.into(), secret.into()))
}

async fn forward(app: App, repo: &str, caller: Arc<Caller>, request: Request) -> Result<Reply, Problem> {
    let (method, uri, base) = (request.method().clone(), request.uri().clone(), base_url(request.headers()));
    let (body, waiter) = (Body::from_request(request, &app).await?, Waiter::default());
    let repo = app.hub.repo(repo, caller).awaited_by(&waiter);
    let limiter = match uri.path() {
        path if method == Method::GET || path.ends_with("/query") => Some(app.reads),
        path => path.contains("/updates").then_some(app.fetches),
    };
    blocking_limited(limiter, move || {
        let (body, path, query) = (body, &uri.path()[ROOT.len()..], uri.query().unwrap_or_default());
        Ok::<_, Problem>(answer(
            &repo,
            &Call { method: method.as_str(), base: &base, path, query, body: &body.bytes },
        ))
    })
    .await
}

/// The API's URL as the caller sees it, perhaps through a proxy. These headers can be forged, which is
/// harmless because the URL is only sent back to that caller.
fn base_url(headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_secure = headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    host.map_or(ROOT.into(), |host| format!("{}://{host}{ROOT}", if is_secure { "https" } else { "http" }))
}

fn response(answered: Result<Reply, Problem>) -> Response {
    let Reply { status, headers, body } = answered.unwrap_or_else(|problem| match problem.status {
        401 => Reply::unauthorized(),
        status => Reply::error(status, &problem.detail),
    });
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, AppendHeaders(headers), axum::body::Body::from(body)).into_response()
}
