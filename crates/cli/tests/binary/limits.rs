//! No input can sink the server. Each test runs it under a cap on memory, and looks at the most that it took.
#![cfg(target_os = "linux")]

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use rusqlite::Connection;
use serde_json::{Value as Json, json};

use crate::support::*;

const CAP_IN_KIB: usize = 4 << 20;

struct Capped {
    node: Node,
    project: Project,
}

fn model(rules: &str) -> String {
    format!(
        "domains:
  people:
    fields: {{name: text, email: text, scores: {{type: integer, list: true}}}}
    match: {rules}
    sources: {{crm: {{multiple_links: true}}, erp: {{channel: changed}}}}"
    )
}

impl Capped {
    fn with(model: &str, flags: &str) -> Self {
        let project = Project::empty();
        project.write("crosstie.yaml", model);
        project.run("apply");
        let script = format!("ulimit -v {CAP_IN_KIB} && exec \"$0\" serve --listen 127.0.0.1:0 {flags}");
        let node = project.start(project.program("/bin/sh", ["-c", &script, env!("CARGO_BIN_EXE_crosstie")]));
        Self { node, project }
    }

    fn ok(&self, route: &str, body: impl ToString) -> Json {
        self.node.client.ok(route, body)
    }

    /// Sends numbered entities, and waits for them.
    fn send(&self, source: &str, numbers: std::ops::Range<usize>, fields: impl Fn(usize) -> Json) {
        let entity = |number| {
            let mut entity = fields(number);
            entity["id"] = json!(number);
            entity
        };
        self.ok(&format!("POST S/{source}/batches"), numbers.map(entity).collect::<Json>());
        self.ok("GET R/status?wait=true", "");
    }

    /// Opens a connection, and sends this much of a request.
    fn begin(&self, start: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.node.client.0.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        stream
    }

    fn peak_mib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.node.process.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap()
            >> 10
    }

    #[track_caller]
    fn assert_is_up_and_under(&self, mebibytes: usize) {
        self.ok("GET /health", "");
        assert!(self.peak_mib() < mebibytes, "it took {} MiB", self.peak_mib());
    }
}

fn status_on(stream: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

fn filtered(filter: &str) -> String {
    format!("D/records?filter={}", filter.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>())
}

#[test]
fn a_filter_has_a_budget_and_ends_when_its_client_leaves() {
    let hub = Capped::with(&model("[]"), "");
    hub.send("crm", 0..500, |_| json!({"name": "a".repeat(200), "scores": Vec::from_iter(0..110)}));
    let growing = format!("name{} == 'b'", format!(".replace('a', '{}')", "a".repeat(100)).repeat(5));
    let pattern =
        format!(r"name.matches('a'{}.replace('a', r'\pL'))", ".replace('a', 'aaaaaaaaaa')".repeat(6));
    let folding = format!(r"name.matches(r'{}')", r"(?i:[\S])".repeat(300));
    for filter in
        [&growing, &pattern, &folding, "scores.all(a, scores.all(b, scores.all(c, a + b + c >= 0)))"]
    {
        let (status, problem) =
            hub.node.client.try_call(&format!("GET {}", filtered(filter)), &[], "").unwrap();
        assert_eq!(status, 422);
        assert_says(problem["detail"].as_str().unwrap(), &["over the limit", "steps"]);
    }

    let slow = filtered("scores.exists(a, scores.exists(b, a + b < 0))");
    let page = hub.ok(&format!("GET {slow}"), "");
    assert!(page["items"] == json!([]) && page["next"].is_string(), "a page ends once it has cost enough");
    let request = format!(
        "GET /v1/repos/main/domains/people{} HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n\r\n",
        &slow[1..]
    );
    let clients: Vec<_> = (0..200).map(|_| hub.begin(&request)).collect();
    hub.ok("GET R/status", "");
    drop(clients);
    // It would wait for all of those, and far longer than a client does.
    hub.ok(&format!("GET {}", filtered("name == 'b'")), "");
    hub.assert_is_up_and_under(250);
}

#[test]
fn an_entry_keeps_a_few_of_very_many_candidates_and_a_plan_warns_of_them() {
    let hub = Capped::with(&model("[]"), "");
    hub.send("crm", 0..10_000, |_| json!({"email": "same@x"}));
    let plan = hub.ok("PUT R/model", model("[[email]]"));
    assert_says(plan["warnings"][0].as_str().unwrap(), &["10000 records", "`same@x`", "placeholders"]);
    hub.send("erp", 0..500, |_| json!({"email": "same@x"}));
    let entry = &hub.ok("GET D/quarantine", "")["items"][0];
    assert_eq!(
        (entry["candidates"].as_array().unwrap().len(), &entry["more_candidates"]),
        (20, &json!(9980))
    );
    hub.assert_is_up_and_under(300);
    hub.project.run("verify");
}

#[test]
fn past_a_thousand_links_on_one_record_entities_wait() {
    let hub = Capped::with(&model("[[email]]"), "");
    hub.send("crm", 0..4000, |_| json!({"email": "same@x"}));
    assert_eq!(hub.ok("GET D/records", "")["items"][0]["links"].as_array().unwrap().len(), 1000);
    assert_says(hub.ok("GET D/quarantine", "")["items"][0]["message"].as_str().unwrap(), &["limit of 1000"]);
    hub.assert_is_up_and_under(300);
}

#[test]
fn a_rule_with_only_a_similarity_finds_its_record_among_many() {
    let hub = Capped::with(&model("[[{field: name, similar: jaro_winkler, at_least: 0.95}]]"), "");
    let name = |number| {
        let mut random = fastrand::Rng::with_seed(number as u64);
        String::from_iter((0..16).map(|_| random.lowercase()))
    };
    hub.send("crm", 0..5000, |number| json!({"name": name(number)}));
    hub.send("erp", 0..500, |number| json!({"name": name(number * 10) + "x"}));
    assert_eq!(hub.ok("GET R/status", "")["domains"]["people"]["records"], 5000);
    assert_eq!(hub.ok("GET S/erp/entities/499", "")["links"][0]["entity_id"], "4990");
    hub.assert_is_up_and_under(300);
    hub.project.run("verify");
}

#[test]
fn connections_with_half_a_header_cost_little_make_way_and_are_closed() {
    let hub = Capped::with(&model("[]"), "--connections 500");
    let before = hub.peak_mib();
    let silent: Vec<_> = (0..600).map(|_| hub.begin("GET /health HTTP/1.1\r\nHost: x\r\n")).collect();
    hub.assert_is_up_and_under(before + 30);
    for mut stream in silent {
        let ended = stream.read_to_end(&mut Vec::new());
        assert!(
            ended.as_ref().err().is_none_or(|error| error.kind() == std::io::ErrorKind::ConnectionReset),
            "{ended:?}"
        );
    }
}

#[test]
fn stalled_uploads_share_one_budget_and_lose_their_place() {
    let (hub, part) = (Capped::with(&model("[]"), ""), vec![b' '; 60 << 20]);
    let start = format!(
        "POST /v1/repos/main/domains/people/sources/crm/batches HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
        62 << 20
    );
    thread::scope(|scope| {
        for _ in 0..47 {
            scope.spawn(|| {
                let mut stream = hub.begin(&start);
                stream.write_all(&part).unwrap();
                assert_eq!(status_on(&mut stream), 408);
            });
        }
        hub.send("crm", 0..1, |_| json!({"name": "Ada"}));
    });
    hub.assert_is_up_and_under(700);
}

#[test]
fn bodies_of_very_many_small_values_are_read_in_turn_and_refused() {
    let hub = Capped::with(&model("[]"), "");
    let entity = format!(r#"{{"id": 1, "scores": [{}1]}}"#, "1,".repeat(500_000));
    let body = format!("[{}]", vec![entity; 64].join(","));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let (status, problem) = hub.node.client.try_call("POST S/crm/batches", &[], &body).unwrap();
                assert_eq!(status, 413);
                assert_says(problem["detail"].as_str().unwrap(), &["body_values"]);
            });
        }
    });
    hub.assert_is_up_and_under(1400);
}

#[test]
fn a_delivery_and_a_page_are_limited_in_bytes() {
    let hub = Capped::with(&model("[]"), "");
    hub.send("crm", 0..400, |number| json!({"name": format!("{number:04}").repeat(25_000)}));
    let page = hub.ok("GET D/records?limit=1000", "");
    assert!(page["items"].as_array().unwrap().len() < 100 && page["next"].is_string());
    let sizes = std::iter::from_fn(|| {
        let fetched = hub.ok("POST S/erp/channel/fetch?limit=10000", "");
        hub.ok("POST S/erp/channel/ack", json!({"delivery": fetched["delivery"].as_str()?}));
        fetched["requests"].as_array().map(Vec::len)
    });
    assert_eq!(Vec::from_iter(sizes), [167, 167, 66]);

    let request = format!(
        "GET /v1/repos/main/domains/people/records HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    );
    let mut idle: Vec<_> = (0..60).map(|_| hub.begin(&request)).collect();
    let statuses = Vec::from_iter(idle.iter_mut().map(status_on));
    assert!(statuses.contains(&200) && statuses.contains(&503), "answers that nobody takes share one budget");
    hub.assert_is_up_and_under(900);
}

#[test]
fn a_large_answer_arrives_whole_though_its_request_had_a_body_that_nothing_read() {
    let hub = Capped::with(&model("[]"), "");
    hub.send("crm", 0..100, |number| json!({"name": format!("{number:04}").repeat(25_000)}));
    let mut stream = hub.begin(&format!(
        "POST /v1/repos/main/domains/people/sources/erp/channel/fetch HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n\
         Content-Length: 2\r\n\r\n"
    ));
    assert_eq!(status_on(&mut stream), 200);
    stream.write_all(b"{}").unwrap();
    let mut rest = String::new();
    stream.read_to_string(&mut rest).unwrap();
    let delivery: Json = rest.split_once("\r\n\r\n").unwrap().1.parse().unwrap();
    assert_eq!(delivery["requests"].as_array().unwrap().len(), 100);
}

#[test]
fn a_sync_of_unchanged_rows_stores_only_its_counts() {
    let flow = "connections: {crm: {sql: {url: 'sqlite:crm.db'}}}
flows: {crm: {domain: people, fields: {name: name}, with: {connection: crm, table: person}}}";
    let hub = Capped::with(&format!("{}\n{flow}", model("[]")), "");
    let database = |file| Connection::open(hub.project.path(file)).unwrap();
    let fill = "CREATE TABLE person AS WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 5000)
        SELECT id, 'name ' || id AS name FROM n";
    database("crm.db").execute_batch(fill).unwrap();
    let stored_after = |runs| {
        (0..runs).for_each(|_| assert_eq!(hub.ok("POST R/flows/crm/run?wait=true", "")["read"], 5000));
        let pages = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count";
        let pages: i64 = database("crosstie.db").query_row(pages, [], |row| row.get(0)).unwrap();
        (pages, hub.ok("GET R/batches", "")["items"].as_array().unwrap().len())
    };
    let (before, after) = (stored_after(2), stored_after(8));
    assert!(after.0 - before.0 <= 2 && after.1 == before.1, "{before:?}, then {after:?}");
    hub.assert_is_up_and_under(250);
}

#[test]
fn large_records_after_small_ones_are_read_a_few_at_a_time() {
    let hub = Capped::with(&model("[]"), "");
    let row = |number: usize| format!("{number},{}\n", "a".repeat(if number < 40 { 1 } else { 900_000 }));
    hub.project.write("people.csv", &format!("id,name\n{}", String::from_iter((0..240).map(row))));
    hub.project.run("load people crm people.csv");
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| hub.ok("GET D/records?limit=1000", ""));
        }
    });
    hub.assert_is_up_and_under(800);
}
