//! Sends a call with its credentials, within the connection's rate and quota, and retries it where that is
//! safe.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use crosstie_model::{
    Text,
    flow::{BodyEncoding, Http, Method},
    shortened,
};
use serde_json::{Value as Json, json};
use url::Url;

use super::{
    auth::Authenticator,
    locked,
    template::{form_encoded, form_pairs},
    transport::{Response, Transport, TransportError},
    webhook::Signer,
};
use crate::{ConnectionStore, Fault, UnansweredCause, secrets::Secrets};

const FIRST_DELAY: Duration = Duration::from_millis(200);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// If a server asks for a longer wait than this, the rest is left for the next run.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// Booking time for calls costs a commit in the hub, so at a high `rate` one booking covers several calls.
const MIN_BOOKING: Duration = Duration::from_millis(100);

pub(crate) struct Client {
    pub(super) name: Text,
    pub(super) settings: Arc<Http>,
    pub(super) base: Url,
    pub(super) secrets: Arc<Secrets>,
    pub(super) store: Arc<dyn ConnectionStore>,
    pub(super) transport: Transport,
    headers: Vec<(String, String)>,
    authenticator: Authenticator,
    rate_limit: Mutex<RateLimit>,
    pub(super) abandoned_calls: AtomicU64,
}

struct RateLimit {
    next_call: Instant,
    /// The end of the time that this run has booked for its calls.
    booked_until: Instant,
}

#[derive(Clone)]
pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    /// The call as the model writes it, for messages.
    pub label: String,
    pub body: Option<Json>,
    pub headers: Vec<(String, String)>,
    pub retry: RetryPolicy,
    pub signer: Option<Signer>,
    /// A redirect within the origin is given to the caller, rather than stopping the flow.
    pub takes_redirects: bool,
    /// Its URL has the ID of one record.
    pub names_record: bool,
}

impl Request {
    /// Where a link in the answer leads, unless that would take the credentials to another server.
    pub fn on_same_origin(&self, target: &str) -> Option<Url> {
        self.url.join(target).ok().filter(|url| url.origin() == self.url.origin())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RetryPolicy {
    /// A read, an update or a delete, which can always be sent again.
    Safe,
    /// A create that is safe to repeat, because the server honours its idempotency key.
    Idempotent,
    /// A create that an earlier call may already have made.
    Again,
    /// Any other create. It is sent again only if it surely was not made.
    Never,
}

impl Client {
    pub fn new(
        name: &Text,
        settings: Arc<Http>,
        secrets: Arc<Secrets>,
        store: Arc<dyn ConnectionStore>,
    ) -> Result<Self, Fault> {
        let base = web_url(&secrets.expand(&settings.base_url)?, "base_url")?;
        let headers = settings.headers.iter().map(|(name, value)| Ok((name.clone(), secrets.expand(value)?)));
        Ok(Self {
            name: name.clone(),
            headers: headers.collect::<Result<_, Fault>>()?,
            authenticator: Authenticator::new(settings.auth.as_ref(), &secrets)?,
            transport: Transport::new(&base, settings.timeout, settings.concurrency, settings.response_bytes),
            rate_limit: Mutex::new(RateLimit { next_call: Instant::now(), booked_until: Instant::now() }),
            abandoned_calls: AtomicU64::new(0),
            base,
            settings,
            secrets,
            store,
        })
    }

    /// Returns a successful response, or a refusal that may be about this call alone. Anything else is a
    /// fault.
    pub(super) fn send(&self, request: &Request) -> Result<Response, Fault> {
        // Once one try may have worked, `uncertain` holds its fault, and is returned in place of any later
        // one. A later refusal does not show that nothing was written.
        let (mut uncertain, mut renewed) = (None, false);
        for attempt in 1.. {
            let stopped = |cause: String| Fault::Stopped(format!("{}: {cause}", request.label));
            let unanswered =
                |why, cause: String| Fault::Unanswered(why, format!("{}: {cause}", request.label));
            let mut wait = None;
            let fault = match self.exchange(request).map_err(|fault| uncertain.clone().unwrap_or(fault))? {
                Err(TransportError::Unsent(cause)) => stopped(cause),
                Err(TransportError::Unanswered(why, cause)) => unanswered(why, cause),
                Err(TransportError::TooLarge(cause)) => {
                    return Err(unanswered(UnansweredCause::ServerError, cause));
                }
                Ok(response) => {
                    wait = response.retry_after();
                    let may_exist = request.retry == RetryPolicy::Again
                        || request.retry == RetryPolicy::Idempotent && uncertain.is_some();
                    match response.status {
                        _ if self.is_throttled(&response) => {
                            self.hold_calls(wait);
                            let (label, said) = (&request.label, self.describe(&response));
                            let remedy = match wait.filter(|wait| *wait > MAX_RETRY_AFTER) {
                                Some(wait) => {
                                    format!("It asks for a wait of {} minutes", wait.as_secs().div_ceil(60))
                                }
                                None => "Lower the connection's rate".into(),
                            };
                            let cause = format!("{label}: it is being throttled ({said}). {remedy}");
                            Fault::Throttled { cause, next_page: None }
                        }
                        401 if !std::mem::replace(&mut renewed, true)
                            && self.authenticator.forget_token() =>
                        {
                            continue;
                        }
                        403 if let Some(fault) = uncertain => return Err(fault),
                        status if status == 401 || response.denies_scope() => {
                            let cause = format!(
                                "it answered {}. Check the connection's auth",
                                self.describe(&response)
                            );
                            return Err(uncertain.unwrap_or(stopped(cause)));
                        }
                        _ if request.takes_redirects
                            && response
                                .redirect()
                                .is_some_and(|target| request.on_same_origin(&target).is_some()) =>
                        {
                            return Ok(response);
                        }
                        status @ (300..=303 | 305..=399) => {
                            let to = response.header("location").unwrap_or("another place");
                            let cause = format!(
                                "it redirects ({status}) to {to}. Check base_url, the path and the auth"
                            );
                            // A 302 or 303 may lead to a sign-in page, but many servers also send one after a
                            // write that was made.
                            let may_be_made = [302, 303].contains(&status) && request.method != Method::Get;
                            // An update of a record that has been merged may be sent on to its survivor.
                            let is_about_record = request.names_record
                                && response
                                    .redirect()
                                    .is_some_and(|to| request.on_same_origin(&to).is_some());
                            return Err(uncertain.unwrap_or(if may_be_made {
                                unanswered(UnansweredCause::ServerError, cause)
                            } else if is_about_record {
                                Fault::Refused(format!("{}: {cause}", request.label))
                            } else {
                                stopped(cause)
                            }));
                        }
                        // A repeated create may be refused just because the first try was made, so it stays
                        // in doubt.
                        304 | 400..=499 if may_exist => {
                            return Err(unanswered(
                                UnansweredCause::ServerError,
                                format!("it answered {}", self.describe(&response)),
                            ));
                        }
                        // A gateway has timed out, and the server behind it may still be working on the call.
                        504 | 524 => unanswered(
                            UnansweredCause::TimedOut,
                            format!("it answered {}", self.describe(&response)),
                        ),
                        408 | 500.. => unanswered(
                            UnansweredCause::ServerError,
                            format!("it answered {}", self.describe(&response)),
                        ),
                        _ => return Ok(response),
                    }
                }
            };
            if matches!(fault, Fault::Unanswered(UnansweredCause::Lost | UnansweredCause::TimedOut, _)) {
                self.abandoned_calls.fetch_add(1, Relaxed);
            }
            let is_unanswered = matches!(fault, Fault::Unanswered(..));
            if is_unanswered {
                uncertain = Some(fault.clone());
            }
            let may_repeat = !is_unanswered || request.retry != RetryPolicy::Never;
            match self.delay_after(attempt, wait).filter(|_| may_repeat) {
                Some(delay) => sleep(delay),
                None => return Err(uncertain.unwrap_or(fault)),
            }
        }
        unreachable!("the attempts are counted without end")
    }

    /// How long to wait before the next try. Returns `None` if there is to be none.
    pub(super) fn delay_after(&self, attempt: usize, retry_after: Option<Duration>) -> Option<Duration> {
        let backoff = FIRST_DELAY.saturating_mul(1 << (attempt - 1).min(10)).min(MAX_DELAY);
        let delay = retry_after.unwrap_or(backoff.mul_f64(rand::random_range(0.5..1.0)));
        (attempt < self.settings.attempts && delay <= MAX_RETRY_AFTER).then_some(delay)
    }

    fn exchange(&self, request: &Request) -> Result<Result<Response, TransportError>, Fault> {
        let (mut headers, mut form) = (self.headers.clone(), Vec::new());
        let (kind, body) = match (&request.body, self.settings.encoding) {
            (None, _) => ("", None),
            (Some(body), BodyEncoding::Json) => ("application/json", Some(body.to_string())),
            (Some(body), BodyEncoding::Form) => {
                form = form_pairs(body);
                ("application/x-www-form-urlencoded", Some(form_encoded(&form)))
            }
        };
        for (name, default) in [("Accept", "application/json"), ("Content-Type", kind)] {
            if !default.is_empty() && headers.iter().all(|(given, _)| !given.eq_ignore_ascii_case(name)) {
                headers.push((name.into(), default.into()));
            }
        }
        self.wait_for_turn()?;
        headers.retain(|(name, _)| request.headers.iter().all(|(own, _)| !own.eq_ignore_ascii_case(name)));
        headers.extend(request.headers.iter().cloned());
        headers.extend(
            request.signer.iter().flat_map(|signer| signer.headers(body.as_deref().unwrap_or_default())),
        );
        headers.extend(self.authenticator.header(self, request, &form)?);
        Ok(self.transport.exchange(request.method.as_str(), &request.url, &headers, body.as_deref()))
    }

    fn wait_for_turn(&self) -> Result<(), Fault> {
        if let Some(budget) = self.settings.daily_calls
            && !self.store.spend_call(&self.name, budget).map_err(Fault::Stopped)?
        {
            let cause = format!("today's {budget} daily_calls are spent. The rest waits until midnight, UTC");
            return Err(Fault::Throttled { cause, next_page: None });
        }
        // The lock is held through the wait, since the calls beside this one come after it anyway.
        let (mut rate_limit, min_interval) = (locked(&self.rate_limit), self.settings.min_interval);
        sleep(rate_limit.next_call.saturating_duration_since(Instant::now()));
        if !min_interval.is_zero() && Instant::now() + min_interval > rate_limit.booked_until {
            let span = if min_interval * 2 < MIN_BOOKING { MIN_BOOKING } else { min_interval };
            sleep(self.store.book_calls(&self.name, span).map_err(Fault::Stopped)?);
            rate_limit.booked_until = Instant::now() + span;
        }
        rate_limit.next_call = Instant::now() + min_interval;
        Ok(())
    }

    /// Makes the other calls on this connection wait for a `Retry-After` too.
    fn hold_calls(&self, wait: Option<Duration>) {
        let until = Instant::now() + wait.filter(|wait| *wait <= MAX_RETRY_AFTER).unwrap_or_default();
        let mut rate_limit = locked(&self.rate_limit);
        rate_limit.next_call = rate_limit.next_call.max(until);
    }

    fn is_throttled(&self, response: &Response) -> bool {
        let answer = || json!({"status": response.status, "body": response.json().unwrap_or_default()});
        // Most answers lack the fields that the expression reads, so an error in it means "not throttled".
        response.status == 429
            || response.status == 403 && response.retry_after().is_some()
            || self
                .settings
                .throttled
                .as_ref()
                .is_some_and(|throttled| throttled.holds(&answer()) == Ok(true))
    }

    /// Whether the answer is a 404 or 410 about one record, rather than about the route.
    pub(super) fn says_record_is_gone(&self, request: &Request, response: &Response) -> bool {
        let Some(gone) = &self.settings.gone else { return response.says_record_is_gone(&request.url) };
        let body = || response.json().unwrap_or_else(|_| String::from_utf8_lossy(&response.body).into());
        response.is_not_found() && gone.holds(&json!({"status": response.status, "body": body()})) == Ok(true)
    }

    /// Describes a response for a message, by its status and the start of its body.
    pub(super) fn describe(&self, response: &Response) -> String {
        let text = self.secrets.redact(&String::from_utf8_lossy(&response.body));
        let words: Vec<_> = text.split_whitespace().take(200).collect();
        format!("{} {}", response.status, shortened(&words.join(" "), 500)).trim_end().into()
    }
}

pub(super) fn web_url(text: &str, setting: &str) -> Result<Url, Fault> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()) && url.fragment().is_none());
    url.ok_or_else(|| {
        Fault::Misconfigured(format!("{setting} is not a URL. Write it like https://shop.example/api"))
    })
}
