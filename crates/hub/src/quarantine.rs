//! Lists quarantine entries, and acts on them for a steward.

use crosstie_engine::{Cause, Engine, Entry, Facts};
use crosstie_model::{EntryId, RawEntity};
use crosstie_store::{EntryFilter, Patience};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::{
    Error, Page, Paging, Repo, Result,
    repo::lock_group,
    view::{EntryView, ResultView},
};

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
}

impl Repo {
    /// Oldest first.
    pub fn quarantine(&self, domain: &str, query: &EntryQuery, paging: &Paging) -> Result<Page<EntryView>> {
        let (mut tx, deployed) = self.reading()?;
        let source = query.source.as_ref().map(|source| deployed.source(domain, source)).transpose()?;
        let domain = deployed.domain(domain)?.id;
        let filter = EntryFilter {
            is_open: (query.state != EntryState::All).then_some(query.state == EntryState::Open),
            source: source.map(|(_, source)| source.id),
            cause: query.cause,
        };
        let after = paging.after(|id: &EntryId| id.domain() == domain)?.unwrap_or(EntryId::floor(domain));
        let entries = tx.entries_after(after, filter, paging.wanted()?)?;
        Ok(paging.page(entries, |entry| entry.id).map(|entry| EntryView::of(&deployed.model, &entry)))
    }

    /// Tries an open entry's entity again, with these fields laid over it.
    pub fn resubmit(&self, entry: &str, edits: &RawEntity) -> Result<ResultView> {
        let limit = self.hub.limits().id_bytes;
        if edits.id().is_some_and(|id| id.len() > limit) {
            return Err(Error::Invalid(format!("`id` is past the limit of {limit} bytes per entity ID")));
        }
        self.act_on_entry(entry, |engine, entry| {
            if let (Some(known), Some(_)) = (&entry.identity, edits.get("id"))
                && edits.id() != Some(&known.id)
            {
                return Err(Error::Invalid(
                    "an entity's `id` cannot be edited. Have its source send it again".into(),
                ));
            }
            Ok(ResultView::of(entry.transaction, engine.resubmit(entry.id, edits)?))
        })
    }

    /// Closes an open entry, and does not incorporate its entity.
    pub fn discard(&self, entry: &str) -> Result<()> {
        self.act_on_entry(entry, |engine, entry| Ok(engine.discard(entry.id)?))
    }

    fn act_on_entry<T>(
        &self,
        name: &str,
        act: impl FnOnce(&mut Engine<'_>, &Entry) -> Result<T>,
    ) -> Result<T> {
        let (mut tx, deployed) = self.writing()?;
        let missing = || Error::missing("quarantine entry", name);
        let id: EntryId = name.parse().map_err(|_| missing())?;
        let domain = deployed.model.domain(id.domain()).ok_or_else(missing)?;
        lock_group(&mut tx, domain, Patience::Wait)?;
        let entry = tx.entries(&[id])?.pop().flatten().ok_or_else(missing)?;
        if let Some(resolved) = entry.resolved {
            let (how, at) = (resolved.how, resolved.at);
            return Err(Error::WrongState(format!("entry {id} is no longer open: it was {how} at {at}")));
        }
        let answer = self.decide(&mut tx, &deployed.model, domain, |engine| act(engine, &entry))?;
        self.hub.commit(tx)?;
        Ok(answer)
    }
}
