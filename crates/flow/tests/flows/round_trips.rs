//! A run reads the hub's state by sets. A read for each row would be a round trip on PostgreSQL, and changes no
//! result, so only counting shows it.

use crosstie_flow::Options;

use crate::support::{Scene, told};

/// Where the size of rows is not known, a few are read before the rest, so a large set takes a few more calls.
const SPARE_CALLS: u64 = 10;

const TABLES: &str = "
    CREATE TABLE account (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, is_gone BOOLEAN, hub_key TEXT);
    CREATE TABLE contact (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, account INTEGER, is_gone BOOLEAN, hub_key TEXT)";

const CONNECTIONS: &str = "
connections: {crm: {sql: {url: 'sqlite:crm.db'}}, erp: {sql: {url: 'sqlite:erp.db'}}}";

/// What users do in a database before a run, and how that run's report must end. `{N}` is the number of rows.
type Step = (&'static str, &'static str, &'static str);

/// Each contact has an account of its own, so that no read of one serves another.
const CREATES_AND_EDITS: [Step; 4] = [
    (
        "crm.db",
        "WITH RECURSIVE number (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM number WHERE n < 2 * {N})
         INSERT INTO account (id, name) SELECT n, 'account ' || n FROM number;
         INSERT INTO contact (id, name, account) SELECT id, 'contact ' || id, id FROM account WHERE id <= {N}",
        "contacts: {N} created",
    ),
    ("crm.db", "", ""),
    ("crm.db", "UPDATE contact SET name = 'other ' || id", "contacts: {N} updated"),
    ("crm.db", "UPDATE contact SET account = account + {N}", "contacts: {N} updated"),
];

const DELETES_BY_ABSENCE: [Step; 2] = [
    (
        "crm.db",
        "UPDATE contact SET account = account - {N}; DELETE FROM account WHERE id > {N}",
        "erp-accounts: {N} deleted; erp-contacts: {N} updated",
    ),
    (
        "crm.db",
        "DELETE FROM contact; DELETE FROM account",
        "erp-accounts: {N} deleted; erp-contacts: {N} deleted",
    ),
];

fn calls_of_each_run(model: &str, story: &[Step], rows: usize) -> Vec<u64> {
    let (scene, options) = (Scene::new(), Options { allow_mass_delete: true, ..Options::default() });
    scene.sql_in("crm.db", TABLES);
    scene.sql_in("erp.db", TABLES);
    scene.deploy(&format!("{model}{CONNECTIONS}"));
    let calls_of = |&(database, edit, expected): &Step| {
        let [edit, expected] = [edit, expected].map(|text| text.replace("{N}", &rows.to_string()));
        scene.sql_in(database, &edit);
        let before = scene.store.fact_reads().calls;
        let report = told(&scene.runner().sync(&scene.repo, &[], options, &|_| ()).unwrap());
        assert!(report.ends_with(&expected) && report.is_empty() == expected.is_empty(), "{edit}: {report}");
        scene.store.fact_reads().calls - before
    };
    story.iter().map(calls_of).collect()
}

#[track_caller]
fn assert_calls_do_not_grow(model: &str, story: &[&[Step]]) {
    let [few, many] = [20, 200].map(|rows| calls_of_each_run(model, &story.concat(), rows));
    let is_level = few.iter().zip(&many).all(|(&few, &many)| few > 0 && many <= few + SPARE_CALLS);
    assert!(is_level, "{few:?} calls, then {many:?}");
}

fn hub_flows(erp_contributes: bool) -> String {
    let sources =
        format!("{{crm: {{channel: changed}}, erp: {{channel: changed, contributes: {erp_contributes}}}}}");
    let missing = if erp_contributes { ", missing: delete" } else { "" };
    format!(
        "
domains:
  accounts: {{fields: {{name: text}}, match: [[name]], sources: {sources}}}
  contacts:
    fields: {{name: text, account: {{type: reference, to: accounts, required: true}}}}
    match: [[name]]
    sources: {sources}
flows:
  crm-accounts: {{domain: accounts, with: {{connection: crm, table: account, missing: delete}}}}
  crm-contacts: {{domain: contacts, with: {{connection: crm, table: contact, missing: delete}}}}
  erp-accounts: {{domain: accounts, with: {{connection: erp, table: account, key_field: hub_key{missing}}}}}
  erp-contacts: {{domain: contacts, with: {{connection: erp, table: contact, key_field: hub_key{missing}}}}}"
    )
}

#[test]
fn a_two_way_flow_reads_by_sets() {
    let edits_back = ("erp.db", "UPDATE contact SET name = 'third ' || id", "crm-contacts: {N} updated");
    assert_calls_do_not_grow(&hub_flows(true), &[&CREATES_AND_EDITS, &[edits_back], &DELETES_BY_ABSENCE]);
}

#[test]
fn a_mirror_reads_by_sets() {
    assert_calls_do_not_grow(&hub_flows(false), &[&CREATES_AND_EDITS, &DELETES_BY_ABSENCE]);
}

#[test]
fn a_direct_flow_reads_by_sets() {
    let model = "
flows:
  accounts:
    from: {connection: crm, table: account}
    to: {connection: erp, table: account, key_field: hub_key}
    map: {name: name}
    cross_references: [{type: account}]
  contacts:
    from: {connection: crm, table: contact, deleted: is_gone}
    to: {connection: erp, table: contact, key_field: hub_key}
    map: {name: name}
    cross_references:
      - {type: contact}
      - {type: account, source_field: account, filter: exist_only_but_defer, destination_id_field: account}";
    let deletes = ("crm.db", "UPDATE contact SET is_gone = true", "contacts: {N} deleted");
    assert_calls_do_not_grow(model, &[&CREATES_AND_EDITS, &[deletes]]);
}
