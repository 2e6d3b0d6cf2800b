//! The `match` call, which previews the records that entities would match without storing anything.

use crosstie_hub::{
    Cause, Likeness, Need,
    view::{MatchHitView, MatchPreviewView},
};
use crosstie_model::{RawEntity, Similarity};

use super::{ApiError, ApiResult, Request, batches, request::quoted};
use crate::{vocabulary, xml::Element};

/// With this many matches or more, DataHub lists none unless it is asked for a sample.
const TOO_MANY: usize = 10;

pub(super) fn preview(request: &Request) -> ApiResult {
    let (repo, domain) = (request.repo, request.domain());
    let sample = request.parameter("ambiguousMatchSampleSize").map_or(Ok(0), |size| {
        size.parse().map_err(|_| {
            ApiError::invalid(format!("ambiguousMatchSampleSize is {}. Give a number", quoted(&size)))
        })
    })?;
    let (source, entities) = batches::read(request, |_| repo.check(Need::Read { domain }))?;
    if entities.is_empty() {
        return Err(ApiError::invalid("the batch has no entity to match. Put one in it"));
    }
    let results = entities.iter().zip(repo.matching(domain).preview(&source, &entities)?);
    let results = results.map(|(entity, prospect)| result(request, entity, &prospect, sample));
    Ok(Element::new("MatchEntitiesResponse").with_all(results).into())
}

fn result(request: &Request, entity: &RawEntity, prospect: &MatchPreviewView, sample: usize) -> Element {
    let (status, message, listed) = match &prospect.problem {
        _ if prospect.is_linked => ("ALREADY_LINKED", None, 1),
        Some((Cause::MatchReferenceUnknown, message)) => ("MATCH_REFERENCE_FAILURE", Some(message), 0),
        Some((_, message)) if prospect.hits.is_empty() => ("FAILED_TO_RUN", Some(message), 0),
        _ if prospect.hits.len() >= TOO_MANY => ("TOO_MANY_MATCHES", None, sample),
        _ => ("SUCCESS", None, TOO_MANY),
    };
    let hit = |MatchHitView { record, is_taken, likenesses }: &MatchHitView| {
        Element::new(if *is_taken { "duplicate" } else { "match" })
            .with(request.writer().entity(Some(&record.id), &record.fields))
            .with_all(likenesses.iter().map(|likeness| details(request, likeness)))
    };
    Element::new("MatchResult")
        .set("status", status)
        .set_some("matchRule", prospect.rule.as_ref())
        .with(request.as_sent(&entity.to_json()))
        .leaves("message", message)
        .with_all(prospect.hits.iter().take(listed).map(hit))
}

fn details(request: &Request, likeness: &Likeness) -> Element {
    let field = request.layout.domain.field(likeness.field.field).map(|field| &field.name);
    // DataHub scores soundex from 0 to 4, by how many characters of the two codes agree.
    let scale = if likeness.method == Similarity::Soundex { 4.0 } else { 1.0 };
    Element::new("fuzzyMatchDetails")
        .leaves("field", likeness.field.members.last().or(field))
        .leaf("first", likeness.entity.to_uppercase())
        .leaf("second", likeness.record.to_uppercase())
        .leaf("method", vocabulary::method(likeness.method))
        .leaf("matchStrength", format!("{:?}", (likeness.score * scale * 1e6).round() / 1e6))
        .leaf("threshold", format!("{:?}", likeness.at_least * scale))
}
