//! SQLite's catalog.

use serde_json::Value as Json;

use super::{LONGEST_BYTES, Queries, text};
use crate::discover::{sample::LONGEST_TEXT, schema::Kind};

pub(super) static QUERIES: Queries = Queries {
    // Only plain tables are asked for their columns, since a broken view or a virtual table whose module is
    // missing would fail the whole query.
    prelude: "
        WITH relation AS MATERIALIZED (
            SELECT name, type, iif(instr(name, '.'), 'main.' || name, name) AS owner
            FROM pragma_table_list WHERE schema = 'main' AND substr(name, 1, 7) <> 'sqlite_'),
        plain AS MATERIALIZED (SELECT * FROM relation WHERE type = 'table')",
    tables: "SELECT owner, type AS sort FROM relation",
    // A primary key that has no index of its own is the row ID, which SQLite generates.
    columns: "
        SELECT r.owner, c.name, c.type, c.`notnull` OR c.pk > 0 AS not_null, c.dflt_value AS fallback,
            CASE WHEN c.hidden > 1 THEN 'stored'
                WHEN c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(r.name) WHERE origin = 'pk')
                THEN 'auto_increment' END AS extra
        FROM plain r, pragma_table_xinfo(r.name) c ORDER BY r.owner, c.cid",
    keys: "
        SELECT r.owner, '' AS label, 'p' AS sort, c.name, NULL AS target_table, NULL AS target, c.pk AS place
        FROM plain r, pragma_table_xinfo(r.name) c WHERE c.pk
        UNION ALL
        SELECT r.owner, i.name, 'u', c.name, NULL, NULL, c.seqno
        FROM plain r, pragma_index_list(r.name) i, pragma_index_info(i.name) c WHERE i.`unique` AND NOT i.partial
        UNION ALL
        SELECT r.owner, k.id, 'f', k.`from`, iif(instr(k.`table`, '.'), 'main.', '') || k.`table`, k.`to`, k.seq
        FROM plain r, pragma_foreign_key_list(r.name) k
        ORDER BY 1, 3, 2, 7",
    triggers: "
        SELECT r.owner, s.sql AS text
        FROM plain r JOIN sqlite_schema s ON s.type = 'trigger' AND s.tbl_name = r.name COLLATE NOCASE",
    kind,
    bounded,
};

/// SQLite takes any words as a type, so this goes by what people mean by them. The values have the last word.
fn kind(column: &Json) -> Kind {
    let declared = text(column, "type").to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match () {
        () if has(&["BOOL"]) || declared == "BIT" => Kind::Boolean,
        () if has(&["DATETIME", "TIMESTAMP"]) => Kind::DateTime,
        () if has(&["DATE"]) => Kind::Date,
        () if has(&["TIME"]) => Kind::Time,
        () if has(&["UUID", "GUID"]) => Kind::Uuid,
        () if has(&["JSON"]) => Kind::Json,
        () if has(&["CHAR", "CLOB", "TEXT"]) => Kind::Text,
        () if has(&["INT"]) => Kind::Integer,
        () if has(&["BLOB", "BINARY", "BYTEA"]) => Kind::Binary,
        () if has(&["REAL", "FLOA", "DOUB", "NUM", "DEC", "MONEY"]) => Kind::Decimal,
        () => Kind::Untyped,
    }
}

fn bounded(column: &str, _: &Kind) -> String {
    format!(
        "CASE typeof({column}) WHEN 'text' THEN substr({column}, 1, {LONGEST_TEXT}) \
         WHEN 'blob' THEN char(1) || iif(length({column}) > {LONGEST_BYTES}, '#' || length({column}), lower(hex({column}))) \
         ELSE {column} END"
    )
}
