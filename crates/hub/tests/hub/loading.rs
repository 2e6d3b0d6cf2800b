use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use crosstie_hub::{
    Cause, Chunking, CommitPoint, LoadMode, Options, Outcome, Paging, Queue, Runtime, SourceState,
};
use serde_json::json;

use crate::support::*;

#[test]
fn a_load_waits_for_a_cascade_of_many_chunks() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        load(&repo, "contacts", "crm", numbered(100, json!({"account": "N0"})));
        load(&repo, "accounts", "erp", numbered(1, json!({})));
        assert_eq!(counts(&repo, "contacts").sources["erp"].requests[&Queue::Held], 100);
        load(&repo, "accounts", "crm", numbered(1, json!({})));
        let contacts = counts(&repo, "contacts");
        assert_eq!((contacts.pending_references, contacts.sources["erp"].requests[&Queue::Ready]), (0, 100));
        assert_sound(&repo);
    });
}

#[test]
fn a_load_takes_what_comes_before_an_unreadable_entity_and_can_be_run_again() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        let mut entities: Vec<_> = numbered(30, json!({})).into_iter().map(Ok).collect();
        entities[17] = Err("line 19");
        let loaded =
            repo.intake("notes", "crm").load(entities.into_iter(), LoadMode::Commit, &mut |_| ()).unwrap();
        assert_eq!((loaded.report.entities, loaded.unreadable), (17, Some("line 19")));
        let again = load(&repo, "notes", "crm", numbered(30, json!({})));
        assert_eq!(again.outcomes, [(Outcome::Created, 13), (Outcome::Unchanged, 17)].into());
    });
}

#[test]
fn a_dry_run_reports_what_the_load_then_does_and_stores_nothing() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        let entities =
            [numbered(20, json!({})), numbered(3, json!({"age": "old"})), numbered(1, json!({"age": 3}))]
                .concat();
        let rehearsed = entities.iter().cloned().map(Ok::<_, ()>);
        let rehearsal =
            repo.intake("contacts", "crm").load(rehearsed, LoadMode::DryRun, &mut |_| ()).unwrap().report;
        assert_eq!(counts(&repo, "contacts").records, 0);
        assert_eq!(json!(rehearsal), json!(load(&repo, "contacts", "crm", entities)));
        let [still_open] = &rehearsal.quarantined[..] else { panic!("{rehearsal:?}") };
        assert_eq!((still_open.cause, still_open.count), (Cause::InvalidValue, 2));
    });
}

#[test]
fn a_load_goes_behind_queued_batches_and_does_not_wait_for_a_paused_source() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        repo.intake("contacts", "crm").set_state(SourceState::Paused).unwrap();
        assert_eq!(load(&repo, "contacts", "crm", numbered(30, json!({"age": 1}))).queued, 30);
        repo.intake("contacts", "crm").set_state(SourceState::Active).unwrap();
        assert_eq!(
            load(&repo, "contacts", "crm", numbered(30, json!({"age": 2}))).outcomes,
            [(Outcome::Updated, 30)].into()
        );
        assert_eq!(repo.records("contacts").linked("crm", "N29").unwrap().fields["age"], 2);
    });
}

#[test]
fn ids_that_a_database_cannot_index_as_text_stay_apart() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        let long = "é".repeat(500);
        let ids = [
            format!("{long}a"),
            format!("{long}b"),
            "a\0b".into(),
            "a\0c".into(),
            "'; drop table link; --".into(),
        ];
        load(&repo, "notes", "crm", ids.iter().map(|id| entity(json!({"id": id, "name": id}))).collect());
        for id in ids {
            assert_eq!(repo.records("notes").linked("crm", &id).unwrap().fields["name"], id);
        }
    });
}

#[derive(Default)]
struct Commits(AtomicUsize);

impl Runtime for Commits {
    fn crashes_at(&self, point: CommitPoint) -> bool {
        self.0.fetch_add(usize::from(point == CommitPoint::After), SeqCst);
        false
    }
}

#[test]
fn chunks_that_share_a_commit_see_each_others_records() {
    on_each_database(|location| {
        let (chunking, commits) = (
            Chunking { longest_commit: Duration::MAX, ..small_chunks().chunking },
            Arc::new(Commits::default()),
        );
        let repo = open(location, Options { chunking, runtime: commits.clone(), ..Options::default() }).1;
        let twice =
            (0..2000).map(|number| entity(json!({"id": number, "name": number / 20 * 10 + number % 10})));
        let report = load(&repo, "contacts", "crm", twice.collect());
        assert_eq!(report.outcomes, [(Outcome::Created, 1000), (Outcome::Quarantined, 1000)].into());
        assert!(
            location.contains("://")
                || commits.0.load(SeqCst)
                    < repo.journal().batches(&Default::default(), &Paging::all()).unwrap().items.len()
        );
        assert_sound(&repo);
    });
}

#[test]
fn one_row_that_has_moved_shows_that_its_old_id_is_on_a_newcomer() {
    on_each_database(|location| {
        let repo = open(location, small_chunks()).1;
        let person = |id, name, age| entity(json!({"id": id, "name": name, "age": age}));
        load(&repo, "contacts", "crm", vec![person("1", "Cy", 30)]);
        let report = load(&repo, "contacts", "crm", vec![person("1", "Bo", 40), person("2", "Cy", 30)]);
        assert_eq!(report.outcomes, [(Outcome::Linked, 1), (Outcome::Quarantined, 1)].into());
    });
}
