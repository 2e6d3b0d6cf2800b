//! A staging area: what its entities would do, until it is committed or deleted.

use crosstie_model::{Domain, Source};
use maud::{Markup, html};

use super::batches;
use crate::{
    frame::Section,
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{Tab, chips, outcomes, table},
    words::{counted, number},
};

pub(super) fn list<'m>(
    visit: &Visit,
    targets: impl Iterator<Item = (&'m Domain, &'m Source)>,
) -> Result<Markup> {
    let mut areas = Vec::new();
    for (domain, source) in targets {
        areas.extend(
            visit
                .repo
                .staging(&domain.name, &source.name)
                .areas()?
                .into_iter()
                .map(|area| (domain, source, area)),
        );
    }
    Ok(html! {
        @if !areas.is_empty() {
            h2 { "Staged, and not yet committed" }
            (table(&["Area", "Holds", "It would come to"], html! { @for (domain, source, area) in &areas { tr data-row {
                th scope="row" { a href=(visit.url(&["staging", &domain.name, &source.name, &area.name])) { (area.name) } }
                td { (number(area.entities)) " " (domain.name) " from " (source.name) }
                td { (outcomes(&area.outcomes)) }
            } } }))
        }
    })
}

pub(crate) fn show(visit: &Visit) -> Result {
    let (domain, source) = (visit.at("domain"), visit.at("source"));
    let area = visit.repo.staging(domain, source).area(visit.at("area")).summary()?;
    let open = area
        .batches
        .iter()
        .find(|id| Some(id.as_str()) == visit.query().get("batch"))
        .or(area.batches.first());
    let results = open.map(|id| batches::results(visit, id)).transpose()?;
    let parts = area.batches.iter().zip(1..).map(|(id, number): (_, u32)| Tab {
        name: format!("Part {number}"),
        count: None,
        url: visit.here_with("batch", Some(id)),
        is_open: open == Some(id),
    });
    Section::Load
        .screen("What it would do")
        .under("Load a file", visit.url(&["load"]))
        .lead(html! { (counted(area.entities, "row", "rows")) " of " (domain) " from " (source) ", as " code { (area.name) } " " (outcomes(&area.outcomes)) })
        .tools(html! { @if visit.is_steward() {
            form.row method="post" {
                (visit.proof())
                button.primary name="do" value="commit" { "Commit" }
                button name="do" value="run" title="Try it again on today's model and records" { "Run again" }
                button.danger name="do" value="delete" data-confirm="Delete what was staged?" { "Delete" }
            }
        } })
        .showing(html! {
            @if area.batches.len() > 1 { (chips("Parts", parts)) }
            @if let Some((_, results)) = results { (results) }
        })
}

pub(crate) fn act(visit: &Visit) -> Result {
    let (domain, source, area) = (visit.at("domain"), visit.at("source"), visit.at("area"));
    match visit.pressed() {
        "commit" => match &visit.repo.staging(domain, source).area(area).commit()?[..] {
            [only] => Reply::done(visit.url(&["batches", only]), "Committed"),
            _ => Reply::done(
                visit.url(&["batches"]).with("domain", domain).with("source", source),
                "Committed",
            ),
        },
        "run" => {
            visit.repo.staging(domain, source).area(area).run()?;
            Reply::done(visit.here.clone().bare(), "Tried again, on today's model and records")
        }
        "delete" => {
            visit.repo.staging(domain, source).area(area).delete()?;
            Reply::done(visit.url(&["load"]), "Deleted. Nothing of it reached a record")
        }
        _ => Err(Trouble::no_such_action()),
    }
}
