//! Where PostgreSQL's programs are on this computer, and how to call them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub(crate) struct Programs {
    installer: PathBuf,
    server: PathBuf,
    client: PathBuf,
}

impl Programs {
    pub fn find() -> Option<Self> {
        Some(Self { installer: locate("initdb")?, server: locate("postgres")?, client: locate("psql")? })
    }

    pub fn install(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.installer);
        command.args(["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]);
        command.arg("--pgdata").arg(folder.join("data"));
        command
    }

    pub fn serve(&self, folder: &Path, port: u16) -> Command {
        let mut command = Command::new(&self.server);
        command.arg("-D").arg(folder.join("data")).arg("-k").arg(folder).arg(format!("--port={port}"));
        command.args(["--listen_addresses=127.0.0.1", "--max_connections=300"]);
        command
    }

    /// Goes through the socket in the folder, so it cannot reach another server that took the port.
    pub fn execute(&self, folder: &Path, port: u16, sql: &str) -> Command {
        let mut command = Command::new(&self.client);
        command.args(["--no-psqlrc", "--username=postgres", "--dbname=postgres", "--host"]).arg(folder);
        command.args([&format!("--port={port}"), "--command", sql]);
        command
    }
}

/// Debian keeps the server off the `PATH`.
fn locate(program: &str) -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest =
        versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("postgres").is_file()).max();
    let path = env::var_os("PATH").unwrap_or_default();
    newest
        .into_iter()
        .chain(env::split_paths(&path))
        .map(|folder| folder.join(program))
        .find(|file| file.is_file())
}
