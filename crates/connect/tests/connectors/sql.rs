use std::{ops::ControlFlow, rc::Rc};

use crosstie_connect::{Change, Connector, Fault, Needs};
use crosstie_testkit::Server;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Place, assert_says, endpoint, model, read, write};

#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Sqlite,
    Postgres,
    MySql,
}

#[derive(Clone)]
pub struct Database<'s> {
    folder: Rc<TempDir>,
    pub url: String,
    pub server: Option<&'s Server>,
    pub timeout: &'static str,
}

pub fn on_each_database(test: impl Fn(&Database)) {
    on(&[Product::Sqlite, Product::Postgres, Product::MySql], test);
}

/// Runs a test on a new database of each of these that is installed.
pub fn on(products: &[Product], test: impl Fn(&Database)) {
    let servers = products.iter().filter_map(|product| match product {
        Product::Sqlite => Some(None),
        Product::Postgres => crosstie_testkit::postgres().map(Some),
        Product::MySql => crosstie_testkit::mariadb().map(Some),
    });
    servers.for_each(|server| test(&Database::on(server)));
}

impl<'s> Database<'s> {
    pub fn on(server: Option<&'s Server>) -> Self {
        let url = server.map_or("sqlite:it.db".into(), Server::create_database);
        println!("on {url}");
        Self { folder: Rc::new(tempfile::tempdir().unwrap()), url, server, timeout: "30s" }
    }

    pub fn product(&self) -> Product {
        match &self.url[..5] {
            "mysql" => Product::MySql,
            "postg" => Product::Postgres,
            _ => Product::Sqlite,
        }
    }

    pub fn as_user(&self, name: &str) -> Self {
        Self {
            url: self.url.replace("postgres@", &format!("{name}@")).replace("root@", &format!("{name}@")),
            ..self.clone()
        }
    }

    /// `SERIAL_KEY`, `LOCAL_TIME` and double quotes are put in the database's own words.
    pub fn execute(&self, script: &str) {
        let (key, time, quote) = match self.product() {
            Product::MySql => ("INTEGER PRIMARY KEY AUTO_INCREMENT", "DATETIME(6)", "`"),
            Product::Postgres => ("SERIAL PRIMARY KEY", "TIMESTAMP", "\""),
            Product::Sqlite => ("INTEGER PRIMARY KEY", "TEXT", "\""),
        };
        let script = script.replace("SERIAL_KEY", key).replace("LOCAL_TIME", time).replace('"', quote);
        match self.server {
            Some(server) => server.execute_in(&self.url, &script),
            None => rusqlite::Connection::open(self.folder.path().join("it.db"))
                .unwrap()
                .execute_batch(&script)
                .unwrap(),
        }
    }

    fn connection(&self) -> String {
        format!("{{sql: {{url: '{}', timeout: {}}}}}", self.url, self.timeout)
    }

    pub fn open(&self, with: &str) -> Box<dyn Connector> {
        self.try_open(with).unwrap()
    }

    pub fn try_open(&self, with: &str) -> Result<Box<dyn Connector>, Fault> {
        self.try_open_as(with, "")
    }

    /// `source` has the source's options, such as its timezone.
    pub fn try_open_as(&self, with: &str, source: &str) -> Result<Box<dyn Connector>, Fault> {
        let model = model(&self.connection(), with, source);
        let locale = model.domains[0].sources[0].locale.clone();
        let needs = Needs { written: Some(Vec::new()), locale, ..Needs::default() };
        Place::default().try_open(self.folder.path(), &model.flows[0].as_hub().unwrap().with, needs)
    }

    /// For a flow that reads and writes these columns, and no other.
    pub fn open_for(&self, with: &str, columns: &[&str]) -> Result<Box<dyn Connector>, Fault> {
        let columns = Some(columns.iter().map(ToString::to_string).collect::<Vec<_>>());
        let needs =
            Needs { read: columns.clone(), written: columns, names_every_field: true, ..Needs::default() };
        Place::default().try_open(self.folder.path(), &endpoint(&self.connection(), with, ""), needs)
    }

    /// The text of an expression in each row of a table.
    pub fn column(&self, table: &str, expression: &str) -> Vec<String> {
        let with =
            format!("table: {table}, query: {}", json!(format!("SELECT {expression} AS it FROM {table}")));
        let endpoint = endpoint(&self.connection(), &with, "");
        let rows =
            read(&*Place::default().try_open(self.folder.path(), &endpoint, Needs::default()).unwrap());
        rows.unwrap().iter().map(|row| row["it"].to_string().replace('"', "")).collect()
    }
}

#[test]
fn refused_rows_fail_alone_wherever_they_stand_in_a_set() {
    on_each_database(|database| {
        database.execute("CREATE TABLE thing (id SERIAL_KEY, n INTEGER UNIQUE CHECK (n >= 0))");
        let connector = database.open("table: thing");
        let numbers = [-1, 1, 2, 2, -2, -3, 3, 4, 5, 6, 1];
        let creates = numbers.map(|n| write(Change::Create, "k", json!({"n": n})));
        let outcome = |result: &Result<_, Fault>| match result {
            Ok(_) => "made",
            Err(Fault::Refused(_)) => "refused",
            Err(Fault::Duplicate(_)) => "duplicate",
            Err(other) => panic!("{other}"),
        };
        let outcomes = Vec::from_iter(connector.write(&creates.each_ref()).iter().map(outcome)).join(" ");
        assert_eq!(outcomes, "refused made made duplicate refused refused made made made made duplicate");
        let stored: Vec<_> =
            read(&*connector).unwrap().iter().map(|row| row["n"].as_i64().unwrap()).collect();
        assert_eq!(stored, [1, 2, 3, 4, 5, 6]);
    });
}

#[test]
fn a_constraint_that_is_checked_at_the_commit_fails_its_own_row() {
    on_each_database(|database| {
        let deferred = if database.url.starts_with("mysql") { "" } else { "DEFERRABLE INITIALLY DEFERRED" };
        database.execute(&format!("CREATE TABLE thing (id SERIAL_KEY, up INTEGER, FOREIGN KEY (up) REFERENCES thing (id) {deferred})"));
        let creates =
            [json!(null), json!("999"), json!(null)].map(|up| write(Change::Create, "k", json!({"up": up})));
        let connector = database.open("table: thing");
        assert_eq!(
            connector.write(&creates.each_ref()).iter().map(Result::is_ok).collect::<Vec<_>>(),
            [true, false, true]
        );
        assert_eq!(read(&*connector).unwrap().len(), 2);
    });
}

#[test]
fn values_of_each_type_come_back_as_they_went() {
    on_each_database(|database| {
        let exact = if database.server.is_some() { "DECIMAL(30, 10)" } else { "TEXT" };
        database.execute(&format!(
            "CREATE TABLE \"odd name\" (id SERIAL_KEY, \"select\" BIGINT, price {exact}, born DATE, seen LOCAL_TIME, vip BOOLEAN)"
        ));
        let values = json!({"select": 9007199254740993_i64, "price": "12345678901234567890.0123456789", "born": "1999-12-31", "seen": "2024-05-01T10:00:00Z", "vip": true});
        let stored = database
            .open("table: odd name")
            .write(&[&write(Change::Create, "k", values.clone())])
            .remove(0)
            .unwrap()
            .answer;
        let text = |row: &serde_json::Value, name: &str| {
            row[name].to_string().replace(['"', 'Z'], "").replace("true", "1")
        };
        for name in ["select", "price", "born", "seen", "vip"] {
            assert_eq!(text(&stored, name), text(&values, name));
        }
    });
}

#[test]
fn a_query_is_read_from_a_time_on_and_rows_without_one_are_not_lost() {
    on_each_database(|database| {
        database.execute(
            "CREATE TABLE thing (id SERIAL_KEY, n INTEGER, changed LOCAL_TIME);
             INSERT INTO thing (n, changed) VALUES (1, '2024-01-01 09:00:00'), (2, '2024-01-01 10:00:00'), (3, NULL), (-1, NULL)",
        );
        let (connector, mut read) = (
            database.open("query: 'SELECT * FROM thing WHERE n > 0;', table: thing, since: {field: changed}"),
            Vec::new(),
        );
        let mut take = |row: serde_json::Value| {
            read.push(row["n"].clone());
            ControlFlow::Continue(())
        };
        connector.read(Some(&json!("2024-01-01T10:00:00")), &mut take).unwrap();
        assert_eq!(read, [2, 3]);
    });
}

#[test]
fn a_key_that_does_not_fit_its_column_spoils_no_other_look_up() {
    on_each_database(|database| {
        database.execute("CREATE TABLE thing (id SERIAL_KEY, ref INTEGER, mail VARCHAR(9)); INSERT INTO thing (ref, mail) VALUES (7, NULL), (0, 'a@x')");
        let creates = [("7", ""), ("seven", ""), ("8", "a@x")]
            .map(|(key, mail)| write(Change::Create, key, json!({"mail": mail})));
        let found = database.open("table: thing, key_field: ref, find: [mail]").find(&creates.each_ref());
        let ids: Vec<_> = found
            .into_iter()
            .map(|found| found.ok().flatten().and_then(|rows| rows.first()?["id"].as_i64()))
            .collect();
        assert_eq!(ids, [Some(1), None, Some(2)]);
    });
}

#[test]
fn a_wrong_table_or_column_is_named_and_a_password_is_not() {
    on_each_database(|database| {
        database.execute("CREATE TABLE thing (id SERIAL_KEY, name TEXT)");
        let open = |connection: &str, table: &str, column: &str| {
            let needs = Needs { written: Some(vec![column.into()]), ..Needs::default() };
            let place = Place::with([("PASSWORD", "p@ss/word")]);
            place
                .try_open(
                    database.folder.path(),
                    &endpoint(connection, &format!("table: {table}"), ""),
                    needs,
                )
                .map(drop)
        };
        assert_says(open(&database.connection(), "thinq", "name"), &["thinq", "Check the flow's table"]);
        assert_says(
            open(&database.connection(), "thing", "nmae"),
            &["no column `nmae`", "Did you mean `name`?"],
        );
        if database.server.is_some() {
            let stranger = database.connection().replace("://", "://no").replace('@', ":${PASSWORD}@");
            let fault = open(&stranger, "thing", "name").unwrap_err();
            assert!(
                matches!(&fault, Fault::Misconfigured(cause) if !cause.contains("word\"") && !cause.contains("p@ss")),
                "{fault:?}"
            );
        }
    });
}
