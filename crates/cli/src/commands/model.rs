//! `plan` and `apply`, which deploy the model.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use crosstie_hub::{Caller, Deploy, Error, Hub, Options, view::Plan};
use crosstie_model::Impact;

use crate::{
    options::GlobalOptions,
    output::{counted, note, warn},
};

pub const MODEL_FILE: &str = "crosstie.yaml";

pub fn check_may_write(force: bool) -> Result<()> {
    ensure!(
        force || !Path::new(MODEL_FILE).exists(),
        "{MODEL_FILE} already exists. Pass --force to replace it"
    );
    Ok(())
}

pub fn deploy(global: &GlobalOptions, file: &Path, options: Deploy) -> Result<()> {
    let name = file.display().to_string();
    let text = fs::read_to_string(file).map_err(|error| {
        anyhow!("cannot read {name}: {error}. Name a UTF-8 model file, or write one with `crosstie init`")
    })?;
    let explain_problems = |error| match error {
        Error::InvalidModel(errors) => {
            note(errors.render(&name, &text) + "\n");
            anyhow!(
                "{name} has {}. Nothing was changed",
                counted(errors.problems().len() as u64, "problem", "problems")
            )
        }
        other => other.into(),
    };
    // With no database yet, try the model in memory first. A plan or an invalid model then leaves no new
    // database behind.
    if !global.has_database()? {
        let plan = Hub::in_memory(Options::default())?
            .repo(&global.repo, Caller::system())
            .deployer()
            .deploy(&text, options)
            .map_err(explain_problems)?;
        if options.dry_run {
            return report(global, &plan, options);
        }
    }
    let repo = global.repo_in(&global.create_or_open()?);
    let folder = std::path::absolute(file)?.parent().map(Path::canonicalize).transpose()?;
    let plan =
        repo.deployer().in_folder(folder.as_deref()).deploy(&text, options).map_err(explain_problems)?;
    if !options.dry_run {
        repo.work().settle().context("the model was deployed, but the work that waits has not caught up")?;
    }
    report(global, &plan, options)
}

fn report(global: &GlobalOptions, plan: &Plan, options: Deploy) -> Result<()> {
    plan.warnings.iter().for_each(warn);
    global.print(plan, |plan| {
        let mut lines: Vec<_> = plan.changes.iter().map(|change| format!("  {change}")).collect();
        lines.extend(plan.losses.iter().map(|loss| format!("  loses data: {loss}")));
        if options.dry_run {
            lines.extend(
                plan.impact.iter().filter_map(|(domain, impact)| {
                    Some(format!("  Deploying {} {domain}.", work_of(*impact)?))
                }),
            );
        }
        lines.push(match (plan.changes.is_empty(), options.dry_run, plan.losses.is_empty()) {
            (true, ..) => "No changes.".into(),
            (_, false, _) => format!("Deployed version {} of `{}`.", plan.version, global.repo),
            (_, true, true) => "Run `crosstie apply` to deploy this.".into(),
            (_, true, false) => "Run `crosstie apply --allow-data-loss` to deploy this.".into(),
        });
        lines
    })
}

fn work_of(impact: Impact) -> Option<&'static str> {
    match impact {
        Impact::None => None,
        Impact::Requests => Some("looks again at what waits in"),
        Impact::Indexes => Some("rebuilds the indexes of"),
        Impact::Records => Some("rewrites every record of"),
    }
}
