//! Who may do what.

use std::collections::BTreeSet;

use crosstie_hub::{Need, NewToken, Role, TokenState, view::TokenView};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    error::PageError,
    format::utc_time,
    navigation::Section,
    params::Params,
    reply::{PageResult, Reply, Screen},
    ui::widgets::{Tone, badge, card, checkbox, empty, hidden, select_box, table, text_box_with_hint},
};

const EVERYWHERE: &str = "*";

pub(crate) fn show(context: &PageContext) -> PageResult {
    page(context, &context.form, None)
}

/// A new token is shown in the response to its form, with no redirect, so that its secret never goes into a
/// cookie or a URL.
fn page(context: &PageContext, form: &Params, new: Option<TokenView>) -> PageResult {
    context.repo.check(Need::Admin)?;
    let mut tokens = context.console.hub.tokens(&context.session.caller).list()?;
    tokens.retain(|token| [EVERYWHERE, context.repo.name()].contains(&token.repo.as_str()));
    Screen::new(Section::Tokens, "Tokens").lead(html! { "Give each person and each program its own. The audit log names it." }).with_body(html! {
        @if let Some(TokenView { name, token: Some(secret), .. }) = &new {
            div.banner.good role="status" { p { "This is the token of " b { (name) } ". Copy it now: it is not shown again." } code.secret { (secret) } }
        }
        div.aside {
            @if tokens.is_empty() { (empty("No tokens", "Make one for each steward, reader and source.")) } @else {
                (table(&["Name", "Role", "State", ""], html! { @for token in &tokens { (row(context, token)) } }))
            }
            (card("New token", new_token_form(context, form)))
        }
    })
}

fn row(context: &PageContext, token: &TokenView) -> Markup {
    let is_live = token.state == TokenState::Active;
    html! {
        tr data-row {
            th scope="row" { (token.name) small.why { "Made " (context.ago(&token.created_at)) } }
            td { (token.role) @if let Some(source) = &token.source { " " (source) } small.why {
                @if token.repo == EVERYWHERE { "Every repository" } @else if token.domains.is_empty() { "This repository" } @else { "Only " (token.domains.join(", ")) }
                @if token.unmasked { ", unmasked" }
            } }
            td {
                (badge(if is_live { Tone::Good } else { Tone::Plain }, token.state.code()))
                @if let Some(at) = token.expires_at.as_ref().filter(|_| is_live) { small.why { "Until " (utc_time(at)) } }
            }
            td.actions { @if is_live {
                form.row.small method="post" {
                    (context.csrf_field()) (hidden("revoke", &token.name))
                    button.danger name="do" value="revoke" aria-label={ "Revoke " (token.name) } data-confirm={ "Revoke " (token.name) "? It stops working at once." } { "Revoke" }
                }
            } }
        }
    }
}

fn new_token_form(context: &PageContext, form: &Params) -> Markup {
    let sources: BTreeSet<_> =
        context.domains().flat_map(|domain| &domain.sources).map(|source| &source.name).collect();
    html! {
        form.stack method="post" {
            (context.csrf_field())
            (text_box_with_hint("Name", "name", form.typed("name"), "who or what it is for"))
            (select_box("Role", "role", None, Role::ALL, form.get("role").or(Some(Role::Steward.code()))))
            (select_box("For the role source: which", "source", Some("None"), sources, form.get("source")))
            (text_box_with_hint("For a reader: only these domains", "domains", form.typed("domains"), "all"))
            (text_box_with_hint("Expires", "expires", form.typed("expires"), "never, or such as 90d"))
            (checkbox("Sees masked fields", "unmasked", form.has("unmasked")))
            @if context.session.caller.check_reaches(None).is_ok() { (checkbox("For every repository", "everywhere", form.has("everywhere"))) }
            div { button.primary name="do" value="create" { "Create" } }
        }
    }
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let (hub, caller, form) = (&context.console.hub, &context.session.caller, &context.form);
    if context.pressed_button() == "revoke" {
        let revoked = hub.tokens(caller).revoke(form.required("revoke")?)?;
        return Reply::done(context.page_url.clone(), format!("Revoked {}", revoked.name));
    }
    let domains = form.get("domains").unwrap_or_default().split([',', ' ']).filter(|name| !name.is_empty());
    let new = NewToken {
        name: form.required("name")?.into(),
        role: form.parsed("role")?.ok_or_else(PageError::no_such_action)?,
        repo: if form.has("everywhere") { EVERYWHERE } else { context.repo.name() }.into(),
        source: form.get("source").map(String::from),
        domains: domains.map(String::from).collect(),
        unmasked: form.has("unmasked"),
        expires: form.get("expires").map(String::from),
    };
    page(context, &Params::default(), Some(hub.tokens(caller).create(&new)?))
}
