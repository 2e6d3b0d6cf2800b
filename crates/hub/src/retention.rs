//! Keeps the logs from growing without end. Each stride is a commit of its own, so no writer waits long.

use std::time::Duration;

use crosstie_engine::Need;
use crosstie_model::{DeliveryId, EntryId, Moment};
use crosstie_store::{Lock, Patience, StoreError, Transaction};

use crate::{Repo, Result, paging::STRIDE, view::Pruned};

/// How many rows went, and where to go on from if there may be more.
type Stride<C> = Result<(usize, Option<C>), StoreError>;

impl Repo {
    /// Removes what the model's `retention` no longer keeps.
    pub fn prune(&self) -> Result<Pruned> {
        self.check(Need::Admin)?;
        let (deployed, mut pruned) = (self.model()?, Pruned::default());
        let kept = deployed.model.retention;
        let until_none = |count| (count, (count == STRIDE).then_some(()));
        for domain in deployed.model.domains.iter().map(|domain| domain.id) {
            pruned.batches += self.in_strides(kept.batches, (), |tx, (), before| {
                tx.prune_batches(domain, before, STRIDE).map(until_none)
            })?;
            pruned.deliveries +=
                self.in_strides(kept.deliveries, DeliveryId::floor(domain), |tx, after, before| {
                    tx.prune_deliveries(after, before, STRIDE)
                })?;
            pruned.quarantine +=
                self.in_strides(kept.quarantine, EntryId::floor(domain), |tx, after, before| {
                    tx.prune_entries(after, before, STRIDE)
                })?;
        }
        pruned.events = self.in_strides(kept.events, (), |tx, (), before| {
            tx.prune_feed(&self.name, before, STRIDE).map(|(count, has_more)| (count, has_more.then_some(())))
        })?;
        pruned.audit = self.in_strides(kept.audit, (), |tx, (), before| {
            tx.prune_deeds(&self.name, before, STRIDE).map(until_none)
        })?;
        if pruned.quarantine > 0 {
            let mut tx = self.pruning()?;
            tx.prune_stray_events()?;
            self.hub.commit(tx)?;
        }
        Ok(pruned)
    }

    fn in_strides<C>(
        &self,
        period: Option<Duration>,
        start: C,
        stride: impl Fn(&mut Transaction<'_>, C, Moment) -> Stride<C>,
    ) -> Result<u64> {
        let Some(before) = period.map(|period| self.now().before(period)) else { return Ok(0) };
        let (mut total, mut next) = (0, Some(start));
        while let Some(from) = next {
            let mut tx = self.pruning()?;
            let (count, more) = stride(&mut tx, from, before)?;
            (total, next) = (total + count as u64, more);
            if count > 0 {
                self.hub.commit(tx)?;
            }
        }
        Ok(total)
    }

    /// Two nodes that removed the same rows in different orders could deadlock.
    fn pruning(&self) -> Result<Transaction<'_>> {
        let (mut tx, _) = self.writing(Need::Admin)?;
        tx.lock(Lock::Name("pruning"), Patience::Wait)?;
        Ok(tx)
    }
}
