//! What a request passes through before its handler: logging, queueing, authentication and a check of its
//! parameters.

use std::{collections::HashMap, sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Query, Request, State},
    http::{HeaderMap, Method, header},
    middleware::Next,
    response::Response,
};
use crosstie_hub::{Caller, Error, Unauthorized};
use serde_json::Value as Json;

use crate::{app::App, problem::Problem};

/// Finds out who is calling. The hub decides what they may do.
pub(crate) async fn authenticate(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let secret =
        credentials(request.headers(), "bearer").ok_or(Error::Unauthorized(Unauthorized::NoToken))?;
    let caller = app.authenticate(secret.into()).await?;
    request.extensions_mut().insert(caller.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().insert(caller);
    Ok(response)
}

pub(crate) fn credentials<'h>(headers: &'h HeaderMap, scheme: &str) -> Option<&'h str> {
    let (given, credentials) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}

/// Logs and times a request. It names only the route's pattern, because the path and the query may hold
/// users' data.
pub(crate) async fn log_and_time(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("none", MatchedPath::as_str).to_string();
    // A client can send any word as a method, and each would add a series to the metrics.
    let known =
        ["GET", "POST", "PUT", "PATCH", "DELETE"].into_iter().find(|&known| request.method() == known);
    let (method, start) = (known.unwrap_or("other"), Instant::now());
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), start.elapsed().as_secs_f64());
    let caller = response.extensions().get::<Arc<Caller>>().map(|caller| caller.name());
    let polled = ["/health", "/metrics", "/v1/repos/{repo}/events", "/console/{repo}/overview"];
    if status >= 400 || !polled.contains(&route.as_str()) {
        tracing::info!(
            method,
            route,
            status,
            milliseconds = (seconds * 1e4).round() / 10.0,
            caller,
            "request"
        );
    }
    let labels = [("method", method.into()), ("route", route), ("status", status.to_string())];
    app.latencies.get_or_create(&labels.into()).observe(seconds);
    response
}

/// Refuses a query parameter that the OpenAPI document does not list for the route. Were it ignored,
/// `?dryrun=true` would deploy a model.
pub(crate) async fn check_parameters(
    State(description): State<Arc<Json>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let operation = &description["paths"][route.as_str()][request.method().as_str().to_lowercase()];
    let parameters = operation["parameters"].as_array().into_iter().flatten();
    let known: Vec<_> =
        parameters.filter(|one| one["in"] == "query").filter_map(|one| one["name"].as_str()).collect();
    let given = Query::<HashMap<String, String>>::try_from_uri(request.uri()).unwrap_or_default();
    match given.keys().find(|name| operation.is_object() && !known.contains(&name.as_str())) {
        Some(name) => {
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            Err(Problem::invalid(format!("this route has no parameter {name:?}. It takes {known}")))
        }
        None => Ok(next.run(request).await),
    }
}

/// Limits how many filtered or sorted lists, and how many of the console's pages, are made at once. The
/// console calls the hub itself, and so is not covered by `Client`. A request that waits here holds nothing,
/// and is dropped if its client leaves.
pub(crate) async fn queue_reads(State(app): State<App>, request: Request, next: Next) -> Response {
    // Only a GET is queued. A request with a body could keep its permit for long by sending slowly.
    if request.method() != Method::GET {
        return next.run(request).await;
    }
    let given = Query::<HashMap<String, String>>::try_from_uri(request.uri()).unwrap_or_default();
    let is_scan =
        ["filter", "sort"].iter().any(|&name| given.get(name).is_some_and(|value| !value.is_empty()));
    let _scan = if is_scan { Some(app.scans.acquire().await) } else { None };
    let _read =
        if request.uri().path().starts_with("/console/") { Some(app.reads.acquire().await) } else { None };
    next.run(request).await
}
