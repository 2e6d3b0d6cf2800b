//! What the manual publishes about the model file agrees with the code.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crosstie_model::{json_schema, key_reference};

use crate::model;

const REFERENCE: &str = include_str!("../../../../docs/reference/model.md");

const KEY_REFERENCE: &str = "reference/model-keys.md";

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")
}

fn hand_written_pages(folder: &Path) -> String {
    let text_of = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => hand_written_pages(&path),
        Some(extension) if extension == "md" && !path.ends_with(KEY_REFERENCE) => {
            fs::read_to_string(path).unwrap()
        }
        _ => String::new(),
    };
    fs::read_dir(folder).unwrap().map(|entry| text_of(entry.unwrap().path())).collect()
}

#[track_caller]
fn assert_is_published(name: &str, current: &str) {
    let path = docs().join(name);
    if env::var_os("REWRITE").is_some() {
        fs::write(&path, current).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == current, "run REWRITE=1 cargo test -p crosstie-model");
}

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
    let manual = hand_written_pages(&docs());
    for definition in schema["definitions"].as_object().unwrap().values() {
        let keys = definition.get("properties").or(definition["anyOf"][1].get("properties"));
        for key in keys.into_iter().flat_map(|keys| keys.as_object().unwrap().keys()) {
            assert!(manual.contains(&format!("`{key}`")) || manual.contains(&format!("{key}:")), "{key}");
        }
    }
}

#[test]
fn the_published_schema_is_current() {
    assert_is_published("crosstie.schema.json", &format!("{:#}\n", json_schema()));
}

#[test]
fn the_published_reference_of_keys_is_current() {
    assert_is_published(KEY_REFERENCE, &key_reference());
}

#[test]
fn every_link_in_the_reference_of_keys_leads_somewhere() {
    let page = key_reference();
    let titles = page.lines().filter_map(|line| line.strip_prefix("## "));
    let anchors: Vec<_> =
        titles.map(|title| format!("#{}", title.to_lowercase().replace(' ', "-"))).collect();
    for (target, _) in page.split("](").skip(1).filter_map(|rest| rest.split_once(')')) {
        let sections = anchors.iter().filter(|anchor| *anchor == target).count();
        assert!(sections == 1 || docs().join("reference").join(target).is_file(), "{target}");
    }
}
