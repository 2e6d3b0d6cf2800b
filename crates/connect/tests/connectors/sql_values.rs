//! A value is stored as that value or refused, and times mean the same on both sides.

use std::{ops::ControlFlow, time::SystemTime};

use crosstie_connect::{Change, Connector, Fault};
use crosstie_model::Moment;
use mysql::prelude::Queryable;
use serde_json::{Value as Json, json};

use crate::{
    sql::{Database, Product::*, on},
    support::{read, write},
};

const PARIS: &str = "timezone: Europe/Paris";

/// What the column `v` holds after a create, or None if that was refused and left no row.
fn stored(connector: &dyn Connector, value: &Json) -> Option<Json> {
    let before = read(connector).unwrap().len();
    let result = connector.write(&[&write(Change::Create, "k", json!({"v": value}))]).remove(0);
    println!("{value}: {result:?}");
    assert_eq!(read(connector).unwrap().len(), before + usize::from(result.is_ok()));
    assert!(matches!(result, Ok(_) | Err(Fault::Refused(_))));
    result.ok().map(|written| written.answer["v"].clone())
}

#[test]
fn a_value_is_stored_as_it_is_or_refused() {
    let servers = &[Postgres, MySql][..];
    // Each case has what is sent and what is then held, and what is refused.
    let cases = [
        (
            servers,
            "INTEGER",
            r#"[["12", 12], [2.0, 2], [true, 1]]"#,
            r#"[1.5, "1.5", "007", "+49", "12 kg", 1e12]"#,
        ),
        (servers, "DECIMAL(6, 2)", r#"[["1.5", 1.50], [0.30000000000000004, 0.30]]"#, "[1.005, 12345]"),
        (servers, "FLOAT4", "[[0.5, 0.5]]", "[16777217]"),
        (servers, "DOUBLE PRECISION", "[[0.1, 0.1]]", "[9007199254740993]"),
        (servers, "VARCHAR(3)", r#"[[12, "12"]]"#, r#"["abcd"]"#),
        (
            servers,
            "DATE",
            r#"[["2025-02-02T23:00:00Z", "2025-02-03"], ["2025-02-03T00:00:00-05:00", "2025-02-03"], ["2025-02-03", "2025-02-03"]]"#,
            r#"["2025-02-03T10:00:00Z", "2025-02-30"]"#,
        ),
        (servers, "LOCAL_TIME", r#"[["2025-07-01T10:00:00Z", "2025-07-01T12:00:00"]]"#, r#"["soon"]"#),
        (&[MySql], "BIT(8)", r#"[[5, 5], ["5", 5], [true, 1]]"#, r#"[256, -1, "x"]"#),
        (&[MySql], "ENUM('a', '7')", r#"[[7, "7"]]"#, r#"[1, "1", "b"]"#),
        (&[MySql], "BINARY(2)", r#"[["AP8=", "AP8="]]"#, r#"["AA==", "not base64"]"#),
        (&[MySql], "VARCHAR(9) CHARACTER SET latin1", r#"[["é", "é"]]"#, r#"["東"]"#),
        (
            &[MySql],
            "TIMESTAMP(3) NULL",
            r#"[["2025-07-01T10:00:00.5Z", "2025-07-01T10:00:00.500000Z"]]"#,
            r#"["1950-01-01T00:00:00Z"]"#,
        ),
        (&[Postgres], "BIT(1)", r#"[[true, "1"], [0, "0"]]"#, "[2]"),
        (&[Postgres], "BIT(3)", r#"[["101", "101"]]"#, "[101, 5]"),
        (&[Postgres], "BYTEA", r#"[["\\x00ff", "\\x00ff"]]"#, r#"["AP8="]"#),
        (
            &[Postgres],
            "JSONB",
            r#"[["{\"a\":1}", {"a": 1}], [[1], [1]], ["12", "12"], ["{oops", "{oops"]]"#,
            "[]",
        ),
        (
            &[Sqlite],
            "NUMERIC",
            r#"[["12.50", 12.5], ["n/a", "n/a"]]"#,
            r#"["01234", "12E3", 12345678901234567890123]"#,
        ),
        (&[Sqlite], "TEXT", r#"[[0.30000000000000004, "0.30000000000000004"], ["007", "007"]]"#, "[]"),
    ];
    for (products, kind, kept, refused) in cases {
        on(products, |database| {
            database.execute(&format!("CREATE TABLE thing (id SERIAL_KEY, v {kind})"));
            let connector = &*database.try_open_as("table: thing", PARIS).unwrap();
            for (sent, held) in serde_json::from_str::<Vec<(Json, Json)>>(kept).unwrap() {
                assert_eq!(stored(connector, &sent), Some(held), "{kind}");
            }
            for sent in serde_json::from_str::<Vec<Json>>(refused).unwrap() {
                assert_eq!(stored(connector, &sent), None, "{kind}");
            }
        });
    }
}

/// A MariaDB server of the test's own, since these settings are for all its sessions.
fn on_a_mariadb_with(settings: &str, test: impl Fn(&Database)) {
    let Some(server) = crosstie_testkit::Server::launch_mariadb(&[]) else { return };
    let database = Database::on(Some(&server));
    database.execute(&format!("SET GLOBAL {settings}"));
    test(&database);
}

#[test]
fn a_mariadb_that_is_not_strict_and_not_in_utc_stores_no_other_value() {
    on_a_mariadb_with("sql_mode = '', time_zone = '+07:00', autocommit = 0", |database| {
        for key in ["SERIAL_KEY", "CHAR(36) PRIMARY KEY DEFAULT (UUID())"] {
            for (kind, value) in [
                ("VARCHAR(3)", json!("abcd")),
                ("TINYINT", json!(300)),
                ("INTEGER", json!("12 kg")),
                ("DATE", json!("soon")),
                ("ENUM('a')", json!("b")),
                ("TIMESTAMP NULL", json!("1950-01-01T00:00:00Z")),
            ] {
                database.execute(&format!("CREATE OR REPLACE TABLE thing (id {key}, v {kind})"));
                assert_eq!(stored(&*database.open("table: thing"), &value), None, "{kind}");
            }
        }
        database.execute(
            "CREATE OR REPLACE TABLE thing (id SERIAL_KEY, v TIMESTAMP NULL, zone TEXT DEFAULT (TIMEDIFF(NOW(), UTC_TIMESTAMP())), n INTEGER NOT NULL)",
        );
        let (connector, time) =
            (&*database.open("table: thing, since: {field: v}"), json!("2025-07-01T10:00:00Z"));
        assert_eq!(stored(connector, &time).as_ref(), Some(&time));
        assert_eq!(database.column("thing", "CONCAT(v, ' ', zone)"), ["2025-07-01 17:00:00 07:00:00"]);
        assert_eq!(
            [count_since(connector, &time), count_since(connector, &json!("2025-07-01T10:00:01Z"))],
            [1, 0]
        );
        let cleared = connector.write(&[&write(Change::Update("1".into()), "k", json!({"n": null}))]);
        assert!(matches!(cleared[..], [Err(Fault::Refused(_))]), "{cleared:?}");

        let mut other = mysql::Conn::new(mysql::Opts::from_url(&database.url).unwrap()).unwrap();
        other.query_drop("BEGIN; INSERT INTO thing (n) VALUES (1)").unwrap();
        // InnoDB renews its list of transactions only when nobody has asked for it for a tenth of a second.
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert_is_recent(open_since(connector));
    });
}

fn count_since(connector: &dyn Connector, since: &Json) -> usize {
    let mut count = 0;
    let take = &mut |_| {
        count += 1;
        ControlFlow::Continue(())
    };
    connector.read(Some(since), take).unwrap();
    count
}

fn open_since(connector: &dyn Connector) -> Option<Moment> {
    connector.read(None, &mut |_| ControlFlow::Continue(())).unwrap().open_since
}

/// Near enough to show that no zone was mistaken for another.
#[track_caller]
fn assert_is_recent(at: Option<Moment>) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
    assert!((0..600_000_000).contains(&(now - at.unwrap().0)), "{at:?}");
}

fn set_zone(database: &Database, zone: &str) {
    let name = database.url.rsplit('/').next().unwrap();
    database.execute(&format!("ALTER DATABASE {name} SET timezone = '{zone}'"));
}

#[test]
fn postgres_keeps_its_zone_for_defaults_and_gives_times_in_utc() {
    on(&[Postgres], |database| {
        set_zone(database, "America/Bogota");
        database.execute("CREATE TABLE thing (id SERIAL_KEY, v TIMESTAMPTZ, zone TEXT DEFAULT current_setting('TimeZone'))");
        let connector = &*database.try_open_as("table: thing", PARIS).unwrap();
        for sent in ["2025-07-01T10:00:00Z", "2025-07-01 12:00"] {
            assert_eq!(stored(connector, &json!(sent)), Some(json!("2025-07-01T10:00:00+00:00")));
        }
        assert_eq!(database.column("thing", "zone"), ["America/Bogota"; 2]);
    });
}

#[test]
fn the_hour_that_a_servers_clock_repeats_is_read_again_though_no_zone_is_declared() {
    on(&[Postgres], |database| {
        set_zone(database, "America/New_York");
        database.execute(
            "CREATE TABLE thing (id SERIAL_KEY, v TIMESTAMP); INSERT INTO thing (v) VALUES ('2025-11-02 01:10'), ('2025-11-01 01:10')",
        );
        let connector = &*database.open("table: thing, since: {field: v}");
        let counts =
            ["2025-11-02T01:50:00", "2025-11-01T01:50:00"].map(|since| count_since(connector, &json!(since)));
        assert_eq!(counts, [1, 1]);
    });
}

#[test]
fn postgres_tells_of_an_open_transaction_even_to_a_user_who_may_not_see_its_age() {
    on(&[Postgres], |database| {
        database.execute("CREATE TABLE thing (id SERIAL_KEY, v TIMESTAMPTZ); CREATE ROLE reader LOGIN; GRANT ALL ON thing TO reader");
        let with = "table: thing, since: {field: v}";
        let (admin, reader) = (database.open(with), database.as_user("reader").open(with));
        let other = crosstie_pgurl::Address::parse(&database.url, None).unwrap().connect(None).unwrap();
        assert_eq!([open_since(&*admin), open_since(&*reader)], [None; 2]);
        other.batch_execute("BEGIN; SELECT 1").unwrap();
        assert_is_recent(open_since(&*admin));
        assert_eq!(open_since(&*reader), Some(Moment(0)));
    });
}

#[test]
fn sqlite_is_given_a_time_as_its_column_spells_them() {
    for (sample, sent, held) in [
        ("'2025-03-01 10:00:00'", "2025-07-02T11:00:00Z", json!("2025-07-02 13:00:00")),
        ("'2025-03-01 10:00:00'", "2025-07-02T11:00:00.25Z", json!("2025-07-02 13:00:00.25")),
        ("'2025-03-01 10:00'", "2025-07-02T11:00:10Z", json!("2025-07-02 13:00:10")),
        ("'2025-03-01T10:00:00.000Z'", "2025-07-02T11:00:00Z", json!("2025-07-02T11:00:00.000Z")),
        ("'2025-03-01 10:00:00+00:00'", "2025-07-02T11:00:00Z", json!("2025-07-02 11:00:00+00:00")),
        ("'2025-03-01T10:00:00+01:00'", "2025-07-02T11:00:00Z", json!("2025-07-02T13:00:00+02:00")),
        ("'2025/03/01 10:00:00'", "2025-07-02T11:00:00Z", json!("2025/07/02 13:00:00")),
        ("'2025-03-01'", "2025-07-01T22:00:00Z", json!("2025-07-02")),
        ("'2025-03-01T10:00:00Z'", "2025-07-02", json!("2025-07-02")),
        ("1740823200", "2025-07-02T11:00:00Z", json!(1751454000)),
        ("1740823200000", "2025-07-02T11:00:00Z", json!(1751454000000_i64)),
        ("2460735.5", "2025-07-02T00:00:00Z", json!(2460858.5)),
        ("'a note'", "2025-07-02T11:00:00Z", json!("2025-07-02T11:00:00Z")),
    ] {
        on(&[Sqlite], |database| {
            database.execute(&format!(
                "CREATE TABLE thing (id SERIAL_KEY, v DATETIME); INSERT INTO thing (v) VALUES ({sample})"
            ));
            let connector = database.try_open_as("table: thing", PARIS).unwrap();
            assert_eq!(stored(&*connector, &json!(sent)).as_ref(), Some(&held), "{sample}");
        });
    }
}
