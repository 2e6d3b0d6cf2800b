//! The one way to read a repository, to run the engine on it, and to commit.

#![expect(clippy::disallowed_methods, reason = "this is the wrapper that the rest of the crate must use")]

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use crosstie_engine::{Changes, Engine, Need};
use crosstie_model::{Domain, DomainId};
use crosstie_store::{AuditEntry, Lock, LockWait, Transaction};

use crate::{Deployed, Error, Repo, Result};

/// How many wake-ups one chunk of a cascade takes.
const WAKES_PER_CHUNK: usize = 2000;

/// A database transaction, together with the model that holds in it and the locks that it has taken.
///
/// It dereferences to the store's transaction for plain reads and writes. What the engine decides is written only by
/// [`Self::decide`] and [`Self::apply`], which refuse unless the domain's group is locked. SQLite has one writer and
/// needs no such lock, but it is asked for there too, so that a forgotten one fails every test and not just a race on
/// PostgreSQL.
///
/// It is handed out with a second pointer to its model, so that a caller can hold a `&Domain` while it reads and
/// writes.
pub(crate) struct RepoTransaction<'r> {
    repo: &'r Repo,
    tx: Transaction<'r>,
    deployed: Arc<Deployed>,
    locks: Locks,
}

enum Locks {
    /// A deployment may commit at any time, so nothing that the engine decides can be written.
    None,
    /// No deployment can commit, and these groups of domains have no other writer. Each group is named by its first
    /// domain.
    Groups(Vec<DomainId>),
    /// The repository has no other writer.
    Deployment,
}

pub(crate) type Opened<'r> = (RepoTransaction<'r>, Arc<Deployed>);

impl Repo {
    /// Opens a snapshot.
    pub(crate) fn read(&self, need: Need) -> Result<Opened<'_>> {
        self.check(need)?;
        RepoTransaction::open(self, self.hub.store().read()?, Locks::None)
    }

    /// Opens a snapshot under a model that was read earlier, which saves a query.
    pub(crate) fn read_under(&self, deployed: &Arc<Deployed>) -> Result<RepoTransaction<'_>> {
        Ok(RepoTransaction {
            repo: self,
            tx: self.hub.store().read()?,
            deployed: deployed.clone(),
            locks: Locks::None,
        })
    }

    /// Opens a transaction as the only writer of this domain, and of those that references join to it.
    pub(crate) fn write(&self, need: Need, domain: &str) -> Result<Opened<'_>> {
        let (mut tx, deployed) = self.write_ungrouped(need)?;
        tx.lock_group(deployed.domain(domain)?)?;
        Ok((tx, deployed))
    }

    /// Opens a transaction during which no deployment can commit. It is for work that changes no record, or that has
    /// yet to learn which groups to lock.
    pub(crate) fn write_ungrouped(&self, need: Need) -> Result<Opened<'_>> {
        self.check(need)?;
        let mut tx = self.hub.store().write_in(&self.name)?;
        tx.lock(Lock::Model(self.valid_name()?), LockWait::Forever)?;
        RepoTransaction::open(self, tx, Locks::Groups(Vec::new()))
    }
}

impl<'r> RepoTransaction<'r> {
    fn open(repo: &'r Repo, mut tx: Transaction<'r>, locks: Locks) -> Result<Opened<'r>> {
        let deployed = repo.deployed(&mut tx)?;
        Ok((Self { repo, tx, deployed: deployed.clone(), locks }, deployed))
    }

    /// For a worker. None while a model is being deployed: that may take long, and other repositories need the worker.
    pub fn for_worker(repo: &'r Repo, mut tx: Transaction<'r>) -> Result<Option<Opened<'r>>> {
        let has_model = tx.lock(Lock::Model(&repo.name), LockWait::Never)?;
        has_model.then(|| Self::open(repo, tx, Locks::Groups(Vec::new()))).transpose()
    }

    /// For accepting batches, which goes on during a deployment. With `may_process`, and no deployment under way, it
    /// can also lock a group.
    pub fn for_intake(repo: &'r Repo, mut tx: Transaction<'r>, may_process: bool) -> Result<Opened<'r>> {
        let has_model = may_process && tx.lock(Lock::Model(&repo.name), LockWait::Never)?;
        tx.lock(Lock::Intake(&repo.name), LockWait::Forever)?;
        Self::open(repo, tx, if has_model { Locks::Groups(Vec::new()) } else { Locks::None })
    }

    /// Keeps every other writer out, or for a dry run opens a snapshot. A repository that does not exist yet has the
    /// empty model, at version 0.
    pub fn for_deployment(repo: &'r Repo, dry_run: bool) -> Result<Opened<'r>> {
        let (mut tx, locks) = match dry_run {
            true => (repo.hub.store().read()?, Locks::None),
            false => (repo.hub.store().write_in(&repo.name)?, Locks::Deployment),
        };
        if !dry_run {
            tx.lock(Lock::Deploy(&repo.name), LockWait::Forever)?;
        }
        let deployed = match tx.deployment(&repo.name)? {
            Some(_) => repo.deployed(&mut tx)?,
            None => Arc::new(Deployed::empty()),
        };
        Ok((Self { repo, tx, deployed: deployed.clone(), locks }, deployed))
    }

    /// From here on the engine runs under the model that is being deployed.
    pub fn switch_model(&mut self, later: Arc<Deployed>) {
        self.deployed = later;
    }

    pub fn repo(&self) -> &'r Repo {
        self.repo
    }

    /// Locks the groups of several domains. Everyone does so in the order of the groups' first domains, which rules out
    /// a deadlock.
    pub fn lock_groups<'d>(&mut self, domains: impl IntoIterator<Item = &'d Domain>) -> Result<()> {
        let mut domains = Vec::from_iter(domains);
        domains.sort_by_key(|domain| group_of(domain));
        domains.into_iter().try_for_each(|domain| self.lock_group(domain))
    }

    /// For more than one group, use [`Self::lock_groups`].
    pub fn lock_group(&mut self, domain: &Domain) -> Result<()> {
        self.try_lock_group(domain, LockWait::Forever)?.then_some(()).ok_or_else(Error::bug)
    }

    /// Says whether the lock was taken.
    pub fn try_lock_group(&mut self, domain: &Domain, wait: LockWait) -> Result<bool> {
        if self.is_writer_of(domain) {
            return Ok(true);
        }
        let Locks::Groups(held) = &mut self.locks else { return Ok(false) };
        let is_taken = self.tx.lock(Lock::Group(group_of(domain)), wait)?;
        held.extend(is_taken.then(|| group_of(domain)));
        Ok(is_taken)
    }

    fn is_writer_of(&self, domain: &Domain) -> bool {
        match &self.locks {
            Locks::None => false,
            Locks::Groups(held) => held.contains(&group_of(domain)),
            Locks::Deployment => true,
        }
    }

    /// An engine over the domain's group. Unless its changes are passed to [`Self::apply`], they are thrown away.
    pub fn engine(&mut self, domain: &Domain) -> Result<Engine<'_>> {
        let hub = &self.repo.hub;
        let engine = Engine::new(&self.deployed.model, domain, &mut self.tx, hub.now())?;
        Ok(engine.with_cascade_budget(hub.chunking().cascade))
    }

    /// Runs the engine, and writes what it decided.
    pub fn decide<T>(
        &mut self,
        domain: &Domain,
        act: impl FnOnce(&mut Engine<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut engine = self.engine(domain)?;
        let answer = act(&mut engine)?;
        let changes = engine.finish()?;
        self.apply(domain, &changes).map(|()| answer)
    }

    pub fn apply(&mut self, domain: &Domain, changes: &Changes) -> Result<()> {
        if !self.is_writer_of(domain) {
            let bug = Error::bug();
            return Err(Error::Internal(format!(
                "`{}` was to be written without its lock. {bug}",
                domain.name
            )));
        }
        Ok(self.tx.apply(changes)?)
    }

    /// Does one chunk of the work that earlier cascades left in this domain. Says whether there was any.
    pub fn resume_cascade(&mut self, domain: &Domain) -> Result<bool> {
        let wakes = self.tx.wakes(domain.id, WAKES_PER_CHUNK)?;
        self.decide(domain, |engine| {
            engine.resume(&wakes);
            Ok(!wakes.is_empty())
        })
    }

    /// Follows every cascade of the domain's group to its end, within this transaction.
    pub fn finish_cascades(&mut self, domain: &Domain) -> Result<()> {
        let deployed = self.deployed.clone();
        while let Some(id) = self.tx.domains_with_wakes()?.into_iter().find(|id| domain.group.contains(id)) {
            self.resume_cascade(deployed.model.domain(id).unwrap_or(domain))?;
        }
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        self.repo.hub.commit(self.tx)
    }

    /// Commits with an entry in the audit log, so that there is never one without the other.
    pub fn commit_audited(self, entry: AuditEntry) -> Result<()> {
        self.repo.hub.commit_audited(self.tx, &self.repo.caller, Some(&self.repo.name), entry)
    }
}

fn group_of(domain: &Domain) -> DomainId {
    domain.group.first().copied().unwrap_or(domain.id)
}

impl<'r> Deref for RepoTransaction<'r> {
    type Target = Transaction<'r>;

    fn deref(&self) -> &Transaction<'r> {
        &self.tx
    }
}

impl DerefMut for RepoTransaction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.tx
    }
}
