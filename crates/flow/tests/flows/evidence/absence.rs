//! What absence means.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crosstie_flow::Options;
use crosstie_hub::{Between, MessageAction, view::CrossReferenceView};
use crosstie_testkit::{Reply, lose_answer};
use serde_json::{Value as Json, json};

use super::*;
use crate::support::{assert_says, told};

fn three_in_the_shop(settings: &str) -> Scene {
    let scene = shop_and_table(&format!("missing: delete, {settings}"));
    scene.shop.put(
        "people",
        ["Ada", "Bo", "Cy"].map(|name| json!({"id": name, "email": name, "name": name})).into(),
    );
    assert_eq!(scene.sync(), "crm: 3 created");
    scene
}

/// The list shows these of the shop's rows, by their places.
fn list_only(scene: &Scene, places: &[usize], total: Option<u64>) {
    let items: Json = places.iter().map(|&place| scene.shop.all("people")[place].clone()).collect();
    scene.shop.meddle(move |call, carry_out| match (call.method.as_str(), call.path()) {
        ("GET", "/people") => Reply::ok(json!({"items": items, "next": null, "total": total})),
        _ => carry_out(),
    });
}

#[test]
fn a_row_that_the_list_hides_is_asked_for_and_kept_in_step_until_it_is_really_gone() {
    let scene = three_in_the_shop(REREAD);
    list_only(&scene, &[0, 2], None);
    scene.shop.put("people", json!([{"id": "Bo", "email": "Bo", "name": "Bo King"}]));
    assert_eq!(
        (scene.sync(), scene.people("crm")),
        ("crm: 1 updated".into(), "1 Ada, 2 Bo King, 3 Cy".into())
    );
    scene.shop.remove("people", "Bo");
    assert_eq!(scene.sync(), "crm: 1 deleted");
}

#[test]
fn a_row_that_cannot_be_asked_for_is_not_deleted_and_the_run_says_so() {
    let scene = three_in_the_shop(REREAD);
    scene.shop.remove("people", "Bo");
    scene.shop.meddle(
        |call, carry_out| if call.path() == "/people/Bo" { Reply::new(400, "no") } else { carry_out() },
    );
    assert_eq!(scene.sync(), "shop: 1 failed");
    assert_eq!(scene.repo.monitor().status().unwrap().flows["shop"].failed, 1);
    scene.shop.heal();
    assert_eq!(scene.sync(), "crm: 1 deleted");
}

#[test]
fn a_read_that_repeats_a_row_or_falls_short_of_its_total_deletes_nothing() {
    let scene = three_in_the_shop("");
    list_only(&scene, &[0, 0, 2], None);
    assert_eq!(scene.sync(), "shop: 1 failed");
    assert_says(&scene.reason("shop"), &["not deleted", "`Ada` twice"]);
    scene.shop.heal();
    assert_eq!(scene.sync(), "");

    let scene = shop_and_table("missing: delete, total: $.total");
    scene.shop.put("people", json!([{"id": "a", "email": "a"}, {"id": "b", "email": "b"}]));
    list_only(&scene, &[0, 1], Some(2));
    scene.sync();
    list_only(&scene, &[0], Some(2));
    scene.add("crm", &["Di"]);
    assert_says(&scene.sync(), &["nothing was deleted or created", "1 of the 2 rows"]);
    assert_eq!(scene.shop.server.take_writes(), [""; 0]);
}

#[test]
fn a_created_row_that_no_read_shows_is_unconfirmed_unless_it_was_read_back() {
    for (settings, then) in [("", "shop: 1 failed"), (REREAD, "crm: 1 deleted")] {
        let scene = three_in_the_shop(settings);
        scene.add("crm", &["Di"]);
        assert_eq!(scene.sync(), "shop: 1 created");
        scene.shop.remove("people", "101");
        assert_eq!(scene.sync(), then);
    }
}

#[test]
fn a_pair_with_a_mistyped_id_is_reported_until_it_is_dropped_and_a_stranger_with_that_id_waits() {
    let scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync_with(&["crm"], Options::default());
    let pair = CrossReferenceView { from_id: "2".into(), id: "59".into(), end_dated: false };
    scene
        .repo
        .cross_references("people", &Between { from: "crm".into(), to: "erp".into() })
        .add(&[pair])
        .unwrap();
    scene.sync();
    let absent = |scene: &Scene| scene.waiting("erp").into_iter().find(|item| item.key == "absent:59");
    assert_says(&absent(&scene).unwrap().reason.unwrap(), &["unconfirmed", "unlink it"]);
    scene.repo.flows().act_on_messages("erp", &["absent:59".into()], &MessageAction::Drop).unwrap();
    scene.sync();
    assert!(absent(&scene).is_none());

    scene.erp("INSERT INTO person (id, email, name) VALUES (59, 'cy@x', 'Cy')");
    scene.sync();
    assert_eq!(
        (scene.people("crm"), scene.quarantined()),
        ("1 Ada, 2 Bo".into(), vec!["erp/59 id_reused".into()])
    );
}

#[test]
fn a_log_of_deletions_does_not_delete_the_row_that_has_that_id_now() {
    let scene = Scene::new();
    ["crm.db", "erp.db"]
        .iter()
        .for_each(|file| scene.sql_in(file, "CREATE TABLE gone (person INTEGER, at TEXT)"));
    let scene = two_tables(scene, BY_EMAIL, "deletions: {table: gone, id: person}");
    scene.add("crm", &["Ada", "Bo"]);
    scene.sync();
    scene.crm("DELETE FROM person WHERE id = 2; INSERT INTO gone (person) VALUES (2)");
    assert_eq!(scene.sync(), "erp: 1 deleted");
    scene.add("erp", &["Cy"]);
    scene.sync();
    scene.resolve_all(&crosstie_hub::EntryAction::Create);
    scene.sync();
    assert_eq!((scene.sync(), scene.people("erp")), ("crm: 1 failed".into(), "1 Ada, 2 Cy".into()));
    assert_says(&scene.reason("crm"), &["still there"]);
}

#[test]
fn rows_that_go_missing_while_a_system_looks_restored_are_deleted_only_when_a_person_confirms_it() {
    let scene = two_tables(Scene::new(), BY_EMAIL, KEYED);
    scene.add("crm", &["Ada"]);
    scene.sync();
    scene.copy("erp.db", "yesterday.db");
    scene.add("crm", &["Bo", "Di"]);
    scene.sync();
    scene.copy("yesterday.db", "erp.db");
    scene.add("erp", &["Cy"]);
    assert_eq!([scene.sync(), scene.sync()], ["erp: 1 deferred, 1 failed"; 2]);
    assert_eq!(scene.people("crm"), "1 Ada, 2 Bo, 3 Di");
    let confirmed = scene.sync_with(&[], Options { allow_mass_delete: true, ..Options::default() });
    assert_eq!(told(&confirmed), "crm: 1 deleted; erp: 1 deferred");
}

#[test]
fn a_linked_row_that_has_come_to_look_like_a_note_below_its_file_is_not_deleted() {
    let scene = Scene::new();
    scene.deploy(
        "connections: {drop: {files: {folder: .}}}
domains: {people: {fields: {email: text, name: text}, sources: {drop: {}}}}
flows: {drop: {domain: people, with: {connection: drop, file: people.csv, missing: delete}}}",
    );
    for last in ["Big Blue Box,cy@x,Cy", "Big Blue Box,,"] {
        scene.write("people.csv", &format!("id,email,name\nacme,ada@x,Ada\nbolt,bo@x,Bo\n{last}\n"));
        scene.sync();
    }
    assert_eq!(scene.repo.monitor().status().unwrap().domains["people"].records, 3);
    assert_says(&scene.reason("drop"), &["was not deleted", "looks like a note"]);
}

#[test]
fn a_create_in_doubt_is_not_sent_again_because_one_list_passed_over_its_row() {
    let listed = "key_field: key, list: {get: /people, items: $.items, page: {next_url: $.next}}";
    for shop in ["", listed] {
        let (scene, calls) = (shop_and_table(shop), AtomicUsize::new(0));
        scene.add("crm", &["Ada"]);
        // The first read after the create passes over its row.
        let is_made = AtomicBool::new(false);
        scene.shop.meddle(move |call, carry_out| match call.method.as_str() {
            "POST" if !is_made.swap(true, SeqCst) => lose_answer(carry_out),
            "GET" if is_made.load(SeqCst) && calls.fetch_add(1, SeqCst) == 0 => {
                Reply::ok(json!({"items": []}))
            }
            _ => carry_out(),
        });
        scene.sync();
        scene.sync();
        assert_eq!(
            (scene.shop.column("people", "name"), scene.waiting("shop").len()),
            (vec!["Ada".into()], 0)
        );
    }
}
