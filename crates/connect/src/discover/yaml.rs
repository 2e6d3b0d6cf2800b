//! Writes a proposal as a model file that a person can read over.

use crosstie_model::flow::NewId;
use serde_json::Value as Json;

use super::{
    Export,
    proposal::{Condition, Domain, Field, FieldKind, Flow, Mapping, Need, Proposal, Scalar, Writes},
};
use crate::yaml::{comment, indented, scalar, section};

const WIDTH: usize = 110;
const PREAMBLE: &str = "\
A Crosstie model, written by `crosstie init` from the databases below. Comments mark what was guessed.
Read it over, run `crosstie apply`, and see what would be written with `crosstie sync --dry-run`.

Where the databases disagree about a thing that both have, the source that its domain lists first wins,
and the other value is kept as a conflict. `missing: delete` carries deletes across.";

pub(super) fn write(proposal: &Proposal, connections: &[(&str, &str)], exports: &[Export]) -> String {
    let mut lines = Vec::from_iter(PREAMBLE.lines().map(comment));
    for Export { variable, holds } in exports {
        lines.extend(paragraph(&format!(
            "Set the environment variable {variable} to {holds} wherever Crosstie runs."
        )));
    }
    if !proposal.left_out.is_empty() {
        lines.extend(["#".into(), comment("Left out:")]);
    }
    for left_out in &proposal.left_out {
        let item = wrapped(&format!("{}: {}.", left_out.names.join(", "), left_out.reason), WIDTH - 4);
        lines.extend(
            item.iter()
                .enumerate()
                .map(|(at, line)| comment(&format!("{} {line}", if at == 0 { '-' } else { ' ' }))),
        );
    }
    let connection =
        |(name, url): &(&str, &str)| format!("{}: {{sql: {{url: {}}}}}", scalar(name), scalar(url));
    let domains = proposal.domains.iter().map(domain).collect::<Vec<_>>().join(&String::new());
    let mut names = super::names::UniqueNames::default();
    let flows =
        proposal.domains.iter().flat_map(|domain| domain.flows.iter().map(move |flow| (domain, flow)));
    let flows = flows.flat_map(|(domain, own)| {
        flow(&names.claim(format!("{:.20}-{:.40}", own.connection, domain.name)), domain, own)
    });
    let sections = [
        lines,
        section("connections:", connections.iter().map(connection).collect()),
        section("domains:", domains),
        section("flows:", flows.collect()),
    ];
    sections.join(&String::new()).iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn domain(domain: &Domain) -> Vec<String> {
    let mut body: Vec<_> =
        domain.notes.iter().chain(&domain.warnings).flat_map(|note| paragraph(note)).collect();
    body.extend(map("fields", domain.fields.iter().map(|own| (field(own), own.notes.join("; "))).collect()));
    let rules = domain.rules.iter().map(|rule| {
        let any = (!rule.any_of.is_empty()).then(|| format!("{{any: {}}}", names(&rule.any_of)));
        let confirm = |at| if at == 0 { &rule.confirm[..] } else { &[] };
        let conditions = rule.conditions.iter().enumerate().map(|(at, own)| condition(own, confirm(at)));
        format!("- {}  {}", list(conditions.chain(any)), comment(&rule.reason))
    });
    if !domain.rules.is_empty() {
        body.extend(section("match:", rules.collect()));
    }
    body.extend(
        domain
            .has_no_placeholders
            .then(|| "placeholders: []  # a text such as `unknown` is a real value here".into()),
    );
    body.extend(map("sources", domain.flows.iter().map(|flow| (source(flow), String::new())).collect()));
    section(&format!("{}:", scalar(&domain.name)), body)
}

fn field(field: &Field) -> String {
    let name_of = |scalar: &Scalar| match scalar {
        Scalar::Text => "text",
        Scalar::Integer => "integer",
        Scalar::Decimal => "decimal",
        Scalar::Boolean => "boolean",
        Scalar::Date => "date",
        Scalar::DateTime => "datetime",
        Scalar::Time => "time",
    };
    let (kind, mut options) = match &field.kind {
        FieldKind::Plain(scalar) => (name_of(scalar), Vec::new()),
        FieldKind::Bytes => ("text", Vec::new()),
        FieldKind::List(scalar) => (name_of(scalar), vec!["list: true".into()]),
        FieldKind::Enum(labels) => ("enum", vec![format!("values: {}", names(labels))]),
        FieldKind::Reference { to, need } => {
            let need = match need {
                Need::None => None,
                Need::Some => Some("enforce_outgoing: true".into()),
                Need::All => Some("required: true".into()),
            };
            ("reference", [format!("to: {}", scalar(to))].into_iter().chain(need).collect())
        }
    };
    options.extend(field.is_masked.then(|| "masked: true".into()));
    match options.is_empty() {
        true => format!("{}: {kind}", scalar(&field.name)),
        false => format!("{}: {{type: {kind}, {}}}", scalar(&field.name), options.join(", ")),
    }
}

fn condition(condition: &Condition, confirm: &[String]) -> String {
    let options = [
        condition.is_case_sensitive.then(|| ", case_sensitive: true".into()),
        condition.or_empty.then(|| ", or_empty: true".into()),
        (!confirm.is_empty()).then(|| format!(", confirm: {}", names(confirm))),
    ];
    match options.into_iter().flatten().collect::<String>() {
        none if none.is_empty() => scalar(&condition.field),
        options => format!("{{field: {}{options}}}", scalar(&condition.field)),
    }
}

fn source(flow: &Flow) -> String {
    let unwritten: Vec<_> =
        flow.mappings.iter().filter(|mapping| mapping.is_read_only).map(|mapping| &mapping.field).collect();
    let options = [
        Some("channel: changed".into()),
        (flow.writes == Writes::NoCreates).then(|| "creates: false".into()),
        (!unwritten.is_empty())
            .then(|| format!("exclude: {}", list(unwritten.into_iter().map(|name| scalar(name))))),
    ];
    let options: Vec<String> =
        options.into_iter().flatten().filter(|_| flow.writes != Writes::Nothing).collect();
    format!("{}: {{{}}}", scalar(&flow.connection), options.join(", "))
}

fn flow(name: &str, domain: &Domain, flow: &Flow) -> Vec<String> {
    let constant = |(column, value): &(String, Json)| match value {
        Json::String(text) => format!("{}: {}", scalar(column), scalar(text)),
        other => format!("{}: {other}", scalar(column)),
    };
    let constants = Vec::from_iter(flow.on_create.iter().map(constant)).join(", ");
    let json: Vec<_> =
        flow.mappings.iter().filter(|own| own.is_json_text).flat_map(|own| own.columns.clone()).collect();
    let with = [
        Some(format!("connection: {}, table: {}", scalar(&flow.connection), scalar(&flow.table))),
        flow.id.as_ref().map(|id| format!("id: {}", columns(id))),
        flow.new_id.map(|new_id| format!("new_id: {}", if new_id == NewId::Next { "next" } else { "uuid" })),
        flow.key_field.as_ref().map(|column| format!("key_field: {}", scalar(column))),
        (!flow.base64.is_empty()).then(|| format!("base64: {}", names(&flow.base64))),
        (!json.is_empty()).then(|| format!("json_text: {}", names(&json))),
        Some("missing: delete".into()),
        (!constants.is_empty()).then(|| format!("on_create: {{{constants}}}")),
    ];
    let with = Vec::from_iter(with.into_iter().flatten()).join(", ");
    let mut body = vec![format!("domain: {}", scalar(&domain.name)), format!("with: {{{with}}}")];

    let is_same =
        |own: &Mapping| own.columns == [own.field.as_str()] && own.default.is_none() && own.labels.is_empty();
    let same = flow.mappings.iter().filter(|own| is_same(own)).count();
    let has_rest = same > 1 && flow.mappings.len() == domain.fields.len();
    if same < domain.fields.len() {
        let listed = flow.mappings.iter().filter(|own| !has_rest || !is_same(own)).map(mapping);
        let entries = has_rest.then(|| "\"*\": same".into()).into_iter().chain(listed);
        body.extend(map("fields", entries.map(|entry| (entry, String::new())).collect()));
    }
    section(&format!("{}:", scalar(name)), body)
}

fn mapping(mapping: &Mapping) -> String {
    let labels = mapping.labels.iter().map(|(label, own)| format!("{}: {}", scalar(label), scalar(own)));
    let options = [
        (mapping.columns != [mapping.field.as_str()])
            .then(|| format!("field: {}", columns(&mapping.columns))),
        mapping.default.as_ref().map(|default| format!("default: {default}")),
        (!mapping.labels.is_empty()).then(|| format!("values: {{{}}}", Vec::from_iter(labels).join(", "))),
    ];
    match (&mapping.columns[..], &options) {
        ([column], [_, None, None]) => format!("{}: {}", scalar(&mapping.field), scalar(column)),
        _ => format!(
            "{}: {{{}}}",
            scalar(&mapping.field),
            Vec::from_iter(options.into_iter().flatten()).join(", ")
        ),
    }
}

fn columns(columns: &[String]) -> String {
    if let [only] = columns { scalar(only) } else { names(columns) }
}

fn names(names: &[String]) -> String {
    list(names.iter().map(|name| scalar(name)))
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// A map on one line if that is short and no entry has a note, and otherwise with a line for each entry.
fn map(key: &str, entries: Vec<(String, String)>) -> Vec<String> {
    let line =
        format!("{key}: {{{}}}", Vec::from_iter(entries.iter().map(|(entry, _)| entry.as_str())).join(", "));
    if line.len() + 4 <= WIDTH && entries.iter().all(|(_, note)| note.is_empty()) {
        return vec![line];
    }
    let noted = |(entry, note): (String, String)| {
        if note.is_empty() { entry } else { format!("{entry}  {}", comment(&note)) }
    };
    [format!("{key}:")].into_iter().chain(indented(entries.into_iter().map(noted).collect())).collect()
}

fn paragraph(text: &str) -> Vec<String> {
    wrapped(text, WIDTH - 6).iter().map(|line| comment(line)).collect()
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= width => line.extend([" ", word]),
            _ => lines.push(word.into()),
        }
    }
    lines
}
