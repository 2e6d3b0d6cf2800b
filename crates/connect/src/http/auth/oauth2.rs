//! Gets OAuth 2 access tokens (RFC 6749) when one is first needed, and again when it expires.

use std::{
    sync::Mutex,
    thread::sleep,
    time::{Duration, Instant},
};

use crosstie_model::flow::{ClientAuth, JwtUse, OAuth2, Setting, id_in};
use serde_json::Value as Json;
use url::Url;

use super::{AUTHORIZATION, basic, cipher::TokenCipher, jwt::Assertion};
use crate::{
    Fault,
    http::{
        Client, client::web_url, locked, percent_encoded, template::form_encoded, transport::TransportError,
    },
    secrets::Secrets,
};

pub struct Tokens {
    pub(super) header: Option<String>,
    url: Url,
    headers: Vec<(String, String)>,
    /// The form fields that every request for a token has.
    form: Vec<(String, String)>,
    assertion: Option<(Assertion, JwtUse)>,
    refresh: Option<(String, TokenCipher)>,
    /// The present access token, with its expiry if the server gave one.
    current: Mutex<Option<(String, Option<Instant>)>>,
}

impl Tokens {
    pub(super) fn new(settings: &OAuth2, secrets: &Secrets) -> Result<Self, Fault> {
        let expand =
            |setting: &Option<Setting>| setting.as_ref().map(|setting| secrets.expand(setting)).transpose();
        let (id, secret) = (expand(&settings.client_id)?, expand(&settings.client_secret)?);
        let mut headers = vec![
            ("Accept", "application/json".into()),
            ("Content-Type", "application/x-www-form-urlencoded".into()),
        ];
        let mut form = vec![("scope", expand(&settings.scope)?)];
        match settings.client_auth {
            ClientAuth::Body => form.extend([("client_id", id), ("client_secret", secret)]),
            ClientAuth::Basic => {
                let [id, secret] = [id, secret].map(|part| percent_encoded(&part.unwrap_or_default()));
                headers.push((AUTHORIZATION, basic(&id, &secret, secrets)));
            }
        }
        let sealed = |first: String| TokenCipher::new(&first, secrets).map(|cipher| (first, cipher));
        Ok(Self {
            header: settings.header.clone(),
            url: web_url(&secrets.expand(&settings.token_url)?, "token_url")?,
            headers: headers.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            form: form.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect(),
            assertion: settings
                .jwt
                .as_ref()
                .map(|jwt| Ok::<_, Fault>((Assertion::new(jwt, secrets)?, jwt.used_as)))
                .transpose()?,
            refresh: expand(&settings.refresh_token)?.map(sealed).transpose()?,
            current: Mutex::default(),
        })
    }

    pub(super) fn forget(&self) {
        *locked(&self.current) = None;
    }

    pub(super) fn access_token(&self, client: &Client) -> Result<String, Fault> {
        let mut current = locked(&self.current);
        if let Some((token, _)) =
            current.as_ref().filter(|(_, end)| end.is_none_or(|end| Instant::now() < end))
        {
            return Ok(token.clone());
        }
        let answer = match &self.refresh {
            Some((first, cipher)) => self.refresh(client, first, cipher)?,
            None => self.ask(client, None)?,
        };
        let token = answer["access_token"]
            .as_str()
            .ok_or_else(|| Fault::Stopped("token_url answered without an access_token".into()))?;
        client.secrets.hide(token, "(access token)");
        let life = id_in(&answer["expires_in"]).and_then(|seconds| seconds.parse::<u32>().ok());
        // The token is renewed a little early, so that it does not expire while a call is on its way.
        let end = life.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()).mul_f64(0.9));
        Ok(current.insert((token.into(), end)).0.clone())
    }

    fn refresh(&self, client: &Client, first: &str, cipher: &TokenCipher) -> Result<Json, Fault> {
        let mut outcome = Ok(Json::Null);
        let mut renew = |sealed: Option<Vec<u8>>| {
            outcome = sealed
                .map_or(Ok(None), |sealed| cipher.decrypt(&sealed))
                .and_then(|stored| self.ask(client, Some(stored.as_deref().unwrap_or(first))));
            outcome.as_ref().ok()?["refresh_token"].as_str().map(|rotated| cipher.encrypt(rotated))
        };
        client.store.renew_sealed(&client.name, &mut renew).map_err(Fault::Stopped)?;
        outcome
    }

    fn ask(&self, client: &Client, refresh_token: Option<&str>) -> Result<Json, Fault> {
        let stopped =
            |cause: String| Fault::Stopped(format!("no access token could be had from token_url: {cause}"));
        for attempt in 1.. {
            // The form is made again for each try, since a signed assertion may be good for only one use.
            let form = self.form_for(client, refresh_token)?;
            let (cause, retry_after) =
                match client.transport.exchange("POST", &self.url, &self.headers, Some(&form)) {
                    Ok(response) if response.is_success() => {
                        return response.json().map_err(|_| stopped("its answer is not JSON".into()));
                    }
                    Ok(response) if matches!(response.status, 408 | 429 | 500..) => {
                        (format!("it answered {}", client.describe(&response)), response.retry_after())
                    }
                    Ok(response) => {
                        return Err(stopped(format!(
                            "it answered {}. Check the connection's oauth2",
                            client.describe(&response)
                        )));
                    }
                    Err(TransportError::Unsent(cause) | TransportError::Unanswered(_, cause)) => {
                        (cause, None)
                    }
                    Err(TransportError::TooLarge(cause)) => return Err(stopped(cause)),
                };
            sleep(client.delay_after(attempt, retry_after).ok_or_else(|| stopped(cause))?);
        }
        unreachable!("the attempts are counted without end")
    }

    fn form_for(&self, client: &Client, refresh_token: Option<&str>) -> Result<String, Fault> {
        let signed = self
            .assertion
            .as_ref()
            .map(|(assertion, used_as)| Ok::<_, Fault>((assertion.sign()?, *used_as)))
            .transpose()?;
        let mut grant = match (refresh_token, &signed) {
            (Some(token), _) => vec![("grant_type", "refresh_token"), ("refresh_token", token)],
            (None, Some((jwt, JwtUse::Grant))) => {
                vec![("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", jwt)]
            }
            _ => vec![("grant_type", "client_credentials")],
        };
        if let Some((jwt, JwtUse::ClientAssertion)) = &signed {
            grant.extend([
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", jwt),
            ]);
        }
        let secrets = refresh_token.into_iter().chain(signed.as_ref().map(|(jwt, _)| jwt.as_str()));
        secrets.for_each(|secret| client.secrets.hide(secret, "(token)"));
        let form: Vec<_> = grant
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .chain(self.form.clone())
            .collect();
        Ok(form_encoded(&form))
    }
}
