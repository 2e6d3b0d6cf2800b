//! Objects, one at a time, from a JSON array or from JSON Lines.

use std::{collections::BTreeMap, fmt};

use crosstie_model::{Limits, Raw, Text};
use foldhash::HashSet;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Limit, ReadError, decode::TextStream, options::is_null};

pub(super) struct Object {
    pub line: u64,
    pub bytes: usize,
    pub members: Vec<(Text, Raw)>,
}

pub(super) struct Objects<'a> {
    text: TextStream<'a>,
    state: ParseState,
    count: u64,
    limits: Limits,
    /// The array is the only member of an object, as in `{"data": […]}`.
    is_wrapped: bool,
}

#[derive(Clone, Copy)]
enum ParseState {
    BetweenLines,
    InArray,
    AfterArray,
}

impl<'a> Objects<'a> {
    pub fn lines(text: TextStream<'a>, limits: Limits) -> Self {
        Self { text, state: ParseState::BetweenLines, count: 0, limits, is_wrapped: false }
    }

    pub fn array(mut text: TextStream<'a>, limits: Limits) -> Result<Self, ReadError> {
        if text.skip_space()? != Some('[') {
            let remedy = "Put the entities between [ and ], even if there is only one";
            return Err(ReadError::unreadable("the JSON is not an array", remedy).at(text.line()));
        }
        text.advance(1);
        Ok(Self { text, state: ParseState::InArray, count: 0, limits, is_wrapped: false })
    }

    /// Reads JSON Lines, unless the input is one object whose only member is a list of objects, as in
    /// `{"data": […]}`.
    pub fn lines_or_wrapped(text: TextStream<'a>, limits: Limits) -> Result<Self, ReadError> {
        let mut objects = Self::lines(text, limits);
        let Some(opening) = wrapper_length(objects.text.window()) else { return Ok(objects) };
        while objects.text.window().len() <= limits.entity_bytes && objects.text.extend()? {}
        let window = objects.text.window();
        let window = &window[..window.floor_char_boundary(limits.entity_bytes)];
        let is_entity = match serde_json::Deserializer::from_str(window)
            .into_iter::<BTreeMap<String, IgnoredAny>>()
            .next()
        {
            Some(Ok(members)) => members.len() > 1,
            Some(Err(error)) => !error.is_eof(),
            None => true,
        };
        if !is_entity {
            objects.text.advance(opening);
            (objects.state, objects.is_wrapped) = (ParseState::InArray, true);
        }
        Ok(objects)
    }

    pub fn read(&mut self) -> Result<Option<Object>, ReadError> {
        self.read_next().map_err(|error| error.at(self.text.line()))
    }

    fn read_next(&mut self) -> Result<Option<Object>, ReadError> {
        let mut next = self.text.skip_space()?;
        match (self.state, next) {
            (ParseState::AfterArray, _) if std::mem::take(&mut self.is_wrapped) => {
                if next != Some('}') {
                    return Err(ReadError::unreadable(
                        "the object around the list does not end with it",
                        "Give the list alone",
                    ));
                }
                self.text.advance(1);
                return self.read_next();
            }
            (ParseState::BetweenLines | ParseState::AfterArray, None) => return Ok(None),
            (ParseState::AfterArray, Some(_)) => {
                return Err(ReadError::unreadable("text follows the end of the array", "Remove it"));
            }
            (ParseState::InArray, Some(']')) => {
                self.text.advance(1);
                self.state = ParseState::AfterArray;
                return self.read_next();
            }
            (ParseState::InArray, Some(',')) if self.count > 0 => {
                self.text.advance(1);
                next = self.text.skip_space()?;
            }
            (ParseState::InArray, Some(_)) if self.count > 0 => {
                let cause = format!("item {} is followed by neither a comma nor ]", self.count);
                return Err(ReadError::unreadable(cause, "Correct the JSON"));
            }
            _ => {}
        }
        self.count += 1;
        match next {
            Some('{') => self.object().map(Some),
            Some(']') => {
                Err(ReadError::unreadable("] stands where an item should", "Remove the comma before it"))
            }
            Some(other) => Err(ReadError::unreadable(
                format!("item {} is not an object: it starts with `{}`", self.count, other.escape_debug()),
                r#"Write each entity as an object, such as {"id": "1"}"#,
            )),
            None => Err(self.cut_short()),
        }
    }

    fn object(&mut self) -> Result<Object, ReadError> {
        loop {
            let window = self.text.window();
            // A number that the window cuts in two would look malformed rather than unfinished.
            let whole_tokens = window.trim_end_matches(['-', '+', '.', 'e', 'E']);
            let mut stream = serde_json::Deserializer::from_str(whole_tokens).into_iter::<Members>();
            match stream.next() {
                Some(Ok(members)) if stream.byte_offset() <= self.limits.entity_bytes => {
                    let members = members.into_raw(1, &self.limits)?;
                    let object = Object { line: self.text.line(), bytes: stream.byte_offset(), members };
                    self.text.advance(object.bytes);
                    return Ok(object);
                }
                Some(Err(error)) if !error.is_eof() => {
                    let line = self.text.line() + error.line().saturating_sub(1) as u64;
                    let cause = format!("item {} is not valid JSON: {}", self.count, reason(&error));
                    return Err(ReadError::unreadable(cause, "Correct it there or just before").at(line));
                }
                _ if window.len() > self.limits.entity_bytes => {
                    return Err(ReadError::entity_too_large(&self.limits));
                }
                _ => {}
            }
            if !self.text.extend()? {
                return Err(self.cut_short());
            }
        }
    }

    fn cut_short(&self) -> ReadError {
        let cause = format!("the JSON breaks off at item {}", self.count);
        ReadError::unreadable(cause, "Check that it was written to its end")
    }
}

/// The length of a leading `{"name": [`, if an object follows it.
fn wrapper_length(text: &str) -> Option<usize> {
    let (_name, rest) = text.strip_prefix('{')?.trim_start().strip_prefix('"')?.split_once('"')?;
    let items = rest.trim_start().strip_prefix(':')?.trim_start().strip_prefix('[')?;
    items.trim_start().starts_with('{').then_some(text.len() - items.len())
}

/// Returns null if the value is one of the texts in `nulls`, and otherwise the value.
pub(super) fn unless_null(value: &Raw, nulls: &[String]) -> Raw {
    match value {
        Raw::Text(text) | Raw::Number(text) if is_null(text, nulls) => Raw::Null,
        other => other.clone(),
    }
}

/// The list or object that a cell spells in JSON, if it does.
pub(super) fn parse_cell(text: &str, depth: usize, limits: &Limits) -> Option<Result<Raw, ReadError>> {
    let json: &RawValue = serde_json::from_str(text).ok()?;
    json.get().starts_with(['[', '{']).then(|| to_raw(json, depth, limits))
}

/// `depth` counts the lists and objects around the value. Working from the JSON's own text keeps the digits
/// of numbers, and reveals the repeated keys that a map would hide.
fn to_raw(json: &RawValue, depth: usize, limits: &Limits) -> Result<Raw, ReadError> {
    let text = json.get();
    Ok(match text.as_bytes().first() {
        Some(b'[' | b'{') if depth >= limits.depth => {
            let remedy = "Flatten the entity, or raise the limit";
            return Err(ReadError::over(Limit::Depth, "the entity's nesting", limits.depth, remedy));
        }
        Some(b'{') => Raw::Object(parse::<Members>(text)?.into_raw(depth + 1, limits)?),
        Some(b'[') => {
            let items =
                parse::<Vec<&RawValue>>(text)?.into_iter().map(|item| to_raw(item, depth + 1, limits));
            let mut items: Vec<_> = items.collect::<Result<_, _>>()?;
            items.shrink_to_fit();
            Raw::List(items)
        }
        Some(b'"') if text.contains('\\') => Raw::Text(parse::<String>(text)?.into()),
        Some(b'"') => Raw::Text(text[1..text.len() - 1].into()),
        Some(b'n') => Raw::Null,
        Some(b't') => Raw::Bool(true),
        Some(b'f') => Raw::Bool(false),
        _ => Raw::Number(text.into()),
    })
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ReadError> {
    serde_json::from_str(text).map_err(|error| {
        ReadError::unreadable(format!("a value is not valid JSON: {}", reason(&error)), "Correct it")
    })
}

/// The message without its position, which counts from the item rather than from the file.
fn reason(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(reason, _)| reason).into()
}

struct Members<'a>(Vec<(String, &'a RawValue)>);

impl Members<'_> {
    fn into_raw(self, depth: usize, limits: &Limits) -> Result<Vec<(Text, Raw)>, ReadError> {
        let mut seen = HashSet::with_capacity_and_hasher(self.0.len(), Default::default());
        if let Some((key, _)) = self.0.iter().find(|(key, _)| !seen.insert(key)) {
            return Err(ReadError::unreadable(format!("an object has the key `{key}` twice"), "Remove one"));
        }
        let mut members = Vec::with_capacity(self.0.len());
        for (key, json) in &self.0 {
            members.push((key.as_str().into(), to_raw(json, depth, limits)?));
        }
        Ok(members)
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
