//! Where a list that a quota has interrupted can go on, in a later run.
//!
//! By then rows may have left the pages before, and a cursor may have expired without saying so. So the last page is
//! asked for again, and the read goes on only from a page that has a row which it has had before.

use crosstie_model::flow::{Endpoint, PageKind, Paging};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64;

use super::{client::Client, paging::Next, percent_encoded};
use crate::Fault;

const MOST_LANDMARKS: usize = 2000;

/// It is stored, so it holds no secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    pub since: Option<Json>,
    /// What asked for the last page. Both are None for a first page that needs nothing.
    url: Option<String>,
    value: Option<Json>,
    page_size: usize,
    /// Digests of some rows that have been read: all of the latest, and ever fewer of those before.
    landmarks: Vec<u64>,
}

/// A row that has changed may have moved, so it is no longer the same landmark.
fn landmark(endpoint: &Endpoint, item: &Json) -> u64 {
    let changed = endpoint.since.as_ref().and_then(|since| since.field.get(item));
    let text = match endpoint.id.id(item) {
        Some(id) => format!("{id} {}", changed.unwrap_or(&Json::Null)),
        None => item.to_string(),
    };
    xxh3_64(text.as_bytes())
}

impl Bookmark {
    pub fn with_since(since: Option<&Json>) -> Self {
        Self { since: since.cloned(), ..Self::default() }
    }

    pub fn has_begun(&self) -> bool {
        !self.landmarks.is_empty()
    }

    pub fn knows(&self, endpoint: &Endpoint, item: &Json) -> bool {
        self.landmarks.contains(&landmark(endpoint, item))
    }

    pub fn note(&mut self, endpoint: &Endpoint, items: &[Json]) {
        self.page_size = self.page_size.max(items.len());
        self.landmarks.extend(items.iter().map(|item| landmark(endpoint, item)));
        while self.landmarks.len() > MOST_LANDMARKS {
            let latest = self.landmarks.split_off(self.landmarks.len() - MOST_LANDMARKS / 2);
            self.landmarks = self.landmarks.iter().copied().step_by(2).chain(latest).collect();
        }
    }

    pub fn move_to(&mut self, client: &Client, page: Option<&Next>) {
        (self.url, self.value) = match page {
            // With its own braces encoded, a server cannot name a variable that it has never been sent.
            Some(Next::Url(url)) => {
                (Some(client.secrets.redact(&url[Position::BeforePath..].replace('{', "%7B"))), None)
            }
            Some(Next::Value(value)) => (None, Some(value.clone())),
            None => (None, None),
        };
    }

    pub fn page(&self, client: &Client) -> Result<Option<Next>, Fault> {
        let Some(target) = &self.url else { return Ok(self.value.clone().map(Next::Value)) };
        let mut parts = target.split("${");
        let mut url = client.base.origin().ascii_serialization() + parts.next().unwrap_or_default();
        for (name, rest) in parts.filter_map(|part| part.split_once('}')) {
            url += &(percent_encoded(&client.secrets.variable(name)?).replace("%2F", "/") + rest);
        }
        let url = Url::parse(&url).map_err(|_| Fault::Refused("its next page is no URL".into()))?;
        Ok(Some(Next::Url(url)))
    }

    /// The page so many before this one. None if that is the first, or if pages are not counted.
    pub fn back(&self, paging: &Paging, pages: u64) -> Option<Next> {
        let (first, step) = match paging.kind {
            PageKind::Offset => (0, self.page_size as u64),
            PageKind::Number { first } => (first, 1),
            _ => return None,
        };
        let earlier = self.value.as_ref()?.as_u64()?.checked_sub(pages.saturating_mul(step))?;
        (earlier > first).then(|| Next::Value(earlier.into()))
    }
}
