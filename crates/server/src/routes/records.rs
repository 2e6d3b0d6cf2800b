//! Routes that read records, with their history, origins, conflicts and disputes.

use crosstie_hub::{
    CountedPage, Page, Paging, RecordParameters, RecordQuery, RelationshipQuery,
    view::{
        ConflictView, DisputeView, EntityExplanation, Origins, RecordView, ReferrerView, RelationshipView,
        VersionView,
    },
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Id, InDomain, InSource, stewardship::Versioned};
use crate::{
    app::{Client, JsonResult},
    extract::{Body, Path, Query},
    problem::Problem,
};

/// List or search records
///
/// A page may be short and still have a `next`.
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/records", tag = "records", params(InDomain, RecordParameters, Paging),
    responses((status = OK, body = Page<RecordView>)),
)]
pub(super) async fn records(
    client: Client,
    Path(at): Path<InDomain>,
    Query(query): Query<RecordParameters>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<RecordView>> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).list(&query.into(), &paging)).await
}

/// Find, sort and count records by criteria
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/records/query", tag = "records", params(InDomain, Paging),
    request_body = RecordQuery, responses((status = OK, body = CountedPage<RecordView>)),
)]
pub(super) async fn query(
    client: Client,
    Path(at): Path<InDomain>,
    Query(paging): Query<Paging>,
    body: Body,
) -> JsonResult<CountedPage<RecordView>> {
    let query = body.json(&client.app)?;
    client.scanning().call(&at.repo, move |repo| repo.records(&at.domain).list_counted(&query, &paging)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct AsOf {
    /// Shows the fields as they were at this RFC 3339 time.
    as_of: Option<String>,
}

/// Read a record
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/records/{id}", tag = "records", params(InDomain, Id, AsOf),
    responses((status = OK, body = RecordView)),
)]
pub(super) async fn record(
    client: Client,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    Query(AsOf { as_of }): Query<AsOf>,
) -> Result<Versioned, Problem> {
    client
        .call(&at.repo, move |repo| repo.records(&at.domain).get(&id, as_of.as_deref()))
        .await
        .map(Versioned)
}

/// List a record's versions, oldest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/records/{id}/history", tag = "records", params(InDomain, Id, Paging),
    responses((status = OK, body = Page<VersionView>)),
)]
pub(super) async fn history(
    client: Client,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<VersionView>> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).history(&id, &paging)).await
}

/// Read the record that an entity is linked to
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/entities/{id}", tag = "records",
    params(InSource, Id), responses((status = OK, body = RecordView)),
)]
pub(super) async fn entity(
    client: Client,
    Path(at): Path<InSource>,
    Path(Id { id }): Path<Id>,
) -> Result<Versioned, Problem> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).linked(&at.source, &id)).await.map(Versioned)
}

/// Explain an entity
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/entities/{id}/story", tag = "records",
    params(InSource, Id), responses((status = OK, body = EntityExplanation)),
)]
pub(super) async fn story(
    client: Client,
    Path(at): Path<InSource>,
    Path(Id { id }): Path<Id>,
) -> JsonResult<EntityExplanation> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).explain(&at.source, &id)).await
}

/// List the values that were replaced or not taken, although a user may have meant them
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/conflicts", tag = "records", params(InDomain, Paging),
    responses((status = OK, body = Page<ConflictView>)),
)]
pub(super) async fn conflicts(
    client: Client,
    Path(at): Path<InDomain>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<ConflictView>> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).conflicts(&paging)).await
}

/// List the fields that a source will not hold as they are sent
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/disputes", tag = "records", params(InDomain, Paging),
    responses((status = OK, body = Page<DisputeView>)),
)]
pub(super) async fn disputes(
    client: Client,
    Path(at): Path<InDomain>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<DisputeView>> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).disputes(&paging)).await
}

/// Tell where each field's value came from, and what each source holds
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/records/{id}/origins", tag = "records",
    params(InDomain, Id), responses((status = OK, body = Origins)),
)]
pub(super) async fn origins(
    client: Client,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
) -> JsonResult<Origins> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).origins(&id)).await
}

/// List the records that refer to this one
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/records/{id}/referrers", tag = "records",
    params(InDomain, Id, Paging), responses((status = OK, body = Page<ReferrerView>)),
)]
pub(super) async fn referrers(
    client: Client,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<ReferrerView>> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).referrers(&id, &paging)).await
}

/// List the live relationships that start or end at this record
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/records/{id}/relationships", tag = "records",
    params(InDomain, Id, RelationshipQuery, Paging), responses((status = OK, body = Page<RelationshipView>)),
)]
pub(super) async fn relationships(
    client: Client,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    Query(query): Query<RelationshipQuery>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<RelationshipView>> {
    client.call(&at.repo, move |repo| repo.records(&at.domain).relationships(&id, &query, &paging)).await
}
