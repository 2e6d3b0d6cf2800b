//! Calls another hub's API, for a subscription. It tries each call once, since a subscription has its own
//! retries.

use std::time::Duration;

use crosstie_model::RemoteHub;
use url::Url;

use super::{
    client::web_url,
    transport::{Transport, TransportError},
};
use crate::{Environment, Fault, secrets::Secrets};

const SHORT_TIMEOUT: Duration = Duration::from_secs(5);
const LONG_TIMEOUT: Duration = Duration::from_secs(60);
/// This is far more than a hub answers with, unless single records are huge.
const RESPONSE_BYTES: usize = 256 << 20;

pub struct HubClient {
    base: Url,
    headers: Vec<(String, String)>,
    secrets: Secrets,
    short: Transport,
    long: Transport,
}

/// How long an answer may take.
#[derive(Clone, Copy, PartialEq)]
pub enum CallTimeout {
    Short,
    Long,
}

impl HubClient {
    pub fn new(remote: &RemoteHub, environment: Environment) -> Result<Self, Fault> {
        let secrets = Secrets::new(environment);
        let base = web_url(&secrets.expand(&remote.url)?, "url")?;
        let token = format!("Bearer {}", secrets.expand(&remote.token)?);
        let headers =
            vec![("authorization".into(), token), ("content-type".into(), "application/json".into())];
        let [short, long] =
            [SHORT_TIMEOUT, LONG_TIMEOUT].map(|timeout| Transport::new(&base, timeout, 2, RESPONSE_BYTES));
        Ok(Self { base, headers, secrets, short, long })
    }

    /// A call with a body is a POST. Returns the status and the answer, or why there is none.
    pub fn call(
        &self,
        path: &[&str],
        query: &[(&str, String)],
        body: Option<&str>,
        call_timeout: CallTimeout,
    ) -> Result<(u16, Vec<u8>), String> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let transport = if call_timeout == CallTimeout::Long { &self.long } else { &self.short };
        match transport.exchange(if body.is_some() { "POST" } else { "GET" }, &url, &self.headers, body) {
            Ok(response) => Ok((response.status, response.body)),
            Err(
                TransportError::Unsent(cause)
                | TransportError::Unanswered(_, cause)
                | TransportError::TooLarge(cause),
            ) => Err(self.redact(&cause)),
        }
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets.redact(text)
    }
}
