//! What a time proves.

use std::time::Duration;

use crosstie_testkit::Reply;
use serde_json::json;

use super::*;

fn stamped() -> Scene {
    let scene = two_tables(Scene::new(), BY_EMAIL, "modified: changed, missing: delete");
    scene.crm("INSERT INTO person (email, name, changed) VALUES ('ada@x', 'Ada', '2024-05-01T12:00:00Z')");
    scene.sync();
    scene
}

#[test]
fn an_edit_with_an_earlier_stamp_arrives_and_what_it_replaces_is_listed() {
    let scene = stamped();
    scene.crm("UPDATE person SET name = 'Ada King', changed = '2024-05-01T11:00:00Z'");
    assert_eq!(scene.sync(), "erp: 1 updated");
    assert_eq!((scene.people("erp"), scene.replaced()), ("1 Ada King".into(), vec!["Ada".into()]));
}

#[test]
fn a_write_that_is_stamped_earlier_than_the_row_was_is_made_once() {
    let scene = stamped();
    scene.crm("CREATE TRIGGER back AFTER UPDATE OF name ON person BEGIN UPDATE person SET changed = '2020-01-01T00:00:00Z'; END");
    scene.erp("UPDATE person SET name = 'Ada King'");
    assert_eq!([scene.sync(), scene.sync()], ["crm: 1 updated", ""]);
}

#[test]
fn a_list_that_is_behind_the_hubs_own_write_is_checked_against_the_row() {
    let scene = shop_and_table(&format!("{REREAD}, modified: changed"));
    let old = json!({"id": "a", "email": "ada@x", "name": "Ada", "changed": "2024-05-01T12:00:00Z"});
    scene.shop.put("people", json!([old]));
    scene.sync();
    scene.crm("UPDATE person SET name = 'Ada King'");
    scene.shop.put(
        "people",
        json!([{"id": "a", "email": "ada@x", "name": "Ada", "changed": "2024-05-01T12:05:00Z"}]),
    );
    scene.sync();
    scene.shop.meddle(move |call, carry_out| match call.path() {
        "/people" => Reply::ok(json!({"items": [old], "next": null})),
        _ => carry_out(),
    });
    assert_eq!((scene.sync(), scene.people("crm")), (String::new(), "1 Ada King".into()));
}

#[test]
fn a_true_stamp_after_one_that_was_years_ahead_is_no_sign_of_a_restore() {
    let scene = stamped();
    for (name, year) in [("Ada L", 2199), ("Ada King", 2025)] {
        scene.crm(&format!("UPDATE person SET name = '{name}', changed = '{year}-01-01T00:00:00Z'"));
        assert_eq!(scene.sync(), "erp: 1 updated");
    }
    assert_eq!(scene.replaced(), [""; 0]);
}

/// Also gives the shop's row of Ada, with a name and changed so many seconds ago.
fn lagging_shop() -> (Scene, impl Fn(&str, u64) -> serde_json::Value + Copy + Send + Sync + 'static) {
    let scene = shop_and_table("modified: changed, lag: 10m");
    let now = scene.repo.hub().now();
    let ada = move |name: &str, ago: u64| {
        let changed = now.before(Duration::from_secs(ago)).to_string();
        json!({"id": "a", "email": "ada@x", "name": name, "changed": changed})
    };
    scene.shop.put("people", json!([ada("Ada", 90)]));
    scene.sync();
    (scene, ada)
}

#[test]
fn a_list_that_lags_behind_two_writes_does_not_undo_the_second() {
    let (scene, ada) = lagging_shop();
    for (name, ago) in [("Bea", 60), ("Cleo", 30)] {
        scene.crm(&format!("UPDATE person SET name = '{name}'"));
        scene.shop.plant("PATCH", 1, move |_| Reply::ok(ada(name, ago)));
        assert_eq!(scene.sync(), "shop: 1 updated");
    }
    scene.shop.put("people", json!([ada("Bea", 60)]));
    assert_eq!((scene.sync(), scene.people("crm")), (String::new(), "1 Cleo".into()));
}

#[test]
fn an_edit_that_looks_like_a_lagging_list_is_listed_before_it_is_overwritten() {
    let (scene, ada) = lagging_shop();
    scene.crm("UPDATE person SET name = 'Bea'");
    scene.shop.plant("PATCH", 1, move |_| Reply::ok(ada("Bea", 30)));
    scene.sync();
    // The shop's clock has gone back.
    scene.shop.put("people", json!([ada("Cleo", 50)]));
    scene.crm("UPDATE person SET name = 'Dora'");
    assert_eq!((scene.sync(), scene.replaced()), ("shop: 1 updated".into(), vec!["Cleo".into()]));
}
