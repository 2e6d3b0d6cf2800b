//! What restores, purges and clearing do to the systems that flows keep in step.

use crosstie_hub::RecordAction;
use serde_json::json;

use crate::support::{Scene, assert_says};

fn set_up(scene: &Scene, ledger: &str) {
    scene.sql("CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, age INTEGER, key TEXT, active INTEGER DEFAULT 1)");
    scene.deploy(&model(ledger));
    scene.sql("INSERT INTO person (name, age) VALUES ('Secret', 41), ('Ben', 29)");
    scene.sync();
}

fn model(ledger: &str) -> String {
    format!(
        r#"domains:
  people:
    fields: {{name: text, age: integer}}
    match: [[name]]
    sources: {{shop: {{channel: changed}}, ledger: {{channel: changed}}}}
flows:
  shop:
    domain: people
    with: {{connection: shop, get: /people, items: $.items, page: {{next_url: $.next}}, create: POST /people, key_field: key,
      update: "PATCH /people/{{id}}", delete: "DELETE /people/{{id}}", missing: delete}}
  ledger:
    domain: people
    with: {{connection: ledger, table: person, key_field: key, {ledger}}}
"#
    )
}

fn act(scene: &Scene, id: &str, action: RecordAction) {
    scene.repo.stewardship("people").act(id, &action, None).unwrap();
}

fn end_first(scene: &Scene) -> String {
    let id = scene.repo.records("people").linked("ledger", "1").unwrap().id;
    act(scene, &id, RecordAction::EndDate);
    id
}

fn names_in_shop(scene: &Scene) -> serde_json::Value {
    scene.shop.all("people").iter().map(|person| person["name"].clone()).collect()
}

#[test]
fn a_restored_record_is_created_again_where_its_row_was_deleted() {
    let scene = Scene::new();
    set_up(&scene, "missing: delete");
    let id = end_first(&scene);
    assert_eq!(scene.sync(), "shop: 1 deleted; ledger: 1 deleted");
    act(&scene, &id, RecordAction::Restore);
    assert_eq!(scene.sync(), "shop: 1 created; ledger: 1 created");
    assert_eq!(scene.sync(), "");
    assert_eq!(scene.rows("SELECT id, name, age FROM person"), ["2|Ben|29", "3|Secret|41"]);
    assert_eq!(names_in_shop(&scene), json!(["Ben", "Secret"]));
}

#[test]
fn a_deactivated_row_is_reactivated_once_the_flow_says_how() {
    let (scene, deactivating) = (Scene::new(), "deactivate: {active: 0}, deleted: 'active == 0'");
    set_up(&scene, deactivating);
    let id = end_first(&scene);
    scene.sync();
    act(&scene, &id, RecordAction::Restore);
    assert_eq!(scene.sync(), "shop: 1 created; ledger: 1 failed");
    assert_says(&scene.reason("ledger"), &["`reactivate`"]);
    scene.deploy(&model(&format!("{deactivating}, reactivate: {{active: 1}}")));
    assert_eq!(scene.sync(), "ledger: 1 updated");
    assert_eq!(scene.sync(), "");
    assert_eq!(scene.rows("SELECT id, active FROM person"), ["1|1", "2|1"]);
    assert!(!scene.repo.records("people").get(&id, None).unwrap().end_dated);
}

#[test]
fn a_purge_reaches_the_items_and_the_runs_of_flows_and_still_deletes_the_rows() {
    Scene::on_each_database(|scene| {
        set_up(&scene, "missing: delete");
        let orders = r#"
  orders:
    from: {connection: shop, get: /orders, items: $.items, id: id}
    to: {connection: erp, create: POST /orders, update: "PATCH /orders/{id}"}
    cross_references:
      - {type: orders, source_field: id, destination_field: id, created_by_this_flow: true}
      - {type: people, source_field: buyer, destination_field: id, filter: exist_only_but_defer}
"#;
        scene.deploy(&(model("missing: delete").replace("sources: {", "sources: {erp: {}, ") + orders));
        scene.shop.put("orders", json!([{"id": "O1", "buyer": "101", "buyer_name": "Secret", "total": 7}]));
        scene.sync();
        let holding = |name: &str| {
            scene.repo.hub().back_up(&scene.path(name)).unwrap();
            Vec::from_iter(crosstie_testkit::tables_holding(&scene.path(name), "Secret"))
        };
        let id = end_first(&scene);
        assert_eq!(holding("before.db"), ["message", "record", "version"]);
        act(&scene, &id, RecordAction::Purge);
        assert_eq!(holding("after.db"), [""; 0]);
        assert_eq!(scene.waiting("orders")[0].item["total"], 7);
        scene.sync_with(&["shop", "ledger"], Default::default());
        assert_eq!(
            (names_in_shop(&scene), scene.rows("SELECT name FROM person")),
            (json!(["Ben"]), vec!["Ben".into()])
        );
        assert_eq!(holding("later.db"), [""; 0]);
    });
}

#[test]
fn after_a_domain_is_cleared_its_flows_read_everything_again_and_create_nothing() {
    let scene = Scene::new();
    set_up(&scene, "missing: delete");
    scene.repo.stewardship("people").clear().unwrap();
    assert_eq!(scene.sync(), "");
    let status = &scene.repo.monitor().status().unwrap().domains["people"];
    assert_eq!((status.records, status.quarantined, status.sources["shop"].links), (2, 0, 2));
}
