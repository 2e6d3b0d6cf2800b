//! Writes a small database with something in every table, for a new format to be kept as.

use std::{fs, sync::Arc};

use crosstie_flow::Runner;
use crosstie_hub::{
    Acknowledgement, Caller, Chunking, Deploy, EntryAction, Hub, NewToken, Options, RecordAction, Repo,
    RequestResult, Submission, view::LinkView,
};
use serde_json::{Value as Json, json};

const PUBLISHER: &str = "domains: {firms: {fields: {name: text}, sources: {chamber: {}}}}";
const MODEL: &str = "
retention: {batches: forever, deliveries: forever, quarantine: forever, events: forever}
domains:
  companies:
    fields: {name: text}
    match: [[name]]
    sources: {crm: {}}
  people:
    fields:
      name: text
      age: integer
      credit: {type: decimal, masked: true}
      active: boolean
      born: date
      seen: datetime
      wakes: time
      tier: {type: enum, values: [gold, silver]}
      company: {type: reference, to: companies, enforce_outgoing: true}
      phones: {type: group, list: true, key: [kind], fields: {kind: text, number: text}}
    match: [[name]]
    rankings: {tier: [erp, crm]}
    sources: {crm: {channel: changed}, erp: {channel: changed}, archive: {channel: full, contributes: false}}
subscriptions:
  register: {publisher: {repo: register}, entities: {firms: {into: companies, action: match}}}
connections: {shop: {files: {}}, books: {files: {}}}
flows:
  orders:
    from: {connection: shop, file: orders.csv}
    to: {connection: books, file: sales.csv}
    cross_references:
      - {type: order}
      - {type: customer, source_field: customer, filter: exist_only_but_defer}
";

fn submission(entities: Json) -> Submission {
    let entities =
        entities.as_array().unwrap().iter().map(|one| one.as_object().unwrap().clone().into()).collect();
    Submission { entities, idempotency_key: None, is_awaited: true }
}

/// The first one's record, or its quarantine entry.
fn send(repo: &Repo, domain: &str, source: &str, entities: Json) -> String {
    let first = repo.intake(domain, source).submit(submission(entities)).unwrap().results.remove(0);
    first.entry.or(first.record).unwrap_or_default()
}

fn fill_with_people(repo: &Repo) {
    let people = |source, entities| send(repo, "people", source, entities);
    let act = |record: &str, action| repo.stewardship("people").act(record, &action, None).unwrap();
    let first = people(
        "crm",
        json!([{
            "id": "C1", "name": "First", "age": 41, "credit": "1.50", "active": true, "born": "1985-02-03", "tier": "silver",
            "seen": "2026-01-02T03:04:05.678Z", "wakes": "06:30", "phones": [{"kind": "work", "number": "555-0101"}],
            "_at": "2026-01-02T00:00:00Z",
        }]),
    );
    people(
        "erp",
        json!([{"id": "E1", "name": "First", "age": 42, "tier": "gold"}, {"id": "gone", "_op": "delete", "_at": "2026-01-03T00:00:00Z"}]),
    );
    let [merged, purged, ended] =
        ["Merged", "Purged", "Ended"].map(|name| people("crm", json!([{"id": name, "name": name}])));
    act(&first, RecordAction::Merge { from: merged, version: None });
    act(&first, RecordAction::Unlink(LinkView { source: "crm".into(), entity_id: "Merged".into() }));
    act(&purged, RecordAction::EndDate);
    act(&purged, RecordAction::Purge);
    act(&ended, RecordAction::EndDate);
    repo.quarantine().act(&people("crm", json!([{"id": "C1", "age": "old"}])), &EntryAction::Reject).unwrap();
    people(
        "crm",
        json!([{"id": "twin", "name": "First"}, {"id": "C2", "name": "Second"}, {"id": "C3", "name": "Third"}]),
    );
    repo.staging("people", "crm")
        .area("trial")
        .add(submission(json!([{"id": "staged", "name": "Staged"}])))
        .unwrap();
    repo.work().settle().unwrap();

    // One request is stored otherwise than it was sent, one fails, and one awaits its link.
    let fetched = repo.channel("people", "erp").fetch(10).unwrap();
    let result =
        |place: usize| RequestResult { key: fetched.requests[place].key.clone(), ..Default::default() };
    let stored = json!({"credit": "2"}).as_object().cloned();
    let results = vec![
        RequestResult { stored, ..result(0) },
        RequestResult { error: Some("refused".into()), ..result(1) },
    ];
    repo.channel("people", "erp")
        .acknowledge(Acknowledgement { delivery: fetched.delivery.clone().unwrap(), results })
        .unwrap();
    people("crm", json!([{"id": "C1", "age": 43}]));
    repo.channel("people", "erp").fetch(10).unwrap();
}

/// No worker runs after this, so all of it stays in the database.
fn leave_work_unfinished(repo: &Repo) {
    send(repo, "people", "crm", (0..4).map(|number| json!({"id": number, "company": "K1"})).collect());
    send(repo, "companies", "crm", json!([{"id": "K1", "name": "Known"}]));
    let queued = submission(json!([{"id": "queued", "name": "Queued"}]));
    repo.intake("people", "crm")
        .submit(Submission { is_awaited: false, idempotency_key: Some("once".into()), ..queued })
        .unwrap();
    repo.flows().store("orders").unwrap().post(vec![json!({"id": "O3", "customer": "1"})]).unwrap();
}

#[test]
#[ignore = "run once for each new format"]
fn write_the_specimen_of_a_new_format() {
    let (folder, target) =
        (tempfile::Builder::new().prefix("specimen").tempdir().unwrap(), super::kept("new-format.db"));
    let chunking = Chunking { cascade: 2, ..Options::default().chunking };
    let hub =
        Hub::open(folder.path().join("hub.db").to_str().unwrap(), Options { chunking, ..Options::default() })
            .unwrap();
    let operator = Arc::new(Caller::operator("operator"));
    let [publisher, repo] = ["register", "main"].map(|name| hub.repo(name, operator.clone()));
    publisher.deployer().deploy(PUBLISHER, Deploy::default()).unwrap();
    send(&publisher, "firms", "chamber", json!([{"id": 1, "name": "Known"}, {"id": 2, "name": "Unknown"}]));
    repo.deployer().in_folder(Some(folder.path())).deploy(MODEL, Deploy::default()).unwrap();
    fs::write(folder.path().join("orders.csv"), "id,customer\nO1,1\nO2,2\n").unwrap();
    let database = folder.path().join("hub.db");
    crate::support::Project::empty()
        .run(&format!("xref set customer shop books 1 B1 --db {}", database.display()));
    Runner::default().sync(&repo, &[], Default::default(), &|_| ()).unwrap();
    fill_with_people(&repo);
    let token: NewToken =
        serde_json::from_value(json!({"name": "desk", "role": "steward", "repo": "main"})).unwrap();
    hub.sign_in(&hub.tokens(&operator).create(&token).unwrap().token.unwrap(), None).unwrap();
    leave_work_unfinished(&repo);
    fs::remove_file(&target).ok();
    hub.back_up(&target).unwrap();
}
