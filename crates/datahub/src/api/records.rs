//! Reading golden records.

use std::collections::BTreeSet;

use crosstie_hub::{
    CountedPage, Page, Paging, RecordQuery,
    view::{RecordDetails, VersionView},
};

use super::{
    ApiError, ApiResult, Request, filter,
    paging::{Counted, PageRequest},
};
use crate::{dates::HubTime, entity::Writer, layout::Layout, vocabulary, xml::Element};

pub(super) fn query(request: &Request) -> ApiResult {
    let body = request.body("RecordQueryRequest")?;
    if body.attribute("xmlns").is_some() {
        return Err(body.refuse("has a default namespace. Remove its xmlns"));
    }
    body.expect_only(&["view", "sort", "filter"])?;
    body.single("view")?.map_or(Ok(()), |view| view.expect_only(&["fieldId"]))?;
    let view =
        body.all("view/fieldId").into_iter().map(|id| id.text().unwrap_or_default()).collect::<BTreeSet<_>>();
    view.iter().try_for_each(|id| request.field(id).map(drop))?;
    let layout = if view.is_empty() {
        request.layout.clone()
    } else {
        request.layout.narrowed_to(&Vec::from_iter(view))
    };
    let selection =
        RecordQuery { sort: filter::order(request, &body)?, ..filter::selection(request, &body)? };
    let (has_links, title_of) = (body.flag("includeSourceLinks", false)?, titles(request)?);
    let writer = Writer { layout: &layout, title_of: &title_of, ..request.writer() };
    let page = selected(request, &selection, PageRequest::in_body(&body)?)?.into_element(
        "RecordQueryResponse",
        |record| {
            listed(writer, record)
                .set("createdDate", record.created_at.iso())
                .set("updatedDate", record.updated_at.iso())
                .set("recordTitle", request.layout.title(&record.fields))
                .with_all(has_links.then(|| links(record)))
        },
    );
    Ok(page.into())
}

pub(super) fn end_dated(request: &Request) -> ApiResult {
    let found = selected(
        request,
        &RecordQuery { end_dated: true, ..RecordQuery::default() },
        PageRequest::in_query(request)?,
    )?;
    Ok(found.into_element("RecordQueryResponse", |record| listed(request.writer(), record)).into())
}

fn selected(
    request: &Request,
    selection: &RecordQuery,
    page_request: PageRequest,
) -> ApiResult<Counted<RecordDetails>> {
    let paging = Paging { limit: Some(page_request.limit), cursor: page_request.token };
    let CountedPage { items, next, total } =
        request.repo.records(request.domain()).list_details(selection, &paging)?;
    Ok(Counted { page: Page { items, next }, total })
}

fn listed(writer: Writer, record: &RecordDetails) -> Element {
    Element::new("Record")
        .set("recordId", &record.id)
        .with(Element::new("Fields").with(writer.entity(None, &record.fields)))
}

fn links(record: &RecordDetails) -> Element {
    Element::new("links").with_all(record.links.iter().map(|link| {
        Element::new("link")
            .set("source", &link.source)
            .set("entityId", &link.entity_id)
            .set("establishedDate", link.since.iso())
    }))
}

/// Gives the title of a record that another refers to, if the call asks for it and the caller may read it.
fn titles(request: &Request) -> ApiResult<impl Fn(&str) -> Option<String>> {
    let is_asked = request.flag("includeReferenceTitle", false)?;
    Ok(move |id: &str| {
        let (id, record) =
            request.repo.records_by_id(&[id.parse().ok().filter(|_| is_asked)?]).ok()?.pop()?;
        Some(Layout::of(request.deployed.model.domain(id.domain())?).title(&record.fields))
    })
}

pub(super) fn one(request: &Request) -> ApiResult {
    whole(request, request.path_param("grid"))
}

pub(super) fn linked(request: &Request) -> ApiResult {
    let records = request.repo.records(request.domain());
    whole(request, &records.linked(request.path_param("source"), request.path_param("entity"))?.id)
}

pub(super) fn details(request: &Request, grid: &str) -> ApiResult<RecordDetails> {
    request.repo.records(request.domain()).details(grid).map_err(ApiError::about_record)
}

fn whole(request: &Request, grid: &str) -> ApiResult {
    let (record, title_of) = (details(request, grid)?, titles(request)?);
    let entity = Writer { title_of: &title_of, ..request.writer() }
        .entity(Some(&record.id), &record.fields)
        .set("grid", &record.id)
        .set("source", vocabulary::source(record.created_by.as_deref()));
    let last = if record.end_dated { periods(request, &record.id)?.pop() } else { None };
    Ok(match last {
        Some(period) => period.dated(entity),
        None => entity
            .set("createddate", record.created_at.month_first())
            .set("updateddate", record.updated_at.month_first()),
    }
    .into())
}

pub(super) fn meta(request: &Request) -> ApiResult {
    let record = details(request, request.path_param("grid"))?;
    let ended = if record.end_dated {
        periods(request, &record.id)?.pop().and_then(|period| period.end)
    } else {
        None
    };
    Ok(Element::new("Record")
        .set("recordId", &record.id)
        .set_some("endDate", ended.map(|(at, _)| at.iso()))
        .with(links(&record))
        .into())
}

pub(super) fn history(request: &Request) -> ApiResult {
    let grid = details(request, request.path_param("grid"))?.id;
    let mut periods = periods(request, &grid)?;
    if request.flag("latestFirst", false)? {
        periods.reverse();
    }
    let number = |period: &&Period| period.version.version.to_string();
    let after = |paging: &Paging| {
        let passed = periods
            .iter()
            .position(|period| Some(number(&period)) == paging.cursor)
            .map_or(0, |index| index + 1);
        Ok(Page { items: periods[passed..].iter().collect(), next: None })
    };
    let bytes = |period: &&Period| period.version.fields.values().map(|value| value.to_string().len()).sum();
    let page = PageRequest::in_query(request)?
        .read_page_of_large_items(after, |_| true, number, bytes)?
        .into_element("RecordHistoryResponse", |period| {
            let entity = request.writer().entity(Some(&grid), &period.version.fields).set("grid", &grid);
            period.dated(entity.set("source", vocabulary::source(period.version.source.as_deref())))
        });
    Ok(page.set("grid", grid).into())
}

/// A version and the time for which it was current. In DataHub, end-dating makes no new version, and only
/// ends the last one.
struct Period {
    version: VersionView,
    /// When it ended, and which source ended it.
    end: Option<(String, Option<String>)>,
}

fn periods(request: &Request, grid: &str) -> ApiResult<Vec<Period>> {
    let mut periods: Vec<Period> = Vec::new();
    for version in Paging::through(|paging| request.repo.records(request.domain()).history(grid, paging))? {
        if let Some(last) = periods.last_mut() {
            last.end.get_or_insert((version.at.clone(), version.source.clone()));
        }
        periods.extend((!version.end_dated).then_some(Period { version, end: None }));
    }
    Ok(periods)
}

impl Period {
    fn dated(&self, entity: Element) -> Element {
        entity
            .set("version", self.version.version)
            .set("startdate", self.version.at.month_first())
            .set_some("transactionId", self.version.transaction.as_ref())
            .set_some("enddate", self.end.as_ref().map(|(at, _)| at.month_first()))
            .set_some("enddatesource", self.end.as_ref().map(|(_, by)| vocabulary::source(by.as_deref())))
    }
}
