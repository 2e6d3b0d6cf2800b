//! The calls on staged entities. An area is created by its first use, so an unknown one is treated as empty.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crosstie_hub::{
    Join, Need, Page, Paging, StagedAction, StagedId, StagingArea, TimeRange, view::StagedView,
};

use super::{
    ApiError, ApiResult, Request,
    paging::PageRequest,
    request::{one_of, parse_keyword},
};
use crate::{dates::HubTime, vocabulary, xml::Element};

type Test<'t> = Box<dyn Fn(&StagedView) -> bool + 't>;

const HOURS: &[(&str, u64)] = &[("PAST_HOUR", 1), ("PAST_24_HOURS", 24), ("PAST_WEEK", 7 * 24)];

/// The entities that a query or an action is about.
struct StagedSelection<'c> {
    request: &'c Request<'c>,
    source: &'c str,
    area: &'c str,
    is_empty: bool,
    join: Join,
    tests: Vec<Test<'c>>,
}

impl<'c> StagedSelection<'c> {
    fn read(request: &'c Request, body: &'c Element) -> ApiResult<Self> {
        body.expect_only(&["sourceId", "stagingAreaId", "filter"])?;
        let (source, area) = (body.required_text("sourceId")?, body.required_text("stagingAreaId")?);
        let is_empty =
            request.repo.staging(request.domain(), source).areas()?.iter().all(|known| known.name != area);
        let (join, tests) = match body.single("filter")? {
            Some(filter) => (filter.join()?, tests(request, filter)?),
            None => (Join::All, Vec::new()),
        };
        Ok(Self { request, source, area, is_empty, join, tests })
    }

    fn area(&self) -> StagingArea<'c> {
        self.request.repo.staging(self.request.domain(), self.source).area(self.area)
    }

    fn list(&self, paging: &Paging) -> crosstie_hub::Result<Page<StagedView>> {
        if self.is_empty {
            return Ok(Page { items: Vec::new(), next: None });
        }
        let mut page = self.area().entities(paging)?;
        page.items.retain(|staged| self.join.holds(self.tests.iter().map(|test| test(staged))));
        Ok(page)
    }

    /// Maps each selected entity with `take`, a page at a time, so that they are not all in memory at once.
    fn each<T>(&self, take: impl Fn(&StagedView) -> T) -> ApiResult<Vec<T>> {
        Ok(Paging::through(|paging| {
            self.list(paging)
                .map(|Page { items, next }| Page { items: items.iter().map(&take).collect(), next })
        })?)
    }
}

fn tests<'t>(request: &Request, filter: &'t Element) -> ApiResult<Vec<Test<'t>>> {
    filter.expect_only(&[
        "state",
        "createDateRelative",
        "createdDate",
        "sourceEntityIds",
        "stagedEntryIds",
    ])?;
    let mut tests: Vec<Test> = Vec::new();
    let states = filter
        .all("state")
        .into_iter()
        .map(|state| read_state(state.text().unwrap_or_default()))
        .collect::<ApiResult<BTreeSet<_>>>()?;
    if !states.is_empty() {
        tests.push(Box::new(move |staged| {
            let (state, detail) = vocabulary::state_of(&staged.result);
            states.contains(&(state, detail)) || states.contains(&(state, "*"))
        }));
    }
    let span = match filter.single("createDateRelative")? {
        Some(word) => {
            let word = word.text().unwrap_or_default();
            let length = Duration::from_hours(parse_keyword("createDateRelative", word, HOURS)?);
            Some(TimeRange { from: Some(request.repo.hub().now().before(length)), to: None })
        }
        None => filter.range_in("createdDate")?,
    };
    tests.extend(
        span.map(|span| -> Test { Box::new(move |staged| span.contains(staged.staged_at.moment())) }),
    );
    let listed = |list: &str, item: &str| {
        filter.single(list).map(|list| list.map(|list| BTreeSet::from_iter(list.texts_at(item))))
    };
    if let Some(ids) = listed("sourceEntityIds", "sourceEntityId")? {
        tests.push(Box::new(move |staged| {
            staged.result.entity_id.as_deref().is_some_and(|id| ids.contains(id))
        }));
    }
    if let Some(ids) = listed("stagedEntryIds", "stagedEntryId")? {
        tests.push(Box::new(move |staged| ids.contains(staged.id.to_string().as_str())));
    }
    Ok(tests)
}

fn read_state(word: &str) -> ApiResult<(&'static str, &'static str)> {
    let (state, detail) = word.split_once('.').unwrap_or((word, "*"));
    let state = one_of("a state", state, &["COMPLETED", "QUARANTINED"])?;
    let details = if state == "COMPLETED" { vocabulary::OUTCOMES } else { vocabulary::CAUSES };
    Ok((state, one_of(&format!("what follows {state}"), detail, &[details, &["*"]].concat())?))
}

fn state_of(staged: &StagedView) -> String {
    let (state, detail) = vocabulary::state_of(&staged.result);
    format!("{state}.{detail}")
}

pub(super) fn query(request: &Request) -> ApiResult {
    let body = request.body("StagingQueryRequest")?;
    let selection = StagedSelection::read(request, &body)?;
    let mut found = PageRequest::in_body(&body)?.read_page_of_large_items(
        |paging| selection.list(paging),
        |_| true,
        |staged| staged.id.to_string(),
        |staged| staged.entity.to_string().len(),
    )?;
    if !body.flag("includeRecords", true)? {
        found.page = Page { items: Vec::new(), next: None };
    }
    let mut reply = found.into_element("StagingQueryResponse", |staged| to_element(request, staged));
    if body.flag("includeSummary", false)? {
        let mut counts: BTreeMap<_, u64> = BTreeMap::new();
        selection.each(state_of)?.into_iter().for_each(|state| *counts.entry(state).or_default() += 1);
        let counts = counts
            .iter()
            .map(|(state, count)| Element::new("entityResultSummary").set("name", state).set("count", count));
        reply = reply.with(Element::new("StagingAreaSummary").with_all(counts));
    }
    Ok(reply.into())
}

pub(super) fn one(request: &Request) -> ApiResult {
    let name = request.path_param("staged");
    let area =
        request.repo.staging(request.domain(), request.path_param("source")).area(request.path_param("area"));
    let before = name.parse().map_or(i64::MAX, |StagedId(id)| id.saturating_sub(1));
    let mut page = area.entities(&Paging { limit: Some(1), cursor: Some(before.to_string()) })?;
    let staged = page.items.pop().filter(|staged| staged.id.to_string() == name);
    Ok(to_element(request, &staged.ok_or_else(|| ApiError::missing("staged entity", name))?).into())
}

fn to_element(request: &Request, staged: &StagedView) -> Element {
    Element::new("StagedEntity")
        .set("id", staged.id)
        .set_some("sourceEntityId", staged.result.entity_id.as_ref())
        .set("createdDate", staged.staged_at.iso())
        .set("state", state_of(staged))
        .leaves("message", &staged.result.message)
        .with(request.as_sent(&staged.entity))
}

pub(super) fn commit(request: &Request) -> ApiResult {
    act(request, |area, ids| area.act_on_entities(ids, StagedAction::Commit))
}

pub(super) fn delete(request: &Request) -> ApiResult {
    act(request, |area, ids| area.act_on_entities(ids, StagedAction::Delete))
}

/// An entity's outcome depends on those before it, so the whole area is run again.
pub(super) fn resubmit(request: &Request) -> ApiResult {
    act(request, |area, ids| area.run().map(|_| ids.len()))
}

fn act(
    request: &Request,
    act: impl Fn(StagingArea, &BTreeSet<StagedId>) -> crosstie_hub::Result<usize>,
) -> ApiResult {
    let body = request.body("StagingActionRequest")?;
    request.repo.check(Need::Send { source: body.required_text("sourceId")? })?;
    let selection = StagedSelection::read(request, &body)?;
    let ids = BTreeSet::from_iter(selection.each(|staged| staged.id)?);
    let count = if ids.is_empty() { 0 } else { act(selection.area(), &ids)? };
    Ok(Element::new("MdmActionResponse").set("resultCount", count).into())
}
