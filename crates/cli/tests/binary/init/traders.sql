-- A wholesaler, whose keys are codes and numbers that people assign.
create table customers (customer_id varchar(5) primary key, company_name varchar(40) not null, region varchar(15));
create table employees (
    employee_id smallint primary key, last_name varchar(20) not null, birth_date date, photo BYTES,
    reports_to smallint references employees (employee_id)
);
create table territories (territory_id varchar(20) primary key, title char(20) not null);
create table employee_territories (
    employee_id smallint not null references employees (employee_id),
    territory_id varchar(20) not null references territories (territory_id),
    primary key (employee_id, territory_id)
);
create table products (
    product_id smallint primary key, product_name varchar(40) not null, unit_price SINGLE, discontinued boolean not null
);
create table orders (
    order_id integer primary key, customer_id varchar(5) references customers (customer_id),
    employee_id smallint references employees (employee_id), order_date MOMENT, freight numeric(10, 2) default 0
);
create table order_details (
    order_id integer not null references orders (order_id), product_id smallint not null references products (product_id),
    quantity smallint not null, primary key (order_id, product_id)
);
create table shipments (
    shipment_id SERIAL_KEY, order_id integer not null, product_id smallint not null, parcel_note text,
    foreign key (order_id, product_id) references order_details (order_id, product_id)
);
create view big_orders as select order_id from orders where freight > 50;
-- rows
insert into customers values ('ALDER', 'Alder & Sons', null), ('BIRCH', 'Birch''s Deli', 'North'), ('birc2', '', 'n/a');
insert into employees values (2, 'Okafor', '1952-02-19', FROM_HEX('00FF10'), null);
insert into employees values (1, 'Lindqvist', '1968-12-08', null, 2), (3, 'Okafor', null, FROM_HEX('5C7831'), 1);
insert into territories values ('01581', 'Westboro'), ('1581', 'Bedford');
insert into employee_territories values (1, '01581'), (1, '1581'), (3, '1581');
insert into products values (11, 'Cheese', 21.35, false), (42, 'Noodles', 14, true), (72, 'Noodles', null, false);
insert into orders values (10248, 'ALDER', 3, '1996-07-04 00:00:00', 32.38), (10249, 'BIRCH', 1, '1996-07-05 13:30:00', null);
insert into order_details values (10248, 11, 12), (10248, 42, 10), (10249, 11, 9);
insert into shipments (order_id, product_id, parcel_note) values (10248, 42, 'fragile'), (10248, 42, 'fragile');
