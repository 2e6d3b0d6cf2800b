//! Remembers where a read that a quota has interrupted can go on in a later run.
//!
//! Rows may have been deleted from the earlier pages by then, and any cursor or URL may be an offset in
//! disguise. Going straight to the next page could then skip rows. So the read first asks for its last page
//! again, and goes further back until a page has a row that it has seen. If the server no longer gives the
//! last page, the read goes on from the next, but nothing then shows that it is complete.

use std::{collections::HashSet, time::Duration};

use crosstie_model::{
    Locale,
    flow::{Endpoint, id_in},
};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64;

use super::{client::Client, paging::PageAddress, percent_encoded};
use crate::Fault;

const MAX_LANDMARKS: usize = 2000;
const MAX_TRAIL: usize = 128;

/// This is stored in the hub as JSON, so it must hold no secret, and its fields must keep their names.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    pub since: Option<Json>,
    /// The latest pages that were read, in their order.
    trail: Vec<StoredPage>,
    /// The page that the last one named as its next. It is used if the last one cannot be asked for a second
    /// time.
    next: Option<StoredPage>,
    /// The read has gone on from `next`, and so may have skipped rows.
    pub may_have_skipped: bool,
    /// The times of change of the first row and the latest.
    times: Option<[Json; 2]>,
    /// How many rows the read has brought, in all its runs.
    pub count: u64,
    /// Digests of some of the rows that have been read, by which a page is recognised. All the latest rows
    /// are among them, and ever fewer of the earlier ones.
    landmarks: Vec<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
enum StoredPage {
    /// A URL from its path on, with `${NAME}` in place of each secret.
    Url(String),
    Value(Json),
}

impl StoredPage {
    /// Returns `None` if the address has a secret that cannot be taken out.
    fn of(client: &Client, page: &PageAddress) -> Option<Self> {
        let stored = match page {
            // The URL's own braces are encoded first. Otherwise a server could put `${OTHER_SECRET}` in a
            // link, and be sent that variable's value when the read resumes.
            PageAddress::Url(url) => {
                Self::Url(client.secrets.redact(&url[Position::BeforePath..].replace('{', "%7B")))
            }
            PageAddress::Value(value) => Self::Value(value.clone()),
        };
        let text = json!(stored).to_string();
        let hides_none = |text: &String| {
            let decoded = percent_decode_str(text).decode_utf8_lossy();
            client.secrets.redact(&decoded) == decoded
        };
        [text.replace('+', " "), text].iter().all(hides_none).then_some(stored)
    }

    fn page(&self, client: &Client) -> Result<PageAddress, Fault> {
        let mut parts = match self {
            Self::Url(target) => target.split("${"),
            Self::Value(value) => return Ok(PageAddress::Value(value.clone())),
        };
        let mut url = client.base.origin().ascii_serialization() + parts.next().unwrap_or_default();
        for (name, rest) in parts.filter_map(|part| part.split_once('}')) {
            url += &(percent_encoded(&client.secrets.variable(name)?).replace("%2F", "/") + rest);
        }
        Url::parse(&url).map(PageAddress::Url).map_err(|_| Fault::Refused("its next page is no URL".into()))
    }
}

/// The digest includes the row's time of change. A row that has changed may have moved in the list, and no
/// longer marks the same point.
fn landmark(endpoint: &Endpoint, item: &Json) -> u64 {
    let changed = endpoint.since.as_ref().and_then(|since| since.field.value(item));
    let text = match endpoint.id.id(item) {
        Some(id) => format!("{id} {}", changed.unwrap_or_default()),
        None => item.to_string(),
    };
    xxh3_64(text.as_bytes())
}

impl Bookmark {
    pub fn with_since(since: Option<&Json>) -> Self {
        Self { since: since.cloned(), ..Self::default() }
    }

    /// If the fault is a spent quota and the read has brought something, adds where it can go on.
    pub fn added_to(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Throttled { cause, .. } if !self.landmarks.is_empty() => {
                Fault::Throttled { cause, next_page: Some(json!(self)) }
            }
            other => other,
        }
    }

    /// Whether a new read, from the time of the latest row seen, would start later than this one did.
    pub fn can_go_on_by_time(&self, endpoint: &Endpoint, locale: &Locale) -> bool {
        let since = endpoint.since.as_ref().filter(|since| since.is_oldest_first);
        let Some((since, times)) = since.zip(self.times.as_ref()) else { return false };
        let [first, latest] = times.each_ref().map(|time| locale.moment(id_in(time)?));
        // `since` may be sent in whole seconds.
        let margin = since.overlap + Duration::from_secs(1);
        first.zip(latest).is_some_and(|(first, latest)| first.after(margin) < latest)
    }

    /// The page to ask for first, unless that is the list's first.
    pub fn last_page(&self, client: &Client) -> Result<Option<PageAddress>, Fault> {
        self.trail.last().map(|stored| stored.page(client)).transpose()
    }

    pub fn take_next_page(&mut self, client: &Client) -> Result<Option<PageAddress>, Fault> {
        self.next.take().map(|stored| stored.page(client)).transpose()
    }

    /// Whether the read can go on from its last page, because that still has a row which it has seen.
    pub fn fits(&mut self, endpoint: &Endpoint, items: &[Json]) -> bool {
        let fits = items.iter().any(|item| self.landmarks.contains(&landmark(endpoint, item)));
        // The caller is about to record this page again.
        self.trail.pop_if(|_| fits);
        fits
    }

    /// Steps back by this many pages. Returns false if there is no earlier page.
    pub fn go_back(&mut self, pages: usize) -> bool {
        let before = self.trail.len();
        self.trail.truncate(before.saturating_sub(pages).max(1));
        self.next = None;
        before > 1
    }

    /// Records a page that has brought these items.
    pub fn note(&mut self, client: &Client, endpoint: &Endpoint, page: Option<&PageAddress>, items: &[Json]) {
        let times = || items.iter().filter_map(|item| endpoint.since.as_ref()?.field.value(item));
        if let Some((first, latest)) = times().next().zip(times().next_back()) {
            let first = self.times.take().map_or(first, |[earlier, _]| earlier);
            self.times = Some([first, latest]);
        }
        let known: HashSet<_> = self.landmarks.iter().copied().collect();
        let before = self.landmarks.len();
        self.landmarks
            .extend(items.iter().map(|item| landmark(endpoint, item)).filter(|one| !known.contains(one)));
        self.count += (self.landmarks.len() - before) as u64;
        while self.landmarks.len() > MAX_LANDMARKS {
            let latest = self.landmarks.split_off(self.landmarks.len() - MAX_LANDMARKS / 2);
            self.landmarks = self.landmarks.iter().copied().step_by(2).chain(latest).collect();
        }
        match page.and_then(|page| StoredPage::of(client, page)) {
            Some(stored) => self.trail.push(stored),
            None => self.trail.clear(),
        }
        self.trail.drain(..self.trail.len().saturating_sub(MAX_TRAIL));
        self.next = None;
    }

    /// Records the page that the server has named as the next.
    pub fn note_next(&mut self, client: &Client, next: &PageAddress) {
        self.next = StoredPage::of(client, next);
    }
}
