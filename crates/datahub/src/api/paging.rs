//! Builds DataHub's pages, which have a total count, from the hub's pages, which do not.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use crosstie_hub::{PAGE_BYTES, Page, Paging};

use super::{ApiError, ApiResult, Request, request::quoted};
use crate::xml::Element;

const MAX_PAGE_SIZE: usize = 200;

/// The page that a client asks for.
pub(super) struct PageRequest {
    pub limit: usize,
    pub token: Option<String>,
}

pub(super) struct Counted<T> {
    pub page: Page<T>,
    pub total: u64,
}

impl PageRequest {
    pub fn in_body(body: &Element) -> ApiResult<Self> {
        Self::of(body.attribute("limit"), body.attribute("offsetToken"))
    }

    pub fn in_query(request: &Request) -> ApiResult<Self> {
        Self::of(request.parameter("limit").as_deref(), request.parameter("offsetToken").as_deref())
    }

    pub fn of(limit: Option<&str>, token: Option<&str>) -> ApiResult<Self> {
        let read = |text: &str| {
            let count = text.parse::<usize>().ok().filter(|&count| count > 0);
            count.ok_or_else(|| {
                ApiError::invalid(format!("the limit is {}. Ask for 1 to {MAX_PAGE_SIZE}", quoted(text)))
            })
        };
        Ok(Self {
            limit: limit.map_or(Ok(MAX_PAGE_SIZE), read)?.min(MAX_PAGE_SIZE),
            token: token.map(String::from),
        })
    }

    /// The first call reads the whole list to count it, and the token that it returns carries the count to
    /// later calls. A token that is a plain number says how many items to skip.
    pub fn read_page<T>(
        &self,
        list: impl FnMut(&Paging) -> crosstie_hub::Result<Page<T>>,
        is_wanted: impl Fn(&T) -> bool,
        cursor_of: impl Fn(&T) -> String,
    ) -> ApiResult<Counted<T>> {
        self.read_page_of_large_items(list, is_wanted, cursor_of, |_| 0)
    }

    /// As `read_page`, but it also ends the page once its items add up to `PAGE_BYTES`.
    pub fn read_page_of_large_items<T>(
        &self,
        mut list: impl FnMut(&Paging) -> crosstie_hub::Result<Page<T>>,
        is_wanted: impl Fn(&T) -> bool,
        cursor_of: impl Fn(&T) -> String,
        bytes_of: impl Fn(&T) -> usize,
    ) -> ApiResult<Counted<T>> {
        let skipped = self.token.as_deref().map_or(Some(0), |token| token.parse::<u64>().ok());
        let (known, cursor) =
            self.token.as_deref().filter(|_| skipped.is_none()).map(read_token).transpose()?.unzip();
        let (mut paging, mut items) = (Paging { cursor, ..Paging::all() }, Vec::new());
        let (mut count, mut bytes, mut has_more) = (0, 0, false);
        loop {
            let page = list(&paging)?;
            for item in page.items.into_iter().filter(&is_wanted) {
                count += 1;
                has_more |= items.len() == self.limit || bytes >= PAGE_BYTES;
                if count > skipped.unwrap_or(0) && !has_more {
                    bytes += bytes_of(&item);
                    items.push(item);
                }
            }
            paging.cursor = page.next;
            if paging.cursor.is_none() || known.is_some() && has_more {
                break;
            }
        }
        let total = known.unwrap_or(count);
        let next = items
            .last()
            .filter(|_| has_more)
            .map(|last| BASE64_URL_SAFE_NO_PAD.encode(format!("{total} {}", cursor_of(last))));
        Ok(Counted { page: Page { items, next }, total })
    }
}

fn read_token(token: &str) -> ApiResult<(u64, String)> {
    let text = BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let parts = text.as_deref().and_then(|text| text.split_once(' '));
    parts.and_then(|(total, cursor)| Some((total.parse().ok()?, cursor.into()))).ok_or_else(|| {
        ApiError::invalid(format!(
            "{} is no offsetToken of this list. Pass that of the page before",
            quoted(token)
        ))
    })
}

impl<T> Counted<T> {
    pub fn into_element(self, root: &str, write: impl FnMut(&T) -> Element) -> Element {
        Element::new(root)
            .set("resultCount", self.page.items.len())
            .set("totalCount", self.total)
            .set_some("offsetToken", self.page.next)
            .with_all(self.page.items.iter().map(write))
    }
}
