//! Finding quarantine entries, and resolving them.

use crosstie_hub::{Cause, EntryAction, EntryQuery, EntryState, Join, Need, view::EntryView};
use crosstie_model::EntryId;
use serde_json::Value as Json;

use super::{
    ApiError, ApiResult, Reply, Request,
    paging::PageRequest,
    request::{one_of, parse_keyword},
};
use crate::{dates::HubTime, layout::text_of, vocabulary, xml::Element};

type Test<'t> = Box<dyn Fn(&EntryView) -> bool + 't>;

const STATES: &[(&str, EntryState)] =
    &[("ACTIVE", EntryState::Open), ("RESOLVED", EntryState::Resolved), ("ALL", EntryState::All)];

pub(super) fn query(request: &Request) -> ApiResult {
    let body = if request.call.body.is_empty() {
        Element::default()
    } else {
        request.body("QuarantineQueryRequest")?
    };
    body.expect_only(&["filter"])?;
    let (state, has_data) = (
        parse_keyword("type", body.attribute("type").unwrap_or("ACTIVE"), STATES)?,
        body.flag("includeData", true)?,
    );
    let filter = body.single("filter")?.cloned().unwrap_or_default();
    let (join, tests) = (filter.join()?, tests(request, &filter, state)?);
    let source = filter.text_at("sourceId").filter(|_| join == Join::All).map(String::from);
    let query = EntryQuery { state, source, ..EntryQuery::default() };
    let found = PageRequest::in_body(&body)?.read_page_of_large_items(
        |paging| request.repo.quarantine().list_newest_first(request.domain(), &query, paging),
        |entry| join.holds(tests.iter().map(|test| test(entry))),
        |entry| entry.id.clone(),
        |entry| entry.entity.to_string().len(),
    )?;
    Ok(found.into_element("QuarantineQueryResponse", |entry| to_element(request, entry, has_data)).into())
}

fn tests<'t>(request: &'t Request, filter: &'t Element, state: EntryState) -> ApiResult<Vec<Test<'t>>> {
    filter.expect_only(&[
        "sourceId",
        "sourceEntityId",
        "createdDate",
        "endDate",
        "cause",
        "resolution",
        "field",
    ])?;
    let mut tests: Vec<Test> = Vec::new();
    if let Some(source) = filter.text_at("sourceId") {
        let id = filter.text_at("sourceEntityId");
        tests.push(Box::new(move |entry| {
            entry.source == source && id.is_none_or(|id| entry.entity_id.as_deref() == Some(id))
        }));
    }
    if let Some(span) = filter.range_in("createdDate")? {
        tests.push(Box::new(move |entry| span.contains(entry.opened_at.moment())));
    }
    if let Some(span) = filter.range_in("endDate")? {
        tests.push(Box::new(move |entry| {
            entry.resolved_at.as_ref().is_some_and(|at| span.contains(at.moment()))
        }));
    }
    let known = |name, known| -> ApiResult<Vec<_>> {
        filter
            .texts_at(name)
            .into_iter()
            .map(|word| one_of(&format!("a {name}"), &word.replace(' ', "_"), known))
            .collect()
    };
    let (causes, resolutions) =
        (known("cause", vocabulary::CAUSES)?, known("resolution", vocabulary::RESOLUTIONS)?);
    if !causes.is_empty() {
        tests.push(Box::new(move |entry| causes.contains(&vocabulary::cause(entry.cause, entry.nuance))));
    }
    if !resolutions.is_empty() && state == EntryState::Resolved {
        tests.push(Box::new(move |entry| resolution(entry).is_some_and(|how| resolutions.contains(&how))));
    }
    for field in filter.all("field") {
        let path = &request.field(field.attribute("name").unwrap_or_default())?.path;
        let start = field.attribute("value").unwrap_or_default().to_lowercase();
        let starts =
            move |value: &Json| !value.is_null() && text_of(value).to_lowercase().starts_with(&start);
        tests.push(Box::new(move |entry| values_at(&entry.entity, path).into_iter().any(&starts)));
    }
    Ok(tests)
}

fn values_at<'j>(entity: &'j Json, path: &str) -> Vec<&'j Json> {
    let items = |value: &'j Json| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    path.split('.')
        .fold(vec![entity], |found, name| found.into_iter().flat_map(|group| items(&group[name])).collect())
}

pub(super) fn one(request: &Request) -> ApiResult {
    let entry = named(request)?;
    // DataHub's documentation calls this attribute both `sourceEntityId` and `entityId`, so both are written.
    Ok(to_element(request, &entry, request.flag("includeData", true)?)
        .set_some("entityId", entry.entity_id)
        .into())
}

/// `reply` is the root of the answer, if the action has one.
pub(super) fn act(request: &Request, action: &EntryAction, reply: Option<&str>) -> ApiResult {
    request.repo.check(Need::Steward)?;
    let entry = named(request)?;
    let done = request.repo.quarantine().act(&entry.id, action)?;
    let Some(root) = reply else { return Ok(Reply::empty(200)) };
    let (state, detail) = vocabulary::state_of(&done.result);
    let transaction = Element::new("transaction")
        .set("id", transaction_id(&entry))
        .set("updatedDate", request.repo.hub().now().iso_with_milliseconds())
        .set("state", state)
        .set("stateDetail", detail);
    Ok(Element::new(root)
        .set("resolution", vocabulary::resolution(done.resolution, entry.cause))
        .leaf("success", true)
        .with(transaction)
        .into())
}

/// The entry that the path names, by its entity or by its transaction.
fn named(request: &Request) -> ApiResult<EntryView> {
    let (repo, domain) = (request.repo, request.layout.domain);
    let Some(name) = request.optional_path_param("transaction") else {
        return Ok(repo.quarantine().open_entry_of(
            &domain.name,
            request.path_param("source"),
            request.path_param("entity"),
        )?);
    };
    let id = match name.parse::<EntryId>() {
        Ok(id) => Some(id),
        Err(_) => repo.journal().transaction(name)?.result.entry.and_then(|id| id.parse().ok()),
    };
    let id = id
        .filter(|id| id.domain() == domain.id)
        .ok_or_else(|| ApiError::missing("quarantine entry for the transaction", name))?;
    Ok(repo.quarantine().entry(&id.to_string())?)
}

/// An entry that an acknowledgement caused has no transaction, so its own ID is used as one.
fn transaction_id(entry: &EntryView) -> &str {
    entry.transaction.as_ref().unwrap_or(&entry.id)
}

fn resolution(entry: &EntryView) -> Option<&'static str> {
    entry.resolution.map(|how| vocabulary::resolution(how, entry.cause))
}

fn to_element(request: &Request, entry: &EntryView, has_data: bool) -> Element {
    let is_about_field = !matches!(entry.cause, Cause::MissingId | Cause::UnknownField | Cause::QualityRule);
    let field =
        request.layout.nodes.iter().find(|node| is_about_field && entry.field.as_ref() == Some(&node.path));
    Element::new("QuarantineEntry")
        .set("transactionId", transaction_id(entry))
        .set("sourceId", &entry.source)
        .set_some("sourceEntityId", entry.entity_id.as_ref())
        .set("createdDate", entry.opened_at.iso())
        .set_some("endDate", entry.resolved_at.as_ref().map(HubTime::iso))
        .leaf("cause", vocabulary::cause(entry.cause, entry.nuance))
        .leaf("reason", &entry.message)
        .leaves("fields", field.map(|node| &node.element))
        .leaves("matchRule", entry.rule.map(|index| index + 1))
        .leaves("resolution", resolution(entry))
        .with_all(has_data.then(|| request.as_sent(&entry.entity)))
}
