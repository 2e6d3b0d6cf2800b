//! The ways in which a list ends without saying so: with no content, with no list, or with a page again.
//!
//! Each has a look-alike that hides items, such as a misspelt `items` or a page number that the server ignores.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
};

use crosstie_model::flow::{Paging, Query};
use serde_json::Value as Json;

use super::{answer::refusal_in, read::Purpose};

/// The pages of one read so far.
#[derive(Default)]
pub(super) struct Pages {
    hasher: RandomState,
    items: HashSet<u64>,
    /// How many pages have brought something new, and the size of the largest.
    pub fresh: usize,
    largest: usize,
    /// How many pages running have had only what earlier ones had.
    repeats: usize,
    /// The names at the top of the answers that had their list.
    members: HashSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Novelty {
    /// It has something new, or nothing at all.
    Fresh,
    /// It is full, and has nothing new. So is a page after many rows have been added at the front of the list.
    Shifted,
    Repeated,
}

impl Pages {
    /// `is_incremental`: the read asks only for what has changed since an earlier one.
    pub fn items_in<'b>(
        &mut self,
        query: &Query,
        body: &'b Json,
        purpose: Purpose,
        is_incremental: bool,
    ) -> Result<Vec<&'b Json>, String> {
        let found = match &query.items {
            _ if body.is_null() && purpose == Purpose::Finding => Some(Vec::new()),
            Some(items) if items.is_many() => items.all(body),
            items => match items.as_ref().map_or(Some(body), |items| items.get(body)) {
                Some(Json::Array(items)) => Some(items.iter().collect()),
                Some(Json::Null) if items.is_some() && self.fresh == 0 => Some(Vec::new()),
                Some(found @ Json::Object(_)) if purpose == Purpose::Finding => Some(vec![found]),
                _ => None,
            },
        };
        let names = || body.as_object().into_iter().flat_map(|members| members.keys());
        if let Some(items) = found {
            self.members.extend(names().cloned());
            return Ok(items);
        }
        let is_left_out = match &query.items {
            None => false,
            Some(_) if !body.is_object() || refusal_in(body, false).is_some() || !is_quiet(body) => false,
            Some(items)
                if items.in_place_of_list(body).or(items.get(body)).is_some_and(|found| !found.is_null()) =>
            {
                false
            }
            // Null may stand for a part that failed, so it does not do for a page that the last one has named.
            Some(items)
                if items.get(body).is_some() && !query.page.as_ref().is_some_and(Paging::can_shift) =>
            {
                false
            }
            Some(_) if self.fresh > 0 => names().all(|name| self.members.contains(name)),
            // Taken for empty, a first page would have every record created again, so its holder must be empty too.
            Some(items) => is_incremental || items.holder(body).is_some_and(counts_nothing),
        };
        is_left_out.then(Vec::new).ok_or_else(|| {
            format!(
                "its answer has no list at {}. Set items to where the list is. The answer's keys are: {}",
                query.items.as_ref().map_or("$", |items| items.as_str()),
                names().take(20).map(String::as_str).collect::<Vec<_>>().join(", ")
            )
        })
    }

    /// `can_shift`: pages are counted from the front of the list.
    pub fn note(&mut self, items: &[&Json], can_shift: bool) -> Novelty {
        let known = self.items.len();
        self.items.extend(items.iter().map(|item| self.hasher.hash_one(item)));
        if items.is_empty() || self.items.len() > known {
            self.fresh += usize::from(!items.is_empty());
            (self.largest, self.repeats) = (self.largest.max(items.len()), 0);
            return Novelty::Fresh;
        }
        self.repeats += 1;
        let may_have_shifted =
            can_shift && self.fresh > 1 && self.repeats == 1 && items.len() == self.largest;
        if may_have_shifted { Novelty::Shifted } else { Novelty::Repeated }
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

/// Such as `{}` or `{"count": 0, "page": 1}`.
fn counts_nothing(holder: &Json) -> bool {
    let is_count =
        |name: &str| ["count", "total", "size"].iter().any(|word| name.to_lowercase().contains(word));
    holder.as_object().is_some_and(|members| {
        members.is_empty() || members.iter().any(|(name, value)| is_count(name) && *value == 0)
    })
}
