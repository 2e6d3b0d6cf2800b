use crosstie_model::{Domain, Model, ModelChange, ModelDiff, Numbering};

use crate::{after, model, people};

#[test]
fn what_stays_keeps_its_number_and_what_returns_gets_a_new_one() {
    let id = |model: &Model, name| model.domains[0].field_named(name).unwrap().id;
    let first = model(&people("fields: {a: text, b: text}"));
    let second = after(&first, &people("fields: {a: integer}"));
    let third = after(&second, &people("fields: {b: text, a: text}"));
    assert_eq!((third.domains[0].id, id(&third, "a")), (first.domains[0].id, id(&first, "a")));
    assert!(id(&third, "b") > id(&first, "b"));
    let without = after(&third, "domains: {}");
    assert_ne!(after(&without, &people("")).domains[0].id, first.domains[0].id);
}

#[test]
fn a_source_has_one_number_in_all_domains_for_ever() {
    let first = model("domains: {a: {sources: {crm: {}}}, b: {sources: {erp: {}, crm: {}}}}");
    let crm = first.domains[0].sources[0].id;
    assert_eq!(first.domains[1].sources[1].id, crm);
    let second = after(&first, &people("sources: {shop: {}}"));
    assert_ne!(second.domains[0].sources[0].id, crm);
    assert_eq!(second.source_name(crm), "crm");
    assert_eq!(after(&second, &people("sources: {crm: {}}")).domains[0].sources[0].id, crm);
}

#[test]
fn a_stored_text_and_numbering_give_the_same_model_again() {
    let text = people("fields: {c: text, a: text}, sources: {crm: {}}");
    let deployed = after(&model(&people("fields: {a: text, b: text}")), &text);
    let stored: Numbering =
        serde_json::from_str(&serde_json::to_string(deployed.numbering()).unwrap()).unwrap();
    let loaded = Model::parse(&text, &stored, &mut || panic!("no domain is new")).unwrap();
    assert_eq!(loaded.numbering(), deployed.numbering());
    assert!(is_unchanged(&deployed, &loaded, &deployed.domains[0]));
}

const BASE: &str = "\
domains:
  people:
    fields:
      name: text
      age: integer
      home: {type: group, fields: {city: text}}
      account: {type: reference, to: accounts}
    match: [[name]]
    sources:
      crm: {}
      erp: {channel: full, exclude: [name, age], when: 'age > 1'}
";

fn is_unchanged(earlier: &Model, later: &Model, domain: &Domain) -> bool {
    let is_about_it =
        |change: &ModelChange| matches!(change, ModelChange::Domain { id, .. } if *id == domain.id);
    later.domain(domain.id).is_some() && !ModelDiff::between(earlier, later).changes.iter().any(is_about_it)
}

#[track_caller]
fn plan(old: &str, new: &str) -> Vec<String> {
    assert!(BASE.contains(old));
    let earlier = model(BASE);
    let later = after(&earlier, &BASE.replacen(old, new, 1));
    let changes = crate::changes(&earlier, &later);
    let same = is_unchanged(&earlier, &later, &earlier.domains[0]);
    assert_eq!(same, changes.iter().all(|change| !change.contains("people")));
    changes
}

#[test]
fn another_way_to_say_the_same_changes_nothing() {
    for (old, new) in [
        ("name: text", "name: {type: 'text', list: false}  # as in the passport"),
        ("crm: {}", "crm: {contributes: true, timezone: UTC, on_delete: end_date}"),
        ("[[name]]", "[[{field: name, case_sensitive: false}]]"),
        ("[name, age]", "[age, name], retry_after: 5000ms"),
        ("age > 1", "(age>1)"),
    ] {
        assert_eq!(plan(old, new), [""; 0], "{new}");
    }
}

#[test]
fn each_change_is_told_in_plain_words() {
    for (old, new, told) in [
        ("domains:", "domains:\n  shops: {}", "add domain shops"),
        (
            "age: integer",
            "age: integer\n      tags: {type: text, list: true}",
            "add field people.tags (list of text)",
        ),
        ("      home: {type: group, fields: {city: text}}\n", "", "remove field people.home"),
        ("age: integer", "age: decimal", "change field people.age from integer to decimal"),
        ("name: text", "name: {type: text, required: true}", "make field people.name required"),
        ("city: text", "city: {type: text, pattern: a}", "change field people.home.city: pattern"),
        (
            "to: accounts",
            "to: accounts, enforce_outgoing: true",
            "change field people.account: enforce_outgoing",
        ),
        ("name: text\n      age: integer", "age: integer\n      name: text", "reorder the fields of people"),
        (
            "[[name]]",
            "[[name, age], [account]]",
            "change the match rules of people to: name and age; then account",
        ),
        ("[[name]]", "[[name]]\n    rankings: {age: [crm]}", "change the ranking of people.age"),
        ("[[name]]", "[[name]]\n    prefer: [crm]", "change domain people: prefer"),
        ("age: integer", "age: {type: integer, prefer: [erp]}", "change field people.age: prefer"),
        ("[[name]]", "[[name]]\n    default_source: crm", "make crm the default source of people"),
        ("crm: {}", "crm: {}\n      bi: {channel: full}", "attach source bi to people, with a channel"),
        ("      crm: {}\n", "", "detach source crm from people"),
        (
            "crm: {}",
            "crm: {channel: full, timezone: Asia/Tokyo}",
            "change source crm of people: channel, timezone",
        ),
        ("age > 1", "age > 2", "change source erp of people: when"),
    ] {
        assert_eq!(plan(old, new), [told]);
    }
    assert_eq!(plan("people:", "staff:").last().unwrap(), "remove domain people");
}

#[test]
fn the_arrival_of_a_domain_changes_those_that_waited_for_it() {
    assert_eq!(
        plan("domains:", "domains:\n  accounts: {}"),
        ["add domain accounts", "connect field people.account and domain accounts"]
    );
}
