use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::support::*;

const BATCH: &str = r#"<batch src="crm"><people><id>C1</id><name>Ana</name></people></batch>"#;

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

#[test]
fn the_credentials_pick_the_repository() {
    let project = Project::on("crosstie.db");
    project.run("apply --repo other");
    let own =
        project.json("token create crm --role source --source crm")["token"].as_str().unwrap().to_string();
    let node = project.serve();
    let cases = [
        (basic(&format!("main:{TOKEN}")), "?repositoryId=ignored", 202),
        (basic(&format!("main:{own}")), "", 202),
        (format!("Bearer {own}"), "?repositoryId=main", 202),
        (format!("Bearer {own}"), "", 401),
        (basic(&format!("other:{own}")), "", 401),
        (basic(&format!("absent:{TOKEN}")), "", 401),
        (basic("main:wrong"), "", 401),
        ("Basic ???".into(), "", 401),
    ];
    for (authorization, query, status) in cases {
        let route = format!("POST /mdm/universes/people/records{query}");
        let (found, body) =
            node.client.try_call(&route, &[("authorization", &authorization)], BATCH).unwrap();
        assert_eq!(
            (found, body.to_string().contains("HTTP ERROR 401")),
            (status, status == 401),
            "{authorization}"
        );
    }
    assert_says(&node.log(), &["/mdm/"]);
    assert!(!node.log().contains(&own));
}

#[test]
fn a_batchs_url_is_the_one_that_its_sender_can_reach() {
    let project = Project::on("crosstie.db");
    let node = project.start(project.command("serve --listen 127.0.0.1:0 --body-bytes 100"));
    let route = "POST /mdm/universes/people/records?repositoryId=main";
    let reply =
        node.client.respond(route, &[("host", "hub.test"), ("x-forwarded-proto", "https")], BATCH).unwrap();
    assert_eq!(reply.headers()["location"], "https://hub.test/mdm/universes/people/records/updates/1");
    let (status, body) = node.client.try_call(route, &[], &BATCH.repeat(2)).unwrap();
    assert_eq!(status, 413);
    assert_says(body.as_str().unwrap(), &["<error><message>", "body_bytes"]);
}

#[test]
fn a_batch_of_too_many_entities_is_refused_by_the_limits_name() {
    let project = Project::on("crosstie.db");
    let node = project.start(project.command("serve --listen 127.0.0.1:0 --body-entities 1"));
    let route = "POST /mdm/universes/people/records?repositoryId=main";
    assert_eq!(node.client.try_call(route, &[], BATCH).unwrap().0, 202);
    let (status, body) =
        node.client.try_call(route, &[], &BATCH.replace("</batch>", "<people/></batch>")).unwrap();
    assert_eq!(status, 413);
    assert_says(body.as_str().unwrap(), &["line 1", "body_entities (1)"]);
}

#[test]
fn the_json_api_cancels_batches_and_swaps_ids_too() {
    Project::on_each_database(|project| {
        let node = project.serve();
        let record =
            node.client.ok("POST S/crm/batches?wait=true", json!([{"id": "C1", "name": "Ana"}]))["results"]
                [0]["record"]
                .take();
        node.client.ok("PUT S/crm/state", json!({"state": "paused"}));
        let queued = node.client.ok("POST S/crm/batches", json!([{"id": "C1", "name": "Eva"}]))["id"].take();
        let swap = json!({"entity_id": "C2"});
        assert_eq!(
            node.client.try_call("POST S/crm/entities/C1/swap", &[], &swap.to_string()).unwrap().0,
            409
        );
        assert_eq!(node.client.ok("POST S/crm/batches/cancel", ""), json!({"batches": [queued]}));
        assert_eq!(
            node.client.ok(&format!("GET R/batches/{}?wait=true", queued.as_str().unwrap()), "")["state"],
            "cancelled"
        );
        assert_eq!(node.client.ok("POST S/crm/entities/C1/swap", swap), json!({"record": record}));
        assert_eq!(node.client.ok("GET S/crm/entities/C2", "")["fields"], json!({"name": "Ana"}));
        project.run("verify");
    });
}
