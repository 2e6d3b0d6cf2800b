//! Times `sync` of orders with their lines, against as many rows in a flat table. docs/reference/speed.md has the
//! method.
//!
//! Usage: `cargo bench --bench child_rows -- [ORDERS]`

#[expect(dead_code, reason = "the benchmarks share it, and this one makes no contacts")]
mod program;

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use program::{Timed, run};

const LINES: usize = 5;
const PHASES: [&str; 3] = ["first", "with no change", "after editing every row"];

/// An ERP that `sql` runs scripts in, and that the model reaches by `url`.
struct Erp<'e> {
    url: String,
    sql: Box<dyn Fn(&str) + 'e>,
    serial: &'static str,
}

fn main() -> Result<()> {
    let orders = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(20_000);
    compare("SQLite", orders, &|folder| {
        let file = folder.join("erp.db");
        Erp {
            url: "sqlite:erp.db".into(),
            sql: Box::new(move |script| in_file(&file, script)),
            serial: "INTEGER",
        }
    })?;
    if let Some(server) = crosstie_testkit::postgres() {
        server.make_durable();
        compare("PostgreSQL", orders, &|_| {
            let url = server.create_database();
            Erp {
                url: url.clone(),
                sql: Box::new(move |script| server.execute_in(&url, script)),
                serial: "SERIAL",
            }
        })?;
    }
    Ok(())
}

fn in_file(file: &Path, script: &str) {
    rusqlite::Connection::open(file)
        .and_then(|database| database.execute_batch(script))
        .expect("a scratch database");
}

fn compare(name: &str, orders: usize, open: &dyn Fn(&Path) -> Erp<'static>) -> Result<()> {
    let rows = orders * (1 + LINES);
    let (flat, nested) = (play(rows, 0, open)?, play(orders, LINES, open)?);
    for ((phase, flat), nested) in PHASES.iter().zip(flat).zip(nested) {
        println!(
            "into {name}, {phase}: {:.0} rows a second with lines, {:.2} of a flat table's {:.0}, in {} MiB",
            rows as f64 / nested.seconds,
            flat.seconds / nested.seconds,
            rows as f64 / flat.seconds,
            nested.peak_mebibytes
        );
    }
    Ok(())
}

/// Syncs this many orders, each with this many lines, from a shop in SQLite.
fn play(orders: usize, lines: usize, open: &dyn Fn(&Path) -> Erp<'static>) -> Result<Vec<Timed>> {
    let scratch = tempfile::tempdir()?;
    let (folder, shop) = (scratch.path(), scratch.path().join("shop.db"));
    let erp = open(folder);
    let tables = |serial| {
        format!(
            "CREATE TABLE sale (id {serial} PRIMARY KEY, number TEXT, note TEXT, total INTEGER);
            CREATE TABLE line (id {serial} PRIMARY KEY, sale INTEGER NOT NULL REFERENCES sale, sku TEXT, note TEXT,
                quantity INTEGER);
            CREATE INDEX lines_of_sale ON line (sale);"
        )
    };
    (erp.sql)(&tables(erp.serial));
    in_file(
        &shop,
        &format!(
            "{}
            WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {orders})
                INSERT INTO sale SELECT i, 'S-' || i, hex(i * 7919), i % 97 FROM n;
            INSERT INTO line (sale, sku, note, quantity)
                SELECT sale.id, 'P-' || ((sale.id + n.id * 31) % 1000), sale.note, n.id
                FROM sale, (SELECT id FROM sale LIMIT {lines}) AS n",
            tables("INTEGER")
        ),
    );
    let (field, mapping) = match lines {
        0 => ("", ""),
        _ => (
            "lines: {type: group, list: true, key: [sku], fields: {sku: text, note: text, quantity: integer}}",
            "lines: {rows: {table: line, parent: sale}}",
        ),
    };
    let flow = |system| {
        format!(
            "{system}: {{domain: sales, with: {{connection: {system}, table: sale, missing: delete}}, fields: {{'*': same, {mapping}}}}}"
        )
    };
    let model = format!(
        "domains:
  sales:
    fields: {{number: text, note: text, total: integer, {field}}}
    match: [[number]]
    sources: {{shop: {{channel: changed}}, erp: {{channel: changed}}}}
connections: {{shop: {{sql: {{url: 'sqlite:shop.db'}}}}, erp: {{sql: {{url: '{}'}}}}}}
flows: {{{}, {}}}",
        erp.url,
        flow("shop"),
        flow("erp")
    );
    fs::write(folder.join("crosstie.yaml"), model)?;
    run(folder, "apply")?;
    let edit = "UPDATE sale SET total = total + 1; UPDATE line SET quantity = quantity + 1";
    let phase = |(edit, expected): (&str, [usize; 2])| {
        in_file(&shop, edit);
        let sync = run(folder, "sync")?;
        let counts = &sync.result["flows"]["erp"];
        ensure!(counts["created"] == expected[0] && counts["updated"] == expected[1], "{}", sync.result);
        Ok(sync)
    };
    [("", [orders, 0]), ("", [0, 0]), (edit, [0, orders])].into_iter().map(phase).collect()
}
