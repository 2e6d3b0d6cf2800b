use crosstie_model::{
    Model, Moment, Value,
    flow::{Path, Setting, UrlTemplate},
};
use crosstie_testkit::for_all;
use proptest::{
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value as Json, json};

use crate::{field, field_from, number, published::example, try_after};

fn sent_values() -> impl Strategy<Value = Json> {
    let text = prop_oneof![
        "(?s).{0,12}",
        "[+-]?[0-9., ]{1,9}([eE][+-]?[0-9]{1,4})?",
        "[0-9]{1,4}[-/][01]?[0-9][-/][0-9]{1,4}([ T][0-2][0-9]:[0-5][0-9](:[0-6][0-9](\\.[0-9]{1,9})?)?(Z|\\+05:30| pm)?)?",
        "[0-2]?[0-9]:[0-5][0-9]( [ap]m)?",
        "yes|NO|a|B|\\[1, 2\\]|\\{\"a\": 1\\}",
    ];
    let scalar = prop_oneof![1 => Just(json!(null)), 1 => any::<bool>().prop_map(Json::from), 1 => any::<f64>().prop_map(Json::from), 9 => text.prop_map(Json::from)];
    let nested = scalar.clone().prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Json::from),
            prop::collection::vec((select(&["a", "b", "_op"]), inner), 0..3).prop_map(Json::from_iter),
        ]
    });
    prop_oneof![scalar, nested]
}

#[test]
fn whatever_is_sent_is_refused_in_one_line_or_read_as_a_value_that_reads_back() {
    let definitions = [
        "text",
        "integer",
        "decimal",
        "boolean",
        "date",
        "datetime",
        "time",
        "{type: enum, values: [a, b]}",
        "{type: reference, to: people, list: true}",
        "{type: group, list: true, key: [a], fields: {a: text, b: {type: decimal, list: true}}}",
    ];
    let abroad = "timezone: America/Sao_Paulo, date_format: DD/MM/YYYY, decimal_separator: ','";
    let senders = definitions.map(|definition| (field(definition), field_from(definition, abroad)));
    for_all(2000, sent_values(), |sent| {
        for (plain, foreign) in &senders {
            for sender in [plain, foreign] {
                match sender.parse(sent.clone()).map(|given| given.over(&Value::Empty)) {
                    Ok(value) => {
                        assert_eq!(plain.value(value.to_plain_json()), value);
                        assert_eq!(plain.value(plain.field.to_request_json(&value)), value);
                        assert_eq!(plain.field.convert(&plain.field, &value), (value, false));
                    }
                    Err(invalid) => {
                        let message = invalid.into_message();
                        assert!(message.starts_with('f') && !message.contains(char::is_control), "{message}");
                    }
                }
            }
        }
    });
}

#[test]
fn moving_a_decimals_point_against_its_exponent_changes_nothing() {
    let decimal = field("decimal");
    for_all(500, ("[1-9][0-9]{0,40}", any::<Index>(), -50..50i64), |(digits, point, exponent)| {
        let (whole, fraction) = digits.split_at(point.index(digits.len()));
        let moved = format!("0{whole}.{fraction}0e{}", exponent + fraction.len() as i64);
        assert_eq!(decimal.value(moved), decimal.value(number(&format!("{digits}e{exponent}"))));
    });
}

#[test]
fn every_moment_of_ten_thousand_years_reads_back() {
    let datetime = field_from("datetime", "timezone: Asia/Tokyo");
    for_all(500, -62_167_219_200_000_000..253_402_300_800_000_000i64, |microseconds| {
        let value = Value::DateTime(Moment(microseconds));
        assert_eq!(datetime.value(value.to_plain_json()), value);
    });
}

#[test]
fn a_damaged_model_is_read_or_refused_with_a_place() {
    let damage = (any::<Index>(), 0..6usize, "[\\[\\]{}:,&*!|>'\"#%\\-\t\r\n a1é\\x00]{0,3}");
    let models = [
        example(),
        include_str!("../../../../examples/shopify/crosstie.yaml"),
        include_str!("../../../../examples/wholesale/crosstie.yaml"),
        include_str!("../../../../examples/datahub/imported.yaml"),
    ];
    for_all(800, (select(models.to_vec()), prop::collection::vec(damage, 1..4)), |(model, edits)| {
        let mut characters: Vec<char> = model.chars().collect();
        for (at, length, inserted) in edits {
            let start = at.index(characters.len());
            characters.splice(start..(start + length).min(characters.len()), inserted.chars());
        }
        let text = String::from_iter(characters);
        match try_after(&Model::empty(), &text) {
            Ok(model) => assert_eq!(crate::changes(&model, &try_after(&model, &text).unwrap()), [""; 0]),
            Err(errors) => {
                assert!(
                    errors.problems().iter().all(|problem| problem.line > 0 && !problem.remedy.is_empty())
                );
                assert!(errors.render("crosstie.yaml", &text).contains("crosstie.yaml"));
            }
        }
    });
}

#[test]
fn a_path_finds_the_value_that_it_was_spelt_for() {
    let step = prop_oneof![
        "[a-zé _-]{1,4}".prop_map(|name| (format!(".{name}"), Some(name), 0)),
        r"[a-z.@*\[\]]{0,4}".prop_map(|name| (format!("['{name}']"), Some(name), 0)),
        (0..3_usize).prop_map(|place| (format!("[{place}]"), None, place)),
        (0..3_usize).prop_map(|place| (format!("[-{}]", 3 - place), None, place)),
    ];
    for_all(500, prop::collection::vec(step, 0..5), |steps| {
        let item = steps.iter().rev().fold(json!("found"), |inner, (_, name, place)| match name {
            Some(name) => json!({name: inner}),
            None => (0..3).map(|at| if at == *place { inner.clone() } else { json!(at) }).collect(),
        });
        let text = format!("${}", steps.iter().map(|(spelt, ..)| spelt.as_str()).collect::<String>());
        assert_eq!(Path::parse(&text).unwrap().get(&item), Some(&json!("found")));
    });
}

#[test]
fn a_template_is_refused_or_reads_back_as_it_was_written() {
    for_all(2000, r"([a/é.#$\[\]{}*']|\$\{A\}|\{id\}){0,8}", |text| {
        Setting::parse(&text).iter().for_each(|setting| assert_eq!(setting.to_string(), text));
        UrlTemplate::parse(&text).iter().for_each(|template| assert_eq!(template.to_string(), text));
    });
}
