//! Many children that wait for one parent, and one long chain. Each is timed at two sizes, to show how it grows.

use std::fs;

use anyhow::{Result, ensure};

use crate::{Bench, data::write_csv};

const MOST: usize = 100_000;

pub fn measure(bench: &Bench) -> Result<()> {
    let sizes = [bench.rows.min(MOST) / 10, bench.rows.min(MOST)];
    for shape in ["children", "chain"] {
        for (waits, option) in [("pending", "enforce_outgoing"), ("quarantined", "enforce_incoming")] {
            let figures =
                sizes.iter().map(|&size| release(bench, shape, option, size)).collect::<Result<Vec<_>>>()?;
            println!("{shape}, {waits}: {}", figures.join("; "));
        }
    }
    Ok(())
}

/// Loads all that waits, then the one entity that it waits for.
fn release(bench: &Bench, shape: &str, option: &str, size: usize) -> Result<String> {
    let model = format!(
        "domains:
          things:
            fields: {{name: text, parent: {{type: reference, to: things, {option}: true}}}}
            sources: {{crm: {{channel: changed}}, erp: {{channel: changed}}}}"
    );
    fs::write(bench.folder.join("things.yaml"), model)?;
    let row = |number| format!("{number},Thing {number},{}", if shape == "chain" { number - 1 } else { 0 });
    write_csv(&bench.folder.join("waiting.csv"), "id,name,parent", (1..=size).rev().map(row))?;
    write_csv(&bench.folder.join("root.csv"), "id,name", ["0,Root".into()].into_iter())?;
    let run = |line: &str| bench.run(&format!("{line} --repo {shape}-{option}-{size}"));
    run("apply things.yaml")?;
    let (waiting, root) = (run("load things crm waiting.csv")?, run("load things crm root.csv")?);
    let status = &run("status")?.result["domains"]["things"];
    ensure!(status["records"] == size + 1 && status["pending_references"] == 0, "{status}");
    let peak = waiting.peak_mebibytes.max(root.peak_mebibytes);
    Ok(format!(
        "{size} arrive in {:.2} s and are released in {:.2} s, in {peak} MiB",
        waiting.seconds, root.seconds
    ))
}
