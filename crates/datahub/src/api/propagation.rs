//! Sends records to one source again. DataHub does that in the background, but here it is complete when the
//! call returns.

use crosstie_hub::{RecordQuery, view::ResendReport};

use super::{ApiError, ApiResult, Reply, Request, filter, request::parse_keyword};
use crate::{dates::HubTime, xml::Element};

pub(super) fn start(request: &Request) -> ApiResult {
    let body = request.body("RecordSourceUpdateRequest")?;
    body.expect_only(&["recordId", "filter"])?;
    let status = body.attribute("recordStatus").unwrap_or("ACTIVE");
    let chosen = match body.first("recordId") {
        Some(_) => RecordQuery { ids: Some(filter::record_ids(&body)?), ..RecordQuery::default() },
        None => filter::selection(request, &body)?,
    };
    let selection = RecordQuery {
        end_dated: parse_keyword("recordStatus", status, &[("ACTIVE", false), ("END_DATED", true)])?,
        ..chosen
    };
    let channel = request.repo.channel(request.domain(), request.path_param("source"));
    Ok(Reply::accepted(channel.resend_all(&selection)?.number.to_string()))
}

pub(super) fn status(request: &Request) -> ApiResult {
    let ResendReport { started_at, ended_at, records, refused, refused_records, .. } = report(request)?;
    Ok(Element::new("ChannelUpdatesStatus")
        .set("totalCount", records)
        .set("successCount", records - refused)
        .set("errorCount", refused)
        .leaf("startDate", started_at.iso())
        .leaf("endDate", ended_at.iso())
        .leaf("status", if refused == 0 { "COMPLETED" } else { "COMPLETED_WITH_ERRORS" })
        .with_all((refused > 0).then(|| Element::new("erroredUpdates").leaves("recordId", refused_records)))
        .into())
}

pub(super) fn cancel(request: &Request) -> ApiResult {
    let number = report(request)?.number;
    Err(ApiError::invalid(format!("request {number} is complete, and can no longer be cancelled")))
}

fn report(request: &Request) -> ApiResult<ResendReport> {
    let channel = request.repo.channel(request.domain(), request.path_param("source"));
    Ok(channel.resend_report(request.path_param("request"))?)
}
