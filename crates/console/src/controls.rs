//! The controls in which a steward types values, and what they made of them. Each carries the text that it started
//! with, so only what was changed is sent, and never something that another has changed meanwhile.

use std::collections::HashMap;

use crosstie_hub::view::JsonFields;
use crosstie_model::{Domain, Field, FieldType, Raw, RawEntity};
use maud::{Markup, html};
use serde_json::Value as Json;

use crate::{
    input::Input,
    values::{as_line, value_in, with_references},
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

/// The changed controls, and every empty one that is no field, since such a box cannot be made any emptier.
pub(crate) fn entity_fixes(form: &Input, domain: &Domain) -> RawEntity {
    let mut fixes = entity_edits(form).unwrap_or_default();
    for (name, text) in form.0.iter().filter_map(|(name, text)| Some((name.strip_prefix(NOW)?, text))) {
        if text.trim().is_empty()
            && domain.field_named(name).is_none()
            && name != "id"
            && !name.starts_with('_')
        {
            fixes.set(name, Raw::Null);
        }
    }
    fixes
}

/// For a form whose controls can no longer be shown.
pub(crate) fn what_was_typed(form: &Input) -> Option<Markup> {
    changes(form).next().map(|_| html! { dl.members { @for (name, text) in changes(form) { dt { (name) } dd { bdi.value { (text) } } } } })
}

/// Tells one set of edits from another.
pub(crate) fn digest_of_edits(form: &Input) -> String {
    blake3::hash(format!("{:?}", changes(form).collect::<Vec<_>>()).as_bytes()).to_string()
}

/// A list of single lines is typed one a line, and any other as JSON.
fn text_of(field: &Field, value: &Json) -> String {
    let is_line = |item: &Json| !as_line(item).contains(['\n', '\r']) && !as_line(item).starts_with('[');
    match with_references(field, value, &bare_id) {
        Json::Array(items) if field.members().is_empty() && items.iter().all(is_line) => {
            items.iter().map(as_line).collect::<Vec<_>>().join("\n")
        }
        list @ Json::Array(_) => format!("{list:#}"),
        single => as_line(&single),
    }
}

fn bare_id(reference: &Json) -> Json {
    reference.get("record").unwrap_or(&reference["pending"]["id"]).clone()
}

fn has_own_controls(field: &Field) -> bool {
    !field.list && !field.members().is_empty()
}

/// What was not touched is as the record now has it.
fn edited_value(changed: &HashMap<&str, &str>, field: &Field, path: &str, present: &Json) -> Json {
    let member = |member: &Field| {
        let name = member.name.as_str();
        (name.to_string(), edited_value(changed, member, &format!("{path}.{name}"), &present[name]))
    };
    match changed.get(path) {
        _ if has_own_controls(field) => field.members().iter().map(member).collect(),
        None => with_references(field, present, &bare_id),
        Some(text) if field.list && field.members().is_empty() => match text.parse() {
            Ok(list @ Json::Array(_)) => list,
            _ => text.lines().map(text_or_null).collect(),
        },
        Some(text) => text_or_null(text),
    }
}

pub(crate) fn record_edits(form: &Input, domain: &Domain, present: &JsonFields) -> Option<RawEntity> {
    let changed: HashMap<_, _> = changes(form).collect();
    let is_edited = |field: &&Field| changed.keys().any(|path| path.split('.').next() == Some(&field.name));
    let edit = |field: &Field| {
        (field.name.to_string(), edited_value(&changed, field, &field.name, value_in(present, field)))
    };
    any_edits(domain.fields.iter().filter(is_edited).map(edit).collect())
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
                @if was != start.replace("\r\n", "\n") && now != was { small.problem { "Since you began, this has become: " bdi { (start) } } }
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
