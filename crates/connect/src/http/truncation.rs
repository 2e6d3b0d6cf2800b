//! Signs that a read ended before its items did.
//!
//! Many APIs leave the paging key out of a last page. A short list therefore looks much like the first
//! page of a long one whose key the model misspells, and only the rest of the answer tells them apart.

use crosstie_model::{
    flow::{PageKind, id_in},
    nearest, shortened,
};
use serde_json::Value as Json;

use super::{
    HttpConnector,
    answer::is_blank,
    client::Request,
    link,
    paging::{Page, PageTurn, count_in},
};
use crate::Fault;

// The names in these lists are in the form that `folded` gives.
const SIZE_NAMES: &[&str] = &[
    "limit",
    "perpage",
    "pagesize",
    "pagelimit",
    "size",
    "top",
    "first",
    "take",
    "count",
    "rows",
    "max",
    "maxresults",
    "maxrecords",
];
const TOTAL_NAMES: &[&str] = &[
    "totalcount",
    "totalsize",
    "totalresults",
    "totalitems",
    "totalrecords",
    "totalelements",
    "totalentries",
    "odatacount",
];
const MORE_NAMES: &[&str] = &["more", "hasmore", "hasnext", "hasnextpage", "morerecords", "istruncated"];
const LAST_NAMES: &[&str] = &["done", "islast", "islastpage", "endofstream"];
/// What may follow `next` in the name of a paging key. `next_invoice_date` is not such a key.
const NEXT_ENDINGS: &[&str] =
    &["url", "uri", "link", "href", "page", "token", "cursor", "offset", "start", "marker"];
/// The page sizes that APIs use by default. Smaller ones are left out, since a whole list too often has such
/// a size by chance.
pub(super) const USUAL_SIZES: &[usize] = &[50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000];

/// A value of an answer that is not part of an item.
struct Metadata<'p> {
    path: String,
    name: String,
    parent: String,
    value: &'p Json,
}

/// What a page shows about further pages.
#[derive(Clone, Copy)]
pub(super) enum MorePages {
    /// It says that it is the last, or it is not full.
    Last,
    /// It says that there is more.
    More,
    Unknown,
}

impl HttpConnector {
    /// The reason to doubt that a first page with no paging key is also the last, with the remedy.
    pub(super) fn doubt_about_only_page(&self, page: &Page) -> Result<Option<String>, Fault> {
        // A look-up that answers with one record has no pages, whatever the record's fields are called.
        if page.items.first().is_some_and(|&item| std::ptr::eq(item, page.body)) {
            return Ok(None);
        }
        let (count, mut metadata) = (page.items.len(), Vec::new());
        page.gather(page.body, ("$", "", ""), &mut metadata);
        if page.says_last(&metadata) {
            return Ok(None);
        }
        if let Some(sign) = page.sign_of_more(&metadata) {
            return Ok(Some(format!("{sign}, {}", page.missing_key())));
        }
        // An empty page is not full, and a total is better evidence than a size.
        if count == 0
            || page.total().is_some()
            || page.stated_total(&metadata).is_some_and(|(_, total)| total == count as u64)
        {
            return Ok(None);
        }
        let mut smaller = page.request.clone();
        let asked = resize(&mut smaller, count - 1);
        let is_full = match stated_size(&metadata) {
            Some(size) => size == count as u64,
            None => asked == Some(count as u64) || page.query.page.is_some() && USUAL_SIZES.contains(&count),
        };
        if !is_full || asked.is_some() && count > 1 && self.shows_paging_key(page, &smaller)? {
            return Ok(None);
        }
        Ok(Some(format!(
            "its {count} items look like a full page, {}. If they are all, give total",
            page.missing_key()
        )))
    }

    /// Asks for a page that is one item smaller. A list of exactly 100 fills a page of 100 and has no paging
    /// key. If a page of 99 has the key, the model spells it correctly, and the list is whole.
    fn shows_paging_key(&self, page: &Page, smaller: &Request) -> Result<bool, Fault> {
        if page.query.page.is_none() {
            return Ok(false);
        }
        let response = self.client.send(smaller)?;
        let Ok(body) = self.body_of(&page.query.call, smaller, &response) else { return Ok(false) };
        Ok(matches!(Page { response: &response, body: &body, ..*page }.turn(None), Ok(PageTurn::To(_))))
    }
}

impl<'p> Page<'p> {
    /// GraphQL answers a partial failure with status 200, the items that it could get, and a list of
    /// `errors`.
    pub fn reported_errors(&self) -> Option<String> {
        let errors = self.body.get("errors").filter(|errors| errors.is_array() && !is_blank(errors))?;
        let is_an_item = |value: &Json| self.items.first().is_some_and(|&item| std::ptr::eq(item, value));
        (!is_an_item(self.body) && !is_an_item(&errors[0])).then(|| {
            "its answer lists errors beside its items. Give the connection error: $.errors to see them".into()
        })
    }

    /// `count` is how many items the read has brought with this page, if that is known. `largest` is its largest page.
    pub fn more_pages(&self, count: Option<u64>, largest: usize) -> MorePages {
        let mut metadata = Vec::new();
        self.gather(self.body, ("$", "", ""), &mut metadata);
        let declared = self.query.page.as_ref().and_then(|paging| self.flag(paging.more.as_ref()?).ok());
        let total = self.total().or(self.stated_total(&metadata).map(|(_, total)| total));
        let has_more = declared.or(metadata.iter().find_map(Metadata::has_more));
        // A server may give smaller pages than it was asked for. So after the first page, its largest page so
        // far is the better measure of a full one.
        let size = match count {
            Some(count) if count > self.items.len() as u64 => None,
            _ => stated_size(&metadata).or_else(|| resize(&mut self.request.clone(), 0)),
        };
        match has_more.or(total.zip(count).map(|(total, count)| count < total)) {
            Some(true) => MorePages::More,
            None if self.items.len() as u64 >= size.unwrap_or(largest as u64) => MorePages::Unknown,
            Some(false) | None => MorePages::Last,
        }
    }

    /// Collects the values of an answer that are outside its items.
    fn gather(
        &self,
        value: &'p Json,
        (path, name, parent): (&str, &str, &str),
        metadata: &mut Vec<Metadata<'p>>,
    ) {
        match value {
            _ if self.items.first().is_some_and(|&item| std::ptr::eq(item, value)) => {}
            Json::Object(members) => {
                for (key, member) in members {
                    self.gather(
                        member,
                        (&format!("{path}.{}", shortened(key, 64)), &folded(key), name),
                        metadata,
                    );
                }
            }
            // Lists are skipped, apart from the one kind that is about paging: `links: [{rel: next, href:
            // …}]`.
            Json::Array(links) => {
                if let Some(at) = links.iter().position(|link| link["rel"] == "next") {
                    self.gather(&links[at]["href"], (&format!("{path}[{at}].href"), "next", name), metadata);
                }
            }
            _ => {
                metadata.push(Metadata { path: path.into(), name: name.into(), parent: parent.into(), value })
            }
        }
    }

    fn says_last(&self, metadata: &[Metadata]) -> bool {
        metadata.iter().any(|entry| entry.has_more() == Some(false))
    }

    fn stated_total<'r>(&self, metadata: &'r [Metadata]) -> Option<(&'r str, u64)> {
        // A bare `total` may be a sum of money, so it counts only where the model expects pages.
        let is_total =
            |name: &str| TOTAL_NAMES.contains(&name) || name == "total" && self.query.page.is_some();
        let mut totals = metadata.iter().filter(|entry| is_total(&entry.name));
        let in_header = || Some(("X-Total-Count", self.response.header("x-total-count")?.parse().ok()?));
        totals.find_map(|entry| Some((entry.path.as_str(), count_in(entry.value)?))).or_else(in_header)
    }

    fn sign_of_more(&self, metadata: &[Metadata]) -> Option<String> {
        let kind = self.query.page.as_ref().map(|paging| &paging.kind);
        let sought = match kind {
            Some(PageKind::NextUrl(path) | PageKind::Cursor { next: path, .. }) => {
                path.last_name().map(folded)
            }
            _ => None,
        };
        let is_key = |entry: &&Metadata| {
            let is_cursor = matches!(kind, Some(PageKind::Cursor { .. })) && entry.may_be_cursor();
            // A typo keeps a name's length, more or less. `page` is no typo for `page_token`.
            let is_sought = sought.as_ref().is_some_and(|sought| {
                sought.len().abs_diff(entry.name.len()) <= 2
                    && nearest(sought, [entry.name.as_str()]).is_some()
            });
            entry.leads_somewhere()
                && (entry.is_named_next() || is_cursor || is_sought || self.is_another_page(entry))
        };
        let has_next_link = |header: String| {
            link::parse(&header).is_some_and(|links| links.iter().any(|link| link.has_relation("next")))
        };
        if let Some(key) = metadata.iter().find(is_key) {
            Some(format!("its answer seems to name a next page at {}", key.path))
        } else if self.response.urls_in("link").any(has_next_link) {
            Some("its Link header names a next page".into())
        } else if let Some(flag) = metadata.iter().find(|entry| entry.has_more() == Some(true)) {
            Some(format!("its answer says at {} that there is more", flag.path))
        } else {
            let count = self.items.len() as u64;
            let (path, total) = self.stated_total(metadata).filter(|(_, total)| *total > count)?;
            Some(format!("it has {count} items of the {total} that {path} counts"))
        }
    }

    /// Whether it is this list's URL with another query, whatever it is called.
    fn is_another_page(&self, entry: &Metadata) -> bool {
        let is_no_further = |word: &&str| entry.name.contains(word) || entry.parent.contains(word);
        let url = entry
            .value
            .as_str()
            .filter(|text| text.contains('?'))
            .and_then(|text| self.request.on_same_origin(text));
        url.is_some_and(|url| url.path() == self.request.url.path() && url.query() != self.request.url.query())
            // Links with these names point to this same page, often with its default parameters written out.
            && !["self", "first", "last", "current"].iter().any(is_no_further)
            && !["url", "uri", "href"].contains(&entry.name.as_str())
    }

    fn missing_key(&self) -> String {
        match self.query.page.as_ref().map(|paging| &paging.kind) {
            Some(PageKind::NextUrl(path)) => format!("and there is nothing at {path}. Check next_url"),
            Some(PageKind::Cursor { next, .. }) => format!("and there is nothing at {next}. Check cursor"),
            Some(_) => "and no Link header names a next page. Check page".into(),
            None => "and the model reads only one page. Add page".into(),
        }
    }
}

impl Metadata<'_> {
    fn has_more(&self) -> Option<bool> {
        let (flag, name) = (self.value.as_bool()?, self.name.as_str());
        (MORE_NAMES.contains(&name).then_some(flag)).or(LAST_NAMES.contains(&name).then_some(!flag))
    }

    /// Whether the value could lead to a further page. A link backwards does not, and nor does a token for
    /// the next sync, which comes with the last page.
    fn leads_somewhere(&self) -> bool {
        let is_elsewhere = |word: &&str| self.name.contains(word) || self.parent.contains(word);
        id_in(self.value).is_some_and(|key| !["0", "-1"].contains(&key))
            && !["prev", "before", "sync", "delta"].iter().any(is_elsewhere)
    }

    fn is_named_next(&self) -> bool {
        let is_next = |name: &str| {
            let ending = name.split_once("next").map(|(_, ending)| ending);
            ending.is_some_and(|ending| {
                ending.is_empty() || NEXT_ENDINGS.iter().any(|word| ending.contains(word))
            })
        };
        is_next(&self.name) || is_next(&self.parent) || self.name.starts_with("continuation")
    }

    fn may_be_cursor(&self) -> bool {
        ["cursor", "after", "token", "marker", "scroll"].iter().any(|word| self.name.contains(word))
    }
}

/// The size of a page, as its answer gives it.
fn stated_size(metadata: &[Metadata]) -> Option<u64> {
    let sizes = metadata.iter().filter(|entry| SIZE_NAMES[..4].contains(&entry.name.as_str()));
    sizes.filter_map(|entry| count_in(entry.value)).next()
}

/// `per_page`, `perPage` and `$per-page` are all `perpage`.
fn folded(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// If the request asks for a page size, this changes it to `size`, and returns the size that it asked for
/// before.
fn resize(request: &mut Request, size: usize) -> Option<u64> {
    fn in_body(body: &mut Json, size: usize) -> Option<u64> {
        body.as_object_mut()?.iter_mut().find_map(|(name, value)| {
            match count_in(value).filter(|_| SIZE_NAMES.contains(&folded(name).as_str())) {
                Some(asked) => {
                    *value = if value.is_string() { size.to_string().into() } else { size.into() };
                    Some(asked)
                }
                None => in_body(value, size),
            }
        })
    }
    let mut pairs: Vec<_> = request.url.query_pairs().into_owned().collect();
    let is_size =
        |name: &str, value: &str| SIZE_NAMES.contains(&folded(name).as_str()) && value.parse::<u64>().is_ok();
    let Some((_, value)) = pairs.iter_mut().find(|(name, value)| is_size(name, value)) else {
        return in_body(request.body.as_mut()?, size);
    };
    let asked = std::mem::replace(value, size.to_string());
    request.url.query_pairs_mut().clear().extend_pairs(pairs);
    asked.parse().ok()
}
