//! Lists that come a page at a time: what a caller asks for, and what it gets.

mod builder;
mod limits;
mod period;

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Invalid, Result};
pub use builder::PAGE_BYTES;
pub(crate) use builder::{FEW_ROWS, PageBuilder, READ_LIMIT, each_record, page_of_records};
pub(crate) use limits::SearchLimits;
pub use limits::Waiter;
pub(crate) use period::{Period, parse_time};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// From 1 to 1,000. The default is 100.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Null on the last page.
    pub next: Option<String>,
}

impl Paging {
    pub fn all() -> Self {
        Self { limit: Some(MAX_LIMIT), cursor: None }
    }

    /// Follows a list to its end.
    pub fn through<T>(mut list: impl FnMut(&Self) -> Result<Page<T>>) -> Result<Vec<T>> {
        let (mut paging, mut all) = (Self::all(), Vec::new());
        loop {
            let Page { items, next } = list(&paging)?;
            all.extend(items);
            paging.cursor = next;
            if paging.cursor.is_none() {
                return Ok(all);
            }
        }
    }

    /// One more than the page holds, which shows whether there is another page.
    pub(crate) fn wanted(&self) -> Result<usize> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(limit + 1),
            limit => Err(Invalid::BadLimit { limit, most: MAX_LIMIT }.into()),
        }
    }

    /// The cursor, if there is one. It must belong to this list.
    pub(crate) fn after<C: FromStr>(&self, belongs: impl Fn(&C) -> bool) -> Result<Option<C>> {
        let read = |cursor: &str| {
            cursor
                .parse()
                .ok()
                .filter(&belongs)
                .ok_or_else(|| Invalid::BadCursor { cursor: cursor.into() }.into())
        };
        self.cursor.as_deref().map(read).transpose()
    }

    /// Cuts what was found down to a page.
    pub(crate) fn page<T, C: ToString>(&self, mut found: Vec<T>, cursor: impl Fn(&T) -> C) -> Page<T> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let next = (found.len() > limit).then(|| cursor(&found[limit - 1]).to_string());
        found.truncate(limit);
        Page { items: found, next }
    }
}

impl<T> Page<T> {
    /// A page of these items. `has_more`: it has no room for all that follow them.
    pub(crate) fn of<C: ToString>(items: Vec<T>, has_more: bool, cursor_of: impl Fn(&T) -> C) -> Self {
        Self { next: items.last().filter(|_| has_more).map(|last| cursor_of(last).to_string()), items }
    }

    pub(crate) fn map<U>(self, show: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(show).collect(), next: self.next }
    }
}
