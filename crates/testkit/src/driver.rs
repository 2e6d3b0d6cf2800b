use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value as Json, json};

use crate::programs::{locate, report_missing};
use crate::supervisor::{Supervisor, free_port};

/// A WebDriver server for headless Chromium.
pub struct ChromeDriver {
    pub url: String,
    /// What to ask it for.
    pub capabilities: Json,
    _supervisor: Supervisor,
}

impl ChromeDriver {
    /// `None`, after saying so, if it is not installed.
    pub fn launch() -> Option<Self> {
        let Some(program) = locate("chromedriver") else {
            report_missing("ChromeDriver");
            return None;
        };
        let folder =
            tempfile::Builder::new().prefix("crosstie-test-").tempdir().expect("a scratch folder").keep();
        let (port, mut server) = (free_port(), Command::new(program));
        server.arg(format!("--port={port}"));
        let mut supervisor =
            Supervisor::spawn(Supervisor::command(&folder, "TERM", &server).env("TMPDIR", &folder));
        supervisor.order("start");
        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(Instant::now() < deadline, "ChromeDriver did not start");
            thread::sleep(Duration::from_millis(30));
        }
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--window-size=1360,900",
            // The browser ends when this pipe closes, so it cannot outlive its driver.
            "--remote-debugging-pipe",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium's sandbox does not run as root.
        flags
            .extend((fs::metadata(&folder).expect("the folder exists").uid() == 0).then_some("--no-sandbox"));
        let capabilities = json!({"goog:chromeOptions": {"args": flags}});
        Some(Self { url: format!("http://127.0.0.1:{port}"), capabilities, _supervisor: supervisor })
    }
}
