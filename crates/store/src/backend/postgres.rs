//! The PostgreSQL backend. Each set operation is one statement over arrays, and locks are advisory locks.

use std::{pin::pin, time::Duration};

use crosstie_pgurl::{Address, Client};
use futures_util::TryStreamExt;
use tokio_postgres::{
    error::SqlState,
    types::{ToSql, Type},
};

use super::{
    Access, Backend, Existing, Lease, Lock, LockWait, Session, Watcher, heartbeat::KeptAlive,
    lease::AdvisoryLease,
};
use crate::{
    Result, StoreError,
    cell::{Cell, Cells, Row, row},
    schema::{Column, Kind, NUMBERED, Table, list, names},
};

/// Every query here is meant to walk an index. Left to itself the planner scans a table that was empty when
/// it last looked, which is the state of every table during a first load.
///
/// The keepalives free a dead node's locks within seconds, and the timeout those of a frozen one. A run's lease is one
/// transaction, and a listener is idle, so a server's limits on those are lifted, in the versions that have them.
const SETTINGS: &str = "
    SET search_path = crosstie; SET client_min_messages = error; SET jit = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = 7000; SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('transaction_timeout', 'idle_session_timeout');
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) struct Postgres(Address);

impl Postgres {
    pub fn new(url: &str) -> Result<Self> {
        let address = Address::parse(url, std::env::var("PGPASSWORD").ok()).map_err(|cause| {
            StoreError::Unopenable {
                place: "URL".into(),
                cause,
                remedy: "Write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full, \
                     with any special character in the password percent-encoded",
            }
        })?;
        Ok(Self(address))
    }

    fn open(&self) -> Result<Client> {
        let client = self.0.connect(None).map_err(|error| match error.into() {
            StoreError::Failed(cause) => StoreError::Unopenable {
                place: self.0.display_name.clone(),
                cause,
                remedy: "Check the user, the password and the database's name in the URL",
            },
            other => other,
        })?;
        client.batch_execute(SETTINGS)?;
        Ok(client)
    }
}

impl Backend for Postgres {
    fn connect(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(PostgresSession(KeptAlive::new(self.open()?))))
    }

    fn watch(&self) -> Result<Box<dyn Watcher>> {
        let client = self.open()?;
        client.batch_execute("LISTEN crosstie")?;
        Ok(Box::new(Listener(client)))
    }

    fn lease(&self) -> Result<Box<dyn Lease>> {
        let mut session = self.connect()?;
        session.begin(Access::Write)?;
        Ok(Box::new(AdvisoryLease(session)))
    }

    fn sessions(&self) -> usize {
        16
    }

    fn writers(&self) -> usize {
        4
    }
}

struct PostgresSession(KeptAlive);

type Parameter<'a> = (Box<dyn ToSql + Sync + 'a>, Type);

impl PostgresSession {
    fn run(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        self.run_until(sql, parameters, &mut |_| false)
    }

    /// One round trip: the statement is parsed, bound and run in a single message.
    fn run_until(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
        is_last: super::IsLast,
    ) -> Result<Vec<Row>> {
        let typed = parameters.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone()));
        let cell = |row: &tokio_postgres::Row, at: usize| match *row.columns()[at].type_() {
            Type::BYTEA => row.try_get(at).map(Cell::Blob),
            Type::TEXT => row.try_get(at).map(Cell::Text),
            Type::BOOL => row.try_get::<_, bool>(at).map(|yes| Cell::Int(yes.into())),
            _ => row.try_get(at).map(Cell::Int),
        };
        let client = &self.0.get().client;
        Ok(client.wait(async {
            let (mut found, mut rows) =
                (pin!(client.driver().query_typed_raw(sql, typed).await?), Vec::new());
            while !rows.last().is_some_and(&mut *is_last)
                && let Some(row) = found.try_next().await?
            {
                rows.push((0..row.len()).map(|at| cell(&row, at)).collect::<std::result::Result<Row, _>>()?);
            }
            Ok(rows)
        })?)
    }

    fn number(&mut self, sql: &str, parameters: &[Cell]) -> Result<i64> {
        Cells::of(self.query(sql, parameters)?.pop().unwrap_or_default()).int()
    }

    /// Runs `each` once for every key, which it knows as `wanted`. Its rows come with that key's place.
    fn lateral(&mut self, columns: &[Column], keys: &[Row], each: &str) -> Result<Vec<(usize, Row)>> {
        let sql = format!(
            "SELECT found.*, wanted.ordinal - 1 FROM {} WITH ORDINALITY AS wanted({}, ordinal), LATERAL ({each}) found",
            unnest(columns),
            names(columns),
        );
        let found = self.run(&sql, &arrays(columns, keys))?;
        found.into_iter().map(|mut row| Ok((Cells::of(Vec::from_iter(row.pop())).int()?, row))).collect()
    }
}

fn unnest<'c>(columns: impl IntoIterator<Item = &'c Column>) -> String {
    format!("unnest({})", list(columns, |number, _| format!("${number}"), ", "))
}

/// Rows, turned into one array for each column.
fn arrays<'c, 'r>(columns: impl IntoIterator<Item = &'c Column>, rows: &'r [Row]) -> Vec<Parameter<'r>> {
    macro_rules! array {
        ($at:expr, $variant:ident) => {{
            let cells =
                rows.iter().map(|row| if let Cell::$variant(value) = &row[$at] { Some(value) } else { None });
            Box::new(cells.collect::<Vec<_>>())
        }};
    }
    let array = |(at, (_, kind)): (usize, &Column)| -> Parameter<'r> {
        match kind {
            Kind::Int => (array!(at, Int), Type::INT8_ARRAY),
            Kind::Text => (array!(at, Text), Type::TEXT_ARRAY),
            Kind::Blob => (array!(at, Blob), Type::BYTEA_ARRAY),
        }
    };
    columns.into_iter().enumerate().map(array).collect()
}

fn key_matches(table: &Table) -> String {
    list(table.key, |_, name| format!("stored.{name} = wanted.{name}"), " AND ")
}

fn advisory_key(kind: &str, name: &str) -> i64 {
    let hash = blake3::Hasher::new().update(kind.as_bytes()).update(name.as_bytes()).finalize();
    i64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]))
}

impl Session for PostgresSession {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.0.get().is_writing = access == Access::Write;
        Ok(self.0.get().client.batch_execute(match access {
            // A reader may be feeding a slow pipe, and keeps nobody waiting.
            Access::Read => {
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0"
            }
            Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
        })?)
    }

    fn commit(&mut self) -> Result<()> {
        let was_writing = std::mem::take(&mut self.0.get().is_writing);
        // A bare COMMIT of a failed transaction would roll back and report success. NOTIFY refuses it.
        Ok(self.0.get().client.batch_execute(if was_writing {
            "NOTIFY crosstie; COMMIT"
        } else {
            "COMMIT"
        })?)
    }

    fn rollback(&mut self) -> Result<()> {
        self.0.get().is_writing = false;
        Ok(self.0.get().client.batch_execute("ROLLBACK")?)
    }

    fn lock(&mut self, lock: Lock<'_>, wait: LockWait) -> Result<bool> {
        let (key, mode) = match lock {
            Lock::Schema => (advisory_key("schema", ""), ""),
            Lock::Deploy(repo) => (advisory_key("model", repo), ""),
            Lock::Model(repo) => (advisory_key("model", repo), "_shared"),
            Lock::CloseIntake(repo) => (advisory_key("intake", repo), ""),
            Lock::Intake(repo) => (advisory_key("intake", repo), "_shared"),
            Lock::Group(first) => (advisory_key("group", &first.to_string()), ""),
            Lock::Lease(name) => (advisory_key("lease", name), ""),
            Lock::Feed(repo) => (advisory_key("feed", repo), ""),
            Lock::Name(name) => (advisory_key("name", name), ""),
        };
        let sql = match wait {
            LockWait::Briefly => {
                let sql = format!(
                    "SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_xact_lock{mode}({key}); SET LOCAL lock_timeout = 0"
                );
                return match self.0.get().client.batch_execute(&sql) {
                    Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => Ok(false),
                    taken => Ok(taken.map(|()| true)?),
                };
            }
            LockWait::Forever => format!("SELECT true FROM pg_advisory_xact_lock{mode}(?1)"),
            LockWait::Never => format!("SELECT pg_try_advisory_xact_lock{mode}(?1)"),
        };
        Ok(self.number(&sql, &row![key])? == 1)
    }

    fn is_blocking_others(&mut self) -> Result<bool> {
        let sql = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
        Ok(self.number(sql, &[])? > 0)
    }

    fn has_schema(&mut self) -> Result<bool> {
        // The catalogue is read as a table, because a lookup by name may come from a cache.
        let sql =
            "SELECT count(*) FROM pg_tables WHERE schemaname = 'crosstie' AND tablename = 'schema_version'";
        Ok(self.number(sql, &[])? > 0)
    }

    fn migrate(&mut self, script: &str) -> Result<()> {
        // An administrator may have made the schema for a user who is not allowed to.
        if self.number("SELECT count(*) FROM pg_namespace WHERE nspname = 'crosstie'", &[])? == 0 {
            self.0.get().client.batch_execute("CREATE SCHEMA crosstie")?;
        }
        for Table { name, .. } in NUMBERED {
            self.0
                .get()
                .client
                .batch_execute(&format!("CREATE SEQUENCE IF NOT EXISTS crosstie.{name}_id"))?;
        }
        let script =
            script.replace("INTEGER", "BIGINT").replace("BLOB", "BYTEA").replace(" WITHOUT ROWID", "");
        Ok(self.0.get().client.batch_execute(&script)?)
    }

    fn integrity_faults(&mut self) -> Result<Vec<String>> {
        // The server's checks of its pages are an extension, and an administrator's to run.
        Ok(Vec::new())
    }

    fn query_until(&mut self, sql: &str, parameters: &[Cell], is_last: super::IsLast) -> Result<Vec<Row>> {
        let parameters = parameters.iter().map(|cell| -> Parameter<'_> {
            match cell {
                Cell::Int(number) => (Box::new(number), Type::INT8),
                Cell::Text(text) => (Box::new(text), Type::TEXT),
                Cell::Blob(bytes) => (Box::new(bytes), Type::BYTEA),
            }
        });
        self.run_until(&sql.replace('?', "$"), &parameters.collect::<Vec<_>>(), is_last)
    }

    fn execute(&mut self, sql: &str, parameters: &[Cell]) -> Result<()> {
        self.query(sql, parameters).map(drop)
    }

    fn get(&mut self, table: &Table, keys: &[Row]) -> Result<Vec<Option<Row>>> {
        let each =
            format!("SELECT {} FROM {} stored WHERE {}", names(table.rest), table.name, key_matches(table));
        let mut rows = vec![None; keys.len()];
        for (index, row) in self.lateral(table.key, keys, &each)? {
            rows[index] = Some(row);
        }
        Ok(rows)
    }

    fn put(&mut self, table: &Table, rows: &[Row], existing: Existing) -> Result<()> {
        let upsert = if existing == Existing::Replace { table.on_conflict() } else { String::new() };
        let values = list(table.columns(), |number, _| format!("unnest(${number})"), ", ");
        let sql = format!("INSERT INTO {} SELECT {values}{upsert}", table.name);
        self.run(&sql, &arrays(table.columns(), rows)).map(drop)
    }

    fn remove(&mut self, table: &Table, keys: &[Row]) -> Result<()> {
        // The inner limit keeps the planner from walking the table and looking for each row among the keys.
        let sql = format!(
            "DELETE FROM {name} WHERE ctid = ANY (ARRAY(
                SELECT found.ctid FROM {} AS wanted({}), LATERAL (SELECT ctid FROM {name} stored WHERE {} LIMIT 1) found))",
            unnest(table.key),
            names(table.key),
            key_matches(table),
            name = table.name,
        );
        self.run(&sql, &arrays(table.key, keys)).map(drop)
    }

    fn probe(&mut self, table: &Table, probes: &[Row], limit: usize) -> Result<Vec<Vec<i64>>> {
        let each = format!(
            "SELECT item FROM {} stored
             WHERE stored.space = wanted.space AND stored.term = wanted.term AND stored.item > wanted.item
             ORDER BY item LIMIT {}",
            table.name,
            i64::try_from(limit).unwrap_or(i64::MAX)
        );
        let mut items = vec![Vec::new(); probes.len()];
        for (index, row) in self.lateral(table.key, probes, &each)? {
            items[index].push(Cells::of(row).int()?);
        }
        items.iter_mut().for_each(|items| items.sort_unstable());
        Ok(items)
    }

    fn next_id(&mut self, table: &Table) -> Result<i64> {
        self.number(&format!("SELECT nextval('{}_id')", table.name), &[])
    }

    fn note_restored_ids(&mut self) -> Result<()> {
        NUMBERED.iter().try_for_each(|Table { name, .. }| {
            self.execute(
                &format!("SELECT setval('{name}_id', coalesce(max(id), 0) + 1, false) FROM {name}"),
                &[],
            )
        })
    }

    fn truncate_write_log(&mut self) -> Result<()> {
        // Vacuuming and the server's log are its administrator's.
        Ok(())
    }
}

struct Listener(Client);

impl Watcher for Listener {
    fn wait(&mut self, timeout: Duration) -> Result<bool> {
        Ok(self.0.is_notified(timeout)?)
    }
}

/// The classes are those of the manual's appendix "PostgreSQL Error Codes".
impl From<crosstie_pgurl::Error> for StoreError {
    fn from(error: crosstie_pgurl::Error) -> Self {
        let Some(refusal) = error.refusal() else { return Self::Unavailable(error.to_string()) };
        let (code, cause) = (refusal.code().code(), refusal.message().to_string());
        match (code.get(..2).unwrap_or_default(), code) {
            (_, "53100") => Self::Full(cause),
            (_, "XX001" | "XX002") => Self::Damaged(cause),
            // A lost connection, a rollback, a lack of resources, a shutdown, a standby or a timeout.
            ("08" | "40" | "53" | "57", _) | (_, "25006" | "25P03") => Self::Unavailable(cause),
            _ => Self::Failed(cause),
        }
    }
}
