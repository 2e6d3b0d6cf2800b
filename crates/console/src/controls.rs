//! The controls in which a steward types values, and what they made of them. Each carries the text that it started
//! with, so only what was changed is sent, and never something that another has changed meanwhile.

use std::collections::HashMap;

use crosstie_hub::view::JsonFields;
use crosstie_model::{Domain, Field, FieldType, RawEntity};
use maud::{Markup, html};
use serde_json::Value as Json;

use crate::{
    input::Input,
    values::as_line,
    visit::Visit,
    widgets::{hidden, options},
};

const NOW: &str = "field.";
const WAS: &str = "was.";

/// What was typed, and what the control started with.
fn texts<'v>(form: &'v Input, path: &str, start: &'v str) -> (&'v str, &'v str) {
    let typed = form.typed(&format!("{NOW}{path}")).zip(form.typed(&format!("{WAS}{path}")));
    typed.filter(|(now, was)| now != was).unwrap_or((start, start))
}

/// Every control that was changed, with its new text.
fn changes(form: &Input) -> impl Iterator<Item = (&str, &str)> {
    let with = |prefix| {
        form.0.iter().filter_map(move |(name, text)| Some((name.strip_prefix(prefix)?, text.as_str())))
    };
    let started: HashMap<_, _> = with(WAS).collect();
    with(NOW).filter(move |(path, text)| started.get(path) != Some(text))
}

fn text_or_null(text: &str) -> Json {
    if text.trim().is_empty() { Json::Null } else { text.into() }
}

fn free_text(path: &str, label: &str, text: &str, is_tall: bool) -> Markup {
    html! {
        @if is_tall || text.contains(['\n', '\r']) {
            textarea name={ (NOW) (path) } aria-label=(label) rows=(text.lines().count().clamp(2, 12)) spellcheck="false" { "\n" (text) }
        } @else {
            input type="text" name={ (NOW) (path) } aria-label=(label) value=(text) autocomplete="off" spellcheck="false";
        }
    }
}

/// For a field of an entity, in its source's own terms. The hub reads a list or a group from JSON in a text.
pub(crate) fn entity_control(form: &Input, name: &str, value: &Json) -> Markup {
    let start = if value.is_array() || value.is_object() { format!("{value:#}") } else { as_line(value) };
    let (now, was) = texts(form, name, &start);
    html! { (hidden(&format!("{WAS}{name}"), was)) (free_text(name, name, now, false)) }
}

fn any_edits(edits: JsonFields) -> Option<RawEntity> {
    (!edits.is_empty()).then(|| edits.into())
}

pub(crate) fn entity_edits(form: &Input) -> Option<RawEntity> {
    any_edits(changes(form).map(|(name, text)| (name.to_string(), text_or_null(text))).collect())
}

/// A list of single lines is typed one a line, and any other as JSON.
fn text_of(field: &Field, value: &Json) -> String {
    let line = |item: &Json| as_line(item.get("record").or(item["pending"].get("id")).unwrap_or(item));
    let is_line = |item: &Json| !line(item).contains(['\n', '\r']) && !line(item).starts_with('[');
    match value {
        Json::Array(items) if field.members().is_empty() && items.iter().all(is_line) => {
            items.iter().map(line).collect::<Vec<_>>().join("\n")
        }
        Json::Array(_) => format!("{value:#}"),
        single => line(single),
    }
}

fn has_own_controls(field: &Field) -> bool {
    !field.list && !field.members().is_empty()
}

fn typed_value(form: &Input, field: &Field, path: &str) -> Json {
    let text = form.typed(&format!("{NOW}{path}")).unwrap_or_default();
    if has_own_controls(field) {
        let member = |member: &Field| {
            (member.name.to_string(), typed_value(form, member, &format!("{path}.{}", member.name)))
        };
        field.members().iter().map(member).collect()
    } else if field.list && field.members().is_empty() && !text.trim_start().starts_with('[') {
        text.lines().map(text_or_null).collect()
    } else {
        text_or_null(text)
    }
}

/// A group is replaced whole if any of its members was changed.
pub(crate) fn record_edits(form: &Input, domain: &Domain) -> Option<RawEntity> {
    let changed: Vec<_> =
        changes(form).map(|(path, _)| path.split_once('.').map_or(path, |(field, _)| field)).collect();
    let edited = domain.fields.iter().filter(|field| changed.contains(&field.name.as_str()));
    any_edits(edited.map(|field| (field.name.to_string(), typed_value(form, field, &field.name))).collect())
}

impl Visit {
    pub fn record_control(&self, field: &Field, path: &str, value: &Json) -> Markup {
        if has_own_controls(field) {
            return html! {
                fieldset { legend { (field.name) } @for member in field.members() {
                    (self.record_control(member, &format!("{path}.{}", member.name), &value[member.name.as_str()]))
                } }
            };
        }
        let (name, start) = (format!("{NOW}{path}"), text_of(field, value));
        let (now, was) = texts(&self.form, path, &start);
        let one_of = |values: Vec<&str>| {
            html! {
                select name=(name) { option value="" { "(empty)" } (options(values.iter().map(|value| (value, value)), Some(now))) }
            }
        };
        html! {
            (hidden(&format!("{WAS}{path}"), was))
            label {
                span { (field.name) " " small { (hint(field)) } }
                @match &field.kind {
                    _ if field.list => (free_text(path, path, now, true)),
                    FieldType::Boolean => (one_of(vec!["true", "false"])),
                    FieldType::Enum { values } => (one_of(values.iter().map(|value| value.as_str()).collect())),
                    FieldType::Reference(to) => {
                        (self.record_picker(&to.to, &name, now))
                        @if let Some(named) = self.name_of(now.trim()) { small { bdi { (named) } } }
                    }
                    _ => (free_text(path, path, now, false)),
                }
            }
        }
    }

    /// A box for a record's ID, which suggests records by what is typed in it.
    pub fn record_picker(&self, domain: &str, name: &str, text: &str) -> Markup {
        html! {
            input type="text" name=(name) value=(text) autocomplete="off" spellcheck="false" list={ "for." (name) }
                data-suggest=(self.url(&["records", domain, "suggestions"]));
            datalist id={ "for." (name) } {}
        }
    }
}

fn hint(field: &Field) -> String {
    let kind = match (&field.kind, field.list) {
        (FieldType::Group { members, .. }, _) => {
            format!(
                "a JSON list, each with {}",
                members.iter().map(|member| member.name.as_str()).collect::<Vec<_>>().join(", ")
            )
        }
        (FieldType::Reference(to), true) => format!("IDs of {}, one a line", to.to),
        (_, true) => "one a line".into(),
        (FieldType::Reference(to), _) => format!("type to search {}", to.to),
        (FieldType::Date, _) => "as 2024-05-31".into(),
        (FieldType::DateTime, _) => "as 2024-05-31T10:00:00Z".into(),
        (FieldType::Time, _) => "as 10:00".into(),
        (kind @ (FieldType::Integer | FieldType::Decimal), _) => kind.name().into(),
        _ => String::new(),
    };
    let parts = [kind.as_str(), if field.required { "required" } else { "" }];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}
