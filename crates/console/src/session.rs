//! The session cookie, the notice cookie, and the defences against cross-site request forgery (CSRF).

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use cookie::{Cookie, SameSite, time::Duration};
use crosstie_hub::{Caller, Error, SESSION_LIFE, Unauthorized};
use maud::{Markup, html};

use crate::{
    error::{PageError, Result},
    params::Params,
    state::{Console, blocking},
    url::ROOT,
};

const SESSION: &str = "crosstie_session";
/// Carries a notice such as "Saved" across a redirect. It is a cookie because, in the URL, anyone could craft
/// a link that makes a page say anything.
const NOTICE: &str = "crosstie_notice";
const MAX_NOTICE_CHARS: usize = 400;
pub(crate) const CSRF_FIELD: &str = "_proof";

#[derive(Clone)]
pub(crate) struct Session {
    pub secret: String,
    pub caller: Arc<Caller>,
}

impl Session {
    pub async fn of(console: &Console, headers: &HeaderMap) -> Result<Self> {
        let secret = cookie_in(headers, SESSION).ok_or(Error::Unauthorized(Unauthorized::NoSession))?;
        let console = console.clone();
        blocking(move || Self::resume(&console, secret)).await
    }

    pub fn resume(console: &Console, secret: String) -> Result<Self> {
        Ok(Self { caller: console.hub.resume_session(&secret, console.token)?.into(), secret })
    }

    fn csrf_token(&self) -> blake3::Hash {
        blake3::derive_key("Crosstie console form proof", self.secret.as_bytes()).into()
    }

    /// The hidden field that every form which changes something must have.
    pub fn csrf_field(&self) -> Markup {
        html! { input type="hidden" name=(CSRF_FIELD) value=(self.csrf_token()); }
    }

    pub fn check_csrf_token(&self, form: &Params) -> Result<()> {
        match form.get(CSRF_FIELD).and_then(|token| blake3::Hash::from_hex(token).ok()) {
            Some(token) if token == self.csrf_token() => Ok(()),
            _ => Err(PageError::new(
                StatusCode::FORBIDDEN,
                "this form is from another session, so nothing was done. Check it, and send it again",
            )),
        }
    }

    /// Behind a TLS proxy we see plain HTTP, so the browser's `Origin` header decides whether the cookie is
    /// `Secure`.
    pub fn cookie(&self, request: &HeaderMap) -> HeaderValue {
        let is_https =
            request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
        set_cookie(SESSION, &self.secret, SESSION_LIFE.as_secs(), is_https)
    }
}

/// Browsers say where a request comes from. A client that sends neither header is not a browser, so no other
/// site can be making it send our cookie.
pub(crate) fn is_from_own_page(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host")),
        (None, None) => true,
    }
}

pub(crate) fn ended_session() -> HeaderValue {
    set_cookie(SESSION, "", 0, false)
}

pub(crate) fn notice_in(headers: &HeaderMap) -> Option<String> {
    cookie_in(headers, NOTICE)
}

/// Sets the notice, or with None deletes it.
pub(crate) fn notice_cookie(notice: Option<&str>) -> HeaderValue {
    let text: String = notice.unwrap_or_default().chars().take(MAX_NOTICE_CHARS).collect();
    set_cookie(NOTICE, &text, if notice.is_some() { 30 } else { 0 }, false)
}

fn cookie_in(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(Cookie::split_parse_encoded).flatten();
    cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().into())
}

/// `SameSite=Lax` and not `Strict`, so that a link to a record in a colleague's message opens without a new
/// sign-in.
fn set_cookie(name: &str, value: &str, seconds: u64, is_secure: bool) -> HeaderValue {
    let cookie =
        Cookie::build((name, value)).path(ROOT).http_only(true).same_site(SameSite::Lax).secure(is_secure);
    let line = cookie.max_age(Duration::seconds(seconds as i64)).build().encoded().to_string();
    HeaderValue::try_from(line).unwrap_or(HeaderValue::from_static(""))
}
