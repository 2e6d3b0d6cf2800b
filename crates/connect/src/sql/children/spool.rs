//! Holds a table's children while their parents are read, since one connection cannot stream two tables at once.

use crosstie_model::flow::join_key;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::Value as Json;

use crate::sql::{database::SqlError, lookup::unaccented};

/// A temporary SQLite database. It stays in memory while it is small, and its file has no name.
pub(super) struct Spool(Connection);

impl Spool {
    pub fn new() -> Result<Self, SqlError> {
        let connection = Connection::open("").map_err(unusable)?;
        let script = "PRAGMA journal_mode = OFF;
            CREATE TABLE family (folded TEXT PRIMARY KEY, parent TEXT, children BLOB); BEGIN";
        connection.execute_batch(script).map_err(unusable)?;
        Ok(Self(connection))
    }

    /// Adds the children that name their parent in just this way.
    pub fn add(&self, parent: &[String], children: &[Json]) -> Result<(), SqlError> {
        let sql =
            "INSERT INTO family VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET parent = NULL, children = NULL";
        let children = serde_json::to_vec(children).map_err(unusable)?;
        let insert = self.0.prepare_cached(sql);
        insert
            .and_then(|mut insert| insert.execute(params![folded(parent), join_key(parent), children]))
            .map_err(unusable)?;
        Ok(())
    }

    /// The children of this parent. `None` means that some name `A1` where the parent is `a1`, and only the database
    /// can say whether that is the same.
    pub fn children_of(&self, parent: &[String]) -> Result<Option<Vec<Json>>, SqlError> {
        let select =
            self.0.prepare_cached("SELECT iif(parent = ?, children, NULL) FROM family WHERE folded = ?");
        let found = select.and_then(|mut select| {
            select
                .query_row([join_key(parent), folded(parent)], |row| row.get::<_, Option<Vec<u8>>>(0))
                .optional()
        });
        match found.map_err(unusable)? {
            None => Ok(Some(Vec::new())),
            Some(children) => {
                children.map(|bytes| serde_json::from_slice(&bytes)).transpose().map_err(unusable)
            }
        }
    }
}

fn folded(parts: &[String]) -> String {
    join_key(&Vec::from_iter(parts.iter().map(|part| unaccented(part))))
}

fn unusable(cause: impl std::fmt::Display) -> SqlError {
    SqlError::Refused(format!(
        "the child rows cannot be held in a temporary file ({cause}). Free some space, or set TMPDIR"
    ))
}
