//! `sync --dry-run` and its report.

use std::fs;

use rusqlite::Connection;
use serde_json::json;

use crate::support::*;

const MODEL: &str = "
domains:
  people:
    fields: {email: text, name: text, pin: {type: text, masked: true}, phone: {type: text, masked: true}}
    match: [[email]]
    prefer: [crm]
    sources: {crm: {channel: changed}, erp: {channel: changed}}
connections: {crm: {sql: {url: 'sqlite:crm.db'}}, erp: {sql: {url: 'sqlite:erp.db'}}}
flows:
  crm-people: {domain: people, with: {connection: crm, table: person}}
  erp-people:
    domain: people
    with: {connection: erp, table: person}
    fields: {email: email, name: name, pin: code, phone: {rows: {table: phone, parent: person}, field: number}}
";

/// Ada is on both sides. Bo has the PIN of the ERP's Zed, and Cy looks like one of the ERP's rows.
fn two_systems() -> Project {
    let project = Project::empty();
    let sql = |file, script| Connection::open(project.path(file)).unwrap().execute_batch(script).unwrap();
    sql(
        "crm.db",
        "CREATE TABLE person (id INTEGER PRIMARY KEY, email TEXT, name TEXT, pin TEXT, phone TEXT);
        INSERT INTO person VALUES (1, 'ada@x', '<script>Ada</script>' || char(27) || '[2J', 'secret-1', 'secret-2'),
            (2, 'bo@x', 'Bo', 'secret-3', NULL), (3, 'cy@x', 'Cy Young', NULL, 'secret-4')",
    );
    sql(
        "erp.db",
        "CREATE TABLE person (id INTEGER PRIMARY KEY, email TEXT, name TEXT, code TEXT UNIQUE);
        CREATE TABLE phone (id INTEGER PRIMARY KEY, person INTEGER, number TEXT);
        INSERT INTO person VALUES (7, 'ada@x', 'Ada Erp', 'secret-5'), (8, 'zed@x', 'Zed', 'secret-3'), (9, NULL, 'CY YOUNG', 'secret-6');
        INSERT INTO phone VALUES (1, 7, 'secret-7'), (2, 9, 'secret-4')",
    );
    project.write("crosstie.yaml", MODEL);
    project.run("apply");
    project
}

/// All that a dry run prints. It must fail, since Bo would.
fn printed(project: &Project, options: &str) -> (String, String) {
    let output = project.command(&format!("sync --dry-run {options}")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_plan_starts_with_counts_and_shows_no_masked_value() {
    let project = two_systems();
    let (text, errors) = printed(&project, "--report plan.html");
    let (page, json) =
        (fs::read_to_string(project.path("plan.html")).unwrap(), printed(&project, "--json").0);
    assert!(
        text.starts_with("Plan: 3 creates, 1 update, 1 failure, 3 conflicts, 2 possible duplicates.\n"),
        "{text}"
    );
    assert_says(
        &text,
        &[
            "erp, by erp-people: 1 to create, 1 to update",
            "erp-people would fail on crm/2: the database would refuse it: `code`",
            r#"people crm/1, erp/7: pin keeps "*****" of crm, and not "*****" of erp"#,
            r#"would update 7 in erp: name "Ada Erp" -> "<script>Ada</script>\u001b[2J", code "*****" -> "*****""#,
            "looks like 9 in erp",
        ],
    );
    assert_says(&page, &["Ada Erp", "&lt;script&gt;Ada", "crm/2", "CY YOUNG", "</html>"]);
    assert!(!page.contains("<script") && !text.contains('\u{1b}'));
    for shown in [&text, &errors, &page, &json] {
        assert!(!shown.contains("secret"), "{shown}");
    }
    let json: serde_json::Value = json.parse().unwrap();
    assert_eq!((&json["conflicts"], json["writes"].as_array().unwrap().len()), (&json!({"people": 3}), 4));
    let synced = project.command("sync").output().unwrap().stdout;
    assert_says(&String::from_utf8(synced).unwrap(), &["3 conflicts in people"]);
}

#[test]
fn a_report_replaces_only_an_earlier_page() {
    let project = two_systems();
    for file in ["crosstie.db", "crosstie.yaml", "erp.db", "."] {
        assert_says(&printed(&project, &format!("--report {file}")).1, &["is not an HTML page"]);
    }
    assert_says(&printed(&project, "--report nowhere/plan.html").1, &["cannot write nowhere/plan.html"]);
    project.write("plan.html", "<!doctype html> earlier");
    printed(&project, "--report plan.html");
    assert_says(&fs::read_to_string(project.path("plan.html")).unwrap(), &["Plan: 3 creates"]);
    assert_says(&project.fail("sync --report plan.html", 2), &["--dry-run"]);
}
