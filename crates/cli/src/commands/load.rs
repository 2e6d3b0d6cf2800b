//! `load`: streams a file of entities into a domain.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use crosstie_connect::files::{ColumnMapping, EntityReader, Input, ReadOptions, Repeats};
use crosstie_hub::{LoadMode, Outcome, view::LoadReport};
use crosstie_model::DecimalSeparator;
use indicatif::{ProgressBar, ProgressStyle};

use super::staging;
use crate::{
    options::{FileOptions, GlobalOptions},
    output::{counted, tallied, warn},
    wording::hub_error_message,
};

#[derive(Args)]
pub struct Load {
    /// The domain's name in the model
    domain: String,
    /// The source that the file comes from
    source: String,
    /// A CSV, TSV, JSON, JSON Lines or xlsx file, or - for standard input
    file: PathBuf,
    /// Read a field from a column that has another name. Repeat it for several
    #[arg(long = "map", value_name = "FIELD=COLUMN")]
    mappings: Vec<ColumnMapping>,
    /// Which row counts when several have the same ID: first or last. With first, a later row that differs is
    /// quarantined
    #[arg(long, value_name = "WHICH", default_value = "first")]
    repeats: Repeats,
    /// The decimal separator in numbers, "." or "," [default: the source's decimal_separator]
    #[arg(long, value_name = "CHAR")]
    decimal_separator: Option<DecimalSeparator>,
    /// Report what would happen, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Make it a trial load: keep the entities in this staging area, with the outcomes that they would have,
    /// until `staging commit`
    #[arg(long, value_name = "AREA", conflicts_with = "dry_run")]
    staging: Option<String>,
    #[command(flatten)]
    reading: FileOptions,
}

impl Load {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let (repo, name) = (global.open_repo()?, self.file.display().to_string());
        let deployed = repo.model()?;
        let (domain, source) = deployed.contributor(&self.domain, &self.source)?;
        let options = ReadOptions {
            mappings: self.mappings,
            repeats: self.repeats,
            decimal_separator: self.decimal_separator,
            source: Some(source.clone()),
            ..self.reading.into()
        };
        let mut reader = Input::open(&self.file)
            .and_then(|input| EntityReader::open(input, domain, &options))
            .context(name.clone())?;
        if let Some(area) = &self.staging {
            let staged = repo.staging(&self.domain, &self.source).area(area).add_all(&mut reader)?;
            reader.warnings().iter().for_each(warn);
            return global
                .print(&staged.with_context(|| format!("nothing of {name} was staged"))?, staging::lines);
        }

        let (read, bar) = (reader.progress(), ProgressBar::no_length());
        let template = if read.total_bytes().is_some() {
            "{wide_bar} {percent}% {msg}, {eta} left"
        } else {
            "{spinner} {msg}"
        };
        bar.set_style(ProgressStyle::with_template(template)?);
        bar.set_length(read.total_bytes().unwrap_or(0));
        let (mode, mut taken) = (if self.dry_run { LoadMode::DryRun } else { LoadMode::Commit }, 0);
        let loaded = repo.intake(&self.domain, &self.source).load(&mut reader, mode, &mut |report| {
            taken = if self.dry_run { 0 } else { report.entities };
            bar.set_message(counted(report.entities, "entity", "entities"));
            bar.set_position(read.bytes_read());
        });
        bar.finish_and_clear();
        reader.warnings().iter().for_each(warn);

        let stopped = |cause: String| {
            anyhow!(
                "{}. Taken before that: {}. Loading the whole file again is safe",
                cause.trim_end_matches('.'),
                counted(taken, "entity", "entities")
            )
        };
        let loaded = loaded.map_err(|error| stopped(hub_error_message(&error)))?;
        global.print(&loaded.report, |report| summary(report, mode))?;
        let quarantined = loaded.report.quarantined.iter().map(|group| group.count).sum();
        if quarantined > 0 && !self.dry_run {
            let (entities, domain, source) =
                (counted(quarantined, "entity waits", "entities wait"), self.domain, self.source);
            warn(format_args!(
                "{entities} in quarantine. `crosstie explain {domain} {source} ID` tells of one"
            ));
        }
        loaded.unreadable.map_or(Ok(()), |error| Err(stopped(format!("{name}: {error}"))))
    }
}

pub fn summary(report: &LoadReport, mode: LoadMode) -> Vec<String> {
    let verb = if mode == LoadMode::DryRun { "Would load" } else { "Loaded" };
    let outcomes =
        if report.outcomes.is_empty() { String::new() } else { format!(": {}", tallied(&report.outcomes)) };
    let mut lines = vec![format!("{verb} {}{outcomes}.", counted(report.entities, "entity", "entities"))];
    if report.queued > 0 {
        lines.push(format!(
            "{} until the source is no longer paused.",
            counted(report.queued, "is queued", "are queued")
        ));
    }
    let still_waiting = report.quarantined.iter().map(|group| group.count).sum();
    let released = report.outcomes.get(&Outcome::Quarantined).unwrap_or(&0).saturating_sub(still_waiting);
    if released > 0 {
        lines.push(format!(
            "  {} quarantine again during the load.",
            counted(released, "entity left", "entities left")
        ));
    }
    for group in &report.quarantined {
        let field = group.field.as_ref().map(|field| format!(" in `{field}`")).unwrap_or_default();
        let example = group.entity_id.as_ref().map(|id| format!(", such as `{id}`")).unwrap_or_default();
        lines.push(format!(
            "  {} quarantined as {}{field}{example}: {}",
            group.count, group.cause, group.message
        ));
    }
    lines
}
