//! The page on which a user chooses a repository, or an admin creates one.

use axum::{
    extract::{Request, State},
    http::{Method, StatusCode},
    response::Response,
};
use crosstie_connect::files::{ReadOptions, infer_model};
use crosstie_hub::{Deploy, Need};
use maud::html;

use super::response::{document, redirect};
use crate::{
    error::{PageError, Result},
    layout,
    params::{Params, read_form},
    session::Session,
    state::{Console, blocking},
    ui::widgets::{alert, text_box},
    url::Url,
};

/// With only one repository it goes straight there, unless the user asked for the list.
pub(crate) async fn choose(State(console): State<Console>, request: Request) -> Result<Response> {
    let session = match Session::of(&console, request.headers()).await {
        Err(error) if error.status == StatusCode::UNAUTHORIZED => {
            return Ok(redirect(&Url::of(&["sign-in"])));
        }
        session => session?,
    };
    let (is_asked_for, is_post) = (request.uri().query().is_some(), request.method() == Method::POST);
    let form = read_form(request, console.hub.limits().entity_bytes).await?;
    blocking(move || {
        let error = match is_post.then(|| create(&console, &session, &form)) {
            Some(Ok(model)) => return Ok(redirect(&model)),
            other => other.and_then(Result::err),
        };
        let names = console.hub.repositories_for(&session.caller)?;
        if let ([only], false) = (&names[..], is_asked_for || is_post) {
            return Ok(redirect(&Url::of(&[only, "overview"])));
        }
        let may_create = session.caller.allows(Need::Admin) && (names.is_empty() || session.caller.check_reaches(None).is_ok());
        let body = html! {
            (alert(error.as_ref()))
            ul.choices { @for name in &names { li { a href=(Url::of(&[name, "overview"])) { (name) } } } }
            @if names.is_empty() {
                p { "There is none yet. " @if may_create { "Name one, and it starts with a sample model to edit." } @else { "Ask an admin to deploy a model." } }
            }
            @if may_create {
                form.row method="post" { (session.csrf_field()) (text_box("New repository", "name", form.typed("name"))) button { "Create" } }
            }
            (layout::sign_out(&session))
        };
        Ok(document(error.map_or(StatusCode::OK, |error| error.status), layout::standalone_page("Repositories", body)))
    })
    .await
}

fn create(console: &Console, session: &Session, form: &Params) -> Result<Url> {
    session.check_csrf_token(form)?;
    let repo = console.hub.repo(form.required("name")?, session.caller.clone());
    if console.hub.repositories_for(&session.caller)?.iter().any(|known| known == repo.name()) {
        return Err(PageError::invalid("there is a repository of that name. Choose another"));
    }
    let starter = infer_model(&[] as &[&str], &ReadOptions::default())
        .map_err(|error| PageError::invalid(error.to_string()))?;
    repo.deployer().over_version(0).deploy(&starter.model, Deploy::default())?;
    Ok(Url::of(&[repo.name(), "model"]))
}
