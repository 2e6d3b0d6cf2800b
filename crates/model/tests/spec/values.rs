use crosstie_model::{Reference, Value};
use serde_json::json;

use crate::{field, field_from, number};

#[test]
fn null_blank_text_and_an_empty_list_are_empty_in_every_type() {
    let with_options = [
        "{type: enum, values: [a]}",
        "{type: group, fields: {a: text}}",
        "{type: text, list: true, required: true}",
    ];
    for definition in
        ["text", "integer", "decimal", "boolean", "date", "datetime", "time"].iter().chain(&with_options)
    {
        for empty in [json!(null), json!(" \t\u{a0}"), json!([])] {
            assert_eq!(field(definition).value(empty), Value::Empty, "{definition}");
        }
    }
}

#[test]
fn text_is_trimmed_and_a_number_keeps_its_digits() {
    let text = field("text");
    text.reads("  Ana  Lopez ", "Ana  Lopez");
    text.reads(number("1.50"), "1.50");
    text.reads("[1]", "[1]");
    text.refuses(json!(["a"]), "list: true");
    text.refuses(json!({"a": 1}), "group");
}

#[test]
fn max_length_counts_characters_and_a_pattern_covers_the_whole_value() {
    let short = field("{type: text, max_length: 3}");
    short.reads("äöü", "äöü");
    short.refuses("abcd", "has 4 characters");
    let code = field("{type: text, pattern: 'a|ab'}");
    code.reads("ab", "ab");
    code.refuses("abc", "pattern a|ab");
    code.refuses("cab", "pattern");
}

#[test]
fn an_integer_may_be_written_in_any_way_that_is_whole() {
    let integer = field("integer");
    for sent in
        [json!(41), json!("41"), json!("+41"), json!("041"), json!("41.0"), json!("4.1e1"), number("410e-1")]
    {
        integer.reads(sent, 41);
    }
    integer.reads("-9223372036854775808", i64::MIN);
    integer.refuses("9223372036854775808", "64 bits");
    integer.refuses(number("41.5"), "not a whole number");
    for bad in [json!("old"), json!("1e"), json!("."), json!("--1"), json!("NaN"), json!(true)] {
        integer.refuses(bad, "not a number");
    }
}

#[test]
fn a_decimal_is_exact_and_has_one_form() {
    let decimal = field("decimal");
    let long = "123456789012345678901234567890123456789.000000000000000000000000000001";
    decimal.reads(number(long), long);
    for (sent, kept) in [
        ("1.50", "1.5"),
        ("-0.0", "0"),
        (".5", "0.5"),
        ("+5.", "5"),
        ("12e3", "12000"),
        ("-1.2E-3", "-0.0012"),
    ] {
        decimal.reads(sent, kept);
    }
    for huge in ["1e999999999", "1e-999999999", "1e99999999999999999999"] {
        decimal.refuses(huge, "1000 digits");
    }
}

#[test]
fn a_comma_that_could_mark_decimals_needs_the_source_to_say() {
    let undeclared = field("decimal");
    for unclear in ["1,234", "1,5", "1.234,56"] {
        undeclared.refuses(unclear, "decimal_separator");
    }
    undeclared.reads("1,234.50", "1234.5");
    undeclared.reads("1,234,567", "1234567");
    undeclared.reads("1 234", "1234");
    undeclared.refuses("12 34", "not a number");

    field_from("integer", "decimal_separator: '.'").reads("1,234", 1234);
    let german = field_from("decimal", "decimal_separator: ','");
    german.reads("1,234", "1.234");
    german.reads("1.234,50", "1234.5");
    german.reads(number("1.234"), "1.234");
    german.refuses("1.5", "decimal_separator");
}

#[test]
fn a_boolean_is_read_as_spreadsheets_and_databases_write_it() {
    let boolean = field("boolean");
    for sent in [json!(true), json!("TRUE"), json!("yes"), json!(1), json!("t")] {
        boolean.reads(sent, true);
    }
    for sent in [json!(false), json!("False"), json!("NO"), json!("0")] {
        boolean.reads(sent, false);
    }
    boolean.refuses(2, "true or false");
}

#[test]
fn a_date_is_read_wherever_its_meaning_is_clear() {
    let date = field("date");
    for sent in [
        "2024-02-03",
        "2024-2-3",
        "2024/02/03",
        "20240203",
        "3 Feb 2024",
        "3 february 2024",
        "03-FEB-2024",
        "Feb 3, 2024",
        "2024-02-03 00:00",
        "2024-02-03T00:00:00+09:00",
    ] {
        date.reads(sent, "2024-02-03");
    }
    date.reads("0001-01-01", "0001-01-01");
    date.refuses("2024-02-03 10:00", "time of day");
    for bad in ["1990-02-30", "3 Feb 24", "2024-02", "45325", "2024-02-03x"] {
        date.refuses(bad, "not a date");
    }
}

#[test]
fn day_and_month_are_never_guessed() {
    for sent in ["01/02/2024", "13/02/2024", "1.2.24", "01-02-03"] {
        field("date").refuses(sent, "Set the source's date_format");
    }
    for format in ["DD/MM/YYYY", "d/M/yyyy", "'%d/%m/%Y'"] {
        let british = field_from("date", &format!("date_format: {format}"));
        british.reads("1/02/2024", "2024-02-01");
        british.reads("2024-02-03", "2024-02-03");
        british.refuses("02/13/2024", "%d/%m/%Y");
        british.refuses("01/02/24", "%d/%m/%Y");
    }
    field_from("datetime", "date_format: MM/DD/YY").reads("01/02/24 3:05 PM", "2024-01-02T15:05:00Z");
    field_from("datetime", "date_format: '%d.%m.%Y %Hh%M'").reads("01.02.2024 15h05", "2024-02-01T15:05:00Z");
}

#[test]
fn a_datetime_without_a_zone_takes_its_sources() {
    field("datetime").reads("2024-02-03 10:00", "2024-02-03T10:00:00Z");
    let paris = field_from("datetime", "timezone: Europe/Paris");
    paris.reads("2024-02-03 10:00", "2024-02-03T09:00:00Z");
    paris.reads("2024-07-03", "2024-07-02T22:00:00Z");
    paris.reads("2024-02-03T10:00:00.1234567-05:00", "2024-02-03T15:00:00.123456Z");
    paris.reads("Sat, 03 Feb 2024 10:00:00 GMT", "2024-02-03T10:00:00Z");
    paris.reads("2024-02-03 10:00:00 +0530", "2024-02-03T04:30:00Z");
}

#[test]
fn when_clocks_change_the_offset_before_the_change_applies() {
    let paris = field_from("datetime", "timezone: Europe/Paris");
    paris.reads("2024-03-31 02:30", "2024-03-31T01:30:00Z");
    paris.reads("2024-10-27 02:30", "2024-10-27T00:30:00Z");
}

#[test]
fn the_datetimes_that_systems_use_for_never_are_kept() {
    let datetime = field("datetime");
    datetime.reads("9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z");
    datetime.reads("0001-01-01T00:00:00", "0001-01-01T00:00:00Z");
    datetime.refuses("9999-12-31T23:59:59-05:00", "out of range");
}

#[test]
fn a_time_is_read_from_either_clock() {
    let time = field("time");
    for (sent, kept) in [
        ("9:05", "09:05:00"),
        ("12:30 am", "00:30:00"),
        ("12:30PM", "12:30:00"),
        ("23:59:59.50", "23:59:59.5"),
    ] {
        time.reads(sent, kept);
    }
    time.refuses("25:00", "not a time");
    time.refuses("10:00Z", "time zone");
}

#[test]
fn an_enum_gives_the_declared_spelling_unless_case_tells_values_apart() {
    let tier = field("{type: enum, values: [Gold, mb, MB, NO, 007]}");
    for (sent, kept) in [("GOLD", "Gold"), ("MB", "MB"), ("no", "NO"), ("007", "007")] {
        tier.reads(sent, kept);
    }
    tier.refuses("Mb", "not one of");
    tier.refuses(7, "Use one of: Gold, mb, MB, NO, 007.");
    tier.refuses("glod", "Did you mean \"Gold\"?");
}

#[test]
fn a_reference_is_the_senders_id_as_text() {
    let manager = field("{type: reference, to: people}");
    assert_eq!(manager.value(" 007 "), Value::Reference(Reference::Foreign("007".into())));
    manager.reads(7, "7");
    manager.refuses(true, "not an ID");
}

#[test]
fn a_message_shows_the_value_short_and_harmless() {
    let sent = format!("a\u{1b}[2J\n{}", "x".repeat(10_000));
    let shown = format!("f: \"a\\u{{1b}}[2J\\n{}…\" is not a number.", "x".repeat(58));
    field("integer").refuses(sent, &shown);
}

#[test]
fn a_boolean_is_not_text() {
    let read = |kind: &str, flag: bool| {
        let domain = crate::model(&crate::people(&format!("fields: {{f: {kind}}}"))).domains.remove(0);
        let given = domain.fields[0].parse(&crosstie_model::Raw::Bool(flag), &Default::default());
        given
            .map(|given| given.over(&Default::default()).to_plain_json())
            .map_err(|invalid| invalid.into_message())
    };
    assert_eq!(read("text", false), Ok(json!(null)));
    assert_eq!(read("{type: enum, values: [a, b]}", false), Ok(json!(null)));
    assert_eq!(read("{type: enum, values: ['true', 'false']}", false), Ok(json!("false")));
    assert!(read("text", true).unwrap_err().contains("is a boolean, not text"));
}

#[test]
fn a_ledgers_negative_numbers_are_read() {
    field_from("decimal", "decimal_separator: ','").reads("1.234,50-", "-1234.5");
    for sent in ["4-", "4.00 -", "(4.00)", "'-4.0", "−4"] {
        field("decimal").reads(sent, "-4");
        field("integer").reads(sent, -4);
    }
    for bad in ["-4-", "(-4)", "(4", "4-2", "'4"] {
        field("decimal").refuses(bad, "not a number");
    }
}

#[test]
fn a_time_may_be_a_count_since_1970() {
    let datetime = field("datetime");
    for sent in [
        json!(1_706_955_307),
        json!("1706955307000"),
        json!(1_706_955_307_000_000_i64),
        json!("/Date(1706955307000)/"),
        json!("/Date(1706955307000+0100)/"),
    ] {
        datetime.reads(sent, "2024-02-03T10:15:07Z");
    }
    datetime.reads("1706400000", "2024-01-28T00:00:00Z");
    datetime.refuses("202402031015", "more than one time");
    datetime.refuses("1728000000", "seconds or milliseconds");
    field_from("datetime", "date_format: seconds").reads("1728000000", "2024-10-04T00:00:00Z");
    field_from("date", "date_format: milliseconds").reads("1728000000", "1970-01-21");
}

#[test]
fn a_date_may_arrive_as_its_local_midnight_in_utc() {
    let in_berlin = field_from("date", "timezone: Europe/Berlin");
    for sent in ["2024-02-02T23:00:00Z", "2024-02-03T00:00:00Z", "/Date(1706914800000)/"] {
        in_berlin.reads(sent, "2024-02-03");
    }
    in_berlin.refuses("2024-02-02T22:00:00Z", "time of day");
    field("date").refuses("2024-02-02T23:00:00Z", "timezone");
}
