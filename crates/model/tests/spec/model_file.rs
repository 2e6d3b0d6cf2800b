use std::time::Duration;

use crosstie_model::{ChannelFormat, Condition, FieldType, Model, OnDelete, Ranking, is_valid_name, nearest};
use serde::Serialize;
use serde_json::json;

use crate::{model, people};

#[test]
fn a_model_can_be_shared_between_threads() {
    let shared = model(&people("fields: {a: text}, sources: {erp: {channel: full, when: 'a != null'}}"));
    let shared = std::sync::Arc::new(shared);
    assert_eq!(std::thread::spawn(move || shared.domains.len()).join().unwrap(), 1);
}

#[test]
fn json_means_the_same_as_yaml_however_it_is_laid_out() {
    let yaml = model(
        "domains:\n  people:\n    fields:\n      名前: {type: enum, values: [😀]}\n    sources:\n      crm:\n",
    );
    let json = json!({
        "$schema": "crosstie.schema.json",
        "domains": {"people": {"fields": {"名前": {"type": "enum", "values": ["😀"]}}, "sources": {"crm": {}}}},
        "connections": {}, "flows": {}, "subscriptions": {},
    });
    let mut tabbed = Vec::new();
    let tabs = serde_json::ser::PrettyFormatter::with_indent(b"\t");
    json.serialize(&mut serde_json::Serializer::with_formatter(&mut tabbed, tabs)).unwrap();
    for text in [
        json.to_string().replace('😀', r"\ud83d\ude00"),
        format!("\u{feff}{json:#}").replace('\n', "\r\n"),
        String::from_utf8(tabbed).unwrap(),
    ] {
        assert_eq!(crate::changes(&yaml, &crate::after(&yaml, &text)), [""; 0], "{text}");
    }
}

#[test]
fn names_that_look_like_other_types_stay_text() {
    let domain =
        model(&people("fields: {007: text, NO: text, नाम्: text}, sources: {1e3: {}}")).domains.remove(0);
    assert_eq!(
        domain.fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>(),
        ["007", "NO", "नाम्"]
    );
    assert_eq!(domain.sources[0].name.as_str(), "1e3");
}

#[test]
fn anchors_and_merges_share_definitions() {
    let text =
        people("sources: {crm: &usual {channel: full, deletes: false}, erp: {<<: *usual, channel: changed}}");
    let channel = model(&text).domains[0].sources[1].channel.clone().unwrap();
    assert_eq!((channel.format, channel.deletes), (ChannelFormat::Changed, false));
}

#[test]
fn a_source_contributes_and_receives_nothing_unless_it_says_otherwise() {
    let text = people(
        "fields: {a: text, b: text}, default_source: crm, sources: {crm: {}, erp: {channel: changed}, \
         bi: {channel: full, contributes: false, multiple_links: true, on_delete: unlink, exclude: [b], \
              ignore: [a, Notes], creates: false, retry_after: 1m 30s}}",
    );
    let domain = model(&text).domains.remove(0);
    let [crm, erp, bi] = &domain.sources[..] else { panic!() };
    assert!(
        crm.contributes && !crm.multiple_links && crm.channel.is_none() && crm.on_delete == OnDelete::EndDate
    );
    assert_eq!(domain.default_source, Some(crm.id));
    let usual = erp.channel.as_ref().unwrap();
    assert_eq!((usual.creates, usual.deletes, usual.retry_after), (true, true, Duration::from_secs(5)));
    assert!(!bi.contributes && bi.multiple_links && bi.on_delete == OnDelete::Unlink);
    assert_eq!((&bi.ignore, &bi.ignore_unknown), (&vec![domain.fields[0].id], &vec!["Notes".into()]));
    let channel = bi.channel.as_ref().unwrap();
    assert_eq!(
        (&channel.exclude, channel.creates, channel.retry_after.as_secs()),
        (&vec![domain.fields[1].id], false, 90)
    );
}

#[test]
fn a_star_ranks_the_fields_that_are_not_named() {
    let text = people(
        "fields: {a: text, b: text, c: text}, sources: {x: {}, y: {}}, rankings: {a: [y, x], '*': [x], c: []}",
    );
    let domain = model(&text).domains.remove(0);
    let (x, y) = (domain.sources[0].id, domain.sources[1].id);
    let rankings: Vec<_> = domain.fields.into_iter().map(|field| field.ranking).collect();
    assert_eq!(rankings, [Some(Ranking(vec![y, x])), Some(Ranking(vec![x])), None]);
}

#[test]
fn a_relationship_gives_two_required_references() {
    let model =
        model("domains: {job: {relationship: {start: a, end: b}, fields: {title: text}}, a: {}, b: {}}");
    for (name, target) in [("start", &model.domains[1]), ("end", &model.domains[2])] {
        let field = model.domains[0].field_named(name).unwrap();
        let FieldType::Reference(reference) = &field.kind else { panic!() };
        assert!(field.required && reference.enforce_outgoing && !reference.enforce_incoming);
        assert_eq!(reference.target, Some(target.id));
    }
}

#[test]
fn references_join_domains_into_groups() {
    let model = model(
        "domains:
           a: {fields: {to_b: {type: reference, to: b}}}
           b: {fields: {within: {type: group, fields: {to_a: {type: reference, to: a}}}}}
           c: {fields: {to_a: {type: reference, to: a}}}
           own: {fields: {parent: {type: reference, to: own}}}
           alone: {}",
    );
    let [a, b, c, own, alone] = &model.domains[..] else { panic!() };
    assert_eq!([&a.referrers, &c.referrers, &own.referrers], [&vec![b.id, c.id], &vec![], &vec![own.id]]);
    assert_eq!(
        [&b.group, &own.group, &alone.group],
        [&vec![a.id, b.id, c.id], &vec![own.id], &vec![alone.id]]
    );
    assert_eq!([a, b, c, own, alone].map(|domain| domain.in_cycle), [true, true, false, true, false]);
}

fn with_rule(rule: &str) -> Model {
    model(&people(&format!(
        "fields: {{a: text, b: text, n: integer, \
         jobs: {{type: group, list: true, fields: {{boss: {{type: reference, to: people}}}}}}}}, match: [{rule}]"
    )))
}

#[test]
fn a_rule_is_described_in_plain_words() {
    for (rule, words) in [
        ("[a, b]", "a and b"),
        ("[{field: a, against: b, case_sensitive: true}]", "a against b (case-sensitive)"),
        ("[n, {field: a, similar: trigram, at_least: 0.80}]", "n and a similar by trigram (at least 0.8)"),
        (
            "[{any: [a, {all: [b, n]}]}, {not: {field: n, equals: 07}}]",
            "(a or (b and n)) and not n equal to 7",
        ),
    ] {
        assert_eq!(with_rule(rule).domains[0].rules[0].description, words);
    }
}

#[test]
fn a_condition_reaches_into_groups() {
    let domain = with_rule("[jobs.boss]").domains.remove(0);
    let Condition::Same { field, against, case_sensitive: false } = &domain.rules[0].condition else {
        panic!()
    };
    assert_eq!(field, against);
    assert_eq!(
        (field.field, &field.members[..], field.many),
        (domain.fields[3].id, &["boss".into()][..], true)
    );
    assert_eq!(field.reference.as_ref().unwrap().target, Some(domain.id));
}

#[test]
fn a_rule_that_must_look_at_every_record_is_warned_of() {
    let similar = "{field: a, similar: bigram, at_least: 0.9}";
    for slow in [format!("[{{any: [{{not: b}}, {similar}]}}]"), "[{not: a}, {field: n, equals: 1}]".into()] {
        assert!(with_rule(&slow).warnings[0].contains("every record"), "{slow}");
    }
    for quick in [
        &format!("[{similar}]"),
        &format!("[{{any: [b, {similar}]}}]"),
        "[{field: a, similar: soundex}]",
        "[{any: [a, b]}]",
    ] {
        assert_eq!(with_rule(quick).warnings, [""; 0], "{quick}");
    }
}

#[test]
fn a_loose_reference_may_name_a_domain_that_is_yet_to_come() {
    let model = model(&people("fields: {account: {type: reference, to: accounts, enforce_outgoing: true}}"));
    assert!(model.warnings[0].contains("unknown domain \"accounts\""));
    assert!(
        matches!(&model.domains[0].fields[0].kind, FieldType::Reference(reference) if reference.target.is_none())
    );
}

#[test]
fn a_setting_that_has_no_effect_is_warned_of() {
    let warnings = model(&people("sources: {a: {deletes: false}, b: {contributes: false}}")).warnings;
    assert!(warnings[0].contains("without a channel") && warnings[1].contains("neither"), "{warnings:?}");
}

#[test]
fn a_repository_name_is_safe_in_a_url() {
    assert!(["main", "EU-west_2", "7"].into_iter().all(is_valid_name));
    assert!(!["", "a/b", "..", "a b", "é", "_hub", "a\n", &"a".repeat(65)].into_iter().any(is_valid_name));
}

#[test]
fn only_a_close_word_is_suggested() {
    let suggested =
        ["emial", "EMAIL", "phone_number", "zip"].map(|word| nearest(word, ["email", "phone", "id"]));
    assert_eq!(suggested, [Some("email"), Some("email"), Some("phone"), None]);
}
