//! The form controls in which a steward edits values, and the reading of those edits.
//!
//! Each control has a hidden twin with the text that it started with, and only controls whose text differs
//! from that become edits. So if Ana edits the phone while the CRM changes the email, saving her form does
//! not put the old email back.

use std::collections::HashMap;

use crosstie_hub::view::JsonFields;
use crosstie_model::{Domain, Field, FieldType, Raw, RawEntity};
use maud::{Markup, html};
use serde_json::Value as Json;

use crate::{
    context::PageContext,
    params::Params,
    ui::{
        values::{as_line, value_in, with_references},
        widgets::{hidden, options},
    },
};

const VALUE_PREFIX: &str = "field.";
const ORIGINAL_PREFIX: &str = "was.";

/// The text to show in a control and the original to keep in its twin. An untouched control takes `start` for
/// both, and so follows the record.
fn texts<'v>(form: &'v Params, path: &str, start: &'v str) -> (&'v str, &'v str) {
    let typed =
        form.typed(&format!("{VALUE_PREFIX}{path}")).zip(form.typed(&format!("{ORIGINAL_PREFIX}{path}")));
    typed.filter(|(now, was)| now != was).unwrap_or((start, start))
}

/// Every control that was changed, with its new text.
fn changes(form: &Params) -> impl Iterator<Item = (&str, &str)> {
    let with = |prefix| {
        form.0.iter().filter_map(move |(name, text)| Some((name.strip_prefix(prefix)?, text.as_str())))
    };
    let started: HashMap<_, _> = with(ORIGINAL_PREFIX).collect();
    with(VALUE_PREFIX).filter(move |(path, text)| started.get(path) != Some(text))
}

fn text_or_null(text: &str) -> Json {
    if text.trim().is_empty() { Json::Null } else { text.into() }
}

fn free_text(path: &str, label: &str, text: &str, is_tall: bool) -> Markup {
    html! {
        @if is_tall || text.contains(['\n', '\r']) {
            textarea name={ (VALUE_PREFIX) (path) } aria-label=(label) rows=(text.lines().count().clamp(2, 12)) spellcheck="false" { "\n" (text) }
        } @else {
            input type="text" name={ (VALUE_PREFIX) (path) } aria-label=(label) value=(text) autocomplete="off" spellcheck="false";
        }
    }
}

/// The control for a field of a quarantined entity, which holds the value as its source sent it. A list or a
/// group is edited as JSON, which the hub can read from text.
pub(crate) fn entity_control(form: &Params, name: &str, value: &Json) -> Markup {
    let start = if value.is_array() || value.is_object() { format!("{value:#}") } else { as_line(value) };
    let (now, was) = texts(form, name, &start);
    html! { (hidden(&format!("{ORIGINAL_PREFIX}{name}"), was)) (free_text(name, name, now, false)) }
}

fn any_edits(edits: JsonFields) -> Option<RawEntity> {
    (!edits.is_empty()).then(|| edits.into())
}

pub(crate) fn entity_edits(form: &Params) -> Option<RawEntity> {
    any_edits(changes(form).map(|(name, text)| (name.to_string(), text_or_null(text))).collect())
}

/// The edits, plus the removal of each unknown field whose box is empty. An unknown field that arrived empty
/// cannot be changed by clearing it, and would otherwise keep the entity in quarantine.
pub(crate) fn entity_fixes(form: &Params, domain: &Domain) -> RawEntity {
    let mut fixes = entity_edits(form).unwrap_or_default();
    for (name, text) in
        form.0.iter().filter_map(|(name, text)| Some((name.strip_prefix(VALUE_PREFIX)?, text)))
    {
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

/// Lists the edits as text, for when the entry was resolved meanwhile and its controls are gone.
pub(crate) fn what_was_typed(form: &Params) -> Option<Markup> {
    changes(form).next().map(|_| html! { dl.members { @for (name, text) in changes(form) { dt { (name) } dd { bdi.value { (text) } } } } })
}

/// A hash of the edits, which shows whether the user changed more after the preview.
pub(crate) fn digest_of_edits(form: &Params) -> String {
    blake3::hash(format!("{:?}", changes(form).collect::<Vec<_>>()).as_bytes()).to_string()
}

/// The text of a control. A list of simple values has one on each line, and any other list is JSON.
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

/// A field's new value. Members of a group that were not edited keep the record's present values.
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

pub(crate) fn record_edits(form: &Params, domain: &Domain, present: &JsonFields) -> Option<RawEntity> {
    let changed: HashMap<_, _> = changes(form).collect();
    let is_edited = |field: &&Field| changed.keys().any(|path| path.split('.').next() == Some(&field.name));
    let edit = |field: &Field| {
        (field.name.to_string(), edited_value(&changed, field, &field.name, value_in(present, field)))
    };
    any_edits(domain.fields.iter().filter(is_edited).map(edit).collect())
}

impl PageContext {
    pub fn record_control(&self, field: &Field, path: &str, value: &Json) -> Markup {
        if has_own_controls(field) {
            return html! {
                fieldset { legend { (field.name) } @for member in field.members() {
                    (self.record_control(member, &format!("{path}.{}", member.name), &value[member.name.as_str()]))
                } }
            };
        }
        let (name, start) = (format!("{VALUE_PREFIX}{path}"), text_of(field, value));
        let (now, was) = texts(&self.form, path, &start);
        let one_of = |values: Vec<&str>| {
            html! {
                select name=(name) { option value="" { "(empty)" } (options(values.iter().map(|value| (value, value)), Some(now))) }
            }
        };
        html! {
            (hidden(&format!("{ORIGINAL_PREFIX}{path}"), was))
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
