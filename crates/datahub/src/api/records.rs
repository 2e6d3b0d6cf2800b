//! Reading golden records.

use std::collections::BTreeSet;

use crosstie_hub::{
    CountedPage, Page, Paging, RecordQuery,
    view::{RecordDetails, VersionView},
};

use super::{
    Answer, Refusal, Request, filter,
    paging::{Asked, Counted},
};
use crate::{dates::HubTime, entity::Writer, layout::Layout, words, xml::Element};

pub(super) fn query(request: &Request) -> Answer {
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
    let page =
        selected(request, &selection, Asked::in_body(&body)?)?.written("RecordQueryResponse", |record| {
            listed(writer, record)
                .set("createdDate", record.created_at.iso())
                .set("updatedDate", record.updated_at.iso())
                .set("recordTitle", request.layout.title(&record.fields))
                .with_all(has_links.then(|| links(record)))
        });
    Ok(page.into())
}

pub(super) fn end_dated(request: &Request) -> Answer {
    let found = selected(
        request,
        &RecordQuery { end_dated: true, ..RecordQuery::default() },
        Asked::in_query(request)?,
    )?;
    Ok(found.written("RecordQueryResponse", |record| listed(request.writer(), record)).into())
}

fn selected(request: &Request, selection: &RecordQuery, asked: Asked) -> Answer<Counted<RecordDetails>> {
    let paging = Paging { limit: Some(asked.limit), cursor: asked.token };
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
fn titles(request: &Request) -> Answer<impl Fn(&str) -> Option<String>> {
    let is_asked = request.flag("includeReferenceTitle", false)?;
    Ok(move |id: &str| {
        let (id, record) =
            request.repo.records_by_id(&[id.parse().ok().filter(|_| is_asked)?]).ok()?.pop()?;
        Some(Layout::of(request.deployed.model.domain(id.domain())?).title(&record.fields))
    })
}

pub(super) fn one(request: &Request) -> Answer {
    whole(request, request.part("grid"))
}

pub(super) fn linked(request: &Request) -> Answer {
    whole(
        request,
        &request.repo.records(request.domain()).linked(request.part("source"), request.part("entity"))?.id,
    )
}

pub(super) fn details(request: &Request, grid: &str) -> Answer<RecordDetails> {
    request.repo.records(request.domain()).details(grid).map_err(Refusal::about_record)
}

fn whole(request: &Request, grid: &str) -> Answer {
    let (record, title_of) = (details(request, grid)?, titles(request)?);
    let entity = Writer { title_of: &title_of, ..request.writer() }
        .entity(Some(&record.id), &record.fields)
        .set("grid", &record.id)
        .set("source", words::source(record.created_by.as_deref()));
    let last = if record.end_dated { periods(request, &record.id)?.pop() } else { None };
    Ok(match last {
        Some(period) => period.dated(entity),
        None => entity
            .set("createddate", record.created_at.month_first())
            .set("updateddate", record.updated_at.month_first()),
    }
    .into())
}

pub(super) fn meta(request: &Request) -> Answer {
    let record = details(request, request.part("grid"))?;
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

pub(super) fn history(request: &Request) -> Answer {
    let grid = details(request, request.part("grid"))?.id;
    let mut periods = periods(request, &grid)?;
    if request.flag("latestFirst", false)? {
        periods.reverse();
    }
    let number = |period: &&Period| period.version.version.to_string();
    let after = |paging: &Paging| {
        let passed = periods
            .iter()
            .position(|period| Some(number(&period)) == paging.cursor)
            .map_or(0, |place| place + 1);
        Ok(Page { items: periods[passed..].iter().collect(), next: None })
    };
    let bytes = |period: &&Period| period.version.fields.values().map(|value| value.to_string().len()).sum();
    let page = Asked::in_query(request)?.gather_large(after, |_| true, number, bytes)?.written(
        "RecordHistoryResponse",
        |period| {
            let entity = request.writer().entity(Some(&grid), &period.version.fields).set("grid", &grid);
            period.dated(entity.set("source", words::source(period.version.source.as_deref())))
        },
    );
    Ok(page.set("grid", grid).into())
}

/// The time for which a version stood. To DataHub an end-dating is no version, only the end of one.
struct Period {
    version: VersionView,
    /// When, and by which source.
    end: Option<(String, Option<String>)>,
}

fn periods(request: &Request, grid: &str) -> Answer<Vec<Period>> {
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
            .set_some("enddatesource", self.end.as_ref().map(|(_, by)| words::source(by.as_deref())))
    }
}
