//! Keeps the logs from growing without end. Each step is a commit of its own, so no writer waits long.

use std::time::Duration;

use crosstie_engine::Need;
use crosstie_model::{DeliveryId, EntryId, Moment};
use crosstie_store::{Lock, LockWait, StoreError};

use super::Maintenance;
use crate::{
    Result,
    storage::{ROWS_AT_ONCE, RepoTransaction},
    view::Pruned,
};

/// How many rows went, and where to go on from if there may be more.
type Step<C> = Result<(usize, Option<C>), StoreError>;

impl Maintenance<'_> {
    /// Removes what the model's `retention` no longer keeps.
    pub fn prune(&self) -> Result<Pruned> {
        self.repo.check(Need::Admin)?;
        let (deployed, mut pruned) = (self.repo.model()?, Pruned::default());
        let kept = deployed.model.retention;
        let until_none = |count| (count, (count == ROWS_AT_ONCE).then_some(()));
        for domain in deployed.model.domains.iter().map(|domain| domain.id) {
            pruned.batches += self.in_steps(kept.batches, (), |tx, (), before| {
                tx.prune_batches(domain, before, ROWS_AT_ONCE).map(until_none)
            })?;
            pruned.deliveries +=
                self.in_steps(kept.deliveries, DeliveryId::floor(domain), |tx, after, before| {
                    tx.prune_deliveries(after, before, ROWS_AT_ONCE)
                })?;
            pruned.quarantine +=
                self.in_steps(kept.quarantine, EntryId::floor(domain), |tx, after, before| {
                    tx.prune_entries(after, before, ROWS_AT_ONCE)
                })?;
        }
        pruned.events = self.in_steps(kept.events, (), |tx, (), before| {
            tx.prune_feed(&self.repo.name, before, ROWS_AT_ONCE)
                .map(|(count, has_more)| (count, has_more.then_some(())))
        })?;
        pruned.audit = self.in_steps(kept.audit, (), |tx, (), before| {
            tx.prune_audit_entries(&self.repo.name, before, ROWS_AT_ONCE).map(until_none)
        })?;
        if pruned.quarantine > 0 {
            let mut tx = self.pruning()?;
            tx.prune_orphaned_events()?;
            tx.commit()?;
        }
        Ok(pruned)
    }

    fn in_steps<C>(
        &self,
        period: Option<Duration>,
        start: C,
        step: impl Fn(&mut RepoTransaction<'_>, C, Moment) -> Step<C>,
    ) -> Result<u64> {
        let Some(before) = period.map(|period| self.repo.hub.now().before(period)) else { return Ok(0) };
        let (mut total, mut next) = (0, Some(start));
        while let Some(from) = next {
            let mut tx = self.pruning()?;
            let (count, more) = step(&mut tx, from, before)?;
            (total, next) = (total + count as u64, more);
            if count > 0 {
                tx.commit()?;
            }
        }
        Ok(total)
    }

    /// Only one node prunes at a time. Two that removed the same rows in different orders could deadlock.
    fn pruning(&self) -> Result<RepoTransaction<'_>> {
        let (mut tx, _) = self.repo.write_ungrouped(Need::Admin)?;
        tx.lock(Lock::Name("pruning"), LockWait::Forever)?;
        Ok(tx)
    }
}
