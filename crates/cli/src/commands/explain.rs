//! Formats the output of `explain` and of `records origins`.

use crosstie_hub::view::{DestinationStatus, EntityExplanation, EventView, FieldOrigin, JsonFields, Origins};
use serde_json::Value as Json;

use crate::output::field_pairs;

pub fn lines(story: &EntityExplanation) -> Vec<String> {
    let mut lines = vec![match &story.record {
        Some(record) => {
            let ended = if record.end_dated { ", end-dated" } else { "" };
            format!(
                "{} `{}` is record {} (version {}{ended}).",
                story.source, story.entity_id, record.id, record.version
            )
        }
        None => format!("{} `{}` has no record.", story.source, story.entity_id),
    }];
    let mut section = |title, body| add_section(&mut lines, title, body);
    section("What the subscription makes of it", story.subscription.iter().cloned().collect());
    let arrivals = story
        .last_transaction
        .iter()
        .flat_map(|last| last.events.iter().map(|event| event_line(&last.id, event)));
    section("What arrived", values(&story.given).chain(arrivals).collect());
    if let Some(entry) = &story.quarantine {
        let why = format!("Entry {} ({}): {}", entry.id, entry.cause, entry.message);
        section(
            "What waits in quarantine",
            entry.entity.as_object().into_iter().flat_map(values).chain([why]).collect(),
        );
    }
    let links = story.record.iter().flat_map(|record| &record.links);
    let others = links.filter(|link| (&link.source, &link.entity_id) != (&story.source, &story.entity_id));
    let others = others.map(|link| format!("{} knows it as `{}`.", link.source, link.entity_id));
    section("How it was linked", story.linked.iter().map(|how| format!("{how}.")).chain(others).collect());
    section("Who won each field", story.fields.iter().map(winner_line).collect());
    section("What each destination is waiting for", story.destinations.iter().map(waiting).collect());
    lines
}

pub fn origins(origins: &Origins) -> Vec<String> {
    let mut lines = vec![format!("Record {}", origins.record)];
    let copies = origins.copies.iter().flat_map(|copy| {
        let fields = [("gave", &copy.given), ("holds", &copy.holds)]
            .into_iter()
            .filter(|(_, fields)| !fields.is_empty());
        let fields = fields.map(|(verb, fields)| format!("  {verb} {}", field_pairs(fields)));
        [format!("{} `{}`: {}.", copy.source, copy.entity_id, copy.linked)].into_iter().chain(fields)
    });
    add_section(&mut lines, "Who won each field", origins.fields.iter().map(winner_line).collect());
    add_section(&mut lines, "Its entities", copies.collect());
    add_section(
        &mut lines,
        "What each destination is waiting for",
        origins.destinations.iter().map(waiting).collect(),
    );
    lines
}

fn add_section(lines: &mut Vec<String>, title: &str, body: Vec<String>) {
    if !body.is_empty() {
        lines.extend([String::new(), title.into()]);
        lines.extend(body.into_iter().map(|line| format!("  {line}")));
    }
}

fn waiting(to: &DestinationStatus) -> String {
    format!("{}: {}", to.source, to.waiting)
}

fn values(fields: &JsonFields) -> impl Iterator<Item = String> {
    fields.iter().map(|(name, value)| format!("{name} = {value}"))
}

pub fn event_line(transaction: &str, event: &EventView) -> String {
    let what = match (event.outcome, event.cause, event.resolution) {
        (Some(outcome), Some(cause), _) => format!("{outcome} as {cause}"),
        (Some(outcome), None, _) => outcome.to_string(),
        (None, _, resolution) => format!("its entry was {}", resolution.map_or("closed", |how| how.code())),
    };
    format!("Transaction {transaction}, {}: {what}.", crate::output::to_the_second(&event.at))
}

fn winner_line(field: &FieldOrigin) -> String {
    let value = match (&field.value, &field.value["record"], &field.value["pending"]["id"]) {
        (Json::Null, ..) => "is empty".into(),
        (_, Json::String(record), _) => format!("refers to {record}"),
        (_, _, Json::String(id)) => format!("is pending until `{id}` arrives"),
        (value, ..) => format!("= {value}"),
    };
    let rule = match field.ranking.is_empty() {
        true => "the latest news".into(),
        false => format!("by the ranking {}", field.ranking.join(" > ")),
    };
    let agreement = if field.agreement.len() > 1 {
        format!("; {} agree", field.agreement.join(" and "))
    } else {
        String::new()
    };
    format!("{} {value}: from {}, {rule}{agreement}", field.field, field.source)
}
