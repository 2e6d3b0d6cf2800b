use axum::extract::State;
use crosstie_hub::{
    EntryQuery, Page, Paging, Resolution,
    view::{EntryView, JsonFields, ResultView},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, InDomain, InRepo};
use crate::{
    app::{Answer, App},
    extract::{Body, Path, Query},
    problem::Problem,
};

/// List quarantine entries, oldest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/quarantine", tag = "quarantine", params(InDomain, EntryQuery, Paging),
    responses((status = OK, body = Page<EntryView>)),
)]
pub(super) async fn entries(
    State(app): State<App>,
    Path(at): Path<InDomain>,
    Query(query): Query<EntryQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<EntryView>> {
    app.call(&at.repo, move |repo| repo.quarantine(&at.domain, &query, &paging)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edits {
    /// Laid over the entity. Null removes a field that the model lacks.
    #[schema(value_type = Option<Object>)]
    fields: Option<JsonFields>,
}

/// Try an entry's entity again, as it is or with edited fields
#[utoipa::path(
    post, path = "/v1/repos/{repo}/quarantine/{id}/resubmit", tag = "quarantine", params(InRepo, Id),
    request_body = Option<Edits>, responses((status = OK, body = ResultView)),
)]
pub(super) async fn resubmit(
    State(app): State<App>,
    Path(at): Path<InRepo>,
    Path(Id { id }): Path<Id>,
    body: Body,
) -> Answer<ResultView> {
    let limit = app.hub.limits().entity_bytes;
    if body.0.len() > limit {
        return Err(Problem::over_limit(format!(
            "the edits are over the limit entity_bytes ({limit}). Shorten them"
        )));
    }
    let edits = body.json::<Edits>()?.fields.unwrap_or_default().into();
    app.call(&at.repo, move |repo| repo.resubmit(&id, &edits)).await
}

#[derive(Serialize, ToSchema)]
pub(super) struct Closed {
    resolution: Resolution,
}

/// Close an entry without incorporating its entity
#[utoipa::path(
    post, path = "/v1/repos/{repo}/quarantine/{id}/delete", tag = "quarantine", params(InRepo, Id),
    responses((status = OK, body = Closed)),
)]
pub(super) async fn discard(
    State(app): State<App>,
    Path(at): Path<InRepo>,
    Path(Id { id }): Path<Id>,
) -> Answer<Closed> {
    app.call(&at.repo, move |repo| repo.discard(&id).map(|()| Closed { resolution: Resolution::Deleted }))
        .await
}
