//! The lists of conflicts and of disputes, which the Waiting page shows.

use crosstie_hub::{ConflictAction, DisputeKind, view::SideView};
use maud::{Markup, html};

use super::requests;
use crate::{
    context::PageContext,
    error::{PageError, Result},
    format::source_name,
    reply::{PageResult, Reply},
    ui::{
        values::plain,
        widgets::{hidden, table},
    },
};

pub(super) fn conflicts(context: &PageContext, domain: &str, nothing: Markup) -> Result<Markup> {
    let (domain, page) =
        (context.domain(domain)?, context.repo.records(domain).conflicts(&context.paging(50))?);
    let list = || {
        table(
            &["Record", "Field", "Kept", "Replaced", "When", ""],
            html! { @for conflict in &page.items {
                @let field = conflict.field.as_ref().and_then(|name| domain.field_named(name));
                @let side = |side: &SideView| html! {
                    td { (field.map_or_else(|| plain(&side.value), |field| context.record_value(field, &side.value))) small.why { "From " (source_name(&side.source)) } }
                };
                tr data-row {
                    th scope="row" { (context.record_link(&conflict.record)) }
                    td { (conflict.field.as_deref().unwrap_or("one that has been removed")) @if let Some(message) = &conflict.message { small.why { (message) } } }
                    (side(&conflict.kept)) (side(&conflict.replaced))
                    td.when { (context.ago(&conflict.at)) }
                    td.actions { @if context.is_steward() {
                        form.row.small method="post" {
                            (context.csrf_field()) (hidden("domain", &domain.name)) (hidden("conflict", &conflict.id))
                            button name="do" value="dismiss" { "Keep" }
                            @if field.is_some_and(|field| !context.hides(field)) { button name="do" value="put_back" { "Put back the replaced" } }
                        }
                    } }
                }
            } },
        )
    };
    Ok(context.listing_at(context.page_url.clone().with("domain", &domain.name), &page, list, nothing))
}

pub(super) fn settle(context: &PageContext) -> PageResult {
    let (action, done) = match context.pressed_button() {
        "dismiss" => (ConflictAction::Dismiss, "keeps its value"),
        "put_back" => (ConflictAction::PutBack, "has the replaced value again"),
        _ => return Err(PageError::no_such_action()),
    };
    let record = context
        .repo
        .stewardship(context.form.required("domain")?)
        .settle_conflict(context.form.required("conflict")?, action)?;
    Reply::done(context.page_url.clone(), format!("{} {done}", record.id))
}

pub(super) fn disputes(context: &PageContext, domain: &str, nothing: Markup) -> Result<Markup> {
    let page = context.repo.records(domain).disputes(&context.paging(50))?;
    let list = || {
        table(
            &["Record", "Field", "Destination", "Sent", "It holds", ""],
            html! { @for dispute in &page.items {
                tr data-row {
                    th scope="row" { (context.record_link(&dispute.record)) }
                    td { (dispute.field) }
                    td { (dispute.source) small.why { (match dispute.kind {
                        DisputeKind::Altered => "It alters the value",
                        DisputeKind::Refused => "It goes back to a value that rankings refuse",
                        DisputeKind::Unsettled => "It answers every delivery with another value",
                        DisputeKind::NotTaken => "It does not take the write",
                    }) } }
                    td { (plain(&dispute.sent)) } td.differs { (plain(&dispute.kept)) }
                    td.actions { (requests::buttons(context, &dispute.record, &dispute.source, None)) }
                }
            } },
        )
    };
    Ok(context.listing_at(context.page_url.clone().with("domain", domain), &page, list, nothing))
}
