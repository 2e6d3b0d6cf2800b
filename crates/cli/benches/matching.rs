//! Measures learned matching, in `dedupe` and in the hub. docs/concepts/matching-method.md has the method.
//!
//! Usage: `cargo bench --bench matching -- [FOLDER...]`. A folder has `1.csv`, perhaps `2.csv`, and `truth.csv` with
//! `file`, `id` and `entity`. Without any, it generates people.

use std::{
    collections::HashMap,
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use crosstie_connect::files::{Input, ReadOptions, TextTable};
use crosstie_hub::{Caller, *};
use crosstie_model::{Raw, RawEntity};
use crosstie_testkit::{PERSON, pairwise_f1, people};

/// So many of the last rows are sent one at a time.
const SINGLES: usize = 200;

/// A file's number, and an ID in it.
type RowName = (String, String);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut folders: Vec<PathBuf> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).map(PathBuf::from).collect();
    if folders.is_empty() {
        folders = [20_000, 200_000]
            .map(|count| generate(scratch.path(), count))
            .into_iter()
            .collect::<Result<_>>()?;
    }
    folders.iter().try_for_each(|folder| measure(folder).with_context(|| folder.display().to_string()))
}

fn generate(scratch: &Path, count: usize) -> Result<PathBuf> {
    let (folder, people) = (scratch.join(format!("{count}-people")), people(count, 1, |entity| entity % 4));
    let lines =
        |line: &dyn Fn(usize) -> String| (0..people.len()).map(|row| line(row) + "\n").collect::<String>();
    fs::create_dir(&folder)?;
    fs::write(
        folder.join("1.csv"),
        format!("id,{}\n", PERSON.join(","))
            + &lines(&|row| format!("{row},{}", people[row].values.join(","))),
    )?;
    fs::write(
        folder.join("truth.csv"),
        "file,id,entity\n".to_string() + &lines(&|row| format!("1,{row},{}", people[row].entity)),
    )?;
    Ok(folder)
}

/// No cell of these files is quoted.
fn labels(file: &Path) -> Result<HashMap<RowName, String>> {
    let row = |line: &str| {
        let [file, id, label] = line.split(',').collect::<Vec<_>>().try_into().ok()?;
        Some(((file.into(), id.into()), label.into()))
    };
    fs::read_to_string(file)?
        .lines()
        .skip(1)
        .map(row)
        .collect::<Option<_>>()
        .context("a row is not three cells")
}

/// A row that has no label, as one in quarantine, is a cluster of its own.
fn f1(truth: &HashMap<RowName, String>, found: &HashMap<RowName, String>) -> f64 {
    pairwise_f1(&truth.iter().map(|(row, entity)| (entity, found.get(row).ok_or(row))).collect::<Vec<_>>())
}

fn measure(folder: &Path) -> Result<()> {
    let (truth, scratch) = (labels(&folder.join("truth.csv"))?, tempfile::tempdir()?);
    let files: Vec<_> =
        ["1.csv", "2.csv"].into_iter().filter_map(|name| folder.join(name).canonicalize().ok()).collect();
    let start = Instant::now();
    let run = Command::new(env!("CARGO_BIN_EXE_crosstie"))
        .arg("dedupe")
        .args(&files)
        .args(["--out", "out.csv"])
        .current_dir(&scratch)
        .output()?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    println!("{}, {} rows", folder.display(), truth.len());
    println!("  dedupe: F1 {:.4}, in {seconds:.2} s", f1(&truth, &labels(&scratch.path().join("out.csv"))?));
    let tables = files
        .iter()
        .map(|file| Ok(TextTable::read(Input::open(file)?, &ReadOptions::default())?))
        .collect::<Result<Vec<_>>>()?;
    through_the_hub(
        &Hub::open(&scratch.path().join("hub.db").to_string_lossy(), Options::default())?
            .repo("main", Caller::system()),
        &tables,
        &truth,
    )
}

fn entities(table: &TextTable) -> Vec<RawEntity> {
    let entity = |(id, row): (&crosstie_model::Text, &Vec<String>)| {
        let fields = row
            .iter()
            .enumerate()
            .map(|(place, text)| (format!("c{place}").into(), Raw::Text(text.as_str().into())));
        RawEntity(fields.chain([("id".into(), Raw::Text(id.clone()))]).collect())
    };
    table.ids.iter().zip(&table.rows).map(entity).collect()
}

fn through_the_hub(repo: &Repo, tables: &[TextTable], truth: &HashMap<RowName, String>) -> Result<()> {
    let fields: Vec<_> = (0..tables[0].columns.len()).map(|place| format!("c{place}: text")).collect();
    let sources = if tables.len() == 2 { "{'1': {}, '2': {}}" } else { "{'1': {multiple_links: true}}" };
    let model = format!(
        "domains:\n  rows: {{fields: {{{}}}, learned: {{bridges: merge}}, sources: {sources}}}\n",
        fields.join(", ")
    );
    repo.deployer().deploy(&model, Deploy::default())?;
    let mut files: Vec<_> = tables.iter().map(entities).collect();
    let lesson = repo.matching("rows").learn(
        LearningOptions {
            files: files.clone(),
            across_sources: tables.len() == 2,
            ..LearningOptions::default()
        },
        &|_| (),
    )?;
    repo.deployer().deploy(&lesson.rule.written_into(&model, "rows"), Deploy::default())?;
    drop(lesson);

    let singles =
        files.last_mut().map(|last| last.split_off(last.len().saturating_sub(SINGLES))).unwrap_or_default();
    let load = |file: usize, entities: Vec<RawEntity>| {
        let start = Instant::now();
        repo.intake("rows", &file.to_string()).load(
            entities.into_iter().map(Ok::<_, Infallible>),
            LoadMode::Commit,
            &mut |_| (),
        )?;
        Ok(start.elapsed().as_secs_f64())
    };
    let seconds =
        files.into_iter().zip(1..).map(|(entities, file)| load(file, entities)).sum::<Result<f64>>()?;
    let mut times =
        singles.into_iter().map(|entity| load(tables.len(), vec![entity])).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);

    let mut found = HashMap::new();
    for record in Paging::through(|paging| repo.records("rows").list(&RecordQuery::default(), paging))? {
        found.extend(record.links.into_iter().map(|link| ((link.source, link.entity_id), record.id.clone())));
    }
    let milliseconds = |percent: usize| times[times.len() * percent / 100] * 1000.0;
    println!(
        "  hub: F1 {:.4}, with {} rows in quarantine, in {seconds:.1} s",
        f1(truth, &found),
        truth.len() - found.len()
    );
    println!(
        "  one more entity, committed: median {:.2} ms, 95th percentile {:.2} ms",
        milliseconds(50),
        milliseconds(95)
    );
    Ok(())
}
