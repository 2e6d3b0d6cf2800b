//! Sets up the wholesaler example, and syncs two days of its edits so that the console has work to show.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use crosstie_examples::{
    File,
    wholesale::{LEADS, MODEL, MONDAY, PUBLISHER, TUESDAY},
};
use crosstie_flow::Runner;
use crosstie_hub::{Caller, Deploy, Hub};
use rusqlite::Connection;

pub const NAME: &str = "wholesale";
/// The publisher comes first.
const MODELS: [(&str, File); 2] = [("companies", PUBLISHER), (NAME, MODEL)];

pub fn set_up(folder: &Path, hub: &Hub) -> Result<()> {
    fs::create_dir(folder)?;
    fs::write(folder.join(LEADS.name), LEADS.text)?;
    let repo = |name| hub.repo(name, Caller::operator("demo"));
    for (name, File { name: file, text: model }) in MODELS {
        fs::write(folder.join(file), model)?;
        repo(name).deployer().in_folder(Some(folder)).deploy(model, Deploy::default())?;
    }
    let systems = Connection::open_in_memory()?;
    for system in ["chamber", "crm", "erp", "shop"] {
        systems.execute("ATTACH ? AS ?", (folder.join(format!("{system}.db")).to_string_lossy(), system))?;
    }
    for day in [MONDAY, TUESDAY] {
        systems.execute_batch(day.text)?;
        for (name, _) in MODELS {
            // Some items fail on purpose, to give the steward work. A whole flow that stops is a real error.
            let report = Runner::default().sync(&repo(name), &[], Default::default(), &|_| ())?;
            ensure!(
                report.flows.iter().all(|(_, run)| run.error.is_none()),
                "the demo's sync stopped: {report:?}"
            );
        }
    }
    Ok(())
}
