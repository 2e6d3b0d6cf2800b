use crosstie_model::{Locale, Raw, Value};
use serde_json::{Value as Json, json};

use crate::{errors, model, people};

fn file(expression: &str) -> String {
    people(&format!(
        "fields: {{age: integer, name: text, limit: decimal, born: date, seen: datetime, größe: integer, type: text, \
         boss: {{type: reference, to: people}}, labels: {{type: text, list: true}}, \
         address: {{type: group, fields: {{city: text, straße: text}}}}}}, \
         sources: {{erp: {{channel: full, when: {}}}}}",
        json!(expression)
    ))
}

fn holds(expression: &str, record: Json) -> Result<bool, String> {
    let domain = model(&file(expression)).domains.remove(0);
    let read = |name: &str| {
        domain.field_named(name).unwrap().parse(&Raw::from(record[name].clone()), &Locale::default())
    };
    let values: Vec<_> = domain
        .fields
        .iter()
        .map(|field| (&field.name, read(&field.name).unwrap().over(&Value::Empty)))
        .collect();
    let when = domain.sources[0].channel.as_ref().unwrap().when.as_ref().unwrap();
    when.holds(|name| {
        assert!(expression.contains(name), "{name} is not used");
        &values.iter().find(|(known, _)| known.as_str() == name).unwrap().1
    })
    .map_err(|error| error.to_string())
}

#[test]
fn an_absent_field_is_null() {
    let adult = "age != null && age >= 18";
    assert_eq!(holds(adult, json!({})), Ok(false));
    assert_eq!(holds(adult, json!({"age": 17})), Ok(false));
    assert_eq!(holds(adult, json!({"age": 18})), Ok(true));
}

#[test]
fn every_type_has_its_counterpart() {
    let record = json!({
        "name": "Ana", "limit": "10.5", "born": "1990-02-03", "seen": "2024-02-03T10:00:00Z", "boss": 7, "type": "x",
        "labels": ["vip"], "address": {"city": "Oslo"}, "größe": 170,
    });
    for expression in [
        "name.upperAscii() == 'ANA' && name.contains('n') && name.matches('^A') && size(name) == 3",
        "limit > 10 && limit == 10.5",
        "limit * 1.1 == 11.55 && limit * 2 == 21 && größe / 100 == 1",
        "born < '2000-01-01'",
        "seen > timestamp('2024-01-01T00:00:00Z')",
        "boss == '7' && type == 'x'",
        "'vip' in labels && labels.exists(label, label.startsWith('v'))",
        "address.city == 'Oslo' && address.straße == null && address['straße'] == null",
        "größe == 170 && size('größe') > 4 && 'größe'.startsWith('gr')",
        "type(name) == string",
    ] {
        assert_eq!(holds(expression, record.clone()), Ok(true), "{expression}");
    }
}

#[test]
fn a_failure_is_an_error_that_names_the_expression() {
    let error = holds("age >= 18", json!({})).unwrap_err();
    assert!(error.contains("`age >= 18`") && error.contains("test for age != null"), "{error}");
    assert!(holds("age", json!({"age": 1})).unwrap_err().contains("not true or false"));
    for expression in
        ["1 / (age - age) == 1", "age - 1 < 0", "age / -1 > 0", "name.substring(9) == ''", "labels[3] == ''"]
    {
        let record = json!({"age": i64::MIN, "name": "é", "labels": ["a"]});
        assert!(holds(expression, record).unwrap_err().contains(expression));
    }
}

#[test]
fn a_mistake_is_found_when_the_model_is_read() {
    for (expression, words) in [
        ("aeg > 1", "unknown variable \"aeg\". Did you mean \"age\"?"),
        ("labels.all(l, l != '') && l == ''", "unknown variable \"l\""),
        ("address.ctiy == ''", "unknown member \"ctiy\". Did you mean \"city\"?"),
        ("name.toLowerCase() == ''", "unknown function \"toLowerCase\""),
        ("boss.name == ''", "boss has no members"),
        ("list == 'a'", "unknown variable \"list\""),
        ("age >", "not a valid expression"),
        ("", "not a valid expression"),
    ] {
        let found = errors(&file(expression)).to_string();
        assert!(found.contains(words), "{found}");
    }
}

#[test]
fn an_expression_too_deep_to_evaluate_is_refused() {
    for expression in [
        format!("{}true{}", "(!".repeat(1000), ")".repeat(1000)),
        format!("{}1{}", "[".repeat(2000), "]".repeat(2000)),
        format!("{}1 > 0", "1+".repeat(2000)),
        format!("{}true", "true?true:".repeat(400)),
        format!("age{}", "[0]".repeat(1300)),
        format!("{}true{}", "labels.all(x,".repeat(4), ")".repeat(4)),
        "true||".repeat(100_000),
    ] {
        assert!(errors(&file(&expression)).to_string().contains("not a valid expression"));
    }
    assert_eq!(holds(&format!("{}1 == 32", "1+".repeat(31)), json!({})), Ok(true));
    assert_eq!(holds(&format!("{}true", "age == 1 || ".repeat(300)), json!({})), Ok(true));
}

#[test]
fn id_key_gives_the_form_in_which_ids_compare() {
    let domain =
        model(&people("sources: {sf: {id_key: 'id.substring(0, 15)'}, plain: {}}")).domains.remove(0);
    let [salesforce, plain] = &domain.sources[..] else { panic!() };
    assert_eq!(salesforce.key_of("001A0000006Vm9rIAC"), salesforce.key_of("001A0000006Vm9r"));
    assert!(salesforce.key_of("short").unwrap_err().to_string().contains("\"short\""));
    assert_eq!(plain.key_of("007"), Ok("007".into()));
}

#[test]
fn an_expression_that_would_cost_too_much_fails_even_where_errors_are_passed_over() {
    let record =
        json!({"name": "a".repeat(200), "labels": (0..200).map(|n| n.to_string()).collect::<Vec<_>>()});
    let grown = format!("name{}", format!(".replace('a', '{}')", "a".repeat(100)).repeat(3));
    for costly in [
        format!("{grown} == 'b' || true"),
        "labels.all(a, labels.all(b, labels.all(c, a != 'x')))".into(),
        "labels.map(a, labels.map(b, labels)).size() > 0".into(),
        "labels.all(a, !name.matches(a + '\\\\w{90}'))".into(),
    ] {
        assert!(
            holds(&costly, record.clone()).is_err_and(|error| error.contains("over the limit")),
            "{costly}"
        );
    }
    assert_eq!(
        holds("labels.all(a, labels.exists(b, a == b)) && name.replace('a', 'bb').size() == 400", record),
        Ok(true)
    );
}

#[test]
fn an_ordinary_pattern_searches_a_text_of_the_largest_size() {
    let record = json!({"name": "some words ".repeat(90_000) + "ada@example.org"});
    assert_eq!(holds(r"name.matches(r'(?i)\w+@\w+\.\w+')", record), Ok(true));
}
