//! A connection: how to reach one system, and how to sign in to it.

use std::{sync::Arc, time::Duration};

use super::{Path, Setting};
use crate::{Formula, Text};

#[derive(Clone, Debug)]
pub struct Connection {
    /// This is also its name as a source.
    pub name: Text,
    pub kind: ConnectionKind,
    /// Its part of the model file in a canonical form, by which a change to it is noticed.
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
    /// The least time from one call to the next, which follows from `rate`.
    pub min_interval: Duration,
    pub daily_calls: Option<u64>,
    /// How many times a call is tried in all.
    pub attempts: usize,
    pub response_bytes: usize,
    /// An expression of `status` and `body` that recognises an answer which means 429.
    pub throttled: Option<Formula>,
    /// Holds for a 404 or 410 that is about one record.
    pub gone: Option<Formula>,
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
    /// The first refresh token. A server may replace it with others.
    pub refresh_token: Option<Setting>,
    pub jwt: Option<Jwt>,
    /// The header that carries the bare access token, in place of `Authorization`.
    pub header: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    Body,
    Basic,
}

#[derive(Clone, Debug)]
pub struct Jwt {
    /// The private key, in PEM.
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
    /// Whether a database URL has a password written in it. The model's reader refuses most of these, but
    /// mistakes `ada:12/34@db` for a host, a port and a path.
    pub fn shows_password(&self) -> bool {
        let ConnectionKind::Sql { url, .. } = &self.kind else { return false };
        let Some(super::TemplatePart::Text(start)) = url.0.first() else { return false };
        let credentials = start.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        !start.starts_with("sqlite:")
            && credentials.is_some_and(|(credentials, _)| {
                credentials.split_once(':').is_some_and(|(_, password)| {
                    // In `host:5432/db?user=me@corp`, the `@` is part of a parameter, and there is no
                    // password.
                    !password.is_empty()
                        && !password.split_once('?').is_some_and(|(_, query)| query.contains('='))
                })
            })
    }
}
