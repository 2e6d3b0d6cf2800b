//! IDs for new rows that the database does not make by itself, and counters that must know of the IDs that it
//! did not make.

use crosstie_model::flow::{NewId, id_in};
use serde_json::Value as Json;

use super::{
    SqlConnector,
    database::{ColumnKind, Database, Dialect, SqlError},
    statement::{Param, Statement},
};
use crate::Write;

/// The ascending sequences behind a table's columns that this user may read and set. A default's sequence need
/// not be owned by its column.
const SEQUENCES: &str = "
    SELECT a.attname AS name, s.seqrelid::regclass::text AS sequence
    FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
        LEFT JOIN pg_depend p ON p.classid = 'pg_attrdef'::regclass AND p.objid = d.oid AND p.refclassid = 'pg_class'::regclass
        JOIN pg_sequence s ON s.seqrelid = CASE WHEN a.attidentity = '' THEN p.refobjid
            ELSE pg_get_serial_sequence(a.attrelid::regclass::text, a.attname)::regclass::oid END
    WHERE a.attrelid = to_regclass($1) AND s.seqincrement > 0
        AND has_sequence_privilege(s.seqrelid, 'SELECT') AND has_sequence_privilege(s.seqrelid, 'UPDATE')";

impl SqlConnector {
    /// The create with the ID that `new_id` asks for, if the flow has that key and the create has no ID.
    pub(super) fn with_new_id(
        &self,
        database: &mut dyn Database,
        create: &Write,
    ) -> Result<Option<Write>, SqlError> {
        let Some((column, id)) = self.new_id_for(database, &create.payload)? else { return Ok(None) };
        let mut create = create.clone();
        create.payload[column] = id;
        Ok(Some(create))
    }

    /// The column of the ID and its new value, if a row with these values needs one.
    pub(super) fn new_id_for(
        &self,
        database: &mut dyn Database,
        row: &Json,
    ) -> Result<Option<(&str, Json)>, SqlError> {
        let (Some(new_id), [column]) = (self.settings.new_id, &self.key[..]) else { return Ok(None) };
        if !row[column].is_null() {
            return Ok(None);
        }
        let id = match new_id {
            NewId::Uuid => random_uuid().into(),
            // If a user takes the same number meanwhile, the key refuses this insert, and it is tried again.
            NewId::Next => {
                let (column, table) = (self.dialect.quoted(column), &self.table.sql);
                let sql = format!("SELECT coalesce(max({column}), 0) + 1 AS number FROM {table}");
                let row = database.rows(&Statement::new(self.dialect, sql))?.pop().unwrap_or_default();
                row["number"].clone()
            }
        };
        Ok(Some((column, id)))
    }

    pub(super) fn highest_reusable_ids(&self, below: Option<i64>) -> Result<Vec<i64>, SqlError> {
        let is_reused = self.settings.new_id == Some(NewId::Next)
            || self.catalog.reuses_row_keys && self.key == self.catalog.row_key.as_slice();
        let ([column], true) = (&self.key[..], is_reused) else { return Ok(Vec::new()) };
        let (column, table) = (self.dialect.quoted(column), &self.table.sql);
        let bound = below.map_or("IS NOT NULL".into(), |id| format!("< {id}"));
        let sql = format!(
            "SELECT {column} AS number FROM {table} WHERE {column} {bound} ORDER BY 1 DESC LIMIT 200"
        );
        let rows = self.database().rows(&Statement::new(self.dialect, sql))?;
        Ok(rows.iter().filter_map(|row| id_in(&row["number"])?.parse().ok()).collect())
    }

    pub(super) fn check_new_id(&self) -> Result<(), crate::Fault> {
        let is_number = |column| {
            self.table.kind_of(column).is_number() || *self.table.kind_of(column) == ColumnKind::Numeric
        };
        let fault = match (self.settings.new_id, &self.key[..]) {
            (Some(NewId::Next), [column]) if !is_number(column) => {
                format!("`new_id: next` needs numbers, and `{column}` holds none")
            }
            (Some(_), [_, _, ..]) => "`new_id` needs an ID of one column".into(),
            _ => return Ok(()),
        };
        Err(crate::Fault::Misconfigured(format!("{fault}. Remove it, or name another `id`")))
    }

    /// Moves PostgreSQL's sequences past the numbers that these writes have put in unique columns, as MySQL and
    /// SQLite do by themselves. Otherwise a user's next insert would be given a number that is taken.
    pub(super) fn advance_sequences(
        &self,
        database: &mut dyn Database,
        writes: &[&Write],
    ) -> Result<(), SqlError> {
        let number = |value: &Json| value.as_i64().or_else(|| value.as_str()?.parse().ok());
        let highest =
            |column: &str| writes.iter().filter_map(|write| number(write.payload.get(column)?)).max();
        let is_numbered =
            |column: &String| *self.table.kind_of(column) == ColumnKind::Integer && highest(column).is_some();
        if self.dialect != Dialect::Postgres || !self.catalog.unique.iter().any(is_numbered) {
            return Ok(());
        }
        let mut select = Statement::new(self.dialect, SEQUENCES);
        select.params.push(Param::Text(self.table.sql.clone()));
        for row in database.rows(&select)? {
            // The server has quoted the sequence's name.
            if let (Some(highest), Some(sequence)) =
                (row["name"].as_str().and_then(highest), row["sequence"].as_str())
            {
                let mut advance = Statement::new(self.dialect, "SELECT setval(");
                advance.bind(Param::Text(sequence.into()));
                advance
                    .push(&format!("::regclass, {highest}) FROM {sequence} WHERE last_value <= {highest}"));
                database.rows(&advance)?;
            }
        }
        Ok(())
    }
}

/// A UUID of version 4, as RFC 9562 lays it out.
fn random_uuid() -> String {
    let bits = rand::random::<u128>() & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
