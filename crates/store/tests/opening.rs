//! What a store refuses to open, and how it reaches PostgreSQL.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
};

use crosstie_store::{SCHEMA_VERSION, Store, StoreError};
use crosstie_testkit::{Certificates, Server};

fn refusal(location: &str) -> StoreError {
    Store::open(location).err().expect("it should be refused")
}

#[test]
fn a_newer_schema_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hub.db").display().to_string();
    let raise = "UPDATE schema_version SET version = version + 1";
    Store::open(&file).unwrap();
    rusqlite::Connection::open(&file).unwrap().execute_batch(raise).unwrap();
    assert!(matches!(refusal(&file), StoreError::NewerSchema { found, .. } if found == SCHEMA_VERSION + 1));

    let Some(server) = crosstie_testkit::postgres() else { return };
    let url = server.create_database();
    Store::open(&url).unwrap();
    let client = crosstie_pgurl::Address::parse(&url, None).unwrap().connect(None).unwrap();
    client.batch_execute(&format!("SET search_path = crosstie; {raise}")).unwrap();
    assert!(matches!(refusal(&url), StoreError::NewerSchema { .. }));
}

#[test]
fn another_programs_file_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (text, database) = (folder.path().join("notes.csv"), folder.path().join("shop.db"));
    fs::write(&text, "id,name\n".repeat(100)).unwrap();
    rusqlite::Connection::open(&database).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
    for (file, cause) in [(text, "not a SQLite database"), (database, "another program's tables")] {
        let before = fs::read(&file).unwrap();
        assert!(refusal(file.to_str().unwrap()).to_string().contains(cause));
        assert_eq!(fs::read(&file).unwrap(), before);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn no_error_shows_a_password() {
    let mut urls =
        vec!["mysql://user:hunter2@127.0.0.1/hub".to_string(), "postgres://user:hunter2@[/hub".into()];
    if let Some(server) = crosstie_testkit::postgres() {
        let url = server.url("absent").replace("postgres@", "postgres:hunter2@");
        urls.extend([format!("{url}?sslmode=sometimes"), format!("{url}?colour=blue"), url]);
    }
    for url in urls {
        let error = refusal(&url);
        assert!(matches!(error, StoreError::Unopenable { .. }), "{error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn each_sslmode_checks_what_libpq_would() {
    let Some(server) = Server::launch() else { return };
    let (url, data, made) = (server.create_database(), server.folder().join("data"), Certificates::make());
    let opens = |options: &str| Store::open(&format!("{url}?{options}")).is_ok();
    let opens_by_name = |options: &str| {
        Store::open(&format!("{}?hostaddr=127.0.0.1&{options}", url.replace("127.0.0.1", "localhost")))
            .is_ok()
    };
    assert!(opens("sslmode=prefer") && !opens("sslmode=require"));

    let owner = fs::metadata(&data).unwrap();
    let write = |name: &str, text: &str| {
        let file = data.join(name);
        fs::write(&file, text).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&file, Some(owner.uid()), Some(owner.gid())).unwrap();
    };
    let (trusted, stranger, key) = (made.path("root.crt"), made.path("stranger.crt"), made.path("all.key"));
    write("server.key", &fs::read_to_string(&key).unwrap());
    write("postgresql.auto.conf", &format!("fsync = off\nssl = on\nssl_ca_file = '{trusted}'"));
    write("pg_hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 trust");
    for certificate in ["new.crt", "old.crt", "root.crt"] {
        println!("with {certificate}");
        write("server.crt", &fs::read_to_string(made.path(certificate)).unwrap());
        server.restart();
        assert!(opens("sslmode=require") && opens("") && opens("sslmode=allow") && !opens("sslmode=disable"));
        assert!(opens(&format!("sslmode=verify-ca&sslrootcert={trusted}")));
        assert!(!opens(&format!("sslmode=verify-ca&sslrootcert={stranger}")));
        assert!(!opens(&format!("sslmode=require&sslrootcert={stranger}")));
        let full = format!("sslmode=verify-full&sslrootcert={trusted}");
        assert!(!opens(&full), "the certificate does not name 127.0.0.1");
        assert!(opens_by_name(&full));
    }

    for (certificate, is_sound) in [("limited.crt", false), ("unfit.crt", false), ("addressed.crt", true)] {
        write("server.crt", &fs::read_to_string(made.path(certificate)).unwrap());
        server.restart();
        assert_eq!(
            opens_by_name(&format!("sslmode=verify-full&sslrootcert={trusted}")),
            is_sound,
            "{certificate}"
        );
    }

    write("pg_hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 trust clientcert=verify-ca");
    server.restart();
    assert!(!opens("") && opens(&format!("sslcert={}&sslkey={key}", made.path("old.crt"))));
}

#[test]
fn of_several_hosts_the_first_that_is_up_and_fits_is_taken() {
    let (Some(writable), Some(read_only)) = (crosstie_testkit::postgres(), Server::launch()) else { return };
    read_only
        .execute_in(&read_only.url("postgres"), "ALTER ROLE postgres SET default_transaction_read_only = on");
    let port_taken = |options: &str| {
        let hosts = [read_only.port(), writable.port()].map(|port| format!("127.0.0.1:{port}")).join(",");
        let url = format!("postgres://postgres@{hosts}/postgres?{options}");
        let client = crosstie_pgurl::Address::parse(&url, None).unwrap().connect(None).ok()?;
        Some(client.query_typed("SELECT inet_server_port()", &[]).unwrap()[0].get::<_, i32>(0) as u16)
    };
    assert_eq!(port_taken(""), Some(read_only.port()));
    assert_eq!(port_taken("target_session_attrs=read-write"), Some(writable.port()));
    assert_eq!(port_taken("target_session_attrs=standby"), None);
    assert_eq!(port_taken("target_session_attrs=prefer-standby"), Some(read_only.port()));
    read_only.stop();
    assert_eq!(port_taken(""), Some(writable.port()));
}
