//! Keys and IDs that pass from one row to another within their own table.

use crosstie_hub::{EntryAction, EntryQuery, Paging, RecordAction, view::EntryView};

use proptest::prelude::*;

use crate::{
    keys::{BOTH, DATABASES, PRICES, crm},
    support::{Scene, assert_says, told},
};

/// The same tables in both databases, each a domain with these fields. The ledger's have a `memo` of their own.
fn twin_tables(tables: &[(&str, &str, &str)], rows: &str) -> Scene {
    let (scene, mut domains, mut flows) = (Scene::new(), String::new(), String::new());
    for (name, columns, domain) in tables {
        crm(&scene, &format!("CREATE TABLE {name} ({columns})"));
        scene.sql(&format!("CREATE TABLE {name} (memo TEXT, {columns})"));
        domains += &format!("  {name}: {{{domain}, {BOTH}}}\n");
        for side in ["crm", "ledger"] {
            flows += &format!(
                "  {side}-{name}: {{domain: {name}, with: {{connection: {side}, table: {name}, missing: delete}}}}\n"
            );
        }
    }
    crm(&scene, rows);
    scene.deploy(&format!("{DATABASES}\ndomains:\n{domains}flows:\n{flows}"));
    scene.sync();
    tables.iter().for_each(|(name, ..)| scene.sql(&format!("UPDATE {name} SET memo = 'kept'")));
    scene
}

fn priced_products(rules: &str) -> Scene {
    twin_tables(
        &[
            (
                "product",
                "sku TEXT PRIMARY KEY, name TEXT, place INTEGER UNIQUE",
                &format!("fields: {{sku: text, name: text, place: integer}}{rules}"),
            ),
            (
                "price",
                "list TEXT, sku TEXT REFERENCES product ON UPDATE CASCADE, amount INTEGER, PRIMARY KEY (list, sku)",
                "fields: {list: text, sku: {type: reference, to: product, required: true}, amount: integer}",
            ),
        ],
        "INSERT INTO product VALUES ('MUG', 'Mug', 1), ('CUP', 'Cup', 2);
         INSERT INTO price VALUES ('a', 'MUG', 5), ('b', 'MUG', 5), ('a', 'CUP', 3)",
    )
}

const PRICES_WITH_MEMOS: &str = "SELECT list, sku, amount, memo FROM price ORDER BY 1, 2";

#[test]
fn a_key_that_is_edited_in_its_own_table_goes_on_as_an_update() {
    for rules in ["", ", match: [[sku]]", ", match: [[sku], [name]]"] {
        let scene = priced_products(rules);
        crm(&scene, "UPDATE product SET sku = 'MUG2' WHERE sku = 'MUG'");
        scene.sql("UPDATE product SET name = 'Big mug' WHERE sku = 'MUG'");
        scene.sync();
        assert_eq!(scene.sync(), "");
        assert_eq!(
            scene.rows("SELECT * FROM product ORDER BY place"),
            ["kept|MUG2|Big mug|1", "kept|CUP|Cup|2"]
        );
        assert_eq!(scene.rows_in("crm.db", "SELECT name FROM product WHERE sku = 'MUG2'"), ["Big mug"]);
        assert_eq!(scene.rows(PRICES_WITH_MEMOS), ["a|CUP|3|kept", "a|MUG2|5|kept", "b|MUG2|5|kept"]);
        assert_eq!(scene.disagreements("product"), (0, 0));
    }
}

fn items(text: &str, rows: &str) -> Scene {
    let columns = format!("code TEXT PRIMARY KEY, {text} TEXT, n INTEGER");
    let fields = format!("fields: {{code: text, {text}: text, n: integer}}, match: [[code, {text}]]");
    twin_tables(&[("item", &columns, &fields)], &format!("INSERT INTO item VALUES {rows}"))
}

/// The ID and the cause of each open entry.
fn entries(scene: &Scene, domain: &str) -> Vec<(String, EntryView)> {
    let listed = scene.repo.quarantine().list(domain, &EntryQuery::default(), &Paging::all()).unwrap().items;
    let named = |entry: EntryView| {
        (format!("{} {}", entry.entity["id"].as_str().unwrap(), entry.cause.code()), entry)
    };
    let mut entries = Vec::from_iter(listed.into_iter().map(named));
    entries.sort_by(|one, other| one.0.cmp(&other.0));
    entries
}

fn waiting(scene: &Scene, domain: &str) -> Vec<String> {
    entries(scene, domain).into_iter().map(|(name, _)| name).collect()
}

/// Links the entry of this row to the record whose row in the ledger has the key `to`, or else gives it a new record.
fn settle(scene: &Scene, domain: &str, id: &str, to: Option<&str>) {
    let (_, entry) = entries(scene, domain).into_iter().find(|(_, entry)| entry.entity["id"] == id).unwrap();
    let record = to.map(|key| scene.repo.records(domain).linked("ledger", key).unwrap().id);
    assert!(record.iter().all(|record| entry.candidates.contains(record)), "{entry:?}");
    scene.repo.quarantine().act(&entry.id, &record.map_or(EntryAction::Create, EntryAction::Link)).unwrap();
}

#[test]
fn a_delete_and_a_new_row_are_not_one_row_for_agreeing_in_what_names_nothing() {
    for (why, text, rows, new) in [
        ("a text that may be a status, and no more", "note", "('A', 'x', 5), ('B', 'y', 6)", "('N', 'x', 4)"),
        (
            "a word that other names have",
            "name",
            "('A', 'Item 1', 5), ('B', 'Item 2', 6)",
            "('N', 'Item 9', 5)",
        ),
        ("a first name", "name", "('A', 'John Smith', 5), ('B', 'Bo Smith', 6)", "('N', 'John Baker', 5)"),
        ("a small part of a name", "name", "('A', 'Ada Lee', 5), ('B', 'Bo King', 6)", "('N', 'Cy Lee', 5)"),
    ] {
        let scene = items(text, rows);
        crm(&scene, &format!("DELETE FROM item WHERE code = 'A'; INSERT INTO item VALUES {new}"));
        scene.sync();
        assert_eq!(scene.rows("SELECT code, memo FROM item WHERE code IN ('A', 'N')"), ["N|"], "{why}");
    }
}

#[test]
fn a_new_row_that_is_much_like_a_gone_one_waits_for_a_steward_and_nothing_is_deleted() {
    let eight = (1..8).map(|n| format!(", ('K{n}', 'Thing {n}', 1)")).collect::<String>();
    for (why, text, rows, new) in [
        ("a quantity", "note", "('A', NULL, 5), ('B', NULL, 6)".into(), "('N', NULL, 5)"),
        ("a quantity as text", "note", "('A', '5', 5), ('B', '6', 6)".into(), "('N', '5', 5)"),
        (
            "a text that another row has",
            "note",
            "('A', 'x', 5), ('B', 'x', 6), ('C', 'y', 1), ('D', 'z', 1), ('E', 'w', 1)".into(),
            "('N', 'x', 5)",
        ),
        (
            "a text of a kind that rows share",
            "note",
            "('A', 'NO', 5), ('B', 'UK', 6), ('C', 'UK', 7)".into(),
            "('N', 'NO', 5)",
        ),
        ("the name was edited too", "name", "('A', 'Mug', 5), ('B', 'Cup', 6)".into(), "('N', 'Mug 2', 5)"),
        (
            "another row has the name too",
            "name",
            "('A', 'Mug', 5), ('B', 'Mug', 6)".into(),
            "('N', 'Mug', 5)",
        ),
        ("a plural", "name", "('A', 'Mug', 5), ('B', 'Cup', 6)".into(), "('N', 'Mugs', 5)"),
        (
            "a word between two",
            "name",
            "('A', 'Mug red', 5), ('B', 'Mug', 6), ('C', 'Red', 6)".into(),
            "('N', 'Mug, dark red', 5)",
        ),
        ("another value differs", "name", "('A', 'Mug', 5), ('B', 'Cup', 6)".into(), "('N', 'Mug', 4)"),
        (
            "the text may be a status",
            "note",
            "('A', 'free', 5), ('B', 'taken', 6)".into(),
            "('N', 'free', 5)",
        ),
        (
            "the rows show that the text is a name",
            "note",
            format!("('A', 'Blue mug', 5){eight}"),
            "('N', 'Blue mug XL', 7)",
        ),
    ] {
        for (same_as, expected) in [(Some("A"), "N|kept"), (None, "N|")] {
            let scene = items(text, &rows);
            crm(&scene, &format!("DELETE FROM item WHERE code = 'A'; INSERT INTO item VALUES {new}"));
            for _ in 0..2 {
                scene.sync();
                assert_eq!(waiting(&scene, "item"), ["N unknown_origin"], "{why}");
                assert_eq!(
                    scene.rows("SELECT code, memo FROM item WHERE code IN ('A', 'N')"),
                    ["A|kept"],
                    "{why}"
                );
            }
            settle(&scene, "item", "N", same_as);
            scene.sync();
            assert_eq!(scene.sync(), "", "{why}");
            assert_eq!(
                scene.rows("SELECT code, memo FROM item WHERE code IN ('A', 'N')"),
                [expected],
                "{why}"
            );
            let all = format!("SELECT code, {text}, n FROM item ORDER BY 1");
            assert_eq!(scene.rows(&all), scene.rows_in("crm.db", &all), "{why}");
            assert_eq!(scene.disagreements("item"), (0, 0), "{why}");
        }
    }
}

/// Three lists of the same ten products.
fn amounts(amount: impl Fn(usize) -> usize) -> Scene {
    let rows = Vec::from_iter(
        (0..30).map(|n| format!("('{}', 'S{}', {})", ["a", "b", "c"][n / 10], n % 10, amount(n))),
    );
    twin_tables(
        &[(
            "price",
            "list TEXT, sku TEXT, amount INTEGER, PRIMARY KEY (list, sku)",
            "fields: {list: text, sku: text, amount: integer}",
        )],
        &format!("INSERT INTO price VALUES {}", rows.join(", ")),
    )
}

#[test]
fn a_row_with_no_name_waits_if_it_has_the_values_of_a_gone_one() {
    let edited = "SELECT sku, memo FROM price WHERE sku IN ('S3', 'N') AND list = 'a'";
    for amount in [|n| 100 + n, |n| n % 3] as [fn(usize) -> usize; 2] {
        let scene = amounts(amount);
        crm(&scene, "UPDATE price SET sku = 'N' WHERE sku = 'S3' AND list = 'a'");
        scene.sync();
        assert_eq!(waiting(&scene, "price"), ["a|N unknown_origin"]);
        assert_eq!(scene.rows(edited), ["S3|kept"]);
        settle(&scene, "price", "a|N", Some("a|S3"));
        scene.sync();
        assert_eq!(scene.rows(edited), ["N|kept"]);
    }
}

#[test]
fn a_row_with_no_name_waits_only_if_the_other_system_has_something_to_lose() {
    let notes =
        "CREATE TABLE note (list TEXT, sku TEXT, FOREIGN KEY (list, sku) REFERENCES price ON DELETE CASCADE)";
    for (other_table, waits) in [("", 0), (notes, 1)] {
        let scene = amounts(|n| 100 + n);
        scene.sql(&format!("ALTER TABLE price DROP COLUMN memo; {other_table}"));
        scene.sync();
        crm(&scene, "UPDATE price SET sku = 'N' WHERE sku = 'S3' AND list = 'a'");
        scene.sync();
        assert_eq!(waiting(&scene, "price").len(), waits);
        assert_eq!(scene.rows(PRICES) == scene.rows_in("crm.db", PRICES), waits == 0);
    }
}

#[test]
fn lines_that_move_up_are_edits_and_no_line_is_lost() {
    let scene = twin_tables(
        &[
            ("item", "id INTEGER PRIMARY KEY, name TEXT", "fields: {name: text}"),
            (
                "line",
                "sale TEXT, pos INTEGER, item INTEGER REFERENCES item, qty INTEGER, PRIMARY KEY (sale, pos)",
                "fields: {sale: text, pos: integer, item: {type: reference, to: item}, qty: integer}",
            ),
        ],
        "INSERT INTO item VALUES (1, 'Mug'), (2, 'Cup'), (3, 'Pen');
         INSERT INTO line VALUES ('S', 1, 1, 3), ('S', 2, 2, 5), ('S', 3, 2, 7), ('S', 4, 3, 9)",
    );
    crm(&scene, "DELETE FROM line WHERE pos = 1; UPDATE line SET pos = pos - 1");
    assert_eq!(scene.sync(), "ledger-line: 3 updated, 1 deleted");
    let lines = "SELECT pos, name, qty FROM line JOIN item ON item.id = line.item ORDER BY 1";
    assert_eq!(scene.rows(lines), ["1|Cup|5", "2|Cup|7", "3|Pen|9"]);
}

#[test]
fn a_key_edit_waits_also_beside_unrelated_deletes() {
    let scene = amounts(|n| 100 + n);
    crm(&scene, "UPDATE price SET sku = 'N' WHERE amount = 103; DELETE FROM price WHERE amount > 121");
    assert_eq!(scene.sync(), "ledger-price: 8 deleted");
    assert_eq!(waiting(&scene, "price"), ["a|N unknown_origin"]);
}

#[test]
fn prices_that_are_edited_to_those_of_deleted_rows_do_not_wait() {
    let scene = amounts(|n| 100 + n);
    crm(&scene, "DELETE FROM price WHERE amount = 100; UPDATE price SET amount = amount - 1");
    assert_eq!(scene.sync(), "ledger-price: 29 updated, 1 deleted");
}

#[test]
fn a_last_row_whose_only_field_is_replaced_waits() {
    for (name, waits) in [("sale", true), ("newsletter", false)] {
        let scene = twin_tables(
            &[("tag", "id INTEGER PRIMARY KEY, name TEXT", "fields: {name: text}")],
            "INSERT INTO tag VALUES (1, 'vip'), (2, 'news')",
        );
        crm(&scene, &format!("REPLACE INTO tag VALUES (2, '{name}')"));
        scene.sync();
        assert_eq!(waiting(&scene, "tag"), Vec::from_iter(waits.then_some("2 id_reused")));
    }
}

#[test]
fn a_price_list_that_is_renamed_keeps_its_rows() {
    let scene = amounts(|n| n % 3);
    scene.sql("UPDATE price SET memo = sku");
    crm(&scene, "UPDATE price SET list = 'z' WHERE list = 'a'");
    assert_eq!(scene.sync(), "ledger-price: 10 updated");
    assert_eq!(scene.rows("SELECT count(*) FROM price WHERE list = 'z' AND memo = sku"), ["10"]);
}

#[test]
fn a_rename_that_is_not_certain_deletes_no_row_that_may_have_moved() {
    for edit in ["list = 'z', amount = iif(sku < 'S2', 9, 5) WHERE list = 'a'", "sku = 'T' || sku"] {
        let scene = amounts(|_| 5);
        crm(&scene, &format!("UPDATE price SET {edit}"));
        assert!(!scene.sync().contains("stopped"), "{edit}");
        assert_eq!(scene.rows("SELECT count(*) FROM price WHERE memo = 'kept'"), ["30"], "{edit}");
    }
}

#[test]
fn many_rows_are_not_paired_by_their_amounts_alone() {
    for (edit, waits) in [
        ("list = 'z', amount = amount + 1", 0),
        ("list = 'z', sku = 'T' || sku", 0),
        ("sku = 'T' || sku", 10),
    ] {
        let scene = amounts(|n| 100 + n);
        crm(&scene, &format!("UPDATE price SET {edit} WHERE list = 'a'"));
        assert!(!scene.sync().contains("updated"), "{edit}");
        assert_eq!(waiting(&scene, "price").len(), waits, "{edit}");
    }
}

#[test]
fn each_of_two_new_rows_that_equal_a_gone_one_waits() {
    let scene = items("name", "('A', 'x', 5), ('B', 'y', 6)");
    crm(&scene, "DELETE FROM item WHERE code = 'A'; INSERT INTO item VALUES ('N', 'x', 5), ('O', 'x', 5)");
    scene.sync();
    assert_eq!(waiting(&scene, "item"), ["N unknown_origin", "O unknown_origin"]);
    settle(&scene, "item", "O", Some("A"));
    settle(&scene, "item", "N", None);
    scene.sync();
    assert_eq!(scene.rows("SELECT code, memo FROM item ORDER BY 1"), ["B|kept", "N|", "O|kept"]);
}

#[test]
fn a_row_in_doubt_goes_on_waiting_if_its_key_is_edited_again_or_its_entry_is_deleted() {
    let scene = items("name", "('A', 'Mug', 5), ('B', 'Cup', 6)");
    for key in ["N", "O"] {
        crm(&scene, &format!("UPDATE item SET code = '{key}', name = 'Big mug' WHERE n = 5"));
        scene.sync();
    }
    scene.repo.quarantine().act(&entries(&scene, "item")[0].1.id, &EntryAction::Delete).unwrap();
    scene.sync();
    assert_eq!(waiting(&scene, "item"), ["O unknown_origin"]);
    settle(&scene, "item", "O", Some("A"));
    scene.sync();
    assert_eq!(scene.rows("SELECT code, memo FROM item ORDER BY 1"), ["B|kept", "O|kept"]);
}

#[test]
fn a_time_of_change_that_moves_with_the_key_is_no_difference() {
    let scene = twin_tables(
        &[(
            "item",
            "code TEXT PRIMARY KEY, name TEXT, updated_at TEXT",
            "fields: {code: text, name: text, updated_at: text}",
        )],
        "INSERT INTO item VALUES ('A', 'Mug', '2020-01-01T00:00:00Z')",
    );
    crm(&scene, "UPDATE item SET code = 'N', updated_at = '2021-01-01T00:00:00Z'");
    assert_eq!(scene.sync(), "ledger-item: 1 updated");
}

#[test]
fn children_stay_with_their_own_parents_when_those_pass_on_or_trade_their_keys() {
    let pass_on = "UPDATE product SET sku = 'OLD' WHERE sku = 'MUG'; INSERT INTO product VALUES ('MUG', 'Travel mug', 3)";
    let trade =
        "UPDATE product SET sku = 'X' WHERE sku = 'MUG'; UPDATE product SET sku = 'MUG' WHERE sku = 'CUP';
        UPDATE product SET sku = 'CUP' WHERE sku = 'X'";
    for (edit, decisions, expected) in [
        (
            format!("{pass_on}; INSERT INTO price VALUES ('a', 'MUG', 30)"),
            [("OLD", Some("MUG")), ("MUG", None)],
            "a|CUP|3|CUP a|MUG|30| a|OLD|5|MUG b|OLD|5|MUG",
        ),
        (
            format!("{pass_on}; INSERT INTO price VALUES ('a', 'MUG', 5)"),
            [("MUG", None), ("OLD", Some("MUG"))],
            "a|CUP|3|CUP a|MUG|5| a|OLD|5|MUG b|OLD|5|MUG",
        ),
        (trade.into(), [("CUP", Some("MUG")), ("MUG", Some("CUP"))], "a|CUP|5|MUG a|MUG|3|CUP b|CUP|5|MUG"),
    ] {
        let scene = priced_products("");
        scene.sql("UPDATE price SET memo = sku");
        crm(&scene, &edit);
        scene.sync();
        decisions.into_iter().for_each(|(id, to)| settle(&scene, "product", id, to));
        let run = scene.sync();
        assert!(!run.contains("failed"), "{edit}: {run}");
        assert_eq!(scene.rows(PRICES_WITH_MEMOS).join(" "), expected, "{edit}");
        assert_eq!(
            (scene.sync(), scene.rows(PRICES)),
            (String::new(), scene.rows_in("crm.db", PRICES)),
            "{edit}"
        );
    }
}

#[test]
fn only_the_children_of_a_row_in_doubt_wait() {
    let scene = priced_products("");
    crm(
        &scene,
        "UPDATE product SET sku = 'MUG2', name = 'Mug 2' WHERE sku = 'MUG'; DELETE FROM price WHERE sku = 'CUP'",
    );
    scene.sync();
    assert_eq!(scene.rows(PRICES), ["a|MUG|5", "b|MUG|5"]);
}

#[test]
fn the_last_row_is_judged_by_its_name_and_not_by_what_other_rows_have_too() {
    for (old, new, is_other) in [
        ("'Bo Smith', '4 Mill Street', 'Oslo'", "'Di Jones', '7 King Street', 'Oslo'", true),
        ("'Borg Ltd', '4 Mill Street', 'Rome'", "'Zenith Ltd', '7 King Street', 'Rome'", true),
        ("'Bo Smith', '4 Mill Street', 'Rome'", "'Di Lee', '7 King Street', 'Bern'", true),
        ("'Bo Lee', '4 Mill Street', 'Rome'", "'Di Lee', '7 King Street', 'Bern'", true),
        ("'Bo Smith', '4 Mill Street', 'Rome'", "'Bo Smith', 'Kramgasse 9', 'Bern'", false),
        ("'Bo Smith', '4 Mill Street', 'Rome'", "'Robert Smith', 'Kramgasse 9', 'Bern'", false),
        ("'Bo Smith', '4 Mill Street', 'Rome'", "'Di Jones', '4 Mill Street', 'Rome'", false),
    ] {
        let scene = twin_tables(
            &[(
                "person",
                "id INTEGER PRIMARY KEY, name TEXT, street TEXT, city TEXT",
                "fields: {name: text, street: text, city: text}",
            )],
            &format!("INSERT INTO person VALUES (1, 'Ann Lee', '1 High Street', 'Oslo'), (2, {old})"),
        );
        crm(&scene, &format!("REPLACE INTO person VALUES (2, {new})"));
        scene.sync();
        assert_eq!(waiting(&scene, "person"), Vec::from_iter(is_other.then_some("2 id_reused")), "{new}");
    }
}

#[test]
fn the_delete_goes_on_if_the_row_in_doubt_is_deleted_too() {
    let scene = items("name", "('A', 'Mug', 5), ('B', 'Cup', 6)");
    crm(&scene, "UPDATE item SET code = 'N', name = 'Mug 2' WHERE code = 'A'");
    scene.sync();
    crm(&scene, "DELETE FROM item WHERE code = 'N'");
    scene.sync();
    assert_eq!(scene.rows("SELECT code FROM item"), ["B"]);
    assert_eq!(waiting(&scene, "item"), [""; 0]);
}

#[test]
fn children_and_other_systems_edits_wait_with_a_row_in_doubt_and_then_follow_it() {
    for rules in ["", ", match: [[sku]]"] {
        let scene = priced_products(rules);
        crm(&scene, "UPDATE product SET sku = 'MUG2', name = 'Mug 2' WHERE sku = 'MUG'");
        scene.sql("UPDATE product SET place = 9 WHERE sku = 'MUG'");
        (0..3).for_each(|_| drop(scene.sync()));
        assert_eq!(scene.rows(PRICES_WITH_MEMOS), ["a|CUP|3|kept", "a|MUG|5|kept", "b|MUG|5|kept"]);
        settle(&scene, "product", "MUG2", Some("MUG"));
        scene.sync();
        assert_eq!(scene.sync(), "");
        assert_eq!(scene.rows(PRICES_WITH_MEMOS), ["a|CUP|3|kept", "a|MUG2|5|kept", "b|MUG2|5|kept"]);
        assert_eq!(scene.rows("SELECT * FROM product WHERE sku <> 'CUP'"), ["kept|MUG2|Mug 2|9"]);
        assert_eq!(scene.rows_in("crm.db", "SELECT place FROM product WHERE sku = 'MUG2'"), ["9"]);
    }
}

#[test]
fn a_key_that_passes_to_a_new_thing_does_not_give_it_what_the_old_thing_had() {
    for rules in ["", ", match: [[sku]]", ", match: [[sku, name]]"] {
        let scene = priced_products(rules);
        crm(
            &scene,
            "UPDATE product SET sku = 'OLD' WHERE sku = 'MUG'; INSERT INTO product VALUES ('MUG', 'Pen', 3)",
        );
        for _ in 0..3 {
            scene.sync();
            assert_eq!(waiting(&scene, "product"), ["MUG id_reused", "OLD unknown_origin"], "{rules}");
            assert_eq!(
                scene.rows("SELECT * FROM product ORDER BY place"),
                ["kept|MUG|Mug|1", "kept|CUP|Cup|2"]
            );
            assert_eq!(scene.rows(PRICES_WITH_MEMOS), ["a|CUP|3|kept", "a|MUG|5|kept", "b|MUG|5|kept"]);
        }
        settle(&scene, "product", "OLD", Some("MUG"));
        settle(&scene, "product", "MUG", None);
        scene.sync();
        assert_eq!(scene.sync(), "");
        let products = ["kept|OLD|Mug|1", "kept|CUP|Cup|2", "|MUG|Pen|3"];
        assert_eq!(scene.rows("SELECT * FROM product ORDER BY place"), products, "{rules}");
        assert_eq!(scene.rows(PRICES_WITH_MEMOS), ["a|CUP|3|kept", "a|OLD|5|kept", "b|OLD|5|kept"]);
        assert_eq!(scene.rows(PRICES), scene.rows_in("crm.db", PRICES));
    }
}

#[test]
fn a_row_that_was_only_renamed_and_copied_keeps_its_record_when_a_steward_says_so() {
    let scene = items("name", "('A', 'Mug', 5), ('B', 'Cup', 6)");
    crm(&scene, "UPDATE item SET name = 'Beaker' WHERE code = 'A'; INSERT INTO item VALUES ('N', 'Mug', 5)");
    scene.sync();
    settle(&scene, "item", "A", Some("A"));
    settle(&scene, "item", "N", None);
    scene.sync();
    assert_eq!(
        scene.rows("SELECT code, name, memo FROM item ORDER BY 1"),
        ["A|Beaker|kept", "B|Cup|kept", "N|Mug|"]
    );
}

#[test]
fn a_row_that_takes_the_key_of_a_deleted_one_is_no_edit_of_that() {
    let scene = items("name", "('A', 'Mug', 5), ('B', 'Cup', 6), ('C', 'Pen', 7)");
    scene.sql("UPDATE item SET memo = name");
    crm(&scene, "DELETE FROM item WHERE code = 'A'; UPDATE item SET code = 'A' WHERE code = 'B'");
    scene.sync();
    assert_eq!(waiting(&scene, "item"), ["A id_reused"]);
    assert_eq!(scene.rows("SELECT code, memo FROM item ORDER BY 1"), ["A|Mug", "B|Cup", "C|Pen"]);
    let mug = scene.repo.records("item").linked("ledger", "A").unwrap().id;
    settle(&scene, "item", "A", Some("B"));
    scene.repo.stewardship("item").act(&mug, &RecordAction::EndDate, None).unwrap();
    scene.sync();
    assert_eq!(scene.sync(), "");
    assert_eq!(scene.rows("SELECT code, name, memo FROM item ORDER BY 1"), ["A|Cup|Cup", "C|Pen|Pen"]);
}

#[test]
fn rows_that_trade_their_names_or_share_a_part_of_one_have_only_been_edited() {
    let scene = items("name", "('A', 'Mug', 5), ('B', 'Cup', 6), ('C', 'Pen', 7)");
    crm(
        &scene,
        "UPDATE item SET name = CASE code WHEN 'A' THEN 'Cup' WHEN 'B' THEN 'Mug' ELSE 'Blue pen' END;
         INSERT INTO item VALUES ('N', 'Red pen', 7)",
    );
    assert_eq!(scene.sync(), "ledger-item: 1 created, 3 updated");
}

#[test]
fn an_incremental_read_and_a_flow_with_merges_follow_an_edited_key_too() {
    for with in ["since: {field: changed}", "merged_into: survivor"] {
        let scene = Scene::new();
        crm(
            &scene,
            "CREATE TABLE item (code TEXT PRIMARY KEY, name TEXT, changed TEXT, survivor TEXT);
             INSERT INTO item (code, name, changed) VALUES ('A', 'Mug', '2020-01-01T00:00:00Z'),
                ('B', 'Cup', '2020-01-01T00:00:00Z'), ('C', 'Pen', '2020-01-01T00:00:00Z'), ('D', 'Cap', '2020-02-01T00:00:00Z')",
        );
        scene.sql("CREATE TABLE item (code TEXT PRIMARY KEY, name TEXT, memo TEXT)");
        scene.deploy(&format!(
            "{DATABASES}
domains: {{item: {{fields: {{code: text, name: text}}, {BOTH}}}}}
flows:
  crm: {{domain: item, with: {{connection: crm, table: item, missing: delete, {with}}}}}
  ledger: {{domain: item, with: {{connection: ledger, table: item, missing: delete}}}}"
        ));
        scene.sync();
        scene.sql("UPDATE item SET memo = name");
        crm(
            &scene,
            "UPDATE item SET code = 'A2', changed = '2020-03-01T00:00:00Z' WHERE code = 'A';
             UPDATE item SET code = 'B2', name = 'Big cup', changed = '2020-03-01T00:00:00Z' WHERE code = 'B';
             INSERT INTO item (code, name, changed) VALUES ('C2', 'Pen', '2020-03-01T00:00:00Z')",
        );
        scene.sync();
        assert_eq!(waiting(&scene, "item"), ["B2 unknown_origin"], "{with}");
        settle(&scene, "item", "B2", Some("B"));
        scene.sync();
        let expected = ["A2|Mug", "B2|Cup", "C|Pen", "C2|", "D|Cap"];
        assert_eq!(scene.rows("SELECT code, memo FROM item ORDER BY 1"), expected, "{with}");
        scene.wait_minutes(2 * 24 * 60);
        assert_eq!(scene.sync(), "", "{with}");
    }
}

#[test]
fn a_table_that_reuses_its_last_id_does_not_turn_one_thing_into_another() {
    let replace =
        "DELETE FROM person WHERE id = 2; INSERT INTO person (email, name) VALUES ('cy@x.io', 'Cy')";
    let rename = "UPDATE person SET email = 'king@x.io', name = 'Bo King' WHERE id = 2";
    let rewrite = "UPDATE person SET email = 'cy@x.io', name = 'Cy' WHERE id = 2";
    for rules in ["", ", match: [[email]]"] {
        for (id, edit, name) in
            [("", replace, "Bo"), ("", rename, "Bo King"), ("AUTOINCREMENT", rewrite, "Cy")]
        {
            let scene = twin_tables(
                &[(
                    "person",
                    &format!("id INTEGER PRIMARY KEY {id}, email TEXT, name TEXT"),
                    &format!("fields: {{email: text, name: text}}{rules}"),
                )],
                "INSERT INTO person (email, name) VALUES ('ada@x.io', 'Ada'), ('bo@x.io', 'Bo')",
            );
            crm(&scene, edit);
            scene.sync();
            assert_eq!(
                scene.rows("SELECT name, memo FROM person WHERE id > 1"),
                [format!("{name}|kept")],
                "{edit}"
            );
            assert_eq!(waiting(&scene, "person"), Vec::from_iter((edit == replace).then_some("2 id_reused")));
        }
    }
}

#[test]
fn rows_that_trade_a_match_key_and_keep_the_rest_have_only_been_edited() {
    let people = (3..1500).map(|n| format!(", ({n}, 'p{n}@x', 'P {n}')")).collect::<String>();
    for other in [2, 1499] {
        let scene = twin_tables(
            &[(
                "person",
                "id INTEGER PRIMARY KEY AUTOINCREMENT, email TEXT UNIQUE, name TEXT",
                "fields: {email: text, name: text}, match: [[email]]",
            )],
            &format!("INSERT INTO person VALUES (1, 'p1@x', 'P 1'), (2, 'p2@x', 'P 2'){people}"),
        );
        crm(
            &scene,
            &format!(
                "UPDATE person SET email = NULL WHERE id = 1; UPDATE person SET email = 'p1@x' WHERE id = {other};
                 UPDATE person SET email = 'p{other}@x' WHERE id = 1"
            ),
        );
        assert_eq!(scene.sync(), "ledger-person: 2 updated");
        assert_eq!(scene.rows("SELECT name FROM person WHERE email = 'p1@x'"), [format!("P {other}")]);
        assert_eq!(scene.sync(), "");
    }
}

fn sync_each(scene: &Scene, flows: &[&str]) {
    flows.iter().for_each(|flow| drop(scene.sync_with(&[flow], Default::default())));
}

#[test]
fn children_that_moved_with_a_parents_key_follow_it_even_if_only_their_own_flows_run() {
    for edit in ["", "UPDATE price SET amount = 6 WHERE list = 'b'"] {
        let scene = priced_products("");
        crm(&scene, "UPDATE product SET sku = 'MUG2' WHERE sku = 'MUG'");
        scene.sql(edit);
        sync_each(&scene, &["crm-price", "ledger-price", "crm-price", "ledger-price"]);
        assert_eq!(scene.rows("SELECT sku FROM price ORDER BY 1"), ["CUP", "MUG", "MUG"], "{edit}");
        sync_each(&scene, &["crm-product", "ledger-product", "crm-price", "ledger-price"]);
        assert_eq!(scene.sync(), "");
        let last = format!("b|MUG2|{}|kept", if edit.is_empty() { 5 } else { 6 });
        assert_eq!(scene.rows(PRICES_WITH_MEMOS), ["a|CUP|3|kept", "a|MUG2|5|kept", &last]);
        assert_eq!(scene.rows(PRICES), scene.rows_in("crm.db", PRICES));
    }
}

#[test]
fn a_child_that_is_given_another_parent_is_a_new_row() {
    for parent in ["INSERT INTO product VALUES ('PEN', 'Pen', 3)", ""] {
        let scene = priced_products("");
        let edit = "UPDATE price SET sku = 'PEN' WHERE list = 'b'";
        scene.sql_in("crm.db", &format!("PRAGMA foreign_keys = OFF; {edit}; {parent}"));
        sync_each(&scene, &["crm-price", "ledger-price"]);
        scene.sync();
        let expected = Vec::from_iter((!parent.is_empty()).then_some("PEN|"));
        assert_eq!(scene.rows("SELECT sku, memo FROM price WHERE list = 'b'"), expected);
    }
}

fn stocked_variants() -> Scene {
    const CASCADE: &str = "ON UPDATE CASCADE ON DELETE CASCADE";
    let scene = Scene::new();
    let tables = format!(
        "CREATE TABLE product ($sku TEXT PRIMARY KEY, name TEXT, cost INTEGER);
         CREATE TABLE variant ($sku TEXT REFERENCES product {CASCADE}, size TEXT, weight INTEGER, PRIMARY KEY (sku, size));
         CREATE TABLE stock ($sku TEXT, size TEXT, site TEXT, count INTEGER, PRIMARY KEY (sku, size, site),
            FOREIGN KEY (sku, size) REFERENCES variant {CASCADE})"
    );
    crm(&scene, &tables.replace('$', ""));
    scene.sql(&tables.replace('$', "memo TEXT, "));
    crm(
        &scene,
        "INSERT INTO product VALUES ('MUG', 'Mug', 5), ('PEN', 'Pen', 2), ('CAP', 'Cap', 9);
         INSERT INTO variant VALUES ('MUG', 'S', 1), ('MUG', 'L', 2), ('PEN', 'S', 3), ('CAP', 'S', 4);
         INSERT INTO stock VALUES ('MUG', 'S', 'n', 10), ('MUG', 'L', 'n', 20), ('PEN', 'S', 'n', 30), ('CAP', 'S', 'n', 40)",
    );
    let flows = ["crm", "ledger"].map(|side| {
        let with = |table| format!("domain: {table}, with: {{connection: {side}, table: {table}, missing: delete}}");
        format!(
            "  {side}-product: {{{}}}\n  {side}-variant: {{{}}}\n  {side}-stock: {{{}, fields: {{'*': same, variant: {{field: [sku, size]}}}}}}\n",
            with("product"), with("variant"), with("stock")
        )
    });
    scene.deploy(&format!(
        "{DATABASES}
domains:
  product: {{fields: {{sku: text, name: text, cost: integer}}, {BOTH}}}
  variant: {{fields: {{sku: {{type: reference, to: product, required: true}}, size: text, weight: integer}}, {BOTH}}}
  stock: {{fields: {{variant: {{type: reference, to: variant, required: true}}, site: text, count: integer}}, {BOTH}}}
flows:\n{}",
        flows.concat()
    ));
    scene.sync();
    scene.sql("UPDATE variant SET memo = weight; UPDATE stock SET memo = count");
    scene
}

/// However the flows are run while a steward settles one entry after the other, no row is mixed up with another.
#[test]
fn every_level_of_children_stays_with_its_parent_while_that_is_in_doubt() {
    let trade =
        "UPDATE product SET sku = 'X' WHERE sku = 'MUG'; UPDATE product SET sku = 'MUG' WHERE sku = 'PEN';
        UPDATE product SET sku = 'PEN' WHERE sku = 'X'";
    let pass_on =
        "UPDATE product SET sku = 'OLD' WHERE sku = 'MUG'; INSERT INTO product VALUES ('MUG', 'Stapler', 3);
        INSERT INTO variant VALUES ('MUG', 'S', 7); INSERT INTO stock VALUES ('MUG', 'S', 'n', 70)";
    for (edit, decisions) in [
        (trade, [("PEN", Some("MUG")), ("MUG", Some("PEN"))]),
        (pass_on, [("OLD", Some("MUG")), ("MUG", None)]),
        (pass_on, [("MUG", None), ("OLD", Some("MUG"))]),
    ] {
        for flows in [&[][..], &["crm-stock"], &["crm-variant", "ledger-stock"]] {
            let (scene, case) = (stocked_variants(), format!("{decisions:?} with {flows:?}"));
            crm(&scene, &format!("{edit}; UPDATE stock SET count = 41 WHERE sku = 'CAP'"));
            scene.sql("PRAGMA foreign_keys = ON; DELETE FROM variant WHERE weight = 2; UPDATE stock SET count = 11 WHERE count = 10");
            for (id, to) in decisions {
                scene.sync_with(flows, Default::default());
                settle(&scene, "product", id, to);
            }
            scene.sync_with(flows, Default::default());
            scene.sync();
            assert_eq!((scene.sync(), waiting(&scene, "variant")), (String::new(), vec![]), "{case}");
            let stock =
                "SELECT name, weight, count FROM product NATURAL JOIN variant NATURAL JOIN stock ORDER BY 2";
            let mut expected = vec!["Mug|1|11", "Pen|3|30", "Cap|4|41"];
            expected.extend((edit == pass_on).then_some("Stapler|7|70"));
            assert_eq!(scene.rows_in("crm.db", stock), expected, "{case}");
            let with_memos = "SELECT name, weight, count FROM product JOIN variant USING (sku) JOIN stock USING (sku, size)
                WHERE variant.memo IS nullif(weight, 7) || '' AND stock.memo IS nullif(count / 10 * 10, 70) || '' ORDER BY 2";
            assert_eq!(scene.rows(with_memos), expected, "{case}");
        }
    }
}

#[test]
fn a_new_parents_child_is_not_taken_for_the_deleted_child_of_the_parent_that_had_its_key() {
    let scene = stocked_variants();
    crm(
        &scene,
        "DELETE FROM variant WHERE weight = 1; UPDATE product SET sku = 'OLD' WHERE sku = 'MUG';
         INSERT INTO product VALUES ('MUG', 'Stapler', 3); INSERT INTO variant VALUES ('MUG', 'S', 7);
         INSERT INTO stock VALUES ('MUG', 'S', 'n', 70)",
    );
    let stock = "SELECT sku, size, count FROM stock ORDER BY 1, 2";
    let expected = scene.rows_in("crm.db", stock);
    assert_says(&scene.sync(), &["crm-variant", "may have passed from one row to another"]);
    settle(&scene, "product", "OLD", Some("MUG"));
    settle(&scene, "product", "MUG", None);
    scene.sync();
    assert_eq!(scene.sync(), "");
    assert_eq!([scene.rows(stock), scene.rows_in("crm.db", stock)], [expected.clone(), expected]);
    assert_eq!(
        scene.rows("SELECT sku, size, memo FROM variant ORDER BY 1, 2"),
        ["CAP|S|4", "MUG|S|", "OLD|L|2", "PEN|S|3"]
    );
}

#[test]
fn a_child_that_is_deleted_as_its_parent_trades_its_key_is_the_one_that_goes_elsewhere() {
    let scene = stocked_variants();
    crm(
        &scene,
        "DELETE FROM variant WHERE weight = 1; UPDATE product SET sku = 'X' WHERE sku = 'MUG';
         UPDATE product SET sku = 'MUG' WHERE sku = 'PEN'; UPDATE product SET sku = 'PEN' WHERE sku = 'X'",
    );
    scene.sync();
    settle(&scene, "product", "PEN", Some("MUG"));
    settle(&scene, "product", "MUG", Some("PEN"));
    scene.sync();
    assert_eq!(scene.sync(), "");
    assert_eq!(
        scene.rows("SELECT sku, weight, memo FROM variant ORDER BY 1"),
        ["CAP|4|4", "MUG|3|3", "PEN|2|2"]
    );
    assert_eq!(
        scene.rows("SELECT sku, count, memo FROM stock ORDER BY 1"),
        ["CAP|40|40", "MUG|30|30", "PEN|20|20"]
    );
}

#[test]
fn a_child_that_is_deleted_after_the_hub_has_traded_its_parents_key_is_the_one_that_goes() {
    let scene = priced_products("");
    crm(
        &scene,
        "UPDATE product SET sku = 'X' WHERE place = 1; UPDATE product SET sku = 'MUG' WHERE place = 2; UPDATE product SET sku = 'CUP' WHERE place = 1",
    );
    scene.sync();
    settle(&scene, "product", "CUP", Some("MUG"));
    settle(&scene, "product", "MUG", Some("CUP"));
    sync_each(&scene, &["ledger-product"]);
    scene.sql("DELETE FROM price WHERE amount = 3");
    scene.sync();
    assert_eq!(scene.sync(), "");
    assert_eq!([scene.rows(PRICES), scene.rows_in("crm.db", PRICES)], [["a|CUP|5", "b|CUP|5"]; 2]);
}

#[test]
fn children_with_ids_of_their_own_stay_with_parents_that_trade_their_keys() {
    let scene = twin_tables(
        &[
            (
                "product",
                "sku TEXT PRIMARY KEY, name TEXT, cost INTEGER",
                "fields: {sku: text, name: text, cost: integer}",
            ),
            (
                "part",
                "id INTEGER PRIMARY KEY AUTOINCREMENT, sku TEXT REFERENCES product ON UPDATE CASCADE, size TEXT",
                "fields: {sku: {type: reference, to: product}, size: text}",
            ),
        ],
        "INSERT INTO product VALUES ('MUG', 'Mug', 1), ('PEN', 'Pen', 2); INSERT INTO part VALUES (1, 'MUG', 'S'), (2, 'PEN', 'XL')",
    );
    crm(
        &scene,
        "UPDATE product SET sku = 'X' WHERE cost = 1; UPDATE product SET sku = 'MUG' WHERE cost = 2; UPDATE product SET sku = 'PEN' WHERE cost = 1",
    );
    crm(&scene, "ALTER TABLE product RENAME COLUMN cost TO price");
    let run = told(&scene.sync_with(&["crm-part", "ledger-part"], Default::default()));
    assert_says(&run, &["it waits until `crm-product` has been read"]);
    assert_eq!(scene.rows("SELECT sku, size FROM part"), ["MUG|S", "PEN|XL"]);
    crm(&scene, "ALTER TABLE product RENAME COLUMN price TO cost");
    sync_each(&scene, &["crm-part", "ledger-part"]);
    settle(&scene, "product", "PEN", Some("MUG"));
    settle(&scene, "product", "MUG", Some("PEN"));
    scene.sync();
    let parts = "SELECT sku, name, size FROM part JOIN product USING (sku) ORDER BY 1";
    assert_eq!([scene.rows(parts), scene.rows_in("crm.db", parts)], [["MUG|Pen|XL", "PEN|Mug|S"]; 2]);
    assert_eq!((scene.sync(), scene.disagreements("part")), (String::new(), (0, 0)));
}

/// Each thing has a word of its own in its name, which its row in the ledger has as its memo. Users move keys among the
/// things, and a steward who knows the truth settles whatever waits.
#[test]
fn what_only_the_ledger_has_stays_with_its_thing_however_keys_are_passed_around() {
    const WORDS: [&str; 8] = ["mug", "cup", "pen", "cap", "hat", "jar", "box", "tin"];
    crosstie_testkit::for_all(60, prop::collection::vec((0..5_u8, 0..8_usize, 0..6_u8), 1..8), |steps| {
        let scene = items("name", "('K0', 'mug', 0), ('K1', 'cup', 1), ('K2', 'pen', 2), ('K3', 'cap', 3)");
        scene.sql("UPDATE item SET memo = name");
        let record =
            |thing: usize| scene.repo.records("item").linked("ledger", &format!("K{thing}")).unwrap().id;
        let records = [0, 1, 2, 3].map(record);
        for (op, thing, key) in steps {
            let (word, own) = (WORDS[thing], format!("name LIKE '{}%'", WORDS[thing]));
            let step = match op {
                0 if thing > 3 => format!(
                    "INSERT OR IGNORE INTO item SELECT 'K{key}', '{word}', {thing} WHERE NOT EXISTS (SELECT 1 FROM item WHERE {own})"
                ),
                // The first thing stays, since a read of an empty table stops its flow.
                1 if thing > 0 => format!("DELETE FROM item WHERE {own}"),
                2 => format!(
                    "UPDATE item SET name = '{word} xl' WHERE {own} AND code NOT IN ('K0', 'K1', 'K2', 'K3')"
                ),
                _ => format!("UPDATE OR IGNORE item SET code = 'K{key}' WHERE {own}"),
            };
            crm(&scene, &step);
        }
        let holder =
            |key: &str| scene.rows_in("crm.db", &format!("SELECT n FROM item WHERE code = '{key}'")).concat();
        let is_there = |thing: usize| {
            !scene.rows_in("crm.db", &format!("SELECT 1 FROM item WHERE n = {thing}")).is_empty()
        };
        // Nothing tells an edit from a new thing under the key of a deleted one.
        if (0..4).any(|thing| !is_there(thing) && holder(&format!("K{thing}")).as_str() > "3") {
            return;
        }
        scene.sync();
        for (_, entry) in entries(&scene, "item") {
            let thing: usize = holder(entry.entity["id"].as_str().unwrap()).parse().unwrap();
            let action = records.get(thing).cloned().map_or(EntryAction::Create, EntryAction::Link);
            scene.repo.quarantine().act(&entry.id, &action).unwrap();
        }
        for record in (0..4).filter(|&thing| !is_there(thing)).map(|thing| &records[thing]) {
            if !scene.repo.records("item").get(record, None).unwrap().end_dated {
                scene.repo.stewardship("item").act(record, &RecordAction::EndDate, None).unwrap();
            }
        }
        scene.sync();
        assert_eq!((scene.sync(), waiting(&scene, "item")), (String::new(), vec![]));
        let expected = "SELECT code, name, iif(n < 4, substr(name, 1, 3), NULL) FROM item ORDER BY 1";
        assert_eq!(
            scene.rows("SELECT code, name, memo FROM item ORDER BY 1"),
            scene.rows_in("crm.db", expected)
        );
    });
}
