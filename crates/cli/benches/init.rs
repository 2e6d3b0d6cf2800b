//! Times `init --connect` on many large tables. docs/reference/speed.md has the method.
//!
//! Usage: `cargo bench --bench init -- [ROWS]`

#[expect(dead_code, reason = "this benchmark makes its rows in SQL")]
mod program;

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use crosstie_testkit::Server;
use program::run;
use rusqlite::Connection;

const TABLES: usize = 200;

fn main() -> Result<()> {
    let rows = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(50_000);
    for rows in [100, rows] {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path();
        for (file, rows) in [("empty.db", 0), ("full.db", rows)] {
            let numbers = format!(
                "(WITH RECURSIVE s (seq) AS (SELECT 1 UNION ALL SELECT seq + 1 FROM s LIMIT {rows}) SELECT seq FROM s)"
            );
            Connection::open(folder.join(file))?
                .execute_batch(&scripts("INTEGER", &numbers).collect::<String>())?;
        }
        fs::copy(folder.join("full.db"), folder.join("twin.db"))?;
        time(folder, ("SQLite", "sqlite:twin.db"), rows)?;
        let servers = [
            ("PostgreSQL", Server::launch(), "serial", format!("generate_series(1, {rows}) AS seq")),
            ("MariaDB", Server::launch_mariadb(&[]), "INTEGER AUTO_INCREMENT", format!("seq_1_to_{rows}")),
        ];
        for (name, server, serial, numbers) in servers {
            let Some(server) = server else { continue };
            let url = server.create_database();
            scripts(serial, &numbers).for_each(|script| server.execute_in(&url, &script));
            time(folder, (name, &url), rows)?;
        }
    }
    Ok(())
}

/// Tables of nine columns, in chains of ten. Every other one has a unique constraint to match by.
fn scripts(serial: &str, numbers: &str) -> impl Iterator<Item = String> {
    (0..TABLES).map(move |table| {
        let unique = if table % 2 == 0 { "UNIQUE" } else { "" };
        let parent = table - usize::from(table % 10 > 0);
        format!(
            "CREATE TABLE t{table} (id {serial} PRIMARY KEY, code VARCHAR(20) NOT NULL {unique}, name TEXT, city TEXT,
                amount NUMERIC(10, 2), stock INTEGER, since DATE, owner INTEGER);
            INSERT INTO t{table} SELECT seq, concat('K', seq), concat('Name ', seq % 997), concat('City ', seq % 53),
                seq % 1000 / 4.0, seq % 10, '2024-02-03', NULL FROM {numbers};
            ALTER TABLE t{table} ADD COLUMN link INTEGER REFERENCES t{parent} (id);"
        )
    })
}

fn time(folder: &Path, (name, url): (&str, &str), rows: usize) -> Result<()> {
    for (other, case) in [("empty.db", "an empty copy"), ("full.db", "the same rows")] {
        let timed = run(folder, &format!("init --force --connect one={url} --connect two=sqlite:{other}"))?;
        let domains = timed.result["domains"].as_array().map_or(0, Vec::len);
        ensure!(domains >= TABLES / 2, "{}", timed.result["left_out"]);
        println!(
            "{name}, {TABLES} tables of {rows} rows, beside {case}: {:.1} s, {} MiB, {domains} domains",
            timed.seconds, timed.peak_mebibytes
        );
    }
    Ok(())
}
