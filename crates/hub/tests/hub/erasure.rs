//! After a purge no table holds the values. The tables are read from a backup, cell by cell.

use std::{collections::BTreeSet, fs};

use crosstie_hub::{view::LinkView, *};
use serde_json::json;

use crate::support::*;

const MODEL: &str = "
domains:
  people:
    fields: {name: text, city: text, age: integer}
    match: [[name]]
    sources:
      crm: {channel: changed}
      erp: {channel: changed}
      shop: {channel: full}
      lake: {channel: full, contributes: false}
";

fn holding(hub: &Hub, text: &str) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    hub.back_up(&folder.path().join("copy.db")).unwrap();
    crosstie_testkit::tables_holding(&folder.path().join("copy.db"), text)
}

fn act(repo: &Repo, id: &str, action: RecordAction) -> String {
    repo.stewardship("people").act(id, &action, None).unwrap().id
}

/// Spreads one person's values, which all have "Secret" in them, as far as they go. Returns the record.
fn spread(repo: &Repo) -> String {
    let record_of = |source, entity| send(repo, "people", source, json!([entity])).remove(0).record.unwrap();
    let bystander = record_of("crm", json!({"id": "C1", "name": "Bystander"}));
    let merged = record_of("erp", json!({"id": "E2", "name": "Secret one", "city": "Secret town"}));
    record_of("erp", json!({"id": "E2", "city": "Secret city"}));
    deliver(repo, "people", "lake");
    act(repo, &bystander, RecordAction::Merge { from: merged, version: None });
    deliver(repo, "people", "crm");
    record_of("erp", json!({"id": "E2", "city": "Secret village"}));
    repo.channel("people", "lake").fetch(10).unwrap();
    let moved = vec![LinkView { source: "erp".into(), entity_id: "E2".into() }];
    let id = act(repo, &bystander, RecordAction::Split(moved));
    let twin = record_of("crm", json!({"id": "C3", "name": "Secret twin", "city": "Secret place"}));
    act(repo, &id, RecordAction::Merge { from: twin, version: None });
    act(repo, &id, RecordAction::Edit(entity(json!({"city": "Secret edit"}))));
    repo.channel("people", "shop").fetch(10).unwrap();
    let fetched = repo.channel("people", "erp").fetch(10).unwrap();
    let refuse = |request: &view::RequestView| RequestResult {
        key: request.key.clone(),
        error: Some(format!("refused {}", json!(request.fields))),
        ..RequestResult::default()
    };
    let results = fetched.requests.iter().map(refuse).collect();
    repo.channel("people", "erp")
        .acknowledge(Acknowledgement { delivery: fetched.delivery.unwrap(), results })
        .unwrap();
    let bad = json!([{"id": "E2", "age": "Secret age"}, {"id": "E2", "age": "Secret too"}, {"id": "E4", "name": "Secret one"}]);
    send(repo, "people", "erp", bad);
    let later = || vec![entity(json!({"id": "C3", "age": "Secret later"}))];
    repo.staging("people", "crm")
        .area("trial")
        .add(Submission { entities: later(), ..Submission::default() })
        .unwrap();
    repo.intake("people", "crm").set_state(SourceState::Paused).unwrap();
    enqueue(repo, "people", "crm", later());
    id
}

fn on_each_hub(test: impl Fn(&Hub, &Repo, &str)) {
    on_each_database(|location| {
        let hub = Hub::open(location, Options::default()).unwrap();
        hub.repo("main", Caller::system()).deployer().deploy(MODEL, Deploy::default()).unwrap();
        test(&hub, &hub.repo("main", Caller::system()), location);
        assert_sound(&hub.repo("main", Caller::system()));
    });
}

#[test]
fn a_purge_leaves_the_values_in_no_table_and_in_no_free_page() {
    on_each_hub(|hub, repo, location| {
        let id = spread(repo);
        act(repo, &id, RecordAction::EndDate);
        let tables = ["batch_input", "batch_result", "conflict", "delivery", "entry", "record", "version"];
        assert_eq!(holding(hub, "Secret"), tables.map(String::from).into());
        act(repo, &id, RecordAction::Purge);
        assert_eq!(holding(hub, "Secret"), BTreeSet::new());
        assert_eq!(repo.records("people").linked("crm", "C1").unwrap().fields["name"], "Bystander");
        for file in
            [location.to_string(), format!("{location}-wal")].iter().filter(|_| !location.contains("://"))
        {
            assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains("Secret"), "{file}");
        }
    });
}

#[test]
fn clearing_a_domain_leaves_only_the_batches_that_have_yet_to_be_processed() {
    on_each_hub(|hub, repo, _| {
        spread(repo);
        assert_eq!(repo.stewardship("people").clear().unwrap(), 2);
        assert_eq!(holding(hub, "Secret"), ["batch_input", "batch_result"].map(String::from).into());
        assert_eq!(holding(hub, "Secret one"), BTreeSet::new());
    });
}

#[test]
fn a_purge_follows_entities_that_have_left_copies_that_have_moved_on_and_those_that_name_the_record() {
    on_each_hub(|hub, repo, _| {
        let record_of =
            |source, entities| send(repo, "people", source, entities).pop().unwrap().record.unwrap();
        let bystander = record_of("crm", json!([{"id": "C1", "name": "Bystander"}]));
        let merged = record_of("erp", json!([{"id": "E2", "name": "Secret one", "city": "Secret town"}]));
        act(repo, &bystander, RecordAction::Merge { from: merged, version: None });
        deliver(repo, "people", "crm");
        let link = |source: &str, id: &str| vec![LinkView { source: source.into(), entity_id: id.into() }];
        let id = act(repo, &bystander, RecordAction::Split(link("erp", "E2")));
        // The CRM's copy still holds the town, through another merge and another split.
        let third = record_of("shop", json!([{"id": "S3", "name": "Third"}]));
        act(repo, &third, RecordAction::Merge { from: bystander, version: None });
        act(repo, &third, RecordAction::Split(link("crm", "C1")));

        let twin = json!([{"id": "E4", "name": "Secret twin", "age": "old"}, {"id": "E4", "age": 3}, {"id": "E4", "_op": "delete", "_merged_into": "E2"}]);
        assert_eq!(record_of("erp", twin), id);
        send(repo, "people", "shop", json!([{"id": "S5", "_record": id, "age": "Secret age"}]));
        repo.intake("people", "shop").set_state(SourceState::Paused).unwrap();
        let queued = [
            json!({"id": "S6", "_record": id, "name": "Secret later"}),
            json!({"id": "S3", "_record": id, "age": 50}),
        ];
        enqueue(repo, "people", "shop", queued.map(entity).into());

        act(repo, &id, RecordAction::EndDate);
        act(repo, &id, RecordAction::Purge);
        assert_eq!(holding(hub, "Secret"), BTreeSet::new());
        let deeds =
            hub.audit(&Caller::operator("test"), Some("main"), &AuditQuery::default(), &Paging::default());
        assert_eq!(json!(deeds.unwrap().items[0])["detail"], "shop/S5");
        repo.intake("people", "shop").set_state(SourceState::Active).unwrap();
        repo.work().settle().unwrap();
        assert_eq!(repo.records("people").get(&third, None).unwrap().fields["age"], 50);
    });
}
