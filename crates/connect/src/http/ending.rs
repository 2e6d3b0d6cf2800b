//! Judges a list that ends without saying so: by an answer with no content, one with no list, or a repeated
//! page.
//!
//! Each of these can also be a mistake that hides items, such as a misspelt `items`, or a page number that
//! the server ignores. Taking that for the end would make the hidden rows look deleted.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use crosstie_model::flow::Query;
use serde_json::Value as Json;

use super::{
    answer::refusal_in,
    paging::Page,
    read::ListPurpose,
    truncation::{MorePages, USUAL_SIZES},
};
use crate::ReadSummary;

/// A server that gives only so many rows repeats its last allowed page, and such a cap is usually a multiple
/// of this.
const ROUND: u64 = 500;

/// The pages of one read so far.
#[derive(Default)]
pub(super) struct PageHistory {
    /// The pages are counted from the start of the list, rather than named by the server.
    can_shift: bool,
    /// The read began in an earlier run, so `count` is not that of the whole list.
    is_resumed: bool,
    hasher: RandomState,
    items: HashSet<u64>,
    count: u64,
    pub total: Option<u64>,
    /// How many pages have brought something new, and the size of the largest.
    fresh: usize,
    largest: usize,
    /// The digest of the last such page, and what it showed about further pages.
    last: Option<(u64, MorePages)>,
    /// How many pages in a row have had only items that were seen before.
    repeats: usize,
    /// Some page had no list, and yet named a next page.
    pub has_passed_over: bool,
    /// The top-level members of the answers that did have their list, each with its value if that was text.
    /// An answer without a list is suspect if it has anything else.
    members: HashMap<String, Option<String>>,
}

pub(super) enum ListEnd {
    Sure,
    /// Nothing shows that rows are unread, and nothing that none are.
    Unsure,
    /// The read was cut short. The text gives the cause and the remedy.
    Short(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Novelty {
    /// It has something new, or nothing at all.
    Fresh,
    /// It is full, and has nothing new. That can also happen when a page's worth of rows has been added at
    /// the front of the list, so the read goes on.
    Shifted,
    Repeated,
}

impl PageHistory {
    pub fn new(can_shift: bool, is_resumed: bool) -> Self {
        Self { can_shift, is_resumed, ..Self::default() }
    }

    /// Finds the items in an answer. Returns `None` if the answer leaves its list out in a way that means "no
    /// items", and an error if it does so in any other way.
    ///
    /// `is_incremental` says that the read asks only for what has changed since an earlier one.
    pub fn items_in<'b>(
        &mut self,
        query: &Query,
        body: &'b Json,
        purpose: ListPurpose,
        is_incremental: bool,
    ) -> Result<Option<Vec<&'b Json>>, String> {
        let found = match &query.items {
            _ if body.is_null() && purpose == ListPurpose::Finding => Some(Vec::new()),
            Some(items) if items.is_many() => items.all(body),
            items => match items.as_ref().map_or(Some(body), |items| items.get(body)) {
                Some(Json::Array(items)) => Some(items.iter().collect()),
                Some(Json::Null) if items.is_some() && self.fresh == 0 => Some(Vec::new()),
                Some(found @ Json::Object(_)) if purpose == ListPurpose::Finding => Some(vec![found]),
                _ => None,
            },
        };
        let members = || body.as_object().into_iter().flatten();
        let names = || members().map(|(name, _)| name);
        if found.is_some() {
            self.members
                .extend(members().map(|(name, value)| (name.clone(), value.as_str().map(String::from))));
            return Ok(found);
        }
        let is_as_before = |name: &String, value: &Json| {
            self.members.get(name).is_some_and(|text| text.is_some() && text.as_deref() == value.as_str())
        };
        let says_nothing = members().all(|(name, value)| is_as_before(name, value) || is_quiet(value));
        let is_left_out = match &query.items {
            None => false,
            Some(_) if !body.is_object() || refusal_in(body, false).is_some() || !says_nothing => false,
            Some(items)
                if items.in_place_of_list(body).or(items.get(body)).is_some_and(|found| !found.is_null()) =>
            {
                false
            }
            // A null list may stand for a part of the query that failed, so it is an error on a page that the
            // server itself has named.
            Some(items) if items.get(body).is_some() && !self.can_shift => false,
            Some(_) if self.fresh > 0 => names().all(|name| self.members.contains_key(name)),
            // If a complete read's first page were wrongly taken for empty, every record would be created
            // again. So the object that should hold the list must show that there is nothing.
            Some(items) => is_incremental || items.holder(body).is_some_and(counts_nothing),
        };
        is_left_out.then_some(None).ok_or_else(|| {
            format!(
                "its answer has no list at {}. Set items to where the list is. The answer's keys are: {}",
                query.items.as_ref().map_or("$", |items| items.as_str()),
                names().take(20).map(String::as_str).collect::<Vec<_>>().join(", ")
            )
        })
    }

    pub fn note(&mut self, page: &Page) -> Novelty {
        let (items, known) = (page.items, self.items.len());
        // When each page is a new query from the last ID on, each states a smaller total. The largest is that
        // of the whole list.
        self.total = self.total.max(page.total());
        if items.is_empty() || page.query.page.is_none() {
            self.count += items.len() as u64;
            return Novelty::Fresh;
        }
        self.items.extend(items.iter().map(|item| self.hasher.hash_one(item)));
        if self.items.len() > known {
            (self.count, self.fresh) = (self.count + items.len() as u64, self.fresh + 1);
            (self.largest, self.repeats) = (self.largest.max(items.len()), 0);
            let more_pages = page.more_pages(Some(self.count).filter(|_| !self.is_resumed), self.largest);
            self.last = Some((self.hasher.hash_one(items), more_pages));
            return Novelty::Fresh;
        }
        self.repeats += 1;
        let may_have_shifted =
            self.can_shift && self.fresh > 1 && self.repeats == 1 && items.len() == self.largest;
        if may_have_shifted { Novelty::Shifted } else { Novelty::Repeated }
    }

    /// Judges an answer with no list. Beyond the last of numbered pages, that is just how some servers write
    /// an empty page.
    pub fn end_without_list(&self) -> ListEnd {
        match self.last {
            Some((_, MorePages::More)) => ListEnd::Short(
                "it has no list, though the page before said that there is more. Check page".into(),
            ),
            Some((_, MorePages::Unknown)) if !self.can_shift => ListEnd::Unsure,
            _ => ListEnd::Sure,
        }
    }

    /// Judges a repeated page. Some servers repeat the last page at the end, but so does one that ignores the
    /// paging parameter, or has lost its cursor.
    pub fn end_by_repeat(&self, page: &Page, is_incremental: bool) -> Result<ListEnd, String> {
        let is_last_again = self.last.is_some_and(|(digest, _)| digest == self.hasher.hash_one(page.items));
        let has_turned = self.fresh > 1 || self.is_resumed;
        let looks_capped = self.count >= ROUND && self.count % ROUND <= self.largest as u64;
        match self.last {
            Some((_, MorePages::Last)) if is_last_again || self.can_shift => Ok(ListEnd::Sure),
            Some((_, MorePages::Unknown)) if is_last_again && has_turned && !looks_capped => Ok(ListEnd::Unsure),
            // An incremental read often fits on one page, and the complete read before it has shown that the
            // paging works.
            Some((_, MorePages::Unknown)) if is_last_again && is_incremental && !has_turned && !USUAL_SIZES.contains(&self.largest) => Ok(ListEnd::Sure),
            _ => Err("it repeats an earlier page, and nothing shows that to be the last. Check page, give total, or name the size of a page in the call".into()),
        }
    }

    /// `placed` adds the call and the page to a cause.
    pub fn summary(&self, query: &Query, end: ListEnd, placed: impl Fn(String) -> String) -> ReadSummary {
        let (count, total) = (self.count, self.total.filter(|_| !self.is_resumed));
        let is_unsure = self.total.is_none() && (matches!(end, ListEnd::Unsure) || self.has_passed_over);
        let cut_short = match (end, query.total.as_ref().filter(|_| !self.is_resumed), total) {
            (ListEnd::Short(cause), ..) => Some(cause),
            (_, Some(_), Some(total)) if count < total => {
                Some(format!("the read ended after {count} of its {total} items. Check page"))
            }
            (_, Some(path), None) if count > 0 => {
                Some(format!("no answer had a count at {path}. Check total"))
            }
            _ => None,
        };
        ReadSummary { total, cut_short: cut_short.map(placed), is_unsure, ..ReadSummary::default() }
    }
}

/// Whether a value has neither a list with items, which may be the list that was meant, nor a sentence, which
/// may report a failure.
fn is_quiet(value: &Json) -> bool {
    match value {
        Json::Array(items) => items.is_empty(),
        Json::Object(members) => members.values().all(is_quiet),
        Json::String(text) => {
            text.split_whitespace().filter(|word| word.starts_with(char::is_alphabetic)).count() < 2
        }
        _ => true,
    }
}

/// Whether an object shows that its list is empty, as `{}` and `{"count": 0, "page": 1}` do. Google's APIs
/// leave only `kind` and `etag`.
fn counts_nothing(holder: &Json) -> bool {
    let is_count =
        |name: &str| ["count", "total", "size"].iter().any(|word| name.to_lowercase().contains(word));
    holder.as_object().is_some_and(|members| {
        members.keys().all(|name| name == "kind" || name == "etag")
            || members.iter().any(|(name, value)| is_count(name) && *value == 0)
    })
}
