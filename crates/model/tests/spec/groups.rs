use crosstie_model::{FieldUpdate, Invalid, Raw};
use serde_json::{Value as Json, json};

use crate::{Sender, field, field_from};

const ADDRESS: &str = "{type: group, fields: {street: text, city: {type: text, required: true}, \
    geo: {type: group, fields: {lat: decimal, lon: decimal}}}}";
const PHONES: &str = "{type: group, list: true, key: [kind], fields: {kind: text, number: integer}}";

#[test]
fn a_list_keeps_its_order_and_may_come_as_json_in_a_cell_or_as_one_item() {
    let labels = field("{type: text, list: true}");
    labels.reads(json!(["b", " ", null, "a", "b"]), json!(["b", "a", "b"]));
    labels.reads(r#" ["a", 1.50] "#, json!(["a", "1.50"]));
    labels.reads("a, b", json!(["a, b"]));
    labels.reads("[draft] notes", json!(["[draft] notes"]));
    labels.reads("[]", json!(null));
    labels.refuses("['a']", "not valid JSON");
    labels.refuses(json!([["a"]]), "f[0]");
    labels.refuses(format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)), "not valid JSON");
}

#[test]
fn a_group_holds_its_members_that_are_not_empty() {
    let address = field(ADDRESS);
    address.reads(json!({"city": "Oslo", "street": "", "geo": {"lat": null}}), json!({"city": "Oslo"}));
    address.reads(r#"{"city": "Oslo"}"#, json!({"city": "Oslo"}));
    address.reads(json!({"street": null}), json!(null));
    address.refuses("Oslo", "JSON object");
}

#[test]
fn a_fault_in_a_group_names_the_member() {
    let address = field(ADDRESS);
    address.refuses(json!({"city": "Oslo", "geo": {"lat": "north"}}), "f.geo.lat: \"north\" is not a number");
    let unknown = "f.ctiy is not in the model. Did you mean \"city\"?";
    assert_eq!(address.parse(json!({"ctiy": "Oslo"})), Err(Invalid::UnknownMember(unknown.into())));
    let required = "f.city is required. Give it a value, or leave all of f empty.";
    assert_eq!(address.parse(json!({"street": "Storgata"})), Err(Invalid::RequiredMember(required.into())));
}

#[test]
fn a_request_lists_every_member_in_model_order() {
    let address = field(ADDRESS);
    let request = |sent: Json| address.field.to_request_json(&address.value(sent)).to_string();
    assert_eq!(request(json!({"city": "Oslo"})), r#"{"street":null,"city":"Oslo","geo":null}"#);
    assert_eq!(
        request(json!({"geo": {"lon": 10}, "city": "Oslo"})),
        r#"{"street":null,"city":"Oslo","geo":{"lat":null,"lon":"10"}}"#
    );
    assert_eq!(request(json!({})), "null");
}

#[test]
fn items_with_an_operation_change_a_keyed_list_in_place() {
    let phones = field(PHONES);
    let held = json!([{"kind": "home", "number": 1}, {"kind": "work", "number": 2}]);
    assert!(matches!(phones.parse(held.clone()), Ok(FieldUpdate::Whole(_))));
    let changes = json!([
        {"kind": "fax", "number": 4},
        {"kind": "work", "number": 3, "_op": "upsert"},
        {"kind": "home", "number": "not looked at", "_op": "delete"},
    ]);
    let patched = phones.parse(changes).unwrap().over(&phones.value(held));
    assert_eq!(patched.to_plain_json(), json!([{"kind": "work", "number": 3}, {"kind": "fax", "number": 4}]));
}

#[test]
fn every_item_of_a_keyed_list_has_a_key_of_its_own() {
    let phones = field(PHONES);
    phones.refuses(json!([{"number": 1}]), "lacks its key");
    phones.refuses(json!([{"_op": "delete"}]), "lacks its key");
    phones.refuses(json!([{"kind": "home"}, {"kind": " home"}]), "of an earlier item");
    phones.refuses(json!([{"kind": "home"}, {"kind": "home", "_op": "delete"}]), "of an earlier item");
    phones.refuses(json!([{"kind": "home", "_op": "remove"}]), "upsert or delete");
    let unkeyed = field("{type: group, list: true, fields: {kind: text}}");
    unkeyed.refuses(json!([{"kind": "home", "_op": "delete"}]), "has a key");
}

fn overlay(sender: &Sender, older: &Json, newer: &Json) -> Json {
    sender.field.overlay(&Raw::from(older.clone()), &Raw::from(newer.clone()), &sender.locale).to_json()
}

#[test]
fn a_patch_is_laid_over_what_waits_and_anything_else_replaces_it() {
    let phones = field(PHONES);
    let whole = json!([{"kind": "home", "number": 1}, {"kind": "work", "number": 2}]);
    let patch = json!([{"kind": "home", "_op": "delete"}, {"kind": "fax", "_op": "upsert"}]);
    assert_eq!(overlay(&phones, &whole, &patch), json!([{"kind": "work", "number": 2}, {"kind": "fax"}]));
    assert_eq!(overlay(&phones, &json!(null), &patch), json!([{"kind": "fax"}]));
    assert_eq!(overlay(&phones, &patch, &whole), whole);
    let undo = json!([{"kind": "fax", "_op": "delete"}]);
    assert_eq!(overlay(&phones, &patch, &undo), json!([patch[0], undo[0]]));
    assert_eq!(overlay(&field("text"), &json!("old"), &json!("new")), "new");
}

#[test]
fn a_patch_can_correct_a_waiting_item_and_is_never_spoiled_by_one() {
    let phones = field(PHONES);
    let faulty = json!([{"kind": "home", "number": "x"}, {"kind": "work"}]);
    let correction = json!([{"kind": "home", "number": 1, "_op": "upsert"}]);
    assert_eq!(
        overlay(&phones, &faulty, &correction),
        json!([{"kind": "home", "number": 1}, {"kind": "work"}])
    );
    let unrelated = json!([{"kind": "fax", "_op": "upsert"}]);
    assert_eq!(overlay(&phones, &faulty, &unrelated), unrelated);
}

#[test]
fn an_overlay_stays_in_the_sources_spelling() {
    let prices = field_from(
        "{type: group, list: true, key: [id], fields: {id: text, net: decimal}}",
        "decimal_separator: ','",
    );
    let merged =
        overlay(&prices, &json!([{"id": "a", "net": "1,234"}]), &json!([{"id": "b", "_op": "delete"}]));
    prices.reads(merged, json!([{"id": "a", "net": "1.234"}]));
}
