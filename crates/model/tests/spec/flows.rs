use crosstie_model::{Moment, flow::Path};
use proptest::prelude::*;
use serde_json::json;

use crate::{after, errors, model, problems::has_one_problem};

const SETTING: &str = r#"
domains:
  people: {fields: {name: text, city: text}, sources: {shop: {channel: changed}, erp: {channel: changed}}}
connections:
  shop: {http: {base_url: "https://shop.example"}}
  erp: {sql: {url: "sqlite:erp.db"}}
  disk: {files: {}}
"#;
const FROM_SHOP: &str = "from: {connection: shop, get: /orders}";
const TO_ERP: &str = "to: {connection: erp, table: sale}";

fn with_flow(keys: &str) -> String {
    format!("{SETTING}flows: {{it: {{{keys}}}}}")
}

fn guarded_by(references: &str) -> String {
    with_flow(&format!("{FROM_SHOP}, {TO_ERP}, cross_references: [{references}]"))
}

#[test]
fn the_subject_is_the_marked_one_then_the_first_that_is_created_then_the_first() {
    let checked = "{type: a, filter: exist_only}";
    for (second, subject) in [
        ("{type: b}", "a"),
        ("{type: b, created_by_this_flow: true}", "b"),
        ("{type: b, subject: true}", "b"),
    ] {
        let model = model(&guarded_by(&format!("{checked}, {second}")));
        assert_eq!(model.flows[0].as_direct().unwrap().subject().unwrap().domain.as_str(), subject);
        assert!(
            model
                .domain_named("b")
                .is_some_and(|domain| domain.is_cross_reference() && domain.sources.len() == 2)
        );
    }
}

#[test]
fn a_flow_that_would_duplicate_or_lose_something_is_refused() {
    let hub = |with: &str| with_flow(&format!("domain: people, with: {{connection: erp, table: t, {with}}}"));
    for (text, words) in [
        (guarded_by(""), "with no cross-reference"),
        (guarded_by("{type: order, created_by_this_flow: false}"), "created_by_this_flow: false"),
        (guarded_by("{type: people}"), "only hub flows create and delete"),
        (
            guarded_by("{type: people, filter: exist_only}").replace("/orders}", "/orders, deleted: gone}"),
            "only hub flows",
        ),
        (guarded_by("{type: line, source_field: 'lines[*].id'}"), "several IDs"),
        (guarded_by("{type: a, subject: true}, {type: b, subject: true}"), "one subject"),
        (hub("id: []"), "at least one part"),
        (hub("id: [a, a]"), "given twice"),
        (hub("id: [a, b], deletions: {table: gone, id: [a, b, c]}"), "another number of parts"),
        (hub("} , fields: {name: {field: [a, b]}"), "only a single reference"),
        (hub("} , fields: {name: {field: n, out: name + city}"), "out cannot use \"city\""),
    ] {
        has_one_problem(&text, words);
    }
}

#[test]
fn child_rows_over_http_must_say_whose_they_are() {
    let with_rows = |rows: &str| {
        let with =
            "connection: shop, get: /p, create: POST /p, update: 'PATCH /p/{id}', delete: 'DELETE /p/{id}'";
        with_flow(&format!("domain: people, with: {{{with}}}, fields: {{city: {{rows: {{{rows}}}}}}}"))
    };
    for (rows, words) in [
        ("at: addresses, parent: person, create: POST /a", "cannot be read before they are written"),
        ("get: /a, create: 'POST /p/{parent}/a'", "nothing says whose children these are"),
        ("get: '/p/{parent}/a', create: 'POST /p/{id}/a'", "a new child has no {id} yet"),
        ("get: '/p/{parent}/a', create: POST /a", "would not say whose it is"),
    ] {
        has_one_problem(&with_rows(rows), words);
    }
}

#[test]
fn a_webhooks_item_gets_the_children_that_it_shows_in_the_order_of_their_ids() {
    let rows = "at: 'places.edges[*].node', where: {kind: home}";
    let text = with_flow(&format!(
        "domain: people, with: {{connection: shop, get: /p}}, fields: {{city: {{rows: {{{rows}}}}}}}"
    ));
    let model = model(&text.replace("shop: {channel: changed}", "shop: {}"));
    let children_of = |mut item| {
        model.flows[0].destination().add_embedded_children(&mut item);
        item.get("city[]").cloned()
    };
    let place = |id: &str, kind: &str| json!({"id": id, "kind": kind});
    let edges =
        [place("10", "home"), place("1", "work"), place("9", "home")].map(|node| json!({"node": node}));
    assert_eq!(
        children_of(json!({"places": {"edges": edges}})),
        Some(json!([place("9", "home"), place("10", "home")]))
    );
    assert_eq!(children_of(json!({"places": null})), Some(json!([])));
    assert_eq!(children_of(json!({"name": "Ada"})), None);
}

#[test]
fn a_slip_in_an_expression_of_time_is_named() {
    for (since, words) in [
        ("field: 'time.fromEpoch(at)'", "time.fromEpoch(count, unit)"),
        ("field: 'tmestamp(at)'", "tmestamp"),
        ("field: at, send: 'base64.encode(at)'", "send cannot use \"at\""),
    ] {
        let from = format!("from: {{connection: shop, get: /orders, since: {{param: d, {since}}}}}");
        has_one_problem(&with_flow(&format!("{from}, {TO_ERP}, cross_references: [{{type: a}}]")), words);
    }
}

#[test]
fn a_slip_in_a_flow_is_named_with_its_remedy() {
    let to = |to: &str| {
        with_flow(&format!(
            "from: {{connection: erp, table: t}}, cross_references: [{{type: a}}], to: {{{to}}}"
        ))
    };
    for (text, words) in [
        (to("connection: shopp"), "Did you mean \"shop\"?"),
        (to("connection: shop, create: POST /a"), "\"update\" is missing"),
        (to("connection: shop, upsert: /a"), "not a method and a path"),
        (to("connection: shop, upsert: 'POST https://other.example/a'"), "not a path of a URL"),
        (to("connection: shop, upsert: POST /a, find: {get: /a}"), "the same for every item"),
        (
            to("connection: shop, upsert: POST /a, table: t"),
            "\"table\" has no meaning for an http connection",
        ),
        (to("connection: disk, file: '*.csv'"), "cannot be written"),
        (guarded_by("{type: a}], evry: [5m"), "Did you mean \"every\"?"),
        (guarded_by("{type: a}").replace("{it: {", "{it: {cron: '61 * * * *', "), "not a cron pattern"),
        (
            with_flow("domain: people, with: {connection: disk, file: a.csv}"),
            "\"disk\" is not a source of \"people\"",
        ),
    ] {
        let errors = errors(&text).to_string();
        assert!(errors.contains(words), "{errors}");
    }
}

#[test]
fn a_secret_in_the_model_is_refused_without_being_shown() {
    for connection in [
        "{http: {base_url: 'https://a.example', auth: {bearer: hunter2}}}",
        "{http: {base_url: 'https://a.example', headers: {X-Api-Key: hunter2}}}",
        "{http: {base_url: 'https://a.example?api_key=hunter2'}}",
        "{sql: {url: 'postgres://me:hunter2@db.example/erp'}}",
    ] {
        let text = format!("connections: {{it: {connection}}}");
        let shown = errors(&text).render("crosstie.yaml", &text);
        assert!(shown.contains("environment variable") && !shown.contains("hunter2"), "{shown}");
    }
    has_one_problem("connections: {it: {sql: {url: '${CROSSTIE_DB}'}}}", "Crosstie's own");
}

#[test]
fn a_plan_warns_of_what_is_risky_and_lists_what_changes() {
    let first = model(&with_flow(
        "domain: people, with: {connection: shop, get: /p, upsert: POST /p, delete: 'DELETE /p/{id}'}",
    ));
    assert!(first.warnings.concat().contains("without merge"));
    assert!(first.warnings.concat().contains("neither a key_field nor a match rule"));
    let second =
        after(&first, &with_flow("domain: people, with: {connection: erp, table: t}, fields: {name: n}"));
    assert_eq!(
        crate::changes(&first, &second),
        [
            "change source shop of people: restores",
            "change source erp of people: exclude, restores",
            "change flow it"
        ]
    );
}

#[test]
fn a_plan_says_what_a_flow_risks_without_reread_and_which_line_to_add() {
    let warnings = |more: &str| {
        let calls = "create: POST /p, update: 'PATCH /p/{id}', delete: 'DELETE /p/{id}', key_field: k";
        model(&with_flow(&format!(
            "domain: people, with: {{connection: shop, get: '/p?live=1', {calls}, {more}}}"
        )))
        .warnings
    };
    let [overwrites, deletes] = &warnings("missing: delete")[..] else { panic!("not two warnings") };
    assert!(overwrites.contains("overwrites any edit") && overwrites.contains("Add reread: GET /p/{id}"));
    assert!(deletes.contains("archived") && deletes.contains("Add reread: GET /p/{id}"));
    assert_eq!(warnings("missing: delete, reread: 'GET /p/{id}'"), [""; 0]);
}

#[test]
fn a_cron_schedule_follows_its_zone() {
    let text =
        guarded_by("{type: a}").replace("{it: {", "{it: {cron: '30 6 * * MON-FRI', timezone: Europe/Paris, ");
    let next = model(&text).flows[0]
        .schedule
        .as_ref()
        .unwrap()
        .next_after("2024-03-29T05:30:00.2Z".parse::<Moment>().unwrap());
    assert_eq!(next.unwrap().to_string(), "2024-04-01T04:30:00Z");
}

#[test]
fn paths_reach_into_items() {
    let item = json!({"a.b": 1, "a": {"c": [{"d": 2}, {}, {"d": 3}]}, "first name": 4, "@odata.next": 5});
    for (path, expected) in [
        ("a.b", json!([1])),
        ("a.c[*].d", json!([2, null, 3])),
        ("$.a.c[-1].d", json!([3])),
        ("first name", json!([4])),
        ("$['@odata.next']", json!([5])),
        ("a.e[*]", json!(null)),
    ] {
        assert_eq!(json!(Path::parse(path).unwrap().all(&item)), expected, "{path}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_put_at_a_path_is_found_there(text in r"[$a-c.\[\]*'0-1é-]{0,10}") {
        if let Some(path) = Path::parse(&text).filter(Path::is_writable) {
            let mut item = json!({"a": {"b": [1]}, "b": 2});
            path.set(&mut item, json!("here"));
            prop_assert_eq!(path.id(&item), Some("here"));
            path.remove(&mut item);
            prop_assert_eq!(path.get(&item), None);
        }
    }
}

#[test]
fn two_direct_flows_that_update_each_other_are_warned_of() {
    let back = r#"from: {connection: erp, table: sale}, to: {connection: shop, create: POST /o, update: "PATCH /o/{id}"}"#;
    let text = format!(
        "{SETTING}flows: {{there: {{{FROM_SHOP}, {TO_ERP}, cross_references: [{{type: a}}]}}, back: {{{back}, cross_references: [{{type: a}}]}}}}"
    );
    assert!(model(&text).warnings.concat().contains("opposite directions"));
}
