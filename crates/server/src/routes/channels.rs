//! Routes by which a destination fetches and acknowledges its requests, and a steward acts on them.

use axum::Json;
use crosstie_hub::{
    Acknowledgement, Page, Paging, Queue, RecordQuery, Repo, RequestAction,
    view::{DeliveryView, ResendReport, WaitingRequest},
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Done, InSource, parse_wait};
use crate::{
    app::{Client, JsonResult},
    extract::{Body, Path, Query},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct FetchQuery {
    /// From 1 to 10,000. The default is 200.
    limit: Option<usize>,
    /// How many seconds to wait if there is no request.
    wait: Option<f64>,
}

/// Fetch the oldest requests that are due
///
/// Until it is acknowledged, fetching again returns the same delivery.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/channel/fetch", tag = "channels",
    params(InSource, FetchQuery), responses((status = OK, body = DeliveryView)),
)]
pub(super) async fn fetch(
    client: Client,
    Path(at): Path<InSource>,
    Query(query): Query<FetchQuery>,
) -> JsonResult<DeliveryView> {
    let (max_wait, client) =
        (parse_wait(query.wait)?, Client { limiter: Some(client.app.fetches.clone()), ..client });
    let fetch = move |repo: &Repo| repo.channel(&at.domain, &at.source).fetch(query.limit.unwrap_or(200));
    client.poll(&at.repo, max_wait, fetch, |found| found.delivery.is_some()).await.map(Json)
}

/// Acknowledge a delivery
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/channel/ack", tag = "channels",
    params(InSource), request_body = Acknowledgement, responses((status = OK, body = Done)),
)]
pub(super) async fn acknowledge(client: Client, Path(at): Path<InSource>, body: Body) -> JsonResult<Done> {
    let acknowledgement = body.long_json(&client.app)?;
    client
        .call(&at.repo, move |repo| {
            repo.channel(&at.domain, &at.source).acknowledge(acknowledgement).map(|_| Done {})
        })
        .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct InState {
    /// Without it, each state in turn.
    #[param(inline)]
    state: Option<Queue>,
}

/// List requests, with what each waits for
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/channel/requests", tag = "channels",
    params(InSource, InState, Paging), responses((status = OK, body = Page<WaitingRequest>)),
)]
pub(super) async fn requests(
    client: Client,
    Path(at): Path<InSource>,
    Query(InState { state }): Query<InState>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<WaitingRequest>> {
    client.call(&at.repo, move |repo| repo.channel(&at.domain, &at.source).requests(state, &paging)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Action {
    record: String,
    #[param(inline)]
    action: RequestAction,
}

/// Release, retry, drop or resend a record's request
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/channel/requests/{record}/{action}",
    tag = "channels", params(InSource, Action), responses((status = OK, body = Done)),
)]
pub(super) async fn act_on_request(
    client: Client,
    Path(at): Path<InSource>,
    Path(Action { record, action }): Path<Action>,
) -> JsonResult<Done> {
    client
        .call(&at.repo, move |repo| {
            repo.channel(&at.domain, &at.source).act_on_request(&record, action).map(|()| Done {})
        })
        .await
}

/// Send every record that a query selects to this source again
///
/// An empty query selects every live record.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/channel/resend", tag = "channels",
    params(InSource), request_body = RecordQuery, responses((status = OK, body = ResendReport)),
)]
pub(super) async fn resend_all(
    client: Client,
    Path(at): Path<InSource>,
    body: Body,
) -> JsonResult<ResendReport> {
    let query = body.json(&client.app)?;
    client
        .scanning()
        .call(&at.repo, move |repo| repo.channel(&at.domain, &at.source).resend_all(&query))
        .await
}
