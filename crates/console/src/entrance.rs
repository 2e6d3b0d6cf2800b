//! The pages that stand before any repository: signing in and out, and choosing one.

use axum::{
    extract::{Request, State},
    http::{Method, StatusCode, Uri, header},
    response::Response,
};
use crosstie_connect::files::{ReadOptions, infer_model};
use crosstie_hub::{Deploy, Need};
use maud::{Markup, html};

use crate::{
    Console, frame,
    gate::{blocking, document, go},
    input::{Input, read_form},
    reply::{Result, Trouble},
    session::{PROOF, Session, ended_session},
    url::Url,
    widgets::{alert, carried, text_box},
};

/// Where the user was going, and any form that they were sending there.
const NEXT: &str = "next";
const DRAFT: &str = "draft";

pub(crate) async fn no_such_page() -> Trouble {
    Trouble::no_such_page()
}

/// A session can end while its user types, and what they typed is carried through the sign-in.
pub(crate) async fn turn_away(console: &Console, here: &Url, request: Request) -> Response {
    if request.method() != Method::POST {
        return go(&Url::of(&["sign-in"]).with(NEXT, here));
    }
    let mut draft = read_form(request, console.hub.limits().entity_bytes).await.unwrap_or_default();
    let was_ours = draft.has(PROOF);
    draft.0.retain(|(name, _)| was_ours && name != PROOF);
    let errand = Input(vec![(NEXT.into(), here.to_string()), (DRAFT.into(), draft.encode())]);
    sign_in_page(
        &errand,
        Some(&Trouble::new(StatusCode::UNAUTHORIZED, "your session has ended. Sign in to go on")),
    )
}

pub(crate) async fn sign_in_form(uri: Uri) -> Response {
    let mut errand = Input::decode(uri.query().unwrap_or_default().as_bytes());
    errand.0.retain(|(name, _)| name == NEXT);
    sign_in_page(&errand, None)
}

fn sign_in_page(errand: &Input, trouble: Option<&Trouble>) -> Response {
    let body = html! {
        (alert(trouble))
        form.stack method="post" action=(Url::of(&["sign-in"])) {
            @for name in [NEXT, DRAFT] { input type="hidden" name=(name) value=[errand.typed(name)]; }
            label { span { "Token" } input #token type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
        p.hint { "An admin makes tokens, under Tokens here or with " code { "crosstie token create" } ". The first is printed when the server first starts." }
    };
    document(trouble.map_or(StatusCode::OK, |trouble| trouble.status), frame::alone("Sign in", body))
}

pub(crate) async fn sign_in(State(console): State<Console>, request: Request) -> Result<Response> {
    let headers = request.headers().clone();
    let form = read_form(request, console.hub.limits().entity_bytes.saturating_mul(2)).await?;
    let token = form.get("token").unwrap_or_default().to_string();
    let session =
        blocking(move || Session::resume(&console, console.hub.sign_in(&token, console.token)?)).await;
    let session = match session {
        Ok(session) => session,
        Err(trouble) => return Ok(sign_in_page(&form, Some(&trouble))),
    };
    let next = form.get(NEXT).and_then(Url::parse).unwrap_or(Url::of(&[]));
    let mut response = match form.get(DRAFT) {
        Some(draft) => {
            document(StatusCode::OK, resumption(&session, &next, &Input::decode(draft.as_bytes())))
        }
        None => go(&next),
    };
    response.headers_mut().insert(header::SET_COOKIE, session.cookie(&headers));
    response.extensions_mut().insert(session.caller);
    Ok(response)
}

fn resumption(session: &Session, next: &Url, draft: &Input) -> Markup {
    frame::alone(
        "Signed in",
        html! {
            p { "The form that you were sending has been kept. Nothing of it has been done yet." }
            form.row method="post" action=(next) {
                (session.proof()) (carried(draft))
                button.primary autofocus { "Send it now" }
                a.button href=(next) { "Discard it" }
            }
        },
    )
}

pub(crate) async fn sign_out(State(console): State<Console>, request: Request) -> Result<Response> {
    match Session::of(&console, request.headers()).await {
        Ok(session) => {
            session.check_proof(&read_form(request, console.hub.limits().entity_bytes).await?)?;
            blocking(move || Ok(console.hub.sign_out(&session.secret)?)).await?;
        }
        Err(trouble) if trouble.status == StatusCode::UNAUTHORIZED => {}
        Err(trouble) => return Err(trouble),
    }
    let mut response = go(&Url::of(&["sign-in"]));
    response.headers_mut().insert(header::SET_COOKIE, ended_session());
    Ok(response)
}

/// With only one to choose from, it goes straight there, unless the list was asked for.
pub(crate) async fn repositories(State(console): State<Console>, request: Request) -> Result<Response> {
    let session = match Session::of(&console, request.headers()).await {
        Err(trouble) if trouble.status == StatusCode::UNAUTHORIZED => return Ok(go(&Url::of(&["sign-in"]))),
        session => session?,
    };
    let (is_asked_for, is_post) = (request.uri().query().is_some(), request.method() == Method::POST);
    let form = read_form(request, console.hub.limits().entity_bytes).await?;
    blocking(move || {
        let trouble = match is_post.then(|| create(&console, &session, &form)) {
            Some(Ok(model)) => return Ok(go(&model)),
            other => other.and_then(Result::err),
        };
        let names = console.hub.repositories_for(&session.caller)?;
        if let ([only], false) = (&names[..], is_asked_for || is_post) {
            return Ok(go(&Url::of(&[only, "overview"])));
        }
        let may_create = session.caller.allows(Need::Admin) && (names.is_empty() || session.caller.check_reaches(None).is_ok());
        let body = html! {
            (alert(trouble.as_ref()))
            ul.choices { @for name in &names { li { a href=(Url::of(&[name, "overview"])) { (name) } } } }
            @if names.is_empty() {
                p { "There is none yet. " @if may_create { "Name one, and it starts with a sample model to edit." } @else { "Ask an admin to deploy a model." } }
            }
            @if may_create {
                form.row method="post" { (session.proof()) (text_box("New repository", "name", form.typed("name"))) button { "Create" } }
            }
            (frame::sign_out(&session))
        };
        Ok(document(trouble.map_or(StatusCode::OK, |trouble| trouble.status), frame::alone("Repositories", body)))
    })
    .await
}

fn create(console: &Console, session: &Session, form: &Input) -> Result<Url> {
    session.check_proof(form)?;
    let repo = console.hub.repo(form.need("name")?, session.caller.clone());
    if console.hub.repositories_for(&session.caller)?.iter().any(|known| known == repo.name()) {
        return Err(Trouble::invalid("there is a repository of that name. Choose another"));
    }
    let starter = infer_model(&[] as &[&str], &ReadOptions::default())
        .map_err(|error| Trouble::invalid(error.to_string()))?;
    repo.deployer().over_version(0).deploy(&starter.model, Deploy::default())?;
    Ok(Url::of(&[repo.name(), "model"]))
}
