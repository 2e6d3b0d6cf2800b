//! Routes that show and run flows, and the one that takes their webhooks.

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use crosstie_flow::{Options, WebhookError};
use crosstie_hub::{
    Caller, ItemState, MessageAction, Page, Paging, Repo,
    view::{FlowView, MessageView, RunView},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Done, InRepo, Wait};
use crate::{
    app::{App, Client, JsonResult},
    extract::{Body, Path, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct InFlow {
    repo: String,
    flow: String,
}

/// List the flows, each with its last run and what waits in it
#[utoipa::path(
    get, path = "/v1/repos/{repo}/flows", tag = "flows", operation_id = "flows", params(InRepo),
    responses((status = OK, body = Page<FlowView>)),
)]
pub(super) async fn list(client: Client, Path(at): Path<InRepo>) -> JsonResult<Page<FlowView>> {
    client.call(&at.repo, |repo| Ok(Page { items: repo.flows().list()?, next: None })).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RunQuery {
    /// Reads everything, and writes it whatever the digests say.
    #[serde(default)]
    #[param(required = false)]
    force: bool,
    /// Confirms the deletes of a read that lacks most of what the source had.
    #[serde(default)]
    #[param(required = false)]
    allow_mass_delete: bool,
}

/// Start a run
///
/// It starts once any run of the flow that is under way has ended. With `wait`, the answer is the finished run.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/flows/{flow}/run", tag = "flows", params(InFlow, Wait, RunQuery),
    responses((status = ACCEPTED, body = Done), (status = OK, body = RunView)),
)]
pub(super) async fn run(
    client: Client,
    Path(at): Path<InFlow>,
    Query(Wait { wait }): Query<Wait>,
    Query(RunQuery { force, allow_mass_delete }): Query<RunQuery>,
) -> Result<Response, Problem> {
    let (options, App { runner, runs, .. }) = (Options { force, allow_mass_delete }, client.app.clone());
    let start = move |repo: &Repo| {
        repo.flows().run(&at.flow, &options.to_string(), |repo| {
            if wait {
                return Ok(runner
                    .sync(repo, std::slice::from_ref(&at.flow), options, &|_| ())?
                    .flows
                    .pop()
                    .map(|(_, run)| run));
            }
            runs.start(repo.name(), &at.flow, options);
            Ok(None)
        })
    };
    Ok(match client.call(&at.repo, start).await?.0 {
        Some(run) => Json(run).into_response(),
        None => (StatusCode::ACCEPTED, Json(Done {})).into_response(),
    })
}

/// List a flow's runs, newest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/flows/{flow}/runs", tag = "flows", params(InFlow, Paging),
    responses((status = OK, body = Page<RunView>)),
)]
pub(super) async fn runs(
    client: Client,
    Path(at): Path<InFlow>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<RunView>> {
    client.call(&at.repo, move |repo| repo.flows().runs(&at.flow, &paging)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct InState {
    /// Without it, each state in turn.
    #[param(inline)]
    state: Option<ItemState>,
}

/// List the items that wait in a flow
#[utoipa::path(
    get, path = "/v1/repos/{repo}/flows/{flow}/messages", tag = "flows", params(InFlow, InState, Paging),
    responses((status = OK, body = Page<MessageView>)),
)]
pub(super) async fn messages(
    client: Client,
    Path(at): Path<InFlow>,
    Query(InState { state }): Query<InState>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<MessageView>> {
    client.call(&at.repo, move |repo| repo.flows().messages(&at.flow, state, &paging)).await
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Retry,
    Drop,
    Settle,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Action {
    key: String,
    #[param(inline)]
    action: Verb,
}

/// What a create in doubt came to. Give one of the two.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Settlement {
    /// The ID of the record that it made.
    id: Option<String>,
    /// False if it made none.
    created: Option<bool>,
}

/// Retry or drop an item, or settle its create in doubt
#[utoipa::path(
    post, path = "/v1/repos/{repo}/flows/{flow}/messages/{key}/{action}", tag = "flows", params(InFlow, Action),
    request_body = Option<Settlement>, responses((status = OK, body = Done)),
)]
pub(super) async fn act_on_message(
    client: Client,
    Path(at): Path<InFlow>,
    Path(Action { key, action }): Path<Action>,
    body: Body,
) -> JsonResult<Done> {
    let action = match (action, body.json(&client.app)?) {
        (Verb::Retry, _) => MessageAction::Retry,
        (Verb::Drop, _) => MessageAction::Drop,
        (
            Verb::Settle,
            Settlement { id: id @ Some(_), created: None | Some(true) }
            | Settlement { id: id @ None, created: Some(false) },
        ) => MessageAction::Settle(id),
        (Verb::Settle, _) => {
            return Err(Problem::invalid(
                r#"say what the create came to: {"id": "THEIR ID"}, or {"created": false}"#,
            ));
        }
    };
    client
        .call(&at.repo, move |repo| repo.flows().act_on_messages(&at.flow, &[key], &action).map(|()| Done {}))
        .await
}

#[derive(Serialize, ToSchema)]
pub(super) struct Taken {
    items: usize,
}

/// Take a signed webhook
///
/// Its signature stands for a token. Its items are on disk when it is answered.
#[utoipa::path(
    post, path = "/hooks/{repo}/{flow}", tag = "flows", security(()), params(InFlow), request_body = Object,
    responses((status = OK, body = Taken)),
)]
pub(super) async fn webhook(
    State(app): State<App>,
    Path(at): Path<InFlow>,
    request: Request,
) -> JsonResult<Taken> {
    let (headers, runner) = (request.headers().clone(), app.runner.clone());
    // Anyone can call this route, and the signature is checked only after the body is read, so the limit is
    // that of one entity.
    let body = Body::within(request, app.hub.limits().entity_bytes, "entity_bytes").await?;
    let header = move |name: &str| Some(headers.get(name)?.to_str().ok()?.into());
    let client = Client { app, caller: Caller::operator("webhook").into(), limiter: None };
    match client
        .call(&at.repo, move |repo| runner.take_webhook(repo, &at.flow, &header, &body.bytes))
        .await?
        .0
    {
        Ok(items) => Ok(Json(Taken { items })),
        Err(WebhookError::Unsigned(cause)) => {
            Err(Problem::new(StatusCode::UNAUTHORIZED, "bad_signature", cause))
        }
        Err(WebhookError::Unreadable(cause)) => Err(Problem::unreadable(cause)),
        Err(WebhookError::Misconfigured(cause)) => {
            tracing::error!("a webhook cannot be checked: {cause}");
            Err(Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "misconfigured",
                "webhooks cannot be checked. The server's log says why",
            ))
        }
    }
}
