//! The part of XML that DataHub uses: elements with attributes, and either text or children.

mod characters;
mod read;
mod write;

use std::fmt::Display;

pub(crate) use characters::valid_name;
use crosstie_model::Text;
pub(crate) use read::{Document, XmlError};

#[derive(Clone, Debug, Default)]
pub(crate) struct Element {
    /// Without its prefix.
    pub name: Text,
    pub attributes: Vec<(Text, Text)>,
    pub content: String,
    pub children: Vec<Element>,
    /// Where it starts, if it was read.
    pub line: usize,
}

impl Element {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn holding(name: &str, text: impl Display) -> Self {
        Self { content: text.to_string(), ..Self::new(name) }
    }

    pub fn set(self, name: &str, value: impl Display) -> Self {
        self.set_some(name, Some(value))
    }

    pub fn set_some(mut self, name: &str, value: Option<impl Display>) -> Self {
        self.attributes.extend(value.map(|value| (name.into(), value.to_string().into())));
        self
    }

    pub fn with(self, child: Self) -> Self {
        self.with_all([child])
    }

    pub fn with_all(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub fn leaf(self, name: &str, text: impl Display) -> Self {
        self.with(Self::holding(name, text))
    }

    pub fn leaves(self, name: &str, texts: impl IntoIterator<Item = impl Display>) -> Self {
        self.with_all(texts.into_iter().map(|text| Self::holding(name, text)))
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.as_str() == name
    }

    /// The trimmed text, or None if it is blank.
    pub fn text(&self) -> Option<&str> {
        filled(&self.content)
    }

    /// An attribute's value with its spaces kept.
    pub fn exact_attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(known, _)| known.as_str() == name).map(|(_, value)| value.as_str())
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.exact_attribute(name).and_then(filled)
    }

    pub fn is_on(&self, attribute: &str) -> bool {
        self.attribute(attribute).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The elements at the end of a path such as `sort/sortField`.
    pub fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |found, name| {
            found.into_iter().flat_map(|one| &one.children).filter(|child| child.is(name)).collect()
        })
    }

    pub fn first(&self, path: &str) -> Option<&Self> {
        self.all(path).first().copied()
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.first(path)?.text()
    }

    pub fn texts_at(&self, path: &str) -> Vec<&str> {
        self.all(path).into_iter().filter_map(Self::text).collect()
    }
}

fn filled(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}
