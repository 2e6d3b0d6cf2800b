//! The `Database` for MySQL and MariaDB.

use std::{io::ErrorKind, ops::ControlFlow, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use crosstie_model::Moment;
use mysql::{
    Conn, DriverError, OptsBuilder, Params, Value,
    consts::{CapabilityFlags, ColumnFlags, ColumnType},
    prelude::Queryable,
};
use serde_json::Value as Json;

use super::{
    database::{
        Column, ColumnKind, Database, Dialect, NETWORK_MARGIN, OpenTransaction, SqlError, Table, Take,
        split_name,
    },
    mysql_url::{Address, io_error_kind},
    statement::{Param, Statement},
};
use crate::Fault;

const BINARY_CHARACTER_SET: u16 = 63;
/// The error codes for too many connections, a shutdown, a read-only server, and a killed query or
/// connection.
const UNAVAILABLE: [u16; 5] = [1040, 1053, 1290, 1317, 1927];
/// The error codes for a row that has changed since the transaction's snapshot, and for a deadlock.
const CONFLICT: [u16; 2] = [1020, 1213];
/// The error codes for a lock that could not be had, after a wait and with `NOWAIT`.
const LOCKED: [u16; 2] = [1205, 3572];
/// The error codes for a duplicate entry, without and with the name of its index. The last two are for one that a
/// cascade would make in a child table.
const DUPLICATE: [u16; 4] = [1062, 1586, 1761, 1762];
const INCOMPLETE_ROLLBACK: u16 = 1196;

/// The warnings with which a server that is not in strict mode stores another value: null in a column that
/// takes none, out of range, truncated, not a time, not of the type or character set, and too long.
const VALUE_CHANGED: [u16; 8] = [1048, 1263, 1264, 1265, 1292, 1300, 1366, 1406];
/// The number of decimals that a column reports when that is not fixed.
const FLOATING: u8 = 31;

pub(super) struct MySql {
    /// This is `None` after a network error, since a late answer would be taken for that of the next
    /// statement.
    connection: Option<Conn>,
    /// MariaDB has `INSERT … RETURNING` from 10.5 on, and MySQL has none.
    can_return: bool,
    waits_for_locks: bool,
}

impl MySql {
    pub fn open(url: &str, timeout: Duration) -> Result<Self, Fault> {
        let address = Address::parse(url)
            .map_err(|cause| Fault::Misconfigured(format!("the url cannot be read: {cause}")))?;
        let wait = Some(timeout + NETWORK_MARGIN);
        let settings = |options: OptsBuilder| {
            options
                .prefer_socket(false)
                .tcp_connect_timeout(wait.min(Some(Duration::from_secs(10))))
                .read_timeout(wait)
                .write_timeout(wait)
                .tcp_keepalive_time_ms(Some(10_000))
                // This makes an update count the rows that it matched, even if they already held its values.
                .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS)
                // A server's own defaults for these could cut a read short, leave it on an old snapshot, or close
                // the connection while the run's other flows take their turns.
                .init(vec![format!(
                    "SET autocommit = 1, completion_type = 0, sql_select_limit = {}, wait_timeout = 86400",
                    u64::MAX
                )])
        };
        let connection = address.connect(settings).map_err(|error| match error.into() {
            SqlError::Refused(cause) => Fault::Misconfigured(format!("{cause}. Check the url")),
            unavailable => unavailable.into(),
        })?;
        let mut database = Self { connection: Some(connection), can_return: false, waits_for_locks: true };
        database.wait_for_locks(timeout)?;
        Ok(database)
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut Conn) -> mysql::Result<T>) -> Result<T, SqlError> {
        let connection = self
            .connection
            .as_mut()
            .ok_or_else(|| SqlError::Unavailable("the connection was lost".into()))?;
        let answer = call(connection);
        self.connection.take_if(|_| answer.as_ref().is_err_and(mysql::Error::is_connectivity_error));
        Ok(answer?)
    }

    /// The warnings of the last statement, each as its level, code and message.
    fn warnings(&mut self) -> Result<Vec<(String, u16, String)>, SqlError> {
        self.call(|connection| match connection.warnings() {
            0 => Ok(Vec::new()),
            _ => connection.query("SHOW WARNINGS"),
        })
    }

    /// Outside strict mode, the server cuts or replaces a value that does not fit, and only warns.
    fn check_warnings(&mut self) -> Result<(), SqlError> {
        let warnings = self.warnings()?;
        let changed =
            warnings.into_iter().find(|(level, code, _)| level != "Note" && VALUE_CHANGED.contains(code));
        changed.map_or(Ok(()), |(.., message)| Err(SqlError::Refused(message)))
    }
}

fn bound(params: &[Param]) -> Params {
    let bind = |param: &Param| match param {
        Param::Null => Value::NULL,
        Param::Boolean(flag) => Value::Int((*flag).into()),
        Param::Integer(number) => (i64::try_from(*number).map(Value::Int))
            .or(u64::try_from(*number).map(Value::UInt))
            .unwrap_or_else(|_| number.to_string().into()),
        Param::Real(number) => Value::Double(*number),
        Param::Text(text) | Param::Decimal(text) | Param::Money(text) => text.into(),
        Param::Bytes(bytes) => bytes.into(),
        Param::Instant(at) => at.to_string().into(),
    };
    params.iter().map(bind).collect::<Vec<_>>().into()
}

fn kind_of(column: &mysql::Column) -> ColumnKind {
    use ColumnType::*;
    let is_binary = column.character_set() == BINARY_CHARACTER_SET;
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG => {
            ColumnKind::Integer
        }
        MYSQL_TYPE_FLOAT if column.decimals() >= FLOATING => ColumnKind::Float,
        MYSQL_TYPE_DOUBLE if column.decimals() >= FLOATING => ColumnKind::Double,
        MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => {
            ColumnKind::Decimal(Some(column.decimals().into()))
        }
        MYSQL_TYPE_DATE => ColumnKind::Date,
        MYSQL_TYPE_DATETIME => ColumnKind::LocalTime,
        MYSQL_TYPE_TIMESTAMP => ColumnKind::Instant,
        MYSQL_TYPE_BIT => ColumnKind::Bits,
        MYSQL_TYPE_JSON => ColumnKind::Json,
        MYSQL_TYPE_TIME | MYSQL_TYPE_YEAR | MYSQL_TYPE_NULL => ColumnKind::Other,
        MYSQL_TYPE_STRING if is_binary => ColumnKind::Bytes(Some(column.column_length() as usize)),
        _ if is_binary => ColumnKind::Bytes(None),
        _ if column.flags().intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG) => ColumnKind::Other,
        _ => ColumnKind::Text,
    }
}

fn json(column: &mysql::Column, value: Value) -> Json {
    use ColumnType::*;
    let fraction = |micros| if micros == 0 { String::new() } else { format!(".{micros:06}") };
    match (value, column.column_type()) {
        (Value::NULL | Value::Date(0, 0, 0, ..), _) => Json::Null,
        (Value::Int(number), _) => number.into(),
        (Value::UInt(number), _) => number.into(),
        (Value::Float(number), _) => number.into(),
        (Value::Double(number), _) => number.into(),
        (Value::Bytes(bits), MYSQL_TYPE_BIT) => {
            bits.iter().fold(0, |all: u64, &byte| all << 8 | u64::from(byte)).into()
        }
        (Value::Bytes(text), MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_JSON) => {
            serde_json::from_slice(&text).unwrap_or_else(|_| String::from_utf8_lossy(&text).into())
        }
        (Value::Bytes(bytes), _) if column.character_set() == BINARY_CHARACTER_SET => {
            BASE64_STANDARD.encode(bytes).into()
        }
        (Value::Bytes(text), _) => String::from_utf8_lossy(&text).into(),
        (Value::Date(year, month, day, ..), MYSQL_TYPE_DATE) => {
            format!("{year:04}-{month:02}-{day:02}").into()
        }
        (Value::Date(year, month, day, hour, minute, second, micros), _) => {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{}", fraction(micros))
                .into()
        }
        (Value::Time(is_negative, days, hours, minute, second, micros), _) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
    }
}

impl Database for MySql {
    fn columns(&mut self, select: &str) -> Result<Vec<Column>, SqlError> {
        let column =
            |column: &mysql::Column| Column { name: column.name_str().into(), kind: kind_of(column) };
        let statement = self.call(|connection| connection.prep(select))?;
        let columns = statement.columns().iter().map(column).collect();
        // A statement that is kept would go on describing the table as it was before a column was added.
        self.call(|connection| connection.close(statement)).map(|()| columns)
    }

    fn table(&mut self, name: &str) -> Result<Table, SqlError> {
        let table = Dialect::MySql.table(name);
        let (schema, name) = split_name(name);
        let of_table = |select: &mut Statement| {
            select
                .push(" table_schema = COALESCE(")
                .bind(schema.map_or(Param::Null, |schema| Param::Text(schema.into())));
            select.push(", DATABASE()) AND table_name = ").bind(Param::Text(name.into()));
        };
        let mut select = Statement::new(
            Dialect::MySql,
            "SELECT column_name, column_type, column_key, extra, VERSION(), privileges,
                is_nullable = 'NO' AND REPLACE(column_default, CHAR(92 USING utf8), '') REGEXP '^((_[a-z0-9]+)?'''')?$' IS TRUE,
                (SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
                WHERE transactions = 'NO' AND",
        );
        of_table(&mut select);
        of_table(select.push("), (SELECT table_type = 'VIEW' FROM information_schema.tables WHERE"));
        of_table(select.push(") FROM information_schema.columns WHERE"));
        select.push(" ORDER BY ordinal_position");
        type Described = (String, String, String, String, String, String, bool, Option<String>, bool);
        let rows: Vec<Described> =
            self.call(|connection| connection.exec(&select.sql, bound(&select.params)))?;
        let readable: Vec<_> =
            rows.iter().filter(|row| row.5.contains("select")).map(|row| row.0.as_str()).collect();
        let columns = match self.columns(&format!("SELECT * FROM {table}")) {
            // This user has rights on only some of the columns.
            Err(SqlError::Refused(_)) if !readable.is_empty() => {
                self.columns(&format!("SELECT {} FROM {table}", Dialect::MySql.list(&readable)))
            }
            all => all,
        };
        // A view has no keys.
        let is_indirect = rows.iter().all(|(_, _, key, ..)| key.is_empty());
        let mut table = Table { columns: columns?, is_indirect, ..Table::default() };
        let mut select = Statement::new(
            Dialect::MySql,
            "SELECT column_name FROM information_schema.statistics WHERE index_name = 'PRIMARY' AND",
        );
        of_table(&mut select);
        select.push(" ORDER BY seq_in_index");
        table.primary_key = self.call(|connection| connection.exec(&select.sql, bound(&select.params)))?;
        let has_one_key = rows.iter().filter(|(_, _, key, ..)| key == "PRI").count() == 1;
        for (name, declared, key, extra, version, privileges, takes_empty_text, engine, is_view) in rows {
            let column = table.columns.iter_mut().find(|column| column.name == name);
            match (column, declared.split_once('(')) {
                (Some(column), Some(("enum", _))) => column.kind = ColumnKind::Choice(declared),
                (Some(column), Some(("set", _))) => column.kind = ColumnKind::Choices(declared),
                _ => {}
            }
            table.empty_as_text.extend(takes_empty_text.then(|| name.clone()));
            let is_key = key == "PRI" && has_one_key;
            table.unique.extend((is_key || key == "UNI").then(|| name.clone()));
            table.serial = table.serial.or(extra.contains("auto_increment").then(|| name.clone()));
            table.row_key = table.serial.clone().or(table.row_key).or(is_key.then_some(name));
            (table.engine_without_rollback, table.may_not_roll_back) = (engine, is_view);
            // From a view, MariaDB returns only what this user may insert.
            table.cannot_return |= is_view && !privileges.contains("insert");
            let release: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
            self.can_return = version.contains("MariaDB") && release.as_slice() >= [10, 5].as_slice();
        }
        Ok(table)
    }

    fn select(&mut self, select: &Statement, take: Take) -> Result<(), SqlError> {
        // MySQL's shortest wait is a second. From 8.0 on it reads this comment, which MariaDB does not need.
        let skips_waiting = !self.waits_for_locks && select.sql.ends_with(" FOR UPDATE");
        let sql = format!("{}{}", select.sql, if skips_waiting { " /*!80001 NOWAIT */" } else { "" });
        self.call(|connection| {
            for row in connection.exec_iter(&sql, bound(&select.params))? {
                let row = row?;
                let columns = row.columns();
                let members = columns
                    .iter()
                    .zip(row.unwrap())
                    .map(|(column, value)| (column.name_str(), json(column, value)));
                if let ControlFlow::Break(()) = take(members.collect()) {
                    break;
                }
            }
            Ok(())
        })
    }

    fn execute(&mut self, statement: &Statement) -> Result<u64, SqlError> {
        let matched = self.call(|connection| {
            connection
                .exec_drop(&statement.sql, bound(&statement.params))
                .map(|()| connection.affected_rows())
        })?;
        self.check_warnings().map(|()| matched)
    }

    fn insert(
        &mut self,
        mut insert: Statement,
        table: &Table,
        wanted: &[&str],
    ) -> Result<Option<Json>, SqlError> {
        if self.can_return && !table.cannot_return && table.serial.is_none() {
            let returned = self.rows(insert.push(" RETURNING ").push(&Dialect::MySql.list(wanted)))?.pop();
            return self.check_warnings().map(|()| returned);
        }
        let number = self.call(|connection| {
            connection.exec_drop(&insert.sql, bound(&insert.params)).map(|()| connection.last_insert_id())
        })?;
        self.check_warnings()?;
        Ok(Some(table.serial.iter().filter(|_| number > 0).map(|serial| (serial.as_str(), number)).collect()))
    }

    fn control(&mut self, sql: &str) -> Result<(), SqlError> {
        self.call(|connection| connection.query_drop(sql))
    }

    fn roll_back(&mut self) -> bool {
        let warnings = self.control("ROLLBACK").and_then(|()| self.warnings()).unwrap_or_default();
        warnings.iter().all(|(_, code, _)| *code != INCOMPLETE_ROLLBACK)
    }

    /// `innodb_lock_wait_timeout` is for locks on rows, and `lock_wait_timeout` for those on tables.
    fn wait_for_locks(&mut self, wait: Duration) -> Result<(), SqlError> {
        self.waits_for_locks = !wait.is_zero();
        let seconds = wait.as_secs_f64().ceil();
        self.control(&format!("SET innodb_lock_wait_timeout = {seconds}, lock_wait_timeout = {seconds}"))
    }

    fn oldest_transaction(&mut self) -> Result<Option<OpenTransaction>, SqlError> {
        // InnoDB gives the start in whole seconds, in the machine's zone. One second is taken off, because a
        // row's timestamp is set a moment before InnoDB registers the transaction.
        let sql = "SELECT seconds, CAST(FROM_UNIXTIME(seconds) AS CHAR) FROM (
                SELECT TIMESTAMPDIFF(SECOND, '1970-01-01', CONVERT_TZ(MIN(trx_started), 'SYSTEM', '+00:00')) - 1 AS seconds
                FROM information_schema.innodb_trx WHERE trx_mysql_thread_id <> CONNECTION_ID()
            ) AS oldest WHERE seconds IS NOT NULL";
        match self.call(|connection| connection.query_first::<(i64, Option<String>), _>(sql)) {
            // The query needs the PROCESS privilege.
            Err(SqlError::Refused(_)) => Ok(None),
            oldest => Ok(oldest?.map(|(seconds, began_locally)| OpenTransaction {
                began: Moment(seconds * 1_000_000),
                began_locally,
            })),
        }
    }
}

impl From<mysql::Error> for SqlError {
    fn from(error: mysql::Error) -> Self {
        match error {
            mysql::Error::MySqlError(refusal) => match refusal.code {
                code if LOCKED.contains(&code) => Self::Locked(refusal.message),
                code if DUPLICATE.contains(&code) => Self::Duplicate(refusal.message),
                code if CONFLICT.contains(&code) => Self::Conflict(refusal.message),
                code if UNAVAILABLE.contains(&code) => Self::Unavailable(refusal.message),
                _ => Self::Refused(refusal.message),
            },
            _ if matches!(io_error_kind(&error), Some(ErrorKind::WouldBlock | ErrorKind::TimedOut)) => {
                Self::Unavailable("it did not answer within the connection's timeout".into())
            }
            mysql::Error::IoError(cause) => Self::Unavailable(cause.to_string()),
            mysql::Error::DriverError(DriverError::TlsNotSupported) => {
                Self::Unavailable("the url asks for TLS, and the server has none".into())
            }
            mysql::Error::DriverError(cause) => Self::Unavailable(cause.to_string()),
            other => Self::Unavailable(other.to_string()),
        }
    }
}
