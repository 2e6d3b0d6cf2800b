//! Hub flows against systems that mislead. Nothing may be destroyed on weak evidence.

mod absence;
mod answers;
mod cascades;
mod child_rows;
mod computed_times;
mod entered_again;
mod identity;
mod kept_rows;
mod lost_rows;
mod mirrors;
mod recovery;
mod time;
mod unreadable;

use crosstie_hub::{EntryAction, EntryQuery, Paging, view::EntryView};

use crate::support::Scene;

const BY_EMAIL: &str = "match: [[email]]";
const KEYED: &str = "key_field: key, missing: delete";
const REREAD: &str = r#"reread: "GET /people/{id}""#;

/// People in two SQLite files, `crm.db` and `erp.db`, whose tables give out a deleted last row's ID again.
fn two_tables(scene: Scene, domain: &str, both: &str) -> Scene {
    for file in ["crm.db", "erp.db"] {
        scene.sql_in(file, PERSON);
    }
    scene.deploy(&tables_model(domain, both, "channel: changed"));
    scene
}

const PERSON: &str = "CREATE TABLE person (id INTEGER PRIMARY KEY, email TEXT, name TEXT, key TEXT, active INTEGER DEFAULT 1, changed TEXT)";

fn tables_model(domain: &str, both: &str, erp_source: &str) -> String {
    let erp = if erp_source.contains("contributes") { "key_field: key" } else { both };
    format!(
        r#"connections:
  crm: {{sql: {{url: "sqlite:crm.db"}}}}
  erp: {{sql: {{url: "sqlite:erp.db"}}}}
domains:
  people:
    fields: {{email: text, name: text}}
    sources: {{crm: {{channel: changed}}, erp: {{{erp_source}}}}}
    {domain}
flows:
  crm: {{domain: people, with: {{connection: crm, table: person, {both}}}}}
  erp: {{domain: people, with: {{connection: erp, table: person, {erp}}}}}
"#
    )
}

/// People in the REST `shop`, with these settings, and in `crm.db`.
fn shop_and_table(shop: &str) -> Scene {
    shop_and_table_by(BY_EMAIL, shop)
}

fn shop_and_table_by(rules: &str, shop: &str) -> Scene {
    let scene = Scene::new();
    scene.sql_in("crm.db", PERSON);
    scene.deploy(&format!(
        r#"connections:
  crm: {{sql: {{url: "sqlite:crm.db"}}}}
  shop: {{http: {{base_url: "${{SHOP}}", attempts: 1}}}}
domains:
  people:
    fields: {{email: text, name: text}}
    sources: {{crm: {{channel: changed}}, shop: {{channel: changed}}}}
    {rules}
flows:
  crm: {{domain: people, with: {{connection: crm, table: person, {KEYED}}}}}
  shop:
    domain: people
    with: {{connection: shop, get: /people, items: $.items, page: {{next_url: $.next}}, create: POST /people,
      update: "PATCH /people/{{id}}", delete: "DELETE /people/{{id}}", {shop}}}
"#
    ));
    scene
}

impl Scene {
    fn crm(&self, script: &str) {
        self.sql_in("crm.db", script);
    }

    fn erp(&self, script: &str) {
        self.sql_in("erp.db", script);
    }

    /// Adds people, each with an email made of the name.
    fn add(&self, system: &str, names: &[&str]) {
        for name in names {
            self.sql_in(
                &format!("{system}.db"),
                &format!("INSERT INTO person (email, name) VALUES (lower('{name}@x'), '{name}')"),
            );
        }
    }

    /// Such as `1 Ada, 2 Bo`.
    fn people(&self, system: &str) -> String {
        self.rows_in(&format!("{system}.db"), "SELECT id || ' ' || name FROM person WHERE active ORDER BY id")
            .join(", ")
    }

    fn entries(&self) -> Vec<EntryView> {
        self.repo.quarantine().list("people", &EntryQuery::default(), &Paging::all()).unwrap().items
    }

    /// Such as `erp/2 id_reused`.
    fn quarantined(&self) -> Vec<String> {
        let told = |entry: EntryView| {
            format!("{}/{} {}", entry.source, entry.entity_id.unwrap_or_default(), entry.cause)
        };
        self.entries().into_iter().map(told).collect()
    }

    fn resolve_all(&self, action: &EntryAction) {
        self.entries().iter().for_each(|entry| drop(self.repo.quarantine().act(&entry.id, action).unwrap()));
    }

    /// The values that conflicts list as replaced.
    fn replaced(&self) -> Vec<String> {
        let conflicts = self.repo.records("people").conflicts(&Paging::all()).unwrap().items;
        conflicts.iter().map(|conflict| conflict.replaced.value.as_str().unwrap_or_default().into()).collect()
    }

    fn copy(&self, from: &str, to: &str) {
        std::fs::copy(self.path(from), self.path(to)).unwrap();
    }
}
