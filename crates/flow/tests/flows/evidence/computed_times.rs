//! Times of change that are expressions of a row.

use crosstie_flow::Options;
use serde_json::json;

use crate::support::Scene;

fn people(with: &str) -> Scene {
    let scene = Scene::new();
    scene.deploy(&format!(
        "
domains:
  people: {{fields: {{name: text}}, sources: {{shop: {{}}, ledger: {{}}}}}}
flows:
  people: {{domain: people, with: {{{with}}}}}
"
    ));
    scene
}

fn rows_read(scene: &Scene) -> u64 {
    let report = scene.sync_with(&[], Options::default());
    report.flows.iter().map(|(_, run)| run.counts.read).sum()
}

#[test]
fn since_is_computed_from_a_row_and_sent_through_an_expression() {
    let scene = people(
        r#"connection: shop, get: /people, items: $.items,
           since: {field: "time.fromParts(at)", param: filter, format: "%FT%R", send: "json.encode(['>', since])"}"#,
    );
    let at = json!({"year": 2024, "month": 5, "day": 1, "hour": 10, "minute": 7, "second": 30});
    scene.shop.put("people", json!([{"id": 1, "name": "Ada", "at": at}]));
    scene.sync();
    scene.sync();
    let filters = Vec::from_iter(scene.shop.server.take_calls().iter().map(|call| call.parameter("filter")));
    assert_eq!(filters, [None, Some(r#"[">","2024-05-01T10:06"]"#.into())]);
}

#[test]
fn a_table_passes_on_only_the_rows_whose_computed_time_is_recent() {
    let scene = people(
        r#"connection: ledger, table: person, modified: "Changed (UTC)",
           since: {field: "edited != null ? edited : made"}"#,
    );
    scene.sql(
        r#"CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, made TEXT, edited TEXT, "Changed (UTC)" TEXT);
           INSERT INTO person (name, made) VALUES ('Ada', '2024-05-01 10:00:01'), ('Bo', '2024-05-02 10:00:01')"#,
    );
    assert_eq!([rows_read(&scene), rows_read(&scene)], [2, 1]);
    scene.sql("UPDATE person SET edited = '2024-05-03 10:00:01' WHERE name = 'Ada'");
    assert_eq!([rows_read(&scene), rows_read(&scene)], [2, 1]);
}

#[test]
fn a_computed_modified_tells_an_old_version_from_a_new_one() {
    let scene = Scene::new();
    scene.deploy(
        r#"
flows:
  people:
    from: {connection: shop, get: /people, items: $.items, modified: "time.fromEpoch(meta.ms, 'milliseconds')"}
    to: {connection: erp, create: POST /people, update: "PATCH /people/{id}"}
    cross_references: [{type: person}]
    map: {name: name}
"#,
    );
    for (name, at, expected) in [("Ada", 2000, "Ada"), ("Old", 1000, "Ada"), ("New", 3000, "New")] {
        scene.shop.put("people", json!([{"id": 1, "name": name, "meta": {"ms": at}}]));
        scene.sync();
        assert_eq!(scene.erp.column("people", "name"), [expected]);
    }
}
