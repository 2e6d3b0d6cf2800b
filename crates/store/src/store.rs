//! Opens a database, and begins transactions on it.

use std::path::{Path, PathBuf};

use crate::{
    FactReads, Result, Transaction,
    backend::{Access, Backend, Lease, Postgres, Sqlite, Watcher},
    location::Location,
    pool::Pool,
    schema,
};

/// An open database. Its calls block, so none of them, dropping it included, may run on an async thread.
pub struct Store {
    pool: Pool,
    folder: Option<PathBuf>,
}

impl Store {
    /// Opens a SQLite file, which is made if it is missing, or a `postgres://` URL, and brings its schema up to date.
    pub fn open(location: &str) -> Result<Self> {
        match Location::parse(location)? {
            Location::File(file) => {
                let store = Self::migrated(Box::new(Sqlite::Shared(file.clone())))?;
                let file = file.canonicalize().ok();
                Ok(Self { folder: file.and_then(|file| file.parent().map(Path::to_path_buf)), ..store })
            }
            Location::Postgres(url) => Self::migrated(Box::new(Postgres::new(url)?)),
        }
    }

    /// A database that lasts as long as this value.
    pub fn in_memory() -> Result<Self> {
        Self::migrated(Box::new(Sqlite::Memory(Default::default())))
    }

    pub(crate) fn migrated(backend: Box<dyn Backend>) -> Result<Self> {
        let mut session = backend.connect()?;
        schema::migrate(&mut *session)?;
        Ok(Self { pool: Pool::new(backend, session), folder: None })
    }

    pub fn read(&self) -> Result<Transaction<'_>> {
        Transaction::begin(&self.pool, Access::Read, None)
    }

    /// The commit is on disk when it returns.
    pub fn write(&self) -> Result<Transaction<'_>> {
        Transaction::begin(&self.pool, Access::Write, None)
    }

    /// For a writer that may wait long for a repository's locks. Only a few such writers of one repository get a
    /// connection at once, so that they cannot use up the pool.
    pub fn write_in(&self, repo: &str) -> Result<Transaction<'_>> {
        Transaction::begin(&self.pool, Access::Write, Some(repo))
    }

    /// Removes the copies of replaced rows from the write log, as far as it can. It is called after a purge.
    pub fn truncate_write_log(&self) -> Result<()> {
        self.pool.backend.connect()?.truncate_write_log()
    }

    pub fn watch(&self) -> Result<Box<dyn Watcher>> {
        self.pool.backend.watch()
    }

    pub fn lease(&self) -> Result<Box<dyn Lease>> {
        self.pool.backend.lease()
    }

    /// Where its file is, if it is one.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// What the engine has read since the store was opened, in transactions that have ended.
    pub fn fact_reads(&self) -> FactReads {
        self.pool.fact_reads()
    }

    /// How many workers are worth running.
    pub fn writers(&self) -> usize {
        self.pool.backend.writers()
    }
}
