//! The lists of values that lost: to another source's edit, or to a destination that will not hold them.

use crosstie_hub::{ConflictAction, DisputeKind, view::SideView};
use maud::{Markup, html};

use super::requests;
use crate::{
    reply::{Reply, Result, Trouble},
    values::plain,
    visit::Visit,
    widgets::{hidden, table},
    words::source_name,
};

pub(super) fn conflicts(visit: &Visit, domain: &str, nothing: Markup) -> Result<Markup> {
    let (domain, page) = (visit.domain(domain)?, visit.repo.records(domain).conflicts(&visit.paging(50))?);
    let list = || {
        table(
            &["Record", "Field", "Kept", "Replaced", "When", ""],
            html! { @for conflict in &page.items {
                @let field = conflict.field.as_ref().and_then(|name| domain.field_named(name));
                @let side = |side: &SideView| html! {
                    td { (field.map_or_else(|| plain(&side.value), |field| visit.golden(field, &side.value))) small.why { "From " (source_name(&side.source)) } }
                };
                tr data-row {
                    th scope="row" { (visit.record_link(&conflict.record)) }
                    td { (conflict.field.as_deref().unwrap_or("one that has been removed")) @if let Some(message) = &conflict.message { small.why { (message) } } }
                    (side(&conflict.kept)) (side(&conflict.replaced))
                    td.when { (visit.ago(&conflict.at)) }
                    td.actions { @if visit.is_steward() {
                        form.row.small method="post" {
                            (visit.proof()) (hidden("domain", &domain.name)) (hidden("conflict", &conflict.id))
                            button name="do" value="dismiss" { "Keep" }
                            @if field.is_some_and(|field| !visit.hides(field)) { button name="do" value="put_back" { "Put back the replaced" } }
                        }
                    } }
                }
            } },
        )
    };
    Ok(visit.listing_at(visit.here.clone().with("domain", &domain.name), &page, list, nothing))
}

pub(super) fn settle(visit: &Visit) -> Result {
    let (action, done) = match visit.pressed() {
        "dismiss" => (ConflictAction::Dismiss, "keeps its value"),
        "put_back" => (ConflictAction::PutBack, "has the replaced value again"),
        _ => return Err(Trouble::no_such_action()),
    };
    let record = visit
        .repo
        .stewardship(visit.form.need("domain")?)
        .settle_conflict(visit.form.need("conflict")?, action)?;
    Reply::done(visit.here.clone(), format!("{} {done}", record.id))
}

pub(super) fn disputes(visit: &Visit, domain: &str, nothing: Markup) -> Result<Markup> {
    let page = visit.repo.records(domain).disputes(&visit.paging(50))?;
    let list = || {
        table(
            &["Record", "Field", "Destination", "Sent", "It holds", ""],
            html! { @for dispute in &page.items {
                tr data-row {
                    th scope="row" { (visit.record_link(&dispute.record)) }
                    td { (dispute.field) }
                    td { (dispute.source) small.why { (match dispute.kind {
                        DisputeKind::Altered => "It alters the value",
                        DisputeKind::Refused => "It goes back to a value that rankings refuse",
                        DisputeKind::Unsettled => "It answers every delivery with another value",
                        DisputeKind::NotTaken => "It does not take the write",
                    }) } }
                    td { (plain(&dispute.sent)) } td.differs { (plain(&dispute.kept)) }
                    td.actions { (requests::buttons(visit, &dispute.record, &dispute.source, None)) }
                }
            } },
        )
    };
    Ok(visit.listing_at(visit.here.clone().with("domain", domain), &page, list, nothing))
}
