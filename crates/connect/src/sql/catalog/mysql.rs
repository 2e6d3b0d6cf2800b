//! The catalog of MySQL and MariaDB. MySQL gives some of its texts as bytes, so each is cast.

use serde_json::Value as Json;

use super::{LONGEST_BYTES, Queries, text};
use crate::discover::{sample::LONGEST_TEXT, schema::Kind};

pub(super) static QUERIES: Queries = Queries {
    prelude: "",
    tables: "
        SELECT CAST(t.table_name AS CHAR) AS owner, CASE WHEN t.table_type = 'VIEW' THEN 'view'
            WHEN t.table_name LIKE '%.%' THEN 'dotted' WHEN e.transactions = 'NO' THEN 'no rollback' ELSE 'table' END AS sort
        FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
        WHERE t.table_schema = DATABASE() AND t.table_type <> 'SEQUENCE'",
    columns: "
        SELECT CAST(table_name AS CHAR) AS owner, CAST(column_name AS CHAR) AS name, CAST(data_type AS CHAR) AS type,
            CAST(column_type AS CHAR) AS declared, character_maximum_length AS length, is_nullable = 'NO' AS not_null,
            CAST(IF(column_default = '', '''''', column_default) AS CHAR) AS fallback, CAST(extra AS CHAR) AS extra
        FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY owner, ordinal_position",
    keys: "
        SELECT CAST(table_name AS CHAR) AS owner, CAST(constraint_name AS CHAR) AS label,
            CASE WHEN referenced_table_name IS NOT NULL THEN 'f' WHEN constraint_name = 'PRIMARY' THEN 'p' ELSE 'u' END AS sort,
            CAST(column_name AS CHAR) AS name, CAST(referenced_column_name AS CHAR) AS target,
            CAST(IF(referenced_table_schema = DATABASE(), referenced_table_name,
                CONCAT(referenced_table_schema, '.', referenced_table_name)) AS CHAR) AS target_table
        FROM information_schema.key_column_usage WHERE table_schema = DATABASE()
        ORDER BY owner, sort, label, ordinal_position",
    triggers: "
        SELECT CAST(event_object_table AS CHAR) AS owner, CAST(action_statement AS CHAR) AS text
        FROM information_schema.triggers WHERE trigger_schema = DATABASE()",
    kind,
    bounded,
};

fn kind(column: &Json) -> Kind {
    let (name, declared) = (text(column, "type"), text(column, "declared"));
    match name {
        _ if declared.starts_with("tinyint(1)") => Kind::Flag,
        _ if declared == "bit(1)" => Kind::Boolean,
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => Kind::Integer,
        "decimal" | "float" | "double" => Kind::Decimal,
        "date" => Kind::Date,
        "datetime" => Kind::DateTime,
        "timestamp" => Kind::Instant,
        "time" => Kind::Time,
        "uuid" => Kind::Uuid,
        "json" => Kind::Json,
        "enum" => Kind::Enum(labels(declared)),
        "set" => Kind::Set,
        _ if name.ends_with("blob") || name.ends_with("binary") => Kind::Binary,
        _ if name.ends_with("char") || name.ends_with("text") || name.starts_with("inet") => Kind::Text,
        _ => Kind::Unsupported(name.into()),
    }
}

/// The labels of a type such as `enum('new','won''t fix')`.
pub(in crate::sql) fn labels(declared: &str) -> Vec<String> {
    let (mut labels, mut open) = (Vec::new(), None::<String>);
    let mut characters = declared.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, &mut open) {
            ('\'', None) => open = Some(String::new()),
            ('\'', Some(_)) if characters.next_if_eq(&'\'').is_none() => labels.extend(open.take()),
            ('\\', Some(label)) => label.extend(characters.next()),
            (character, Some(label)) => label.push(character),
            (_, None) => {}
        }
    }
    labels
}

fn bounded(column: &str, kind: &Kind) -> String {
    match kind {
        Kind::Text | Kind::Json => format!("LEFT({column}, {LONGEST_TEXT})"),
        Kind::Instant => {
            format!(
                "TIMESTAMPADD(MICROSECOND, UNIX_TIMESTAMP({column}) * 1000000, TIMESTAMP '1970-01-01 00:00:00')"
            )
        }
        Kind::Binary => format!(
            "CONCAT(CHAR(1 USING utf8mb4), IF(LENGTH({column}) > {LONGEST_BYTES}, LENGTH({column}), LOWER(HEX({column}))))"
        ),
        _ => column.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_may_hold_quotes_and_commas() {
        assert_eq!(super::labels(r"enum('a,b','won''t','','c\\d')"), ["a,b", "won't", "", r"c\d"]);
    }
}
