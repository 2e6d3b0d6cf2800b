//! Fills in the holes of a call. Values are escaped, so that nothing in an item can change the structure of a
//! URL or a body.

use crosstie_model::flow::{
    BodyTemplate, Call, Path, QuoteEscape, TemplatePart, exact_id_in, id_in, split_key,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use url::Url;

use super::{
    Client,
    client::{Request, RetryPolicy},
};
use crate::{Fault, Write};

/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn percent_encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// What holes are filled with.
#[derive(Clone, Copy, Default)]
pub(super) struct Values<'v> {
    pub write: Option<&'v Write>,
    pub named: &'v [(&'v str, Option<&'v Json>)],
    pub id_parts: &'v [Path],
}

impl Values<'_> {
    /// Whether the hole is for a row's ID, or for a part of it.
    pub fn names_row(&self, hole: &Path) -> bool {
        hole.as_str() == "id" || self.id_parts.contains(hole)
    }

    /// A part of the key that the row has now. An update that changes it carries the new value in its payload.
    fn key_part(&self, hole: &Path) -> Option<String> {
        let index = self.id_parts.iter().position(|part| part == hole)?;
        Some(split_key(self.write?.id()?, self.id_parts.len())?.swap_remove(index))
    }

    pub fn get(&self, hole: &Path) -> Option<Json> {
        if let Some((_, value)) = self.named.iter().find(|(name, _)| *name == hole.as_str()) {
            return value.cloned();
        }
        let write = self.write?;
        match hole.as_str() {
            _ if let Some(part) = self.key_part(hole) => Some(part.into()),
            _ if self.id_parts.contains(hole) => hole.get(&write.payload).cloned(),
            "id" => write.id().map(|id| id.as_str().into()),
            "key" => Some(write.key.as_str().into()),
            "idempotency_key" => Some(write.idempotency_key.as_str().into()),
            _ if hole.is_many() => {
                let values = hole.all(&write.item).or_else(|| hole.all(&write.payload))?;
                Some(values.into_iter().cloned().collect())
            }
            _ => hole.get(&write.item).or_else(|| hole.get(&write.payload)).cloned(),
        }
    }

    /// The value as text for a URL. The values that `[*]` stands for are joined by commas.
    pub fn text(&self, hole: &Path) -> Option<String> {
        match self.get(hole)? {
            Json::Array(values) if hole.is_many() && !values.is_empty() => {
                Some(values.iter().map(text_of).collect::<Option<Vec<_>>>()?.join(","))
            }
            value if ["id", "key"].contains(&hole.as_str()) => exact_id_in(&value).map(String::from),
            value => text_of(&value),
        }
    }
}

pub(super) fn filled(body: &BodyTemplate, values: Values) -> Result<Json, Fault> {
    body.try_fill(&mut |hole| values.get(hole)).map_err(|hole| {
        Fault::Refused(format!(
            "{{{hole}:digits}} in the call's body has a value that is not a whole number, or none"
        ))
    })
}

fn text_of(value: &Json) -> Option<String> {
    value.as_bool().map(|flag| flag.to_string()).or_else(|| id_in(value).map(String::from))
}

impl Client {
    pub(super) fn request(&self, call: &Call, values: Values) -> Result<Request, Fault> {
        Ok(Request {
            method: call.method,
            url: self.url(call, values)?,
            label: format!("{} {}", call.method.as_str(), call.url).trim_end().into(),
            body: call.body.as_ref().map(|body| filled(body, values)).transpose()?,
            headers: Vec::new(),
            retry: RetryPolicy::Safe,
            signer: None,
            takes_redirects: false,
            names_record: call.url.holes().any(|hole| values.names_row(hole)),
        })
    }

    fn url(&self, call: &Call, values: Values) -> Result<Url, Fault> {
        let (mut text, mut is_quoted) = (String::new(), false);
        for part in &call.url.0 {
            match part {
                TemplatePart::Text(literal) => {
                    is_quoted ^= literal.matches('\'').count() % 2 == 1;
                    text += literal;
                }
                TemplatePart::Variable(name) => text += &percent_encoded(&self.secrets.variable(name)?),
                TemplatePart::Value(hole) => {
                    let refused = |cause: &str| Fault::Refused(format!("{{{hole}}} in {} {cause}", call.url));
                    let value = values
                        .text(hole)
                        .or((hole.as_str() == "page").then(String::new))
                        .ok_or_else(|| refused("has no value"))?;
                    // A server takes `.` and `..` for steps along the path even if they are percent-encoded.
                    if !text.contains('?') && [".", ".."].contains(&value.as_str()) {
                        return Err(refused(&format!("is `{value}`, which cannot stand in a path")));
                    }
                    let value = match self.settings.quote_escape.filter(|_| is_quoted) {
                        Some(QuoteEscape::Backslash) => value.replace('\\', "\\\\").replace('\'', "\\'"),
                        Some(QuoteEscape::Double) => value.replace('\'', "''"),
                        None if is_quoted && value.contains(['\'', '\\']) => {
                            return Err(refused(
                                "has a quote or a backslash. Give the connection a quote_escape",
                            ));
                        }
                        None => value,
                    };
                    text += &percent_encoded(&value);
                }
            }
        }
        let (mut url, (path, query)) = (self.base.clone(), text.split_once('?').unwrap_or((&text, "")));
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        }
        add_to_query(&mut url, query);
        Ok(url)
    }
}

fn add_to_query(url: &mut Url, more: &str) {
    let parts: Vec<_> =
        [url.query().unwrap_or_default(), more].into_iter().filter(|part| !part.is_empty()).collect();
    url.set_query(Some(parts.join("&")).filter(|query| !query.is_empty()).as_deref());
}

pub(super) fn add_parameter(url: &mut Url, name: Option<&String>, value: Option<&Json>) {
    if let (Some(name), Some(value)) = (name, value.and_then(text_of)) {
        add_to_query(url, &form_encoded(&[(name.clone(), value)]));
    }
}

/// Flattens JSON into form fields. Nested values get names such as `address[city]` and `lines[0]`, and null
/// becomes empty text.
pub(super) fn form_pairs(body: &Json) -> Vec<(String, String)> {
    fn add(name: String, value: &Json, pairs: &mut Vec<(String, String)>) {
        let within = |member: &str| if name.is_empty() { member.into() } else { format!("{name}[{member}]") };
        match value {
            Json::Object(members) => {
                members.iter().for_each(|(member, value)| add(within(member), value, pairs))
            }
            Json::Array(items) if !items.is_empty() => {
                items.iter().enumerate().for_each(|(at, value)| add(within(&at.to_string()), value, pairs));
            }
            Json::String(text) => pairs.push((name, text.clone())),
            other => pairs.push((name, text_of(other).unwrap_or_default())),
        }
    }
    let mut pairs = Vec::new();
    add(String::new(), body, &mut pairs);
    pairs
}

pub(super) fn form_encoded(pairs: &[(String, String)]) -> String {
    let pairs =
        pairs.iter().map(|(name, value)| format!("{}={}", percent_encoded(name), percent_encoded(value)));
    pairs.collect::<Vec<_>>().join("&")
}
