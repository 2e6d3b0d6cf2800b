//! What every request must pass before its handler sees it.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{MatchedPath, Query, Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use serde_json::Value as Json;

use crate::{
    app::{App, blocking},
    problem::Problem,
};

pub(crate) async fn authenticate(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let refused = |detail| Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let secret = (header.and_then(|header| header.split_once(' ')))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, secret)| secret.trim().to_string())
        .ok_or_else(|| refused("there is no token. Send the header `Authorization: Bearer TOKEN`"))?;
    if app.token.is_some_and(|token| token.is(&secret))
        || blocking(move || app.hub.knows_token(&secret)).await?
    {
        Ok(next.run(request).await)
    } else {
        Err(refused("this hub does not know the token. Make a new one with `crosstie token create`"))
    }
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
