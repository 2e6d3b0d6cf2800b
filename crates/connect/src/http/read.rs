//! Reads, page by page. An answer that is not what the model describes is never taken for an empty one.

use std::ops::ControlFlow;

use crosstie_model::flow::{Call, Paging, Query};
use serde_json::{Value as Json, json};

use super::{
    HttpConnector,
    answer::error_at,
    client::Request,
    ending::{Novelty, Pages},
    locked,
    paging::{Next, Page, Turn},
    percent_encoded,
    presence::Witnesses,
    template::{Values, add_parameter},
    transport::Response,
};
use crate::{Fault, ReadSummary, Write};

/// A filtered list may have empty pages, but not this many running.
const MOST_EMPTY_PAGES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Listing,
    /// A 404 means none, and one object is one.
    Finding,
}

/// What a list is asked for.
#[derive(Clone, Copy, Default)]
pub(super) struct Asked<'a> {
    pub write: Option<&'a Write>,
    pub since: Option<&'a Json>,
    /// It goes on from an earlier read, and so may well have nothing.
    pub is_incremental: bool,
    /// The page to start at, in place of the first.
    pub resumed_at: Option<&'a Next>,
}

impl HttpConnector {
    pub(super) fn read_all(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        let Some(read) = &self.calls.read else { return Ok(ReadSummary::default()) };
        let start = self.endpoint.since.as_ref().and_then(|since| since.start.as_ref());
        let asked = Asked { since: since.or(start), is_incremental: since.is_some(), ..Asked::default() };
        let mut witnesses = Witnesses::default();
        let summary = self.walk(read, asked, Purpose::Listing, &mut |item| {
            witnesses.note(&self.endpoint, &item);
            take(item)
        });
        *locked(&self.witnesses) = witnesses;
        summary
    }

    pub(super) fn read_rest(
        &self,
        next_page: &Json,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        let Some(read) = &self.calls.read else { return Ok(ReadSummary::default()) };
        let mut next = Next::Value(next_page["value"].clone());
        if let Some(mut target) = next_page["url"].as_str().map(String::from) {
            // Only the call's own variables, which this server has seen. It wrote the URL, and could name any.
            for name in read.call.url.variables() {
                target = target
                    .replace(&format!("${{{name}}}"), &percent_encoded(&self.client.secrets.variable(name)?));
            }
            let url = format!("{}{target}", self.client.base.origin().ascii_serialization());
            next = Next::Url(url.parse().map_err(|_| Fault::Refused("its next page is no URL".into()))?);
        }
        let since = Some(&next_page["since"]).filter(|since| !since.is_null());
        self.walk(
            read,
            Asked { write: None, since, is_incremental: true, resumed_at: Some(&next) },
            Purpose::Listing,
            take,
        )
    }

    /// Adds to a fault of the quota where the read can go on. That is stored, so it may hold no secret.
    fn bookmarked(&self, fault: Fault, next: Option<&Next>, since: Option<&Json>) -> Fault {
        let (Fault::Throttled { cause, .. }, Some(next)) = (&fault, next) else { return fault };
        let next_page = match next {
            Next::Url(url) => json!({"url": self.client.secrets.redact(&url[url::Position::BeforePath..])}),
            Next::Value(value) => json!({"value": value, "since": since}),
        };
        Fault::Throttled { cause: cause.clone(), next_page: Some(next_page) }
    }

    pub(super) fn body_of(&self, call: &Call, request: &Request, response: &Response) -> Result<Json, Fault> {
        let refused = |cause: &str| {
            Fault::Refused(format!("{}: it answered {}{cause}", request.label, self.client.said(response)))
        };
        if !response.is_success() {
            return Err(refused(if response.is_not_found() {
                ". Check base_url and the path"
            } else {
                response.remedy()
            }));
        }
        let body = response.json().map_err(|error| {
            refused(&format!(", which is not JSON ({error}). Check base_url and the path"))
        })?;
        match error_at(&self.client.settings.error, &body).or_else(|| error_at(&call.error, &body)) {
            Some(error) => Err(Fault::Refused(format!("{}: it answered {error}", request.label))),
            None => Ok(body),
        }
    }

    pub(super) fn walk(
        &self,
        query: &Query,
        asked: Asked,
        purpose: Purpose,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        let (is_resumed, can_shift) =
            (asked.resumed_at.is_some(), query.page.as_ref().is_some_and(Paging::can_shift));
        let mut this = asked.resumed_at.cloned().or_else(|| query.page.as_ref().and_then(Next::first));
        let mut bookmark = asked.resumed_at.cloned();
        let (mut pages, mut total, mut count, mut empty_pages) = (Pages::default(), None, 0, 0);
        for number in 1.. {
            let request = self.page_request(query, asked, this.as_ref())?;
            let response = self
                .client
                .send(&request)
                .map_err(|fault| self.bookmarked(fault, bookmark.as_ref(), asked.since))?;
            if (purpose, number) == (Purpose::Finding, 1) && response.denies_a_record(&request.url) {
                break;
            }
            let at_this_page = |cause: String| format!("{}, page {number}: {cause}", request.label);
            let failed = |cause: String| Fault::Refused(at_this_page(cause));
            let summary = |doubt: Option<String>, total: Option<u64>, count| {
                let total = total.filter(|_| !is_resumed);
                let shortfall = || short_of_total(query, total, count).filter(|_| !is_resumed);
                Ok(ReadSummary {
                    total,
                    cut_short: doubt.or_else(shortfall).map(at_this_page),
                    ..ReadSummary::default()
                })
            };
            if [204, 304].contains(&response.status) {
                let shows_nothing = response.status == 304 && number == 1 && !asked.is_incremental;
                let doubt =
                    "it answered 304, which does not show what the list holds. Remove any conditional header";
                return summary(shows_nothing.then(|| doubt.into()), total, count);
            }
            let body = self.body_of(&query.call, &request, &response)?;
            let items = pages.items_in(query, &body, purpose, asked.is_incremental).map_err(failed)?;
            let page = Page { query, request: &request, response: &response, body: &body, items: &items };
            // Paging from the last ID on counts fewer with each page, so the largest count is the whole.
            total = total.max(page.total());
            let novelty = if query.page.is_some() { pages.note(&items, can_shift) } else { Novelty::Fresh };
            if novelty == Novelty::Repeated {
                let has_turned = pages.fresh > 1 || is_resumed;
                return match page.is_last_again(has_turned, Some(count).filter(|_| !is_resumed)) {
                    true => summary(None, total, count),
                    false => Err(failed(
                        "it repeats an earlier page, and nothing shows that to be the last. Check page, or give total".into(),
                    )),
                };
            }
            let turn = page.turn(this.as_ref()).map_err(failed)?;
            empty_pages = if items.is_empty() { empty_pages + 1 } else { 0 };
            if novelty == Novelty::Fresh {
                count += items.len() as u64;
                if items.iter().try_for_each(|&item| take(self.unwrapped(item.clone()))).is_break() {
                    break;
                }
            }
            let doubt = match turn {
                Turn::To(_)
                    if empty_pages >= MOST_EMPTY_PAGES
                        || query.page.as_ref().is_some_and(|paging| number >= paging.most) =>
                {
                    return Err(failed("the pages do not end. Check page, or raise its most".into()));
                }
                Turn::To(next) => {
                    // By tomorrow, deletes may have moved the next page's rows up to this one.
                    bookmark = this.replace(next).filter(|_| can_shift && number > 1).or(this.clone());
                    continue;
                }
                Turn::Unreadable(cause) => Some(cause),
                Turn::NoKey if number == 1 && !is_resumed => self.doubt_about_only_page(&page)?,
                Turn::NoKey | Turn::End => None,
            };
            return summary(doubt.or_else(|| page.reported_errors()), total, count);
        }
        Ok(ReadSummary::default())
    }

    fn page_request(
        &self,
        query: &Query,
        Asked { write, since, .. }: Asked,
        next: Option<&Next>,
    ) -> Result<Request, Fault> {
        let page = if let Some(Next::Value(value)) = next { Some(value) } else { None };
        let mut request =
            self.client.request(&query.call, Values { write, named: &[("page", page), ("since", since)] })?;
        if let Some(Next::Url(url)) = next {
            request.url = url.clone();
        } else {
            add_parameter(
                &mut request.url,
                self.endpoint.since.as_ref().and_then(|since| since.param.as_ref()),
                since,
            );
            add_parameter(
                &mut request.url,
                query.page.as_ref().and_then(|paging| paging.param.as_ref()),
                page,
            );
        }
        Ok(request)
    }
}

fn short_of_total(query: &Query, total: Option<u64>, count: u64) -> Option<String> {
    match (query.total.as_ref()?, total) {
        (_, Some(total)) => {
            (count < total).then(|| format!("the read ended after {count} of its {total} items. Check page"))
        }
        (path, None) => (count > 0).then(|| format!("no answer had a count at {path}. Check total")),
    }
}
