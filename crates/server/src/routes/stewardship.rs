//! Routes for a steward's changes to records.

use axum::{
    Json,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use crosstie_hub::{
    ConflictAction, RecordAction, RecordQuery, Repo,
    view::{JsonFields, LinkView, RecordView},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Id, InDomain};
use crate::{
    app::{Client, JsonResult},
    extract::{Body, Path},
    problem::Problem,
};

/// A record, with its version as the ETag.
pub(super) struct Versioned(pub Json<RecordView>);

impl IntoResponse for Versioned {
    fn into_response(self) -> Response {
        ([(header::ETAG, format!("\"{}\"", self.0.version))], self.0).into_response()
    }
}

/// Reads `If-Match`. A tag that is not a number becomes version 0, which no record has, so the action is
/// refused.
fn expected_version(headers: &HeaderMap) -> Option<u32> {
    let tag = headers.get(header::IF_MATCH)?.to_str().unwrap_or_default().trim();
    (tag != "*").then(|| tag.trim_start_matches("W/").trim_matches('"').parse().unwrap_or(0))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edits {
    /// Null clears a field. A reference is a record's ID.
    #[schema(value_type = Object)]
    fields: JsonFields,
}

/// Edit a record
#[utoipa::path(
    patch, path = "/v1/repos/{repo}/domains/{domain}/records/{id}", tag = "stewardship",
    params(InDomain, Id, ("If-Match" = Option<String>, Header, description = "The record's ETag")), 
    request_body = Edits, responses((status = OK, body = RecordView)),
)]
pub(super) async fn edit(
    client: Client,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    headers: HeaderMap,
    body: Body,
) -> Result<Versioned, Problem> {
    let action = RecordAction::Edit(body.json::<Edits>(&client.app)?.fields.into());
    client
        .call(&at.repo, move |repo| {
            repo.stewardship(&at.domain).act(&id, &action, expected_version(&headers))
        })
        .await
        .map(Versioned)
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
enum Verb {
    EndDate,
    Restore,
    Purge,
    Unlink,
    Merge,
    Split,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Action {
    #[param(inline)]
    action: Verb,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Merge {
    /// The record that is to be taken in.
    from: String,
    /// The version that it must still be at.
    version: Option<u32>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Split {
    /// The links that are to move to a new record.
    links: Vec<LinkView>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// For `unlink`, for `merge` and for `split`. The others take none.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the bodies")]
enum Particulars {
    Unlink(LinkView),
    Merge(Merge),
    Split(Split),
}

/// End-date, restore, purge, unlink, merge or split a record
///
/// The answer is the record, or for a split the new one.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/records/{id}/{action}", tag = "stewardship",
    params(InDomain, Id, Action, ("If-Match" = Option<String>, Header, description = "The record's ETag")), 
    request_body = Option<Particulars>, responses((status = OK, body = RecordView)),
)]
pub(super) async fn act_on_record(
    client: Client,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    Path(Action { action }): Path<Action>,
    headers: HeaderMap,
    body: Body,
) -> Result<Versioned, Problem> {
    let bare = |action| body.json(&client.app).map(|Nothing {}| action);
    let action = match action {
        Verb::EndDate => bare(RecordAction::EndDate),
        Verb::Restore => bare(RecordAction::Restore),
        Verb::Purge => bare(RecordAction::Purge),
        Verb::Unlink => body.json(&client.app).map(RecordAction::Unlink),
        Verb::Merge => {
            body.json(&client.app).map(|Merge { from, version }| RecordAction::Merge { from, version })
        }
        Verb::Split => body.json(&client.app).map(|Split { links }| RecordAction::Split(links)),
    }?;
    client
        .call(&at.repo, move |repo| {
            repo.stewardship(&at.domain).act(&id, &action, expected_version(&headers))
        })
        .await
        .map(Versioned)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct ConflictVerb {
    #[param(inline)]
    action: ConflictAction,
}

/// Put back the value that a conflict replaced, or dismiss the conflict
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/conflicts/{id}/{action}", tag = "stewardship",
    params(InDomain, Id, ConflictVerb), responses((status = OK, body = RecordView)),
)]
pub(super) async fn settle_conflict(
    client: Client,
    Path(at): Path<InDomain>,
    Path(Id { id }): Path<Id>,
    Path(ConflictVerb { action }): Path<ConflictVerb>,
) -> Result<Versioned, Problem> {
    client
        .call(&at.repo, move |repo| repo.stewardship(&at.domain).settle_conflict(&id, action))
        .await
        .map(Versioned)
}

#[derive(Serialize, ToSchema)]
pub(super) struct EndDated {
    records: u64,
}

/// End-date every record that a query selects
///
/// It commits in parts. If it is cut off, calling it again ends the rest.
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/records/end-date", tag = "stewardship",
    params(InDomain), request_body = RecordQuery, responses((status = OK, body = EndDated)),
)]
pub(super) async fn end_date_all(
    client: Client,
    Path(at): Path<InDomain>,
    body: Body,
) -> JsonResult<EndDated> {
    let query = body.json(&client.app)?;
    let end_date = move |repo: &Repo| {
        repo.stewardship(&at.domain).end_date_all(&query).map(|records| EndDated { records })
    };
    client.scanning().call(&at.repo, end_date).await
}

#[derive(Serialize, ToSchema)]
pub(super) struct Cleared {
    records: u64,
}

/// Purge all of a domain, and send nothing
#[utoipa::path(
    post, path = "/v1/repos/{repo}/domains/{domain}/clear", tag = "stewardship",
    params(InDomain), responses((status = OK, body = Cleared)),
)]
pub(super) async fn clear(client: Client, Path(at): Path<InDomain>) -> JsonResult<Cleared> {
    client
        .call(&at.repo, move |repo| repo.stewardship(&at.domain).clear().map(|records| Cleared { records }))
        .await
}
