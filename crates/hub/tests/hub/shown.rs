//! How a scenario shows the hub's answers.

use crosstie_hub::view::*;
use serde_json::{Value as Json, json};

pub fn or_nothing(lines: Vec<String>) -> Vec<String> {
    if lines.is_empty() { vec!["nothing".into()] } else { lines }
}

pub fn plain(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(items) => format!("[{}]", items.iter().map(plain).collect::<Vec<_>>().join(", ")),
        Json::Object(members) => match (members.get("record"), members.get("pending")) {
            (Some(record), _) => plain(record),
            (_, Some(pending)) => format!("pending({}/{})", plain(&pending["source"]), plain(&pending["id"])),
            _ => format!("{{{}}}", pairs(members)),
        },
        other => other.to_string(),
    }
}

pub fn pairs(fields: &JsonFields) -> String {
    fields.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect::<Vec<_>>().join(" ")
}

pub fn words(values: impl IntoIterator<Item = Json>) -> String {
    values
        .into_iter()
        .map(|value| plain(&value))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn labelled(label: &str, items: &[String]) -> Json {
    json!((!items.is_empty()).then(|| format!("({label} {})", items.join(", "))))
}

pub fn result(result: &ResultView) -> String {
    let refused = labelled("refused", &result.rejected_fields);
    words([
        json!(result.entity_id),
        json!(result.outcome),
        json!(result.cause),
        json!(result.record),
        refused,
        json!(result.message.as_ref().map(|message| format!("\n  {message}"))),
    ])
    .replace(" \n", "\n")
}

pub fn record(record: &RecordView) -> String {
    let links: Vec<_> =
        record.links.iter().map(|link| format!("{}/{}", link.source, link.entity_id)).collect();
    let agreement =
        record.agreement.iter().map(|(field, sources)| labelled(&format!("{field} from"), sources));
    let unknown: Vec<_> = record.tag_errors.keys().cloned().collect();
    let tags = [labelled("tagged", &record.tags), labelled("cannot tell", &unknown)];
    words(
        [json!(record.id), json!(links), json!(pairs(&record.fields))]
            .into_iter()
            .chain(agreement)
            .chain(tags),
    )
}

pub fn entry(entry: &EntryView) -> String {
    let (sent, candidates) = (plain(&entry.entity), labelled("may be", &entry.candidates));
    let heading = words([
        json!(entry.id),
        json!(entry.source),
        json!(sent),
        json!(entry.cause),
        candidates,
        json!(entry.resolution),
    ]);
    if entry.resolution.is_some() { heading } else { format!("{heading}\n  {}", entry.message) }
}
