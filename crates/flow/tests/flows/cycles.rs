//! Rows that require each other, and rows that swap a unique value, on each kind of database.

use crosstie_flow::Options;
use crosstie_testkit::Server;

use crate::support::{Scene, assert_says, told};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Product {
    Sqlite,
    Postgres,
    MariaDb,
}

/// A scene whose connection `erp` is a database of one kind. The other, `crm`, is a SQLite file.
struct Stage {
    scene: Scene,
    product: Product,
    server: Option<&'static Server>,
    url: String,
}

fn on(products: &[Product], play: impl Fn(&Stage)) {
    for &product in products {
        let server = match product {
            Product::Sqlite => Some(None),
            Product::Postgres => crosstie_testkit::postgres().map(Some),
            Product::MariaDb => crosstie_testkit::mariadb().map(Some),
        };
        let Some(server) = server else { continue };
        println!("on {product:?}");
        let url = server.map_or("sqlite:ledger.db".into(), Server::create_database);
        play(&Stage { scene: Scene::new(), product, server, url });
    }
}

const ALL: &[Product] = &[Product::Sqlite, Product::Postgres, Product::MariaDb];

impl Stage {
    /// `KEY` stands for a generated primary key.
    fn erp(&self, script: &str) {
        let key = match self.product {
            Product::Sqlite => "INTEGER PRIMARY KEY",
            Product::Postgres => "SERIAL PRIMARY KEY",
            Product::MariaDb => "INTEGER PRIMARY KEY AUTO_INCREMENT",
        };
        let script = script.replace("id KEY", &format!("id {key}"));
        self.server.map_or_else(|| self.scene.sql(&script), |server| server.execute_in(&self.url, &script));
    }

    fn crm(&self, script: &str) {
        self.scene.sql_in("crm.db", script);
    }

    /// Fails unless the query finds just this many rows in the ERP.
    #[track_caller]
    fn assert_count(&self, count: usize, from: &str) {
        self.erp(&format!(
            "CREATE TABLE counted (n INTEGER CHECK (n = {count})); INSERT INTO counted SELECT COUNT(*) FROM {from};
             DROP TABLE counted"
        ));
    }

    /// Each domain is given with its fields, and has a table of its name on both sides.
    fn deploy(&self, rules: &str, domains: &[(&str, &str)]) {
        let mut model = format!(
            "connections:\n  crm: {{sql: {{url: 'sqlite:crm.db'}}}}\n  erp: {{sql: {{url: '{}'}}}}\ndomains:\n",
            self.url
        );
        for (name, fields) in domains {
            let sources = "sources: {crm: {channel: changed}, erp: {channel: changed}}";
            model += &format!("  {name}: {{fields: {{name: text, {fields}}}, {rules} {sources}}}\n");
        }
        model += "flows:\n";
        for (side, (name, _)) in
            ["crm", "erp"].into_iter().flat_map(|side| domains.iter().map(move |one| (side, one)))
        {
            model += &format!(
                "  {side}-{name}: {{domain: {name}, with: {{connection: {side}, table: {name}, missing: delete}}}}\n"
            );
        }
        self.scene.deploy(&model);
    }

    /// `manager` is the rest of that column's definition, and `deferral` that of its foreign key.
    fn stores(&self, rules: &str, manager: &str, deferral: &str) {
        self.crm(
            "CREATE TABLE store (id INTEGER PRIMARY KEY, name TEXT, manager INTEGER);
             CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, store INTEGER);
             INSERT INTO store VALUES (11, 'Leeds', 22), (12, 'York', 21);
             INSERT INTO staff VALUES (21, 'Ada', 12), (22, 'Bo', 11), (23, 'Cy', 11)",
        );
        let (within, after) = match self.product {
            Product::Sqlite => ("REFERENCES staff (id)", String::new()),
            _ => (
                "",
                format!("; ALTER TABLE store ADD FOREIGN KEY (manager) REFERENCES staff (id) {deferral}"),
            ),
        };
        self.erp(&format!(
            "CREATE TABLE store (id KEY, name VARCHAR(9), manager INTEGER {manager} UNIQUE {within});
             CREATE TABLE staff (id KEY, name VARCHAR(9), store INTEGER NOT NULL, FOREIGN KEY (store) REFERENCES store (id))
             {after}"
        ));
        let (manager, store) = (required("manager", "staff"), required("store", "store"));
        self.deploy(rules, &[("store", &manager), ("staff", &store)]);
    }

    #[track_caller]
    fn assert_stores_are_whole(&self) {
        self.assert_count(3, "staff");
        self.assert_count(2, "store");
        self.assert_count(
            2,
            "store JOIN staff ON staff.id = manager AND staff.store = store.id
             WHERE (store.name, staff.name) IN (SELECT 'Leeds', 'Bo' UNION SELECT 'York', 'Ada')",
        );
        assert_eq!(self.scene.sync(), "");
        assert_eq!(self.scene.rows_in("crm.db", "SELECT id, manager FROM store"), ["11|22", "12|21"]);
    }

    #[track_caller]
    fn sync(&self) {
        let report = self.scene.sync_with(&[], Options::default());
        assert!(!report.has_failed(), "{report:?}");
    }
}

fn required(field: &str, to: &str) -> String {
    format!("{field}: {{type: reference, to: {to}, required: true}}")
}

#[test]
fn a_store_and_its_manager_are_created_and_deleted_together() {
    for (products, manager, deferral) in [(&ALL[..2], "NOT NULL", "DEFERRABLE"), (ALL, "", "")] {
        on(products, |stage| {
            stage.stores("match: [[name]],", manager, deferral);
            let (plan, _) = stage.scene.dry_run();
            assert_says(&told(&plan), &["erp-store: 2 created", "erp-staff: 3 created"]);
            stage.assert_count(0, "store");
            stage.sync();
            stage.assert_stores_are_whole();
            stage.crm("DELETE FROM staff WHERE store = 11; DELETE FROM store WHERE id = 11");
            stage.sync();
            stage.assert_count(1, "staff");
            stage.assert_count(1, "store WHERE name = 'York'");
        });
    }
}

#[test]
fn a_cycle_that_a_killed_run_has_written_is_not_doubled() {
    for rules in ["", "match: [[name]],"] {
        on(&[Product::Sqlite], |stage| {
            stage.stores(rules, "NOT NULL", "");
            stage.scene.sync_killed_by("SELECT 1 FROM store");
            stage.sync();
            stage.assert_stores_are_whole();
        });
    }
}

#[test]
fn a_cycle_that_cannot_be_deferred_is_named_and_can_still_be_deleted() {
    on(&ALL[1..], |stage| {
        stage.stores("match: [[name]],", "NOT NULL", "");
        for _ in 0..2 {
            assert_says(
                &stage.scene.sync(),
                &["`staff.store` and `store.manager` form a cycle", "DEFERRABLE"],
            );
            stage.assert_count(0, "store");
        }
        stage.erp(match stage.product {
            Product::MariaDb => {
                "SET foreign_key_checks = 0; INSERT INTO store VALUES (71, 'Leeds', 82), (72, 'York', 81);
                 INSERT INTO staff VALUES (81, 'Ada', 72), (82, 'Bo', 71)"
            }
            _ => {
                "WITH made AS (INSERT INTO store VALUES (71, 'Leeds', 82), (72, 'York', 81))
                 INSERT INTO staff VALUES (81, 'Ada', 72), (82, 'Bo', 71)"
            }
        });
        stage.sync();
        stage.assert_stores_are_whole();
        stage.erp(
            "CREATE TABLE till (store INTEGER, FOREIGN KEY (store) REFERENCES store (id)); INSERT INTO till VALUES (71)",
        );
        stage.crm("DELETE FROM staff WHERE store = 11; DELETE FROM store WHERE id = 11");
        assert_says(&stage.scene.sync(), &["erp-store: 1 failed"]);
        stage.assert_count(2, "store JOIN staff ON staff.id = manager AND staff.store = store.id");
        stage.erp("DELETE FROM till");
        stage.sync();
        stage.assert_count(1, "staff");
        stage.assert_count(1, "store");
    });
}

#[test]
fn a_run_of_one_flow_says_that_its_cycle_needs_the_other() {
    on(&[Product::Sqlite], |stage| {
        stage.stores("", "NOT NULL", "");
        let report = stage.scene.sync_with(&["crm-store", "crm-staff", "erp-store"], Options::default());
        assert_says(&told(&report), &["form a cycle", "in one sync"]);
        stage.sync();
        stage.assert_stores_are_whole();
    });
}

#[test]
fn a_row_may_require_itself() {
    on(ALL, |stage| {
        stage.crm("CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, boss INTEGER); INSERT INTO staff VALUES (5, 'Ada', 5), (6, 'Bo', 5), (7, 'Cy', 7)");
        let (null, deferral) = match stage.product {
            Product::MariaDb => ("", ""),
            _ => ("NOT NULL", "DEFERRABLE"),
        };
        stage.erp(&format!(
            "CREATE TABLE staff (id KEY, name VARCHAR(9), boss INTEGER {null}, FOREIGN KEY (boss) REFERENCES staff (id) {deferral})"
        ));
        stage.deploy("", &[("staff", &required("boss", "staff"))]);
        stage.sync();
        stage.assert_count(2, "staff WHERE boss = id");
        stage.assert_count(2, "staff JOIN staff AS b ON b.id = staff.boss AND b.name = 'Ada'");
        stage.crm("DELETE FROM staff WHERE boss = 5");
        stage.sync();
        stage.assert_count(1, "staff");
    });
}

#[test]
fn two_rows_swap_a_unique_value_of_any_kind() {
    let cases = [
        ("integer", "INTEGER", ["1", "2"]),
        ("integer", "INTEGER NOT NULL CHECK (place > 0)", ["1", "2"]),
        ("integer", "SMALLINT NOT NULL", ["32767", "2"]),
        ("text", "VARCHAR(5) NOT NULL CHECK (place LIKE '%@%')", ["'ada@x'", "'bob@x'"]),
        ("date", "DATE NOT NULL", ["'2025-01-01'", "'2025-01-02'"]),
    ];
    for (kind, column, [one, other]) in cases {
        on(ALL, |stage| {
            println!("{column}");
            stage.crm(&format!(
                "CREATE TABLE seat (id INTEGER PRIMARY KEY, name TEXT, place); INSERT INTO seat VALUES (1, 'Elm', {one}), (2, 'Oak', {other})"
            ));
            stage
                .erp(&format!("CREATE TABLE seat (id KEY, name VARCHAR(9), place {column}, UNIQUE (place))"));
            stage.deploy("match: [[name]],", &[("seat", &format!("place: {kind}"))]);
            stage.sync();
            stage.crm(&format!("UPDATE seat SET place = iif(id = 1, {other}, {one})"));
            assert_eq!(stage.scene.sync(), "erp-seat: 2 updated");
            stage.assert_count(
                2,
                &format!("seat WHERE name = 'Elm' AND place = {other} OR name = 'Oak' AND place = {one}"),
            );
            assert_eq!(stage.scene.sync(), "");
        });
    }
}

#[test]
fn a_swap_is_made_whole_or_not_at_all_and_a_real_duplicate_fails_alone() {
    on(ALL, |stage| {
        stage.crm(
            "CREATE TABLE seat (id INTEGER PRIMARY KEY, name TEXT, place, code);
             INSERT INTO seat VALUES (1, 'a', 1, 1), (2, 'b', 2, 2), (3, 'c', 3, 3), (4, 'd', 4, 4), (5, 'e', 5, 5)",
        );
        stage.erp("CREATE TABLE seat (id KEY, name VARCHAR(9), place INTEGER NOT NULL UNIQUE, code INTEGER NOT NULL UNIQUE)");
        stage.deploy("", &[("seat", "place: integer, code: integer")]);
        stage.sync();
        stage.crm(
            "UPDATE seat SET place = 3 - place WHERE id < 3; UPDATE seat SET place = 7 - place WHERE id IN (3, 4);
             UPDATE seat SET code = 5 WHERE id = 4",
        );
        assert_eq!(stage.scene.sync(), "erp-seat: 2 updated, 2 failed");
        stage.assert_count(5, "seat WHERE code < 3 AND place = 3 - code OR code > 2 AND place = code");
    });
}

#[test]
fn values_are_swapped_between_rows_that_are_in_different_sets() {
    on(&[Product::Postgres], |stage| {
        stage.crm(
            "CREATE TABLE seat (id INTEGER PRIMARY KEY, name TEXT, place);
             WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1001) INSERT INTO seat SELECT i, i, i FROM n",
        );
        stage.erp("CREATE TABLE seat (id KEY, name VARCHAR(9), place INTEGER NOT NULL UNIQUE)");
        stage.deploy("", &[("seat", "place: integer")]);
        stage.sync();
        stage.crm("UPDATE seat SET name = 'n' || id, place = iif(id IN (1, 1001), 1002 - place, place)");
        assert_eq!(stage.scene.sync(), "erp-seat: 1001 updated");
        stage.assert_count(1, "seat WHERE name = 'n1' AND place = 1001");
    });
}

#[test]
fn two_rows_swap_a_unique_reference_that_may_not_be_null() {
    on(ALL, |stage| {
        stage.crm(
            "CREATE TABLE desk (id INTEGER PRIMARY KEY, name TEXT, floor); INSERT INTO desk VALUES (1, 'left', 1), (2, 'right', 1);
             CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, desk); INSERT INTO staff VALUES (1, 'Ada', 1), (2, 'Bo', 2)",
        );
        let deferral = if stage.product == Product::Postgres { "DEFERRABLE" } else { "" };
        stage.erp(&format!(
            "CREATE TABLE desk (id KEY, name VARCHAR(9), floor INTEGER);
             CREATE TABLE staff (id KEY, name VARCHAR(9), desk INTEGER NOT NULL UNIQUE, FOREIGN KEY (desk) REFERENCES desk (id) {deferral})"
        ));
        stage.deploy("", &[("desk", "floor: integer"), ("staff", &required("desk", "desk"))]);
        stage.sync();
        stage.crm("UPDATE staff SET desk = 3 - desk");
        assert_eq!(stage.scene.sync(), "erp-staff: 2 updated");
        stage.assert_count(
            1,
            "staff JOIN desk ON desk.id = staff.desk WHERE staff.name = 'Ada' AND desk.name = 'right'",
        );
    });
}
