use std::time::Duration;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
};
use crosstie_connect::files::{BodyFormat, read_body};
use crosstie_hub::{
    Submission,
    view::{BatchState, BatchView, TransactionView},
};

use super::{Id, InRepo, InSource, Wait};
use crate::{
    app::{Answer, App, blocking},
    extract::{Body, Path, Query},
    problem::Problem,
};

const LARGE_BODY: usize = 1 << 20;

/// Send a batch of entities
///
/// It is on disk before it is answered. Each entity is `id`, its fields, and perhaps `_op`, `_record` and `_at`.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/batches", tag = "batches",
    params(InSource, Wait, ("Idempotency-Key" = Option<String>, Header, description = "Makes it safe to send again")),
    request_body(content((Vec<Object> = "application/json"), (String = "application/x-ndjson"), (String = "text/csv"))),
    responses((status = ACCEPTED, body = BatchView), (status = OK, body = BatchView, description = "With `wait`, once it is done")),
)]
pub(super) async fn submit(
    State(app): State<App>,
    Path(at): Path<InSource>,
    Query(Wait { wait }): Query<Wait>,
    headers: HeaderMap,
    Body(body): Body,
) -> Result<(StatusCode, Json<BatchView>), Problem> {
    let (format, limits, repo) = (format_of(&headers)?, app.hub.limits(), app.hub.repo(&at.repo));
    let key = headers.get("idempotency-key").map(|key| key.to_str().map(String::from)).transpose();
    let key =
        key.map_err(|_| Problem::unreadable("the Idempotency-Key is not printable ASCII. A UUID will do"))?;
    let turn =
        if body.len() > LARGE_BODY { app.large_bodies.clone().acquire_owned().await.ok() } else { None };
    let mut batch = blocking(move || -> Result<_, Problem> {
        let _turn = turn;
        let entities =
            read_body(&body, format, repo.model()?.contributor(&at.domain, &at.source)?.0, &limits)?;
        drop(body);
        let submission =
            Submission { entities, idempotency_key: key.filter(|key| !key.is_empty()), is_awaited: wait };
        Ok(repo.submit(&at.domain, &at.source, submission)?)
    })
    .await?;
    if wait && batch.state != BatchState::Done {
        // The batch has been accepted, and an error now would have its sender think otherwise.
        batch = awaited(&app, &at.repo, batch.id.clone()).await.map_or(batch, |Json(done)| done);
    }
    Ok((
        if wait && batch.state == BatchState::Done { StatusCode::OK } else { StatusCode::ACCEPTED },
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

async fn awaited(app: &App, repo: &str, id: String) -> Answer<BatchView> {
    let asked = id.clone();
    app.poll(repo, Duration::MAX, move |repo| repo.is_batch_done(&asked), |&done| done).await?;
    app.call(repo, move |repo| repo.batch(&id)).await
}

/// Read a batch, with each entity's first outcome
#[utoipa::path(
    get, path = "/v1/repos/{repo}/batches/{id}", tag = "batches", params(InRepo, Id, Wait),
    responses((status = OK, body = BatchView)),
)]
pub(super) async fn batch(
    State(app): State<App>,
    Path(at): Path<InRepo>,
    Path(Id { id }): Path<Id>,
    Query(Wait { wait }): Query<Wait>,
) -> Answer<BatchView> {
    if wait {
        awaited(&app, &at.repo, id).await
    } else {
        app.call(&at.repo, move |repo| repo.batch(&id)).await
    }
}

/// Follow one entity to its latest outcome
#[utoipa::path(
    get, path = "/v1/repos/{repo}/transactions/{id}", tag = "batches", params(InRepo, Id),
    responses((status = OK, body = TransactionView)),
)]
pub(super) async fn transaction(
    State(app): State<App>,
    Path(at): Path<InRepo>,
    Path(Id { id }): Path<Id>,
) -> Answer<TransactionView> {
    app.call(&at.repo, move |repo| repo.transaction(&id)).await
}
