//! Times loads and fetches on SQLite and, if it is installed, on a scratch PostgreSQL. docs/speed.md has the method.
//!
//! Usage: `cargo bench --bench speed -- [ROWS]`

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufWriter, Write},
    path::Path,
    process::Command,
    time::Instant,
};

use anyhow::{Result, ensure};
use crosstie_hub::{Acknowledgement, Hub, Options};
use crosstie_testkit::Server;

const ACCOUNTS: usize = 10_000;
const FIELDS: &str = "email,last,postcode,first,street,city,phone,mobile,title,team,note";

fn main() -> Result<()> {
    let rows = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000);
    let folder = tempfile::tempdir()?;
    write_files(folder.path(), rows)?;
    measure("SQLite", folder.path(), &folder.path().join("hub.db").to_string_lossy(), rows)?;
    if let Some(server) = Server::launch() {
        server.make_durable();
        measure("PostgreSQL", folder.path(), &server.create_database(), rows)?;
    }
    Ok(())
}

/// Text that neither compresses nor sorts, the same in every run.
fn noise(seed: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn write_files(folder: &Path, rows: usize) -> Result<()> {
    let sources = "{crm: {channel: changed}, erp: {channel: changed}, shop: {channel: changed}}";
    let fields: String = FIELDS.split(',').map(|field| format!("{field}: text, ")).collect();
    let model = format!(
        "domains:
          accounts: {{fields: {{name: text}}, sources: {sources}}}
          contacts:
            fields: {{{fields}account: {{type: reference, to: accounts, enforce_outgoing: true}}}}
            match: [[email], [last, postcode]]
            sources: {sources}"
    );
    fs::write(folder.join("crosstie.yaml"), model)?;
    let write = |name: &str, header: String, count, row: &dyn Fn(usize) -> String| -> Result<()> {
        let mut file = BufWriter::new(File::create(folder.join(name))?);
        writeln!(file, "id,{header}")?;
        (0..count).try_for_each(|number| writeln!(file, "{},{}", noise((name, number)), row(number)))?;
        Ok(file.flush()?)
    };
    let values = |number| FIELDS.split(',').map(|field| noise((field, number))).collect::<Vec<_>>().join(",");
    let account = |number: usize| noise(("accounts.csv", number * 7919 % ACCOUNTS));
    write("accounts.csv", "name".into(), ACCOUNTS, &noise)?;
    write("crm.csv", format!("{FIELDS},account"), rows, &|number| {
        format!("{},{}", values(number), account(number))
    })?;
    write("erp.csv", FIELDS.into(), rows, &values)?;
    write("free.csv", FIELDS.into(), 2100, &|number| values(rows + number))?;
    write("more.csv", FIELDS.into(), 2100, &|number| values(rows + 2100 + number))
}

fn measure(kind: &str, folder: &Path, database: &str, rows: usize) -> Result<()> {
    let run = |line: &str, expected: &str| -> Result<f64> {
        let (mut command, start) = (Command::new(env!("CARGO_BIN_EXE_crosstie")), Instant::now());
        let output = command.args(line.split(' ')).args(["--db", database]).current_dir(folder).output()?;
        ensure!(
            output.status.success() && String::from_utf8_lossy(&output.stdout).contains(expected),
            "{output:?}"
        );
        Ok(start.elapsed().as_secs_f64())
    };
    run("apply", "Deployed")?;
    run("load accounts crm accounts.csv", "created")?;
    run("load contacts crm free.csv", "2,100 created")?;
    let unhindered = time_fetches(database)?;
    for (source, outcome) in [("crm", "created"), ("crm", "unchanged"), ("erp", "linked")] {
        let expected = format!("{} {outcome}", indicatif::HumanCount(rows as u64));
        let seconds = run(&format!("load contacts {source} {source}.csv"), &expected)?;
        println!("{kind}: {:.0} entities a second {outcome}", rows as f64 / seconds);
    }
    // The shop has no accounts, so every contact that has one is held there, ahead of these.
    run("load contacts crm more.csv", "2,100 created")?;
    let behind_held = time_fetches(database)?;
    println!(
        "{kind}: a fetch of 100 takes {unhindered:.1} ms with none held, and {behind_held:.1} ms with {rows} held"
    );
    Ok(())
}

/// The median, in milliseconds.
fn time_fetches(database: &str) -> Result<f64> {
    let (repo, mut times) = (Hub::open(database, Options::default())?.repo("main"), Vec::new());
    for _ in 0..21 {
        let start = Instant::now();
        let fetched = repo.fetch("contacts", "shop", 100)?;
        times.push(start.elapsed());
        ensure!(fetched.requests.len() == 100);
        let delivery = fetched.delivery.unwrap_or_default();
        repo.acknowledge("contacts", "shop", Acknowledgement { delivery, results: Vec::new() })?;
    }
    times.sort();
    Ok(times[10].as_secs_f64() * 1000.0)
}
