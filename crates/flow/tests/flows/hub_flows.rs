//! Hub flows, between a REST shop and a SQLite ledger.

use std::sync::Arc;

use crosstie_flow::Options;
use crosstie_hub::{Between, MessageAction, view::CrossReferenceView};
use crosstie_testkit::{Reply, lose_answer};
use serde_json::json;

use crate::support::{Scene, assert_says, told};

const PERSON: &str =
    "CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, city TEXT, key TEXT, changed TEXT)";

/// People in both systems. The arguments are added to the domain and to each flow's `with`.
fn people(domain: &str, shop: &str, ledger: &str) -> String {
    format!(
        r#"domains:
  people:
    fields: {{name: text, city: text}}
    sources: {{shop: {{channel: changed}}, ledger: {{channel: changed}}}}
    {domain}
flows:
  shop:
    domain: people
    with: {{connection: shop, get: /people, items: $.items, page: {{next_url: $.next}}, create: POST /people,
      update: "PATCH /people/{{id}}", delete: "DELETE /people/{{id}}", {shop}}}
  ledger:
    domain: people
    with: {{connection: ledger, table: person, {ledger}}}
"#
    )
}

fn set_up(scene: Scene, domain: &str, shop: &str, ledger: &str) -> Scene {
    scene.sql(PERSON);
    scene.deploy(&people(domain, shop, ledger));
    scene
}

#[test]
fn an_edit_made_between_the_read_and_the_write_is_kept() {
    Scene::on_each_database(|scene| {
        let scene = set_up(scene, "", r#"reread: "GET /people/{id}""#, "");
        scene.sql("INSERT INTO person (name, city) VALUES ('Ana', 'Lima')");
        scene.sync();
        scene.sql("UPDATE person SET name = 'Anna', city = 'Oslo'");
        // The user gets in just before the write, so that the shop refuses its ETag.
        let edit = format!("{}/people/101", scene.shop.url());
        scene.shop.plant("PATCH", 1, move |carry_out| {
            ureq::patch(&edit).config().proxy(None).build().send(r#"{"city": "Rome"}"#).unwrap();
            carry_out()
        });
        assert_eq!(scene.sync(), "shop: 1 updated; ledger: 1 updated");
        assert_eq!(scene.shop.all("people"), [json!({"name": "Anna", "city": "Rome", "id": "101"})]);
        assert_eq!(scene.rows("SELECT name, city FROM person"), ["Anna|Rome"]);
        assert_eq!(
            scene.repo.records("people").conflicts(&Default::default()).unwrap().items[0].replaced.value,
            "Oslo"
        );
    });
}

#[test]
fn a_row_that_the_database_alters_as_it_stores_it_is_no_edit() {
    let scene = set_up(Scene::new(), "", "", "");
    scene.sql("CREATE TRIGGER shout AFTER INSERT ON person BEGIN UPDATE person SET name = upper(name) WHERE id = new.id; END");
    scene.shop.put("people", json!([{"id": "p1", "name": "Ana"}]));
    assert_eq!([scene.sync(), scene.sync()], ["ledger: 1 created", ""]);
    assert_eq!(
        (scene.shop.column("people", "name"), scene.rows("SELECT name FROM person")),
        (vec!["Ana".into()], vec!["ANA".into()])
    );
}

#[test]
fn fields_map_through_expressions_and_one_that_is_not_mapped_stays_off_the_channel() {
    let scene = Scene::new();
    scene.sql("CREATE TABLE person (id INTEGER PRIMARY KEY, first TEXT, last TEXT)");
    let name =
        r#"{in: 'first + " " + last', out: {first: 'name.split(" ")[0]', last: 'name.split(" ")[1]'}}"#;
    scene.deploy(&format!("{}    fields: {{name: {name}}}", people("", "", "")));
    scene.shop.put("people", json!([{"id": "p1", "name": "Ana Sol", "city": "Lima"}]));
    scene.sql("INSERT INTO person VALUES (1, 'Bo', 'Berg'), (2, 'Cy', NULL)");
    assert_eq!(scene.sync(), "shop: 1 created; ledger: 1 created, 1 failed");
    assert_says(&scene.reason("ledger"), &["cannot be read", "last is empty"]);
    assert_eq!(scene.rows("SELECT * FROM person WHERE id = 3"), ["3|Ana|Sol"]);

    scene.shop.put("people", json!([{"id": "p1", "name": "Ana Sol", "city": "Oslo"}]));
    scene.sql("UPDATE person SET last = 'Young' WHERE id = 2");
    assert_eq!(scene.sync(), "shop: 1 created");
    assert_eq!(scene.shop.column("people", "name"), ["Ana Sol", "Bo Berg", "Cy Young"]);
}

#[test]
fn a_lost_answer_is_settled_by_the_next_read_with_a_rule_with_a_key_or_with_neither() {
    for (rule, key) in [("match: [[name]]", ""), ("", "key_field: key"), ("", "")] {
        let scene = set_up(Scene::new(), rule, key, "");
        scene.sql("INSERT INTO person (name) VALUES ('Ana'), ('Bo')");
        scene.shop.meddle(|call, carry_out| match call.json()["name"].as_str() {
            Some("Ana") => lose_answer(carry_out),
            Some(_) => Reply::Lost,
            None => carry_out(),
        });
        assert_eq!(scene.sync(), "shop: 2 failed");
        scene.shop.heal();
        scene.sql("UPDATE person SET city = 'Lima'");
        assert_eq!(scene.sync(), "shop: 2 created, 1 updated");
        assert_eq!(scene.shop.column("people", "city"), ["Lima"; 2]);
        assert_eq!(scene.rows("SELECT name FROM person"), ["Ana", "Bo"]);
    }
}

#[test]
fn with_neither_a_new_row_that_may_be_the_doubted_create_is_held_until_a_person_says() {
    let scene = set_up(Scene::new(), "", "", "");
    scene.sql("INSERT INTO person (name) VALUES ('Ana')");
    scene.shop.plant("POST", 1, lose_answer);
    scene.sync();
    scene.shop.put("people", json!([{"id": "101", "name": "Anna"}]));
    assert_eq!(scene.sync(), "shop: 1 deferred, 1 failed");
    scene
        .repo
        .flows()
        .act_on_messages(
            "shop",
            &[scene.waiting("shop").remove(0).key],
            &MessageAction::Settle(Some("101".into())),
        )
        .unwrap();
    assert_eq!(scene.sync(), "ledger: 1 updated");
    assert_eq!(scene.rows("SELECT name FROM person"), ["Anna"]);
}

#[test]
fn an_update_with_no_answer_stays_in_flight_so_that_its_echo_undoes_nothing() {
    let scene = set_up(Scene::new(), "", "", "");
    scene.sql("INSERT INTO person (name) VALUES ('one')");
    scene.sync();
    scene.sql("UPDATE person SET name = 'two'");
    scene.shop.plant("PATCH", 9, lose_answer);
    assert_says(&scene.sync(), &["shop: stopped", "no answer"]);
    scene.shop.heal();
    scene.sql("UPDATE person SET name = 'three'");
    scene.sync_with(&["ledger"], Options::default());
    scene.sync();
    assert_eq!(
        (scene.shop.column("people", "name"), scene.rows("SELECT name FROM person")),
        (vec!["three".into()], vec!["three".into()])
    );
}

#[test]
fn a_refused_row_fails_alone_and_each_sync_tries_it_once() {
    let scene = set_up(Scene::new(), "", "", "");
    scene.sql("CREATE UNIQUE INDEX one_a_city ON person (city)");
    scene.shop.put(
        "people",
        json!([{"id": "a", "city": "Lima"}, {"id": "b", "city": "Lima"}, {"id": "c", "city": "Oslo"}]),
    );
    assert_eq!([scene.sync(), scene.sync()], ["ledger: 2 created, 1 failed", "ledger: 1 failed"]);
    assert_says(&scene.reason("ledger"), &["UNIQUE constraint failed: person.city"]);
    scene.sql("DROP INDEX one_a_city");
    assert_eq!(scene.sync(), "ledger: 1 created");
}

#[test]
fn parents_are_created_first_and_deleted_last_even_within_one_table() {
    let scene = Scene::new();
    scene.sql("CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, city INTEGER REFERENCES person)");
    let model = people("", "missing: delete", "")
        .replace("city: text", "city: {type: reference, to: people, enforce_outgoing: true}");
    scene.deploy(&model);
    scene.shop.put(
        "people",
        json!([{"id": "c", "city": "b"}, {"id": "b", "city": "a"}, {"id": "a"}, {"id": "stays"}]),
    );
    assert_eq!(scene.sync(), "ledger: 4 created");
    ["a", "b", "c"].into_iter().for_each(|id| scene.shop.remove("people", id));
    assert_eq!(scene.sync(), "ledger: 3 deleted");
}

#[test]
fn an_id_that_sqlite_gives_out_again_names_the_new_row() {
    let scene = set_up(Scene::new(), "", "missing: delete", "");
    scene.shop.put("people", json!([{"id": "a", "name": "Ana"}, {"id": "b", "name": "Bo"}]));
    scene.sync();
    scene.shop.remove("people", "b");
    scene.sync();
    scene.shop.put("people", json!([{"id": "c", "name": "Cy"}]));
    scene.sync();
    scene.sql("UPDATE person SET city = 'Lima' WHERE id = 2");
    assert_eq!(scene.sync(), "shop: 1 updated");
    assert_eq!(scene.shop.column("people", "city"), ["null", "Lima"]);
}

#[test]
fn most_of_a_table_going_missing_needs_confirming_and_a_few_rows_do_not() {
    let scene = set_up(Scene::new(), "", "", "missing: delete");
    scene.sql("WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 30) INSERT INTO person (name) SELECT i FROM n");
    scene.sync();
    scene.sql("DELETE FROM person WHERE id > 20");
    assert_eq!(scene.sync(), "shop: 10 deleted");
    scene.sql("DELETE FROM person WHERE id > 9");
    assert_says(&scene.sync(), &["11 of the 20", "--allow-mass-delete"]);
    assert_eq!(
        told(&scene.sync_with(&[], Options { allow_mass_delete: true, ..Options::default() })),
        "shop: 11 deleted"
    );
}

#[test]
fn a_row_that_shifting_pages_hide_is_not_taken_for_deleted() {
    let scene = Arc::new(set_up(Scene::new(), "", "missing: delete", ""));
    scene.shop.put("people", (0..6).map(|number| json!({"id": number, "name": number})).collect());
    scene.sync();
    let during = Arc::downgrade(&scene);
    scene.shop.plant("GET", 1, move |carry_out| {
        let first_page = carry_out();
        during.upgrade().unwrap().shop.remove("people", "0");
        first_page
    });
    assert_eq!([scene.sync(), scene.sync()], ["", "ledger: 1 deleted"]);
    assert_eq!(scene.rows("SELECT name FROM person"), ["1", "2", "3", "4", "5"]);
}

#[test]
fn an_incremental_flow_reads_what_changed_and_learns_of_deletes_from_its_deletions() {
    let scene = Scene::new();
    scene.sql("CREATE TABLE gone (person INTEGER)");
    let scene = set_up(
        scene,
        "",
        "",
        "modified: changed, since: {field: changed}, deletions: {table: gone, id: person}",
    );
    scene.sql("INSERT INTO person (name, changed) VALUES ('Ana', '2024-01-01 10:00:00'), ('Bo', '2024-01-01 12:00:00')");
    scene.sql("INSERT INTO person (name, changed) VALUES ('Cy', '2024-01-01T13:59:30+02:00')");
    scene.sync();
    scene.sql("DELETE FROM person WHERE name = 'Bo'; INSERT INTO gone VALUES (2)");
    let report = scene.sync_with(&[], Options::default());
    assert_eq!((told(&report).as_str(), report.flows[1].1.counts.read), ("shop: 1 deleted", 1));
}

#[test]
fn a_source_that_only_receives_is_a_mirror_under_record_ids_or_its_own() {
    for (table, key) in [("id TEXT PRIMARY KEY", ""), ("id INTEGER PRIMARY KEY, key TEXT", "key_field: key")]
    {
        let scene = Scene::new();
        scene.sql(&format!("CREATE TABLE person (name TEXT, city TEXT, {table})"));
        scene.deploy(
            &people("", "deleted: gone", key)
                .replace("ledger: {channel: changed}", "ledger: {channel: full, contributes: false}"),
        );
        for (item, expected) in
            [(json!({"name": "Ana"}), "Ana"), (json!({"name": "Anna"}), "Anna"), (json!({"gone": true}), "")]
        {
            scene.shop.put("people", json!([{"id": "p1", "name": item["name"], "gone": item["gone"]}]));
            scene.sync();
            assert_eq!(scene.rows("SELECT name FROM person").concat(), expected);
        }
    }
}

#[test]
fn imported_ids_link_two_systems_that_no_rule_could() {
    let scene = set_up(Scene::new(), "", "", "");
    scene.shop.put("people", json!([{"id": "p1", "name": "Ana"}]));
    scene.sql("INSERT INTO person (id, city) VALUES (7, 'Lima')");
    let pair = CrossReferenceView { from_id: "p1".into(), id: "7".into(), end_dated: false };
    scene
        .repo
        .cross_references("people", &Between { from: "shop".into(), to: "ledger".into() })
        .add(&[pair])
        .unwrap();
    assert_eq!(scene.sync(), "shop: 1 updated; ledger: 1 updated");
    assert_eq!(scene.rows("SELECT id, name, city FROM person"), ["7|Ana|Lima"]);
}

#[test]
fn a_wrong_column_table_file_or_variable_is_named_before_anything_is_written() {
    for (ledger, words) in [
        ("key_field: kee", ["no column `kee`", "Did you mean `key`?"]),
        ("modified: updated", ["no column `updated`", "id, name, city"]),
        ("query: SELECT * FROM persons", ["no such table: persons", "table or query"]),
    ] {
        let scene = set_up(Scene::new(), "", "", ledger);
        scene.shop.put("people", json!([{"id": "p1"}]));
        assert_says(&scene.sync(), &[words[0], words[1], "shop: stopped: it was not started"]);
        assert!(scene.shop.server.take_calls().is_empty());
    }
    let mut scene = Scene::new();
    scene.deploy(&people("", "", ""));
    scene.environment.remove("SHOP");
    assert_says(&scene.sync(), &["SHOP is not set", "there is no SQLite database"]);
    assert!(!scene.path("ledger.db").exists());
}

#[test]
fn a_dry_run_lists_the_writes_that_the_real_run_then_makes() {
    Scene::on_each_database(|scene| {
        let scene = set_up(scene, "match: [[name]]", "", "");
        scene.shop.put("people", json!([{"id": "p1", "name": "Ana", "city": "Lima"}]));
        scene.sql("INSERT INTO person (name) VALUES ('Ana'), ('Bo')");
        let (report, writes) = scene.dry_run();
        let writes: Vec<_> = writes
            .iter()
            .map(|write| format!("{} {} {}", write.connection, write.op, write.payload))
            .collect();
        assert_eq!(writes, [r#"shop create {"name":"Bo"}"#, r#"ledger update {"city":"Lima"}"#]);
        assert!(scene.shop.server.take_writes().is_empty());
        assert!(scene.repo.flows().list().unwrap().iter().all(|flow| flow.last_run.is_none()));
        assert_eq!(scene.repo.monitor().status().unwrap().domains["people"].records, 0);
        assert_eq!(scene.sync(), told(&report));
    });
}

#[test]
fn files_are_read_by_glob_however_they_were_saved() {
    let scene = Scene::new();
    scene.sql(PERSON);
    scene.write("a.csv", "People, May\n\nID;Full Name;CITY\n1;Ana;Lima\n");
    scene.write("b.jsonl", r#"{"id": 2, "full_name": "Bo"}"#);
    scene.deploy(
        r#"domains: {people: {fields: {name: text, city: text}, sources: {disk: {}, ledger: {channel: changed}}}}
flows:
  drop: {domain: people, with: {connection: disk, file: "[ab].*"}, fields: {name: full_name, city: city}}
  ledger: {domain: people, with: {connection: ledger, table: person, key_field: key}}"#,
    );
    assert_eq!(scene.sync(), "ledger: 2 created");
    assert_eq!(scene.rows("SELECT name, city FROM person"), ["Ana|Lima", "Bo|"]);
    scene.write("a.csv", "id,name,city\n");
    assert_says(&scene.sync(), &["a.csv: line 1", "no column `full_name`"]);
}

#[test]
fn a_created_row_that_the_read_leaves_out_is_not_taken_for_deleted_until_it_is() {
    let scene =
        set_up(Scene::new(), "", "", "missing: delete, query: SELECT * FROM person WHERE city = 'Lima'");
    scene.sql("INSERT INTO person (name, city) VALUES ('Bo', 'Lima')");
    scene.shop.put("people", json!([{"id": "p1", "name": "Ana", "city": "Oslo"}]));
    scene.sync();
    let report = scene.sync_with(&[], Options::default());
    assert_eq!(told(&report), "");
    assert_says(&report.flows[1].1.warnings.concat(), &["does not show rows that it was sent"]);
    scene.sql("DELETE FROM person WHERE name = 'Ana'");
    assert_eq!(scene.sync(), "shop: 1 deleted");
}

#[test]
fn neither_a_field_that_rows_lack_nor_a_null_page_deletes_anything() {
    let scene = set_up(Scene::new(), "", r#"missing: delete, deleted: 'staus != "active"'"#, "");
    scene.shop.put(
        "people",
        (0..4).map(|id| json!({"id": id, "name": id, "city": null, "status": "active"})).collect(),
    );
    let report = scene.sync_with(&[], Options::default());
    assert_eq!(told(&report), "ledger: 4 created");
    assert_says(&report.flows[0].1.warnings.concat(), &["had the field `staus`"]);
    scene.shop.meddle(|call, carry_out| {
        call.parameter("start").map_or_else(carry_out, |_| Reply::ok(json!({"items": null})))
    });
    assert_says(&scene.sync(), &["shop: stopped", "no list at $.items"]);
    assert_eq!(scene.rows("SELECT count(*) FROM person"), ["4"]);
}

#[test]
fn of_two_rows_with_one_id_in_files_only_the_last_is_news() {
    let scene = Scene::new();
    scene.sql(PERSON);
    scene.write("1.csv", "id,name\nA,old\n");
    scene.write("2.csv", "id,name\nA,new\n");
    scene.deploy(
        r#"domains: {people: {fields: {name: text}, sources: {disk: {}, ledger: {channel: changed}}}}
flows:
  drop: {domain: people, with: {connection: disk, file: "*.csv"}}
  ledger: {domain: people, with: {connection: ledger, table: person, key_field: key}}"#,
    );
    scene.sync();
    assert_eq!(scene.rows("SELECT name FROM person"), ["new"]);
    scene.sql("UPDATE person SET name = 'edited'");
    assert_eq!([scene.sync(), scene.sync()], [""; 2]);
}
