//! Reads a document one child of its root at a time, within the limits. A DOCTYPE is refused, so no XML
//! entity is ever fetched or expanded.

use std::{borrow::Cow, fmt::Display};

use crosstie_model::{Limits, shortened};
use encoding_rs::{Encoding, UTF_8};
use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesRef, BytesStart, Event},
};

use super::{
    Element,
    characters::{is_allowed, is_name, placeholder, restored},
};

const MAX_ATTRIBUTES: usize = 64;
/// How much deeper than an entity's values its XML may nest. Each value is an element too, and the entity is
/// within a batch or a page of records.
const WRAPPERS: usize = 3;

#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub(crate) struct XmlError {
    pub line: usize,
    pub column: usize,
    pub cause: String,
    pub is_over_limit: bool,
}

impl XmlError {
    fn at(text: &str, offset: usize, cause: impl Display) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Self {
            line: before.matches('\n').count() + 1,
            column,
            cause: cause.to_string(),
            is_over_limit: false,
        }
    }
}

pub(crate) struct Document<'b>(Cow<'b, str>);

impl<'b> Document<'b> {
    pub fn decode(bytes: &'b [u8]) -> Result<Self, XmlError> {
        let declared = match Reader::from_reader(bytes).read_event() {
            Ok(Event::Decl(declaration)) => {
                declaration.encoding().and_then(|label| Encoding::for_label(label.ok()?.as_bytes()))
            }
            _ => None,
        };
        let (text, encoding, is_broken) = declared.map_or(UTF_8, Encoding::output_encoding).decode(bytes);
        match text
            .char_indices()
            .find(|&(_, c)| !is_allowed(c) || is_broken && c == char::REPLACEMENT_CHARACTER)
        {
            Some((offset, c)) if is_allowed(c) => {
                let cause = format!("this is not {}. Send UTF-8, or declare the encoding", encoding.name());
                Err(XmlError::at(&text, offset, cause))
            }
            Some((offset, c)) => Err(XmlError::at(&text, offset, forbidden(c))),
            None => Ok(Self(text)),
        }
    }

    /// Returns the root without its children, and an iterator that parses those one by one.
    pub fn open(&self, limits: Limits) -> Result<(Element, Children<'_>), XmlError> {
        let mut reader = Reader::from_str(&self.0);
        (reader.config_mut().expand_empty_elements, reader.config_mut().check_comments) = (true, true);
        let mut children = Children {
            text: &self.0,
            reader,
            limits,
            root: Element::default(),
            start: 0,
            line: 1,
            is_over: false,
        };
        let empty = "there is no element. Send an XML document";
        let root = children.outside()?.ok_or_else(|| children.refuse(empty))?;
        children.root = root.clone();
        Ok((root, children))
    }

    pub fn whole(&self, limits: Limits) -> Result<Element, XmlError> {
        let (root, children) = self.open(limits)?;
        Ok(Element { children: children.collect::<Result<_, _>>()?, ..root })
    }
}

pub(crate) struct Children<'d> {
    text: &'d str,
    reader: Reader<&'d [u8]>,
    limits: Limits,
    root: Element,
    /// Where the last event starts, and on which line.
    start: usize,
    line: usize,
    is_over: bool,
}

impl Iterator for Children<'_> {
    type Item = Result<Element, XmlError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.is_over { None } else { self.child().transpose() };
        self.is_over = !matches!(next, Some(Ok(_)));
        next
    }
}

impl<'d> Children<'d> {
    fn refuse(&self, cause: impl Display) -> XmlError {
        XmlError::at(self.text, self.start, cause)
    }

    fn over_limit(&self, name: &str, limit: usize, remedy: &str) -> XmlError {
        let cause = format!("this is over the limit {name} ({limit}). {remedy}, or raise the limit");
        XmlError { is_over_limit: true, ..self.refuse(cause) }
    }

    fn offset(&self) -> usize {
        self.reader.buffer_position() as usize
    }

    fn event(&mut self) -> Result<Event<'d>, XmlError> {
        let passed = &self.text.as_bytes()[self.start..self.offset()];
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count();
        self.start = self.offset();
        match self.reader.read_event() {
            Ok(Event::DocType(_)) => {
                Err(self.refuse("a DOCTYPE is not read, nor any entity that it declares. Remove it"))
            }
            Ok(event) => Ok(event),
            Err(error) => {
                Err(XmlError::at(self.text, self.reader.error_position() as usize, malformed(error)))
            }
        }
    }

    /// Skips the comments and blanks that may come before or after the root, up to an element or the end.
    fn outside(&mut self) -> Result<Option<Element>, XmlError> {
        loop {
            match self.event()? {
                Event::Start(tag) => return self.element(&tag).map(Some),
                Event::Eof => return Ok(None),
                Event::Text(text) if text.xml10_content().trim().is_empty() => {}
                Event::Decl(_) | Event::Comment(_) | Event::PI(_) => {}
                _ => return Err(self.refuse("there is text outside the root element. Send one XML document")),
            }
        }
    }

    fn child(&mut self) -> Result<Option<Element>, XmlError> {
        let (mut open, mut from) = (Vec::<Element>::new(), 0);
        loop {
            let event = self.event()?;
            from = if open.is_empty() { self.start } else { from };
            if self.offset() - from > self.limits.entity_bytes
                && (!open.is_empty() || matches!(event, Event::Start(_)))
            {
                return Err(self.over_limit(
                    "entity_bytes",
                    self.limits.entity_bytes,
                    "Send less in one element",
                ));
            }
            let text = match event {
                Event::Start(_) if open.len() >= self.limits.depth + WRAPPERS => {
                    return Err(self.over_limit("depth", self.limits.depth, "Nest less"));
                }
                Event::Start(tag) => {
                    open.push(self.element(&tag)?);
                    continue;
                }
                Event::End(_) => {
                    let Some(mut closed) = open.pop() else { return self.finish() };
                    closed.content = restored(closed.content);
                    let Some(parent) = open.last_mut() else { return Ok(Some(closed)) };
                    parent.children.push(closed);
                    continue;
                }
                Event::Eof => {
                    let Element { name, line, .. } = open.last().unwrap_or(&self.root);
                    return Err(self
                        .refuse(format!("the document ends within the <{name}> of line {line}. Close it")));
                }
                Event::Text(text) => text.xml10_content(),
                Event::CData(text) => text.xml10_content(),
                Event::GeneralRef(reference) => self.resolve(&reference)?,
                _ => continue,
            };
            match open.last_mut() {
                Some(element) => element.content.push_str(&text),
                None if text.trim().is_empty() => {}
                None => {
                    return Err(self.refuse(format!("<{}> holds text. Put elements in it", self.root.name)));
                }
            }
        }
    }

    fn finish(&mut self) -> Result<Option<Element>, XmlError> {
        match self.outside()? {
            Some(_) => Err(self.refuse("this is a second root element. Send one XML document")),
            None => Ok(None),
        }
    }

    fn resolve(&self, reference: &BytesRef) -> Result<Cow<'static, str>, XmlError> {
        match reference.resolve_char_ref().map_err(|error| self.refuse(malformed(error)))? {
            Some(c) if is_allowed(c) => Ok(c.to_string().into()),
            Some(c) => Err(self.refuse(forbidden(c))),
            None => resolve_xml_entity(&reference.xml10_content()).map(Cow::from).ok_or_else(|| {
                let name = shortened(&reference.xml10_content(), 64);
                self.refuse(format!("XML has no entity &{name};. Write the character itself, or & as &amp;"))
            }),
        }
    }

    fn element(&self, tag: &BytesStart) -> Result<Element, XmlError> {
        let checked = |name: &str| match name.splitn(2, ':').all(is_name) {
            true => Ok(()),
            false => Err(self
                .refuse(format!("`{}` is no XML name. Correct it, or write < as &lt;", shortened(name, 64)))),
        };
        checked(tag.name().into_inner())?;
        let mut element = Element { line: self.line, ..Element::new(tag.local_name().into_inner()) };
        for attribute in tag.attributes() {
            if element.attributes.len() == MAX_ATTRIBUTES {
                return Err(
                    self.refuse(format!("an element has over {MAX_ATTRIBUTES} attributes. Send fewer"))
                );
            }
            let attribute = attribute.map_err(|error| self.refuse(malformed(error)))?;
            checked(attribute.key.into_inner())?;
            let value = attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map_err(|error| self.refuse(malformed(error)))?;
            if let Some(c) = value.chars().find(|&c| !is_allowed(c)) {
                return Err(self.refuse(forbidden(c)));
            }
            element.attributes.push((attribute.key.into_inner().into(), restored(value.into()).into()));
        }
        Ok(element)
    }
}

fn malformed(error: impl Display) -> String {
    format!("the XML is malformed ({}). Correct it", shortened(&error.to_string(), 300))
}

fn forbidden(c: char) -> String {
    format!("XML cannot hold this character. Leave it out, or write it as {}", placeholder(c))
}
