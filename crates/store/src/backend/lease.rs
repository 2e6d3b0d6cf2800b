//! Leases: named locks that are held for as long as a run takes. They end with the process that holds them, however it
//! ends.

use std::{
    collections::BTreeSet,
    fs::{File, TryLockError},
    io,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use super::{Lock, LockWait, Session, permissions};
use crate::{Result, StoreError};

pub trait Lease: Send {
    /// Says whether the name was free. It is held until this is dropped.
    fn take(&mut self, name: &str) -> Result<bool>;

    /// Fails if the names may have passed to another node.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The locks of a transaction that stays open and writes nothing.
pub(super) struct AdvisoryLease(pub Box<dyn Session>);

impl Lease for AdvisoryLease {
    fn take(&mut self, name: &str) -> Result<bool> {
        self.0.lock(Lock::Lease(name), LockWait::Never)
    }

    fn check(&mut self) -> Result<()> {
        self.0.query("SELECT true", &[]).map(drop)
    }
}

impl Drop for AdvisoryLease {
    fn drop(&mut self) {
        // Closing the connection would free the locks too, but perhaps only after the next run has asked for them.
        self.0.rollback().ok();
    }
}

/// One locked file for each name.
pub(super) struct FileLease {
    pub database: PathBuf,
    pub folder: PathBuf,
    pub held: Vec<File>,
}

impl Lease for FileLease {
    fn take(&mut self, name: &str) -> Result<bool> {
        let unlockable =
            |error: io::Error| StoreError::Unavailable(format!("no file can be locked beside it ({error})"));
        permissions::create_folder_beside(&self.database, &self.folder).map_err(unlockable)?;
        let path = self.folder.join(&blake3::hash(name.as_bytes()).to_hex()[..16]);
        let file = permissions::open_beside(&self.database, &path).map_err(unlockable)?;
        match file.try_lock() {
            Ok(()) => self.held.push(file),
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(unlockable(error)),
        }
        Ok(true)
    }
}

/// For a database that no other process can open.
pub(super) struct InProcessLease {
    pub all: Arc<Mutex<BTreeSet<String>>>,
    pub held: Vec<String>,
}

impl Lease for InProcessLease {
    fn take(&mut self, name: &str) -> Result<bool> {
        let is_free = self.all.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
        self.held.extend(is_free.then(|| name.into()));
        Ok(is_free)
    }
}

impl Drop for InProcessLease {
    fn drop(&mut self) {
        self.all.lock().unwrap_or_else(PoisonError::into_inner).retain(|name| !self.held.contains(name));
    }
}
