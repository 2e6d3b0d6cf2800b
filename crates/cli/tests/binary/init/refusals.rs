//! What `init` is told, what it refuses, and what it keeps to itself.

use std::fs;

use super::system::{Kind, Pair};
use crate::support::*;

const TABLES: &str = "
    create table city (id SERIAL_KEY, name varchar(20));
    create table person (id SERIAL_KEY, name varchar(20), city_id integer references city (id));
    create table log (line text);";

#[test]
fn a_database_that_cannot_be_read_is_named_and_no_file_is_written() {
    let pair = Pair::of_files(TABLES, "");
    pair.project.write("notes.txt", &"not a database ".repeat(20));
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (second, words) in [
        ("erp=sqlite:missing.db".into(), "`erp`: there is no SQLite database missing.db"),
        ("erp=sqlite:notes.txt".into(), "`erp`: file is not a database"),
        ("erp=sqlite:two.db".into(), "`erp` has no tables"),
        (format!("erp=postgres://ada:hunter2@{closed}/erp"), "cannot read the database `erp`"),
        (format!("erp=mysql://ada:hunter2@{closed}/erp"), "cannot read the database `erp`"),
        (format!("erp=postgres://ada:1/hunter2@{closed}/erp"), "Percent-encode"),
        (format!("postgres://ada:hunter2@{closed}/erp?a=b"), "NAME=URL"),
        (format!("erp=oracle://ada:hunter2@{closed}"), "starts with none of"),
        ("erp=${ERP_URL}".into(), "ERP_URL is not set"),
        ("crm=sqlite:two.db".into(), "two databases are named `crm`"),
        ("erp=sqlite:one.db".into(), "the same URL"),
    ] {
        let said = pair.project.fail(&format!("init --connect crm=sqlite:one.db --connect {second}"), 1);
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
    }
    assert!(!pair.project.path("crosstie.yaml").exists() && !pair.project.path("missing.db").exists());
}

#[test]
fn tables_limits_the_model_and_the_databases_stay_as_they_were() {
    let pair = Pair::of_files(&format!("{TABLES} insert into person values (1, 'Ana', null)"), TABLES);
    let files = || ["one.db", "two.db"].map(|name| fs::read(pair.project.path(name)).unwrap());
    let before = files();
    assert_says(
        &pair.project.run(&pair.init_line()),
        &["one.log, two.log: it has no primary key", "with 2 domains"],
    );
    let said = pair.project.run(&format!("{} --tables People", pair.init_line()));
    assert_says(
        &said,
        &["two.city, one.log, two.log: it is not in --tables", "one.person.CityId", "with 1 domain."],
    );
    assert_says(
        &pair.project.fail(&format!("{} --tables city,persn", pair.init_line()), 1),
        &["Did you mean `person`?"],
    );
    assert_says(&pair.project.fail(&pair.init_line().replace(" --force", ""), 1), &["already exists"]);
    assert!(before == files());
}

#[test]
fn a_password_goes_into_a_variable() {
    let Some(mut pair) = Pair::new((Kind::MariaDb, Kind::Sqlite), TABLES, TABLES) else { return };
    pair.one.run(
        "create user keeper@'127.0.0.1' identified by 'hunter2/@ $'; grant all on city to keeper@'127.0.0.1';
         insert into city (name) values ('Oslo')",
    );
    pair.one.url = pair.one.url.replace("root@", "keeper:hunter2%2F%40%20$@");
    let said = pair.project.run(&pair.init_line());
    assert_says(&said, &["export ONE_PASSWORD='...'"]);
    assert!(!format!("{said}{}", pair.model()).contains("hunter2"));
    pair.project.run("apply");
    assert_says(&pair.project.fail("sync", 1), &["ONE_PASSWORD is not set"]);
    assert!(
        pair.project.command("sync").env("ONE_PASSWORD", "hunter2/@ $").output().unwrap().status.success()
    );
    assert_eq!(pair.two.rows("select name from city"), ["Oslo"]);
}
