//! Which ID in one system is which in another.

use crosstie_hub::{Between, ErrorKind, Page, view::CrossReferenceView};
use crosstie_model::Domain;
use maud::{Markup, html};

use crate::{
    frame::Section,
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{Tab, Tone, badge, card, empty, hidden, menu, table, tabs, text_box},
};

fn types(visit: &Visit) -> impl Iterator<Item = &Domain> {
    visit.domains().filter(|domain| domain.sources.len() > 1)
}

/// What the address names, or else the first domain and its first two sources.
fn chosen(visit: &Visit) -> Result<Option<(&Domain, Between)>> {
    let named = visit.query().get("type").map(|name| visit.domain(name)).transpose()?;
    Ok(named.or(types(visit).next()).and_then(|domain| {
        let mut sources = domain.sources.iter().map(|source| source.name.as_str());
        let from = visit.query().get("from").or(sources.clone().next())?;
        let to = visit.query().get("to").filter(|&to| to != from).or(sources.find(|&to| to != from))?;
        Some((domain, Between { from: from.into(), to: to.into() }))
    }))
}

pub(crate) fn show(visit: &Visit) -> Result {
    let screen = Section::CrossReferences
        .screen("Cross-references")
        .lead(html! { "Which ID in one system is which in another." });
    let Some((domain, between)) = chosen(visit)? else {
        return screen.showing(empty(
            "No cross-references",
            "They appear once a domain has two sources, or a direct flow has run.",
        ));
    };
    let page = match visit.query().get("id") {
        Some(id) => look_up(visit, domain, &between, id)?,
        None => visit.repo.cross_references(&domain.name, &between).list(&visit.paging(50))?,
    };
    let sources = || domain.sources.iter().map(|source| &source.name);
    let nothing =
        empty("None found", "IDs are compared exactly. Check the ID and the two systems, or add the pair.");
    screen.showing(html! {
        (tabs("Types", types(visit).map(|one| Tab {
            name: one.name.to_string(),
            count: None,
            url: visit.url(&["cross-references"]).with("type", &one.name),
            is_open: one.id == domain.id,
        })))
        form.filters role="search" {
            (hidden("type", &domain.name))
            (menu("From", "from", None, sources(), Some(&between.from))) (menu("To", "to", None, sources(), Some(&between.to)))
            (text_box("An ID in either", "id", visit.query().typed("id")))
            button { "Search" }
        }
        div.aside {
            div.stack { (visit.listing(&page, || list(visit, domain, &between, &page.items), nothing)) }
            @if visit.is_steward() {
                (card("Add a pair", html! {
                    form.stack method="post" {
                        (visit.proof())
                        (text_box(&format!("ID in {}", between.from), "from_id", visit.form.typed("from_id")))
                        (text_box(&format!("ID in {}", between.to), "to_id", visit.form.typed("to_id")))
                        div { button.primary name="do" value="add" { "Add" } }
                        p.hint {
                            @if domain.is_cross_reference() { "It replaces any counterpart that the first ID has." }
                            @else { "These are links of records, so at most one of the two may have a record yet. To part a pair, unlink or split on its record's page." }
                        }
                    }
                }))
            }
        }
    })
}

fn look_up(visit: &Visit, domain: &Domain, between: &Between, id: &str) -> Result<Page<CrossReferenceView>> {
    let find = |between: &Between| match visit.repo.cross_references(&domain.name, between).get(id) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    };
    let backwards = find(&Between { from: between.to.clone(), to: between.from.clone() })?;
    let backwards = backwards.map(|pair| CrossReferenceView { from_id: pair.id, id: pair.from_id, ..pair });
    let mut items: Vec<_> = find(between)?.into_iter().chain(backwards).collect();
    items.dedup_by(|a, b| (&a.from_id, &a.id) == (&b.from_id, &b.id));
    Ok(Page { items, next: None })
}

fn list(visit: &Visit, domain: &Domain, between: &Between, pairs: &[CrossReferenceView]) -> Markup {
    table(
        &[&between.from, &between.to, ""],
        html! { @for pair in pairs {
            tr data-row {
                th scope="row" { bdi.id { (pair.from_id) } }
                td { bdi.id { (pair.id) } @if pair.end_dated { " " (badge(Tone::Bad, "deleted")) } }
                td.actions { @if visit.is_steward() && domain.is_cross_reference() {
                    form.row.small method="post" {
                        (visit.proof()) (hidden("remove", &pair.from_id))
                        button name="do" value="remove" aria-label={ "Remove the pair of " (pair.from_id) }
                            data-confirm="Without this pair, a flow may create the item again. Remove it?" { "Remove" }
                    }
                } }
            }
        } },
    )
}

pub(crate) fn act(visit: &Visit) -> Result {
    let (domain, between) = chosen(visit)?.ok_or_else(Trouble::no_such_action)?;
    match visit.pressed() {
        "add" => {
            let id = |name| {
                visit
                    .form
                    .get(name)
                    .map(String::from)
                    .ok_or_else(|| Trouble::invalid("a pair needs both IDs. Fill them in"))
            };
            let pair = CrossReferenceView { from_id: id("from_id")?, id: id("to_id")?, end_dated: false };
            visit.repo.cross_references(&domain.name, &between).add(std::slice::from_ref(&pair))?;
            Reply::done(visit.here_with("id", Some(&pair.from_id)), "The pair has been added")
        }
        "remove" => {
            visit.repo.cross_references(&domain.name, &between).remove(visit.form.need("remove")?)?;
            Reply::done(visit.here.clone(), "The pair has been removed")
        }
        _ => Err(Trouble::no_such_action()),
    }
}
