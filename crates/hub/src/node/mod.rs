//! One process that has the database open: the [`Hub`], its options, and its background work.

mod backup;
mod options;
mod pace;
mod scheduler;
mod upgrade;
mod work;
mod workers;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use crosstie_engine::Need;
use crosstie_model::{Limits, Moment};
use crosstie_store::{Batch, Store, StoreError, Transaction};
use event_listener::{Event, EventListener};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::{
    Caller, Deployed, Repo, Result, intake::SmallBatches, paging::SearchLimits, query::SortCache,
    subscription::ReadAhead,
};
pub use options::{Chunking, CommitPoint, Options, Runtime};
use scheduler::SchedulerState;
pub(crate) use scheduler::jobs;
pub(crate) use upgrade::note_as_current;
pub(crate) use work::RETRY_PAUSE;
pub use work::Work;
pub use workers::Workers;

/// One node. It keeps nothing that matters outside its database, so any number may share one.
#[derive(Clone)]
pub struct Hub(Arc<Node>);

/// Held while a thread of this node takes a subscription's turn. Between turns it keeps what has been read ahead.
type TurnLock = Arc<Mutex<Option<ReadAhead>>>;

struct Node {
    store: Arc<Store>,
    options: Options,
    /// Each repository's parsed model. Every transaction checks that it is still the deployed one.
    models: Mutex<HashMap<String, Arc<Deployed>>>,
    scheduler: Mutex<SchedulerState>,
    /// By repository and subscription.
    turn_locks: Mutex<HashMap<(String, String), TurnLock>>,
    sort_cache: Mutex<SortCache>,
    /// When a chunk of bulk work last kept another writer waiting.
    last_contention: Mutex<Option<Instant>>,
    small_batches: SmallBatches,
    changed: Event,
    batch_seconds: Histogram,
}

impl Hub {
    /// Whether [`Hub::open`] would find a database, rather than make one.
    pub fn exists(location: &str) -> Result<bool> {
        Ok(crosstie_store::exists(location)?)
    }

    /// Opens a SQLite file or a `postgres://` URL.
    pub fn open(location: &str, options: Options) -> Result<Self> {
        let hub = Self::over(Arc::new(Store::open(location)?), options);
        hub.upgrade().map(|()| hub)
    }

    /// A hub that lasts as long as this value.
    pub fn in_memory(options: Options) -> Result<Self> {
        Ok(Self::over(Arc::new(Store::in_memory()?), options))
    }

    pub fn over(store: Arc<Store>, options: Options) -> Self {
        Self(Arc::new(Node {
            store,
            options,
            models: Mutex::default(),
            scheduler: Mutex::default(),
            turn_locks: Mutex::default(),
            sort_cache: Mutex::default(),
            last_contention: Mutex::default(),
            small_batches: SmallBatches::default(),
            changed: Event::new(),
            batch_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 12)),
        }))
    }

    /// A repository, with the rights of this caller. It need not exist yet.
    pub fn repo(&self, name: &str, caller: impl Into<Arc<Caller>>) -> Repo {
        Repo {
            hub: self.clone(),
            name: name.into(),
            caller: caller.into(),
            search_limits: SearchLimits::default(),
        }
    }

    pub fn repositories(&self) -> Result<Vec<String>> {
        Ok(self.0.store.read()?.repository_names()?)
    }

    pub fn repositories_for(&self, caller: &Caller) -> Result<Vec<String>> {
        Ok(self.repositories()?.into_iter().filter(|name| caller.grant.covers(name)).collect())
    }

    /// The same, for a caller who is to see their counts.
    pub fn repositories_to_watch(&self, caller: &Caller) -> Result<Vec<String>> {
        caller.check(Need::Overview)?;
        self.repositories_for(caller)
    }

    /// The seconds from a batch's arrival to its end, for those that this node finished.
    pub fn batch_seconds(&self) -> Histogram {
        self.0.batch_seconds.clone()
    }

    pub fn options(&self) -> &Options {
        &self.0.options
    }

    pub fn limits(&self) -> Limits {
        self.0.options.limits
    }

    pub fn check_health(&self) -> Result<()> {
        Ok(self.0.store.read()?.has_tokens().map(drop)?)
    }

    /// Completes at the next commit: this node's own, or any node's while [`crate::Workers`] run.
    /// Take it before looking, or a commit in between is missed.
    pub fn changed(&self) -> EventListener {
        self.0.changed.listen()
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    pub(crate) fn chunking(&self) -> Chunking {
        self.0.options.chunking
    }

    /// For IDs, never for secrets.
    pub(crate) fn random(&self) -> u64 {
        self.0.options.runtime.random()
    }

    pub(crate) fn models(&self) -> MutexGuard<'_, HashMap<String, Arc<Deployed>>> {
        locked(&self.0.models)
    }

    pub(crate) fn sort_cache(&self) -> MutexGuard<'_, SortCache> {
        locked(&self.0.sort_cache)
    }

    pub(crate) fn small_batches(&self) -> &SmallBatches {
        &self.0.small_batches
    }

    pub(crate) fn turn_lock(&self, repo: &str, subscription: &str) -> TurnLock {
        locked(&self.0.turn_locks).entry((repo.into(), subscription.into())).or_default().clone()
    }

    /// Counts those of the batches that are done in [`Self::batch_seconds`].
    pub(crate) fn note_finished(&self, batches: &[Batch]) {
        let seconds =
            batches.iter().filter_map(|batch| Some(batch.finished_at?.seconds_since(batch.received_at)));
        seconds.for_each(|seconds| self.0.batch_seconds.observe(seconds));
    }

    pub fn now(&self) -> Moment {
        self.0.options.runtime.now()
    }

    /// Commits, and wakes whoever waits for a change. A simulation may crash the node just before or after.
    #[expect(clippy::disallowed_methods, reason = "every commit comes through here")]
    pub(crate) fn commit(&self, tx: Transaction<'_>) -> Result<()> {
        let survive = |point| match self.0.options.runtime.crashes_at(point) {
            true => Err(StoreError::Unavailable("the node has crashed".into())),
            false => Ok(()),
        };
        survive(CommitPoint::Before)?;
        tx.commit()?;
        self.announce();
        Ok(survive(CommitPoint::After)?)
    }

    pub(crate) fn announce(&self) {
        self.0.changed.notify(usize::MAX);
    }
}

/// Ignores poisoning. What these locks guard is valid between any two statements, so a panic cannot leave it half
/// changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
