//! The sync job that a team would write for itself: a row at a time, in ordinary tables, with a synced commit for
//! each page of rows. It finds links and matches, resolves the reference, and keeps a log and an outbox.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use crate::program::FIELDS;

const PAGE: usize = 200;

pub fn load(folder: &Path) -> Result<Duration> {
    let rows = |name| Ok::<_, std::io::Error>(BufReader::new(File::open(folder.join(name))?).lines().skip(1));
    let database = Connection::open(folder.join("baseline.db"))?;
    database.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE account (number INTEGER PRIMARY KEY, crm_id TEXT UNIQUE);
         CREATE TABLE contact (number INTEGER PRIMARY KEY, crm_id TEXT UNIQUE, {FIELDS}, account INTEGER);
         CREATE INDEX by_email ON contact (email COLLATE NOCASE);
         CREATE INDEX by_name ON contact (last COLLATE NOCASE, postcode COLLATE NOCASE);
         CREATE INDEX by_account ON contact (account);
         CREATE TABLE log (contact INTEGER, line TEXT);
         CREATE TABLE due (destination TEXT, contact INTEGER, PRIMARY KEY (destination, contact));
         BEGIN"
    ))?;
    for line in rows("accounts.csv")? {
        database.execute("INSERT INTO account (crm_id) VALUES (?)", [line?.split(',').next()])?;
    }
    let find = |sql: &str, values: &[&str]| {
        database
            .prepare_cached(sql)?
            .query_row(params_from_iter(values), |row| row.get::<_, i64>(0))
            .optional()
    };
    let (insert, start) = (format!("INSERT INTO contact VALUES (NULL{})", ", ?".repeat(13)), Instant::now());
    for (line, place) in rows("crm.csv")?.zip(0..) {
        if place % PAGE == 0 {
            database.execute_batch("COMMIT; BEGIN")?;
        }
        let line = line?;
        let mut cells: Vec<_> = line.split(',').collect();
        let found = [
            find("SELECT number FROM contact WHERE crm_id = ?", &cells[..1])?,
            find("SELECT number FROM contact WHERE email = ? COLLATE NOCASE", &cells[1..2])?,
            find(
                "SELECT number FROM contact WHERE last = ? COLLATE NOCASE AND postcode = ? COLLATE NOCASE",
                &cells[2..4],
            )?,
        ];
        ensure!(found == [None; 3], "every contact is new");
        let account = find("SELECT number FROM account WHERE crm_id = ?", &cells[12..])?
            .unwrap_or_default()
            .to_string();
        cells[12] = &account;
        let contact = database.prepare_cached(&insert)?.insert(params_from_iter(&cells))?;
        database.prepare_cached("INSERT INTO log VALUES (?, ?)")?.execute((contact, &line))?;
        database.prepare_cached("INSERT INTO due VALUES ('erp', ?1), ('shop', ?1)")?.execute([contact])?;
    }
    database.execute_batch("COMMIT")?;
    Ok(start.elapsed())
}
