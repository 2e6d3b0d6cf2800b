use std::{env, fs};

use crosstie_model::json_schema;

use crate::model;

const REFERENCE: &str = include_str!("../../../../docs/reference/model.md");

/// The first example of the reference page.
pub fn example() -> &'static str {
    REFERENCE.split("```yaml").nth(1).and_then(|rest| rest.split("```").next()).unwrap()
}

#[test]
fn the_documented_example_is_a_model_without_warnings() {
    assert_eq!(model(example()).warnings, [""; 0]);
}

#[test]
fn the_manual_covers_every_key() {
    let schema = json_schema();
    let page =
        |name| fs::read_to_string(format!("{}/../../docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let manual = [
        "model",
        "flows",
        "hub-flows",
        "direct-flows",
        "creates",
        "http",
        "tables",
        "files",
        "deletes",
        "identity",
        "quality",
        "operations",
        "subscriptions",
    ]
    .map(page)
    .concat();
    for definition in schema["definitions"].as_object().unwrap().values() {
        let keys = definition.get("properties").or(definition["anyOf"][1].get("properties"));
        for key in keys.into_iter().flat_map(|keys| keys.as_object().unwrap().keys()) {
            assert!(manual.contains(&format!("`{key}`")) || manual.contains(&format!("{key}:")), "{key}");
        }
    }
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/crosstie.schema.json");
    let current = format!("{:#}\n", json_schema());
    if env::var_os("REWRITE").is_some() {
        fs::write(path, &current).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == current, "run REWRITE=1 cargo test -p crosstie-model");
}
