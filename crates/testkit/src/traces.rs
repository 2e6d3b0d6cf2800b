//! Looks for text in a hub's tables, without asking the hub.

use std::{collections::BTreeSet, path::Path};

use rusqlite::{Connection, types::ValueRef};

/// The tables of a SQLite file, such as a backup, in which some cell has this text, compressed or not.
pub fn tables_holding(file: &Path, text: &str) -> BTreeSet<String> {
    let has_text = |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    let cell_has_text = |cell: ValueRef| {
        let bytes = cell.as_bytes().unwrap_or_default();
        let is_packed = lz4_flex::block::uncompressed_size(bytes).is_ok_and(|(size, _)| size < 1 << 24);
        has_text(bytes)
            || is_packed && lz4_flex::decompress_size_prepended(bytes).is_ok_and(|plain| has_text(&plain))
    };
    let connection = Connection::open(file).unwrap();
    let mut listing = connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    let tables = listing.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
    let holds_text = |table: &String| {
        let mut rows = connection.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let width = rows.column_count();
        let mut found =
            rows.query_map([], |row| Ok((0..width).any(|at| cell_has_text(row.get_ref_unwrap(at))))).unwrap();
        found.any(Result::unwrap)
    };
    tables.filter(holds_text).collect()
}
