//! Lets a caller do a repository's queued work on its own thread, as the command line does, or wait for it.

use std::time::Duration;

use crosstie_engine::Need;
use crosstie_model::{Domain, DomainId};

use super::scheduler::{Job, jobs};
use crate::{Repo, Result, subscription::are_subscriptions_idle};

/// How long to leave work to another process that has its lock.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// A repository's queued batches and unfinished cascades.
#[derive(Clone, Copy)]
pub struct Work<'r> {
    pub(crate) repo: &'r Repo,
}

impl Work<'_> {
    /// Whether nothing that can be processed is left, subscriptions included.
    /// It fails rather than let anyone wait for work that is stuck.
    pub fn is_idle(&self) -> Result<bool> {
        self.repo.check(Need::Overview)?;
        let jobs = self.jobs_in(&self.domain_ids()?)?;
        jobs.iter().try_for_each(|job| self.repo.hub.check_not_stuck(job.domain))?;
        Ok(jobs.is_empty() && are_subscriptions_idle(self.repo)?)
    }

    /// Works on this thread until the repository is idle, beside any other process that does the same.
    pub fn settle(&self) -> Result<()> {
        while self.step(&self.domain_ids()?)? {}
        Ok(())
    }

    pub(crate) fn settle_group(&self, domain: &Domain) -> Result<()> {
        while self.step(&domain.group)? {}
        Ok(())
    }

    /// Does a step of these domains' work, or lets another process do so. Says whether there was any.
    pub(crate) fn step(&self, domains: &[DomainId]) -> Result<bool> {
        let jobs = self.jobs_in(domains)?;
        if !jobs.is_empty() && !self.repo.hub.work_on(jobs.clone())? {
            jobs.iter().try_for_each(|job| self.repo.hub.check_not_stuck(job.domain))?;
            std::thread::sleep(RETRY_PAUSE);
        }
        Ok(!jobs.is_empty())
    }

    fn domain_ids(&self) -> Result<Vec<DomainId>> {
        Ok(self.repo.model()?.model.domains.iter().map(|domain| domain.id).collect())
    }

    fn jobs_in(&self, domains: &[DomainId]) -> Result<Vec<Job>> {
        let mut jobs = jobs(&mut self.repo.hub.store().read()?)?;
        jobs.retain(|job| domains.contains(&job.domain));
        Ok(jobs)
    }
}
