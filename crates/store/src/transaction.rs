//! A transaction, and the reads and writes by sets that `tables` is built from.

use minicbor::Decode;

use crate::{
    Lock, LockWait, Result, StoreError,
    backend::{Access, Existing, Session},
    cell::{Cell, Cells, Row},
    codec::unpack,
    pool::{Permit, Pool},
    schema::Table,
    tables::{FactReads, PendingEvents},
};

/// Rolled back if it is dropped. What can be read and written is in `tables`.
pub struct Transaction<'s> {
    /// None once it has ended.
    session: Option<Box<dyn Session>>,
    permit: Permit<'s>,
    pub(crate) pending_events: PendingEvents,
    pub(crate) fact_reads: FactReads,
}

/// A point within a transaction that it can go back to.
#[must_use]
pub struct Savepoint {
    events: usize,
}

impl<'s> Transaction<'s> {
    pub(crate) fn begin(pool: &'s Pool, access: Access, repo: Option<&str>) -> Result<Self> {
        pool.begin(access, repo).map(|(session, permit)| Self {
            session: Some(session),
            permit,
            pending_events: PendingEvents::default(),
            fact_reads: FactReads::default(),
        })
    }

    /// If this fails as unavailable, the commit may or may not have happened.
    pub fn commit(mut self) -> Result<()> {
        self.publish()?;
        self.session()?.commit()?;
        self.session.take().into_iter().for_each(|session| self.permit.keep(session));
        Ok(())
    }

    /// Says whether the lock was taken.
    pub fn lock(&mut self, lock: Lock<'_>, wait: LockWait) -> Result<bool> {
        self.session()?.lock(lock, wait)
    }

    /// Says whether a long transaction makes a load cheaper.
    pub fn prepare_for_load(&mut self) -> Result<bool> {
        self.session()?.prepare_for_load()
    }

    pub fn is_blocking_others(&mut self) -> Result<bool> {
        self.session()?.is_blocking_others()
    }

    /// One at a time: a new one takes the place of the last.
    pub fn savepoint(&mut self) -> Result<Savepoint> {
        self.execute("SAVEPOINT trial", &[])?;
        Ok(Savepoint { events: self.pending_events.events.len() })
    }

    /// Undoes all that has been written since. The locks that were taken before it are kept.
    pub fn roll_back_to(&mut self, savepoint: Savepoint) -> Result<()> {
        self.pending_events.events.truncate(savepoint.events);
        self.execute("ROLLBACK TO SAVEPOINT trial", &[])
    }

    /// What the database's own check of its pages finds.
    pub fn integrity_faults(&mut self) -> Result<Vec<String>> {
        self.session()?.integrity_faults()
    }

    pub(crate) fn session(&mut self) -> Result<&mut (dyn Session + 'static)> {
        self.session.as_deref_mut().ok_or_else(|| StoreError::Failed("the transaction has ended".into()))
    }

    pub(crate) fn select<T>(
        &mut self,
        sql: &str,
        parameters: &[Cell],
        read: impl Fn(&mut Cells) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.session()?.query(sql, parameters)?.into_iter().map(|row| read(&mut Cells::of(row))).collect()
    }

    /// For a query whose one column is a body.
    pub(crate) fn select_bodies<T: for<'b> Decode<'b, ()>>(
        &mut self,
        sql: &str,
        parameters: &[Cell],
    ) -> Result<Vec<T>> {
        self.select(sql, parameters, body)
    }

    /// As `select_bodies`, up to a limit in rows and bytes. The query must end with the word `LIMIT`.
    pub(crate) fn list_bodies<T: for<'b> Decode<'b, ()>>(
        &mut self,
        sql: &str,
        mut parameters: Row,
        limit: Limit,
    ) -> Result<Vec<T>> {
        parameters.push(limit.rows.into());
        let (sql, mut bytes) = (format!("{sql} ?{}", parameters.len()), 0);
        let rows = self.session()?.query_until(&sql, &parameters, &mut |row| {
            bytes +=
                if let [Cell::Blob(packed)] = &row[..] { crate::codec::unpacked_bytes(packed) } else { 0 };
            bytes >= limit.bytes
        })?;
        rows.into_iter().map(|row| body(&mut Cells::of(row))).collect()
    }

    pub(crate) fn execute(&mut self, sql: &str, parameters: &[Cell]) -> Result<()> {
        self.session()?.execute(sql, parameters)
    }

    pub(crate) fn get<T>(
        &mut self,
        table: &Table,
        keys: impl IntoIterator<Item = Row>,
        read: impl Fn(&mut Cells) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        let rows = self.unless_empty(keys, |session, keys| session.get(table, keys))?;
        rows.into_iter().map(|row| row.map(|row| read(&mut Cells::of(row))).transpose()).collect()
    }

    pub(crate) fn get_one<T>(
        &mut self,
        table: &Table,
        key: Row,
        read: impl Fn(&mut Cells) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.get(table, [key], read)?.pop().flatten())
    }

    pub(crate) fn add(&mut self, table: &Table, rows: impl IntoIterator<Item = Row>) -> Result<()> {
        self.unless_empty(rows, |session, rows| session.put(table, rows, Existing::Refuse))
    }

    pub(crate) fn put(&mut self, table: &Table, rows: impl IntoIterator<Item = Row>) -> Result<()> {
        self.unless_empty(rows, |session, rows| session.put(table, rows, Existing::Replace))
    }

    pub(crate) fn remove(&mut self, table: &Table, keys: impl IntoIterator<Item = Row>) -> Result<()> {
        self.unless_empty(keys, |session, keys| session.remove(table, keys))
    }

    /// An empty set costs no round trip.
    pub(crate) fn unless_empty<T: Default>(
        &mut self,
        rows: impl IntoIterator<Item = Row>,
        act: impl FnOnce(&mut dyn Session, &[Row]) -> Result<T>,
    ) -> Result<T> {
        let rows: Vec<Row> = rows.into_iter().collect();
        if rows.is_empty() { Ok(T::default()) } else { act(self.session()?, &rows) }
    }
}

/// Reads a row's next cell as a body.
pub(crate) fn body<T: for<'b> Decode<'b, ()>>(cells: &mut Cells) -> Result<T> {
    unpack(&cells.blob()?)
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.permit.add_to_totals(self.fact_reads);
        // A session that cannot roll back is closed, which comes to the same.
        if let Some(mut session) = self.session.take()
            && session.rollback().is_ok()
        {
            self.permit.keep(session);
        }
    }
}

/// How much of a list to read. The row that reaches `bytes` is its last.
#[derive(Clone, Copy)]
pub struct Limit {
    pub rows: usize,
    pub bytes: usize,
}

impl From<usize> for Limit {
    fn from(rows: usize) -> Self {
        Self { rows, bytes: usize::MAX }
    }
}
