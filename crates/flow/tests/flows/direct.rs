//! Direct flows: filters, deferring, digests and deletes.

use crosstie_flow::Options;
use crosstie_hub::{Between, Caller, Hub, MessageAction, SourceState, view::CrossReferenceView};
use crosstie_testkit::Reply;
use serde_json::json;

use crate::support::{Scene, assert_says, told};

/// A flow of this name, from the shop's collection of that name to the ERP's.
pub fn flow(name: &str, from: &str, to: &str, rest: &str) -> String {
    let calls =
        format!(r#"create: POST /{name}, update: "PATCH /{name}/{{id}}", delete: "DELETE /{name}/{{id}}""#);
    format!(
        "  {name}:
    from: {{connection: shop, get: /{name}, items: $.items, page: {{next_url: $.next}}, {from}}}
    to: {{connection: erp, {calls}, {to}}}
    {}\n",
        rest.replace('\n', "\n    ")
    )
}

pub fn model(flows: &[String]) -> String {
    format!("flows:\n{}", flows.concat())
}

fn products() -> String {
    flow("products", "deleted: gone", "", "map: {name: name}\ncross_references: [{type: product}]")
}

fn orders(filter: &str) -> String {
    let lines = format!(
        r#"{{type: product, source_field: "lines[*].sku", filter: {filter}, destination_id_field: item}}"#
    );
    flow("orders", "", "", &format!("cross_references: [{{type: order, filter: NotExistOnly}}, {lines}]"))
}

fn shop_to_erp() -> Between {
    Between { from: "shop".into(), to: "erp".into() }
}

#[test]
fn an_order_waits_for_its_products_and_goes_in_the_run_that_brings_the_last() {
    Scene::on_each_database(|scene| {
        scene.deploy(&model(&[orders("exist_only_but_defer"), products()]));
        scene.shop.put(
            "orders",
            json!([{"id": "o1", "lines": [{"sku": "tea"}, {"sku": "cup"}, {"note": "gift"}]}]),
        );
        scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}]));
        assert_eq!(scene.sync(), "orders: 1 deferred; products: 1 created");
        assert_eq!(scene.reason("orders"), "it waits for erp to have product `cup`");

        scene.shop.remove("orders", "o1");
        scene.shop.put("products", json!([{"id": "cup", "name": "Cup"}]));
        assert_eq!(scene.sync(), "orders: 1 created; products: 1 created");
        let lines = json!([{"sku": "tea", "item": "101"}, {"sku": "cup", "item": "102"}, {"note": "gift", "item": null}]);
        assert_eq!(scene.erp.all("orders"), [json!({"lines": lines, "id": "103"})]);
    });
}

#[test]
fn exist_only_discards_what_is_unknown_but_waits_for_a_create_that_is_on_its_way() {
    let scene = Scene::new();
    scene.deploy(&model(&[products(), orders("exist_only")]));
    scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}]));
    scene.shop.put("orders", json!([{"id": "o1", "lines": [{"sku": "tea"}]}, {"id": "o2", "lines": [{"sku": "tea"}, {"sku": "stray"}]}]));
    scene.erp.plant("POST", 1, |_| Reply::new(422, "try later"));
    assert_eq!(scene.sync(), "products: 1 failed; orders: 1 discarded, 1 deferred");
    assert_eq!(scene.sync(), "products: 1 created; orders: 1 created, 1 discarded");
}

#[test]
fn children_that_come_before_their_parents_in_one_flow_all_arrive_in_one_run() {
    let scene = Scene::new();
    let references = "[{type: group}, {type: group, source_field: parent, filter: exist_only, destination_id_field: above}]";
    scene.deploy(&model(&[flow(
        "groups",
        "",
        "",
        &format!("map: {{name: id}}\ncross_references: {references}"),
    )]));
    scene.shop.put("groups", json!([{"id": "leaf", "parent": "branch"}, {"id": "branch", "parent": "root"}, {"id": "root", "parent": null}]));
    assert_eq!(scene.sync(), "groups: 3 created");
    assert_eq!(scene.erp.column("groups", "above"), ["null", "101", "102"]);
    assert_eq!(scene.sync(), "");
}

#[test]
fn only_a_changed_payload_is_sent_unless_the_run_is_forced() {
    let scene = Scene::new();
    scene.deploy(&model(&[products()]));
    scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}]));
    scene.sync();
    scene.shop.put("products", json!([{"seen": "today", "name": "Tea", "id": "tea"}]));
    scene.erp.server.take_calls();
    assert_eq!(scene.sync(), "");
    assert!(scene.erp.server.take_calls().is_empty());
    assert_eq!(
        told(&scene.sync_with(&[], Options { force: true, ..Options::default() })),
        "products: 1 updated"
    );
}

#[test]
fn a_value_that_comes_back_is_sent_again_if_the_write_between_may_have_been_made() {
    let scene = Scene::new();
    scene.deploy(&model(&[products()]));
    for name in ["Tea", "Green tea", "Tea"] {
        scene.shop.put("products", json!([{"id": "tea", "name": name}]));
        scene.erp.plant("PATCH", if name == "Tea" { 0 } else { 9 }, crosstie_testkit::lose_answer);
        scene.sync();
        assert_eq!(scene.erp.column("products", "name"), [name]);
    }
}

#[test]
fn a_deleted_item_is_deleted_once_and_a_late_copy_creates_nothing() {
    Scene::on_each_database(|scene| {
        scene.deploy(&model(&[products()]));
        scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}, {"id": "never", "gone": true}]));
        assert_eq!(scene.sync(), "products: 1 created, 1 discarded");
        scene.shop.remove("products", "never");
        scene.shop.put("products", json!([{"id": "tea", "gone": true}]));
        assert_eq!(scene.sync(), "products: 1 deleted");
        assert_eq!(scene.sync(), "products: 1 discarded");
        scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}]));
        assert_eq!(scene.sync(), "products: 1 discarded");
        assert!(scene.erp.all("products").is_empty());
        assert!(scene.repo.cross_references("product", &shop_to_erp()).get("tea").unwrap().end_dated);
    });
}

#[test]
fn a_delete_reaches_each_of_two_destinations_and_may_be_an_update_that_deactivates() {
    let scene = Scene::new();
    scene.sql("CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT, active DEFAULT 1)");
    let to_ledger = "  items:
    from: {connection: shop, get: /products, items: $.items, deleted: gone}
    to: {connection: ledger, table: item, deactivate: {active: false}}
    map: {name: name}
    cross_references: [{type: product}]\n";
    scene.deploy(&model(&[products(), to_ledger.into()]));
    scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}]));
    scene.sync();
    scene.shop.put("products", json!([{"id": "tea", "gone": 1}]));
    assert_eq!(scene.sync(), "products: 1 deleted; items: 1 deleted");
    assert_eq!(scene.rows("SELECT * FROM item"), ["1|Tea|0"]);
}

#[test]
fn an_update_records_a_second_cross_reference_from_its_answer() {
    let scene = Scene::new();
    let parcels = r#"  parcels:
    from: {connection: shop, get: /parcels, items: $.items}
    to: {connection: erp, update: "PATCH /products/{id}"}
    map: {label: '"L-" + id'}
    cross_references:
      - {type: parcel, filter: not_exist_only, created_by_this_flow: true, destination_field: label}
      - {type: product, source_field: product, filter: exist_only, subject: true}
"#;
    scene.deploy(&model(&[products(), parcels.into()]));
    scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}]));
    scene.shop.put("parcels", json!([{"id": "a", "product": "tea"}, {"id": "b", "product": "tea"}]));
    assert_eq!(scene.sync(), "products: 1 created; parcels: 2 updated");
    assert_eq!(scene.repo.cross_references("parcel", &shop_to_erp()).get("a").unwrap().id, "L-a");
    assert_eq!(scene.sync(), "parcels: 2 discarded");
}

#[test]
fn one_bad_item_fails_alone_and_is_kept_with_its_reason() {
    let scene = Scene::new();
    scene.deploy(&model(&[flow(
        "products",
        "",
        "",
        "map: {name: name.upperAscii()}\ncross_references: [{type: product}]",
    )]));
    let huge = "x".repeat(2 << 20);
    scene.shop.put("products", json!([{"name": "no ID"}, {"id": "bare"}, {"id": "huge", "name": huge}, {"id": "long", "name": "long"}, {"id": "tea", "name": "Tea"}]));
    scene.erp.meddle(|call, carry_out| {
        if call.body.contains("LONG") { Reply::new(422, "name is too long") } else { carry_out() }
    });
    for expected in ["products: 1 created, 4 failed", "products: 4 failed"] {
        assert_eq!(scene.sync(), expected);
        let reasons: String = scene.waiting("products").into_iter().filter_map(|item| item.reason).collect();
        assert_says(&reasons, &["no ID in `id`", "name is empty", "entity_bytes", "422 name is too long"]);
    }
}

#[test]
fn a_dropped_item_stays_dropped_until_its_source_changes_it() {
    let scene = Scene::new();
    scene.deploy(&model(&[products()]));
    scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}]));
    scene.erp.plant("POST", 1, |_| Reply::new(422, "no"));
    scene.sync();
    scene.repo.flows().act_on_messages("products", &["tea".into()], &MessageAction::Drop).unwrap();
    assert_eq!(scene.sync(), "products: 1 discarded");
    scene.shop.put("products", json!([{"id": "tea", "name": "Green tea"}]));
    assert_eq!(scene.sync(), "products: 1 created");
}

#[test]
fn imported_cross_references_turn_creates_into_updates_and_can_be_edited() {
    Scene::on_each_database(|scene| {
        scene.deploy(&model(&[products()]));
        scene.shop.put("products", json!([{"id": "007", "name": "Tea"}]));
        scene.erp.put("products", json!([{"id": "A"}, {"id": "B"}]));
        for id in ["A", "B"] {
            let pair = CrossReferenceView { from_id: "007".into(), id: id.into(), end_dated: false };
            scene.repo.cross_references("product", &shop_to_erp()).add(&[pair]).unwrap();
            scene.sync();
            assert_eq!(scene.erp.server.take_writes(), [format!(r#"PATCH /products/{id} {{"name":"Tea"}}"#)]);
        }
        let back = Between { from: "erp".into(), to: "shop".into() };
        assert_eq!(scene.repo.cross_references("product", &back).get("B").unwrap().id, "007");
        assert!(scene.repo.cross_references("product", &back).get("A").is_err());
        scene.repo.cross_references("product", &shop_to_erp()).remove("007").unwrap();
        assert_eq!(scene.sync(), "products: 1 created");
    });
}

#[test]
fn an_update_of_a_record_that_is_gone_fails_and_one_that_names_another_id_stops_the_flow() {
    let scene = Scene::new();
    scene.deploy(&model(&[products()]));
    let rename =
        |name| scene.shop.put("products", json!([{"id": "a", "name": name}, {"id": "b", "name": name}]));
    rename("one");
    scene.sync();
    scene.erp.remove("products", "101");
    rename("two");
    assert_eq!(scene.sync(), "products: 1 updated, 1 failed");
    assert_eq!(scene.erp.all("products").len(), 1);

    scene.erp.plant("PATCH", 9, |_| Reply::ok(json!({"id": "new"})));
    scene.erp.server.take_calls();
    rename("three");
    for _ in 0..2 {
        assert_says(&scene.sync(), &["stopped", "creating where it should update"]);
    }
    assert_eq!(scene.erp.server.take_writes().len(), 1);
    scene.erp.heal();
    assert_eq!(
        told(&scene.sync_with(&[], Options { force: true, ..Options::default() })),
        "products: 1 updated, 1 failed"
    );
}

#[test]
fn since_re_reads_an_overlap_and_does_not_move_for_a_broken_read_or_a_date_in_the_future() {
    let scene = Scene::new();
    scene.deploy(&model(&[flow(
        "products",
        "since: {field: changed, param: since}",
        "",
        "cross_references: [{type: product}]",
    )]));
    let item = |id: &str, changed: &str| json!({"id": id, "changed": changed});
    let asked_since = || {
        scene.sync();
        scene.shop.server.take_calls()[0].parameter("since")
    };
    scene.shop.put(
        "products",
        json!([item("a", "2024-05-01T10:00:30+02:00"), item("wrong", "2999-01-01T00:00:00Z")]),
    );
    assert_eq!(asked_since(), None);
    scene.shop.put(
        "products",
        (0..4).map(|number| item(&number.to_string(), "2024-06-01T10:00:00+02:00")).collect(),
    );
    scene.shop.meddle(
        |call, carry_out| if call.parameter("start").is_some() { Reply::new(400, "") } else { carry_out() },
    );
    let first = asked_since().unwrap();
    assert!(first.starts_with("2024-05-01T09:59:") && first.ends_with("+02:00"), "{first}");
    scene.shop.heal();
    assert_eq!(asked_since(), Some(first));
    assert!(asked_since().unwrap().starts_with("2024-06-01T09:5"));
    assert_eq!(scene.erp.all("products").len(), 6);
}

#[test]
fn a_flow_with_waiting_items_is_not_removed_without_confirmation() {
    let scene = Scene::new();
    scene.deploy(&model(&[orders("exist_only_but_defer")]));
    scene.shop.put("orders", json!([{"id": "o1", "lines": [{"sku": "tea"}]}]));
    scene.sync();
    let refused = scene.repo.deployer().deploy("flows: {}", Default::default()).unwrap_err();
    assert_says(&refused.to_string(), &["flow orders: the items that wait in it would be dropped (1)"]);
}

#[test]
fn a_file_gets_one_row_for_each_item_and_no_formula() {
    let scene = Scene::new();
    scene.deploy(
        "flows:
  report:
    from: {connection: shop, get: /products, items: $.items, deleted: gone}
    to: {connection: disk, file: out/products.csv}
    map: {name: name, price: price}",
    );
    scene.shop.put(
        "products",
        json!([{"id": "a", "name": "=1+1", "price": "-1.50"}, {"id": "b", "name": "Tea, green"}]),
    );
    scene.sync();
    assert_eq!(scene.read("out/products.csv"), "id,name,price\na,'=1+1,-1.50\nb,\"Tea, green\",\n");
    scene.shop.put("products", json!([{"id": "a", "gone": true}, {"id": "b", "name": "Tea", "price": 2}]));
    scene.sync();
    assert_eq!(scene.read("out/products.csv"), "id,name,price\nb,Tea,2\n");
    assert_eq!(scene.sync(), "");
}

#[test]
fn a_path_reaches_into_a_column_of_json_and_one_that_finds_nothing_is_reported() {
    let scene = Scene::new();
    scene
        .sql(r#"CREATE TABLE sale (id, lines); INSERT INTO sale VALUES (1, '[{"sku": "tea"}]'), (2, 'tea')"#);
    let from_ledger = r#"flows:
  sales:
    from: {connection: ledger, table: sale}
    to: {connection: erp, create: POST /sales}
    cross_references:
      - {type: sale, filter: not_exist_only}
      - {type: product, source_field: "lines[*].sku", filter: exist_only_but_defer}
      - {type: offer, source_field: "lines[*].ofer"}"#;
    scene.deploy(from_ledger);
    let report = scene.sync_with(&[], Options::default());
    assert_eq!(told(&report), "sales: 1 deferred, 1 failed");
    assert_eq!(
        report.flows[0].1.warnings,
        ["no item that was read had the field `lines[*].ofer`. Check its spelling"]
    );
}

#[test]
fn an_older_version_is_not_sent_and_is_reported_if_its_source_goes_on_showing_it() {
    let scene = Scene::new();
    scene.deploy(&model(&[flow(
        "orders",
        "modified: at",
        "",
        "map: {total: total}\ncross_references: [{type: order}]",
    )]));
    let sync_with = |total: u32, at: &str| {
        scene.shop.put("orders", json!([{"id": "o1", "total": total, "at": at}]));
        (scene.sync(), scene.erp.column("orders", "total").concat())
    };
    assert_eq!(sync_with(100, "2025-01-01T12:00:00Z").0, "orders: 1 created");
    assert_eq!(sync_with(100, "2025-01-01T14:00:00Z").0, "");
    assert_eq!(
        sync_with(80, "2025-01-01T13:00:00Z"),
        ("orders: 1 discarded, 1 deferred".into(), "100".into())
    );
    assert_eq!(sync_with(80, "2025-01-01T13:00:00Z"), ("orders: 1 discarded, 1 failed".into(), "100".into()));
    assert_says(&scene.reason("orders"), &["goes on showing it", "--force"]);
    assert_eq!(sync_with(90, "2999-01-01T00:00:00Z").1, "90");
    assert_eq!(sync_with(120, "2025-01-01T15:00:00Z"), ("orders: 1 updated".into(), "120".into()));
    assert_eq!(sync_with(130, "whenever"), ("orders: 1 failed".into(), "120".into()));
    assert_eq!(scene.sync(), "orders: 1 failed");
}

#[test]
fn items_wait_while_their_destination_is_paused_or_loading() {
    let scene = Scene::new();
    scene.deploy(&model(&[products()]));
    scene.shop.put("products", json!([{"id": "tea", "name": "Tea"}]));
    for state in [SourceState::Paused, SourceState::Loading] {
        scene.repo.intake("product", "erp").set_state(state).unwrap();
        assert_eq!(scene.sync(), "products: 1 deferred");
        assert_says(&scene.reason("products"), &["waits for erp to be active"]);
        scene.shop.remove("products", "tea");
    }
    assert!(scene.erp.server.take_calls().is_empty());
    scene.repo.intake("product", "erp").set_state(SourceState::Active).unwrap();
    assert_eq!(scene.sync(), "products: 1 created");
}

#[test]
fn a_read_that_falls_short_of_its_total_fails_the_run_and_is_made_again() {
    let scene = Scene::new();
    let from = "total: $.count, since: {field: at, param: since}";
    scene.deploy(&model(&[flow("orders", from, "", "cross_references: [{type: order}]")]));
    let page = json!({"count": 2, "next": null, "items": [{"id": "o1", "at": "2025-01-01T12:00:00Z"}]});
    scene.shop.meddle(move |_, _| Reply::ok(page.clone()));
    assert_says(&scene.sync(), &["1 created", "stopped", "1 of its 2"]);
    scene.sync();
    assert!(scene.shop.server.take_calls().iter().all(|call| call.parameter("since").is_none()));
}

#[test]
fn a_row_that_repeats_an_id_in_its_file_fails_until_the_file_is_put_right() {
    let scene = Scene::new();
    scene.deploy(
        "flows:
  orders:
    from: {connection: disk, file: orders.csv}
    to: {connection: erp, create: POST /orders, update: 'PATCH /orders/{id}'}
    cross_references: [{type: order}]",
    );
    scene.write("orders.csv", "id,total\no1,5\no1,6\n");
    assert_eq!([scene.sync(), scene.sync()], ["orders: 1 created, 1 failed", "orders: 1 failed"]);
    assert_eq!(scene.erp.column("orders", "total"), ["5"]);
    scene.write("orders.csv", "id,total\no1,5\no2,6\n");
    assert_eq!(scene.sync(), "orders: 1 created");
}

#[test]
fn a_restored_hub_that_cannot_look_for_an_item_asks_before_it_creates_it() {
    let mut scene = Scene::new();
    scene.deploy(&model(&[products()]));
    let put = |scene: &Scene, id: &str| scene.shop.put("products", json!([{"id": id, "name": id}]));
    put(&scene, "tea");
    scene.sync();
    scene.repo.hub().back_up(&scene.path("backup")).unwrap();
    put(&scene, "cup");
    scene.sync();
    let restored = Hub::open(&scene.path("restored.db").to_string_lossy(), Default::default()).unwrap();
    restored.restore(&scene.path("backup")).unwrap();
    scene.repo = restored.repo("main", Caller::system());
    put(&scene, "pot");
    // The lost hub may have sent another version of tea, so this one goes once more.
    assert_eq!([scene.sync(), scene.sync()], ["products: 1 updated, 2 failed", "products: 2 failed"]);
    for (key, made) in [("cup", Some("102".into())), ("pot", None)] {
        scene.repo.flows().act_on_messages("products", &[key.into()], &MessageAction::Settle(made)).unwrap();
    }
    put(&scene, "jug");
    assert_eq!(scene.sync(), "products: 2 created, 1 updated");
    assert_eq!(scene.erp.column("products", "name"), ["tea", "cup", "pot", "jug"]);
}

#[test]
fn an_update_is_not_sent_to_a_stranger_who_has_the_id_now_but_an_edited_key_alone_stops_nothing() {
    for (held, outcome) in [
        (json!({"key": "other", "name": "Cup", "size": "S"}), "products: 1 failed"),
        (json!({"name": "Cup", "size": "S"}), "products: 1 failed"),
        (json!({"key": "other", "name": "Tea", "size": "L"}), "products: 1 updated"),
    ] {
        let scene = Scene::new();
        let to = r#"key_field: key, reread: "GET /products/{id}""#;
        let rest = "map: {name: name, size: size}\ncross_references: [{type: product}]";
        scene.deploy(&model(&[flow("products", "", to, rest)]));
        scene.shop.put("products", json!([{"id": "tea", "name": "Tea", "size": "L"}]));
        scene.sync();
        let mut row = held;
        row["id"] = scene.erp.all("products")[0]["id"].clone();
        scene.erp.put("products", json!([row]));
        scene.shop.put("products", json!([{"id": "tea", "name": "Green tea", "size": "L"}]));
        assert_eq!(scene.sync(), outcome);
    }
}
