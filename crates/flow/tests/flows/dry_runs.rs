//! A dry run's plan says what the real run then does.

use crosstie_flow::{Event, Options};
use serde_json::{Value as Json, json};

use crate::{
    databases::{Erp, on_each_erp},
    support::{Scene, assert_says, told},
};

const CONNECTIONS: &str =
    "connections: {ledger: {sql: {url: 'sqlite:ledger.db'}}, erp: {sql: {url: '${ERP_DB}'}}}";
const TWO_WAY: &str = "sources: {ledger: {channel: changed}, erp: {channel: changed}}";

/// Makes a dry run and then a real one, which must agree in their counts and their conflicts. Returns the plan.
#[track_caller]
fn plan_then_sync(scene: &Scene) -> Json {
    let (planned, plan) = scene.runner().dry_run(&scene.repo, &[], Options::default(), &|_| ()).unwrap();
    let (made, plan) = (scene.sync_with(&[], Options::default()), json!(plan));
    assert_eq!((told(&planned), &planned.conflicts), (told(&made), &made.conflicts), "{plan:#}\n{made:#?}");
    assert_eq!(plan["unchecked"], json!([]));
    plan
}

fn each(list: &Json, show: impl Fn(&Json) -> String) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| show(item).replace(['"', '\\'], "")).collect()
}

/// Such as `erp 7: name Ada -> Bo`, for each value that an update changes.
fn overwrites(plan: &Json) -> Vec<String> {
    let updates = plan["writes"].as_array().unwrap().iter().filter(|write| write["op"] == "update");
    let changes = updates.flat_map(|write| {
        each(&write["changes"], |change| {
            let child = change["child"].as_str().map(|child| format!(" of {child}")).unwrap_or_default();
            format!(
                "{} {}: {}{child} {} -> {}",
                write["connection"], write["id"], change["field"], change["old"], change["new"]
            )
        })
    });
    changes.collect()
}

/// Such as `ledger/2: the database would refuse it`, sorted.
fn failures(plan: &Json) -> Vec<String> {
    let mut failures =
        each(&plan["failures"], |failure| format!("{}: {}", failure["rows"][0], failure["reason"]));
    failures.sort();
    failures
}

/// People in the `ledger`, whose table takes anything, and in the `erp`, which has these columns too.
fn people(scene: &Scene, erp: &Erp, columns: &str, fields: &[&str]) {
    let loose: String = fields.iter().map(|name| format!(", {name} TEXT")).collect();
    scene.sql(&format!("CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT{loose})"));
    erp.sql(&[&format!("CREATE TABLE person (id $serial, name VARCHAR(40), {columns})")]);
    let fields: String = fields.iter().map(|name| format!(", {name}: text")).collect();
    scene.deploy(&format!(
        "{CONNECTIONS}
domains: {{people: {{fields: {{name: text{fields}}}, match: [[name]], {TWO_WAY}}}}}
flows:
  ledger: {{domain: people, with: {{connection: ledger, table: person, missing: delete}}}}
  erp: {{domain: people, with: {{connection: erp, table: person, missing: delete}}}}"
    ));
}

#[test]
fn a_first_sync_of_several_domains_with_rows_on_both_sides_is_foretold() {
    on_each_erp(|scene, erp| {
        scene.sql(
            "CREATE TABLE country (code TEXT PRIMARY KEY, name TEXT);
            CREATE TABLE firm (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, country TEXT REFERENCES country);
            CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, email TEXT, name TEXT, firm INTEGER REFERENCES firm, boss INTEGER REFERENCES person);
            INSERT INTO country VALUES ('NO', 'Norway'), ('PE', 'Peru');
            INSERT INTO firm VALUES (1, 'Acme', 'NO'), (2, 'Bolt', 'PE');
            INSERT INTO person VALUES (1, 'ada@x', 'Ada King', 1, 2), (2, 'bo@x', 'Bo', 2, NULL), (3, 'cy@x', 'Cy Young', 2, 1)",
        );
        erp.sql(&[
            "CREATE TABLE country (code VARCHAR(2) PRIMARY KEY, name VARCHAR(20))",
            "CREATE TABLE firm (id $serial, name VARCHAR(20), country VARCHAR(2) REFERENCES country (code))",
            "CREATE TABLE person (id $serial, email VARCHAR(20) UNIQUE, name VARCHAR(20), firm INT NOT NULL REFERENCES firm (id), boss INT)",
            "INSERT INTO country VALUES ('NO', 'Norway')",
            "INSERT INTO firm (name, country) VALUES ('Cog', 'NO'), ('Acme', NULL)",
            "INSERT INTO person (email, name, firm, boss) VALUES ('young@x', 'CY YOUNG', 1, NULL), ('ada@x', 'A. King', 2, 3), ('bo@x', 'Bo', 1, NULL)",
        ]);
        let flows = ["ledger", "erp"].into_iter().flat_map(|system| {
            ["person", "firm", "country"]
                .map(|table| format!("  {system}-{table}: {{domain: {table}, with: {{connection: {system}, table: {table}}}}}\n"))
        });
        scene.deploy(&format!(
            "{CONNECTIONS}
domains:
  country: {{fields: {{code: text, name: text}}, match: [[code]], {TWO_WAY}}}
  firm: {{fields: {{name: text, country: {{type: reference, to: country}}}}, match: [[name]], {TWO_WAY}}}
  person:
    fields: {{email: text, name: text, firm: {{type: reference, to: firm, required: true}}, boss: {{type: reference, to: person}}}}
    match: [[email]]
    {TWO_WAY}
flows:\n{}",
            flows.collect::<String>()
        ));
        let plan = plan_then_sync(&scene);
        assert_eq!(
            overwrites(&plan),
            ["erp 2: country null -> NO", "erp 2: name A. King -> Ada King", "erp 3: firm 1 -> (new 2)"]
        );
        let conflicts = each(&plan["conflict_list"], |one| {
            format!("{} {} of {}", one["rows"], one["field"], one["replaced"]["source"])
        });
        assert_eq!(conflicts, ["[ledger/1,erp/2] name of erp", "[ledger/2,erp/3] firm of erp"]);
        let firms = plan["writes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|write| write["flow"] == "erp-firm" && write["op"] == "create");
        assert_eq!(
            Vec::from_iter(firms.map(|write| &write["payload"])),
            [&json!({"name": "Bolt", "country": "PE"})]
        );
        let counts =
            plan["counts"].as_array().unwrap().iter().find(|counts| counts["flow"] == "erp-person").unwrap();
        assert_eq!(
            counts["fields"]["name"],
            json!({"overwritten": 1, "cleared": 0, "filled": 0, "in_new_rows": 1})
        );
        assert_eq!(erp.rows("SELECT name FROM person WHERE id = 2"), ["Ada King"]);
        assert_eq!(plan_then_sync(&scene)["writes"], json!([]));
    });
}

#[test]
fn a_create_that_looks_like_an_existing_row_is_pointed_out() {
    on_each_erp(|scene, erp| {
        people(&scene, &erp, "email VARCHAR(20)", &["email"]);
        scene.sql("INSERT INTO person (name, email) VALUES ('Ada King', 'ada@x'), ('Bo', 'bo@x')");
        erp.sql(&["INSERT INTO person (name, email) VALUES ('Cy', 'cy@x'), ('King, Ada', 'Ada@x')"]);
        let found = each(&plan_then_sync(&scene)["lookalikes"], |one| {
            format!(
                "{} like {}/{}",
                one["create"]["fields"]["name"], one["connection"], one["existing"]["id"]
            )
        });
        assert_eq!(found, ["King, Ada like ledger/1", "Ada King like erp/2"]);
    });
}

#[test]
fn empty_and_unique_values_that_would_be_refused_are_foretold() {
    on_each_erp(|scene, erp| {
        people(
            &scene,
            &erp,
            "email VARCHAR(20) UNIQUE, city VARCHAR(20) NOT NULL, grade INT NOT NULL DEFAULT 1",
            &["email", "city"],
        );
        erp.sql(&["INSERT INTO person (name, email, city) VALUES ('Zed', 'zed@x', 'Oslo')"]);
        scene.sql(
            "INSERT INTO person (name, email, city) VALUES ('Ada', 'ada@x', 'Rome'), ('Bo', 'bo@x', NULL), ('Cy', 'zed@x', 'Rome'),
                ('Di', 'ada@x', 'Rome'), ('Ed', NULL, 'Rome'), ('Flo', NULL, 'Rome')",
        );
        let [bo, cy, di] = &failures(&plan_then_sync(&scene))[..] else { panic!("not three failures") };
        assert_says(bo, &["ledger/2: ", "`city` is NOT NULL and has no default"]);
        assert_says(cy, &["ledger/3: ", "`email` must be unique", "zed@x"]);
        assert_says(di, &["ledger/4: ", "`email` must be unique", "ada@x"]);
        scene
            .sql("DELETE FROM person WHERE id IN (2, 3, 4); UPDATE person SET city = NULL WHERE name = 'Ed'");
        assert_says(
            &failures(&plan_then_sync(&scene)).concat(),
            &["ledger/5: ", "`city` is NOT NULL, and the value is empty"],
        );
    });
}

#[test]
fn a_value_that_fails_a_check_is_foretold() {
    on_each_erp(|scene, erp| {
        let columns = "age INT CHECK (age < 130), low INT, high INT DEFAULT 9, tier VARCHAR(9), opens TIME,
            CHECK (low <= high), CHECK (opens <= '18:00:00.0'), CONSTRAINT tiers CHECK (tier IN ('high', 'a)b'))";
        people(&scene, &erp, columns, &["age", "low", "high", "tier", "opens"]);
        scene.sql(
            "INSERT INTO person (name, age, low, high, tier) VALUES ('Fine', '99', '2', '10', 'a)b'),
                ('Blank', NULL, '1', NULL, NULL), ('A', '1000', NULL, NULL, NULL), ('B', NULL, '10', '2', NULL),
                ('C', NULL, NULL, NULL, 'tin')",
        );
        scene.sql("UPDATE person SET opens = '18:00:00'");
        let [a, b, c] = &failures(&plan_then_sync(&scene))[..] else { panic!("not three failures") };
        assert_says(a, &["ledger/3: ", "`age` would not pass the check", "130"]);
        assert_says(b, &["ledger/4: ", "`low` and `high` would not pass"]);
        assert_says(c, &["ledger/5: ", "`tier` would not pass"]);
        scene.sql("DELETE FROM person WHERE id > 2; UPDATE person SET age = '130', low = '3' WHERE id = 1");
        assert_says(&failures(&plan_then_sync(&scene)).concat(), &["ledger/1: ", "`age` would not pass"]);
    });
}

#[test]
fn a_unique_value_that_its_row_gives_up_is_free() {
    on_each_erp(|scene, erp| {
        people(&scene, &erp, "email VARCHAR(20) UNIQUE", &["email"]);
        scene.sql(
            "INSERT INTO person (name, email) VALUES ('Ada', 'a'), ('Bo', 'b'), ('Cy', 'c'), ('Di', 'd')",
        );
        plan_then_sync(&scene);
        scene.sql(
            "UPDATE person SET email = CASE email WHEN 'a' THEN 'b' WHEN 'b' THEN 'a' WHEN 'c' THEN 'x' ELSE email END;
            DELETE FROM person WHERE name = 'Di'; INSERT INTO person (name, email) VALUES ('Ed', 'c'), ('Flo', 'd')",
        );
        assert_eq!(failures(&plan_then_sync(&scene)), [""; 0]);
        assert_eq!(erp.rows("SELECT email FROM person ORDER BY name"), ["b", "a", "x", "c", "d"]);
    });
}

#[test]
fn values_that_a_columns_type_refuses_are_foretold() {
    on_each_erp(|scene, erp| {
        let Erp::Served(_, url) = &erp else { return };
        let tier = if url.starts_with("mysql") { "ENUM('gold', 'silver')" } else { "tier" };
        (tier == "tier").then(|| erp.sql(&["CREATE TYPE tier AS ENUM ('gold', 'silver')"]));
        let columns = format!("code VARCHAR(3), tier {tier}, age SMALLINT, price DECIMAL(4, 2), born DATE");
        people(&scene, &erp, &columns, &["code", "tier", "age", "price", "born"]);
        scene.sql(
            "INSERT INTO person (name, code, tier, age, price, born) VALUES ('Fine', 'äöü', 'gold', '32767', '99.99', '2000-01-01'),
                ('A', 'abcd', NULL, NULL, NULL, NULL), ('B', NULL, 'tin', NULL, NULL, NULL), ('C', NULL, NULL, '32768', NULL, NULL),
                ('D', NULL, NULL, 'old', NULL, NULL), ('E', NULL, NULL, NULL, '100', NULL), ('F', NULL, NULL, NULL, '1.005', NULL),
                ('G', NULL, NULL, NULL, NULL, 'in May')",
        );
        let failures = failures(&plan_then_sync(&scene));
        let causes = [
            "`code` holds 3 characters",
            "`tier` cannot hold tin",
            "`age` cannot hold 32768",
            "`age` cannot hold old",
        ];
        let causes =
            causes.into_iter().chain(["`price` cannot hold 100", "rounded", "`born` cannot hold in May"]);
        assert_eq!(failures.len(), 7, "{failures:#?}");
        failures.iter().zip(causes).for_each(|(failure, cause)| assert_says(failure, &[cause]));
    });
}

#[test]
fn a_column_that_a_trigger_fills_is_not_held_against_a_create() {
    on_each_erp(|scene, erp| {
        let Erp::Served(_, url) = &erp else { return };
        people(&scene, &erp, "slug VARCHAR(40) NOT NULL UNIQUE", &[]);
        erp.sql(match url.starts_with("mysql") {
            true => &["CREATE TRIGGER slug BEFORE INSERT ON person FOR EACH ROW SET NEW.slug = lower(NEW.name)"],
            false => &[
                "CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.slug := lower(NEW.name); RETURN NEW; END'",
                "CREATE TRIGGER fill BEFORE INSERT ON person FOR EACH ROW EXECUTE FUNCTION fill()",
            ],
        });
        scene.sql("INSERT INTO person (name) VALUES ('Ada')");
        assert_eq!(failures(&plan_then_sync(&scene)), [""; 0]);
    });
}

#[test]
fn missing_rights_are_foretold() {
    on_each_erp(|mut scene, erp| {
        let Erp::Served(_, url) = &erp else { return };
        people(&scene, &erp, "city VARCHAR(20)", &["city"]);
        scene.sql("INSERT INTO person (name) VALUES ('Ada'), ('Bo'), ('Cy')");
        scene.sync();
        let (user, (scheme, rest)) = ("planner", url.split_once("://").unwrap());
        erp.sql(&[
            &format!("CREATE USER {user}"),
            &format!("GRANT SELECT, UPDATE (name) ON person TO {user}"),
        ]);
        scene.set("ERP_DB", &format!("{scheme}://{user}@{}", rest.split_once('@').unwrap().1));
        scene.sql("UPDATE person SET city = 'Oslo' WHERE id = 1; DELETE FROM person WHERE id = 2; INSERT INTO person (name) VALUES ('Di')");
        assert_says(
            &failures(&plan_then_sync(&scene)).concat(),
            &["Grant UPDATE", "Grant DELETE", "Grant INSERT"],
        );
    });
}

#[test]
fn child_rows_are_shown_and_checked_one_by_one() {
    on_each_erp(|scene, erp| {
        scene.sql(
            "CREATE TABLE sale (id INTEGER PRIMARY KEY AUTOINCREMENT, number TEXT);
            CREATE TABLE line (id INTEGER PRIMARY KEY, sale INTEGER, sku TEXT, quantity INTEGER);
            INSERT INTO sale VALUES (1, 'S-1'), (2, 'S-2'), (3, 'S-3');
            INSERT INTO line (sale, sku, quantity) VALUES (1, 'CAP', 1), (1, 'MUG', 2), (2, 'CAP', NULL), (3, 'CAP', 1)",
        );
        erp.sql(&[
            "CREATE TABLE sale (id $serial, number VARCHAR(9))",
            "CREATE TABLE line (sale INT NOT NULL, place INT NOT NULL, sku VARCHAR(9), quantity INT NOT NULL,
                PRIMARY KEY (sale, place), UNIQUE (sale, sku))",
        ]);
        let flow = |system| {
            format!(
                "  {system}: {{domain: sales, with: {{connection: {system}, table: sale}}, fields: {{number: number, lines: {{rows: {{table: line, parent: sale}}}}}}}}\n"
            )
        };
        scene.deploy(&format!(
            "{CONNECTIONS}
domains:
  sales:
    fields: {{number: text, lines: {{type: group, list: true, key: [sku], fields: {{sku: text, quantity: integer}}}}}}
    match: [[number]]
    {TWO_WAY}
flows:\n{}",
            ["ledger", "erp"].map(flow).concat()
        ));
        let [only] = &failures(&plan_then_sync(&scene))[..] else { panic!("not one failure") };
        assert_says(only, &["ledger/2: ", "the table `line`", "`quantity` is NOT NULL"]);
        scene.sql("DELETE FROM line WHERE sale = 2 OR sku = 'MUG'; INSERT INTO line (sale, sku, quantity) VALUES (1, 'PEN', 3)");
        let id = erp.rows("SELECT id FROM sale WHERE number = 'S-1'").concat();
        erp.sql(&[&format!("UPDATE line SET quantity = 5 WHERE sale = {id} AND sku = 'CAP'")]);
        assert_eq!(
            overwrites(&plan_then_sync(&scene)),
            [
                "ledger 1: lines[].quantity of sku=CAP 1 -> 5",
                &format!("erp {id}: lines[] {{sku:MUG,quantity:2}} -> null"),
                &format!("erp {id}: lines[] null -> {{sku:PEN,quantity:3}}")
            ]
        );
    });
}

#[test]
fn an_api_that_cannot_read_one_row_shows_the_old_values_that_the_hub_knows() {
    let scene = Scene::new();
    scene.sql("CREATE TABLE person (id INTEGER PRIMARY KEY, name TEXT, city TEXT); INSERT INTO person VALUES (1, 'Ada', 'Oslo')");
    scene.shop.put("people", json!([{"id": "a", "name": "Ada", "home": {"city": "Rome"}}]));
    scene.deploy(
        r#"domains: {people: {fields: {name: text, city: text}, match: [[name]], sources: {ledger: {channel: changed}, shop: {channel: changed, deletes: false}}}}
flows:
  ledger: {domain: people, with: {connection: ledger, table: person}}
  shop:
    domain: people
    with: {connection: shop, get: /people, items: $.items, create: POST /people, update: "PATCH /people/{id}"}
    fields: {name: name, city: home.city}"#,
    );
    assert_eq!(overwrites(&plan_then_sync(&scene)), ["shop a: home.city Rome -> Oslo"]);
}

#[test]
fn a_second_read_in_one_run_does_not_undo_what_has_been_planned() {
    let mut scene = Scene::new();
    let erp = Erp::in_sqlite(&mut scene);
    let table = "CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, city TEXT, boss INTEGER REFERENCES person ON DELETE CASCADE)";
    scene.sql(&format!("{table}; INSERT INTO person (name) VALUES ('Ada'), ('Bo'), ('Cy'), ('Di')"));
    erp.sql(&[table]);
    let with = "table: person, missing: delete";
    scene.deploy(&format!(
        "{CONNECTIONS}
domains: {{people: {{fields: {{name: text, city: text, boss: {{type: reference, to: people}}}}, match: [[name]], {TWO_WAY}}}}}
flows: {{ledger: {{domain: people, with: {{connection: ledger, {with}}}}}, erp: {{domain: people, with: {{connection: erp, {with}}}}}}}"
    ));
    scene.sync();
    scene.sql("UPDATE person SET city = 'Oslo' WHERE id = 1; DELETE FROM person WHERE id = 2; INSERT INTO person (name) VALUES ('Ed')");
    // The run is so slow that its reads are stale before the delete, and are made again.
    let slowly = |event: Event| {
        if matches!(event, Event::Progress("erp", counts) if counts.updated > 0 && counts.read <= 4) {
            scene.wait_minutes(2);
        }
    };
    let (report, plan) = scene.runner().dry_run(&scene.repo, &[], Options::default(), &slowly).unwrap();
    assert!(report.flows[1].1.counts.read > 4, "the ERP was read only once");
    let writes = each(&json!(plan.writes), |write| format!("{} {}", write["connection"], write["op"]));
    assert_eq!(writes, ["erp create", "erp update", "erp delete"]);
    assert!(plan.conflicts.is_empty());
}

#[test]
fn new_rows_that_require_each_other_are_planned_with_their_references() {
    let mut scene = Scene::new();
    let erp = Erp::in_sqlite(&mut scene);
    let tables = "CREATE TABLE store (id INTEGER PRIMARY KEY, name TEXT, staff INTEGER NOT NULL REFERENCES staff DEFERRABLE INITIALLY DEFERRED);
        CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, store INTEGER NOT NULL REFERENCES store DEFERRABLE INITIALLY DEFERRED)";
    scene.sql(&format!("{tables}; BEGIN; INSERT INTO store VALUES (1, 'York', 2); INSERT INTO staff VALUES (2, 'Ada', 1); COMMIT"));
    erp.sql(&[tables]);
    let domains = [("store", "staff"), ("staff", "store")].map(|(own, other)| {
        format!("  {own}: {{fields: {{name: text, {other}: {{type: reference, to: {other}, required: true}}}}, match: [[name]], {TWO_WAY}}}\n")
    });
    let flows = ["ledger", "erp"].map(|system| {
        ["store", "staff"].map(|table| format!("  {system}-{table}: {{domain: {table}, with: {{connection: {system}, table: {table}}}}}\n")).concat()
    });
    scene.deploy(&format!("{CONNECTIONS}\ndomains:\n{}flows:\n{}", domains.concat(), flows.concat()));
    let plan = plan_then_sync(&scene);
    let row_of =
        |flow: &str| plan["writes"].as_array().unwrap().iter().find(|write| write["flow"] == flow).unwrap();
    let (store, staff) = (row_of("erp-store"), row_of("erp-staff"));
    assert_eq!((&store["payload"]["staff"], &staff["payload"]["store"]), (&staff["id"], &store["id"]));
}
