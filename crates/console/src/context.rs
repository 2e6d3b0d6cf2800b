//! All that a page knows about its request: the caller, the repository, the URL and the form.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use crosstie_hub::{Deployed, Need, Paging, Repo};
use crosstie_model::{Domain, Field, RecordId};
use maud::Markup;

use crate::{
    error::{PageError, Result},
    params::{Params, Upload},
    session::Session,
    state::Console,
    url::Url,
};

pub(crate) struct PageContext {
    pub console: Console,
    pub session: Session,
    /// It acts as the signed-in caller, so the hub decides what is allowed.
    pub repo: Repo,
    pub deployed: Arc<Deployed>,
    pub page_url: Url,
    pub form: Params,
    pub upload: Option<Upload>,
    pub names: RefCell<RecordNames>,
    path_params: HashMap<String, String>,
    error: RefCell<Option<PageError>>,
}

/// The names of records that this request has looked up, so that it reads none twice.
#[derive(Default)]
pub(crate) struct RecordNames {
    /// The name is None for a record that is gone, or that the caller may not read.
    pub known: HashMap<RecordId, Option<String>>,
    /// During the first pass of `with_record_names`, the records whose names were asked for.
    pub wanted: Option<Vec<RecordId>>,
}

impl PageContext {
    pub fn new(
        console: Console,
        session: Session,
        path_params: HashMap<String, String>,
        page_url: Url,
    ) -> Result<Self> {
        let name = path_params.get("repo").ok_or_else(PageError::no_such_page)?;
        let repo = console.hub.repo(name, session.caller.clone()).with_short_searches();
        let (form, upload, names, error) = Default::default();
        Ok(Self {
            deployed: repo.model()?,
            console,
            session,
            repo,
            page_url,
            form,
            upload,
            names,
            path_params,
            error,
        })
    }

    /// The value of a parameter in the page's route, such as `domain` in `records/{domain}`.
    pub fn path_param(&self, name: &str) -> &str {
        self.path_params.get(name).map_or("", String::as_str)
    }

    pub fn query(&self) -> &Params {
        &self.page_url.query
    }

    /// Which of the form's buttons was pressed.
    pub fn pressed_button(&self) -> &str {
        self.form.get("do").unwrap_or_default()
    }

    pub fn csrf_field(&self) -> Markup {
        self.session.csrf_field()
    }

    pub fn url(&self, segments: &[&str]) -> Url {
        segments.iter().fold(Url::of(&[self.repo.name()]), |url, segment| url.join(segment))
    }

    /// The URL of this list's first page, with one query parameter changed.
    pub fn page_url_with(&self, name: &str, value: Option<&str>) -> Url {
        self.page_url.clone().without("cursor").with_any(name, value)
    }

    pub fn paging(&self, limit: usize) -> Paging {
        Paging { limit: Some(limit), cursor: self.query().get("cursor").map(String::from) }
    }

    /// Use this only to decide which links and buttons to show. The hub checks the action itself.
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

    pub fn error(&self) -> Option<PageError> {
        self.error.borrow().clone()
    }

    /// Shows an error at the top of the page, which is otherwise rendered as usual. Only the first error is
    /// kept.
    pub fn show_error(&self, error: PageError) {
        self.error.borrow_mut().get_or_insert(error);
    }

    /// For a part of a page that can fail by itself. With a bad filter, say, the list is left out and the
    /// search form is still shown, under the error.
    pub fn ok_or_show_error<T>(&self, outcome: std::result::Result<T, impl Into<PageError>>) -> Option<T> {
        outcome.map_err(|error| self.show_error(error.into())).ok()
    }
}
