//! A deployment does as much to the stored data as its changes call for, and no more.

use crosstie_hub::*;
use crosstie_model::Impact;
use rusqlite::Connection;
use serde_json::json;

use crate::support::*;

const SHOP: &str = r#"
domains:
  accounts:
    fields: {name: text, iban: text}
    match: [[name]]
    quality: [{require: 'iban != "none"'}]
    tags: {large: 'name > "m"'}
    sources: {crm: {}, erp: {channel: changed, when: 'name != "Closed" || iban == null'}}
  contacts:
    fields: {name: text, account: {type: reference, to: accounts}}
    sources: {crm: {}, erp: {channel: changed}}
"#;

fn shop(location: &str) -> Repo {
    let repo = Hub::open(location, small_chunks()).unwrap().repo("main", Caller::system());
    repo.deployer().deploy(SHOP, Deploy::default()).unwrap();
    let accounts = json!([
        {"id": "A1", "name": "Acme", "iban": "DE111"},
        {"id": "A2", "name": "Closed", "iban": "DE222"},
        {"id": "A3", "name": "acme", "iban": "DE333"},
    ]);
    send(&repo, "accounts", "crm", accounts);
    load(&repo, "contacts", "crm", numbered(12, json!({"account": "A2"})));
    assert_eq!(counts(&repo, "accounts").quarantined, 1);
    repo
}

/// Deploys the model with one change, and gives its impact on accounts and on contacts.
#[track_caller]
fn change(repo: &Repo, old: &str, new: &str) -> [Impact; 2] {
    assert!(SHOP.contains(old), "{old}");
    let plan = repo.deployer().deploy(&SHOP.replacen(old, new, 1), Deploy::default()).unwrap();
    assert!(!plan.changes.is_empty(), "{new}");
    assert_sound(repo);
    ["accounts", "contacts"].map(|domain| plan.impact.get(domain).copied().unwrap_or(Impact::None))
}

#[test]
fn a_change_to_a_tag_a_mask_or_retry_after_writes_no_record() {
    for (old, new, rewrites) in [
        (r#"name > "m""#, r#"name > "b""#, false),
        ("iban: text", "iban: {type: text, masked: true}", false),
        ("channel: changed,", "channel: changed, retry_after: 1h,", false),
        ("[[name]]", "[[name], [iban]]", false),
        ("iban: text", "iban: {type: text, max_length: 40}", true),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("hub.db");
        let (repo, database) = (shop(file.to_str().unwrap()), Connection::open(&file).unwrap());
        let watch = "CREATE TABLE written (id);
            CREATE TRIGGER inserted AFTER INSERT ON record BEGIN INSERT INTO written VALUES (1); END;
            CREATE TRIGGER updated AFTER UPDATE ON record BEGIN INSERT INTO written VALUES (1); END;";
        database.execute_batch(watch).unwrap();
        change(&repo, old, new);
        let written: i64 = database.query_row("SELECT count(*) FROM written", [], |row| row.get(0)).unwrap();
        assert_eq!(written > 0, rewrites, "{new}");
    }
}

#[test]
fn a_field_that_is_masked_later_can_no_longer_be_searched_by_a_reader() {
    on_each_database(|location| {
        let repo = shop(location);
        let new = serde_json::from_value(json!({"name": "ana", "role": "reader", "repo": "main"})).unwrap();
        let secret = repo.hub().tokens(&Caller::system()).create(&new).unwrap().token.unwrap();
        let reader = repo.hub().repo("main", repo.hub().authenticate(&secret).unwrap());
        let query = RecordQuery { q: Some("DE111".into()), ..RecordQuery::default() };
        let hits = |repo: &Repo| repo.records("accounts").list(&query, &Paging::all()).unwrap().items.len();
        assert_eq!(hits(&reader), 1);
        assert_eq!(
            change(&repo, "iban: text", "iban: {type: text, masked: true}"),
            [Impact::Indexes, Impact::Requests]
        );
        assert_eq!((hits(&reader), hits(&repo)), (0, 1));
    });
}

#[test]
fn a_new_match_rule_finds_the_records_that_are_there() {
    on_each_database(|location| {
        let repo = shop(location);
        assert_eq!(change(&repo, "[[name]]", "[[iban]]"), [Impact::Indexes, Impact::Requests]);
        let results = send(&repo, "accounts", "erp", json!([{"id": "E1", "iban": "DE222"}]));
        assert_eq!(results[0].outcome, Outcome::Linked);
    });
}

#[test]
fn a_change_to_a_channel_works_out_its_requests_again() {
    on_each_database(|location| {
        let repo = shop(location);
        let ready = || counts(&repo, "accounts").sources["erp"].requests[&Queue::Ready];
        assert_eq!(ready(), 1);
        assert_eq!(change(&repo, r#""Closed""#, r#""Gone""#), [Impact::Requests; 2]);
        assert_eq!(ready(), 2);
        assert_eq!(
            change(&repo, "channel: changed,", "channel: changed, creates: false,"),
            [Impact::Requests; 2]
        );
        assert_eq!(ready(), 0);
        assert_eq!(change(&repo, "{crm: {}", "{crm: {multiple_links: true}"), [Impact::Requests; 2]);
    });
}
