//! A subscriber's side of a subscription. The publisher is read outside any transaction. The entities that the engine
//! decides to import then go in as batches of the subscription's source, in one commit with the new position.

mod declare;
mod follow;
mod publisher;
mod read_ahead;
mod report;
mod requests;
mod turn;

use std::sync::Arc;

use crosstie_engine::{Need, subscription::Position};
use crosstie_model::{Domain, DomainId, Model, Source, Subscription};
use crosstie_store::{Lock, LockWait};

use crate::{Deployed, Error, NameKind, Repo, Result, storage::RepoTransaction};
pub(crate) use declare::{check_authority, check_subscriptions, retire_imports};
pub(crate) use follow::{are_subscriptions_idle, follow_all};
pub(crate) use publisher::NoRemotes;
pub use publisher::{Publisher, Remotes};
pub(crate) use read_ahead::ReadAhead;
pub(crate) use report::{has_work, subscription_view};
pub use requests::{PostedEvent, PublishedId};

/// One subscription, under one version of its repository's model.
struct Subscriber {
    repo: Repo,
    deployed: Arc<Deployed>,
    index: usize,
}

/// One of a repository's subscriptions, by its name.
#[derive(Clone, Copy)]
pub struct Subscribing<'r> {
    pub(crate) repo: &'r Repo,
    pub(crate) subscription: &'r str,
}

impl Subscribing<'_> {
    fn subscriber(&self, need: Need) -> Result<Subscriber> {
        let name = self.subscription;
        let deployed = self.repo.read(need)?.1;
        let known = deployed.model.subscriptions.iter().map(|subscription| subscription.name.as_str());
        let index = known.clone().position(|known| known == name);
        let index = index.ok_or_else(|| Error::unknown_name(NameKind::Subscription, name, known))?;
        Ok(Subscriber { repo: self.repo.clone(), deployed, index })
    }
}

impl Subscriber {
    fn model(&self) -> &Model {
        &self.deployed.model
    }

    fn subscription(&self) -> &Subscription {
        &self.deployed.model.subscriptions[self.index]
    }

    fn read(&self) -> Result<RepoTransaction<'_>> {
        self.repo.read_under(&self.deployed)
    }

    fn position(&self) -> Result<Position> {
        Ok(self.read()?.position(&self.repo.name, self.subscription().source)?)
    }

    fn sender(&self, into: DomainId) -> Result<(&Domain, &Source)> {
        let domain = self.model().domain(into).map_or("", |domain| &domain.name);
        self.deployed.source(domain, &self.subscription().name)
    }

    /// A domain of each group that it imports into, in the order in which everyone locks several.
    fn groups(&self) -> Vec<&Domain> {
        let mut domains: Vec<_> = self
            .subscription()
            .imports
            .iter()
            .filter_map(|import| self.model().domain(import.into))
            .collect();
        domains.sort_by_key(|domain| &domain.group);
        domains.dedup_by_key(|domain| &domain.group);
        domains
    }

    /// A transaction that has locked these groups and the subscription's position. None if the model has changed.
    fn write(&self, groups: &[&Domain]) -> Result<Option<RepoTransaction<'_>>> {
        let (mut tx, deployed) = self.repo.write_ungrouped(Need::Nothing)?;
        if deployed.deployment != self.deployed.deployment {
            return Ok(None);
        }
        tx.lock_groups(groups.iter().copied())?;
        lock_position(&mut tx, self.subscription())?;
        Ok(Some(tx))
    }
}

fn lock_position(tx: &mut RepoTransaction<'_>, subscription: &Subscription) -> Result<bool> {
    let repo = tx.repo();
    Ok(tx.lock(Lock::Name(&format!("subscription {}/{}", repo.name, subscription.name)), LockWait::Forever)?)
}
