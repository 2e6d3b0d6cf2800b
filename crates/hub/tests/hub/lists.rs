use crosstie_hub::{EntryQuery, Error, Options, Page, Paging, RecordQuery, Result};
use serde::Serialize;
use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_pages_add_up<T: Serialize>(expected: usize, list: impl Fn(&Paging) -> Result<Page<T>>) {
    let whole = list(&Paging::all()).unwrap().items;
    assert_eq!(whole.len(), expected);
    for limit in [1, 3, expected] {
        let (mut paging, mut items) = (Paging { limit: Some(limit), cursor: None }, Vec::new());
        loop {
            let page = list(&paging).unwrap();
            assert!((1..=limit).contains(&page.items.len()));
            items.extend(page.items);
            let Some(next) = page.next else { break };
            paging.cursor = Some(next);
        }
        assert_eq!(json!(items), json!(whole));
    }
    for wrong in [Paging { limit: Some(0), cursor: None }, Paging { limit: None, cursor: Some("x".into()) }] {
        assert!(matches!(list(&wrong), Err(Error::Invalid(_))));
    }
}

#[test]
fn every_list_gives_the_same_items_whatever_the_size_of_its_pages() {
    on_each_database(|location| {
        let repo = open(location, Options::default()).1;
        load(
            &repo,
            "contacts",
            "crm",
            [numbered(12, json!({})), numbered(8, json!({"account": "A1"}))].concat(),
        );
        load(&repo, "contacts", "crm", (0..6).map(|age| entity(json!({"id": "N9", "age": age}))).collect());
        load(
            &repo,
            "contacts",
            "crm",
            vec![entity(json!({"id": "N11", "_op": "delete"})), entity(json!({})), entity(json!({}))],
        );
        repo.channel("contacts", "erp").fetch(1).unwrap();
        let record = repo.records("contacts").linked("crm", "N9").unwrap().id;
        assert_pages_add_up(11, |paging| repo.records("contacts").list(&RecordQuery::default(), paging));
        assert_pages_add_up(2, |paging| {
            repo.records("contacts")
                .list(&RecordQuery { q: Some("NAME 1".into()), ..RecordQuery::default() }, paging)
        });
        assert_pages_add_up(7, |paging| repo.records("contacts").history(&record, paging));
        assert_pages_add_up(11, |paging| repo.channel("contacts", "erp").requests(None, paging));
        assert_pages_add_up(2, |paging| repo.quarantine().list("contacts", &EntryQuery::default(), paging));
    });
}

#[test]
fn a_record_can_be_read_as_it_was() {
    on_each_database(|location| {
        let repo = open(location, Options::default()).1;
        let first = [1, 2].map(|age| {
            load(&repo, "contacts", "crm", numbered(1, json!({"age": age})));
            repo.records("contacts").linked("crm", "N0").unwrap()
        })[0]
            .clone();
        assert_eq!(
            json!(repo.records("contacts").get(&first.id, Some(&first.updated_at)).unwrap()),
            json!(first)
        );
        assert!(matches!(
            repo.records("contacts").get(&first.id, Some("2001-01-01T00:00:00Z")),
            Err(Error::NotFound(_))
        ));
    });
}
