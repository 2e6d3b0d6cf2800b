//! The audit log: who did what, and when.

use crosstie_hub::{AuditQuery, Need, view::AuditEntryView};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    format::{humanized, utc_time},
    navigation::Section,
    reply::{PageResult, Screen},
    ui::widgets::{Tab, chips, empty, table, text_box_with_hint},
};

const MAX_SUBJECTS: usize = 5;

pub(crate) fn show(context: &PageContext) -> PageResult {
    context.repo.check(Need::Admin)?;
    let (caller, query): (_, AuditQuery) = (&context.session.caller, context.query().read()?);
    let is_of_hub = context.query().has("hub");
    let page = context.ok_or_show_error(context.console.hub.audit(
        caller,
        (!is_of_hub).then(|| context.repo.name()),
        &query,
        &context.paging(50),
    ));
    let scope = |name: &str, of_hub: bool| Tab {
        name: name.into(),
        count: None,
        url: context.page_url_with("hub", of_hub.then_some("true")),
        is_open: of_hub == is_of_hub,
    };
    let nothing = empty(
        "No such actions",
        "Each action of a steward or an admin is listed here. Widen the choice above.",
    );
    Screen::new(Section::Audit, "Audit log").lead(html! { "Newest first. It names fields, and never their values." }).with_body(html! {
        @if caller.check_reaches(None).is_ok() { (chips("Scope", [scope("This repository", false), scope("Tokens for every repository", true)])) }
        form.filters {
            @if is_of_hub { input type="hidden" name="hub" value="true"; }
            @for (label, name, example) in [("Who", "actor", "a token's name"), ("Action", "action", "merge"), ("Done to", "subject", "an ID"), ("Since", "since", "2024-05-31T10:00:00Z"), ("Until", "until", "now")] {
                (text_box_with_hint(label, name, context.query().typed(name), example))
            }
            button { "Show" }
        }
        @if let Some(page) = page { (context.listing(&page, || list(context, &page.items), nothing)) }
    })
}

fn list(context: &PageContext, entries: &[AuditEntryView]) -> Markup {
    table(
        &["When", "Who", "Action", "Done to", "Details"],
        html! { @for entry in entries {
            tr {
                td.when { (utc_time(&entry.at)) }
                td { a href=(context.page_url_with("actor", Some(&entry.actor))) { (entry.actor) } }
                td { a href=(context.page_url_with("action", Some(&entry.action))) { (humanized(&entry.action)) } @if let Some(domain) = &entry.domain { small.why { "in " (domain) } } }
                td {
                    @for (index, subject) in entry.subjects.iter().take(MAX_SUBJECTS).enumerate() { @if index > 0 { ", " } (context.linked_text(subject)) }
                    @if entry.subjects.len() > MAX_SUBJECTS { " and " (entry.subjects.len() - MAX_SUBJECTS) " more" }
                }
                td { (entry.detail.as_deref().unwrap_or_default()) }
            }
        } },
    )
}
