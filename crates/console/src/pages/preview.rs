//! Shows what an action on a record would change and send, before it is confirmed.

use crosstie_hub::view::{Preview, RecordView};
use crosstie_model::Domain;
use maud::{Markup, html};

use super::requests;
use crate::{
    context::PageContext,
    ui::{
        values::{payload, value_in},
        widgets::{Tone, badge, card, table, table_with_headings},
    },
};

/// Versions of a record side by side. What differs from the first is marked.
pub(super) fn side_by_side(
    context: &PageContext,
    domain: &Domain,
    columns: &[(&str, &RecordView)],
) -> Markup {
    let headings = html! { th.field scope="col" { "Field" } @for (heading, _) in columns { th scope="col" { (heading) } } };
    table_with_headings(
        headings,
        html! {
            @for field in &domain.fields {
                tr { th scope="row" { (field.name) } @for (_, record) in columns {
                    @let value = value_in(&record.fields, field);
                    @let differs = value != value_in(&columns[0].1.fields, field);
                    td.differs[differs] { (context.record_value(field, value)) @if differs { span.unseen { " (differs)" } } }
                } }
            }
            tr { th scope="row" { "Links" } @for (_, record) in columns {
                td { @for link in &record.links { (badge(Tone::Plain, html! { (link.source) " " bdi { (link.entity_id) } })) " " } }
            } }
        },
    )
}

pub(super) fn what_is_sent(context: &PageContext, preview: &Preview) -> Markup {
    card(
        "What will be sent where",
        html! {
            @if preview.requests.is_empty() { p.hint { "Nothing. No destination would be due anything." } } @else {
                (table(&["To", "Request", "Record", "Values"], html! { @for due in &preview.requests {
                    @let is_new = preview.split_off.as_ref().is_some_and(|new| new.id == due.request.record);
                    tr {
                        th scope="row" { (due.source) " " @if let Some(id) = &due.request.entity_id { bdi.id { (id) } } }
                        td { (requests::state(&due.request)) @if due.request.reason.is_some() { small.why { (context.linked_sentence(&due.request.message)) } } }
                        td { @if is_new { "The new record" } @else { (context.record_link(&due.request.record)) } }
                        td { (payload(&due.fields)) }
                    }
                } }))
            }
            @if !preview.is_whole { p.hint { "More records refer to it than a preview follows. They will be brought up to date in the same way." } }
        },
    )
}
