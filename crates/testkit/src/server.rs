use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::programs::{Product, Programs, report_missing};
use crate::supervisor::{Supervisor, free_port};

/// The servers do not run as root, so root runs them as `nobody`.
const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(60);

/// A server with its own folder and port. Every method panics on a fault, as a test should.
pub struct Server {
    programs: Programs,
    folder: PathBuf,
    port: u16,
    databases: AtomicU32,
    supervisor: Mutex<Supervisor>,
}

impl Server {
    /// Starts a new, empty PostgreSQL server. `None`, after saying so, if it is not installed.
    pub fn launch() -> Option<Self> {
        Self::launch_of(Product::Postgres, &[])
    }

    /// The same for MariaDB, with these options on its command line.
    pub fn launch_mariadb(options: &[String]) -> Option<Self> {
        Self::launch_of(Product::MariaDb, options)
    }

    fn launch_of(product: Product, options: &[String]) -> Option<Self> {
        let Some(programs) = Programs::find(product) else {
            report_missing(&format!("{product:?}"));
            return None;
        };
        let folder =
            tempfile::Builder::new().prefix("crosstie-test-").tempdir().expect("a scratch folder").keep();
        let as_root = fs::metadata(&folder).expect("the folder exists").uid() == 0;
        if as_root {
            chown(&folder, Some(NOBODY), Some(NOBODY)).expect("root gives the folder away");
        }
        let unprivileged = |mut command: Command| {
            if as_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(&folder);
            command
        };
        let port = free_port();
        let shell =
            Supervisor::command(&folder, programs.stop_signal(), programs.serve(&folder, port).args(options));
        let supervisor = Mutex::new(Supervisor::spawn(&mut unprivileged(shell)));
        run(unprivileged(programs.install(&folder)))
            .unwrap_or_else(|fault| panic!("{product:?} set-up failed: {fault}"));
        if product == Product::Postgres {
            fs::write(folder.join("data/postgresql.auto.conf"), "fsync = off\n")
                .expect("the settings are writable");
        }
        let server = Self { programs, folder, port, databases: AtomicU32::new(0), supervisor };
        server.start();
        Some(server)
    }

    /// Starts a stopped server again, on the same port and with its data, and waits until it answers.
    pub fn start(&self) {
        self.order("start");
        let deadline = Instant::now() + PATIENCE;
        while let Err(fault) = self.execute("select 1") {
            let log = || fs::read_to_string(self.folder.join("log")).unwrap_or_default();
            assert!(Instant::now() < deadline, "the server did not start: {fault}\n{}", log());
            thread::sleep(Duration::from_millis(30));
        }
    }

    /// Cuts every connection, and returns once the server has ended.
    pub fn stop(&self) {
        self.order("stop");
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Tests do without `fsync`. A benchmark must not.
    pub fn make_durable(&self) {
        self.execute("alter system set fsync = on").expect("the setting is accepted");
        self.restart();
    }

    /// Makes an empty database and returns its URL.
    pub fn create_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.execute(&format!("create database {name}"))
            .unwrap_or_else(|fault| panic!("no database {name}: {fault}"));
        self.url(&name)
    }

    /// The URL of a database on this server, for the superuser, who needs no password.
    pub fn url(&self, database: &str) -> String {
        let start =
            if self.programs.product == Product::Postgres { "postgres://postgres" } else { "mysql://root" };
        format!("{start}@127.0.0.1:{}/{database}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Holds the server's `log` and its `data` folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Runs a script in the database with this URL, through the server's own client.
    pub fn execute_in(&self, url: &str, script: &str) {
        self.printed_by(url, script);
    }

    /// Runs a query in the database with this URL. Each row has its cells between bars, and null is blank.
    pub fn rows_in(&self, url: &str, query: &str) -> Vec<String> {
        let cells = |line: &str| {
            Vec::from_iter(line.split('\t').map(|cell| if cell == "NULL" { "" } else { cell })).join("|")
        };
        self.printed_by(url, query).lines().map(cells).collect()
    }

    /// What the server's client prints for a query: a line for each row, with tabs between cells, and `NULL`.
    pub fn printed_by(&self, url: &str, query: &str) -> String {
        run(self.programs.execute(&self.folder, self.port, url.rsplit('/').next(), query))
            .unwrap_or_else(|fault| panic!("{fault}"))
    }

    fn execute(&self, sql: &str) -> Result<(), String> {
        run(self.programs.execute(&self.folder, self.port, None, sql)).map(drop)
    }

    fn order(&self, order: &str) {
        self.supervisor.lock().expect("no earlier order failed").order(order);
    }
}

/// Returns what the program has printed.
fn run(mut command: Command) -> Result<String, String> {
    let output = command.output().map_err(|fault| fault.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
