//! One source's state, and its batches that have yet to be processed.

use crosstie_engine::{Facts, Need, SourceState};
use crosstie_store::AuditEntry;

use super::Intake;
use crate::Result;

impl Intake<'_> {
    pub fn set_state(&self, state: SourceState) -> Result<()> {
        let (mut tx, deployed) = self.repo.write(Need::Steward, self.domain)?;
        let (domain, source) = deployed.source(self.domain, self.source)?;
        tx.decide(domain, |engine| {
            engine.set_source_state(domain, source.id, state);
            Ok(())
        })?;
        tx.commit_audited(AuditEntry::new("set_state").within(domain).to([&source.name]).with(state.code()))
    }

    pub fn state(&self) -> Result<SourceState> {
        let (mut tx, deployed) = self.repo.read(Need::Follow { domain: self.domain, source: self.source })?;
        let (domain, source) = deployed.source(self.domain, self.source)?;
        Ok(tx.ledger(domain.id)?.source(source.id).state)
    }

    pub fn queued_entities(&self) -> Result<u64> {
        let (mut tx, deployed) = self.repo.read(Need::Follow { domain: self.domain, source: self.source })?;
        let (domain, source) = deployed.source(self.domain, self.source)?;
        Ok(tx
            .queued(domain.id, source.id, usize::MAX)?
            .iter()
            .map(|batch| u64::from(batch.size - batch.done))
            .sum())
    }

    /// Works on this thread until all that the source has sent so far is processed. False if it is paused first.
    pub fn finish_queue(&self) -> Result<bool> {
        let (mut tx, deployed) = self.repo.read(Need::Follow { domain: self.domain, source: self.source })?;
        let (of, by) = deployed.source(self.domain, self.source)?;
        let Some(last) = tx.queued(of.id, by.id, usize::MAX)?.pop() else { return Ok(true) };
        drop(tx);
        while !self.repo.journal().is_batch_done(&last.id.to_string())? {
            if self.state()? == SourceState::Paused {
                return Ok(false);
            }
            self.repo.work().step(&of.group)?;
        }
        Ok(true)
    }

    /// Drops the batches that have not been started, and returns their IDs. A batch that has been started is finished
    /// as usual.
    pub fn cancel_batches(&self) -> Result<Vec<String>> {
        let (mut tx, deployed) = self.repo.write(Need::Send { source: self.source }, self.domain)?;
        let (domain, source) = deployed.sender(self.domain, self.source)?;
        let mut ids = Vec::new();
        for batch in tx.queued(domain.id, source.id, usize::MAX)?.iter().filter(|batch| batch.done == 0) {
            tx.cancel(batch, self.repo.hub.now())?;
            ids.push(batch.id.to_string());
        }
        tx.commit_audited(AuditEntry::new("cancel_batches").within(domain).to([&source.name]).to(&ids))?;
        Ok(ids)
    }
}
