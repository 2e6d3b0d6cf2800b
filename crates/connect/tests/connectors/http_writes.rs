//! What the answers to HTTP writes prove.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use crosstie_connect::{Change, Fault, Needs, Row, Write, Written};
use crosstie_testkit::{Reply, WebServer};
use serde_json::{Value as Json, json};

use crate::support::{Place, assert_says, endpoint, write};

fn verdict(result: &Result<Written, Fault>) -> &'static str {
    match result {
        Ok(_) => "made",
        Err(Fault::Refused(_)) => "refused",
        Err(Fault::Unanswered(..)) => "in doubt",
        Err(Fault::Gone(_)) => "gone",
        Err(fault) => panic!("{fault}"),
    }
}

fn update(id: &str) -> Write {
    write(Change::Update(id.into()), "k", json!({"name": id}))
}

fn verdicts(server: &WebServer, with: &str, writes: &[Write]) -> Vec<&'static str> {
    let connector = Place::default().http(&server.url, "", &format!("get: /t, {with}"));
    connector.write(&writes.iter().collect::<Vec<_>>()).iter().map(verdict).collect()
}

#[test]
fn a_write_is_made_only_if_its_answer_reads_as_success() {
    for (settings, status, body, expected) in [
        ("", 200, "", "made"),
        ("", 200, "OK", "made"),
        ("", 200, r#"{"errors": [], "error_code": 0, "status": "ok"}"#, "made"),
        ("", 200, r#"{"id": 1, "name": "1", "error": "the record's own", "status": "failed"}"#, "made"),
        ("", 200, "Not saved", "in doubt"),
        ("", 200, r#"{"id": 1, "na"#, "in doubt"),
        ("", 200, "Warning: low memory\n{}", "in doubt"),
        ("", 200, "false", "in doubt"),
        ("", 200, r#"{"success": false}"#, "in doubt"),
        ("", 200, r#"{"status": "error"}"#, "in doubt"),
        ("", 200, r#"{"id": 1, "errors": ["too long"]}"#, "in doubt"),
        ("error: 'faults[*].text'", 200, r#"{"faults": []}"#, "made"),
        ("error: 'faults[*].text'", 200, r#"{"faults": [{}, {"text": "too long"}]}"#, "refused"),
        ("error: 'faults[*].text'", 200, r#"{"faults": "too long"}"#, "refused"),
        ("error: faults", 200, "OK", "in doubt"),
        ("answer: 'rows[*]'", 200, r#"{"rows": [{"id": 1}]}"#, "made"),
        ("answer: 'rows[*]'", 200, r#"{"rows": []}"#, "in doubt"),
        ("answer: data.thing", 204, "", "made"),
        ("answer: data.thing", 200, "", "in doubt"),
        ("answer: data.thing", 200, r#"{"data": {"thing": null}}"#, "in doubt"),
    ] {
        let server = WebServer::start(move |_| Reply::new(status, body));
        let with = format!("update: {{call: 'PATCH /t/{{id}}', {settings}}}");
        assert_eq!(verdicts(&server, &with, &[update("1")]), [expected], "{settings}: {body}");
    }
}

#[test]
fn a_hole_with_a_wildcard_is_a_list_in_a_body_and_joined_in_a_url() {
    let server = WebServer::start(|_| Reply::new(204, ""));
    let with = "update: {call: 'PATCH /t?skus={lines[*].sku}', body: {skus: '{lines[*].sku}'}}";
    verdicts(
        &server,
        with,
        &[write(Change::Update("1".into()), "k", json!({"lines": [{"sku": "a"}, {"sku": 2}]}))],
    );
    assert_eq!(server.take_writes(), [r#"PATCH /t?skus=a%2C2 {"skus":["a",2]}"#]);
}

#[test]
fn an_id_keeps_its_padding_from_the_answer_to_the_next_call() {
    let server = WebServer::start(|_| Reply::ok(json!({"id": " 7 "})));
    let connector =
        Place::default().http(&server.url, "", "get: /t, create: POST /t, delete: 'DELETE /t/{id}'");
    let id = connector.write(&[&write(Change::Create, "k", json!({}))]).remove(0).unwrap().id.unwrap();
    connector.write(&[&write(Change::Delete(id), "k", Json::Null)]).remove(0).unwrap();
    assert_eq!(server.take_writes()[1], "DELETE /t/%207%20");
}

#[test]
fn each_item_of_a_batch_needs_a_result_that_is_its_own() {
    let (in_order, by_id) = ("results: 'all[*].it'", "results: 'all[*].it', match_by: id");
    for (settings, results, more, expected) in [
        (in_order, json!([{"id": 1}, {"id": 2}]), json!({}), ["made", "made"]),
        (in_order, json!([{"id": 1}, null]), json!({}), ["made", "in doubt"]),
        (in_order, json!([{"id": 1}, {"status": 422}]), json!({}), ["made", "in doubt"]),
        (in_order, json!([{"id": 1}]), json!({}), ["in doubt", "in doubt"]),
        (in_order, json!([{"id": 2}, {"id": 1}]), json!({}), ["in doubt", "in doubt"]),
        (in_order, json!([{"name": "2"}, {"name": "1"}]), json!({}), ["in doubt", "in doubt"]),
        (in_order, json!([{"id": 1}, {"id": 2}]), json!({"success": false}), ["in doubt", "in doubt"]),
        (by_id, json!([{"id": 2}, {"id": 1}]), json!({}), ["made", "made"]),
        (by_id, json!([{"id": 2}]), json!({"errors": ["1 is locked"]}), ["in doubt", "made"]),
    ] {
        let mut answer = more;
        answer["all"] = results.as_array().unwrap().iter().map(|result| json!({"it": result})).collect();
        let server = WebServer::start(move |_| Reply::ok(answer.clone()));
        let with = format!("update: {{call: POST /t, batch: {{size: 2, {settings}}}}}");
        assert_eq!(verdicts(&server, &with, &[update("1"), update("2")]), expected, "{results}");
    }
}

#[test]
fn a_create_that_a_refused_batch_may_have_made_is_not_sent_again() {
    let server = WebServer::start(|_| Reply::new(422, ""));
    let creates = ["a", "b"].map(|key| write(Change::Create, key, json!({"key": key})));
    let batch = "key_field: key, create: {call: POST /t, batch: {size: 2}}";

    let failing_look_up = format!("{batch}, find: {{get: '/t?key={{key}}'}}");
    assert_eq!(verdicts(&server, &failing_look_up, &creates), ["in doubt", "in doubt"]);
    assert_eq!(server.take_writes(), [r#"POST /t [{"key":"a"},{"key":"b"}]"#]);

    for blind in [batch.into(), format!("{failing_look_up}, lag: 1m")] {
        assert_eq!(verdicts(&server, &blind, &creates), ["refused", "refused"]);
        assert_eq!(server.take_writes(), [r#"POST /t [{"key":"a"}]"#, r#"POST /t [{"key":"b"}]"#]);
    }
}

#[test]
fn a_404_settles_a_delete_only_if_the_record_can_be_gone() {
    // Record 1 is there, and record 2 is not.
    let server = WebServer::start(|call| match (call.method.as_str(), call.path()) {
        ("GET", "/t") => Reply::ok(json!([{"id": 1}])),
        ("GET", "/t/1") => Reply::ok(json!({"id": 1})),
        (_, path) if path.starts_with("/html") => Reply::new(404, "<html>Not Found</html>"),
        _ => Reply::new(404, "{}"),
    });
    let deletes = ["1", "2"].map(|id| write(Change::Delete(id.into()), "k", Json::Null));
    for (with, of_absent) in [
        ("delete: 'DELETE /x/{id}'", "made"),
        ("delete: 'DELETE /html/{id}'", "refused"),
        ("delete: {call: POST /x, body: {id: '{id}'}}", "refused"),
        ("delete: {call: POST /x, body: {id: '{id}'}}, reread: 'GET /t/{id}'", "made"),
        ("delete: {call: POST /x, batch: {size: 2}}", "refused"),
        ("delete: {call: POST /x, batch: {size: 2}}, missing: delete", "made"),
    ] {
        assert_eq!(verdicts(&server, with, &deletes), ["refused", of_absent], "{with}");
    }
    let deactivations = ["1", "2"].map(|id| write(Change::Update(id.into()), "k", json!({"live": false})));
    let with = "update: 'PATCH /x/{id}', deactivate: {live: false}";
    assert_eq!(verdicts(&server, with, &deactivations), ["refused", "gone"]);
}

#[test]
fn a_404_from_the_receiver_of_a_webhook_is_a_refusal() {
    let server = WebServer::start(|_| Reply::new(404, ""));
    let connection = format!("{{http: {{base_url: '{}'}}}}", server.url);
    let sender = endpoint(
        &connection,
        r#"webhook: {secret: "${KEY}", path: "/in/{key}"}"#,
        "channel: full, contributes: false",
    );
    let sender = Place::with([("KEY", "whsec_c2VjcmV0LW9uZQ==")])
        .try_open("".as_ref(), &sender, Needs::default())
        .unwrap();
    let results = sender.write(&[&update("1"), &write(Change::Delete("2".into()), "k", Json::Null)]);
    assert_eq!(results.iter().map(verdict).collect::<Vec<_>>(), ["refused", "refused"]);
}

#[test]
fn a_write_stays_conditional_on_whatever_etag_can_be_had() {
    // Whether its ETags are weak even without compression, and whether `If-Match` takes a weak one.
    for (is_weak, takes_weak, conditions) in [
        (false, false, vec![Some("\"1\"")]),
        (true, true, vec![Some("W/\"1\"")]),
        (true, false, vec![Some("W/\"1\""), None]),
    ] {
        let is_edited = Arc::new(AtomicBool::new(false));
        let edited = is_edited.clone();
        let server = WebServer::start(move |call| {
            let tag = if edited.load(Ordering::SeqCst) { "\"2\"" } else { "\"1\"" };
            let matches = |given: &str| given == tag || takes_weak && given == format!("W/{tag}");
            let weak = if is_weak || call.header("Accept-Encoding") != Some("identity") { "W/" } else { "" };
            match call.header("If-Match") {
                Some(given) if !matches(given) => Reply::new(412, ""),
                _ => Reply::ok(json!({"id": 1})).with_header("ETag", &format!("{weak}{tag}")),
            }
        });
        let with = "get: /t, update: 'PATCH /t/{id}', reread: 'GET /t/{id}'";
        let connector = Place::default().http(&server.url, "headers: {Accept-Encoding: gzip}", with);
        let conditional = Write { as_read: connector.get(&[&update("1")]).remove(0).unwrap(), ..update("1") };
        connector.write(&[&conditional]).remove(0).unwrap();
        let calls = server.take_calls();
        let sent: Vec<_> =
            calls.iter().filter(|call| call.method == "PATCH").map(|call| call.header("If-Match")).collect();
        assert_eq!(sent, conditions);

        is_edited.store(true, Ordering::SeqCst);
        assert_eq!(connector.write(&[&conditional]), [Err(Fault::Changed)]);
    }
}

#[test]
fn a_misspelt_etag_fails_the_write_rather_than_dropping_its_condition() {
    let server = WebServer::start(|_| Reply::ok(json!({"id": 1, "version": 4})));
    let with = "get: /t, update: 'PUT /t/{id}', merge: 'GET /t/{id}', etag: verison";
    assert_says(
        Place::default().http(&server.url, "", with).write(&[&update("1")]).remove(0),
        &["Check etag"],
    );
    assert_eq!(server.take_writes(), [""; 0]);
}

#[test]
fn a_web_page_says_that_a_row_is_gone_only_if_the_connection_names_it() {
    let server = WebServer::start(|call| match call.path() {
        "/t/1" => Reply::new(404, "<!doctype html><p>No such party"),
        _ => Reply::new(404, "<!doctype html><p>Bad gateway"),
    });
    for (settings, expected) in [("", [false, false]), ("gone: \"body.contains('No such')\"", [true, false])]
    {
        let connector = Place::default().http(&server.url, settings, "get: /t, reread: 'GET /t/{id}'");
        let rows = connector.get(&[&update("1"), &update("2")]);
        assert_eq!([0, 1].map(|at| rows[at] == Ok(None)), expected);
    }
}

#[test]
fn a_delete_that_is_refused_for_a_row_that_is_gone_is_done() {
    let server = WebServer::start(|call| match call.path() {
        "/delete" => Reply::ok(json!({"message": "not deleted"})),
        _ => Reply::ok(json!({"row": (call.json()["id"] == "kept").then(|| json!({"id": "kept"}))})),
    });
    let with = "delete: {call: POST /delete, body: {id: '{id}'}, error: message},
                reread: {call: POST /find, body: {id: '{id}'}, answer: row}";
    let deletes = ["kept", "gone"].map(|id| write(Change::Delete(id.into()), "k", Json::Null));
    assert_eq!(verdicts(&server, with, &deletes), ["refused", "made"]);
}

#[test]
fn a_row_that_is_locked_while_deactivated_is_reactivated_first_and_not_left_so_if_its_values_are_refused() {
    let is_active = Arc::new(AtomicBool::new(false));
    let shared = is_active.clone();
    let server = WebServer::start(move |call| {
        let body = call.json();
        if body["name"] == "bad" || body["name"].is_string() && !shared.load(Ordering::SeqCst) {
            return Reply::new(400, "{}");
        }
        shared.store(body["active"] == true, Ordering::SeqCst);
        Reply::new(204, "")
    });
    let with = "update: 'PATCH /t/{id}', deleted: '!active', deactivate: {active: false}, reactivate: {active: true}";
    for (name, expected) in [("bad", ("refused", false)), ("good", ("made", true))] {
        let restore = Write {
            as_read: Some(Row { fields: json!({"id": 1, "active": false}), etag: None }),
            ..write(Change::Update("1".into()), "k", json!({"name": name, "active": true}))
        };
        assert_eq!((verdicts(&server, with, &[restore])[0], is_active.load(Ordering::SeqCst)), expected);
    }
}
