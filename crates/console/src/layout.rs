//! Draws what surrounds a page's content: the HTML document, the side bar, the heading and any message.

use maud::{DOCTYPE, Markup, html};

use crate::{
    assets,
    context::PageContext,
    error::PageError,
    navigation::{ADMIN, DAILY, Section},
    reply::Screen,
    session::{CSRF_FIELD, Session},
    ui::widgets::{alert, hidden_fields},
    url::Url,
};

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
            (session.csrf_field())
            span { strong { (session.caller.name()) } " " small { (session.caller.role()) } }
            button.quiet { "Sign out" }
        }
    }
}

pub(crate) fn repository_page(context: &PageContext, screen: Screen, notice: Option<&str>) -> Markup {
    let links = |sections: &[Section]| {
        html! {
            ul { @for &section in sections {
                @let (name, page, need) = section.details();
                @if context.may(need) {
                    li { a href=(context.url(&[page])) aria-current=[(screen.section == Some(section)).then_some("page")] { (name) } }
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
                a.repo href=(Url::of(&[]).with("all", true)) title="Choose another repository" { small { "Repository" } " " (context.repo.name()) }
                nav aria-label="Sections" { (links(&DAILY)) (links(&ADMIN)) }
                (sign_out(&context.session))
            }
            main #main {
                @if !screen.trail.is_empty() {
                    nav.trail aria-label="Trail" { @for (name, page) in &screen.trail { a href=(page) { bdi { (name) } } } }
                }
                div.heading { div { h1 { bdi { (screen.title) } } div.lead { (screen.lead) } } div.tools { (screen.tools) } }
                div #messages {
                    @if let Some(notice) = notice { p.banner.good role="status" { (context.linked_sentence(notice)) } }
                    (alert(context.error().as_ref()))
                }
                (screen.body)
            }
        },
    )
}

fn title_of(error: &PageError) -> &'static str {
    match error.status.as_u16() {
        403 => "Not allowed",
        404 => "Not found",
        500.. => "The hub cannot answer",
        _ => "That did not work",
    }
}

/// Replaces a page that cannot be shown at all. It gives back what the user typed, to be copied or sent
/// again.
pub(crate) fn error_screen(context: &PageContext, error: PageError) -> Screen {
    let screen = Screen::new(Section::Overview, title_of(&error));
    context.show_error(error);
    let mut typed = context.form.filled();
    typed.0.retain(|(name, _)| name != CSRF_FIELD);
    let body = html! {
        @if !typed.0.is_empty() {
            form.card.stack method="post" {
                (context.csrf_field()) (hidden_fields(&typed))
                details { summary { "What you sent" } pre { @for (name, value) in &typed.0 { (name) ": " (value) "\n" } } }
                div { button { "Send it again" } }
            }
        }
        p { a href=(context.url(&["overview"])) { "Back to the overview" } }
    };
    Screen { section: None, body, ..screen }
}

/// A page outside any repository, and so without the side bar.
pub(crate) fn standalone_page(title: &str, body: Markup) -> Markup {
    document(title, html! { main #main .alone { (brand()) div.card.stack { h1 { (title) } (body) } } })
}

pub(crate) fn standalone_error_page(error: &PageError) -> Markup {
    let body = html! { div #messages { (alert(Some(error))) } p { a href=(Url::of(&[])) { "Back to the console" } } };
    standalone_page(title_of(error), body)
}
