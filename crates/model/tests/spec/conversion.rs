use crosstie_model::{RecordId, Reference, SourceId, Value};
use serde_json::{Value as Json, json};

use crate::{after, field, model};

fn converted(from: &str, to: &str, stored: Json) -> (Json, bool) {
    let earlier = field(from);
    let (value, lost) = field(to).field.convert(&earlier.field, &earlier.value(stored));
    (value.to_plain_json(), lost)
}

#[test]
fn a_value_that_fits_the_new_type_is_carried_over() {
    assert_eq!(converted("integer", "text", json!(7)), (json!("7"), false));
    assert_eq!(converted("text", "decimal", json!("1.50")), (json!("1.5"), false));
    assert_eq!(converted("date", "datetime", json!("2024-02-03")), (json!("2024-02-03T00:00:00Z"), false));
    assert_eq!(converted("text", "{type: text, list: true}", json!("[1]")), (json!(["[1]"]), false));
    assert_eq!(converted("{type: text, list: true}", "text", json!(["a"])), (json!("a"), false));
    assert_eq!(converted("text", "integer", json!(null)), (json!(null), false));
}

#[test]
fn what_does_not_fit_is_dropped_and_reported() {
    assert_eq!(converted("decimal", "integer", json!("1.5")), (json!(null), true));
    assert_eq!(converted("text", "{type: text, max_length: 2}", json!("abc")), (json!(null), true));
    assert_eq!(converted("text", "integer", json!("007")), (json!(7), true));
    assert_eq!(converted("{type: text, list: true}", "integer", json!(["x", "1", "2"])), (json!(1), true));
    assert_eq!(converted("text", "{type: reference, to: people}", json!("A1")), (json!(null), true));
}

#[test]
fn a_group_is_carried_over_by_its_members() {
    let group = |options: &str| format!("{{type: group, list: true, {options}}}");
    let earlier = group("fields: {a: text, b: text}");
    let stored = || json!([{"a": "1", "b": "x"}, {"a": "1"}]);
    assert_eq!(
        converted(&earlier, &group("fields: {b: text, a: text, c: text}"), stored()),
        (stored(), false)
    );
    assert_eq!(
        converted(&earlier, &group("fields: {a: integer}"), stored()),
        (json!([{"a": 1}, {"a": 1}]), true)
    );
    for stricter in
        ["key: [a], fields: {a: text, b: text}", "fields: {a: text, b: {type: text, required: true}}"]
    {
        assert_eq!(converted(&earlier, &group(stricter), stored()), (json!([{"a": "1", "b": "x"}]), true));
    }
}

#[test]
fn a_reference_lasts_while_it_refers_to_the_same_domain() {
    let earlier = model("domains: {people: {fields: {f: {type: reference, to: accounts}}}, accounts: {}}");
    let record = Value::Reference(Reference::Record(RecordId::new(earlier.domains[1].id, 1)));
    let pending = Value::Reference(Reference::Pending { source: SourceId(0), id: "A1".into() });
    let convert = |to: &str, others: &str, value: &Value| {
        let text = format!("domains: {{people: {{fields: {{f: {{type: reference, to: {to}}}}}}}, {others}}}");
        after(&earlier, &text).domains[0].fields[0].convert(&earlier.domains[0].fields[0], value)
    };
    assert_eq!(convert("accounts", "accounts: {}", &record), (record.clone(), false));
    assert_eq!(convert("people", "accounts: {}", &pending), (Value::Empty, true));
    assert_eq!(convert("accounts", "", &record), (Value::Empty, true));
    assert_eq!(convert("accounts", "", &pending), (pending.clone(), false));
}
