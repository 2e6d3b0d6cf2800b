//! Lists the requests that wait for a source, and those that were delivered to it.

use crosstie_hub::{
    Op, Queue,
    view::{DeliveredRequest, WaitingRequest},
};

use super::{ApiError, ApiResult, Request, paging::PageRequest, request::parse_keyword};
use crate::{dates::HubTime, xml::Element};

const RESPONSE: &str = "OutboundActivityQueryResponse";

pub(super) fn query(request: &Request) -> ApiResult {
    let body =
        if request.call.body.trim_ascii().is_empty() { Element::new("") } else { request.any_body()? };
    body.expect_only(&["queryType", "limit", "offsetToken"])?;
    let given = |name| {
        body.attribute(name).or(body.text_at(name)).map(String::from).or_else(|| request.parameter(name))
    };
    let kind = given("queryType")
        .ok_or_else(|| ApiError::invalid("there is no queryType. Give PENDING or HISTORY"))?;
    let page_request = PageRequest::of(given("limit").as_deref(), given("offsetToken").as_deref())?;
    let (repo, domain, source) = (request.repo, request.domain(), request.path_param("source"));
    let found = if parse_keyword("queryType", &kind, &[("PENDING", false), ("HISTORY", true)])? {
        page_request
            .read_page(
                |paging| repo.channel(domain, source).delivered_requests(paging),
                |_| true,
                DeliveredRequest::cursor,
            )?
            .into_element(RESPONSE, delivered)
    } else {
        // A create that awaits its link has been delivered, so it is not pending.
        let is_pending = |one: &WaitingRequest| one.state != Queue::AwaitingLink;
        page_request
            .read_page(
                |paging| repo.channel(domain, source).requests(None, paging),
                is_pending,
                |one| one.cursor.clone(),
            )?
            .into_element(RESPONSE, pending)
    };
    Ok(found.into())
}

fn item(op: Op, record: &str) -> Element {
    Element::new("Request").set("op", op.code().to_uppercase()).set("grid", record)
}

fn pending(one: &WaitingRequest) -> Element {
    item(one.op, &one.record)
        .set_some("sourceEntityId", one.entity_id.as_ref())
        .set("ts", one.changed_at.iso())
        .set("state", one.state.code().to_uppercase())
        .leaf("message", &one.message)
}

fn delivered(one: &DeliveredRequest) -> Element {
    item(one.op, &one.record)
        .set("batchId", one.delivery.serial())
        .set("deliveredDate", one.acknowledged_at.iso())
}
