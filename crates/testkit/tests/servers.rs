#![cfg(unix)]

use std::net::TcpStream;

use crosstie_testkit::{Product, Server};

fn stops_starts_and_leaves_nothing_behind(product: Product) {
    let Some(server) = Server::launch(product) else { return };
    let (port, folder) = (server.port(), server.folder().to_owned());
    let listens = || TcpStream::connect(("127.0.0.1", port)).is_ok();
    let first = server.create_database();
    server.stop();
    assert!(!listens());
    server.start();
    assert!(listens());
    assert_ne!(server.create_database(), first);
    drop(server);
    assert!(!listens() && !folder.exists());
}

#[test]
fn postgres_stops_starts_and_leaves_nothing_behind() {
    stops_starts_and_leaves_nothing_behind(Product::Postgres);
}

#[test]
fn mariadb_stops_starts_and_leaves_nothing_behind() {
    stops_starts_and_leaves_nothing_behind(Product::MariaDb);
}
