//! Whatever the order of a history's events, and however often each comes, the subscriber ends as a follower does.

use std::collections::BTreeSet;

use crosstie_hub::{view::*, *};
use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::{publishing::*, support::*};

const STRATEGIES: [&str; 4] = [
    "import_if_entities_subscribed",
    "import_if_start_entity_subscribed",
    "import_if_end_entity_subscribed",
    "all",
];

/// A company never stops passing the filter, since a subscribed one would stay and its subscriber rightly differ.
fn act_at_random(publisher: &Repo, rng: &mut Rng) {
    let company = |rng: &mut Rng| format!("C{}", rng.u8(..8));
    let (domain, id) =
        if rng.u8(..5) < 3 { ("company", company(rng)) } else { ("owns", format!("O{}", rng.u8(..8))) };
    let Ok(record) = publisher.records(domain).linked("feed", &id) else {
        let new = match domain {
            "company" => {
                json!({"id": id, "name": rng.u16(..).to_string(), "country": if rng.bool() { "NL" } else { "US" }})
            }
            _ => json!({"id": id, "start": company(rng), "end": company(rng), "share": rng.u8(..)}),
        };
        return drop(send(publisher, domain, "feed", json!([new])));
    };
    let edit =
        |field: &str, value: Json| drop(send(publisher, domain, "feed", json!([{"id": id, field: value}])));
    let act = |action| drop(publisher.stewardship(domain).act(&record.id, &action, None).unwrap());
    let maybe = |rng: &mut Rng, value: Json| if rng.u8(..4) == 0 { Json::Null } else { value };
    let (name, other) = (json!(rng.u16(..).to_string()), json!(company(rng)));
    match (rng.u8(..12), domain) {
        (0, _) if record.end_dated => act(RecordAction::Purge),
        _ if record.end_dated => act(RecordAction::Restore),
        (0 | 1, _) => act(RecordAction::EndDate),
        (2 | 3, _) => {
            let is_alike = |other: &RecordView| {
                other.id != record.id && other.fields.get("country") == record.fields.get("country")
            };
            let others: Vec<_> = live(publisher, domain).into_iter().filter(is_alike).collect();
            rng.choice(others)
                .into_iter()
                .for_each(|loser| act(RecordAction::Merge { from: loser.id, version: None }));
        }
        (4, _) if record.links.len() > 1 => {
            let new = publisher.stewardship(domain).act(
                &record.id,
                &RecordAction::Split(record.links[1..].into()),
                None,
            );
            for id in [record.id.clone(), new.unwrap().id].iter().filter(|_| domain == "company") {
                let country = entity(json!({"country": record.fields["country"]}));
                publisher.stewardship(domain).act(id, &RecordAction::Edit(country), None).unwrap();
            }
        }
        (5, "company") => edit("country", json!("NL")),
        (6..9, "company") => edit("parent", maybe(rng, other)),
        (_, "company") => edit("name", maybe(rng, name)),
        (5..9, _) => edit(if rng.bool() { "start" } else { "end" }, other),
        _ => edit("share", maybe(rng, name)),
    }
}

/// What the rules call for, worked out from the publisher's present state alone.
fn due(publisher: &Repo, is_filtered: bool, strategy: &str) -> Vec<RecordView> {
    let companies = live(publisher, "company");
    let passes = |id: &str| {
        companies.iter().find(|one| one.id == id).map(|one| !is_filtered || one.fields["country"] == "NL")
    };
    let mut wanted: BTreeSet<_> =
        companies.iter().map(|one| one.id.clone()).filter(|id| passes(id) == Some(true)).collect();
    let mut relationships = live(publisher, "owns");
    relationships.retain(|one| {
        let ends =
            ["start", "end"].map(|end| one.fields[end]["record"].as_str().unwrap_or_default().to_string());
        let (Some(start), Some(end)) = (passes(&ends[0]), passes(&ends[1])) else { return false };
        let holds =
            [start && end, start, end, true][STRATEGIES.iter().position(|known| *known == strategy).unwrap()];
        wanted.extend(ends.into_iter().filter(|_| holds));
        holds
    });
    companies.iter().filter(|one| wanted.contains(&one.id)).cloned().chain(relationships).collect()
}

fn post_shuffled(subscriber: &Repo, mut events: Vec<FeedEvent>, rng: &mut Rng) {
    events.extend(events.clone().into_iter().filter(|_| rng.u8(..3) == 0));
    rng.shuffle(&mut events);
    for events in events.chunks(rng.usize(1..5)) {
        let posted = events.iter().cloned().map(|FeedEvent { kind, domain, record, .. }| PostedEvent {
            kind,
            domain,
            record,
        });
        subscriber.subscription("registry").post_events(&posted.collect::<Vec<_>>()).unwrap();
        assert_eq!(run(subscriber).unwrap().error, None);
    }
}

fn try_history(hub: &Hub, seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let (is_filtered, strategy) = (rng.u8(..3) > 0, STRATEGIES[rng.usize(..4)]);
    let publisher = deployed(hub, &format!("publisher-{seed}"), PUBLISHER);
    let subscriber = |name: &str, follow: bool| {
        let settings = json!({"follow": follow, "strategy": strategy, "filter": is_filtered.then_some("country == 'NL'")});
        deployed(hub, &format!("{name}-{seed}"), &subscriber_model(&publisher, &settings))
    };
    let (follower, eager) = (subscriber("follower", true), subscriber("eager", false));
    for _ in 0..rng.usize(20..60) {
        act_at_random(&publisher, &mut rng);
        if rng.bool() {
            run(&follower).unwrap();
        }
        let some = all_events(&publisher).into_iter().filter(|_| rng.u8(..25) == 0).collect();
        post_shuffled(&eager, some, &mut rng);
    }
    let (late, latecomer) = (subscriber("late", false), subscriber("latecomer", true));
    [&eager, &late].into_iter().for_each(|one| post_shuffled(one, all_events(&publisher), &mut rng));

    let due = due(&publisher, is_filtered, strategy);
    // A missing end stays when the relationship that needed it goes, and so does a relationship that it starts.
    let has_missing_ends = is_filtered && strategy != STRATEGIES[0];
    for (one, saw_the_past) in [(&follower, true), (&eager, true), (&late, false), (&latecomer, false)] {
        assert_eq!(run(one).unwrap().error, None);
        let (picture, mut expected) = (picture_of_subscriber(one), due.clone());
        if saw_the_past && has_missing_ends {
            let all = [live(&publisher, "company"), live(&publisher, "owns")].concat();
            expected.extend(all.into_iter().filter(|record| picture.contains_key(&record.id)));
        }
        assert_eq!(
            picture,
            picture_of_publisher(&expected),
            "{} with {strategy}, filtered: {is_filtered}",
            one.name()
        );
        assert_eq!(
            (counts(one, "accounts").quarantined, counts(one, "ownership").quarantined),
            (0, 0),
            "{}",
            one.name()
        );
        assert_sound(one);
    }
    due.iter().filter(|record| record.fields.contains_key("start")).count()
}

/// `SHUFFLES=5000` tries more.
#[test]
fn any_shuffle_of_a_history_with_repeats_ends_as_following_does() {
    let histories = std::env::var("SHUFFLES").map_or(40, |count| count.parse().unwrap());
    let in_memory =
        |seed| Hub::in_memory(if seed % 2 == 0 { small_chunks() } else { Options::default() }).unwrap();
    let relationships: usize = (0..histories).map(|seed| try_history(&in_memory(seed), seed)).sum();
    assert!(relationships as u64 > histories, "only {relationships} relationships were due");
}

#[test]
fn also_on_postgres() {
    let Some(server) = crosstie_testkit::postgres() else { return };
    let hub = Hub::open(&server.create_database(), small_chunks()).unwrap();
    assert!((100..103).map(|seed| try_history(&hub, seed)).sum::<usize>() > 0);
}
