//! Helpers for printing. Results go to standard output, and everything else to standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

/// Joins the lines and escapes their control characters, with which a stored value could move the cursor or
/// forge a line of output.
pub fn escape_control_characters(lines: &[String]) -> String {
    let mut text = String::new();
    for line in lines {
        line.chars()
            .for_each(|c| if c.is_control() { text.extend(c.escape_default()) } else { text.push(c) });
        text.push('\n');
    }
    text.trim_end().into()
}

pub fn note(message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(String::from).collect();
    // If standard error is closed, there is nowhere left to report that.
    writeln!(io::stderr(), "{}", escape_control_characters(&lines)).ok();
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// Formats fields as `name="Ana" age=41`.
pub fn field_pairs<'f>(fields: impl IntoIterator<Item = (&'f String, &'f serde_json::Value)>) -> String {
    fields.into_iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

/// Cuts the fraction of a second from an RFC 3339 time in UTC.
pub fn to_the_second(time: &str) -> String {
    format!("{:.19}Z", time.trim_end_matches('Z'))
}

/// Such as "1 entity" or "85,253 entities".
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", indicatif::HumanCount(count), if count == 1 { one } else { many })
}

/// Such as "2 created, 1 linked". Zeros are left out.
pub fn tallied<'a>(counts: impl IntoIterator<Item = (impl Display, &'a u64)>) -> String {
    let counts = counts.into_iter().filter(|(_, count)| **count > 0);
    counts
        .map(|(what, &count)| format!("{} {what}", indicatif::HumanCount(count)))
        .collect::<Vec<_>>()
        .join(", ")
}
