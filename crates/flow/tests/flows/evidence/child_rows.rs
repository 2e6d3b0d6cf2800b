//! Child rows over HTTP, where each child is a call of its own, and any call may fail.

use std::{sync::Mutex, thread::sleep, time::Duration};

use crosstie_testkit::{Call, Reply, lose_answer};
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::support::{Scene, assert_says};

const CALLS: &str = "create: POST /lines, update: \"PATCH /lines/{id}\", delete: \"DELETE /lines/{id}\"";
const OF_ONE: &str =
    r#"get: "/lines?order={parent}", items: $.items, page: {next_url: $.next}, parent: order"#;
const OF_ALL: &str = "get: /lines, items: $.items, page: {next_url: $.next}, parent: order";

/// The ledger has each order's lines as JSON in one column, and its email in another.
fn hub_flows(rows: &str, erp: &str) -> Scene {
    let scene = Scene::new();
    scene.sql("CREATE TABLE sale (id INTEGER PRIMARY KEY AUTOINCREMENT, number TEXT, email TEXT, lines TEXT, gone INTEGER DEFAULT 0)");
    scene.deploy(&format!(
        r#"
domains:
  orders:
    fields:
      number: text
      email: text
      lines: {{type: group, list: true, key: [sku], fields: {{sku: text, quantity: integer}}}}
    sources: {{ledger: {{channel: changed}}, erp: {{channel: changed{erp}}}}}
flows:
  ledger:
    domain: orders
    with: {{connection: ledger, table: sale, deleted: gone, deactivate: {{gone: 1}}, reactivate: {{gone: 0}}}}
  erp:
    domain: orders
    with:
      connection: erp
      get: /orders
      items: $.items
      page: {{next_url: $.next}}
      key_field: key
      find: {{get: "/orders?key={{key}}", items: $.items}}
      reread: GET /orders/{{id}}
      create: POST /orders
      update: PATCH /orders/{{id}}
      delete: DELETE /orders/{{id}}
    fields:
      number: number
      lines: {{rows: {{{rows}, {CALLS}}}, fields: {{sku: sku, quantity: qty}}}}
      email:
        field: value
        rows:
          get: "/contacts?order={{parent}}"
          items: $.items
          parent: order
          where: {{kind: email}}
          create: POST /contacts
          update: PATCH /contacts/{{id}}
          delete: DELETE /contacts/{{id}}
"#
    ));
    scene
}

fn direct_flow(to: &str, filter: &str) -> Scene {
    let scene = Scene::new();
    scene.deploy(&format!(
        r#"
flows:
  orders:
    from: {{connection: shop, get: /orders, items: $.items}}
    to: {{connection: erp, create: POST /orders, {to}}}
    cross_references: [{{type: order, filter: {filter}}}]
    map:
      number: number
      lines: {{rows: {{{OF_ONE}, {CALLS}, key: sku}}, each: lines, map: {{sku: sku, qty: quantity}}}}
"#
    ));
    scene
}

const BY_KEY: &str = r#"key_field: key, find: {get: "/orders?key={key}", items: $.items}"#;

/// Lines are written like `a1 b2`, each a SKU of one letter and a quantity.
fn lines(text: &str) -> Json {
    text.split_whitespace()
        .map(|line| json!({"sku": &line[..1], "quantity": line[1..].parse::<u32>().unwrap()}))
        .collect()
}

fn spelt<'j>(lines: impl Iterator<Item = &'j Json>, quantity: &str) -> String {
    let mut lines =
        Vec::from_iter(lines.map(|line| format!("{}{}", line["sku"].as_str().unwrap(), line[quantity])));
    lines.sort();
    lines.join(" ")
}

fn enter(scene: &Scene, number: &str, wanted: &str) {
    scene.sql(&format!(
        "INSERT INTO sale (number) SELECT '{number}' WHERE '{number}' NOT IN (SELECT number FROM sale);
         UPDATE sale SET lines = '{}' WHERE number = '{number}'",
        lines(wanted)
    ));
}

/// Each order as `number: lines`.
fn in_ledger(scene: &Scene) -> Vec<String> {
    let order = |row: &String| {
        let (number, lines) = row.split_once('|').unwrap();
        let lines: Vec<Json> = serde_json::from_str(lines).unwrap_or_default();
        format!("{number}: {}", spelt(lines.iter(), "quantity"))
    };
    scene.rows("SELECT number, lines FROM sale WHERE NOT gone ORDER BY number").iter().map(order).collect()
}

fn in_erp(scene: &Scene) -> Vec<String> {
    let lines = scene.erp.all("lines");
    let order = |order: &Json| {
        let own = lines.iter().filter(|line| line["order"] == order["id"]);
        format!("{}: {}", order["number"].as_str().unwrap(), spelt(own, "qty"))
    };
    let mut orders = Vec::from_iter(scene.erp.all("orders").iter().map(order));
    orders.sort();
    orders
}

#[track_caller]
fn assert_both_hold(scene: &Scene, expected: &[&str]) {
    assert_eq!(in_erp(scene), expected, "in the ERP");
    assert_eq!(in_ledger(scene), expected, "in the ledger");
}

fn is_new_line(call: &Call, sku: &str) -> bool {
    call.method == "POST" && call.json()["sku"] == sku
}

fn refuse_line(scene: &Scene, sku: &'static str) {
    scene.erp.meddle(move |call, carry_out| {
        if is_new_line(call, sku) { Reply::new(422, json!({"error": "no such item"})) } else { carry_out() }
    });
}

#[test]
fn only_the_children_that_differ_are_written_and_they_go_before_their_parent() {
    for rows in [OF_ONE, OF_ALL] {
        let scene = hub_flows(rows, "");
        enter(&scene, "1", "a1 b2 c3 d4");
        scene.sync();
        assert_both_hold(&scene, &["1: a1 b2 c3 d4"]);
        scene.erp.server.take_calls();

        enter(&scene, "1", "a1 b5 d4 e1");
        scene.erp.put("lines", json!([{"id": "105", "order": "101", "sku": "d", "qty": 9}]));
        scene.sync();
        let writes = [
            "DELETE /lines/104",
            r#"PATCH /lines/103 {"qty":5}"#,
            r#"POST /lines {"sku":"e","qty":1,"order":"101"}"#,
        ];
        assert_eq!(scene.erp.server.take_writes(), writes);
        assert_both_hold(&scene, &["1: a1 b5 d9 e1"]);
        assert_eq!(scene.sync(), "");

        scene.sql("UPDATE sale SET gone = 1");
        scene.sync();
        assert_eq!(scene.erp.server.take_writes().last().unwrap(), "DELETE /orders/101");
        assert_eq!(scene.erp.all("lines"), [Json::Null; 0]);
    }
}

#[test]
fn a_refused_child_fails_its_parent_alone_and_empties_nothing() {
    let scene = hub_flows(OF_ONE, "");
    enter(&scene, "1", "a1 x2 b3");
    enter(&scene, "2", "a1");
    scene.sql("UPDATE sale SET email = 'bo@example.com'");
    refuse_line(&scene, "x");
    for _ in 0..3 {
        assert_says(&scene.sync(), &["1 failed"]);
        assert_says(&scene.reason("erp"), &["for `lines`", "no such item"]);
        assert_eq!(in_erp(&scene), ["1: a1 b3", "2: a1"]);
        assert_eq!(in_ledger(&scene), ["1: a1 b3 x2", "2: a1"]);
    }
    assert_eq!(scene.erp.column("contacts", "value"), ["bo@example.com"; 2]);

    // A line that was written before the refusal is taken out again, and does not come back.
    enter(&scene, "1", "a1 x2");
    scene.erp.heal();
    scene.sync();
    assert_both_hold(&scene, &["1: a1 x2", "2: a1"]);
}

#[test]
fn children_that_cannot_be_read_are_not_taken_for_none() {
    let scene = hub_flows(OF_ONE, "");
    enter(&scene, "1", "a1");
    enter(&scene, "2", "b1");
    scene.sync();
    let first = format!("/lines?order={}", scene.erp.column("orders", "id")[0]);
    for (status, body) in [(404, "{}"), (403, "{}"), (500, "{}"), (200, "<html>"), (200, r#"{"lines": []}"#)]
    {
        let first = first.clone();
        scene.erp.meddle(
            move |call, carry_out| if call.target == first { Reply::new(status, body) } else { carry_out() },
        );
        enter(&scene, "2", &format!("b{status}"));
        scene.sync();
        assert_says(&scene.reason("erp"), &["cannot be read", "GET /lines?order={parent}"]);
        assert_both_hold(&scene, &["1: a1", &format!("2: b{status}")]);
    }
}

#[test]
fn a_server_that_lists_every_parents_children_gives_each_only_its_own() {
    let scene = hub_flows(OF_ONE, "");
    let every = json!([{"id": "3", "order": "1", "sku": "a", "qty": 1}, {"id": "4", "order": "2", "sku": "b", "qty": 1}]);
    scene.erp.put("orders", json!([{"id": "1", "number": "1"}, {"id": "2", "number": "2"}]));
    scene.erp.meddle(
        move |call, carry_out| {
            if call.path() == "/lines" { Reply::ok(json!({"items": every})) } else { carry_out() }
        },
    );
    scene.sync();
    assert_eq!(in_ledger(&scene), ["1: a1", "2: b1"]);
}

#[test]
fn children_that_lag_are_neither_created_again_nor_taken_for_deleted() {
    let scene = hub_flows(&format!("{OF_ONE}, lag: 5m"), "");
    scene.erp.meddle(|call, carry_out| match call.method == "GET" && call.path() == "/lines" {
        true => Reply::ok(json!({"items": []})),
        false if is_new_line(call, "b") => lose_answer(carry_out),
        false => carry_out(),
    });
    enter(&scene, "1", "a1");
    enter(&scene, "2", "b1");
    scene.sync();
    enter(&scene, "1", "a1 c1");
    for _ in 0..2 {
        scene.sync();
        assert_eq!(in_erp(&scene), ["1: a1", "2: b1"]);
        assert_eq!(in_ledger(&scene), ["1: a1 c1", "2: b1"]);
    }
    assert_says(&scene.waiting("erp")[0].reason.clone().unwrap(), &["may stay unseen until"]);
    scene.erp.heal();
    scene.wait_minutes(6);
    scene.sync();
    assert_both_hold(&scene, &["1: a1 c1", "2: b1"]);
}

#[test]
fn a_delete_that_is_refused_after_the_children_have_gone_can_be_undone() {
    let scene = hub_flows(OF_ONE, "");
    enter(&scene, "1", "a1 b2");
    scene.sql("UPDATE sale SET email = 'bo@example.com'");
    scene.sync();
    scene.erp.meddle(|call, carry_out| match call.method == "DELETE" && call.path().starts_with("/orders") {
        true => Reply::new(409, json!({"error": "it is invoiced"})),
        false => carry_out(),
    });
    scene.sql("UPDATE sale SET gone = 1");
    scene.sync();
    assert_says(&scene.reason("erp"), &["only a part", "it is invoiced"]);
    assert_eq!(scene.erp.all("lines"), [Json::Null; 0]);
    scene.sql("UPDATE sale SET gone = 0");
    scene.sync();
    assert_both_hold(&scene, &["1: a1 b2"]);
    assert_eq!(scene.rows("SELECT email FROM sale"), scene.erp.column("contacts", "value"));
    assert_eq!(scene.rows("SELECT email FROM sale"), ["bo@example.com"]);
}

#[test]
fn a_mirror_gets_its_children_once() {
    let scene = hub_flows(OF_ONE, ", contributes: false");
    enter(&scene, "1", "b1 a2");
    scene.sql("UPDATE sale SET email = 'bo@example.com'");
    scene.sync();
    enter(&scene, "1", "c1 a3");
    scene.sql("UPDATE sale SET email = NULL");
    scene.sync();
    assert_both_hold(&scene, &["1: a3 c1"]);
    assert_eq!(scene.erp.all("contacts"), [Json::Null; 0]);
    scene.erp.server.take_calls();
    scene.wait_minutes(10);
    assert_eq!((scene.sync(), scene.erp.server.take_writes()), (String::new(), Vec::new()));
}

#[test]
fn a_direct_flow_that_only_creates_still_finishes_an_order() {
    let scene = direct_flow(BY_KEY, "not_exist_only");
    let order = |id: &str, wanted| json!({"id": id, "number": id, "lines": lines(wanted)});
    scene.shop.put("orders", json!([order("1", "a1 x2"), order("2", "a1 b1")]));
    refuse_line(&scene, "x");
    assert_eq!(scene.sync(), "orders: 2 created, 1 failed");
    assert_eq!(scene.sync(), "orders: 1 discarded, 1 failed");
    assert_says(&scene.reason("orders"), &["for `lines`", "no such item"]);
    assert_eq!(in_erp(&scene), ["1: a1", "2: a1 b1"]);

    scene.shop.put("orders", json!([order("1", "a1 y2"), order("2", "c1")]));
    assert_eq!(scene.sync(), "orders: 1 updated, 1 discarded");
    assert_eq!(in_erp(&scene), ["1: a1 y2", "2: a1 b1"]);
    assert_eq!(scene.sync(), "orders: 2 discarded");
}

#[test]
fn a_child_whose_create_times_out_is_not_sent_again_in_that_run() {
    let scene = Scene::new();
    scene.deploy(&format!(
        r#"
connections:
  shop: {{http: {{base_url: "${{SHOP}}"}}}}
  erp: {{http: {{base_url: "${{ERP}}", timeout: 2s}}}}
flows:
  orders:
    from: {{connection: shop, get: /orders, items: $.items}}
    to: {{connection: erp, create: POST /orders, update: "PATCH /orders/{{id}}"}}
    cross_references: [{{type: order}}]
    map: {{number: id, lines: {{rows: {{{OF_ONE}, {CALLS}}}, each: lines, map: {{sku: sku, qty: quantity}}}}}}
"#
    ));
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = Mutex::new(released);
    scene.erp.meddle(move |call, carry_out| {
        is_new_line(call, "a").then(|| released.lock().unwrap().recv());
        carry_out()
    });
    scene.shop.put("orders", json!([{"id": "1", "lines": lines("a1 b1")}]));
    assert_eq!(scene.sync(), "orders: 1 created, 1 failed");
    drop(release);
    while scene.erp.all("lines").is_empty() {
        sleep(Duration::from_millis(10));
    }
    scene.sync();
    assert_eq!(in_erp(&scene), ["1: a1 b1"]);
}

#[test]
fn a_look_up_by_a_childs_value_does_not_show_that_a_parent_was_not_made() {
    let scene = Scene::new();
    scene.deploy(
        r#"
flows:
  people:
    from: {connection: shop, get: /people, items: $.items}
    to: {connection: erp, create: POST /people, update: "PATCH /people/{id}", find: {get: "/people?email={email}", items: $.items}}
    cross_references: [{type: person}]
    map:
      name: name
      email: {rows: {get: "/contacts?person={parent}", items: $.items, parent: person, create: POST /contacts}, map: {value: email}}
"#,
    );
    scene.shop.put("people", json!([{"id": "1", "name": "Bo", "email": "bo@example.com"}]));
    scene.erp.plant("POST", 1, lose_answer);
    scene.sync();
    scene.sync();
    assert_says(&scene.reason("people"), &["in doubt"]);
    assert_eq!(scene.erp.column("people", "name"), ["Bo"]);
}

#[test]
fn no_child_is_made_for_a_parent_that_is_gone() {
    let scene = hub_flows(OF_ONE, "");
    enter(&scene, "1", "a1");
    scene.sync();
    scene.erp.remove("orders", "101");
    enter(&scene, "1", "a1 b1");
    scene.sync();
    assert_says(&scene.reason("erp"), &["no record `101`"]);
    assert_eq!(scene.erp.column("lines", "sku"), ["a"]);
}

#[test]
fn a_put_carries_the_whole_child() {
    let scene = Scene::new();
    scene.deploy(&format!(
        r#"
flows:
  orders:
    from: {{connection: shop, get: /orders, items: $.items}}
    to: {{connection: erp, create: POST /orders, update: "PATCH /orders/{{id}}"}}
    cross_references: [{{type: order}}]
    map:
      lines: {{rows: {{{OF_ONE}, {}, key: sku}}, each: lines, map: {{sku: sku, qty: quantity}}}}
"#,
        CALLS.replace("PATCH", "PUT")
    ));
    scene.shop.put("orders", json!([{"id": "1", "lines": lines("a1")}]));
    assert_eq!(scene.sync(), "orders: 1 created");
    scene.erp.contents().table("lines")[0]["note"] = "fragile".into();
    scene.shop.put("orders", json!([{"id": "1", "lines": lines("a2")}]));
    assert_eq!(scene.sync(), "orders: 1 updated");
    assert_eq!(
        scene.erp.all("lines"),
        [json!({"id": "102", "order": "101", "sku": "a", "qty": 2, "note": "fragile"})]
    );
}

#[test]
fn a_change_to_a_child_alone_is_read_under_since() {
    let scene = Scene::new();
    scene.sql("CREATE TABLE sale (id INTEGER PRIMARY KEY, number TEXT, lines TEXT, gone INTEGER DEFAULT 0, key TEXT)");
    scene.deploy(&format!(
        r#"
domains:
  orders:
    fields: {{number: text, lines: {{type: group, list: true, fields: {{sku: text, quantity: integer}}}}}}
    sources: {{ledger: {{channel: changed}}, erp: {{}}}}
flows:
  ledger: {{domain: orders, with: {{connection: ledger, table: sale, key_field: key}}}}
  erp:
    domain: orders
    with: {{connection: erp, get: /orders, items: $.items, since: {{field: changed, param: since}}}}
    fields: {{number: number, lines: {{rows: {{{OF_ALL}}}, fields: {{sku: sku, quantity: qty}}}}}}
"#
    ));
    let order =
        |id: &str, day: u8| json!({"id": id, "number": id, "changed": format!("2024-05-0{day}T10:00:01Z")});
    scene.erp.put("orders", json!([order("1", 1), order("2", 9)]));
    scene.erp.put("lines", json!([{"id": "7", "order": "1", "sku": "a", "qty": 1}]));
    scene.sync();
    assert_both_hold(&scene, &["1: a1", "2: "]);
    scene.erp.remove("lines", "7");
    scene.sync();
    assert_both_hold(&scene, &["1: ", "2: "]);
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    None,
    Refused,
    NeverArrives,
    AnswerLost,
    FailsAfterwards,
}

/// For each step: an order, its new lines, and what becomes of each write of the sync that follows.
fn steps() -> impl Strategy<Value = Vec<(u8, String, Vec<Trouble>)>> {
    use Trouble::*;
    let wanted = proptest::collection::btree_map("[a-d]", 1..4, 0..4).prop_map(|lines| {
        Vec::from_iter(lines.iter().map(|(sku, quantity)| format!("{sku}{quantity}"))).join(" ")
    });
    let trouble =
        proptest::sample::select(vec![None, None, None, Refused, NeverArrives, AnswerLost, FailsAfterwards]);
    proptest::collection::vec((1..3u8, wanted, proptest::collection::vec(trouble, 0..5)), 1..5)
}

/// Plays the steps, lets the trouble end, and returns what each order should hold.
fn play(scene: &Scene, steps: Vec<(u8, String, Vec<Trouble>)>, enter: impl Fn(&str, &str)) -> Vec<String> {
    let mut expected = std::collections::BTreeMap::new();
    for (number, wanted, troubles) in steps {
        enter(&number.to_string(), &wanted);
        expected.insert(number, format!("{number}: {wanted}"));
        let troubles = Mutex::new(troubles.into_iter());
        scene.erp.meddle(move |call, carry_out| {
            match (call.method != "GET").then(|| troubles.lock().unwrap().next()).flatten() {
                Some(Trouble::Refused) => Reply::new(422, "{}"),
                Some(Trouble::NeverArrives) => Reply::Lost,
                Some(Trouble::AnswerLost) => lose_answer(carry_out),
                Some(Trouble::FailsAfterwards) => (carry_out(), Reply::new(500, "{}")).1,
                Some(Trouble::None) | None => carry_out(),
            }
        });
        scene.sync();
    }
    scene.erp.heal();
    for _ in 0..2 {
        scene.sync();
        scene.wait_minutes(10);
    }
    scene.sync();
    expected.into_values().collect()
}

#[test]
fn whatever_becomes_of_the_calls_a_hub_flow_leaves_the_lines_that_were_entered() {
    crosstie_testkit::for_all(40, steps(), |steps| {
        let scene = hub_flows(OF_ONE, "");
        let expected = play(&scene, steps, |number, wanted| enter(&scene, number, wanted));
        assert_both_hold(&scene, &Vec::from_iter(expected.iter().map(String::as_str)));
    });
}

#[test]
fn whatever_becomes_of_the_calls_a_direct_flow_leaves_the_lines_that_were_entered() {
    crosstie_testkit::for_all(40, steps(), |steps| {
        let scene = direct_flow(&format!("update: \"PATCH /orders/{{id}}\", {BY_KEY}"), "none");
        let enter = |id: &str, wanted: &str| {
            scene.shop.put("orders", json!([{"id": id, "number": id, "lines": lines(wanted)}]))
        };
        let expected = play(&scene, steps, enter);
        assert_eq!(in_erp(&scene), expected);
    });
}
