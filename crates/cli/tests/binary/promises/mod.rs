//! What must go on working in every later release: the interface, and the databases that earlier ones wrote.

mod command_reference;
mod specimen;

use std::{fs, path::PathBuf};

use rusqlite::Connection;

use crate::support::*;

fn kept(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/kept", name].iter().collect()
}

/// `REWRITE=1` accepts a change, which then shows in review.
#[track_caller]
fn assert_is_as_kept(name: &str, text: &str) {
    if std::env::var_os("REWRITE").is_some() {
        fs::write(kept(name), text).unwrap();
    }
    let before = fs::read_to_string(kept(name)).unwrap();
    let first_change = before.lines().zip(text.lines()).find(|(old, new)| old != new);
    assert!(
        before == text,
        "{name} has changed: {first_change:?}. If that breaks nobody, run with REWRITE=1"
    );
}

#[test]
fn the_commands_and_their_options_are_as_the_manual_lists_them() {
    assert_is_as_kept("../../../../docs/reference/commands.md", &command_reference::page());
}

#[test]
fn the_routes_are_as_kept() {
    let project = Project::on("crosstie.db");
    assert_is_as_kept("openapi.json", &format!("{:#}\n", project.serve().client.ok("GET /openapi.json", "")));
    let routes = crosstie_datahub::routes()
        .map(|(method, path)| format!("{method} /mdm/universes/{{universe}}/{path}\n"));
    assert_is_as_kept("datahub-routes.txt", &routes.collect::<String>());
}

/// A copy of the database that a format's first release wrote. The file itself is never written again.
fn copy_of(format: u32) -> Project {
    let project = Project::empty();
    fs::copy(kept(&format!("format-{format}.db")), project.path("crosstie.db")).unwrap();
    project
}

fn shown(project: &Project) -> String {
    let lines = [
        "status",
        "export people --format jsonl",
        "records list people --end-dated",
        "explain people erp E1",
        "quarantine list people --state all",
        "conflicts list people",
        "staging list people crm",
        "batches",
        "events",
        "audit",
        "token list",
        "flows runs orders",
        "flows items orders",
        "subscriptions",
        "verify",
    ];
    lines.map(|line| format!("$ crosstie {line}\n{}\n", project.run(line))).concat()
}

#[test]
fn the_kept_database_has_every_kind_of_stored_thing() {
    let project = copy_of(1);
    let database = Connection::open(project.path("crosstie.db")).unwrap();
    let mut tables = database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    let tables = tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
    let empty: Vec<_> = tables
        .filter(|table| !database.prepare(&format!("SELECT 1 FROM {table}")).unwrap().exists([]).unwrap())
        .collect();
    assert_eq!(empty, [""; 0]);
}

#[test]
fn a_database_of_format_1_opens_whole_and_its_unfinished_work_goes_on() {
    let project = copy_of(1);
    assert_is_as_kept("format-1.txt", &shown(&project));

    let node = project.serve();
    let status = node.client.ok("GET R/status?wait=true", "");
    assert_eq!(status["domains"]["people"]["pending_references"], 0);
    assert_eq!(node.client.ok("GET S/crm/entities/queued", "")["fields"]["name"], "Queued");
    let in_flight = node.client.ok("POST S/erp/channel/fetch", "");
    node.client.ok("POST S/erp/channel/ack", serde_json::json!({"delivery": in_flight["delivery"]}));
    project.run("staging commit people crm trial");
    project.run("verify");
}

#[test]
fn a_database_of_format_1_moves_to_postgresql() {
    let Some(server) = crosstie_testkit::postgres() else { return };
    let (project, url) = (copy_of(1), server.create_database());
    project.run("backup backup.db");
    project.run(&format!("restore backup.db --db {url}"));
    for line in ["export people --format jsonl", "verify"] {
        assert_eq!(project.run(&format!("{line} --db {url}")), project.run(line));
    }
}

/// The first release kept no index for a similarity. This backup of it has 300 names, which is enough for one to be used.
#[test]
fn a_similarity_finds_the_records_that_the_first_release_stored() {
    let project = Project::empty();
    fs::copy(kept("format-1-similar.db"), project.path("backup.db")).unwrap();
    fs::copy(kept("format-1-similar.db"), project.path("crosstie.db")).unwrap();
    let restored = ["restored.db".into()]
        .into_iter()
        .chain(crosstie_testkit::postgres().map(|server| server.create_database()));
    let restored =
        restored.inspect(|database| drop(project.run(&format!("restore backup.db --db {database}"))));
    project.write("erp.csv", "id,name\nE1,Wilhelmina Fairwether\n");
    for database in restored.chain(["crosstie.db".into()]) {
        assert_says(&project.run(&format!("load people erp erp.csv --db {database}")), &["1 linked"]);
        project.run(&format!("verify --db {database}"));
    }
}
