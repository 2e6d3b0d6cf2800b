//! Calls another hub's API. It tries once: a subscription has its own way of trying again.

use std::time::Duration;

use crosstie_model::Remote;
use url::Url;

use super::{
    client::web_url,
    transport::{Mishap, Transport},
};
use crate::{Environment, Fault, secrets::Secrets};

const QUICK: Duration = Duration::from_secs(5);
const PATIENT: Duration = Duration::from_secs(60);
/// Far more than a hub answers with, unless single records are huge.
const RESPONSE_BYTES: usize = 256 << 20;

pub struct Peer {
    base: Url,
    headers: Vec<(String, String)>,
    secrets: Secrets,
    quick: Transport,
    patient: Transport,
}

/// How long an answer may take.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Light,
    Heavy,
}

impl Peer {
    pub fn new(remote: &Remote, environment: Environment) -> Result<Self, Fault> {
        let secrets = Secrets::new(environment);
        let base = web_url(&secrets.expand(&remote.url)?, "url")?;
        let token = format!("Bearer {}", secrets.expand(&remote.token)?);
        let headers =
            vec![("authorization".into(), token), ("content-type".into(), "application/json".into())];
        let [quick, patient] =
            [QUICK, PATIENT].map(|timeout| Transport::new(&base, timeout, 2, RESPONSE_BYTES));
        Ok(Self { base, headers, secrets, quick, patient })
    }

    /// A call with a body is a POST. Returns the status and the answer, or why there is none.
    pub fn call(
        &self,
        path: &[&str],
        query: &[(&str, String)],
        body: Option<&str>,
        effort: Effort,
    ) -> Result<(u16, Vec<u8>), String> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let transport = if effort == Effort::Heavy { &self.patient } else { &self.quick };
        match transport.exchange(if body.is_some() { "POST" } else { "GET" }, &url, &self.headers, body) {
            Ok(response) => Ok((response.status, response.body)),
            Err(Mishap::Unsent(cause) | Mishap::Unanswered(_, cause) | Mishap::TooLarge(cause)) => {
                Err(self.redact(&cause))
            }
        }
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets.redact(text)
    }
}
