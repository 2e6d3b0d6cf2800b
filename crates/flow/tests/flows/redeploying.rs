//! What a flow has kept, when the model changes.

use crosstie_hub::Deploy;

use crate::support::{Scene, assert_says};

const SYSTEMS: &str = r#"connections:
  ledger: {sql: {url: "sqlite:ledger.db"}}
  mirror: {sql: {url: "sqlite:ledger.db"}}
  disk: {files: {}}
domains:
  people:
    fields: {name: text, city: text}
    sources: {ledger: {}, mirror: {channel: changed, contributes: false}}
flows:
"#;
const LEDGER: &str = "{domain: people, with: {connection: ledger, table: person, missing: delete}}";
const MIRROR: &str = "{domain: people, with: {connection: mirror, table: copy, key_field: key}}";

fn losses(scene: &Scene, model: &str) -> Vec<String> {
    scene.repo.deployer().deploy(model, Deploy { dry_run: true, ..Deploy::default() }).unwrap().losses
}

fn set_up(scene: &Scene) {
    scene.sql(
        "CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
         CREATE TABLE copy (id INTEGER PRIMARY KEY, name TEXT, city TEXT, key TEXT);
         INSERT INTO person (name) VALUES ('Ana'), ('Ben');",
    );
}

#[test]
fn a_renamed_flow_keeps_the_ids_that_it_has_learned_and_a_removed_one_counts_them() {
    Scene::on_each_database(|scene| {
        set_up(&scene);
        scene.deploy(&format!("{SYSTEMS}  a: {LEDGER}\n  b: {MIRROR}"));
        scene.sync();
        let [lost] = &losses(&scene, &format!("{SYSTEMS}  a: {LEDGER}"))[..] else { panic!() };
        assert_says(lost, &["flow b", "IDs", "(2)"]);

        scene.deploy(&format!("{SYSTEMS}  b: {LEDGER}\n  a: {MIRROR}"));
        scene.deploy(&format!("{SYSTEMS}  b: {LEDGER}\n  c: {MIRROR}"));
        scene.sql("UPDATE person SET name = 'Anna' WHERE id = 1; DELETE FROM person WHERE id = 2");
        assert_eq!(scene.sync(), "c: 1 updated, 1 deleted");
        assert_eq!(scene.rows("SELECT name FROM copy"), ["Anna"]);
    });
}

#[test]
fn a_renamed_direct_flow_sends_nothing_again() {
    let scene = Scene::new();
    set_up(&scene);
    let flow = |name: &str, file: &str| {
        format!(
            "{SYSTEMS}  {name}: {{from: {{connection: ledger, table: person}}, to: {{connection: disk, file: {file}}}}}"
        )
    };
    scene.deploy(&flow("old", "a.csv"));
    assert_eq!(scene.sync(), "old: 2 created");
    assert_says(&losses(&scene, &flow("new", "b.csv"))[0], &["flow old", "send its items again (2)"]);
    scene.deploy(&flow("new", "a.csv"));
    assert_eq!(scene.sync(), "");
}

#[test]
fn two_fields_may_not_write_one_key() {
    let scene = Scene::new();
    let plan = |fields: &str| {
        let model = format!(
            r#"connections: {{shop: {{http: {{base_url: "${{SHOP}}"}}}}}}
domains: {{people: {{fields: {{name: text, city: text}}, sources: {{shop: {{channel: changed, deletes: false}}}}}}}}
flows:
  shop:
    domain: people
    with: {{connection: shop, get: /people, create: POST /people, update: "PATCH /people/{{id}}"}}
    fields: {fields}"#
        );
        scene
            .repo
            .deployer()
            .deploy(&model, Deploy { dry_run: true, ..Deploy::default() })
            .map(drop)
            .map_err(|error| error.to_string())
    };
    for fields in ["{name: a, city: a}", "{name: a.b, city: a}", "{name: {out: {a: '[name]'}}, city: a.b}"] {
        assert_says(&plan(fields).unwrap_err(), &["`name` and `city` both write"]);
    }
    assert_eq!(plan("{name: a.b, city: a.c}"), Ok(()));
    assert_eq!(plan("{name: {out: {a: name, kind: '1'}}, city: {out: {b: city, kind: '1'}}}"), Ok(()));
}
