//! The example of a wholesaler, played up to the morning on which its steward sits down.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use crosstie_flow::Runner;
use crosstie_hub::{Caller, Deploy, Hub};
use rusqlite::Connection;

macro_rules! example {
    ($name:literal) => {
        ($name, include_str!(concat!("../../../../../examples/wholesale/", $name)))
    };
}

pub const NAME: &str = "wholesale";
pub const LEADS: (&str, &str) = example!("fair.csv");
/// The publisher comes first.
const MODELS: [(&str, (&str, &str)); 2] =
    [("companies", example!("companies.yaml")), (NAME, example!("crosstie.yaml"))];
/// A sync follows each.
const DAYS: [(&str, &str); 2] = [example!("monday.sql"), example!("tuesday.sql")];

pub fn set_up(folder: &Path, hub: &Hub) -> Result<()> {
    fs::create_dir(folder)?;
    fs::write(folder.join(LEADS.0), LEADS.1)?;
    let repo = |name| hub.repo(name).acting_as(Caller::operator("demo").into());
    for (name, (file, model)) in MODELS {
        fs::write(folder.join(file), model)?;
        repo(name).deploy_from(Some(folder), model, Deploy::default())?;
    }
    let systems = Connection::open_in_memory()?;
    for system in ["chamber", "crm", "erp", "shop"] {
        systems.execute("ATTACH ? AS ?", (folder.join(format!("{system}.db")).to_string_lossy(), system))?;
    }
    for (_, script) in DAYS {
        systems.execute_batch(script)?;
        for (name, _) in MODELS {
            // Some items fail, and are meant to. No flow is meant to stop.
            let report = Runner::default().sync(&repo(name), &[], Default::default(), &|_| ())?;
            ensure!(
                report.flows.iter().all(|(_, run)| run.error.is_none()),
                "the demo's sync stopped: {report:?}"
            );
        }
    }
    Ok(())
}
