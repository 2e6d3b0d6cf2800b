//! A system's own codes, its stand-ins for empty fields, and constants for new rows.

use crate::support::{Scene, assert_says};

const PERSON: &str =
    "CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, status TEXT, born TEXT, company INT,
    changed TEXT DEFAULT '2020-01-01')";
const CODES: &str = "status: {values: {active: A, trial: A, blocked: [B, X]}}";

/// The `crm` spells everything as the hub does, and the `ledger` has its own ways.
fn deploy(scene: &Scene, with: &str, fields: &str) {
    scene.deploy(&format!(
        "domains:
  people:
    fields: {{name: text, status: text, born: date}}
    match: [[name]]
    sources: {{ledger: {{channel: full}}, crm: {{channel: changed}}}}
connections: {{ledger: {{sql: {{url: 'sqlite:ledger.db'}}}}, crm: {{sql: {{url: 'sqlite:crm.db'}}}}}}
flows:
  crm: {{domain: people, with: {{connection: crm, table: person}}}}
  ledger: {{domain: people, with: {{connection: ledger, table: person, {with}}}, fields: {{'*': same, {fields}}}}}"
    ));
}

fn scene(crm: &str, ledger: &str) -> Scene {
    let scene = Scene::new();
    for (file, rows) in [("crm.db", crm), ("ledger.db", ledger)] {
        scene.sql_in(file, &format!("{PERSON}; INSERT INTO person (name, status) VALUES {rows}"));
    }
    scene
}

fn statuses(scene: &Scene) -> [String; 2] {
    ["crm.db", "ledger.db"]
        .map(|file| scene.rows_in(file, "SELECT status FROM person ORDER BY name").join(" "))
}

#[track_caller]
fn assert_is_settled(scene: &Scene) {
    assert_eq!((scene.sync().as_str(), scene.disagreements("people")), ("", (0, 0)));
}

#[test]
fn a_second_code_stays_and_values_that_share_a_code_are_no_dispute() {
    let scene = scene("('Bo', 'trial'), ('Cy', 'trial')", "('Ada', 'X'), ('Cy', 'A')");
    deploy(&scene, "", CODES);
    scene.sync();
    assert_eq!(statuses(&scene), ["blocked trial trial", "X A A"]);
    scene.sql_in(
        "crm.db",
        "UPDATE person SET born = '1990-01-01'; UPDATE person SET status = 'active' WHERE name = 'Cy'",
    );
    scene.sync();
    scene.sql("UPDATE person SET born = '1991-01-01'");
    scene.sync();
    assert_eq!(statuses(&scene), ["blocked trial active", "X A A"]);
    scene.sql("UPDATE person SET status = iif(status = 'A', 'B', 'A')");
    scene.sync();
    assert_eq!(statuses(&scene), ["active blocked blocked", "A B B"]);
    assert_is_settled(&scene);
}

#[test]
fn an_unknown_code_keeps_back_its_field_alone_until_it_is_listed() {
    let scene = scene("('Ada', 'active')", "('Ada', 'Q7'), ('Bo', 'Q7'), ('Cy', 'Z'), ('Di', 'B')");
    deploy(&scene, "since: {field: changed}", CODES);
    assert_eq!(scene.sync(), "crm: 3 created; ledger: 1 failed");
    assert_says(&scene.reason("ledger"), &["`status`", "`Q7` (2 rows), `Z` (1 row)"]);
    scene.sql_in("crm.db", "UPDATE person SET born = '1990-01-01', status = 'blocked' WHERE name = 'Ada'");
    scene.sync();
    assert_eq!(scene.rows("SELECT status, born FROM person WHERE name = 'Ada'"), ["Q7|1990-01-01"]);

    scene.sql("UPDATE person SET status = 'A', changed = '2021-01-01' WHERE name = 'Cy'");
    scene.sync();
    scene.sync();
    assert_says(&scene.reason("ledger"), &["list: `Q7` (2 rows)."]);

    deploy(&scene, "", &CODES.replace("active: A", "gold: Q7, active: A"));
    scene.sync();
    assert_eq!(statuses(&scene), ["gold gold active blocked", "Q7 Q7 A B"]);
    assert_eq!(scene.sync(), "");
    assert_eq!(scene.disagreements("people"), (1, 0), "Ada's `blocked` is listed");
}

#[test]
fn going_back_from_an_unknown_code_is_an_edit() {
    let scene = scene("('Ada', 'blocked')", "('Ada', 'B')");
    deploy(&scene, "", CODES);
    scene.sync();
    scene.sql("UPDATE person SET status = 'Q7'");
    scene.sync();
    scene.sql_in("crm.db", "UPDATE person SET status = 'active'");
    scene.sync();
    scene.sql("UPDATE person SET status = 'B'");
    scene.sync();
    assert_eq!(statuses(&scene), ["blocked", "B"]);
}

#[test]
fn a_value_with_no_code_fails_alone_after_the_other_fields_have_gone() {
    let scene = scene("('Ada', 'vip')", "('Bo', 'A')");
    deploy(&scene, "", CODES);
    assert_eq!(scene.sync(), "crm: 1 created; ledger: 1 created, 1 failed");
    assert_says(&scene.reason("ledger"), &["`status` is `vip`, which has no code"]);
    scene.sql_in("crm.db", "UPDATE person SET born = '1990-01-01' WHERE name = 'Ada'");
    scene.sync();
    assert_eq!(scene.rows("SELECT status, born FROM person WHERE name = 'Ada'"), ["|1990-01-01"]);
    deploy(&scene, "", &CODES.replace("active: A", "vip: V, active: A"));
    scene.sync();
    assert_eq!(statuses(&scene), ["vip active", "V A"]);
    assert_is_settled(&scene);
}

#[test]
fn a_default_is_written_for_an_empty_field_and_reads_back_as_empty() {
    let scene = scene("('Ada', NULL), ('Bo', 'none')", "('Cy', 'none')");
    scene.sql("UPDATE person SET born = '1900-01-01 00:00:00'");
    deploy(&scene, "on_create: {company: 4}", "status: {default: none}, born: {default: 1900-01-01}");
    scene.sync();
    let rows = "SELECT status, substr(born, 1, 10), company FROM person ORDER BY name";
    assert_eq!(scene.rows(rows), ["none|1900-01-01|4", "none|1900-01-01|4", "none|1900-01-01|"]);
    assert_eq!(scene.rows_in("crm.db", rows), ["||", "none||", "||"]);
    scene.sql("UPDATE person SET company = 5, status = 'new' WHERE name = 'Ada'");
    scene.sync();
    scene.sql_in("crm.db", "UPDATE person SET status = NULL WHERE name = 'Ada'");
    scene.sync();
    assert_eq!(scene.rows(rows)[0], "none|1900-01-01|5");
    assert_is_settled(&scene);
}

#[test]
fn an_empty_cell_can_be_a_code() {
    let scene = scene("('Ada', 'open'), ('Bo', NULL)", "('Cy', NULL), ('Di', 'X')");
    deploy(&scene, "", "status: {values: {open: '', closed: X}}");
    scene.sync();
    assert_eq!(statuses(&scene), ["open  open closed", "   X"]);
    assert_is_settled(&scene);
}
