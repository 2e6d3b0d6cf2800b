use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use crosstie_engine::{Facts, Need};
use crosstie_model::{Limits, Moment};
use crosstie_store::{Store, StoreError, Transaction};
use event_listener::{Event, EventListener};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::{
    Caller, CommitPoint, Deployed, Options, Repo, Result, gathering::MOST_EXAMINED, order::Sorted,
    submit::Senders, subscription::ReadAhead, work::Rota,
};

/// One node. It keeps nothing that matters outside its database, so any number may share one.
#[derive(Clone)]
pub struct Hub(pub(crate) Arc<Node>);

type Desk = Arc<Mutex<Option<ReadAhead>>>;

pub(crate) struct Node {
    pub store: Arc<Store>,
    pub options: Options,
    /// Checked against the database in every transaction.
    pub models: Mutex<HashMap<String, Arc<Deployed>>>,
    pub rota: Mutex<Rota>,
    /// For each repository and subscription: held while a thread of this node takes a turn.
    desks: Mutex<HashMap<(String, String), Desk>>,
    pub sorted: Mutex<Sorted>,
    /// When a chunk of bulk work last kept another writer waiting.
    pub last_in_the_way: Mutex<Option<Instant>>,
    pub senders: Senders,
    pub changed: Event,
    pub batch_seconds: Histogram,
}

impl Hub {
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
        let (models, rota, desks, sorted, last_in_the_way, senders) = Default::default();
        let batch_seconds = Histogram::new(exponential_buckets(0.001, 4.0, 12));
        Self(Arc::new(Node {
            store,
            options,
            models,
            rota,
            desks,
            sorted,
            last_in_the_way,
            senders,
            changed: Event::new(),
            batch_seconds,
        }))
    }

    /// The repository need not exist yet. The caller may do anything, until [`Repo::acting_as`] says who it is.
    pub fn repo(&self, name: &str) -> Repo {
        let caller = Arc::new(Caller::operator("crosstie"));
        Repo { hub: self.clone(), name: name.into(), caller, most_examined: MOST_EXAMINED, client: None }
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

    /// Returns the number of rows copied.
    pub fn back_up(&self, file: &Path) -> Result<u64> {
        Ok(self.0.store.back_up(file, &|copy| self.begin_new_life(copy))?)
    }

    /// Returns the number of rows copied.
    pub fn restore(&self, file: &Path) -> Result<u64> {
        let rows = self.0.store.restore(file, &|copy| self.begin_new_life(copy))?;
        self.upgrade().map(|()| rows)
    }

    /// Keeps a copy from giving out the IDs that its original goes on to give. A backup needs it too, since it can be opened as it is.
    fn begin_new_life(&self, copy: &mut Transaction<'_>) -> Result<(), StoreError> {
        for domain in copy.domain_tags()? {
            let mut ledger = copy.ledger(domain).map_err(|fault| StoreError::Damaged(fault.to_string()))?;
            ledger.note_restore(self.now(), self.0.options.surroundings.random());
            copy.put_ledger(domain, &ledger)?;
        }
        Ok(())
    }

    pub(crate) fn desk(&self, repo: &str, subscription: &str) -> Desk {
        locked(&self.0.desks).entry((repo.into(), subscription.into())).or_default().clone()
    }

    pub fn now(&self) -> Moment {
        self.0.options.surroundings.now()
    }

    pub(crate) fn commit(&self, tx: Transaction<'_>) -> Result<()> {
        let survive = |point| match self.0.options.surroundings.crashes_at(point) {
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

/// What these locks guard is valid between any two statements, so a panic elsewhere spoils nothing.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
