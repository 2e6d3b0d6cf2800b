//! Times the loads that could grow faster than their input, at one size and at ten times that. docs/reference/speed.md has the method.
//!
//! Usage: `cargo bench --bench limits`

#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod program;

use std::{fs, path::Path};

use anyhow::Result;
use program::{Timed, run};

fn main() -> Result<()> {
    for times in [1, 10] {
        let report = |what: &str, count: usize, Timed { seconds, peak_mebibytes, .. }| {
            println!("{count} {what}: {seconds:.2} s, {peak_mebibytes} MiB");
        };
        let same = |_| "same".to_string();
        let shared = in_scratch(|folder| {
            load(folder, "[]", "crm", 100_000 * times, same)?;
            load(folder, "[[name]]", "erp", 500, same)
        });
        report("records that share the value of 500 entities", 100_000 * times, shared?);
        let links = in_scratch(|folder| load(folder, "[[name]]", "crm", 4000 * times, same));
        report("entities for one record", 4000 * times, links?);
        for (words, method) in [
            (2, "trigram, at_least: 0.8"),
            (2, "jaro_winkler, at_least: 0.95"),
            (5, "levenshtein, at_least: 0.8"),
        ] {
            let rule = format!("[[{{field: name, similar: {method}}}]]");
            let texts =
                in_scratch(|folder| load(folder, &rule, "crm", 20_000 * times, |number| text(number, words)));
            report(&format!("texts of {words} words by {method}"), 20_000 * times, texts?);
        }
    }
    Ok(())
}

/// Words of random letters.
fn text(number: usize, words: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let word = |_| String::from_iter((0..random.usize(5..10)).map(|_| random.lowercase()));
    Vec::from_iter((0..words).map(word)).join(" ")
}

fn in_scratch(job: impl Fn(&Path) -> Result<Timed>) -> Result<Timed> {
    job(tempfile::tempdir()?.path())
}

fn load(
    folder: &Path,
    rules: &str,
    source: &str,
    count: usize,
    name: impl Fn(usize) -> String,
) -> Result<Timed> {
    let sources = "{crm: {multiple_links: true}, erp: {channel: changed}}";
    let model =
        format!("domains: {{people: {{fields: {{name: text}}, match: {rules}, sources: {sources}}}}}");
    fs::write(folder.join("crosstie.yaml"), model)?;
    let rows = (0..count).map(|number| format!("{number},{}\n", name(number)));
    fs::write(folder.join("rows.csv"), "id,name\n".to_string() + &String::from_iter(rows))?;
    run(folder, "apply")?;
    run(folder, &format!("load people {source} rows.csv"))
}
