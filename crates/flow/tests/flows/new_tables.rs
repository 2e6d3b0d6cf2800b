//! A mirror that makes its own table.

use crate::{
    databases::{Erp, on_each_erp},
    support::Scene,
};

const FIELDS: &str = "name: text, age: integer, owes: decimal, born: date, seen: datetime, is_vip: boolean";

fn deploy(scene: &Scene, more_fields: &str, with: &str) {
    scene.deploy(&format!(
        "domains:
  people:
    fields: {{{FIELDS}, {more_fields}}}
    sources: {{ledger: {{}}, erp: {{channel: changed, contributes: false}}}}
connections: {{ledger: {{sql: {{url: 'sqlite:ledger.db'}}}}, erp: {{sql: {{url: '${{ERP_DB}}'}}}}}}
flows:
  ledger: {{domain: people, with: {{connection: ledger, table: person, missing: delete}}}}
  erp: {{domain: people, with: {{connection: erp, table: golden, create_table: true, {with}}}}}"
    ));
}

fn ada(scene: &Scene) {
    scene.sql(
        r#"CREATE TABLE person (id INTEGER PRIMARY KEY, name, age, owes, born, seen, is_vip, tags);
        INSERT INTO person VALUES (1, 'Ada 🙂', 36, 1.25, '1990-12-10', '2024-05-01T10:00:00.25Z', 1, '["a", "b"]')"#,
    );
}

fn typed_rows(erp: &Erp) -> Vec<String> {
    erp.rows("SELECT age + 1 FROM golden WHERE is_vip AND owes * 4 = 5 AND born < '1991-01-01' AND seen > '2024-04-30'")
}

#[test]
fn it_makes_typed_columns_and_adds_one_for_a_new_field() {
    on_each_erp(|scene, erp| {
        ada(&scene);
        deploy(&scene, "", "");
        assert_eq!([scene.sync(), scene.sync()], ["erp: 1 created", ""]);
        assert_eq!(typed_rows(&erp), ["37"]);
        deploy(&scene, "tags: {type: text, list: true}", "");
        assert_eq!([scene.sync(), scene.sync()], ["erp: 1 updated", ""]);
        assert_eq!(erp.rows("SELECT tags FROM golden")[0].replace(' ', ""), r#"["a","b"]"#);
        assert_eq!(scene.disagreements("people"), (0, 0));
    });
}

#[test]
fn a_table_that_was_dropped_is_made_and_filled_again() {
    for with in ["", "key_field: hub_key, deactivate: {is_gone: true}, reactivate: {is_gone: false}"] {
        on_each_erp(|scene, erp| {
            ada(&scene);
            deploy(&scene, "", with);
            scene.sync();
            erp.sql(&["DROP TABLE golden"]);
            assert_eq!([scene.sync(), scene.sync()], ["erp: 1 created", ""]);
            assert_eq!(typed_rows(&erp), ["37"]);
        });
    }
}

#[test]
fn a_dry_run_makes_neither_the_table_nor_a_column() {
    on_each_erp(|scene, erp| {
        ada(&scene);
        let dry_run = || crate::support::told(&scene.dry_run().0);
        deploy(&scene, "", "");
        assert_eq!(dry_run(), "erp: 1 created");
        erp.sql(&["CREATE TABLE golden (id VARCHAR(20) PRIMARY KEY, name TEXT)"]);
        assert_eq!(dry_run(), "erp: 1 created");
        erp.sql(&["ALTER TABLE golden ADD COLUMN age INT"]);
        assert_eq!(scene.sync(), "erp: 1 created");
    });
}
