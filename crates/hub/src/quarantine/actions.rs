//! Resolves quarantine entries for a steward, one at a time or by filter.

use std::time::{Duration, Instant};

use crosstie_engine::{self as engine, ActionError, Facts, Need, Outcome, Verdict};
use crosstie_model::{Domain, EntryId, RawEntity};
use crosstie_store::AuditEntry;

use super::{EntryQuery, EntryState, Quarantine, entry_named, stored_entry};
use crate::{
    Error, Invalid, Result,
    storage::{RepoTransaction, exact_record},
    view::{BulkReport, EntryResult, ResultView},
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

impl EntryAction {
    fn audit_entry(&self, domain: &Domain) -> AuditEntry {
        let entry = |verb| AuditEntry::new(&format!("{verb}_entry")).within(domain);
        match self {
            Self::Resubmit(edits) => entry("resubmit").with(field_names(domain, edits)),
            Self::Link(_) => entry("link"),
            Self::Create => entry("create"),
            Self::Restore => entry("restore"),
            Self::Approve => entry("approve"),
            Self::Reject => entry("reject"),
            Self::Delete => entry("delete"),
        }
    }
}

/// The edited fields, for the audit log. Names that the model lacks are left out, since such a name could be anything,
/// even a masked value.
pub(crate) fn field_names(domain: &Domain, edits: &RawEntity) -> String {
    let named = domain.fields.iter().filter(|field| edits.get(&field.name).is_some());
    named.map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
}

impl Quarantine<'_> {
    pub fn act(&self, name: &str, action: &EntryAction) -> Result<EntryResult> {
        let (mut tx, deployed) = self.repo.write_ungrouped(Need::Steward)?;
        let (domain, id) = entry_named(&deployed, name)?;
        tx.lock_group(domain)?;
        let (entry, engine_action) =
            (stored_entry(&mut tx, id)?, self.engine_action_for(&mut tx, domain, action)?);
        let verdict = tx.decide(domain, |engine| Ok(engine.act_on_entry(id, &engine_action)?))?;
        let resolved = stored_entry(&mut tx, id)?.resolved;
        let resolution = resolved.ok_or_else(|| Error::Internal(format!("entry {id} is still open")))?.how;
        let verdict = verdict.unwrap_or_else(|| {
            Verdict::new(Outcome::Ignored, entry.identity.map(|own| own.id), entry.linked)
        });
        tx.commit_audited(action.audit_entry(domain).to([id]).to(verdict.record))?;
        Ok(EntryResult { resolution, result: ResultView::of(entry.transaction, verdict) })
    }

    /// Acts on the entries that were open at the first call, a commit for each part of them, until the time
    /// is up. An entry that the action does not fit stays open. One call's `next` is the next one's cursor.
    pub fn act_on_all(
        &self,
        domain: &str,
        query: &EntryQuery,
        action: &EntryAction,
        cursor: Option<&str>,
        time_limit: Duration,
    ) -> Result<BulkReport> {
        let (mut report, start) =
            (BulkReport { next: cursor.map(String::from), ..BulkReport::default() }, Instant::now());
        loop {
            let (mut tx, deployed) = self.repo.write(Need::Steward, domain)?;
            let (domain, filter) = query.filter(&deployed, domain)?;
            check_fits_many_entries(query, action)?;
            let engine_action = self.engine_action_for(&mut tx, domain, action)?;
            let (after, last) = id_range(&mut tx, domain, report.next.as_deref())?;
            let mut entries = tx.entries_after(after, filter, self.repo.hub.chunking().part_entities)?;
            entries.retain(|entry| entry.id <= last);
            let reached = entries.last().map(|entry| entry.id);
            let ids: Vec<_> =
                entries.iter().filter(|entry| query.has_field(entry)).map(|entry| entry.id).collect();
            let done = tx.decide(domain, |engine| report.act(engine, &ids, &engine_action))?;
            let is_stopping = reached.is_none() || start.elapsed() >= time_limit;
            if let Some(reached) = reached.filter(|_| is_stopping) {
                report.remaining = tx.entry_count(reached, last, filter)?;
            }
            report.next =
                reached.filter(|_| !is_stopping || report.remaining > 0).map(|at| format!("{at}..{last}"));
            if !done.is_empty() {
                tx.commit_audited(action.audit_entry(domain).to(done))?;
            }
            if is_stopping {
                return Ok(report);
            }
        }
    }

    fn engine_action_for(
        &self,
        tx: &mut RepoTransaction<'_>,
        domain: &Domain,
        action: &EntryAction,
    ) -> Result<engine::EntryAction> {
        Ok(match action {
            EntryAction::Resubmit(edits) => {
                let limit = self.repo.hub.limits().id_bytes;
                if edits.id().is_some_and(|id| id.len() > limit) {
                    return Err(Invalid::IdTooLong { name: "id", limit }.into());
                }
                self.repo.check_may_write(domain, std::slice::from_ref(edits))?;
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
                Err(refusal @ (ActionError::WrongState(_) | ActionError::Invalid(_))) => {
                    self.skipped += 1;
                    self.skipped_because.get_or_insert_with(|| refusal.to_string());
                }
                Err(other) => return Err(other.into()),
            }
        }
        self.done += done.len() as u64;
        Ok(done)
    }
}

fn check_fits_many_entries(query: &EntryQuery, action: &EntryAction) -> Result<()> {
    match action {
        _ if query.state != EntryState::Open => Err(Invalid::ResolvedEntries.into()),
        EntryAction::Resubmit(edits) if edits.get("id").is_some() => {
            Err(Invalid::OneIdForManyEntities.into())
        }
        _ => Ok(()),
    }
}

/// The entries that a bulk action has left to do: those above the first ID, up to and including the second. An entity
/// that is quarantined again gets a new entry beyond that range, so the action cannot loop.
fn id_range(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    cursor: Option<&str>,
) -> Result<(EntryId, EntryId)> {
    let Some(cursor) = cursor else {
        return Ok((
            EntryId::floor(domain.id),
            EntryId::new(domain.id, tx.ledger(domain.id)?.serials.entries),
        ));
    };
    let read = |id: &str| id.parse().ok().filter(|id: &EntryId| id.domain() == domain.id);
    (cursor.split_once("..").and_then(|(after, last)| read(after).zip(read(last))))
        .ok_or_else(|| Invalid::BadCursor { cursor: cursor.into() }.into())
}
