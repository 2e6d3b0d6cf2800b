//! The `Database` for PostgreSQL.

use std::{
    collections::{HashMap, hash_map::Entry},
    error::Error,
    ops::ControlFlow,
    pin::pin,
    thread::sleep,
    time::Duration,
};

use bytes::BytesMut;
use crosstie_model::Moment;
use crosstie_pgurl::{Address, Client};
use futures_util::TryStreamExt;
use serde_json::Value as Json;
use tokio_postgres::types::{self, Format, IsNull, ToSql, Type, to_sql_checked};

use super::{
    database::{
        Column, ColumnKind, Database, Dialect, NETWORK_MARGIN, OpenTransaction, SqlError, Table, Take,
        primary_key_in,
    },
    statement::{Param, Statement},
};
use crate::Fault;

const STATEMENTS_KEPT: usize = 64;

/// Describes a table's columns. A unique index does not count if other tables inherit from this one, since it
/// does not cover their rows.
const CATALOG: &str = "
    SELECT c.oid::bigint AS relation, a.attnum AS number, a.attname AS name,
        has_column_privilege(c.oid, a.attnum, 'SELECT') AS is_readable,
        (SELECT bool_or(i.indisprimary) FROM pg_index i
            WHERE i.indrelid = c.oid AND i.indkey[0] = a.attnum AND i.indisunique AND i.indisvalid AND i.indnkeyatts = 1
                AND i.indpred IS NULL AND (c.relkind = 'p' OR NOT c.relhassubclass)) AS is_primary_if_unique,
        (SELECT k.place FROM pg_index i, unnest(i.indkey) WITH ORDINALITY k(number, place)
            WHERE i.indrelid = c.oid AND i.indisprimary AND k.number = a.attnum AND k.place <= i.indnkeyatts) AS pk,
        c.relkind <> 'p' AND c.relhassubclass AS is_inherited,
        a.attidentity <> '' OR EXISTS (SELECT FROM pg_attrdef d WHERE d.adrelid = c.oid AND d.adnum = a.attnum
            AND pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%') AS is_serial,
        c.relhasrules AS is_indirect, has_any_column_privilege(c.oid, 'UPDATE') AS may_lock
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.oid = to_regclass($1)";

/// Finds the columns' defaults. A PostgreSQL domain type may bring its own default and `NOT NULL`.
const DEFAULTS: &str = "
    SELECT a.attnum AS number, a.attnotnull OR t.typnotnull AS is_required,
        coalesce(pg_get_expr(d.adbin, d.adrelid), t.typdefault) LIKE '''''::%' AS is_empty_by_default,
        CASE WHEN c.relkind = 'v' AND a.attnum = 1 THEN pg_get_viewdef(c.oid) END AS definition
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 JOIN pg_type t ON t.oid = a.atttypid
        LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    WHERE c.oid = $1 ORDER BY a.attnum";
const MAX_VIEW_DEPTH: usize = 8;

/// The first keeps the connection open while the run's other flows take their turns. The second ends a
/// statement that we have given up on, so that it does not keep its locks. Older servers refuse these, which
/// is ignored.
const SETTINGS: [&str; 2] = ["SET idle_session_timeout = 0", "SET client_connection_check_interval = '1s'"];
/// A wait for a lock must time out well before the server's own limits cancel the statement or the
/// transaction.
const MAX_WAIT: &str = "
    SELECT min(setting::bigint) / 4 AS milliseconds FROM pg_settings
    WHERE name IN ('statement_timeout', 'transaction_timeout') AND setting <> '0'";

/// Other users' transactions show in `pg_locks`, but their start only to a member of `pg_read_all_stats`.
const OPEN_TRANSACTIONS: &str = "
    SELECT l.virtualxid AS name, a.xact_start AS began, a.xact_start::timestamp AS began_locally, now() AS now
    FROM pg_stat_activity a JOIN pg_locks l ON l.pid = a.pid AND l.locktype = 'virtualxid' AND l.granted
    WHERE a.datname = current_database() AND a.pid <> pg_backend_pid() AND a.usesysid IS NOT NULL
        AND (a.xact_start IS NOT NULL OR a.state IS NULL OR a.state = 'disabled')
    UNION ALL SELECT gid, NULL, NULL, now() FROM pg_prepared_xacts WHERE database = current_database()
    ORDER BY began";
/// How long a transaction of unknown age is given to end, before it is taken for an old one.
const WAITS_IN_MILLISECONDS: [u64; 4] = [10, 40, 150, 300];

pub(super) struct Postgres {
    client: Client,
    statements: HashMap<String, tokio_postgres::Statement>,
    longest_wait: Duration,
}

impl Postgres {
    pub fn open(url: &str, timeout: Duration) -> Result<Self, Fault> {
        let address = Address::parse(url, None)
            .map_err(|cause| Fault::Misconfigured(format!("the url cannot be read: {cause}")))?;
        let client = address.connect(Some(timeout + NETWORK_MARGIN)).map_err(|error| match error.into() {
            SqlError::Refused(cause) => Fault::Misconfigured(format!("{cause}. Check the url")),
            unavailable => unavailable.into(),
        })?;
        let mut database = Self { client, statements: HashMap::new(), longest_wait: Duration::MAX };
        for setting in SETTINGS {
            is_refused(database.control(setting))?;
        }
        let limit = database.rows(&Statement::new(Dialect::Postgres, MAX_WAIT))?.pop();
        database.longest_wait =
            limit.and_then(|row| row["milliseconds"].as_u64()).map_or(Duration::MAX, Duration::from_millis);
        database.wait_for_locks(timeout)?;
        Ok(database)
    }

    fn prepare(&self, sql: &str) -> Result<tokio_postgres::Statement, SqlError> {
        Ok(self.client.wait(self.client.driver().prepare(sql))?)
    }

    /// The numbers of a relation's columns that are `NOT NULL DEFAULT ''`, or in a view show one that is.
    fn empty_as_text(&mut self, relation: i64, depth: usize) -> Result<Vec<i64>, SqlError> {
        let mut select = Statement::new(Dialect::Postgres, DEFAULTS);
        select.params.push(Param::Integer(relation.into()));
        let rows = self.rows(&select)?;
        let definition =
            rows.first().and_then(|row| row["definition"].as_str()).filter(|_| depth < MAX_VIEW_DEPTH);
        // The server says where each column of a query comes from, if this user may name the tables.
        let query = match definition.map(|definition| self.prepare(definition)).transpose() {
            Err(SqlError::Refused(_)) => None,
            prepared => prepared?,
        };
        let (mut behind, mut found) = (HashMap::new(), Vec::new());
        for (index, row) in rows.iter().enumerate() {
            let column = query.as_ref().and_then(|query| query.columns().get(index));
            let holds = match column.and_then(|column| column.table_oid().zip(column.column_id())) {
                Some((table, number)) if row["is_empty_by_default"] != false => match behind.entry(table) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(free) => free.insert(self.empty_as_text(table.into(), depth + 1)?),
                }
                .contains(&number.into()),
                _ => row["is_required"] == true && row["is_empty_by_default"] == true,
            };
            found.extend(row["number"].as_i64().filter(|_| holds));
        }
        Ok(found)
    }

    /// Runs a statement whose one column is a JSON object as text. Passes each row to `take`, and returns how
    /// many rows the statement touched.
    fn run(&mut self, sql: &str, params: &[Param], take: Take) -> Result<u64, SqlError> {
        if !self.statements.contains_key(sql) {
            if self.statements.len() >= STATEMENTS_KEPT {
                self.statements.clear();
            }
            self.statements.insert(sql.into(), self.prepare(sql)?);
        }
        let mut rows = pin!(self.client.wait(self.client.driver().query_raw(&self.statements[sql], params))?);
        while let Some(row) = self.client.wait(rows.try_next())? {
            let text: &str = row.try_get(0).map_err(crosstie_pgurl::Error::from)?;
            let row =
                text.parse().map_err(|error| SqlError::Refused(format!("a row cannot be read: {error}")))?;
            if take(row).is_break() {
                break;
            }
        }
        Ok(rows.rows_affected().unwrap_or(0))
    }
}

fn is_refused<T>(tried: Result<T, SqlError>) -> Result<bool, SqlError> {
    match tried {
        Err(SqlError::Refused(_)) => Ok(true),
        other => other.map(|_| false),
    }
}

/// Parameters are sent as text, which the server parses as whatever type the column has.
impl ToSql for Param {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        let text = match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Boolean(flag) => &flag.to_string(),
            Self::Integer(number) => &number.to_string(),
            Self::Real(number) => &format!("{number:e}"),
            Self::Text(text) | Self::Decimal(text) | Self::Money(text) => text,
            Self::Bytes(bytes) => {
                &bytes.iter().fold("\\x".into(), |hex: String, byte| hex + &format!("{byte:02x}"))
            }
            Self::Instant(at) => &at.to_string(),
        };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

fn kind_of(column: &tokio_postgres::Column, money_places: i32) -> ColumnKind {
    match *column.type_() {
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => ColumnKind::Text,
        Type::INT2 | Type::INT4 | Type::INT8 => ColumnKind::Integer,
        // The modifier is four more than the precision and a signed scale of 11 bits, or -1.
        Type::NUMERIC => ColumnKind::Decimal(
            Some(column.type_modifier() - 4)
                .filter(|&packed| packed >= 0)
                .map(|packed| ((packed & 0x7ff) ^ 1024) - 1024),
        ),
        Type::MONEY => ColumnKind::Money(money_places),
        Type::FLOAT4 => ColumnKind::Float,
        Type::FLOAT8 => ColumnKind::Double,
        Type::DATE => ColumnKind::Date,
        Type::TIMESTAMP => ColumnKind::LocalTime,
        Type::TIMESTAMPTZ => ColumnKind::Instant,
        Type::BIT | Type::VARBIT => ColumnKind::Bits,
        Type::BYTEA => ColumnKind::Bytes(None),
        Type::JSON | Type::JSONB => ColumnKind::Json,
        ref other if matches!(other.kind(), types::Kind::Array(_)) => ColumnKind::Array,
        ref other if other.name() == "citext" => ColumnKind::Text,
        _ => ColumnKind::Other,
    }
}

impl Database for Postgres {
    fn columns(&mut self, select: &str) -> Result<Vec<Column>, SqlError> {
        let (statement, mut places) = (self.prepare(select)?, 0);
        if statement.columns().iter().any(|column| *column.type_() == Type::MONEY) {
            let row = self
                .rows(&Statement::new(Dialect::Postgres, "SELECT scale(1::money::numeric) AS places"))?
                .pop();
            places = row.and_then(|row| row["places"].as_i64()).unwrap_or(2) as i32;
        }
        let column = |column: &tokio_postgres::Column| Column {
            name: column.name().into(),
            kind: kind_of(column, places),
        };
        Ok(statement.columns().iter().map(column).collect())
    }

    fn table(&mut self, name: &str) -> Result<Table, SqlError> {
        let name = Dialect::Postgres.table(name);
        // Rights are checked when a statement is run, and this one is only prepared.
        let mut table =
            Table { columns: self.columns(&format!("SELECT * FROM {name}"))?, ..Table::default() };
        let mut select = Statement::new(Dialect::Postgres, CATALOG);
        select.params.push(Param::Text(name.clone()));
        let rows = self.rows(&select)?;
        let relation = rows.first().and_then(|row| row["relation"].as_i64());
        let empty_as_text = relation.map_or(Ok(Vec::new()), |relation| self.empty_as_text(relation, 0))?;
        table.primary_key = primary_key_in(&rows);
        for row in rows {
            table.is_inherited = row["is_inherited"] == true;
            let named = |holds: bool| row["name"].as_str().filter(|_| holds).map(String::from);
            table.hidden.extend(named(row["is_readable"] == false));
            table.empty_as_text.extend(named(empty_as_text.iter().any(|&number| row["number"] == number)));
            table.unique.extend(named(!row["is_primary_if_unique"].is_null()));
            table.serial = table.serial.or(named(row["is_serial"] == true));
            table.row_key = table.row_key.or(named(row["is_primary_if_unique"] == true));
            (table.is_indirect, table.cannot_lock) = (row["is_indirect"] == true, row["may_lock"] == false);
        }
        if table.is_indirect {
            table.cannot_return =
                is_refused(self.prepare(&format!("INSERT INTO {name} DEFAULT VALUES RETURNING 1")))?;
            table.cannot_lock = is_refused(self.control(&format!("SELECT FROM {name} LIMIT 0 FOR UPDATE")))?;
        }
        Ok(table)
    }

    fn select(&mut self, select: &Statement, take: Take) -> Result<(), SqlError> {
        // The server spells every type as JSON, with a decimal's digits as they are.
        let sql = format!(
            "WITH crosstie_row AS ({}) SELECT row_to_json(crosstie_row)::text FROM crosstie_row",
            select.sql
        );
        self.run(&sql, &select.params, take).map(drop)
    }

    fn execute(&mut self, statement: &Statement) -> Result<u64, SqlError> {
        self.run(&statement.sql, &statement.params, &mut |_| ControlFlow::Continue(()))
    }

    fn insert(
        &mut self,
        mut insert: Statement,
        table: &Table,
        wanted: &[&str],
    ) -> Result<Option<Json>, SqlError> {
        if table.cannot_return {
            return self.execute(&insert).map(|_| None);
        }
        // A table with rules takes no insert inside a `WITH`.
        insert.push(" RETURNING json_build_object(");
        for (index, name) in wanted.iter().enumerate() {
            insert.push(if index == 0 { "" } else { "," }).bind(Param::Text(name.to_string()));
            insert.push("::text,").push(&Dialect::Postgres.quoted(name));
        }
        let mut returned = None;
        insert.push(")::text");
        self.run(&insert.sql, &insert.params, &mut |row| {
            returned = Some(row);
            ControlFlow::Continue(())
        })?;
        Ok(returned)
    }

    fn control(&mut self, sql: &str) -> Result<(), SqlError> {
        Ok(self.client.batch_execute(sql)?)
    }

    /// The timeout is at least a millisecond, since zero would mean for ever.
    fn wait_for_locks(&mut self, wait: Duration) -> Result<(), SqlError> {
        self.control(&format!(
            "SET lock_timeout = {}",
            wait.min(self.longest_wait).as_millis().clamp(1, i32::MAX as u128)
        ))
    }

    fn oldest_transaction(&mut self) -> Result<Option<OpenTransaction>, SqlError> {
        let select = Statement::new(Dialect::Postgres, OPEN_TRANSACTIONS);
        let open = match self.rows(&select) {
            // This user may not read those views, or the server only speaks PostgreSQL's protocol.
            Err(SqlError::Refused(_)) => return Ok(None),
            open => open?,
        };
        let mut ageless: Vec<_> = open.iter().filter(|row| row["began"].is_null()).collect();
        for wait in WAITS_IN_MILLISECONDS {
            if !ageless.is_empty() {
                sleep(Duration::from_millis(wait));
                let still = self.rows(&select)?;
                ageless.retain(|row| still.iter().any(|other| other["name"] == row["name"]));
            }
        }
        if !ageless.is_empty() {
            return Ok(Some(OpenTransaction { began: Moment(0), began_locally: None }));
        }
        // Use the list from before the wait, since other transactions may have begun during it.
        Ok(open.first().and_then(|row| {
            let began = row["began"].as_str().or(row["now"].as_str())?.parse().ok()?;
            Some(OpenTransaction { began, began_locally: row["began_locally"].as_str().map(String::from) })
        }))
    }
}

/// The classes are those of the manual's appendix "PostgreSQL Error Codes".
impl From<crosstie_pgurl::Error> for SqlError {
    fn from(error: crosstie_pgurl::Error) -> Self {
        let Some(refusal) = error.refusal() else { return Self::Unavailable(error.to_string()) };
        let cause = refusal
            .detail()
            .map_or_else(|| refusal.message().into(), |detail| format!("{} ({detail})", refusal.message()));
        let code = refusal.code().code();
        match (code.get(..2).unwrap_or_default(), code) {
            (_, "40001" | "40P01") => Self::Conflict(cause),
            (_, "23505" | "23P01") => Self::Duplicate(cause),
            (_, "55P03") => Self::Locked(cause),
            // Such as a view that cannot be written to.
            (_, "55000") => Self::Refused(cause),
            ("08" | "25" | "40" | "53" | "55" | "57" | "58", _) => Self::Unavailable(cause),
            _ => Self::Refused(cause),
        }
    }
}
