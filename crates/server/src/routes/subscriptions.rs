//! Routes for both ends of a subscription: the publisher's feed and extracts, and the subscriber's controls.

use axum::{Json, http::StatusCode};
use crosstie_hub::{
    Enquiry, Extract, Paging, PostedEvent, PublishedId, Repo,
    view::{AcceptedEvents, EventPage, SubscribeResult, SubscriptionView},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::IntoParams;

use super::{InRepo, parse_wait};
use crate::{
    app::{Client, JsonResult, blocking},
    extract::{Body, Path, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct LongPoll {
    /// How many seconds to wait if there is no event.
    wait: Option<f64>,
}

/// List events, in the order of their commits
///
/// The cursor `latest` stands for the end of the feed. One that is past retention is a 410.
#[utoipa::path(
    get, path = "/v1/repos/{repo}/events", tag = "subscriptions", params(InRepo, Paging, LongPoll),
    responses((status = OK, body = EventPage)),
)]
pub(super) async fn events(
    client: Client,
    Path(at): Path<InRepo>,
    Query(paging): Query<Paging>,
    Query(LongPoll { wait }): Query<LongPoll>,
) -> JsonResult<EventPage> {
    let (max_wait, limit) = (parse_wait(wait)?, paging.limit);
    let has_news = |page: &EventPage| !page.items.is_empty() || page.behind > 0;
    let Json(first) = client.call(&at.repo, move |repo| repo.publishing().events(&paging)).await?;
    if has_news(&first) || max_wait.is_zero() {
        return Ok(Json(first));
    }
    // Poll from the cursor that the first call returned. `latest` would move with each commit, and skip the
    // very events that we wait for.
    let paging = Paging { limit, cursor: Some(first.next) };
    client
        .poll(&at.repo, max_wait, move |repo: &Repo| repo.publishing().events(&paging), has_news)
        .await
        .map(Json)
}

/// Read many records as a subscriber does
///
/// It changes nothing. Each domain is checked against the token, and one that is refused stops no other.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/extract", tag = "subscriptions", params(InRepo),
    request_body = Enquiry, responses((status = OK, body = Extract)),
)]
pub(super) async fn extract(client: Client, Path(at): Path<InRepo>, body: Body) -> JsonResult<Extract> {
    let (enquiry, client) =
        (body.json(&client.app)?, Client { limiter: Some(client.app.reads.clone()), ..client });
    client.call(&at.repo, move |repo| repo.publishing().extract(&enquiry)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct InSubscription {
    repo: String,
    name: String,
}

/// Show a subscription's position, lag, counts and last error
#[utoipa::path(
    get, path = "/v1/repos/{repo}/subscriptions/{name}", tag = "subscriptions", params(InSubscription),
    responses((status = OK, body = SubscriptionView)),
)]
pub(super) async fn show(client: Client, Path(at): Path<InSubscription>) -> JsonResult<SubscriptionView> {
    client.call(&at.repo, move |repo| repo.subscription(&at.name).status()).await
}

/// Post a publisher's events, in any order
#[utoipa::path(
    post, path = "/v1/repos/{repo}/subscriptions/{name}/events", tag = "subscriptions", params(InSubscription),
    request_body = Vec<PostedEvent>, responses((status = ACCEPTED, body = AcceptedEvents)),
)]
pub(super) async fn post_events(
    client: Client,
    Path(at): Path<InSubscription>,
    body: Body,
) -> Result<(StatusCode, Json<AcceptedEvents>), Problem> {
    let repo = client.repo(&at.repo);
    repo.check_may_send(&at.name)?;
    let post = move || {
        let read = |(index, event): (usize, Box<RawValue>)| {
            serde_json::from_str(event.get()).map_err(|error| {
                Problem::invalid(format!("no event was stored, because the one at index {index} is not a type, a domain and a record: {error}"))
            })
        };
        let events = body
            .long_json::<Vec<_>>(&client.app)?
            .into_iter()
            .enumerate()
            .map(read)
            .collect::<Result<Vec<_>, _>>()?;
        Ok::<_, Problem>(repo.subscription(&at.name).post_events(&events)?)
    };
    Ok((StatusCode::ACCEPTED, Json(blocking(post).await?)))
}

/// Import one of the publisher's records, whatever the filter and the action say
#[utoipa::path(
    post, path = "/v1/repos/{repo}/subscriptions/{name}/subscribe", tag = "subscriptions", params(InSubscription),
    request_body = PublishedId, responses((status = OK, body = SubscribeResult)),
)]
pub(super) async fn subscribe(
    client: Client,
    Path(at): Path<InSubscription>,
    body: Body,
) -> JsonResult<SubscribeResult> {
    let record = body.json(&client.app)?;
    client.call(&at.repo, move |repo| repo.subscription(&at.name).subscribe(&record)).await
}

/// Drop the link to one of the publisher's records, and keep it out
#[utoipa::path(
    post, path = "/v1/repos/{repo}/subscriptions/{name}/unsubscribe", tag = "subscriptions", params(InSubscription),
    request_body = PublishedId, responses((status = OK, body = SubscribeResult)),
)]
pub(super) async fn unsubscribe(
    client: Client,
    Path(at): Path<InSubscription>,
    body: Body,
) -> JsonResult<SubscribeResult> {
    let record = body.json(&client.app)?;
    client.call(&at.repo, move |repo| repo.subscription(&at.name).unsubscribe(&record)).await
}
