//! Tables as people declare them: with their own types, behind views and rules, and with rights by the column.

use crosstie_connect::{Change, Connector};
use serde_json::{Value as Json, json};

use crate::{
    sql::{Product, on, on_each_database},
    support::{assert_says, read, write},
};

/// Returns the new row's ID.
#[track_caller]
fn create(connector: &dyn Connector, values: Json) -> String {
    connector.write(&[&write(Change::Create, "k", values)]).remove(0).unwrap().id.unwrap().to_string()
}

#[track_caller]
fn change(connector: &dyn Connector, change: Change, values: Json) {
    connector.write(&[&write(change, "k", values)]).remove(0).unwrap();
}

#[test]
fn a_value_adapts_to_its_column() {
    use Product::*;
    let (all, servers) = (&[Sqlite, Postgres, MySql][..], &[Postgres, MySql][..]);
    let cases: [(&[Product], &str, Json, &str); 13] = [
        (all, "SMALLINT", json!(true), "1"),
        (&[Postgres], "BOOLEAN", json!(0), "false"),
        (&[Postgres], "MONEY", json!("1234.5"), "1234.50"),
        (&[Postgres], "flag", json!(true), "1"),
        (&[Postgres], "day", json!("2024-02-03T00:00:00Z"), "2024-02-03"),
        (&[MySql], "SET('a', 'b', 'c')", json!(["c", "a"]), "a,c"),
        (&[MySql], "ENUM('0', '1')", json!(true), "1"),
        (&[MySql], "ENUM('Y', 'N')", json!(false), "N"),
        (servers, "DATE", json!("2024-02-03T00:00:00Z"), "2024-02-03"),
        (servers, "LOCAL_TIME", json!("2024-02-03"), "2024-02-03T00:00:00"),
        (all, "VARCHAR(9) NOT NULL DEFAULT ''", Json::Null, ""),
        (all, "VARCHAR(9) DEFAULT ''", Json::Null, "null"),
        (servers, "INTEGER", json!(""), "null"),
    ];
    for (products, declared, sent, held) in cases {
        on(products, |database| {
            if database.product() == Postgres {
                database.execute(
                    "CREATE DOMAIN small AS SMALLINT; CREATE DOMAIN flag AS small; CREATE DOMAIN day AS DATE",
                );
            }
            database.execute(&format!("CREATE TABLE thing (id SERIAL_KEY, v {declared})"));
            create(&*database.open("table: thing"), json!({"v": sent}));
            assert_eq!(database.column("thing", "v"), [held], "{declared}");
        });
    }
}

#[test]
fn a_flag_is_spelled_like_the_others_in_its_column() {
    on_each_database(|database| {
        database.execute("CREATE TABLE thing (id SERIAL_KEY, v CHAR(1)); INSERT INTO thing (v) VALUES ('N')");
        create(&*database.open("table: thing"), json!({"v": true}));
        assert_eq!(database.column("thing", "v"), ["N", "Y"]);
    });
}

#[test]
fn blanks_and_stray_values_do_not_hide_a_flags_spelling() {
    on_each_database(|database| {
        database.execute("CREATE TABLE thing (id SERIAL_KEY, v VARCHAR(9))");
        let blanks = "(''), (' '), ".repeat(60);
        for (values, yes) in
            [("('n'), ('N'), ('N')", "Y"), ("('N'), ('J'), ('N')", "J"), ("('on'), ('1'), ('off')", "on")]
        {
            database.execute(&format!("DELETE FROM thing; INSERT INTO thing (v) VALUES {blanks}{values}"));
            create(&*database.open("table: thing"), json!({"v": true}));
            assert_eq!(database.column("thing", "v").last().unwrap(), yes);
        }
    });
}

#[test]
fn rights_on_only_the_flows_columns_are_enough() {
    on(&[Product::Postgres, Product::MySql], |database| {
        let (user, who) = match database.product() {
            Product::MySql => ("CREATE USER narrow@'%'", "narrow@'%'"),
            _ => ("CREATE ROLE narrow LOGIN; GRANT USAGE ON thing_id_seq TO narrow", "narrow"),
        };
        database.execute(&format!(
            "CREATE TABLE thing (id SERIAL_KEY, name TEXT, salary INTEGER); {user};
             GRANT SELECT (id, name), INSERT (name), UPDATE (name) ON thing TO {who}"
        ));
        let narrow = database.as_user("narrow");
        let connector = narrow.open_for("table: thing", &["name"]).unwrap();
        let id = create(&*connector, json!({"name": "Ada"}));
        change(&*connector, Change::Update(id.into()), json!({"name": "Ada L"}));
        assert_eq!(read(&*connector).unwrap(), [json!({"id": 1, "name": "Ada L"})]);
        assert_says(narrow.open_for("table: thing", &["salary"]).map(drop), &["`salary`"]);
    });
}

/// Creates two rows through `front`, changes one and deletes the other.
fn assert_is_writable(database: &crate::sql::Database) {
    let connector = database.open("table: front");
    assert_eq!(["Ada", "Ada"].map(|name| create(&*connector, json!({"name": name}))), ["1", "2"]);
    change(&*connector, Change::Update("2".into()), json!({"name": "Bo"}));
    change(&*connector, Change::Delete("1".into()), Json::Null);
    assert_eq!(database.column("thing", "name"), ["Bo"]);
}

#[test]
fn a_view_is_written_through_its_triggers() {
    on_each_database(|database| {
        database.execute("CREATE TABLE thing (id SERIAL_KEY, name VARCHAR(9)); CREATE TABLE note (thing INTEGER, words TEXT)");
        let joined =
            "CREATE VIEW front AS SELECT id, name, words FROM thing LEFT JOIN note ON note.thing = id";
        database.execute(&match database.product() {
            Product::MySql => "CREATE VIEW front AS SELECT id, name FROM thing".into(),
            Product::Sqlite => format!(
                "{joined};
                CREATE TRIGGER i INSTEAD OF INSERT ON front BEGIN INSERT INTO thing (name) VALUES (NEW.name); END;
                CREATE TRIGGER u INSTEAD OF UPDATE ON front BEGIN UPDATE thing SET name = NEW.name WHERE id = OLD.id; END;
                CREATE TRIGGER d INSTEAD OF DELETE ON front BEGIN DELETE FROM thing WHERE id = OLD.id; END"
            ),
            Product::Postgres => format!(
                "{joined};
                CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN CASE TG_OP
                    WHEN 'INSERT' THEN INSERT INTO thing (name) VALUES (NEW.name);
                    WHEN 'UPDATE' THEN UPDATE thing SET name = NEW.name WHERE id = OLD.id;
                    ELSE DELETE FROM thing WHERE id = OLD.id; END CASE; RETURN coalesce(NEW, OLD); END $$;
                CREATE TRIGGER pass INSTEAD OF INSERT OR UPDATE OR DELETE ON front FOR EACH ROW EXECUTE FUNCTION pass()"
            ),
        });
        assert_is_writable(database);
    });
}

#[test]
fn a_table_with_rules_is_written() {
    for rule in
        ["ALSO INSERT INTO log VALUES (NEW.name)", "INSTEAD INSERT INTO thing (name) VALUES (NEW.name)"]
    {
        on(&[Product::Postgres], |database| {
            let thing = if rule.starts_with("ALSO") {
                "VIEW thing AS SELECT * FROM front"
            } else {
                "TABLE thing () INHERITS (front)"
            };
            database.execute(&format!(
                "CREATE TABLE front (id SERIAL_KEY, name TEXT); CREATE TABLE log (name TEXT); CREATE {thing};
                 CREATE RULE i AS ON INSERT TO front DO {rule};
                 CREATE RULE u AS ON UPDATE TO front DO ALSO INSERT INTO log VALUES (NEW.name)"
            ));
            assert_is_writable(database);
        });
    }
}

#[test]
fn a_view_takes_empty_text_where_its_table_does() {
    on(&[Product::Postgres, Product::MySql], |database| {
        database.execute(
            "CREATE TABLE thing (id SERIAL_KEY, v VARCHAR(9) NOT NULL DEFAULT ''); CREATE VIEW front AS SELECT * FROM thing",
        );
        create(&*database.open("table: front"), json!({"v": null}));
        database.execute(
            "CREATE TABLE other (id SERIAL_KEY, v VARCHAR(9));
             CREATE VIEW mixed AS SELECT * FROM other WHERE id NOT IN (SELECT id FROM thing WHERE v = 'x')",
        );
        create(&*database.open("table: mixed"), json!({"v": null}));
        assert_eq!([database.column("thing", "v"), database.column("other", "v")], [[""], ["null"]]);
    });
}

#[test]
fn a_views_trigger_is_given_empty_text_for_a_renamed_column_two_views_down() {
    on(&[Product::Postgres], |database| {
        database.execute(
            "CREATE TABLE thing (id SERIAL_KEY, name TEXT, remark TEXT NOT NULL DEFAULT '');
             CREATE VIEW middle AS SELECT id, name, remark AS v FROM thing; CREATE VIEW front AS SELECT v, name, id FROM middle;
             CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$
                BEGIN INSERT INTO thing (name, remark) VALUES (NEW.name, NEW.v); RETURN NEW; END $$;
             CREATE TRIGGER pass INSTEAD OF INSERT ON front FOR EACH ROW EXECUTE FUNCTION pass()",
        );
        create(&*database.open_for("table: front", &["name", "v"]).unwrap(), json!({"name": "Ada"}));
        assert_eq!(database.column("thing", "remark"), [""]);
    });
}

#[test]
fn a_user_needs_no_right_to_the_primary_key_nor_to_update_what_it_deletes() {
    on(&[Product::Postgres], |database| {
        database.execute(
            "CREATE TABLE thing (own INTEGER PRIMARY KEY GENERATED ALWAYS AS IDENTITY, id INTEGER UNIQUE, name TEXT);
             CREATE ROLE clerk LOGIN; GRANT SELECT (id, name), INSERT (id, name), DELETE ON thing TO clerk",
        );
        let connector = database.as_user("clerk").open_for("table: thing", &["name"]).unwrap();
        let id = create(&*connector, json!({"id": 7, "name": "Ada"}));
        change(&*connector, Change::Delete(id.into()), Json::Null);
        assert_eq!(database.column("thing", "count(*)"), ["0"]);
    });
}

#[test]
fn nothing_is_written_twice_through_a_view_that_cannot_roll_back() {
    on(&[Product::MySql], |database| {
        database.execute(
            "CREATE TABLE thing (id SERIAL_KEY, name VARCHAR(3)) ENGINE = MyISAM; CREATE VIEW front AS SELECT * FROM thing",
        );
        let creates =
            ["Ada", "too long", "Bo"].map(|name| write(Change::Create, name, json!({"name": name})));
        let results = database.open("table: front").write(&creates.each_ref());
        assert!(matches!(results[..], [Ok(_), Err(_), Ok(_)]), "{results:?}");
        assert_eq!(database.column("thing", "name"), ["Ada", "Bo"]);
    });
}
