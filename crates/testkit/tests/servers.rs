#![cfg(unix)]

use std::net::TcpStream;

use crosstie_testkit::Server;

#[test]
fn a_server_stops_starts_and_leaves_nothing_behind() {
    let Some(server) = Server::launch() else { return };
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
