//! Numbers and times in a flow's expressions.

use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::model;

/// What an expression gives for an item, which is JSON text so that its numbers keep their digits.
fn evaluate(expression: &str, item: &str) -> Result<String, String> {
    let file = json!({
        "connections": {"disk": {"files": {}}},
        "flows": {"copy": {
            "from": {"connection": "disk", "file": "a.csv"},
            "to": {"connection": "disk", "file": "b.csv"},
            "map": {"value": expression},
        }},
    });
    let model = model(&file.to_string());
    let (_, formula) = &model.flows[0].as_direct().unwrap().map.as_ref().unwrap()[0];
    formula.evaluate(&item.parse::<Json>().unwrap()).map(|value| value.to_string()).map_err(|error| error.0)
}

#[test]
fn all_numbers_are_one_kind_and_arithmetic_is_exact() {
    for (expression, number, expected) in [
        ("n / 100", "1999", "19.99"),
        ("n * 1.5", "10", "15"),
        ("n * 2", "10.5", "21"),
        ("n * 100", "19.99", "1999"),
        ("n * 100", "\"19.99\"", "1999"),
        ("int(double(n) * 100.0)", "\"19.99\"", "1999"),
        ("n + 0.2", "0.1", "0.3"),
        ("n + 0.2 == 0.3", "0.1", "true"),
        ("n - 1", "1.1", "0.1"),
        ("n % 2", "7.0", "1"),
        ("n / 3 * 3", "10", "10"),
        ("n / 3", "10", "3.3333333333333335"),
        ("3 < n / 3 && -(n / 3) < -3.3", "10", "true"),
        ("int(n / 3)", "10", "3"),
        ("'%.2f'.format([n / 3])", "10", "\"3.33\""),
        ("n * 1", "12345678901234567.89", "12345678901234567.89"),
        ("n != null ? n : 0", "-0.123456789012345678901", "-0.123456789012345678901"),
        ("string(n)", "9007199254740993", "\"9007199254740993\""),
        ("n + 1", "99999999999999999999", "100000000000000000000"),
        ("[n, 2].map(one, one * 1.1)", "3", "[3.3,2.2]"),
        ("'abc'.substring(n / 2)", "2", "\"bc\""),
        ("n + n", "\"1\"", "\"11\""),
        ("type(n) == string", "1", "false"),
    ] {
        assert_eq!(
            evaluate(expression, &format!("{{\"n\": {number}}}")).as_deref(),
            Ok(expected),
            "{expression}"
        );
    }
    for (expression, number) in [("1 / n", "0"), ("1.5 / n", "0.0"), ("n * 2", "\"1,5\""), ("n * 2", "null")]
    {
        assert!(evaluate(expression, &format!("{{\"n\": {number}}}")).unwrap_err().contains(expression));
    }
}

#[test]
fn time_functions_follow_the_specification() {
    let item = r#"{"at": "2025-01-31T23:30:00-05:00", "millis": 1738384200250}"#;
    for (expression, expected) in [
        ("timestamp(at).getHours()", "4"),
        ("[timestamp(at).getMonth(), timestamp(at).getDate(), timestamp(at).getDayOfWeek()]", "[1,1,6]"),
        ("(timestamp(at) + duration('1h30m')).getHours()", "6"),
        ("timestamp(at).getHours('America/New_York')", "23"),
        ("timestamp(millis / 1000).getMilliseconds()", "250"),
        ("duration('1.234s').getMilliseconds()", "234"),
    ] {
        assert_eq!(evaluate(expression, item).as_deref(), Ok(expected), "{expression}");
    }
    assert!(evaluate("duration('1h30').getMinutes()", item).is_err());
}

#[test]
fn text_is_replaced_by_pattern_and_encoded() {
    let item = r#"{"phone": "+1 (555) 010-99", "name": "Ådne, Bo?>>", "regex": "a-b", "none": null}"#;
    for (expression, expected) in [
        ("regex.replace(phone, '[^0-9]', '')", r#""155501099""#),
        (r"regex.replace(name, r'^(\pL+), (\pL+)(!)?.*', r'\2\3 \\ $1 \1')", r#""Bo \\ $1 Ådne""#),
        ("regex.replace('åb', '', '.')", r#"".å.b.""#),
        ("regex.replace('-', '+')", r#""a+b""#),
        ("[base64.encode(name), base64.encodeUrl(name)]", r#"["w4VkbmUsIEJvPz4+","w4VkbmUsIEJvPz4-"]"#),
        ("[string(base64.decodeUrl('w4VkbmUsIEJvPz4-')), base64.decode('YQ')]", r#"["Ådne, Bo?>>","a"]"#),
        ("json.encode([['a', '>=', 1.5], {'b': none}])", r#""[[\"a\",\">=\",1.5],{\"b\":null}]""#),
        ("json.decode('{\"a\": [1, 2]}').a[1] * 2", "4"),
        ("[regex.replace(none, 'a', 'b'), base64.encode(none), time.fromParts(none)]", "[null,null,null]"),
    ] {
        assert_eq!(evaluate(expression, item).as_deref(), Ok(expected), "{expression}");
    }
    for (expression, cause) in [
        ("regex.replace(phone, '(', '')", "not a valid regex"),
        (r"regex.replace(phone, '5', r'\1')", "no group 1"),
        (r"regex.replace(phone, '5', r'\n')", "a backslash needs"),
        ("regex.replace(1, '1', '')", "it needs text"),
        ("base64.decode(name)", "not base64"),
        ("base64.decode('/w==')", "JSON cannot hold"),
        ("json.decode(name)", "not JSON"),
    ] {
        let error = evaluate(expression, item).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_replacement_cannot_outgrow_the_budget() {
    let item = json!({"text": "A".repeat(100_000)}).to_string();
    for expression in ["regex.replace(text, 'A', text)", "regex.replace(text, '.*[^A-Z]|[A-Z]', '')"] {
        assert!(evaluate(expression, &item).unwrap_err().contains("over the limit"), "{expression}");
    }
    assert_eq!(evaluate("regex.replace(text, 'A', '')", &item).as_deref(), Ok("\"\""));
}

#[test]
fn times_are_made_from_counts_and_parts() {
    let item = r#"{"at": {"type": "datetime", "year": 2024, "month": 2, "day": 29, "second": 7, "microsecond": 50}}"#;
    for (expression, expected) in [
        ("time.fromEpoch(1738384200250, 'milliseconds')", r#""2025-02-01T04:30:00.25Z""#),
        ("time.fromEpoch('-0.5', 'seconds')", r#""1969-12-31T23:59:59.5Z""#),
        ("time.fromEpoch(1738384200123456789, 'nanoseconds')", r#""2025-02-01T04:30:00.123456Z""#),
        ("time.toEpoch('1969-12-31T23:59:59.5Z', 'seconds')", "-1"),
        ("time.toEpoch(time.fromParts(at), 'microseconds')", "1709164807000050"),
        (
            "time.latest([null, '2024-02-29T01:00:00+02:00', time.fromParts(at)])",
            r#""2024-02-29T00:00:07.00005Z""#,
        ),
        ("time.latest([null])", "null"),
    ] {
        assert_eq!(evaluate(expression, item).as_deref(), Ok(expected), "{expression}");
    }
    for (expression, cause) in [
        ("time.fromEpoch(1738384200250, 'seconds')", "years 0 to 9999"),
        ("time.fromEpoch(1, 'ms')", "must be one of seconds"),
        ("time.fromParts({'year': 2023, 'month': 2, 'day': 29})", "no such time"),
        ("time.fromParts({'year': 2023, 'month': 2})", "it has no day"),
        ("time.toEpoch('soon', 'seconds')", "neither a timestamp"),
    ] {
        let error = evaluate(expression, item).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn cents_survive_the_way_to_a_price_and_back() {
    crosstie_testkit::for_all(200, any::<i64>(), |cents| {
        let price = evaluate("cents / 100", &format!("{{\"cents\": {cents}}}")).unwrap();
        assert_eq!(evaluate("price * 100", &format!("{{\"price\": {price}}}")), Ok(cents.to_string()));
    });
}
