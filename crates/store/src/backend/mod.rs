//! What SQLite and PostgreSQL do differently.

mod heartbeat;
mod lease;
mod permissions;
mod postgres;
mod sqlite;

use std::time::Duration;

use crosstie_model::DomainId;
pub use lease::Lease;
pub(crate) use postgres::Postgres;
pub(crate) use sqlite::Sqlite;

use crate::{
    Result,
    cell::{Cell, Row},
    schema::Table,
};

pub(crate) trait Backend: Send + Sync {
    fn connect(&self) -> Result<Box<dyn Session>>;
    fn watch(&self) -> Result<Box<dyn Watcher>>;
    fn lease(&self) -> Result<Box<dyn Lease>>;
    /// How many sessions may be open at once.
    fn sessions(&self) -> usize;
    /// How many of them can write at once.
    fn writers(&self) -> usize;
}

/// Notices commits, those of other processes included.
pub trait Watcher: Send {
    /// Returns true soon after a commit, or false once the time is up.
    fn wait(&mut self, timeout: Duration) -> Result<bool>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Sees one snapshot.
    Read,
    /// Sees, once it holds a lock, all that the lock's earlier holders committed.
    Write,
}

/// Locks are held until the transaction ends. Everyone waits for them in the order of this list, which rules out a
/// deadlock. On SQLite taking one does nothing, since the whole database has only one writer.
#[derive(Clone, Copy, Debug)]
pub enum Lock<'a> {
    Schema,
    /// Keeps every writer out of a repository.
    Deploy(&'a str),
    /// Keeps a repository's model as it is.
    Model(&'a str),
    /// Keeps new batches out of a repository, for the last moment of a deployment.
    CloseIntake(&'a str),
    /// Lets a batch join the queue.
    Intake(&'a str),
    /// The one writer of a group of domains, named by its first.
    Group(DomainId),
    /// Settles a race between two uses of one name, such as an idempotency key.
    Name(&'a str),
    /// Held by whoever numbers a repository's events, from then until its commit.
    Feed(&'a str),
    /// Taken on a connection that takes no other kind, and never waited for.
    Lease(&'a str),
}

/// How long to wait for a lock that another transaction holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockWait {
    Forever,
    /// Long enough for a chunk to end. If the lock is still taken then, the transaction has failed and can only be
    /// dropped.
    Briefly,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Existing {
    /// The rows are new. One that is not fails the transaction.
    Refuse,
    Replace,
}

pub(crate) type IsLast<'l> = &'l mut dyn FnMut(&Row) -> bool;

/// One connection. SQL numbers its parameters `?1`, `?2` and so on.
pub(crate) trait Session: Send {
    fn begin(&mut self, access: Access) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    fn rollback(&mut self) -> Result<()>;
    /// Says whether the lock was taken.
    fn lock(&mut self, lock: Lock<'_>, wait: LockWait) -> Result<bool>;
    /// A hint that many rows are coming, all over the indexes. Says whether a long transaction makes that cheaper.
    fn prepare_for_load(&mut self) -> Result<bool> {
        Ok(false)
    }
    /// Whether another writer waits for a lock that this transaction holds.
    fn is_blocking_others(&mut self) -> Result<bool>;

    fn has_schema(&mut self) -> Result<bool>;
    fn migrate(&mut self, script: &str) -> Result<()>;
    /// What the database's own check of its pages finds.
    fn integrity_faults(&mut self) -> Result<Vec<String>>;

    fn query(&mut self, sql: &str, parameters: &[Cell]) -> Result<Vec<Row>> {
        self.query_until(sql, parameters, &mut |_| false)
    }
    /// Its rows up to and with the first that `is_last`. The rest take no memory.
    fn query_until(&mut self, sql: &str, parameters: &[Cell], is_last: IsLast) -> Result<Vec<Row>>;
    fn execute(&mut self, sql: &str, parameters: &[Cell]) -> Result<()>;

    /// For each key, its row without the key.
    fn get(&mut self, table: &Table, keys: &[Row]) -> Result<Vec<Option<Row>>>;
    /// No key may come twice.
    fn put(&mut self, table: &Table, rows: &[Row], existing: Existing) -> Result<()>;
    fn remove(&mut self, table: &Table, keys: &[Row]) -> Result<()>;
    /// For each space, term and item, the next items of a table that has those columns.
    fn probe(&mut self, table: &Table, probes: &[Row], limit: usize) -> Result<Vec<Vec<i64>>>;

    /// Higher than any that has been committed, provided that the table's last row is never removed.
    fn next_id(&mut self, table: &Table) -> Result<i64>;
    /// Keeps `next_id` above the rows that a restore has just put in.
    fn note_restored_ids(&mut self) -> Result<()>;

    /// Drops the copies of replaced rows that a log of writes keeps, if it can. Not within a transaction.
    fn truncate_write_log(&mut self) -> Result<()>;
}
