//! `import-datahub` and `load-datahub`, which bring models and records over from Boomi DataHub.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use crosstie_datahub::{FORMER_HUB, Imported, MigrationStep, import_models, migrate_records};
use crosstie_hub::LoadMode;
use serde_json::json;

use super::{
    load::summary,
    model::{MODEL_FILE, check_may_write},
};
use crate::{options::GlobalOptions, output::warn};

#[derive(Args)]
pub struct ImportDatahub {
    /// The exported model files. Models that refer to each other must be given together
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Add the source `datahub` to each domain, which `load-datahub` needs
    #[arg(long)]
    with_records: bool,
    /// Overwrite crosstie.yaml if it exists
    #[arg(long)]
    force: bool,
}

impl ImportDatahub {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        check_may_write(self.force)?;
        let Imported { yaml, domains, notes } = import_models(&self.files, self.with_records)?;
        fs::write(MODEL_FILE, yaml).with_context(|| format!("cannot write {MODEL_FILE}"))?;
        let notes: Vec<_> = notes.iter().map(ToString::to_string).collect();
        global.print(&json!({"file": MODEL_FILE, "domains": domains, "warnings": notes}), |_| {
            let mut lines = vec![format!("Wrote {MODEL_FILE}, with {}.", domains.join(", "))];
            lines.push(match notes.len() {
                0 => "Everything was carried over.".into(),
                _ => "This did not come over as it was:".into(),
            });
            lines.extend(notes.iter().map(|note| format!("  {note}")));
            lines.push("Read it over, then run `crosstie apply`.".into());
            lines
        })
    }
}

pub fn load(global: &GlobalOptions, files: &[PathBuf]) -> Result<()> {
    let (steps, warnings) = migrate_records(&global.open_repo()?, files)?;
    warnings.iter().for_each(warn);
    let listed = steps
        .iter()
        .map(|MigrationStep { domain, source, report }| json!({"domain": domain, "source": source, "report": report}));
    global.print(&json!({"steps": listed.collect::<Vec<_>>(), "warnings": warnings}), |_| {
        let lines = steps.iter().flat_map(|MigrationStep { domain, source, report }| {
            let what = if source == FORMER_HUB { "records".into() } else { format!("links of {source}") };
            let mut lines = summary(report, LoadMode::Commit);
            lines[0].insert_str(0, &format!("{domain}, {what}. "));
            lines
        });
        if steps.is_empty() { vec!["The files have no records.".into()] } else { lines.collect() }
    })
}
