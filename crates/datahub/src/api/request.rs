//! One call about one universe, and the reading of what it carries.

use crosstie_hub::{Deployed, Join, Repo, TimeRange};
use crosstie_model::{Moment, Source, shortened};

use super::{Answer, Call, Refusal};
use crate::{
    dates,
    entity::{Empties, Writer},
    layout::{Layout, Node},
    xml::{Document, Element},
};

pub(super) struct Request<'r> {
    pub repo: &'r Repo,
    pub deployed: &'r Deployed,
    pub call: &'r Call<'r>,
    pub layout: Layout<'r>,
    /// The path's variable segments, under their names in the route.
    pub parts: Vec<(&'static str, &'r str)>,
}

impl<'r> Request<'r> {
    pub fn domain(&self) -> &'r str {
        &self.layout.domain.name
    }

    pub fn optional_part(&self, name: &str) -> Option<&'r str> {
        self.parts.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
    }

    pub fn part(&self, name: &str) -> &'r str {
        self.optional_part(name).unwrap_or_default()
    }

    /// The one that the path names.
    pub fn source(&self) -> Answer<&'r Source> {
        Ok(self.deployed.source(self.domain(), self.part("source"))?.1)
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut given = form_urlencoded::parse(self.call.query.as_bytes());
        given
            .find(|(known, value)| known.eq_ignore_ascii_case(name) && !value.trim().is_empty())
            .map(|(_, value)| value.trim().into())
    }

    pub fn flag(&self, name: &str, default: bool) -> Answer<bool> {
        flag(name, self.parameter(name).as_deref(), default)
    }

    /// Any body but a batch, which must have this root.
    pub fn body(&self, root: &str) -> Answer<Element> {
        let body = self.any_body()?;
        body.expect_root(root).map(|()| body)
    }

    /// Whatever its root is called.
    pub fn any_body(&self) -> Answer<Element> {
        let limits = self.repo.hub().limits();
        if self.call.body.len() > limits.entity_bytes {
            let message =
                format!("the body is over the limit entity_bytes ({}). Shorten it", limits.entity_bytes);
            return Err(Refusal::Plain(413, message));
        }
        Ok(Document::decode(self.call.body)?.whole(limits)?)
    }

    /// For records, which show no empty field.
    pub fn writer(&self) -> Writer<'_> {
        Writer::new(&self.layout, Empties::LeftOut)
    }

    /// An entity as it was sent, in the wrapper that replies give it.
    pub fn as_sent(&self, entity: &serde_json::Value) -> Element {
        Element::new("entity").with(Writer::new(&self.layout, Empties::Written).as_sent(entity))
    }

    pub fn field(&self, id: &str) -> Answer<&Node<'r>> {
        self.layout.identified(id).ok_or_else(|| {
            let ids =
                self.layout.all().into_iter().map(|node| node.id.as_str()).collect::<Vec<_>>().join(", ");
            Refusal::invalid(format!(
                "no field has the unique ID {}. Use one of {}",
                shown(id),
                shortened(&ids, 500)
            ))
        })
    }
}

pub(super) fn shown(text: &str) -> String {
    format!("'{}'", shortened(text, 100))
}

fn flag(name: &str, given: Option<&str>, default: bool) -> Answer<bool> {
    given.map_or(Ok(default), |word| Ok(one_of(name, word, &["true", "false"])? == "true"))
}

pub(super) fn one_of<'k>(what: &str, word: &str, known: &[&'k str]) -> Answer<&'k str> {
    let unknown =
        || Refusal::invalid(format!("{what} cannot be {}. Use one of {}", shown(word), known.join(", ")));
    known.iter().copied().find(|known| known.eq_ignore_ascii_case(word)).ok_or_else(unknown)
}

/// The same, for words that each stand for something.
pub(super) fn meaning<T: Copy>(what: &str, word: &str, known: &[(&str, T)]) -> Answer<T> {
    let words: Vec<_> = known.iter().map(|&(word, _)| word).collect();
    let word = one_of(what, word, &words)?;
    Ok(known[words.iter().take_while(|&&other| other != word).count()].1)
}

/// What a request's elements must be like.
impl Element {
    pub(super) fn refuse(&self, flaw: &str) -> Refusal {
        Refusal::invalid(format!("line {}: <{}> {flaw}", self.line, shortened(&self.name, 100)))
    }

    pub(super) fn expect_root(&self, name: &str) -> Answer<()> {
        if self.is(name) {
            Ok(())
        } else {
            Err(self.refuse(&format!("is the root. Send a <{name}> to this route")))
        }
    }

    /// A criterion that was passed over would select more than was meant.
    pub(super) fn expect_only(&self, known: &[&str]) -> Answer<()> {
        match self.children.iter().find(|child| !known.contains(&child.name.as_str())) {
            Some(other) => {
                Err(other.refuse(&format!("is not known within <{}>. Use {}", self.name, known.join(", "))))
            }
            None => Ok(()),
        }
    }

    pub(super) fn need(&self, child: &str) -> Answer<&str> {
        self.text_at(child).ok_or_else(|| self.refuse(&format!("needs a <{child}> that is not blank")))
    }

    pub(super) fn flag(&self, attribute: &str, default: bool) -> Answer<bool> {
        flag(attribute, self.attribute(attribute), default)
    }

    pub(super) fn join(&self) -> Answer<Join> {
        meaning("op", self.attribute("op").unwrap_or("AND"), &[("AND", Join::All), ("OR", Join::Any)])
    }

    /// The period between the times in two children, either of which may be missing.
    pub(super) fn span(&self, from: &str, to: &str) -> Answer<TimeRange> {
        let time = |name| -> Answer<Option<Moment>> {
            let unreadable = |text| {
                self.refuse(&format!(
                    "has {} as its <{name}>. Write it like 2031-05-09T14:03:22Z",
                    shown(text)
                ))
            };
            self.text_at(name).map(|text| dates::read(text).ok_or_else(|| unreadable(text))).transpose()
        };
        Ok(TimeRange { from: time(from)?, to: time(to)? })
    }

    /// None for a period with neither end, which asks nothing.
    pub(super) fn range(&self) -> Answer<Option<TimeRange>> {
        self.expect_only(&["from", "to"])?;
        self.span("from", "to").map(|span| Some(span).filter(|span| *span != TimeRange::default()))
    }

    /// A child that may stand once. A second would be passed over, and so select more than was meant.
    pub(super) fn single(&self, child: &str) -> Answer<Option<&Element>> {
        match self.all(child)[..] {
            [_, second, ..] => Err(second.refuse("stands twice. Give one")),
            ref found => Ok(found.first().copied()),
        }
    }

    pub(super) fn range_in(&self, child: &str) -> Answer<Option<TimeRange>> {
        self.single(child)?.map_or(Ok(None), Self::range)
    }
}
