//! Systems that do nothing unusual: they restrict a record, answer late, or keep what others delete.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use crosstie_flow::Options;
use crosstie_hub::{JournalQuery, MessageAction, Paging};
use crosstie_testkit::Reply;
use serde_json::{Value as Json, json};

use crate::support::{Scene, assert_says, told};

const SHOP: &str = r#"connection: shop, get: /people, items: $.items, page: {next_url: $.next}"#;

/// People in the `shop` and in the `ledger`. The settings are added to the two endpoints.
fn people(shop: &str, ledger: &str) -> Scene {
    let scene = Scene::new();
    scene.sql(
        "CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, age, key TEXT, gone INTEGER DEFAULT 0)",
    );
    scene.deploy(&format!(
        r#"domains:
  people:
    fields: {{name: text, age: integer}}
    sources: {{shop: {{channel: changed}}, ledger: {{channel: changed}}}}
flows:
  shop: {{domain: people, with: {{{SHOP}, create: POST /people, update: "PATCH /people/{{id}}", {shop}}}}}
  ledger: {{domain: people, with: {{connection: ledger, table: person, key_field: key, {ledger}}}}}"#
    ));
    scene
}

fn numbered(count: usize) -> Json {
    (1..=count).map(|id| json!({"id": id.to_string(), "name": format!("N{id}")})).collect()
}

#[test]
fn a_403_about_one_record_fails_that_alone_and_it_can_be_dropped() {
    let scene = people("", "");
    scene.shop.put("people", numbered(3));
    scene.sync();
    scene.shop.meddle(|call, carry_out| match (call.method.as_str(), call.path()) {
        ("PATCH", "/people/1") => Reply::new(403, json!({"error": "this record is restricted"})),
        _ => carry_out(),
    });
    scene.sql("UPDATE person SET age = 30");
    assert_eq!(scene.sync(), "shop: 2 updated, 1 failed");
    assert_says(&scene.reason("shop"), &["403", "restricted"]);
    scene
        .repo
        .flows()
        .act_on_messages("shop", &[scene.waiting("shop").remove(0).key], &MessageAction::Drop)
        .unwrap();
    assert_eq!(scene.sync(), "");
}

#[test]
fn a_403_for_everything_stops_the_flow_and_loses_nothing() {
    let scene = people("", "");
    scene.sql("WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 70) INSERT INTO person (name) SELECT i FROM n");
    scene.shop.plant("POST", usize::MAX, |_| Reply::new(403, ""));
    assert_says(&scene.sync(), &["stopped", "403", "auth"]);
    assert_eq!(scene.shop.server.take_writes().len(), 50);
    scene.shop.heal();
    assert_eq!(scene.sync(), "shop: 70 created");
}

#[test]
fn restricted_items_that_are_tried_again_stop_no_flow() {
    let scene = Scene::new();
    scene.sql(
        "CREATE TABLE sale AS WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 70) SELECT id FROM n",
    );
    scene.deploy(
        "flows: {sales: {from: {connection: ledger, table: sale}, to: {connection: shop, create: POST /orders}, \
         map: {number: id}, cross_references: [{type: order, filter: not_exist_only}]}}",
    );
    scene.shop.plant("POST", usize::MAX, |_| Reply::new(403, ""));
    assert_says(&scene.sync(), &["stopped"]);
    assert_eq!(scene.sync(), "sales: 70 failed");
}

#[test]
fn the_late_echo_of_a_failed_update_undoes_no_later_edit() {
    for later in ["Carla", "N1"] {
        let scene = people("", "");
        scene.shop.put("people", numbered(1));
        scene.sync();
        scene.sql("UPDATE person SET name = 'Bertha'");
        scene.shop.plant("PATCH", usize::MAX, |_| Reply::new(500, ""));
        assert_says(&scene.sync(), &["1 failed"]);
        scene.shop.heal();
        scene.sql(&format!("UPDATE person SET name = '{later}'"));
        scene.sync_with(&["ledger"], Options::default());
        scene.shop.put("people", json!([{"id": "1", "name": "Bertha"}]));
        scene.sync();
        assert_eq!(scene.shop.column("people", "name"), [later]);
        assert_eq!(scene.rows("SELECT name FROM person"), [later]);
        assert_eq!(
            scene.repo.records("people").conflicts(&Paging::all()).unwrap().items[0].replaced.value,
            "Bertha"
        );
    }
}

#[test]
fn an_update_that_timed_out_and_lands_after_a_later_one_undoes_nothing() {
    // Its second try is answered, or it stays in flight for the next run.
    for timeouts in [1, 2] {
        let scene = people("", "");
        scene.shop.put("people", numbered(1));
        scene.sync();
        scene.shop.plant("PATCH", timeouts, |_| Reply::new(504, ""));
        for name in ["Bertha", "Carla"] {
            scene.sql(&format!("UPDATE person SET name = '{name}'"));
            scene.sync();
        }
        assert_eq!(scene.shop.column("people", "name"), ["Carla"]);
        scene.shop.put("people", json!([{"id": "1", "name": "Bertha"}]));
        assert_eq!(scene.sync(), "shop: 1 updated");
        assert_eq!(scene.shop.column("people", "name"), ["Carla"]);
        assert_eq!(
            scene.repo.records("people").conflicts(&Paging::all()).unwrap().items[0].replaced.value,
            "Bertha"
        );
    }
}

const CALLS: &str =
    r#"connection: shop, create: POST /people, update: "PATCH /people/{id}", deactivate: {active: false}"#;
const LEDGER: &str = "connection: ledger, table: person, deleted: name == 'Gone'";

fn mirrored_model() -> String {
    format!(
        "domains: {{people: {{fields: {{name: text}}, sources: {{ledger: {{}}, shop: {{channel: changed, contributes: false}}}}}}}}
flows: {{ledger: {{domain: people, with: {{{LEDGER}}}}}, shop: {{domain: people, with: {{{CALLS}, key_field: key}}}}}}"
    )
}

fn direct_model() -> String {
    format!(
        r#"flows:
  shop: {{from: {{{LEDGER}}}, to: {{{CALLS}}}, when: "name != 'Hidden'", map: {{name: name}}, cross_references: [{{type: person}}]}}"#
    )
}

/// The ledger's one person has been sent to a shop that is never read.
fn ada_in_an_unread_shop(model: &str) -> Scene {
    let scene = Scene::new();
    scene.sql("CREATE TABLE person AS SELECT 1 AS id, 'Ada' AS name");
    scene.deploy(model);
    scene.sync();
    scene
}

fn rename(scene: &Scene, name: &str) -> String {
    scene.sql(&format!("UPDATE person SET name = '{name}'"));
    scene.sync()
}

#[test]
fn a_delete_waits_while_an_update_that_timed_out_may_undo_it() {
    for model in [mirrored_model(), direct_model()] {
        let scene = ada_in_an_unread_shop(&model);
        scene.shop.plant("PATCH", 1, |_| Reply::new(504, ""));
        rename(&scene, "Bertha");
        assert!(!rename(&scene, "Gone").contains("shop: 1 deleted"));
        scene.wait_minutes(5);
        assert_eq!(scene.sync(), "shop: 1 deleted");
        assert_eq!(scene.shop.contents().table("people")[0]["active"], false);
    }
}

#[test]
fn an_item_that_is_no_longer_to_be_sent_still_mends_what_a_late_update_undid() {
    let scene = ada_in_an_unread_shop(&direct_model());
    scene.shop.plant("PATCH", 1, |_| Reply::new(504, ""));
    ["Bertha", "Carla", "Hidden"].iter().for_each(|name| drop(rename(&scene, name)));
    scene.shop.contents().table("people")[0]["name"] = json!("Bertha");
    scene.wait_minutes(5);
    scene.sync();
    assert_eq!(scene.shop.column("people", "name"), ["Carla"]);
}

#[test]
fn a_refused_version_that_its_source_has_taken_back_is_not_sent_after_a_late_update() {
    let scene = ada_in_an_unread_shop(&direct_model());
    scene.shop.plant("PATCH", 1, |_| Reply::new(504, ""));
    rename(&scene, "Bertha");
    scene.shop.plant("PATCH", 1, |_| Reply::new(422, ""));
    assert_says(&rename(&scene, "Carla"), &["1 failed"]);
    rename(&scene, "Bertha");
    assert_eq!(scene.shop.column("people", "name"), ["Bertha"]);
}

#[test]
fn where_no_read_would_show_such_an_update_the_later_one_is_sent_again() {
    for model in [mirrored_model(), direct_model()] {
        let scene = ada_in_an_unread_shop(&model);
        scene.shop.plant("PATCH", 1, |_| Reply::new(504, ""));
        for name in ["Bertha", "Carla"] {
            assert_says(&rename(&scene, name), &["1 updated"]);
        }
        scene.shop.contents().table("people")[0]["name"] = json!("Bertha");
        assert!(!scene.sync().contains("updated"));
        scene.wait_minutes(5);
        assert_eq!([scene.sync(), scene.sync()], ["shop: 1 updated", ""]);
        assert_eq!(scene.shop.column("people", "name"), ["Carla"]);
        let updates =
            scene.shop.server.take_calls().into_iter().filter(|call| call.line().starts_with("PATCH"));
        let keys = Vec::from_iter(updates.map(|call| call.header("idempotency-key").unwrap().to_string()));
        assert_ne!(keys[keys.len() - 1], keys[keys.len() - 2], "a server would take it for a repeat");
    }
}

#[test]
fn creates_wait_for_a_second_read_if_the_first_may_have_failed() {
    let scene = people("", "");
    scene.sql("INSERT INTO person (name) VALUES ('Ada')");
    scene.shop.meddle(|call, carry_out| match (call.method.as_str(), call.parameter("from")) {
        ("GET", None) => Reply::new(200, json!({"items": numbered(2), "next": "/people?from=2"})),
        ("GET", _) => Reply::new(204, ""),
        _ => carry_out(),
    });
    assert_eq!([scene.sync(), scene.sync()], ["ledger: 2 created", "shop: 1 created"]);
}

#[test]
fn a_row_that_the_hubs_own_update_takes_out_of_a_query_is_not_deleted() {
    let scene = people("", r#"missing: delete, query: "SELECT * FROM person WHERE age IS NULL""#);
    scene.shop.put("people", numbered(2));
    scene.sync();
    scene.sync();
    for age in [30, 31] {
        scene.shop.put("people", json!([{"id": "1", "name": "N1", "age": age}]));
        assert_eq!([scene.sync(), scene.sync()], ["ledger: 1 updated", ""]);
    }
    assert_eq!(
        scene.repo.records("people").list(&Default::default(), &Paging::all()).unwrap().items.len(),
        2
    );
}

#[test]
fn a_value_whose_write_failed_is_an_edit_once_a_read_has_not_shown_it() {
    let scene = people("", "");
    scene.shop.put("people", numbered(1));
    scene.sync();
    scene.sql("UPDATE person SET name = 'Bertha'");
    scene.shop.plant("PATCH", usize::MAX, |_| Reply::new(503, ""));
    scene.sync();
    scene.shop.heal();
    scene.sql("UPDATE person SET name = 'N1'");
    scene.sync();
    scene.shop.put("people", json!([{"id": "1", "name": "Bertha"}]));
    assert_eq!(scene.sync(), "ledger: 1 updated");
}

#[test]
fn a_rate_holds_from_one_run_to_the_next() {
    let (scene, times) = (Scene::new(), Arc::new(Mutex::new(Vec::new())));
    scene.deploy(&format!(
        "connections: {{shop: {{http: {{base_url: '${{SHOP}}', rate: 1/1s}}}}}}
domains: {{people: {{fields: {{name: text}}, sources: {{shop: {{}}}}}}}}
flows: {{shop: {{domain: people, with: {{{SHOP}}}}}}}"
    ));
    let (began, noted) = (Instant::now(), times.clone());
    scene.shop.meddle(move |_, carry_out| {
        noted.lock().unwrap().push(began.elapsed());
        carry_out()
    });
    (0..3).for_each(|_| drop(scene.sync()));
    assert!(times.lock().unwrap()[2] >= Duration::from_secs(2), "{times:?}");
}

#[test]
fn a_put_that_is_said_to_be_partial_draws_no_warning() {
    let warns = |with: &str| {
        let warnings = Scene::new().deploy(&format!(
            r#"domains: {{people: {{fields: {{name: text}}, sources: {{shop: {{channel: changed}}}}}}}}
flows: {{shop: {{domain: people, with: {{{SHOP}, create: POST /people, update: "PUT /people/{{id}}", {with}}}}}}}"#
        ));
        warnings.iter().any(|warning| warning.contains("without merge"))
    };
    assert!(warns("") && !warns("partial_updates: true"));
}

#[test]
fn rows_that_are_only_read_again_fill_no_list_of_batches() {
    let scene = people("", "deleted: 'gone == 1'");
    scene.sql("INSERT INTO person (name, age, gone) VALUES ('Ada', 30, 0), ('Bo', 'old', 0), ('Cy', 5, 0), ('Di', 5, 1)");
    scene.sync();
    scene.sql("UPDATE person SET gone = 1 WHERE name = 'Cy'");
    let batches_after = |runs| {
        (0..runs).for_each(|_| drop(scene.sync()));
        scene.repo.journal().batches(&JournalQuery::default(), &Paging::all()).unwrap().items.len()
    };
    assert_eq!(batches_after(3), batches_after(3));
    assert_eq!(scene.sync_with(&["ledger"], Options::default()).flows[0].1.counts.read, 4);
    scene.sql("UPDATE person SET age = 70 WHERE name = 'Bo'");
    scene.sync();
    assert_eq!(scene.shop.column("people", "name")[2], "Bo");
}

/// Products in the `shop` and the `ledger`, and the shop's orders for them.
fn orders(ledger: &str, to: &str) -> Scene {
    let scene = Scene::new();
    scene.sql(
        "CREATE TABLE product (id INTEGER PRIMARY KEY, name TEXT, kind TEXT NOT NULL);
         CREATE TABLE sale (id INTEGER PRIMARY KEY, ref TEXT, product INTEGER)",
    );
    scene.deploy(&format!(
        r#"domains:
  products:
    fields: {{name: text, kind: text}}
    sources: {{shop: {{}}, ledger: {{channel: changed, {ledger}}}}}
flows:
  shop: {{domain: products, with: {{connection: shop, get: /products, items: $.items, missing: delete}}}}
  ledger:
    domain: products
    with: {{connection: ledger, table: product, missing: delete}}
    fields: {{name: name, kind: {{field: kind, out: 'kind == null ? "goods" : kind'}}}}
  orders:
    from: {{connection: shop, get: /orders, items: $.items}}
    to: {{connection: ledger, table: sale, key_field: ref, {to}}}
    map: {{product: product}}
    cross_references:
      - {{type: order}}
      - {{type: products, source_field: sku, filter: exist_only_but_defer, destination_id_field: product}}"#
    ));
    scene
        .shop
        .put("products", json!([{"id": "p1", "name": "Mug"}, {"id": "p2", "name": "Cap", "kind": "wear"}]));
    scene
}

#[test]
fn out_gives_an_empty_field_its_value_in_a_create() {
    let scene = orders("", "");
    assert_eq!(scene.sync(), "ledger: 2 created");
    assert_eq!(scene.rows("SELECT name, kind FROM product"), ["Mug|goods", "Cap|wear"]);
}

#[test]
fn an_order_for_a_deleted_product_goes_where_the_product_is_kept() {
    for (ledger, sales) in [("deletes: false", &["o1|1"][..]), ("", &[])] {
        let scene = orders(ledger, "");
        scene.sync();
        scene.shop.remove("products", "p1");
        scene.shop.put("orders", json!([{"id": "o1", "sku": "p1"}]));
        scene.sync();
        assert_eq!(scene.rows("SELECT ref, product FROM sale"), sales);
    }
}

#[test]
fn an_order_waits_if_the_kept_product_has_since_been_deleted_there_too() {
    let scene = orders("deletes: false", "");
    scene.sync();
    scene.shop.remove("products", "p1");
    scene.sync();
    scene.sql("DELETE FROM product WHERE name = 'Mug'");
    scene.sync();
    scene.shop.put("orders", json!([{"id": "o1", "sku": "p1"}]));
    assert_eq!(scene.sync(), "orders: 1 deferred");
}

#[test]
fn a_dry_run_looks_up_a_child_of_a_new_parent() {
    let scene = orders("", "find: [product]");
    scene.shop.put("orders", json!([{"id": "o1", "sku": "p1"}]));
    let (report, planned) = scene.dry_run();
    assert_eq!(told(&report), "ledger: 2 created; orders: 1 created");
    assert_eq!(planned[2].payload["product"], "(new 1)");
}

#[test]
fn a_files_fault_names_the_flows_key_and_not_a_flag() {
    let scene = Scene::new();
    std::fs::write(scene.path("people.csv"), b"id,name\n1,Jos\xe9\n").unwrap();
    scene.deploy(
        "domains: {people: {fields: {name: text}, sources: {disk: {}}}}
flows: {disk: {domain: people, with: {connection: disk, file: people.csv}}}",
    );
    let told = scene.sync();
    assert!(told.contains("encoding: ") && !told.contains("--"), "{told}");
}
