//! Subscriptions between real servers, and from the command line.

use std::{collections::BTreeSet, fs, net::TcpListener, process::Command, thread};

use serde_json::{Value as Json, json};

use crate::support::*;

const PUBLISHER: &str = "
domains:
  people:
    fields: {name: text, age: integer, ssn: {type: text, masked: true}}
    sources: {crm: {}}
  knows: {relationship: {start: people, end: people}, sources: {crm: {}}}
";

fn subscriber_model(publisher: &str) -> String {
    format!(
        "domains:
  people:
    fields: {{name: text, age: integer, ssn: {{type: text, masked: true}}}}
    sources: {{erp: {{channel: changed}}}}
  knows: {{relationship: {{start: people, end: people}}}}
subscriptions:
  town:
    publisher: {publisher}
    entities: {{people: {{into: people}}}}
    relationships: {{knows: {{into: knows}}}}"
    )
}

const REMOTE: &str = "{url: '${TOWN_URL}', repo: main, token: '${TOWN_TOKEN}'}";

/// A publisher that comes back at the same address, and a subscriber that has a token for it.
struct Pair {
    publisher: Project,
    subscriber: Project,
    address: String,
    token: String,
}

impl Pair {
    fn new(subscriber: Project, grant: &str) -> (Self, Node) {
        let publisher = Project::empty();
        publisher.write("crosstie.yaml", PUBLISHER);
        publisher.run("apply");
        let token = publisher.json(&format!("token create town --role reader{grant}"))["token"]
            .as_str()
            .unwrap()
            .into();
        let node = publisher.serve();
        let pair = Self { publisher, subscriber, address: node.client.0.clone(), token };
        pair.subscriber.write("crosstie.yaml", &subscriber_model(REMOTE));
        assert!(pair.command("apply --allow-data-loss").output().unwrap().status.success());
        (pair, node)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.subscriber.command(line);
        command.env("TOWN_URL", &self.address).env("TOWN_TOKEN", &self.token);
        command
    }

    /// Its exit code, and all that it printed.
    fn run(&self, line: &str) -> (i32, String) {
        let output = self.command(line).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    fn serve_subscriber(&self) -> Node {
        self.subscriber.start(self.command("serve --listen 127.0.0.1:0"))
    }

    fn serve_publisher(&self) -> Node {
        self.publisher
            .start(self.publisher.command(&format!("serve --listen {}", &self.address["http://".len()..])))
    }
}

/// Adds people who each know the one before, makes earlier ones older, and deletes one.
fn publish(publisher: &Client, round: usize) {
    let new = round * 150..(round + 1) * 150;
    let people = new.clone().map(|n| json!({"id": n, "name": format!("Person {n}"), "ssn": "Secret"}));
    let older = (round + 1..new.start).step_by(7).map(|n| json!({"id": n, "age": round}));
    let batch: Json = people.chain(older).chain([json!({"id": round, "_op": "delete"})]).collect();
    let knows: Json = new.map(|n| json!({"id": n, "start": n, "end": n.saturating_sub(1)})).collect();
    publisher.ok("POST R/domains/knows/sources/crm/batches", knows);
    publisher.ok("POST S/crm/batches", batch);
}

/// The people, and the relationships whose ends are both among them.
fn picture(project: &Project) -> (Vec<String>, Vec<String>) {
    let all = |domain| {
        project.json(&format!("records list {domain} --limit 100000"))["items"].as_array().unwrap().clone()
    };
    let people = all("people");
    let name = |end: &Json| {
        people.iter().find(|one| one["id"] == end["record"]).map(|one| one["fields"]["name"].clone())
    };
    let mut knows: Vec<_> = (all("knows").iter().map(|one| &one["fields"]))
        .filter_map(|one| Some(format!("{} {}", name(&one["start"])?, name(&one["end"])?)))
        .collect();
    let mut people: Vec<_> =
        people.iter().map(|one| format!("{} {}", one["fields"]["name"], one["fields"]["age"])).collect();
    [&mut people, &mut knows].into_iter().for_each(|list| list.sort());
    (people, knows)
}

#[test]
fn two_servers_that_are_killed_in_turn_lose_and_repeat_nothing() {
    Project::on_each_database(|project| {
        let (pair, mut publisher) = Pair::new(project, "");
        let mut subscriber = pair.serve_subscriber();
        let position =
            |node: &Node| node.client.ok("GET R/status", "")["subscriptions"]["town"]["position"].clone();
        for round in 0..6 {
            let before = position(&subscriber);
            publish(&publisher.client, round);
            // Once it has begun, and most likely before it is done.
            eventually(|| (position(&subscriber) != before).then_some(()));
            if round % 2 == 0 {
                drop(subscriber);
                subscriber = pair.serve_subscriber();
            } else {
                drop(publisher);
                eventually(|| {
                    subscriber.client.ok("GET R/status", "")["subscriptions"]["town"]["last_error"]
                        .as_str()
                        .map(drop)
                });
                publisher = pair.serve_publisher();
            }
        }
        publisher.client.ok("GET R/status?wait=true", "");
        eventually(|| {
            subscriber.client.ok("GET R/status?wait=true", "")["subscriptions"]["town"]["last_error"]
                .as_null()
        });
        let (people, knows) = picture(&pair.subscriber);
        assert_eq!((people.len(), knows.len()), (894, 893));
        assert_eq!((people, knows), picture(&pair.publisher));
        let status = subscriber.client.ok("GET R/status", "");
        assert_eq!(
            (&status["domains"]["knows"]["records"], &status["domains"]["people"]["quarantined"]),
            (&json!(893), &json!(0))
        );
        assert_eq!(
            (&status["subscriptions"]["town"]["state"], &status["subscriptions"]["town"]["lag"]),
            (&json!("following"), &json!(0))
        );
        pair.subscriber.run("verify");
        assert!(!subscriber.log().contains(&pair.token));
    });
}

#[test]
fn sync_status_and_explain_tell_of_a_publisher_that_answers_and_of_one_that_does_not() {
    let (pair, publisher) = Pair::new(Project::empty(), "");
    let sent = publisher.client.ok(
        "POST S/crm/batches?wait=true",
        json!([{"id": 1, "name": "Ana", "ssn": "Secret"}, {"id": 2, "name": "Ben"}]),
    );
    let ana = sent["results"][0]["record"].as_str().unwrap();
    assert_says(&pair.run(&format!("explain people town {ana}")).1, &["has no record", "due to be imported"]);
    assert_says(&pair.run("sync --dry-run").1, &["town  2 created", "Nothing was changed"]);
    assert_eq!(pair.run("sync"), (0, "town  2 created\n".into()));
    // The token is not unmasked.
    assert_eq!(pair.subscriber.json("records list people")["items"][0]["fields"], json!({"name": "Ana"}));

    assert_says(&pair.run(&format!("subscriptions unsubscribe town people {ana}")).1, &["keeps its values"]);
    publisher.client.ok("POST S/crm/batches?wait=true", json!([{"id": 1, "age": 41}, {"id": 2, "age": 29}]));
    assert_says(
        &pair.run("status").1,
        &["subscription town, to main in another hub: following, 2 events behind", "people: 1 subscribed"],
    );
    assert_eq!(pair.run("sync town"), (0, "town  1 updated\n".into()));
    assert_says(&pair.run(&format!("subscriptions subscribe town people {ana}")).1, &["It is subscribed"]);
    assert_says(&pair.run("events").1, &["entity_created people", "entity_modified people", "0 more events"]);

    pair.publisher.run("token revoke town");
    let (code, said) = pair.run("sync");
    assert_says(&said, &["town  stopped", "it answered 401"]);
    assert_eq!((code, said.contains(&pair.token)), (1, false));
    drop(publisher);
    assert_says(&pair.run("sync").1, &["cannot be reached"]);
    assert_says(&pair.run("status").1, &["failing", "error, since", "cannot be reached"]);
    assert_says(&pair.subscriber.fail("sync", 1), &["TOWN_URL is not set"]);
}

#[test]
fn a_subscriber_reads_only_the_domains_that_its_token_allows_and_catches_up_when_it_allows_more() {
    let (mut pair, publisher) = Pair::new(Project::empty(), " --domain people");
    publish(&publisher.client, 0);
    publisher.client.ok("GET R/status?wait=true", "");
    let (code, said) = pair.run("sync");
    assert_says(&said, &["149 created, with an error", "relationships.knows", "a reader of people"]);
    assert_eq!((code, picture(&pair.subscriber).1.len()), (1, 0));
    pair.token =
        pair.publisher.json("token create wider --role reader --unmasked")["token"].as_str().unwrap().into();
    assert_eq!(pair.run("sync"), (0, "town  148 created, 149 updated\n".into()));
    assert_eq!(pair.subscriber.json("records list people")["items"][0]["fields"]["ssn"], "Secret");
}

#[test]
fn within_one_hub_only_an_admin_of_both_repositories_says_what_is_taken() {
    let project = Project::on("crosstie.db");
    let client = &project.serve();
    let client = &client.client;
    client.ok("PUT /v1/repos/town/model", PUBLISHER);
    let own = client.ok("POST /v1/tokens", json!({"name": "own", "role": "admin", "repo": "main"}));
    let own = format!("Bearer {}", own["token"].as_str().unwrap());
    let deploy = |model: &str| {
        client.try_call("PUT R/model?allow_data_loss=true", &[("authorization", &own)], model).unwrap().0
    };
    let model = subscriber_model("{repo: town}")
        .replace("age: integer", "age: integer, home: {type: group, fields: {city: text}}");
    let narrow = model.replace(", ssn: {type: text, masked: true}", "");
    assert_eq!(deploy(&narrow), 403);
    client.ok("PUT R/model?allow_data_loss=true", &narrow);
    let changed =
        [narrow.replace("erp:", "shop:"), narrow.replace("city: text", "city: text, street: text"), model];
    assert_eq!(changed.map(|model| deploy(&model)), [200, 403, 403]);
}

#[test]
fn a_publisher_that_never_answers_holds_up_nothing_else() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::empty();
    project.write("town.yaml", PUBLISHER);
    project.run("apply town.yaml --repo town");
    let mute = format!("\n  mute: {{publisher: {REMOTE}, entities: {{people: {{into: people}}}}}}");
    project.write("crosstie.yaml", &(subscriber_model("{repo: town}") + &mute));
    project.run("apply");
    let mut serve = project.command("serve --listen 127.0.0.1:0");
    serve.env("TOWN_URL", format!("http://{}", silent.local_addr().unwrap())).env("TOWN_TOKEN", "unheard");
    let node = project.start(serve);
    let (client, start) = (&node.client, node.client.ok("GET R/events", "")["next"].take());
    let waiting = thread::scope(|scope| {
        let waiting = scope
            .spawn(|| client.ok(&format!("GET R/events?wait=100&cursor={}", start.as_str().unwrap()), ""));
        client
            .ok("POST /v1/repos/town/domains/people/sources/crm/batches", json!([{"id": 1, "name": "Ana"}]));
        waiting.join().unwrap()
    });
    assert_eq!(waiting["items"][0]["type"], "entity_created");
    let status = client.ok("GET R/status?wait=true", "");
    assert_says(status["subscriptions"]["mute"]["last_error"].as_str().unwrap(), &["no answer"]);
    assert_says(
        client.ok("GET /metrics", "").as_str().unwrap(),
        &[r#"crosstie_subscription_failing{repo="main",subscription="mute"} 1"#],
    );

    let good = json!({"type": "entity_created", "domain": "people", "record": "x"});
    let refusals = [
        json!({"type": "entity_created"}),
        json!(7),
        json!({"type": "born", "domain": "people", "record": "x"}),
    ]
    .map(|bad| {
        let (status, problem) = client
            .try_call("POST R/subscriptions/town/events", &[], &json!([good, good, bad]).to_string())
            .unwrap();
        (status, problem["detail"].as_str().unwrap().contains("index 2"))
    });
    assert_eq!(BTreeSet::from(refusals), [(422, true)].into());
}

#[test]
fn the_example_runs_as_its_first_lines_say() {
    let (project, mut said) = (Project::empty(), String::new());
    for file in
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/registry")).unwrap().flatten()
    {
        fs::copy(file.path(), project.path(file.file_name().to_str().unwrap())).unwrap();
    }
    let model = fs::read_to_string(project.path("crosstie.yaml")).unwrap();
    model
        .lines()
        .filter_map(|line| line.strip_prefix("#   crosstie "))
        .for_each(|line| said = project.run(line));
    let values: Vec<_> = said.lines().map(|line| line.split_once("]  ").unwrap().1).collect();
    assert_eq!(
        values,
        [
            r#"name="Acme Holding B.V." tax_id="NL001" manager="north""#,
            r#"name="Birch B.V." tax_id="NL004""#,
            r#"name="Acme Tools GmbH" tax_id="DE002""#,
        ]
    );
    let acme = said.split(' ').next().unwrap();
    assert_says(
        &project.run(&format!("records relationships accounts {acme}")),
        &["outgoing ownership", "share=100"],
    );
}
