//! Routes that look up and edit cross-references.

use crosstie_hub::{Between, Page, Paging, view::CrossReferenceView};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Done;
use crate::{
    app::{Client, JsonResult},
    extract::{Body, Path, Query},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct InType {
    repo: String,
    r#type: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct IdQuery {
    /// An ID in `from`.
    id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(super) enum Found {
    One(CrossReferenceView),
    All(Page<CrossReferenceView>),
}

/// Look up one cross-reference, or without `id` list them all
#[utoipa::path(
    get, path = "/v1/repos/{repo}/cross-references/{type}", tag = "cross-references", operation_id = "cross_references",
    params(InType, Between, IdQuery, Paging), responses((status = OK, body = Found)),
)]
pub(super) async fn get(
    client: Client,
    Path(at): Path<InType>,
    Query(between): Query<Between>,
    Query(IdQuery { id }): Query<IdQuery>,
    Query(paging): Query<Paging>,
) -> JsonResult<Found> {
    client
        .call(&at.repo, move |repo| match id {
            Some(id) => repo.cross_references(&at.r#type, &between).get(&id).map(Found::One),
            None => repo.cross_references(&at.r#type, &between).list(&paging).map(Found::All),
        })
        .await
}

/// Add or replace cross-references, all or none
#[utoipa::path(
    post, path = "/v1/repos/{repo}/cross-references/{type}", tag = "cross-references", operation_id = "add_cross_references",
    params(InType, Between), request_body = Vec<CrossReferenceView>, responses((status = OK, body = Done)),
)]
pub(super) async fn add(
    client: Client,
    Path(at): Path<InType>,
    Query(between): Query<Between>,
    body: Body,
) -> JsonResult<Done> {
    let pairs: Vec<_> = body.long_json(&client.app)?;
    client
        .call(&at.repo, move |repo| repo.cross_references(&at.r#type, &between).add(&pairs).map(|()| Done {}))
        .await
}

/// Remove a cross-reference
#[utoipa::path(
    delete, path = "/v1/repos/{repo}/cross-references/{type}", tag = "cross-references", operation_id = "remove_cross_reference",
    params(InType, Between, IdQuery), responses((status = OK, body = Done)),
)]
pub(super) async fn remove(
    client: Client,
    Path(at): Path<InType>,
    Query(between): Query<Between>,
    Query(IdQuery { id }): Query<IdQuery>,
) -> JsonResult<Done> {
    let id = id.ok_or_else(|| {
        Problem::invalid("`id` is missing. Name the ID in `from` whose cross-reference is to go")
    })?;
    client
        .call(&at.repo, move |repo| repo.cross_references(&at.r#type, &between).remove(&id).map(|()| Done {}))
        .await
}
