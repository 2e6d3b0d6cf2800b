//! Results go to standard output, and all else to standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Result;
use crosstie_hub::Page;
use serde::Serialize;

use crate::arguments::Global;

impl Global {
    /// Prints a result as JSON, or as these lines.
    pub fn print<T: Serialize>(&self, result: &T, lines: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(result)? } else { harmless(&lines(result)) };
        Ok(writeln!(io::stdout().lock(), "{text}")?)
    }

    /// Prints a list, and says how to go on if there is more.
    pub fn print_page<T: Serialize, L: IntoIterator<Item = String>>(
        &self,
        page: &Page<T>,
        lines: impl Fn(&T) -> L,
    ) -> Result<()> {
        self.print(page, |page| match page.items.is_empty() {
            true => vec!["There are none.".into()],
            false => page.items.iter().flat_map(lines).collect(),
        })?;
        page.next
            .iter()
            .filter(|_| !self.json)
            .for_each(|next| note(format_args!("There is more: pass --cursor {next}")));
        Ok(())
    }
}

/// Control characters in users' text could move the cursor, or forge a line.
fn harmless(lines: &[String]) -> String {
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
    // With standard error closed there is nobody to tell.
    writeln!(io::stderr(), "{}", harmless(&lines)).ok();
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// Such as `name="Ana" age=41`.
pub fn pairs<'f>(fields: impl IntoIterator<Item = (&'f String, &'f serde_json::Value)>) -> String {
    fields.into_iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

/// A time, to the second.
pub fn seconds(time: &str) -> String {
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
