use crosstie_connect::files::{ComposedId, ReadOptions, TextTable};
use serde_json::json;

use crate::support::*;

fn by(composed: ComposedId) -> ReadOptions {
    ReadOptions { composed_id: Some(composed), ..ReadOptions::default() }
}

fn by_parts() -> ReadOptions {
    by(ComposedId::Parts(vec!["Shop".into(), "name".into()]))
}

fn digests(file: &str) -> Vec<String> {
    let entities = read_with(file, &by(ComposedId::Row)).entities();
    entities.as_array().unwrap().iter().map(|entity| entity["id"].as_str().unwrap().into()).collect()
}

#[test]
fn the_parts_of_an_id_are_joined_and_still_feed_their_fields() {
    let expected = json!([{"id": r"a\|b|c\\", "name": r"c\"}, {"id": "|Bo", "name": "Bo"}]);
    let outcome = read_with("shop,name\n a|b ,c\\\n,Bo\n", &by_parts());
    assert_eq!((outcome.entities(), outcome.warnings), (expected.clone(), vec![]));
    assert_eq!(
        read_with(r#"[{"name": "c\\", "shop": "a|b"}, {"name": "Bo"}]"#, &by_parts()).entities(),
        expected
    );
}

#[test]
fn a_part_that_is_missing_rounded_or_repeated_is_reported() {
    read_with("shops,name\n1,Ana\n", &by_parts()).fails_after(0, &["--id Shop", "Did you mean `shops`?"]);
    let entities = read_with("shop,name,age\n4.1E+12,Ana,1\n7,Bo,2\n7,Bo,3\n,,4\n", &by_parts()).entities();
    assert!(
        entities[0].to_string().contains("rounded") && entities[2].to_string().contains("line 3"),
        "{entities}"
    );
    assert!(entities[3]["id"].is_null());
}

#[test]
fn a_digest_depends_on_the_values_and_not_on_how_the_file_lays_them_out() {
    let plain = digests("name,age\nAna,41\n");
    // Stored links hold this, so it must never change.
    assert_eq!(plain, ["c5e21f82025990dacf111ef58e63bbfd"]);
    assert_eq!(digests("AGE;note;Name;_op\r\n41;; Ana ;delete\r\n"), plain);
    assert_eq!(digests(r#"{"age": 41, "name": "Ana", "email": null}"#), plain);
    let mut all = digests("name,email,unmapped\nab,c,\na,bc,\nab,,c\n,ab,c\nAb,c,\n");
    all.sort();
    all.dedup();
    assert_eq!(all.len(), 5);
}

#[test]
fn a_sparse_last_row_is_data_and_a_total_is_not() {
    assert_eq!(digests("name,email,age\nAna,a@x,1\nBo Berg,,\n,,42\n").len(), 3);
    assert_eq!(digests("name,email,age\nAna,a@x,1\nTotal,,1\n").len(), 1);
}

#[test]
fn files_are_compared_under_the_same_ids() {
    let file = "shop,name,age\n1,Ana,41\n2,Ana,41\n";
    let table = TextTable::read(stream(file), &by_parts()).unwrap();
    assert_eq!((table.ids, table.columns), (vec!["1|Ana".into(), "2|Ana".into()], vec!["age".into()]));
    let table = TextTable::read(stream(format!("{file}2,Ana,41\n")), &by(ComposedId::Row)).unwrap();
    assert_eq!(Vec::from_iter(table.ids.iter().map(ToString::to_string)), digests(file));
}
