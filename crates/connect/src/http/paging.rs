//! Finds the way from one page to the next.

use crosstie_model::flow::{PageKind, Paging, Path, Query, id_in};
use serde_json::Value as Json;
use url::Url;

use super::{client::Request, link, transport::Response};

/// One answer of a read.
pub(super) struct Page<'p> {
    pub query: &'p Query,
    pub request: &'p Request,
    pub response: &'p Response,
    pub body: &'p Json,
    pub items: &'p [&'p Json],
}

#[derive(Clone, PartialEq)]
pub(super) enum PageAddress {
    Url(Url),
    Value(Json),
}

/// What follows a page.
pub(super) enum PageTurn {
    To(PageAddress),
    /// The answer says that this page is the last.
    End,
    /// The answer lacks the paging key, which is the cursor or the next URL, or the model names none. Many
    /// last pages lack it, but so does every page if the model misspells it.
    NoKey,
    /// The paging key is there and cannot be followed, for this reason.
    Unreadable(String),
}

impl PageAddress {
    pub fn first(paging: &Paging) -> Option<Self> {
        match &paging.kind {
            PageKind::Cursor { first, .. } => first.clone().map(Self::Value),
            PageKind::Offset => Some(Self::Value(0.into())),
            PageKind::Number { first } => Some(Self::Value((*first).into())),
            PageKind::NextUrl(_) | PageKind::LinkHeader => None,
        }
    }
}

/// A whole number, which some servers spell as text.
pub(super) fn count_in(value: &Json) -> Option<u64> {
    id_in(value)?.trim().parse().ok()
}

impl Page<'_> {
    pub fn total(&self) -> Option<u64> {
        self.query.total.as_ref()?.all(self.body)?.into_iter().filter_map(count_in).max()
    }

    /// Finds what follows this page. `this` is the address by which this page was asked for.
    pub fn turn(&self, this: Option<&PageAddress>) -> Result<PageTurn, String> {
        let Some(paging) = &self.query.page else { return Ok(PageTurn::NoKey) };
        let has_more = paging.more.as_ref().map(|more| self.flag(more)).transpose()?;
        let count = if let Some(PageAddress::Value(count)) = this { count.as_u64().unwrap_or(0) } else { 0 };
        let turn = match &paging.kind {
            _ if has_more == Some(false) => PageTurn::End,
            PageKind::NextUrl(path) => match self.keys(path)[..] {
                [] => self.without_key(path),
                [Json::String(target)] => self.follow(target.trim())?,
                _ => PageTurn::Unreadable(format!(
                    "its answer has something other than one URL at {path}. Check next_url"
                )),
            },
            PageKind::LinkHeader => self.by_link_header()?,
            // With `edges[*].cursor` each item has one, and the read goes on from the last.
            PageKind::Cursor { next: path, .. } => match self.keys(path)[..] {
                [] => self.without_key(path),
                [.., cursor] if id_in(cursor).is_some() => PageTurn::To(PageAddress::Value(cursor.clone())),
                _ => PageTurn::Unreadable(format!(
                    "its answer has neither text nor a number at {path}. Check cursor"
                )),
            },
            // A server may cut pages shorter than it was asked to, so only an empty one is the end.
            _ if self.items.is_empty() => PageTurn::End,
            PageKind::Offset => PageTurn::To(PageAddress::Value((count + self.items.len() as u64).into())),
            PageKind::Number { .. } => PageTurn::To(PageAddress::Value((count + 1).into())),
        };
        match turn {
            PageTurn::End | PageTurn::NoKey if has_more == Some(true) => {
                Err("it says that there is more, and not where. Check page".into())
            }
            PageTurn::To(next @ PageAddress::Value(_))
                if Some(&next) == this && self.items.is_empty() && has_more.is_none() =>
            {
                Ok(PageTurn::End)
            }
            PageTurn::To(next) if Some(&next) == this => {
                Err("its next page is this one, so the read would never end. Check page".into())
            }
            turn => Ok(turn),
        }
    }

    pub fn flag(&self, more: &Path) -> Result<bool, String> {
        let flags = more.all(self.body).into_iter().flatten().filter_map(Json::as_bool);
        flags.max().ok_or_else(|| format!("its answer has neither true nor false at {more}. Check more"))
    }

    /// The values at a paging key, without those that mean "none", such as null and empty text.
    fn keys(&self, path: &Path) -> Vec<&Json> {
        let says_none = |value: &Json| match value {
            Json::Null | Json::Bool(false) => true,
            Json::String(text) => text.trim().is_empty(),
            Json::Object(members) => members.is_empty(),
            _ => false,
        };
        path.all(self.body).into_iter().flatten().filter(|value| !says_none(value)).collect()
    }

    fn without_key(&self, path: &Path) -> PageTurn {
        let is_of_an_item =
            self.query.items.as_ref().map_or(self.body.is_array(), |items| path.shares_list_with(items));
        match path.value(self.body) {
            Some(_) => PageTurn::End,
            None if is_of_an_item && !path.is_many() && !self.items.is_empty() => {
                PageTurn::Unreadable(format!("its last item has nothing at {path}. Check page"))
            }
            None => PageTurn::NoKey,
        }
    }

    fn by_link_header(&self) -> Result<PageTurn, String> {
        let mut turn = PageTurn::NoKey;
        for header in self.response.urls_in("link") {
            match link::parse(&header) {
                Some(links) => {
                    if let Some(next) = links.iter().find(|link| link.has_relation("next")) {
                        return self.follow(next.target);
                    }
                    let is_about_pages =
                        links.iter().any(|link| link.has_relation("first") || link.has_relation("last"));
                    if is_about_pages && matches!(turn, PageTurn::NoKey) {
                        turn = PageTurn::End;
                    }
                }
                None => {
                    turn = PageTurn::Unreadable(
                        "its Link header is not of the form <URL>; rel=\"next\". Choose another kind of page"
                            .into(),
                    );
                }
            }
        }
        Ok(turn)
    }

    fn follow(&self, target: &str) -> Result<PageTurn, String> {
        let next = self
            .request
            .on_same_origin(target)
            .ok_or("its next page is on another origin, and is refused")?;
        Ok(PageTurn::To(PageAddress::Url(next)))
    }
}
