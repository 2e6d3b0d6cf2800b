//! Runs subscriptions: on a thread for each under `serve`, or on the thread of a caller who waits for them.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crosstie_engine::Need;
use event_listener::Listener;

use super::{
    Subscriber, Subscribing,
    report::subscription_view,
    turn::{Turn, Urgency},
};
use crate::{
    Caller, Error, ErrorKind, Hub, Paging, Repo, Result,
    node::RETRY_PAUSE,
    view::{SubscriptionRun, SubscriptionState},
};

/// How long a long poll lasts. Events that are posted meanwhile, and a stopping server, wait for its end.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two looks that find nothing, however busy the hub is with other things.
const PAUSE: Duration = Duration::from_millis(100);
const DISCOVERY_INTERVAL: Duration = Duration::from_millis(250);

/// Keeps a thread for each subscription, so that a publisher that does not answer holds up no other.
pub(crate) fn follow_all(hub: &Hub, stopping: &Arc<AtomicBool>) {
    let mut followers: HashMap<(String, String), JoinHandle<()>> = HashMap::new();
    while !stopping.load(Ordering::SeqCst) {
        followers.retain(|_, thread| !thread.is_finished());
        // The workers report an outage of the database.
        for repo in hub.repositories().unwrap_or_default().iter().map(|name| hub.repo(name, Caller::system()))
        {
            for name in repo.model().map(|deployed| deployed.subscription_names()).unwrap_or_default() {
                let (repo, stopping) = (repo.clone(), stopping.clone());
                let key = (repo.name().to_string(), name.clone());
                followers
                    .entry(key)
                    .or_insert_with(|| thread::spawn(move || while follow(&repo, &name, &stopping) {}));
            }
        }
        thread::sleep(DISCOVERY_INTERVAL);
    }
    followers.into_values().for_each(|thread| drop(thread.join()));
}

/// Takes a turn or waits for one, and says whether to go on.
fn follow(repo: &Repo, name: &str, stopping: &AtomicBool) -> bool {
    let changed = repo.hub.changed();
    let Ok(subscriber) = repo.subscription(name).runner() else { return false };
    match subscriber.take_turn(Urgency::Routine) {
        Ok(Turn::Moved(_)) => {}
        // Another node is following it. This one backs off, since both would only read the same things.
        Ok(Turn::Overtaken) => thread::sleep(PAUSE * 3),
        Ok(Turn::Idle) if subscriber.wait_for_remote_events() => {}
        Ok(Turn::Idle) | Err(_) => {
            thread::sleep(PAUSE);
            changed.wait_timeout(POLL_INTERVAL - PAUSE);
        }
    }
    !stopping.load(Ordering::SeqCst)
}

impl Subscriber {
    /// Waits on another hub's feed. False if there is none to wait on, or if the wait came to nothing at once.
    fn wait_for_remote_events(&self) -> bool {
        let (repo, subscription) = (&self.repo, self.subscription());
        let poll = || -> Result<bool> {
            let view = subscription_view(&mut self.read()?, self.model(), subscription)?;
            if view.state != SubscriptionState::Following {
                return Ok(false);
            }
            let (paging, start) = (Paging { limit: Some(1), cursor: view.position }, Instant::now());
            let page = repo.hub.publisher_of(subscription)?.events(&paging, POLL_INTERVAL)?;
            Ok(!page.items.is_empty() || start.elapsed() > PAUSE)
        };
        subscription.remote.is_some() && poll().unwrap_or(false)
    }
}

impl Subscribing<'_> {
    /// The subscription with full rights and under its own name, so that its batches show it as their sender, whoever
    /// started the turn.
    fn runner(&self) -> Result<Subscriber> {
        let Self { repo, subscription } = *self;
        repo.hub
            .repo(&repo.name, Caller::operator(subscription))
            .subscription(subscription)
            .subscriber(Need::Nothing)
    }

    /// Takes turns on this thread until the subscription has nothing left or fails. It tries at once, even if it
    /// failed a moment ago. What it brought in is added to `run`.
    pub fn run(&self, run: &mut SubscriptionRun, progress: &dyn Fn(&SubscriptionRun)) -> Result<()> {
        self.repo.check(Need::Steward)?;
        let mut urgency = Urgency::Demanded;
        loop {
            // A cascade may release entities, whose relationships are then due.
            self.repo.work().settle()?;
            match self.runner()?.take_turn(std::mem::replace(&mut urgency, Urgency::Routine)) {
                Ok(Turn::Moved(outcomes)) => {
                    outcomes
                        .into_iter()
                        .for_each(|(outcome, count)| *run.outcomes.entry(outcome).or_default() += count);
                    progress(run);
                }
                Ok(Turn::Overtaken) => thread::sleep(RETRY_PAUSE),
                Ok(Turn::Idle) | Err(Error::Publisher(_)) => break,
                Err(error) => return Err(error),
            }
        }
        run.error = self.runner()?.position()?.failure.map(|failure| failure.message);
        Ok(())
    }
}

/// Takes a turn of each subscription, since only its publisher knows whether it has more to do. A failing subscription
/// counts as idle.
pub(crate) fn are_subscriptions_idle(repo: &Repo) -> Result<bool> {
    let mut is_idle = true;
    for name in repo.model()?.subscription_names() {
        match repo.subscription(&name).runner().and_then(|subscriber| subscriber.take_turn(Urgency::Awaited))
        {
            Ok(Turn::Moved(_) | Turn::Overtaken) => is_idle = false,
            Ok(Turn::Idle) | Err(Error::Publisher(_)) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(is_idle)
}
