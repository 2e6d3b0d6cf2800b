//! `init`, which writes a first model from live databases or from sample files.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use crosstie_connect::{
    discover::{Discovered, DiscoveryOptions, NamedUrl, discover},
    files::infer_model,
};
use serde_json::json;

use super::model::{MODEL_FILE, check_may_write};
use crate::{
    options::{FileOptions, GlobalOptions},
    output::{counted, warn},
};

const FOR_FILES: [&str; 8] =
    ["files", "id", "id_from_row", "nulls", "encoding", "delimiter", "sheet", "format"];

#[derive(Args)]
pub struct Init {
    /// Files of sample data to infer the model from
    files: Vec<PathBuf>,
    /// A database to keep in step, such as crm=postgres://ada@db/crm, shop=mysql://ada@db/shop or
    /// erp=sqlite:erp.db. Repeat it for each. It is only read, and its password is not written to the model
    // It is parsed later, since clap's error would repeat the URL with its password.
    #[arg(long = "connect", value_name = "NAME=URL", conflicts_with_all = FOR_FILES)]
    databases: Vec<String>,
    /// Keep only these tables in step, each with its counterparts in the other databases
    #[arg(long, value_name = "TABLE", value_delimiter = ',', num_args = 1.., requires = "databases")]
    tables: Vec<String>,
    /// Try match rules on all rows of the tables that have rows on both sides, however long that takes
    #[arg(long, requires = "databases")]
    read_all: bool,
    /// Overwrite crosstie.yaml if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reading: FileOptions,
}

impl Init {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        check_may_write(self.force)?;
        if self.databases.is_empty() { self.infer_from_files(global) } else { self.read_databases(global) }
    }

    fn infer_from_files(self, global: &GlobalOptions) -> Result<()> {
        let inferred = infer_model(&self.files, &self.reading.into())?;
        write(&inferred.model)?;
        inferred.warnings.iter().for_each(warn);
        let loads: Vec<_> = inferred.loads.iter().map(|load| load.command()).collect();
        global.print(&json!({"file": MODEL_FILE, "loads": loads, "warnings": inferred.warnings}), |_| {
            let start = [format!("Wrote {MODEL_FILE}. Read it over, then run:"), "  crosstie apply".into()];
            start.into_iter().chain(loads.iter().map(|load| format!("  {load}"))).collect()
        })
    }

    fn read_databases(self, global: &GlobalOptions) -> Result<()> {
        let databases =
            self.databases.iter().map(|text| text.parse::<NamedUrl>().map_err(|cause| anyhow!(cause)));
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let options = DiscoveryOptions {
            tables: self.tables,
            read_all: self.read_all,
            folder: PathBuf::new(),
            environment: environment.collect(),
        };
        let found = discover(&databases.collect::<Result<Vec<_>>>()?, &options)?;
        write(&found.model)?;
        found.warnings.iter().for_each(warn);
        let Discovered { domains, left_out, warnings, exports, .. } = &found;
        let result = json!({"file": MODEL_FILE, "domains": domains, "left_out": left_out, "warnings": warnings, "exports": exports});
        global.print(&result, |_| summary(&found))
    }
}

fn write(model: &str) -> Result<()> {
    fs::write(MODEL_FILE, model).with_context(|| format!("cannot write {MODEL_FILE}"))
}

fn summary(found: &Discovered) -> Vec<String> {
    let width = found.domains.iter().map(|domain| domain.name.len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for domain in &found.domains {
        let rules: Vec<_> = domain.rules.iter().map(|fields| fields.join(" + ")).collect();
        let matched =
            if rules.is_empty() { String::new() } else { format!(", matched by {}", rules.join(" or ")) };
        lines.push(format!("{:width$}  {}{matched}", domain.name, domain.tables.join(" = ")));
    }
    lines.extend((!found.left_out.is_empty()).then(|| "Left out:".into()));
    lines.extend(
        found
            .left_out
            .iter()
            .map(|left_out| format!("  {}: {}.", left_out.names.join(", "), left_out.reason)),
    );
    if found.domains.is_empty() {
        lines.push(format!(
            "Wrote {MODEL_FILE}, but it keeps no table in step. Write its domains and flows by hand."
        ));
        return lines;
    }
    let domains = counted(found.domains.len() as u64, "domain", "domains");
    lines.push(format!("Wrote {MODEL_FILE}, with {domains}. Read it over, then run:"));
    lines.extend(
        found.exports.iter().map(|export| format!("  export {}='...'  # {}", export.variable, export.holds)),
    );
    lines.extend(["apply", "sync --dry-run", "sync"].map(|command| format!("  crosstie {command}")));
    lines
}
