//! A record's versions, newest first, each with what it changed.

use crosstie_hub::{
    Paging,
    view::{JsonFields, RecordView, VersionView},
};
use crosstie_model::{Domain, TransactionId};
use maud::{Markup, html};

use crate::{context::PageContext, error::Result, format::source_name};

const SHOWN: u32 = 10;

/// Reads the versions oldest first, with one more than is shown, so that the oldest shown has one to be
/// compared with.
pub(super) fn read(context: &PageContext, domain: &Domain, record: &RecordView) -> Result<Vec<VersionView>> {
    let newest: u32 =
        context.query().parsed("until")?.unwrap_or(record.version).clamp(1, record.version.max(1));
    let after = newest.saturating_sub(SHOWN + 1);
    let paging =
        Paging { limit: Some((newest - after) as usize), cursor: (after > 0).then(|| after.to_string()) };
    Ok(context.repo.records(&domain.name).history(&record.id, &paging)?.items)
}

pub(super) fn draw(
    context: &PageContext,
    domain: &Domain,
    record: &RecordView,
    versions: &[VersionView],
) -> Markup {
    let (page, nothing) = (context.url(&["record", &record.id]), JsonFields::new());
    let earlier = versions.first().filter(|_| versions.len() > SHOWN as usize);
    html! {
        ol.timeline { @for (index, version) in versions.iter().enumerate().rev().take(SHOWN as usize) {
            @let before = versions[..index].last();
            @let batch = version.transaction.as_ref().and_then(|id| id.parse::<TransactionId>().ok()).map(|id| id.batch.to_string());
            li {
                p {
                    a href=(page.clone().with("as_of", &version.at)) { b { "Version " (version.version) } } " "
                    (match (before.map(|before| before.end_dated), version.end_dated) {
                        (None, _) => "created",
                        (Some(false), true) => "end-dated",
                        (Some(true), false) => "restored",
                        _ => "changed",
                    })
                    " by " (version.source.as_deref().map_or("the hub", source_name)) " "
                    small { (context.ago(&version.at)) @if let Some(batch) = batch { " · " a href=(context.url(&["batches", &batch])) { "batch" } } }
                }
                (context.differences(domain, before.map_or(&nothing, |before| &before.fields), &version.fields).unwrap_or_default())
            }
        } }
        @if earlier.is_some() || context.query().has("until") {
            nav.pager aria-label="Versions" {
                @if context.query().has("until") { a.button href=(page) { "Latest versions" } }
                @if let Some(earlier) = earlier { a.button href=(page.clone().with("until", earlier.version)) { "Earlier versions" } }
            }
        }
    }
}
