//! Locks, deadlocks and a network that goes silent.

use std::thread;

use crosstie_connect::{Change, Connector, Fault, Write};
use crosstie_testkit::Relay;
use mysql::prelude::Queryable;
use serde_json::json;

use crate::{
    sql::{Database, Product, on},
    support::{assert_says, read, write},
};

const SERVERS: [Product; 2] = [Product::Postgres, Product::MySql];
/// For PostgreSQL. It ends once some session waits for a lock.
const UNTIL_ONE_WAITS: &str = "DO $$ BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database())
    LOOP PERFORM pg_sleep(0.01), pg_stat_clear_snapshot(); END LOOP; END $$";

/// A user's own session, which keeps its locks until it is dropped.
fn session(database: &Database) -> Box<dyn FnMut(&str) + Send> {
    if database.product() == Product::MySql {
        let mut connection =
            mysql::Conn::new(format!("{}?prefer_socket=false", database.url).as_str()).unwrap();
        return Box::new(move |sql| connection.query_drop(sql).unwrap());
    }
    let client = crosstie_pgurl::Address::parse(&database.url, None).unwrap().connect(None).unwrap();
    Box::new(move |sql| client.batch_execute(sql).unwrap())
}

/// Gives a table of 40 rows, and a database whose connections wait one second.
fn forty_rows<'s>(database: &Database<'s>) -> Database<'s> {
    let rows = vec!["(0)"; 40].join(",");
    database.execute(&format!(
        "CREATE TABLE thing (id SERIAL_KEY, n INTEGER); INSERT INTO thing (n) VALUES {rows}"
    ));
    let mut impatient = database.clone();
    impatient.timeout = "1s";
    impatient
}

fn update_all(connector: &dyn Connector) -> Vec<Result<(), Fault>> {
    let updates: Vec<Write> =
        (1..=40).map(|id| write(Change::Update(id.to_string().into()), "k", json!({"n": 1}))).collect();
    connector
        .write(&updates.iter().collect::<Vec<_>>())
        .into_iter()
        .map(|written| written.map(drop))
        .collect()
}

#[test]
fn a_users_lock_on_some_rows_fails_only_those() {
    on(&SERVERS, |database| {
        let (connector, mut user) = (forty_rows(database).open("table: thing"), session(database));
        user("BEGIN");
        (1..=10).for_each(|place| user(&format!("UPDATE thing SET n = 7 WHERE id = {}", place * 4)));
        for (id, result) in (1..).zip(update_all(&*connector)) {
            match id % 4 {
                0 => assert!(
                    matches!(&result, Err(Fault::Refused(cause)) if cause.contains("lock")),
                    "{result:?}"
                ),
                _ => assert_eq!(result, Ok(())),
            }
        }
        user("ROLLBACK");
        assert_eq!(database.column("thing", "sum(n)"), ["30"]);
    });
}

#[test]
fn a_wait_for_a_lock_ends_before_the_servers_own_limit() {
    on(&[Product::Postgres], |database| {
        forty_rows(database);
        let (mut limited, mut user) = (database.clone(), session(database));
        limited.url += "?options=-c%20statement_timeout%3D2s";
        limited.timeout = "3s";
        user("BEGIN; UPDATE thing SET n = 7 WHERE id = 1");
        assert_eq!(update_all(&*limited.open("table: thing"))[1..], vec![Ok(()); 39]);
    });
}

#[test]
fn a_write_through_a_view_does_not_replace_what_a_user_commits_behind_it_meanwhile() {
    on(&[Product::Postgres], |database| {
        forty_rows(database);
        database.execute(
            "CREATE TABLE base AS SELECT id FROM thing;
             CREATE VIEW front AS SELECT id, (SELECT n FROM thing WHERE thing.id = base.id) FROM base;
             CREATE RULE u AS ON UPDATE TO front DO INSTEAD UPDATE thing SET n = NEW.n WHERE id = OLD.id",
        );
        let (connector, mut user) = (database.open("table: front"), session(database));
        let mut update = write(Change::Update("1".into()), "k", json!({"n": 1}));
        update.as_read = connector.get(&[&update]).remove(0).unwrap();
        user("BEGIN; UPDATE thing SET n = 7 WHERE id = 1");
        thread::scope(|scope| {
            let writing = scope.spawn(|| connector.write(&[&update]).remove(0));
            user(&format!("{UNTIL_ONE_WAITS}; COMMIT"));
            assert_eq!(writing.join().unwrap(), Err(Fault::Changed));
        });
    });
}

#[test]
fn a_lock_on_the_whole_table_ends_a_read_and_a_write() {
    on(&SERVERS, |database| {
        let (connector, mut user) = (forty_rows(database).open("table: thing"), session(database));
        user(if database.product() == Product::MySql {
            "LOCK TABLES thing WRITE"
        } else {
            "BEGIN; LOCK thing"
        });
        assert_says(read(&*connector), &["lock", "timeout"]);
        assert!(update_all(&*connector).iter().all(Result::is_err));
    });
}

#[test]
fn a_deadlock_with_a_user_is_tried_again() {
    on(&SERVERS, |database| {
        forty_rows(database);
        database.execute("CREATE TABLE ballast (n INTEGER)");
        let (connector, mut user) = (database.open("table: thing"), session(database));
        let (survive, until_one_waits) = match database.product() {
            // MySQL ends the transaction that has written less, and PostgreSQL the one that looks first.
            Product::MySql => (
                "INSERT INTO ballast SELECT a.n FROM (SELECT 1 AS n FROM seq_1_to_500) AS a",
                "BEGIN NOT ATOMIC WHILE NOT EXISTS (SELECT 1 FROM information_schema.innodb_lock_waits)
                 DO DO sleep(0.15); END WHILE; END",
            ),
            _ => ("SET deadlock_timeout = '1min'", UNTIL_ONE_WAITS),
        };
        ["BEGIN", survive, "UPDATE thing SET n = 7 WHERE id = 40"].into_iter().for_each(&mut user);
        let mut watcher = session(database);
        thread::scope(|scope| {
            let writing = scope.spawn(|| update_all(&*connector));
            watcher(until_one_waits);
            ["UPDATE thing SET n = 7 WHERE id < 40", "COMMIT"].into_iter().for_each(&mut user);
            assert_eq!(writing.join().unwrap(), vec![Ok(()); 40]);
        });
        assert_eq!(database.column("thing", "sum(n)"), ["40"]);
    });
}

#[test]
fn a_failure_to_serialise_is_tried_again() {
    on(&[Product::Postgres], |database| {
        forty_rows(database);
        database.execute(
            "CREATE SEQUENCE tries;
             CREATE FUNCTION collide() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 IF nextval('tries') < 4 THEN RAISE serialization_failure; END IF; RETURN NEW; END $$;
             CREATE TRIGGER collide BEFORE UPDATE ON thing FOR EACH ROW WHEN (OLD.id = 9) EXECUTE FUNCTION collide()",
        );
        assert_eq!(update_all(&*database.open("table: thing")), vec![Ok(()); 40]);
    });
}

#[test]
fn a_connection_that_goes_silent_ends_with_the_timeout() {
    on(&SERVERS, |database| {
        let (mut distant, port) = (forty_rows(database), database.server.unwrap().port());
        let relay = Relay::to(port);
        distant.url = distant.url.replace(&format!(":{port}/"), &format!(":{}/", relay.port));
        let connector = distant.open("table: thing");
        relay.go_silent();
        assert_says(read(&*connector), &["not available", "did not answer"]);
        assert!(update_all(&*connector).iter().all(|result| matches!(result, Err(Fault::Stopped(_)))));
        assert_says(distant.try_open("table: thing").map(drop), &["did not answer"]);
    });
}
