//! Routes for tokens and the audit log.

use crosstie_hub::{
    AuditQuery, NewToken, Page, Paging,
    view::{AuditEntryView, TokenView},
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::InRepo;
use crate::{
    app::{Client, JsonResult},
    extract::{Body, Path, Query},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct TokenName {
    name: String,
}

/// List tokens, without their secrets
#[utoipa::path(
    get, path = "/v1/tokens", tag = "access",
    responses((status = OK, body = Page<TokenView>)),
)]
pub(super) async fn tokens(client: Client) -> JsonResult<Page<TokenView>> {
    client.call_hub(|hub, caller| Ok(Page { items: hub.tokens(caller).list()?, next: None })).await
}

/// Make a token
///
/// Only this answer has its secret.
#[utoipa::path(
    post, path = "/v1/tokens", tag = "access",
    request_body = NewToken, responses((status = OK, body = TokenView)),
)]
pub(super) async fn create_token(client: Client, body: Body) -> JsonResult<TokenView> {
    let new: NewToken = body.json(&client.app)?;
    client.call_hub(move |hub, caller| hub.tokens(caller).create(&new)).await
}

/// Revoke a token
#[utoipa::path(
    delete, path = "/v1/tokens/{name}", tag = "access",
    params(TokenName), responses((status = OK, body = TokenView)),
)]
pub(super) async fn revoke_token(
    client: Client,
    Path(TokenName { name }): Path<TokenName>,
) -> JsonResult<TokenView> {
    client.call_hub(move |hub, caller| hub.tokens(caller).revoke(&name)).await
}

/// List who did what in a repository, newest first
#[utoipa::path(
    get, path = "/v1/repos/{repo}/audit", tag = "access",
    params(InRepo, AuditQuery, Paging), responses((status = OK, body = Page<AuditEntryView>)),
)]
pub(super) async fn audit(
    client: Client,
    Path(at): Path<InRepo>,
    Query(query): Query<AuditQuery>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<AuditEntryView>> {
    client.call_hub(move |hub, caller| hub.audit(caller, Some(&at.repo), &query, &paging)).await
}

/// List who made and revoked the tokens that are for every repository
#[utoipa::path(
    get, path = "/v1/audit", tag = "access",
    params(AuditQuery, Paging), responses((status = OK, body = Page<AuditEntryView>)),
)]
pub(super) async fn hub_audit(
    client: Client,
    Query(query): Query<AuditQuery>,
    Query(paging): Query<Paging>,
) -> JsonResult<Page<AuditEntryView>> {
    client.call_hub(move |hub, caller| hub.audit(caller, None, &query, &paging)).await
}
