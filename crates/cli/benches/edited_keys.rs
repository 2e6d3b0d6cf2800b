//! Times what `sync` spends on looking for edited keys, in a table whose primary key is a field.
//! docs/reference/speed.md has the method.
//!
//! Usage: `cargo bench --bench edited_keys -- [ROWS]`

#[expect(dead_code, reason = "the benchmarks share it, and this one makes no contacts")]
mod program;

use std::fs;

use anyhow::{Result, ensure};
use program::run;
use rusqlite::Connection;

const MODEL: &str = "
domains:
  products:
    fields: {sku: text, name: text, price: integer}
    sources: {shop: {}, erp: {channel: changed}}
connections: {shop: {sql: {url: 'sqlite:shop.db'}}, erp: {sql: {url: 'sqlite:erp.db'}}}
flows:
  shop: {domain: products, with: {connection: shop, table: product, missing: delete, since: {field: changed}}}
  erp: {domain: products, with: {connection: erp, table: product, since: {field: changed}}}";
const TABLE: &str = "CREATE TABLE product (sku TEXT PRIMARY KEY, name TEXT, price INTEGER, changed TEXT);
    CREATE INDEX recent ON product (changed)";

fn main() -> Result<()> {
    let rows: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000);
    let scratch = tempfile::tempdir()?;
    let (folder, shop) = (scratch.path(), Connection::open(scratch.path().join("shop.db"))?);
    let erp = Connection::open(folder.join("erp.db"))?;
    erp.execute_batch(TABLE)?;
    shop.execute_batch(&format!(
        "{TABLE};
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
        INSERT INTO product SELECT 'P' || i, 'Blue mug M' || i, i % 97, datetime(1e9 + i * 600, 'unixepoch', '-30 years') FROM n"
    ))?;
    fs::write(folder.join("crosstie.yaml"), MODEL)?;
    run(folder, "apply")?;
    run(folder, "sync")?;
    erp.execute_batch("UPDATE product SET changed = datetime(1e9 + rowid * 600, 'unixepoch', '-30 years')")?;
    run(folder, "sync")?;
    let tenth = rows / 10;
    for (what, edit, created, updated) in [
        ("a new price", "UPDATE product SET price = 100, changed = $at WHERE rowid = 1", 0, 1),
        ("a new row", "INSERT INTO product VALUES ('N', 'Red pen', 1, $at)", 1, 0),
        ("one edited key", "UPDATE product SET sku = 'Q', changed = $at WHERE rowid = 2", 0, 1),
        (
            "a tenth of the keys edited",
            "UPDATE product SET sku = sku || 'x', changed = $at WHERE rowid % 10 = 5",
            0,
            tenth,
        ),
    ] {
        shop.execute_batch(&edit.replace("$at", "datetime('now', '-1 minute')"))?;
        let sync = run(folder, "sync")?;
        let counts = &sync.result["flows"]["erp"];
        ensure!(counts["created"] == created && counts["updated"] == updated, "{}", sync.result);
        println!("{what}: {:.2} s, {} MiB", sync.seconds, sync.peak_mebibytes);
    }
    Ok(())
}
