//! Several hubs on one database.

use std::thread;

use crosstie_hub::{Caller, Deploy, EntryAction, Error, Hub, Options, Submission, Workers, view::BatchState};
use serde_json::json;

use crate::support::*;

#[test]
fn nodes_that_start_at_once_make_one_schema_and_one_first_token() {
    on_each_database(|location| {
        let start = || {
            Hub::open(location, Options::default())
                .unwrap()
                .tokens(&Caller::operator("test"))
                .create_first()
                .unwrap()
        };
        let tokens: Vec<_> = thread::scope(|scope| {
            let nodes: Vec<_> = (0..6).map(|_| scope.spawn(start)).collect();
            nodes.into_iter().filter_map(|node| node.join().unwrap()).collect()
        });
        assert_eq!(tokens.len(), 1);
    });
}

#[test]
fn sources_that_race_on_two_nodes_make_no_twins_and_leave_no_reference_pending() {
    on_each_database(|location| {
        let nodes = [open(location, small_chunks()).1, open(location, small_chunks()).1];
        thread::scope(|scope| {
            for (repo, source) in nodes.iter().zip(["crm", "erp"]) {
                scope.spawn(move || load(repo, "contacts", source, numbered(100, json!({"account": "N49"}))));
                scope.spawn(move || load(repo, "accounts", source, numbered(50, json!({}))));
            }
        });
        let (accounts, contacts) = (counts(&nodes[0], "accounts"), counts(&nodes[1], "contacts"));
        assert_eq!((accounts.records, contacts.records, contacts.pending_references), (50, 100, 0));
        assert_sound(&nodes[0]);
    });
}

#[test]
fn batches_keep_their_order_whichever_node_takes_or_processes_them() {
    on_each_database(|location| {
        let nodes = [open(location, small_chunks()), open(location, small_chunks())];
        let _workers = nodes.each_ref().map(|(hub, _)| Workers::start(hub));
        for age in 0..60 {
            let mut entities = numbered(if age % 7 == 0 { 23 } else { 0 }, json!({}));
            entities.push(entity(json!({"id": "C1", "age": age})));
            let submission = Submission { entities, idempotency_key: None, is_awaited: age % 3 == 0 };
            nodes[age % 2].1.intake("contacts", "crm").submit(submission).unwrap();
        }
        let repo = &nodes[0].1;
        repo.work().settle().unwrap();
        let record = repo.records("contacts").linked("crm", "C1").unwrap().id;
        let history = repo.records("contacts").history(&record, &crosstie_hub::Paging::all()).unwrap().items;
        assert_eq!(
            Vec::from_iter(history.iter().map(|old| old.fields["age"].as_u64().unwrap())),
            Vec::from_iter(0..60)
        );
    });
}

#[test]
fn one_idempotency_key_on_several_nodes_at_once_is_one_batch() {
    on_each_database(|location| {
        let repo = open(location, Options::default()).1;
        let send = |count| {
            let entities = numbered(count, json!({}));
            repo.intake("notes", "crm").submit(Submission {
                entities,
                idempotency_key: Some("k".into()),
                is_awaited: false,
            })
        };
        let ids = thread::scope(|scope| {
            [(); 6].map(|()| scope.spawn(|| send(3).unwrap().summary.id)).map(|sent| sent.join().unwrap())
        });
        assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
        assert!(matches!(send(4), Err(Error::KeyReused(_))));
    });
}

#[test]
fn a_small_batch_waits_for_no_more_than_one_chunk_of_a_load() {
    on_each_database(|location| {
        let (hub, repo) = open(location, small_chunks());
        let bulk = enqueue(&repo, "contacts", "crm", numbered(100, json!({})));
        hub.work().unwrap();
        let small = [("contacts", "erp"), ("notes", "crm")]
            .map(|(domain, source)| enqueue(&repo, domain, source, numbered(2, json!({}))));
        hub.work().unwrap();
        assert_eq!(small.map(|id| repo.journal().batch(&id).unwrap().summary.state), [BatchState::Done; 2]);
        assert_eq!(repo.journal().batch(&bulk).unwrap().summary.state, BatchState::Processing);
    });
}

#[test]
fn a_model_deployed_on_one_node_during_a_load_on_another_covers_every_record() {
    on_each_database(|location| {
        let (loader, deployer) = (open(location, small_chunks()).1, open(location, small_chunks()).1);
        let matching =
            MODEL.replace("sources: {crm: {}}", "match: [[name]]\n    sources: {crm: {}, erp: {}}");
        let entities = numbered(100, json!({})).into_iter().map(Ok::<_, ()>);
        let mut deploy_midway = |report: &crosstie_hub::view::LoadReport| {
            if report.entities >= 30 {
                deployer.deployer().deploy(&matching, Deploy::default()).unwrap();
            }
        };
        loader
            .intake("notes", "crm")
            .load(entities, crosstie_hub::LoadMode::Commit, &mut deploy_midway)
            .unwrap();
        load(&loader, "notes", "erp", numbered(100, json!({})));
        assert_eq!(counts(&loader, "notes").records, 100);
        assert_sound(&loader);
    });
}

#[test]
fn repositories_see_nothing_of_each_other() {
    on_each_database(|location| {
        let (hub, ours) = open(location, Options::default());
        let theirs = hub.repo("theirs", Caller::system());
        theirs.deployer().deploy(MODEL, Deploy::default()).unwrap();
        let batch =
            enqueue(&ours, "contacts", "crm", vec![entity(json!({"id": "C1"})), entity(json!({"age": 1}))]);
        ours.work().settle().unwrap();
        let results = ours.journal().batch(&batch).unwrap().results;
        let delivery = ours.channel("contacts", "erp").fetch(1).unwrap().delivery.unwrap();
        for refused in [
            theirs.journal().batch(&batch).err(),
            theirs.journal().transaction(results[0].transaction.as_ref().unwrap()).err(),
            theirs.records("contacts").get(results[0].record.as_ref().unwrap(), None).err(),
            theirs.quarantine().act(results[1].entry.as_ref().unwrap(), &EntryAction::Delete).err(),
            theirs
                .channel("contacts", "erp")
                .acknowledge(crosstie_hub::Acknowledgement { delivery, results: vec![] })
                .err(),
        ] {
            assert!(matches!(refused, Some(Error::NotFound(_))), "{refused:?}");
        }
    });
}

#[test]
fn a_repository_that_is_held_for_long_stalls_no_other_and_still_takes_batches() {
    let Some(server) = crosstie_testkit::postgres() else { return };
    let (hub, held) = open(&server.create_database(), Options::default());
    let (other, _workers) = (hub.repo("other", Caller::system()), Workers::start(&hub));
    other.deployer().deploy(MODEL, Deploy::default()).unwrap();
    load(&held, "contacts", "crm", numbered(1, json!({})));
    thread::scope(|scope| {
        // A dry run holds its group until it ends.
        let mut meanwhile = |_: &_| {
            for _ in 0..20 {
                scope.spawn(|| held.channel("contacts", "erp").fetch(1).unwrap());
                let submission =
                    Submission { entities: numbered(1, json!({})), idempotency_key: None, is_awaited: true };
                assert_eq!(
                    held.intake("contacts", "crm").submit(submission).unwrap().summary.state,
                    BatchState::Queued
                );
            }
            let batch = enqueue(&other, "notes", "crm", numbered(1, json!({})));
            while !other.journal().is_batch_done(&batch).unwrap() {
                thread::yield_now();
            }
        };
        let entities = numbered(1, json!({})).into_iter().map(Ok::<_, ()>);
        held.intake("contacts", "erp")
            .load(entities, crosstie_hub::LoadMode::DryRun, &mut meanwhile)
            .unwrap();
    });
    held.work().settle().unwrap();
    assert_sound(&held);
}

#[test]
fn a_batch_that_races_the_removal_of_its_source_is_refused_or_kept() {
    on_each_database(|location| {
        let repo = open(location, Options::default()).1;
        load(&repo, "notes", "crm", numbered(3000, json!({})));
        let with_shop = MODEL.replace("sources: {crm: {}}", "sources: {crm: {}, shop: {}}");
        repo.deployer().deploy(&with_shop, Deploy::default()).unwrap();
        thread::scope(|scope| {
            let removal = scope.spawn(|| repo.deployer().deploy(MODEL, Deploy::default()));
            thread::sleep(std::time::Duration::from_millis(100));
            let sent = repo
                .intake("notes", "shop")
                .submit(Submission { entities: numbered(1, json!({})), ..Submission::default() });
            assert_ne!(sent.is_ok(), removal.join().unwrap().is_ok());
        });
    });
}

#[test]
fn senders_who_share_commits_each_get_their_own_answer_and_a_refusal_stops_no_other() {
    on_each_database(|location| {
        let (hub, repo) = open(location, Options::default());
        let send = |sender: usize, age: u64| {
            let entities = vec![entity(json!({"id": sender, "name": sender, "age": age}))];
            let source = ["crm", "erp", "crm", "nobody"][sender % 4];
            // Each key is used by two senders, of whom one must be refused.
            let idempotency_key =
                (age == 9).then(|| (sender / 8).to_string() + source + &(sender % 4).to_string());
            let submission = Submission { entities, idempotency_key, is_awaited: !sender.is_multiple_of(3) };
            hub.repo("main", Caller::operator(&sender.to_string()))
                .intake("contacts", source)
                .submit(submission)
        };
        let answers: Vec<Vec<_>> = thread::scope(|scope| {
            let senders: Vec<_> = (0..16)
                .map(|sender| scope.spawn(move || (0..10).map(|age| send(sender, age)).collect()))
                .collect();
            senders.into_iter().map(|sender| sender.join().unwrap()).collect()
        });
        repo.work().settle().unwrap();
        for (sender, answers) in answers.iter().enumerate() {
            assert_eq!(
                answers[..9].iter().filter(|answer| answer.is_ok()).count(),
                if sender % 4 == 3 { 0 } else { 9 }
            );
            for (answer, age) in answers.iter().flatten().zip(0..) {
                let batch = repo.journal().batch(&answer.summary.id).unwrap();
                assert_eq!(
                    (&batch.summary.sent_by, &batch.results[0].entity_id),
                    (&sender.to_string(), &Some(sender.to_string()))
                );
                assert_eq!(
                    repo.records("contacts")
                        .history(batch.results[0].record.as_ref().unwrap(), &crosstie_hub::Paging::all())
                        .unwrap()
                        .items[age]
                        .fields["age"],
                    age
                );
            }
        }
        assert_eq!(
            answers.iter().filter(|answers| matches!(answers[9], Err(Error::KeyReused(_)))).count(),
            6
        );
        assert_sound(&repo);
    });
}
