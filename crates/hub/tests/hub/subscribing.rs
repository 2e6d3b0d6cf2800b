//! A subscription through crashes, races and publishers that are not as they should be.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    thread,
    time::Duration,
};

use crosstie_hub::{view::*, *};
use crosstie_model::Moment;
use serde_json::json;

use crate::{publishing::*, support::*};

/// Each company is owned by the first, whose relationships so fill several turns.
fn publish(hub: &Hub, count: usize) -> Repo {
    let publisher = deployed(hub, "companies", PUBLISHER);
    load(&publisher, "company", "feed", numbered(count, json!({"parent": "N0"})));
    let owns =
        (0..count).map(|number| entity(json!({"id": number, "start": "N0", "end": format!("N{number}")})));
    load(&publisher, "owns", "feed", owns.collect());
    publisher
}

#[track_caller]
fn assert_has_all_once(subscriber: &Repo, publisher: &Repo) {
    let published = [live(publisher, "company"), live(publisher, "owns")].concat();
    assert_eq!(picture_of_subscriber(subscriber), picture_of_publisher(&published));
    let created = ["accounts", "ownership"]
        .map(|domain| counts(subscriber, domain).sources["registry"].outcomes[&Outcome::Created]);
    assert_eq!(created.iter().sum::<u64>(), published.len() as u64);
    assert_sound(subscriber);
}

/// For a while it crashes, now before a commit and now after one. Its time flies, so that a retry is always due.
struct Crashes(AtomicI64);

impl Runtime for Crashes {
    fn now(&self) -> Moment {
        Moment(self.0.load(Ordering::SeqCst) * 60_000_000)
    }

    fn crashes_at(&self, _: CommitPoint) -> bool {
        let point = self.0.fetch_add(1, Ordering::SeqCst);
        point < 100 && matches!(point % 11, 2 | 6)
    }
}

#[test]
fn a_crash_on_either_side_of_a_commit_loses_and_repeats_nothing() {
    on_each_database(|location| {
        let hub = Hub::open(location, Options::default()).unwrap();
        let publisher = publish(&hub, 70);
        let subscriber = deployed(&hub, "main", &subscriber_model(&publisher, &json!({})));
        let fragile = Options { runtime: Arc::new(Crashes(0.into())), ..small_chunks() };
        let fragile = Hub::open(location, fragile).unwrap().repo("main", Caller::system());
        let mut crashes = 0;
        while run(&fragile).is_err() {
            crashes += 1;
            send(
                &publisher,
                "company",
                "feed",
                json!([{"id": format!("N{}", crashes.min(5)), "name": "Renamed"}]),
            );
        }
        assert!(crashes > 4, "{crashes}");
        assert_has_all_once(&subscriber, &publisher);
        let rounds = &counts(&subscriber, "accounts").sources["registry"].outcomes;
        assert!(!rounds.contains_key(&Outcome::Unchanged), "{rounds:?}");
    });
}

#[test]
fn nodes_that_take_turns_at_once_import_everything_once() {
    on_each_database(|location| {
        let hub = Hub::open(location, Options::default()).unwrap();
        let publisher = publish(&hub, 90);
        let subscriber = deployed(&hub, "main", &subscriber_model(&publisher, &json!({"follow": false})));
        // Its relationships bring in all the rest.
        let record = live(&publisher, "company").remove(0).id;
        subscriber
            .subscription("registry")
            .post_events(&[PostedEvent { kind: "entity_created".into(), domain: "company".into(), record }])
            .unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    run(&Hub::open(location, small_chunks()).unwrap().repo("main", Caller::system())).unwrap()
                });
            }
        });
        assert_has_all_once(&subscriber, &publisher);
    });
}

#[test]
fn a_publisher_that_is_not_there_is_tried_less_and_less_often_until_it_is() {
    let clock = Arc::new(Clock::default());
    let hub = Hub::in_memory(Options { runtime: clock.clone(), ..Options::default() }).unwrap();
    let (subscriber, model) = (
        hub.repo("main", Caller::system()),
        subscriber_model(&hub.repo("companies", Caller::system()), &json!({})),
    );
    assert!(
        subscriber.deployer().deploy(&model, Deploy::default()).unwrap().warnings[0]
            .contains("no repository `companies`")
    );
    let mut waits = Vec::new();
    for _ in 0..8 {
        assert!(run(&subscriber).unwrap().error.unwrap().contains("no repository `companies`"));
        let status = subscriber.monitor().status().unwrap();
        assert_eq!((status.idle, status.subscriptions["registry"].state), (true, SubscriptionState::Failing));
        let retry_at: Moment = status.subscriptions["registry"].retry_at.as_ref().unwrap().parse().unwrap();
        waits.push(retry_at.seconds_since(clock.now()));
        clock.wait(Duration::from_secs(60));
    }
    assert_eq!(waits, [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]);
    let publisher = publish(&hub, 3);
    while !subscriber.work().is_idle().unwrap() {}
    assert_has_all_once(&subscriber, &publisher);
    assert_eq!(subscriber.subscription("registry").status().unwrap().last_error, None);
}

#[test]
fn a_publisher_that_was_made_anew_is_not_imported_a_second_time() {
    let hub = Hub::in_memory(Options::default()).unwrap();
    let publisher = publish(&hub, 3);
    let subscriber = deployed(&hub, "main", &subscriber_model(&publisher, &json!({})));
    run(&subscriber).unwrap();
    let before = picture_of_subscriber(&subscriber);
    publisher.deployer().deploy("domains: {}", Deploy { allow_data_loss: true, dry_run: false }).unwrap();
    publish(&hub, 3);
    assert!(run(&subscriber).unwrap().error.unwrap().contains("made anew"));
    assert_eq!(picture_of_subscriber(&subscriber), before);
}

#[test]
fn subscriptions_cannot_go_in_a_circle() {
    let hub = Hub::in_memory(Options::default()).unwrap();
    let model = |from: &str| {
        format!(
            "{{domains: {{a: {{fields: {{name: text}}}}}}, subscriptions: {{s: {{publisher: {{repo: {from}}}, entities: {{a: {{into: a}}}}}}}}}}"
        )
    };
    deployed(&hub, "first", "domains: {a: {fields: {name: text}}}");
    deployed(&hub, "second", &model("first"));
    deployed(&hub, "third", &model("second"));
    for from in ["first", "third"] {
        let refusal = hub
            .repo("first", Caller::system())
            .deployer()
            .deploy(&model(from), Deploy::default())
            .unwrap_err();
        assert!(refusal.to_string().contains("the domain's own records"), "{refusal}");
    }
}

#[test]
fn large_records_come_in_several_answers() {
    let hub = Hub::in_memory(Options::default()).unwrap();
    let publisher = deployed(&hub, "companies", PUBLISHER);
    let large = (0..12).map(|number| entity(json!({"id": number, "name": "x".repeat(900_000)})));
    load(&publisher, "company", "feed", large.collect());
    let enquiry = json!({"domains": {"company": {"fields": ["name"]}}, "selection": {"all": {"domain": "company"}}, "limit": 1000});
    let extract = publisher.extract(&serde_json::from_value(enquiry).unwrap()).unwrap();
    assert_eq!((extract.records.len(), extract.rest.is_some()), (10, true));
    let subscriber = deployed(&hub, "main", &subscriber_model(&publisher, &json!({})));
    assert_eq!(run(&subscriber).unwrap().outcomes[&Outcome::Created], 12);
}
