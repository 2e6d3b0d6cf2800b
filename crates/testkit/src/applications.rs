//! Real applications that the examples are tested against. `.ci/applications/install` installs them.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    programs::report_missing,
    supervisor::{Supervisor, free_port},
};

const PATIENCE: Duration = Duration::from_secs(180);

/// An application's server, with an empty database. It stops when this is dropped.
pub struct Application {
    pub url: String,
    _supervisor: Supervisor,
}

impl Application {
    /// Tryton's key for its REST API, and the password of either application's user `admin`.
    pub const SECRET: &str = "a-secret-for-tests";

    /// Tryton with the module `party`, and a database called `erp`. `None`, after saying so, if it is not installed.
    pub fn tryton() -> Option<Self> {
        let programs = installed("Tryton", "tryton/bin/trytond")?.with_file_name("");
        let (folder, port) = (scratch_folder(), free_port());
        let settings = format!(
            "[web]\nlisten = 127.0.0.1:{port}\n[database]\nuri = sqlite://\npath = {}\n",
            folder.display()
        );
        let add_key = format!(
            "pool.get('res.user.application')(user=1, application='rest', key='{}').save()\ntransaction.commit()\n",
            Self::SECRET
        );
        for (name, text) in
            [("settings", &*settings), ("erp.sqlite", ""), ("password", Self::SECRET), ("key.py", &add_key)]
        {
            fs::write(folder.join(name), text).expect("the folder is writable");
        }
        let program = |name: &str| {
            let mut command = Command::new(programs.join(name));
            command.args(["-c", "settings", "-d", "erp"]).current_dir(&folder);
            command
        };
        let supervisor =
            Supervisor::spawn(Supervisor::command(&folder, "KILL", &program("trytond")).current_dir(&folder));
        let set_up = ["--email", "admin@example.com", "-u", "party", "--activate-dependencies"];
        succeed(program("trytond-admin").args(set_up).env("TRYTONPASSFILE", "password"));
        succeed(
            program("trytond-console").stdin(fs::File::open(folder.join("key.py")).expect("it was written")),
        );
        Some(Self::started(supervisor, &folder, port))
    }

    /// Vendure, with its database in memory and its telemetry off.
    pub fn vendure() -> Option<Self> {
        let package = installed("Vendure", "vendure/node_modules/@vendure/core")?;
        let (folder, port) = (scratch_folder(), free_port());
        let settings = json!({
            "apiOptions": {"hostname": "127.0.0.1", "port": port},
            "authOptions": {
                "tokenMethod": ["bearer", "api-key"],
                "superadminCredentials": {"identifier": "admin", "password": Self::SECRET},
            },
            "dbConnectionOptions": {"type": "sqljs", "synchronize": true},
        });
        let mut server = Command::new("node");
        server.arg("--eval").arg(format!("require({}).bootstrap({settings})", json!(package)));
        let mut shell = Supervisor::command(&folder, "KILL", &server);
        let supervisor =
            Supervisor::spawn(shell.current_dir(&folder).env("VENDURE_DISABLE_TELEMETRY", "true"));
        Some(Self::started(supervisor, &folder, port))
    }

    fn started(mut supervisor: Supervisor, folder: &Path, port: u16) -> Self {
        supervisor.order("start");
        let deadline = Instant::now() + PATIENCE;
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            let log = || fs::read_to_string(folder.join("log")).unwrap_or_default();
            assert!(Instant::now() < deadline, "the server did not start:\n{}", log());
            thread::sleep(Duration::from_millis(100));
        }
        Self { url: format!("http://127.0.0.1:{port}"), _supervisor: supervisor }
    }
}

fn installed(name: &str, file: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/applications").join(file);
    if !path.exists() {
        report_missing(&format!("{name} (see .ci/applications/install)"));
    }
    path.exists().then_some(path)
}

fn scratch_folder() -> PathBuf {
    tempfile::Builder::new().prefix("crosstie-test-").tempdir().expect("a scratch folder").keep()
}

fn succeed(command: &mut Command) {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
