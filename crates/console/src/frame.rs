//! What stands around every page.

use crosstie_hub::Need;
use maud::{DOCTYPE, Markup, html};

use crate::{
    assets,
    reply::{Reply, Result, Trouble},
    session::Session,
    url::Url,
    visit::Visit,
    widgets::alert,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Overview,
    Records,
    Quarantine,
    Waiting,
    Flows,
    CrossReferences,
    Load,
    Batches,
    Model,
    Sources,
    Tokens,
    Audit,
}

const DAILY: [Section; 8] = {
    use Section::*;
    [Overview, Records, Quarantine, Waiting, Flows, CrossReferences, Load, Batches]
};
const ADMIN: [Section; 4] = [Section::Model, Section::Sources, Section::Tokens, Section::Audit];

impl Section {
    /// Its name, its first page, and who can use it.
    fn entry(self) -> (&'static str, &'static str, Need<'static>) {
        match self {
            Self::Overview => ("Overview", "overview", Need::Overview),
            Self::Records => ("Records", "records", Need::Overview),
            Self::Quarantine => ("Quarantine", "quarantine", Need::Overview),
            Self::Waiting => ("Waiting", "waiting", Need::Overview),
            Self::Flows => ("Flows", "flows", Need::ReadAll),
            Self::CrossReferences => ("Cross-references", "cross-references", Need::Overview),
            Self::Load => ("Load a file", "load", Need::Steward),
            Self::Batches => ("Batches", "batches", Need::Overview),
            Self::Model => ("Model", "model", Need::Steward),
            Self::Sources => ("Sources", "sources", Need::Overview),
            Self::Tokens => ("Tokens", "tokens", Need::Admin),
            Self::Audit => ("Audit log", "audit", Need::Admin),
        }
    }

    pub fn screen(self, title: impl Into<String>) -> Screen {
        let (trail, lead, tools, body) = Default::default();
        Screen { section: Some(self), title: title.into(), trail, lead, tools, body }
    }
}

pub(crate) struct Screen {
    section: Option<Section>,
    title: String,
    /// The pages that lead to this one.
    trail: Vec<(String, Url)>,
    lead: Markup,
    tools: Markup,
    body: Markup,
}

impl Screen {
    pub fn under(mut self, name: impl ToString, page: Url) -> Self {
        self.trail.push((name.to_string(), page));
        self
    }

    /// A line below the title.
    pub fn lead(self, lead: Markup) -> Self {
        Self { lead, ..self }
    }

    /// What stands beside the title.
    pub fn tools(self, tools: Markup) -> Self {
        Self { tools, ..self }
    }

    pub fn showing(self, body: Markup) -> Result {
        Ok(Reply::Screen(Self { body, ..self }))
    }
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Crosstie" }
                link rel="icon" href=(assets::url_of("icon.svg"));
                link rel="stylesheet" href=(assets::url_of("console.css"));
                script type="module" src=(assets::url_of("console.js")) {}
            }
            body { (body) }
        }
    }
}

fn brand() -> Markup {
    html! { span.brand { img src=(assets::url_of("icon.svg")) alt="" width="24" height="24"; "Crosstie" } }
}

pub(crate) fn sign_out(session: &Session) -> Markup {
    html! {
        form.whoami method="post" action=(Url::of(&["sign-out"])) {
            (session.proof())
            span { strong { (session.caller.name()) } " " small { (session.caller.role()) } }
            button.quiet { "Sign out" }
        }
    }
}

pub(crate) fn around(visit: &Visit, screen: Screen, notice: Option<&str>) -> Markup {
    let links = |sections: &[Section]| {
        html! {
            ul { @for &section in sections {
                @let (name, page, need) = section.entry();
                @if visit.may(need) {
                    li { a href=(visit.url(&[page])) aria-current=[(screen.section == Some(section)).then_some("page")] { (name) } }
                }
            } }
        }
    };
    document(
        &screen.title,
        html! {
            a.skip href="#main" { "Skip to the page" }
            header.side {
                (brand())
                a.repo href=(Url::of(&[]).with("all", true)) title="Choose another repository" { small { "Repository" } " " (visit.repo.name()) }
                nav aria-label="Sections" { (links(&DAILY)) (links(&ADMIN)) }
                (sign_out(&visit.session))
            }
            main #main {
                @if !screen.trail.is_empty() {
                    nav.trail aria-label="Trail" { @for (name, page) in &screen.trail { a href=(page) { bdi { (name) } } } }
                }
                div.heading { div { h1 { bdi { (screen.title) } } div.lead { (screen.lead) } } div.tools { (screen.tools) } }
                div #messages {
                    @if let Some(notice) = notice { p.banner.good role="status" { (visit.prose(notice)) } }
                    (alert(visit.trouble().as_ref()))
                }
                (screen.body)
            }
        },
    )
}

fn title_of(trouble: &Trouble) -> &'static str {
    match trouble.status.as_u16() {
        403 => "Not allowed",
        404 => "Not found",
        500.. => "The hub cannot answer",
        _ => "That did not work",
    }
}

/// For a page that cannot be shown at all. What was typed is given back, to be copied or sent again.
pub(crate) fn dead_end(visit: &Visit, trouble: Trouble) -> Screen {
    let screen = Section::Overview.screen(title_of(&trouble));
    visit.refuse(trouble);
    let mut typed = visit.form.filled();
    typed.0.retain(|(name, _)| name != crate::session::PROOF);
    let body = html! {
        @if !typed.0.is_empty() {
            form.card.stack method="post" {
                (visit.proof()) (crate::widgets::carried(&typed))
                details { summary { "What you sent" } pre { @for (name, value) in &typed.0 { (name) ": " (value) "\n" } } }
                div { button { "Send it again" } }
            }
        }
        p { a href=(visit.url(&["overview"])) { "Back to the overview" } }
    };
    Screen { section: None, body, ..screen }
}

/// A page with no repository around it.
pub(crate) fn alone(title: &str, body: Markup) -> Markup {
    document(title, html! { main #main .alone { (brand()) div.card.stack { h1 { (title) } (body) } } })
}

pub(crate) fn alone_with(trouble: &Trouble) -> Markup {
    let body = html! { div #messages { (alert(Some(trouble))) } p { a href=(Url::of(&[])) { "Back to the console" } } };
    alone(title_of(trouble), body)
}
