//! The commands that look after the database: `verify`, `backup`, `restore`, `prune` and `clear`.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    options::GlobalOptions,
    output::{counted, tallied},
};

const WHAT_VERIFY_CHECKS: &str =
    "This checks only the hub's own indexes against its records. It does not compare your systems.";

pub fn verify(global: &GlobalOptions) -> Result<()> {
    let found = global.open_repo()?.maintenance().verify()?;
    let faults = counted(found.fault_count, "fault", "faults");
    global.print(&found, |found| {
        let records = counted(found.records, "record", "records");
        let entries = counted(found.entries, "open quarantine entry", "open quarantine entries");
        let summary = format!("Checked {records} and {entries}: {faults}.");
        found.faults.iter().cloned().chain([summary, WHAT_VERIFY_CHECKS.into()]).collect()
    })?;
    ensure!(found.fault_count == 0, "the database has {faults}. Keep a copy of it, and restore a backup");
    Ok(())
}

pub fn back_up(global: &GlobalOptions, file: &Path) -> Result<()> {
    let rows = global.open()?.back_up(file)?;
    global.print(&json!({"rows": rows}), |_| {
        vec![format!("Wrote {} to {}.", counted(rows, "row", "rows"), file.display())]
    })
}

pub fn restore(global: &GlobalOptions, file: &Path) -> Result<()> {
    let rows = global.create_or_open()?.restore(file)?;
    global.print(&json!({"rows": rows}), |_| vec![format!("Restored {}.", counted(rows, "row", "rows"))])
}

pub fn prune(global: &GlobalOptions) -> Result<()> {
    global.print(&global.open_repo()?.maintenance().prune()?, |pruned| {
        let removed = tallied([
            ("batches", &pruned.batches),
            ("deliveries", &pruned.deliveries),
            ("resolved entries", &pruned.quarantine),
            ("events", &pruned.events),
            ("lines of the audit log", &pruned.audit),
        ]);
        vec![if removed.is_empty() {
            "Nothing is past its retention.".into()
        } else {
            format!("Removed {removed}.")
        }]
    })
}

pub fn clear(global: &GlobalOptions, domain: &str) -> Result<()> {
    let records = global.open_repo()?.stewardship(domain).clear()?;
    global.print(&json!({"records": records}), |_| {
        vec![format!("Purged {}.", counted(records, "record", "records"))]
    })
}
