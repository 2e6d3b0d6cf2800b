//! Fields that live in the rows of another table, on each kind of database.

use serde_json::json;

use crate::{
    databases::{Erp, on_each_erp},
    support::{Scene, assert_says},
};

const LEDGER: &str = "
    CREATE TABLE sale (id INTEGER PRIMARY KEY AUTOINCREMENT, number TEXT, email TEXT, street TEXT, city TEXT);
    CREATE TABLE line (id INTEGER PRIMARY KEY, sale INTEGER REFERENCES sale, sku TEXT, quantity INTEGER, gift TEXT)";
const SALE: &str = "CREATE TABLE sale (id $serial, number VARCHAR(20), changed TIMESTAMP NULL)";
const LINE: &str =
    "CREATE TABLE line (id $serial, sale_id INT NOT NULL REFERENCES sale (id), item VARCHAR(20),
    qty INT CHECK (qty > 0), memo VARCHAR(20))";
const LINES: &str = "lines: {rows: {table: line, parent: sale_id}, fields: {sku: item, quantity: qty}}";

/// Sales in the `ledger`, which has flat contact details and a table of lines, and in the `erp`.
fn deploy(scene: &Scene, with: &str, fields: &str) {
    scene.deploy(&format!(
        "domains:
  sales:
    fields:
      number: text
      email: text
      street: text
      city: text
      lines: {{type: group, list: true, key: [sku], fields: {{sku: text, quantity: integer, gift: text}}}}
    match: [[number]]
    sources: {{ledger: {{channel: changed}}, erp: {{channel: changed}}}}
connections: {{ledger: {{sql: {{url: 'sqlite:ledger.db'}}}}, erp: {{sql: {{url: '${{ERP_DB}}'}}}}}}
flows:
  ledger:
    domain: sales
    with: {{connection: ledger, table: sale, missing: delete}}
    fields: {{'*': same, lines: {{rows: {{table: line, parent: sale}}}}}}
  erp:
    domain: sales
    with: {{connection: erp, table: sale, missing: delete, {with}}}
    fields: {{number: number, {fields}}}"
    ));
}

fn one_sale(scene: &Scene) {
    scene.sql(LEDGER);
    scene.sql(
        "INSERT INTO sale (id, number) VALUES (40, 'S-1');
        INSERT INTO line (sale, sku, quantity, gift) VALUES (40, 'CAP', 1, 'for Bo'), (40, 'MUG', 2, NULL)",
    );
}

fn synced_sale(scene: &Scene, erp: &Erp, with: &str) {
    one_sale(scene);
    erp.sql(&[SALE, LINE]);
    deploy(scene, with, LINES);
    assert_eq!([scene.sync(), scene.sync()], ["erp: 1 created", ""]);
}

fn ledger_lines(scene: &Scene) -> Vec<String> {
    scene.rows("SELECT sku, quantity, gift FROM line ORDER BY sku")
}

#[track_caller]
fn assert_is_settled(scene: &Scene) {
    assert_eq!(scene.sync(), "");
    assert_eq!(scene.disagreements("sales"), (0, 0), "conflicts and disputes");
}

#[test]
fn only_the_lines_that_differ_are_written_and_each_keeps_its_id_and_its_other_columns() {
    on_each_erp(|scene, erp| {
        synced_sale(&scene, &erp, "");
        erp.sql(&["UPDATE line SET memo = 'fragile' WHERE item = 'MUG'"]);
        scene.sql(
            "UPDATE line SET quantity = 3 WHERE sku = 'MUG'; UPDATE line SET sku = 'PEN' WHERE sku = 'CAP'",
        );
        assert_eq!(scene.sync(), "erp: 1 updated");
        assert_eq!(
            erp.rows("SELECT id, item, qty, memo FROM line ORDER BY id"),
            ["2|MUG|3|fragile", "3|PEN|1|"]
        );
        assert_is_settled(&scene);
    });
}

#[test]
fn edits_to_different_lines_both_survive_and_so_does_a_member_that_one_system_lacks() {
    on_each_erp(|scene, erp| {
        synced_sale(&scene, &erp, "");
        scene.sql(
            "UPDATE line SET quantity = 5 WHERE sku = 'MUG'; INSERT INTO line VALUES (0, 40, 'INK', 9, NULL)",
        );
        erp.sql(&["UPDATE line SET qty = 7 WHERE item = 'CAP'"]);
        assert_eq!(scene.sync(), "ledger: 1 updated; erp: 1 updated");
        assert_eq!(ledger_lines(&scene), ["CAP|7|for Bo", "INK|9|", "MUG|5|"]);
        assert_eq!(erp.rows("SELECT item, qty FROM line ORDER BY item"), ["CAP|7", "INK|9", "MUG|5"]);
        scene.sql("UPDATE line SET gift = 'for Cy' WHERE sku = 'MUG'");
        assert_is_settled(&scene);
    });
}

#[test]
fn the_same_lines_on_both_sides_are_no_conflict_though_one_side_knows_more() {
    for is_erp_first in [false, true] {
        let mut scene = Scene::new();
        let erp = Erp::in_sqlite(&mut scene);
        one_sale(&scene);
        erp.sql(&[SALE, LINE, "INSERT INTO sale (number) VALUES ('S-1')"]);
        erp.sql(&["INSERT INTO line (sale_id, item, qty) VALUES (1, 'MUG', 2), (1, 'CAP', 1)"]);
        deploy(&scene, "", LINES);
        let options = || crosstie_flow::Options::default();
        scene.repo.intake("sales", "erp").set_state(crosstie_hub::SourceState::Loading).unwrap();
        scene.repo.intake("sales", "ledger").set_state(crosstie_hub::SourceState::Loading).unwrap();
        scene.sync_with(&[if is_erp_first { "erp" } else { "ledger" }], options());
        scene.sync_with(&[if is_erp_first { "ledger" } else { "erp" }], options());
        for source in ["erp", "ledger"] {
            scene.repo.intake("sales", source).set_state(crosstie_hub::SourceState::Active).unwrap();
        }
        assert_is_settled(&scene);
        assert_eq!(ledger_lines(&scene), ["CAP|1|for Bo", "MUG|2|"]);
    }
}

#[test]
fn what_a_system_tidies_in_one_line_stays_there_and_what_it_computes_is_news() {
    let mut scene = Scene::new();
    let erp = Erp::in_sqlite(&mut scene);
    one_sale(&scene);
    let trigger = "CREATE TRIGGER tidy AFTER INSERT ON line BEGIN
        UPDATE line SET memo = coalesce(upper(memo), 'NONE') WHERE id = new.id; END";
    let on_update = trigger.replace("tidy AFTER INSERT", "again AFTER UPDATE");
    erp.sql(&[SALE, LINE, trigger, &on_update]);
    deploy(&scene, "", &LINES.replace("quantity: qty", "quantity: qty, gift: memo"));
    scene.sync();
    erp.sql(&["UPDATE line SET qty = 7 WHERE item = 'MUG'"]);
    scene.sync();
    assert_eq!(ledger_lines(&scene), ["CAP|1|for Bo", "MUG|7|NONE"]);
    assert_eq!(erp.rows("SELECT memo FROM line ORDER BY item"), ["FOR BO", "NONE"]);
    assert_eq!(scene.sync(), "");
}

#[test]
fn a_refused_line_fails_its_sale_alone_and_leaves_nothing_half_written() {
    on_each_erp(|scene, erp| {
        synced_sale(&scene, &erp, "");
        scene.sql(
            "INSERT INTO sale (id, number) VALUES (41, 'S-2'), (42, 'S-3');
            INSERT INTO line (sale, sku, quantity) VALUES (41, 'A', 1), (41, 'B', 0), (42, 'C', 1);
            UPDATE sale SET number = 'S-1b' WHERE id = 40;
            DELETE FROM line WHERE sku = 'CAP'; UPDATE line SET quantity = -1 WHERE sku = 'MUG'",
        );
        assert_eq!(scene.sync(), "erp: 1 created, 2 failed");
        let lines = "SELECT number, item, qty FROM sale LEFT JOIN line ON sale_id = sale.id ORDER BY 1, 2";
        assert_eq!(erp.rows(lines), ["S-1|CAP|1", "S-1|MUG|2", "S-3|C|1"]);
        assert_says(&scene.waiting("erp")[0].reason.clone().unwrap(), &["the table `line`"]);
    });
}

#[test]
fn lines_that_the_hub_refuses_are_not_overwritten_and_their_edits_arrive_once_they_are_mended() {
    let mut scene = Scene::new();
    let erp = Erp::in_sqlite(&mut scene);
    synced_sale(&scene, &erp, "");
    scene.sql("INSERT INTO line (sale, sku, quantity) VALUES (40, 'CAP', 9), (40, 'INK', 3)");
    scene.sync();
    erp.sql(&["UPDATE line SET qty = 7 WHERE item = 'MUG'"]);
    scene.sync();
    assert_eq!(ledger_lines(&scene), ["CAP|1|for Bo", "CAP|9|", "INK|3|", "MUG|2|"]);
    scene.sql("DELETE FROM line WHERE quantity = 9");
    scene.sync();
    assert_eq!(ledger_lines(&scene), ["CAP|1|for Bo", "INK|3|", "MUG|7|"]);
    assert_eq!(erp.rows("SELECT item, qty FROM line ORDER BY item"), ["CAP|1", "INK|3", "MUG|7"]);
}

#[test]
fn in_a_table_without_a_key_just_the_right_row_is_written() {
    on_each_erp(|scene, erp| {
        one_sale(&scene);
        scene.sql("UPDATE line SET sku = 'cap', quantity = 1, gift = '1.1' WHERE sku = 'MUG'; UPDATE line SET gift = '1.1'");
        erp.sql(&[
            SALE,
            "CREATE TABLE line (sale_id INT, item VARCHAR(9), qty INT, weight FLOAT, memo TEXT)",
        ]);
        deploy(&scene, "", &LINES.replace("quantity: qty", "quantity: qty, gift: weight"));
        scene.sync();
        erp.sql(&["UPDATE line SET memo = item"]);
        scene.sql("DELETE FROM line WHERE sku = 'cap'");
        scene.sync();
        scene.sql("UPDATE line SET quantity = 4");
        assert_eq!(scene.sync(), "erp: 1 updated");
        assert_eq!(erp.rows("SELECT item, qty, memo FROM line"), ["CAP|4|CAP"]);
    });
}

#[test]
fn deleting_a_sale_deletes_its_lines_first() {
    on_each_erp(|scene, erp| {
        synced_sale(&scene, &erp, "");
        scene.sql(
            "INSERT INTO sale (id, number) VALUES (41, 'S-2'); INSERT INTO line VALUES (9, 41, 'A', 1, NULL)",
        );
        scene.sync();
        scene.sql("DELETE FROM line WHERE sale = 40; DELETE FROM sale WHERE id = 40");
        assert_eq!(scene.sync(), "erp: 1 deleted");
        assert_eq!(erp.rows("SELECT item FROM line"), ["A"]);
    });
}

#[test]
fn a_change_to_a_line_alone_is_noticed_under_since() {
    on_each_erp(|scene, erp| {
        synced_sale(&scene, &erp, "since: {field: changed}, on_create: {changed: '2020-01-01 00:00:00'}");
        erp.sql(&["INSERT INTO sale (number, changed) VALUES ('S-2', '2024-01-01 00:00:00')"]);
        scene.sync();
        erp.sql(&["DELETE FROM line WHERE item = 'MUG'"]);
        assert_eq!(scene.sync(), "ledger: 1 updated");
        assert_eq!(ledger_lines(&scene), ["CAP|1|for Bo"]);
    });
}

#[test]
fn lines_that_touch_their_sale_are_read_only_with_the_sales_that_have_changed() {
    on_each_erp(|scene, erp| {
        scene.sql(LEDGER);
        erp.sql(&[
            SALE,
            LINE,
            "INSERT INTO sale (number, changed) VALUES ('S-1', '2020-01-01 00:00:00'), ('S-2', '2021-01-01 00:00:00')",
            "INSERT INTO line (sale_id, item, qty) VALUES (1, 'CAP', 1), (2, 'MUG', 2)",
        ]);
        deploy(&scene, "since: {field: changed}", &LINES.replace("sale_id", "sale_id, touches_parent: true"));
        scene.sync();
        erp.sql(&["UPDATE line SET qty = 4 WHERE item = 'MUG'"]);
        erp.sql(&["UPDATE sale SET changed = '2022-01-01 00:00:00' WHERE id = 2"]);
        assert_eq!(scene.sync_with(&["erp"], Default::default()).flows[0].1.counts.read, 1);
        scene.sync();
        assert_eq!(ledger_lines(&scene), ["CAP|1|", "MUG|4|"]);
    });
}

#[test]
fn a_flat_email_is_the_first_row_of_its_kind_and_emptying_it_brings_up_the_next() {
    on_each_erp(|scene, erp| {
        scene.sql(LEDGER);
        erp.sql(&[
            SALE,
            "CREATE TABLE means (id $serial, sale_id INT, kind VARCHAR(9), value VARCHAR(20), sort INT NOT NULL)",
            "INSERT INTO sale (number) VALUES ('S-1')",
            "INSERT INTO means (sale_id, kind, value, sort)
                VALUES (1, 'phone', '555', 1), (1, 'email', 'ada@x', 1), (1, 'email', 'ada@home', 1)",
        ]);
        let rows = "{table: means, parent: sale_id, where: {kind: email}, on_create: {sort: 9}}";
        deploy(&scene, "", &format!("email: {{rows: {rows}, field: value}}"));
        let means = || erp.rows("SELECT kind, value, sort FROM means ORDER BY id");
        let set_email = |email: &str| {
            scene.sql(&format!("UPDATE sale SET email = {email}"));
            scene.sync();
            scene.sync();
            assert_is_settled(&scene);
        };
        scene.sync();
        set_email("'ada@work'");
        assert_eq!(means(), ["phone|555|1", "email|ada@work|1", "email|ada@home|1"]);
        set_email("NULL");
        assert_eq!(means(), ["phone|555|1", "email|ada@home|1"]);
        assert_eq!(scene.rows("SELECT email FROM sale"), ["ada@home"]);
        set_email("NULL");
        set_email("'ada@new'");
        assert_eq!(means(), ["phone|555|1", "email|ada@new|9"]);
    });
}

#[test]
fn a_street_and_a_city_share_a_row_until_both_are_empty() {
    on_each_erp(|scene, erp| {
        scene.sql(LEDGER);
        scene.sql("INSERT INTO sale (number, street) VALUES ('S-1', 'Elm')");
        erp.sql(&[
            SALE,
            "CREATE TABLE address (id $serial, sale_id INT, street TEXT, town VARCHAR(9) NOT NULL)",
        ]);
        let rows = "rows: {table: address, parent: sale_id}";
        deploy(&scene, "", &format!("street: {{{rows}}}, city: {{{rows}, field: town, default: '-'}}"));
        for (edit, expected) in [
            ("city = NULL", &["1|Elm|-"][..]),
            ("city = 'Ulm', street = 'Oak'", &["1|Oak|Ulm"]),
            ("street = NULL", &["1||Ulm"]),
            ("city = NULL", &[]),
        ] {
            scene.sql(&format!("UPDATE sale SET {edit}"));
            scene.sync();
            assert_eq!(erp.rows("SELECT id, street, town FROM address"), expected, "{edit}");
            assert_is_settled(&scene);
        }
    });
}

#[test]
fn lines_under_a_key_of_two_columns_get_the_next_line_number() {
    on_each_erp(|scene, erp| {
        one_sale(&scene);
        let line = "CREATE TABLE line (sale_id INT NOT NULL, pos INT NOT NULL, item VARCHAR(9), qty INT,
            PRIMARY KEY (sale_id, pos))";
        erp.sql(&[SALE, line]);
        deploy(&scene, "", LINES);
        scene.sync();
        scene.sql(
            "UPDATE line SET sku = 'PEN' WHERE sku = 'CAP'; UPDATE line SET quantity = 8 WHERE sku = 'MUG'",
        );
        scene.sync();
        assert_eq!(erp.rows("SELECT pos, item, qty FROM line ORDER BY pos"), ["2|MUG|8", "3|PEN|1"]);
        assert_is_settled(&scene);
    });
}

#[test]
fn lines_get_their_ids_from_the_flow_where_the_database_makes_none() {
    on_each_erp(|scene, erp| {
        one_sale(&scene);
        erp.sql(&[SALE, &LINE.replace("$serial", "INT NOT NULL PRIMARY KEY")]);
        deploy(&scene, "", &LINES.replace("sale_id", "sale_id, new_id: next"));
        scene.sync();
        assert_eq!(erp.rows("SELECT id, item FROM line ORDER BY id"), ["1|CAP", "2|MUG"]);
    });
}

#[test]
fn a_line_that_spells_its_sale_in_another_case_belongs_to_it_only_if_the_database_says_so() {
    on_each_erp(|scene, erp| {
        scene.sql(LEDGER);
        erp.sql(&[
            "CREATE TABLE sale (id VARCHAR(9) PRIMARY KEY, number TEXT)",
            "CREATE TABLE line (id $serial, sale_id VARCHAR(9), item TEXT, qty INT)",
            "INSERT INTO sale VALUES ('a1', 'S-1'), ('b2', 'S-2')",
            "INSERT INTO line (sale_id, item) VALUES ('a1', 'CAP'), ('A1', 'MUG'), ('a1', 'PEN'), ('b2', 'INK'), (NULL, 'X')",
        ]);
        deploy(&scene, "", LINES);
        scene.sync();
        assert_eq!(
            scene.rows("SELECT number, sku FROM line JOIN sale ON sale.id = sale ORDER BY 2"),
            erp.rows("SELECT number, item FROM line JOIN sale ON sale.id = sale_id ORDER BY 2")
        );
    });
}

#[test]
fn two_lines_swap_a_position_that_is_unique() {
    on_each_erp(|scene, erp| {
        one_sale(&scene);
        let line = "CREATE TABLE line (id $serial, sale_id INT, item VARCHAR(9), qty INT NOT NULL, memo TEXT,
            UNIQUE (sale_id, qty))";
        erp.sql(&[SALE, line]);
        deploy(&scene, "", LINES);
        scene.sync();
        erp.sql(&["UPDATE line SET memo = item"]);
        scene.sql("UPDATE line SET quantity = 3 - quantity");
        assert_eq!(scene.sync(), "erp: 1 updated");
        assert_eq!(
            erp.rows("SELECT id, item, qty, memo FROM line ORDER BY id"),
            ["1|CAP|2|CAP", "2|MUG|1|MUG"]
        );
    });
}

/// Posts with labels in a join table that has no key, in the `ledger` and in the `erp`.
fn posts_with_labels(scene: &Scene, erp: &Erp, deletes: &str) {
    let tables = [
        "CREATE TABLE post (id $serial, name VARCHAR(9))",
        "CREATE TABLE label (id $serial, name VARCHAR(9), is_gone INT DEFAULT 0)",
        "CREATE TABLE post_label (post_id INT REFERENCES post (id), label_id INT REFERENCES label (id))",
    ];
    erp.sql(&tables);
    scene.sql(&tables.join(";").replace("$serial", "INTEGER PRIMARY KEY"));
    scene.sql(
        "INSERT INTO post VALUES (7, 'Launch'); INSERT INTO label (id, name) VALUES (5, 'news'), (6, 'sale'), (8, 'old');
        INSERT INTO post_label VALUES (7, 6), (7, 5)",
    );
    let flows = |system| {
        format!(
            "{system}-labels:
    domain: labels
    with: {{connection: {system}, table: label, {deletes}}}
  {system}-posts:
    domain: posts
    with: {{connection: {system}, table: post}}
    fields: {{name: name, labels: {{rows: {{table: post_label, parent: post_id}}, field: label_id}}}}"
        )
    };
    let sources = "match: [[name]], sources: {ledger: {channel: changed}, erp: {channel: changed}}";
    scene.deploy(&format!(
        "domains:
  labels: {{fields: {{name: text}}, {sources}}}
  posts: {{fields: {{name: text, labels: {{type: reference, to: labels, list: true}}}}, {sources}}}
connections: {{ledger: {{sql: {{url: 'sqlite:ledger.db'}}}}, erp: {{sql: {{url: '${{ERP_DB}}'}}}}}}
flows:
  {}
  {}",
        flows("ledger"),
        flows("erp")
    ));
    scene.sync();
}

const LABELS: &str = "SELECT name FROM post_label JOIN label ON id = label_id ORDER BY 1";

#[test]
fn a_list_of_references_is_a_join_table_that_both_sides_edit() {
    on_each_erp(|scene, erp| {
        posts_with_labels(&scene, &erp, "");
        assert_eq!(erp.rows(LABELS), ["news", "sale"]);
        scene.sql("DELETE FROM post_label WHERE label_id = 5");
        erp.sql(&["INSERT INTO post_label SELECT 1, id FROM label WHERE name = 'old'"]);
        scene.sync();
        assert_eq!([erp.rows(LABELS), scene.rows(LABELS)], [["old", "sale"]; 2]);
        assert_eq!((scene.sync().as_str(), scene.disagreements("posts")), ("", (0, 0)));
    });
}

#[test]
fn a_run_says_that_a_list_waits_for_a_reference_that_leads_nowhere() {
    let mut scene = Scene::new();
    let erp = Erp::in_sqlite(&mut scene);
    posts_with_labels(&scene, &erp, "");
    let warnings = || format!("{:?}", scene.sync_with(&[], Default::default()));
    scene.sql("PRAGMA foreign_keys = OFF; INSERT INTO post_label VALUES (7, 8), (7, 99)");
    assert_says(&warnings(), &["`labels` of record", "none of their items are written"]);
    scene.sql("DELETE FROM post_label WHERE label_id = 99");
    assert!(!warnings().contains("`labels` of record"));
    assert_eq!(erp.rows(LABELS), ["news", "old", "sale"]);
}

#[test]
fn a_row_that_refers_to_an_archived_record_stays_when_its_neighbour_is_written() {
    let mut scene = Scene::new();
    let erp = Erp::in_sqlite(&mut scene);
    posts_with_labels(&scene, &erp, "deleted: is_gone == 1, deactivate: {is_gone: 1}");
    scene.sql("UPDATE label SET is_gone = 1 WHERE name = 'news'");
    assert_eq!(scene.sync(), "erp-labels: 1 deleted");
    scene.sql("INSERT INTO post_label VALUES (7, 8)");
    scene.sync();
    assert_eq!([erp.rows(LABELS), scene.rows(LABELS)], [["news", "old", "sale"]; 2]);
    assert_eq!(scene.sync(), "");
}

#[test]
fn a_label_that_is_deleted_with_its_rows_is_deleted_with_them_elsewhere() {
    on_each_erp(|scene, erp| {
        posts_with_labels(&scene, &erp, "missing: delete");
        scene.sql("DELETE FROM post_label WHERE label_id = 5; DELETE FROM label WHERE id = 5");
        scene.sync();
        assert_eq!(erp.rows(LABELS), ["sale"]);
        assert_eq!(erp.rows("SELECT name FROM label ORDER BY 1"), ["old", "sale"]);
        assert_eq!(scene.sync(), "");
    });
}

#[test]
fn a_wrong_child_table_or_column_is_named_before_anything_is_written() {
    on_each_erp(|scene, erp| {
        one_sale(&scene);
        erp.sql(&[SALE, LINE]);
        for (right, wrong, said) in [
            ("table: line", "table: lines", &["lines", "rows"][..]),
            ("parent: sale_id", "parent: saleid", &["the table `line` has no column `saleid`", "`sale_id`"]),
            ("quantity: qty", "quantity: qtty", &["the table `line` has no column `qtty`"]),
            ("parent: sale_id", "parent: [sale_id, memo]", &["parent", "1 column"]),
        ] {
            deploy(&scene, "", &LINES.replace(right, wrong));
            assert_says(&scene.sync(), said);
            assert_eq!(erp.rows("SELECT count(*) FROM sale"), ["0"]);
        }
    });
}

#[test]
fn a_direct_flow_brings_an_order_with_its_lines_or_not_at_all_and_later_only_what_differs() {
    on_each_erp(|scene, erp| {
        erp.sql(&[SALE, LINE]);
        let order = |id: &str, lines: serde_json::Value| {
            scene.shop.put("orders", json!([{"id": id, "note": format!("of {id}"), "lines": lines}]));
        };
        order("o1", json!([{"sku": "MUG", "n": 2}, {"sku": "CAP", "n": 1}]));
        order("o2", json!([{"sku": "MUG", "n": 1}, {"sku": "PEN", "n": 0}]));
        scene.deploy(
            "connections: {shop: {http: {base_url: '${SHOP}'}}, erp: {sql: {url: '${ERP_DB}'}}}
flows:
  orders:
    from: {connection: shop, get: /orders, items: items}
    to: {connection: erp, table: sale, key_field: number}
    map:
      lines: {rows: {table: line, parent: sale_id}, each: lines, map: {item: sku, qty: n, memo: parent.note}}
    cross_references: [{type: order}]",
        );
        assert_eq!(scene.sync(), "orders: 1 created, 1 failed");
        let lines =
            "SELECT number, item, qty, memo FROM sale LEFT JOIN line ON sale_id = sale.id ORDER BY 1, 2";
        assert_eq!(erp.rows(lines), ["o1|CAP|1|of o1", "o1|MUG|2|of o1"]);
        let cap = erp.rows("SELECT id FROM line WHERE item = 'CAP'");
        order("o1", json!([{"sku": "CAP", "n": 4}]));
        scene.sync();
        assert_eq!(erp.rows(lines), ["o1|CAP|4|of o1"]);
        assert_eq!(erp.rows("SELECT id FROM line"), cap);
        scene.shop.put("orders", json!([{"id": "o1"}]));
        scene.sync();
        assert_eq!(erp.rows(lines), ["o1|CAP|4|of o1"], "an item without the list says nothing of its lines");
    });
}

#[test]
fn an_emptied_child_table_deletes_nothing_until_a_person_confirms_it() {
    on_each_erp(|scene, erp| {
        scene.sql(LEDGER);
        for id in 1..=30 {
            scene.sql(&format!(
                "INSERT INTO sale (id, number) VALUES ({id}, 'S-{id}'); INSERT INTO line (sale, sku, quantity) VALUES ({id}, 'CAP', 1)"
            ));
        }
        erp.sql(&[SALE, LINE]);
        deploy(&scene, "", LINES);
        assert_eq!(scene.sync(), "erp: 30 created");
        erp.sql(&["DELETE FROM line WHERE sale_id <= 12"]);
        assert_eq!(scene.sync(), "ledger: 12 updated");
        erp.sql(&["DELETE FROM line"]);
        for _ in 0..2 {
            assert_says(
                &scene.sync(),
                &["18 of the 18 rows that had child rows for `lines`", "--allow-mass-delete"],
            );
            assert_eq!(ledger_lines(&scene).len(), 18);
        }
        for id in 31..=60 {
            erp.sql(&[
                &format!("INSERT INTO sale (id, number) VALUES ({id}, 'S-{id}')"),
                &format!("INSERT INTO line (sale_id, item, qty) VALUES ({id}, 'CAP', 1)"),
            ]);
        }
        assert_says(&scene.sync(), &["18 of the 18 rows"]);
        assert_says(&scene.sync(), &["18 of the 48 rows"]);
        erp.sql(&["DELETE FROM line"]);
        scene.sync_with(&[], crosstie_flow::Options { allow_mass_delete: true, ..Default::default() });
        assert_eq!(ledger_lines(&scene), [""; 0]);
        assert_is_settled(&scene);
    });
}
