//! The transaction query, which follows each entity through the hub.

use crosstie_hub::{
    Outcome, Resolution, TimeRange,
    view::{EventView, TransactionView},
};

use super::{ApiResult, Request, batches, paging::PageRequest};
use crate::{dates::HubTime, vocabulary, xml::Element};

pub(super) fn query(request: &Request) -> ApiResult {
    let query = request.body("TransactionQueryRequest")?;
    query.expect_only(&[
        "sourceId",
        "sourceEntityId",
        "startFromDate",
        "startToDate",
        "endFromDate",
        "endToDate",
    ])?;
    let (started, ended) =
        (query.span("startFromDate", "startToDate")?, query.span("endFromDate", "endToDate")?);
    let (entity, has_events) = (query.text_at("sourceEntityId"), query.flag("includeEvents", false)?);
    let is_in = |span: TimeRange, time: Option<&String>| {
        span == TimeRange::default() || time.is_some_and(|at| span.contains(at.moment()))
    };
    let journal = batches::journal(request, &query, started.from);
    let found = PageRequest::in_body(&query)?.read_page(
        |paging| request.repo.journal().transactions_oldest_first(&journal, paging),
        |one| {
            entity.is_none_or(|id| one.result.entity_id.as_deref() == Some(id))
                && is_in(started, start(one))
                && is_in(ended, end(one))
        },
        |one| one.id.clone(),
    )?;
    Ok(found.into_element("TransactionQueryResponse", |one| to_element(request, one, has_events)).into())
}

fn start(transaction: &TransactionView) -> Option<&String> {
    transaction.events.first().map(|event| &event.at)
}

fn end(transaction: &TransactionView) -> Option<&String> {
    transaction
        .events
        .last()
        .filter(|event| event.outcome != Some(Outcome::Quarantined))
        .map(|event| &event.at)
}

fn to_element(request: &Request, transaction: &TransactionView, has_events: bool) -> Element {
    let (state, detail) = vocabulary::state_of(&transaction.result);
    let (state, detail) = match transaction.events.last().and_then(|event| event.resolution) {
        Some(Resolution::Deleted) => ("DELETED", detail),
        Some(_) => ("COMPLETED", "NOOP"),
        None => (state, detail),
    };
    Element::new("Transaction")
        .set("id", &transaction.id)
        .set("sourceId", &transaction.source)
        .set_some("sourceEntityId", transaction.result.entity_id.as_ref())
        .set_some("startDate", start(transaction).map(HubTime::iso))
        .set_some("endDate", end(transaction).map(HubTime::iso))
        .set("state", state)
        .set("stateDetail", detail)
        .with_all(if has_events { events(request, transaction) } else { Vec::new() })
}

fn events(request: &Request, transaction @ TransactionView { result, .. }: &TransactionView) -> Vec<Element> {
    let event = |kind, at: &String, first: &str, second: Option<String>| {
        Element::new("event")
            .set("eventType", kind)
            .set("eventDate", at.iso())
            .leaf("data1", first)
            .leaves("data2", second)
    };
    let later = |EventView { at, outcome, cause, resolution, nuance }: &EventView| match outcome
        .map(|outcome| vocabulary::state(outcome, *cause, *nuance))
    {
        Some(("QUARANTINED", detail)) => event(
            "QUARANTINE",
            at,
            detail,
            batches::message(request, result).filter(|_| result.cause == *cause),
        ),
        Some((_, detail)) => event("COMPLETE", at, detail, result.record.clone()),
        None if *resolution == Some(Resolution::Deleted) => event("DELETE", at, "USER_IGNORE", None),
        None => event("COMPLETE", at, "NOOP", None),
    };
    let submitted =
        start(transaction).map(|at| event("SUBMIT", at, &transaction.source, result.entity_id.clone()));
    // When an entry closes because its entity was tried again, the next event has the outcome, so the closing
    // itself is not listed.
    let is_told = |event: &&EventView| {
        !matches!(event.resolution, Some(Resolution::Approved | Resolution::Resubmitted))
    };
    submitted.into_iter().chain(transaction.events.iter().filter(is_told).map(later)).collect()
}
