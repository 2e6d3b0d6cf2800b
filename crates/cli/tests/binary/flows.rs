//! `sync`, `flows`, `xref`, and flows under `serve`.

use std::{
    collections::BTreeSet,
    process::{Child, Stdio},
    sync::{Arc, Mutex, mpsc},
    thread::sleep,
    time::Duration,
};

use crosstie_testkit::{Reply, RestSystem, lose_answer};
use fastrand::Rng;
use ring::hmac;
use serde_json::{Value as Json, json};

use crate::support::{Project, assert_says, eventually};

const BY_KEY: &str = r#"key_field: key, find: {get: "/$KIND?key={key}", items: $.items}"#;

struct Systems {
    shop: RestSystem,
    erp: RestSystem,
}

impl Systems {
    /// `$READ(kind)` and `$WRITE(kind)` stand for a collection's usual calls.
    fn deploy(project: &Project, model: &str) -> Self {
        let systems = Self { shop: RestSystem::start(), erp: RestSystem::start() };
        let connection =
            |system: &RestSystem| format!("{{http: {{base_url: '{}', concurrency: 3}}}}", system.url());
        let mut model = format!(
            "connections: {{shop: {}, erp: {}, ledger: {{sql: {{url: 'sqlite:ledger.db'}}}}}}\n{model}",
            connection(&systems.shop),
            connection(&systems.erp)
        );
        for kind in ["people", "orders", "items"] {
            let calls = r#"create: POST /$KIND, update: "PATCH /$KIND/{id}", delete: "DELETE /$KIND/{id}""#;
            model = model
                .replace(&format!("$READ({kind})"), "get: /$KIND, items: $.items, page: {next_url: $.next}")
                .replace(&format!("$WRITE({kind})"), calls)
                .replace(&format!("$KEY({kind})"), BY_KEY)
                .replace("$KIND", kind);
        }
        project.write("crosstie.yaml", &model);
        project.run("apply --allow-data-loss");
        systems
    }
}

const ORDERS: &str = "
flows:
  orders:
    from: {connection: shop, $READ(orders)}
    to: {connection: erp, $WRITE(orders)}
    cross_references: [{type: order}]
";

#[test]
fn an_update_that_follows_one_whose_run_was_killed_is_to_be_sent_again() {
    let project = Project::empty();
    let Systems { shop, erp } = Systems::deploy(&project, ORDERS);
    let rename = |name: &str| shop.put("orders", json!([{"id": "o1", "name": name}]));
    rename("first");
    project.run("sync");
    let (tell, is_called) = mpsc::channel();
    let (release, is_released) = mpsc::channel();
    let is_released = Mutex::new(is_released);
    erp.plant("PATCH", 1, move |_| {
        tell.send(()).unwrap();
        is_released.lock().unwrap().recv().unwrap()
    });
    rename("second");
    let mut process = project.command("sync").spawn().unwrap();
    is_called.recv().unwrap();
    process.kill().and_then(|()| process.wait()).unwrap();
    release.send(Reply::new(200, "")).unwrap();
    rename("third");
    project.run("sync");
    assert_eq!(erp.column("orders", "name"), ["third"]);
    assert_says(&project.run("flows items orders"), &["is sent again within five minutes"]);
}

#[test]
fn a_sync_that_is_killed_at_random_and_loses_answers_at_random_leaves_no_duplicate() {
    const COUNT: usize = 40;
    let model = "
domains:
  people: {fields: {name: text}, sources: {shop: {channel: changed}, erp: {channel: changed}, ledger: {channel: changed}}}
flows:
  shop-people: {domain: people, with: {connection: shop, $READ(people), $WRITE(people), idempotent: true}}
  erp-people: {domain: people, with: {connection: erp, $READ(people), $WRITE(people), $KEY(people)}}
  ledger-people: {domain: people, with: {connection: ledger, table: person}}
  orders:
    from: {connection: shop, $READ(orders)}
    to: {connection: erp, $WRITE(orders), $KEY(orders)}
    map: {name: name}
    cross_references: [{type: order}, {type: people, source_field: by, filter: exist_only_but_defer}]
  items:
    from: {connection: shop, $READ(items)}
    to: {connection: erp, $WRITE(items)}
    map: {name: name}
    cross_references: [{type: item}]
";
    Project::on_each_database(|project| {
        let ledger = rusqlite::Connection::open(project.path("ledger.db")).unwrap();
        ledger
            .execute_batch("CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT)")
            .unwrap();
        let Systems { shop, erp } = Systems::deploy(&project, model);
        let things = |of: &str| {
            (0..COUNT)
                .map(|n| json!({"id": format!("{of}{n}"), "name": format!("{of}{n}"), "by": format!("s{n}")}))
                .collect()
        };
        [(&shop, "people", "s"), (&erp, "people", "e"), (&shop, "orders", "o"), (&shop, "items", "i")]
            .into_iter()
            .for_each(|(system, kind, of)| system.put(kind, things(of)));
        shop.contents().is_idempotent = true;
        let (dice, running) = (Arc::new(Mutex::new(Rng::with_seed(4))), Arc::new(Mutex::new(None::<Child>)));
        for system in [&shop, &erp] {
            system.contents().page_size = 50;
            let (dice, running) = (dice.clone(), running.clone());
            // The call lands before the process dies, as it would before a look-up's lag had passed.
            system.meddle(move |call, carry_out| {
                match (call.method.as_str(), dice.lock().unwrap().u8(..40)) {
                    ("POST", 0..3) => lose_answer(carry_out),
                    ("POST", 3) => Reply::new(500, ""),
                    ("POST", 4..6) => {
                        let answer = carry_out();
                        running.lock().unwrap().iter_mut().for_each(|process| drop(process.kill()));
                        answer
                    }
                    _ => carry_out(),
                }
            });
        }
        let names = || {
            let mut ledger = ledger.prepare("SELECT name FROM person").unwrap();
            let ledger = ledger.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
            [
                shop.column("people", "name"),
                erp.column("people", "name"),
                ledger,
                erp.column("orders", "name"),
                erp.column("items", "name"),
            ]
        };
        let mut kills = 0;
        for _ in 0..40 {
            *running.lock().unwrap() =
                project.command("sync").stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
            let patience = dice.lock().unwrap().u64(..400);
            sleep(Duration::from_millis(patience));
            let mut process = running.lock().unwrap().take().unwrap();
            process.kill().unwrap();
            kills += usize::from(process.wait().unwrap().code().is_none());
            sleep(Duration::from_millis(30));
            for column in names() {
                assert_eq!(BTreeSet::from_iter(&column).len(), column.len(), "a duplicate in {column:?}");
            }
        }
        assert!(kills > 5, "only {kills} runs were cut short");
        [&shop, &erp].into_iter().for_each(RestSystem::heal);
        project.command("sync").output().unwrap();
        // Only the flow with neither a key nor idempotency may need a person.
        for doubt in project.json("flows items items --state in_doubt")["items"].as_array().unwrap() {
            let made = erp.all("items").into_iter().find(|item| item["name"] == doubt["sent"]["name"]);
            let outcome =
                made.map_or("--not-created".into(), |item| format!("--id {}", item["id"].as_str().unwrap()));
            project.run(&format!("flows settle items {} {outcome}", doubt["key"].as_str().unwrap()));
        }
        project.run("sync");
        let counts = names().map(|column| (column.len(), BTreeSet::from_iter(column).len()));
        assert_eq!(counts, [2, 2, 2, 1, 1].map(|times| (times * COUNT, times * COUNT)));
        project.run("verify");
    });
}

#[test]
fn a_steward_sees_what_failed_and_acts_on_it() {
    let project = Project::empty();
    let Systems { shop, erp } = Systems::deploy(&project, ORDERS);
    shop.put("orders", json!([{"id": "a", "total": 1}, {"id": "b", "total": -1}]));
    assert_says(
        &project.run("sync --dry-run"),
        &[r#"orders would create (new 1) in erp {"total":1}"#, "Nothing was changed"],
    );
    erp.meddle(
        |call, carry_out| {
            if call.json()["total"] == -1 { Reply::new(422, "negative\u{1b}[2J") } else { carry_out() }
        },
    );
    assert_says(
        &project.fail("sync", 1),
        &[
            "failed: orders: b: erp: POST /orders: it answered 422 negative\\u{1b}",
            "crosstie flows items orders",
        ],
    );
    assert_says(&project.run("flows"), &["orders: last run", "1 failed"]);
    assert_says(&project.run("flows items orders"), &["b  failed: ", r#"{"id":"b","total":-1}"#]);
    assert_says(&project.fail("flows settle orders b --not-created", 1), &["is not in doubt"]);
    assert_says(&project.fail("sync order", 1), &["Did you mean `orders`?"]);
    project.run("flows drop orders --all failed");
    assert_eq!(project.run("sync"), "orders  2 read, 1 unchanged, 1 discarded\n");
    let states: Vec<_> = project.json("flows runs orders")["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["state"].clone())
        .collect();
    assert_eq!(states, ["done", "failed"]);
}

#[test]
fn cross_references_go_out_to_a_file_and_come_back_in() {
    let project = Project::empty();
    let _systems = Systems::deploy(&project, ORDERS);
    project.write("old.csv", "Moved from the old tool\n\nERP;Shop;note\nSO-1;007;x\n-2;=b;y\n");
    assert_eq!(project.run("xref import order shop erp old.csv"), "Stored 2 cross-references.\n");
    let exported = project.run("xref export order shop erp");
    assert_eq!(exported, "shop,erp,end_dated\n007,SO-1,false\n'=b,-2,false\n");
    project.run("xref remove order shop erp =b");
    assert_says(&project.fail("xref get order shop erp =b", 1), &["has no ID"]);
    project.write("new.csv", &exported);
    project.run("xref import order shop erp new.csv");
    assert_eq!(project.run("xref get order erp shop -2"), "=b\n");
    project.write("bad.csv", "shop,erp\n1,A\n1,B\n");
    assert_says(
        &project.fail("xref import order shop erp bad.csv", 1),
        &["a second counterpart", "Nothing was added"],
    );
}

#[test]
fn paths_follow_the_model_wherever_the_command_is_run() {
    let project = Project::empty();
    std::fs::create_dir(project.path("models")).unwrap();
    project.write("models/in.csv", "id\n1\n");
    project.write("models/m.yaml", "connections: {disk: {files: {}}}\nflows: {copy: {from: {connection: disk, file: in.csv}, to: {connection: disk, file: out.jsonl}}}");
    project.run("apply models/m.yaml");
    project.run("sync");
    assert_eq!(std::fs::read_to_string(project.path("models/out.jsonl")).unwrap(), "{\"id\":\"1\"}\n");
}

#[test]
fn of_two_nodes_one_runs_each_turn_of_a_schedule() {
    Project::on_each_database(|project| {
        let Systems { shop, erp } = Systems::deploy(&project, &format!("{ORDERS}    every: 1s"));
        shop.put("orders", json!([{"id": "a"}]));
        let nodes = [project.serve(), project.serve()];
        let runs = eventually(|| {
            nodes[1].client.ok("GET R/flows/orders/runs", "")["items"]
                .as_array()
                .filter(|runs| runs.len() > 3)
                .cloned()
        });
        let starts: Vec<_> = runs
            .iter()
            .map(|run| run["started_at"].as_str().unwrap().parse::<crosstie_model::Moment>().unwrap().0)
            .collect();
        assert!(starts.windows(2).all(|pair| pair[0] - pair[1] >= 1_000_000), "{runs:?}");
        assert_eq!(erp.all("orders").len(), 1);
    });
}

#[test]
fn a_webhook_is_kept_and_goes_on_as_soon_as_its_cross_reference_appears() {
    let project = Project::empty();
    let model = r#"
flows:
  orders:
    retry_every: 1h
    from: {connection: shop, webhook: {secret: "${HOOK}", header: X-Signature}}
    to: {connection: erp, $WRITE(orders)}
    cross_references: [{type: order}, {type: person, source_field: by, filter: exist_only_but_defer, destination_id_field: by}]
"#;
    let systems = Systems::deploy(&project, model);
    let mut serve = project.command("serve --listen 127.0.0.1:0");
    serve.env("HOOK", "shared secret");
    let (node, body) = (project.start(serve), r#"{"id": "a", "by": "p1"}"#);
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"shared secret"), body.as_bytes());
    let signature: String = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let post = |path, signature| {
        node.client.try_call(path, &[("authorization", "none"), ("x-signature", signature)], body).unwrap().0
    };
    let statuses = [
        post("POST /hooks/main/orders", "00"),
        post("POST /hooks/main/other", &signature),
        post("POST /hooks/main/orders", &signature),
    ];
    assert_eq!(statuses, [401, 404, 200]);
    eventually(|| {
        (node.client.ok("GET R/flows/orders/messages?state=deferred", "")["items"][0]["key"] == "a")
            .then_some(())
    });

    node.client
        .ok("POST R/cross-references/person?from=shop&to=erp", json!([{"from_id": "p1", "id": "C-1"}]));
    let found = eventually(|| {
        node.client
            .try_call("GET R/cross-references/order?from=shop&id=a&to=erp", &[], "")
            .filter(|(status, _)| *status == 200)
    });
    assert_eq!(systems.erp.all("orders"), [json!({"by": "C-1", "id": found.1["id"]})]);
}

#[test]
fn the_api_runs_a_flow_and_settles_its_doubt() {
    let project = Project::empty();
    let Systems { shop, erp } = Systems::deploy(&project, ORDERS);
    shop.put("orders", json!([{"id": "a/1"}]));
    erp.plant("POST", 1, lose_answer);
    let node = project.serve();
    let status = |route, body: Json| node.client.try_call(route, &[], &body.to_string()).unwrap().0;
    assert_eq!(
        (status("POST R/flows/orders/run", json!({})), status("POST R/flows/other/run", json!({}))),
        (202, 404)
    );
    eventually(|| (node.client.ok("GET R/flows", "")["items"][0]["last_run"]["failed"] == 1).then_some(()));
    assert_eq!(node.client.ok("GET R/flows/orders/messages?state=in_doubt", "")["items"][0]["key"], "a/1");
    assert_eq!(status("POST R/flows/orders/messages/a%2F1/retry", json!({})), 409);
    assert_eq!(status("POST R/flows/orders/messages/a%2F1/settle", json!({})), 422);
    node.client.ok("POST R/flows/orders/messages/a%2F1/settle", json!({"id": "101"}));
    assert_eq!(node.client.ok("POST R/flows/orders/run?wait=true", "")["state"], "done");
    assert_eq!(
        node.client.ok("GET R/cross-references/order?from=erp&to=shop", "")["items"],
        json!([{"from_id": "101", "id": "a/1", "end_dated": false}])
    );
    node.client.ok("DELETE R/cross-references/order?from=shop&to=erp&id=a%2F1", "");
    assert_eq!(
        (
            status("GET R/cross-references/order?from=shop&to=erp&id=a%2F1", json!({})),
            erp.all("orders").len()
        ),
        (404, 1)
    );
}

#[test]
fn a_faulty_flow_is_told_first_and_those_that_it_stops_in_one_line() {
    let project = Project::empty();
    let flow = |name: &str, url: &str| {
        format!(
            "  {name}: {{from: {{connection: {url}, get: /t}}, to: {{connection: disk, file: {name}.csv}}}}\n"
        )
    };
    let (shop, sound) = (RestSystem::start(), (1..=18).map(|number| flow(&format!("f{number}"), "shop")));
    let connections = format!(
        "{{disk: {{files: {{}}}}, shop: {{http: {{base_url: '{}'}}}}, other: {{http: {{base_url: '${{UNSET}}'}}}}}}",
        shop.url()
    );
    let flows = String::from_iter(sound) + &flow("faulty", "other");
    project.write("crosstie.yaml", &format!("connections: {connections}\nflows:\n{flows}"));
    project.run("apply");
    let told = project.fail("sync", 1);
    let errors: Vec<_> = told.lines().filter(|line| line.starts_with("error: f")).collect();
    assert_eq!(errors.len(), 2, "{told}");
    assert_says(errors[0], &["faulty", "UNSET"]);
    assert_says(errors[1], &["f1 and 17 more flows", "not started"]);
}

#[test]
fn a_sync_that_only_end_dates_records_does_not_say_that_it_had_nothing_to_do() {
    let project = Project::empty();
    let erp = rusqlite::Connection::open(project.path("erp.db")).unwrap();
    erp.execute_batch(
        "CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO person VALUES (1, 'Ana'), (2, 'Ben')",
    )
    .unwrap();
    let model = "
domains: {people: {fields: {name: text}, sources: {erp: {}}}}
connections: {erp: {sql: {url: 'sqlite:erp.db'}}}
flows:
  people: {domain: people, with: {connection: erp, table: person, id: id, missing: delete}, fields: {name: name}}
";
    project.write("crosstie.yaml", model);
    project.run("apply");
    project.run("sync");
    erp.execute("DELETE FROM person", []).unwrap();
    assert_says(&project.fail("sync", 1), &["--allow-mass-delete"]);
    assert_eq!(project.run("sync --allow-mass-delete"), "people  in the hub: 2 end_dated\n");
    assert_eq!(project.run("sync"), "people  nothing to do\n");
}
