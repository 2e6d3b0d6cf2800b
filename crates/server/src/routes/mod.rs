//! The routes. Each handler's attribute is both its path and its entry in the OpenAPI document.

mod access;
mod batches;
mod channels;
mod cross_references;
mod flows;
mod quarantine;
mod records;
mod repos;
mod staging;
mod stewardship;
mod subscriptions;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header},
    middleware::from_fn_with_state,
    response::IntoResponse,
    routing::{any, get, post},
};
use crosstie_console::Console;
use serde::{Deserialize, Serialize};
use utoipa::{
    IntoParams, OpenApi, ToSchema,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::{
    app::{App, Client, JsonResult, blocking},
    budget, datahub, metrics, middleware,
    problem::Problem,
};

#[derive(OpenApi)]
#[openapi(
    info(title = "Crosstie", description = "Entities in, golden records kept, requests out."),
    paths(health, flows::webhook),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct Description;

pub(crate) fn router(app: &App) -> Router {
    let (routes, mut description) = OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(repos::list))
        .routes(routes!(repos::model, repos::deploy))
        .routes(routes!(repos::status))
        .routes(routes!(repos::set_state))
        .routes(routes!(batches::submit))
        .routes(routes!(batches::cancel))
        .routes(routes!(batches::swap))
        .routes(routes!(batches::batch))
        .routes(routes!(batches::transaction))
        .routes(routes!(batches::batches))
        .routes(routes!(batches::transactions))
        .routes(routes!(staging::areas))
        .routes(routes!(staging::area, staging::delete_area))
        .routes(routes!(staging::run_area))
        .routes(routes!(staging::commit_area))
        .routes(routes!(records::records))
        .routes(routes!(records::query))
        .routes(routes!(stewardship::end_date_all))
        .routes(routes!(records::record, stewardship::edit))
        .routes(routes!(records::origins))
        .routes(routes!(records::referrers))
        .routes(routes!(records::relationships))
        .routes(routes!(records::history))
        .routes(routes!(records::entity))
        .routes(routes!(records::story))
        .routes(routes!(records::conflicts))
        .routes(routes!(records::disputes))
        .routes(routes!(channels::fetch))
        .routes(routes!(channels::acknowledge))
        .routes(routes!(channels::resend_all))
        .routes(routes!(channels::requests))
        .routes(routes!(channels::act_on_request))
        .routes(routes!(quarantine::entries))
        .routes(routes!(quarantine::entry))
        .routes(routes!(quarantine::act_on_entry))
        .routes(routes!(quarantine::act_on_entries))
        .routes(routes!(stewardship::act_on_record))
        .routes(routes!(stewardship::settle_conflict))
        .routes(routes!(stewardship::clear))
        .routes(routes!(flows::list))
        .routes(routes!(flows::run))
        .routes(routes!(flows::runs))
        .routes(routes!(flows::messages))
        .routes(routes!(flows::act_on_message))
        .routes(routes!(cross_references::get, cross_references::add, cross_references::remove))
        .routes(routes!(subscriptions::events))
        .routes(routes!(subscriptions::extract))
        .routes(routes!(subscriptions::show))
        .routes(routes!(subscriptions::post_events))
        .routes(routes!(subscriptions::subscribe))
        .routes(routes!(subscriptions::unsubscribe))
        .routes(routes!(access::tokens, access::create_token))
        .routes(routes!(access::revoke_token))
        .routes(routes!(access::audit))
        .routes(routes!(access::hub_audit))
        .routes(routes!(scrape))
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    let description = with_responses(serde_json::json!(description));
    // The documentation needs no token: it is the same for every hub and holds no data, and a browser could
    // not send one.
    let docs = SwaggerUi::new("/docs")
        .external_url_unchecked("/docs/openapi.json", description.clone())
        .config(Config::default().validator_url("none"));
    let document = axum::body::Bytes::from(description.to_string());
    routes
        .route_layer(from_fn_with_state(Arc::new(description), middleware::check_parameters))
        .route("/openapi.json", get(async move || ([(header::CONTENT_TYPE, "application/json")], document)))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such route. /docs lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "wrong_method",
                "the route takes another method. See /docs",
            )
        })
        .layer(from_fn_with_state(app.clone(), middleware::authenticate))
        .route("/health", get(health))
        .route("/hooks/{repo}/{flow}", post(flows::webhook))
        .route("/mdm/{*path}", any(datahub::call))
        .merge(docs)
        .merge(Console::new(app.hub.clone(), app.runs.clone(), app.token).router())
        .layer(from_fn_with_state(app.clone(), budget::meter))
        .layer(from_fn_with_state(app.clone(), middleware::queue_reads))
        .layer(from_fn_with_state(app.clone(), middleware::log_and_time))
        .with_state(app.clone())
}

/// Any route can answer with a problem, and OpenAPI wants a description of every response.
fn with_responses(mut description: serde_json::Value) -> serde_json::Value {
    let paths = description["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(|path| path.as_object_mut()).flat_map(|methods| methods.values_mut()) {
        for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
            if response["description"].as_str().is_none_or(str::is_empty) {
                let status = status.parse::<StatusCode>().ok();
                response["description"] = status.and_then(|status| status.canonical_reason()).into();
            }
        }
        operation["responses"]["default"] = serde_json::json!({
            "description": "A problem",
            "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
        });
    }
    description
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

/// Whether this node can reach its database
#[utoipa::path(get, path = "/health", tag = "node", security(()), responses((status = OK, body = Health)))]
async fn health(State(app): State<App>) -> JsonResult<Health> {
    // The cause is left out because it may name hosts and users, and this route needs no token.
    let down = |_| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "database_unavailable", "the database is not available")
    };
    blocking(move || app.hub.check_health()).await.map_err(down)?;
    Ok(Json(Health { status: "ok" }))
}

/// Metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "node", responses((status = OK, body = String)))]
async fn scrape(client: Client) -> Result<impl IntoResponse, Problem> {
    let kind = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((kind, blocking(move || metrics::scrape(&client)).await?))
}

/// The answer of a route that has nothing to tell.
#[derive(Serialize, ToSchema)]
struct Done {}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct InRepo {
    repo: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct InDomain {
    repo: String,
    domain: String,
}

#[derive(Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct InSource {
    repo: String,
    domain: String,
    source: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Id {
    id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wait {
    /// Answers only once the work is done.
    #[serde(default)]
    #[param(required = false)]
    wait: bool,
}

fn parse_wait(seconds: Option<f64>) -> Result<Duration, Problem> {
    Duration::try_from_secs_f64(seconds.unwrap_or(0.0))
        .map_err(|_| Problem::invalid("`wait` is not a number of seconds. Give one such as 30"))
}
