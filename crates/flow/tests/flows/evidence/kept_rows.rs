//! A system that is not read answers a delete as a success, and keeps the row.

use crosstie_hub::{MessageAction, RecordAction};
use crosstie_testkit::Reply;
use serde_json::json;

use super::{mirrors::*, *};
use crate::support::assert_says;

#[test]
fn a_mirror_neither_doubles_nor_adopts_a_row_whose_delete_is_still_due() {
    for (rules, shop) in [(BY_EMAIL, ""), ("", BY_VALUES)] {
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

/// The CRM has deleted Ada, and the shop is about to answer her delete with 204 and keep her.
fn ada_to_be_kept(shop: &str) -> Scene {
    let scene = shop_as_mirror(BY_EMAIL, shop);
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.shop.plant("DELETE", 2, |_| Reply::new(204, ""));
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene
}

#[test]
fn a_delete_that_is_refused_in_silence_fails_and_holds_the_same_persons_create() {
    for shop in [REREAD, BY_KEY] {
        let scene = ada_to_be_kept(shop);
        assert_eq!(scene.sync(), "shop: 1 failed");
        assert_says(&scene.reason("shop"), &["the row is still there", "say with deleted"]);
        scene.add("crm", &["Ada"]);
        assert_eq!(scene.sync(), "shop: 2 failed");
        assert_eq!(scene.sync(), "shop: 1 created, 1 deleted");
        assert_eq!(scene.shop.column("people", "name"), ["Bo", "Ada"]);
    }
}

#[test]
fn a_mirror_that_can_only_be_listed_reports_the_row_until_it_is_gone() {
    let scene = ada_to_be_kept(LISTED);
    assert_eq!(scene.sync(), "shop: 2 deleted, 1 failed", "the delete goes once more");
    assert_eq!(scene.waiting("shop")[0].key, "kept:101");
    assert_eq!(scene.sync(), "shop: 1 failed");
    scene.shop.remove("people", "101");
    assert_eq!(scene.sync(), "");

    scene.shop.heal();
    scene.add("crm", &["Cy"]);
    scene.crm("DELETE FROM person WHERE name = 'Bo'");
    assert_eq!((scene.sync(), scene.waiting("shop").len()), ("shop: 1 created, 1 deleted".into(), 0));
}

#[test]
fn a_row_that_shows_itself_as_deleted_has_not_been_kept() {
    let scene = ada_to_be_kept(&format!("{REREAD}, deleted: archived"));
    scene.shop.contents().table("people")[0]["archived"] = true.into();
    assert_eq!(scene.sync(), "shop: 1 deleted");
}

#[test]
fn a_record_that_is_restored_after_a_delete_that_could_not_be_confirmed_gets_its_row_again() {
    let scene = shop_as_mirror(BY_EMAIL, BY_KEY);
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene.shop.plant("GET", 1, |_| Reply::new(500, ""));
    assert_eq!(scene.sync(), "shop: 1 failed");
    scene.repo.stewardship("people").act(&ada, &RecordAction::Restore, None).unwrap();
    scene.sync();
    assert_eq!(scene.shop.column("people", "name"), ["Bo", "Ada"]);
}

#[test]
fn a_list_that_is_cut_short_confirms_no_delete() {
    let scene = ada_to_be_kept("get: /people, items: $.items, total: $.total");
    scene.shop.meddle(|_, _| Reply::ok(json!({"items": [], "total": 2})));
    assert_eq!(scene.sync(), "shop: 1 deleted, 1 failed");
    assert_says(&scene.reason("shop"), &["could not be looked at"]);
}

#[test]
fn a_deactivation_with_a_dotted_name_is_nested() {
    let scene = shop_as_mirror("", &format!(r#"{REREAD}, deactivate: {{"state.active": false}}"#));
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    assert_eq!(scene.sync(), "shop: 1 deleted");
    assert_eq!(scene.shop.all("people")[0]["state"], json!({"active": false}));
}

#[test]
fn a_kept_row_holds_the_create_of_its_restored_record_and_of_the_same_person() {
    for is_restored in [true, false] {
        let scene = ada_to_be_kept(LISTED);
        let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
        scene.sync();
        match is_restored {
            true => drop(scene.repo.stewardship("people").act(&ada, &RecordAction::Restore, None).unwrap()),
            false => scene.add("crm", &["Ada"]),
        }
        scene.sync();
        assert_eq!(scene.sync(), "shop: 2 failed");
        assert_says(
            scene.waiting("shop")[1].reason.as_deref().unwrap(),
            &["row `101` has not been seen to be gone"],
        );
        assert_eq!(scene.shop.column("people", "name"), ["Ada", "Bo"]);

        scene.shop.remove("people", "101");
        assert_eq!((scene.sync(), scene.waiting("shop").len()), ("shop: 1 created".into(), 0));
        assert_eq!(scene.shop.column("people", "name"), ["Bo", "Ada"]);
    }
}

#[test]
fn a_person_who_is_entered_again_before_her_delete_is_sent_is_created_once_the_list_lacks_her() {
    for ignored in 0..2 {
        let scene = ada_to_be_kept(LISTED);
        scene.shop.plant("DELETE", ignored, |_| Reply::new(204, ""));
        scene.sync_with(&["crm"], Default::default());
        scene.add("crm", &["Ada"]);
        assert_eq!(scene.sync(), format!("shop: 1 created, {} deleted", ignored + 1));
        assert_eq!(scene.shop.column("people", "name"), ["Bo", "Ada"]);
    }
}

#[test]
fn a_record_that_is_restored_within_the_lag_waits_and_then_takes_its_kept_row_back() {
    let scene = lagging_shop();
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
    scene.shop.plant("DELETE", 1, |_| Reply::new(204, ""));
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene.sync();
    scene.repo.stewardship("people").act(&ada, &RecordAction::Restore, None).unwrap();
    assert_eq!(scene.sync(), "crm: 1 created; shop: 1 failed");
    scene.outlast_the_lag();
    assert_eq!((scene.sync(), scene.waiting("shop").len()), ("shop: 1 updated".into(), 0));
    assert_eq!(scene.shop.column("people", "name"), ["Ada", "Bo"]);
}

#[test]
fn a_system_that_only_sends_webhooks_gets_no_second_row_while_it_keeps_the_first() {
    for (shop, refusal) in [("", 409), (REREAD, 204), (&format!("{REREAD}, lag: 1h"), 204)] {
        let scene = Scene::new();
        scene.sql_in("crm.db", PERSON);
        let shop = format!(r#"webhook: {{secret: "${{SHOP}}", header: x-signature}}, {shop}"#);
        scene.deploy(&mirror_model(BY_EMAIL, &shop).replace(", contributes: false", ""));
        scene.add("crm", &["Ada", "Bo"]);
        scene.sync();
        scene.shop.plant("DELETE", 9, move |_| Reply::new(refusal, ""));
        scene.crm("DELETE FROM person WHERE name = 'Ada'");
        scene.sync();
        scene.add("crm", &["Ada"]);
        scene.sync();
        assert_eq!(scene.shop.column("people", "name"), ["Ada", "Bo"], "{shop}");
        assert!(scene.waiting("shop").iter().any(|item| item.key.starts_with("create:")));
    }
}

#[test]
fn a_deactivation_that_the_row_does_not_show_has_not_been_made() {
    for soft in ["deactivate: {gone: true}, deleted: gone", "deactivate: {active: false}"] {
        let scene = ada_to_be_kept(&format!("{REREAD}, {soft}"));
        scene.shop.plant("PATCH", 1, |_| Reply::new(204, ""));
        assert_eq!(scene.sync(), "shop: 1 failed", "{soft}");
    }
}

#[test]
fn a_row_is_not_reactivated_while_its_deactivation_may_yet_take_effect() {
    let soft = format!("{REREAD}, deactivate: {{gone: true}}, reactivate: {{gone: false}}");
    let scene = ada_to_be_kept(&format!("{soft}, lag: 1h"));
    let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
    scene.shop.plant("PATCH", 1, |_| Reply::new(202, ""));
    scene.sync();
    scene.repo.stewardship("people").act(&ada, &RecordAction::Restore, None).unwrap();
    assert_eq!(scene.sync(), "crm: 1 created; shop: 1 failed");
    scene.shop.contents().table("people")[0]["gone"] = true.into();
    scene.deploy(&mirror_model(BY_EMAIL, &soft));
    assert_eq!((scene.sync(), scene.waiting("shop").len()), ("shop: 1 updated".into(), 0));
    assert_eq!(scene.shop.all("people")[0]["gone"], false);
}

#[test]
fn a_search_by_email_shows_a_kept_row_and_adopts_none_within_the_lag() {
    let scene = ada_to_be_kept(BY_VALUES);
    assert_eq!(scene.sync(), "shop: 2 deleted, 1 failed");

    let scene = shop_as_mirror("", &format!("{BY_VALUES}, lag: 1h"));
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.shop.plant("DELETE", 1, |_| Reply::new(202, ""));
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    scene.sync();
    scene.add("crm", &["Ada"]);
    assert_eq!(scene.sync(), "shop: 1 failed");
    scene.shop.remove("people", "101");
    scene.deploy(&mirror_model("", BY_VALUES));
    scene.sync();
    assert_eq!(scene.shop.column("people", "name"), ["Bo", "Ada"]);
}

#[test]
fn a_kept_row_is_known_by_the_values_that_it_was_sent() {
    for shop in [REREAD, LISTED] {
        for (is_merged, is_dropped) in [(true, true), (true, false), (false, true), (false, false)] {
            let scene = shop_as_mirror(BY_EMAIL, shop);
            scene.add("crm", &["Ada", "Bo"]);
            scene.sync();
            scene.shop.plant("DELETE", 9, |_| Reply::new(204, ""));
            scene.crm("UPDATE person SET email = 'new@x' WHERE name = 'Ada'");
            scene.sync_with(&["crm"], Default::default());
            let record = |id| scene.repo.records("people").linked("crm", id).unwrap().id;
            let merge = RecordAction::Merge { from: record("1"), version: None };
            match is_merged {
                true => drop(scene.repo.stewardship("people").act(&record("2"), &merge, None).unwrap()),
                false => scene.crm("DELETE FROM person WHERE name = 'Ada'"),
            }
            scene.sync_with(&["crm"], Default::default());
            if is_dropped {
                scene.sync();
                scene.act_on_first_item(MessageAction::Drop);
            }
            scene.add("crm", &["Ada"]);
            scene.sync();
            assert_eq!(scene.shop.all("people").len(), 2, "{shop}, {is_merged}, {is_dropped}");
        }
    }
}

#[test]
fn to_drop_a_delete_or_its_item_does_not_let_the_same_person_in_again() {
    for shop in [REREAD, LISTED] {
        let scene = ada_to_be_kept(shop);
        scene.sync();
        scene.act_on_first_item(MessageAction::Drop);
        assert_eq!(scene.sync(), "");
        scene.add("crm", &["Ada"]);
        assert_eq!(scene.sync(), "shop: 1 failed");
        scene.shop.remove("people", "101");
        (shop == REREAD).then(|| scene.act_on_first_item(MessageAction::Drop));
        assert_eq!(scene.sync(), "shop: 1 created");
    }
}

#[test]
fn a_restored_record_waits_for_a_kept_row_that_has_lost_its_key() {
    let scene = ada_to_be_kept(&format!("{REREAD}, {BY_KEY}, lag: 1h"));
    let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
    scene.sync();
    scene.shop.contents().table("people")[0]["key"] = json!(null);
    scene.repo.stewardship("people").act(&ada, &RecordAction::Restore, None).unwrap();
    scene.outlast_the_lag();
    scene.sync();
    assert_eq!(scene.shop.column("people", "name"), ["Ada", "Bo"]);
}

#[test]
fn a_row_that_spells_its_id_another_way_has_been_kept_all_the_same() {
    let scene = ada_to_be_kept(REREAD);
    let mut ada = scene.shop.all("people").remove(0);
    ada["id"] = "101AAA".into();
    scene.shop.meddle(move |call, _| match call.method.as_str() {
        "GET" => Reply::ok(ada.clone()),
        _ => Reply::new(204, ""),
    });
    assert_eq!(scene.sync(), "shop: 1 failed");
}

#[test]
fn one_of_a_deactivations_values_is_enough_to_show_it_unless_that_is_empty() {
    for (shown, outcome) in [("active", "shop: 1 deleted"), ("owner", "shop: 1 failed")] {
        let marks = json!({"active": false, "owner": null, "note": "left"});
        let scene = ada_to_be_kept(&format!("{REREAD}, deactivate: {marks}"));
        scene.shop.plant("PATCH", 1, |_| Reply::new(204, ""));
        scene.shop.contents().table("people")[0][shown] = marks[shown].clone();
        assert_eq!(scene.sync(), outcome);
    }
}

#[test]
fn a_row_that_a_search_by_email_has_lost_stays_reported_after_its_delete() {
    let scene = shop_as_mirror("", BY_VALUES);
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.shop.meddle(|call, carry_out| if call.method == "GET" { carry_out() } else { Reply::new(204, "") });
    scene.crm("UPDATE person SET email = 'new@x' WHERE name = 'Ada'");
    scene.sync();
    scene.crm("DELETE FROM person WHERE name = 'Ada'");
    assert_eq!(scene.sync(), "shop: 1 deleted, 1 failed");
}

#[test]
fn a_purge_sends_the_dropped_delete_of_a_merged_record() {
    let scene = shop_as_mirror(BY_EMAIL, REREAD);
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    let [ada, bo] = ["1", "2"].map(|id| scene.repo.records("people").linked("crm", id).unwrap().id);
    let act = |action| drop(scene.repo.stewardship("people").act(&ada, &action, None).unwrap());
    act(RecordAction::Merge { from: bo, version: None });
    scene.shop.plant("DELETE", 1, |_| Reply::new(409, ""));
    scene.sync();
    scene.act_on_first_item(MessageAction::Drop);
    act(RecordAction::EndDate);
    act(RecordAction::Purge);
    scene.sync();
    assert!(scene.shop.all("people").is_empty());
}

#[test]
fn a_list_that_repeats_a_row_confirms_a_delete_only_if_it_reaches_its_total() {
    let scene = ada_to_be_kept("get: /people, items: $.items, total: $.total");
    let bo = scene.shop.all("people").remove(1);
    let page = |total: u8| json!({"items": [bo, bo], "total": total});
    let (short, whole) = (page(2), page(1));
    scene.shop.meddle(move |_, _| Reply::ok(short.clone()));
    assert_eq!(scene.sync(), "shop: 1 deleted, 1 failed");
    assert_says(&scene.reason("shop"), &["could not be looked at", "not whole"]);
    scene.shop.meddle(move |_, _| Reply::ok(whole.clone()));
    assert_eq!(scene.sync(), "");
}
