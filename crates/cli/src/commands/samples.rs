//! `samples`: two small databases to try `init --connect` on, and a way to edit them that needs no other tool.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use crosstie_examples::samples::{CRM, ERP};
use rusqlite::{Connection, OpenFlags, types::ValueRef};
use serde_json::json;

use crate::{options::GlobalOptions, output::counted};

#[derive(Subcommand)]
pub enum Samples {
    /// Write crm.db and erp.db, two small SQLite databases, into the working folder
    Create,
    /// Run one SQL statement in a SQLite file, and print its rows
    Sql {
        /// The file, such as crm.db
        file: PathBuf,
        /// The statement
        statement: String,
    },
}

impl Samples {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        match self {
            Self::Create => create(global),
            Self::Sql { file, statement } => {
                run(global, &file, &statement).context(file.display().to_string())
            }
        }
    }
}

fn create(global: &GlobalOptions) -> Result<()> {
    let samples = [("crm.db", CRM.text), ("erp.db", ERP.text)];
    for (file, _) in samples {
        ensure!(!Path::new(file).exists(), "{file} already exists. Start in an empty folder");
    }
    for (file, script) in samples {
        Connection::open(file).and_then(|database| database.execute_batch(script)).context(file)?;
    }
    global.print(&json!({"files": samples.map(|(file, _)| file)}), |_| {
        [
            "Wrote crm.db and erp.db. Next, run:",
            "  crosstie init --connect crm=sqlite:crm.db --connect erp=sqlite:erp.db",
        ]
        .map(String::from)
        .into()
    })
}

fn run(global: &GlobalOptions, file: &Path, sql: &str) -> Result<()> {
    let database = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    database.execute_batch("PRAGMA foreign_keys = ON")?;
    let mut statement = database.prepare(sql)?;
    let width = statement.column_count();
    let cells = |row: &rusqlite::Row| (0..width).map(|at| row.get_ref(at).map(text)).collect();
    let rows: Vec<Vec<String>> = statement.query_map([], cells)?.collect::<Result<_, _>>()?;
    global.print(&json!({"rows": rows, "changed": database.changes()}), |_| match width {
        0 => vec![format!("Changed {}.", counted(database.changes(), "row", "rows"))],
        _ => rows.iter().map(|row| row.join(" | ")).collect(),
    })
}

fn text(value: ValueRef) -> String {
    match value {
        ValueRef::Null => String::new(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}
