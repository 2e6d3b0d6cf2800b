//! Sends one request and reads its response, within the limits on time and size.

use std::{
    io::{ErrorKind, Read},
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use serde_json::Value as Json;
use ureq::{
    Agent, Error, Timeout,
    http::{self, HeaderMap},
    tls::{Certificate, RootCerts, TlsConfig},
};
use url::{Host, Url};

use crate::UnansweredCause;

/// Idle connections are dropped soon, because a create that is sent just as the server closes one would be in
/// doubt.
const MAX_IDLE: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Bytes beyond ASCII are encoded whatever the set.
const UNPRINTABLE: &AsciiSet = &CONTROLS.remove(b'\t');
/// What routers and gateways say of a path that they do not know.
const WORDS_OF_ROUTERS: &[&str] =
    &["route", "endpoint", "page not found", "no handler", "unrecognized request url"];

pub(super) struct Transport {
    agent: Agent,
    response_bytes: usize,
}

pub(super) struct Response {
    pub status: u16,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

pub(super) enum TransportError {
    /// The request never left, so it is safe to send again.
    Unsent(String),
    Unanswered(UnansweredCause, String),
    /// The answer is over the limit, and would be so again.
    TooLarge(String),
}

impl Transport {
    pub fn new(base: &Url, timeout: Duration, concurrency: usize, response_bytes: usize) -> Self {
        static TLS: LazyLock<TlsConfig> = LazyLock::new(|| {
            let roots = rustls_native_certs::load_native_certs().certs;
            let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
            #[expect(
                deprecated,
                reason = "ring lacks post-quantum key exchange, and its successor takes minutes to build"
            )]
            let provider = Arc::new(rustls::crypto::ring::default_provider());
            TlsConfig::builder()
                .root_certs(RootCerts::from(roots))
                .unversioned_rustls_crypto_provider(provider)
                .build()
        });
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            // A redirect could take the credentials to another host.
            .max_redirects(0)
            .timeout_global(Some(timeout))
            .timeout_connect(Some(CONNECT_TIMEOUT.min(timeout / 2)))
            .max_idle_age(MAX_IDLE)
            .max_idle_connections(concurrency)
            .max_idle_connections_per_host(concurrency)
            .user_agent(concat!("crosstie/", env!("CARGO_PKG_VERSION")))
            .tls_config(TLS.clone());
        if matches!(base.host(), Some(Host::Domain("localhost"))) || base.host_str().is_some_and(is_loopback)
        {
            config = config.proxy(None);
        }
        Self { agent: config.build().new_agent(), response_bytes }
    }

    pub fn exchange(
        &self,
        method: &str,
        url: &Url,
        headers: &[(String, String)],
        body: Option<&str>,
    ) -> Result<Response, TransportError> {
        let start = http::Request::builder().method(method).uri(url.as_str());
        let request = headers.iter().fold(start, |request, (name, value)| request.header(name, value));
        let invalid = |error: http::Error| TransportError::Unsent(format!("it cannot be sent ({error})"));
        // Without a body, these methods would be sent with chunked encoding, and many servers insist on a
        // Content-Length.
        let empty = ["POST", "PUT", "PATCH"].contains(&method).then_some("");
        let sent = match body.or(empty) {
            Some(body) => self.agent.run(request.body(body).map_err(invalid)?),
            None => self.agent.run(request.body(()).map_err(invalid)?),
        };
        let ((parts, body), mut bytes) = (sent?.into_parts(), Vec::new());
        body.into_reader().take(self.response_bytes as u64 + 1).read_to_end(&mut bytes).map_err(|error| {
            let why = if let Error::Timeout(_) = Error::from(error) {
                UnansweredCause::TimedOut
            } else {
                UnansweredCause::Lost
            };
            TransportError::Unanswered(
                why,
                "its answer did not end properly, or not within the connection's timeout".into(),
            )
        })?;
        if bytes.len() > self.response_bytes {
            let limit = self.response_bytes;
            return Err(TransportError::TooLarge(format!(
                "its answer is over the limit response_bytes ({limit}). Ask for smaller pages, or raise it"
            )));
        }
        Ok(Response { status: parts.status.as_u16(), headers: parts.headers, body: bytes })
    }
}

fn is_loopback(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl From<Error> for TransportError {
    fn from(error: Error) -> Self {
        let unreachable = [
            ErrorKind::ConnectionRefused,
            ErrorKind::HostUnreachable,
            ErrorKind::NetworkUnreachable,
            ErrorKind::AddrNotAvailable,
        ];
        let is_unsent = match &error {
            Error::HostNotFound
            | Error::ConnectionFailed
            | Error::ConnectProxyFailed(_)
            | Error::BadUri(_) => true,
            Error::Timeout(Timeout::Resolve | Timeout::Connect) | Error::Tls(_) | Error::Rustls(_) => true,
            Error::Io(cause) => {
                let tls = cause.get_ref().and_then(|inner| inner.downcast_ref());
                unreachable.contains(&cause.kind())
                    || matches!(tls, Some(rustls::Error::InvalidCertificate(_)))
                    // The resolver's errors have no kind of their own.
                    || cause.to_string().starts_with("failed to lookup address")
            }
            _ => false,
        };
        match error {
            _ if is_unsent => {
                Self::Unsent(format!("it cannot be reached ({error}). Check its URL and the network"))
            }
            Error::Timeout(_) => Self::Unanswered(
                UnansweredCause::TimedOut,
                "it had no answer within the connection's timeout".into(),
            ),
            _ => Self::Unanswered(UnansweredCause::Lost, format!("it had no answer ({error})")),
        }
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The values of a header that holds URLs, with whatever is not ASCII percent-encoded.
    pub fn urls_in<'r>(&'r self, name: &str) -> impl Iterator<Item = String> + use<'r> {
        self.headers
            .get_all(name)
            .into_iter()
            .map(|value| percent_encode(value.as_bytes(), UNPRINTABLE).to_string())
    }

    pub fn redirect(&self) -> Option<String> {
        self.urls_in("location").next().filter(|_| [301, 302, 303, 307, 308].contains(&self.status))
    }

    pub fn is_not_found(&self) -> bool {
        [404, 410].contains(&self.status)
    }

    /// Whether it is a 404 or 410 that can be about a record. One that is a web page, or that speaks of a
    /// route, is about a wrong path.
    pub fn says_record_is_gone(&self, url: &Url) -> bool {
        let is_from_router = || {
            let (text, path) =
                (String::from_utf8_lossy(&self.body).to_lowercase(), url.path().to_lowercase());
            // "No such route" is about a record if the records are at `/routes`.
            WORDS_OF_ROUTERS.iter().any(|words| text.contains(words) && !path.contains(words))
        };
        self.is_not_found() && !self.is_web_page() && !is_from_router()
    }

    /// Whether it says, in the way of RFC 6750, that the token lacks the scope for such calls.
    pub fn denies_scope(&self) -> bool {
        self.status == 403
            && self
                .header("www-authenticate")
                .is_some_and(|challenge| challenge.contains("insufficient_scope"))
    }

    /// What to add to the message of a refusal.
    pub fn remedy(&self) -> &'static str {
        if self.status == 403 { ". Check what the connection's auth has a right to" } else { "" }
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn is_web_page(&self) -> bool {
        let body = self.body.trim_ascii_start();
        let start = body.iter().take(9).map(u8::to_ascii_lowercase).collect::<Vec<_>>();
        let is_declared = self.header("content-type").is_some_and(|kind| kind.contains("html"));
        ["<html", "<!doctype", "<head", "<body", "<h1", "<title"]
            .iter()
            .any(|tag| start.starts_with(tag.as_bytes()))
            || is_declared && body.starts_with(b"<")
    }

    /// Parses the body. An empty one gives null.
    pub fn json(&self) -> serde_json::Result<Json> {
        let text = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body).trim_ascii();
        if text.is_empty() { Ok(Json::Null) } else { serde_json::from_slice(text) }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        let until = || {
            Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
        };
        text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
    }
}
