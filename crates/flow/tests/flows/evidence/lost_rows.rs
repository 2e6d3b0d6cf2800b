//! A row loses its ID while other things happen to its record, and is found again.

use crosstie_hub::RecordAction;

use super::*;

const SHIFT_UP: &str = "UPDATE person SET id = -id; UPDATE person SET id = 1 - id";
const SHIFT_DOWN: &str = "UPDATE person SET id = -id; UPDATE person SET id = -1 - id";

/// The ERP has made these people, so its rows have no keys.
fn synced(names: &[&str]) -> Scene {
    let scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.add("erp", names);
    assert_eq!([scene.sync(), scene.sync()][1], "");
    scene
}

impl Scene {
    /// Those that need a choice stay.
    fn resubmit_what_can_be(&self) {
        for entry in self.entries() {
            self.repo.quarantine().act(&entry.id, &EntryAction::Resubmit(Default::default())).ok();
        }
    }

    fn names(&self, system: &str) -> String {
        self.rows_in(&format!("{system}.db"), "SELECT name FROM person ORDER BY name").join(" ")
    }

    fn link_to_own_record(&self, entry: &EntryView, crm_id: &str) {
        let record = self.repo.records("people").linked("crm", crm_id).unwrap().id;
        self.repo.quarantine().act(&entry.id, &EntryAction::Link(record)).unwrap();
    }
}

#[test]
fn a_stranger_under_the_id_of_a_row_that_is_due_a_delete_is_not_deleted() {
    for domain in [BY_EMAIL, ""] {
        let scene = two_tables(Scene::new(), domain, KEYED);
        scene.add("erp", &["Ada", "Bo"]);
        scene.sync();
        scene.sync();
        scene.erp("UPDATE person SET name = 'Xi', email = 'xi@x' WHERE id = 2");
        scene.crm("DELETE FROM person WHERE name = 'Bo'");
        scene.sync();
        assert_eq!(
            (scene.names("erp"), scene.quarantined()),
            ("Ada Xi".into(), vec!["erp/2 id_reused".into()])
        );
        scene.resubmit_what_can_be();
        assert_eq!(scene.entries().len(), 1);
        scene.resolve_all(&EntryAction::Create);
        scene.sync();
        assert_eq!([scene.names("crm"), scene.names("erp")], ["Ada Xi"; 2]);
    }
}

#[test]
fn a_delete_that_crosses_a_renumbering_or_a_reload_is_not_undone() {
    for change in ["UPDATE person SET id = id + 100", SHIFT_UP, SHIFT_DOWN] {
        let scene = synced(&["Ada", "Bo", "Cy"]);
        scene.erp(change);
        scene.crm("DELETE FROM person WHERE name = 'Bo'");
        for _ in 0..2 {
            scene.sync();
            scene.resubmit_what_can_be();
        }
        scene.sync();
        assert_eq!(scene.names("crm"), "Ada Cy", "{change}");
        assert_eq!(
            Vec::from_iter(scene.entries().iter().map(|entry| entry.cause.code())),
            ["record_end_dated"]
        );
        scene.erp("DELETE FROM person WHERE name = 'Bo'");
        scene.sync();
        assert_eq!((scene.names("erp"), scene.entries().len()), ("Ada Cy".into(), 0));
        scene.erp("INSERT INTO person (id, email, name) VALUES (500, 'bo@x', 'Bo')");
        assert_eq!(scene.sync(), "crm: 1 created", "{change}");
    }
}

#[test]
fn someone_who_was_deleted_everywhere_can_be_entered_again() {
    let scene = synced(&["Ada", "Bo"]);
    scene.crm("DELETE FROM person WHERE name = 'Bo'");
    scene.sync();
    scene.erp("INSERT INTO person (id, email, name) VALUES (7, 'bo@x', 'Bo')");
    assert_eq!((scene.sync(), scene.quarantined()), ("crm: 1 created".into(), vec![]));
}

#[test]
fn a_reload_doubles_nobody_who_has_no_match_key() {
    for (change, gets_new_id) in [(SHIFT_UP, 5), (SHIFT_DOWN, 1)] {
        let scene = synced(&["Ada", "Bo", "Cy", "Di", "Ed"]);
        scene.erp(&format!("UPDATE person SET email = NULL WHERE id IN (3, {gets_new_id})"));
        scene.sync();
        scene.erp(change);
        scene.sync();
        // One at a time, so that a record's create must wait for the entry that holds its row.
        while let Some(entry) = scene.entries().first() {
            scene.repo.quarantine().act(&entry.id, &EntryAction::Resubmit(Default::default())).unwrap();
            scene.sync();
        }
        assert_eq!([scene.names("crm"), scene.names("erp")], ["Ada Bo Cy Di Ed"; 2], "{change}");
    }
}

#[test]
fn a_reload_undoes_no_edit_that_was_made_elsewhere() {
    let scene = synced(&["Ada", "Bo", "Cy"]);
    scene.erp(SHIFT_UP);
    scene.crm("UPDATE person SET name = name || '!'");
    scene.sync();
    scene.resubmit_what_can_be();
    scene.sync();
    assert_eq!((scene.names("erp"), scene.replaced()), ("Ada! Bo! Cy!".into(), vec![]));
}

#[test]
fn a_row_that_is_linked_to_its_old_record_clears_what_its_user_cleared() {
    let scene = synced(&["Ada", "Bo"]);
    scene.erp("UPDATE person SET email = NULL, name = 'Bob' WHERE id = 2");
    scene.erp("INSERT INTO person (email, name) VALUES ('bo@x', 'Di')");
    scene.sync();
    scene.link_to_own_record(&scene.entries()[0], "2");
    scene.resubmit_what_can_be();
    scene.sync();
    assert_eq!(scene.rows_in("crm.db", "SELECT name, email FROM person"), ["Ada|ada@x", "Bob|", "Di|bo@x"]);
}

#[test]
fn resubmitting_a_chain_of_handovers_doubles_nobody() {
    let scene = synced(&["Ada", "Bo", "Cy"]);
    scene.erp("UPDATE person SET name = name || '!', email = CASE id WHEN 1 THEN 'bo@x' WHEN 2 THEN 'cy@x' ELSE 'new@x' END");
    scene.sync();
    scene.resubmit_what_can_be();
    scene.sync();
    assert_eq!(scene.quarantined(), ["erp/1 id_reused", "erp/2 id_reused", "erp/3 id_reused"]);
    for entry in scene.entries() {
        scene.link_to_own_record(&entry, entry.entity_id.as_ref().unwrap());
    }
    scene.sync();
    assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada!, 2 Bo!, 3 Cy!"; 2]);
}

#[test]
fn a_row_with_no_match_key_that_is_edited_in_a_reload_waits_with_the_record_that_it_looks_like() {
    let scene = Scene::new();
    ["crm.db", "erp.db"].iter().for_each(|file| scene.sql_in(file, PERSON));
    scene.deploy(
        &tables_model(BY_EMAIL, KEYED, "channel: changed").replace("name: text", "name: text, changed: text"),
    );
    scene.add("erp", &["Ada", "Bo", "Cy"]);
    scene.erp("UPDATE person SET changed = 'May'; UPDATE person SET email = NULL WHERE id = 3");
    scene.sync();
    scene.erp(&format!("{SHIFT_UP}; UPDATE person SET changed = 'June' WHERE id = 4"));
    scene.erp("UPDATE person SET changed = NULL WHERE name = 'Bo'");
    for _ in 0..2 {
        scene.sync();
        scene.resubmit_what_can_be();
    }
    assert_eq!(
        (scene.names("erp"), scene.quarantined()),
        ("Ada Bo Cy".into(), vec!["erp/4 unknown_origin".into()])
    );
    scene.link_to_own_record(&scene.entries()[0], "3");
    scene.sync();
    assert_eq!(scene.rows_in("crm.db", "SELECT name, changed FROM person"), ["Ada|May", "Bo|", "Cy|June"]);
}

fn with_bosses() -> Scene {
    let scene = Scene::new();
    for file in ["crm.db", "erp.db"] {
        scene.sql_in(
            file,
            "CREATE TABLE person (id INTEGER PRIMARY KEY, email TEXT, name TEXT, key TEXT, boss TEXT)",
        );
    }
    let fields = "name: text, boss: {type: reference, to: people}";
    scene.deploy(&tables_model(BY_EMAIL, KEYED, "channel: changed").replace("name: text", fields));
    scene
}

#[test]
fn rows_with_no_match_key_are_found_again_when_their_parents_have_moved_too() {
    for shift in [1, 2] {
        let scene = with_bosses();
        scene.erp(
            "INSERT INTO person (id, email, name, boss) VALUES (1, 'ada@x', 'Ada', NULL), (2, 'bo@x', 'Bo', NULL),
             (3, 'cy@x', 'Cy', NULL), (4, NULL, 'Till', 1), (5, NULL, 'Desk', 2)",
        );
        assert_eq!([scene.sync(), scene.sync()][1], "");
        let before = scene.rows_in("crm.db", "SELECT id, name, boss FROM person");
        scene.erp(&format!(
            "UPDATE person SET id = -id; UPDATE person SET id = {shift} - id, boss = boss + {shift}"
        ));
        for _ in 0..2 {
            scene.sync();
            scene.resubmit_what_can_be();
        }
        assert_eq!((scene.sync(), scene.quarantined()), (String::new(), vec![]), "{shift}");
        assert_eq!(scene.rows_in("crm.db", "SELECT id, name, boss FROM person"), before);
        assert_eq!(scene.names("erp"), "Ada Bo Cy Desk Till");
    }
}

#[test]
fn references_outlast_a_delete_that_was_carried_out_though_it_failed() {
    let scene = with_bosses();
    scene.erp(
        "INSERT INTO person (id, email, name, boss) VALUES (1, 'ada@x', 'Ada', NULL), (2, 'bo@x', 'Bo', 1)",
    );
    scene.sync();
    let ada = scene.repo.records("people").linked("erp", "1").unwrap().id;
    let act = |action| scene.repo.stewardship("people").act(&ada, &action, None).unwrap();
    scene.erp("CREATE TRIGGER kept BEFORE DELETE ON person BEGIN SELECT raise(ABORT, 'no'); END");
    act(RecordAction::EndDate);
    scene.sync_with(&["erp"], Default::default());
    scene.erp("DROP TRIGGER kept; DELETE FROM person WHERE id = 1; UPDATE person SET boss = NULL");
    act(RecordAction::Restore);
    scene.sync();
    assert_eq!(scene.rows_in("crm.db", "SELECT name, boss FROM person"), ["Ada|", "Bo|1"]);
}

#[test]
fn rows_that_differ_only_in_their_parents_are_not_taken_for_each_other() {
    let scene = with_bosses();
    scene.erp(
        "INSERT INTO person (id, email, name, boss) VALUES (101, 'x@x', 'X', NULL), (102, 'y@x', 'Y', NULL),
         (1, 'ada@x', 'Ada', NULL), (2, NULL, 'Desk', 101), (3, 'bo@x', 'Bo', 101), (4, NULL, 'Desk', 102)",
    );
    scene.sync();
    scene.erp("UPDATE person SET id = -id WHERE id < 100; UPDATE person SET id = 1 - id WHERE id < 0");
    scene.sync();
    scene.crm("UPDATE person SET boss = (SELECT id FROM person WHERE name = 'Y') WHERE name = 'Bo'");
    scene.sync();
    scene.resubmit_what_can_be();
    scene.sync();
    let bosses = scene.rows_in("erp.db", "SELECT id, name, boss FROM person WHERE id < 100");
    assert_eq!(bosses, ["2|Ada|", "3|Desk|101", "4|Bo|102", "5|Desk|102"]);
    assert_eq!((scene.entries().len(), scene.replaced().len()), (0, 0));
}

#[test]
fn a_create_in_doubt_is_not_repeated_with_a_parents_id_that_has_gone_to_another() {
    let scene = Scene::new();
    scene.sql_in("crm.db", "CREATE TABLE person (id INTEGER PRIMARY KEY, email TEXT, boss TEXT)");
    scene.deploy(
        r#"connections:
  crm: {sql: {url: "sqlite:crm.db"}}
  shop: {http: {base_url: "${SHOP}", attempts: 1}}
domains:
  people:
    fields: {email: text, boss: {type: reference, to: people}}
    sources: {crm: {channel: changed}, shop: {channel: changed}}
    match: [[email]]
flows:
  crm: {domain: people, with: {connection: crm, table: person}}
  shop:
    domain: people
    with: {connection: shop, get: /people, items: $.items, create: POST /people, update: "PATCH /people/{id}",
      delete: "DELETE /people/{id}", idempotent: true, missing: delete, key_field: key}
"#,
    );
    scene.crm("INSERT INTO person VALUES (1, 'ada@x', NULL)");
    scene.sync();
    scene.sync();
    scene.crm("INSERT INTO person VALUES (2, 'bo@x', 1)");
    scene.shop.plant("POST", 99, |_| crosstie_testkit::Reply::new(500, "down"));
    scene.sync();
    let id = scene.shop.all("people")[0]["id"].clone();
    scene.shop.contents().table("people").clear();
    scene.shop.put("people", serde_json::json!([{"id": id, "email": "xi@x"}]));
    scene.sync();
    scene.shop.heal();
    scene.sync();
    assert_eq!(scene.quarantined().len(), 1);
    assert!(scene.shop.all("people").iter().all(|row| row["boss"] != id), "{:?}", scene.shop.all("people"));
}
