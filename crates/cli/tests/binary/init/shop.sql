-- A web shop, with a tree of categories, documents, and references that no foreign key declares.
create table schema_migrations (version varchar(20) primary key);
create table users (id SERIAL_KEY, email varchar(100), full_name varchar(100), phone varchar(20), settings DOCUMENT);
create table categories (id SERIAL_KEY, name varchar(50) not null, parent_id integer);
create table products (
    id SERIAL_KEY, sku varchar(20) not null unique, name varchar(100), price numeric(10, 2) not null, category_id integer
);
create table orders (id SERIAL_KEY, user_id integer not null references users (id), placed_at MOMENT not null, status varchar(10));
create table order_items (
    id SERIAL_KEY, order_id integer not null references orders (id), product_id integer not null references products (id),
    quantity integer not null
);
create table coupons (id GUID primary key, label varchar(20));
-- rows
insert into schema_migrations values ('2024');
insert into users values (OFFSET + 1, 'ana@example.com', 'Ana Lima', '555-01', '{"news": true}');
insert into users values (OFFSET + 2, 'ana.lima@example.com', 'Ana Lima', '555-02', null), (OFFSET + 3, null, 'Guest', '555-03', null);
insert into categories values (OFFSET + 1, 'Men', null), (OFFSET + 2, 'Women', null), (OFFSET + 3, 'Shoes', OFFSET + 1);
insert into categories values (OFFSET + 4, 'Shoes', OFFSET + 2), (OFFSET + 5, 'Sale', OFFSET + 3), (OFFSET + 6, 'Sale', OFFSET + 4);
insert into products values (OFFSET + 1, 'S-1', 'Boot', 59.9, OFFSET + 5), (OFFSET + 2, 'S-2', 'Boot', 59.9, OFFSET + 6);
insert into orders values (OFFSET + 1, OFFSET + 1, '2025-03-01 10:00:00', 'paid'), (OFFSET + 2, OFFSET + 1, '2025-03-02 10:00:00', 'paid');
insert into orders values (OFFSET + 3, OFFSET + 3, '2025-03-02 10:00:00', null);
insert into order_items values (OFFSET + 1, OFFSET + 1, OFFSET + 1, 1), (OFFSET + 2, OFFSET + 1, OFFSET + 2, 1);
insert into order_items values (OFFSET + 3, OFFSET + 3, OFFSET + 1, 2);
insert into coupons values ('3f2b8c1e-0000-4000-8000-000000000001', 'Spring');
Postgres: select setval(oid, 100) from pg_class where relkind = 'S';
