-- A film library, with generated keys, a cycle, triggers and each database's own types.
Postgres: create type rating as enum ('G', 'PG', 'R');
create table actor (actor_id SERIAL_KEY, first_name varchar(45) not null, last_name varchar(45) not null);
create table film (
    film_id SERIAL_KEY, title varchar(255) not null, rating RATING default 'G', special_features FEATURES,
    rental_days smallint not null default 3, rental_hours integer generated always as (rental_days * 24) stored,
    MariaDb: last_update timestamp not null default CURRENT_TIMESTAMP on update CURRENT_TIMESTAMP
    Postgres Sqlite: last_update INSTANT not null default CURRENT_TIMESTAMP
);
create table film_actor (
    actor_id integer not null references actor (actor_id), film_id integer not null references film (film_id),
    primary key (actor_id, film_id)
);
create table film_text (film_id integer primary key, title varchar(255));
Postgres MariaDb: create table store (store_id SERIAL_KEY, district varchar(20) not null, manager_id integer unique);
Sqlite: create table store (store_id SERIAL_KEY, district varchar(20) not null, manager_id integer unique references staff);
create table staff (
    staff_id SERIAL_KEY, user_name varchar(16) not null, password varchar(40), hired_at INSTANT null,
    store_id integer not null references store (store_id)
);
Postgres MariaDb: alter table store add foreign key (manager_id) references staff (staff_id);
create view film_list as select title from film;
Postgres: create function touch() returns trigger language plpgsql as $$ begin NEW.last_update = now(); return NEW; end $$;
Postgres: create trigger touch before update on film for each row execute function touch();
Postgres: create function add_text() returns trigger language plpgsql as $$ begin insert into film_text values (NEW.film_id, NEW.title); return NEW; end $$;
Postgres: create trigger add_text after insert on film for each row execute function add_text();
MariaDb: create trigger add_text after insert on film for each row insert into film_text values (NEW.film_id, NEW.title);
Sqlite: create trigger add_text after insert on film begin insert into film_text values (NEW.film_id, NEW.title); end;
Sqlite: create trigger touch after update on film begin update film set last_update = datetime('now') where film_id = NEW.film_id; end;
-- rows
insert into actor (first_name, last_name) values ('Susan', 'Davis'), ('Susan', 'Davis'), ('Ed', 'Chase');
insert into film (title, rating, rental_days) values ('Dinosaur', 'PG', 6), ('Goldfinger', null, 3);
Postgres: update film set special_features = '{Trailers,"Deleted Scenes"}' where film_id = 1;
insert into film_actor values (1, 1), (2, 1), (3, 2);
insert into store (district) values (''), ('Alberta');
insert into staff (user_name, password, hired_at, store_id) values ('mike', 'x1', '2020-02-15 09:00:00', 1), ('jon', null, null, 2);
update store set manager_id = store_id;
