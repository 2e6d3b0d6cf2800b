//! Reads a list, page by page. An answer that does not look as the model describes is never taken for an
//! empty list.

use std::ops::ControlFlow;

use crosstie_model::flow::{Call, Paging, Query};
use serde_json::{Value as Json, json};

use super::{
    HttpConnector,
    answer::error_at,
    bookmark::Bookmark,
    children::ChildLists,
    client::Request,
    ending::{ListEnd, Novelty, PageHistory},
    locked,
    paging::{Page, PageAddress, PageTurn},
    presence::KnownRecords,
    template::add_parameter,
    transport::Response,
};
use crate::{Fault, ReadSummary, Write};

/// A filtered list may have empty pages, but not this many in a row.
const MAX_EMPTY_PAGES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ListPurpose {
    Listing,
    /// A look-up, for which a 404 means that nothing was found, and a single object is one result.
    Finding,
}

/// What a list is asked for.
#[derive(Clone, Copy, Default)]
pub(super) struct ListRequest<'a> {
    pub write: Option<&'a Write>,
    pub since: Option<&'a Json>,
    /// The read continues from an earlier one, and so may well be empty.
    pub is_incremental: bool,
    pub resumed_at: Option<&'a Bookmark>,
    /// Set if the items are to have their child rows.
    pub children: Option<&'a ChildLists>,
}

/// How far a resumed read is in finding the point at which it stopped. `bookmark.rs` has the method.
enum ResumeState {
    /// It is asking again for a page that it has read. If that has none of the rows that it saw, it goes back
    /// by this many pages.
    Seeking(usize),
    /// The server would not give that page again, so it is asking for the one that followed. If that is
    /// empty, the cursor may have expired.
    OnNextPage,
    Found,
}

impl HttpConnector {
    pub(super) fn read_all(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        let Some(read) = &self.calls.read else { return Ok(ReadSummary::default()) };
        let start = self.endpoint.since.as_ref().and_then(|since| since.start.as_ref());
        let children = Some(&self.child_lists());
        let asked = ListRequest {
            since: since.or(start),
            is_incremental: since.is_some(),
            children,
            ..ListRequest::default()
        };
        let mut known_records = KnownRecords::default();
        let summary = self.walk(read, asked, ListPurpose::Listing, &mut |item| {
            known_records.note(&self.endpoint, &item);
            take(item)
        });
        *locked(&self.known_records) = known_records;
        summary
    }

    pub(super) fn read_rest(
        &self,
        next_page: &Json,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        let Some(read) = &self.calls.read else { return Ok(ReadSummary::default()) };
        let bookmark: Bookmark = serde_json::from_value(next_page.clone())
            .map_err(|error| Fault::Refused(format!("the place where it stopped cannot be read: {error}")))?;
        let asked = ListRequest {
            write: None,
            since: bookmark.since.as_ref(),
            is_incremental: true,
            resumed_at: Some(&bookmark),
            children: Some(&self.child_lists()),
        };
        self.walk(read, asked, ListPurpose::Listing, take)
    }

    pub(super) fn body_of(&self, call: &Call, request: &Request, response: &Response) -> Result<Json, Fault> {
        let refused = |cause: &str| {
            Fault::Refused(format!(
                "{}: it answered {}{cause}",
                request.label,
                self.client.describe(response)
            ))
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
        asked: ListRequest,
        purpose: ListPurpose,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        let (is_resumed, paging) = (asked.resumed_at.is_some(), query.page.as_ref());
        let mut bookmark = asked.resumed_at.cloned().unwrap_or_else(|| Bookmark::with_since(asked.since));
        let last_page = bookmark.last_page(&self.client)?;
        let mut resume = if last_page.is_some() { ResumeState::Seeking(1) } else { ResumeState::Found };
        let (mut this, mut empty_pages) = (last_page.or_else(|| paging.and_then(PageAddress::first)), 0);
        let can_shift = paging.is_some_and(Paging::can_shift);
        let mut pages = PageHistory::new(can_shift, is_resumed);
        for number in 1.. {
            let request = self.page_request(query, asked, this.as_ref())?;
            let response = self.client.send(&request).map_err(|fault| bookmark.added_to(fault))?;
            if (purpose, number) == (ListPurpose::Finding, 1)
                && self.client.says_record_is_gone(&request, &response)
            {
                break;
            }
            let at_this_page = |cause: String| format!("{}, page {number}: {cause}", request.label);
            let failed = |cause: String| Fault::Refused(at_this_page(cause));
            let has_content = ![204, 304].contains(&response.status);
            let body = has_content.then(|| self.body_of(&query.call, &request, &response)).transpose();
            let is_seeking = matches!(resume, ResumeState::Seeking(_));
            let body = body.or_else(|fault| if is_seeking { Ok(None) } else { Err(fault) })?;
            let list = body.as_ref().map(|body| pages.items_in(query, body, purpose, asked.is_incremental));
            let list = list
                .transpose()
                .or_else(|cause| if is_seeking { Ok(None) } else { Err(failed(cause)) })?
                .flatten();
            let (body, items) = (body.as_ref().unwrap_or(&Json::Null), list.as_deref().unwrap_or_default());
            let mut records: Vec<_> = items.iter().map(|&item| self.unwrapped(item.clone())).collect();
            let lost = || failed("it lacks the rows at which the last run stopped".into());
            match std::mem::replace(&mut resume, ResumeState::Found) {
                ResumeState::Seeking(step) if !bookmark.fits(&self.endpoint, &records) => {
                    (this, resume) = match bookmark.take_next_page(&self.client)? {
                        // Prefer to fail here. The caller then goes on from the latest time of change, which
                        // cannot skip a row.
                        Some(_)
                            if records.is_empty()
                                && bookmark.can_go_on_by_time(&self.endpoint, &self.locale) =>
                        {
                            return Err(lost());
                        }
                        Some(next) if records.is_empty() => (Some(next), ResumeState::OnNextPage),
                        _ if bookmark.go_back(step) => {
                            (bookmark.last_page(&self.client)?, ResumeState::Seeking(step * 2))
                        }
                        _ => return Err(lost()),
                    };
                    continue;
                }
                ResumeState::OnNextPage if records.is_empty() => return Err(lost()),
                ResumeState::OnNextPage => bookmark.may_have_skipped = true,
                _ => {}
            }
            let page = Page { query, request: &request, response: &response, body, items };
            let end = match pages.note(&page) {
                _ if response.status == 304 && number == 1 && !asked.is_incremental => ListEnd::Short(
                    "it answered 304, which does not show what the list holds. Remove any conditional header"
                        .into(),
                ),
                _ if !has_content => pages.end_without_list(),
                Novelty::Repeated => pages.end_by_repeat(&page, asked.is_incremental).map_err(failed)?,
                novelty => {
                    let turn = page.turn(this.as_ref()).map_err(failed)?;
                    empty_pages = if items.is_empty() { empty_pages + 1 } else { 0 };
                    if novelty == Novelty::Fresh && !items.is_empty() {
                        if let Some(lists) = asked.children {
                            self.add_children_to_page(&mut records, lists)
                                .map_err(|fault| bookmark.added_to(fault))?;
                        }
                        bookmark.note(&self.client, &self.endpoint, this.as_ref(), &records);
                        if records.into_iter().try_for_each(&mut *take).is_break() {
                            break;
                        }
                    }
                    match turn {
                        PageTurn::To(_)
                            if empty_pages >= MAX_EMPTY_PAGES
                                || paging.is_some_and(|paging| number >= paging.max_pages) =>
                        {
                            return Err(failed("the pages do not end. Check page, or raise its most".into()));
                        }
                        PageTurn::To(next) => {
                            pages.has_passed_over |= list.is_none();
                            (!can_shift).then(|| bookmark.note_next(&self.client, &next));
                            this = Some(next);
                            continue;
                        }
                        PageTurn::Unreadable(cause) => ListEnd::Short(cause),
                        _ if let Some(errors) = page.reported_errors() => ListEnd::Short(errors),
                        PageTurn::NoKey if number == 1 && !is_resumed => {
                            self.doubt_about_only_page(&page)?.map_or(ListEnd::Sure, ListEnd::Short)
                        }
                        PageTurn::NoKey | PageTurn::End if list.is_none() => pages.end_without_list(),
                        PageTurn::NoKey | PageTurn::End => ListEnd::Sure,
                    }
                }
            };
            let unread = pages.total.filter(|_| is_resumed).unwrap_or(0).saturating_sub(bookmark.count);
            let may_have_skipped = bookmark.may_have_skipped;
            return Ok(ReadSummary { unread, may_have_skipped, ..pages.summary(query, end, at_this_page) });
        }
        Ok(ReadSummary::default())
    }

    fn page_request(
        &self,
        query: &Query,
        ListRequest { write, since, .. }: ListRequest,
        next: Option<&PageAddress>,
    ) -> Result<Request, Fault> {
        let page = if let Some(PageAddress::Value(value)) = next { Some(value) } else { None };
        let send = self.endpoint.since.as_ref().and_then(|since| since.send.as_ref());
        let sent = send.zip(since).map(|(send, since)| send.evaluate(&json!({"since": since}))).transpose();
        let sent = sent.map_err(|error| Fault::Misconfigured(format!("for the send of since, {error}")))?;
        let since = sent.as_ref().or(since);
        let mut request =
            self.client.request(&query.call, self.values(write, &[("page", page), ("since", since)]))?;
        if let Some(PageAddress::Url(url)) = next {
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
