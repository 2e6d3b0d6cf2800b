//! Signing in and out.

use axum::{
    extract::{Request, State},
    http::{Method, StatusCode, Uri, header},
    response::Response,
};
use maud::{Markup, html};

use super::response::{document, redirect};
use crate::{
    error::{PageError, Result},
    layout,
    params::{Params, read_form},
    session::{CSRF_FIELD, Session, ended_session},
    state::{Console, blocking},
    ui::widgets::{alert, hidden_fields},
    url::Url,
};

/// The fields of the sign-in form that hold where the user was going, and any form that they were sending
/// there.
const NEXT: &str = "next";
const DRAFT: &str = "draft";

/// A session can expire while its user fills in a form. The form is then carried through the sign-in page, so
/// that their work is not lost.
pub(crate) async fn ask_to_sign_in(console: &Console, page_url: &Url, request: Request) -> Response {
    if request.method() != Method::POST {
        return redirect(&Url::of(&["sign-in"]).with(NEXT, page_url));
    }
    let mut draft = read_form(request, console.hub.limits().entity_bytes).await.unwrap_or_default();
    let was_ours = draft.has(CSRF_FIELD);
    draft.0.retain(|(name, _)| was_ours && name != CSRF_FIELD);
    let continuation = Params(vec![(NEXT.into(), page_url.to_string()), (DRAFT.into(), draft.encode())]);
    sign_in_page(
        &continuation,
        Some(&PageError::new(StatusCode::UNAUTHORIZED, "your session has ended. Sign in to go on")),
    )
}

pub(crate) async fn sign_in_form(uri: Uri) -> Response {
    let mut continuation = Params::decode(uri.query().unwrap_or_default().as_bytes());
    continuation.0.retain(|(name, _)| name == NEXT);
    sign_in_page(&continuation, None)
}

fn sign_in_page(continuation: &Params, error: Option<&PageError>) -> Response {
    let body = html! {
        (alert(error))
        form.stack method="post" action=(Url::of(&["sign-in"])) {
            @for name in [NEXT, DRAFT] { input type="hidden" name=(name) value=[continuation.typed(name)]; }
            label { span { "Token" } input #token type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
        p.hint { "An admin makes tokens, under Tokens here or with " code { "crosstie token create" } ". The first is printed when the server first starts." }
    };
    document(error.map_or(StatusCode::OK, |error| error.status), layout::standalone_page("Sign in", body))
}

pub(crate) async fn sign_in(State(console): State<Console>, request: Request) -> Result<Response> {
    let headers = request.headers().clone();
    let form = read_form(request, console.hub.limits().entity_bytes.saturating_mul(2)).await?;
    let token = form.get("token").unwrap_or_default().to_string();
    let session =
        blocking(move || Session::resume(&console, console.hub.sign_in(&token, console.token)?)).await;
    let session = match session {
        Ok(session) => session,
        Err(error) => return Ok(sign_in_page(&form, Some(&error))),
    };
    let next = form.get(NEXT).and_then(Url::parse).unwrap_or(Url::of(&[]));
    let mut response = match form.get(DRAFT) {
        Some(draft) => {
            document(StatusCode::OK, resend_form_page(&session, &next, &Params::decode(draft.as_bytes())))
        }
        None => redirect(&next),
    };
    response.headers_mut().insert(header::SET_COOKIE, session.cookie(&headers));
    response.extensions_mut().insert(session.caller);
    Ok(response)
}

fn resend_form_page(session: &Session, next: &Url, draft: &Params) -> Markup {
    layout::standalone_page(
        "Signed in",
        html! {
            p { "The form that you were sending has been kept. Nothing of it has been done yet." }
            form.row method="post" action=(next) {
                (session.csrf_field()) (hidden_fields(draft))
                button.primary autofocus { "Send it now" }
                a.button href=(next) { "Discard it" }
            }
        },
    )
}

pub(crate) async fn sign_out(State(console): State<Console>, request: Request) -> Result<Response> {
    match Session::of(&console, request.headers()).await {
        Ok(session) => {
            session.check_csrf_token(&read_form(request, console.hub.limits().entity_bytes).await?)?;
            blocking(move || Ok(console.hub.sign_out(&session.secret)?)).await?;
        }
        Err(error) if error.status == StatusCode::UNAUTHORIZED => {}
        Err(error) => return Err(error),
    }
    let mut response = redirect(&Url::of(&["sign-in"]));
    response.headers_mut().insert(header::SET_COOKIE, ended_session());
    Ok(response)
}
