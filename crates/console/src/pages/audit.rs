//! Who did what, and when.

use crosstie_hub::{AuditQuery, Need, view::AuditEntryView};
use maud::{Markup, html};

use crate::{
    frame::Section,
    reply::Result,
    visit::Visit,
    widgets::{Tab, chips, empty, hinted_box, table},
    words::{clock, spoken},
};

const MOST_SUBJECTS: usize = 5;

pub(crate) fn show(visit: &Visit) -> Result {
    visit.repo.check(Need::Admin)?;
    let (caller, query): (_, AuditQuery) = (&visit.session.caller, visit.query().read()?);
    let is_of_hub = visit.query().has("hub");
    let page = visit.tolerate(visit.console.hub.audit(
        caller,
        (!is_of_hub).then(|| visit.repo.name()),
        &query,
        &visit.paging(50),
    ));
    let scope = |name: &str, of_hub: bool| Tab {
        name: name.into(),
        count: None,
        url: visit.here_with("hub", of_hub.then_some("true")),
        is_open: of_hub == is_of_hub,
    };
    let nothing = empty(
        "No such actions",
        "Each action of a steward or an admin is listed here. Widen the choice above.",
    );
    Section::Audit.screen("Audit log").lead(html! { "Newest first. It names fields, and never their values." }).showing(html! {
        @if caller.check_reaches(None).is_ok() { (chips("Scope", [scope("This repository", false), scope("Tokens for every repository", true)])) }
        form.filters {
            @if is_of_hub { input type="hidden" name="hub" value="true"; }
            @for (label, name, example) in [("Who", "actor", "a token's name"), ("Action", "action", "merge"), ("Done to", "subject", "an ID"), ("Since", "since", "2024-05-31T10:00:00Z"), ("Until", "until", "now")] {
                (hinted_box(label, name, visit.query().typed(name), example))
            }
            button { "Show" }
        }
        @if let Some(page) = page { (visit.listing(&page, || list(visit, &page.items), nothing)) }
    })
}

fn list(visit: &Visit, deeds: &[AuditEntryView]) -> Markup {
    table(
        &["When", "Who", "Action", "Done to", "Details"],
        html! { @for deed in deeds {
            tr {
                td.when { (clock(&deed.at)) }
                td { a href=(visit.here_with("actor", Some(&deed.actor))) { (deed.actor) } }
                td { a href=(visit.here_with("action", Some(&deed.action))) { (spoken(&deed.action)) } @if let Some(domain) = &deed.domain { small.why { "in " (domain) } } }
                td {
                    @for (place, subject) in deed.subjects.iter().take(MOST_SUBJECTS).enumerate() { @if place > 0 { ", " } (visit.linked(subject)) }
                    @if deed.subjects.len() > MOST_SUBJECTS { " and " (deed.subjects.len() - MOST_SUBJECTS) " more" }
                }
                td { (deed.detail.as_deref().unwrap_or_default()) }
            }
        } },
    )
}
