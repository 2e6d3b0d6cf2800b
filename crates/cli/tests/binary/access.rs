//! Roles, masks, the audit log, metrics and logs, as a client of the API meets them.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::{
    office::{MODEL, Office, callers},
    support::*,
};

const EXTRACT: &str = r#"{"domains": {"people": {"fields": ["name", "ssn"]}}, "selection": {"all": {"domain": "people"}}, "limit": 9}"#;

/// Every route, a call of it, and who is let through. All is about `people`, `crm` and the repository `main`.
#[rustfmt::skip]
const ROUTES: &[(&str, &str, &str, &str)] = &[
    ("GET /v1/repos", "", "", "GASRpqceX"),
    ("GET /metrics", "", "", "GASRpqX"),
    ("GET /v1/tokens", "", "", "GAX"),
    ("POST /v1/tokens", "", r#"{"name": "new", "role": "reader", "repo": "main"}"#, "GA"),
    ("DELETE /v1/tokens/{name}", "nobody", "", "GAX"),
    ("GET /v1/audit", "", "", "G"),
    ("GET R/audit", "", "", "GA"),
    ("GET R/model", "", "", "GAS"),
    ("PUT R/model", "", MODEL, "GA"),
    ("GET R/status", "", "", "GASRpq"),
    ("GET R/batches", "", "", "GASRpqce"),
    ("GET R/batches/{id}", "1", "", "GASRpc"),
    ("GET R/transactions", "", "", "GASRpqce"),
    ("GET R/transactions/{id}", "t1-0", "", "GASRpc"),
    ("GET D/records", "", "", "GASRp"),
    ("POST D/records/query", "", "{}", "GASRp"),
    ("POST D/records/end-date", "", r#"{"ids": []}"#, "GAS"),
    ("POST S/{source}/channel/resend", "crm", r#"{"ids": []}"#, "GAS"),
    ("GET D/records/{id}", "RECORD", "", "GASRp"),
    ("GET D/records/{id}/history", "RECORD", "", "GASRp"),
    ("GET D/records/{id}/origins", "RECORD", "", "GASRp"),
    ("GET D/records/{id}/referrers", "RECORD", "", "GASRp"),
    ("GET D/records/{id}/relationships", "RECORD", "", "GASRp"),
    ("GET R/events", "", "", "GASRpq"),
    ("POST R/extract", "", EXTRACT, "GASRpq"),
    ("GET R/subscriptions/{name}", "vet", "", "GASR"),
    ("POST R/subscriptions/{name}/events", "vet", "[]", "GAS"),
    ("POST R/subscriptions/{name}/subscribe", "vet", r#"{"domain": "animals", "record": "0"}"#, "GAS"),
    ("POST R/subscriptions/{name}/unsubscribe", "vet", r#"{"domain": "animals", "record": "0"}"#, "GAS"),
    ("GET D/conflicts", "", "", "GASRp"),
    ("GET D/disputes", "", "", "GASRp"),
    ("GET D/quarantine", "", "", "GASRp"),
    ("GET R/quarantine/{id}", "ENTRY", "", "GASRp"),
    ("GET S/{source}/entities/{id}", "crm C1", "", "GASRp"),
    ("GET S/{source}/entities/{id}/story", "crm C1", "", "GASRp"),
    ("GET S/{source}/channel/requests", "crm", "", "GASRpc"),
    ("GET S/{source}/staging", "crm", "", "GASRpc"),
    ("GET S/{source}/staging/{area}", "crm trial", "", "GASRpc"),
    ("GET R/flows", "", "", "GASR"),
    ("GET R/flows/{flow}/runs", "feed", "", "GASR"),
    ("GET R/flows/{flow}/messages", "feed", "", "GASR"),
    ("GET R/cross-references/{type}?from=crm&to=erp", "people", "", "GASRp"),
    ("POST R/cross-references/{type}?from=crm&to=erp", "people", "[]", "GAS"),
    ("DELETE R/cross-references/{type}?from=crm&to=erp&id=C9", "people", "", "GAS"),
    ("POST R/flows/{flow}/run", "feed", "", "GAS"),
    ("POST R/flows/{flow}/messages/{key}/{action}", "feed 1 retry", "", "GAS"),
    ("POST S/{source}/batches", "crm", "[]", "GASc"),
    ("POST S/{source}/batches/cancel", "crm", "", "GASc"),
    ("POST S/{source}/entities/{id}/swap", "crm C9", r#"{"entity_id": "C10"}"#, "GASc"),
    ("POST S/{source}/channel/fetch", "crm", "", "GAc"),
    ("POST S/{source}/channel/ack", "crm", r#"{"delivery": "0"}"#, "GAc"),
    ("POST S/{source}/channel/requests/{record}/{action}", "crm RECORD retry", "", "GAS"),
    ("PUT S/{source}/state", "crm", r#"{"state": "active"}"#, "GAS"),
    ("POST S/{source}/staging/{area}/run", "crm trial", "", "GASc"),
    ("POST S/{source}/staging/{area}/commit", "crm none", "", "GASc"),
    ("DELETE S/{source}/staging/{area}", "crm none", "", "GASc"),
    ("POST R/quarantine/{id}/{action}", "ENTRY approve", "", "GAS"),
    ("POST D/quarantine/{action}", "approve", "", "GAS"),
    ("POST D/conflicts/{id}/{action}", "0 dismiss", "", "GAS"),
    ("PATCH D/records/{id}", "RECORD", r#"{"fields": {}}"#, "GAS"),
    ("POST D/records/{id}/{action}", "RECORD purge", "", "GAS"),
    ("POST D/clear", "", "", "GA"),
];

#[test]
fn every_route_lets_through_just_the_roles_that_it_should() {
    Project::on_each_database(|project| {
        let office = Office::open(project);
        let mut described = BTreeSet::new();
        for (path, methods) in office.node.client.ok("GET /openapi.json", "")["paths"].as_object().unwrap() {
            let short = (path.replace("/v1/repos/{repo}", "R").replace("R/domains/{domain}", "D"))
                .replace("D/sources", "S");
            described.extend(
                methods
                    .as_object()
                    .unwrap()
                    .keys()
                    .map(|method| format!("{} {short}", method.to_uppercase())),
            );
        }
        let listed = ROUTES.iter().map(|(route, ..)| route.split('?').next().unwrap());
        assert_eq!(
            described,
            listed.chain(["GET /health", "POST /hooks/{repo}/{flow}"]).map(String::from).collect()
        );

        let tokens = callers().map(|(letter, grant)| (letter, office.token(&letter.to_string(), grant)));
        for (route, arguments, body, allowed) in ROUTES {
            let mut let_through = String::new();
            for (letter, token) in &tokens {
                let (status, answer) = office.call(token, &office.fill(route, arguments), body);
                // A call that is refused for its form would show nothing of its guard.
                assert!([200, 202, 403, 404, 409].contains(&status), "{route} by {letter}: {answer}");
                let_through.extend((status != 403).then_some(letter));
            }
            assert_eq!(let_through, *allowed, "{route}");
        }
    });
}

#[test]
fn a_list_shows_each_caller_only_its_own() {
    let office = Office::open(Project::on("crosstie.db"));
    let [.., pets, _, erp, other] = callers().map(|(letter, grant)| office.token(&letter.to_string(), grant));
    let listed = |token, route, key: &str| {
        let items = office.call(token, route, "").1["items"].as_array().unwrap().clone();
        items
            .iter()
            .map(|item| item.get(key).unwrap_or(item).as_str().unwrap().to_string())
            .collect::<BTreeSet<_>>()
    };
    for route in ["GET R/batches", "GET R/transactions"] {
        assert_eq!(
            (listed(&erp, route, "source"), listed(&pets, route, "source")),
            (["erp".into()].into(), [].into())
        );
    }
    assert_eq!(
        (listed(&other, "GET /v1/repos", ""), listed(&other, "GET /v1/tokens", "name")),
        ([].into(), ["X".into()].into())
    );
    assert_eq!(office.call(&other, "DELETE /v1/tokens/G", "").0, 404);
    assert_eq!(
        office.call(&other, "POST /v1/tokens", r#"{"name": "up", "role": "admin", "repo": "*"}"#).0,
        403
    );
    assert_eq!(listed(&pets, "GET R/events", "domain"), [].into());
    let extract = office.call(&pets, "POST R/extract", EXTRACT).1;
    assert_eq!(
        (&extract["records"], extract["refusals"]["people"]["access"].is_string()),
        (&json!([]), true)
    );
    for route in ["GET R/status", "GET /metrics"] {
        let shown = office.call(&pets, route, "").1.to_string();
        assert!(shown.contains("pets") && !shown.contains("people"), "{shown}");
    }
}

#[test]
fn a_masked_value_shows_on_no_route_and_cannot_be_searched_for_or_guessed() {
    let office = Office::open(Project::on("crosstie.db"));
    let masked = office.token("masked", json!({"role": "steward", "repo": "main"}));
    let unmasked = office.token("unmasked", json!({"role": "reader", "repo": "main", "unmasked": true}));
    let reads = ROUTES
        .iter()
        .filter(|(route, ..)| route.starts_with("GET"))
        .map(|(route, arguments, ..)| office.fill(route, arguments));
    let more =
        ["GET R/batches/3".into(), format!("GET D/records/{}?as_of=2999-01-01T00:00:00Z", office.record)];
    let mut showing = 0;
    for route in reads.chain(more) {
        let shows = |token| office.call(token, &route, "").1.to_string().contains("Secret");
        assert!(!shows(&masked), "{route}: {}", office.call(&masked, &route, "").1);
        showing += usize::from(shows(&unmasked));
    }
    assert_eq!(showing, 13);
    let extracts = |token, enquiry: &str| office.call(token, "POST R/extract", enquiry).1.to_string();
    assert_eq!([&masked, &unmasked].map(|token| extracts(token, EXTRACT).contains("Secret")), [false, true]);
    let guess = EXTRACT.replace(r#""fields""#, r#""filter": "ssn != null", "fields""#);
    assert_says(&extracts(&masked, &guess), &[r#""records":[]"#, "`ssn` is masked"]);

    let edit = format!("PATCH D/records/{}", office.record);
    let record = office.call(&masked, &edit, r#"{"fields": {"name": "Anna"}}"#).1;
    assert_eq!(
        (&record["fields"], &record["tags"]),
        (&json!({"name": "Anna", "ssn": "*****", "pet": "*****"}), &json!([]))
    );
    let found = |token| office.call(token, "GET D/records?q=secret", "").1["items"].as_array().unwrap().len();
    assert_eq!((found(&masked), found(&unmasked)), (0, 3));
    // This filter fails on each record that it is tried on, and which those are must not depend on a masked value.
    office.call(&masked, &edit, r#"{"fields": {"age": 41}}"#);
    let tried = |token| office.call(token, "GET D/records?filter=age.startsWith(%22Secret%22)", "").0;
    assert_eq!((tried(&masked), tried(&unmasked)), (200, 422));
    let (status, broken) = office.call(&masked, &edit, r#"{"fields": {"name": "Odd"}}"#);
    assert_eq!((status, broken.to_string().contains("Secret")), (422, false), "{broken}");
    for (route, body) in [
        ("GET D/records?filter=ssn!=null", ""),
        ("GET D/records?tag=secretive", ""),
        (&edit, r#"{"fields": {"ssn": "Secret 5"}}"#),
        ("POST S/crm/batches?staging=guess", r#"[{"id": "C1", "ssn": "Secret 5"}]"#),
        ("POST D/quarantine/resubmit", r#"{"fields": {"ssn": "Secret 5"}}"#),
    ] {
        assert_eq!(office.call(&masked, route, body).0, 403, "{route}");
    }
    office.node.client.ok("PUT R/model?allow_data_loss=true", "domains: {people: {sources: {crm: {}}}}");
    let entries =
        |token| office.call(token, "GET D/quarantine?state=all", "").1.to_string().contains("Secret");
    assert_eq!((entries(&masked), entries(&unmasked)), (false, true));
}

#[test]
fn the_audit_log_metrics_and_logs_say_who_and_how_much_and_hold_no_value_or_secret() {
    let office = Office::open(Project::on("crosstie.db"));
    let (client, token) = (
        &office.node.client,
        office.token("ida", json!({"role": "steward", "repo": "main", "unmasked": true})),
    );
    let record = format!("D/records/{}", office.record);
    let tag = client.respond(&format!("GET {record}"), &[], "").unwrap().headers()["etag"]
        .to_str()
        .unwrap()
        .to_string();
    let edit = |value| {
        let body = json!({"fields": {"ssn": value}}).to_string();
        client
            .try_call(&format!("PATCH {record}"), &[("authorization", &token), ("if-match", &tag)], &body)
            .unwrap()
    };
    assert_eq!(edit("Secret 8").0, 200);
    let (status, problem) = edit("Secret 9");
    assert_eq!((status, &problem["code"]), (412, &json!("outdated")));
    office.call(&token, "GET D/records?q=Secret", "");

    let mut deeds = client.ok(&format!("GET R/audit?subject={}", office.record), "")["items"].take();
    deeds[0]["at"].take();
    assert_eq!(
        deeds,
        json!([{"at": null, "actor": "ida", "action": "edit", "domain": "people", "subjects": [office.record], "detail": "ssn"}])
    );
    let of_crm = r#"repo="main",domain="people",source="crm""#;
    assert_says(
        client.ok("GET /metrics", "").as_str().unwrap(),
        &[
            &format!(r#"crosstie_entities_total{{{of_crm},outcome="quarantined"}} 3"#),
            &format!(r#"crosstie_requests{{{of_crm},state="failed"}} 1"#),
            &format!(r#"crosstie_oldest_wait_seconds{{{of_crm},queue="quarantine"}}"#),
            &format!("crosstie_queued_batches{{{of_crm}}} 0"),
            "crosstie_batch_seconds_count 2",
            r#"crosstie_http_request_seconds_count{method="PATCH",route="/v1/repos/{repo}/domains/{domain}/records/{id}",status="412"} 1"#,
        ],
    );
    let log = office.node.log();
    let lines: Vec<Json> = log.lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|line| line["caller"] == "ida" && line["status"] == 412), "{log}");
    assert!(["Secret", "xt_", TOKEN].iter().all(|text| !log.contains(text)), "{log}");
}
