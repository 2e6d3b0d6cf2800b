//! Sending batches, and learning what became of them.

use crosstie_hub::{
    JournalQuery, Submission,
    view::{BatchState, BatchSummary, BatchView, ResultView},
};
use crosstie_model::RawEntity;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{ApiError, ApiResult, Reply, Request, paging::PageRequest, request::one_of};
use crate::{
    dates::HubTime,
    entity::read_entity,
    vocabulary,
    xml::{Document, Element},
};

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const STATES: &[&str] = &[
    "CREATED",
    "PARSING",
    "PARSED",
    "ENRICHING",
    "ENRICHED",
    "PROCESSING",
    "COMPLETED",
    "COMPLETED_ERRORS",
    "ERRORED",
    "CANCELED",
];

/// Reads the source and the entities from a `<batch>`. `may_send` is checked first, so that a caller without
/// the right costs no parsing.
pub(super) fn read(
    request: &Request,
    may_send: impl Fn(&str) -> crosstie_hub::Result<()>,
) -> ApiResult<(String, Vec<RawEntity>)> {
    let (document, limits) = (Document::decode(request.call.body)?, request.repo.hub().limits());
    let (batch, elements) = document.open(limits)?;
    batch.expect_root("batch")?;
    let source = batch.attribute("src").ok_or_else(|| batch.refuse("has no src. Name the source in it"))?;
    may_send(source)?;
    let mut values = 0;
    let entities = elements.enumerate().map(|(earlier, element)| {
        let (element, expected) = (element?, &request.layout.element);
        let over = |what: &str, limit: &str, allowed: usize, remedy: &str| {
            let line = element.line;
            ApiError::Plain(
                413,
                format!("line {line}: {what} is over the limit {limit} ({allowed}). {remedy}"),
            )
        };
        if earlier == limits.body_entities {
            return Err(over("the body", "body_entities", limits.body_entities, "Send smaller batches"));
        }
        if element.name != *expected {
            return Err(
                element.refuse(&format!("is an entity of unknown type. This universe takes <{expected}>"))
            );
        }
        let entity = read_entity(&request.layout, &element);
        values += entity.values();
        if values > limits.body_values {
            return Err(over("the body", "body_values", limits.body_values, "Send smaller batches"));
        }
        if entity.id().is_some_and(|id| id.len() > limits.id_bytes) {
            return Err(over("the id", "id_bytes", limits.id_bytes, "Shorten it, or raise the limit"));
        }
        Ok(entity)
    });
    Ok((source.into(), entities.collect::<ApiResult<_>>()?))
}

pub(super) fn submit(request: &Request) -> ApiResult {
    let (repo, domain) = (request.repo, request.domain());
    let (is_awaited, has_entities) = (!request.flag("async", true)?, request.flag("returnEntities", false)?);
    let (source, entities) = read(request, |source| repo.check_may_send(source))?;
    let submission = Submission { entities, idempotency_key: None, is_awaited };
    let mut batch = match request.optional_path_param("area") {
        Some(area) => repo.staging(domain, &source).area(area).add(submission)?,
        None => repo.intake(domain, &source).submit(submission)?,
    };
    if is_awaited && batch.summary.state != BatchState::Done {
        // If the wait fails, report the batch as accepted. It is stored, and an error would make its sender
        // think that it is not.
        batch = repo
            .intake(domain, &source)
            .finish_queue()
            .and_then(|_| repo.journal().batch(&batch.summary.id))
            .unwrap_or(batch);
    }
    let universe = utf8_percent_encode(request.layout.domain.universe_id(), IN_PATH);
    let url = format!("{}/universes/{universe}/records/updates/{}", request.call.base, batch.summary.id);
    let reply = match is_awaited && has_entities && batch.summary.state == BatchState::Done {
        true => batch_details(request, &batch, true).into(),
        false => Reply::accepted(url.clone()),
    };
    Ok(reply.with("location", url))
}

pub(super) fn status(request: &Request) -> ApiResult {
    let batch = request.repo.journal().batch(request.path_param("batch"))?;
    if batch.summary.domain != request.domain() {
        return Err(ApiError::missing("batch", request.path_param("batch")));
    }
    Ok(batch_details(request, &batch, request.flag("includeEntities", false)?).into())
}

pub(super) fn history(request: &Request) -> ApiResult {
    let query = request.body("BatchHistoryQuery")?;
    query.expect_only(&["sourceId", "fromDate", "toDate", "state"])?;
    let span = query.span("fromDate", "toDate")?;
    let states = query
        .texts_at("state")
        .into_iter()
        .map(|state| one_of("a state", state, STATES))
        .collect::<ApiResult<Vec<_>>>()?;
    let journal = journal(request, &query, span.from);
    let found = PageRequest::in_body(&query)?.read_page(
        |paging| request.repo.journal().batches(&journal, paging),
        |batch| {
            span.contains(batch.received_at.moment()) && (states.is_empty() || states.contains(&state(batch)))
        },
        |batch| batch.id.clone(),
    )?;
    let brief = |batch: &BatchSummary| {
        batch_element(batch)
            .leaf("state", state(batch))
            .leaf("createdAt", batch.received_at.iso())
            .leaves("endedAt", ended(batch))
    };
    Ok(found.into_element("BatchHistoryResponse", brief).into())
}

/// This universe's batches, of the source that the query names if it names one.
pub(super) fn journal(request: &Request, query: &Element, since: Option<impl HubTime>) -> JournalQuery {
    JournalQuery {
        domain: Some(request.domain().into()),
        source: query.text_at("sourceId").map(String::from),
        since: since.map(|time| time.iso()),
        ..JournalQuery::default()
    }
}

pub(super) fn cancel(request: &Request) -> ApiResult {
    request.repo.intake(request.domain(), request.path_param("source")).cancel_batches()?;
    Ok(Reply::empty(202))
}

fn state(batch: &BatchSummary) -> &'static str {
    match batch.state {
        BatchState::Queued => "PARSED",
        BatchState::Processing => "PROCESSING",
        BatchState::Done => "COMPLETED",
        BatchState::Cancelled => "CANCELED",
    }
}

fn ended(batch: &BatchSummary) -> Option<String> {
    batch.finished_at.as_ref().map(HubTime::iso)
}

fn batch_element(batch: &BatchSummary) -> Element {
    Element::new("batch").leaf("batchId", &batch.id).leaf("source", &batch.source)
}

/// DataHub reports phases of parsing and enriching, which the hub lacks. They are shown as ending when the
/// batch arrived.
fn batch_details(
    request: &Request,
    BatchView { summary: batch, results }: &BatchView,
    has_entities: bool,
) -> Element {
    let (received, ended) = (batch.received_at.iso(), ended(batch));
    let updated = ended.as_ref().unwrap_or(&received);
    let is_started = matches!(batch.state, BatchState::Processing | BatchState::Done);
    let phases = &["parseStart", "parseEnd", "enrichStart", "enrichEnd", "incorporateStart"]
        [..if is_started { 5 } else { 2 }];
    let count = |words: &[&str]| {
        results
            .iter()
            .map(vocabulary::state_of)
            .filter(|(state, detail)| words.contains(state) || words.contains(detail))
            .count()
    };
    let entity = |(result, number): (&ResultView, u32)| {
        let (state, detail) = vocabulary::state_of(result);
        Element::new("entity")
            .set("id", number)
            .leaf("createdAt", &received)
            .leaf("updatedAt", updated)
            .leaf("state", state)
            .leaf("stateDetail", detail)
            .leaves("message", message(request, result))
            .leaves("sourceEntityId", &result.entity_id)
            .leaves("recordId", &result.record)
            .leaves("transactionId", &result.transaction)
    };
    batch_element(batch)
        .leaf("createdByType", if batch.staging.is_some() { "STAGING" } else { "API" })
        .leaf("state", state(batch))
        .leaf("createdAt", &received)
        .leaf("updatedAt", updated)
        .with_all(phases.iter().map(|phase| Element::holding(phase, &received)))
        .leaves("incorporateEnd", ended.as_ref().filter(|_| is_started))
        .leaves("endedAt", &ended)
        .leaf("entityCount", batch.entities)
        .leaf("quarantinedCount", count(&["QUARANTINED"]))
        .leaf("createdCount", count(&["CREATED"]))
        .leaf("deletedCount", count(&["DELETED"]))
        .leaf("updatedCount", count(&["UPDATED", "LINKED_WITH_UPDATE"]))
        .with_all(
            has_entities.then(|| Element::new("entities").with_all(results.iter().zip(1..).map(entity))),
        )
}

/// Why an entity was quarantined. If the entry has been pruned or the caller may not read it, this is only
/// the cause's code.
pub(super) fn message(request: &Request, result: &ResultView) -> Option<String> {
    let of_entry = || request.repo.quarantine().entry(result.entry.as_ref()?).ok().map(|entry| entry.message);
    result.cause.map(|cause| result.message.clone().or_else(of_entry).unwrap_or_else(|| cause.to_string()))
}
