//! The ways in which a list ends without saying so: with no content, with no list, or with a page again.
//!
//! Each has a look-alike that hides items, such as a misspelt `items` or a page number that the server ignores.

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

/// A server that allows only so many rows gives its last allowed page again, and such a cap is a round number.
const ROUND: u64 = 500;

/// The pages of one read so far.
#[derive(Default)]
pub(super) struct PageHistory {
    /// They are counted from the front of the list, and not named by the server.
    can_shift: bool,
    /// It began in an earlier run, so its count is not that of the list.
    is_resumed: bool,
    hasher: RandomState,
    items: HashSet<u64>,
    count: u64,
    pub total: Option<u64>,
    /// How many have brought something new, and the size of the largest.
    fresh: usize,
    largest: usize,
    /// The digest of the last of those, and what it showed of the pages after it.
    last: Option<(u64, MorePages)>,
    /// How many running have had only what earlier ones had.
    repeats: usize,
    /// One had no list, and named another page.
    pub has_passed_over: bool,
    /// The members at the top of the answers that had their list, each with its value if that was text.
    members: HashMap<String, Option<String>>,
}

pub(super) enum ListEnd {
    Sure,
    /// Nothing shows that rows are unread, and nothing that none are.
    Unsure,
    /// With the cause and the remedy.
    Short(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Novelty {
    /// It has something new, or nothing at all.
    Fresh,
    /// It is full, and has nothing new. So is a page after many rows have been added at the front of the list.
    Shifted,
    Repeated,
}

impl PageHistory {
    pub fn new(can_shift: bool, is_resumed: bool) -> Self {
        Self { can_shift, is_resumed, ..Self::default() }
    }

    /// None for an answer that leaves its list out. `is_incremental`: the read asks only for what has changed since an earlier one.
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
            // Null may stand for a part that failed, so it does not do for a page that the last one has named.
            Some(items) if items.get(body).is_some() && !self.can_shift => false,
            Some(_) if self.fresh > 0 => names().all(|name| self.members.contains_key(name)),
            // Taken for empty, a first page would have every record created again, so its holder must be empty too.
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
        // Paging from the last ID on counts fewer with each page, so the largest count is the whole.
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

    /// Past the last of counted pages, that is only a way to spell an empty one.
    pub fn end_without_list(&self) -> ListEnd {
        match self.last {
            Some((_, MorePages::More)) => ListEnd::Short(
                "it has no list, though the page before said that there is more. Check page".into(),
            ),
            Some((_, MorePages::Unknown)) if !self.can_shift => ListEnd::Unsure,
            _ => ListEnd::Sure,
        }
    }

    /// A server that ignores the paging parameter repeats a page too, and so does one that has lost its cursor.
    pub fn end_by_repeat(&self, page: &Page, is_incremental: bool) -> Result<ListEnd, String> {
        let is_last_again = self.last.is_some_and(|(digest, _)| digest == self.hasher.hash_one(page.items));
        let has_turned = self.fresh > 1 || self.is_resumed;
        let looks_capped = self.count >= ROUND && self.count % ROUND <= self.largest as u64;
        match self.last {
            Some((_, MorePages::Last)) if is_last_again || self.can_shift => Ok(ListEnd::Sure),
            Some((_, MorePages::Unknown)) if is_last_again && has_turned && !looks_capped => Ok(ListEnd::Unsure),
            // A complete read has shown that the paging works, and most of those that follow it fit one page.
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

/// Whether an answer has no list with anything in it, which may be the one that was meant, and no sentence, which
/// may tell of a failure.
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

/// Such as `{}`, `{"count": 0, "page": 1}`, or the `kind` and `etag` with which Google describes a list.
fn counts_nothing(holder: &Json) -> bool {
    let is_count =
        |name: &str| ["count", "total", "size"].iter().any(|word| name.to_lowercase().contains(word));
    holder.as_object().is_some_and(|members| {
        members.keys().all(|name| name == "kind" || name == "etag")
            || members.iter().any(|(name, value)| is_count(name) && *value == 0)
    })
}
