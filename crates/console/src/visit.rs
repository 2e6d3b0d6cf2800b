//! One request for one page of one repository.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use crosstie_hub::{Deployed, Need, Paging, Repo};
use crosstie_model::{Domain, Field, RecordId};
use maud::Markup;

use crate::{
    Console,
    input::{Input, Upload},
    names::Names,
    reply::{Reply, Result, Trouble},
    session::Session,
    url::Url,
};

pub(crate) struct Visit {
    pub console: Console,
    pub session: Session,
    /// It acts as the caller, so the service layer decides what is allowed.
    pub repo: Repo,
    pub deployed: Arc<Deployed>,
    pub here: Url,
    pub form: Input,
    pub upload: Option<Upload>,
    pub names: RefCell<Names>,
    at: HashMap<String, String>,
    trouble: RefCell<Option<Trouble>>,
}

impl Visit {
    pub fn begin(console: Console, session: Session, at: HashMap<String, String>, here: Url) -> Result<Self> {
        let name = at.get("repo").ok_or_else(Trouble::no_such_page)?;
        let repo = console.hub.repo(name, session.caller.clone()).with_short_searches();
        let (form, upload, names, trouble) = Default::default();
        Ok(Self { deployed: repo.model()?, console, session, repo, here, form, upload, names, at, trouble })
    }

    /// A part of the page's address.
    pub fn at(&self, name: &str) -> &str {
        self.at.get(name).map_or("", String::as_str)
    }

    pub fn query(&self) -> &Input {
        &self.here.query
    }

    /// Which of the form's buttons was pressed.
    pub fn pressed(&self) -> &str {
        self.form.get("do").unwrap_or_default()
    }

    pub fn proof(&self) -> Markup {
        self.session.proof()
    }

    pub fn url(&self, segments: &[&str]) -> Url {
        segments.iter().fold(Url::of(&[self.repo.name()]), |url, segment| url.join(segment))
    }

    /// This list from its start, with one of its choices changed.
    pub fn here_with(&self, name: &str, value: Option<&str>) -> Url {
        self.here.clone().without("cursor").with_any(name, value)
    }

    pub fn paging(&self, limit: usize) -> Paging {
        Paging { limit: Some(limit), cursor: self.query().get("cursor").map(String::from) }
    }

    /// Only for what to offer.
    pub fn may(&self, need: Need) -> bool {
        self.session.caller.allows(need)
    }

    pub fn is_steward(&self) -> bool {
        self.may(Need::Steward)
    }

    pub fn hides(&self, field: &Field) -> bool {
        field.masked && !self.session.caller.sees_masked()
    }

    pub fn domains(&self) -> impl Iterator<Item = &Domain> + Clone {
        self.deployed.model.domains.iter().filter(|domain| self.may(Need::Read { domain: &domain.name }))
    }

    pub fn domain(&self, name: &str) -> Result<&Domain> {
        self.repo.check(Need::Read { domain: name })?;
        Ok(self.deployed.domain(name)?)
    }

    /// A record's ID tells its domain.
    pub fn domain_of(&self, record: &str) -> Result<&Domain> {
        let domain = record.parse().ok().and_then(|id: RecordId| self.deployed.model.domain(id.domain()));
        self.domain(&domain.ok_or_else(|| crosstie_hub::Error::unknown_id("record", record))?.name)
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.trouble.borrow().clone()
    }

    /// The page is shown after all, under the first trouble.
    pub fn refuse(&self, trouble: Trouble) -> Option<Reply> {
        self.trouble.borrow_mut().get_or_insert(trouble);
        None
    }

    /// For a part of a page that depends on what was typed, without which the rest still stands.
    pub fn tolerate<T>(&self, outcome: std::result::Result<T, impl Into<Trouble>>) -> Option<T> {
        outcome.map_err(|error| self.refuse(error.into())).ok()
    }
}
