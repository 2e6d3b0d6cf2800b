//! What an answer proves.

use std::sync::Arc;

use crosstie_hub::{MessageAction, RecordAction, SourceState};
use crosstie_testkit::{Reply, lose_answer};
use serde_json::json;

use super::*;
use crate::support::assert_says;

fn ada_in_the_shop(settings: &str) -> Scene {
    let scene = shop_and_table(settings);
    scene.shop.put("people", json!([{"id": "a", "email": "ada@x", "name": "Ada"}]));
    scene.sync();
    scene.crm("UPDATE person SET name = 'Ada Lovelace'");
    scene
}

#[test]
fn a_value_that_is_cut_short_in_silence_does_not_spread_whether_or_not_it_can_be_read_back() {
    for settings in [REREAD, ""] {
        let scene = Arc::new(ada_in_the_shop(settings));
        let during = Arc::downgrade(&scene);
        scene.shop.plant("PATCH", 9, move |_| {
            during
                .upgrade()
                .unwrap()
                .shop
                .put("people", json!([{"id": "a", "email": "ada@x", "name": "Ada Lovel"}]));
            Reply::new(204, "")
        });
        (0..3).for_each(|_| drop(scene.sync()));
        assert_eq!(scene.people("crm"), "1 Ada Lovelace");
        assert_eq!(scene.repo.monitor().status().unwrap().domains["people"].disputed, 1);
    }
}

#[test]
fn a_refusal_with_status_200_does_not_undo_the_edit_and_is_not_sent_for_ever() {
    for settings in [REREAD, ""] {
        let scene = ada_in_the_shop(settings);
        scene.shop.plant("PATCH", 1000, |_| Reply::ok(json!({"errors": ["refused"]})));
        (0..6).for_each(|_| drop(scene.sync()));
        assert_eq!(scene.people("crm"), "1 Ada Lovelace");
        assert!(scene.shop.server.take_writes().len() <= 12);
        let status = scene.repo.monitor().status().unwrap();
        assert!(status.domains["people"].disputed + status.flows["shop"].failed > 0);
    }
}

#[test]
fn a_source_that_is_loading_is_not_even_sent_what_was_in_flight() {
    let scene = ada_in_the_shop("");
    scene.shop.plant("PATCH", 1, lose_answer);
    scene.sync();
    scene.shop.server.take_writes();
    scene.repo.intake("people", "shop").set_state(SourceState::Loading).unwrap();
    scene.sync();
    assert_eq!(scene.shop.server.take_writes(), [""; 0]);
}

#[test]
fn a_sync_in_which_nothing_changed_only_reads_the_list() {
    let scene = ada_in_the_shop(&format!("{REREAD}, {KEYED}"));
    scene.add("crm", &["Bo"]);
    scene.sync();
    scene.shop.server.take_calls();
    scene.sync();
    assert_eq!(scene.shop.server.take_calls().len(), 1);
}

#[test]
fn a_delete_that_was_answered_with_an_error_does_not_end_the_record_again_after_a_restore() {
    let scene = shop_and_table("missing: delete");
    scene.add("crm", &["Ada", "Bo"]);
    (0..2).for_each(|_| drop(scene.sync()));
    let record = scene.repo.records("people").linked("crm", "2").unwrap().id;
    let act = |action| scene.repo.stewardship("people").act(&record, &action, None).unwrap();
    act(RecordAction::EndDate);
    scene.shop.plant("DELETE", 1, |carry_out| {
        carry_out();
        Reply::new(500, "")
    });
    scene.sync();
    act(RecordAction::Restore);
    scene.sync();
    assert_eq!(scene.people("crm"), "1 Ada, 2 Bo");
    assert_says(&scene.reason("shop"), &["unconfirmed"]);
}

#[test]
fn a_mirrors_reference_is_emptied_if_its_target_was_never_made_there_and_has_been_deleted() {
    let scene = Scene::new();
    scene.sql_in("crm.db", "CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, boss INTEGER)");
    scene.deploy(
        r#"connections:
  crm: {sql: {url: "sqlite:crm.db"}}
  shop: {http: {base_url: "${SHOP}", attempts: 1}}
domains:
  people:
    fields: {name: text, boss: {type: reference, to: people}}
    sources: {crm: {channel: changed}, shop: {channel: changed, contributes: false}}
flows:
  crm: {domain: people, with: {connection: crm, table: person, missing: delete}}
  shop:
    domain: people
    with: {connection: shop, create: POST /people, update: "PATCH /people/{id}", delete: "DELETE /people/{id}", key_field: key}
"#,
    );
    scene.crm("INSERT INTO person VALUES (1, 'Ada', NULL)");
    scene.shop.plant("POST", 1, |_| Reply::new(502, ""));
    scene.sync();
    scene.crm("INSERT INTO person VALUES (2, 'Bo', 1)");
    scene.sync();
    let [ada] = &scene.shop.column("people", "boss")[..] else { panic!("only Bo should have been made") };
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.sync();
    scene
        .repo
        .flows()
        .act_on_messages("shop", std::slice::from_ref(ada), &MessageAction::Settle(None))
        .unwrap();
    assert_eq!(scene.sync(), "shop: 1 updated");
    assert_eq!(scene.shop.column("people", "boss"), ["null"]);
}

#[test]
fn a_delete_lists_an_edit_whose_write_nothing_has_confirmed() {
    let scene = shop_and_table("missing: delete");
    scene
        .shop
        .put("people", json!([{"id": "a", "email": "ada@x", "name": "Ada"}, {"id": "b", "email": "bo@x"}]));
    scene.sync();
    scene.crm("UPDATE person SET name = 'Ada King' WHERE id = 1");
    scene.shop.plant("PATCH", 1, |_| crosstie_testkit::Reply::new(204, ""));
    scene.sync();
    scene.shop.remove("people", "a");
    scene.sync();
    assert_eq!(scene.replaced(), ["Ada King"]);
}

#[test]
fn an_edit_is_listed_if_nothing_shows_that_the_row_which_replaces_it_ever_held_it() {
    let scene = ada_in_the_shop("");
    scene.shop.plant("PATCH", 1, |_| Reply::new(204, ""));
    scene.sync();
    scene.shop.put("people", json!([{"id": "a", "email": "ada@x", "name": "Countess"}]));
    scene.sync();
    assert_eq!((scene.people("crm"), scene.replaced()), ("1 Countess".into(), vec!["Ada Lovelace".into()]));
}

#[test]
fn a_delete_that_was_refused_in_silence_does_not_double_a_restored_record_in_an_incremental_flow() {
    let scene = shop_and_table("since: {field: changed, param: since}");
    let person = |id, name: &str, changed| json!({"id": id, "email": format!("{id}@x"), "name": name, "changed": changed});
    let people =
        json!([person("a", "Ada", "2020-01-01T00:00:00Z"), person("b", "Bo", "2021-01-01T00:00:00Z")]);
    scene.shop.put("people", people);
    scene.sync();
    let record = scene.repo.records("people").linked("shop", "a").unwrap().id;
    scene.repo.stewardship("people").act(&record, &RecordAction::EndDate, None).unwrap();
    scene.shop.plant("DELETE", 1, |_| Reply::new(204, ""));
    scene.sync();
    scene.repo.stewardship("people").act(&record, &RecordAction::Restore, None).unwrap();
    scene.shop.server.take_writes();
    scene.sync();
    assert_eq!(scene.shop.server.take_writes(), [""; 0]);
    assert_eq!(scene.repo.records("people").linked("shop", "a").unwrap().id, record);
}
