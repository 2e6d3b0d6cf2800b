//! Keys of several columns, and updates that change a key.

use crosstie_connect::{Change, Connector, Fault, Write, Written};
use serde_json::{Value as Json, json};

use crate::{
    sql::{Product::*, on, on_each_database},
    support::{assert_says, read, write},
};

fn make(connector: &dyn Connector, change: Change, payload: Json) -> Result<Written, Fault> {
    connector.write(&[&write(change, "k", payload)]).remove(0)
}

fn amounts(connector: &dyn Connector, ids: &[&str]) -> Vec<Option<i64>> {
    let asked: Vec<_> = ids.iter().map(|id| Write::for_reading(&(*id).into())).collect();
    let rows = connector.get(&asked.iter().collect::<Vec<_>>());
    rows.into_iter().map(|row| row.unwrap()?.fields["n"].as_i64()).collect()
}

#[test]
fn the_primary_key_is_the_default_and_its_parts_come_in_its_order() {
    on_each_database(|database| {
        database.execute(
            "CREATE TABLE price (sku VARCHAR(9), n INTEGER, firm INTEGER, PRIMARY KEY (firm, sku));
             CREATE TABLE thing (thing_no SERIAL_KEY, n INTEGER);
             INSERT INTO price VALUES ('a|b', 1, 7), (' c ', 2, 7), ('', 3, 7), ('a|b', 4, 8)",
        );
        let prices = database.open_for("table: price", &["id", "n"]).unwrap();
        let mut ids: Vec<_> = read(&*prices).unwrap().iter().map(|row| row["id"].to_string()).collect();
        ids.sort();
        assert_eq!(
            json!(ids).to_string(),
            json!([r#""7|""#, r#""7|a\\|b""#, r#""7|c""#, r#""8|a\\|b""#]).to_string()
        );
        let asked = [r"7|a\|b", "7|c", "7|", r"7|A\|B", "7", "x|c", "8|c"];
        assert_eq!(amounts(&*prices, &asked), [Some(1), Some(2), Some(3), None, None, None, None]);
        assert_eq!(
            make(&*prices, Change::Update("7|c".into()), json!({"n": 5})).unwrap().id.unwrap().as_str(),
            "7|c"
        );
        make(&*prices, Change::Delete(r"8|a\|b".into()), Json::Null).unwrap();
        let made = make(&*prices, Change::Create, json!({"firm": "9", "sku": "d", "n": 6})).unwrap();
        assert_eq!(made.id.unwrap().as_str(), "9|d");
        assert_eq!(
            amounts(&*prices, &[r"7|a\|b", "7|c", r"8|a\|b", "9|d"]),
            [Some(1), Some(5), None, Some(6)]
        );

        let things = database.open_for("table: thing", &["id", "n"]).unwrap();
        assert_eq!(make(&*things, Change::Create, json!({"n": 6})).unwrap().id.unwrap().as_str(), "1");
        assert_eq!(amounts(&*things, &["1", "2"]), [Some(6), None]);
    });
}

#[test]
fn many_keys_are_found_in_one_set() {
    on_each_database(|database| {
        let rows = Vec::from_iter((0..900).map(|n| format!("({}, 'k{}', {n})", n / 30, n % 30)));
        database.execute(&format!(
            "CREATE TABLE pair (a INTEGER, b VARCHAR(9), n INTEGER, PRIMARY KEY (a, b)); INSERT INTO pair VALUES {}",
            rows.join(",")
        ));
        let ids = Vec::from_iter((0..1000).map(|n| format!("{}|k{}", n / 30, n % 30)));
        let found = amounts(
            &*database.open("table: pair, id: [a, b]"),
            &Vec::from_iter(ids.iter().map(String::as_str)),
        );
        assert_eq!(found, Vec::from_iter((0..1000).map(|n| (n < 900).then_some(n))));
    });
}

#[test]
fn an_update_of_a_part_gives_the_id_that_a_read_will_show() {
    let cases = [
        (&[Sqlite, Postgres, MySql][..], "CHAR(9)", "'a'", json!("b")),
        (&[Sqlite, Postgres, MySql], "DECIMAL(9, 2)", "1.25", json!("2.5")),
        (&[Sqlite, Postgres, MySql], "DATE", "'2025-01-01'", json!("2025-02-01")),
        (&[Sqlite, Postgres, MySql], "LOCAL_TIME", "'2025-01-01 10:00:00'", json!("2025-02-01T10:00:00Z")),
        (&[Sqlite, Postgres, MySql], "BOOLEAN", "false", json!(true)),
        (&[Postgres], "TIMESTAMPTZ", "'2025-01-01 10:00:00+02'", json!("2025-02-01T10:00:00Z")),
        (&[MySql], "TIMESTAMP", "'2025-01-01 10:00:00'", json!("2025-02-01T10:00:00Z")),
    ];
    for (products, kind, old, new) in cases {
        on(products, |database| {
            println!("{kind}");
            database.execute(&format!(
                "CREATE TABLE thing (firm INTEGER, part {kind}, n INTEGER, PRIMARY KEY (firm, part));
                 INSERT INTO thing VALUES (7, {old}, 1)"
            ));
            let things = database.open("table: thing");
            let id = || read(&*things).unwrap()[0]["id"].as_str().unwrap().to_owned();
            let (before, update) = (id(), write(Change::Update(id().into()), "k", json!({"part": new})));
            let foretold = things.id_after(&update).unwrap();
            assert_eq!(things.write(&[&update]).remove(0).unwrap().id.unwrap().as_str(), id());
            assert_eq!(amounts(&*things, &[&before, &foretold, &id()]), [None, Some(1), Some(1)]);
            let made = make(&*things, Change::Create, json!({"firm": 8, "part": new, "n": 2})).unwrap();
            assert_eq!(made.id.unwrap().as_str(), id().replacen('7', "8", 1));
        });
    }
}

#[test]
fn a_key_that_no_index_guards_is_never_given_to_two_rows() {
    on_each_database(|database| {
        database.execute(
            "CREATE TABLE pair (a INTEGER, b VARCHAR(9)); INSERT INTO pair VALUES (1, 'x'), (1, 'y')",
        );
        let pairs = database.open("table: pair, id: [a, b]");
        assert_says(
            make(&*pairs, Change::Update("1|x".into()), json!({"b": "y"})),
            &["`1|y`", "another row"],
        );
        assert_says(make(&*pairs, Change::Create, json!({"a": 1, "b": "y"})), &["2 rows", "`1|y`"]);
        database.execute("INSERT INTO pair VALUES (1, 'x ')");
        assert_says(database.try_open("table: pair, id: [a, b]").map(drop), &["2 rows", "`1|x`", "`a`, `b`"]);
        assert_says(database.try_open("table: pair, id: [a, c]").map(drop), &["no column `c`"]);
    });
}
