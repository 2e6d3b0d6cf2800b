//! Quarantine entries: the entities that the hub could not decide about. This file lists them, and `actions` resolves
//! them.

mod actions;
mod review;

use crosstie_engine::{Cause, Entry, Facts, Need};
use crosstie_model::{Domain, DomainId, EntryId};
use crosstie_store::{EntryFilter, Limit};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::{
    Deployed, Error, Page, Paging, Repo, Result,
    storage::{RepoTransaction, entity_key},
    view::EntryView,
};
pub use actions::EntryAction;
pub(crate) use actions::field_names;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryState {
    #[default]
    Open,
    Resolved,
    All,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EntryQuery {
    #[serde(default)]
    #[param(inline, required = false)]
    pub state: EntryState,
    #[param(inline)]
    pub cause: Option<Cause>,
    pub source: Option<String>,
    /// The field that the trouble is in.
    pub field: Option<String>,
}

impl EntryQuery {
    fn filter<'d>(&self, deployed: &'d Deployed, domain: &str) -> Result<(&'d Domain, EntryFilter)> {
        let source = self.source.as_ref().map(|source| deployed.source(domain, source)).transpose()?;
        let is_open = (self.state != EntryState::All).then_some(self.state == EntryState::Open);
        let filter = EntryFilter { is_open, source: source.map(|(_, source)| source.id), cause: self.cause };
        Ok((deployed.domain(domain)?, filter))
    }

    /// Tests the query's `field`. The store tests its other parts.
    fn has_field(&self, entry: &Entry) -> bool {
        self.field.is_none() || self.field.as_deref() == entry.problem.field.as_deref()
    }
}

/// A repository's quarantine entries.
#[derive(Clone, Copy)]
pub struct Quarantine<'r> {
    pub(crate) repo: &'r Repo,
}

impl Quarantine<'_> {
    /// Oldest first.
    pub fn list(&self, domain: &str, query: &EntryQuery, paging: &Paging) -> Result<Page<EntryView>> {
        self.list_entries((domain, query), paging, EntryId::floor, |tx, from, filter, limit| {
            Ok(tx.entries_after(from, filter, limit)?)
        })
    }

    pub fn list_newest_first(
        &self,
        domain: &str,
        query: &EntryQuery,
        paging: &Paging,
    ) -> Result<Page<EntryView>> {
        self.list_entries((domain, query), paging, EntryId::ceiling, |tx, from, filter, limit| {
            Ok(tx.entries_before(from, filter, limit)?)
        })
    }

    fn list_entries(
        &self,
        (domain, query): (&str, &EntryQuery),
        paging: &Paging,
        start: fn(DomainId) -> EntryId,
        read: impl Fn(&mut RepoTransaction<'_>, EntryId, EntryFilter, Limit) -> Result<Vec<Entry>>,
    ) -> Result<Page<EntryView>> {
        let (mut tx, deployed) = self.repo.read(Need::Read { domain })?;
        let (domain, filter) = query.filter(&deployed, domain)?;
        let after = paging.after(|id: &EntryId| id.domain() == domain.id)?.unwrap_or(start(domain.id));
        let mut found = self.repo.page_builder(paging)?;
        found.fill(
            after,
            |after, limit| read(&mut tx, after, filter, limit),
            |entry| query.has_field(&entry).then_some(entry),
        )?;
        Ok(found.into_page().map(|entry| EntryView::of(self.repo.masker(&deployed.model, domain), &entry)))
    }

    pub fn open_entry_of(&self, domain: &str, source: &str, entity_id: &str) -> Result<EntryView> {
        let (mut tx, deployed) = self.repo.read(Need::Read { domain })?;
        let (domain, source) = deployed.source(domain, source)?;
        let entry = tx.engine(domain)?.open_entry(&entity_key(domain, source, entity_id))?;
        let entry =
            entry.ok_or_else(|| Error::unknown_id("open quarantine entry for the entity", entity_id))?;
        Ok(EntryView::of(self.repo.masker(&deployed.model, domain), &entry))
    }

    pub fn entry(&self, name: &str) -> Result<EntryView> {
        let (mut tx, deployed) = self.repo.read(Need::Overview)?;
        let (domain, id) = entry_named(&deployed, name)?;
        self.repo.check(Need::Read { domain: &domain.name })?;
        Ok(EntryView::of(self.repo.masker(&deployed.model, domain), &stored_entry(&mut tx, id)?))
    }
}

pub(crate) fn entry_named<'d>(deployed: &'d Deployed, name: &str) -> Result<(&'d Domain, EntryId)> {
    let found = name.parse().ok().and_then(|id: EntryId| Some((deployed.model.domain(id.domain())?, id)));
    found.ok_or_else(|| Error::unknown_id("quarantine entry", name))
}

pub(crate) fn stored_entry(tx: &mut RepoTransaction<'_>, id: EntryId) -> Result<Entry> {
    tx.entries(&[id])?.pop().flatten().ok_or_else(|| Error::unknown_id("quarantine entry", &id.to_string()))
}
