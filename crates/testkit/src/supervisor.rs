//! A shell that owns a server and its folder. Destructors do not run for statics or in a killed process, but a pipe
//! always closes, so the shell cleans up when its input ends.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

const SCRIPT: &str = r#"
trap '' PIPE
folder=$1 signal=$2 pid=
shift 2
halt() { [ -z "$pid" ] || { kill -s "$signal" "$pid"; wait "$pid"; }; pid=; }
while read -r order; do
    case $order in
        start) [ -n "$pid" ] || { "$@" </dev/null >>"$folder/log" 2>&1 & pid=$!; } ;;
        stop) halt ;;
    esac
    echo
done
halt
rm -rf "$folder"
"#;

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a free port").port()
}

pub(crate) struct Supervisor(Child);

impl Supervisor {
    pub fn command(folder: &Path, stop_signal: &str, server: &Command) -> Command {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", SCRIPT, "sh"])
            .arg(folder)
            .arg(stop_signal)
            .arg(server.get_program())
            .args(server.get_args());
        // In a group of its own, the shell survives the Ctrl-C that ends the tests.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        shell
    }

    pub fn spawn(shell: &mut Command) -> Self {
        Self(shell.spawn().expect("sh starts"))
    }

    /// Returns once the shell has carried the order out.
    pub fn order(&mut self, order: &str) {
        writeln!(self.0.stdin.as_mut().expect("input is piped"), "{order}").expect("the supervisor listens");
        self.0
            .stdout
            .as_mut()
            .expect("output is piped")
            .read_exact(&mut [0])
            .expect("the supervisor answers");
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Waiting closes the shell's input first.
        let _ = self.0.wait();
    }
}
