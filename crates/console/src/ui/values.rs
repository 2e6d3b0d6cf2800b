//! Renders users' values. Each is in a `bdi` element, so that right-to-left text cannot reorder what is
//! around it.

use crosstie_hub::view::{JsonFields, MASK};
use crosstie_model::{Domain, Field, FieldType};
use maud::{Markup, html};
use serde_json::Value as Json;

use crate::{
    context::PageContext,
    format::truncated,
    ui::widgets::{Tone, badge},
};

const MAX_VALUE_CHARS: usize = 2000;
const MAX_ITEMS: usize = 50;

/// The value on one line, without its empty parts.
pub(crate) fn as_line(value: &Json) -> String {
    let joined = |parts: &mut dyn Iterator<Item = &Json>, between| {
        parts.map(as_line).filter(|part| !part.is_empty()).take(MAX_ITEMS).collect::<Vec<_>>().join(between)
    };
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(items) => joined(&mut items.iter(), "; "),
        Json::Object(members) => joined(&mut members.values(), ", "),
        other => other.to_string(),
    }
}

/// Whether two values are equal, taking a null member to equal a missing one.
pub(crate) fn is_same(a: &Json, b: &Json) -> bool {
    match (a, b) {
        (Json::Array(a), Json::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Json::Object(ours), Json::Object(theirs)) => {
            ours.keys().chain(theirs.keys()).all(|name| is_same(&a[name], &b[name]))
        }
        _ => a == b,
    }
}

/// The value with each of its references replaced, and its groups' members in the model's order.
pub(crate) fn with_references(field: &Field, value: &Json, replace: &dyn Fn(&Json) -> Json) -> Json {
    match (&field.kind, value) {
        (_, Json::Array(items)) => items.iter().map(|item| with_references(field, item, replace)).collect(),
        (FieldType::Reference(_), reference) if !reference.is_null() => replace(reference),
        (FieldType::Group { members, .. }, Json::Object(held)) => {
            let member = |member: &Field| {
                Some((
                    member.name.to_string(),
                    with_references(member, held.get(member.name.as_str())?, replace),
                ))
            };
            members.iter().filter_map(member).collect()
        }
        _ => value.clone(),
    }
}

pub(crate) fn value_in<'f>(fields: &'f JsonFields, field: &Field) -> &'f Json {
    fields.get(field.name.as_str()).unwrap_or(&Json::Null)
}

fn nothing() -> Markup {
    html! { span.nothing { span aria-hidden="true" { "–" } span.unseen { "empty" } } }
}

/// Renders a value whose field is not known, or which is as a source sent it.
pub(crate) fn plain(value: &Json) -> Markup {
    nested(value, &|_, inner| plain(inner))
}

/// `inner` renders a list's items, and a group's members by their names.
fn nested(value: &Json, inner: &dyn Fn(Option<&str>, &Json) -> Markup) -> Markup {
    html! {
        @match value {
            Json::Null => (nothing()),
            Json::String(text) if text == MASK => (badge(Tone::Plain, "masked")),
            Json::Array(items) => ul.items {
                @for item in items.iter().take(MAX_ITEMS) { li { (inner(None, item)) } }
                @if items.len() > MAX_ITEMS { li.hint { "and " (items.len() - MAX_ITEMS) " more" } }
            },
            Json::Object(members) => dl.members {
                @for (name, member) in members.iter().filter(|(_, member)| !member.is_null()).take(MAX_ITEMS) {
                    dt { (name) } dd { (inner(Some(name), member)) }
                }
            },
            scalar => bdi.value { (truncated(&as_line(scalar), MAX_VALUE_CHARS)) },
        }
    }
}

/// A request's fields, the ones that it clears included.
pub(crate) fn payload(fields: &JsonFields) -> Markup {
    html! { dl.members { @for (name, value) in fields { dt { (name) } dd { (plain(value)) } } } }
}

impl PageContext {
    /// A record's value. Its references are links.
    pub fn record_value(&self, field: &Field, value: &Json) -> Markup {
        let is_reference = matches!(field.kind, FieldType::Reference(_));
        match (value["record"].as_str(), value["pending"]["id"].as_str()) {
            (Some(record), _) if is_reference => self.record_link(record),
            (_, Some(id)) if is_reference => {
                html! { bdi { (truncated(id, 80)) } " " (badge(Tone::Warn, "pending")) }
            }
            _ => nested(&with_references(field, value, &Json::clone), &|name, inner| match name
                .map(|name| field.member(name))
            {
                Some(None) => plain(inner),
                member => self.record_value(member.flatten().unwrap_or(field), inner),
            }),
        }
    }

    /// A record's value, shortened for a row of a list.
    pub fn short_value(&self, field: &Field, value: &Json) -> Markup {
        match (&field.kind, value) {
            (FieldType::Reference(_), Json::Array(items)) => html! {
                @for (index, item) in items.iter().take(3).enumerate() { @if index > 0 { ", " } (self.record_value(field, item)) }
                @if items.len() > 3 { ", …" }
            },
            (FieldType::Reference(_), _) | (_, Json::Null) => self.record_value(field, value),
            _ => plain(&truncated(&as_line(value), 60).into()),
        }
    }

    /// The fields in which two versions differ. Of a group, only the members that do.
    pub fn differences(&self, domain: &Domain, before: &JsonFields, after: &JsonFields) -> Option<Markup> {
        let rows = html! { @for field in &domain.fields { (self.difference(field, &field.name, value_in(before, field), value_in(after, field))) } };
        (!rows.0.is_empty()).then(|| html! { dl.members { (rows) } })
    }

    fn difference(&self, field: &Field, path: &str, before: &Json, after: &Json) -> Markup {
        html! {
            @if before.is_object() && after.is_object() && !field.members().is_empty() {
                @for member in field.members() {
                    @let name = member.name.as_str();
                    (self.difference(member, &format!("{path}.{name}"), &before[name], &after[name]))
                }
            } @else if before != after {
                dt { (path) }
                dd.change {
                    @if !before.is_null() { del { span.unseen { "was " } (self.record_value(field, before)) } }
                    ins { span.unseen { " now " } (self.record_value(field, after)) }
                }
            }
        }
    }
}
