//! Whole schemas go through the four commands, and then through edits, new rows and deletes on both sides.

use super::system::{
    Kind::{self, *},
    Pair,
};
use crate::support::*;

const DIRECTIONS: [(Kind, Kind); 6] = [
    (Postgres, Sqlite),
    (Sqlite, MariaDb),
    (MariaDb, Postgres),
    (Sqlite, Postgres),
    (Postgres, MariaDb),
    (MariaDb, Sqlite),
];

/// A database with the script's rows beside an empty copy, in each direction.
fn copies(script: &str) -> impl Iterator<Item = Pair> {
    let tables = script.split_once("-- rows").unwrap().0;
    DIRECTIONS.into_iter().filter_map(move |kinds| Pair::new(kinds, script, tables))
}

/// Fills the copy, which must leave the original as it was.
fn fill(pair: &Pair, queries: &[&str]) -> String {
    let before = Vec::from_iter(queries.iter().map(|query| pair.one.rows(query)));
    let said = pair.connect();
    assert_eq!(pair.agreed(queries), before);
    said
}

#[test]
fn keys_that_people_assign_are_carried() {
    let queries = [
        "select customer_id, company_name, region from customers",
        "select employee_id, last_name, birth_date, coalesce(TO_HEX(photo), ''), reports_to from employees",
        "select employee_id, territory_id, trim(title) from employee_territories join territories using (territory_id)",
        "select product_id, product_name, unit_price from products where not discontinued",
        "select order_id, customer_id, employee_id, replace(substr(concat(order_date, ''), 1, 19), 'T', ' '),
         cast(round(freight * 100) as integer) from orders",
        "select order_id, product_id, quantity from order_details",
        "select order_id, product_id, parcel_note from shipments",
    ];
    for pair in copies(include_str!("traders.sql")) {
        assert_says(&fill(&pair, &queries), &["it is a view"]);
        pair.one.run(
            "update employees set photo = FROM_HEX('CAFE'), reports_to = null where employee_id = 1;
             insert into products values (80, 'Tea', 4.5, false);
             insert into order_details values (10249, 80, 1);
             delete from employee_territories where employee_id = 1 and territory_id = '1581';",
        );
        pair.two.run(
            "insert into customers values ('CEDAR', 'Cedar', null);
             insert into orders values (10300, 'CEDAR', 2, '1997-01-01 08:00:00', 1.5);
             insert into order_details values (10300, 72, 3);
             delete from shipments;
             delete from order_details where order_id = 10248;
             delete from orders where order_id = 10248;
             update orders set customer_id = null where order_id = 10249;
             delete from customers where customer_id = 'BIRCH';
             insert into shipments (order_id, product_id) values (10300, 72);",
        );
        pair.project.run("sync --allow-mass-delete");
        pair.sync();
        let rows = pair.agreed(&queries);
        assert_eq!(rows[1][0], "1|Lindqvist|1968-12-08|CAFE|NULL");
        assert_eq!(
            rows[4],
            ["10249|NULL|1|1996-07-05 13:30:00|NULL", "10300|CEDAR|2|1997-01-01 08:00:00|150"]
        );
        assert_eq!(rows[5], ["10249|11|9", "10249|80|1", "10300|72|3"]);
        assert_eq!((rows[0].len(), rows[2].len(), rows[6].len()), (3, 2, 1));
        pair.one.run("insert into orders (order_id, order_date) values (10301, '1997-01-02 00:00:00')");
        pair.two.run("update order_details set product_id = 42 where product_id = 80");
        pair.sync();
        assert_eq!(pair.agreed(&queries)[5], ["10249|11|9", "10249|42|1", "10300|72|3"]);
    }
}

#[test]
fn what_a_database_computes_is_left_to_it() {
    let queries = [
        "select title, rating, rental_hours from film",
        "select first_name, last_name, title from film_actor join actor using (actor_id) join film using (film_id)",
        "select district, m.user_name, s.user_name, s.password from store
         join staff s using (store_id) left join staff m on m.staff_id = manager_id",
        "select count(*) from film_text",
    ];
    for pair in copies(include_str!("rentals.sql")) {
        let said = fill(&pair, &queries).to_lowercase().replace('_', "");
        assert_says(
            &said,
            &["one.film.rentalhours", "two.film.lastupdate", "a trigger on film adds its rows"],
        );
        assert_says(&pair.model(), &["password: {type: text, masked: true}"]);
        if pair.one.kind == Postgres {
            let features = if pair.two.kind == Sqlite {
                r#"["Trailers","Deleted Scenes"]"#
            } else {
                "Trailers,Deleted Scenes"
            };
            assert_eq!(
                pair.two.rows("select special_features from film where title = 'Dinosaur'"),
                [features]
            );
        }
        pair.one.run(
            "update film set rental_days = 1 where title = 'Dinosaur';
             insert into actor (first_name, last_name) values ('Susan', 'Davis');
             insert into film_actor select max(actor_id), 2 from actor;
             update store set manager_id = null where district = '';
             delete from staff where user_name = 'mike';",
        );
        pair.two.run(
            "update film set rating = 'R' where title = 'Dinosaur';
             insert into film (title) values ('Holes');
             delete from film_actor where actor_id in (select actor_id from actor where first_name = 'Ed');
             delete from actor where first_name = 'Ed';
             update store set district = '' where district = 'Alberta';",
        );
        pair.sync();
        let rows = pair.agreed(&queries);
        assert_eq!(rows[0], ["Dinosaur|R|24", "Goldfinger|NULL|72", "Holes|G|72"]);
        assert_eq!(rows[1], ["Susan|Davis|Dinosaur", "Susan|Davis|Dinosaur", "Susan|Davis|Goldfinger"]);
        assert_eq!(rows[2], ["|jon|jon|NULL"]);
    }
}

#[test]
fn the_same_things_under_other_ids_are_linked() {
    let queries = [
        "select email, full_name, phone from users",
        "select c.name, p.name, g.name from categories c left join categories p on p.id = c.parent_id
         left join categories g on g.id = p.parent_id",
        "select sku, g.name from products left join categories c on c.id = category_id
         left join categories p on p.id = c.parent_id left join categories g on g.id = p.parent_id",
        "select phone, placed_at, status, sku, quantity from order_items i join orders o on o.id = order_id
         join users u on u.id = user_id join products p on p.id = product_id",
        "select count(*) from orders",
        "select id, label from coupons",
    ];
    let shop = |offset: &str| include_str!("shop.sql").replace("OFFSET", offset);
    // The IDs overlap, and each means another thing on the other side.
    for pair in DIRECTIONS.into_iter().filter_map(|kinds| Pair::new(kinds, &shop("0"), &shop("1"))) {
        assert_says(&fill(&pair, &queries), &["it records the migrations"]);
        assert_says(&pair.model(), &["guessed from its name"]);
        pair.one.run(
            "insert into users (email, full_name) values ('bo@example.com', 'Bo');
             insert into categories (name, parent_id) values ('Hats', 2);
             update products set category_id = null where sku = 'S-1';
             delete from order_items where id = 2;",
        );
        pair.two.run(
            r#"insert into users (email, full_name, phone) values ('bo@example.com', 'Bo', '555-04');
             update users set settings = '{"b": [1, 2], "a": null}' where phone = '555-02';
             update order_items set quantity = 5 where id = 4;
             insert into coupons values ('3f2b8c1e-0000-4000-8000-000000000002', 'Spring');
             delete from orders where id = 3;"#,
        );
        pair.sync();
        let rows = pair.agreed(&queries);
        assert_eq!((rows[0].len(), rows[1].len(), &rows[4][0][..], rows[5].len()), (4, 7, "2", 2));
        assert_eq!(rows[2], ["S-1|NULL", "S-2|Women"]);
        assert_eq!(
            rows[3],
            ["555-01|2025-03-01 10:00:00|paid|S-1|1", "555-03|2025-03-02 10:00:00|NULL|S-1|5"]
        );
    }
}

#[test]
fn a_required_column_that_only_one_side_has_gets_a_value() {
    let strict = "
        create table tenant (id integer primary key);
        create table person (
            id SERIAL_KEY, email varchar(50), title varchar(9) not null, score integer not null, since MOMENT not null,
            handle varchar(30) not null unique, tenant_id integer not null references tenant (id)
        );
        insert into tenant values (7);
        insert into person (email, title, score, since, handle, tenant_id) values ('a@x', 'Dr', 1, '2020-01-01', 'a', 7),
            ('b@x', 'Ms', 2, '2020-01-02', 'b', 7), ('c@x', 'Mr', 3, '2020-01-03', 'c', 7);";
    for kind in [Postgres, MariaDb, Sqlite] {
        let Some(pair) = Pair::new((kind, Sqlite), strict, "create table people (id SERIAL_KEY, mail text)")
        else {
            continue;
        };
        assert_says(&pair.connect(), &["one.person.score", "no other database's table has such a column"]);
        pair.two.run("insert into people (mail) values ('d@x'), ('e@x')");
        pair.sync();
        assert_eq!(
            pair.one.rows("select email, title, tenant_id from person where score = 0"),
            ["d@x||7", "e@x||7"]
        );
    }
}

#[test]
fn a_key_that_one_side_generates_and_the_other_does_not_stays_the_same() {
    for (kind, other) in DIRECTIONS {
        let Some(pair) = Pair::new(
            (kind, other),
            "create table part (id SERIAL_KEY, name text); insert into part (name) values ('bolt');",
            "create table part (id bigint primary key, name text)",
        ) else {
            continue;
        };
        pair.connect();
        pair.two.run("insert into part values (2, 'nut')");
        pair.sync();
        pair.one.run("insert into part (name) values ('washer')");
        pair.sync();
        assert_eq!(pair.agreed(&["select id, name from part"]), [["1|bolt", "2|nut", "3|washer"]]);
    }
}

#[test]
fn odd_names_labels_and_schemas_are_kept_apart_from_the_model() {
    let Some(pair) = Pair::new(
        (Postgres, MariaDb),
        r#"create schema sales; create type state as enum ('in_progress', 'done'); create type place as (x int, y int);
           create table sales."Order: #1" (id serial primary key, "no" text, "a""b
           c" text, "größe" int, state state, place place, grid int[][]);
           insert into sales."Order: #1" values (1, '${X}', 'null', 5, 'in_progress', (1, 2), '{{1},{2}}');"#,
        "create table `order 1` (id SERIAL_KEY, `No` text, `a b c` text, `Größe` int,
            state enum('In Progress', 'Done'), place text, grid text)",
    ) else {
        return;
    };
    assert_says(&pair.connect(), &["cannot carry values of the type place", "its lists hold other lists"]);
    assert_eq!(pair.two.rows("select * from `order 1`"), ["1|${X}|null|5|In Progress|NULL|NULL"]);
}

#[test]
fn three_databases_share_what_at_least_two_have() {
    let pair = Pair::of_files(
        "create table tag (id SERIAL_KEY, name text unique, colour text); insert into tag values (1, 'new', 'red');
         create table note (id SERIAL_KEY, body text)",
        "create table tags (id SERIAL_KEY, name text unique); insert into tags values (5, 'old'), (6, 'new')",
    );
    let script = "create table tags (id SERIAL_KEY, name text, colour text); create table notes (id SERIAL_KEY, body text);
                  insert into notes values (1, 'hello')";
    let three = super::system::System::new(&pair.project, "three", Sqlite, script).unwrap();
    pair.project.run(&format!("{} --connect three={}", pair.init_line(), three.url));
    pair.project.run("apply");
    pair.sync();
    assert_eq!(three.rows("select name, colour from tags"), ["new|red", "old|NULL"]);
    assert_eq!(pair.one.rows("select body from note"), ["hello"]);
}

#[test]
fn empty_lists_and_empty_bytes_pass_through_columns_that_take_no_null() {
    let script = "
        Postgres: create table t (id SERIAL_KEY, tags text[] not null, sizes int[], icon BYTES not null);
        MariaDb Sqlite: create table t (id SERIAL_KEY, tags DOCUMENT not null, sizes DOCUMENT, icon BYTES not null);";
    for kind in [MariaDb, Sqlite] {
        let filled = format!("{script}\ninsert into t (tags, sizes, icon) values ('{{}}', '{{2,1,2}}', '')");
        let Some(pair) = Pair::new((Postgres, kind), &filled, script) else { continue };
        pair.connect();
        assert_eq!(pair.two.rows("select tags, sizes, length(icon) from t"), ["[]|[2,1,2]|0"]);
        pair.two
            .run(r#"insert into t (tags, icon) values ('["a, b"]', FROM_HEX('00')), ('[]', FROM_HEX('01'))"#);
        pair.sync();
        assert_eq!(pair.one.rows("select tags, TO_HEX(icon) from t"), [r#"{"a, b"}|00"#, "{}|", "{}|01"]);
    }
}

#[test]
fn a_copy_that_stamps_its_rows_leaves_the_times_of_the_original_alone() {
    let Some(pair) = Pair::new(
        (Sqlite, MariaDb),
        "create table t (id SERIAL_KEY, name text, changed MOMENT); insert into t values (1, 'Ana', '2020-01-01 00:00:00')",
        "create table t (id SERIAL_KEY, name text, changed timestamp default now() on update now())",
    ) else {
        return;
    };
    assert_says(&pair.connect(), &["two sets it at each update"]);
    assert_eq!(pair.one.rows("select * from t"), ["1|Ana|2020-01-01 00:00:00"]);
}

#[test]
fn references_may_share_a_column_or_name_a_code_or_form_a_required_cycle() {
    let script = "
        create table company (code varchar(4) primary key);
        create table depot (
            company varchar(4) not null references company (code), nr integer not null, primary key (company, nr)
        );
        create table item (
            company varchar(4) not null references company (code), sku varchar(9) not null, depot integer,
            primary key (company, sku), foreign key (company, depot) references depot (company, nr)
        );
        create table writer (id SERIAL_KEY, login varchar(9) not null unique, company varchar(4) references company (code));
        create table profile (writer_id integer primary key references writer (id), bio text);
        create table article (id SERIAL_KEY, author varchar(9) references writer (login));
        -- rows
        insert into company values ('A'), ('B');
        insert into depot values ('A', 1), ('B', 1);
        insert into item values ('A', 'cap', null), ('B', 'cap', 1);
        insert into writer values (7, 'ana', 'A');
        insert into profile values (7, 'Hello');
        insert into article (author) values ('ana');";
    let queries = [
        "select * from item",
        "select login, bio from profile join writer on id = writer_id",
        "select author from article",
    ];
    for pair in copies(script).take(3) {
        fill(&pair, &queries);
        pair.two.run("update item set depot = case when depot is null then 1 end");
        pair.sync();
        assert_eq!(pair.agreed(&queries)[0], ["A|cap|1", "B|cap|NULL"]);
    }

    let cycle = "create table store (id SERIAL_KEY, name text, boss integer not null references staff);
                 create table staff (id SERIAL_KEY, name text, store integer not null references store);";
    let rows = "begin; pragma DEFER_FOREIGN_KEYS = on;
                insert into store values (3, 'Quay', 4); insert into staff values (4, 'Ana', 3); commit;";
    let pair = Pair::of_files(&format!("{cycle}{rows}"), cycle);
    fill(&pair, &["select s.name, b.name from store s join staff b on b.id = boss and b.store = s.id"]);
}

#[test]
fn json_that_is_no_object_keeps_its_type() {
    let tables = "create table t (id SERIAL_KEY, setting DOCUMENT);";
    let script = format!(
        r#"{tables} -- rows
        insert into t (setting) values ('true'), ('false'), ('5'), ('"5"'), (null);"#
    );
    for pair in copies(&script).take(4) {
        fill(&pair, &["select setting from t"]);
    }
}
