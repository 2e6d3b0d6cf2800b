//! The audit log. A deed commits with what it did, or not at all.

use crosstie_engine::Need;
use crosstie_store::{Deed, Transaction};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{Caller, Hub, Page, Paging, Repo, Result, gathering::Gathering, paging::Period, view::DeedView};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// A token's name.
    pub actor: Option<String>,
    /// Such as `merge`.
    pub action: Option<String>,
    /// The ID of a record, or of anything else that was acted on.
    pub subject: Option<String>,
    /// An RFC 3339 time.
    pub since: Option<String>,
    pub until: Option<String>,
}

impl Hub {
    /// Newest first. Without a repository, what concerns them all: the tokens for every repository.
    pub fn audit(
        &self,
        by: &Caller,
        repo: Option<&str>,
        query: &AuditQuery,
        paging: &Paging,
    ) -> Result<Page<DeedView>> {
        by.check_reaches(repo)?;
        by.check(Need::Admin)?;
        repo.into_iter().try_for_each(|repo| self.repo(repo).model().map(drop))?;
        let period = Period::of(query.since.as_deref(), query.until.as_deref())?;
        let is_wanted = |deed: &Deed| {
            query.actor.as_deref().is_none_or(|actor| deed.actor.as_str() == actor)
                && query.action.as_deref().is_none_or(|action| deed.action.as_str() == action)
                && query
                    .subject
                    .as_deref()
                    .is_none_or(|id| deed.subjects.iter().any(|one| one.as_str() == id))
                && period.contains(deed.at)
        };
        let (mut tx, mut found) = (self.0.store.read()?, Gathering::new(paging)?);
        let mut before = paging.after(|_| true)?.unwrap_or(i64::MAX);
        while found.has_room() {
            let deeds = tx.deeds_before(repo, before, found.stride())?;
            let Some(&(last, _)) = deeds.last().filter(|_| !period.starts_after(deeds[0].1.at)) else {
                break;
            };
            before = last;
            deeds
                .into_iter()
                .for_each(|(number, deed)| found.offer(number, is_wanted(&deed).then_some(deed)));
        }
        Ok(found.into_page().map(DeedView::from))
    }

    pub(crate) fn commit_deed(
        &self,
        mut tx: Transaction<'_>,
        by: &Caller,
        repo: Option<&str>,
        deed: Deed,
    ) -> Result<()> {
        tx.add_deed(repo, &Deed { at: self.now(), actor: by.name.clone(), ..deed })?;
        self.commit(tx)
    }
}

impl Repo {
    pub(crate) fn commit_deed(&self, tx: Transaction<'_>, deed: Deed) -> Result<()> {
        self.hub.commit_deed(tx, &self.caller, Some(&self.name), deed)
    }
}
