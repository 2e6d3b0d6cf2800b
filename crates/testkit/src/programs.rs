//! What differs between the two servers: where their programs are, and how to call them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    Postgres,
    MariaDb,
}

/// A product's programs on this computer.
pub(crate) struct Programs {
    pub product: Product,
    installer: PathBuf,
    server: PathBuf,
    client: PathBuf,
}

impl Programs {
    pub fn find(product: Product) -> Option<Self> {
        let [installer, server, client] = match product {
            Product::Postgres => ["initdb", "postgres", "psql"],
            Product::MariaDb => ["mariadb-install-db", "mariadbd", "mariadb"],
        }
        .map(locate);
        Some(Self { product, installer: installer?, server: server?, client: client? })
    }

    pub fn install(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.installer);
        match self.product {
            Product::Postgres => command
                .args(["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"])
                .arg(option("--pgdata", folder, "data")),
            Product::MariaDb => command
                .args(mariadb_options(folder))
                .args(["--auth-root-authentication-method=normal", "--skip-test-db"]),
        };
        command
    }

    pub fn serve(&self, folder: &Path, port: u16) -> Command {
        let mut command = Command::new(&self.server);
        match self.product {
            Product::Postgres => command
                .arg("-D")
                .arg(folder.join("data"))
                .arg("-k")
                .arg(folder)
                .args(["--listen_addresses=127.0.0.1", "--max_connections=300"]),
            Product::MariaDb => command
                .args(mariadb_options(folder))
                .arg(option("--socket", folder, "socket"))
                .args(["--bind-address=127.0.0.1", "--character-set-server=utf8mb4"]),
        };
        command.arg(format!("--port={port}"));
        command
    }

    /// Goes through the socket in the folder, so it cannot reach another server that took the port.
    pub fn execute(&self, folder: &Path, port: u16, database: Option<&str>, sql: &str) -> Command {
        let mut command = Command::new(&self.client);
        match self.product {
            Product::Postgres => command
                .args([
                    "--no-psqlrc",
                    "--username=postgres",
                    "--dbname",
                    database.unwrap_or("postgres"),
                    "--host",
                ])
                .arg(folder)
                .args([&format!("--port={port}"), "--tuples-only", "--no-align", "--field-separator=\t"])
                .args(["--pset=null=NULL", "--command", sql]),
            Product::MariaDb => command
                .args(["--no-defaults", "--protocol=socket", "--user=root"])
                .arg(option("--socket", folder, "socket"))
                .args(["--batch", "--skip-column-names", "--execute", sql])
                .args(database),
        };
        command
    }

    /// The signal that stops the server without waiting for its clients.
    pub fn stop_signal(&self) -> &'static str {
        match self.product {
            Product::Postgres => "INT",
            Product::MariaDb => "TERM",
        }
    }
}

fn mariadb_options(folder: &Path) -> [String; 6] {
    [
        "--no-defaults".into(),
        option("--datadir", folder, "data"),
        option("--tmpdir", folder, ""),
        "--skip-name-resolve".into(),
        "--innodb-log-file-size=8M".into(),
        "--innodb-flush-log-at-trx-commit=0".into(),
    ]
}

fn option(name: &str, folder: &Path, file: &str) -> String {
    format!("{name}={}", folder.join(file).display())
}

/// Debian keeps the servers off an ordinary user's `PATH`.
pub(crate) fn locate(program: &str) -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest =
        versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("postgres").is_file()).max();
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = newest.into_iter().chain(env::split_paths(&path)).chain([PathBuf::from("/usr/sbin")]);
    folders.map(|folder| folder.join(program)).find(|file| file.is_file())
}

pub(crate) fn report_missing(product: &str) {
    assert!(env::var_os("CROSSTIE_TEST_REQUIRE_SERVERS").is_none(), "{product} is not installed");
    // Unlike `eprintln!`, this is not captured by the test harness.
    let _ = writeln!(io::stderr(), "skipping the tests that need {product}, which is not installed");
}
