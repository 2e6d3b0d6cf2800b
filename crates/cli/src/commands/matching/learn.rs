//! `learn`: fits a matcher for a domain, and can write it into the model file.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use crosstie_connect::files::{ColumnMapping, EntityReader, Input, ReadOptions};
use crosstie_hub::{Deploy, LearningOptions, LearningResult, Repo};
use crosstie_match::Reliability;
use crosstie_model::{Domain, RawEntity, ScoreThresholds};
use serde_json::json;

use super::{progress::with_progress, report::Report, results::ResultFiles};
use crate::{
    options::{FileOptions, GlobalOptions},
    output::{counted, warn},
};

#[derive(Args)]
pub struct Learn {
    /// The domain's name in the model
    domain: String,
    /// One or two files to learn from, in place of the domain's data. With two, only matches between the
    /// files are looked for
    #[arg(num_args = 0..=2, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the learned rule into the model file. It takes effect with `crosstie apply`
    #[arg(long)]
    write: bool,
    /// The model file that --write changes
    #[arg(long, value_name = "FILE", default_value = "crosstie.yaml")]
    model: PathBuf,
    /// Assume that no source has duplicates of its own, and look only for matches between sources
    #[arg(long, conflicts_with = "files")]
    across_sources: bool,
    /// Do not compare this field. Repeat it for several
    #[arg(long = "ignore", value_name = "FIELD")]
    ignored: Vec<String>,
    /// Read dates and numbers in the files as this source writes them [default: the first source]
    #[arg(long, requires = "files")]
    source: Option<String>,
    /// Read a field from a column that has another name. Repeat it for several
    #[arg(long = "map", value_name = "FIELD=COLUMN", requires = "files")]
    mappings: Vec<ColumnMapping>,
    #[command(flatten)]
    results: ResultFiles,
    #[command(flatten)]
    reading: FileOptions,
}

fn read(file: &Path, domain: &Domain, options: &ReadOptions) -> Result<Vec<RawEntity>> {
    let name = file.display().to_string();
    let mut reader = Input::open(file)
        .and_then(|input| EntityReader::open(input, domain, options))
        .context(name.clone())?;
    let (mut entities, mut lines) = (Vec::new(), HashMap::new());
    while let Some(entity) = reader.next() {
        let (entity, line) = (entity.context(name.clone())?, reader.line());
        let id = entity.id().ok_or_else(|| {
            anyhow!("{name}: line {line}: this row has no ID. Give it one, or remove the row")
        })?;
        if let Some(earlier) = lines.insert(id.to_string(), line) {
            return Err(anyhow!(
                "{name}: line {line}: the ID `{id:.80}` is also that of line {earlier}. Give each row its own"
            ));
        }
        entities.push(entity);
    }
    reader.warnings().iter().for_each(warn);
    Ok(entities)
}

impl Learn {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        self.results.check(self.files.iter().chain([&self.model]))?;
        let repo = global.open_repo()?;
        let deployed = repo.model()?;
        let domain = deployed.domain(&self.domain)?;
        let options = ReadOptions { mappings: self.mappings, ..self.reading.into() };
        let learning = LearningOptions {
            files: self.files.iter().map(|file| read(file, domain, &options)).collect::<Result<_>>()?,
            source: self.source.as_deref(),
            ignored_fields: &self.ignored,
            across_sources: self.across_sources || self.files.len() == 2,
        };
        let result = with_progress(|progress| repo.matching(&self.domain).learn(learning, progress))?;

        let LearningResult { rule, learned, sample, origins } = &result;
        let origin_name = |row: usize| match self.files.get(usize::from(sample.rows[row].source)) {
            Some(file) => file.display().to_string(),
            None => deployed.model.source_name(origins[row].source).into(),
        };
        let names: Vec<_> = rule.inputs.iter().map(|input| input.name.clone()).collect();
        let mut report = Report::of(self.domain.clone(), sample, learned, &names, &|row| {
            format!("{} in {}", origins[row].id, origin_name(row))
        });
        report.mask(rule.inputs.iter().filter(|input| input.masked).map(|input| input.name.as_str()));
        report.remarks = consequences(&result, domain.thresholds, self.files.is_empty());
        let rows = origins.iter().enumerate().map(|(row, origin)| {
            vec![
                origin_name(row).into(),
                origin.id.as_str().into(),
                json!(origin.record.map(|id| id.to_string())),
            ]
        });
        self.results.write(&report, &learned.fit.groups, &["source", "id", "record"], rows)?;
        ensure!(
            !self.write || domain.learned.is_none() || learned.fit.reliability != Reliability::NoDuplicates,
            "{} was left as it is: this fit had no duplicates to learn from, and would replace a matcher that may have had. \
             Learn from more rows, or first remove that matcher and apply the model",
            self.model.display()
        );
        let next = match self.write {
            true => write(&repo, &result, &self.domain, &self.model)?,
            false => format!("Nothing has changed. --write puts this matcher into {}.", self.model.display()),
        };
        global.print(&report, |report| {
            [report.lines(), vec![String::new(), self.results.where_written(), next]].concat()
        })
    }
}

/// Remarks on what the hub would do with these scores, given the domain's thresholds.
fn consequences(
    LearningResult { learned, sample, origins, .. }: &LearningResult,
    thresholds: ScoreThresholds,
    is_own_data: bool,
) -> Vec<String> {
    let ScoreThresholds { link_from, review_from, .. } = thresholds;
    let mut best = vec![f32::MIN; origins.len()];
    for pair in &learned.fit.pairs {
        let later = pair.rows.1 as usize;
        best[later] = best[later].max(pair.score);
    }
    let rows = |range: std::ops::Range<f32>| {
        counted(best.iter().filter(|score| range.contains(score)).count() as u64, "row", "rows")
    };
    let mut remarks = vec![format!(
        "These clusters are drawn at 0 bits, with no review. In the hub, about {} would link (from {link_from} bits), and {} would wait for a steward (from {review_from}).",
        rows(link_from..f32::MAX),
        rows(review_from..link_from),
    )];
    if is_own_data {
        let records_by_cluster: HashSet<_> = origins
            .iter()
            .zip(&learned.fit.groups)
            .filter_map(|(origin, group)| Some((group, origin.record?)))
            .collect();
        let surplus = records_by_cluster.len()
            - records_by_cluster.iter().map(|(group, _)| group).collect::<HashSet<_>>().len();
        remarks.push(format!(
            "{} a cluster with another. Applying the matcher merges none: --out lists them for a steward.",
            counted(surplus as u64, "record shares", "records share")
        ));
        remarks.push(format!(
            "It learned from {} by stewards.",
            counted(sample.decisions.len() as u64, "decision", "decisions")
        ));
    }
    remarks
}

fn write(repo: &Repo, result: &LearningResult, domain: &str, file: &Path) -> Result<String> {
    let name = file.display();
    let text = fs::read_to_string(file)
        .map_err(|error| anyhow!("cannot read {name}: {error}. Name the model file with --model"))?;
    let text = result.rule.written_into(&text, domain);
    repo.deployer().deploy(&text, Deploy { dry_run: true, allow_data_loss: false }).with_context(|| {
        format!("{name} was left as it is, because with the matcher it would not be a valid model")
    })?;
    fs::write(file, text).with_context(|| format!("cannot write {name}"))?;
    Ok(format!(
        "Wrote the matcher {} into {name}. `crosstie apply` puts it into effect.",
        result.rule.edition
    ))
}
