use serde_json::json;

use crate::{errors, people};

const CARELESS: &str = "\
domains:
  people:
    fields:
      émail: {type: text, requird: true}
      age: intger
    match:
      - [emial, age]
    sources:
      crm: {channel: changes}
";

#[test]
fn every_problem_is_reported_at_once_with_its_place_and_remedy() {
    assert_eq!(
        errors(CARELESS).to_string(),
        r#"line 4, column 27: domains.people.fields.émail.requird: unknown key "requird". Did you mean "required"?
line 5, column 12: domains.people.fields.age: unknown type "intger". Did you mean "integer"?
line 7, column 10: domains.people.match[0][0]: unknown field "emial". Did you mean "émail"?
line 9, column 22: domains.people.sources.crm.channel: unknown channel "changes". Did you mean "changed"?"#
    );
}

#[test]
fn a_problem_can_be_shown_in_its_line_or_as_json() {
    let errors = errors(CARELESS);
    let rendered = errors.render("crosstie.yaml", CARELESS);
    assert_eq!(
        rendered.split("\n\n").next().unwrap(),
        r#"error: domains.people.fields.émail.requird: unknown key "requird"
 --> crosstie.yaml:4:27
  |
4 |       émail: {type: text, requird: true}
  |                           ^^^^^^^
  |
  = help: Did you mean "required"?"#
    );
    assert_eq!(
        json!(errors.problems()[1]),
        json!({"line": 5, "column": 12, "path": "domains.people.fields.age",
               "message": "unknown type \"intger\"", "remedy": "Did you mean \"integer\"?"})
    );
}

#[track_caller]
pub fn has_one_problem(text: &str, words: &str) {
    let errors = errors(text);
    assert!(errors.problems().len() == 1 && errors.to_string().contains(words), "{text:.200}\n{errors}");
}

#[test]
fn a_file_that_is_not_one_model_is_refused() {
    for (text, words) in [
        ("", "empty"),
        ("# nothing yet", "empty"),
        ("[a]", "expected a map"),
        ("domain: {}", "Did you mean \"domains\"?"),
        ("domains: {a: [}", "not valid YAML or JSON"),
        ("domains: {}\n---\ndomains: {}", "second document"),
        ("domains: !include more.yaml", "tags"),
        ("domains: {a: {}, a: {}}", "\"a\" is given twice"),
        ("domains: {[a]: {}}", "expected a key"),
        ("domains: {a/b: {}}", "not a valid name for a domain"),
    ] {
        has_one_problem(text, words);
    }
}

#[test]
fn a_faulty_field_is_refused() {
    for (field, words) in [
        ("id: text", "reserved"),
        ("_a: text", "reserved"),
        ("first name: text", "not a valid name"),
        ("a: string", "Did you mean \"text\"?"),
        ("a: {list: true}", "\"type\" is missing"),
        ("a: {tpye: text}", "Did you mean \"type\"?"),
        ("a: {type: text, required: NO}", "true or false"),
        ("a: {type: integer, max_length: 3}", "only applies to the type text"),
        ("a: {type: text, max_length: -1}", "above 0"),
        ("a: {type: text, pattern: 'a)|(b'}", "regular expression"),
        ("a: enum", "\"values\" is missing"),
        ("a: {type: enum, values: []}", "needs a value"),
        ("a: {type: enum, values: [x, x]}", "twice"),
        ("a: {type: enum, values: [null]}", "in quotes"),
        ("a: reference", "\"to\" is missing"),
        ("a: {type: reference, to: peopel, required: true}", "Did you mean \"people\"?"),
        ("a: {type: reference, to: accounts, enforce_incoming: true}", "unknown domain \"accounts\""),
        ("a: {type: group, fields: {}}", "needs a member"),
        ("a: {type: group, key: [b], fields: {b: text}}", "only a list has a key"),
        ("a: {type: group, list: true, key: [knd], fields: {kind: text}}", "Did you mean \"kind\"?"),
        ("a: {type: group, list: true, key: [b], fields: {b: {type: text, list: true}}}", "part of a key"),
    ] {
        has_one_problem(&people(&format!("fields: {{{field}}}")), words);
    }
}

#[test]
fn a_faulty_rule_ranking_or_source_is_refused() {
    for (keys, words) in [
        ("match: [a]", "its own brackets"),
        ("match: [[]]", "no condition"),
        ("match: [[g]]", "like g.city"),
        ("match: [[g.ctiy]]", "Did you mean \"city\"?"),
        ("match: [[a.b]]", "not a group"),
        ("match: [[{field: a, against: n}]]", "can never be equal"),
        ("match: [[{field: n, similar: soundex}]]", "only applies to text"),
        ("match: [[{field: a, similar: bigram}]]", "\"at_least\" is missing"),
        ("match: [[{field: a, similar: bigram, at_least: 90}]]", "up to 1"),
        ("match: [[{field: a, at_least: 0.9}]]", "needs \"similar\""),
        ("match: [[{field: n, equals: x}]]", "not a number"),
        ("match: [[{field: n, equals: null}]]", "never matches"),
        ("match: [[{any: [a], field: a}]]", "does not go with"),
        ("sources: {crm: {}}, rankings: {a: [cmr]}", "Did you mean \"crm\"?"),
        ("sources: {crm: {}}, rankings: {g.city: [crm]}", "whole field"),
        ("sources: {bi: {contributes: false}}, default_source: bi", "does not contribute"),
        ("sources: {crm: {channel: full, exclude: [zip]}}", "unknown field \"zip\""),
        ("sources: {crm: {ignore: [id]}}", "cannot be ignored"),
        ("sources: {crm: {id_key: a}}", "unknown variable \"a\""),
        ("sources: {crm: {timezone: Europe/Pariss}}", "Did you mean \"Europe/Paris\"?"),
        ("sources: {crm: {date_format: '%d/%m'}}", "not a date format"),
        ("sources: {crm: {channel: full, retry_after: 5}}", "like 500ms, 5s"),
        ("relationship: {start: people}", "\"end\" is missing"),
    ] {
        let fields = "fields: {a: text, n: integer, g: {type: group, fields: {city: text}}}";
        has_one_problem(&people(&format!("{fields}, {keys}")), words);
    }
    has_one_problem(
        &people("relationship: {start: people, end: people}, fields: {start: date}"),
        "already gives",
    );
}

#[test]
fn a_file_that_would_exhaust_memory_or_stack_is_refused() {
    let levels = |width: usize| -> String {
        let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(width));
        format!("a0: &a0 x\n{}", (0..100).map(level).collect::<String>())
    };
    has_one_problem(&levels(9), "with its aliases written out");
    has_one_problem(&levels(1), "levels deep");
    has_one_problem(&"[".repeat(100_000), "levels deep");
    has_one_problem(&"- ".repeat(100_000), "levels deep");
    has_one_problem("domains: &all {a: *all}", "alias");
}

#[test]
fn a_faulty_quality_rule_approval_mask_or_retention_is_named() {
    let fields = "fields: {name: text, phones: {type: group, list: true, key: [kind], fields: {kind: text}}}";
    for (rest, words) in [
        ("quality: [{set: {nam: 'name'}}]", "Did you mean \"name\"?"),
        ("quality: [{set: {phones: 'phones'}}]", "cannot be set"),
        ("quality: [{set: {name: 'name'}, require: 'true'}]", "either sets or requires"),
        ("tags: {vip: 'revenue > 9'}", "unknown variable \"revenue\""),
        ("sources: {crm: {approval: {update: '_before.nam != name'}}}", "unknown member \"nam\""),
        ("sources: {crm: {approval: {create: '_before.name != name'}}}", "unknown variable \"_before\""),
    ] {
        has_one_problem(&format!("domains: {{people: {{{fields}, {rest}}}}}"), words);
    }
    has_one_problem(
        &people("fields: {a: {type: group, fields: {b: {type: text, masked: true}}}}"),
        "masked whole",
    );
    has_one_problem("retention: {batches: 6m}", "an hour or more");
}

#[test]
fn prefer_and_unordered_name_what_they_can_apply_to() {
    for (keys, words) in [
        ("fields: {a: text}, prefer: [crn], sources: {crm: {}}", "Did you mean \"crm\"?"),
        ("fields: {a: {type: text, prefer: [crm, crm]}}, sources: {crm: {}}", "given twice"),
        (
            "fields: {a: text}, prefer: [bi], sources: {bi: {contributes: false, channel: full}}",
            "does not contribute",
        ),
        (
            "fields: {a: {type: group, fields: {b: {type: text, prefer: [crm]}}}}, sources: {crm: {}}",
            "whole field",
        ),
        ("fields: {a: text}, sources: {crm: {unordered: [a]}}", "is not a list"),
    ] {
        has_one_problem(&format!("domains: {{people: {{{keys}}}}}"), words);
    }
}
