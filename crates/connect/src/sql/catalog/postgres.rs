//! PostgreSQL's catalog.

use serde_json::Value as Json;

use super::{LONGEST_BYTES, Queries, text};
use crate::discover::{sample::LONGEST_TEXT, schema::Kind};

pub(super) static QUERIES: Queries = Queries {
    // A flow takes a name's first dot for the end of its schema, so a name with a dot needs the schema too.
    prelude: "
        WITH relation AS (
            SELECT c.oid, c.relkind, c.relispartition,
                CASE WHEN pg_table_is_visible(c.oid) AND c.relname NOT LIKE '%.%' THEN c.relname::text
                    ELSE n.nspname || '.' || c.relname END AS owner
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
                AND NOT EXISTS (SELECT FROM pg_depend d
                    WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'))",
    tables: "
        SELECT owner, CASE WHEN relkind IN ('v', 'm') THEN 'view' WHEN relkind = 'f' THEN 'foreign'
            WHEN relispartition OR oid IN (SELECT inhrelid FROM pg_inherits) THEN 'partition' ELSE 'table' END AS sort
        FROM relation",
    // `base` is the type behind a domain, and `item` is that again, or the type of an array's items.
    columns: "
        SELECT r.owner, a.attname AS name, item.typname AS type, item.typtype AS class,
            base.typcategory = 'A' AS is_array,
            information_schema._pg_char_max_length(base.oid, greatest(a.atttypmod, own.typtypmod)) AS length,
            a.attnotnull OR own.typnotnull AS not_null,
            coalesce(pg_get_expr(d.adbin, d.adrelid), own.typdefault) AS fallback,
            CASE WHEN a.attgenerated <> '' THEN 'stored' WHEN a.attidentity = 'a' THEN 'always'
                WHEN a.attidentity = 'd' THEN 'auto_increment' END AS extra,
            (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = item.oid) AS labels
        FROM relation r JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum > 0 AND NOT a.attisdropped
            JOIN pg_type own ON own.oid = a.atttypid
            JOIN pg_type base ON base.oid = CASE own.typtype WHEN 'd' THEN own.typbasetype ELSE own.oid END
            JOIN pg_type item ON item.oid = CASE base.typcategory WHEN 'A' THEN base.typelem ELSE base.oid END
            LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
        ORDER BY r.oid, a.attnum",
    keys: "
        SELECT r.owner, i.indexrelid::text AS label, CASE WHEN i.indisprimary THEN 'p' ELSE 'u' END AS sort,
            a.attname AS name, NULL AS target_table, NULL AS target, part.place
        FROM relation r JOIN pg_index i ON i.indrelid = r.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
            CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY AS part (number, place)
            LEFT JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum = part.number
        WHERE part.place <= i.indnkeyatts
        UNION ALL
        SELECT r.owner, k.conname::text, 'f', a.attname, other.owner, b.attname, part.place
        FROM relation r JOIN pg_constraint k ON k.conrelid = r.oid AND k.contype = 'f' AND k.conparentid = 0
            JOIN relation other ON other.oid = k.confrelid
            CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS part (number, target, place)
            JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum = part.number
            JOIN pg_attribute b ON b.attrelid = other.oid AND b.attnum = part.target
        ORDER BY owner, sort, label, place",
    triggers: "
        SELECT r.owner, pg_get_triggerdef(t.oid) || ';' || p.prosrc AS text
        FROM relation r JOIN pg_trigger t ON t.tgrelid = r.oid AND NOT t.tgisinternal AND t.tgenabled <> 'D'
            JOIN pg_proc p ON p.oid = t.tgfoid",
    kind,
    bounded,
};

fn kind(column: &Json) -> Kind {
    let name = text(column, "type");
    let item = match (name, column["labels"].as_array()) {
        (_, Some(labels)) => Kind::Enum(labels.iter().filter_map(Json::as_str).map(String::from).collect()),
        ("int2" | "int4" | "int8", _) => Kind::Integer,
        ("numeric" | "float4" | "float8" | "money", _) => Kind::Decimal,
        ("bool", _) => Kind::Boolean,
        ("bit", _) if column["length"] == 1 => Kind::Boolean,
        ("date", _) => Kind::Date,
        ("timestamp", _) => Kind::DateTime,
        ("timestamptz", _) => Kind::Instant,
        ("time", _) => Kind::Time,
        ("uuid", _) => Kind::Uuid,
        ("json" | "jsonb", _) => Kind::Json,
        ("bytea", _) => Kind::Binary,
        // A flow reads these as objects or as bits, which the column would not take back.
        ("hstore" | "geometry" | "geography" | "bit" | "varbit" | "oid", _) => Kind::Unsupported(name.into()),
        _ if column["class"] == "c" => Kind::Unsupported(name.into()),
        _ => Kind::Text,
    };
    match item {
        item if column["is_array"] != true => item,
        Kind::Json | Kind::Binary | Kind::Unsupported(_) => Kind::Unsupported(format!("{name}[]")),
        item => Kind::Array(Box::new(item)),
    }
}

fn bounded(column: &str, kind: &Kind) -> String {
    match kind {
        Kind::Text | Kind::Json => format!("substr({column}::text, 1, {LONGEST_TEXT})"),
        Kind::Array(_) => format!("substr(to_json({column})::text, 1, {LONGEST_TEXT})"),
        Kind::Decimal => format!("{column}::numeric"),
        Kind::Binary => format!(
            "chr(1) || CASE WHEN octet_length({column}) > {LONGEST_BYTES} THEN '#' || octet_length({column}) \
             ELSE encode({column}, 'hex') END"
        ),
        _ => column.into(),
    }
}
