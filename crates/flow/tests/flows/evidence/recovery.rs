//! A hub that is restored from a backup, or made anew, meets the rows that it made before.

use crosstie_hub::{Caller, EntryAction, Hub, RecordAction, RecordQuery, view::LinkView};

use super::*;
use crate::support::assert_says;

impl Scene {
    fn start_hub(&mut self, file: &str) -> Hub {
        let hub = Hub::open(&self.path(file).to_string_lossy(), Default::default()).unwrap();
        self.repo = hub.repo("main", Caller::system());
        hub
    }

    /// Ada is synced before the backup, Cy and then Bo after it, and they are read again in the other order.
    fn lose_two_people(&mut self) {
        self.add("crm", &["Ada"]);
        self.sync();
        self.repo.hub().back_up(&self.path("backup.db")).unwrap();
        for row in ["9, 'cy@x', 'Cy'", "5, 'bo@x', 'Bo'"] {
            self.crm(&format!("INSERT INTO person (id, email, name) VALUES ({row})"));
            self.sync();
        }
        self.start_hub("restored.db").restore(&self.path("backup.db")).unwrap();
    }

    fn link_to_candidates(&self) {
        for entry in self.entries() {
            let [record] = &entry.candidates[..] else { panic!("not one candidate: {entry:?}") };
            self.repo.quarantine().act(&entry.id, &EntryAction::Link(record.clone())).unwrap();
        }
    }

    #[track_caller]
    fn assert_goes_on(&self) {
        self.crm("UPDATE person SET name = 'Bo King' WHERE id = 5");
        assert_eq!(self.sync(), "erp: 1 updated");
        assert_eq!(self.people("erp"), "1 Ada, 2 Cy, 3 Bo King");
    }
}

#[test]
fn with_a_match_rule_a_restored_hub_finds_its_rows_by_itself() {
    let mut scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.lose_two_people();
    assert_eq!((scene.sync(), scene.quarantined()), (String::new(), vec![]));
    scene.assert_goes_on();
    let query = RecordQuery { q: Some("king".into()), ..RecordQuery::default() };
    let found = scene.repo.records("people").list(&query, &Paging::all()).unwrap().items;
    assert_eq!(found.len(), 1);
    assert!(!scene.rows_in("erp.db", "SELECT key FROM person").contains(&found[0].id));
}

#[test]
fn the_copy_may_be_read_before_its_original() {
    let mut scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.add("erp", &["Ada"]);
    scene.sync();
    scene.start_hub("new.db");
    scene.deploy(&tables_model(BY_EMAIL, KEYED, "channel: changed"));
    assert_eq!((scene.sync(), scene.quarantined()), (String::new(), vec![]));
}

#[test]
fn with_only_keys_its_rows_wait_and_hold_the_creates_that_look_like_them_while_the_rest_go_on() {
    let mut scene = two_tables(Scene::new(), "", KEYED);
    scene.lose_two_people();
    assert_eq!([scene.sync(), scene.sync()], ["erp: 2 deferred"; 2]);
    assert_eq!(scene.quarantined(), ["erp/2 unknown_origin", "erp/3 unknown_origin"]);
    scene.add("crm", &["Di"]);
    assert_eq!(scene.sync(), "erp: 1 created, 2 deferred");
    scene.link_to_candidates();
    assert_eq!((scene.sync(), scene.people("erp")), (String::new(), "1 Ada, 2 Cy, 3 Bo, 4 Di".into()));
}

#[test]
fn with_neither_keys_nor_a_rule_every_row_that_is_new_since_the_backup_waits() {
    let mut scene = two_tables(Scene::new(), "", "");
    scene.lose_two_people();
    assert_eq!([scene.sync(), scene.sync()], [""; 2]);
    assert_eq!(scene.entries().len(), 4);
    for entry in scene.entries().iter().filter(|entry| entry.source == "crm") {
        scene.repo.quarantine().act(&entry.id, &EntryAction::Create).unwrap();
    }
    assert_eq!(scene.sync(), "erp: 2 deferred");
    scene.link_to_candidates();
    scene.assert_goes_on();
}

#[test]
fn a_database_file_that_is_put_back_by_hand_swaps_nobody() {
    let mut scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.sql_in("crosstie.db", &format!("VACUUM INTO '{}'", scene.path("copy.db").display()));
    for row in ["9, 'cy@x', 'Cy'", "5, 'bo@x', 'Bo'"] {
        scene.crm(&format!("INSERT INTO person (id, email, name) VALUES ({row})"));
        scene.sync();
    }
    scene.start_hub("copy.db");
    assert_eq!(scene.sync(), "");
    scene.assert_goes_on();
}

fn mirrored() -> Scene {
    let scene = Scene::new();
    ["crm.db", "erp.db"].iter().for_each(|file| scene.sql_in(file, PERSON));
    scene.deploy(&tables_model(BY_EMAIL, KEYED, "channel: changed, contributes: false"));
    scene
}

#[test]
fn a_mirrors_rows_are_taken_over_if_they_hold_the_same_values_and_reported_if_not() {
    let mut scene = mirrored();
    scene.lose_two_people();
    scene.crm("UPDATE person SET name = 'Cy Young' WHERE id = 9");
    assert_eq!(scene.sync(), "erp: 2 updated, 2 failed");
    assert_says(&scene.waiting("erp")[0].reason.clone().unwrap(), &["did not give it", "Delete the row"]);
    scene.erp("DELETE FROM person WHERE id = 2");
    assert_eq!(
        (scene.sync(), scene.people("erp")),
        ("erp: 1 created".into(), "1 Ada, 3 Bo, 4 Cy Young".into())
    );
}

#[test]
fn a_mirror_whose_rows_have_traded_ids_is_written_by_its_keys() {
    let scene = mirrored();
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.erp("UPDATE person SET id = -id; UPDATE person SET id = 3 + id");
    scene.crm("UPDATE person SET name = 'Ada King' WHERE id = 1");
    assert_eq!((scene.sync(), scene.people("erp")), ("erp: 1 updated".into(), "1 Bo, 2 Ada King".into()));
}

#[test]
fn a_row_that_a_mirror_has_lost_is_made_again_with_its_next_change() {
    let scene = mirrored();
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.erp("DELETE FROM person WHERE id = 1");
    scene.crm("UPDATE person SET name = 'Ada King' WHERE id = 1");
    scene.sync();
    assert_eq!((scene.sync(), scene.people("erp")), (String::new(), "2 Bo, 3 Ada King".into()));
}

#[test]
fn a_system_that_shows_a_deleted_row_again_is_taken_as_restored_and_an_unlink_makes_its_lost_row_again() {
    let scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.copy("erp.db", "yesterday.db");
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.add("crm", &["Cy"]);
    scene.sync();
    scene.sync();
    scene.copy("yesterday.db", "erp.db");
    scene.sync();
    assert_eq!(scene.people("crm"), "2 Bo, 3 Cy");
    assert_says(&scene.reason("erp"), &["restored from a backup", "unlink it"]);

    let record = scene.waiting("erp")[0].item["record"].as_str().unwrap().to_string();
    let link = LinkView { source: "erp".into(), entity_id: "3".into() };
    scene.repo.stewardship("people").act(&record, &RecordAction::Unlink(link), None).unwrap();
    assert_eq!((scene.sync(), scene.people("erp")), ("erp: 1 created".into(), "1 Ada, 2 Bo, 3 Cy".into()));
}

#[test]
fn a_restored_hub_corrects_what_it_sent_a_mirror_after_its_backup() {
    let mut scene = mirrored();
    scene.crm("INSERT INTO person (name) VALUES ('Ada')");
    scene.sync();
    scene.repo.hub().back_up(&scene.path("backup.db")).unwrap();
    scene.crm("UPDATE person SET name = 'Ada King', email = 'ada@x'");
    scene.sync();
    scene.crm("UPDATE person SET name = 'Ada', email = NULL");
    scene.start_hub("restored.db").restore(&scene.path("backup.db")).unwrap();
    assert_eq!([scene.sync(), scene.sync()], ["erp: 1 updated", ""]);
    assert_eq!(scene.rows_in("erp.db", "SELECT name, email FROM person"), ["Ada|"]);
}

#[test]
fn the_edits_that_a_restored_system_undoes_are_listed_whichever_row_shows_the_restore() {
    let scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.add("crm", &["Ada", "Bo", "Cy"]);
    scene.sync();
    scene.copy("erp.db", "yesterday.db");
    scene.crm("UPDATE person SET name = 'Ada King' WHERE id = 1; DELETE FROM person WHERE id = 3");
    scene.sync();
    scene.copy("yesterday.db", "erp.db");
    scene.sync();
    assert_eq!(scene.replaced(), ["Ada King"]);
}

#[test]
fn a_mirror_that_is_pointed_at_a_new_table_is_filled() {
    let scene = mirrored();
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.erp(&PERSON.replace("person", "copy"));
    let model = tables_model(BY_EMAIL, KEYED, "channel: changed, contributes: false");
    scene.deploy(&model.replace("erp, table: person", "erp, table: copy"));
    scene.sync();
    assert_eq!(scene.rows_in("erp.db", "SELECT name FROM copy"), ["Ada"]);
}

#[test]
fn a_mirror_gets_a_restored_record_back_whatever_became_of_its_failed_delete() {
    let scene = mirrored();
    scene.add("crm", &["Ada"]);
    scene.sync();
    let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
    let act = |action| scene.repo.stewardship("people").act(&ada, &action, None).unwrap();
    scene.erp("CREATE TRIGGER kept BEFORE DELETE ON person BEGIN SELECT raise(ABORT, 'no'); END");
    act(RecordAction::EndDate);
    scene.sync();
    scene.erp("DROP TRIGGER kept; DELETE FROM person");
    act(RecordAction::Restore);
    scene.sync();
    assert_eq!(scene.people("erp"), "1 Ada");
}

#[test]
fn a_mirror_that_is_pointed_at_another_system_leaves_the_strangers_there_alone() {
    let find = r#"find: {get: "/people?key={key}", items: $.items}"#;
    for (means, outcome) in [
        (format!("{REREAD}, {find}"), "shop: 1 created"),
        (find.into(), "shop: 1 created"),
        (REREAD.into(), "shop: 1 failed"),
        (String::new(), "shop: 1 failed"),
    ] {
        let scene = Scene::new();
        scene.sql_in("crm.db", PERSON);
        let deploy = |url: &str| {
            scene.deploy(&format!(
                r#"connections:
  crm: {{sql: {{url: "sqlite:crm.db"}}}}
  shop: {{http: {{base_url: "{url}"}}}}
domains:
  people:
    fields: {{email: text, name: text}}
    sources: {{crm: {{channel: changed}}, shop: {{channel: changed, contributes: false}}}}
flows:
  crm: {{domain: people, with: {{connection: crm, table: person}}}}
  shop:
    domain: people
    with: {{connection: shop, create: POST /people, update: "PATCH /people/{{id}}", key_field: key, {means}}}
"#
            ))
        };
        deploy("${SHOP}");
        scene.add("crm", &["Ada"]);
        scene.sync();
        let id = &scene.shop.all("people")[0]["id"];
        scene.erp.put("people", serde_json::json!([{"id": id, "email": "xi@x", "name": "Xi"}]));
        deploy("${ERP}");
        assert_eq!(scene.sync(), outcome, "{means}");
        assert_eq!(scene.erp.column("people", "name")[0], "Xi");
    }
}

#[test]
fn a_copy_that_is_first_read_after_its_records_delete_does_not_bring_the_thing_back() {
    for is_restored in [false, true] {
        let mut scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
        scene.add("crm", &["Ada"]);
        scene.sync();
        scene.repo.hub().back_up(&scene.path("backup.db")).unwrap();
        scene.add("erp", &["Bo", "Cy"]);
        scene.sync();
        scene.crm("UPDATE person SET key = NULL");
        let hub = scene.start_hub("next.db");
        match is_restored {
            true => drop(hub.restore(&scene.path("backup.db")).unwrap()),
            false => drop(scene.deploy(&tables_model(BY_EMAIL, KEYED, "channel: changed"))),
        }
        scene.erp("ALTER TABLE person RENAME TO away");
        scene.sync_with(&["crm"], Default::default());
        scene.crm("DELETE FROM person WHERE name != 'Ada'");
        scene.sync_with(&["crm"], Default::default());
        scene.erp("ALTER TABLE away RENAME TO person");
        scene.sync();
        assert_eq!(scene.people("crm"), "1 Ada");
        assert_eq!(scene.quarantined(), ["erp/2 record_end_dated", "erp/3 record_end_dated"]);

        scene.erp("DELETE FROM person WHERE name = 'Bo'");
        scene.sync();
        scene.resolve_all(&EntryAction::Restore);
        scene.sync();
        assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada, 2 Cy", "1 Ada, 3 Cy"]);
        assert_eq!(scene.quarantined(), [""; 0]);
    }
}
