//! What one seed draws: three systems with different means, and the model that joins them.

use std::time::Duration;

use crosstie_hub::Chunking;
use fastrand::Rng;
use serde_json::{Value as Json, json};

pub const NAMES: [&str; 3] = ["crm", "erp", "shop"];
/// The hub masters these. Orders go from the shop to the ERP by a direct flow.
pub const KINDS: [&str; 2] = ["accounts", "contacts"];
pub const ORDERS: &str = "orders";
pub const ERP: usize = 1;
pub const SHOP: usize = 2;

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub habits: [Habits; 3],
    pub has_rule: bool,
    pub enforces: bool,
    pub crash_chance: u8,
    pub chunking: Chunking,
}

#[derive(Clone, Copy, Debug)]
pub struct Habits {
    pub recourse: Recourse,
    /// Its rows can be read one by one, and written on condition.
    pub rereads: bool,
    pub is_incremental: bool,
    pub sends_full: bool,
    pub width: usize,
}

/// What it offers for settling a create in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recourse {
    /// A look-up by key, in which a new row shows after this many seconds.
    Key(i64),
    Idempotent,
    Nothing,
}

impl Plan {
    pub fn draw(rng: &mut Rng) -> Self {
        let habits = NAMES.map(|_| Habits {
            recourse: [Recourse::Key(0), Recourse::Key(30), Recourse::Idempotent, Recourse::Nothing]
                [rng.usize(..4)],
            rereads: rng.u8(..4) > 0,
            is_incremental: rng.bool(),
            sends_full: rng.u8(..4) == 0,
            width: rng.usize(1..4),
        });
        // With one part to a chunk, no timer decides where a commit falls.
        let chunking = Chunking {
            part_entities: [1, 3, 500][rng.usize(..3)],
            part_bytes: 1 << 20,
            chunk_parts: 1,
            chunk_time: Duration::MAX,
            shared_chunk_time: Duration::MAX,
            longest_commit: Duration::ZERO,
            cascade: [2, 10_000][rng.usize(..2)],
        };
        Self {
            seed: rng.u64(..),
            habits,
            has_rule: rng.bool(),
            enforces: rng.bool(),
            crash_chance: rng.u8(..4),
            chunking,
        }
    }

    pub fn flows(&self) -> Vec<String> {
        let mastered = NAMES.iter().flat_map(|name| KINDS.map(|kind| format!("{name}-{kind}")));
        mastered.chain([format!("erp-{ORDERS}")]).collect()
    }

    pub fn destination_of(&self, flow: &str) -> (usize, &'static str) {
        let system = NAMES.iter().position(|name| flow.starts_with(name)).unwrap_or_default();
        (system, KINDS.into_iter().find(|kind| flow.ends_with(kind)).unwrap_or(ORDERS))
    }

    pub fn model(&self) -> Json {
        let channel =
            |habits: &Habits| json!({"channel": if habits.sends_full { "full" } else { "changed" }});
        let sources: Json =
            NAMES.iter().zip(&self.habits).map(|(name, habits)| (*name, channel(habits))).collect();
        let rules = if self.has_rule { json!([["tag"]]) } else { json!([]) };
        let domain = |fields| json!({"fields": fields, "match": rules, "sources": sources});
        let account = json!({"type": "reference", "to": "accounts", "enforce_outgoing": self.enforces});
        let mut model = json!({
            "domains": {
                "contacts": domain(json!({"tag": "text", "a": "text", "b": "text", "parent": account})),
                "accounts": domain(json!({"tag": "text", "a": "text", "b": "text"})),
            },
            "connections": NAMES.map(|name| (name, json!({"http": {"base_url": "http://127.0.0.1"}}))).into_iter().collect::<Json>(),
        });
        for flow in self.flows() {
            let (system, kind) = self.destination_of(&flow);
            model["flows"][flow] = if kind == ORDERS {
                let contact = json!({"type": "contacts", "source_field": "parent", "filter": "exist_only_but_defer", "destination_id_field": "buyer"});
                json!({
                    "from": joined([self.reading(SHOP, kind), json!({"deleted": "cancelled"})]),
                    "to": self.writing(ERP, kind),
                    "map": {"tag": "tag", "a": "a", "b": "b", "parent": "buyer"},
                    "cross_references": [{"type": "order"}, contact],
                })
            } else {
                let reread = self.habits[system].rereads.then(|| format!("GET /{kind}/{{id}}"));
                let own = json!({"missing": "delete", "modified": "changed", "reread": reread, "reconcile_every": "1h"});
                json!({"domain": kind, "with": joined([self.reading(system, kind), self.writing(system, kind), own])})
            };
        }
        model
    }

    fn reading(&self, system: usize, kind: &str) -> Json {
        let since = self.habits[system]
            .is_incremental
            .then(|| json!({"field": "changed", "param": "since", "overlap": "0s"}));
        json!({"connection": NAMES[system], "get": format!("/{kind}"), "since": since})
    }

    fn writing(&self, system: usize, kind: &str) -> Json {
        let recourse = match self.habits[system].recourse {
            Recourse::Key(lag) => {
                json!({"key_field": "key", "find": {"get": format!("/{kind}?key={{key}}"), "lag": format!("{lag}s")}})
            }
            Recourse::Idempotent => json!({"idempotent": true}),
            Recourse::Nothing => json!({}),
        };
        let calls = json!({
            "connection": NAMES[system],
            "create": format!("POST /{kind}"),
            "update": format!("PATCH /{kind}/{{id}}"),
            "delete": format!("DELETE /{kind}/{{id}}"),
        });
        joined([calls, recourse])
    }
}

fn joined<const N: usize>(objects: [Json; N]) -> Json {
    objects
        .iter()
        .filter_map(Json::as_object)
        .flatten()
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
