use std::{collections::BTreeMap, sync::Arc, thread, time::Duration};

use crosstie_hub::{Caller, *};
use serde_json::json;

use crate::{publishing::*, support::*};

/// `notes` and `accounts` are in different groups, so their writers commit side by side.
#[test]
fn a_reader_misses_no_event_while_several_nodes_write() {
    on_each_database(|location| {
        let (_, repo) = open(location, Options::default());
        let write = |domain: &'static str, source: &'static str| {
            let repo = Hub::open(location, Options::default()).unwrap().repo("main", Caller::system());
            move || {
                for number in 0..60 {
                    let entities =
                        vec![entity(json!({"id": number % 20, "name": format!("{source} {number}")}))];
                    repo.intake(domain, source)
                        .submit(Submission { entities, is_awaited: true, ..Submission::default() })
                        .unwrap();
                }
                repo.work().settle().unwrap();
            }
        };
        let mut seen = Vec::new();
        thread::scope(|scope| {
            let writers = [("notes", "crm"), ("accounts", "crm"), ("accounts", "erp")]
                .map(|(domain, source)| scope.spawn(write(domain, source)));
            let (mut cursor, mut is_last) = (None, false);
            while !is_last {
                is_last = writers.iter().all(|writer| writer.is_finished());
                let page = repo.publishing().events(&Paging { limit: Some(7), cursor }).unwrap();
                (cursor, is_last) = (Some(page.next), is_last && page.behind == 0);
                seen.extend(page.items);
            }
        });
        assert_eq!(json!(seen), json!(all_events(&repo)));
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        seen.iter().for_each(|event| versions.entry(&event.record).or_default().push(event.version));
        assert_eq!(Vec::from_iter(versions.into_values()), vec![[1, 2, 3]; 60]);
    });
}

#[test]
fn a_page_may_start_and_end_anywhere_in_a_large_commit() {
    on_each_database(|location| {
        let (_, repo) = open(location, Options::default());
        let start = repo.publishing().events(&Paging::default()).unwrap().next;
        load(&repo, "notes", "crm", numbered(2300, json!({})));
        let (mut cursor, mut serials) = (Some(start), Vec::new());
        for behind in [1301, 302, 0, 0] {
            let page = repo.publishing().events(&Paging { limit: Some(999), cursor }).unwrap();
            serials.extend(
                page.items
                    .iter()
                    .map(|event| event.record.split_once('-').unwrap().1.parse::<usize>().unwrap()),
            );
            assert_eq!(page.behind, behind);
            cursor = Some(page.next);
        }
        assert_eq!(serials, Vec::from_iter(1..=2300));
    });
}

#[test]
fn a_cursor_is_refused_once_its_events_are_pruned_and_a_subscriber_then_catches_up() {
    on_each_database(|location| {
        let clock = Arc::new(Clock::default());
        let hub = Hub::open(location, Options { runtime: clock.clone(), ..Options::default() }).unwrap();
        let publisher = deployed(&hub, "companies", PUBLISHER);
        let subscriber = deployed(&hub, "main", &subscriber_model(&publisher, &json!({})));
        let from = |cursor: &str| {
            publisher.publishing().events(&Paging { limit: None, cursor: Some(cursor.into()) })
        };
        let start = from("latest").unwrap().next;
        send(
            &publisher,
            "company",
            "feed",
            json!([{"id": "A", "name": "Acme"}, {"id": "B", "name": "Bolt"}]),
        );
        run(&subscriber).unwrap();
        let early = from("latest").unwrap().next;
        publisher.stewardship("company").clear().unwrap();
        send(&publisher, "company", "feed", json!([{"id": "C", "name": "Cog"}]));
        let caught_up = from("latest").unwrap().next;
        clock.wait(Duration::from_hours(24 * 91));
        send(&publisher, "company", "feed", json!([{"id": "D", "name": "Dial"}]));

        assert_eq!(publisher.maintenance().prune().unwrap().events, 4);
        let of_another_feed = format!("{caught_up}0f");
        for cursor in [&start, &early, &of_another_feed, "99-0"] {
            assert_eq!(from(cursor).unwrap_err().code(), "cursor_expired", "{cursor}");
        }
        assert_eq!((from(&caught_up).unwrap().items.len(), all_events(&publisher).len()), (1, 2));
        assert_eq!(from("nonsense").unwrap_err().code(), "invalid");
        assert_eq!(run(&subscriber).unwrap().error, None);
        assert_eq!(picture_of_subscriber(&subscriber), picture_of_publisher(&live(&publisher, "company")));
    });
}
