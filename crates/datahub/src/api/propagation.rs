//! Sending records to one source again. It is all queued by the time that the call is answered.

use crosstie_hub::{RecordQuery, view::ResendReport};

use super::{Answer, Refusal, Reply, Request, filter, request::meaning};
use crate::{dates::HubTime, xml::Element};

pub(super) fn start(request: &Request) -> Answer {
    let body = request.body("RecordSourceUpdateRequest")?;
    body.expect_only(&["recordId", "filter"])?;
    let status = body.attribute("recordStatus").unwrap_or("ACTIVE");
    let chosen = match body.first("recordId") {
        Some(_) => RecordQuery { ids: Some(filter::record_ids(&body)?), ..RecordQuery::default() },
        None => filter::selection(request, &body)?,
    };
    let selection = RecordQuery {
        end_dated: meaning("recordStatus", status, &[("ACTIVE", false), ("END_DATED", true)])?,
        ..chosen
    };
    Ok(Reply::accepted(
        request
            .repo
            .channel(request.domain(), request.part("source"))
            .resend_all(&selection)?
            .number
            .to_string(),
    ))
}

pub(super) fn status(request: &Request) -> Answer {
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

pub(super) fn cancel(request: &Request) -> Answer {
    let number = report(request)?.number;
    Err(Refusal::invalid(format!("request {number} is complete, and can no longer be cancelled")))
}

fn report(request: &Request) -> Answer<ResendReport> {
    Ok(request
        .repo
        .channel(request.domain(), request.part("source"))
        .resend_report(request.part("request"))?)
}
