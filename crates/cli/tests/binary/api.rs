use std::{process::Command, thread};

use serde_json::json;

use crate::support::*;

#[test]
fn an_entity_goes_in_and_comes_out_on_another_node() {
    Project::on_each_database(|project| {
        let (one, other) = (project.serve(), project.serve());
        let polling = other.client.clone();
        let poll = thread::spawn(move || polling.ok("POST S/erp/channel/fetch?wait=100", ""));
        let csv = [("content-type", "text/csv; charset=utf-8")];
        let (status, batch) =
            one.client.try_call("POST S/crm/batches", &csv, "id,name\nC 1/é,Ana\n").unwrap();
        assert_eq!(status, 202);
        let fetched = poll.join().unwrap();
        assert_eq!(fetched["requests"][0]["fields"], json!({"name": "Ana"}));
        let results = json!([{"key": fetched["requests"][0]["key"], "entity_id": 17}]);
        one.client.ok("POST S/erp/channel/ack", json!({"delivery": fetched["delivery"], "results": results}));
        let record = other.client.ok("GET S/crm/entities/C%201%2F%C3%A9", "");
        assert_eq!(record["links"][1], json!({"source": "erp", "entity_id": "17"}));
        let batch =
            other.client.ok(&format!("GET R/batches/{}?wait=true", batch["id"].as_str().unwrap()), "");
        assert_eq!(batch["results"][0]["record"], record["id"]);
    });
}

#[test]
fn every_refusal_is_a_problem_that_names_its_cause() {
    let project = Project::on("crosstie.db");
    let node = project.start(
        project.command("serve --listen 127.0.0.1:0 --body-bytes 4000 --entity-bytes 1000 --id-bytes 9"),
    );
    let (long, deep) = (
        |length| json!([{"id": "1", "name": "x".repeat(length)}]).to_string(),
        "[".repeat(40) + &"]".repeat(40),
    );
    for (route, body, status, code, cause) in [
        ("POST S/crm/batches", r#"[{"id": "1"}, {"#, 400, "unreadable", "line 1"),
        ("POST S/crm/batches", &long(5000), 413, "over_limit", "body_bytes"),
        ("POST S/crm/batches", &long(2000), 413, "over_limit", "entity_bytes"),
        ("POST S/crm/batches", &format!(r#"[{{"id": "1", "name": {deep}}}]"#), 413, "over_limit", "depth"),
        ("POST S/crm/batches", r#"[{"id": "0123456789"}]"#, 413, "over_limit", "id_bytes"),
        ("POST S/crm/batches?staging=a/b", r#"[{"id": "1"}]"#, 422, "invalid", "staging"),
        ("POST S/crn/batches", "[]", 404, "not_found", "`crm`"),
        ("PUT R/model", "domains: 7", 422, "invalid_model", "line 1"),
        ("PUT R/model?dryrun=true", MODEL, 422, "invalid", "dry_run"),
        ("PUT S/crm/state", r#"{"state": "asleep"}"#, 422, "invalid", "paused"),
        ("POST S/erp/channel/ack", "{", 400, "unreadable", "not JSON"),
        ("POST S/erp/channel/ack", r#"{"delivery": "7"}"#, 404, "not_found", "delivery"),
        ("POST S/erp/channel/fetch?wait=-1", "", 422, "invalid", "wait"),
        ("GET D/records?limit=1001", "", 422, "invalid", "1000"),
        ("GET /v1/repos/a%00b/status", "", 404, "no_repository", "crosstie apply"),
        ("GET D/records?filter=nam==1", "", 422, "invalid", "Did you mean"),
        ("GET R/batches?since=today", "", 422, "invalid", "RFC 3339"),
        ("PATCH D/records/7", r#"{"name": "Ana"}"#, 422, "invalid", "`fields`"),
        ("POST D/records/7/merge", "", 422, "invalid", "`from`"),
        ("POST D/quarantine/link", "", 422, "invalid", "`record`"),
        (
            "POST /v1/tokens",
            r#"{"name": "x", "role": "source", "repo": "main", "source": "crn"}"#,
            404,
            "not_found",
            "`crm`",
        ),
        ("GET /v2", "", 404, "not_found", "/docs"),
        ("DELETE R/model", "", 405, "wrong_method", "method"),
    ] {
        let (answered, problem) = node.client.try_call(route, &[], body).unwrap();
        assert_eq!(
            (answered, &problem["status"], &problem["code"]),
            (status, &json!(status), &json!(code)),
            "{route}: {problem}"
        );
        assert_says(problem["detail"].as_str().unwrap(), &[cause]);
    }
    assert_eq!(node.client.ok("GET R/status?wait=true", "")["domains"]["people"]["records"], 0);
}

#[test]
fn every_described_route_but_health_and_webhooks_needs_a_token() {
    let project = Project::on("crosstie.db");
    let node = project.serve();
    let description = node.client.ok("GET /openapi.json", "");
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.len() > 20);
    for (path, methods) in paths {
        for method in methods.as_object().unwrap().keys() {
            let route = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            for authorization in ["", "Bearer wrong", TOKEN] {
                let (status, _) =
                    node.client.try_call(&route, &[("authorization", authorization)], "").unwrap();
                let expected = match path.as_str() {
                    "/health" => 200,
                    "/hooks/{repo}/{flow}" => 404,
                    _ => 401,
                };
                assert_eq!(status, expected, "{route}");
            }
        }
    }
    for name in description
        .to_string()
        .split("#/components/schemas/")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
    {
        assert!(description["components"]["schemas"][name].is_object(), "{name} is not described");
    }
    let (status, page) = node.client.try_call("GET /docs/", &[("authorization", "")], "").unwrap();
    assert!(status == 200 && !page.as_str().unwrap().contains("://"), "{page}");
}

#[test]
fn the_first_start_makes_a_token_and_stores_only_its_digest() {
    let project = Project::on("crosstie.db");
    let start = || {
        let mut command = project.command("serve --listen 127.0.0.1:0");
        command.env_remove("CROSSTIE_TOKEN");
        project.start(command)
    };
    let first = start().log().split_whitespace().find(|word| word.starts_with("xt_")).unwrap().to_string();
    let (node, second) = (start(), project.run("token create ci"));
    assert!(!node.log().contains("xt_"));
    project.run("backup copy.db");
    for token in [first.as_str(), second.trim()] {
        let header = format!("Bearer {token}");
        assert_eq!(node.client.try_call("GET R/status", &[("authorization", &header)], "").unwrap().0, 200);
        assert!(!String::from_utf8_lossy(&std::fs::read(project.path("copy.db")).unwrap()).contains(token));
    }
}

#[test]
fn sigterm_answers_those_who_wait_and_exits_cleanly() {
    Project::on_each_database(|project| {
        let mut node = project.serve();
        node.client.ok("PUT S/crm/state", json!({"state": "paused"}));
        let client = node.client.clone();
        let waiting =
            thread::spawn(move || client.try_call("POST S/crm/batches?wait=true", &[], r#"[{"id": "C1"}]"#));
        let queued = || {
            node.client.ok("GET R/status", "")["domains"]["people"]["sources"]["crm"]["queued_batches"] == 1
        };
        eventually(|| queued().then_some(()));
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {}", node.process.id())])
                .status()
                .unwrap()
                .success()
        );
        let (status, batch) = waiting.join().unwrap().unwrap();
        assert_eq!((status, &batch["state"]), (202, &json!("queued")));
        assert!(node.process.wait().unwrap().success(), "{}", node.log());
    });
}

/// Every value that an `enum` keyword lists, anywhere in a JSON document.
fn enum_values(document: &serde_json::Value) -> Vec<&str> {
    let own = document["enum"].as_array().into_iter().flatten().filter_map(|value| value.as_str());
    let members = document.as_object().into_iter().flat_map(|members| members.values());
    own.chain(members.chain(document.as_array().into_iter().flatten()).flat_map(enum_values)).collect()
}

#[test]
fn the_openapi_document_spells_enum_values_as_the_api_does() {
    let project = Project::on("crosstie.db");
    let node = project.serve();
    let document = node.client.ok("GET /openapi.json", "");
    let capitalised: Vec<_> =
        enum_values(&document).into_iter().filter(|value| value.contains(char::is_uppercase)).collect();
    assert_eq!(capitalised, [""; 0]);

    for (schema, route) in [
        ("Queue", "GET S/erp/channel/requests?state"),
        ("Cause", "GET D/quarantine?cause"),
        ("Outcome", "GET R/transactions?outcome"),
    ] {
        let values = enum_values(&document["components"]["schemas"][schema]);
        assert!(!values.is_empty(), "{schema}");
        values.iter().for_each(|value| drop(node.client.ok(&format!("{route}={value}"), "")));
    }
}
