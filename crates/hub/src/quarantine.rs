//! Lists quarantine entries, and acts on them for a steward.

use std::time::{Duration, Instant};

use crosstie_engine::{self as engine, ActionError, Cause, Entry, Facts, Need, Outcome, Verdict};
use crosstie_model::{Domain, DomainId, EntryId, RawEntity};
use crosstie_store::{Deed, EntryFilter, Limit, Patience, Transaction};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::{
    Deployed, Error, Page, Paging, Repo, Result,
    error::quoted,
    records::entity_key,
    repo::{exact_record, lock_group},
    view::{BulkReport, EntryResult, EntryView, ResultView},
};

#[derive(Clone, Debug, PartialEq)]
pub enum EntryAction {
    /// Tries the entity again, with these fields laid over it.
    Resubmit(RawEntity),
    /// Links it to the record with this ID.
    Link(String),
    /// Makes a record for it, whatever it matches.
    Create,
    /// Restores its end-dated record, and tries it again.
    Restore,
    Approve,
    /// Closes the entry, and posts the record's values back to the source.
    Reject,
    /// Closes the entry.
    Delete,
}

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

    /// The store tests the rest.
    fn has_field(&self, entry: &Entry) -> bool {
        self.field.is_none() || self.field.as_deref() == entry.problem.field.as_deref()
    }
}

impl EntryAction {
    fn deed(&self, domain: &Domain) -> Deed {
        let deed = |verb| Deed::new(&format!("{verb}_entry")).within(domain);
        match self {
            Self::Resubmit(edits) => deed("resubmit").with(field_names(domain, edits)),
            Self::Link(_) => deed("link"),
            Self::Create => deed("create"),
            Self::Restore => deed("restore"),
            Self::Approve => deed("approve"),
            Self::Reject => deed("reject"),
            Self::Delete => deed("delete"),
        }
    }
}

/// For the audit log. A name that the model lacks could be anything, a value included.
pub(crate) fn field_names(domain: &Domain, edits: &RawEntity) -> String {
    let named = domain.fields.iter().filter(|field| edits.get(&field.name).is_some());
    named.map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
}

impl Repo {
    /// Oldest first.
    pub fn quarantine(&self, domain: &str, query: &EntryQuery, paging: &Paging) -> Result<Page<EntryView>> {
        self.list_entries((domain, query), paging, EntryId::floor, |tx, from, filter, limit| {
            Ok(tx.entries_after(from, filter, limit)?)
        })
    }

    pub fn quarantine_newest_first(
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
        read: impl Fn(&mut Transaction<'_>, EntryId, EntryFilter, Limit) -> Result<Vec<Entry>>,
    ) -> Result<Page<EntryView>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let (domain, filter) = query.filter(&deployed, domain)?;
        let after = paging.after(|id: &EntryId| id.domain() == domain.id)?.unwrap_or(start(domain.id));
        let mut found = self.gathering(paging)?;
        found.fill(
            after,
            |after, stride| read(&mut tx, after, filter, stride),
            |entry| query.has_field(&entry).then_some(entry),
        )?;
        Ok(found.into_page().map(|entry| EntryView::of(self.lens(&deployed.model, domain), &entry)))
    }

    pub fn open_entry_of(&self, domain: &str, source: &str, entity_id: &str) -> Result<EntryView> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let (domain, source) = deployed.source(domain, source)?;
        let entry = self
            .engine(&mut tx, &deployed.model, domain)?
            .open_entry(&entity_key(domain, source, entity_id))?;
        let entry = entry.ok_or_else(|| Error::missing("open quarantine entry for the entity", entity_id))?;
        Ok(EntryView::of(self.lens(&deployed.model, domain), &entry))
    }

    pub fn entry(&self, name: &str) -> Result<EntryView> {
        let (mut tx, deployed) = self.reading(Need::Overview)?;
        let (domain, id) = entry_named(&deployed, name)?;
        self.check(Need::Read { domain: &domain.name })?;
        Ok(EntryView::of(self.lens(&deployed.model, domain), &stored_entry(&mut tx, id)?))
    }

    pub fn act_on_entry(&self, name: &str, action: &EntryAction) -> Result<EntryResult> {
        let (mut tx, deployed) = self.writing(Need::Steward)?;
        let (domain, id) = entry_named(&deployed, name)?;
        lock_group(&mut tx, domain, Patience::Wait)?;
        let (entry, ruling) = (stored_entry(&mut tx, id)?, self.in_engine_terms(&mut tx, domain, action)?);
        let verdict =
            self.decide(&mut tx, &deployed.model, domain, |engine| Ok(engine.act_on_entry(id, &ruling)?))?;
        let resolved = stored_entry(&mut tx, id)?.resolved;
        let resolution = resolved.ok_or_else(|| Error::Internal(format!("entry {id} is still open")))?.how;
        let verdict = verdict.unwrap_or_else(|| {
            Verdict::new(Outcome::Ignored, entry.identity.map(|own| own.id), entry.linked)
        });
        self.commit_deed(tx, action.deed(domain).to([id]).to(verdict.record))?;
        Ok(EntryResult { resolution, result: ResultView::of(entry.transaction, verdict) })
    }

    /// Acts on the entries that were open at the first call, a commit for each part of them, until the time
    /// is up. An entry that the action does not fit stays open. One call's `next` is the next one's cursor.
    pub fn act_on_entries(
        &self,
        (domain, query): (&str, &EntryQuery),
        action: &EntryAction,
        cursor: Option<&str>,
        patience: Duration,
    ) -> Result<BulkReport> {
        let (mut report, start) =
            (BulkReport { next: cursor.map(String::from), ..BulkReport::default() }, Instant::now());
        loop {
            let (mut tx, deployed) = self.writing(Need::Steward)?;
            let (domain, filter) = query.filter(&deployed, domain)?;
            check_fits_many(query, action)?;
            lock_group(&mut tx, domain, Patience::Wait)?;
            let ruling = self.in_engine_terms(&mut tx, domain, action)?;
            let (after, last) = span(&mut tx, domain, report.next.as_deref())?;
            let mut entries = tx.entries_after(after, filter, self.hub.0.options.chunking.part_entities)?;
            entries.retain(|entry| entry.id <= last);
            let reached = entries.last().map(|entry| entry.id);
            let ids: Vec<_> =
                entries.iter().filter(|entry| query.has_field(entry)).map(|entry| entry.id).collect();
            let done =
                self.decide(&mut tx, &deployed.model, domain, |engine| report.act(engine, &ids, &ruling))?;
            let is_stopping = reached.is_none() || start.elapsed() >= patience;
            if let Some(reached) = reached.filter(|_| is_stopping) {
                report.remaining = tx.entry_count(reached, last, filter)?;
            }
            report.next =
                reached.filter(|_| !is_stopping || report.remaining > 0).map(|at| format!("{at}..{last}"));
            if !done.is_empty() {
                self.commit_deed(tx, action.deed(domain).to(done))?;
            }
            if is_stopping {
                return Ok(report);
            }
        }
    }

    fn in_engine_terms(
        &self,
        tx: &mut Transaction<'_>,
        domain: &Domain,
        action: &EntryAction,
    ) -> Result<engine::EntryAction> {
        Ok(match action {
            EntryAction::Resubmit(edits) => {
                let limit = self.hub.limits().id_bytes;
                if edits.id().is_some_and(|id| id.len() > limit) {
                    return Err(Error::Invalid(format!(
                        "`id` is past the limit of {limit} bytes per entity ID"
                    )));
                }
                self.check_may_write(domain, std::slice::from_ref(edits))?;
                engine::EntryAction::Resubmit(edits.clone())
            }
            EntryAction::Link(record) => engine::EntryAction::Link(exact_record(tx, domain, record)?.id),
            EntryAction::Create => engine::EntryAction::Create,
            EntryAction::Restore => engine::EntryAction::Restore,
            EntryAction::Approve => engine::EntryAction::Approve,
            EntryAction::Reject => engine::EntryAction::Reject,
            EntryAction::Delete => engine::EntryAction::Delete,
        })
    }
}

impl BulkReport {
    /// Returns the entries that it resolved.
    fn act(
        &mut self,
        engine: &mut engine::Engine,
        ids: &[EntryId],
        action: &engine::EntryAction,
    ) -> Result<Vec<EntryId>> {
        let mut done = Vec::new();
        engine.prefetch_for_entries(ids)?;
        for &id in ids {
            match engine.act_on_entry(id, action) {
                Ok(verdict) => {
                    done.push(id);
                    verdict
                        .iter()
                        .for_each(|verdict| *self.outcomes.entry(verdict.outcome).or_default() += 1);
                }
                Err(ActionError::Changed(cause) | ActionError::Invalid(cause)) => {
                    self.skipped += 1;
                    self.skipped_because.get_or_insert(cause);
                }
                Err(other) => return Err(other.into()),
            }
        }
        self.done += done.len() as u64;
        Ok(done)
    }
}

fn check_fits_many(query: &EntryQuery, action: &EntryAction) -> Result<()> {
    match action {
        _ if query.state != EntryState::Open => {
            Err(Error::Invalid("only open entries can be acted on. Leave `state` out".into()))
        }
        EntryAction::Resubmit(edits) if edits.get("id").is_some() => {
            Err(Error::Invalid("one `id` cannot be given to many entities. Resubmit them one by one".into()))
        }
        _ => Ok(()),
    }
}

/// The entries above the first ID, up to the second. An entity that fails again gets an entry beyond that.
fn span(tx: &mut Transaction<'_>, domain: &Domain, cursor: Option<&str>) -> Result<(EntryId, EntryId)> {
    let Some(cursor) = cursor else {
        return Ok((
            EntryId::floor(domain.id),
            EntryId::new(domain.id, tx.ledger(domain.id)?.serials.entries),
        ));
    };
    let read = |id: &str| id.parse().ok().filter(|id: &EntryId| id.domain() == domain.id);
    (cursor.split_once("..").and_then(|(after, last)| read(after).zip(read(last)))).ok_or_else(|| {
        Error::Invalid(format!(
            "`{}` is no cursor of this action. Pass the `next` of the call before",
            quoted(cursor)
        ))
    })
}

pub(crate) fn entry_named<'d>(deployed: &'d Deployed, name: &str) -> Result<(&'d Domain, EntryId)> {
    let found = name.parse().ok().and_then(|id: EntryId| Some((deployed.model.domain(id.domain())?, id)));
    found.ok_or_else(|| Error::missing("quarantine entry", name))
}

pub(crate) fn stored_entry(tx: &mut Transaction<'_>, id: EntryId) -> Result<Entry> {
    tx.entries(&[id])?.pop().flatten().ok_or_else(|| Error::missing("quarantine entry", &id.to_string()))
}
