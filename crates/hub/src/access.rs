//! Who is calling. No transaction is opened on a repository without saying what it needs of them.

use std::sync::Arc;

use crosstie_engine::{Grant, Need, Role};
use crosstie_model::{Domain, Model, RawEntity, Text};

use crate::{Error, Repo, Result, error::quoted, view::Lens};

#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) name: Text,
    pub(crate) grant: Grant,
}

impl Caller {
    /// Someone who can open the database, and so could do anything to it. The name is for the audit log.
    pub fn operator(name: &str) -> Self {
        Self { name: name.into(), grant: Grant::everything() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn role(&self) -> Role {
        self.grant.role
    }

    /// For a client that would not offer what is sure to be refused.
    pub fn allows(&self, need: Need) -> bool {
        self.grant.allows(need)
    }

    pub fn sees_masked(&self) -> bool {
        self.grant.sees_masked()
    }

    /// None stands for all repositories at once.
    pub fn check_reaches(&self, repo: Option<&str>) -> Result<()> {
        match &self.grant.repo {
            Some(own) if repo != Some(own) => Err(Error::Forbidden(format!(
                "the token `{}` is for the repository `{own}` alone. Use another token",
                self.name
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn check(&self, need: Need) -> Result<()> {
        if self.grant.allows(need) {
            return Ok(());
        }
        let is = match (&self.grant.source, &self.grant.domains[..]) {
            (Some(source), _) => format!("the source `{source}`"),
            (None, []) => format!("a {}", self.grant.role),
            (None, domains) => format!("a reader of {}", domains.join(", ")),
        };
        let needed = match need {
            Need::Nothing | Need::Overview => "a reader".into(),
            Need::Read { domain } => format!("a reader of `{}`", quoted(domain)),
            Need::ReadAll => "a reader of every domain".into(),
            Need::Follow { .. } => "a reader of that domain, or the source itself".into(),
            Need::Send { source } => format!("a steward, or the source `{}`", quoted(source)),
            Need::Receive { source } => format!("an admin, or the source `{}`", quoted(source)),
            Need::Steward => "a steward".into(),
            Need::Admin => "an admin".into(),
        };
        Err(Error::Forbidden(format!(
            "the token `{}` is for {is}, and this needs one for {needed}",
            self.name
        )))
    }
}

impl Repo {
    pub fn acting_as(&self, caller: Arc<Caller>) -> Self {
        Self { caller, ..self.clone() }
    }

    pub fn check(&self, need: Need) -> Result<()> {
        self.caller.check_reaches(Some(&self.name))?;
        self.caller.check(need)
    }

    /// For a client that would rather not read a large body in vain.
    pub fn check_may_send(&self, source: &str) -> Result<()> {
        self.check(Need::Send { source })
    }

    pub(crate) fn may_read(&self, domain: &Domain) -> bool {
        self.caller.grant.allows(Need::Read { domain: &domain.name })
    }

    pub(crate) fn lens<'m>(&self, model: &'m Model, domain: &'m Domain) -> Lens<'m> {
        Lens { model, domain, is_restricted: !self.caller.grant.sees_masked() }
    }

    /// Whoever could write a masked field could also test a guess at it. A source writes its own values.
    pub(crate) fn check_may_write(&self, domain: &Domain, entities: &[RawEntity]) -> Result<()> {
        let is_named = |name: &str| entities.iter().any(|entity| entity.get(name).is_some());
        let is_restricted = !self.caller.grant.sees_masked() && self.caller.grant.role != Role::Source;
        match domain.fields.iter().find(|field| is_restricted && field.masked && is_named(&field.name)) {
            Some(field) => Err(self.masked(&field.name)),
            None => Ok(()),
        }
    }

    pub(crate) fn masked(&self, field: &str) -> Error {
        let name = &self.caller.name;
        Error::Forbidden(format!(
            "`{field}` is masked for the token `{name}`. Leave it out, or use a token that is unmasked"
        ))
    }
}
