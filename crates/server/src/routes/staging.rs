//! Routes for staging areas. The route for batches, with `?staging=`, is what fills one.

use crosstie_hub::{Page, view::AreaView};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Done, InSource};
use crate::{
    app::{Client, JsonResult},
    extract::Path,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Area {
    area: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Committed {
    /// The IDs of the batches that are now queued.
    batches: Vec<String>,
}

/// List a source's staging areas
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/staging", tag = "staging",
    params(InSource), responses((status = OK, body = Page<AreaView>)),
)]
pub(super) async fn areas(client: Client, Path(at): Path<InSource>) -> JsonResult<Page<AreaView>> {
    client
        .call(&at.repo, move |repo| {
            repo.staging(&at.domain, &at.source).areas().map(|items| Page { items, next: None })
        })
        .await
}

/// Read a staging area
///
/// Each of its batches can be read as any other, with its results.
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/staging/{area}", tag = "staging",
    params(InSource, Area), responses((status = OK, body = AreaView)),
)]
pub(super) async fn area(
    client: Client,
    Path(at): Path<InSource>,
    Path(Area { area }): Path<Area>,
) -> JsonResult<AreaView> {
    client.call(&at.repo, move |repo| repo.staging(&at.domain, &at.source).area(&area).summary()).await
}

/// Try all of an area's batches again, in order
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/staging/{area}/run", tag = "staging",
    params(InSource, Area), responses((status = OK, body = AreaView)),
)]
pub(super) async fn run_area(
    client: Client,
    Path(at): Path<InSource>,
    Path(Area { area }): Path<Area>,
) -> JsonResult<AreaView> {
    client.call(&at.repo, move |repo| repo.staging(&at.domain, &at.source).area(&area).run()).await
}

/// Queue an area's batches, and remove it
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/staging/{area}/commit", tag = "staging",
    params(InSource, Area), responses((status = OK, body = Committed)),
)]
pub(super) async fn commit_area(
    client: Client,
    Path(at): Path<InSource>,
    Path(Area { area }): Path<Area>,
) -> JsonResult<Committed> {
    client
        .call(&at.repo, move |repo| {
            repo.staging(&at.domain, &at.source).area(&area).commit().map(|batches| Committed { batches })
        })
        .await
}

/// Remove an area and its batches
#[utoipa::path(
    delete, path = "/v1/repos/{repo}/domains/{domain}/sources/{source}/staging/{area}", tag = "staging",
    params(InSource, Area), responses((status = OK, body = Done)),
)]
pub(super) async fn delete_area(
    client: Client,
    Path(at): Path<InSource>,
    Path(Area { area }): Path<Area>,
) -> JsonResult<Done> {
    client
        .call(&at.repo, move |repo| {
            repo.staging(&at.domain, &at.source).area(&area).delete().map(|()| Done {})
        })
        .await
}
