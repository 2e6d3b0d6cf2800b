//! Searches, the lists of batches and transactions, and actions on many entries.

use std::{sync::Arc, time::Duration};

use crosstie_hub::*;
use serde_json::json;

use crate::support::*;

/// Follows a list in pages of this size.
fn all<T>(limit: usize, list: impl Fn(&Paging) -> Result<Page<T>>) -> Vec<T> {
    Paging::through(|paging| list(&Paging { limit: Some(limit), ..paging.clone() })).unwrap()
}

#[test]
fn the_index_finds_just_what_reading_every_record_would() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut word = move || {
        (0..rng.usize(1..7))
            .map(|_| rng.choice(['a', 'b', 'c', 'd', 'e', '1', '2']).unwrap())
            .collect::<String>()
    };
    let mut names: Vec<_> = (0..9000).map(|_| format!("{} {}", word(), word())).collect();
    let before = names.clone();
    names.iter_mut().step_by(7).for_each(|name| *name = format!("{}-{}", word(), word()));
    let searches: Vec<_> =
        (0..40).map(|n| if n % 2 == 0 { word() + "a" } else { format!("{} {}", word(), word()) }).collect();
    on_each_database(|location| {
        let repo = open(location, Options::default()).1;
        for names in [&before, &names] {
            let entities =
                names.iter().zip(0..).map(|(name, id)| entity(json!({"id": format!("N{id}"), "name": name})));
            load(&repo, "notes", "crm", entities.collect());
        }
        let found = |query: RecordQuery| {
            let records = all(300, |paging| repo.records("notes").list(&query, paging));
            records
                .iter()
                .map(|record| record.fields["name"].as_str().unwrap().to_string())
                .collect::<Vec<_>>()
        };
        let mut hits = 0;
        for search in &searches {
            let has_all = |name: &&String| {
                search.split(' ').all(|sought| name.split([' ', '-']).any(|word| word.starts_with(sought)))
            };
            let expected: Vec<_> = names.iter().filter(has_all).cloned().collect();
            assert_eq!(
                found(RecordQuery { q: Some(search.clone()), ..RecordQuery::default() }),
                expected,
                "{search}"
            );
            hits += expected.len();
        }
        assert!(hits > 1000, "{hits}");
        for name in names.iter().step_by(500) {
            let filter = Some(format!("name == '{name}'"));
            assert_eq!(
                found(RecordQuery { filter, ..RecordQuery::default() }).len(),
                names.iter().filter(|one| *one == name).count()
            );
        }
        assert_sound(&repo);
    });
}

#[test]
fn batches_and_transactions_are_listed_by_source_outcome_and_time() {
    on_each_database(|location| {
        let clock = Arc::new(Clock::default());
        let repo = open(location, Options { runtime: clock.clone(), ..small_chunks() }).1;
        clock.set("2030-01-01T00:00:00Z");
        let first =
            send(&repo, "contacts", "crm", json!([{"id": "C1", "age": "old"}, {"id": "C2", "age": "young"}]));
        clock.set("2030-01-02T00:00:00Z");
        enqueue(&repo, "accounts", "erp", numbered(12, json!({})));
        repo.work().settle().unwrap();
        repo.quarantine()
            .act(first[0].entry.as_ref().unwrap(), &EntryAction::Resubmit(entity(json!({"age": 80}))))
            .unwrap();
        let query = |json| serde_json::from_value::<JournalQuery>(json).unwrap();
        let entities = |json| {
            let query = query(json);
            let found = all(3, |paging| repo.journal().transactions(&query, paging));
            found.into_iter().filter_map(|one| one.result.entity_id).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(entities(json!({})), "N11 N10 N9 N8 N7 N6 N5 N4 N3 N2 N1 N0 C2 C1");
        assert_eq!(entities(json!({"outcome": "quarantined"})), "C2");
        assert_eq!(entities(json!({"outcome": "created", "source": "crm"})), "C1");
        assert_eq!(entities(json!({"until": "2030-01-02T00:00:00Z"})), "C2 C1");
        let domains = |json| {
            let query = query(json);
            all(1, |paging| repo.journal().batches(&query, paging))
                .into_iter()
                .map(|one| one.domain)
                .collect::<Vec<_>>()
        };
        assert_eq!(domains(json!({})), ["accounts", "contacts"]);
        assert_eq!(domains(json!({"outcome": "quarantined"})), ["contacts"]);
        assert_eq!(domains(json!({"since": "2030-01-02T00:00:00Z"})), ["accounts"]);
    });
}

#[test]
fn an_action_on_many_entries_reports_its_progress_and_goes_on_from_its_cursor() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        load(&repo, "contacts", "crm", numbered(12, json!({"age": "old"})));
        let (query, again) = (EntryQuery::default(), EntryAction::Resubmit(Default::default()));
        let (mut cursor, mut progress) = (None, Vec::new());
        loop {
            let report = repo
                .quarantine()
                .act_on_all("contacts", &query, &again, cursor.as_deref(), Duration::ZERO)
                .unwrap();
            progress.push((report.done, report.remaining));
            cursor = report.next;
            if cursor.is_none() {
                break;
            }
        }
        assert_eq!(progress, [(5, 7), (5, 2), (2, 0)]);
        assert_eq!(counts(&repo, "contacts").quarantined, 12);
    });
}

#[test]
fn a_merge_moves_all_its_references_in_its_own_commit() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        load(&repo, "accounts", "crm", numbered(2, json!({})));
        load(&repo, "contacts", "crm", numbered(40, json!({"account": "N1"})));
        let [survivor, from] = ["N0", "N1"].map(|id| repo.records("accounts").linked("crm", id).unwrap().id);
        repo.stewardship("accounts")
            .act(&survivor, &RecordAction::Merge { from, version: None }, None)
            .unwrap();
        assert!(repo.work().is_idle().unwrap());
        assert_eq!(all(7, |paging| repo.records("accounts").referrers(&survivor, paging)).len(), 40);
    });
}
