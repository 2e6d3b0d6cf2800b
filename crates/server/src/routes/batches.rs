//! Routes that send entities in, and tell what became of them.

use std::time::Duration;

use axum::{
    Json,
    extract::{FromRequest, Request},
    http::{HeaderMap, StatusCode, header},
};
use crosstie_connect::files::{BodyFormat, read_body};
use crosstie_hub::{
    JournalQuery, Page, Paging, Submission,
    view::{BatchState, BatchSummary, BatchView, TransactionView},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Id, InRepo, InSource, Wait};
use crate::{
    app::{Client, JsonResult, blocking},
    extract::{Body, Path, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct StagingQuery {
    /// Puts the batch in this staging area. It gets the outcomes that it would have had, and changes nothing.
    staging: Option<String>,
}

/// Send a batch of entities
///
/// It is on disk before it is answered. Each entity is `id`, its fields, and perhaps `_op`, `_record`, `_merged_into` and `_at`.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/batches", tag = "batches",
    params(InSource, Wait, StagingQuery, ("Idempotency-Key" = Option<String>, Header, description = "Makes it safe to send again")),
    request_body(content((Vec<Object> = "application/json"), (String = "application/x-ndjson"), (String = "text/csv"))),
    responses((status = ACCEPTED, body = BatchView), (status = OK, body = BatchView, description = "With `wait`, once it is done")),
)]
pub(super) async fn submit(
    client: Client,
    Path(at): Path<InSource>,
    Query(Wait { wait }): Query<Wait>,
    Query(StagingQuery { staging }): Query<StagingQuery>,
    request: Request,
) -> Result<(StatusCode, Json<BatchView>), Problem> {
    let (headers, app, repo) = (request.headers(), &client.app, client.repo(&at.repo));
    repo.check_may_send(&at.source)?;
    let (format, limits) = (format_of(headers)?, app.hub.limits());
    let key = headers.get("idempotency-key").map(|key| key.to_str().map(String::from)).transpose();
    let key =
        key.map_err(|_| Problem::unreadable("the Idempotency-Key is not printable ASCII. A UUID will do"))?;
    let Body { bytes: body, reservation } = Body::from_request(request, app).await?;
    let held = reservation.clone();
    let mut batch = blocking(move || -> Result<_, Problem> {
        let _held = held;
        let deployed = repo.model()?;
        let (domain, source) = deployed.contributor(&at.domain, &at.source)?;
        let entities = read_body(&body, format, (domain, &source.locale), &limits)?;
        drop(body);
        let submission =
            Submission { entities, idempotency_key: key.filter(|key| !key.is_empty()), is_awaited: wait };
        Ok(match staging {
            Some(area) => repo.staging(&at.domain, &at.source).area(&area).add(submission)?,
            None => repo.intake(&at.domain, &at.source).submit(submission)?,
        })
    })
    .await?;
    reservation.release();
    if wait && batch.summary.state != BatchState::Done {
        // If the wait fails, answer 202 all the same. The batch is stored, and an error would make its sender
        // think that it is not.
        batch = wait_for_batch(&client, &at.repo, batch.summary.id.clone())
            .await
            .map_or(batch, |Json(done)| done);
    }
    Ok((
        if wait && batch.summary.state == BatchState::Done { StatusCode::OK } else { StatusCode::ACCEPTED },
        Json(batch),
    ))
}

fn format_of(headers: &HeaderMap) -> Result<BodyFormat, Problem> {
    let given = headers
        .get(header::CONTENT_TYPE)
        .map_or("application/json", |value| value.to_str().unwrap_or_default());
    match given.split(';').next().unwrap_or_default().trim().to_lowercase().as_str() {
        "application/json" => Ok(BodyFormat::Json),
        "application/x-ndjson" | "application/ndjson" | "application/jsonl" | "application/x-jsonlines" => {
            Ok(BodyFormat::JsonLines)
        }
        "text/csv" | "text/tab-separated-values" => Ok(BodyFormat::Csv),
        other => Err(Problem::unreadable(format!(
            "the Content-Type is {other:?}. Send application/json, application/x-ndjson or text/csv"
        ))),
    }
}

async fn wait_for_batch(client: &Client, repo: &str, id: String) -> JsonResult<BatchView> {
    let asked = id.clone();
    client.poll(repo, Duration::MAX, move |repo| repo.journal().is_batch_done(&asked), |&done| done).await?;
    client.call(repo, move |repo| repo.journal().batch(&id)).await
}

#[derive(Serialize, ToSchema)]
pub(super) struct Cancelled {
    /// Their IDs.
    batches: Vec<String>,
}

/// Cancel the source's queued batches
///
/// Their entities are dropped. A batch that has been started is finished.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/batches/cancel", tag = "batches",
    params(InSource), responses((status = OK, body = Cancelled)),
)]
pub(super) async fn cancel(client: Client, Path(at): Path<InSource>) -> JsonResult<Cancelled> {
    client
        .call(&at.repo, move |repo| {
            Ok(Cancelled { batches: repo.intake(&at.domain, &at.source).cancel_batches()? })
        })
        .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Swap {
    /// The entity's new ID.
    entity_id: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Swapped {
    record: String,
}

/// Give an entity's link another ID
///
/// The batches that the source has sent so far are processed first.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/entities/{id}/swap", tag = "batches",
    params(InSource, Id), request_body = Swap, responses((status = OK, body = Swapped)),
)]
pub(super) async fn swap(
    client: Client,
    Path(at): Path<InSource>,
    Path(Id { id }): Path<Id>,
    body: Body,
) -> JsonResult<Swapped> {
    let Swap { entity_id } = body.json(&client.app)?;
    client
        .call(&at.repo, move |repo| {
            Ok(Swapped { record: repo.intake(&at.domain, &at.source).swap_entity_id(&id, &entity_id)? })
        })
        .await
}

/// Read a batch, with each entity's first outcome
#[utoipa::path(
    get, path = "/v1/repos/{repo}/batches/{id}", tag = "batches", params(InRepo, Id, Wait),
    responses((status = OK, body = BatchView)),
)]
pub(super) async fn batch(
    client: Client,
    Path(at): Path<InRepo>,
    Path(Id { id }): Path<Id>,
    Query(Wait { wait }): Query<Wait>,
) -> JsonResult<BatchView> {
    if wait {
        wait_for_batch(&client, &at.repo, id).await
    } else {
        client.call(&at.repo, move |repo| repo.journal().batch(&id)).await
    }
}

/// Follow one entity to its latest outcome
#[utoipa::path(
    get, path = "/v1/repos/{repo}/transactions/{id}", tag = "batches", params(InRepo, Id),
    responses((status = OK, body = TransactionView)),
)]
pub(super) async fn transaction(
    client: Client,
    Path(at): Path<InRepo>,
    Path(Id { id }): Path<Id>,
) -> JsonResult<TransactionView> {
    client.call(&at.repo, move |repo| repo.journal().transaction(&id)).await
}

/// List batches, newest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/batches", tag = "batches",
    params(InRepo, JournalQuery, Paging), responses((status = OK, body = Page<BatchSummary>)),
)]
pub(super) async fn batches(
    client: Client,
    Path(at): Path<InRepo>,
    Query(query): Query<JournalQuery>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<BatchSummary>> {
    client.call(&at.repo, move |repo| repo.journal().batches(&query, &paging)).await
}

/// List transactions, newest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/transactions", tag = "batches",
    params(InRepo, JournalQuery, Paging), responses((status = OK, body = Page<TransactionView>)),
)]
pub(super) async fn transactions(
    client: Client,
    Path(at): Path<InRepo>,
    Query(query): Query<JournalQuery>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<TransactionView>> {
    client.call(&at.repo, move |repo| repo.journal().transactions(&query, &paging)).await
}
