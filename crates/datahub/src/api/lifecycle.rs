//! End-dating, purging and restoring records, and changing their links.

use crosstie_hub::{ErrorKind, Need, RecordAction, view::LinkView};

use super::{ApiError, ApiResult, Reply, Request, filter, records::details, request::quoted};
use crate::{FORMER_HUB, xml::Element};

pub(super) fn end_date(request: &Request) -> ApiResult {
    each(request, &RecordAction::EndDate, [request.path_param("grid")])
}

pub(super) fn purge(request: &Request) -> ApiResult {
    each(request, &RecordAction::Purge, [request.path_param("grid")])
}

pub(super) fn purge_many(request: &Request) -> ApiResult {
    let ids = filter::record_ids(&request.body("RecordPurgeRequest")?)?;
    each(request, &RecordAction::Purge, ids.iter().map(String::as_str))
}

pub(super) fn end_date_many(request: &Request) -> ApiResult {
    let body = request.body("RecordEndDateRequest")?;
    if body.first("recordId").is_some() || body.first("filter").is_none() {
        return each(request, &RecordAction::EndDate, filter::record_ids(&body)?.iter().map(String::as_str));
    }
    let selection = filter::selection(request, &body)?;
    if !selection.is_narrowed() {
        return Err(body.refuse("has a filter with no criteria, which would end-date every record. Give it some, or give <recordId>"));
    }
    request.repo.stewardship(request.domain()).end_date_all(&selection)?;
    Ok(Reply::empty(202))
}

/// Acts on each record. One that the action does not apply to gets a failed `<result>`, and does not fail the
/// call.
fn each<'i>(request: &Request, action: &RecordAction, ids: impl IntoIterator<Item = &'i str>) -> ApiResult {
    let mut reply = Element::new(if *action == RecordAction::Purge {
        "RecordPurgeResponse"
    } else {
        "RecordEndDateResponse"
    });
    for id in ids {
        let failure = match request.repo.stewardship(request.domain()).act(id, action, None) {
            Ok(_) => None,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Conflict | ErrorKind::Invalid) =>
            {
                Some(error)
            }
            Err(error) => return Err(error.into()),
        };
        reply = reply.with(
            Element::new("result")
                .leaf("recordId", id)
                .leaf("success", failure.is_none())
                .leaves("message", failure),
        );
    }
    Ok(reply.into())
}

pub(super) fn restore(request: &Request) -> ApiResult {
    request.repo.check(Need::Steward)?;
    let record = request
        .repo
        .records(request.domain())
        .linked(request.path_param("source"), request.path_param("entity"))?;
    request.repo.stewardship(request.domain()).act(&record.id, &RecordAction::Restore, None)?;
    Ok(Reply::empty(200))
}

pub(super) fn unlink(request: &Request) -> ApiResult {
    request.repo.check(Need::Steward)?;
    let (source, record, named) =
        (request.source()?, details(request, request.path_param("grid"))?, request.parameter("entityId"));
    let forbidden = |cause: &str| Err(ApiError::Plain(403, format!("{} {cause}", quoted(&source.name))));
    if !source.contributes {
        return forbidden("does not contribute, and is linked to every record");
    }
    let contributes =
        |name: &str| request.layout.domain.source_named(name).is_some_and(|source| source.contributes);
    let (chosen, others): (Vec<_>, Vec<_>) = (record.links.iter().filter(|link| contributes(&link.source)))
        .partition(|link| {
            link.source == source.name.as_str() && named.as_ref().is_none_or(|id| *id == link.entity_id)
        });
    if chosen.is_empty() {
        return Err(ApiError::Plain(
            404,
            format!(
                "{} has no such link to record {}. Its /meta lists them",
                quoted(&source.name),
                record.id
            ),
        ));
    }
    if others.iter().all(|link| link.source == FORMER_HUB) {
        return forbidden("has the record's only contributing link. End-date the record instead");
    }
    for link in chosen {
        let link = LinkView { source: link.source.clone(), entity_id: link.entity_id.clone() };
        request.repo.stewardship(request.domain()).act(&record.id, &RecordAction::Unlink(link), None)?;
    }
    Ok(Reply::empty(200))
}

pub(super) fn swap(request: &Request) -> ApiResult {
    let intake = request.repo.intake(request.domain(), request.path_param("source"));
    intake.swap_entity_id(request.path_param("entity"), request.path_param("new"))?;
    Ok(Reply::empty(200))
}
