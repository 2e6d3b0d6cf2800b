//! A call about one universe, and helpers that read and check its parameters and XML.

use crosstie_hub::{Deployed, Join, Repo, TimeRange};
use crosstie_model::{Moment, Source, shortened};

use super::{ApiError, ApiResult, Call};
use crate::{
    dates,
    entity::{Empties, Writer},
    layout::{FieldLayout, Layout},
    xml::{Document, Element},
};

pub(super) struct Request<'r> {
    pub repo: &'r Repo,
    pub deployed: &'r Deployed,
    pub call: &'r Call<'r>,
    pub layout: Layout<'r>,
    /// The path's variable segments, under their names in the route.
    pub path_params: Vec<(&'static str, &'r str)>,
}

impl<'r> Request<'r> {
    pub fn domain(&self) -> &'r str {
        &self.layout.domain.name
    }

    pub fn optional_path_param(&self, name: &str) -> Option<&'r str> {
        self.path_params.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
    }

    pub fn path_param(&self, name: &str) -> &'r str {
        self.optional_path_param(name).unwrap_or_default()
    }

    /// The source that the path names.
    pub fn source(&self) -> ApiResult<&'r Source> {
        Ok(self.deployed.source(self.domain(), self.path_param("source"))?.1)
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut given = form_urlencoded::parse(self.call.query.as_bytes());
        given
            .find(|(known, value)| known.eq_ignore_ascii_case(name) && !value.trim().is_empty())
            .map(|(_, value)| value.trim().into())
    }

    pub fn flag(&self, name: &str, default: bool) -> ApiResult<bool> {
        flag(name, self.parameter(name).as_deref(), default)
    }

    /// Parses the body, whose root must be `root`. A batch may be larger, and is read by `batches::read`.
    pub fn body(&self, root: &str) -> ApiResult<Element> {
        let body = self.any_body()?;
        body.expect_root(root).map(|()| body)
    }

    /// Parses the body, whatever its root is called.
    pub fn any_body(&self) -> ApiResult<Element> {
        let limits = self.repo.hub().limits();
        if self.call.body.len() > limits.entity_bytes {
            let message =
                format!("the body is over the limit entity_bytes ({}). Shorten it", limits.entity_bytes);
            return Err(ApiError::Plain(413, message));
        }
        Ok(Document::decode(self.call.body)?.whole(limits)?)
    }

    /// A writer for records, which leaves empty fields out.
    pub fn writer(&self) -> Writer<'_> {
        Writer::new(&self.layout, Empties::LeftOut)
    }

    /// An entity as it was sent, in the wrapper that replies give it.
    pub fn as_sent(&self, entity: &serde_json::Value) -> Element {
        Element::new("entity").with(Writer::new(&self.layout, Empties::Written).as_sent(entity))
    }

    pub fn field(&self, id: &str) -> ApiResult<&FieldLayout<'r>> {
        self.layout.field_with_id(id).ok_or_else(|| {
            let ids =
                self.layout.all().into_iter().map(|node| node.id.as_str()).collect::<Vec<_>>().join(", ");
            ApiError::invalid(format!(
                "no field has the unique ID {}. Use one of {}",
                quoted(id),
                shortened(&ids, 500)
            ))
        })
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("'{}'", shortened(text, 100))
}

fn flag(name: &str, given: Option<&str>, default: bool) -> ApiResult<bool> {
    given.map_or(Ok(default), |word| Ok(one_of(name, word, &["true", "false"])? == "true"))
}

pub(super) fn one_of<'k>(what: &str, word: &str, known: &[&'k str]) -> ApiResult<&'k str> {
    let unknown =
        || ApiError::invalid(format!("{what} cannot be {}. Use one of {}", quoted(word), known.join(", ")));
    known.iter().copied().find(|known| known.eq_ignore_ascii_case(word)).ok_or_else(unknown)
}

/// As `one_of`, but returns the value that is paired with the keyword.
pub(super) fn parse_keyword<T: Copy>(what: &str, word: &str, known: &[(&str, T)]) -> ApiResult<T> {
    let words: Vec<_> = known.iter().map(|&(word, _)| word).collect();
    let word = one_of(what, word, &words)?;
    Ok(known[words.iter().take_while(|&&other| other != word).count()].1)
}

/// Checks on a request's elements, which fail with a 400 that names the line.
impl Element {
    pub(super) fn refuse(&self, flaw: &str) -> ApiError {
        ApiError::invalid(format!("line {}: <{}> {flaw}", self.line, shortened(&self.name, 100)))
    }

    pub(super) fn expect_root(&self, name: &str) -> ApiResult<()> {
        if self.is(name) {
            Ok(())
        } else {
            Err(self.refuse(&format!("is the root. Send a <{name}> to this route")))
        }
    }

    /// Refuses unknown children. If a misspelt criterion were ignored, the call would select more records
    /// than was meant.
    pub(super) fn expect_only(&self, known: &[&str]) -> ApiResult<()> {
        match self.children.iter().find(|child| !known.contains(&child.name.as_str())) {
            Some(other) => {
                Err(other.refuse(&format!("is not known within <{}>. Use {}", self.name, known.join(", "))))
            }
            None => Ok(()),
        }
    }

    pub(super) fn required_text(&self, child: &str) -> ApiResult<&str> {
        self.text_at(child).ok_or_else(|| self.refuse(&format!("needs a <{child}> that is not blank")))
    }

    pub(super) fn flag(&self, attribute: &str, default: bool) -> ApiResult<bool> {
        flag(attribute, self.attribute(attribute), default)
    }

    pub(super) fn join(&self) -> ApiResult<Join> {
        parse_keyword("op", self.attribute("op").unwrap_or("AND"), &[("AND", Join::All), ("OR", Join::Any)])
    }

    /// The period between the times in two children, either of which may be missing.
    pub(super) fn span(&self, from: &str, to: &str) -> ApiResult<TimeRange> {
        let time = |name| -> ApiResult<Option<Moment>> {
            let unreadable = |text| {
                self.refuse(&format!(
                    "has {} as its <{name}>. Write it like 2031-05-09T14:03:22Z",
                    quoted(text)
                ))
            };
            self.text_at(name).map(|text| dates::read(text).ok_or_else(|| unreadable(text))).transpose()
        };
        Ok(TimeRange { from: time(from)?, to: time(to)? })
    }

    /// None for a range with neither end, which restricts nothing.
    pub(super) fn range(&self) -> ApiResult<Option<TimeRange>> {
        self.expect_only(&["from", "to"])?;
        self.span("from", "to").map(|span| Some(span).filter(|span| *span != TimeRange::default()))
    }

    /// A child that may occur at most once. Ignoring a second one could select more records than was meant.
    pub(super) fn single(&self, child: &str) -> ApiResult<Option<&Element>> {
        match self.all(child)[..] {
            [_, second, ..] => Err(second.refuse("stands twice. Give one")),
            ref found => Ok(found.first().copied()),
        }
    }

    pub(super) fn range_in(&self, child: &str) -> ApiResult<Option<TimeRange>> {
        self.single(child)?.map_or(Ok(None), Self::range)
    }
}
