//! Who may do what.

use std::collections::BTreeSet;

use crosstie_hub::{Need, NewToken, Role, TokenState, view::TokenView};
use maud::{Markup, html};

use crate::{
    frame::Section,
    input::Input,
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{Tone, badge, card, empty, hidden, hinted_box, menu, table, tick_box},
    words::clock,
};

const EVERYWHERE: &str = "*";

pub(crate) fn show(visit: &Visit) -> Result {
    page(visit, &visit.form, None)
}

/// A new token's secret is in this one answer, and never in a cookie or an address.
fn page(visit: &Visit, form: &Input, new: Option<TokenView>) -> Result {
    visit.repo.check(Need::Admin)?;
    let mut tokens = visit.console.hub.tokens(&visit.session.caller).list()?;
    tokens.retain(|token| [EVERYWHERE, visit.repo.name()].contains(&token.repo.as_str()));
    Section::Tokens.screen("Tokens").lead(html! { "Give each person and each program its own. The audit log names it." }).showing(html! {
        @if let Some(TokenView { name, token: Some(secret), .. }) = &new {
            div.banner.good role="status" { p { "This is the token of " b { (name) } ". Copy it now: it is not shown again." } code.secret { (secret) } }
        }
        div.aside {
            @if tokens.is_empty() { (empty("No tokens", "Make one for each steward, reader and source.")) } @else {
                (table(&["Name", "Role", "State", ""], html! { @for token in &tokens { (row(visit, token)) } }))
            }
            (card("New token", new_token_form(visit, form)))
        }
    })
}

fn row(visit: &Visit, token: &TokenView) -> Markup {
    let is_live = token.state == TokenState::Active;
    html! {
        tr data-row {
            th scope="row" { (token.name) small.why { "Made " (visit.ago(&token.created_at)) } }
            td { (token.role) @if let Some(source) = &token.source { " " (source) } small.why {
                @if token.repo == EVERYWHERE { "Every repository" } @else if token.domains.is_empty() { "This repository" } @else { "Only " (token.domains.join(", ")) }
                @if token.unmasked { ", unmasked" }
            } }
            td {
                (badge(if is_live { Tone::Good } else { Tone::Plain }, token.state.code()))
                @if let Some(at) = token.expires_at.as_ref().filter(|_| is_live) { small.why { "Until " (clock(at)) } }
            }
            td.actions { @if is_live {
                form.row.small method="post" {
                    (visit.proof()) (hidden("revoke", &token.name))
                    button.danger name="do" value="revoke" aria-label={ "Revoke " (token.name) } data-confirm={ "Revoke " (token.name) "? It stops working at once." } { "Revoke" }
                }
            } }
        }
    }
}

fn new_token_form(visit: &Visit, form: &Input) -> Markup {
    let sources: BTreeSet<_> =
        visit.domains().flat_map(|domain| &domain.sources).map(|source| &source.name).collect();
    html! {
        form.stack method="post" {
            (visit.proof())
            (hinted_box("Name", "name", form.typed("name"), "who or what it is for"))
            (menu("Role", "role", None, Role::ALL, form.get("role").or(Some(Role::Steward.code()))))
            (menu("For the role source: which", "source", Some("None"), sources, form.get("source")))
            (hinted_box("For a reader: only these domains", "domains", form.typed("domains"), "all"))
            (hinted_box("Expires", "expires", form.typed("expires"), "never, or such as 90d"))
            (tick_box("Sees masked fields", "unmasked", form.has("unmasked")))
            @if visit.session.caller.check_reaches(None).is_ok() { (tick_box("For every repository", "everywhere", form.has("everywhere"))) }
            div { button.primary name="do" value="create" { "Create" } }
        }
    }
}

pub(crate) fn act(visit: &Visit) -> Result {
    let (hub, caller, form) = (&visit.console.hub, &visit.session.caller, &visit.form);
    if visit.pressed() == "revoke" {
        let revoked = hub.tokens(caller).revoke(form.need("revoke")?)?;
        return Reply::done(visit.here.clone(), format!("Revoked {}", revoked.name));
    }
    let domains = form.get("domains").unwrap_or_default().split([',', ' ']).filter(|name| !name.is_empty());
    let new = NewToken {
        name: form.need("name")?.into(),
        role: form.parsed("role")?.ok_or_else(Trouble::no_such_action)?,
        repo: if form.has("everywhere") { EVERYWHERE } else { visit.repo.name() }.into(),
        source: form.get("source").map(String::from),
        domains: domains.map(String::from).collect(),
        unmasked: form.has("unmasked"),
        expires: form.get("expires").map(String::from),
    };
    page(visit, &Input::default(), Some(hub.tokens(caller).create(&new)?))
}
