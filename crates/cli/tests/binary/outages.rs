//! Real processes are killed, and real databases go away.

use std::{
    io::Write,
    process::Stdio,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use crosstie_testkit::Server;
use serde_json::{Value as Json, json};

use crate::support::*;

const ROUNDS: usize = 24;
const BATCH: usize = 150;

/// Sends to one node after another until one answers, as a client behind a load balancer would.
fn insist(nodes: &Mutex<Vec<Node>>, route: &str, headers: &[(&str, &str)], body: &str) -> Json {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    eventually(|| {
        let client = nodes.lock().unwrap()[TURN.fetch_add(1, Ordering::SeqCst) % 2].client.clone();
        let (status, answer) = client.try_call(route, headers, body)?;
        assert!(status < 300 || status == 503, "{route}: {answer}");
        (status < 300).then_some(answer)
    })
}

/// A CRM sends people whose boss comes in its next batch, and an ERP takes them, while `disrupt` does its worst.
fn sync_through(project: &Project, disrupt: impl Fn(usize, &Mutex<Vec<Node>>)) {
    let (nodes, sent) = (Mutex::new(vec![project.serve(), project.serve()]), AtomicUsize::new(0));
    let send = |round: usize| {
        let person = |n| json!({"id": format!("C{n}"), "name": format!("p{n}"), "boss": format!("C{}", (n + BATCH) % (ROUNDS * BATCH))});
        let mut entities: Vec<_> = (round * BATCH..(round + 1) * BATCH).map(person).collect();
        entities.push(json!({"id": "C0", "age": round}));
        let batch = insist(
            &nodes,
            "POST S/crm/batches",
            &[("idempotency-key", &round.to_string())],
            &json!(entities).to_string(),
        );
        sent.fetch_add(1, Ordering::SeqCst);
        batch["id"].as_str().unwrap().to_string()
    };
    let mut erp = std::collections::BTreeMap::<String, Json>::new();
    let mut receive = || {
        let fetched = insist(&nodes, "POST S/erp/channel/fetch?limit=500", &[], "");
        let write = |request: &Json| {
            let fields = request["fields"].as_object().unwrap();
            let id = request["entity_id"]
                .as_str()
                .map_or_else(|| format!("E{}", fields["name"].as_str().unwrap()), String::from);
            assert_eq!(request["op"] == "update", erp.contains_key(&id), "{request}");
            assert!(
                fields.get("boss").is_none_or(|boss| erp.contains_key(boss.as_str().unwrap())),
                "{request}"
            );
            erp.entry(id.clone()).or_insert(json!({})).as_object_mut().unwrap().extend(fields.clone());
            json!({"key": request["key"], "entity_id": id})
        };
        let results: Vec<_> = fetched["requests"].as_array().unwrap().iter().map(write).collect();
        let acknowledgement = json!({"delivery": fetched["delivery"], "results": results}).to_string();
        !results.is_empty() && insist(&nodes, "POST S/erp/channel/ack", &[], &acknowledgement).is_object()
    };
    let batches: Vec<_> = thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let paced = |round| {
                receive();
                send(round)
            };
            (0..ROUNDS).map(paced).collect()
        });
        for blow in 0..6 {
            eventually(|| (sent.load(Ordering::SeqCst) > blow * 4 || sender.is_finished()).then_some(()));
            disrupt(blow, &nodes);
        }
        sender.join().unwrap()
    });
    while insist(&nodes, "GET R/status?wait=true", &[], "").is_object() && receive() {}

    for batch in batches {
        assert_eq!(
            insist(&nodes, &format!("GET R/batches/{batch}"), &[], "")["outcomes"],
            json!({"created": BATCH, "updated": 1})
        );
    }
    assert_eq!((erp.len(), &erp["Ep0"]["age"]), (ROUNDS * BATCH, &json!(ROUNDS - 1)));
    assert!(
        (0..erp.len()).all(|n| erp[&format!("Ep{n}")]["boss"] == format!("Ep{}", (n + BATCH) % erp.len()))
    );
    project.run("verify");
}

fn kill_and_replace(project: &Project, nodes: &Mutex<Vec<Node>>, place: usize) {
    nodes.lock().unwrap()[place].process.kill().unwrap();
    let fresh = project.serve();
    nodes.lock().unwrap()[place] = fresh;
}

#[test]
fn nodes_on_sqlite_are_killed_under_load_and_nothing_is_lost_or_done_twice() {
    let project = Project::on("crosstie.db");
    sync_through(&project, |blow, nodes| kill_and_replace(&project, nodes, blow % 2));
}

#[test]
fn nodes_are_killed_and_postgres_restarts_under_load_and_nothing_is_lost_or_done_twice() {
    let Some(server) = Server::launch() else { return };
    let project = Project::on(&server.create_database());
    sync_through(&project, |blow, nodes| match blow % 3 {
        2 => server.restart(),
        place => kill_and_replace(&project, nodes, place),
    });
}

#[test]
fn a_node_says_that_its_database_is_away_and_recovers_by_itself() {
    let Some(server) = Server::launch() else { return };
    let project = Project::on(&server.create_database());
    let node = project.serve();
    server.stop();
    for route in ["GET /health", "POST S/crm/batches"] {
        let (status, problem) = node.client.try_call(route, &[], r#"[{"id": "C1"}]"#).unwrap();
        assert_eq!((status, &problem["code"]), (503, &json!("database_unavailable")));
    }
    server.start();
    node.client.ok("POST S/crm/batches", json!([{"id": "C2"}]));
    assert_eq!(node.client.ok("GET R/status?wait=true", "")["domains"]["people"]["records"], 1);
}

#[test]
fn a_load_that_runs_out_of_room_says_so_and_can_be_run_again() {
    let project = Project::on("crosstie.db");
    let rows: String = (0..20_000).map(|n| format!("C{n},person {n}\n")).collect();
    project.write("people.csv", &format!("id,name\n{rows}"));
    // A limit on the size of files fails a write as a full disk does, and needs no privilege.
    let cramped = format!(
        "trap '' XFSZ; ulimit -f 4000; exec {} load people crm people.csv",
        env!("CARGO_BIN_EXE_crosstie")
    );
    let output = project.program("/bin/sh", ["-c", &cramped]).output().unwrap();
    assert_says(&String::from_utf8_lossy(&output.stderr), &["disk may be full", "again is safe"]);
    project.run("verify");
    project.run("load people crm people.csv");
    assert_eq!(project.json("status")["domains"]["people"]["records"], 20_000);
}

#[test]
fn a_node_that_is_only_slow_keeps_its_lock_and_one_that_freezes_loses_it() {
    let Some(server) = crosstie_testkit::postgres() else { return };
    let project = Project::on(&server.create_database());
    let node = project.serve();
    // A dry run holds its group for as long as its input stays open.
    let mut command = project.command("load people erp - --format jsonl --dry-run");
    let mut holder = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let rows: String = (0..20_000).map(|n| format!("{{\"id\": {n}}}\n")).collect();
    holder.stdin.as_ref().unwrap().write_all(rows.as_bytes()).unwrap();
    let batch = format!(
        "GET R/batches/{}",
        node.client.ok("POST S/crm/batches", json!([{"id": "C1"}]))["id"].as_str().unwrap()
    );
    thread::sleep(Duration::from_secs(13));
    let while_slow = node.client.ok(&batch, "")["state"].clone();
    project.program("/bin/sh", ["-c", &format!("kill -STOP {}", holder.id())]).status().unwrap();
    let once_frozen = node.client.try_call(&format!("{batch}?wait=true"), &[], "");
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert_eq!((while_slow, &once_frozen.unwrap().1["state"]), (json!("queued"), &json!("done")));
}
