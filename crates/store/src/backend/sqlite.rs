//! The SQLite backend: one file in WAL mode, with one writer at a time across all processes.

use std::{
    collections::BTreeSet,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread::sleep,
    time::{Duration, Instant},
};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, Statement, ToSql,
    config::DbConfig,
    params_from_iter,
    types::{Assign, ValueRef},
};

use super::{
    Access, Backend, Existing, Lease, Lock, LockWait, Session, Watcher,
    lease::{FileLease, InProcessLease},
    permissions,
};
use crate::{
    Result, StoreError,
    cell::{Cell, Cells, Row, unexpected_cell},
    schema::{Table, list, names},
};

/// How long a writer waits for another. Deploying a model over millions of records is the longest write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);
const RETRY_EVERY: Duration = Duration::from_micros(500);
const ROWS_AT_ONCE: usize = 64;
const WATCH_EVERY: Duration = Duration::from_millis(20);

/// A checkpoint every 64 MiB of log, so that an index page that every chunk touches is copied less often.
/// What is deleted is overwritten, or a purged value would stay in the file's free space.
const SETTINGS: &str = "
    PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;";

/// The size of each session's cache, in KiB. The larger one holds the links and lookups of a million records.
const CACHE: &str = "PRAGMA cache_size = -32768";
const CACHE_FOR_A_LOAD: &str = "PRAGMA cache_size = -163840";

pub(crate) enum Sqlite {
    /// A hub's own file, which other processes may have open too.
    Shared(PathBuf),
    /// A backup that is being written: one plain file with no journal, which may lose its name once it is open.
    NewBackup(PathBuf),
    Backup(PathBuf),
    /// With the leases that are held on it.
    Memory(Arc<Mutex<BTreeSet<String>>>),
    /// Like `Memory`, but what outgrows the cache goes to a private temporary file that has no name.
    Scratch(Arc<Mutex<BTreeSet<String>>>),
}

impl Backend for Sqlite {
    fn connect(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(self.open()?))
    }

    fn watch(&self) -> Result<Box<dyn Watcher>> {
        let session = self.open()?;
        Ok(Box::new(DataVersion { seen: session.number("PRAGMA data_version")?, session }))
    }

    fn lease(&self) -> Result<Box<dyn Lease>> {
        Ok(match self {
            Self::Memory(all) | Self::Scratch(all) => {
                Box::new(InProcessLease { all: all.clone(), held: Vec::new() })
            }
            Self::Shared(path) | Self::NewBackup(path) | Self::Backup(path) => Box::new(FileLease {
                database: path.clone(),
                folder: beside(path, "-leases"),
                held: Vec::new(),
            }),
        })
    }

    fn sessions(&self) -> usize {
        if matches!(self, Self::Shared(_)) { 8 } else { 1 }
    }

    fn writers(&self) -> usize {
        1
    }
}

impl Sqlite {
    fn open(&self) -> Result<SqliteSession> {
        let writable = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let (path, flags) = match self {
            Self::Shared(path) | Self::NewBackup(path) => (path.as_path(), writable),
            Self::Backup(path) => (path.as_path(), OpenFlags::SQLITE_OPEN_READ_ONLY),
            Self::Memory(_) => (Path::new(":memory:"), writable),
            Self::Scratch(_) => (Path::new(""), writable),
        };
        let unopenable = |cause: String, remedy| StoreError::Unopenable {
            place: path.display().to_string(),
            cause,
            remedy,
        };
        let inaccessible =
            |cause: String| unopenable(cause, "Check that its folder exists and that you may write there");
        let foreign = |cause: &str| unopenable(cause.into(), "Name a file that Crosstie made, or a new one");
        if let Self::Shared(path) = self {
            permissions::create_private(path).map_err(|error| inaccessible(error.to_string()))?;
        }
        let mut connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)
            .map_err(|error| inaccessible(error.to_string()))?;
        connection.set_prepared_statement_cache_capacity(128);
        // Otherwise a statement with a bound LIMIT is planned again each time that it runs.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.busy_handler(Some(wait_for_writer))?;
        let table_counts = "SELECT count(*), count(*) FILTER (WHERE name = 'ledger') FROM sqlite_schema";
        match connection.query_row(table_counts, [], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?)))
        {
            Ok((1.., 0)) => return Err(foreign("it holds another program's tables")),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
                return Err(foreign("it is not a SQLite database"));
            }
            table_counts => table_counts?,
        };
        // Large pages spare a disk. In memory they only make each commit copy more.
        connection.pragma_update(
            None,
            "page_size",
            if let Self::Memory(_) = self { 2048 } else { 16_384 },
        )?;
        let mut session = SqliteSession { connection, turnstile: None, has_load_cache: false };
        if let Self::Shared(path) = self {
            session.turnstile = Some(turnstile_of(path).map_err(|error| inaccessible(error.to_string()))?);
            // Switching to WAL needs a lock that SQLite does not wait for, so only one process at a time may try.
            if session.connection.query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0))?
                != "wal"
            {
                session.in_turn("PRAGMA journal_mode = WAL")?;
            }
        }
        if let Self::NewBackup(_) = self {
            session.connection.execute_batch("PRAGMA journal_mode = OFF")?;
        }
        session.connection.execute_batch(SETTINGS)?;
        session.connection.execute_batch(CACHE)?;
        Ok(session)
    }
}

fn wait_for_writer(attempts: i32) -> bool {
    sleep(RETRY_EVERY);
    RETRY_EVERY * attempts.unsigned_abs() < BUSY_TIMEOUT
}

fn turnstile_of(database: &Path) -> std::io::Result<File> {
    permissions::open_beside(database, &beside(database, "-turn"))
}

/// The path of a file beside the database. Symbolic links are resolved, so that every process gets the same file.
fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.canonicalize().unwrap_or_else(|_| database.into()).into_os_string();
    name.push(suffix);
    name.into()
}

struct SqliteSession {
    connection: Connection,
    /// SQLite's write lock has no queue, so a bulk load would take it back before anyone else woke up.
    /// Whoever is next holds this file's lock while it waits.
    turnstile: Option<File>,
    /// It has the larger cache of a load, which it keeps until it next begins a read.
    has_load_cache: bool,
}

impl SqliteSession {
    fn in_turn(&self, sql: &str) -> Result<()> {
        let unlockable = |error| StoreError::Unavailable(format!("its file cannot be locked ({error})"));
        self.turnstile.iter().try_for_each(File::lock).map_err(unlockable)?;
        let done = self.run(sql);
        self.turnstile.iter().try_for_each(File::unlock).map_err(unlockable)?;
        done
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.query([])?.next()?;
        Ok(())
    }

    fn number(&self, sql: &str) -> Result<i64> {
        Ok(self.connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?)
    }

    fn for_each(&self, sql: &str, rows: &[Row]) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        for row in rows {
            statement.execute(params_from_iter(row))?;
        }
        Ok(())
    }
}

fn key_matches(table: &Table) -> String {
    list(table.key, |number, name| format!("{name} = ?{number}"), " AND ")
}

fn rows_of(statement: &mut Statement<'_>, parameters: &[Cell], is_last: super::IsLast) -> Result<Vec<Row>> {
    let width = statement.column_count();
    let cell = |value: ValueRef<'_>| match value {
        ValueRef::Integer(number) => Ok(Cell::Int(number)),
        ValueRef::Text(_) => value.as_str().map(Cell::from).map_err(|_| unexpected_cell("UTF-8")),
        ValueRef::Blob(bytes) => Ok(Cell::Blob(bytes.into())),
        ValueRef::Null | ValueRef::Real(_) => Err(unexpected_cell("a number, text or bytes")),
    };
    let (mut found, mut rows) = (statement.query(params_from_iter(parameters))?, Vec::new());
    while !rows.last().is_some_and(&mut *is_last)
        && let Some(row) = found.next()?
    {
        rows.push((0..width).map(|at| cell(row.get_ref(at)?)).collect::<Result<_>>()?);
    }
    Ok(rows)
}

/// The database is in this process, so a loop over one prepared statement is as good as a set.
impl Session for SqliteSession {
    fn begin(&mut self, access: Access) -> Result<()> {
        match access {
            Access::Read if std::mem::take(&mut self.has_load_cache) => {
                Ok(self.connection.execute_batch(&format!("{CACHE}; BEGIN"))?)
            }
            Access::Read => self.run("BEGIN"),
            Access::Write => self.in_turn("BEGIN IMMEDIATE"),
        }
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT")
    }

    fn rollback(&mut self) -> Result<()> {
        // A full disk ends the transaction by itself.
        if self.connection.is_autocommit() { Ok(()) } else { self.run("ROLLBACK") }
    }

    fn lock(&mut self, _: Lock<'_>, _: LockWait) -> Result<bool> {
        Ok(true)
    }

    fn prepare_for_load(&mut self) -> Result<bool> {
        self.has_load_cache = true;
        Ok(self.connection.execute_batch(CACHE_FOR_A_LOAD).map(|()| true)?)
    }

    fn is_blocking_others(&mut self) -> Result<bool> {
        Ok(self.turnstile.as_ref().is_some_and(|file| file.try_lock().map(|()| file.unlock()).is_err()))
    }

    fn has_schema(&mut self) -> Result<bool> {
        Ok(self.number("SELECT count(*) FROM sqlite_schema WHERE name = 'schema_version'")? > 0)
    }

    fn migrate(&mut self, script: &str) -> Result<()> {
        Ok(self.connection.execute_batch(script)?)
    }

    fn integrity_faults(&mut self) -> Result<Vec<String>> {
        let report = self.query("SELECT * FROM pragma_integrity_check WHERE integrity_check <> 'ok'", &[])?;
        report.into_iter().map(|row| Cells::of(row).text()).collect()
    }

    fn query_until(&mut self, sql: &str, parameters: &[Cell], is_last: super::IsLast) -> Result<Vec<Row>> {
        rows_of(&mut *self.connection.prepare_cached(sql)?, parameters, is_last)
    }

    fn execute(&mut self, sql: &str, parameters: &[Cell]) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(params_from_iter(parameters))?;
        Ok(())
    }

    fn get(&mut self, table: &Table, keys: &[Row]) -> Result<Vec<Option<Row>>> {
        let wanted = if table.rest.is_empty() { "1".into() } else { names(table.rest) };
        let sql = format!("SELECT {wanted} FROM {} WHERE {}", table.name, key_matches(table));
        let mut statement = self.connection.prepare_cached(&sql)?;
        keys.iter().map(|key| Ok(rows_of(&mut statement, key, &mut |_| false)?.pop())).collect()
    }

    fn put(&mut self, table: &Table, rows: &[Row], existing: Existing) -> Result<()> {
        let values = format!("({})", list(table.columns(), |_, _| "?".into(), ", "));
        let upsert = if existing == Existing::Replace { table.on_conflict() } else { String::new() };
        let insert =
            |count| format!("INSERT INTO {} VALUES {}{upsert}", table.name, vec![&*values; count].join(", "));
        let (runs, rest) = rows.as_chunks::<ROWS_AT_ONCE>();
        if !runs.is_empty() {
            let mut statement = self.connection.prepare_cached(&insert(ROWS_AT_ONCE))?;
            runs.iter()
                .try_for_each(|run| statement.execute(params_from_iter(run.iter().flatten())).map(drop))?;
        }
        self.for_each(&insert(1), rest)
    }

    fn remove(&mut self, table: &Table, keys: &[Row]) -> Result<()> {
        self.for_each(&format!("DELETE FROM {} WHERE {}", table.name, key_matches(table)), keys)
    }

    fn probe(&mut self, table: &Table, probes: &[Row], limit: usize) -> Result<Vec<Vec<i64>>> {
        let sql = format!(
            "SELECT item FROM {} WHERE space = ?1 AND term = ?2 AND item > ?3 ORDER BY item",
            table.name
        );
        let mut statement = self.connection.prepare_cached(&sql)?;
        let mut items = |probe| -> rusqlite::Result<_> {
            statement.query_map(params_from_iter(probe), |row| row.get(0))?.take(limit).collect()
        };
        probes.iter().map(|probe| Ok(items(probe)?)).collect()
    }

    fn next_id(&mut self, table: &Table) -> Result<i64> {
        self.number(&format!("SELECT coalesce(max(id), 0) + 1 FROM {}", table.name))
    }

    fn note_restored_ids(&mut self) -> Result<()> {
        Ok(())
    }

    fn truncate_write_log(&mut self) -> Result<()> {
        // Writers wait while this waits for readers, so it gives up on a long one.
        self.connection.busy_timeout(Duration::from_secs(2))?;
        let emptied = self.number("PRAGMA wal_checkpoint(TRUNCATE)");
        self.connection.busy_handler(Some(wait_for_writer))?;
        emptied.map(drop)
    }
}

/// SQLite tells of other connections' commits only by a number that can be polled.
struct DataVersion {
    session: SqliteSession,
    seen: i64,
}

impl Watcher for DataVersion {
    fn wait(&mut self, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        while start.elapsed() < timeout {
            sleep(WATCH_EVERY);
            let version = self.session.number("PRAGMA data_version")?;
            if std::mem::replace(&mut self.seen, version) != version {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl ToSql for Cell {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(assign),
            Self::Text(text) => text.to_sql(assign),
            Self::Blob(bytes) => bytes.to_sql(assign),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let cause = error.to_string();
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full(cause),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                Self::Unavailable("another process has kept it locked for too long".into())
            }
            Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) => {
                Self::Unavailable(format!("{cause}; its disk may be full or failing"))
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(cause),
            _ => Self::Failed(cause),
        }
    }
}
