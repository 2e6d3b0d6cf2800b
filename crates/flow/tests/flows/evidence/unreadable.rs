//! A row that cannot be mapped is still there.

use crosstie_hub::MessageAction;

use super::*;
use crate::support::assert_says;

/// The ERP's Ada has a time of change that is no time.
fn ada_cannot_be_read() -> Scene {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete, modified: changed");
    scene.add("crm", &["Ada", "Bo"]);
    scene.add("erp", &["Ada"]);
    scene.erp("UPDATE person SET changed = 'yesterday'");
    scene.sync();
    scene
}

#[test]
fn it_holds_the_create_of_the_record_that_it_matches_and_no_other() {
    let scene = ada_cannot_be_read();
    assert_eq!(scene.people("erp"), "1 Ada, 2 Bo");
    let reasons: Vec<_> = scene.waiting("erp").into_iter().filter_map(|item| item.reason).collect();
    assert_says(&reasons.join("\n"), &["`row:1` cannot be read, and may be this record", "is not a time"]);
    scene.erp("UPDATE person SET changed = NULL");
    scene.sync();
    assert_eq!((scene.people("erp"), scene.waiting("erp").len()), ("1 Ada, 2 Bo".into(), 0));
}

#[test]
fn once_it_is_mended_it_does_not_bring_back_a_person_who_was_deleted_meanwhile() {
    let scene = ada_cannot_be_read();
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene.sync();
    scene.erp("UPDATE person SET changed = NULL");
    scene.sync();
    assert_eq!(
        (scene.people("crm"), scene.quarantined()),
        ("2 Bo".into(), vec!["erp/1 record_end_dated".into()])
    );
}

#[test]
fn its_edit_is_not_overwritten_by_a_flow_that_cannot_read_a_row_again() {
    let scene = shop_and_table("modified: changed");
    let ada =
        |name, changed| serde_json::json!([{"id": "a", "email": "ada@x", "name": name, "changed": changed}]);
    scene.shop.put("people", ada("Ada", "2020-01-01T00:00:00Z"));
    scene.sync();
    scene.shop.put("people", ada("Ada King", "yesterday"));
    scene.crm("UPDATE person SET name = 'Ada Lovelace'");
    scene.sync();
    assert_eq!(scene.shop.server.take_writes(), [""; 0]);
    scene.shop.put("people", ada("Ada King", "2021-01-01T00:00:00Z"));
    scene.sync();
    assert_eq!(scene.replaced(), ["Ada King"]);
}

#[test]
fn under_a_new_id_it_keeps_its_record_from_being_deleted() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete, modified: changed");
    scene.add("erp", &["Ada", "Bo", "Cy"]);
    scene.sync();
    scene.erp("UPDATE person SET id = 900, changed = 'yesterday' WHERE name = 'Bo'");
    scene.crm("UPDATE person SET email = 'rob@x' WHERE name = 'Bo'");
    scene.sync();
    assert_eq!(scene.people("crm"), "1 Ada, 2 Bo, 3 Cy");
    scene.erp("UPDATE person SET changed = NULL");
    scene.sync();
    assert_eq!((scene.people("crm"), scene.waiting("erp").len()), ("1 Ada, 2 Bo, 3 Cy".into(), 0));
}

#[test]
fn under_a_reused_id_it_holds_the_create_of_the_record_that_it_matches() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "modified: changed");
    scene.add("erp", &["Ada"]);
    scene.sync();
    scene.erp("UPDATE person SET email = 'di@x', name = 'Di', changed = 'yesterday'");
    scene.add("crm", &["Di"]);
    scene.sync();
    assert_eq!(scene.people("erp"), "1 Di");
}

#[test]
fn under_a_new_id_it_is_still_known_for_a_copy_that_is_due_a_delete() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete, modified: changed");
    scene.add("erp", &["Ada", "Bo", "Cy"]);
    scene.sync();
    scene.erp("UPDATE person SET id = 900, changed = 'yesterday' WHERE name = 'Bo'");
    scene.crm("DELETE FROM person WHERE name = 'Bo'");
    scene.sync();
    scene.erp("UPDATE person SET changed = NULL");
    scene.sync();
    assert_eq!(scene.people("crm"), "1 Ada, 3 Cy");
    assert_eq!(scene.quarantined(), ["erp/900 record_end_dated"]);
}

#[test]
fn it_does_not_hide_that_another_rows_id_was_free() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete, modified: changed");
    scene.add("erp", &["Ada", "Bo", "Cy"]);
    scene.sync();
    scene.erp("DELETE FROM person WHERE id = 3; UPDATE person SET changed = 'yesterday' WHERE id = 1");
    scene.sync();
    scene.erp("UPDATE person SET changed = NULL");
    scene.add("erp", &["Zed"]);
    scene.sync();
    assert_eq!(
        (scene.people("crm"), scene.quarantined()),
        ("1 Ada, 2 Bo, 3 Cy".into(), vec!["erp/3 id_reused".into()])
    );
}

#[test]
fn with_nothing_to_match_it_by_it_holds_deletes_both_ways_until_it_is_dropped() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete, modified: changed");
    scene.add("erp", &["Ada", "Bo", "Cy"]);
    scene.sync();
    scene.erp("DELETE FROM person WHERE id = 1; INSERT INTO person (id, name, changed) VALUES (9, 'Di', 'yesterday')");
    scene.crm("DELETE FROM person WHERE id = 2");
    scene.sync();
    assert_eq!((scene.people("crm"), scene.people("erp")), ("1 Ada, 3 Cy".into(), "2 Bo, 3 Cy, 9 Di".into()));
    scene.repo.flows().act_on_messages("erp", &["row:9".into()], &MessageAction::Drop).unwrap();
    scene.sync();
    assert_eq!((scene.people("crm"), scene.people("erp")), ("3 Cy".into(), "3 Cy, 9 Di".into()));
}
