//! Tokens. The secret is shown once, and only its digest is stored.

use std::collections::BTreeSet;

use crosstie_engine::{Grant, Need, Role, Token, TokenState};
use crosstie_model::{Moment, Text, is_valid_name};
use crosstie_store::{AuditEntry, Lock, LockWait, TokenDigest, Transaction};
use jiff::{Span, SpanRelativeTo};
use rand::distr::{Alphanumeric, SampleString};
use serde::Deserialize;
use utoipa::ToSchema;

use super::caller::Caller;
use crate::{Error, Hub, Invalid, Missing, NameKind, Result, Unauthorized, WrongState, view::TokenView};

/// An admin's token that the operator chose, which lives only in this process.
#[derive(Clone, Copy)]
pub struct FixedToken(pub(crate) TokenDigest);

impl FixedToken {
    pub fn new(secret: &str) -> Self {
        Self(TokenDigest::of(secret))
    }

    pub fn caller(&self, secret: &str) -> Option<Caller> {
        self.0.matches(&TokenDigest::of(secret)).then(Self::holder)
    }

    pub(crate) fn holder() -> Caller {
        Caller::operator("$CROSSTIE_TOKEN")
    }
}

pub(super) fn new_secret(prefix: &str) -> String {
    format!("{prefix}_{}", Alphanumeric.sample_string(&mut rand::rng(), 40))
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Who or what it is for. The audit log shows it.
    pub name: String,
    pub role: Role,
    /// A repository's name, or `*` for all of them.
    pub repo: String,
    /// For the role `source`: which one.
    pub source: Option<String>,
    /// For a reader: the only domains that it may read.
    #[serde(default)]
    pub domains: Vec<String>,
    /// Whether a steward or a reader sees masked fields.
    #[serde(default)]
    pub unmasked: bool,
    /// An RFC 3339 time, or a period such as `90d`. Without it the token lasts until it is revoked.
    pub expires: Option<String>,
}

impl NewToken {
    fn grant(&self) -> Result<Grant> {
        let flaws = [
            (!is_valid_name(&self.name), "a token's name is 1 to 64 letters, digits, _ and -"),
            (self.repo != "*" && !is_valid_name(&self.repo), "`repo` is a repository's name, or * for all"),
            (
                (self.role == Role::Source) != self.source.is_some(),
                "`source` goes with the role source, which needs it",
            ),
            (
                self.role != Role::Reader && !self.domains.is_empty(),
                "only a reader can be limited to some domains",
            ),
            (
                self.role == Role::Source && self.unmasked,
                "a source's channel is never masked. Leave `unmasked` out",
            ),
            (
                self.repo == "*" && (self.source.is_some() || !self.domains.is_empty()),
                "a source or a domain belongs to one repository. Name that",
            ),
        ];
        if let Some(&(_, rule)) = flaws.iter().find(|(is_flawed, _)| *is_flawed) {
            return Err(Invalid::BadToken { rule }.into());
        }
        Ok(Grant {
            role: self.role,
            repo: (self.repo != "*").then(|| self.repo.as_str().into()),
            source: self.source.as_deref().map(Text::from),
            domains: self.domains.iter().map(|domain| domain.as_str().into()).collect(),
            unmasked: self.unmasked,
        })
    }
}

fn expiry(text: &str, now: Moment) -> Result<Moment> {
    let period = text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let after = period.ok().and_then(|period| period.try_into().ok()).map(|period| now.after(period));
    after
        .or_else(|| text.parse().ok())
        .filter(|&at| at > now)
        .ok_or_else(|| Invalid::BadExpiry { text: text.into() }.into())
}

impl Hub {
    pub fn tokens<'h>(&'h self, caller: &'h Caller) -> Tokens<'h> {
        Tokens { hub: self, caller }
    }

    pub fn authenticate(&self, secret: &str) -> Result<Caller> {
        let token = self.store().read()?.token(TokenDigest::of(secret))?;
        self.holder_of(token.ok_or(Unauthorized::UnknownToken)?)
    }

    pub(crate) fn holder_of(&self, token: Token) -> Result<Caller> {
        match token.state(self.now()) {
            TokenState::Active => Ok(Caller { name: token.name, grant: token.grant }),
            TokenState::Expired => Err(Unauthorized::TokenExpired { token: token.name }.into()),
            TokenState::Revoked => Err(Unauthorized::TokenRevoked { token: token.name }.into()),
        }
    }
}

/// The tokens that one caller may manage.
#[derive(Clone, Copy)]
pub struct Tokens<'h> {
    hub: &'h Hub,
    caller: &'h Caller,
}

impl Tokens<'_> {
    /// An admin of one repository can make tokens only for that one. The answer has the secret, which is never shown
    /// again.
    pub fn create(&self, new: &NewToken) -> Result<TokenView> {
        self.caller.check(Need::Admin)?;
        let grant = new.grant()?;
        self.caller.check_reaches(grant.repo.as_deref())?;
        if grant.source.is_some() || !grant.domains.is_empty() {
            let deployed = self.hub.repo(&new.repo, self.caller.clone()).model()?;
            grant.domains.iter().try_for_each(|domain| deployed.domain(domain).map(drop))?;
            let sources = deployed.model.domains.iter().flat_map(|domain| &domain.sources);
            let sources: BTreeSet<_> = sources.map(|source| source.name.as_str()).collect();
            if let Some(unknown) = grant.source.as_deref().filter(|source| !sources.contains(source)) {
                return Err(Error::unknown_name(
                    NameKind::Source { domain: None },
                    unknown,
                    sources.iter().copied(),
                ));
            }
        }
        let expires_at = new.expires.as_deref().map(|text| expiry(text, self.hub.now())).transpose()?;
        let mut tx = self.locking_tokens()?;
        if tx.token_named(&new.name)?.is_some() {
            return Err(WrongState::TokenNameTaken { name: (&new.name).into() }.into());
        }
        self.issue(tx, &new.name, grant, expires_at)
    }

    /// Makes an admin's token if the database has none. Of nodes that start at once, one gets it.
    pub fn create_first(&self) -> Result<Option<String>> {
        let mut tx = self.locking_tokens()?;
        if tx.has_tokens()? {
            Ok(None)
        } else {
            Ok(self.issue(tx, "admin", Grant::everything(), None)?.token)
        }
    }

    /// The tokens of the repositories that the caller administers.
    pub fn list(&self) -> Result<Vec<TokenView>> {
        self.caller.check(Need::Admin)?;
        let tokens = self.hub.store().read()?.tokens()?;
        let own =
            tokens.iter().filter(|token| self.caller.check_reaches(token.grant.repo.as_deref()).is_ok());
        Ok(own.map(|token| TokenView::of(token, self.hub.now())).collect())
    }

    /// The token stops working at its next request, on every node. Revoking it again changes nothing.
    pub fn revoke(&self, name: &str) -> Result<TokenView> {
        self.caller.check(Need::Admin)?;
        let mut tx = self.locking_tokens()?;
        let found = is_valid_name(name).then(|| tx.token_named(name)).transpose()?.flatten();
        let mut token = found
            .filter(|token| self.caller.check_reaches(token.grant.repo.as_deref()).is_ok())
            .ok_or_else(|| Missing::UnknownToken { name: name.into() })?;
        if token.revoked_at.is_none() {
            token.revoked_at = Some(self.hub.now());
            tx.update_token(&token)?;
            self.commit_about(tx, "revoke_token", &token)?;
        }
        Ok(TokenView::of(&token, self.hub.now()))
    }

    fn locking_tokens(&self) -> Result<Transaction<'_>> {
        let mut tx = self.hub.store().write()?;
        tx.lock(Lock::Name("tokens"), LockWait::Forever)?;
        Ok(tx)
    }

    fn issue(
        &self,
        mut tx: Transaction<'_>,
        name: &str,
        grant: Grant,
        expires_at: Option<Moment>,
    ) -> Result<TokenView> {
        let secret = new_secret("xt");
        let token =
            Token { name: name.into(), grant, created_at: self.hub.now(), expires_at, revoked_at: None };
        tx.add_token(TokenDigest::of(&secret), &token)?;
        self.commit_about(tx, "create_token", &token)?;
        Ok(TokenView { token: Some(secret), ..TokenView::of(&token, self.hub.now()) })
    }

    fn commit_about(&self, tx: Transaction<'_>, action: &str, token: &Token) -> Result<()> {
        let detail = format!("{}{}", token.grant.role, if token.grant.unmasked { ", unmasked" } else { "" });
        let entry = AuditEntry::new(action).to([&token.name]).with(detail);
        self.hub.commit_audited(tx, self.caller, token.grant.repo.as_deref(), entry)
    }
}
