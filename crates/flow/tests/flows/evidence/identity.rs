//! What an ID means.

use crosstie_hub::{ConflictCause, EntryAction};
use crosstie_model::RawEntity;
use crosstie_testkit::Reply;
use serde_json::json;

use super::*;
use crate::support::assert_says;

const SOFT: &str = "deleted: 'active == 0', deactivate: {active: 0}, reactivate: {active: 1}";

fn ada_and_bo(scene: Scene, domain: &str, both: &str) -> Scene {
    let scene = two_tables(scene, domain, both);
    scene.add("crm", &["Ada", "Bo"]);
    assert_eq!(scene.sync(), "erp: 2 created");
    scene
}

#[test]
fn a_renumbered_row_keeps_its_link_by_its_key_or_by_a_rule_whether_or_not_absence_deletes() {
    for (domain, both) in [
        ("", KEYED),
        (BY_EMAIL, "missing: delete"),
        (BY_EMAIL, "key_field: key"),
        ("", "key_field: key, since: {field: changed}"),
    ] {
        let scene = ada_and_bo(Scene::new(), domain, both);
        scene.erp("UPDATE person SET id = 900 WHERE id = 2");
        scene.crm("UPDATE person SET name = 'Bo King' WHERE id = 2");
        assert_eq!(scene.sync(), "erp: 1 updated", "{both}");
        assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada, 2 Bo King", "1 Ada, 900 Bo King"]);
        assert_eq!((scene.quarantined(), scene.replaced()), (vec![], vec![]));
    }
}

#[test]
fn a_twin_that_takes_over_clears_nothing_even_if_the_delete_is_listed_first() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, SOFT);
    scene.erp("UPDATE person SET active = 0 WHERE id = 2; INSERT INTO person (email) VALUES ('bo@x')");
    assert_eq!(scene.sync(), "erp: 1 updated");
    assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada, 2 Bo", "1 Ada, 3 Bo"]);
}

#[test]
fn a_merge_is_followed_to_a_survivor_that_no_rule_would_match() {
    let scene = shop_and_table("merged_into: master");
    scene.shop.put("people", json!([{"id": "a", "email": "ada@x", "name": "Ada"}]));
    scene.sync();
    scene.shop.put(
        "people",
        json!([{"id": "a", "master": "b"}, {"id": "b", "email": "king@x", "name": "Ada King"}]),
    );
    assert_eq!([scene.sync(), scene.sync()], ["crm: 1 updated", ""]);
    assert_eq!(scene.people("crm"), "1 Ada King");
}

#[test]
fn a_survivor_is_read_though_a_create_in_doubt_holds_new_rows_back() {
    let scene = shop_and_table_by("", "merged_into: master");
    scene.shop.put("people", json!([{"id": "a", "name": "Ada"}]));
    scene.sync();
    scene.add("crm", &["Bo"]);
    scene.shop.plant("POST", 1, |_| crosstie_testkit::Reply::new(500, "down"));
    scene.sync();
    scene.shop.put("people", json!([{"id": "a", "master": "b"}, {"id": "b", "name": "Ada King"}]));
    scene.crm("UPDATE person SET name = 'Ada L' WHERE id = 1");
    scene.sync();
    assert_eq!(scene.replaced(), ["Ada King"]);
    assert_eq!(scene.shop.column("people", "name").iter().filter(|name| *name == "Ada L").count(), 1);
}

#[test]
fn a_reread_that_answers_with_another_row_merges_nothing_unless_the_flow_says_that_it_means_so() {
    for (merges, records) in [("", 2), ("merged_into: id", 1)] {
        let scene = shop_and_table(&format!("{REREAD}, missing: delete, {merges}"));
        scene.shop.put("people", json!([{"id": "a", "email": "ada@x"}, {"id": "b", "email": "bo@x"}]));
        scene.sync();
        scene.shop.remove("people", "a");
        scene.shop.meddle(|call, carry_out| match call.path() {
            "/people/a" => Reply::ok(json!({"id": "b", "email": "bo@x"})),
            _ => carry_out(),
        });
        scene.sync();
        assert_eq!(scene.repo.monitor().status().unwrap().domains["people"].records, records);
    }
}

#[test]
fn a_reused_id_waits_and_is_not_written_to_until_a_steward_has_said_what_it_is() {
    Scene::on_each_database(|scene| {
        let scene = ada_and_bo(scene, BY_EMAIL, KEYED);
        scene.erp("DELETE FROM person WHERE id = 2");
        scene.add("erp", &["Cy"]);
        scene.crm("UPDATE person SET name = 'Bo King' WHERE id = 2");
        assert_eq!([scene.sync(), scene.sync()], ["erp: 1 deferred"; 2]);
        assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada, 2 Bo King", "1 Ada, 2 Cy"]);
        assert_eq!(scene.quarantined(), ["erp/2 id_reused"]);
        assert_says(&scene.entries()[0].message, &["lost the key", "Link it"]);

        scene.resolve_all(&EntryAction::Create);
        assert_eq!(scene.sync(), "crm: 1 created; erp: 1 created");
        assert_eq!(
            [scene.people("crm"), scene.people("erp")],
            ["1 Ada, 2 Bo King, 3 Cy", "1 Ada, 2 Cy, 3 Bo King"]
        );
    });
}

#[test]
fn a_delete_is_not_sent_to_the_stranger_who_has_the_id_now() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, KEYED);
    scene.crm("DELETE FROM person WHERE id = 2");
    scene.erp("DELETE FROM person WHERE id = 2");
    scene.add("erp", &["Cy"]);
    scene.sync();
    assert_eq!(scene.people("erp"), "1 Ada, 2 Cy");
}

#[test]
fn a_key_that_an_admin_clears_and_an_email_that_a_user_changes_are_only_edits() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, KEYED);
    scene.erp("UPDATE person SET key = NULL, name = 'Ada King' WHERE id = 1; UPDATE person SET email = 'b@y', name = 'B' WHERE id = 2");
    assert_eq!(scene.sync(), "crm: 2 updated");
    scene.erp("UPDATE person SET email = 'a@y' WHERE id = 1");
    assert_eq!((scene.sync(), scene.quarantined()), ("crm: 1 updated".into(), vec![]));
}

#[test]
fn a_table_that_is_reloaded_under_shifted_ids_changes_nobody_and_one_resubmit_links_it_again() {
    for (domain, both) in [("", KEYED), (BY_EMAIL, "missing: delete")] {
        let scene = two_tables(Scene::new(), domain, both);
        scene.add("crm", &["Ada", "Bo", "Cy"]);
        scene.sync();
        scene.erp("UPDATE person SET id = -id; UPDATE person SET id = CASE id WHEN -1 THEN 2 WHEN -2 THEN 1 ELSE 0 END");
        scene.sync();
        assert_eq!(scene.quarantined(), ["erp/1 id_reused", "erp/2 id_reused"]);
        scene.resolve_all(&EntryAction::Resubmit(RawEntity::default()));
        assert_eq!(scene.sync(), "");
        assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada, 2 Bo, 3 Cy", "0 Cy, 1 Bo, 2 Ada"]);
    }
}

#[test]
fn an_id_that_was_missing_comes_back_on_a_stranger_or_on_the_hubs_own_new_row() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, "");
    scene.sync();
    scene.crm("DELETE FROM person WHERE id = 2");
    scene.erp("DELETE FROM person WHERE id = 2");
    scene.sync();
    scene.add("crm", &["Cy"]);
    scene.sync();
    assert_eq!(scene.quarantined(), ["crm/2 id_reused"]);

    let scene = ada_and_bo(Scene::new(), BY_EMAIL, "");
    scene.erp("DELETE FROM person WHERE id = 2");
    scene.add("crm", &["Cy"]);
    assert_eq!([scene.sync(), scene.sync()], ["erp: 1 created", ""]);
    assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada, 2 Bo, 3 Cy", "1 Ada, 2 Cy"]);
}

#[test]
fn a_create_that_the_destination_turns_into_an_update_of_someone_else_does_not_spread() {
    let scene = shop_and_table("");
    scene.shop.put("people", json!([{"id": "a", "email": "ada@x", "name": "Ada"}]));
    scene.sync();
    scene.add("crm", &["Bo"]);
    let upserted = json!({"id": "a", "email": "bo@x", "name": "Bo"});
    let answer = upserted.clone();
    scene.shop.plant("POST", 1, move |_| Reply::ok(answer.clone()));
    assert_eq!(scene.sync(), "shop: 1 failed");
    scene.shop.put("people", json!([upserted]));
    scene.sync();
    assert_eq!(
        (scene.people("crm"), scene.quarantined()),
        ("1 Ada, 2 Bo".into(), vec!["shop/a id_reused".into()])
    );
}

#[test]
fn a_row_that_is_switched_on_again_restores_its_record_only_if_it_was_what_ended_it() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, SOFT);
    scene.crm("UPDATE person SET active = 0");
    assert_eq!([scene.sync(), scene.sync()], ["erp: 2 deleted", ""]);
    scene.crm("UPDATE person SET active = 1, name = 'Ada King' WHERE id = 1");
    scene.erp("UPDATE person SET active = 1 WHERE id = 2");
    scene.sync();
    assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada King", "1 Ada King, 2 Bo"]);
    assert_eq!(scene.quarantined(), ["erp/2 record_end_dated"]);
}

#[test]
fn a_deleted_row_that_comes_back_is_not_created_again_when_its_record_is_restored() {
    let scene = ada_and_bo(Scene::new(), "", KEYED);
    scene.copy("crm.db", "yesterday.db");
    scene.erp("DELETE FROM person WHERE id = 2");
    assert_eq!(scene.sync(), "crm: 1 deleted");
    scene.copy("yesterday.db", "crm.db");
    scene.sync();
    scene.resolve_all(&EntryAction::Restore);
    assert_eq!((scene.sync(), scene.people("crm")), ("erp: 1 created".into(), "1 Ada, 2 Bo".into()));
}

#[test]
fn a_look_up_that_adopts_a_deactivated_row_reactivates_it() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, &format!("find: [email], {SOFT}"));
    scene.crm("UPDATE person SET active = 0, email = NULL WHERE id = 2");
    scene.sync();
    scene.crm("INSERT INTO person (email, name) VALUES ('bo@x', 'Bo Again')");
    assert_eq!([scene.sync(), scene.sync()], ["erp: 1 updated", ""]);
    assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Ada, 3 Bo Again", "1 Ada, 2 Bo Again"]);
}

#[test]
fn what_a_create_overwrites_in_an_adopted_row_that_no_read_has_shown_is_listed() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "find: [email], query: SELECT * FROM person WHERE active");
    scene.erp("INSERT INTO person (email, name, active) VALUES ('ada@x', 'A. King', 0)");
    scene.add("crm", &["Ada"]);
    assert_eq!((scene.sync(), scene.replaced()), ("erp: 1 updated".into(), vec!["A. King".into()]));
}

#[test]
fn of_two_things_under_one_id_in_a_list_the_first_stands_until_the_list_is_mended() {
    let scene = shop_and_table("");
    let rows = [
        json!({"id": "1", "email": "ada@x", "name": "Ada"}),
        json!({"id": "1", "email": "bo@x", "name": "Bo"}),
    ];
    scene.shop.contents().table("people").extend(rows);
    assert_eq!([scene.sync(), scene.sync()], ["crm: 1 created", ""]);
    assert_eq!(
        (scene.people("crm"), scene.quarantined()),
        ("1 Ada".into(), vec!["shop/1 repeated_id".into()])
    );
    scene.shop.contents().table("people")[1]["id"] = "2".into();
    scene.sync();
    assert_eq!((scene.people("crm"), scene.quarantined()), ("1 Ada, 2 Bo".into(), vec![]));
}

#[test]
fn a_reload_with_a_newcomer_on_top_turns_nobody_into_their_neighbour() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete");
    scene.add("erp", &["Ada", "Bo", "Cy"]);
    scene.sync();
    scene.erp("DELETE FROM person");
    scene.add("erp", &["Aaron", "Ada", "Bo", "Cy"]);
    scene.sync();
    assert_eq!(scene.people("crm"), "1 Ada, 2 Bo, 3 Cy");
    assert_eq!(scene.quarantined(), ["erp/1 id_reused", "erp/2 id_reused", "erp/3 id_reused"]);
    scene.resolve_all(&EntryAction::Resubmit(RawEntity::default()));
    assert_eq!(
        (scene.sync(), scene.people("crm")),
        ("crm: 1 created".into(), "1 Ada, 2 Bo, 3 Cy, 4 Aaron".into())
    );
}

#[test]
fn a_renumbering_that_crosses_an_edit_of_the_match_key_or_a_delete_is_followed() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, "missing: delete");
    scene.erp("UPDATE person SET id = 102 WHERE id = 2");
    scene.crm("UPDATE person SET email = 'king@x' WHERE id = 2");
    scene.sync();
    assert_eq!(scene.people("crm"), "1 Ada, 2 Bo");
    assert_eq!(scene.rows_in("erp.db", "SELECT email FROM person WHERE id > 1"), ["king@x"]);

    let scene = ada_and_bo(Scene::new(), BY_EMAIL, KEYED);
    scene.erp("UPDATE person SET id = 102 WHERE id = 2");
    scene.crm("DELETE FROM person WHERE id = 2");
    scene.sync();
    assert_eq!((scene.people("erp"), scene.quarantined()), ("1 Ada".into(), vec![]));
}

#[test]
fn a_renumbering_can_be_undone() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, KEYED);
    for (old, new) in [(2, 9), (9, 2)] {
        scene.erp(&format!("UPDATE person SET id = {new} WHERE id = {old}"));
        assert_eq!((scene.sync(), scene.quarantined()), (String::new(), vec![]));
    }
    scene.crm("UPDATE person SET name = 'Bo King' WHERE id = 2");
    assert_eq!((scene.sync(), scene.people("erp")), ("erp: 1 updated".into(), "1 Ada, 2 Bo King".into()));
}

#[test]
fn a_survivor_of_zero_or_one_that_was_never_seen_deletes_nobody() {
    for masters in [[0, 0], [99, 0], [99, 99]] {
        let scene = shop_and_table("merged_into: master, missing: delete");
        let people = |[first, second]: [Option<u8>; 2]| json!([{"id": "a", "email": "ada@x", "name": "Ada", "master": first}, {"id": "b", "email": "bo@x", "name": "Bo", "master": second}]);
        scene.shop.put("people", people([None; 2]));
        scene.sync();
        scene.shop.put("people", people(masters.map(Some)));
        scene.sync();
        scene.sync();
        assert_eq!(scene.people("crm"), "1 Ada, 2 Bo", "{masters:?}");
    }
}

#[test]
fn a_cloned_row_that_takes_over_by_its_key_lists_what_it_replaces() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, KEYED);
    scene.erp("INSERT INTO person (email, name, key) SELECT 'di@x', 'Di', key FROM person WHERE id = 2");
    scene.sync();
    scene.erp("DELETE FROM person WHERE id = 2");
    scene.sync();
    assert_eq!(scene.replaced(), ["bo@x", "Bo"]);
}

#[test]
fn a_flow_that_is_pointed_at_another_table_overwrites_and_deletes_nobody() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, "missing: delete");
    scene.sync();
    scene.erp(&PERSON.replace("person", "staff"));
    scene.erp("INSERT INTO staff (email, name) VALUES ('zed@x', 'Zed')");
    let model = tables_model(BY_EMAIL, "missing: delete", "channel: changed");
    scene.deploy(&model.replace("erp, table: person", "erp, table: staff"));
    scene.sync();
    assert_eq!(
        (scene.people("crm"), scene.quarantined()),
        ("1 Ada, 2 Bo".into(), vec!["erp/1 id_reused".into()])
    );
}

#[test]
fn a_direct_flow_does_not_write_to_the_stranger_who_has_the_id_of_its_row() {
    let scene = Scene::new();
    ["crm.db", "erp.db"].iter().for_each(|file| scene.sql_in(file, PERSON));
    scene.deploy(
        r#"connections:
  crm: {sql: {url: "sqlite:crm.db"}}
  erp: {sql: {url: "sqlite:erp.db"}}
flows:
  people:
    from: {connection: crm, table: person}
    to: {connection: erp, table: person, key_field: key}
    cross_references: [{type: person}]
    map: {name: name}
"#,
    );
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.erp("DELETE FROM person WHERE id = 2");
    scene.add("erp", &["Zed"]);
    scene.crm("UPDATE person SET name = 'Bo King' WHERE id = 2");
    assert_eq!((scene.sync(), scene.people("erp")), ("people: 1 failed".into(), "1 Ada, 2 Zed".into()));
}

/// The ERP has Ada and Bo, whose pets are Rex and Tom.
fn people_with_pets() -> Scene {
    let scene = Scene::new();
    for file in ["crm.db", "erp.db"] {
        scene.sql_in(file, PERSON);
        scene.sql_in(file, "CREATE TABLE pet (id INTEGER PRIMARY KEY, name TEXT, owner INTEGER)");
    }
    let pets = "  pets:\n    fields: {name: text, owner: {type: reference, to: people}}\n    sources: {crm: {channel: changed}, erp: {channel: changed}}\nflows:\n";
    let flows = ["crm", "erp"]
        .map(|name| format!("  {name}-pets: {{domain: pets, with: {{connection: {name}, table: pet}}}}\n"));
    scene.deploy(
        &(tables_model(BY_EMAIL, KEYED, "channel: changed").replace("flows:\n", pets) + &flows.concat()),
    );
    scene.add("erp", &["Ada", "Bo"]);
    scene.erp("INSERT INTO pet (name, owner) VALUES ('Rex', 1), ('Tom', 2)");
    scene.sync();
    scene
}

#[test]
fn a_reference_that_was_given_just_before_its_id_was_reused_is_listed() {
    let scene = people_with_pets();
    scene.erp("UPDATE person SET id = -id; UPDATE person SET id = 3 + id");
    scene.sync();
    let conflicts = scene.repo.records("pets").conflicts(&Paging::all()).unwrap().items;
    let causes: Vec<_> = conflicts.iter().map(|conflict| conflict.cause).collect();
    assert_eq!(causes, [Some(ConflictCause::IdReused); 2]);
}

#[test]
fn children_that_are_read_before_their_renumbered_parents_end_with_the_right_ones() {
    let scene = people_with_pets();
    scene.sync();
    scene.erp("UPDATE person SET id = -id; UPDATE person SET id = 3 + id; UPDATE pet SET owner = 3 - owner");
    scene.sync_with(&["erp-pets", "crm-pets"], Default::default());
    scene.sync();
    scene.resolve_all(&EntryAction::Resubmit(RawEntity::default()));
    scene.sync();
    for file in ["crm.db", "erp.db"] {
        let owners =
            "SELECT pet.name || ' ' || person.name FROM pet JOIN person ON owner = person.id ORDER BY 1";
        assert_eq!(scene.rows_in(file, owners), ["Rex Ada", "Tom Bo"], "{file}");
    }
}

#[test]
fn an_email_that_one_person_hands_over_to_a_newcomer_is_an_edit_and_a_create() {
    let scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.erp("INSERT INTO person (email, name) VALUES ('sales@x', 'Cy')");
    scene.sync();
    scene.erp("UPDATE person SET email = 'cy@x'; INSERT INTO person (email, name) VALUES ('sales@x', 'Di')");
    assert_eq!(
        (scene.sync(), scene.people("crm")),
        ("crm: 1 created, 1 updated".into(), "1 Cy, 2 Di".into())
    );
}

#[test]
fn a_delete_does_not_follow_a_key_to_the_clone_that_has_become_someone_else() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, KEYED);
    scene.erp("INSERT INTO person (email, name, key) SELECT 'di@x', 'Di', key FROM person WHERE id = 2");
    scene.sync();
    scene.crm("DELETE FROM person WHERE id = 2");
    scene.erp("DELETE FROM person WHERE id = 2");
    scene.sync();
    scene.sync();
    assert_eq!(scene.people("erp"), "1 Ada, 3 Di");
}

#[test]
fn a_connection_to_another_database_overwrites_nobody_and_one_to_a_copy_brings_its_edits() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, "missing: delete");
    scene.sync();
    scene.copy("erp.db", "other.db");
    scene.sql_in("other.db", "UPDATE person SET email = 'king@x' WHERE id = 1; UPDATE person SET email = 'zed@x', name = 'Zed' WHERE id = 2");
    scene
        .deploy(&tables_model(BY_EMAIL, "missing: delete", "channel: changed").replace("erp.db", "other.db"));
    scene.sync();
    assert_eq!(scene.rows_in("crm.db", "SELECT email FROM person ORDER BY id"), ["king@x", "bo@x"]);
    assert_eq!(scene.quarantined(), ["erp/2 id_reused"]);
}

/// Row 500 ends the hub's first batch.
fn many_in_the_erp() -> Scene {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete");
    scene.erp(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 700)
         INSERT INTO person (email, name) SELECT i || '@x', 'P' || i FROM n",
    );
    scene.sync();
    scene
}

#[test]
fn a_newcomer_in_a_reloaded_table_overwrites_nobody_however_far_the_old_row_has_moved() {
    for moves in [
        "UPDATE person SET id = -id - 1 WHERE id >= 500; UPDATE person SET id = -id WHERE id < 0",
        "UPDATE person SET id = 9000 WHERE id = 500",
    ] {
        let scene = many_in_the_erp();
        scene.erp(&format!("{moves}; INSERT INTO person (id, email, name) VALUES (500, 'new@x', 'New')"));
        scene.sync();
        assert_eq!(scene.rows_in("crm.db", "SELECT name FROM person WHERE id = 500"), ["P500"]);
        assert!(scene.quarantined().contains(&"erp/500 id_reused".into()));
    }
}

#[test]
fn a_new_name_and_email_that_no_other_row_lays_claim_to_are_an_edit() {
    let scene = many_in_the_erp();
    scene.erp("UPDATE person SET email = 'new@x', name = 'New' WHERE id = 500");
    assert_eq!((scene.sync(), scene.quarantined()), ("crm: 1 updated".into(), vec![]));
}

#[test]
fn after_a_change_of_the_id_column_a_row_that_nothing_ties_to_its_record_is_not_doubled() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "");
    scene.erp("INSERT INTO person (email, name, changed) VALUES ('ada@x', 'Ada', 'A'), (NULL, 'Bo', 'B')");
    scene.sync();
    let model = tables_model(BY_EMAIL, "", "channel: changed");
    scene.deploy(&model.replace("erp, table: person, ", "erp, table: person, id: changed"));
    scene.sync();
    assert_eq!(scene.people("crm"), "1 Ada, 2 Bo");
    assert_eq!(scene.quarantined(), ["erp/B unknown_origin"]);
}

#[test]
fn a_wider_query_brings_its_new_rows_in() {
    let scene = two_tables(Scene::new(), "", "");
    let reading = |last: u8| {
        let query = format!("erp, table: person, query: 'SELECT * FROM person WHERE id <= {last}'");
        tables_model("", "", "channel: changed").replace("erp, table: person, ", &query)
    };
    scene.add("erp", &["Ada", "Bo"]);
    for last in [1, 2] {
        scene.deploy(&reading(last));
        assert_eq!(scene.sync(), "crm: 1 created");
    }
}

#[test]
fn the_old_record_is_not_made_again_unseen_when_the_stranger_is_deleted_too() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, KEYED);
    scene.erp("DELETE FROM person WHERE id = 2");
    scene.add("erp", &["Cy"]);
    scene.sync();
    scene.erp("DELETE FROM person WHERE id = 2");
    assert_eq!([scene.sync(), scene.sync()], ["erp: 1 deferred"; 2]);
    assert_says(&scene.entries()[0].message, &["is now deleted", "End-date"]);
    scene.resolve_all(&EntryAction::Delete);
    assert_eq!(scene.sync(), "erp: 1 created");
}

#[test]
fn an_edit_that_waits_on_a_deleted_record_is_listed_when_its_id_is_given_out_again() {
    let scene = ada_and_bo(Scene::new(), BY_EMAIL, KEYED);
    scene.crm("DELETE FROM person WHERE id = 2");
    scene.erp("UPDATE person SET name = 'Bo King' WHERE id = 2");
    scene.sync();
    scene.crm("INSERT INTO person (id, email, name) VALUES (7, 'cy@x', 'Cy')");
    assert_eq!([scene.sync(), scene.sync()], ["erp: 1 created", ""]);
    assert_eq!((scene.people("erp"), scene.replaced()), ("1 Ada, 2 Cy".into(), vec!["Bo King".into()]));
}

#[test]
fn a_newcomer_who_takes_over_a_match_key_does_not_get_the_old_holders_record() {
    let scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.erp("INSERT INTO person (email, name) VALUES ('sales@x', 'Cy')");
    scene.sync();
    scene.erp("UPDATE person SET email = 'cy@x', name = 'Cy Smith'; INSERT INTO person (email, name) VALUES ('sales@x', 'Di')");
    scene.sync();
    assert_eq!(scene.quarantined(), ["erp/1 id_reused", "erp/2 possible_duplicate"]);
    let cy = &scene.entries()[0];
    scene.repo.quarantine().act(&cy.id, &EntryAction::Link(cy.candidates[0].clone())).unwrap();
    scene.sync();
    assert_eq!([scene.people("crm"), scene.people("erp")], ["1 Cy Smith, 2 Di"; 2]);
}

#[test]
fn a_flow_that_follows_merges_notices_a_shifted_row_too() {
    let scene = shop_and_table("merged_into: master");
    scene.shop.put("people", json!([{"id": "a", "email": "cy@x", "name": "Cy"}]));
    scene.sync();
    scene.shop.put(
        "people",
        json!([{"id": "a", "email": "bo@x", "name": "Bo"}, {"id": "b", "email": "cy@x", "name": "Cy"}]),
    );
    scene.sync();
    assert_eq!((scene.people("crm"), scene.quarantined()), ("1 Cy".into(), vec!["shop/a id_reused".into()]));
}

#[test]
fn after_a_change_of_the_id_column_an_old_id_on_another_row_overwrites_nobody() {
    let scene = two_tables(Scene::new(), "", "");
    scene.erp("INSERT INTO person (email, name, changed) VALUES ('all@x', 'Ada', '2'), ('all@x', 'Bo', '3')");
    scene.sync();
    let model = tables_model("", "", "channel: changed");
    scene.deploy(&model.replace("erp, table: person, ", "erp, table: person, id: changed"));
    scene.sync();
    assert_eq!(scene.people("crm"), "1 Ada, 2 Bo");
    assert_eq!(scene.quarantined(), ["erp/2 id_reused"]);
    let record_of = |source, id| scene.repo.records("people").linked(source, id).unwrap().id;
    assert_eq!(record_of("erp", "3"), record_of("crm", "2"));

    let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
    scene.repo.quarantine().act(&scene.entries()[0].id, &EntryAction::Link(ada)).unwrap();
    assert!(scene.repo.records("people").linked("erp", "1").is_err());
}

#[test]
fn an_older_record_that_shares_a_deleted_rows_outdated_email_is_not_merged_into_it() {
    let scene = Scene::new();
    ["crm.db", "erp.db"].iter().for_each(|file| scene.sql_in(file, PERSON));
    scene.deploy(&tables_model(BY_EMAIL, "", ""));
    ["crm", "erp"].iter().for_each(|system| scene.add(system, &["Ada", "Sales"]));
    scene.sync();
    scene.crm("UPDATE person SET email = 'bo@x' WHERE id = 2");
    scene.sync();
    scene.erp("INSERT INTO person (email, name) VALUES ('sales@x', 'Di')");
    scene.sync_with(&["erp"], Default::default());
    scene.erp("DELETE FROM person WHERE id = 2");
    scene.sync_with(&["erp"], Default::default());
    assert_eq!(scene.repo.monitor().status().unwrap().domains["people"].records, 3);
}

#[test]
fn many_rows_can_be_merged_into_one_in_a_run_and_a_word_for_none_is_no_survivor() {
    let scene = shop_and_table("merged_into: master");
    let people = |master: &str| {
        let person = |at| json!({"id": format!("p{at}"), "email": format!("{at}@x"), "master": master});
        (0..14).map(person).collect()
    };
    scene.shop.put("people", people("none"));
    assert_eq!(scene.sync(), "crm: 14 created");
    scene.shop.put("people", people("p0"));
    assert_eq!([scene.sync(), scene.sync()], ["crm: 13 updated", ""]);
}

#[test]
fn an_update_that_crosses_a_deactivation_does_not_hinder_the_reactivation() {
    let scene = shop_and_table("deleted: 'active == 0'");
    let ada = |active| json!([{"id": "a", "email": "ada@x", "name": "Ada", "active": active}]);
    scene.shop.put("people", ada(1));
    scene.sync();
    scene.crm("UPDATE person SET name = 'Ada King'");
    scene.shop.plant("PATCH", 1, |_| Reply::new(503, ""));
    scene.sync();
    scene.shop.put("people", ada(0));
    scene.sync();
    assert_eq!(scene.people("crm"), "");
    scene.shop.put("people", ada(1));
    scene.sync();
    assert_eq!((scene.quarantined(), scene.people("crm")), (vec![], "1 Ada King".into()));
}

/// People with a third field, which they all share.
fn colleagues(domain: &str, erp: &str) -> String {
    let model =
        tables_model(domain, "", "channel: changed").replace("name: text}", "name: text, active: integer}");
    model.replace("connection: erp, table: person", &format!("connection: erp, {erp}"))
}

#[test]
fn both_rows_of_a_handover_wait_for_a_person_whatever_else_they_share() {
    ["'Di'", "NULL"].into_iter().for_each(hand_over_to);
}

fn hand_over_to(name: &str) {
    let scene = two_tables(Scene::new(), BY_EMAIL, "");
    scene.deploy(&colleagues(BY_EMAIL, "table: person"));
    scene.erp("INSERT INTO person (email, name) VALUES ('sales@x', 'Cy')");
    scene.sync();
    scene.erp("UPDATE person SET email = 'cy@x', name = 'Cy Smith'");
    scene.erp(&format!("INSERT INTO person (email, name) VALUES ('sales@x', {name})"));
    scene.sync();
    let cy = scene.entries().into_iter().find(|entry| entry.entity_id.as_deref() == Some("1")).unwrap();
    let refusal =
        scene.repo.quarantine().act(&cy.id, &EntryAction::Resubmit(RawEntity::default())).unwrap_err();
    assert_says(&refusal.to_string(), &["needs a choice"]);
    scene.sync();
    assert_eq!((scene.people("crm"), scene.entries().len()), ("1 Cy".into(), 2));
}

#[test]
fn a_query_that_shifts_the_ids_overwrites_nobody_though_there_is_no_rule() {
    let scene = two_tables(Scene::new(), "", "");
    scene.deploy(&colleagues("", "query: SELECT * FROM person, table: person"));
    scene.erp("INSERT INTO person (name) VALUES ('Ada'), ('Bo'), ('Cy')");
    scene.sync();
    scene.deploy(&colleagues(
        "",
        r#"query: "SELECT id + 1 AS id, email, name, active FROM person", table: person"#,
    ));
    scene.sync();
    assert_eq!(scene.people("crm"), "1 Ada, 2 Bo, 3 Cy");
    assert_eq!(scene.quarantined(), ["erp/2 id_reused", "erp/3 id_reused"]);
}

#[test]
fn a_stranger_is_noticed_under_the_id_of_a_create_whose_repeat_gave_only_that_id() {
    let scene = shop_and_table("key_field: key, idempotent: true");
    scene.add("crm", &["Ada"]);
    scene.shop.plant("POST", 99, |_| crosstie_testkit::Reply::new(500, "down"));
    scene.sync();
    scene.shop.heal();
    scene.shop.plant("POST", 1, |_| crosstie_testkit::Reply::ok(json!({"id": "a"})));
    scene.shop.put("people", json!([{"id": "a", "email": "xi@x", "name": "Xi", "key": null}]));
    scene.sync();
    assert_eq!((scene.people("crm"), scene.quarantined()), ("1 Ada".into(), vec!["shop/a id_reused".into()]));
}

#[test]
fn a_stranger_is_noticed_under_the_id_of_a_create_whose_answer_was_lost() {
    let scene = shop_and_table(r#"key_field: key, find: {get: "/people?key={key}", items: $.items}"#);
    scene.add("crm", &["Ada"]);
    scene.shop.plant("POST", 1, crosstie_testkit::lose_answer);
    scene.sync();
    let id = &scene.shop.all("people")[0]["id"];
    scene.shop.put("people", json!([{"id": id, "email": "cy@x", "name": "Cy"}]));
    scene.sync();
    assert_eq!((scene.people("crm"), scene.entries().len()), ("1 Ada".into(), 1));
}

#[test]
fn an_edit_that_waited_does_not_vouch_for_a_row_whose_delete_went_unanswered() {
    let scene = shop_and_table("missing: delete");
    let people = |name| json!([{"id": "a", "email": "ada@x", "name": name}, {"id": "b", "email": "bo@x", "name": "Bo"}]);
    scene.shop.put("people", people("Ada"));
    scene.sync();
    scene.crm("DELETE FROM person WHERE email = 'ada@x'");
    scene.shop.put("people", people("Ada King"));
    scene.shop.plant("DELETE", 1, crosstie_testkit::lose_answer);
    scene.sync();
    scene.resolve_all(&EntryAction::Restore);
    scene.sync();
    scene.sync();
    assert_says(&scene.people("crm"), &["Ada King"]);
}

#[test]
fn two_rows_that_are_merged_into_a_new_one_become_one_record_whichever_it_matches() {
    for email in ["ada@x", "bo@x"] {
        let scene = two_tables(Scene::new(), BY_EMAIL, "merged_into: changed");
        scene.add("erp", &["Ada", "Bo"]);
        scene.sync();
        scene.erp(&format!("UPDATE person SET changed = 9; INSERT INTO person (id, email, name) VALUES (9, '{email}', 'Both')"));
        (0..2).for_each(|_| drop(scene.sync()));
        let (erp, crm) = (scene.people("erp"), scene.people("crm"));
        assert_eq!((erp.as_str(), crm.as_str()), ("1 Ada, 2 Bo, 9 Both", "1 Both, 2 Both"));
        assert_eq!(scene.quarantined(), [""; 0]);
    }
}

#[test]
fn an_id_whose_values_become_those_of_someone_in_another_system_is_not_an_edit() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete");
    scene.add("erp", &["Ada", "Bo"]);
    scene.sync();
    scene.add("crm", &["Di"]);
    scene.erp("DELETE FROM person WHERE name = 'Bo'");
    scene.add("erp", &["Di"]);
    scene.sync();
    assert_eq!(scene.quarantined(), ["erp/2 id_reused"]);
    assert_eq!(
        (scene.people("crm"), scene.people("erp")),
        ("1 Ada, 2 Bo, 3 Di".into(), "1 Ada, 2 Di".into())
    );
}
