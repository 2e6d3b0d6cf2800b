use std::io::{self, Read};

use crosstie_connect::files::{Format, Input, Limit, ReadErrorKind, ReadOptions};
use serde_json::json;

use crate::support::*;

#[test]
fn an_array_and_json_lines_give_the_same_entities() {
    let expected = json!([{"id": 1, "name": "李"}, {"id": "2", "age": null, "labels": ["a"]}]);
    let (first, second) = (r#"{"ID": 1, "Name": "\u674e"}"#, r#"{"id": "2", "labels": ["a"], "age": null}"#);
    for file in [format!("\u{feff} [\r\n{first},\r\n{second}\r\n]\r\n"), format!("\n{first}\n{second}")] {
        let outcome = read(file);
        assert_eq!((outcome.entities(), outcome.lines), (expected.clone(), vec![2, 3]));
    }
}

#[test]
fn keys_within_a_group_find_members_too_and_all_others_share_one_warning() {
    let outcome = read(r#"{"id": 1, "Address": {"CITY": "Oslo", "floor": 2}} {"id": 2, "shoe": 9}"#);
    assert_eq!(outcome.entities(), json!([{"id": 1, "address": {"city": "Oslo"}}, {"id": 2}]));
    let [warning] = &outcome.warnings[..] else { panic!("{outcome:?}") };
    assert!(warning.contains("`address.floor`, `shoe`"), "{warning}");
    read(r#"{"id": 1, "address": {"CITY": "a", "City": "b"}}"#).fails_after(0, &["`CITY`", "`City`"]);
}

#[test]
fn one_object_may_lack_an_id_but_not_all() {
    assert_eq!(read(r#"[{"name": "Ana"}, {"id": 2}]"#).entities(), json!([{"name": "Ana"}, {"id": 2}]));
    read(r#"[{"key": 1}, {"name": "Bo"}]"#).fails_after(0, &["`key`, `name`", "--id"]);
    assert_eq!(read("[]").entities(), json!([]));
}

#[test]
fn a_mapped_key_may_first_appear_late_but_must_appear() {
    let start = "{\"id\": 1}\n".repeat(2000);
    let file = format!("{start}{{\"id\": 2, \"called\": \"Bo\"}}");
    assert_eq!(read_with(&file, &with_map("name=called")).entities()[2000]["name"], "Bo");
    read_with(&file, &with_map("name=caled")).fails_after(2001, &["Did you mean `called`?"]);
}

#[test]
fn an_empty_file_is_json_lines_but_not_json() {
    let read_as = |format| read_with("", &ReadOptions { format: Some(format), ..ReadOptions::default() });
    assert_eq!(read_as(Format::JsonLines).entities(), json!([]));
    read_as(Format::Json).fails_after(0, &["empty"]);
}

#[test]
fn null_texts_apply_to_json_too() {
    assert_eq!(
        read_with(r#"{"id": 1, "name": "n/a"}"#, &with_null("n/a")).entities()[0]["name"],
        json!(null)
    );
}

#[test]
fn a_fault_comes_after_the_objects_before_it() {
    read("[{\"id\": 1},\n{\"id\":\n 2,,}]").fails_after(1, &["line 3", "item 2", "not valid JSON"]);
    read("[{\"id\": 1},\n{\"id\": ").fails_after(1, &["line 2", "breaks off"]);
    read("[{\"id\": 1}").fails_after(1, &["breaks off"]);
    read("[{\"id\": 1} {\"id\": 2}]").fails_after(1, &["comma"]);
    read("[{\"id\": 1},]").fails_after(1, &["comma"]);
    read("[{\"id\": 1}]\n[{\"id\": 2}]").fails_after(1, &["line 2", "end of the array"]);
    read("{\"id\": 1}\n\"text\"").fails_after(1, &["line 2", "item 2 is not an object"]);
}

#[test]
fn an_array_is_streamed_so_an_endless_item_is_refused() {
    let endless = Input::stream(br#"[{"id": 1}, {"id": ""#.chain(io::repeat(b'x')));
    let outcome = read_input(endless, &PEOPLE, &ReadOptions::default());
    assert_eq!(outcome.fails_after(1, &["entity_bytes"]).kind, ReadErrorKind::OverLimit(Limit::EntityBytes));
}

#[test]
fn an_object_is_read_whole_wherever_the_buffer_ends() {
    let object = r#"{"id":-1.5e-3,"name":"é\u00e9","labels":[true,null]}"#;
    for shift in 0..object.len() {
        let file = format!("[{}{object}]", " ".repeat((64 << 10) - 1 - shift));
        let options = ReadOptions { format: Some(Format::Json), ..ReadOptions::default() };
        assert_eq!(read_with(file, &options).entities()[0]["name"], "éé", "{shift}");
    }
}

#[test]
fn a_list_that_is_an_objects_only_member_is_read_whatever_its_size() {
    assert_eq!(
        read("{\n \"data\": [\n{\"id\": 1}, {\"id\": 2}]\n}\n").entities(),
        json!([{"id": 1}, {"id": 2}])
    );
    let many = json!(vec![json!({"id": 1, "name": "x".repeat(1000)}); 1500]);
    assert_eq!(read(json!({"data": many}).to_string()).entities(), many);
    read(json!({"data": many, "next": "page 2"}).to_string()).fails_after(1500, &["Give the list alone"]);
    assert_eq!(read(r#"{"orders": [{"id": 1}], "id": 7}"#).entities(), json!([{"id": 7}]));
}
