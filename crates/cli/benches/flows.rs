//! Times `sync` between two SQLite tables, and against a slow API. docs/reference/speed.md has the method.
//!
//! Usage: `cargo bench --bench flows -- [ROWS]`

mod program;

use std::{fs, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use crosstie_testkit::RestSystem;
use program::{FIELDS, noise, run};
use rusqlite::{Connection, params_from_iter};

const CALLS: usize = 160;
const LATENCY: Duration = Duration::from_millis(50);

fn main() -> Result<()> {
    through_the_hub(std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000))?;
    let (one, eight) = (into_a_slow_api(1)?, into_a_slow_api(8)?);
    println!(
        "{CALLS} creates at {LATENCY:?} each: {one:.2} s one at a time, {eight:.2} s eight at once, {:.1} times as fast",
        one / eight
    );
    Ok(())
}

fn through_the_hub(rows: usize) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (folder, typed) = (scratch.path(), |kind| {
        FIELDS.split(',').map(|field| format!("{field}{kind}")).collect::<Vec<_>>().join(", ")
    });
    let table = format!("CREATE TABLE contact (id INTEGER PRIMARY KEY, {}, hub_key TEXT)", typed(" TEXT"));
    let (mut source, mut csv) = (Connection::open(folder.join("crm.db"))?, format!("id,{FIELDS}\n"));
    source.execute_batch(&table)?;
    Connection::open(folder.join("erp.db"))?.execute_batch(&table)?;
    let filling = source.transaction()?;
    for number in 1..=rows {
        let values: Vec<_> = FIELDS.split(',').map(|field| noise((field, number))).collect();
        filling
            .prepare_cached(&format!("INSERT INTO contact ({FIELDS}) VALUES (?{})", ",?".repeat(10)))?
            .execute(params_from_iter(&values))?;
        csv += &format!("{number},{}\n", values.join(","));
    }
    filling.commit()?;
    fs::write(folder.join("crm.csv"), csv)?;
    let model = format!(
        "domains:
  contacts:
    fields: {{{}}}
    match: [[email], [last, postcode]]
    sources: {{crm: {{channel: changed}}, erp: {{channel: changed}}}}
connections: {{crm: {{sql: {{url: 'sqlite:crm.db'}}}}, erp: {{sql: {{url: 'sqlite:erp.db'}}}}}}
flows:
  crm: {{domain: contacts, with: {{connection: crm, table: contact, key_field: hub_key, missing: delete}}}}
  erp: {{domain: contacts, with: {{connection: erp, table: contact, key_field: hub_key, missing: delete}}}}",
        typed(": text")
    );
    fs::write(folder.join("crosstie.yaml"), model)?;
    run(folder, "apply --db loaded.db")?;
    let load = run(folder, "load contacts crm crm.csv --db loaded.db")?;
    println!("load: {:.0} rows a second, in {} MiB", rows as f64 / load.seconds, load.peak_mebibytes);
    run(folder, "apply")?;
    for (name, edit, created, updated) in [
        ("first", "", rows, 0),
        ("second", "", 0, 0),
        ("third", "", 0, 0),
        ("after editing every row", "UPDATE contact SET note = 'new'", 0, rows),
    ] {
        source.execute_batch(edit)?;
        let sync = run(folder, "sync")?;
        let written = |kind| {
            ["crm", "erp"].map(|flow| sync.result["flows"][flow][kind].as_u64().unwrap_or(u64::MAX) as usize)
        };
        ensure!(
            (written("created"), written("updated"), written("deleted"))
                == ([0, created], [0, updated], [0, 0]),
            "{}",
            sync.result
        );
        println!(
            "sync, {name}: {:.0} rows a second ({:.2} of load), in {} MiB, with {} writes",
            rows as f64 / sync.seconds,
            load.seconds / sync.seconds,
            sync.peak_mebibytes,
            created + updated
        );
    }
    Ok(())
}

fn into_a_slow_api(concurrency: usize) -> Result<f64> {
    let (scratch, erp) = (tempfile::tempdir()?, RestSystem::start());
    erp.meddle(|_, carry_out| {
        sleep(LATENCY);
        carry_out()
    });
    fs::write(
        scratch.path().join("orders.csv"),
        (0..CALLS).fold("id\n".to_string(), |rows, id| format!("{rows}{id}\n")),
    )?;
    let model = format!(
        "connections: {{shop: {{files: {{}}}}, erp: {{http: {{base_url: '{}', concurrency: {concurrency}}}}}}}
flows:
  orders:
    from: {{connection: shop, file: orders.csv}}
    to: {{connection: erp, create: POST /orders}}
    cross_references: [{{type: order, filter: not_exist_only}}]",
        erp.url()
    );
    fs::write(scratch.path().join("crosstie.yaml"), model)?;
    run(scratch.path(), "apply")?;
    let seconds = run(scratch.path(), "sync")?.seconds;
    ensure!(erp.all("orders").len() == CALLS);
    Ok(seconds)
}
