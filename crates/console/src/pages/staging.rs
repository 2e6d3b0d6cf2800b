//! A staging area: what its entities would do, until it is committed or deleted.

use crosstie_model::{Domain, Source};
use maud::{Markup, html};

use super::batches;
use crate::{
    context::PageContext,
    error::{PageError, Result},
    format::{counted, number},
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::widgets::{Tab, chips, outcomes, table},
};

pub(super) fn list<'m>(
    context: &PageContext,
    targets: impl Iterator<Item = (&'m Domain, &'m Source)>,
) -> Result<Markup> {
    let mut areas = Vec::new();
    for (domain, source) in targets {
        let own = context.repo.staging(&domain.name, &source.name).areas()?;
        areas.extend(own.into_iter().map(|area| (domain, source, area)));
    }
    Ok(html! {
        @if !areas.is_empty() {
            h2 { "Staged, and not yet committed" }
            (table(&["Area", "Holds", "It would come to"], html! { @for (domain, source, area) in &areas { tr data-row {
                th scope="row" { a href=(context.url(&["staging", &domain.name, &source.name, &area.name])) { (area.name) } }
                td { (number(area.entities)) " " (domain.name) " from " (source.name) }
                td { (outcomes(&area.outcomes)) }
            } } }))
        }
    })
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let (domain, source) = (context.path_param("domain"), context.path_param("source"));
    let area = context.repo.staging(domain, source).area(context.path_param("area")).summary()?;
    let open = area
        .batches
        .iter()
        .find(|id| Some(id.as_str()) == context.query().get("batch"))
        .or(area.batches.first());
    let results = open.map(|id| batches::results(context, id)).transpose()?;
    let parts = area.batches.iter().zip(1..).map(|(id, number): (_, u32)| Tab {
        name: format!("Part {number}"),
        count: None,
        url: context.page_url_with("batch", Some(id)),
        is_open: open == Some(id),
    });
    Screen::new(Section::Load, "What it would do")
        .breadcrumb("Load a file", context.url(&["load"]))
        .lead(html! { (counted(area.entities, "row", "rows")) " of " (domain) " from " (source) ", as " code { (area.name) } " " (outcomes(&area.outcomes)) })
        .tools(html! { @if context.is_steward() {
            form.row method="post" {
                (context.csrf_field())
                button.primary name="do" value="commit" { "Commit" }
                button name="do" value="run" title="Try it again on today's model and records" { "Run again" }
                button.danger name="do" value="delete" data-confirm="Delete what was staged?" { "Delete" }
            }
        } })
        .with_body(html! {
            @if area.batches.len() > 1 { (chips("Parts", parts)) }
            @if let Some((_, results)) = results { (results) }
        })
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let (domain, source, area) =
        (context.path_param("domain"), context.path_param("source"), context.path_param("area"));
    let area = context.repo.staging(domain, source).area(area);
    match context.pressed_button() {
        "commit" => match &area.commit()?[..] {
            [only] => Reply::done(context.url(&["batches", only]), "Committed"),
            _ => Reply::done(
                context.url(&["batches"]).with("domain", domain).with("source", source),
                "Committed",
            ),
        },
        "run" => {
            area.run()?;
            Reply::done(context.page_url.clone().without_query(), "Tried again, on today's model and records")
        }
        "delete" => {
            area.delete()?;
            Reply::done(context.url(&["load"]), "Deleted. Nothing of it reached a record")
        }
        _ => Err(PageError::no_such_action()),
    }
}
