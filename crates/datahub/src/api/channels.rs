//! The calls by which a source fetches its updates and acknowledges them.

use crosstie_hub::{
    Acknowledgement, Need, Op, SourceState,
    view::{DeliveryView, RequestView},
};
use crosstie_model::{Channel, ChannelFormat, DeliveryId, Source};

use super::{ApiError, ApiResult, Reply, Request, paging::PageRequest, request::quoted};
use crate::{
    dates::HubTime,
    entity::{Empties, Writer},
    xml::Element,
};

/// First acknowledges the delivery that the path names, if it names one.
pub(super) fn fetch(request: &Request) -> ApiResult {
    let ((source, channel), limit) = (channel(request)?, PageRequest::in_query(request)?.limit);
    request
        .optional_path_param("update")
        .map(|update| acknowledge_once(request, source, update))
        .transpose()?;
    let DeliveryView { delivery, requests } =
        request.repo.channel(request.domain(), &source.name).fetch(limit)?;
    let Some(id) = delivery.and_then(|id| id.parse::<DeliveryId>().ok()) else {
        return Ok(Reply::empty(204));
    };
    let item = |RequestView { op, record, entity_id, fields, changed_at, last_fields, .. }: &RequestView| {
        let (fields, empties) = match op {
            Op::Create => (fields, Empties::LeftOut),
            Op::Delete => (last_fields, Empties::LeftOut),
            Op::Update | Op::Restore => (fields, Empties::Written),
        };
        Writer::new(&request.layout, empties)
            .entity(Some(entity_id.as_deref().unwrap_or_default()), fields)
            .set("op", op.code().to_uppercase())
            .set("grid", record)
            .set("ts", changed_at.month_first())
            .set_some("enddate", (*op == Op::Delete).then(|| changed_at.month_first()))
    };
    let batch =
        Element::new("batch").set("id", id.serial()).set("fmt", format_of(channel)).set("src", &source.name);
    Ok(batch.with_all(requests.iter().map(item)).into())
}

pub(super) fn acknowledge(request: &Request) -> ApiResult {
    acknowledge_once(request, channel(request)?.0, request.path_param("update")).map(|()| Reply::empty(200))
}

pub(super) fn format_of(channel: &Channel) -> &'static str {
    if channel.format == ChannelFormat::Full { "FULL" } else { "DIFF" }
}

fn channel<'r>(request: &Request<'r>) -> ApiResult<(&'r Source, &'r Channel)> {
    request.repo.check(Need::Receive { source: request.path_param("source") })?;
    let source = request.source()?;
    let channel =
        source.channel.as_ref().ok_or_else(|| crosstie_hub::Error::NoChannel(source.name.clone()))?;
    // A source has only one channel here. DataHub's model file does not say which UUID that had, so any UUID
    // is accepted.
    let is_uuid = |id: &str| id.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    if let Some(other) =
        request.optional_path_param("channel").filter(|&id| id != source.name.as_str() && !is_uuid(id))
    {
        return Err(ApiError::missing("channel", other));
    }
    match request.repo.intake(request.domain(), &source.name).state()? {
        SourceState::Active => Ok((source, channel)),
        state => Err(ApiError::invalid(format!(
            "the channel is not STRAPPED, since {} is {state}. Make it active",
            quoted(&source.name)
        ))),
    }
}

/// DataHub's clients know a delivery only by its number, so the domain's prefix is put back to make its ID.
fn acknowledge_once(request: &Request, source: &Source, number: &str) -> ApiResult<()> {
    let floor = DeliveryId::floor(request.layout.domain.id).to_string();
    let acknowledgement =
        Acknowledgement { delivery: format!("{}{number}", floor.trim_end_matches('0')), results: Vec::new() };
    match request.repo.channel(request.domain(), &source.name).acknowledge(acknowledgement)? {
        true => Ok(()),
        false => Err(ApiError::invalid(format!(
            "update {number} has already been acknowledged. Fetch the next without an ID"
        ))),
    }
}
