//! Erases one record, or all of a domain, from every table that can hold its values.

use crosstie_engine::{Entity, Entry, Erasure, Facts, Need, RecordEvent, Tally};
use crosstie_model::{ChangeKind, ConflictId, Domain, EntryId, RecordId};
use crosstie_store::{AuditEntry, EntryFilter};

use super::Stewardship;
use crate::{
    Result,
    access::Masker,
    flow::HeldFlows,
    intake::each_part,
    storage::{ROWS_AT_ONCE, RepoTransaction, linked, revisit_domain, walk, walk_entries},
    subscription::retire_imports,
    view::LinkView,
};

impl Stewardship<'_> {
    /// Purges every record and entry of the domain, and sends its sources nothing. Batches that wait are then processed
    /// as usual. Returns the number of records.
    pub fn clear(&self) -> Result<u64> {
        self.repo.check(Need::Admin)?;
        let flows = HeldFlows::take(self.repo, self.domain)?;
        let (mut tx, deployed) = self.repo.write(Need::Admin, self.domain)?;
        let (model, domain) = (&deployed.model, deployed.domain(self.domain)?);
        tx.finish_cascades(domain)?;
        let referrers =
            domain.referrers.iter().filter(|&&id| id != domain.id).filter_map(|&id| model.domain(id));
        for referrer in referrers.clone() {
            walk(&mut tx, referrer.id, |tx, records, _| {
                tx.decide(referrer, |engine| Ok(engine.await_again(domain.id, records)?))
            })?;
        }
        walk(&mut tx, domain.id, |tx, records, _| {
            let live = records.iter().filter(|record| record.is_live());
            tx.add_record_events(
                self.repo.hub.now(),
                &live.map(|record| RecordEvent::of(domain, record, ChangeKind::Deleted)).collect::<Vec<_>>(),
            );
            Ok(())
        })?;
        for subscription in &model.subscriptions {
            retire_imports(&mut tx, subscription, |import| import.into != domain.id)?;
        }
        let mut ledger = tx.ledger(domain.id)?;
        let records = ledger.count(Tally::Live) + ledger.count(Tally::EndDated);
        ledger.clear();
        tx.clear_domain(domain.id)?;
        tx.put_ledger(domain.id, &ledger)?;
        flows.start_over(&mut tx, domain)?;
        // A parent's delete may have been held because cleared records required it, so the parents' domains are
        // revisited too.
        let parents = model
            .domains
            .iter()
            .filter(|other| other.id != domain.id && other.referrers.contains(&domain.id));
        for referrer in referrers.chain(parents) {
            revisit_domain(&mut tx, referrer)?;
        }
        tx.commit_audited(AuditEntry::new("clear_domain").within(domain).with(format!("{records} records")))?;
        self.truncate_write_log();
        Ok(records)
    }

    /// Removes the copies of erased values from the database's write log. The erasure has been committed by now, so a
    /// failure here is only logged.
    pub(crate) fn truncate_write_log(&self) {
        if let Err(error) = self.repo.hub.store().truncate_write_log() {
            tracing::warn!("erased values may still be in the database's log: {error}");
        }
    }
}

/// Erases the record's entities from queued and staged batches. A processed batch keeps no entities.
fn erase_from_batches(tx: &mut RepoTransaction<'_>, domain: &Domain, erasure: &Erasure) -> Result<()> {
    let mut batches = tx.staged(domain.id)?;
    for source in &domain.sources {
        batches.extend(tx.queued(domain.id, source.id, usize::MAX)?);
    }
    for batch in &batches {
        let Some(source) = domain.source(batch.source) else { continue };
        each_part(tx, batch, |tx, mut part| {
            let mut verdicts =
                tx.verdicts_around(part.first)?.filter(|verdicts| verdicts.first == part.first);
            let mut is_changed = false;
            for (index, entity) in part.items.iter_mut().enumerate() {
                let verdict = verdicts.as_mut().and_then(|verdicts| verdicts.items.get_mut(index));
                let claims_it = erasure.is_named_by(entity)
                    && linked(tx, domain, source, entity.id().unwrap_or_default())?.is_none();
                if claims_it || erasure.covers_entity(source, entity, verdict.as_deref()) {
                    (*entity, is_changed) = (Entity::purged(domain, source, entity), true);
                    verdict.into_iter().for_each(|verdict| verdict.problem = None);
                }
            }
            if is_changed {
                tx.put_input(&[part])?;
                tx.put_verdicts(verdicts.as_slice())?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Resolved entries and conflicts are not indexed by record, so this reads all of the domain's.
/// Returns the entities that waited in quarantine as possibly the same thing, and have gone with it.
pub(super) fn purge(
    tx: &mut RepoTransaction<'_>,
    masker: Masker,
    id: RecordId,
    flows: Option<&HeldFlows>,
) -> Result<Vec<LinkView>> {
    let Masker { model, domain, .. } = masker;
    let erasure = tx.engine(domain)?.erasure_of(id)?;
    let (mut entries, mut conflicts) = (Vec::new(), Vec::new());
    walk_entries(tx, EntryId::floor(domain.id), EntryFilter::default(), |_, found| {
        entries.extend(found.iter().filter(|entry| erasure.covers_entry(entry)).cloned());
        Ok(())
    })?;
    let mut found = tx.conflicts_after(ConflictId::floor(domain.id), ROWS_AT_ONCE)?;
    while let Some(last) = found.last().map(|conflict| conflict.id) {
        conflicts.extend(found.into_iter().filter(|conflict| erasure.covers_conflict(conflict)));
        found = tx.conflicts_after(last, ROWS_AT_ONCE)?;
    }
    tx.decide(domain, |engine| Ok(engine.purge(&erasure, &entries, &conflicts)?))?;
    erase_from_batches(tx, domain, &erasure)?;
    flows.into_iter().try_for_each(|flows| flows.erase(tx, domain, &erasure))?;
    let unlinked = entries.iter().filter(|entry| entry.is_open() && entry.linked.is_none());
    let named = |entry: &Entry| {
        Some(LinkView {
            source: model.source_name(entry.source).into(),
            entity_id: entry.identity.as_ref()?.id.to_string(),
        })
    };
    Ok(unlinked.filter_map(named).collect())
}
