use axum::extract::State;
use crosstie_hub::{
    Page, Paging, RecordQuery,
    view::{ConflictView, DisputeView, RecordView, Story, VersionView},
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Id, InDomain, InSource};
use crate::{
    app::{Answer, App},
    extract::{Path, Query},
};

/// List records, oldest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/records", tag = "records", params(InDomain, RecordQuery, Paging),
    responses((status = OK, body = Page<RecordView>)),
)]
pub(super) async fn records(
    State(app): State<App>,
    Path(at): Path<InDomain>,
    Query(query): Query<RecordQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<RecordView>> {
    app.call(&at.repo, move |repo| repo.records(&at.domain, &query, &paging)).await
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
    State(app): State<App>,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    Query(AsOf { as_of }): Query<AsOf>,
) -> Answer<RecordView> {
    app.call(&at.repo, move |repo| repo.record(&at.domain, &id, as_of.as_deref())).await
}

/// List a record's versions, oldest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/records/{id}/history", tag = "records", params(InDomain, Id, Paging),
    responses((status = OK, body = Page<VersionView>)),
)]
pub(super) async fn history(
    State(app): State<App>,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    Query(paging): Query<Paging>,
) -> Answer<Page<VersionView>> {
    app.call(&at.repo, move |repo| repo.history(&at.domain, &id, &paging)).await
}

/// Read the record that an entity is linked to
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/entities/{id}", tag = "records",
    params(InSource, Id), responses((status = OK, body = RecordView)),
)]
pub(super) async fn entity(
    State(app): State<App>,
    Path(at): Path<InSource>,
    Path(Id { id }): Path<Id>,
) -> Answer<RecordView> {
    app.call(&at.repo, move |repo| repo.linked_record(&at.domain, &at.source, &id)).await
}

/// Explain an entity
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/entities/{id}/story", tag = "records",
    params(InSource, Id), responses((status = OK, body = Story)),
)]
pub(super) async fn story(
    State(app): State<App>,
    Path(at): Path<InSource>,
    Path(Id { id }): Path<Id>,
) -> Answer<Story> {
    app.call(&at.repo, move |repo| repo.explain(&at.domain, &at.source, &id)).await
}

/// List the edits that were replaced before their own source had seen the other's
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/conflicts", tag = "records", params(InDomain, Paging),
    responses((status = OK, body = Page<ConflictView>)),
)]
pub(super) async fn conflicts(
    State(app): State<App>,
    Path(at): Path<InDomain>,
    Query(paging): Query<Paging>,
) -> Answer<Page<ConflictView>> {
    app.call(&at.repo, move |repo| repo.conflicts(&at.domain, &paging)).await
}

/// List the fields that a source will not hold as they are sent
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/disputes", tag = "records", params(InDomain, Paging),
    responses((status = OK, body = Page<DisputeView>)),
)]
pub(super) async fn disputes(
    State(app): State<App>,
    Path(at): Path<InDomain>,
    Query(paging): Query<Paging>,
) -> Answer<Page<DisputeView>> {
    app.call(&at.repo, move |repo| repo.disputes(&at.domain, &paging)).await
}
