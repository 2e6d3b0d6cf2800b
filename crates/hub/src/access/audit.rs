//! The audit log. An entry commits with what it did, or not at all.

use crosstie_engine::Need;
use crosstie_store::{AuditEntry, Transaction};
use serde::Deserialize;
use utoipa::IntoParams;

use super::caller::Caller;
use crate::{
    Hub, Page, Paging, Result,
    paging::{PageBuilder, Period, SearchLimits},
    view::AuditEntryView,
};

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
    ) -> Result<Page<AuditEntryView>> {
        by.check_reaches(repo)?;
        by.check(Need::Admin)?;
        repo.into_iter().try_for_each(|repo| self.repo(repo, by.clone()).model().map(drop))?;
        let period = Period::of(query.since.as_deref(), query.until.as_deref())?;
        let is_wanted = |entry: &AuditEntry| {
            query.actor.as_deref().is_none_or(|actor| entry.actor.as_str() == actor)
                && query.action.as_deref().is_none_or(|action| entry.action.as_str() == action)
                && query
                    .subject
                    .as_deref()
                    .is_none_or(|id| entry.subjects.iter().any(|one| one.as_str() == id))
                && period.contains(entry.at)
        };
        let (mut tx, mut found) = (self.store().read()?, PageBuilder::new(paging, SearchLimits::default())?);
        let mut before = paging.after(|_| true)?.unwrap_or(i64::MAX);
        while found.has_room() {
            let entries = tx.audit_entries_before(repo, before, found.next_count())?;
            let Some(&(last, _)) = entries.last().filter(|_| !period.starts_after(entries[0].1.at)) else {
                break;
            };
            before = last;
            entries
                .into_iter()
                .for_each(|(number, entry)| found.offer(number, is_wanted(&entry).then_some(entry)));
        }
        Ok(found.into_page().map(AuditEntryView::from))
    }

    pub(crate) fn commit_audited(
        &self,
        mut tx: Transaction<'_>,
        by: &Caller,
        repo: Option<&str>,
        entry: AuditEntry,
    ) -> Result<()> {
        tx.add_audit_entry(repo, &AuditEntry { at: self.now(), actor: by.name.clone(), ..entry })?;
        self.commit(tx)
    }
}
