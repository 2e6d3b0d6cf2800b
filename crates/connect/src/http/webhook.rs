//! Signs the webhooks that flows send, and checks those that they take in.

use base64::{Engine, prelude::BASE64_STANDARD};
use crosstie_model::flow::{Endpoint, EndpointKind, Signature, Webhook};
use jiff::Timestamp;
use ring::{digest, hmac};
use serde_json::{Value as Json, json};

use crate::{Change, Environment, Fault, Write, secrets::Secrets};

/// A signed webhook that is older than this may be a replay.
const TOLERANCE_SECONDS: u64 = 300;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WebhookError {
    #[error("{0}")]
    Misconfigured(String),
    #[error("{0}")]
    Unsigned(&'static str),
    #[error("{0}")]
    Unreadable(String),
}

/// Signs outbound webhooks by the Standard Webhooks specification.
#[derive(Clone)]
pub(super) struct Signer {
    pub secret: hmac::Key,
    pub id: String,
}

impl Signer {
    pub fn headers(&self, body: &str) -> [(String, String); 3] {
        let now = Timestamp::now().as_second().to_string();
        let signature = BASE64_STANDARD
            .encode(hmac::sign(&self.secret, &signed_content(&self.id, &now, body.as_bytes())));
        [
            ("webhook-id", self.id.clone()),
            ("webhook-timestamp", now),
            ("webhook-signature", format!("v1,{signature}")),
        ]
        .map(|(name, value)| (name.into(), value))
    }
}

fn signed_content(id: &str, timestamp: &str, body: &[u8]) -> Vec<u8> {
    [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.')
}

pub(super) fn key(webhook: &Webhook, secrets: &Secrets) -> Result<hmac::Key, Fault> {
    let secret = secrets.expand(&webhook.secret)?;
    let bytes = match webhook.signature {
        Signature::Header(_) => secret.into_bytes(),
        Signature::StandardWebhooks => BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).map_err(|_| {
            Fault::Misconfigured("the webhook's secret is not base64. Write it as whsec_ and 24 to 64 random bytes in base64".into())
        })?,
    };
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

pub(super) fn event(write: &Write, payload: Json) -> Json {
    let kind = match write.change {
        Change::Create | Change::Repeat => "create",
        Change::Update(_) => "update",
        Change::Delete(_) => "delete",
    };
    json!({"type": kind, "id": write.id().unwrap_or(&write.key).as_str(), "data": payload})
}

pub(super) fn digest<'k>(keys: impl Iterator<Item = &'k str>) -> String {
    hex(&digest::digest(&digest::SHA256, keys.collect::<String>().as_bytes()).as_ref()[..16])
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Checks a webhook's signature, and gives its items.
pub fn take_webhook(
    (endpoint, webhook): (&Endpoint, &Webhook),
    environment: Environment,
    header: &dyn Fn(&str) -> Option<String>,
    body: &[u8],
) -> Result<Vec<Json>, WebhookError> {
    let key = key(webhook, &Secrets::new(environment))
        .map_err(|fault| WebhookError::Misconfigured(fault.to_string()))?;
    let need = |name| header(name).ok_or(WebhookError::Unsigned("a header of the signature is missing"));
    let is_signed = match &webhook.signature {
        Signature::StandardWebhooks => {
            let timestamp = need("webhook-timestamp")?;
            if !timestamp
                .parse()
                .is_ok_and(|sent: i64| sent.abs_diff(Timestamp::now().as_second()) <= TOLERANCE_SECONDS)
            {
                return Err(WebhookError::Unsigned(
                    "its timestamp is over five minutes off. Check the sender's clock",
                ));
            }
            let expected = hmac::sign(&key, &signed_content(&need("webhook-id")?, &timestamp, body));
            let expected = format!("v1,{}", BASE64_STANDARD.encode(expected));
            need("webhook-signature")?.split(' ').any(|given| is_same(&key, given, &expected))
        }
        Signature::Header(name) => {
            let (given, expected) = (need(name)?, hmac::sign(&key, body));
            let spellings = [BASE64_STANDARD.encode(expected), hex(expected.as_ref())];
            spellings.iter().any(|expected| is_same(&key, given.trim_start_matches("sha256="), expected))
        }
    };
    if !is_signed {
        return Err(WebhookError::Unsigned(
            "its signature does not match. Check that both sides have the same secret",
        ));
    }
    let body: Json = serde_json::from_slice(body)
        .map_err(|error| WebhookError::Unreadable(format!("the body is not JSON: {error}")))?;
    let found = webhook.items.as_ref().map_or(Some(vec![&body]), |items| items.all(&body));
    let found = found.ok_or_else(|| {
        WebhookError::Unreadable("the body has nothing where the webhook's items says".into())
    })?;
    let items = found
        .into_iter()
        .flat_map(|found| found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice));
    let envelope =
        if let EndpointKind::Http(http) = &endpoint.kind { http.envelope.as_deref() } else { None };
    Ok(items.map(|item| super::unwrapped(endpoint, envelope, item.clone())).collect())
}

/// Compares two signatures in constant time, by comparing their MACs.
fn is_same(key: &hmac::Key, given: &str, expected: &str) -> bool {
    hmac::verify(key, given.as_bytes(), hmac::sign(key, expected.as_bytes()).as_ref()).is_ok()
}
