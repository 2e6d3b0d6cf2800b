//! A first read that is larger than a day's quota, while the list changes from day to day.

use std::sync::{Arc, Mutex};

use crosstie_flow::Options;
use crosstie_testkit::Reply;
use serde_json::{Value as Json, json};

use crate::support::{Scene, assert_says, told};

const BY_OFFSET: &str = "page: {offset: from}, since: {field: changed, param: since}";
const BY_CURSOR: &str = "page: {cursor: $.next, param: from}, since: {field: changed, param: since}";

/// Thirty people, three to a page, oldest first.
struct Shop {
    scene: Scene,
    list: Arc<Mutex<List>>,
}

#[derive(Default)]
struct List {
    people: Vec<Json>,
    calls_left: usize,
    day: usize,
    /// How many more it counts than it gives, when it is asked for everybody.
    withheld: usize,
    /// The answer to a cursor of an earlier day.
    when_expired: Option<(u16, Json)>,
}

impl List {
    fn answer(&mut self, from: &str, since: &str) -> Reply {
        let Some(left) = self.calls_left.checked_sub(1) else {
            return Reply::new(429, "").with_header("Retry-After", "86400");
        };
        self.calls_left = left;
        let (day, from) =
            from.split_once('-').map_or((self.day, from), |(day, from)| (day.parse().unwrap(), from));
        if let Some((status, body)) = self.when_expired.clone().filter(|_| day < self.day) {
            return Reply::new(status, body);
        }
        let from: usize = from.parse().unwrap();
        let rest = Vec::from_iter(
            self.people.iter().filter(|one| one["changed"].as_str() >= Some(since)).skip(from),
        );
        let next = (rest.len() > 3).then(|| format!("{}-{}", self.day, from + 3));
        let total = from + rest.len() + if since.is_empty() { self.withheld } else { 0 };
        Reply::new(200, json!({"items": rest[..rest.len().min(3)], "next": next, "total": total}))
    }
}

impl Shop {
    fn new(read: &str, when_expired: Option<(u16, Json)>) -> Self {
        let scene = Scene::new();
        scene.sql("CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT)");
        scene.deploy(&format!(
            "domains: {{people: {{fields: {{name: text}}, sources: {{shop: {{}}, ledger: {{channel: changed}}}}}}}}
flows:
  shop: {{domain: people, with: {{connection: shop, get: /people, items: $.items, deleted: gone, {read}}}}}
  ledger: {{domain: people, with: {{connection: ledger, table: person}}}}"
        ));
        let person = |id| json!({"id": id, "name": format!("N{id}"), "gone": false, "changed": format!("2024-01-{id:02}T00:00:00Z")});
        let list = Arc::new(Mutex::new(List {
            people: (1..=30).map(person).collect(),
            when_expired,
            ..List::default()
        }));
        let served = list.clone();
        scene.shop.meddle(move |call, _| {
            let [from, since] = ["from", "since"].map(|name| call.parameter(name));
            served
                .lock()
                .unwrap()
                .answer(from.as_deref().unwrap_or("0"), since.as_deref().unwrap_or_default())
        });
        Self { scene, list }
    }

    fn day(&self) -> String {
        let mut list = self.list.lock().unwrap();
        (list.calls_left, list.day) = (5, list.day + 1);
        drop(list);
        let report = self.scene.sync_with(&[], Options::default());
        told(&report) + &report.flows[0].1.warnings.concat()
    }

    fn people_after(&self, days: usize) -> String {
        (0..days).for_each(|_| drop(self.day()));
        self.scene.rows("SELECT count(DISTINCT name), count(*) FROM person").remove(0)
    }
}

#[test]
fn it_goes_on_from_where_it_stopped() {
    for read in [BY_OFFSET, BY_CURSOR, "page: {cursor: $.next, param: from}"] {
        let shop = Shop::new(read, None);
        assert_says(&shop.day(), &["ledger: 15 created", "goes on from where this read stopped"]);
        assert_eq!(shop.people_after(2), "30|30", "{read}");
    }
}

#[test]
fn it_goes_back_if_rows_have_left_the_pages_before() {
    let shop = Shop::new(BY_OFFSET, None);
    shop.day();
    shop.list.lock().unwrap().people.drain(..5);
    assert_eq!(shop.people_after(3), "30|30");
}

#[test]
fn it_goes_on_by_time_however_its_cursor_expires() {
    for expired in [(400, json!({})), (200, json!({"items": []})), (200, json!({"code": "EXPIRED"}))] {
        let shop =
            Shop::new(&BY_CURSOR.replace("param: since", "param: since, oldest_first: true"), Some(expired));
        assert_eq!(shop.people_after(3), "30|30");
        assert_eq!(shop.day(), "");
    }
}

#[test]
fn a_list_that_only_seems_to_come_oldest_first_is_not_taken_for_read() {
    let shop = Shop::new(BY_CURSOR, Some((400, json!({}))));
    shop.list.lock().unwrap().people[29]["changed"] = json!("2020-01-01T00:00:00Z");
    assert_eq!(shop.people_after(2), "26|26");
    assert_says(&shop.day(), &["oldest_first", "stopped"]);
}

#[test]
fn its_parts_together_must_bring_the_total() {
    for (withheld, is_whole) in [(0, true), (5, false)] {
        let shop = Shop::new(&format!("{BY_CURSOR}, total: $.total"), None);
        shop.day();
        let mut list = shop.list.lock().unwrap();
        list.people.truncate(24);
        list.withheld = withheld;
        drop(list);
        assert_eq!(!shop.day().contains("has missed"), is_whole);
    }
}

#[test]
fn a_delete_waits_for_its_end() {
    let shop = Shop::new(BY_CURSOR, None);
    shop.people_after(4);
    let mut list = shop.list.lock().unwrap();
    list.people[0]["gone"] = json!(true);
    list.people.iter_mut().for_each(|person| person["changed"] = json!("2024-03-01T00:00:00Z"));
    drop(list);
    assert_eq!([shop.people_after(1), shop.people_after(1)], ["30|30", "29|29"]);
}
