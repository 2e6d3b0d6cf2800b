//! Times a steward's searches and actions in a large domain. docs/reference/speed.md has the method.
//!
//! Usage: `cargo bench --bench stewardship -- [RECORDS] [sqlite | postgres]`

mod contacts;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use crosstie_hub::{view::LinkView, *};
use serde_json::{Value as Json, json};

use crate::contacts::{REFERENCES, contact, load, name, on_each_database};

const MODEL: &str = "
domains:
  accounts:
    fields: {name: text}
    sources: {crm: {channel: changed}, erp: {channel: changed}}
  contacts:
    fields: {email: text, first: text, last: text, postcode: text, city: text, age: integer,
             account: {type: reference, to: accounts}}
    match: [[email], [last, postcode]]
    sources: {crm: {channel: changed}, erp: {channel: changed}}
";

const TRIES: usize = 41;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    on_each_database(measure)
}

fn milliseconds<T>(act: impl FnOnce() -> crosstie_hub::Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    act().map(|answer| (start.elapsed().as_secs_f64() * 1000.0, answer)).map_err(Into::into)
}

fn measure(kind: &str, database: &str, records: usize) -> Result<()> {
    let repo = Hub::open(database, Options::default())?.repo("main", Caller::system());
    repo.deployer().deploy(MODEL, Deploy::default())?;
    load(
        &repo,
        ("accounts", "crm"),
        (0..10).map(|number| json!({"id": format!("A{number}"), "name": name(number, 99)})),
    )?;
    load(&repo, ("contacts", "crm"), (0..records).map(contact))?;
    let invalid = (0..records / 10).map(|number| json!({"id": format!("Q{number}"), "age": "old"}));
    load(&repo, ("contacts", "crm"), invalid.chain([json!({"id": "rare", "shoe": 44})]))?;
    println!("{kind}, {records} records and {} quarantined", records / 10);
    time_reads(&repo, records)?;
    time_actions(&repo, records)
}

fn time_reads(repo: &Repo, records: usize) -> Result<()> {
    // Each try is about another contact, and says how many it found.
    let time =
        |what: &str, least: usize, read: &dyn Fn(&Json) -> crosstie_hub::Result<usize>| -> Result<()> {
            let mut times = Vec::new();
            for number in (1..=TRIES).map(|n| n * (records - 1) / TRIES) {
                let contact = contact(number);
                let (time, found) = milliseconds(|| read(&contact))?;
                ensure!(found >= least, "{what} found {found} for {contact}");
                times.push(time);
            }
            times.sort_by(f64::total_cmp);
            println!("  {what}: median {:.2} ms, slowest {:.2} ms", times[TRIES / 2], times[TRIES - 1]);
            Ok(())
        };
    let (page, text) = (Paging::default(), |contact: &Json, field: &str| {
        contact[field].as_str().unwrap_or_default().to_string()
    });
    let list = |query: RecordQuery| Ok(repo.records("contacts").list(&query, &page)?.items.len());
    let search = |q| list(RecordQuery { q: Some(q), ..RecordQuery::default() });
    let filter = |filter| list(RecordQuery { filter: Some(filter), ..RecordQuery::default() });
    let entries = |cause| {
        Ok(repo
            .quarantine()
            .list("contacts", &EntryQuery { cause, ..EntryQuery::default() }, &page)?
            .items
            .len())
    };
    let tag = repo.model()?.domain("contacts")?.id;
    time("get by ID", 1, &|one| {
        repo.records("contacts").get(&format!("{tag}-{}", text(one, "postcode")), None).map(|_| 1)
    })?;
    time("search, an address", 1, &|one| search(text(one, "email")))?;
    time("search, a last name", 1, &|one| search(text(one, "last")))?;
    time("search, its first four letters", 1, &|one| search(text(one, "last")[..4].into()))?;
    time("search, a first name and a city", 1, &|one| {
        search(format!("{} {}", text(one, "first"), text(one, "city")))
    })?;
    time("search, a word that all have", 100, &|_| search("example".into()))?;
    time("search, a word that none has", 0, &|one| search(text(one, "last") + "x"))?;
    time("filter, email", 1, &|one| filter(format!("email == {}", one["email"])))?;
    time("filter, last and postcode", 1, &|one| {
        filter(format!("last == {} && postcode == {}", one["last"], one["postcode"]))
    })?;
    time("quarantine, a page", 100, &|_| entries(None))?;
    time("quarantine, a rare cause", 1, &|_| entries(Some(Cause::UnknownField)))
}

fn time_actions(repo: &Repo, records: usize) -> Result<()> {
    let id = |domain, entity: &str| repo.records(domain).linked("crm", entity).map(|record| record.id);
    let act = |domain, id: &str, action| {
        milliseconds(|| repo.stewardship(domain).act(id, &action, None)).map(|done| done.0)
    };
    for (number, references) in REFERENCES.into_iter().enumerate().filter(|(_, count)| count * 2 <= records) {
        let (survivor, loser) = (id("accounts", &format!("A{}", number + 5))?, format!("A{number}"));
        let merge =
            act("accounts", &survivor, RecordAction::Merge { from: id("accounts", &loser)?, version: None })?;
        ensure!(
            Paging::through(|paging| repo.records("accounts").referrers(&survivor, paging))?.len()
                == references
        );
        let split = act(
            "accounts",
            &survivor,
            RecordAction::Split(vec![LinkView { source: "crm".into(), entity_id: loser }]),
        )?;
        println!("  {references} references: merge {merge:.0} ms, split {split:.0} ms");
    }
    let contact = id("contacts", "C7")?;
    act("contacts", &contact, RecordAction::EndDate)?;
    println!("  purge: {:.0} ms", act("contacts", &contact, RecordAction::Purge)?);
    let fix = EntryAction::Resubmit(json!({"age": 1}).as_object().cloned().unwrap_or_default().into());
    let (time, report) = milliseconds(|| {
        repo.quarantine().act_on_all("contacts", &EntryQuery::default(), &fix, None, Duration::MAX)
    })?;
    println!("  resubmit by filter: {:.0} entries a second", report.done as f64 / time * 1000.0);
    Ok(())
}
