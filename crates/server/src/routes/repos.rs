//! Routes for a repository as a whole: its model, its status and the states of its sources.

use std::time::Duration;

use axum::{Json, http::StatusCode};
use crosstie_hub::{
    Deploy, Page, Repo, SourceState,
    view::{Plan, Status},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{InRepo, InSource, Wait};
use crate::{
    app::{Client, JsonResult},
    extract::{Body, Path, Query},
    problem::Problem,
};

/// List the repositories that the token is for
#[utoipa::path(get, path = "/v1/repos", tag = "model", responses((status = OK, body = Page<String>)))]
pub(super) async fn list(client: Client) -> JsonResult<Page<String>> {
    client.call_hub(|hub, caller| Ok(Page { items: hub.repositories_for(caller)?, next: None })).await
}

#[derive(Serialize, ToSchema)]
pub(super) struct ModelText {
    version: u32,
    /// As it was deployed.
    text: String,
}

/// Read the deployed model
#[utoipa::path(get, path = "/v1/repos/{repo}/model", tag = "model", params(InRepo), responses((status = OK, body = ModelText)))]
pub(super) async fn model(client: Client, Path(at): Path<InRepo>) -> JsonResult<ModelText> {
    let Json(deployed) = client.call(&at.repo, Repo::model_to_show).await?;
    Ok(Json(ModelText { version: deployed.version(), text: deployed.text.clone() }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct DeployQuery {
    /// Only plans.
    dry_run: Option<bool>,
    /// Confirms the plan's `losses`.
    allow_data_loss: Option<bool>,
}

/// Deploy a model, and make the repository if it is new
#[utoipa::path(
    put, path = "/v1/repos/{repo}/model", tag = "model", params(InRepo, DeployQuery),
    request_body(content((String = "application/yaml"), (Object = "application/json"))),
    responses((status = OK, body = Plan)),
)]
pub(super) async fn deploy(
    client: Client,
    Path(at): Path<InRepo>,
    Query(query): Query<DeployQuery>,
    Body { bytes: body, .. }: Body,
) -> JsonResult<Plan> {
    let text = String::from_utf8(body)
        .map_err(|error| Problem::unreadable(format!("the model is not text: {error}. Send it as UTF-8")))?;
    let how =
        Deploy { dry_run: query.dry_run == Some(true), allow_data_loss: query.allow_data_loss == Some(true) };
    client.call(&at.repo, move |repo| repo.deployer().deploy(&text, how)).await
}

/// Count what each domain holds, and what waits in it
#[utoipa::path(get, path = "/v1/repos/{repo}/status", tag = "model", params(InRepo, Wait), responses((status = OK, body = Status)))]
pub(super) async fn status(
    client: Client,
    Path(at): Path<InRepo>,
    Query(query): Query<Wait>,
) -> JsonResult<Status> {
    if query.wait && !client.poll(&at.repo, Duration::MAX, |repo| repo.work().is_idle(), |&idle| idle).await?
    {
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "stopping",
            "this node is stopping. Ask again",
        ));
    }
    client.call(&at.repo, |repo| repo.monitor().status()).await
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewState {
    state: SourceState,
}

/// Make a source active, loading or paused
#[utoipa::path(
    put, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/state", tag = "model", params(InSource),
    request_body = NewState, responses((status = OK, body = NewState)),
)]
pub(super) async fn set_state(client: Client, Path(at): Path<InSource>, body: Body) -> JsonResult<NewState> {
    let new: NewState = body.json(&client.app)?;
    client
        .call(&at.repo, move |repo| repo.intake(&at.domain, &at.source).set_state(new.state).map(|()| new))
        .await
}
