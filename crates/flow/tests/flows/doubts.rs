//! Look-ups before a create, and creates in doubt.

use std::{thread::sleep, time::Duration};

use crosstie_hub::MessageAction;
use crosstie_testkit::{Reply, lose_answer};
use serde_json::json;

use crate::{
    direct::{flow, model},
    support::{Scene, assert_says},
};

const BY_KEY: &str = r#"key_field: key, find: {get: "/people?key={key}", items: $.items}"#;

fn with_ana(scene: Scene, to: &str) -> Scene {
    scene.deploy(&model(&[flow(
        "people",
        "",
        to,
        "map: {name: name, email: email}\ncross_references: [{type: person}]",
    )]));
    scene.shop.put("people", json!([{"id": "p1", "name": "Ana", "email": "a+b@x.example"}]));
    scene
}

fn settle(scene: &Scene, id: Option<&str>) {
    scene
        .repo
        .flows()
        .act_on_messages("people", &["p1".into()], &MessageAction::Settle(id.map(String::from)))
        .unwrap();
}

#[test]
fn look_ups_are_tried_in_turn_and_one_with_no_value_is_not_made() {
    let find = r#"key_field: key, find: [{get: "/people?key={key}", items: $.items}, {get: "/people?email={email}", items: $.items}]"#;
    let scene = with_ana(Scene::new(), find);
    scene.shop.put("people", json!([{"id": "p2", "name": "Bo"}]));
    scene.erp.put("people", json!([{"id": "7", "email": "a+b@x.example", "credit": 5}]));
    assert_eq!(scene.sync(), "people: 1 created, 1 updated");
    assert_eq!(
        scene.erp.all("people")[0],
        json!({"id": "7", "email": "a+b@x.example", "credit": 5, "name": "Ana"})
    );

    scene.shop.put("people", json!([{"id": "p3", "name": "Twin", "email": "a+b@x.example"}]));
    assert_eq!(scene.sync(), "people: 1 failed");
    assert_says(&scene.reason("people"), &["found `7`", "already cross-referenced to `p1`"]);
}

#[test]
fn a_look_up_whose_answer_has_another_shape_is_not_an_absence() {
    for answer in ["<html>", r#"{"results": []}"#, r#"{"items": [{"name": "no ID"}]}"#] {
        let scene = with_ana(Scene::new(), BY_KEY);
        scene.erp.plant("GET", 9, move |_| Reply::new(200, answer));
        assert_eq!(scene.sync(), "people: 1 failed");
        assert!(scene.erp.all("people").is_empty());
    }
}

#[test]
fn list_reads_the_keys_once_and_again_only_for_a_doubt() {
    let scene = with_ana(Scene::new(), "key_field: key, list: {get: /people, items: $.items}");
    scene.shop.put("people", json!([{"id": "p2"}, {"id": "p3"}]));
    scene.erp.put("people", json!([{"id": "7", "key": "p2"}]));
    scene.erp.plant("POST", 1, lose_answer);
    assert_eq!(scene.sync(), "people: 2 created, 1 updated");
    assert_eq!(scene.erp.server.take_calls().iter().filter(|call| call.method == "GET").count(), 2);
    assert_eq!(scene.erp.all("people").len(), 3);
}

#[test]
fn a_create_that_failed_with_a_500_is_made_again_once_the_look_up_finds_nothing() {
    Scene::on_each_database(|scene| {
        let scene = with_ana(scene, BY_KEY);
        scene.erp.plant("POST", 1, |_| Reply::new(500, "oops"));
        assert_eq!(scene.sync(), "people: 1 created");
        let methods: Vec<_> = scene.erp.server.take_calls().into_iter().map(|call| call.method).collect();
        assert_eq!(methods, ["GET", "POST", "GET", "GET", "POST", "GET"]);
    });
}

#[test]
fn nothing_is_created_again_while_the_look_up_may_lag() {
    let scene = with_ana(Scene::new(), &BY_KEY.replace("$.items", "$.items, lag: 1h"));
    scene.erp.meddle(|call, carry_out| {
        if call.method == "GET" { Reply::ok(json!({"items": []})) } else { lose_answer(carry_out) }
    });
    for _ in 0..2 {
        assert_eq!(scene.sync(), "people: 1 failed");
        assert_says(&scene.reason("people"), &["in doubt", "may stay unseen until"]);
    }
    scene.erp.heal();
    assert_eq!(scene.sync(), "people: 1 created");
    assert_eq!(scene.erp.all("people").len(), 1);
}

#[test]
fn a_create_that_timed_out_is_not_made_again_in_the_same_run() {
    let scene = Scene::new();
    let connections = r#"connections: {shop: {http: {base_url: "${SHOP}"}}, erp: {http: {base_url: "${ERP}", timeout: 2s}}}"#;
    scene.deploy(&format!(
        "{connections}\n{}",
        model(&[flow("people", "", BY_KEY, "cross_references: [{type: person}]")])
    ));
    scene.shop.put("people", json!([{"id": "p1"}]));
    let (release, gate) = std::sync::mpsc::channel::<()>();
    let gate = std::sync::Mutex::new(gate);
    scene.erp.plant("POST", 1, move |carry_out| {
        gate.lock().unwrap().recv().ok();
        carry_out()
    });
    assert_eq!(scene.sync(), "people: 1 failed");
    drop(release);
    while scene.erp.all("people").is_empty() {
        sleep(Duration::from_millis(10));
    }
    assert_eq!(scene.sync(), "people: 1 created");
    assert_eq!(scene.erp.all("people").len(), 1);
}

#[test]
fn an_idempotent_create_is_repeated_with_its_first_body_and_key_and_the_newer_version_follows() {
    let scene = with_ana(Scene::new(), "idempotent: true");
    scene.erp.contents().is_idempotent = true;
    scene.erp.plant("POST", 99, lose_answer);
    assert_eq!(scene.sync(), "people: 1 failed");
    scene.erp.heal();
    scene.shop.put("people", json!([{"id": "p1", "name": "Anna"}]));
    assert_eq!(scene.sync(), "people: 1 created, 1 updated");
    let mut calls: Vec<_> = scene
        .erp
        .server
        .take_calls()
        .iter()
        .map(|call| (call.line(), call.header("idempotency-key").unwrap().to_string()))
        .collect();
    calls.dedup();
    assert_eq!(calls.len(), 2, "{calls:?}");
    assert_eq!(scene.erp.column("people", "name"), ["Anna"]);
}

#[test]
fn with_no_means_a_person_settles_it_and_nothing_else_does() {
    Scene::on_each_database(|scene| {
        let scene = with_ana(scene, "");
        scene.erp.plant("POST", 1, |_| Reply::new(502, ""));
        assert_eq!([scene.sync(), scene.sync()], ["people: 1 failed"; 2]);
        let retried = scene.repo.flows().act_on_messages("people", &["p1".into()], &MessageAction::Retry);
        assert_says(&retried.unwrap_err().to_string(), &["could make a duplicate"]);

        settle(&scene, None);
        scene.erp.plant("POST", 1, lose_answer);
        assert_eq!(scene.sync(), "people: 1 failed");
        // Dropping it does not let a newer version through.
        scene.repo.flows().act_on_messages("people", &["p1".into()], &MessageAction::Drop).unwrap();
        scene.shop.put("people", json!([{"id": "p1", "name": "Anna"}]));
        assert_eq!(scene.sync(), "people: 1 failed");

        settle(&scene, Some("101"));
        assert_eq!(scene.sync(), "people: 1 updated");
        assert_eq!(scene.erp.column("people", "name"), ["Anna"]);
    });
}

#[test]
fn an_answer_without_an_id_is_never_taken_for_a_create_that_was_not_made() {
    let scene = with_ana(Scene::new(), BY_KEY);
    scene.erp.plant("POST", 9, |_| Reply::new(202, "{}"));
    assert_eq!([scene.sync(), scene.sync()], ["people: 1 failed"; 2]);
    assert_eq!(scene.erp.server.take_writes().len(), 1);
    assert_says(&scene.reason("people"), &["the answer had no ID in `id`"]);
}

#[test]
fn once_the_key_has_not_read_back_finding_nothing_settles_nothing() {
    let scene = with_ana(Scene::new(), BY_KEY);
    scene.erp.plant("POST", 1, |_| Reply::ok(json!({"id": "1", "key": "its own"})));
    assert_says(
        &scene.sync_with(&[], Default::default()).flows[0].1.warnings.concat(),
        &["does not read back"],
    );
    scene.shop.put("people", json!([{"id": "p2"}]));
    scene.erp.plant("POST", 1, |_| Reply::Lost);
    assert_eq!([scene.sync(), scene.sync()], ["people: 1 failed"; 2]);
    assert_says(&scene.reason("people"), &["does not keep the key"]);
}

#[test]
fn a_flow_in_the_other_direction_does_not_copy_a_doubted_create_back() {
    let scene = Scene::new();
    let rest = "map: {name: name}\ncross_references: [{type: person, filter: not_exist_only}]";
    let back = flow("people", "", "", rest)
        .replace("shop", "_")
        .replace("erp", "shop")
        .replace(": _", ": erp")
        .replace("  people:", "  back:");
    scene.deploy(&model(&[flow("people", "", "", rest), back]));
    scene.shop.put("people", json!([{"id": "p1", "name": "Ana"}]));
    scene.erp.plant("POST", 1, lose_answer);
    assert_eq!(scene.sync(), "people: 1 failed; back: 1 deferred");
    settle(&scene, Some("101"));
    scene.sync();
    assert_eq!((scene.shop.all("people").len(), scene.waiting("back").len()), (1, 0));
}

#[test]
fn a_redirect_or_a_web_page_is_neither_a_success_nor_a_refusal() {
    for (status, body) in [(302, ""), (303, ""), (200, "<!DOCTYPE html>Sign in")] {
        let scene = with_ana(Scene::new(), "id_header: Location");
        scene.erp.plant("POST", 1, move |carry_out| {
            carry_out();
            Reply::new(status, body).with_header("Location", "/login")
        });
        assert_eq!([scene.sync(), scene.sync()], ["people: 1 failed"; 2]);
        settle(&scene, Some("101"));
        scene.shop.put("people", json!([{"id": "p1", "name": "Anna"}]));
        scene.erp.plant("PATCH", 1, move |_| Reply::new(status, body));
        assert_eq!([scene.sync(), scene.sync()], ["people: 1 failed", "people: 1 updated"]);
        assert_eq!(scene.erp.column("people", "name"), ["Anna"]);
    }
}

#[test]
fn a_look_up_that_cannot_find_a_new_record_is_not_believed() {
    let scene = with_ana(Scene::new(), &BY_KEY.replace("/people?", "/peeple?"));
    scene.sync();
    scene.shop.put("people", json!([{"id": "p2"}]));
    scene.erp.plant("POST", 1, lose_answer);
    assert_eq!(scene.sync(), "people: 1 failed");
    assert_eq!(scene.erp.all("people").len(), 2);
}

#[test]
fn a_record_whose_key_only_resembles_the_sought_one_is_not_adopted() {
    let scene = with_ana(Scene::new(), BY_KEY);
    scene.erp.plant("GET", 1, |_| Reply::ok(json!({"items": [{"id": "7", "key": "p10"}]})));
    assert_eq!(scene.sync(), "people: 1 created");
}

#[test]
fn a_create_that_is_answered_with_another_items_id_waits_for_a_person() {
    let scene = with_ana(Scene::new(), "");
    scene.sync();
    scene.shop.put("people", json!([{"id": "p2"}]));
    scene.erp.plant("POST", 1, |_| Reply::ok(json!({"id": "101"})));
    assert_eq!(scene.sync(), "people: 1 failed");
    assert_says(&scene.reason("people"), &["`101`, which another item already has"]);
}

#[test]
fn a_refused_repeat_leaves_the_doubt_as_it_was() {
    let scene = with_ana(Scene::new(), "idempotent: true");
    let is_first = std::sync::atomic::AtomicBool::new(true);
    scene.erp.meddle(move |_, carry_out| match is_first.swap(false, std::sync::atomic::Ordering::SeqCst) {
        true => lose_answer(carry_out),
        false => Reply::new(422, "already processed"),
    });
    assert_eq!(scene.sync(), "people: 1 failed");
    assert_says(&scene.reason("people"), &["in doubt", "already processed"]);
}
