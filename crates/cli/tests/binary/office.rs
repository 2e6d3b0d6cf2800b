//! A hub with something in every corner, and a caller of every kind, for the tests of access.

use serde_json::{Value as Json, json};

use crate::support::{Node, Project};

pub const MODEL: &str = r#"
domains:
  people:
    fields: {name: text, age: integer, ssn: {type: text, masked: true, max_length: 12}, pet: {type: reference, to: pets, masked: true}}
    match: [[name]]
    tags: {secretive: 'ssn != null'}
    quality: [{require: 'name != "Odd" || {"a": true}[ssn]'}]
    sources: {crm: {channel: changed}, erp: {channel: changed}}
  pets:
    fields: {name: text}
    sources: {crm: {}}
subscriptions:
  vet: {publisher: {repo: clinic}, entities: {animals: {into: pets}}}
connections:
  crm: {files: {}}
flows:
  feed: {domain: pets, with: {connection: crm, file: pets.csv}}
"#;

/// Each caller's letter, and what its token is for.
pub fn callers() -> [(char, Json); 9] {
    [
        ('G', json!({"role": "admin", "repo": "*"})),
        ('A', json!({"role": "admin", "repo": "main"})),
        ('S', json!({"role": "steward", "repo": "main"})),
        ('R', json!({"role": "reader", "repo": "main"})),
        ('p', json!({"role": "reader", "repo": "main", "domains": ["people"]})),
        ('q', json!({"role": "reader", "repo": "main", "domains": ["pets"]})),
        ('c', json!({"role": "source", "repo": "main", "source": "crm"})),
        ('e', json!({"role": "source", "repo": "main", "source": "erp"})),
        ('X', json!({"role": "admin", "repo": "other"})),
    ]
}

/// A hub in which a masked value, always with "Secret" in it, has got everywhere that values get.
pub struct Office {
    pub node: Node,
    pub record: String,
    pub entry: String,
    _project: Project,
}

impl Office {
    pub fn open(project: Project) -> Self {
        let node = project.start(project.command("serve --listen 127.0.0.1:0 --log-format json"));
        let client = &node.client;
        client.ok("PUT R/model?allow_data_loss=true", MODEL);
        let send = |source: &str, batch: Json| {
            client.ok(&format!("POST S/{source}/batches?wait=true"), batch)["results"].clone()
        };
        let sent = send(
            "crm",
            json!([
                {"id": "C1", "name": "Ana", "ssn": "Secret 1", "pet": "Secret pet"}, {"id": "C1", "ssn": "Secret and too long"},
                {"id": "C2", "name": "Ben", "ssn": "Secret 2"}, {"id": "C3", "SSN": "Secret 3"}, {"id": "C4", "name": "Odd", "ssn": "Secret 4"},
            ]),
        );
        send(
            "erp",
            json!([{"id": "E1", "name": "Ana", "ssn": "Secret 5"}, {"id": "E2", "name": "Ben", "ssn": "Secret 6"}, {"id": "E7", "ssn": "Secret 7"}]),
        );
        client.ok("POST S/crm/batches?staging=trial", json!([{"id": "C8", "ssn": "Secret and too long"}]));
        let fetched = client.ok("POST S/crm/channel/fetch", "");
        let key_of = |op: &str| {
            fetched["requests"].as_array().unwrap().iter().find(|one| one["op"] == op).unwrap()["key"].clone()
        };
        let results = json!([{"key": key_of("update"), "stored": {"ssn": "Secret"}}, {"key": key_of("create"), "error": "Secret 7 is taken"}]);
        client.ok("POST S/crm/channel/ack", json!({"delivery": fetched["delivery"], "results": results}));
        let text = |json: &Json| json.as_str().unwrap().to_string();
        Self { record: text(&sent[0]["record"]), entry: text(&sent[1]["entry"]), node, _project: project }
    }

    pub fn token(&self, name: &str, mut grant: Json) -> String {
        grant["name"] = name.into();
        format!("Bearer {}", self.node.client.ok("POST /v1/tokens", grant)["token"].as_str().unwrap())
    }

    pub fn call(&self, token: &str, route: &str, body: &str) -> (u16, Json) {
        self.node.client.try_call(route, &[("authorization", token)], body).unwrap()
    }

    pub fn fill(&self, route: &str, arguments: &str) -> String {
        let mut arguments = arguments.split(' ');
        let parts = route
            .split(['{', '}'])
            .enumerate()
            .map(|(at, part)| if at % 2 == 0 { part } else { arguments.next().unwrap() });
        parts.collect::<String>().replace("RECORD", &self.record).replace("ENTRY", &self.entry)
    }
}
