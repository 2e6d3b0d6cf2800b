//! Erases one record, or all of a domain, from every table that can hold its values.

use crosstie_engine::{Entity, Entry, Erasure, Facts, Need, Notice, Tally};
use crosstie_model::{ChangeKind, ConflictId, Domain, EntryId, RecordId};
use crosstie_store::{Deed, EntryFilter, Patience, Transaction};

use crate::{
    Repo, Result,
    flow::HeldFlows,
    intake::each_part,
    paging::STRIDE,
    records::linked,
    repo::lock_group,
    subscription::retire_imports,
    view::{Lens, LinkView},
    walk::{ids_of, walk, walk_entries},
};

impl Repo {
    /// Resolved entries and conflicts are not indexed by record, so this reads all of the domain's.
    /// Returns the entities that waited in quarantine as possibly the same thing, and have gone with it.
    pub(crate) fn purge(
        &self,
        tx: &mut Transaction<'_>,
        lens: Lens,
        id: RecordId,
        flows: Option<&HeldFlows>,
    ) -> Result<Vec<LinkView>> {
        let Lens { model, domain, .. } = lens;
        let erasure = self.engine(tx, model, domain)?.erasure_of(id)?;
        let (mut entries, mut conflicts) = (Vec::new(), Vec::new());
        walk_entries(tx, EntryId::floor(domain.id), EntryFilter::default(), |_, found| {
            entries.extend(found.iter().filter(|entry| erasure.covers_entry(entry)).cloned());
            Ok(())
        })?;
        let mut found = tx.conflicts_after(ConflictId::floor(domain.id), STRIDE)?;
        while let Some(last) = found.last().map(|conflict| conflict.id) {
            conflicts.extend(found.into_iter().filter(|conflict| erasure.covers_conflict(conflict)));
            found = tx.conflicts_after(last, STRIDE)?;
        }
        self.decide(tx, model, domain, |engine| Ok(engine.purge(&erasure, &entries, &conflicts)?))?;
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

    /// Purges every record and entry of the domain, and sends its sources nothing. Batches that wait are then processed
    /// as usual. Returns the number of records.
    pub fn clear_domain(&self, domain: &str) -> Result<u64> {
        self.check(Need::Admin)?;
        let flows = self.hold_flows(domain)?;
        let (mut tx, deployed) = self.writing(Need::Admin)?;
        let (model, domain) = (&deployed.model, deployed.domain(domain)?);
        lock_group(&mut tx, domain, Patience::Wait)?;
        self.finish_cascades(&mut tx, model, domain)?;
        let referrers =
            domain.referrers.iter().filter(|&&id| id != domain.id).filter_map(|&id| model.domain(id));
        for referrer in referrers.clone() {
            walk(&mut tx, referrer.id, |tx, records, _| {
                self.decide(tx, model, referrer, |engine| Ok(engine.await_again(domain.id, records)?))
            })?;
        }
        walk(&mut tx, domain.id, |tx, records, _| {
            let live = records.iter().filter(|record| record.is_live());
            tx.add_notices(
                self.now(),
                &live.map(|record| Notice::of(domain, record, ChangeKind::Deleted)).collect::<Vec<_>>(),
            );
            Ok(())
        })?;
        for subscription in &model.subscriptions {
            retire_imports(&mut tx, self, subscription, |import| import.into != domain.id)?;
        }
        let mut ledger = tx.ledger(domain.id)?;
        let records = ledger.count(Tally::Live) + ledger.count(Tally::EndDated);
        ledger.clear();
        tx.clear_domain(domain.id)?;
        tx.put_ledger(domain.id, &ledger)?;
        flows.start_over(&mut tx, domain)?;
        // The deletes of parents may have waited for the cleared records.
        let parents = model
            .domains
            .iter()
            .filter(|other| other.id != domain.id && other.referrers.contains(&domain.id));
        for referrer in referrers.chain(parents) {
            walk(&mut tx, referrer.id, |tx, records, entries| {
                let (records, entries) = ids_of(records, entries);
                self.decide(tx, model, referrer, |engine| Ok(engine.revisit(&records, &entries)?))
            })?;
        }
        self.commit_deed(tx, Deed::new("clear_domain").within(domain).with(format!("{records} records")))?;
        self.forget_old_pages();
        Ok(records)
    }

    /// The erasure has been committed, so a failure here is no reason to say that it was not.
    pub(crate) fn forget_old_pages(&self) {
        if let Err(error) = self.hub.0.store.forget_old_pages() {
            tracing::warn!("erased values may still be in the database's log: {error}");
        }
    }
}

/// A processed batch keeps no entities. One that is queued or staged does.
fn erase_from_batches(tx: &mut Transaction<'_>, domain: &Domain, erasure: &Erasure) -> Result<()> {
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
            for (place, entity) in part.items.iter_mut().enumerate() {
                let verdict = verdicts.as_mut().and_then(|verdicts| verdicts.items.get_mut(place));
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
