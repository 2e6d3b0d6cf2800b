//! What a repository holds, what waits in it, and why.

mod backlogs;
mod wait_chains;

use std::collections::BTreeMap;

use crosstie_engine::{Facts, Need};

use crate::{
    Repo, Result,
    node::jobs,
    subscription::{has_work, subscription_view},
    view::{DomainStatus, Status},
};

/// A repository's counts and queues.
#[derive(Clone, Copy)]
pub struct Monitor<'r> {
    pub(crate) repo: &'r Repo,
}

impl Monitor<'_> {
    pub fn status(&self) -> Result<Status> {
        let (mut tx, deployed) = self.repo.read(Need::Overview)?;
        let mut domains = Vec::new();
        for domain in deployed.model.domains.iter().filter(|domain| self.repo.may_read(domain)) {
            let queued = domain.sources.iter().map(|source| tx.queue_length(domain.id, source.id));
            let queued = queued.collect::<Result<Vec<_>, _>>()?;
            domains
                .push((domain.name.to_string(), DomainStatus::of(domain, &tx.ledger(domain.id)?, &queued)));
        }
        let mut idle = jobs(&mut tx)?.iter().all(|job| deployed.model.domain(job.domain).is_none());
        let mut subscriptions = BTreeMap::new();
        for subscription in &deployed.model.subscriptions {
            let view = subscription_view(&mut tx, &deployed.model, subscription)?;
            idle &= !has_work(&view);
            subscriptions.extend(self.repo.check(Need::ReadAll).is_ok().then(|| (view.name.clone(), view)));
        }
        drop(tx);
        let flows =
            if self.repo.check(Need::ReadAll).is_ok() { self.repo.flows().list()? } else { Vec::new() };
        Ok(Status {
            flows: flows.into_iter().map(|flow| (flow.name.clone(), flow)).collect(),
            version: deployed.version(),
            idle,
            domains: domains.into_iter().collect(),
            subscriptions,
        })
    }
}
