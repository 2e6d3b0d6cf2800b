//! Keys of several parts, and edits that change a row's key.

use crosstie_testkit::Reply;
use serde_json::json;

use crate::support::{Scene, assert_says};

pub const DATABASES: &str = r#"
connections:
  crm: {sql: {url: "sqlite:crm.db"}}
  ledger: {sql: {url: "sqlite:ledger.db"}}
  erp: {http: {base_url: "${ERP}", attempts: 1}}
  disk: {files: {}}
"#;
pub const BOTH: &str = "sources: {crm: {channel: changed}, ledger: {channel: changed}}";
pub const PRICES: &str = "SELECT list, sku, amount FROM price ORDER BY 1, 2";
const PRICE_TABLE: &str =
    "CREATE TABLE price (list TEXT, sku TEXT, amount INTEGER, memo TEXT, PRIMARY KEY (list, sku));";

pub fn crm(scene: &Scene, script: &str) {
    scene.sql_in("crm.db", &format!("PRAGMA foreign_keys = ON; {script}"));
}

fn crm_prices() -> Scene {
    let scene = Scene::new();
    crm(
        &scene,
        "CREATE TABLE price (id INTEGER PRIMARY KEY AUTOINCREMENT, list TEXT, sku TEXT, amount INTEGER);
         INSERT INTO price (list, sku, amount) VALUES ('a|b', 'c', 8), ('a', 'x', 10), ('a', 'y', 20)",
    );
    scene
}

/// The prices of a table with its own IDs, in step with `with`.
fn deploy_prices(scene: &Scene, rules: &str, (name, source): (&str, &str), with: &str) {
    scene.deploy(&format!(
        "{DATABASES}
domains:
  prices:
    fields: {{list: text, sku: text, amount: integer}}
    {rules}
    sources: {{crm: {{channel: changed}}, {name}: {{channel: changed, {source}}}}}
flows:
  crm: {{domain: prices, with: {{connection: crm, table: price, missing: delete}}}}
  other: {{domain: prices, with: {{connection: {name}, {with}}}}}"
    ));
    assert_eq!(scene.sync(), "other: 3 created");
}

/// Plays a scene with and without a match rule, and with the key named and left to the catalog.
fn with_each_model(play: impl Fn(&Scene)) {
    with_rules(&["", "match: [[list, sku]]"], play);
}

/// A match key that passes from one row to another is a sign of reused IDs, so scenes that do this have no rule.
fn with_rules(rules: &[&str], play: impl Fn(&Scene)) {
    for rules in rules {
        for id in ["", ", id: [list, sku]"] {
            println!("with `{rules}` and `{id}`");
            let scene = crm_prices();
            scene.sql(PRICE_TABLE);
            deploy_prices(&scene, rules, ("ledger", ""), &format!("table: price, missing: delete{id}"));
            scene.sql("UPDATE price SET memo = sku");
            play(&scene);
            assert_eq!(scene.sync(), "");
            assert_eq!(scene.rows(PRICES), scene.rows_in("crm.db", PRICES));
            assert_eq!(scene.disagreements("prices"), (0, 0));
        }
    }
}

#[test]
fn an_edit_to_a_part_changes_the_key_and_later_writes_reach_the_same_row() {
    with_each_model(|scene| {
        crm(scene, "UPDATE price SET sku = 'z' WHERE sku = 'x'; DELETE FROM price WHERE sku = 'c'");
        assert_eq!(scene.sync(), "other: 1 updated, 1 deleted");
        scene.sql(
            "UPDATE price SET amount = 11 WHERE sku = 'z'; INSERT INTO price VALUES ('a', 'x', 5, 'new')",
        );
        assert_eq!(scene.sync(), "crm: 1 created, 1 updated");
        assert_eq!(scene.rows("SELECT sku, memo FROM price ORDER BY 1"), ["x|new", "y|y", "z|x"]);
        assert_eq!(
            scene.rows_in("crm.db", "SELECT id, sku, amount FROM price"),
            ["2|z|11", "3|y|20", "4|x|5"]
        );
    });
}

#[test]
fn the_link_follows_a_key_that_a_killed_run_has_changed() {
    with_each_model(|scene| {
        crm(scene, "UPDATE price SET sku = 'z' WHERE sku = 'x'");
        scene.sync_killed_by("SELECT 1 FROM price WHERE sku = 'z'");
        scene.sql("UPDATE price SET amount = 11 WHERE sku = 'z'");
        scene.sync();
        assert_eq!(
            scene.rows_in("crm.db", "SELECT id, sku, amount FROM price"),
            ["1|c|8", "2|z|11", "3|y|20"]
        );
    });
}

#[test]
fn a_second_edit_and_a_new_row_under_the_old_key_do_not_mislead_the_run_after_a_kill() {
    with_each_model(|scene| {
        crm(scene, "UPDATE price SET sku = 'z' WHERE sku = 'x'");
        scene.sync_killed_by("SELECT 1 FROM price WHERE sku = 'z'");
        crm(scene, "UPDATE price SET sku = 'zz' WHERE sku = 'z'");
        scene.sql("INSERT INTO price VALUES ('a', 'x', 5, 'new')");
        scene.sync();
        assert_eq!(
            scene.rows("SELECT sku, amount, memo FROM price ORDER BY 1"),
            ["c|8|c", "x|5|new", "y|20|y", "zz|10|x"]
        );
    });
}

#[test]
fn rows_that_take_each_others_keys_keep_their_links_through_a_kill() {
    for (edit, made, expected) in [
        ("iif(id = 2, 'y', 'z')", "SELECT 1 FROM price WHERE sku = 'z'", ["c|8|c", "y|10|x", "z|20|y"]),
        (
            "iif(id = 2, 'y', 'x')",
            "SELECT 1 FROM price WHERE sku = 'x' AND amount = 20",
            ["c|8|c", "x|20|y", "y|10|x"],
        ),
    ] {
        for is_killed in [false, true] {
            with_rules(&[""], |scene| {
                crm(scene, &format!("UPDATE price SET sku = {edit} WHERE id > 1"));
                is_killed.then(|| scene.sync_killed_by(made));
                scene.sync();
                assert_eq!(scene.rows("SELECT sku, amount, memo FROM price ORDER BY 1"), expected);
            });
        }
    }
}

#[test]
fn a_row_takes_the_key_of_one_that_is_deleted_in_the_same_run() {
    with_rules(&[""], |scene| {
        crm(scene, "DELETE FROM price WHERE sku = 'x'; UPDATE price SET sku = 'x' WHERE sku = 'y'");
        assert_eq!(scene.sync(), "other: 1 updated, 1 deleted");
        assert_eq!(scene.rows("SELECT sku, memo FROM price ORDER BY 1"), ["c|c", "x|y"]);
    });
}

#[test]
fn a_key_of_one_column_follows_an_edit_too() {
    let scene = crm_prices();
    scene.sql("CREATE TABLE price (list TEXT, sku TEXT PRIMARY KEY, amount INTEGER)");
    deploy_prices(&scene, "", ("ledger", ""), "table: price, missing: delete");
    crm(&scene, "UPDATE price SET sku = 'z' WHERE sku = 'x'");
    scene.sync_killed_by("SELECT 1 FROM price WHERE sku = 'z'");
    scene.sql("UPDATE price SET amount = 11 WHERE sku = 'z'");
    scene.sync();
    assert_eq!(scene.rows_in("crm.db", "SELECT id, sku, amount FROM price"), ["1|c|8", "2|z|11", "3|y|20"]);
}

#[test]
fn a_part_of_a_key_is_not_emptied() {
    let scene = crm_prices();
    scene.sql(PRICE_TABLE);
    deploy_prices(&scene, "", ("ledger", ""), "table: price");
    crm(&scene, "UPDATE price SET sku = NULL WHERE id = 2");
    assert_eq!(scene.sync(), "other: 1 failed");
    assert_says(&scene.reason("other"), &["`sku` empty", "key"]);
}

#[test]
fn a_table_that_only_receives_follows_its_keys_through_kills() {
    for id in ["", ", id: [list, sku]"] {
        let scene = crm_prices();
        scene.sql(PRICE_TABLE);
        deploy_prices(&scene, "", ("ledger", "contributes: false"), &format!("table: price{id}"));
        for (edit, made) in [
            ("INSERT INTO price VALUES (9, 'b', 'n', 1)", "SELECT 1 FROM price WHERE sku = 'n'"),
            ("UPDATE price SET sku = 'm' WHERE id = 9", "SELECT 1 FROM price WHERE sku = 'm'"),
            (
                "UPDATE price SET sku = iif(id = 2, 'y', 'x') WHERE list = 'a'",
                "SELECT 1 FROM price WHERE sku = 'x' AND amount = 20",
            ),
        ] {
            crm(&scene, edit);
            scene.sync_killed_by(made);
            assert!(!scene.sync().contains("failed"));
            assert_eq!(scene.rows(PRICES), scene.rows_in("crm.db", PRICES), "after {edit}");
        }
        crm(&scene, "DELETE FROM price WHERE id = 9; UPDATE price SET amount = 0 WHERE id = 2");
        assert_eq!(scene.sync(), "other: 1 updated, 1 deleted");
        assert_eq!(scene.rows(PRICES), scene.rows_in("crm.db", PRICES));
    }
}

#[test]
fn a_file_is_kept_by_a_key_of_two_columns() {
    for file in ["prices.csv", "prices.jsonl"] {
        let scene = crm_prices();
        deploy_prices(&scene, "", ("disk", ""), &format!("file: {file}, id: [list, sku], missing: delete"));
        crm(
            &scene,
            "UPDATE price SET sku = iif(id = 2, 'y', 'x') WHERE list = 'a'; DELETE FROM price WHERE id = 1",
        );
        assert_eq!(scene.sync(), "other: 2 updated, 1 deleted");
        let expected = match file {
            "prices.csv" => "list,sku,amount\na,y,10\na,x,20\n",
            _ => {
                "{\"list\":\"a\",\"sku\":\"y\",\"amount\":10}\n{\"list\":\"a\",\"sku\":\"x\",\"amount\":20}\n"
            }
        };
        assert_eq!(scene.read(file), expected);
        scene.write(file, &expected.replace("10", "11"));
        assert_eq!(scene.sync(), "crm: 1 updated");
        assert_eq!(scene.rows_in("crm.db", "SELECT id, sku, amount FROM price"), ["2|y|11", "3|x|20"]);
    }
}

#[test]
fn a_call_names_each_part_of_the_key_that_its_row_has_now() {
    for reread in ["", ", reread: 'GET /prices/{list}/{sku}'"] {
        let scene = crm_prices();
        let rows = std::sync::Arc::new(std::sync::Mutex::new(Vec::<serde_json::Value>::new()));
        let held = rows.clone();
        scene.erp.meddle(move |call, _| {
            let mut rows = held.lock().unwrap();
            let path = |row: &serde_json::Value| {
                format!(
                    "/prices/{}/{}",
                    row["list"].as_str().unwrap().replace('|', "%7C"),
                    row["sku"].as_str().unwrap()
                )
            };
            match (call.method.as_str(), rows.iter().position(|row| path(row) == call.path())) {
                ("GET", None) if call.path() == "/prices" => return Reply::ok(json!(*rows)),
                ("POST", _) => rows.push(call.json()),
                ("GET", Some(at)) => return Reply::ok(rows[at].clone()),
                ("DELETE", Some(at)) => drop(rows.remove(at)),
                ("PATCH", Some(_)) if call.json()["sku"] == "bad" => {
                    return Reply::new(400, json!({"error": "no"}));
                }
                ("PATCH", Some(at)) => {
                    rows[at].as_object_mut().unwrap().extend(call.json().as_object().unwrap().clone());
                    if rows[at]["sku"] == "lost" && call.path() != "/prices/a/lost" {
                        return Reply::Lost;
                    }
                }
                _ if call.path().ends_with("/bad") => {
                    return Reply::new(400, json!({"error": "that is no SKU"}));
                }
                _ => return Reply::new(404, json!({"error": "no such price"})),
            }
            Reply::new(204, "")
        });
        let calls = "get: /prices, create: POST /prices, update: 'PATCH /prices/{list}/{sku}', delete: 'DELETE /prices/{list}/{sku}'";
        deploy_prices(&scene, "", ("erp", ""), &format!("id: [list, sku], missing: delete, {calls}{reread}"));
        crm(&scene, "UPDATE price SET sku = 'z' WHERE id = 2; DELETE FROM price WHERE id = 1");
        assert_eq!(scene.sync(), "other: 1 updated, 1 deleted");
        crm(&scene, "UPDATE price SET sku = 'bad' WHERE id = 3");
        assert_eq!(scene.sync(), "other: 1 failed");
        crm(&scene, "UPDATE price SET sku = 'lost' WHERE id = 3");
        assert_says(&scene.sync(), &["stopped"]);
        crm(&scene, "UPDATE price SET sku = 'found' WHERE id = 3");
        // Without reread, nothing shows that the unanswered update is out of date, so it is sent again first.
        assert_eq!(scene.sync(), format!("other: {} updated", if reread.is_empty() { 2 } else { 1 }));
        let expected =
            json!([{"list": "a", "sku": "z", "amount": 10}, {"list": "a", "sku": "found", "amount": 20}]);
        assert_eq!(scene.sync(), "");
        assert_eq!(json!(*rows.lock().unwrap()), expected);
    }
}

#[test]
fn a_log_of_deletions_names_rows_by_their_parts() {
    for (columns, keys) in [
        ("l, s", "deletions: {table: gone, id: [l, s]}"),
        ("list, sku", "id: [list, sku], deletions: {table: gone}"),
    ] {
        let scene = crm_prices();
        scene.sql(&format!(
            "{PRICE_TABLE} CREATE TABLE gone ({columns});
             CREATE TRIGGER note AFTER DELETE ON price BEGIN INSERT INTO gone VALUES (old.list, old.sku); END"
        ));
        deploy_prices(&scene, "", ("ledger", ""), &format!("table: price, {keys}"));
        scene.sql("DELETE FROM price WHERE sku = 'c'");
        assert_eq!(scene.sync(), "crm: 1 deleted");
    }
}

#[test]
fn a_direct_flow_reads_and_writes_by_keys_of_two_columns() {
    let scene = Scene::new();
    crm(
        &scene,
        "CREATE TABLE line (sale, no, sku, PRIMARY KEY (sale, no)); INSERT INTO line VALUES (1, 1, 'x'), (1, 2, 'y')",
    );
    scene.sql(PRICE_TABLE);
    scene.deploy(&format!(
        "{DATABASES}
flows:
  lines:
    from: {{connection: crm, table: line, id: [sale, no]}}
    to: {{connection: ledger, table: price}}
    map: {{list: sale, sku: sku, amount: no}}
    cross_references: [{{type: line}}]
  copies: {{from: {{connection: crm, table: line}}, to: {{connection: disk, file: lines.csv}}}}"
    ));
    assert_eq!(scene.sync(), "lines: 2 created; copies: 2 created");
    assert_eq!(scene.read("lines.csv"), "id,sale,no,sku\n1|1,1,1,x\n1|2,1,2,y\n");
    crm(&scene, "UPDATE line SET sku = 'z' WHERE no = 1");
    scene.sync_killed_by("SELECT 1 FROM price WHERE sku = 'z'");
    assert_says(&scene.sync(), &["lines: 1 updated"]);
    crm(&scene, "UPDATE line SET sku = sku || sku");
    assert_says(&scene.sync(), &["lines: 2 updated"]);
    crm(&scene, "UPDATE line SET sku = 'w' WHERE no = 2");
    assert_says(&scene.sync(), &["lines: 1 updated"]);
    assert_eq!(scene.rows(PRICES), ["1|w|2", "1|zz|1"]);
}

fn tagged_posts(rules: &str) -> Scene {
    let scene = Scene::new();
    let tables = "CREATE TABLE post (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT);
        CREATE TABLE tag (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT);
        CREATE TABLE post_tag (post INTEGER REFERENCES post, tag INTEGER REFERENCES tag, PRIMARY KEY (post, tag));";
    scene.sql(tables);
    crm(
        &scene,
        &format!(
            "{tables} INSERT INTO post VALUES (7, 'Launch'); INSERT INTO tag VALUES (5, 'news'), (6, 'sale');
             INSERT INTO post_tag VALUES (7, 5), (7, 6)"
        ),
    );
    let flows = ["post", "tag", "post_tag"].map(|name| {
        ["crm", "ledger"]
            .map(|side| format!("  {side}-{name}: {{domain: {name}, with: {{connection: {side}, table: {name}, missing: delete}}}}\n"))
            .concat()
    });
    scene.deploy(&format!(
        "{DATABASES}
domains:
  post: {{fields: {{name: text}}, match: [[name]], {BOTH}}}
  tag: {{fields: {{name: text}}, match: [[name]], {BOTH}}}
  post_tag:
    fields: {{post: {{type: reference, to: post, required: true}}, tag: {{type: reference, to: tag, required: true}}}}
    {rules}
    {BOTH}
flows:\n{}",
        flows.concat()
    ));
    scene
}

#[test]
fn a_pair_that_was_removed_can_be_added_again_on_either_side() {
    let tags = "SELECT name FROM post_tag JOIN tag ON tag.id = tag ORDER BY 1";
    for rules in ["", "match: [[post, tag]]"] {
        let scene = tagged_posts(rules);
        scene.sync_killed_by("SELECT 1 FROM post_tag");
        scene.sync();
        for (remover, adder) in [("ledger", "crm"), ("ledger", "ledger"), ("crm", "crm"), ("crm", "ledger")] {
            println!("with `{rules}`, {remover} removes and {adder} adds");
            let news = "(SELECT id FROM tag WHERE name = 'news')";
            scene.sql_in(&format!("{remover}.db"), &format!("DELETE FROM post_tag WHERE tag = {news}"));
            scene.sync();
            assert_eq!([scene.rows(tags), scene.rows_in("crm.db", tags)], [["sale"]; 2]);
            scene
                .sql_in(&format!("{adder}.db"), &format!("INSERT INTO post_tag SELECT id, {news} FROM post"));
            scene.sync();
            assert_eq!([scene.rows(tags), scene.rows_in("crm.db", tags)], [["news", "sale"]; 2]);
            assert_eq!(scene.sync(), "");
        }
    }
}

/// The ledger's keys begin with the company, and its stock is identified by its warehouse and a SKU.
fn warehouses(id: &str) -> Scene {
    let scene = Scene::new();
    scene.sql(
        "CREATE TABLE warehouse (company TEXT, no INTEGER, name TEXT, PRIMARY KEY (company, no));
         CREATE TABLE stock (company TEXT, warehouse INTEGER, sku TEXT, spare INTEGER, memo TEXT,
            PRIMARY KEY (company, warehouse, sku),
            FOREIGN KEY (company, warehouse) REFERENCES warehouse ON UPDATE CASCADE,
            FOREIGN KEY (company, spare) REFERENCES warehouse ON UPDATE CASCADE)",
    );
    crm(
        &scene,
        "CREATE TABLE warehouse (id INTEGER PRIMARY KEY, company TEXT, no INTEGER, name TEXT);
         CREATE TABLE stock (id INTEGER PRIMARY KEY AUTOINCREMENT, warehouse INTEGER, sku TEXT, spare INTEGER);
         INSERT INTO warehouse VALUES (1, 'UK', 1, 'Leeds'), (2, 'UK', 2, 'York'), (3, 'FR', 2, 'Lille');
         INSERT INTO stock VALUES (1, 1, 'cap', 2), (2, 1, 'mug', NULL), (3, 1, 'pen', NULL)",
    );
    scene.deploy(&format!(
        "{DATABASES}
domains:
  warehouses: {{fields: {{company: text, no: integer, name: text}}, {BOTH}}}
  stock:
    fields:
      warehouse: {{type: reference, to: warehouses, required: true}}
      spare: {{type: reference, to: warehouses}}
      sku: text
    {BOTH}
flows:
  crm-warehouses: {{domain: warehouses, with: {{connection: crm, table: warehouse, missing: delete}}}}
  crm-stock: {{domain: stock, with: {{connection: crm, table: stock, missing: delete}}}}
  warehouses: {{domain: warehouses, with: {{connection: ledger, table: warehouse, missing: delete}}}}
  stock:
    domain: stock
    with: {{connection: ledger, table: stock, missing: delete{id}}}
    fields: {{sku: sku, warehouse: {{field: [company, warehouse]}}, spare: {{field: [company, spare]}}}}"
    ));
    assert_eq!(scene.sync(), "warehouses: 3 created; stock: 3 created");
    scene
}

#[test]
fn a_reference_in_two_columns_shares_one_with_the_key_and_with_another_reference() {
    for id in ["", ", id: [company, warehouse, sku]"] {
        let (scene, cap) = (warehouses(id), "SELECT company, warehouse, spare FROM stock WHERE sku = 'cap'");
        assert_eq!(scene.rows(cap), ["UK|1|2"]);
        crm(&scene, "UPDATE stock SET warehouse = 3 WHERE id = 1");
        assert_eq!(scene.sync(), "stock: 1 failed");
        assert_says(&scene.reason("stock"), &["also change `spare`", "`company`"]);
        crm(&scene, "UPDATE stock SET warehouse = 1, spare = NULL WHERE id = 1");
        assert_eq!((scene.sync(), scene.rows(cap)), ("stock: 1 updated".into(), vec!["UK|1|".to_string()]));
        scene.sql("UPDATE stock SET spare = 2 WHERE sku = 'mug'");
        assert_eq!(scene.sync(), "crm-stock: 1 updated");
        assert_eq!(scene.rows_in("crm.db", "SELECT sku, spare FROM stock"), ["cap|", "mug|2", "pen|"]);
    }
}

#[test]
fn children_whose_keys_change_with_their_parents_keep_their_links() {
    for is_killed in [false, true] {
        let scene = warehouses("");
        scene.sql("UPDATE stock SET memo = sku");
        crm(
            &scene,
            "UPDATE warehouse SET no = 7 WHERE id = 1; DELETE FROM stock WHERE sku = 'pen';
             UPDATE stock SET sku = 'cup' WHERE sku = 'mug'",
        );
        is_killed.then(|| scene.sync_killed_by("SELECT 1 FROM warehouse WHERE no = 7"));
        scene.sync();
        assert_eq!(scene.sync(), "");
        assert_eq!(
            scene.rows("SELECT warehouse, sku, memo FROM stock ORDER BY 2"),
            ["7|cap|cap", "7|cup|mug"]
        );
        assert_eq!(scene.rows_in("crm.db", "SELECT id, warehouse, sku FROM stock"), ["1|1|cap", "2|1|cup"]);
    }
}
