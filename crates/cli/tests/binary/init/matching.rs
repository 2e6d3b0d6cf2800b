//! Both sides have rows. Nothing may be doubled, and no two things may become one.

use super::system::{Kind, Pair};
use crate::support::*;

/// SQLite's SQL for these values, for each `n` from `first` to `last` in that order.
pub fn numbered(table: &str, values: &str, (first, last): (i32, i32)) -> String {
    let step = (last - first).signum();
    format!(
        "with recursive s (n) as (select {first} union all select n + {step} from s where n <> {last})
         insert into {table} select {values} from s;"
    )
}

pub fn both(table: &str, one: &str, two: &str) -> Pair {
    Pair::of_files(&format!("create table t ({table}); {one}"), &format!("create table t ({table}); {two}"))
}

#[test]
fn rows_beyond_the_sample_decide_whether_a_value_is_unique() {
    let rows = |order| numbered("t (name, city)", "'P' || min(n, 1498), 'C' || (n % 7)", order);
    let pair = both("id SERIAL_KEY, name text, city text", &rows((1, 1500)), &rows((1500, 1)));
    assert_says(&pair.connect(), &["matched by name + city"]);
    assert_eq!(pair.agreed(&["select name, city from t"])[0].len(), 1500);
}

#[test]
fn equal_numbers_on_different_things_are_no_match() {
    for (kinds, id) in [((Kind::Sqlite, Kind::Sqlite), "int"), ((Kind::Postgres, Kind::MariaDb), "integer")] {
        let script =
            |rows| format!("create table t (id {id} primary key, email text); insert into t values {rows}");
        let Some(pair) = Pair::new(
            kinds,
            &script("(1, 'a@x'), (2, 'b@x'), (3, 'c@x')"),
            &script("(1, 'b@x'), (2, 'a@x'), (3, 'd@x'), (4, 'e@x')"),
        ) else {
            continue;
        };
        pair.connect();
        assert_eq!(pair.one.rows("select * from t"), ["1|a@x", "2|b@x", "3|c@x", "4|d@x", "5|e@x"]);
        assert_eq!(pair.two.rows("select * from t"), ["1|b@x", "2|a@x", "3|d@x", "4|e@x", "5|c@x"]);
    }
}

#[test]
fn codes_and_uuids_that_each_side_made_up_stay_its_own() {
    let uuid = |last| format!("'3f2b8c1e-0000-4000-8000-00000000000{last}'");
    for ids in [[uuid(1), uuid(2), uuid(3), uuid(4)], ["'C1'", "'C2'", "'C2'", "'C1'"].map(String::from)] {
        let pair = both(
            "code text primary key, name text",
            &format!("insert into t values ({}, 'Ana'), ({}, 'Bo')", ids[0], ids[1]),
            &format!("insert into t values ({}, 'Ana'), ({}, 'Cy')", ids[2], ids[3]),
        );
        pair.connect();
        assert_eq!(pair.agreed(&["select name from t"]), [["Ana", "Bo", "Cy"]]);
        assert_eq!(pair.two.rows(&format!("select name from t where code = {}", ids[2])), ["Ana"]);
    }
}

#[test]
fn namesakes_with_other_emails_are_other_people() {
    let rows = |last| {
        format!("insert into t (name, email) values ('Ana', 'a@x'), ('Bo', null), ('John Smith', '{last}')")
    };
    let pair = both("id SERIAL_KEY, name text, email text", &rows("js@x"), &rows("john@y"));
    pair.connect();
    assert_eq!(
        pair.agreed(&["select name, email from t"]),
        [["Ana|a@x", "Bo|NULL", "John Smith|john@y", "John Smith|js@x"]]
    );
}

#[test]
fn a_row_that_was_edited_on_one_side_is_still_found() {
    let rows = numbered(
        "t (name, street, phone, city)",
        "'N' || (n % 30), 'S' || (n % 31), 'P' || (n % 37), 'C' || n",
        (1, 50),
    );
    let edited = format!(
        "{rows} update t set id = 100 - id where id < 50; update t set city = 'Moved' where city = 'C7';"
    );
    let pair = both("id SERIAL_KEY, name text, street text, phone text, city text", &rows, &edited);
    pair.connect();
    assert_eq!(pair.agreed(&["select name, street, phone, city from t"])[0].len(), 50);
}

#[test]
fn a_table_whose_rows_cannot_be_told_apart_is_left_out_with_its_children() {
    let script = |offset| {
        format!(
            "create table list (id SERIAL_KEY, name text); create table song (id SERIAL_KEY, title text unique, list_id integer references list);
             create table entry (list_id integer not null references list, song_id integer not null references song, primary key (list_id, song_id));
             insert into list values ({offset} + 1, 'Music'), ({offset} + 2, 'Music'), ({offset} + 3, 'Films');
             insert into song values (1, 'Imagine', {offset} + 1); insert into entry values ({offset} + 2, 1);"
        )
    };
    let pair = Pair::of_files(&script(0), &script(50));
    let said = pair.connect();
    assert_says(
        &said,
        &[
            "one.list, two.list: both sides have rows",
            "one.entry, two.entry, one.song.ListId",
            "refers to one.list",
        ],
    );
    assert_eq!(pair.agreed(&["select count(*) from list", "select count(*) from entry"]), [["3"], ["1"]]);

    // A copy that kept its IDs can be matched by them.
    let pair = Pair::of_files(&script(0), &script(0));
    assert!(!pair.connect().contains("Left out"));
    pair.one.run("insert into list (name) values ('Jazz'); insert into entry values (4, 1)");
    pair.two.run("insert into list (name) values ('Folk'); update list set name = 'Pop' where id = 2");
    pair.sync();
    let queries = ["select name from list", "select name from entry join list on id = list_id"];
    assert_eq!(pair.agreed(&queries), [&["Films", "Folk", "Jazz", "Music", "Pop"][..], &["Jazz", "Pop"]]);
}

#[test]
fn a_placeholder_is_a_name_where_it_must_be_and_case_counts_where_a_key_needs_it() {
    let rows = |offset| {
        format!("insert into t values ({offset}, 'Unknown'), ({offset} + 1, 'ab'), ({offset} + 2, 'AB')")
    };
    let pair = both("id SERIAL_KEY, name text unique", &rows(1), &rows(7));
    pair.connect();
    assert_eq!(pair.agreed(&["select name from t"]), [["AB", "Unknown", "ab"]]);
}

#[test]
fn tables_and_columns_with_other_names_are_paired_by_their_values() {
    let pair = Pair::of_files(
        "create table account (id SERIAL_KEY, name text, tax_id text); create table fan (id SERIAL_KEY, name text, nick text, club text);
         insert into account values (1, 'Acme', 'T1'), (2, 'Birch', 'T2'), (3, 'Cedar', 'T3');
         insert into fan values (1, 'Acme', 'x', 'k'), (2, 'Birch', 'y', 'l')",
        "create table debtor (no SERIAL_KEY, title text, vat text); insert into debtor values (8, 'Birch', 'T2'), (9, 'Acme', 'T1')",
    );
    assert_says(&pair.connect(), &["one.account = two.debtor", "one.fan: no other database"]);
    assert_eq!(pair.two.rows("select title, vat from debtor"), ["Acme|T1", "Birch|T2", "Cedar|T3"]);
}

#[test]
fn a_column_that_differs_in_every_linked_row_is_not_overwritten() {
    let rows = |mark| numbered("t (email, note)", &format!("n || '@x', '{mark}' || n"), (1, 12));
    let pair = both("id SERIAL_KEY, name text, email text, note text", &rows("crm"), &rows("erp"));
    assert_says(&pair.connect(), &["one.t.note, two.t.note: the same rows hold other values"]);
    assert_eq!(pair.two.rows("select count(*) from t where note like 'erp%'"), ["12"]);
}

#[test]
fn columns_of_one_name_that_hold_each_systems_own_codes_are_not_overwritten() {
    for (ours, theirs, linked) in [
        (["new", "old"], ["1", "2"], 0),
        (["new", "old"], ["1", "2"], 1),
        (["new", "old"], ["A", "B"], 2),
        (["new", "old"], ["A", "B"], 6),
    ] {
        let rows = |[even, odd]: [&str; 2], first: i32| {
            let values = format!("n || '@x', CASE n % 2 WHEN 0 THEN '{even}' ELSE '{odd}' END");
            numbered("t (email, status)", &values, (first, first + 5))
        };
        let pair = both(
            "id SERIAL_KEY, email text unique, status text not null",
            &rows(ours, 1),
            &rows(theirs, 7 - linked),
        );
        assert_says(&pair.connect(), &["one.t.status, two.t.status: each database has codes of its own"]);
        assert_eq!(
            pair.two.rows("select status from t where email in ('6@x', '12@x') order by id limit 1"),
            [theirs[0]]
        );
    }
}

#[test]
fn required_columns_that_differ_in_every_linked_row_are_not_overwritten_either() {
    let rows = |mark| {
        numbered("t (email, balance, secret)", &format!("n || '@x', n + 0.{mark}, 'h{mark}' || n"), (1, 12))
    };
    let pair = both(
        "id SERIAL_KEY, email text unique, balance real not null, secret text not null",
        &rows(25),
        &rows(75),
    );
    assert_says(&pair.connect(), &["two.t.balance", "two.t.secret"]);
    assert_eq!(pair.two.rows("select balance, secret from t where email = '1@x'"), ["1.75|h751"]);
}

#[test]
fn ordinary_columns_stay_though_a_few_matched_rows_differ_in_them() {
    let pair = both(
        "id SERIAL_KEY, email text unique, phone text, city text, price decimal(6, 2) not null",
        "insert into t values (1, 'a@x', '5550101', 'Oslo', 1.5), (2, 'b@x', '5550102', 'Oslo', 2.5)",
        "insert into t values (1, 'a@x', '555-0101', 'Rome', 3.5), (2, 'c@x', '555-0103', 'Rome', 4.5)",
    );
    pair.connect();
    assert_eq!(pair.two.rows("select phone, city, price from t where email = 'b@x'"), ["5550102|Oslo|2.5"]);
}
