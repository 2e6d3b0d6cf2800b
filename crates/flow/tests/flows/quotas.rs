//! A first read that is larger than a day's quota, while the list changes from day to day.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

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
    /// The cursors that have been used, if each is good only once.
    used: Option<HashSet<String>>,
}

impl List {
    fn answer(&mut self, from: &str, since: &str) -> Reply {
        let Some(left) = self.calls_left.checked_sub(1) else {
            return Reply::new(429, "").with_header("Retry-After", "86400");
        };
        self.calls_left = left;
        if from != "0" && self.used.as_mut().is_some_and(|used| !used.insert(from.into())) {
            return Reply::new(400, json!({"error": "used"}));
        }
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
        self.day_of(5)
    }

    fn day_of(&self, calls: usize) -> String {
        let mut list = self.list.lock().unwrap();
        (list.calls_left, list.day) = (calls, list.day + 1);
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
    for (read, gone) in [(BY_OFFSET, 5), (BY_CURSOR, 1), (BY_CURSOR, 5)] {
        let shop = Shop::new(read, None);
        shop.day();
        shop.list.lock().unwrap().people.drain(..gone);
        assert_eq!(shop.people_after(3), "30|30");
    }
}

#[test]
fn it_goes_on_with_cursors_that_are_good_once() {
    let shop = Shop::new(BY_CURSOR, None);
    shop.list.lock().unwrap().used = Some(HashSet::new());
    assert_eq!(shop.people_after(3), "30|30");
}

#[test]
fn such_a_read_is_not_taken_for_whole() {
    let shop = Shop::new(BY_CURSOR, None);
    shop.list.lock().unwrap().used = Some(HashSet::new());
    shop.day();
    shop.list.lock().unwrap().people.remove(0);
    assert_says(&shop.day_of(20), &["may have passed over rows"]);
    assert_eq!(shop.people_after(0), "30|30");
}

#[test]
fn a_sorted_list_with_such_cursors_goes_on_by_time() {
    let shop = Shop::new(&BY_CURSOR.replace("param: since", "param: since, oldest_first: true"), None);
    shop.list.lock().unwrap().used = Some(HashSet::new());
    shop.day();
    shop.list.lock().unwrap().people.remove(0);
    assert_eq!(shop.people_after(2), "30|30");
    assert_eq!(shop.day(), "");
}

#[test]
fn it_goes_on_by_such_cursors_where_its_times_lead_no_further() {
    let shop = Shop::new(&BY_CURSOR.replace("param: since", "param: since, oldest_first: true"), None);
    let mut list = shop.list.lock().unwrap();
    list.used = Some(HashSet::new());
    list.people.iter_mut().for_each(|person| person["changed"] = json!("2024-01-01T10:11:12Z"));
    drop(list);
    assert_eq!(shop.people_after(3), "30|30");
}

#[test]
fn a_passing_failure_does_not_start_it_again() {
    let shop = Shop::new("page: {cursor: $.next, param: from}", Some((503, json!({}))));
    shop.day();
    assert_says(&shop.day(), &["503"]);
    shop.list.lock().unwrap().when_expired = None;
    assert_eq!(shop.people_after(1), "27|27");
}

#[test]
fn rows_that_all_have_one_time_are_not_read_for_ever() {
    let shop = Shop::new(BY_CURSOR, None);
    for person in &mut shop.list.lock().unwrap().people {
        person["changed"] = json!("2024-01-01T00:00:00Z");
    }
    shop.day();
    shop.scene.wait_minutes(60);
    assert_eq!(shop.people_after(5), "30|30");
    assert_eq!(shop.day(), "");
    let mut list = shop.list.lock().unwrap();
    (list.people[0]["name"], list.people[0]["changed"]) = (json!("Ada"), json!("2024-01-01T00:00:01Z"));
    drop(list);
    assert_eq!(shop.day(), "ledger: 1 updated");
}

#[test]
fn a_day_is_not_passed_over_while_rows_may_still_get_its_date() {
    let shop = Shop::new(BY_CURSOR, None);
    let today = format!("{}T00:00:00Z", &shop.scene.repo.hub().now().to_string()[..10]);
    shop.list.lock().unwrap().people.iter_mut().for_each(|person| person["changed"] = json!(today));
    shop.day();
    shop.scene.wait_minutes(60);
    assert_eq!(shop.people_after(5), "30|30");
    shop.list.lock().unwrap().people.push(json!({"id": 31, "name": "N31", "gone": false, "changed": today}));
    assert_eq!(shop.people_after(5), "31|31");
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
    assert_eq!(shop.people_after(2), "23|23");
    assert_says(&shop.day_of(6), &["oldest_first", "stopped"]);
}

#[test]
fn its_parts_together_must_bring_the_total() {
    // With four calls, the quota ends just as the list does.
    for (withheld, calls) in [(0, 9), (0, 4), (1, 9), (1, 4)] {
        let shop = Shop::new(&format!("{BY_CURSOR}, total: $.total"), None);
        shop.day();
        let mut list = shop.list.lock().unwrap();
        list.people.truncate(24);
        list.withheld = withheld;
        drop(list);
        let said = shop.day_of(calls) + &shop.day();
        assert_eq!(said.contains("has missed 1"), withheld > 0, "{said}");
    }
}

#[test]
fn a_row_that_is_added_at_the_front_meanwhile_is_not_missed() {
    let shop = Shop::new(&format!("{BY_CURSOR}, total: $.total"), None);
    shop.list.lock().unwrap().people.reverse();
    shop.day();
    let newest = json!({"id": 31, "name": "N31", "gone": false, "changed": "2024-02-01T00:00:00Z"});
    shop.list.lock().unwrap().people.insert(0, newest);
    assert_eq!(shop.day_of(20), "ledger: 16 created");
}

#[test]
fn a_survivor_that_is_read_before_its_merge_leaves_no_duplicate() {
    let shop = Shop::new(&format!("{BY_CURSOR}, merged_into: master"), None);
    shop.list.lock().unwrap().people.iter_mut().for_each(|person| person["master"] = Json::Null);
    shop.day();
    let mut list = shop.list.lock().unwrap();
    let changed = "2024-02-01T00:00:00Z";
    list.people.push(json!({"id": 31, "name": "N1", "gone": false, "master": null, "changed": changed}));
    (list.people[0]["master"], list.people[0]["changed"]) = (json!(31), json!(changed));
    drop(list);
    assert_eq!(shop.people_after(4), "30|30");
    assert_eq!(shop.day(), "");
}

#[test]
fn a_delete_waits_for_its_end() {
    let shop = Shop::new(BY_CURSOR, None);
    shop.people_after(4);
    let mut list = shop.list.lock().unwrap();
    list.people[0]["gone"] = json!(true);
    list.people.iter_mut().for_each(|person| person["changed"] = json!("2024-03-01T00:00:00Z"));
    drop(list);
    assert_eq!([shop.people_after(2), shop.people_after(1)], ["30|30", "29|29"]);
}
