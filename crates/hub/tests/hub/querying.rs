//! The one query engine: criteria, orders and totals, and acting on all that a query selects.

use crosstie_hub::{view::RecordView, *};
use serde_json::{Value as Json, json};

use crate::support::*;

fn open_in_memory() -> Repo {
    let repo = Hub::in_memory(Options::default()).unwrap().repo("main", Caller::system());
    repo.deployer().deploy(MODEL, Deploy::default()).unwrap();
    repo
}

fn query(json: Json) -> RecordQuery {
    serde_json::from_value(json).unwrap()
}

fn value(field: &str, operator: &str, values: Json) -> Json {
    json!({"value": {"field": field, "operator": operator, "values": values}})
}

fn name(record: &RecordView) -> String {
    record.fields["name"].as_str().unwrap().into()
}

fn age(record: &RecordView) -> Option<i64> {
    record.fields.get("age").and_then(Json::as_i64)
}

#[test]
fn every_index_and_order_gives_what_testing_and_sorting_each_record_would() {
    on_each_database(|location| {
        let (repo, mut rng) = (open(location, Options::default()).1, fastrand::Rng::with_seed(17));
        load(&repo, "accounts", "crm", numbered(3, json!({})));
        let contact = |number| {
            let name = format!("{} {number}", rng.choice(["Ana", "ana", "Anders", "Ben", "Zoe"]).unwrap());
            let age = rng.bool().then(|| rng.i64(-5..60));
            entity(
                json!({"id": format!("C{number}"), "name": name, "age": age, "account": format!("N{}", rng.u8(..4))}),
            )
        };
        load(&repo, "contacts", "crm", (0..300).map(contact).collect());
        let (records, account) =
            (repo.records("contacts"), repo.records("accounts").linked("crm", "N1").unwrap().id);
        let all = records.list(&RecordQuery::default(), &Paging::all()).unwrap().items;
        type Selects<'s> = &'s dyn Fn(&RecordView) -> bool;
        let criteria: [(Json, Selects); 6] = [
            (value("name", "starts_with", json!(["an"])), &|one| name(one).to_lowercase().starts_with("an")),
            (value("age", "between", json!([10, "40"])), &|one| {
                age(one).is_some_and(|age| (10..=40).contains(&age))
            }),
            (value("age", "not_equals", json!([3, 30])), &|one| ![Some(3), Some(30)].contains(&age(one))),
            (value("age", "is_empty", json!([])), &|one| age(one).is_none()),
            (value("account", "equals", json!([account])), &|one| one.fields["account"]["record"] == account),
            (json!({"pending": {"field": "account"}}), &|one| one.fields["account"].get("pending").is_some()),
        ];
        let mut hits = 0;
        for _ in 0..60 {
            let chosen: Vec<_> =
                (0..rng.usize(..3)).map(|_| &criteria[rng.usize(..criteria.len())]).collect();
            let (is_any, words) = (rng.bool(), rng.choice(["", "ben", "an"]).unwrap());
            let sort: &[&str] = rng.choice([&[][..], &["-_created"], &["name"], &["-age", "name"]]).unwrap();
            let mut expected: Vec<_> = all
                .iter()
                .filter(|one| {
                    let passed = chosen.iter().filter(|(_, passes)| passes(one)).count();
                    name(one).to_lowercase().starts_with(words)
                        && (passed == chosen.len() || is_any && passed > 0)
                })
                .collect();
            match sort {
                [] => {}
                ["-_created"] => expected.reverse(),
                ["name"] => expected.sort_by_key(|one| name(one).to_lowercase()),
                _ => expected.sort_by_key(|one| (std::cmp::Reverse(age(one)), name(one).to_lowercase())),
            }
            let criteria: Vec<_> = chosen.iter().map(|(json, _)| json).collect();
            let query = query(
                json!({"q": words, "criteria": criteria, "join": if is_any { "any" } else { "all" }, "sort": sort}),
            );
            let limit = Some(rng.usize(20..90));
            let listed = Paging::through(|paging| records.list(&query, &Paging { limit, ..paging.clone() }));
            let counted = Paging::through(|paging| {
                let CountedPage { items, next, total } =
                    records.list_counted(&query, &Paging { limit, ..paging.clone() })?;
                assert_eq!(total, expected.len() as u64, "{query:?}");
                Ok(Page { items, next })
            });
            for found in [listed.unwrap(), counted.unwrap()] {
                assert!(found.iter().map(name).eq(expected.iter().copied().map(name)), "{query:?}");
            }
            hits += expected.len();
        }
        assert!(hits > 3000, "{hits}");
    });
}

#[test]
fn a_domain_of_any_size_is_sorted_unless_a_person_waits_for_the_page() {
    let repo = open_in_memory();
    load(&repo, "notes", "crm", numbered(7000, json!({})));
    let (last_first, one) = (query(json!({"sort": ["-name"]})), Paging { limit: Some(1), cursor: None });
    assert_eq!(name(&repo.records("notes").list(&last_first, &one).unwrap().items[0]), "name 999");
    let refusal = repo.with_short_searches().records("notes").list(&last_first, &one).unwrap_err();
    assert_eq!(refusal.facts()["reason"], "too_many_to_sort");
}

#[test]
fn a_query_that_cannot_mean_what_was_meant_ends_no_record() {
    let repo = open_in_memory();
    load(&repo, "contacts", "crm", numbered(3, json!({"age": 41})));
    let one = |criterion| json!({"criteria": [criterion]});
    let costly = format!("{0}.all(a, {0}.all(b, {0}.all(c, age > 0)))", json!(vec![0; 30]));
    load(&repo, "contacts", "erp", (0..200).map(|number| entity(json!({"id": number, "age": 7}))).collect());
    for (json, reason) in [
        (json!({}), "unnarrowed_query"),
        (json!({"q": " ", "filter": "", "criteria": [], "sort": ["name"]}), "unnarrowed_query"),
        (json!({"q": "name", "end_dated": true}), "already_end_dated"),
        (one(json!({"created": {}})), "empty_criterion"),
        (one(json!({"not_linked": "epr"})), "unknown_name"),
        (one(json!({"pending": {"field": "age"}})), "not_a_reference"),
        (one(value("nmae", "is_empty", json!([]))), "unknown_name"),
        (one(value("name", "contains", json!([""]))), "wrong_value_count"),
        (one(value("age", "not_equals", json!([]))), "wrong_value_count"),
        (one(value("age", "contains", json!([4]))), "unfit_operator"),
        (one(value("age", "not_equals", json!(["old"]))), "bad_value"),
        (one(value("account", "not_equals", json!(["N1"]))), "bad_value"),
        (json!({"ids": vec!["x"; 1001]}), "query_too_large"),
        (json!({"filter": costly}), "filter_too_costly"),
    ] {
        let refusal = repo.stewardship("contacts").end_date_all(&query(json)).unwrap_err();
        assert_eq!((refusal.code(), &refusal.facts()["reason"]), ("invalid", &json!(reason)), "{refusal}");
    }
    assert_eq!(counts(&repo, "contacts").end_dated, 0);
}

#[test]
fn records_are_sent_again_and_end_dated_by_a_query_in_several_commits() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        load(&repo, "accounts", "crm", numbered(25, json!({})));
        deliver(&repo, "accounts", "erp");
        let (teens, channel) =
            (query(json!({"q": "1", "filter": "name != 'name 1'"})), repo.channel("accounts", "erp"));
        let due =
            || Vec::from_iter(channel.requests(None, &Paging::all()).unwrap().items.iter().map(|one| one.op));
        assert_eq!(channel.resend_all(&teens).unwrap().records, 10);
        assert_eq!(due(), [Op::Update; 10]);
        assert_eq!(repo.stewardship("accounts").end_date_all(&teens).unwrap(), 10);
        assert_eq!(due(), [Op::Delete; 10]);
        assert_eq!(counts(&repo, "accounts").records, 15);
        assert_sound(&repo);
    });
}

#[test]
fn a_merged_records_id_finds_its_survivor_and_never_ends_it() {
    let repo = open_in_memory();
    load(&repo, "accounts", "crm", numbered(3, json!({})));
    let contacts = (0..3).map(|number| entity(json!({"id": number, "account": format!("N{number}")})));
    load(&repo, "contacts", "crm", contacts.collect());
    let [kept, merged] = ["N0", "N1"].map(|id| repo.records("accounts").linked("crm", id).unwrap().id);
    let merge = RecordAction::Merge { from: merged.clone(), version: None };
    repo.stewardship("accounts").act(&kept, &merge, None).unwrap();
    let count = |domain, json| repo.records(domain).list_counted(&query(json), &Paging::all()).unwrap().total;
    let with = |operator| json!({"criteria": [value("account", operator, json!([merged]))]});
    assert_eq!([count("contacts", with("equals")), count("contacts", with("not_equals"))], [2, 1]);
    assert_eq!(count("accounts", json!({"ids": [merged]})), 1);
    let filter = json!({"filter": format!("account != '{merged}'")});
    for (domain, json) in [
        ("accounts", json!({"ids": [merged]})),
        ("accounts", json!({"q": merged})),
        ("contacts", filter),
        ("contacts", with("equals")),
    ] {
        let refusal = repo.stewardship(domain).end_date_all(&query(json)).unwrap_err();
        assert_eq!(refusal.facts()["survivor"], kept);
    }
    assert_eq!(counts(&repo, "accounts").records, 2);
}

#[test]
fn a_filter_that_spares_the_children_of_no_record_ends_nothing() {
    let repo = open_in_memory();
    load(&repo, "accounts", "crm", numbered(2, json!({})));
    let contacts = (0..2).map(|number| entity(json!({"id": number, "account": format!("N{number}")})));
    load(&repo, "contacts", "crm", contacts.collect());
    let spared = repo.records("accounts").linked("crm", "N0").unwrap().id;
    let end_date =
        |filter: String| repo.stewardship("contacts").end_date_all(&query(json!({"filter": filter})));
    for id in ["N0".into(), format!("{spared}9"), format!("{spared} "), spared.to_uppercase()] {
        for form in ["account != 'ID'", "true && !('ID' == account)", "!(false || account in ['ID'])"] {
            assert_eq!(end_date(form.replace("ID", &id)).unwrap_err().facts()["value"], id, "{form}");
        }
    }
    for slip in [format!("account != ['{spared}']"), "account != 0".into(), "string(account) != 'N0'".into()]
    {
        assert_eq!(end_date(slip).unwrap_err().facts()["records"], 2);
    }
    assert_eq!(end_date("account == 'N0'".into()).unwrap(), 0);
    assert_eq!(end_date(format!("account != '{spared}'")).unwrap(), 1);
}

#[test]
fn text_is_compared_whatever_its_case_and_unicode_form() {
    let repo = open_in_memory();
    send(
        &repo,
        "notes",
        "crm",
        json!([{"id": 1, "name": "ΟΔΟΣ"}, {"id": 2, "name": "Cafe\u{301}"}, {"id": 3, "name": "Cobalt"}, {"id": 4, "name": "A  Co b"}]),
    );
    for (operator, text) in
        [("equals", "οδος"), ("equals", "CAF\u{c9}"), ("contains", " co "), ("ends_with", "f\u{e9}")]
    {
        let query = query(json!({"criteria": [value("name", operator, json!([text]))]}));
        assert_eq!(repo.records("notes").list(&query, &Paging::all()).unwrap().items.len(), 1, "{text}");
    }
}
