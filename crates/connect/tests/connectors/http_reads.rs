//! What the answers to HTTP reads, look-ups and rereads prove.

use std::ops::ControlFlow;

use crosstie_connect::{Change, Fault, ReadSummary, Row};
use crosstie_testkit::{Reply, WebServer};
use serde_json::{Value as Json, json};

use crate::support::{Place, assert_says, read, write};

fn items(count: usize) -> Json {
    (0..count).map(|id| json!({"id": id, "next_url": "of the item"})).collect()
}

/// With the number of items.
fn summary(server: &WebServer, with: &str) -> (usize, ReadSummary) {
    let mut count = 0;
    let summary =
        Place::default().http(&server.url, "", &format!("items: $.items, {with}")).read(None, &mut |_| {
            count += 1;
            ControlFlow::Continue(())
        });
    (count, summary.unwrap())
}

fn one_page(count: usize, mut rest: Json) -> WebServer {
    rest["items"] = items(count);
    WebServer::start(move |_| Reply::ok(rest.clone()))
}

const BY_URL: &str = "get: /t, page: {next_url: $.next}";
const BY_CURSOR: &str = "get: /t, page: {cursor: $.meta.position, param: at}";

#[test]
fn a_read_that_may_have_more_pages_says_why() {
    for (with, count, rest, words) in [
        (BY_URL, 2, json!({"links": {"next": "/t?p=2"}}), "at $.links.next, and there is nothing at $.next"),
        (BY_URL, 0, json!({"links": [{"rel": "next", "href": "/t?p=2"}]}), "at $.links[0].href"),
        (BY_URL, 2, json!({"next": {"href": "/t?p=2"}}), "something other than one URL"),
        (BY_URL, 2, json!({"weiter": "/t?p=2"}), "at $.weiter"),
        ("get: /t, total: $.all", 2, json!({"all": 3}), "after 2 of its 3 items"),
        (BY_URL, 2, json!({"has_more": true}), "says at $.has_more"),
        (BY_URL, 2, json!({"total": 3}), "2 items of the 3"),
        (BY_URL, 2, json!({"per_page": 2}), "look like a full page"),
        (BY_URL, 100, json!({}), "look like a full page"),
        (BY_CURSOR, 2, json!({"meta": {"postiion": "x"}}), "at $.meta.postiion"),
        (BY_CURSOR, 2, json!({"after": 7}), "Check cursor"),
        ("get: /t, page: {cursor: '$.items[-1].di', param: at}", 2, json!({}), "last item has nothing"),
        ("get: '/t?limit=3', page: link_header", 3, json!({}), "look like a full page"),
        ("post: /t, body: {paging: {pageSize: 3}}", 3, json!({}), "Add page"),
        ("get: /t", 2, json!({"@odata.nextLink": "/t?p=2"}), "Add page"),
        ("get: /t", 2, json!({"errors": [{"message": "one shard is down"}]}), "lists errors"),
        ("get: /t, total: $.cuont", 2, json!({"count": 2}), "Check total"),
    ] {
        let (read, summary) = summary(&one_page(count, rest), with);
        assert_eq!(read, count, "what it brought is kept");
        assert!(
            summary.cut_short.as_ref().is_some_and(|cause| cause.contains(words)),
            "{words}: {summary:?}"
        );
    }
}

#[test]
fn a_list_that_fits_on_one_page_is_whole() {
    for (with, count, rest) in [
        (BY_URL, 0, json!({})),
        (BY_URL, 3, json!({"href": "/t?p=1", "links": {"self": "/t?p=1", "last": "/t?p=1"}})),
        (BY_URL, 3, json!({"previous": "/t?p=0", "nextSyncToken": "x", "next_invoice_date": "2025-01-01"})),
        (BY_URL, 3, json!({"cursors": {"after": "x"}, "count": 3})),
        (BY_URL, 100, json!({"next": null})),
        (BY_URL, 100, json!({"total": 100})),
        (BY_URL, 100, json!({"done": true})),
        (BY_CURSOR, 100, json!({"meta": null})),
        (BY_CURSOR, 100, json!({"meta": {"position": false}})),
        ("get: '/t?limit=4', page: link_header", 3, json!({})),
        ("get: /t", 100, json!({"total": 1999})),
    ] {
        let server = one_page(count, rest.clone());
        assert_eq!(summary(&server, with), (count, ReadSummary::default()), "{rest}");
        assert_eq!(server.take_calls().len(), 1);
    }
}

#[test]
fn a_list_that_just_fills_its_page_is_told_from_a_misspelt_key_by_a_smaller_page() {
    let server = WebServer::start(|call| match call.parameter("limit").unwrap().parse().unwrap() {
        3 => Reply::ok(json!({"items": items(3)})),
        fewer => Reply::ok(json!({"items": items(fewer), "onward": "/t?p=2"})),
    });
    let cut_short =
        |key: &str| summary(&server, &format!("get: '/t?limit=3', page: {{next_url: {key}}}")).1.cut_short;
    assert_eq!(cut_short("onward"), None);
    assert!(cut_short("forward").is_some());
}

#[test]
fn paging_from_the_last_id_on_reports_the_first_total_and_splices_only_digits() {
    let server = WebServer::start(|call| match call.json()["q"].as_str().unwrap() {
        "id > 0" => Reply::ok(json!({"items": [{"id": "4"}, {"id": "9"}], "counts": [{"all": "2"}]})),
        "id > 1" => Reply::ok(json!({"items": [{"id": "1 OR 1=1"}]})),
        _ => Reply::ok(json!({"items": [], "counts": [{"all": "0"}]})),
    });
    let with = |first: u8| {
        format!(
            "post: /t, body: {{q: 'id > {{page:digits}}'}}, total: 'counts[*].all', page: {{cursor: 'items[*].id', first: {first}}}"
        )
    };
    assert_eq!(summary(&server, &with(0)), (2, ReadSummary { total: Some(2), ..ReadSummary::default() }));
    assert_eq!(server.take_writes()[1], r#"POST /t {"q":"id > 9"}"#);
    assert_says(
        read(&*Place::default().http(&server.url, "", &format!("items: items, {}", with(1)))),
        &["not a whole number"],
    );
}

#[test]
fn a_link_header_is_followed_whatever_its_titles_hold_or_else_reported() {
    for (link, count, is_whole) in [
        (r#"</t?p=ä>; rel="next"; title="Nächste""#, 3, true),
        (r#"</t>; title="a \"<b>\"; rel=next, c"; rel=first, </t?p=ä>; REL=next"#, 3, true),
        (r#"</t>; rel="first last""#, 2, true),
        (r#"/t?p=ä; rel="next""#, 2, false),
        (r#"</t?p=ä>; rel="next"#, 2, false),
    ] {
        let server = WebServer::start(move |call| match call.parameter("p").as_deref() {
            Some("ä") => Reply::ok(json!({"items": [{"id": 9}]})),
            _ => Reply::ok(json!({"items": items(2)})).with_header("Link", link),
        });
        let (read, summary) = summary(&server, "get: /t, page: link_header");
        assert_eq!((read, summary.cut_short.is_none()), (count, is_whole), "{link}");
    }
}

#[test]
fn a_look_up_that_may_be_cut_short_never_says_that_there_is_none() {
    let server = WebServer::start(|call| match (call.path(), call.parameter("at").as_deref()) {
        ("/html", _) => Reply::new(404, "<html>Not Found</html>"),
        (_, Some("2")) => Reply::ok(json!({"items": []})),
        ("/repeats", _) => Reply::ok(json!({"items": [{"id": 1, "key": "a"}, {"id": 1, "key": "a"}]})),
        ("/counts", _) => Reply::ok(json!({"items": [{"id": 1, "key": "a"}], "all": 2})),
        _ => Reply::ok(json!({"items": [{"id": 1, "key": "a"}], "next": "/t?p=2"})),
    });
    let [a, b] = ["a", "b"].map(|key| write(Change::Create, key, json!({})));
    let find = |look_up: &str| {
        Place::default().http(&server.url, "", &format!("get: /t, key_field: key, {look_up}")).find(&[&a, &b])
    };
    for (look_up, words) in [
        ("find: {get: '/t?key={key}', items: items}", "Add page"),
        ("list: {get: /t, items: items, page: {next_url: nxt}}", "Check next_url"),
        ("list: {get: /counts, items: items, total: all}", "1 of its 2"),
        ("list: {get: /repeats, items: items, page: {offset: at}}", "may skip another"),
    ] {
        let mut found = find(look_up);
        assert_says(found.remove(1), &[words]);
        assert_eq!(found, [Ok(Some(vec![json!({"id": 1, "key": "a"})]))], "what it did find counts");
    }
    assert_says(find("find: {get: '/html?key={key}'}").remove(0), &["404", "Check base_url"]);
}

fn get(server: &WebServer, reread: &str) -> Result<Option<Row>, Fault> {
    let connector = Place::default().http(&server.url, "", &format!("get: /t, reread: {reread}"));
    connector.get(&[&write(Change::Delete("7".into()), "k", Json::Null)]).remove(0)
}

#[test]
fn a_record_is_gone_only_if_the_answer_can_mean_that() {
    let (by_path, by_query) = ("'GET /t/{id}'", "{call: POST /q, body: {id: '{id}'}, answer: 'rows[*]'}");
    let by_graph = "{call: POST /q, body: {id: '{id}'}, answer: data.thing}";
    for (reread, status, body, is_gone) in [
        (by_path, 404, r#"{"error": "no such thing"}"#, true),
        (by_path, 410, "", true),
        (by_query, 200, r#"{"rows": []}"#, true),
        (by_graph, 200, r#"{"data": {"thing": null}}"#, true),
        (by_path, 404, "<!DOCTYPE html><p>Cannot GET", false),
        (by_path, 404, r#"{"message": "Route GET:/t/7 not found"}"#, false),
        (by_path, 200, "", false),
        (by_path, 200, "{}", false),
        (by_path, 200, r#"{"error": "try later"}"#, false),
        (by_query, 404, "{}", false),
        (by_query, 200, r#"{"records": []}"#, false),
        (by_query, 200, r#"{"rows": [{"id": 1}, {"id": 2}]}"#, false),
        (by_graph, 200, r#"{"data": {"thing": null}, "errors": [{"message": "access denied"}]}"#, false),
    ] {
        let row = get(&WebServer::start(move |_| Reply::new(status, body)), reread);
        assert_eq!(row.ok(), is_gone.then_some(None), "{status} {body}");
    }
}

#[test]
fn a_reread_that_misses_what_the_read_has_just_shown_proves_nothing() {
    let server = WebServer::start(|call| match call.path() {
        "/t" => Reply::ok(items(2)),
        "/t/1" => Reply::ok(json!({"id": 1})),
        _ => Reply::new(404, "{}"),
    });
    let after_reading = |path: &str| {
        let connector =
            Place::default().http(&server.url, "", &format!("get: /t, reread: 'GET {path}/{{id}}'"));
        read(&*connector).unwrap();
        connector.get(&[&write(Change::Delete("7".into()), "k", Json::Null)]).remove(0)
    };
    assert_eq!(after_reading("/t"), Ok(None));
    assert_says(after_reading("/wrong"), &["finds none of the records", "Check reread"]);
}

#[test]
fn a_merged_record_is_answered_for_by_its_survivor() {
    let server = WebServer::start(|call| match call.path() {
        "/moved/7" => Reply::new(301, "").with_header("Location", "/t/9"),
        "/astray/7" => Reply::new(301, "").with_header("Location", "/nowhere"),
        "/nowhere" => Reply::new(404, ""),
        _ => Reply::ok(json!({"id": 9})),
    });
    for reread in ["'GET /t/{id}'", "'GET /moved/{id}'"] {
        assert_eq!(get(&server, reread).unwrap().unwrap().fields, json!({"id": 9}));
    }
    assert_says(get(&server, "'GET /astray/{id}'"), &["404"]);
}

#[test]
fn a_post_with_no_body_says_that_its_length_is_zero() {
    let server = WebServer::start(|_| Reply::ok(json!([])));
    read(&*Place::default().http(&server.url, "", "post: /search")).unwrap();
    assert_eq!(server.take_calls()[0].header("content-length"), Some("0"));
}
