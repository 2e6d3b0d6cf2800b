use std::{convert::Infallible, sync::Mutex, time::Duration};

use crosstie_hub::{view::*, *};
use crosstie_model::{Moment, RawEntity};
use serde_json::{Value as Json, json};

pub const MODEL: &str = "
domains:
  accounts:
    fields: {name: text}
    match: [[name]]
    sources: {crm: {channel: changed}, erp: {channel: changed}}
  contacts:
    fields: {name: text, age: integer, account: {type: reference, to: accounts, enforce_outgoing: true}}
    match: [[name]]
    sources: {crm: {channel: changed}, erp: {channel: changed}}
  notes:
    fields: {name: text}
    sources: {crm: {}}
";

/// Stands still until a test moves it.
#[derive(Default)]
pub struct Clock(Mutex<Moment>);

impl Clock {
    pub fn set(&self, time: &str) {
        *self.0.lock().unwrap() = time.parse().unwrap();
    }

    pub fn wait(&self, period: Duration) {
        let later = self.now().after(period);
        *self.0.lock().unwrap() = later;
    }
}

impl Runtime for Clock {
    fn now(&self) -> Moment {
        *self.0.lock().unwrap()
    }
}

/// Runs a test on an empty database of each kind.
pub fn on_each_database(test: impl Fn(&str)) {
    let folder = tempfile::tempdir().unwrap();
    test(folder.path().join("hub.db").to_str().unwrap());
    if let Some(server) = crosstie_testkit::postgres() {
        test(&server.create_database());
    }
}

/// Chunks so small that a test of a hundred entities crosses many of them.
pub fn small_chunks() -> Options {
    let default = Options::default();
    Options {
        chunking: Chunking {
            part_entities: 5,
            chunk_parts: 2,
            cascade: 7,
            longest_commit: Duration::ZERO,
            ..default.chunking
        },
        ..default
    }
}

pub fn open(location: &str, options: Options) -> (Hub, Repo) {
    let hub = Hub::open(location, options).unwrap();
    let repo = hub.repo("main", Caller::system());
    repo.deployer().deploy(MODEL, Deploy::default()).unwrap();
    (hub, repo)
}

pub fn entity(json: Json) -> RawEntity {
    json.as_object().unwrap().clone().into()
}

/// Each with an ID and a name of its own, and these fields.
pub fn numbered(count: usize, fields: Json) -> Vec<RawEntity> {
    let one = |number| {
        let mut json = fields.clone();
        (json["id"], json["name"]) = (json!(format!("N{number}")), json!(format!("name {number}")));
        entity(json)
    };
    (0..count).map(one).collect()
}

pub fn enqueue(repo: &Repo, domain: &str, source: &str, entities: Vec<RawEntity>) -> String {
    repo.intake(domain, source).submit(Submission { entities, ..Submission::default() }).unwrap().summary.id
}

pub fn load(repo: &Repo, domain: &str, source: &str, entities: Vec<RawEntity>) -> LoadReport {
    let entities = entities.into_iter().map(Ok::<_, Infallible>);
    repo.intake(domain, source).load(entities, LoadMode::Commit, &mut |_| ()).unwrap().report
}

/// Sends a JSON array of entities, and waits for all that follows.
pub fn send(repo: &Repo, domain: &str, source: &str, entities: Json) -> Vec<ResultView> {
    let entities = entities.as_array().unwrap().iter().cloned().map(entity).collect();
    let id = enqueue(repo, domain, source, entities);
    repo.work().settle().unwrap();
    repo.journal().batch(&id).unwrap().results
}

/// Fetches and acknowledges, giving each create its record's ID. Returns the delivery's.
pub fn deliver(repo: &Repo, domain: &str, source: &str) -> String {
    let DeliveryView { delivery, requests, .. } = repo.channel(domain, source).fetch(1000).unwrap();
    let named = |request: RequestView| RequestResult {
        key: request.key,
        entity_id: Some(request.entity_id.unwrap_or(request.record).into()),
        ..RequestResult::default()
    };
    let (delivery, results) = (delivery.unwrap(), requests.into_iter().map(named).collect());
    repo.channel(domain, source)
        .acknowledge(Acknowledgement { delivery: delivery.clone(), results })
        .unwrap();
    delivery
}

pub fn counts(repo: &Repo, domain: &str) -> DomainStatus {
    repo.monitor().status().unwrap().domains[domain].clone()
}

#[track_caller]
pub fn assert_sound(repo: &Repo) {
    assert_eq!(repo.maintenance().verify().unwrap().faults, [""; 0]);
}
