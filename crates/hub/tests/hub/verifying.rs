//! `verify` must be able to fail, and a damaged domain must not stop the others.

use crosstie_hub::{Error, Options};
use serde_json::json;

use crate::support::*;

#[test]
fn verify_finds_each_kind_of_damage() {
    for (damage, fault) in [
        ("DELETE FROM link WHERE entity = CAST('N2' AS BLOB)", "the link of crm `N2`"),
        ("UPDATE link SET is_live = 0", "is missing or wrong"),
        ("INSERT INTO link SELECT scope, x'00', record, 1, digest FROM link LIMIT 1", "link rows"),
        ("UPDATE lookup SET term = term + 1", "is missing from the Match index"),
        ("DELETE FROM word", "is missing from the search index"),
        ("INSERT INTO word SELECT shelf, 9, marks FROM word LIMIT 1", "words in the search index"),
        ("DELETE FROM request", "is missing from the held requests of erp"),
        ("DELETE FROM version", "earlier versions"),
        ("DELETE FROM ledger", "counted as Live"),
        ("DELETE FROM record WHERE id % 256 = 9", "which does not exist"),
    ] {
        let file = tempfile::tempdir().unwrap();
        let location = file.path().join("hub.db");
        let repo = open(location.to_str().unwrap(), Options::default()).1;
        load(&repo, "contacts", "crm", numbered(3, json!({"account": "N8"})));
        load(&repo, "accounts", "crm", numbered(9, json!({})));
        assert_sound(&repo);
        rusqlite::Connection::open(&location).unwrap().execute_batch(damage).unwrap();
        let faults = repo.maintenance().verify().unwrap().faults;
        assert!(faults.iter().any(|found| found.contains(fault)), "{damage}: {faults:#?}");
    }
}

#[test]
fn work_that_cannot_be_processed_is_reported_and_blocks_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let location = folder.path().join("hub.db");
    let (hub, repo) = open(location.to_str().unwrap(), Options::default());
    let damaged = enqueue(&repo, "contacts", "crm", numbered(1, json!({})));
    rusqlite::Connection::open(&location)
        .unwrap()
        .execute_batch("UPDATE batch_input SET body = x'ffffffff00'")
        .unwrap();
    let sound = enqueue(&repo, "notes", "crm", numbered(1, json!({})));
    while hub.work().unwrap() {}
    assert!(repo.journal().is_batch_done(&sound).unwrap());
    assert!(
        matches!(repo.journal().is_batch_done(&damaged), Err(Error::Stuck(cause)) if cause.contains("damaged"))
    );
}
