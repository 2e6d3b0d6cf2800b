//! From a request to a page's function, and from its reply to a response.

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
};

use axum::{
    body::Body,
    extract::{Path, Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
    routing::{MethodRouter, get},
};
use crosstie_hub::{Error, Need};
use maud::Markup;
use tokio::sync::mpsc::{Sender, channel};

use crate::{
    Console, entrance, frame,
    input::{Input, Upload, boundary_of, read_form, read_upload},
    reply::{Reply, Result, Trouble, Writer},
    session::{Session, is_from_own_page, notice_cookie, notice_in},
    url::Url,
    visit::Visit,
};

pub(crate) type Handler = fn(&Visit) -> Result;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// A script that posts a form sends this, and is told where to go instead of being sent there.
const FROM_SCRIPT: &str = "crosstie-script";
/// A form has each value as it was and as it is, and encoding can triple both.
const FORM_PER_ENTITY: usize = 6;

pub(crate) async fn protect(request: Request, next: Next) -> Response {
    let mut response = match request.method().is_safe() || is_from_own_page(request.headers()) {
        true => next.run(request).await,
        false => {
            Trouble::new(StatusCode::FORBIDDEN, "this form was sent from another site, so nothing was done")
                .into_response()
        }
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let bug = |_| Error::bug();
    tokio::task::spawn_blocking(call).await.map_err(bug)?
}

pub(crate) fn page(show: Handler, act: Option<Handler>) -> MethodRouter<Console> {
    let handler = async move |State(console): State<Console>, Path(at), request| {
        serve(console, at, request, show, act).await
    };
    if act.is_some() { get(handler).post(handler) } else { get(handler) }
}

async fn serve(
    console: Console,
    at: HashMap<String, String>,
    request: Request,
    show: Handler,
    act: Option<Handler>,
) -> Result<Response> {
    let (headers, act) = (request.headers().clone(), act.filter(|_| request.method() == Method::POST));
    let here = request
        .uri()
        .path_and_query()
        .and_then(|uri| Url::parse(uri.as_str()))
        .ok_or_else(Trouble::no_such_page)?;
    let session = match Session::of(&console, &headers).await {
        Err(trouble) if trouble.status == StatusCode::UNAUTHORIZED => {
            return Ok(entrance::turn_away(&console, &here, request).await);
        }
        session => session?,
    };
    let is_upload = act.is_some() && boundary_of(&request).is_some() && session.caller.allows(Need::Steward);
    let room = if is_upload { console.uploads.clone().acquire_owned().await.ok() } else { None };
    let sent =
        if act.is_some() { receive(&console, request, is_upload).await } else { Ok(Default::default()) };
    blocking(move || {
        let (_room, mut visit) = (room, Visit::begin(console, session, at, here)?);
        let done = sent.and_then(|sent| {
            (visit.form, visit.upload) = sent;
            act.map(|act| visit.session.check_proof(&visit.form).and_then(|()| act(&visit))).transpose()
        });
        let reply = done.unwrap_or_else(|trouble| visit.refuse(trouble)).map_or_else(|| show(&visit), Ok);
        let reply = reply.unwrap_or_else(|trouble| Reply::Screen(frame::dead_end(&visit, trouble)));
        let mut response = respond(&visit, reply, &headers);
        response.extensions_mut().insert(visit.session.caller);
        Ok(response)
    })
    .await
}

async fn receive(console: &Console, request: Request, is_upload: bool) -> Result<(Input, Option<Upload>)> {
    let limits = console.hub.limits();
    match boundary_of(&request).filter(|_| is_upload) {
        Some(boundary) => read_upload(request, boundary, limits.body_bytes).await,
        None => Ok((read_form(request, limits.entity_bytes.saturating_mul(FORM_PER_ENTITY)).await?, None)),
    }
}

fn respond(visit: &Visit, reply: Reply, request: &HeaderMap) -> Response {
    let (mut response, cookie) = match reply {
        Reply::Screen(screen) => {
            let notice = notice_in(request).filter(|_| !request.contains_key(FROM_SCRIPT));
            let status = visit.trouble().map_or(StatusCode::OK, |trouble| trouble.status);
            (
                document(status, frame::around(visit, screen, notice.as_deref())),
                notice.map(|_| notice_cookie(None)),
            )
        }
        Reply::Go(next, notice) => {
            let mut response = go(&next);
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

pub(crate) fn document(status: StatusCode, markup: Markup) -> Response {
    (status, Html(markup.into_string())).into_response()
}

pub(crate) fn go(next: &Url) -> Response {
    Redirect::to(&next.to_string()).into_response()
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        document(self.status, frame::alone_with(&self))
    }
}

/// A failure breaks the response off, so the browser does not take half a file for a whole one.
fn streamed(write: Writer) -> Body {
    let (sender, mut receiver) = channel(4);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(1 << 16, Pipe(sender.clone()));
        if let Err(error) = write(&mut out).and_then(|()| out.flush()) {
            sender.blocking_send(Err(error)).ok();
        }
    });
    Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)))
}

struct Pipe(Sender<io::Result<Vec<u8>>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(bytes.into()))
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.0.is_closed() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }
}
