//! An ERP's database, of each kind that a flow can reach.

use std::path::PathBuf;

use crosstie_testkit::Server;

use crate::support::{Scene, rows_in_file};

/// A model reaches it as `${ERP_DB}`.
pub enum Erp {
    File(PathBuf),
    Served(&'static Server, String),
}

/// Plays a scene with the ERP in SQLite, in PostgreSQL and in MariaDB.
pub fn on_each_erp(play: impl Fn(Scene, Erp)) {
    let mut scene = Scene::new();
    let erp = Erp::in_sqlite(&mut scene);
    play(scene, erp);
    for server in [crosstie_testkit::postgres(), crosstie_testkit::mariadb()].into_iter().flatten() {
        let (mut scene, url) = (Scene::new(), server.create_database());
        eprintln!("with the ERP at {url}");
        scene.set("ERP_DB", &url);
        play(scene, Erp::Served(server, url));
    }
}

impl Erp {
    pub fn in_sqlite(scene: &mut Scene) -> Self {
        scene.set("ERP_DB", "sqlite:erp.db");
        scene.sql_in("erp.db", "VACUUM");
        Self::File(scene.path("erp.db"))
    }

    /// `$serial` stands for the type of a primary key that the database fills in.
    pub fn sql(&self, statements: &[&str]) {
        let script = |serial| statements.join(";\n").replace("$serial", serial);
        match self {
            Self::File(path) => {
                let connection = rusqlite::Connection::open(path).unwrap();
                connection.execute_batch(&script("INTEGER PRIMARY KEY AUTOINCREMENT")).unwrap();
            }
            Self::Served(server, url) if url.starts_with("mysql") => {
                server.execute_in(url, &script("INT AUTO_INCREMENT PRIMARY KEY"));
            }
            Self::Served(server, url) => server.execute_in(url, &script("SERIAL PRIMARY KEY")),
        }
    }

    /// Each row with its cells between bars.
    pub fn rows(&self, query: &str) -> Vec<String> {
        match self {
            Self::File(path) => rows_in_file(path, query),
            Self::Served(server, url) => server.rows_in(url, query),
        }
    }
}
