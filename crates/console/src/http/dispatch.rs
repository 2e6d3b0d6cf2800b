//! Turns a request into a `PageContext`, calls the page's function, and turns its reply into a response.

use std::collections::HashMap;

use axum::{
    extract::{Path, Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
use crosstie_hub::Need;

use super::{
    response::{document, redirect, streamed},
    sign_in,
};
use crate::{
    context::PageContext,
    error::{PageError, Result},
    layout,
    params::{Params, Upload, boundary_of, read_form, read_upload},
    reply::{PageResult, Reply},
    session::{Session, notice_cookie, notice_in},
    state::{Console, blocking},
    url::Url,
};

pub(crate) type Handler = fn(&PageContext) -> PageResult;

/// The header that our script sends with a form. It is answered with 204 and a `Location` in place of a
/// redirect, so that the script does the navigating.
const FROM_SCRIPT: &str = "crosstie-script";
/// An edit form has each value twice, as it was and as it is, and percent-encoding can triple each.
const FORM_BYTES_PER_ENTITY_BYTE: usize = 6;

/// The route of one page. `show` renders it, and `act` takes its forms.
pub(crate) fn page(show: Handler, act: Option<Handler>) -> MethodRouter<Console> {
    let handler = async move |State(console): State<Console>, Path(path_params), request| {
        serve(console, path_params, request, show, act).await
    };
    if act.is_some() { get(handler).post(handler) } else { get(handler) }
}

async fn serve(
    console: Console,
    path_params: HashMap<String, String>,
    request: Request,
    show: Handler,
    act: Option<Handler>,
) -> Result<Response> {
    let (headers, act) = (request.headers().clone(), act.filter(|_| request.method() == Method::POST));
    let page_url = request
        .uri()
        .path_and_query()
        .and_then(|uri| Url::parse(uri.as_str()))
        .ok_or_else(PageError::no_such_page)?;
    let session = match Session::of(&console, &headers).await {
        Err(error) if error.status == StatusCode::UNAUTHORIZED => {
            return Ok(sign_in::ask_to_sign_in(&console, &page_url, request).await);
        }
        session => session?,
    };
    let is_upload = act.is_some() && boundary_of(&request).is_some() && session.caller.allows(Need::Steward);
    let upload_permit = if is_upload { console.uploads.clone().acquire_owned().await.ok() } else { None };
    let sent =
        if act.is_some() { receive(&console, request, is_upload).await } else { Ok(Default::default()) };
    blocking(move || {
        let (_upload_permit, mut context) =
            (upload_permit, PageContext::new(console, session, path_params, page_url)?);
        let done = sent.and_then(|sent| {
            (context.form, context.upload) = sent;
            act.map(|act| context.session.check_csrf_token(&context.form).and_then(|()| act(&context)))
                .transpose()
        });
        // With no form, or with one that was refused, the page itself is shown.
        let reply = context.ok_or_show_error(done).flatten().map_or_else(|| show(&context), Ok);
        let reply = reply.unwrap_or_else(|error| Reply::Screen(layout::error_screen(&context, error)));
        let mut response = respond(&context, reply, &headers);
        response.extensions_mut().insert(context.session.caller);
        Ok(response)
    })
    .await
}

async fn receive(console: &Console, request: Request, is_upload: bool) -> Result<(Params, Option<Upload>)> {
    let limits = console.hub.limits();
    match boundary_of(&request).filter(|_| is_upload) {
        Some(boundary) => read_upload(request, boundary, limits.body_bytes).await,
        None => Ok((
            read_form(request, limits.entity_bytes.saturating_mul(FORM_BYTES_PER_ENTITY_BYTE)).await?,
            None,
        )),
    }
}

fn respond(context: &PageContext, reply: Reply, request: &HeaderMap) -> Response {
    let (mut response, cookie) = match reply {
        Reply::Screen(screen) => {
            let notice = notice_in(request).filter(|_| !request.contains_key(FROM_SCRIPT));
            let status = context.error().map_or(StatusCode::OK, |error| error.status);
            (
                document(status, layout::repository_page(context, screen, notice.as_deref())),
                notice.map(|_| notice_cookie(None)),
            )
        }
        Reply::Redirect(next, notice) => {
            let mut response = redirect(&next);
            if request.contains_key(FROM_SCRIPT) {
                *response.status_mut() = StatusCode::NO_CONTENT;
            }
            (response, notice.map(|notice| notice_cookie(Some(&notice))))
        }
        Reply::Fragment(markup) => (document(StatusCode::OK, markup), None),
        Reply::Csv { name, write } => {
            let kind = (header::CONTENT_TYPE, "text/csv; charset=utf-8".into());
            let name = (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\""));
            (([kind, name], streamed(write)).into_response(), None)
        }
    };
    response.headers_mut().extend(cookie.map(|cookie| (header::SET_COOKIE, cookie)));
    response
}
