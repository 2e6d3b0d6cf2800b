use crosstie_connect::files::{BodyFormat, Limit, ReadError, ReadErrorKind, read_body};
use crosstie_model::{Limits, Raw, RawEntity};
use serde_json::{Value as Json, json};

use crate::support::PEOPLE;

fn body(format: BodyFormat, bytes: impl AsRef<[u8]>) -> Result<Json, ReadError> {
    let entities = read_body(bytes.as_ref(), format, (&PEOPLE, &Default::default()), &Limits::default())?;
    Ok(entities.iter().map(RawEntity::to_json).collect())
}

#[test]
fn json_keys_are_kept_as_they_are_and_an_id_may_be_missing() {
    let batch = json!([{"id": "1", "Name": "Ana", "address": {"City": "Oslo"}}, {"shoe": 9}]);
    assert_eq!(body(BodyFormat::Json, batch.to_string()), Ok(batch.clone()));
    assert_eq!(body(BodyFormat::JsonLines, format!("{}\n{}\n", batch[0], batch[1])), Ok(batch));
}

#[test]
fn csv_columns_find_fields_and_the_others_are_kept() {
    let entities = body(BodyFormat::Csv, "Name,address.city,Shoe Size\r\n\"Núñez, Ana\",Oslo,9\r\n");
    assert_eq!(
        entities,
        Ok(json!([{"name": "Núñez, Ana", "address": {"city": "Oslo", "_op": "merge"}, "Shoe Size": "9"}]))
    );
}

#[test]
fn numbers_keep_their_digits() {
    for digits in ["1.50", "-0", "1E5", "123456789012345678901234567890.1"] {
        let text = format!(r#"[{{"age": {digits}}}]"#);
        let entities =
            read_body(text.as_bytes(), BodyFormat::Json, (&PEOPLE, &Default::default()), &Limits::default())
                .unwrap();
        assert_eq!(entities[0].get("age"), Some(&Raw::Number(digits.into())));
    }
}

#[test]
fn one_fault_makes_the_whole_body_unreadable() {
    for (format, text, words) in [
        (BodyFormat::Json, r#"[{"id": "1"}, {"id": "#, "breaks off at item 2"),
        (BodyFormat::Json, r#"[{"id": "1"}, 7]"#, "item 2 is not an object"),
        (BodyFormat::Json, r#"{"id": "1"}"#, "not an array"),
        (BodyFormat::Json, "", "not an array"),
        (BodyFormat::Json, r#"[{"id": "1", "\u0069d": "2"}]"#, "`id` twice"),
        (BodyFormat::Json, r#"[{"address": {"city": 1, "city": 1}}]"#, "`city` twice"),
        (BodyFormat::Json, r#"[{"name": "\ud800"}]"#, "not valid JSON"),
        (BodyFormat::JsonLines, "{}\n[{}]", "line 2: item 2 is not an object"),
        (BodyFormat::Csv, "id,name\n1,Ana\n2\n", "line 3"),
        (BodyFormat::Csv, "id,shoe,shoe\n1,2,3\n", "two columns are named `shoe`"),
        (BodyFormat::Csv, "id,,name\n1,x,Ana\n", "column 2 has a value but no name"),
    ] {
        let error = body(format, text).unwrap_err();
        assert_eq!(error.kind, ReadErrorKind::Unreadable, "{text}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn bad_bytes_get_a_remedy_that_a_sender_can_follow() {
    let error = body(BodyFormat::Csv, b"id\n\xFF\n").unwrap_err();
    assert_eq!(error.to_string(), "line 2: the text is not valid UTF-8. Send the body as UTF-8.");
}

#[test]
fn each_limit_allows_its_size_and_is_refused_by_name_past_it() {
    let limits = Limits {
        body_bytes: 200,
        body_entities: 1,
        entity_bytes: 100,
        depth: 4,
        id_bytes: 8,
        ..Limits::default()
    };
    let check = |limit: Limit, text: &dyn Fn(usize) -> String, allowed: usize| {
        let read = |size| {
            read_body(text(size).as_bytes(), BodyFormat::JsonLines, (&PEOPLE, &Default::default()), &limits)
        };
        assert_eq!(read(allowed).map(|entities| entities.len()), Ok(1));
        let error = read(allowed + 1).unwrap_err();
        assert_eq!(error.kind, ReadErrorKind::OverLimit(limit));
        assert!(error.to_string().contains(limit.name()));
    };
    check(Limit::BodyBytes, &|size| format!("{{}}{}", " ".repeat(size - 2)), 200);
    check(Limit::EntityBytes, &|size| format!(r#"{{"a":"{}"}}"#, "x".repeat(size - 8)), 100);
    check(Limit::Depth, &|depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1)), 4);
    check(Limit::IdBytes, &|size| format!(r#"{{"id":"{}"}}"#, "x".repeat(size)), 8);
}

#[test]
fn a_body_of_very_many_small_entities_is_refused_at_the_first_that_is_too_many() {
    let limits = Limits { body_entities: 2, ..Limits::default() };
    for (format, text) in [
        (BodyFormat::Csv, "id\n1\n2\n3\n4\n"),
        (BodyFormat::Json, "[\n{},\n{},\n{},\n{}]"),
        (BodyFormat::JsonLines, "\n{}\n{}\n{}\n{}"),
    ] {
        let error = read_body(text.as_bytes(), format, (&PEOPLE, &Default::default()), &limits).unwrap_err();
        let expected = "line 4: the body is over the limit body_entities (2). Send smaller batches.";
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn very_deep_nesting_does_not_exhaust_the_stack() {
    let text = format!(r#"[{{"a":{}{}}}]"#, "[".repeat(50_000), "]".repeat(50_000));
    assert_eq!(body(BodyFormat::Json, text).unwrap_err().kind, ReadErrorKind::OverLimit(Limit::Depth));
}
