//! Times every page of the console, over HTTP, with a large domain. docs/reference/speed.md has the method.
//!
//! Usage: `cargo bench --bench console -- [RECORDS] [sqlite | postgres]`

mod contacts;

use std::{net::TcpListener, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use crosstie_hub::{Caller, *};
use serde_json::json;

use crate::contacts::{contact, load, name, on_each_database};

const MODEL: &str = "
domains:
  accounts:
    fields: {name: text}
    sources: {crm: {channel: changed}, erp: {channel: changed}}
  contacts:
    fields: {email: text, first: text, last: text, postcode: text, city: text, age: integer,
             account: {type: reference, to: accounts, enforce_outgoing: true}}
    match: [[email], [last, postcode]]
    tags: {old: 'age != null && age > 200'}
    sources: {crm: {channel: changed}, erp: {channel: changed}, shop: {}, archive: {channel: full, exclude: [account], retry_after: 24h}}
connections:
  erp: {files: {}}
flows:
  erp-contacts: {domain: contacts, with: {connection: erp, file: contacts.csv}}
subscriptions:
  register: {publisher: {repo: companies}, entities: {company: {into: accounts}}}
";
const PUBLISHER: &str = "domains: {company: {fields: {name: text}, sources: {chamber: {}}}}";
const TOKEN: &str = "for-this-benchmark";
const TRIES: usize = 21;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    on_each_database(measure)
}

/// Every contact is held on its way to the ERP, and each other kind of thing waits too.
fn fill(repo: &Repo, records: usize) -> Result<()> {
    let (from_crm, tenth) = (("contacts", "crm"), records / 10);
    repo.deployer().deploy(MODEL, Deploy::default())?;
    load(
        repo,
        ("accounts", "crm"),
        (0..10).map(|number| json!({"id": format!("A{number}"), "name": name(number, 99)})),
    )?;
    load(repo, from_crm, (0..records).map(contact))?;
    let twin = |number| json!({"id": format!("Q{number}"), "email": contact(number)["email"]});
    load(repo, from_crm, (0..tenth).map(twin).chain([json!({"id": "rare", "shoe": 44})]))?;
    load(
        repo,
        from_crm,
        (records - tenth..records)
            .map(|number| json!({"id": format!("C{number}"), "account": format!("X{number}")})),
    )?;
    let crossed =
        |number| json!({"id": format!("E{number}"), "email": contact(number)["email"], "city": "Elsewhere"});
    load(repo, ("contacts", "erp"), (tenth..tenth + 1000).map(crossed))?;
    load(
        repo,
        from_crm,
        (tenth..tenth + 1000).map(|number| json!({"id": format!("C{number}"), "city": "Nowhere"})),
    )?;

    let delivery = repo.channel("contacts", "archive").fetch(1000)?;
    let results = delivery.requests.iter().zip(0..).map(|(request, number)| {
        let result = RequestResult { key: request.key.clone(), ..Default::default() };
        match number % 2 {
            0 => RequestResult { error: Some("refused".into()), ..result },
            _ => RequestResult {
                entity_id: Some(number.into()),
                stored: json!({"city": "X"}).as_object().cloned(),
                ..result
            },
        }
    });
    let acknowledgement = Acknowledgement {
        results: results.collect(),
        delivery: delivery.delivery.context("nothing was due")?,
    };
    repo.channel("contacts", "archive").acknowledge(acknowledgement)?;
    let staged = (records..records + 1000)
        .filter_map(|number| Some(Ok::<_, Error>(contact(number).as_object()?.clone().into())));
    repo.staging("contacts", "crm").area("trial").add_all(staged)??;
    for pile in [
        view::BacklogKind::Conflicts,
        view::BacklogKind::Disputes,
        view::BacklogKind::Requests(Queue::Failed),
    ] {
        ensure!(repo.monitor().backlogs()?.iter().any(|backlog| backlog.kind == pile), "a list is empty");
    }
    Ok(())
}

fn pages(repo: &Repo, records: usize) -> Result<Vec<String>> {
    let id = |domain, entity: &str| repo.records(domain).linked("crm", entity).map(|record| record.id);
    let (person, other) = (id("contacts", &format!("C{}", records / 10))?, id("contacts", "C7")?);
    let (account, large) = (id("accounts", "A5")?, id("accounts", "A4")?);
    let entry = repo
        .quarantine()
        .list("contacts", &EntryQuery::default(), &Paging::default())?
        .items
        .swap_remove(0)
        .id;
    let batch = repo.journal().batches(&JournalQuery::default(), &Paging::default())?.items.swap_remove(0).id;
    let (word, first) = (name(records / 2, 50_000), name(records / 2, 500));
    let pages = format!(
        "overview records/contacts records/contacts?sort=_created&down=true records/contacts?sort=_changed&down=true
         records/contacts?q={word} records/contacts?q=example records/contacts?q={first}&sort=last records/contacts?sort=last
         records/contacts?filter=age%3E200 records/contacts?tag=old records/contacts?end_dated=true records/contacts/suggestions?q={word}
         record/{person} record/{large} record/{large}/referrers record/{person}/waits/erp record/{person}/edit record/{large}/end-date
         record/{person}/merge?from={other} record/{account}/merge?from={large} record/{person}/split?link=crm/C{}
         quarantine quarantine/contacts quarantine/contacts?cause=unknown_field quarantine/contacts?field=age entry/{entry}
         waiting/held waiting/pending waiting/failed waiting/conflicts waiting/disputed waiting/queued
         flows flows/erp-contacts flows/erp-contacts?state=deferred subscriptions/register
         cross-references?type=contacts cross-references?type=contacts&to=shop cross-references?type=contacts&id=C7
         load staging/contacts/crm/trial batches batches?outcome=merged batches/{batch} model sources tokens audit",
        records / 10
    );
    Ok(pages.split_whitespace().map(String::from).collect())
}

fn measure(kind: &str, database: &str, records: usize) -> Result<()> {
    let hub = Hub::open(database, Options::default())?;
    hub.repo("companies", Caller::system()).deployer().deploy(PUBLISHER, Deploy::default())?;
    fill(&hub.repo("main", Caller::system()), records)?;
    let (pages, listener, token) = (
        pages(&hub.repo("main", Caller::system()), records)?,
        TcpListener::bind("127.0.0.1:0")?,
        Some(FixedToken::new(TOKEN)),
    );
    let (address, cookie) =
        (listener.local_addr()?, format!("crosstie_session={}", hub.sign_in(TOKEN, token)?));
    thread::spawn(move || crosstie_server::serve(&hub, listener, token));
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
    println!("{kind}, {records} records");
    for page in pages {
        let mut times = Vec::new();
        for _ in 0..TRIES {
            let start = Instant::now();
            let mut response = agent
                .get(format!("http://{address}/console/main/{page}"))
                .header("cookie", &cookie)
                .call()?;
            let text = response.body_mut().read_to_string()?;
            times.push(start.elapsed().as_secs_f64() * 1000.0);
            ensure!(response.status() == 200 || text.contains("records can be sorted"), "{page}: {text}");
        }
        times.sort_by(f64::total_cmp);
        println!("  median {:6.1} ms, slowest {:6.1} ms  {page}", times[TRIES / 2], times[TRIES - 1]);
    }
    Ok(())
}
