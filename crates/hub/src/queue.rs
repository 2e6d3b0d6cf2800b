//! One source's batches that have yet to be processed.

use crosstie_engine::{Facts, Need, SourceState};
use crosstie_store::{Deed, Patience};

use crate::{Repo, Result, repo::lock_group};

impl Repo {
    pub fn source_state(&self, domain: &str, source: &str) -> Result<SourceState> {
        let (mut tx, deployed) = self.reading(Need::Follow { domain, source })?;
        let (domain, source) = deployed.source(domain, source)?;
        Ok(tx.ledger(domain.id)?.source(source.id).state)
    }

    pub fn queued_entities(&self, domain: &str, source: &str) -> Result<u64> {
        let (mut tx, deployed) = self.reading(Need::Follow { domain, source })?;
        let (domain, source) = deployed.source(domain, source)?;
        Ok(tx
            .queued(domain.id, source.id, usize::MAX)?
            .iter()
            .map(|batch| u64::from(batch.size - batch.done))
            .sum())
    }

    /// Works on this thread until all that the source has sent so far is processed. False if it is paused first.
    pub fn finish_queue(&self, domain: &str, source: &str) -> Result<bool> {
        let (mut tx, deployed) = self.reading(Need::Follow { domain, source })?;
        let (of, by) = deployed.source(domain, source)?;
        let Some(last) = tx.queued(of.id, by.id, usize::MAX)?.pop() else { return Ok(true) };
        drop(tx);
        while !self.is_batch_done(&last.id.to_string())? {
            if self.source_state(domain, source)? == SourceState::Paused {
                return Ok(false);
            }
            self.help(&of.group)?;
        }
        Ok(true)
    }

    /// Drops the batches that have not been started, and returns their IDs. One that has been is finished as usual.
    pub fn cancel_batches(&self, domain: &str, source: &str) -> Result<Vec<String>> {
        let (mut tx, deployed) = self.writing(Need::Send { source })?;
        let (domain, source) = deployed.sender(domain, source)?;
        lock_group(&mut tx, domain, Patience::Wait)?;
        let mut ids = Vec::new();
        for batch in tx.queued(domain.id, source.id, usize::MAX)?.iter().filter(|batch| batch.done == 0) {
            tx.cancel(batch, self.hub.now())?;
            ids.push(batch.id.to_string());
        }
        self.commit_deed(tx, Deed::new("cancel_batches").within(domain).to([&source.name]).to(&ids))?;
        Ok(ids)
    }
}
