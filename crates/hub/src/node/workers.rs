//! The threads of a running node.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use event_listener::Listener;

use super::Hub;
use crate::{Caller, Result, subscription::follow_all, view::Pruned};

/// A node that dies announces nothing, so idle workers look for its work this often.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A worker that takes longer than this to stop is waiting for another process's lock, and has nothing to lose.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const WATCH_SLICE: Duration = Duration::from_millis(200);
const PRUNE_EVERY: Duration = Duration::from_hours(1);

/// Processes the queue, follows publishers, prunes the logs and passes on news of other nodes' commits.
/// Dropping it waits a while for the chunks in hand.
pub struct Workers {
    hub: Hub,
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(hub: &Hub) -> Self {
        let stopping = Arc::new(AtomicBool::new(false));
        let spawn = |run: fn(&Hub, &Arc<AtomicBool>)| {
            let (hub, stopping) = (hub.clone(), stopping.clone());
            thread::spawn(move || run(&hub, &stopping))
        };
        let threads = (0..hub.0.store.writers())
            .map(|_| spawn(work))
            .chain([spawn(watch), spawn(prune), spawn(follow_all)])
            .collect();
        Self { hub: hub.clone(), stopping, threads }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        self.hub.announce();
        let start = Instant::now();
        while self.threads.iter().any(|thread| !thread.is_finished()) && start.elapsed() < STOP_TIMEOUT {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

fn work(hub: &Hub, stopping: &Arc<AtomicBool>) {
    let mut outage = Outage::default();
    loop {
        let changed = hub.changed();
        if stopping.load(Ordering::SeqCst) {
            return;
        }
        if outage.note(hub.work()) != Some(true) {
            changed.wait_timeout(POLL_INTERVAL);
        }
    }
}

fn watch(hub: &Hub, stopping: &Arc<AtomicBool>) {
    let relay = || -> Result<()> {
        let mut watcher = hub.0.store.watch()?;
        // Something may have been committed before the watch began, so the waiters are woken once.
        hub.announce();
        while !stopping.load(Ordering::SeqCst) {
            if watcher.wait(WATCH_SLICE)? {
                hub.announce();
            }
        }
        Ok(())
    };
    // The workers report the outage.
    while relay().is_err() && !stopping.load(Ordering::SeqCst) {
        thread::sleep(WATCH_SLICE);
    }
}

fn prune(hub: &Hub, stopping: &Arc<AtomicBool>) {
    let mut last = None;
    while !stopping.load(Ordering::SeqCst) {
        if last.is_none_or(|last: Instant| last.elapsed() > PRUNE_EVERY) {
            last = Some(Instant::now());
            for repo in hub.repositories().unwrap_or_default() {
                match hub.repo(&repo, Caller::system()).maintenance().prune() {
                    Ok(pruned) if pruned == Pruned::default() => {}
                    Ok(Pruned { batches, deliveries, quarantine, events, audit }) => {
                        tracing::info!(
                            repo,
                            batches,
                            deliveries,
                            quarantine,
                            events,
                            audit,
                            "the logs were pruned"
                        );
                    }
                    Err(error) => tracing::warn!(repo, "the logs could not be pruned: {error}"),
                }
            }
        }
        thread::sleep(WATCH_SLICE);
    }
}

/// Logs when the database goes and when it comes back, rather than at every try.
#[derive(Default)]
struct Outage {
    is_on: bool,
}

impl Outage {
    fn note<T>(&mut self, attempt: Result<T>) -> Option<T> {
        match (&attempt, std::mem::replace(&mut self.is_on, attempt.is_err())) {
            (Err(error), false) => tracing::warn!("a worker is waiting: {error}"),
            (Ok(_), true) => tracing::info!("a worker has the database again"),
            _ => {}
        }
        attempt.ok()
    }
}
