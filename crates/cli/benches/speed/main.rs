//! Times loads, the API and cascades, beside a plain baseline. docs/reference/speed.md has the method.
//!
//! Usage: `cargo bench --bench speed -- [ROWS] [postgres] [api] [cascades]`. A part that is named is the only one.

mod api;
mod baseline;
mod cascades;
mod data;
#[path = "../program/mod.rs"]
mod program;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use crosstie_testkit::Server;
use program::Timed;

/// A folder of generated files, and a database.
struct Bench<'b> {
    folder: &'b Path,
    database: String,
    rows: usize,
}

fn main() -> Result<()> {
    let is_named = |word: &str| std::env::args().any(|given| given == word);
    let rows = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000);
    let (scratch, server) = (tempfile::tempdir()?, is_named("postgres").then(Server::launch));
    let server = server.map(|server| server.context("PostgreSQL is not installed")).transpose()?;
    server.iter().for_each(Server::make_durable);
    let bench = |file: &str| Bench {
        folder: scratch.path(),
        database: server.as_ref().map_or(file.into(), Server::create_database),
        rows,
    };
    if !is_named("cascades") {
        let bench = bench("hub.db");
        data::write_contacts(bench.folder, rows)?;
        let rate = first_load(&bench)?;
        if !is_named("api") {
            later_loads(&bench, rate)?;
        }
        api::measure(&bench, rate)?;
    }
    if !is_named("api") {
        cascades::measure(&bench("cascades.db"))?;
    }
    Ok(())
}

impl Bench<'_> {
    fn line(&self, line: &str) -> String {
        format!("{line} --db {}", self.database)
    }

    fn run(&self, line: &str) -> Result<Timed> {
        program::run(self.folder, &self.line(line))
    }

    /// Every row must come to this outcome.
    fn load(&self, line: &str, outcome: &str) -> Result<Timed> {
        let timed = self.run(&format!("load {line}"))?;
        ensure!(timed.result["outcomes"][outcome] == timed.result["entities"], "{line}: {}", timed.result);
        Ok(timed)
    }
}

/// Returns its rate.
fn first_load(bench: &Bench) -> Result<f64> {
    bench.run("apply")?;
    bench.load("accounts crm accounts.csv", "created")?;
    let Timed { seconds, peak_mebibytes, .. } = bench.load("contacts crm crm.csv", "created")?;
    let rate = bench.rows as f64 / seconds;
    println!("first load: {rate:.0} rows a second, in {peak_mebibytes} MiB");
    if let Ok(file) = fs::metadata(bench.folder.join(&bench.database)) {
        println!("disk: {} bytes a row", file.len() / bench.rows as u64);
    }
    Ok(rate)
}

fn later_loads(bench: &Bench, first: f64) -> Result<()> {
    let plain = bench.rows as f64 / baseline::load(bench.folder)?.as_secs_f64();
    println!("baseline: {plain:.0} rows a second; the first load is {:.2} times as fast", first / plain);
    for (source, outcome) in [("crm", "unchanged"), ("erp", "linked")] {
        let Timed { seconds, peak_mebibytes, .. } =
            bench.load(&format!("contacts {source} {source}.csv"), outcome)?;
        let rate = bench.rows as f64 / seconds;
        println!(
            "{outcome}: {rate:.0} rows a second, {:.2} of the first load, in {peak_mebibytes} MiB",
            rate / first
        );
    }
    Ok(())
}
