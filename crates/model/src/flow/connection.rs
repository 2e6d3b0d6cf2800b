use std::{sync::Arc, time::Duration};

use super::{Path, Setting};
use crate::{Formula, Text};

#[derive(Clone, Debug)]
pub struct Connection {
    /// It is the name of its source too.
    pub name: Text,
    pub kind: ConnectionKind,
    /// What the file says of it, whatever the layout.
    pub definition: String,
}

#[derive(Clone, Debug)]
pub enum ConnectionKind {
    Http(Arc<Http>),
    Sql { url: Setting, timeout: Duration },
    Files { folder: Setting },
}

#[derive(Clone, Debug)]
pub struct Http {
    pub base_url: Setting,
    pub auth: Option<Auth>,
    pub headers: Vec<(String, Setting)>,
    pub timeout: Duration,
    pub concurrency: usize,
    /// The least time from one call to the next.
    pub min_interval: Duration,
    pub daily_calls: Option<u64>,
    /// How often a call is made before it is given up.
    pub attempts: usize,
    pub response_bytes: usize,
    /// Of `status` and `body`.
    pub throttled: Option<Formula>,
    /// Where an answer with a 2xx status may tell of a failure.
    pub error: Option<Path>,
    pub encoding: BodyEncoding,
    /// What is sent in place of null.
    pub clear_with: Option<String>,
    pub quote_escape: Option<QuoteEscape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyEncoding {
    Json,
    Form,
}

/// How a `'` is written in a value that a URL has between quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuoteEscape {
    Backslash,
    Double,
}

#[derive(Clone, Debug)]
pub enum Auth {
    Bearer(Setting),
    Basic { user: Setting, password: Setting },
    Header { name: String, value: Setting },
    OAuth2(Box<OAuth2>),
    OAuth1(Box<OAuth1>),
}

#[derive(Clone, Debug)]
pub struct OAuth2 {
    pub token_url: Setting,
    pub client_id: Option<Setting>,
    pub client_secret: Option<Setting>,
    pub client_auth: ClientAuth,
    pub scope: Option<Setting>,
    /// The first one. A server may hand out others.
    pub refresh_token: Option<Setting>,
    pub jwt: Option<Jwt>,
    /// Takes the bare token, in place of `Authorization`.
    pub header: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    Body,
    Basic,
}

#[derive(Clone, Debug)]
pub struct Jwt {
    /// In PEM.
    pub key: Setting,
    pub key_id: Option<Setting>,
    pub algorithm: JwtAlgorithm,
    pub used_as: JwtUse,
    pub claims: Vec<(String, Setting)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JwtAlgorithm {
    Rs256,
    Ps256,
    Es256,
}

/// The two uses in RFC 7523.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JwtUse {
    Grant,
    ClientAssertion,
}

#[derive(Clone, Debug)]
pub struct OAuth1 {
    pub consumer_key: Setting,
    pub consumer_secret: Setting,
    pub token: Setting,
    pub token_secret: Setting,
    pub realm: Option<Setting>,
    pub algorithm: OAuth1Algorithm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OAuth1Algorithm {
    HmacSha1,
    HmacSha256,
}

impl Connection {
    /// The model's reader refuses most passwords in a URL, but takes one with a `/` for a port and a path.
    pub fn shows_password(&self) -> bool {
        let ConnectionKind::Sql { url, .. } = &self.kind else { return false };
        let Some(super::TemplatePart::Text(start)) = url.0.first() else { return false };
        let credentials = start.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        !start.starts_with("sqlite:")
            && credentials.is_some_and(|(credentials, _)| {
                credentials.split_once(':').is_some_and(|(_, password)| {
                    // In `host:5432/db?user=me@corp` the `@` is a parameter's.
                    !password.is_empty()
                        && !password.split_once('?').is_some_and(|(_, query)| query.contains('='))
                })
            })
    }
}
