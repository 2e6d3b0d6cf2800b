//! Writes a model as a person would: what fits on one line goes on one, and only text that needs quotes has
//! them.

use serde_json::Value as Json;

const WIDTH: usize = 110;
/// The depth of a domain's keys. Their maps and lists have a line for each entry.
const SECTIONS: usize = 2;

pub(super) fn document(remarks: impl IntoIterator<Item = String>, model: &Json) -> String {
    let comments = remarks.into_iter().map(|remark| format!("# {}", remark.replace(is_unprintable, " ")));
    comments.chain(block(model, 0)).map(|line| line + "\n").collect()
}

fn block(value: &Json, depth: usize) -> Vec<String> {
    let entries: Vec<(String, &Json)> = match value {
        Json::Object(map) => map.iter().map(|(key, value)| (format!("{}:", scalar(key)), value)).collect(),
        Json::Array(items) => items.iter().map(|item| ("-".into(), item)).collect(),
        _ => Vec::new(),
    };
    let lines = entries.into_iter().flat_map(|(lead, value)| {
        let line = format!("{lead} {}", inline(value));
        let has_members = lead == "fields:" || value.get("fields").is_some();
        let is_short = depth > SECTIONS && !has_members && 2 * depth + line.chars().count() <= WIDTH;
        let mut within = if is_short { Vec::new() } else { block(value, depth + 1) }.into_iter();
        let first = match within.len() {
            0 => line,
            _ if lead == "-" => format!("- {}", within.next().unwrap_or_default()),
            _ => lead,
        };
        std::iter::once(first).chain(within.map(|line| format!("  {line}")))
    });
    lines.collect()
}

fn inline(value: &Json) -> String {
    match value {
        Json::Object(map) => {
            let entries: Vec<_> =
                map.iter().map(|(key, value)| format!("{}: {}", scalar(key), inline(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        Json::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Json::String(text) => scalar(text),
        other => other.to_string(),
    }
}

fn scalar(text: &str) -> String {
    let is_special =
        ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    if !is_special
        && text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
    {
        text.into()
    } else if text.contains(is_unprintable) {
        literal(text)
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

/// Writes text in double quotes, with escapes that YAML and CEL both read.
pub(super) fn literal(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn is_unprintable(c: char) -> bool {
    c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c)
}
