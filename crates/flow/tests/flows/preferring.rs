//! Whose value wins between flows. Every test is played with the flows in each order.

use crosstie_flow::Options;
use crosstie_hub::Paging;

use crate::support::Scene;

const SYSTEMS: [&str; 3] = ["crm", "erp", "shop"];
const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
const TWO_WAY: &str = "{crm: {channel: changed}, erp: {channel: changed}, shop: {channel: changed}}";

/// Three databases that have one person each, under another name.
struct Story<'a> {
    /// More keys of the domain.
    keys: &'a str,
    sources: &'a str,
    /// The systems whose flows have `modified`.
    timed: &'a [&'a str],
}

impl Story<'_> {
    fn in_each_order(&self, play: impl Fn(&Scene)) {
        for order in ORDERS {
            let scene = Scene::new();
            for (system, day) in SYSTEMS.into_iter().zip([2, 3, 1]) {
                let script = format!(
                    "CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, email TEXT, name TEXT, city TEXT, changed TEXT);
                     INSERT INTO person VALUES (1, 'ada@x', 'Ada of {system}', 'Home of {system}', '2020-01-0{day}T00:00:00Z')"
                );
                scene.sql_in(&format!("{system}.db"), &script);
            }
            scene.deploy(&self.model(order));
            play(&scene);
            assert_eq!(scene.sync(), "");
        }
    }

    fn model(&self, order: [usize; 3]) -> String {
        let connections =
            SYSTEMS.map(|system| format!("  {system}: {{sql: {{url: 'sqlite:{system}.db'}}}}\n"));
        let flows = order.map(|place| SYSTEMS[place]).map(|system| {
            let modified = if self.timed.contains(&system) { ", modified: changed" } else { "" };
            format!("  {system}-people: {{domain: people, with: {{connection: {system}, table: person{modified}}}}}\n")
        });
        format!(
            "domains:\n  people: {{match: [[email]], sources: {}, {}}}\nconnections:\n{}flows:\n{}",
            self.sources,
            self.keys,
            connections.concat(),
            flows.concat()
        )
    }
}

fn rename(scene: &Scene, system: &str, name: &str, year: u32) {
    scene.sql_in(
        &format!("{system}.db"),
        &format!("UPDATE person SET name = '{name}', changed = '{year}-01-01T00:00:00Z'"),
    );
}

fn column(scene: &Scene, name: &str) -> Vec<String> {
    SYSTEMS
        .iter()
        .flat_map(|system| scene.rows_in(&format!("{system}.db"), &format!("SELECT {name} FROM person")))
        .collect()
}

fn golden_name(scene: &Scene) -> String {
    scene.repo.records("people").linked("crm", "1").unwrap().fields["name"].as_str().unwrap().into()
}

/// Runs a sync, and returns the names that it lists as losers, sorted.
fn sync_losers(scene: &Scene) -> Vec<String> {
    let listed = || scene.repo.records("people").conflicts(&Paging::all()).unwrap().items;
    let earlier = listed().len();
    let report = scene.sync_with(&[], Options::default());
    let new = listed().split_off(earlier);
    assert_eq!(report.conflicts.iter().map(|(_, count)| count).sum::<u64>(), new.len() as u64);
    let names = new.iter().filter(|conflict| conflict.field.as_deref() == Some("name"));
    let mut losers =
        Vec::from_iter(names.map(|conflict| conflict.replaced.value.as_str().unwrap().to_owned()));
    losers.sort();
    losers
}

const FIELDS: &str = "fields: {email: text, name: text, city: text}";

#[test]
fn prefer_decides_a_first_link_and_edits_that_cross_but_no_later_edit() {
    let keys = "fields: {email: text, name: text, city: {type: text, prefer: [shop]}}, prefer: [erp, shop]";
    Story { keys, sources: TWO_WAY, timed: &SYSTEMS }.in_each_order(|scene| {
        assert_eq!(sync_losers(scene), ["Ada of crm", "Ada of shop"]);
        assert_eq!(column(scene, "name"), ["Ada of erp"; 3]);
        assert_eq!(column(scene, "city"), ["Home of shop"; 3]);
        rename(scene, "crm", "Byron", 2022);
        rename(scene, "shop", "King", 2021);
        assert_eq!(sync_losers(scene), ["Byron"]);
        assert_eq!(column(scene, "name"), ["King"; 3]);
        rename(scene, "crm", "Lovelace", 2023);
        assert_eq!(sync_losers(scene), [""; 0]);
        assert_eq!(column(scene, "name"), ["Lovelace"; 3]);
    });
}

#[test]
fn without_it_the_later_modified_wins() {
    Story { keys: FIELDS, sources: TWO_WAY, timed: &SYSTEMS }.in_each_order(|scene| {
        assert_eq!(sync_losers(scene), ["Ada of crm", "Ada of shop"]);
        assert_eq!(column(scene, "name"), ["Ada of erp"; 3]);
        rename(scene, "erp", "Byron", 2021);
        rename(scene, "shop", "King", 2022);
        assert_eq!(sync_losers(scene), ["Byron"]);
        rename(scene, "crm", "Lovelace", 2024);
        rename(scene, "erp", "Countess", 2023);
        rename(scene, "shop", "Augusta", 2999);
        assert_eq!(sync_losers(scene), ["Augusta", "Countess"]);
        assert_eq!(column(scene, "name"), ["Lovelace"; 3]);
    });
}

#[test]
fn unless_both_have_modified_the_source_listed_first_wins() {
    let sources = "{shop: {channel: changed}, crm: {channel: changed}, erp: {channel: changed}}";
    Story { keys: FIELDS, sources, timed: &["erp"] }.in_each_order(|scene| {
        assert_eq!(sync_losers(scene), ["Ada of crm", "Ada of erp"]);
        assert_eq!(column(scene, "name"), ["Ada of shop"; 3]);
        rename(scene, "crm", "Byron", 2021);
        rename(scene, "erp", "King", 2022);
        assert_eq!(sync_losers(scene), ["King"]);
        assert_eq!(column(scene, "name"), ["Byron"; 3]);
    });
}

#[test]
fn sources_that_are_only_read_cross_within_one_sync_and_not_after_it() {
    let keys = &format!("{FIELDS}, prefer: [erp]");
    Story { keys, sources: "{crm: {}, erp: {}, shop: {}}", timed: &[] }.in_each_order(|scene| {
        assert_eq!(sync_losers(scene), ["Ada of crm", "Ada of shop"]);
        assert_eq!(golden_name(scene), "Ada of erp");
        for system in SYSTEMS {
            rename(scene, system, &format!("King of {system}"), 2021);
        }
        assert_eq!(sync_losers(scene), ["King of crm", "King of shop"]);
        assert_eq!(golden_name(scene), "King of erp");
        rename(scene, "shop", "Byron", 2022);
        assert_eq!(sync_losers(scene), [""; 0]);
        assert_eq!(golden_name(scene), "Byron");
    });
}
