//! What is kept for connections: where their paths start, their call budgets and rates, and their sealed tokens.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crosstie_engine::Need;
use crosstie_model::Moment;
use crosstie_store::{Lock, LockWait, RepoId};

use crate::{Repo, Result, node::RETRY_PAUSE, storage::RepoTransaction};

const FOLDER: &str = "folder";
const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

/// Stores the folder that the model's paths are relative to. If that is the database's folder or below it, it is stored
/// as a relative path, so that the two can be moved or copied together.
pub(crate) fn note_folder(tx: &mut RepoTransaction<'_>, repo: RepoId, folder: &Path) -> Result<()> {
    let relative = tx.repo().hub.store().folder().and_then(|home| folder.strip_prefix(home).ok());
    Ok(tx.put_note(repo, FOLDER, &relative.unwrap_or(folder).to_string_lossy())?)
}

/// A repository's connections.
#[derive(Clone, Copy)]
pub struct Connections<'r> {
    pub(crate) repo: &'r Repo,
}

impl Connections<'_> {
    /// What the model's paths are relative to. For a model that no file ever held, the working folder.
    pub fn folder(&self) -> Result<PathBuf> {
        let (mut tx, deployed) = self.repo.read(Need::Admin)?;
        let noted = tx.note::<String>(deployed.deployment.repo, FOLDER)?;
        Ok(noted
            .map(|folder| self.repo.hub.store().folder().unwrap_or(Path::new("")).join(folder))
            .unwrap_or_default())
    }

    /// Counts a call against today's budget, and says whether there was room for it.
    pub fn spend_call(&self, connection: &str, budget: u64) -> Result<bool> {
        let (repo, name) = (self.repo.model()?.deployment.repo, format!("calls {connection}"));
        let mut tx = self.repo.hub.store().write()?;
        tx.lock(Lock::Name(&format!("{} {name}", repo.0)), LockWait::Forever)?;
        let today = self.repo.hub.now().0.div_euclid(MICROSECONDS_A_DAY);
        let spent = tx
            .note::<(i64, u64)>(repo, &name)?
            .filter(|(day, _)| *day == today)
            .map_or(0, |(_, calls)| calls);
        if spent < budget {
            tx.put_note(repo, &name, &(today, spent + 1))?;
            self.repo.hub.commit(tx)?;
        }
        Ok(spent < budget)
    }

    /// Reserves `span` of the connection's rate limit, after whatever any run has reserved already. Returns how long
    /// the caller must wait for its turn.
    pub fn book_calls(&self, connection: &str, span: Duration) -> Result<Duration> {
        let (repo, name) = (self.repo.model()?.deployment.repo, format!("rate {connection}"));
        let mut tx = self.repo.hub.store().write()?;
        tx.lock(Lock::Name(&format!("{} {name}", repo.0)), LockWait::Forever)?;
        let (booked_at, booked_until) = tx.note::<(Moment, Moment)>(repo, &name)?.unwrap_or_default();
        // If a clock has gone back by an hour, that hour is no part of the wait.
        let now = self.repo.hub.now();
        let wait = Duration::from_secs_f64(booked_until.seconds_since(now.max(booked_at)));
        tx.put_note(repo, &name, &(now, now.after(wait + span)))?;
        self.repo.hub.commit(tx).map(|()| wait)
    }

    /// Gives `renew` the connection's sealed token, and keeps what it returns. A refresh token may
    /// be good for one use, so only one renewal runs at a time, on any node.
    pub fn renew_sealed(
        &self,
        connection: &str,
        renew: &mut dyn FnMut(Option<Vec<u8>>) -> Option<Vec<u8>>,
    ) -> Result<()> {
        let (repo, name) = (self.repo.model()?.deployment.repo, format!("token {connection}"));
        let mut lease = self.repo.flows().lease()?;
        while !lease.take(&format!("{} {name}", repo.0))? {
            std::thread::sleep(RETRY_PAUSE);
        }
        let sealed = self.repo.hub.store().read()?.note(repo, &name)?;
        let Some(renewed) = renew(sealed) else { return Ok(()) };
        let mut tx = self.repo.hub.store().write()?;
        tx.put_note(repo, &name, &renewed)?;
        self.repo.hub.commit(tx)
    }
}
