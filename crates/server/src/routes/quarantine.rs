//! Routes that list and resolve quarantine entries.

use std::time::Duration;

use crosstie_hub::{
    EntryAction, EntryQuery, Page, Paging,
    view::{BulkReport, EntryResult, EntryView, JsonFields},
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{Id, InDomain, InRepo};
use crate::{
    app::{Client, JsonResult},
    extract::{Body, Path, Query},
    problem::Problem,
};

const TIME_PER_REQUEST: Duration = Duration::from_secs(5);

/// List quarantine entries, oldest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/domains/{domain}/quarantine", tag = "quarantine", params(InDomain, EntryQuery, Paging),
    responses((status = OK, body = Page<EntryView>)),
)]
pub(super) async fn entries(
    client: Client,
    Path(at): Path<InDomain>,
    Query(query): Query<EntryQuery>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<EntryView>> {
    client.call(&at.repo, move |repo| repo.quarantine().list(&at.domain, &query, &paging)).await
}

/// Read a quarantine entry
#[utoipa::path(
    get, path = "/v1/repos/{repo}/quarantine/{id}", tag = "quarantine",
    params(InRepo, Id), responses((status = OK, body = EntryView)),
)]
pub(super) async fn entry(
    client: Client,
    Path(at): Path<InRepo>,
    Path(Id { id }): Path<Id>,
) -> JsonResult<EntryView> {
    client.call(&at.repo, move |repo| repo.quarantine().entry(&id)).await
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Resubmit,
    Link,
    Create,
    Restore,
    Approve,
    Reject,
    Delete,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Action {
    #[param(inline)]
    action: Verb,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ruling {
    /// For `resubmit`: laid over the entity. Null removes a field that the model lacks.
    #[schema(value_type = Option<Object>)]
    fields: Option<JsonFields>,
    /// For `link`: the record's ID.
    record: Option<String>,
}

impl Action {
    fn with(self, Ruling { fields, record }: Ruling) -> Result<EntryAction, Problem> {
        Ok(match (self.action, fields, record) {
            (Verb::Resubmit, fields, None) => EntryAction::Resubmit(fields.unwrap_or_default().into()),
            (Verb::Link, None, Some(record)) => EntryAction::Link(record),
            (Verb::Create, None, None) => EntryAction::Create,
            (Verb::Restore, None, None) => EntryAction::Restore,
            (Verb::Approve, None, None) => EntryAction::Approve,
            (Verb::Reject, None, None) => EntryAction::Reject,
            (Verb::Delete, None, None) => EntryAction::Delete,
            _ => {
                return Err(Problem::invalid(
                    "`link` needs `record`, `resubmit` may take `fields`, and the others take nothing",
                ));
            }
        })
    }
}

/// Resolve an entry
#[utoipa::path(
    post, path = "/v1/repos/{repo}/quarantine/{id}/{action}", tag = "quarantine",
    params(InRepo, Id, Action), request_body = Option<Ruling>, responses((status = OK, body = EntryResult)),
)]
pub(super) async fn act_on_entry(
    client: Client,
    Path(at): Path<InRepo>,
    Path(Id { id }): Path<Id>,
    Path(action): Path<Action>,
    body: Body,
) -> JsonResult<EntryResult> {
    let action = action.with(body.json(&client.app)?)?;
    client.call(&at.repo, move |repo| repo.quarantine().act(&id, &action)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct CursorQuery {
    /// The `next` of the call before.
    cursor: Option<String>,
}

/// Resolve every open entry that a filter finds
///
/// It works for about five seconds, and says how far it came. Repeat it with `cursor` until `next` is null.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/quarantine/{action}", tag = "quarantine",
    params(InDomain, Action, EntryQuery, CursorQuery), request_body = Option<Ruling>,
    responses((status = OK, body = BulkReport)),
)]
pub(super) async fn act_on_entries(
    client: Client,
    Path(at): Path<InDomain>,
    Path(action): Path<Action>,
    Query(query): Query<EntryQuery>,
    Query(CursorQuery { cursor }): Query<CursorQuery>,
    body: Body,
) -> JsonResult<BulkReport> {
    let action = action.with(body.json(&client.app)?)?;
    client
        .call(&at.repo, move |repo| {
            repo.quarantine().act_on_all(&at.domain, &query, &action, cursor.as_deref(), TIME_PER_REQUEST)
        })
        .await
}
