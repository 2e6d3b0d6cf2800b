//! A publisher of companies and ownerships, and its subscribers.

use std::collections::BTreeMap;

use crosstie_hub::{view::*, *};
use serde_json::{Value as Json, json};

pub const PUBLISHER: &str = "
domains:
  company:
    fields: {name: text, country: text, parent: {type: reference, to: company}}
    sources: {feed: {multiple_links: true}}
  owns:
    relationship: {start: company, end: company}
    fields: {share: integer}
    sources: {feed: {multiple_links: true}}
";

/// With `settings` laid over a plain subscription called `registry`.
pub fn subscriber_model(publisher: &Repo, settings: &Json) -> String {
    let mut registry = json!({
        "publisher": {"repo": publisher.name()},
        "entities": {"company": {"into": "accounts", "filter": settings["filter"]}},
        "relationships": {"owns": {"into": "ownership", "strategy": settings["strategy"]}},
    });
    registry["follow"] = settings["follow"].clone();
    let accounts = json!({"fields": {"name": "text", "parent": {"type": "reference", "to": "accounts"}}});
    let ownership =
        json!({"relationship": {"start": "accounts", "end": "accounts"}, "fields": {"share": "integer"}});
    json!({"domains": {"accounts": accounts, "ownership": ownership}, "subscriptions": {"registry": registry}}).to_string()
}

pub fn deployed(hub: &Hub, name: &str, model: &str) -> Repo {
    let repo = hub.repo(name, Caller::system());
    repo.deployer().deploy(model, Deploy::default()).unwrap();
    repo
}

pub fn run(subscriber: &Repo) -> Result<SubscriptionRun> {
    let mut run = SubscriptionRun::default();
    subscriber.subscription("registry").run(&mut run, &|_| ()).map(|()| run)
}

pub fn live(repo: &Repo, domain: &str) -> Vec<RecordView> {
    Paging::through(|paging| repo.records(domain).list(&RecordQuery::default(), paging)).unwrap()
}

pub fn all_events(repo: &Repo) -> Vec<FeedEvent> {
    let (mut events, mut paging) = (Vec::new(), Paging::all());
    loop {
        let page = repo.publishing().events(&paging).unwrap();
        events.extend(page.items);
        if page.behind == 0 {
            return events;
        }
        paging.cursor = Some(page.next);
    }
}

/// Live records by the publisher's IDs, with references in those IDs too. One to a record that is not there is null.
pub type Picture = BTreeMap<String, JsonFields>;

pub fn picture_of_subscriber(subscriber: &Repo) -> Picture {
    let records = [live(subscriber, "accounts"), live(subscriber, "ownership")].concat();
    let published = |record: &RecordView| {
        assert_eq!(record.links.len(), 1, "{record:?}");
        record.links[0].entity_id.clone()
    };
    picture(&records, &records.iter().map(|record| (record.id.clone(), published(record))).collect())
}

/// As a subscriber that had just these records would show them.
pub fn picture_of_publisher(records: &[RecordView]) -> Picture {
    picture(records, &records.iter().map(|record| (record.id.clone(), record.id.clone())).collect())
}

fn picture(records: &[RecordView], names: &BTreeMap<String, String>) -> Picture {
    let fields = |record: &RecordView| {
        let shown = |value: &Json| match value.is_object() {
            true => json!(value["record"].as_str().and_then(|id| names.get(id))),
            false => value.clone(),
        };
        let fields = record.fields.iter().map(|(name, value)| (name.clone(), shown(value)));
        fields.filter(|(name, value)| name != "country" && !value.is_null()).collect()
    };
    records.iter().map(|record| (names[&record.id].clone(), fields(record))).collect()
}
