//! Reports a subscription's state, lag and counts.

use std::time::Duration;

use crosstie_engine::{Cause, Facts, Need, Tally};
use crosstie_model::{Model, Subscription};

use super::{Subscribing, turn::is_paused};
use crate::{
    Error, Paging, Result,
    publishing::events_beyond,
    storage::RepoTransaction,
    view::{ImportCounts, SubscriptionState, SubscriptionView},
};

impl Subscribing<'_> {
    /// Unlike [`Monitor::status`](crate::Monitor::status), this asks a publisher in another hub how far behind the
    /// subscription is, unless it has been failing.
    pub fn status(&self) -> Result<SubscriptionView> {
        let is_its_own = self.repo.check_may_send(self.subscription).is_ok();
        let subscriber = self.subscriber(if is_its_own { Need::Nothing } else { Need::ReadAll })?;
        let subscription = subscriber.subscription();
        let mut view = subscription_view(&mut subscriber.read()?, subscriber.model(), subscription)?;
        if view.remote && view.position.is_some() && view.state != SubscriptionState::Failing {
            let paging = Paging { limit: Some(1), cursor: view.position.clone() };
            match self
                .repo
                .hub
                .publisher_of(subscription)
                .and_then(|publisher| publisher.events(&paging, Duration::ZERO))
            {
                Ok(page) => view.lag = page.behind + page.items.len() as u64,
                Err(Error::CursorExpired) => view.state = SubscriptionState::CatchingUp,
                Err(error) => view.last_error = Some(error.to_string()),
            }
        }
        Ok(view)
    }
}

pub(crate) fn subscription_view(
    tx: &mut RepoTransaction<'_>,
    model: &Model,
    subscription: &Subscription,
) -> Result<SubscriptionView> {
    let (repo, source, mut counts) = (tx.repo(), subscription.source, Vec::new());
    for domain in subscription.imports.iter().filter_map(|import| model.domain(import.into)) {
        let ledger = tx.ledger(domain.id)?;
        let quarantined =
            Cause::ALL.iter().map(|&cause| ledger.count(Tally::Quarantined(source, cause))).sum();
        counts.push((
            domain.name.to_string(),
            ImportCounts { subscribed: ledger.count(Tally::Links(source)), quarantined },
        ));
    }
    let position = tx.position(&repo.name, source)?;
    let state = match &position.failure {
        _ if is_paused(tx, subscription)? => SubscriptionState::Paused,
        Some(failure) if failure.stops_all => SubscriptionState::Failing,
        _ if !subscription.follows => SubscriptionState::Listening,
        _ if position.cursor.is_none()
            || position.version == 0
            || position.catching_up(subscription).is_some() =>
        {
            SubscriptionState::CatchingUp
        }
        _ => SubscriptionState::Following,
    };
    let cursor = position.cursor.filter(|_| subscription.follows);
    let lag = match (&cursor, &subscription.remote) {
        (None, _) => 0,
        (Some(_), Some(_)) => position.behind,
        (Some(cursor), None) => events_beyond(tx, &subscription.publisher, cursor)?,
    };
    Ok(SubscriptionView {
        name: subscription.name.to_string(),
        publisher: subscription.publisher.to_string(),
        remote: subscription.remote.is_some(),
        state,
        position: cursor,
        lag,
        queued: tx.subscription_task_count(&repo.name, source)?,
        counts: counts.into_iter().collect(),
        failing_since: position.failure.as_ref().map(|failure| failure.since.to_string()),
        retry_at: position.failure.as_ref().map(|failure| failure.retry_at.to_string()),
        last_error: position.failure.map(|failure| failure.message),
    })
}

/// Whether it is known to have work that it can do.
pub(crate) fn has_work(view: &SubscriptionView) -> bool {
    match view.state {
        SubscriptionState::CatchingUp => true,
        SubscriptionState::Following | SubscriptionState::Listening => view.lag + view.queued > 0,
        SubscriptionState::Paused | SubscriptionState::Failing => false,
    }
}
