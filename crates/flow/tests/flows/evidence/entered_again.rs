//! A thing is deleted and entered again, while a system may still have its old row.

use crosstie_hub::{MessageAction, RecordAction};
use crosstie_testkit::{Reply, lose_answer};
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

    let record = scene.repo.linked_record("people", "crm", "3").unwrap().id;
    scene.resolve_all(&EntryAction::Link(record.parse().unwrap()));
    scene.crm("UPDATE person SET name = 'Ada Lovelace' WHERE id = 3");
    scene.sync();
    assert_eq!(scene.shop.server.take_writes().len(), 1);
    assert_eq!(scene.repo.linked_record("people", "shop", "a").unwrap().id, record);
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

/// People from `crm.db`, which the REST shop only receives.
fn shop_as_mirror(rules: &str, shop: &str) -> Scene {
    let scene = Scene::new();
    scene.sql_in("crm.db", PERSON);
    scene.deploy(&format!(
        r#"connections:
  crm: {{sql: {{url: "sqlite:crm.db"}}}}
  shop: {{http: {{base_url: "${{SHOP}}", attempts: 1}}}}
domains:
  people:
    fields: {{email: text, name: text}}
    sources: {{crm: {{channel: changed}}, shop: {{channel: changed, contributes: false}}}}
    {rules}
flows:
  crm: {{domain: people, with: {{connection: crm, table: person, missing: delete}}}}
  shop:
    domain: people
    with: {{connection: shop, create: POST /people, update: "PATCH /people/{{id}}", delete: "DELETE /people/{{id}}",
      key_field: key, {shop}}}
"#
    ));
    scene
}

#[test]
fn a_mirrors_create_in_doubt_cannot_be_settled_with_another_records_row() {
    let scene = shop_as_mirror("", "");
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.add("crm", &["Bo"]);
    scene.shop.plant("POST", 1, lose_answer);
    scene.sync();
    let bo = [scene.waiting("shop").remove(0).key];
    let settle = |id: &str| scene.repo.act_on_messages("shop", &bo, &MessageAction::Settle(Some(id.into())));
    assert_says(&settle("101").unwrap_err().to_string(), &["cannot have made `101`", "Check the ID"]);
    settle("102").unwrap();
}

#[test]
fn a_mirror_neither_doubles_nor_adopts_a_row_whose_delete_is_still_due() {
    let by_email = r#"find: {get: "/people?email={email}", items: $.items}"#;
    for (rules, shop) in [(BY_EMAIL, ""), ("", by_email)] {
        let scene = shop_as_mirror(rules, shop);
        scene.add("crm", &["Ada", "Bo"]);
        scene.sync();
        scene.shop.plant("DELETE", 2, |_| Reply::new(409, ""));
        scene.crm("DELETE FROM person WHERE name = 'Ada'");
        scene.sync();
        scene.add("crm", &["Ada"]);
        scene.shop.server.take_writes();
        assert_eq!(scene.sync(), "shop: 2 failed");
        assert_eq!(scene.shop.server.take_writes().len(), 1, "only the delete is tried");
        scene.sync();
        scene.sync();
        let calls = scene.shop.server.take_writes();
        assert!(
            calls.len() == 2 && calls[0].starts_with("DELETE") && calls[1].starts_with("POST"),
            "{calls:?}"
        );
    }
}

#[test]
fn a_mirrors_row_is_not_deleted_for_one_record_once_another_has_been_given_its_id() {
    let scene = shop_as_mirror("", "");
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.add("crm", &["Cy"]);
    scene.shop.plant("POST", 1, |_| Reply::ok(json!({"id": "101"})));
    assert_eq!(scene.sync(), "shop: 1 created, 1 failed");
    assert_says(&scene.reason("shop"), &["overwritten or lost"]);
    scene.shop.server.take_writes();
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    assert_eq!(scene.sync(), "shop: 2 failed");
    assert_eq!(scene.shop.server.take_writes(), [""; 0]);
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

    scene.repo.act_on_messages("erp", &[item.key], &MessageAction::Drop).unwrap();
    assert_eq!(scene.sync(), "erp: 1 created");
    assert_eq!(scene.people("erp"), "1 Ada, 2 Bo, 3 Ada");
}

#[test]
fn the_entry_of_a_row_that_outlived_its_delete_refuses_a_restore_and_closes_once_the_row_is_gone() {
    let scene = ada_kept_in_silence();
    scene.add("crm", &["Ada"]);
    scene.sync();
    let refusal = scene.repo.act_on_entry(&scene.entries()[0].id, &EntryAction::Restore).unwrap_err();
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
    let bo = scene.repo.linked_record("people", "crm", "2").unwrap().id;
    scene.crm("DELETE FROM person WHERE id < 3");
    scene.sync();
    scene.erp("DELETE FROM person WHERE id < 3");
    scene.add("crm", &["Ada"]);
    assert_eq!(scene.sync(), "erp: 1 created");

    scene.repo.act_on_record("people", &bo, &RecordAction::Restore, None).unwrap();
    scene.sync();
    scene.sync();
    assert_eq!(scene.people("crm"), "3 Cy, 4 Ada, 5 Bo");
    assert_says(&scene.reason("erp"), &["unconfirmed"]);
}
