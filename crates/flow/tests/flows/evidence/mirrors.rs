//! A system that only receives, so that no read shows what became of a write.

use crosstie_hub::MessageAction;
use crosstie_testkit::{Reply, lose_answer};
use serde_json::json;

use super::*;
use crate::support::assert_says;

pub(super) const BY_KEY: &str = r#"find: {get: "/people?key={key}", items: $.items}"#;
pub(super) const BY_VALUES: &str = r#"find: {get: "/people?email={email}", items: $.items}"#;
pub(super) const LISTED: &str = "get: /people, items: $.items, page: {next_url: $.next}";

/// People from `crm.db`, which the REST shop only receives.
pub(super) fn shop_as_mirror(rules: &str, shop: &str) -> Scene {
    let scene = Scene::new();
    scene.sql_in("crm.db", PERSON);
    scene.deploy(&mirror_model(rules, shop));
    scene
}

pub(super) fn mirror_model(rules: &str, shop: &str) -> String {
    format!(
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
    )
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
    let settle =
        |id: &str| scene.repo.flows().act_on_messages("shop", &bo, &MessageAction::Settle(Some(id.into())));
    assert_says(&settle("101").unwrap_err().to_string(), &["cannot have made `101`", "Check the ID"]);
    settle("102").unwrap();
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
fn an_update_that_is_refused_in_silence_goes_again_and_is_then_disputed() {
    for (refusals, name, disputes) in [(1, "Ada L.", 0), (2, "Ada", 1)] {
        let scene = shop_as_mirror("", REREAD);
        scene.add("crm", &["Ada"]);
        scene.sync();
        scene.shop.plant("PATCH", refusals, |_| Reply::new(204, ""));
        scene.crm("UPDATE person SET name = 'Ada L.'");
        scene.sync();
        assert_eq!(scene.shop.column("people", "name"), [name]);
        assert_eq!(scene.repo.records("people").disputes(&Paging::all()).unwrap().items.len(), disputes);
    }
}

#[test]
fn a_table_whose_trigger_keeps_the_old_value_is_disputed() {
    let scene = two_tables(Scene::new(), "", "");
    scene.deploy(&tables_model("", "", "channel: changed, contributes: false"));
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.erp("CREATE TRIGGER frozen AFTER UPDATE ON person BEGIN UPDATE person SET name = old.name; END");
    scene.crm("UPDATE person SET name = 'Eve'");
    scene.sync();
    assert_eq!(scene.repo.records("people").disputes(&Paging::all()).unwrap().items[0].kept, "Ada");
}

#[test]
fn a_create_whose_row_does_not_read_back_is_in_doubt() {
    let scene = shop_as_mirror("", REREAD);
    scene.add("crm", &["Ada"]);
    scene.shop.plant("POST", 1, |_| Reply::ok(json!({"id": "7"})));
    assert_eq!(scene.sync(), "shop: 1 failed");
    assert_says(&scene.reason("shop"), &["in doubt", "reread does not find its row"]);
}

#[test]
fn an_update_that_failed_but_was_made_is_undone_when_the_record_goes_back() {
    let scene = shop_as_mirror("", REREAD);
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.shop.plant("PATCH", 1, |carry_out| (carry_out(), Reply::new(500, "")).1);
    scene.crm("UPDATE person SET name = 'Eve'");
    assert_eq!(scene.sync(), "shop: 1 failed");
    scene.crm("UPDATE person SET name = 'Ada'");
    assert_eq!(
        (scene.sync(), scene.shop.column("people", "name")),
        ("shop: 1 updated".into(), vec!["Ada".into()])
    );
}

#[test]
fn a_write_that_can_be_neither_seen_in_its_answer_nor_read_back_fails_until_it_is_seen() {
    let scene = shop_as_mirror("", REREAD);
    scene.add("crm", &["Ada"]);
    scene.shop.meddle(|call, carry_out| match call.method.as_str() {
        "GET" => Reply::new(500, ""),
        _ => (carry_out(), Reply::ok(json!({"id": "101"}))).1,
    });
    assert_eq!(scene.sync(), "shop: 1 created, 1 failed");
    scene.shop.heal();
    assert_eq!(scene.sync(), "");
}

pub(super) fn lagging_shop() -> Scene {
    shop_as_mirror("", &format!("{REREAD}, {BY_KEY}, lag: 1h"))
}

impl Scene {
    pub(super) fn act_on_first_item(&self, action: MessageAction) {
        let key = self.waiting("shop").remove(0).key;
        self.repo.flows().act_on_messages("shop", &[key], &action).unwrap();
    }

    pub(super) fn outlast_the_lag(&self) {
        self.deploy(&mirror_model("", &format!("{REREAD}, {BY_KEY}")));
    }
}

#[test]
fn a_new_row_that_is_not_found_within_the_lag_is_not_created_again() {
    let scene = lagging_shop();
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.shop.meddle(|call, carry_out| match (call.method.as_str(), call.path()) {
        ("GET", "/people") => Reply::ok(json!({"items": []})),
        ("POST", _) => carry_out(),
        _ => Reply::new(404, json!({})),
    });
    scene.crm("UPDATE person SET name = 'Eve'");
    assert_eq!(scene.sync(), "shop: 1 failed");
    scene.shop.heal();
    assert_eq!(
        (scene.sync(), scene.shop.column("people", "name")),
        ("shop: 1 updated".into(), vec!["Eve".into()])
    );
}

#[test]
fn an_old_value_within_the_lag_is_no_dispute() {
    let scene = lagging_shop();
    scene.add("crm", &["Ada"]);
    scene.sync();
    let old = scene.shop.all("people").remove(0);
    scene.shop.meddle(move |_, carry_out| (carry_out(), Reply::ok(old.clone())).1);
    scene.crm("UPDATE person SET name = 'Eve'");
    assert_eq!(scene.sync(), "shop: 1 updated");
    scene.shop.heal();
    scene.outlast_the_lag();
    assert_eq!((scene.sync(), scene.waiting("shop").len()), (String::new(), 0));
    assert!(scene.repo.records("people").disputes(&Paging::all()).unwrap().items.is_empty());
}

#[test]
fn a_create_that_was_never_made_is_found_out_after_the_lag_and_made() {
    let scene = lagging_shop();
    scene.add("crm", &["Ada"]);
    scene.shop.plant("POST", 1, |_| Reply::new(202, json!({"id": "7"})));
    scene.sync();
    scene.outlast_the_lag();
    assert_eq!(scene.sync(), "shop: 1 created");
    assert_eq!((scene.shop.column("people", "name"), scene.waiting("shop").len()), (vec!["Ada".into()], 0));
}

#[test]
fn an_ignored_update_shows_in_a_search_or_a_list_and_goes_once_more() {
    for shop in [BY_KEY, LISTED, BY_VALUES] {
        let scene = shop_as_mirror("", shop);
        scene.add("crm", &["Ada"]);
        scene.sync();
        scene.shop.plant("PATCH", 3, |_| Reply::ok(json!({"id": "101", "success": true})));
        scene.crm("UPDATE person SET name = NULL");
        assert_eq!(scene.sync(), "shop: 2 updated, 1 failed");
        assert_says(&scene.reason("shop"), &["another value for name"]);
        scene.act_on_first_item(MessageAction::Drop);
        assert_eq!(scene.sync(), "");

        scene.crm("UPDATE person SET name = 'Eve'");
        assert_eq!((scene.sync(), scene.waiting("shop").len()), ("shop: 2 updated".into(), 0));
    }
}

#[test]
fn a_computed_value_is_compared_as_it_was_written() {
    let scene = Scene::new();
    scene.sql_in("crm.db", PERSON);
    scene.sql_in("erp.db", "CREATE TABLE person (id TEXT PRIMARY KEY, blocked BOOLEAN, changed INTEGER)");
    scene.erp("INSERT INTO person VALUES ('x', 0, 1700000000)");
    scene.deploy(
        r#"connections:
  crm: {sql: {url: "sqlite:crm.db"}}
  erp: {sql: {url: "sqlite:erp.db"}}
domains:
  people:
    fields: {active: boolean, changed: datetime}
    sources: {crm: {}, erp: {channel: changed, contributes: false}}
flows:
  crm: {domain: people, with: {connection: crm, table: person}}
  erp: {domain: people, with: {connection: erp, table: person}, fields: {changed: changed, active: {field: blocked, out: "!active"}}}
"#,
    );
    scene.crm("INSERT INTO person (changed) VALUES ('2024-02-03T10:00:00Z')");
    assert_eq!(scene.sync(), "erp: 1 created");
    scene.erp("CREATE TRIGGER never AFTER UPDATE ON person BEGIN UPDATE person SET blocked = 0; END");
    scene.crm("UPDATE person SET active = 0");
    assert_eq!(scene.sync(), "erp: 2 updated, 1 failed");
    assert_says(&scene.reason("erp"), &["another value for active"]);
    assert!(scene.repo.records("people").disputes(&Paging::all()).unwrap().items.is_empty());
}

#[test]
fn an_empty_answer_disputes_nothing() {
    let scene = shop_as_mirror("", "");
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.shop.plant("PATCH", 1, |carry_out| (carry_out(), Reply::new(204, "")).1);
    scene.crm("UPDATE person SET name = 'Eve'");
    assert_eq!(scene.sync(), "shop: 1 updated");
    assert!(scene.repo.records("people").disputes(&Paging::all()).unwrap().items.is_empty());
}

#[test]
fn a_lost_row_is_created_again_with_the_fields_that_it_disputed() {
    let scene = shop_as_mirror("", BY_KEY);
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.shop.plant("PATCH", 1, |_| Reply::new(204, ""));
    scene.crm("UPDATE person SET name = 'ADA'");
    scene.sync();
    assert_eq!(scene.repo.records("people").disputes(&Paging::all()).unwrap().items[0].kept, "Ada");
    scene.shop.remove("people", "101");
    scene.crm("UPDATE person SET email = 'new@x'");
    scene.sync();
    assert_eq!(scene.shop.column("people", "name"), ["ADA"]);
}

#[test]
fn a_word_in_an_answer_is_not_taken_for_the_rows_value() {
    let scene = shop_as_mirror("", REREAD);
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene
        .shop
        .plant("PATCH", 1, |carry_out| (carry_out(), Reply::ok(json!({"id": "101", "name": "updated"}))).1);
    scene.crm("UPDATE person SET name = 'Eve'");
    assert_eq!(scene.sync(), "shop: 1 updated");
    assert!(scene.repo.records("people").disputes(&Paging::all()).unwrap().items.is_empty());
}

#[test]
fn a_live_records_row_that_is_found_deactivated_is_reactivated() {
    let soft = "deleted: gone, deactivate: {gone: true}, reactivate: {gone: false}";
    let scene = shop_as_mirror("", &format!("{BY_KEY}, {soft}"));
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.shop.contents().table("people")[0]["gone"] = true.into();
    scene.crm("UPDATE person SET name = 'Eve'");
    assert_eq!((scene.sync(), scene.waiting("shop").len()), ("shop: 2 updated".into(), 0));
    assert_eq!(scene.shop.all("people").iter().map(|row| &row["gone"]).collect::<Vec<_>>(), [false]);
}

#[test]
fn a_retry_of_an_unconfirmed_item_sends_the_record_again() {
    let scene = shop_as_mirror("", BY_KEY);
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.shop.plant("PATCH", 2, |_| Reply::new(204, ""));
    scene.crm("UPDATE person SET name = 'Eve'");
    scene.sync();
    assert_eq!(scene.sync(), "shop: 1 failed");
    scene.act_on_first_item(MessageAction::Retry);
    assert_eq!(
        (scene.sync(), scene.shop.column("people", "name")),
        ("shop: 1 updated".into(), vec!["Eve".into()])
    );
}

#[test]
fn a_create_that_was_answered_with_an_id_and_never_made_shows_in_a_search() {
    let scene = shop_as_mirror("", BY_KEY);
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.add("crm", &["Bo"]);
    scene.shop.plant("POST", 1, |_| Reply::new(202, json!({"id": "7"})));
    scene.sync();
    assert_eq!(scene.shop.column("people", "name"), ["Ada", "Bo"]);
}

#[test]
fn a_value_that_its_row_leaves_out_is_disputed_if_rows_are_known_to_show_it_and_else_reported() {
    for (setting, others, warnings, disputes) in
        [("", &[][..], 1, 0), ("", &["Bo"], 0, 1), ("omits_empty: true", &[], 0, 1)]
    {
        let scene = shop_as_mirror("", &format!("{REREAD}, {setting}"));
        scene.crm("INSERT INTO person (email) VALUES ('ada@x')");
        scene.add("crm", others);
        scene.sync();
        scene.shop.plant("PATCH", 9, |_| Reply::new(204, ""));
        scene.crm("UPDATE person SET name = 'Ada' WHERE id = 1");
        let report = scene.sync_with(&[], Default::default());
        let said = report.flows.iter().flat_map(|(_, run)| &run.warnings);
        assert_eq!(said.filter(|warning| warning.contains("does not show the `name`")).count(), warnings);
        assert_eq!(
            scene.repo.records("people").disputes(&Paging::all()).unwrap().items.len(),
            disputes,
            "{setting}"
        );
    }
}
