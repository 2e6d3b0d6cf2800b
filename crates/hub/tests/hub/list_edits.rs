//! Whatever the order in which exports, writes and acknowledgements come, users who edit different parts of a list
//! all keep their edits, nothing is listed, and the traffic stops.

use std::collections::BTreeMap;

use crosstie_hub::{view::*, *};
use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::support::*;

const MODEL: &str = "
domains:
  orders:
    fields:
      number: text
      lines: {type: group, list: true, key: [sku], fields: {sku: text, crm: integer, erp: integer, shop: integer}}
    match: [[number]]
    sources: {crm: {channel: changed}, erp: {channel: changed, unordered: [lines]}, shop: {channel: full, unordered: [lines]}}
";
const SOURCES: [&str; 3] = ["crm", "erp", "shop"];

/// An order's lines, by their SKUs.
type Lines = BTreeMap<String, Json>;

/// A user edits only the member that has their system's name, and adds and removes only lines that have it.
enum Edit {
    Set(String),
    Add(String),
    Remove(String),
}

impl Edit {
    fn apply(&self, source: &str, lines: &mut Lines) {
        match self {
            Self::Set(sku) => lines.get_mut(sku).unwrap()[source] = json!(1),
            Self::Add(sku) => drop(lines.insert(sku.clone(), json!({"sku": sku}))),
            Self::Remove(sku) => drop(lines.remove(sku).unwrap()),
        }
    }
}

fn lines_in(list: &Json) -> Lines {
    let line = |item: &Json| {
        let members = item.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
        (item["sku"].as_str().unwrap().into(), members.map(|(name, value)| (name, value.clone())).collect())
    };
    list.as_array().unwrap().iter().map(line).collect()
}

struct System<'a> {
    repo: &'a Repo,
    name: &'static str,
    order: String,
    lines: Lines,
    edits: Vec<Edit>,
    /// The delivery that it has fetched, and the lines in it, until those have been written.
    fetched: Option<(String, Option<Lines>)>,
}

impl System<'_> {
    fn export(&self, rng: &mut Rng) {
        let mut lines = Vec::from_iter(self.lines.values());
        if self.name != "crm" {
            rng.shuffle(&mut lines);
        }
        send(
            self.repo,
            "orders",
            self.name,
            json!([{"id": self.order, "number": self.order, "lines": lines}]),
        );
    }

    /// Takes the next step of a delivery, and returns whether there was one.
    fn receive(&mut self) -> bool {
        let channel = self.repo.channel("orders", self.name);
        match self.fetched.take() {
            None => {
                let DeliveryView { delivery, requests, .. } = channel.fetch(1).unwrap();
                self.fetched = delivery.map(|id| (id, Some(lines_in(&requests[0].fields["lines"]))));
                return self.fetched.is_some();
            }
            Some((delivery, Some(lines))) => (self.lines, self.fetched) = (lines, Some((delivery, None))),
            Some((delivery, None)) => {
                channel.acknowledge(Acknowledgement { delivery, results: Vec::new() }).unwrap();
            }
        }
        true
    }
}

fn play(repo: &Repo, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let skus = |prefix: &str| [0, 1].map(|number| format!("{prefix}-{number}"));
    let first = SOURCES.into_iter().chain(["shared"]).flat_map(skus);
    let mut expected: Lines = first.map(|sku| (sku.clone(), json!({"sku": sku}))).collect();
    let mut systems = SOURCES.map(|name| {
        let (added, removed) = (skus(&format!("new-{name}")).map(Edit::Add), skus(name).map(Edit::Remove));
        let mut edits = Vec::from_iter(skus("shared").map(Edit::Set).into_iter().chain(added).chain(removed));
        rng.shuffle(&mut edits);
        System { repo, name, order: format!("S{seed}"), lines: expected.clone(), edits, fetched: None }
    });
    systems.iter().for_each(|system| system.export(&mut rng));
    for _ in 0..50 {
        let system = &mut systems[rng.usize(..SOURCES.len())];
        match rng.u8(..6) {
            0 | 1 if let Some(edit) = system.edits.pop() => {
                edit.apply(system.name, &mut system.lines);
                edit.apply(system.name, &mut expected);
                system.export(&mut rng);
            }
            2 => system.export(&mut rng),
            _ => drop(system.receive()),
        }
    }
    for system in &mut systems {
        assert!((0..10).any(|_| !system.receive()), "seed {seed}: {} is written for ever", system.name);
    }
    for system in &mut systems {
        system.export(&mut rng);
        assert_eq!(system.lines, expected, "seed {seed}, in {}", system.name);
    }
    assert!(!systems.iter_mut().any(System::receive), "seed {seed}: an echo was news");
    assert_eq!(
        json!(repo.records("orders").conflicts(&Paging::all()).unwrap().items),
        json!([]),
        "seed {seed}"
    );
    assert_eq!(
        json!(repo.records("orders").disputes(&Paging::all()).unwrap().items),
        json!([]),
        "seed {seed}"
    );
}

#[test]
fn edits_to_different_parts_of_a_list_all_survive_in_any_order() {
    let folder = tempfile::tempdir().unwrap();
    let hub = Hub::open(folder.path().join("hub.db").to_str().unwrap(), Options::default()).unwrap();
    let repo = hub.repo("main", Caller::system());
    repo.deployer().deploy(MODEL, Deploy::default()).unwrap();
    (0..100).for_each(|seed| play(&repo, seed));
    assert_sound(&repo);
}
