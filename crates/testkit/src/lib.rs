//! Scratch PostgreSQL, MariaDB, HTTP, WebDriver, Tryton and Vendure servers on loopback, for tests.
//!
//! ```text
//! let Some(server) = crosstie_testkit::postgres() else { return };
//! let url = server.create_database();
//! ```
//!
//! No server outlives the test process, even one that is killed. Where the programs are not installed a test is told to
//! skip, unless `CROSSTIE_TEST_REQUIRE_SERVERS` is set, which makes that a failure.
#![cfg(unix)]

mod applications;
mod certificates;
mod driver;
mod people;
mod programs;
mod properties;
mod relay;
mod rest;
mod server;
mod supervisor;
mod traces;
mod web;

use std::sync::OnceLock;

pub use applications::Application;
pub use certificates::Certificates;
pub use driver::ChromeDriver;
pub use people::{PERSON, Person, pairwise_f1, people};
pub use properties::for_all;
pub use relay::Relay;
pub use rest::{RestSystem, lose_answer};
pub use server::Server;
pub use traces::tables_holding;
pub use web::{Call, Reply, WebServer};

/// The PostgreSQL server that the tests of this process share. A test that stops a server starts its own.
pub fn postgres() -> Option<&'static Server> {
    static SHARED: OnceLock<Option<Server>> = OnceLock::new();
    SHARED.get_or_init(Server::launch).as_ref()
}

pub fn mariadb() -> Option<&'static Server> {
    static SHARED: OnceLock<Option<Server>> = OnceLock::new();
    SHARED.get_or_init(|| Server::launch_mariadb(&[])).as_ref()
}
