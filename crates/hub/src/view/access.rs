//! Tokens and the audit log, as clients see them.

use crosstie_engine::{Role, Token, TokenState};
use crosstie_model::Moment;
use crosstie_store::AuditEntry;
use serde::Serialize;
use utoipa::ToSchema;

use super::shown;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct TokenView {
    pub name: String,
    /// The secret. Only the answer that makes the token has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    pub role: Role,
    /// `*` for every repository.
    pub repo: String,
    pub source: Option<String>,
    /// Empty for all.
    pub domains: Vec<String>,
    pub unmasked: bool,
    pub state: TokenState,
    pub created_at: String,
    pub expires_at: Option<String>,
    pub revoked_at: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AuditEntryView {
    pub at: String,
    /// A token's name, or `local:` and a user of the command line.
    pub actor: String,
    pub action: String,
    pub domain: Option<String>,
    /// The IDs or names of what it was done to.
    pub subjects: Vec<String>,
    /// It names fields, and never their values.
    pub detail: Option<String>,
}

impl TokenView {
    pub(crate) fn of(token: &Token, now: Moment) -> Self {
        let grant = &token.grant;
        Self {
            name: token.name.to_string(),
            token: None,
            role: grant.role,
            repo: grant.repo.as_deref().unwrap_or("*").into(),
            source: shown(grant.source.as_ref()),
            domains: grant.domains.iter().map(ToString::to_string).collect(),
            unmasked: grant.sees_masked(),
            state: token.state(now),
            created_at: token.created_at.to_string(),
            expires_at: shown(token.expires_at),
            revoked_at: shown(token.revoked_at),
        }
    }
}

impl From<AuditEntry> for AuditEntryView {
    fn from(entry: AuditEntry) -> Self {
        Self {
            at: entry.at.to_string(),
            actor: entry.actor.to_string(),
            action: entry.action.to_string(),
            domain: shown(entry.domain),
            subjects: entry.subjects.iter().map(ToString::to_string).collect(),
            detail: shown(entry.detail),
        }
    }
}
