//! Adds a connection's credentials to its calls.

mod cipher;
mod jwt;
mod oauth1;
mod oauth2;

use base64::{Engine, prelude::BASE64_STANDARD};
use crosstie_model::flow::Auth;

use super::{Client, client::Request};
use crate::{Fault, secrets::Secrets};

pub(super) enum Authenticator {
    Anonymous,
    Header(String, String),
    OAuth2(Box<oauth2::Tokens>),
    OAuth1(Box<oauth1::Credentials>),
}

impl Authenticator {
    /// Reads every variable, so that a missing one is named before any call.
    pub fn new(auth: Option<&Auth>, secrets: &Secrets) -> Result<Self, Fault> {
        Ok(match auth {
            None => Self::Anonymous,
            Some(Auth::Bearer(token)) => {
                Self::Header(AUTHORIZATION.into(), format!("Bearer {}", secrets.expand(token)?))
            }
            Some(Auth::Basic { user, password }) => Self::Header(
                AUTHORIZATION.into(),
                basic(&secrets.expand(user)?, &secrets.expand(password)?, secrets),
            ),
            Some(Auth::Header { name, value }) => Self::Header(name.clone(), secrets.expand(value)?),
            Some(Auth::OAuth2(settings)) => Self::OAuth2(Box::new(oauth2::Tokens::new(settings, secrets)?)),
            Some(Auth::OAuth1(settings)) => {
                Self::OAuth1(Box::new(oauth1::Credentials::new(settings, secrets)?))
            }
        })
    }

    pub fn header(
        &self,
        client: &Client,
        request: &Request,
        form: &[(String, String)],
    ) -> Result<Option<(String, String)>, Fault> {
        Ok(match self {
            Self::Anonymous => None,
            Self::Header(name, value) => Some((name.clone(), value.clone())),
            Self::OAuth2(tokens) => Some(match (tokens.access_token(client)?, &tokens.header) {
                (token, Some(name)) => (name.clone(), token),
                (token, None) => (AUTHORIZATION.into(), format!("Bearer {token}")),
            }),
            Self::OAuth1(credentials) => {
                Some((AUTHORIZATION.into(), credentials.sign(request.method.as_str(), &request.url, form)))
            }
        })
    }

    /// Drops the cached access token, and says whether a new one can be requested.
    pub fn forget_token(&self) -> bool {
        let Self::OAuth2(tokens) = self else { return false };
        tokens.forget();
        true
    }
}

const AUTHORIZATION: &str = "Authorization";

fn basic(user: &str, password: &str, secrets: &Secrets) -> String {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    secrets.hide(&encoded, "(credentials)");
    format!("Basic {encoded}")
}

fn nonce() -> String {
    format!("{:032x}", rand::random::<u128>())
}
