//! A thing is deleted and entered again, while a system may still have its old row.

use crosstie_hub::{MessageAction, RecordAction};
use crosstie_testkit::Reply;
use serde_json::json;

use super::*;
use crate::support::assert_says;

/// The CRM has deleted Ada, and the shop, which is read for its changes, has answered 204 and kept her.
fn ada_kept_in_silence() -> Scene {
    let scene = shop_and_table("since: {field: changed, param: since}");
    let person = |id, name: &str, changed| json!({"id": id, "email": format!("{}@x", name.to_lowercase()), "name": name, "changed": changed});
    let people =
        json!([person("a", "Ada", "2020-01-01T00:00:00Z"), person("b", "Bo", "2021-01-01T00:00:00Z")]);
    scene.shop.put("people", people);
    scene.sync();
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene.shop.plant("DELETE", 1, |_| Reply::new(204, ""));
    scene.sync();
    assert_eq!(scene.shop.server.take_writes().len(), 1);
    scene
}

#[test]
fn a_person_who_is_entered_again_is_not_created_beside_a_row_that_outlived_its_delete() {
    let scene = ada_kept_in_silence();
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.sync();
    assert_eq!(scene.shop.server.take_writes(), [""; 0]);
    assert_eq!(scene.quarantined(), ["shop/a record_end_dated"]);

    let record = scene.repo.records("people").linked("crm", "3").unwrap().id;
    scene.resolve_all(&EntryAction::Link(record.parse().unwrap()));
    scene.crm("UPDATE person SET name = 'Ada Lovelace' WHERE id = 3");
    scene.sync();
    assert_eq!(scene.shop.server.take_writes().len(), 1);
    assert_eq!(scene.repo.records("people").linked("shop", "a").unwrap().id, record);
    assert_eq!(scene.quarantined(), [""; 0]);
}

#[test]
fn someone_else_is_created_after_a_delete_without_a_complete_read() {
    let scene = ada_kept_in_silence();
    scene.add("crm", &["Cy"]);
    scene.sync();
    assert_eq!(scene.shop.server.take_writes().len(), 1);
    assert_eq!(scene.quarantined(), [""; 0], "only a complete read shows Ada");
}

#[test]
fn a_person_who_is_entered_again_is_created_only_once_the_old_row_has_been_deleted() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete");
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.sync();
    scene.erp(
        "CREATE TRIGGER invoiced BEFORE DELETE ON person BEGIN SELECT raise(ABORT, 'has invoices'); END",
    );
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene.sync();
    scene.add("crm", &["Ada", "Cy"]);
    scene.sync();
    assert_eq!(scene.people("erp"), "1 Ada, 2 Bo, 3 Cy");

    scene.erp("DROP TRIGGER invoiced");
    assert_eq!(scene.sync(), "erp: 1 created, 1 deleted");
    assert_eq!(scene.people("erp"), "2 Bo, 3 Cy, 4 Ada");
}

#[test]
fn a_users_own_row_is_not_deleted_as_the_echo_of_an_ended_records_create() {
    let scene = shop_and_table("key_field: key");
    scene.add("crm", &["Ada", "Bo"]);
    scene.shop.plant("POST", 2, |_| Reply::new(502, ""));
    scene.sync();
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene.shop.put("people", json!([{"id": "a", "email": "ada@x", "name": "Countess"}]));
    scene.sync();
    scene.sync();
    assert!(!scene.shop.server.take_writes().iter().any(|call| call.starts_with("DELETE")));
    assert_eq!(scene.quarantined(), ["shop/a record_end_dated"]);
}

#[test]
fn a_row_that_is_kept_on_purpose_holds_the_create_until_its_item_is_dropped() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete");
    scene.deploy(&tables_model(BY_EMAIL, "missing: delete", "channel: changed, deletes: false"));
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene.sync();
    scene.add("crm", &["Ada"]);
    assert_eq!(scene.sync(), "erp: 1 failed");
    let item = scene.waiting("erp").into_iter().find(|item| item.key.starts_with("create:")).unwrap();
    assert_says(&item.reason.unwrap(), &["whose row has not been deleted", "drop this item"]);

    scene.repo.flows().act_on_messages("erp", &[item.key], &MessageAction::Drop).unwrap();
    assert_eq!(scene.sync(), "erp: 1 created");
    assert_eq!(scene.people("erp"), "1 Ada, 2 Bo, 3 Ada");
}

#[test]
fn the_entry_of_a_row_that_outlived_its_delete_refuses_a_restore_and_closes_once_the_row_is_gone() {
    let scene = ada_kept_in_silence();
    scene.add("crm", &["Ada"]);
    scene.sync();
    let refusal = scene.repo.quarantine().act(&scene.entries()[0].id, &EntryAction::Restore).unwrap_err();
    assert_says(&refusal.to_string(), &["would double it", "Link it"]);

    scene.shop.remove("people", "a");
    scene.sync_with(&[], crosstie_flow::Options { force: true, ..Default::default() });
    assert_eq!(scene.quarantined(), [""; 0]);
    assert_eq!(scene.shop.server.take_writes().len(), 1);
    assert_eq!(scene.people("crm"), "2 Bo, 3 Ada");
}

#[test]
fn a_kept_row_that_a_user_has_deleted_by_hand_holds_no_create_and_ends_no_restored_record() {
    let scene = two_tables(Scene::new(), BY_EMAIL, "missing: delete");
    scene.deploy(&tables_model(BY_EMAIL, "missing: delete", "channel: changed, deletes: false"));
    scene.add("crm", &["Ada", "Bo", "Cy"]);
    scene.sync();
    scene.sync();
    let bo = scene.repo.records("people").linked("crm", "2").unwrap().id;
    scene.crm("DELETE FROM person WHERE id < 3");
    scene.sync();
    scene.erp("DELETE FROM person WHERE id < 3");
    scene.add("crm", &["Ada"]);
    assert_eq!(scene.sync(), "erp: 1 created");

    scene.repo.stewardship("people").act(&bo, &RecordAction::Restore, None).unwrap();
    scene.sync();
    scene.sync();
    assert_eq!(scene.people("crm"), "3 Cy, 4 Ada, 5 Bo");
    assert_eq!(scene.people("erp"), "3 Cy, 4 Ada, 5 Bo");
}

#[test]
fn a_row_that_refused_an_update_and_then_its_delete_is_no_new_thing() {
    let scene = shop_and_table_by("", "");
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.sync();
    scene.shop.meddle(|call, carry_out| if call.method == "GET" { carry_out() } else { Reply::new(204, "") });
    scene.crm("UPDATE person SET name = 'Eve', email = 'eve@x' WHERE id = 1");
    scene.sync();
    scene.crm("DELETE FROM person WHERE id = 1");
    (0..3).for_each(|_| drop(scene.sync()));
    assert_eq!(
        (scene.people("crm"), scene.quarantined()),
        ("2 Bo".into(), vec!["shop/101 record_end_dated".into()])
    );
}
