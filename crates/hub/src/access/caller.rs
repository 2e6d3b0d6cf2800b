//! Who is calling. No transaction is opened on a repository without saying what it needs of them.

use crosstie_engine::{Grant, Need, Role};
use crosstie_model::{Domain, Expression, Model, RawEntity, Text};

use super::masker::Masker;
use crate::{Error, Forbidden, Repo, Result, error::quoted};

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

    /// The hub itself, for the work that nobody asked for: workers, schedules, pruning and webhooks.
    pub fn system() -> Self {
        Self::operator("crosstie")
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn role(&self) -> Role {
        self.grant.role
    }

    /// Lets a front end hide the actions that would be refused.
    pub fn allows(&self, need: Need) -> bool {
        self.grant.allows(need)
    }

    pub fn sees_masked(&self) -> bool {
        self.grant.sees_masked()
    }

    /// None stands for all repositories at once.
    pub fn check_reaches(&self, repo: Option<&str>) -> Result<()> {
        match &self.grant.repo {
            Some(own) if repo != Some(own) => {
                Err(Forbidden::OtherRepository { token: self.name.clone(), repo: own.clone() }.into())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn check(&self, need: Need) -> Result<()> {
        if self.grant.allows(need) {
            return Ok(());
        }
        let has = match (&self.grant.source, &self.grant.domains[..]) {
            (Some(source), _) => format!("the source `{source}`"),
            (None, []) => format!("a {}", self.grant.role),
            (None, domains) => format!("a reader of {}", domains.join(", ")),
        };
        let needs = match need {
            Need::Nothing | Need::Overview => "a reader".into(),
            Need::Read { domain } => format!("a reader of `{}`", quoted(domain)),
            Need::ReadAll => "a reader of every domain".into(),
            Need::Follow { .. } => "a reader of that domain, or the source itself".into(),
            Need::Send { source } => format!("a steward, or the source `{}`", quoted(source)),
            Need::Receive { source } => format!("an admin, or the source `{}`", quoted(source)),
            Need::Steward => "a steward".into(),
            Need::Admin => "an admin".into(),
        };
        Err(Forbidden::Role { token: self.name.clone(), has, needs }.into())
    }
}

impl Repo {
    pub fn check(&self, need: Need) -> Result<()> {
        self.caller.check_reaches(Some(&self.name))?;
        self.caller.check(need)
    }

    /// Lets a front end refuse a sender before it reads a large body.
    pub fn check_may_send(&self, source: &str) -> Result<()> {
        self.check(Need::Send { source })
    }

    pub(crate) fn may_read(&self, domain: &Domain) -> bool {
        self.caller.grant.allows(Need::Read { domain: &domain.name })
    }

    pub(crate) fn masker<'m>(&self, model: &'m Model, domain: &'m Domain) -> Masker<'m> {
        Masker { model, domain, is_restricted: !self.caller.grant.sees_masked() }
    }

    /// Refuses a write to a masked field by a caller who may not see it. Such a caller could test a guess at its value,
    /// by seeing whether the write changes anything. A source is exempt, since it sends its own values.
    pub(crate) fn check_may_write(&self, domain: &Domain, entities: &[RawEntity]) -> Result<()> {
        let is_named = |name: &str| entities.iter().any(|entity| entity.get(name).is_some());
        let is_restricted = !self.caller.grant.sees_masked() && self.caller.grant.role != Role::Source;
        match domain.fields.iter().find(|field| is_restricted && field.masked && is_named(&field.name)) {
            Some(field) => Err(self.masked(&field.name)),
            None => Ok(()),
        }
    }

    /// Refuses an expression that reads a masked field, since its result would reveal something of the value.
    pub(crate) fn check_may_test(&self, masker: Masker, expression: &Expression) -> Result<()> {
        expression
            .fields()
            .iter()
            .find(|field| masker.hides(field))
            .map_or(Ok(()), |hidden| Err(self.masked(&hidden.name)))
    }

    pub(crate) fn masked(&self, field: &str) -> Error {
        Forbidden::MaskedField { token: self.caller.name.clone(), field: field.into() }.into()
    }
}
