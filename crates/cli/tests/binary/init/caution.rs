//! Where `init` cannot tell, it chooses what destroys nothing, and says so.

use super::{
    matching::{both, numbered},
    system::{Kind::*, Pair},
};
use crate::support::*;

fn warnings(pair: &Pair) -> String {
    pair.project.json(&pair.init_line())["warnings"].to_string()
}

#[test]
fn a_unique_text_is_never_overruled_by_numbers() {
    let rows = |values| numbered("t", values, (1, 30));
    let table = |key| format!("{key}, rank int not null, page_no int not null");
    let (by_id, by_slug) =
        (table("id SERIAL_KEY, slug text not null unique"), table("slug text primary key"));
    for pair in [
        both(&by_id, &rows("n, 's' || n, n, n + 100"), &rows("n + 500, 's' || n, 31 - n, 131 - n")),
        both(&by_slug, &rows("'s' || n, n, n + 100"), &rows("'s' || n, 31 - n, 131 - n")),
    ] {
        assert_says(&pair.project.run(&pair.init_line()), &["share a unique text", "keeps no table in step"]);
    }

    // Equal IDs settle it, and then the numbers are what differs.
    let pair = both(&by_id, &rows("n, 's' || n, n, n + 100"), &rows("n, 's' || n, 31 - n, 131 - n"));
    pair.connect();
    assert_eq!(pair.two.rows("select rank from t where slug = 's1'"), ["30"]);

    let rows = |values| numbered("t (name, price)", values, (1, 30));
    let table = "id SERIAL_KEY, name text not null unique, price numeric";
    let pair = both(table, &rows("'P' || n, n * 10"), &rows("'P' || n, n * 10 + 10"));
    assert_says(&pair.connect(), &["matched by name\n", "two.t.price: the same rows hold other values"]);
    assert_eq!(pair.two.rows("select count(*), min(price) from t"), ["30|20"]);
}

#[test]
fn a_small_table_keeps_its_codes_where_the_other_side_has_words() {
    let table = "id SERIAL_KEY, email text unique, status text";
    let rows = |status| numbered("t (email, status)", status, (1, 3));
    let pair = both(table, &rows("n || '@x.io', 'new'"), &rows("n || '@x.io', '1'"));
    assert_says(&pair.connect(), &["two.t.status: each database has codes of its own"]);
    assert_eq!(pair.two.rows("select distinct status from t"), ["1"]);
}

#[test]
fn two_new_things_with_one_key_are_not_merged() {
    let cases = [
        ("no int primary key, who text, total int", "1, 'Ann', 10", "3, 'Ann', 30", "3, 'Ann', 4000"),
        ("code text primary key, name text", "'C1', 'Ann'", "'C3', 'Cy'", "'C3', 'Di'"),
        ("id SERIAL_KEY, code text unique, name text", "1, 'C1', 'Ann'", "2, 'C3', 'Cy'", "2, 'C3', 'Di'"),
        (
            "list text, no int, item text, primary key (list, no)",
            "'A', 1, 'mug'",
            "'A', 4, 'pan'",
            "'A', 4, 'lid'",
        ),
    ];
    for (table, first, ours, theirs) in cases {
        let insert = |row| format!("insert into t values ({row})");
        let pair = both(table, &insert(first), "");
        pair.connect();
        pair.one.run(&insert(ours));
        pair.two.run(&insert(theirs));
        let rows = || [&pair.one, &pair.two].map(|system| system.rows("select * from t"));
        let before = rows();
        pair.project.fail("sync", 1);
        assert_eq!(rows(), before);
    }
}

#[test]
fn a_key_needs_a_witness_also_where_each_field_has_been_edited() {
    let rows =
        |first, second| format!("insert into t values ('C1', '{first}', 'Rome'), ('C2', 'Bob', '{second}')");
    let pair =
        both("code text primary key, name text, city text", &rows("Ann", "Oslo"), &rows("Anne", "Linz"));
    pair.connect();
    pair.one.run("insert into t values ('C3', 'Cy', 'Bern')");
    pair.two.run("insert into t values ('C3', 'Di', 'Graz')");
    pair.project.fail("sync", 1);
    assert_eq!(pair.two.rows("select * from t"), ["C1|Ann|Rome", "C2|Bob|Oslo", "C3|Di|Graz"]);
}

#[test]
fn a_later_match_by_one_value_waits_for_a_steward_if_the_names_differ() {
    for (key, renamed) in [("code", "Cy"), ("code", "Di"), ("email", "Cy"), ("email", "Di")] {
        let rows = |name| format!("insert into t values ('a@x', '{name}'), ('b@x', 'Bob'), ('c@x', 'Col')");
        let pair = both(&format!("{key} text primary key, name text"), &rows("Ann"), &rows("Anne"));
        pair.connect();
        pair.one.run("insert into t values ('d@x', 'Cy'), ('e@x', 'Eve')");
        pair.two.run("insert into t values ('d@x', 'Di'), ('e@x', 'Eve')");
        pair.project.run("sync");
        assert_eq!(pair.one.rows("select name from t"), ["Ann", "Bob", "Col", "Cy", "Eve"]);
        assert_eq!(pair.two.rows("select name from t"), ["Ann", "Bob", "Col", "Di", "Eve"]);
        assert_says(&pair.project.run("quarantine list t"), &["d@x", "possible_match", "another `name`"]);

        let system = if renamed == "Cy" { &pair.one } else { &pair.two };
        system.run(&format!("update t set {key} = 'f@x' where name = '{renamed}'"));
        pair.sync();
        assert_eq!(pair.agreed(&["select name from t"]), [["Ann", "Bob", "Col", "Cy", "Di", "Eve"]]);
    }
}

#[test]
fn a_code_in_another_case_pairs_no_rows_that_share_nothing_else() {
    let (table, rows) = ("code text primary key, name text", |last| {
        format!("insert into t values ('m', 'metre'), ('s', 'second'), {last}")
    });
    let pair = both(table, &rows("('Pa', 'pascal')"), &rows("('pA', 'picoampere')"));
    assert_says(&pair.project.run(&pair.init_line()), &["differs in letter case", "keeps no table in step"]);

    let kinds =
        |last| format!("insert into t values ('m', 'metre', 'length'), ('s', 'second', 'time'), {last}");
    let with_kinds = |one, two| both(&format!("{table}, kind text"), &kinds(one), &kinds(two));
    let pair = with_kinds("('mW', 'milliwatt', 'power')", "('MW', 'megawatt', 'power')");
    assert_says(&pair.project.run(&pair.init_line()), &["differs in letter case"]);

    let pair = with_kinds("('Pa', 'pascal', 'pressure')", "('pA', 'picoampere', 'current')");
    pair.connect();
    assert_eq!(pair.agreed(&["select code from t"]), [["Pa", "m", "pA", "s"]]);

    let pair = both(table, &rows("('Pa', 'pascal')"), &rows("('PA', 'pascal')"));
    pair.connect();
    assert_eq!(pair.two.rows("select count(*) from t"), ["3"]);
}

#[test]
fn orders_are_not_matched_without_their_customers() {
    let rows = |id| format!("insert into t values ({id}, {id}, '2026-01-01', 10)");
    let pair = both("id SERIAL_KEY, customer_id int, day date, total numeric", &rows(1), &rows(2));
    assert_says(&pair.project.run(&pair.init_line()), &["a reference is left out", "keeps no table in step"]);
}

#[test]
fn keys_that_differ_in_case_and_ids_of_copies_keep_new_things_apart() {
    let pair = both("code text primary key", "insert into t values ('m')", "");
    pair.connect();
    pair.one.run("insert into t values ('M'), ('pA')");
    pair.two.run("insert into t values ('Pa')");
    pair.sync();
    assert_eq!(pair.agreed(&["select * from t"]), [["M", "Pa", "m", "pA"]]);

    let rows = "insert into t values (1, 'card', 10), (2, 'card', 10), (3, 'cash', 20)";
    let pair = both("id SERIAL_KEY, method text, amount int", rows, rows);
    pair.connect();
    pair.one.run("insert into t values (4, 'card', 11)");
    pair.two.run("insert into t values (4, 'card', 999)");
    pair.sync();
    assert_eq!(pair.agreed(&["select amount from t"]), [["10", "10", "11", "20", "999"]]);
}

#[test]
fn numbers_that_may_be_references_are_not_copied() {
    let script = |ann, bob| {
        format!(
            "create table users (id SERIAL_KEY, email text unique);
             create table doc (id SERIAL_KEY, title text unique, created_by int, user_no int, user_id int, checker int);
             insert into users values ({ann}, 'a@x'), ({bob}, 'b@x');
             insert into doc values (1, 'A', {ann}, {ann}, {ann}, {ann}), (2, 'B', {bob}, {bob}, {bob}, {bob}),
                 (3, 'C', null, null, 1{ann}, null), (4, 'D', null, null, 2{ann}, null);"
        )
    };
    let pair = Pair::of_files(&script(1, 2), &script(2, 1));
    let before = pair.two.rows("select * from doc");
    assert_says(
        &pair.connect(),
        &[
            "two.doc.CreatedBy: it looks like a reference",
            "two.doc.UserNo: it seems to refer to one.users",
            "two.doc.UserId: it seems to refer to one.users, but some of its values are no IDs",
            "two.doc.checker: the same rows hold other values",
        ],
    );
    assert_eq!(pair.two.rows("select * from doc"), before);
}

#[test]
fn a_column_that_a_trigger_sets_sometimes_takes_edits() {
    let tables = "create table customer (id SERIAL_KEY, email text unique, status text, mood text);
                  create table orders (id SERIAL_KEY, customer_id int references customer, ref text unique);
                  insert into customer values (1, 'a@x', 'lead', null);";
    let trigger = "create trigger t after insert on orders begin
                   update customer set status = 'active' where id = new.customer_id and status = 'lead';
                   update customer set mood = 'glad' where id = new.customer_id; end";
    let pair = Pair::of_files(&format!("{tables}{trigger}"), tables);
    assert_says(&warnings(&pair), &["A trigger sometimes sets one.customer.status"]);
    assert_says(&pair.connect(), &["two.customer.mood: a trigger on another table sets it"]);
    pair.two.run("update customer set status = 'blocked'");
    pair.sync();
    assert_eq!(pair.agreed(&["select status from customer"]), [["blocked"]]);
}

#[test]
fn stock_that_triggers_keep_is_counted_once() {
    let script = "
        create table product (id SERIAL_KEY, sku varchar(9) unique, stock int);
        create table line (id SERIAL_KEY, product_id int references product (id), qty int);
        insert into product (sku, stock) values ('MUG', 100);
        Postgres: create function f() returns trigger language plpgsql as $$ begin update only product as p set stock = p.stock - new.qty where id = new.product_id; return new; end $$;
        Postgres: create trigger t after insert on line for each row execute function f();
        MariaDb: create trigger t after insert on line for each row update product p set p.stock = p.stock - new.qty where id = new.product_id;";
    let Some(pair) = Pair::new((Postgres, MariaDb), script, script) else { return };
    assert_says(
        &pair.connect(),
        &["one.product.stock, two.product.stock: the database sets it by a trigger"],
    );
    pair.one.run("insert into line (product_id, qty) values (1, 10)");
    pair.sync();
    assert_eq!(pair.agreed(&["select stock from product"]), [["90"]]);

    let plain = "create table product (id SERIAL_KEY, sku text unique, stock int)";
    let Some(pair) = Pair::new((Postgres, Sqlite), script, plain) else { return };
    assert_says(&warnings(&pair), &["one.product.stock is only read"]);
}

#[test]
fn zero_stands_for_no_parent() {
    let table = "id SERIAL_KEY, name text unique, parent_id int not null default 0";
    let pair = both(table, "insert into t values (5, 'root', 0), (6, 'kid', 5)", "");
    pair.connect();
    pair.two.run("insert into t (name) values ('top')");
    pair.sync();
    let query = "select c.name, coalesce(p.name, c.parent_id) from t c left join t p on p.id = c.parent_id";
    assert_eq!(pair.agreed(&[query]), [["kid|root", "root|0", "top|0"]]);
}

#[test]
fn binary_keys_are_followed_and_a_tiny_number_stays_a_number() {
    let tables = "
        MariaDb: create table k (id binary(2) primary key, level tinyint(1));
        MariaDb: create table child (id SERIAL_KEY, k_id binary(2) references k (id));
        Postgres Sqlite: create table k (id BYTES primary key, level smallint);
        Postgres Sqlite: create table child (id SERIAL_KEY, k_id BYTES references k (id));
    ";
    let rows =
        "insert into k values (FROM_HEX('00FF'), 1); insert into child (k_id) values (FROM_HEX('00FF'));";
    for kinds in [(MariaDb, Postgres), (Postgres, Sqlite)] {
        let Some(pair) = Pair::new(kinds, &format!("{tables}{rows}"), tables) else { continue };
        pair.connect();
        pair.two.run("update k set level = 5");
        pair.sync();
        assert_eq!(
            pair.agreed(&["select TO_HEX(k_id), level from child join k on k.id = k_id"]),
            [["00FF|5"]]
        );
    }
}

#[test]
fn columns_are_paired_by_values_only_if_matched_rows_agree() {
    let script = |column, rows| {
        format!(
            "create table t (id SERIAL_KEY, email text unique, {column} text); insert into t values {rows}"
        )
    };
    let one = script("city", "(1, 'a@x', 'Rome'), (2, 'b@x', 'Oslo')");
    let pair = Pair::of_files(&one, &script("birthplace", "(1, 'a@x', 'Oslo'), (2, 'b@x', 'Rome')"));
    assert_says(&pair.connect(), &["one.t.city, two.t.birthplace: they share values, but no matched rows"]);
    assert_eq!(pair.two.rows("select email, birthplace from t"), ["a@x|Oslo", "b@x|Rome"]);

    let pair = Pair::of_files(&one, &script("town", "(1, 'a@x', 'Rome'), (2, 'b@x', 'Oslo')"));
    assert_says(&warnings(&pair), &["one.t.city and two.t.town were paired"]);
}

#[test]
fn what_the_rows_hold_does_not_become_a_constant() {
    let script = |columns, values: &str| {
        let rows = numbered("u", &format!("n, n || '@x', 'h' || n, {values}"), (1, 3));
        format!("create table u (id SERIAL_KEY, email text unique, pw_hash text, {columns}); {rows}")
    };
    let other = "create table u (id SERIAL_KEY, email text unique, pw_hash text)";
    let pair = Pair::of_files(&script("pass text not null", "'hunter2'"), other);
    assert!(!(warnings(&pair) + &pair.model()).contains("hunter2"));
    assert_says(&pair.model(), &["pw_hash: {type: text, masked: true}", "creates: false"]);

    let pair = Pair::of_files(&script("is_admin int not null, role text not null", "1, 'admin'"), other);
    pair.two.run("insert into u (email) values ('new@x')");
    pair.connect();
    assert_eq!(pair.one.rows("select is_admin, role from u where email = 'new@x'"), ["0|"]);
}

#[test]
fn a_guess_does_not_merge_namesakes_or_a_family() {
    let table = "id SERIAL_KEY, name text, email text, city text";
    let insert = |rows| format!("insert into t values {rows}");
    for (one, two) in [
        (
            "(1, 'Ann', null, 'Rome'), (2, 'Bob', null, 'Oslo')",
            "(7, 'Ann', null, 'Rome'), (8, 'Bob', null, 'Linz')",
        ),
        (
            "(1, 'Ann', 'a@x', 'Rome'), (2, 'Bob', 'f@x', 'Oslo')",
            "(7, 'Ann', 'a@x', 'Rome'), (8, 'Cy', 'f@x', 'Linz')",
        ),
    ] {
        let pair = both(table, &insert(one), &insert(two));
        assert_says(&pair.project.run(&pair.init_line()), &["not declared unique", "keeps no table in step"]);
    }

    let pair = both(table, &insert("(1, 'Ann', 'a@x', 'Rome')"), &insert("(7, 'Ann', 'a@x', 'Rome')"));
    pair.connect();
    pair.one.run(&insert("(2, 'Bob', 'f@x', 'Oslo')"));
    pair.two.run(&insert("(8, 'Cy', 'f@x', 'Oslo')"));
    pair.sync();
    assert_eq!(pair.agreed(&["select name from t"]), [["Ann", "Bob", "Cy"]]);
}
