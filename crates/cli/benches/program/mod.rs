//! Runs the built program, and makes up data for it.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value as Json;

pub const FIELDS: &str = "email,last,postcode,first,street,city,phone,mobile,title,team,note";

pub struct Timed {
    pub seconds: f64,
    pub peak_mebibytes: u64,
    pub result: Json,
}

pub fn command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crosstie"));
    command.args(line.split(' ')).current_dir(folder);
    command
}

pub fn run(folder: &Path, line: &str) -> Result<Timed> {
    let (start, mut peak_mebibytes) = (Instant::now(), 0);
    // A long result would fill a pipe, which nobody reads until the program has ended.
    let printed = tempfile::NamedTempFile::new()?;
    let mut process =
        command(folder, line).arg("--json").stdout(printed.reopen()?).stderr(Stdio::null()).spawn()?;
    while process.try_wait()?.is_none() {
        peak_mebibytes = peak_of(process.id()).unwrap_or(peak_mebibytes);
        sleep(Duration::from_millis(5));
    }
    let (seconds, output) = (start.elapsed().as_secs_f64(), fs::read_to_string(printed)?);
    ensure!(process.wait()?.success(), "{line}: {output}");
    Ok(Timed { seconds, peak_mebibytes, result: serde_json::from_str(&output)? })
}

/// In MiB. Only Linux says.
pub fn peak_of(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim_end_matches("kB").trim().parse::<u64>().ok()? / 1024)
}

/// Text that neither compresses nor sorts, the same in every run.
pub fn noise(seed: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
