//! The entities in a staging area. An area needs no making, so one that was never used is merely empty.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crosstie_hub::{Join, Need, Page, Paging, StagedAction, StagedId, TimeRange, view::StagedView};

use super::{
    Answer, Refusal, Request,
    paging::Asked,
    request::{meaning, one_of},
};
use crate::{dates::HubTime, words, xml::Element};

type Test<'t> = Box<dyn Fn(&StagedView) -> bool + 't>;

const HOURS: &[(&str, u64)] = &[("PAST_HOUR", 1), ("PAST_24_HOURS", 24), ("PAST_WEEK", 7 * 24)];

/// The entities that a query or an action is about.
struct Choice<'c> {
    request: &'c Request<'c>,
    /// The domain, the source and the area.
    area: (&'c str, &'c str, &'c str),
    is_empty: bool,
    join: Join,
    tests: Vec<Test<'c>>,
}

impl<'c> Choice<'c> {
    fn read(request: &'c Request, body: &'c Element) -> Answer<Self> {
        body.expect_only(&["sourceId", "stagingAreaId", "filter"])?;
        let area @ (domain, source, name) =
            (request.domain(), body.need("sourceId")?, body.need("stagingAreaId")?);
        let is_empty = request.repo.staging(domain, source).areas()?.iter().all(|area| area.name != name);
        let (join, tests) = match body.single("filter")? {
            Some(filter) => (filter.join()?, tests(request, filter)?),
            None => (Join::All, Vec::new()),
        };
        Ok(Self { request, area, is_empty, join, tests })
    }

    fn list(&self, paging: &Paging) -> crosstie_hub::Result<Page<StagedView>> {
        if self.is_empty {
            return Ok(Page { items: Vec::new(), next: None });
        }
        let mut page =
            self.request.repo.staging(self.area.0, self.area.1).area(self.area.2).entities(paging)?;
        page.items.retain(|staged| self.join.holds(self.tests.iter().map(|test| test(staged))));
        Ok(page)
    }

    /// This much of each, so that the entities are not all held at once.
    fn each<T>(&self, take: impl Fn(&StagedView) -> T) -> Answer<Vec<T>> {
        Ok(Paging::through(|paging| {
            self.list(paging)
                .map(|Page { items, next }| Page { items: items.iter().map(&take).collect(), next })
        })?)
    }
}

fn tests<'t>(request: &Request, filter: &'t Element) -> Answer<Vec<Test<'t>>> {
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
        .collect::<Answer<BTreeSet<_>>>()?;
    if !states.is_empty() {
        tests.push(Box::new(move |staged| {
            let (state, detail) = words::state_of(&staged.result);
            states.contains(&(state, detail)) || states.contains(&(state, "*"))
        }));
    }
    let span = match filter.single("createDateRelative")? {
        Some(word) => {
            let word = word.text().unwrap_or_default();
            let length = Duration::from_hours(meaning("createDateRelative", word, HOURS)?);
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

fn read_state(word: &str) -> Answer<(&'static str, &'static str)> {
    let (state, detail) = word.split_once('.').unwrap_or((word, "*"));
    let state = one_of("a state", state, &["COMPLETED", "QUARANTINED"])?;
    let details = if state == "COMPLETED" { words::OUTCOMES } else { words::CAUSES };
    Ok((state, one_of(&format!("what follows {state}"), detail, &[details, &["*"]].concat())?))
}

fn state_of(staged: &StagedView) -> String {
    let (state, detail) = words::state_of(&staged.result);
    format!("{state}.{detail}")
}

pub(super) fn query(request: &Request) -> Answer {
    let body = request.body("StagingQueryRequest")?;
    let choice = Choice::read(request, &body)?;
    let mut found = Asked::in_body(&body)?.gather_large(
        |paging| choice.list(paging),
        |_| true,
        |staged| staged.id.to_string(),
        |staged| staged.entity.to_string().len(),
    )?;
    if !body.flag("includeRecords", true)? {
        found.page = Page { items: Vec::new(), next: None };
    }
    let mut reply = found.written("StagingQueryResponse", |staged| written(request, staged));
    if body.flag("includeSummary", false)? {
        let mut counts: BTreeMap<_, u64> = BTreeMap::new();
        choice.each(state_of)?.into_iter().for_each(|state| *counts.entry(state).or_default() += 1);
        let counts = counts
            .iter()
            .map(|(state, count)| Element::new("entityResultSummary").set("name", state).set("count", count));
        reply = reply.with(Element::new("StagingAreaSummary").with_all(counts));
    }
    Ok(reply.into())
}

pub(super) fn one(request: &Request) -> Answer {
    let (name, area) =
        (request.part("staged"), (request.domain(), request.part("source"), request.part("area")));
    let before = name.parse().map_or(i64::MAX, |StagedId(id)| id.saturating_sub(1));
    let mut page = request
        .repo
        .staging(area.0, area.1)
        .area(area.2)
        .entities(&Paging { limit: Some(1), cursor: Some(before.to_string()) })?;
    let staged = page.items.pop().filter(|staged| staged.id.to_string() == name);
    Ok(written(request, &staged.ok_or_else(|| Refusal::missing("staged entity", name))?).into())
}

fn written(request: &Request, staged: &StagedView) -> Element {
    Element::new("StagedEntity")
        .set("id", staged.id)
        .set_some("sourceEntityId", staged.result.entity_id.as_ref())
        .set("createdDate", staged.staged_at.iso())
        .set("state", state_of(staged))
        .leaves("message", &staged.result.message)
        .with(request.as_sent(&staged.entity))
}

pub(super) fn commit(request: &Request) -> Answer {
    act(request, |area, ids| {
        request.repo.staging(area.0, area.1).area(area.2).act_on_entities(ids, StagedAction::Commit)
    })
}

pub(super) fn delete(request: &Request) -> Answer {
    act(request, |area, ids| {
        request.repo.staging(area.0, area.1).area(area.2).act_on_entities(ids, StagedAction::Delete)
    })
}

/// An entity's outcome depends on those before it, so the whole area is run again.
pub(super) fn resubmit(request: &Request) -> Answer {
    act(request, |(domain, source, area), ids| {
        request.repo.staging(domain, source).area(area).run().map(|_| ids.len())
    })
}

fn act(
    request: &Request,
    act: impl Fn((&str, &str, &str), &BTreeSet<StagedId>) -> crosstie_hub::Result<usize>,
) -> Answer {
    let body = request.body("StagingActionRequest")?;
    request.repo.check(Need::Send { source: body.need("sourceId")? })?;
    let choice = Choice::read(request, &body)?;
    let ids = BTreeSet::from_iter(choice.each(|staged| staged.id)?);
    let count = if ids.is_empty() { 0 } else { act(choice.area, &ids)? };
    Ok(Element::new("MdmActionResponse").set("resultCount", count).into())
}
