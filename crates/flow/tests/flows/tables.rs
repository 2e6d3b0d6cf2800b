//! Flows over tables: their IDs, their JSON, and what an incremental read must not miss.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use crosstie_hub::{Caller, Hub, Options, Runtime};
use crosstie_model::Moment;
use serde_json::json;

use crate::support::{Scene, assert_says};

const PERSON: &str = "CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, changed TEXT)";

/// People in the `ledger` and in a `crm`. `with` is added to the ledger's endpoint.
fn people(scene: &Scene, fields: &str, with: &str) {
    scene.deploy(&format!(
        "domains:
  people:
    fields: {{{fields}}}
    sources: {{ledger: {{channel: changed, timezone: Europe/Berlin}}, crm: {{channel: changed}}}}
connections: {{ledger: {{sql: {{url: '${{LEDGER}}'}}}}, crm: {{sql: {{url: 'sqlite:crm.db'}}}}}}
flows:
  ledger: {{domain: people, with: {{connection: ledger, table: person, {with}}}}}
  crm: {{domain: people, with: {{connection: crm, table: person, missing: delete}}}}"
    ));
}

fn scene() -> Scene {
    let mut scene = Scene::new();
    scene.set("LEDGER", "sqlite:ledger.db");
    scene.sql_in("crm.db", PERSON);
    scene
}

fn names(scene: &Scene) -> Vec<String> {
    scene.rows_in("crm.db", "SELECT name FROM person ORDER BY name")
}

#[test]
fn a_flow_whose_id_repeats_sends_nothing_though_its_read_would_show_only_one_of_the_two() {
    let scene = scene();
    scene.sql("CREATE TABLE person (id, name, changed); INSERT INTO person VALUES (1, 'Ada', '2020-01-01'), (2, 'Bo', '2021-01-01')");
    people(&scene, "name: text", "since: {field: changed}");
    assert_eq!(scene.sync(), "crm: 2 created");
    scene.sql("INSERT INTO person VALUES ('1', 'Cy', '2022-01-01')");
    assert_says(&scene.sync(), &["ledger: stopped", "2 rows", "`1`"]);
    assert_eq!(names(&scene), ["Ada", "Bo"]);
}

#[test]
fn a_direct_flow_stops_at_a_repeated_subject_unless_it_names_another_id() {
    let scene = Scene::new();
    scene.sql(
        "CREATE TABLE sale (line INTEGER PRIMARY KEY, buyer); INSERT INTO sale VALUES (1, 'ada'), (2, 'ada')",
    );
    let deploy = |from: &str| {
        scene.deploy(&format!(
            "flows:
  buyers:
    from: {{connection: ledger, table: sale, {from}}}
    to: {{connection: erp, create: POST /buyers}}
    map: {{name: buyer}}
    cross_references: [{{type: buyer, source_field: buyer, filter: not_exist_only}}]"
        ))
    };
    deploy("");
    assert_says(&scene.sync(), &["stopped", "`ada`"]);
    assert!(scene.erp.all("buyers").is_empty());
    deploy("id: line");
    assert_eq!(scene.sync(), "buyers: 1 created");
}

#[test]
fn a_padded_id_is_written_back_with_its_padding_and_so_is_a_reference_to_it() {
    let scene = scene();
    scene.sql("CREATE TABLE person (id TEXT PRIMARY KEY, name TEXT, boss TEXT REFERENCES person); INSERT INTO person VALUES (' A1 ', 'Ada', NULL), ('B2', 'Bo', NULL)");
    scene.sql_in("crm.db", "ALTER TABLE person ADD boss INTEGER");
    people(&scene, "name: text, boss: {type: reference, to: people}", "");
    assert_eq!(scene.sync(), "crm: 2 created");
    scene.sql_in(
        "crm.db",
        "UPDATE person SET name = 'Ada L' WHERE id = 1; UPDATE person SET boss = 1 WHERE id = 2",
    );
    assert_eq!(scene.sync(), "ledger: 2 updated");
    assert_eq!(scene.rows("SELECT * FROM person"), [" A1 |Ada L|", "B2|Bo| A1 "]);
    assert_eq!(scene.sync(), "");
}

#[test]
fn two_items_whose_ids_differ_in_case_each_get_a_row_where_the_key_column_ignores_case() {
    let scene = Scene::new();
    scene.sql("CREATE TABLE sale (id INTEGER PRIMARY KEY, ref TEXT COLLATE NOCASE, total)");
    scene.deploy(
        "flows:
  orders:
    from: {connection: shop, get: /orders, items: $.items}
    to: {connection: ledger, table: sale, key_field: ref}
    map: {total: total}
    cross_references: [{type: order}]",
    );
    for id in ["a1", "A1"] {
        scene.shop.put("orders", json!([{"id": id, "total": 5}]));
        assert_eq!(scene.sync(), "orders: 1 created");
    }
}

#[test]
fn the_hours_that_clocks_repeat_and_skip_hide_no_edit() {
    for (first, later) in
        [("2025-10-26 02:50:00", "2025-10-26 02:10:00"), ("2025-03-30 03:00:10", "2025-03-30 01:59:50")]
    {
        let scene = scene();
        scene.sql(&format!("{PERSON}; INSERT INTO person VALUES (1, 'Ada', '{first}')"));
        people(&scene, "name: text", "since: {field: changed}");
        scene.sync();
        scene.sql(&format!("INSERT INTO person VALUES (2, 'Bo', '{later}')"));
        assert_eq!(scene.sync(), "crm: 1 created", "{later}");
    }
}

#[derive(Default)]
struct HoursAhead(AtomicU64);

impl Runtime for HoursAhead {
    fn now(&self) -> Moment {
        let now = Moment(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64);
        now.after(Duration::from_secs(self.0.load(Ordering::SeqCst) * 3600))
    }
}

#[test]
fn a_daily_complete_read_finds_a_row_with_an_old_time_and_deletes_only_if_asked() {
    for (missing, left) in [("", &["Ada", "Bo", "Cy"][..]), ("missing: delete", &["Ada", "Cy"])] {
        let (mut scene, clock) = (scene(), Arc::new(HoursAhead::default()));
        let options = Options { runtime: clock.clone(), ..Options::default() };
        scene.repo = Hub::open(&scene.path("later.db").to_string_lossy(), options)
            .unwrap()
            .repo("main", Caller::system());
        scene.sql(&format!(
            "{PERSON}; INSERT INTO person VALUES (1, 'Ada', '2024-01-01'), (2, 'Bo', '2024-01-01')"
        ));
        people(&scene, "name: text", &format!("since: {{field: changed}}, {missing}"));
        scene.sync();
        scene.sql("DELETE FROM person WHERE id = 2; INSERT INTO person VALUES (3, 'Cy', '2001-01-01')");
        clock.0.store(23, Ordering::SeqCst);
        assert_eq!(scene.sync(), "");
        clock.0.store(25, Ordering::SeqCst);
        scene.sync();
        assert_eq!(names(&scene), left);
    }
}

#[test]
fn text_that_holds_json_goes_into_jsonb_and_its_edits_come_back() {
    let Some(server) = crosstie_testkit::postgres() else { return };
    let (mut scene, url) = (scene(), server.create_database());
    scene.set("LEDGER", &url);
    server.execute_in(&url, "CREATE TABLE person (id SERIAL PRIMARY KEY, name JSONB)");
    scene.sql_in("crm.db", r#"INSERT INTO person (name) VALUES ('{"a":1}')"#);
    people(&scene, "name: text", "");
    assert_eq!([scene.sync(), scene.sync()], ["ledger: 1 created", ""]);
    server.execute_in(&url, r#"UPDATE person SET name = name || '{"b": 2}'"#);
    scene.sync();
    assert_eq!(names(&scene), [r#"{"a":1,"b":2}"#]);
}
