//! Reads what a table's catalog demands of a write.

use serde_json::Value as Json;

use super::{checks::checks_in, if_allowed};
use crate::sql::{
    SqlConnector,
    database::{Database, Dialect, SqlError, split_name},
    statement::{Param, Statement},
};

#[derive(Default)]
pub(super) struct Constraints {
    pub columns: Vec<ColumnRules>,
    /// The columns of each unique index that covers all rows.
    pub unique_keys: Vec<Vec<String>>,
    /// The condition of each `CHECK`, in the database's own SQL.
    pub checks: Vec<String>,
    pub refuses_deletes: bool,
}

pub(super) struct ColumnRules {
    pub name: String,
    /// The type, as SQL names it.
    pub declared: String,
    pub refuses_null: bool,
    /// An insert may leave it out, though it refuses null.
    pub has_default: bool,
    /// An insert that gives it null gets a new number.
    pub numbers_null: bool,
    /// The database computes it, and takes no value for it.
    pub is_computed: bool,
    pub max_characters: Option<u64>,
    pub max_bytes: Option<u64>,
    /// How many digits it has room for before the point.
    pub whole_digits: Option<u64>,
    /// It refuses a value of another type. In SQLite most columns do not.
    pub is_strict: bool,
    pub ignores_case: bool,
    pub may_insert: bool,
    pub may_update: bool,
    /// A trigger that runs before the write names it, and so may give it another value.
    pub is_triggered: bool,
}

/// A dialect's selects. In each, `{table}` and `{schema}` stand for parameters.
struct Queries {
    /// Gives a row for each column, with the fields of [`ColumnRules`].
    columns: &'static str,
    /// Gives a row for each part of a unique index, in order: the index's `label`, and the column's `name`. That is
    /// null for an expression.
    keys: &'static str,
    /// Gives the `text` of each `CHECK`, or the table's whole `definition`.
    checks: &'static str,
    /// Gives the `text` of each trigger that may change a row before it is written.
    triggers: Option<&'static str>,
}

const POSTGRES: Queries = Queries {
    columns: "
        SELECT a.attname AS name, format_type(a.atttypid, a.atttypmod) AS declared,
            c.relkind IN ('r', 'p') AND NOT c.relhasrules AND (a.attnotnull OR t.typnotnull) AS refuses_null,
            a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL AS has_default,
            a.attgenerated <> '' OR a.attidentity = 'a' AS is_computed,
            CASE WHEN t.typcategory = 'S' THEN information_schema._pg_char_max_length(
                CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END, greatest(a.atttypmod, t.typtypmod))
            END AS max_characters,
            t.typcategory <> 'S' OR t.typtype = 'd' AS is_strict, t.typname = 'citext' AS ignores_case,
            has_column_privilege(c.oid, a.attnum, 'INSERT') AS may_insert,
            has_column_privilege(c.oid, a.attnum, 'UPDATE') AS may_update,
            NOT has_table_privilege(c.oid, 'DELETE') AS refuses_deletes
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
            JOIN pg_type t ON t.oid = a.atttypid
        WHERE c.oid = to_regclass({table}) ORDER BY a.attnum",
    keys: "
        SELECT i.indexrelid::text AS label, a.attname AS name
        FROM pg_index i CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY AS part (number, place)
            LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = part.number
        WHERE i.indrelid = to_regclass({table}) AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
            AND part.place <= i.indnkeyatts
        ORDER BY label, part.place",
    checks: "
        SELECT pg_get_expr(conbin, conrelid) AS text FROM pg_constraint c
        WHERE conrelid = to_regclass({table}) AND contype = 'c' AND to_jsonb(c) ->> 'conenforced' IS DISTINCT FROM 'false'
        ORDER BY conname",
    // The second bit of `tgtype` marks a trigger that runs before the write.
    triggers: Some(
        "SELECT pg_get_triggerdef(t.oid) || ';' || p.prosrc AS text FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
        WHERE t.tgrelid = to_regclass({table}) AND t.tgenabled <> 'D' AND t.tgtype & 2 <> 0",
    ),
};

/// Outside strict mode, and for an `ENUM` in any mode, the server makes up a value for a column that is left out.
const MYSQL: Queries = Queries {
    columns: "
        SELECT CAST(column_name AS CHAR) AS name, CAST(column_type AS CHAR) AS declared,
            is_nullable = 'NO' AND data_type <> 'timestamp' AND (SELECT table_type <> 'VIEW'
                FROM information_schema.tables WHERE table_schema = {schema} AND table_name = {table}) AS refuses_null,
            column_default IS NOT NULL OR extra <> '' OR data_type = 'enum' OR @@sql_mode NOT LIKE '%STRICT%' AS has_default,
            extra LIKE '%auto_increment%' AS numbers_null, extra REGEXP 'VIRTUAL|STORED|PERSISTENT' AS is_computed,
            IF(data_type LIKE '%char', character_maximum_length, NULL) AS max_characters,
            IF(data_type LIKE '%text' AND character_set_name LIKE 'utf8%' OR data_type REGEXP 'blob|binary',
                character_octet_length, NULL) AS max_bytes,
            IF(data_type = 'decimal', numeric_precision - numeric_scale, NULL) AS whole_digits,
            1 AS is_strict, collation_name LIKE '%ci' AS ignores_case,
            privileges LIKE '%insert%' AS may_insert, privileges LIKE '%update%' AS may_update
        FROM information_schema.columns WHERE table_schema = {schema} AND table_name = {table} ORDER BY ordinal_position",
    keys: "
        SELECT CAST(index_name AS CHAR) AS label, CAST(column_name AS CHAR) AS name FROM information_schema.statistics
        WHERE table_schema = {schema} AND table_name = {table} AND non_unique = 0 ORDER BY label, seq_in_index",
    // Only MariaDB has `table_name` here. MySQL refuses the select, so its checks are not tried.
    checks: "
        SELECT CAST(check_clause AS CHAR) AS text FROM information_schema.check_constraints
        WHERE constraint_schema = {schema} AND table_name = {table} ORDER BY constraint_name",
    triggers: Some(
        "SELECT CAST(action_statement AS CHAR) AS text FROM information_schema.triggers
        WHERE event_object_schema = {schema} AND event_object_table = {table} AND action_timing = 'BEFORE'",
    ),
};

/// A primary key that has no index of its own is the row ID. SQLite has no rights, ignores a type's length, and lets no
/// trigger change a row before it is written.
const SQLITE: Queries = Queries {
    columns: "
        SELECT name, declared, `notnull` OR pk AND wr AS refuses_null, dflt_value IS NOT NULL OR is_row_id OR hidden > 1 AS has_default,
            is_row_id AS numbers_null, hidden > 1 AS is_computed, strict OR is_row_id AS is_strict, 1 AS may_insert, 1 AS may_update
        FROM (SELECT c.*, upper(c.type) AS declared, t.wr, t.strict,
                c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk') AS is_row_id
            FROM pragma_table_list({table}) t, pragma_table_xinfo(t.name) c WHERE t.type = 'table')",
    keys: "
        SELECT i.name AS label, c.name, c.seqno FROM pragma_index_list({table}) i, pragma_index_info(i.name) c
        WHERE i.`unique` AND NOT i.partial
        UNION ALL
        SELECT '', name, 0 FROM pragma_table_xinfo({table})
        WHERE pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list({table}) WHERE origin = 'pk')
        ORDER BY 1, 3",
    checks: "SELECT sql AS definition FROM sqlite_schema WHERE type = 'table' AND name = {table} COLLATE NOCASE",
    triggers: None,
};

impl SqlConnector {
    pub(super) fn constraints(&self, database: &mut dyn Database) -> Result<Constraints, SqlError> {
        let Some(name) = &self.settings.table else { return Ok(Constraints::default()) };
        let queries = match self.dialect {
            Dialect::Postgres => POSTGRES,
            Dialect::MySql => MYSQL,
            Dialect::Sqlite => SQLITE,
        };
        let mut select =
            |sql| if_allowed(database.rows(&self.about_table(sql, name))).map(Option::unwrap_or_default);
        let (columns, keys) = (select(queries.columns)?, select(queries.keys)?);
        let conditions = |row: &Json| match row["text"].as_str() {
            Some(condition) => vec![condition.to_owned()],
            None => checks_in(row["definition"].as_str().unwrap_or_default()),
        };
        let checks = select(queries.checks)?.iter().flat_map(conditions).collect();
        let triggers = queries.triggers.map_or(Ok(Vec::new()), select)?;
        let names =
            |parts: &[Json]| parts.iter().map(|part| Some(part["name"].as_str()?.to_owned())).collect();
        // MySQL's catalog does not say whether a user may delete, but it checks that when a statement is prepared.
        let is_denied = |failure| matches!(failure, SqlError::Refused(cause) if cause.contains("denied"));
        let refuses_deletes = columns.iter().any(|column| column["refuses_deletes"] == true)
            || self.dialect == Dialect::MySql
                && database.columns(&format!("DELETE FROM {} WHERE 0", self.table.sql)).is_err_and(is_denied);
        Ok(Constraints {
            columns: columns.iter().map(|column| ColumnRules::read(column, &triggers)).collect(),
            unique_keys: keys.chunk_by(|a, b| a["label"] == b["label"]).filter_map(names).collect(),
            checks,
            refuses_deletes,
        })
    }

    fn about_table(&self, sql: &str, name: &str) -> Statement {
        let (schema, table) = match self.dialect {
            Dialect::Postgres => (None, self.table.sql.as_str()),
            Dialect::MySql | Dialect::Sqlite => split_name(name),
        };
        let mut select = Statement::new(self.dialect, "");
        for piece in sql.split(['{', '}']) {
            match (piece, schema) {
                ("table", _) => select.bind(Param::Text(table.into())),
                ("schema", Some(schema)) => select.bind(Param::Text(schema.into())),
                ("schema", None) => select.push("DATABASE()"),
                (sql, _) => select.push(sql),
            };
        }
        select
    }
}

impl Constraints {
    pub fn column(&self, name: &str) -> Option<&ColumnRules> {
        self.columns.iter().find(|column| column.name == name)
    }
}

impl ColumnRules {
    fn read(row: &Json, triggers: &[Json]) -> Self {
        let (text, flag) = (
            |name: &str| row[name].as_str().unwrap_or_default(),
            |name: &str| row[name] == true || row[name] == 1,
        );
        // A trigger whose text this user may not read could set any column.
        let is_named =
            |trigger: &Json| trigger["text"].as_str().is_none_or(|body| names_column(body, text("name")));
        Self {
            name: text("name").into(),
            declared: text("declared").into(),
            refuses_null: flag("refuses_null"),
            has_default: flag("has_default"),
            numbers_null: flag("numbers_null"),
            is_computed: flag("is_computed"),
            max_characters: row["max_characters"].as_u64(),
            max_bytes: row["max_bytes"].as_u64(),
            whole_digits: row["whole_digits"].as_u64(),
            is_strict: flag("is_strict"),
            ignores_case: flag("ignores_case"),
            may_insert: flag("may_insert"),
            may_update: flag("may_update"),
            is_triggered: triggers.iter().any(is_named),
        }
    }
}

/// Whether the name is in this SQL as a whole word, in any case.
pub(super) fn names_column(sql: &str, column: &str) -> bool {
    let (sql, is_in_word) = (sql.to_lowercase(), |c: char| c.is_alphanumeric() || c == '_');
    sql.match_indices(&column.to_lowercase())
        .any(|(at, name)| !sql[..at].ends_with(is_in_word) && !sql[at + name.len()..].starts_with(is_in_word))
}
