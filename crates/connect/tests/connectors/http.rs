use std::sync::{
    Arc, Barrier,
    atomic::{AtomicUsize, Ordering},
};

use crosstie_connect::{Change, Fault, Needs, UnansweredCause, WebhookError, take_webhook};
use crosstie_testkit::{Call, Reply, WebServer};
use serde_json::{Value as Json, json};

use crate::support::{Place, assert_says, endpoint, read, write};

const CALLS: &str = r#"get: /things, create: POST /things, update: "PATCH /things/{id}""#;

/// Answers with each of these in turn, and then with the last again.
fn in_turn(replies: impl Fn() -> Vec<Reply> + Send + Sync + 'static) -> WebServer {
    let calls = AtomicUsize::new(0);
    WebServer::start(move |_| {
        replies().into_iter().take(calls.fetch_add(1, Ordering::SeqCst) + 1).next_back().unwrap()
    })
}

#[test]
fn every_kind_of_paging_reads_every_item_once() {
    let server = WebServer::start(|call: &Call| {
        let number = |text: Option<String>| text.and_then(|text| text.parse::<usize>().ok());
        let start = number(call.parameter("at")).or(number(call.parameter("page")).map(|page| page * 2));
        let start = start.or(call.json()["after"].as_u64().map(|at| at as usize)).unwrap_or(0);
        let items: Json = (start..5).take(2).map(|id| json!({"id": id, "cursor": id + 1})).collect();
        let next = Some(start + 2).filter(|&next| next < 5);
        let link =
            next.map(|at| format!(r#"<?at=0>; rel="first", <?at={at}>; title="a, b"; rel="last next""#));
        let body = json!({"data": items, "@odata.next": next.map(|at| format!("things?at={at}")), "after": next, "more": next.is_some()});
        Reply::ok(body).with_header("Link", &link.unwrap_or_default())
    });
    for (call, page, calls) in [
        ("get: /things", r#"{next_url: "$['@odata.next']"}"#, 3),
        ("get: /things", "link_header", 3),
        ("get: /things", "{cursor: $.after, param: at}", 3),
        ("get: /things", r#"{cursor: "$.data[-1].cursor", param: at, more: $.more}"#, 3),
        (r#"post: /things, body: {after: "{page}"}"#, "{cursor: $.after}", 3),
        ("get: /things?size=9", "{offset: at}", 4),
        ("get: /things", "{number: page, first: 0, more: $.more}", 3),
    ] {
        let items =
            read(&*Place::default().http(&server.url, "", &format!("{call}, items: $.data, page: {page}")))
                .unwrap();
        assert_eq!(
            items.iter().map(|item| item["id"].clone()).collect::<Vec<_>>(),
            [0, 1, 2, 3, 4],
            "{page}"
        );
        assert_eq!(server.take_calls().len(), calls, "{page}");
    }
}

#[test]
fn an_answer_that_is_endless_huge_or_not_what_the_model_says_is_cut_off_with_its_cause() {
    let other = WebServer::start(|_| Reply::ok(json!({"items": []})));
    let elsewhere = other.url.clone();
    let server = WebServer::start(move |call| match call.path() {
        "/endless" => Reply::Endless,
        "/html" => Reply::new(200, "<html>Sign in</html>"),
        "/deep" => Reply::new(200, "[".repeat(50_000)),
        "/other" => Reply::ok(json!({"results": []})),
        "/same" => Reply::ok(json!({"items": [{"id": 1}], "next": format!("/same?{}", call.target.len())})),
        "/empty" => Reply::ok(json!({"items": [], "next": format!("/empty?{}", call.target.len())})),
        "/away" => Reply::ok(json!({"items": [], "next": elsewhere})),
        "/moved" => Reply::new(302, "").with_header("Location", &elsewhere),
        _ => Reply::new(404, ""),
    });
    for (path, words) in [
        ("endless", "over the limit response_bytes (100000)"),
        ("html", "<html>Sign in</html>, which is not JSON"),
        ("deep", "recursion limit"),
        ("other", "no list at $.items. Set items to where the list is. The answer's keys are: results"),
        ("same", "repeats an earlier page"),
        ("empty", "would never end"),
        ("away", "another origin"),
        ("moved", "redirects (302)"),
        ("wrong", "GET /wrong: it answered 404. Check base_url and the path"),
    ] {
        let with = format!("get: /{path}, items: $.items, page: {{next_url: $.next}}");
        assert_says(read(&*Place::default().http(&server.url, "response_bytes: 100000", &with)), &[words]);
    }
    assert!(other.take_calls().is_empty());
}

#[test]
fn a_create_is_repeated_only_after_an_answer_that_says_it_was_not_made() {
    let throttled = "throttled: status == 403 && body.code == 'LIMIT', attempts: 3";
    for (status, body, calls, is_done) in
        [(429, "", 2, true), (403, r#"{"code": "LIMIT"}"#, 2, true), (503, "", 1, false), (422, "", 1, false)]
    {
        let server = in_turn(move || {
            vec![Reply::new(status, body).with_header("Retry-After", "0"), Reply::ok(json!({"id": 1}))]
        });
        let result = Place::default()
            .http(&server.url, throttled, CALLS)
            .write(&[&write(Change::Create, "k", json!({}))])
            .remove(0);
        assert_eq!((server.take_calls().len(), result.is_ok()), (calls, is_done), "{status}");
    }
}

#[test]
fn a_write_that_may_have_been_made_is_never_reported_as_unsent() {
    let server = in_turn(|| vec![Reply::Lost, Reply::new(401, "")]);
    let result = Place::default().http(&server.url, "", CALLS).write(&[&write(
        Change::Update("1".into()),
        "k",
        json!({}),
    )]);
    assert!(matches!(result[..], [Err(Fault::Unanswered(UnansweredCause::Lost, _))]), "{result:?}");
}

#[test]
fn no_more_is_sent_after_a_401_a_long_wait_a_spent_budget_or_ten_silences() {
    for (status, settings, calls, words) in [
        (401, "", 1, "Check the connection's auth"),
        (429, "", 1, "being throttled"),
        (201, "daily_calls: 3", 3, "3 daily_calls are spent"),
        (500, "", 10, "10 calls running had no good answer"),
    ] {
        let server = WebServer::start(move |_| {
            Reply::new(status, r#"{"id": 1}"#).with_header("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT")
        });
        let create = write(Change::Create, "k", json!({}));
        let last = Place::default().http(&server.url, settings, CALLS).write(&[&create; 12]).remove(11);
        assert!(
            matches!(&last, Err(fault) if fault.stops_the_flow() && fault.to_string().contains(words)),
            "{last:?}"
        );
        assert_eq!(server.take_calls().len(), calls);
    }
}

#[test]
fn as_many_writes_run_at_once_as_the_connection_allows_and_no_more() {
    let (gate, busy, most) = (Barrier::new(4), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let server = WebServer::start(move |call| {
        seen.fetch_max(busy.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        gate.wait();
        busy.fetch_sub(1, Ordering::SeqCst);
        Reply::ok(json!({"id": call.json()["n"]}))
    });
    let creates: Vec<_> = (0..12).map(|n| write(Change::Create, "k", json!({"n": n}))).collect();
    let results = Place::default()
        .http(&server.url, "concurrency: 4", CALLS)
        .write(&creates.iter().collect::<Vec<_>>());
    assert!(
        results
            .into_iter()
            .zip(0..)
            .all(|(result, n): (_, u8)| result.unwrap().id == Some(n.to_string().into()))
    );
    assert_eq!(most.load(Ordering::SeqCst), 4);
}

#[test]
fn bodies_are_shaped_as_the_api_wants_them() {
    let server = WebServer::start(|_| {
        Reply::ok(json!({"id": 7, "credit": 5, "address": {"city": "Lima", "zip": "1"}}))
    });
    let payload = json!({"name": null, "address": {"city": "São & Co"}});
    for (settings, with, expected) in [
        (
            "encoding: form",
            r#"update: "POST /t/{id}""#,
            "POST /t/7 name=&address%5Bcity%5D=S%C3%A3o%20%26%20Co",
        ),
        (
            "clear_with: ''",
            r#"update: "PATCH /t/{id}", envelope: t"#,
            r#"PATCH /t/7 {"t":{"name":"","address":{"city":"São & Co"}}}"#,
        ),
        ("", "upsert: POST /t", r#"POST /t {"name":null,"address":{"city":"São & Co"},"id":"7"}"#),
        (
            "",
            r#"upsert: POST /t, merge: "GET /t/{id}""#,
            r#"POST /t {"id":7,"credit":5,"address":{"city":"São & Co","zip":"1"},"name":null}"#,
        ),
        (
            "",
            r#"update: {call: POST /q, body: {q: "m{t{id}}", of: "{id}", at: "{address.city}"}}"#,
            r#"POST /q {"q":"m{t{id}}","of":"7","at":"São & Co"}"#,
        ),
    ] {
        let connector = Place::default().http(&server.url, settings, &format!("get: /t, {with}"));
        connector.write(&[&write(Change::Update("7".into()), "k", payload.clone())]).remove(0).unwrap();
        assert_eq!(server.take_writes(), [expected]);
    }
}

#[test]
fn a_new_id_is_taken_from_a_header() {
    for (header, value) in [
        ("Location", "https://x.example/customer/a%2F7?x=1"),
        ("OData-EntityId", "https://x.example/accounts(a%2F7)"),
    ] {
        let server = WebServer::start(move |_| Reply::new(204, "").with_header(header, value));
        let connector = Place::default().http(&server.url, "", &format!("{CALLS}, id_header: {header}"));
        assert_eq!(
            connector.write(&[&write(Change::Create, "k", json!({}))]).remove(0).unwrap().id,
            Some("a/7".into())
        );
    }
}

#[test]
fn in_a_batch_each_item_has_its_own_result_even_if_the_whole_is_refused() {
    let server = WebServer::start(|call| {
        let items = call.json()["all"].as_array().unwrap().clone();
        let result = |item: &Json| json!({"id": item["n"], "errors": if item["n"] == 1 { json!(["taken"]) } else { json!([]) }});
        if items.iter().any(|item| item["n"] == 4) {
            Reply::new(400, "four")
        } else {
            Reply::ok(items.iter().map(result).collect())
        }
    });
    let with = r#"get: /t, create: {call: POST /t, error: $.errors, batch: {size: 3, atomic: true, body: {all: "{items}"}}}"#;
    let creates = [0, 1, 2, 3, 4].map(|n| write(Change::Create, "k", json!({"n": n})));
    let results = Place::default().http(&server.url, "", with).write(&creates.each_ref());
    let told: Vec<_> = results
        .into_iter()
        .map(|result| result.map_or_else(|fault| fault.to_string(), |made| made.id.unwrap().to_string()))
        .collect();
    assert_eq!(
        told,
        ["0", r#"it: POST /t: it answered ["taken"]"#, "2", "3", "it: POST /t: it answered 400 four"]
    );
}

#[test]
fn what_a_refused_batch_made_before_it_was_refused_is_not_made_again() {
    let server = WebServer::start(|call| match call.parameter("key").as_deref() {
        Some(key) => Reply::ok(if key == "a" { json!([{"id": 7}]) } else { json!([]) }),
        None => Reply::new(422, ""),
    });
    let with =
        r#"get: /t, key_field: key, find: {get: "/t?key={key}"}, create: {call: POST /t, batch: {size: 2}}"#;
    let creates = ["a", "b"].map(|key| write(Change::Create, key, json!({"key": key})));
    let results = Place::default().http(&server.url, "", with).write(&creates.each_ref());
    assert_eq!(results[0].as_ref().unwrap().id, Some("7".into()));
    assert_eq!(server.take_writes()[1..], [r#"POST /t [{"key":"b"}]"#]);
}

#[test]
fn a_value_cannot_change_where_a_call_goes_or_what_it_asks() {
    let server = WebServer::start(|_| Reply::ok(json!([])));
    let with = format!(r#"{CALLS}, key_field: key, find: {{get: "/q?where=key='{{key}}'"}}"#);
    let open = |settings| Place::default().http(&format!("{}/api?v=2", server.url), settings, &with);
    assert_says(
        open("").write(&[&write(Change::Update("..".into()), "k", json!({}))]).remove(0),
        &["cannot stand in a path"],
    );
    let create = write(Change::Create, "x' or '1", json!({}));
    assert_says(open("").find(&[&create]).remove(0), &["quote_escape"]);
    for (settings, expected) in
        [("quote_escape: double", "key='x'' or ''1'"), ("quote_escape: backslash", r"key='x\' or \'1'")]
    {
        open(settings).find(&[&create]).remove(0).unwrap();
        let [call] = &server.take_calls()[..] else { panic!("not one call") };
        assert_eq!(
            (call.path(), call.parameter("v").unwrap().as_str(), call.parameter("where").unwrap().as_str()),
            ("/api/q", "2", expected)
        );
    }
}

#[test]
fn a_webhook_that_is_sent_is_taken_by_a_holder_of_the_same_secret_and_by_nobody_else() {
    let server = WebServer::start(|_| Reply::new(204, ""));
    let (connection, webhook) =
        (format!("{{http: {{base_url: '{}'}}}}", server.url), r#"webhook: {secret: "${KEY}""#);
    let sender =
        endpoint(&connection, &format!("{webhook}, path: /in}}"), "channel: full, contributes: false");
    let sender = Place::with([("KEY", "whsec_c2VjcmV0LW9uZQ==")])
        .try_open("".as_ref(), &sender, Needs::default())
        .unwrap();
    assert_eq!(
        sender.write(&[&write(Change::Create, "k", json!({"id": 1}))]).remove(0).unwrap().id,
        Some("k".into())
    );

    let (call, receiver) =
        (server.take_calls().remove(0), endpoint(&connection, &format!("{webhook}, items: $.data}}"), ""));
    let take = |secret: &'static str, body: &str, timestamp: Option<&str>| {
        let header = |name: &str| {
            timestamp.filter(|_| name == "webhook-timestamp").or(call.header(name)).map(String::from)
        };
        take_webhook(
            (&receiver, receiver.webhook().unwrap()),
            Arc::new(move |_| Some(secret.into())),
            &header,
            body.as_bytes(),
        )
    };
    assert_eq!((call.path(), call.header("webhook-id")), ("/in", Some("once-1")));
    assert_eq!(take("whsec_c2VjcmV0LW9uZQ==", &call.body, None), Ok(vec![json!({"id": 1})]));
    for refused in [
        take("whsec_c2VjcmV0LXR3bw==", &call.body, None),
        take("whsec_c2VjcmV0LW9uZQ==", &call.body.replace('1', "2"), None),
        take("whsec_c2VjcmV0LW9uZQ==", &call.body, Some("1700000000")),
    ] {
        assert!(matches!(refused, Err(WebhookError::Unsigned(_))), "{refused:?}");
    }
}
