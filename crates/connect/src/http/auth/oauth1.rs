//! Signs calls by OAuth 1.0a (RFC 5849).

use base64::{Engine, prelude::BASE64_STANDARD};
use crosstie_model::flow::{OAuth1, OAuth1Algorithm};
use jiff::Timestamp;
use ring::hmac;
use url::{Position, Url};

use crate::{Fault, http::percent_encoded, secrets::Secrets};

pub struct Credentials {
    consumer_key: String,
    token: String,
    realm: Option<String>,
    method: &'static str,
    key: hmac::Key,
}

impl Credentials {
    pub(super) fn new(settings: &OAuth1, secrets: &Secrets) -> Result<Self, Fault> {
        let (method, algorithm) = match settings.algorithm {
            OAuth1Algorithm::HmacSha1 => ("HMAC-SHA1", hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
            OAuth1Algorithm::HmacSha256 => ("HMAC-SHA256", hmac::HMAC_SHA256),
        };
        let halves = [secrets.expand(&settings.consumer_secret)?, secrets.expand(&settings.token_secret)?];
        Ok(Self {
            consumer_key: secrets.expand(&settings.consumer_key)?,
            token: secrets.expand(&settings.token)?,
            realm: settings.realm.as_ref().map(|realm| secrets.expand(realm)).transpose()?,
            method,
            key: hmac::Key::new(algorithm, halves.map(|half| percent_encoded(&half)).join("&").as_bytes()),
        })
    }

    pub(super) fn sign(&self, method: &str, url: &Url, form: &[(String, String)]) -> String {
        let (nonce, now) = (super::nonce(), Timestamp::now().as_second().to_string());
        let mut own = vec![
            ("oauth_consumer_key", self.consumer_key.as_str()),
            ("oauth_token", &self.token),
            ("oauth_signature_method", self.method),
            ("oauth_timestamp", &now),
            ("oauth_nonce", &nonce),
            ("oauth_version", "1.0"),
        ];
        let signature = signature(
            &self.key,
            method,
            url,
            own.iter().copied().chain(form.iter().map(|(name, value)| (&**name, &**value))),
        );
        own.push(("oauth_signature", &signature));
        let realm = self.realm.as_deref().map(|realm| ("realm", realm));
        let pairs = realm
            .into_iter()
            .chain(own)
            .map(|(name, value)| format!("{name}=\"{}\"", percent_encoded(value)));
        format!("OAuth {}", pairs.collect::<Vec<_>>().join(","))
    }
}

fn signature<'p>(
    key: &hmac::Key,
    method: &str,
    url: &Url,
    parameters: impl Iterator<Item = (&'p str, &'p str)>,
) -> String {
    let encoded = |name: &str, value: &str| [name, value].map(percent_encoded);
    let mut pairs: Vec<_> = parameters.map(|(name, value)| encoded(name, value)).collect();
    pairs.extend(url.query_pairs().map(|(name, value)| encoded(&name, &value)));
    pairs.sort();
    let parameters = pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&");
    let base = [method, &url[..Position::AfterPath], &parameters].map(percent_encoded).join("&");
    BASE64_STANDARD.encode(hmac::sign(key, base.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_in_section_1_2_of_the_rfc_has_its_signature() {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, b"kd94hf93k423kf44&pfkkdhi9sl3r4s00");
        let url = Url::parse("http://photos.example.net/photos?file=vacation.jpg&size=original").unwrap();
        let parameters = [
            ("oauth_consumer_key", "dpf43f3p2l4k3l03"),
            ("oauth_token", "nnch734d00sl2jdk"),
            ("oauth_signature_method", "HMAC-SHA1"),
            ("oauth_timestamp", "137131202"),
            ("oauth_nonce", "chapoH"),
        ];
        assert_eq!(signature(&key, "GET", &url, parameters.into_iter()), "MdpQcU8iPSUjWoN/UDMsK2sui9I=");
    }
}
