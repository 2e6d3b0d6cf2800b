//! Which ID in one system is which in another.

use crosstie_hub::{Between, ErrorKind, Page, view::CrossReferenceView};
use crosstie_model::Domain;
use maud::{Markup, html};

use crate::{
    context::PageContext,
    error::{PageError, Result},
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::widgets::{Tab, Tone, badge, card, empty, hidden, select_box, table, tabs, text_box},
};

fn types(context: &PageContext) -> impl Iterator<Item = &Domain> {
    context.domains().filter(|domain| domain.sources.len() > 1)
}

/// The domain and sources that the URL names. The defaults are the first domain and its first two sources.
fn chosen(context: &PageContext) -> Result<Option<(&Domain, Between)>> {
    let named = context.query().get("type").map(|name| context.domain(name)).transpose()?;
    Ok(named.or(types(context).next()).and_then(|domain| {
        let mut sources = domain.sources.iter().map(|source| source.name.as_str());
        let from = context.query().get("from").or(sources.clone().next())?;
        let to = context.query().get("to").filter(|&to| to != from).or(sources.find(|&to| to != from))?;
        Some((domain, Between { from: from.into(), to: to.into() }))
    }))
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let screen = Screen::new(Section::CrossReferences, "Cross-references")
        .lead(html! { "Which ID in one system is which in another." });
    let Some((domain, between)) = chosen(context)? else {
        return screen.with_body(empty(
            "No cross-references",
            "They appear once a domain has two sources, or a direct flow has run.",
        ));
    };
    let page = match context.query().get("id") {
        Some(id) => look_up(context, domain, &between, id)?,
        None => context.repo.cross_references(&domain.name, &between).list(&context.paging(50))?,
    };
    let sources = || domain.sources.iter().map(|source| &source.name);
    let nothing =
        empty("None found", "IDs are compared exactly. Check the ID and the two systems, or add the pair.");
    screen.with_body(html! {
        (tabs("Types", types(context).map(|one| Tab {
            name: one.name.to_string(),
            count: None,
            url: context.url(&["cross-references"]).with("type", &one.name),
            is_open: one.id == domain.id,
        })))
        form.filters role="search" {
            (hidden("type", &domain.name))
            (select_box("From", "from", None, sources(), Some(&between.from))) (select_box("To", "to", None, sources(), Some(&between.to)))
            (text_box("An ID in either", "id", context.query().typed("id")))
            button { "Search" }
        }
        div.aside {
            div.stack { (context.listing(&page, || list(context, domain, &between, &page.items), nothing)) }
            @if context.is_steward() {
                (card("Add a pair", html! {
                    form.stack method="post" {
                        (context.csrf_field())
                        (text_box(&format!("ID in {}", between.from), "from_id", context.form.typed("from_id")))
                        (text_box(&format!("ID in {}", between.to), "to_id", context.form.typed("to_id")))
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

fn look_up(
    context: &PageContext,
    domain: &Domain,
    between: &Between,
    id: &str,
) -> Result<Page<CrossReferenceView>> {
    let find = |between: &Between| match context.repo.cross_references(&domain.name, between).get(id) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    };
    let backwards = find(&Between { from: between.to.clone(), to: between.from.clone() })?;
    let backwards = backwards.map(|pair| CrossReferenceView { from_id: pair.id, id: pair.from_id, ..pair });
    let mut items: Vec<_> = find(between)?.into_iter().chain(backwards).collect();
    items.dedup_by(|a, b| (&a.from_id, &a.id) == (&b.from_id, &b.id));
    Ok(Page { items, next: None })
}

fn list(context: &PageContext, domain: &Domain, between: &Between, pairs: &[CrossReferenceView]) -> Markup {
    table(
        &[&between.from, &between.to, ""],
        html! { @for pair in pairs {
            tr data-row {
                th scope="row" { bdi.id { (pair.from_id) } }
                td { bdi.id { (pair.id) } @if pair.end_dated { " " (badge(Tone::Bad, "deleted")) } }
                td.actions { @if context.is_steward() && domain.is_cross_reference() {
                    form.row.small method="post" {
                        (context.csrf_field()) (hidden("remove", &pair.from_id))
                        button name="do" value="remove" aria-label={ "Remove the pair of " (pair.from_id) }
                            data-confirm="Without this pair, a flow may create the item again. Remove it?" { "Remove" }
                    }
                } }
            }
        } },
    )
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let (domain, between) = chosen(context)?.ok_or_else(PageError::no_such_action)?;
    let pairs = context.repo.cross_references(&domain.name, &between);
    match context.pressed_button() {
        "add" => {
            let id = |name| {
                context
                    .form
                    .get(name)
                    .map(String::from)
                    .ok_or_else(|| PageError::invalid("a pair needs both IDs. Fill them in"))
            };
            let pair = CrossReferenceView { from_id: id("from_id")?, id: id("to_id")?, end_dated: false };
            pairs.add(std::slice::from_ref(&pair))?;
            Reply::done(context.page_url_with("id", Some(&pair.from_id)), "The pair has been added")
        }
        "remove" => {
            pairs.remove(context.form.required("remove")?)?;
            Reply::done(context.page_url.clone(), "The pair has been removed")
        }
        _ => Err(PageError::no_such_action()),
    }
}
