//! A subscriber's side of a subscription. The publisher is read outside any transaction. What the engine then
//! orders goes in as batches of the subscription's source, in one commit with the position that it leads to.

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
use crosstie_store::{Lock, Patience, Transaction};
pub(crate) use declare::{check_authority, retire_imports};
pub(crate) use follow::follow_all;
pub(crate) use publisher::NoRemotes;
pub use publisher::{Publisher, Remotes};
pub(crate) use read_ahead::ReadAhead;
pub(crate) use report::{has_work, subscription_view};
pub use requests::{PostedEvent, PublishedId};

use crate::{Deployed, Error, Repo, Result, repo::lock_group};

/// One subscription, under one version of its repository's model.
struct Subscriber {
    repo: Repo,
    deployed: Arc<Deployed>,
    place: usize,
}

impl Repo {
    fn subscriber(&self, name: &str, need: Need) -> Result<Subscriber> {
        let deployed = self.reading(need)?.1;
        let known = deployed.model.subscriptions.iter().map(|subscription| subscription.name.as_str());
        let place = known.clone().position(|known| known == name);
        let place = place.ok_or_else(|| Error::unknown("the model has no subscription", name, known))?;
        Ok(Subscriber { repo: self.clone(), deployed, place })
    }
}

impl Subscriber {
    fn model(&self) -> &Model {
        &self.deployed.model
    }

    fn subscription(&self) -> &Subscription {
        &self.deployed.model.subscriptions[self.place]
    }

    fn position(&self) -> Result<Position> {
        Ok(self.repo.hub.0.store.read()?.position(&self.repo.name, self.subscription().source)?)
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

    /// A transaction in which these groups and the position are this caller's. None if the model has changed.
    fn writing(&self, groups: &[&Domain]) -> Result<Option<Transaction<'_>>> {
        let (mut tx, deployed) = self.repo.writing(Need::Nothing)?;
        if deployed.deployment != self.deployed.deployment {
            return Ok(None);
        }
        groups.iter().try_for_each(|domain| lock_group(&mut tx, domain, Patience::Wait).map(drop))?;
        lock_position(&mut tx, &self.repo, self.subscription())?;
        Ok(Some(tx))
    }
}

fn lock_position(tx: &mut Transaction<'_>, repo: &Repo, subscription: &Subscription) -> Result<bool> {
    Ok(tx.lock(Lock::Name(&format!("subscription {}/{}", repo.name, subscription.name)), Patience::Wait)?)
}
