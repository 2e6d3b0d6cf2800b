//! Parses YAML or JSON into a tree whose nodes know their lines and columns.
//!
//! Scalars stay text until a key asks for something else, so `NO` is not false and `007` is not 7.

use std::{ops::Range, rc::Rc};

use foldhash::{HashMap, HashSet};
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, Span};

use crate::{ModelProblem, names::shortened};

const MAX_DEPTH: usize = 64;
const MAX_BYTES: usize = 8 << 20;
/// What a node counts for against `MAX_BYTES`, besides its text.
const NODE_BYTES: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Position {
    line: usize,
    column: usize,
    bytes: Range<usize>,
}

impl Position {
    const START: Self = Self { line: 1, column: 1, bytes: 0..0 };

    fn between(start: &Marker, end: &Marker) -> Self {
        let first = start.byte_offset().unwrap_or(0);
        Self {
            line: start.line(),
            column: start.col() + 1,
            bytes: first..end.byte_offset().unwrap_or(0).max(first),
        }
    }

    pub fn problem(&self, path: &str, message: impl Into<String>, remedy: impl Into<String>) -> ModelProblem {
        ModelProblem {
            line: self.line,
            column: self.column,
            path: path.into(),
            message: message.into(),
            remedy: remedy.into(),
            bytes: Some(self.bytes.clone()),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub content: Content,
    pub position: Position,
    /// The node's size and depth with every alias expanded. A small file can nest aliases until it is huge,
    /// so the limits apply to these.
    bytes: usize,
    depth: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Plain(Rc<str>),
    Quoted(Rc<str>),
    List(Rc<[Node]>),
    /// The entries in the order of the file. A key may appear twice, which the reader reports.
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    pub fn scalar(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(text) | Content::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn plain(&self) -> Option<&str> {
        self.scalar().filter(|_| matches!(self.content, Content::Plain(_)))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.plain(), Some("" | "~" | "null" | "Null" | "NULL"))
    }
}

struct OpenCollection {
    is_map: bool,
    anchor: usize,
    position: Position,
    children: Vec<Node>,
    bytes: usize,
}

type SyntaxError = Box<ModelProblem>;

pub(super) fn parse(text: &str) -> Result<Node, SyntaxError> {
    if text.len() > MAX_BYTES {
        return Err(too_large(&Position::START));
    }
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let position = Position::between(error.marker(), error.marker());
            if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
                return too_deep(&position);
            }
            let message = format!("not valid YAML or JSON: {}", shortened(&error.info(), 200));
            let remedy = "Check the indentation, brackets and quotes here and just before.";
            position.problem("", message, remedy).into()
        })?;
        builder.take(event, &span)?;
    }
    let root = builder.root.filter(|root| !root.is_null());
    root.ok_or_else(|| Position::START.problem("", "the model is empty", "Start it with domains:.").into())
}

#[derive(Default)]
struct Builder {
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Node>,
    root: Option<Node>,
}

impl Builder {
    fn take(&mut self, event: Event, span: &Span) -> Result<(), SyntaxError> {
        let position = Position::between(&span.start, &span.end);
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema_tag("str")) {
            return Err(position
                .problem("", "YAML tags are not supported", "Remove the tag, or quote the text.")
                .into());
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                let content = if is_plain { Content::Plain } else { Content::Quoted }(value.as_ref().into());
                self.add(Node { content, position, bytes: NODE_BYTES + value.len(), depth: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => match self.anchors.get(&anchor_id) {
                Some(node) => self.add(node.clone(), 0),
                None => {
                    Err(position.problem("", "an alias stands within its own anchor", "Write it out.").into())
                }
            },
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if self.open.len() == MAX_DEPTH {
                    return Err(too_deep(&position));
                }
                let is_map = matches!(event, Event::MappingStart { .. });
                self.open.push(OpenCollection {
                    is_map,
                    anchor: anchor_id,
                    position,
                    children: Vec::new(),
                    bytes: NODE_BYTES,
                });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(OpenCollection { is_map, anchor, position, children, bytes }) = self.open.pop()
                else {
                    return Ok(());
                };
                let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
                let content = if is_map {
                    Content::Map(merged(&children)?.into())
                } else {
                    Content::List(children.into())
                };
                self.add(Node { content, position, bytes, depth }, anchor)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), SyntaxError> {
        if self.open.len() + node.depth > MAX_DEPTH {
            return Err(too_deep(&node.position));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) if parent.bytes + node.bytes > MAX_BYTES => return Err(too_large(&parent.position)),
            Some(parent) => {
                parent.bytes += node.bytes;
                parent.children.push(node);
            }
            None if self.root.is_none() => self.root = Some(node),
            None if node.is_null() => {}
            None => {
                return Err(node
                    .position
                    .problem("", "the file has a second document", "Remove the --- before it.")
                    .into());
            }
        }
        Ok(())
    }
}

/// Pairs keys with values, and lets `<<` bring in the entries that the map does not have itself.
fn merged(children: &[Node]) -> Result<Vec<(Node, Node)>, SyntaxError> {
    let pairs = children.as_chunks::<2>().0;
    let mut present: HashSet<_> = pairs.iter().map(|[key, _]| key.scalar()).collect();
    let mut entries = Vec::new();
    for [key, value] in pairs {
        if key.plain() != Some("<<") {
            entries.push((key.clone(), value.clone()));
            continue;
        }
        let maps = if let Content::List(maps) = &value.content { maps } else { std::slice::from_ref(value) };
        for map in maps {
            let Content::Map(inherited) = &map.content else {
                return Err(key
                    .position
                    .problem("", "<< can only merge maps", "Give it the alias of a map.")
                    .into());
            };
            entries.extend(inherited.iter().filter(|(key, _)| present.insert(key.scalar())).cloned());
        }
    }
    Ok(entries)
}

fn too_deep(position: &Position) -> SyntaxError {
    position.problem("", format!("the model is nested over {MAX_DEPTH} levels deep"), "Flatten it.").into()
}

fn too_large(position: &Position) -> SyntaxError {
    let message = format!("the model is over {} MiB with its aliases written out", MAX_BYTES >> 20);
    position.problem("", message, "Make it smaller, or split it between repositories.").into()
}
